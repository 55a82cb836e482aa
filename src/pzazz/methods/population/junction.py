"""One PDF from a learner's, L, and the population model's, P:

    p(z) is proportional to [(L + k P)^a P^(1 - a)]^t.

Held-out spectra set a and t. Where the spectra run out, a falls and t goes to 1. A learner gives no
probability to redshifts that its spectra lack, and the floor k P keeps it from ruling them out.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.brightness import Brightness
from pzazz.methods.photometry.coverage import Coverage
from pzazz.methods.pooling import DENSITY_FLOOR

_TRIALS = np.array(list(product(np.linspace(0, 1, 9), (1, 1.1, 1.2))))  # of a and t
_HALF_SHARE_SPECTRA = 300  # the number for which the prior on a is centred on a quarter
_PRIOR_WIDTHS = np.array([0.25, 0.05])
_ONSET = 0.7  # mag, over which a source's departure rises to 63%
_OUTSIDE = 0.6  # the least departure of a source with unusual colours
# 1 / a grows, and k grows, by these for each unit of the target's strain and a source's departure.
_STRAIN, _DEPARTURE = (5.0, 2.0), (0.5, 0.1)
_FOREIGN = 2.0  # on 1 / a, for a target on another photometric system
_LEAST_FLOOR = 0.01
_TINY = np.float32(1e-20)


def joined_mass(learnt: Array, physical: Array, a: Array, k: Array, t: Array) -> Array:
    """The formula above, on sources by bins. a, k and t have a value for each source."""
    a, k, t = (np.asarray(part, np.float32).reshape(-1, 1) for part in (a, k, t))
    mass = np.log(learnt + k * physical + _TINY)
    mass *= a * t
    mass += (1 - a) * t * np.log(physical + _TINY)
    np.exp(mass, out=mass)
    return mass / mass.sum(1, keepdims=True)


def disagreement(learnt: PDFs, physical: PDFs) -> float:
    """The mean of 1 - sum sqrt(L P), the squared Hellinger distance."""
    return float(1 - np.sqrt(np.maximum(learnt.mass * physical.mass, 0)).sum(1).mean())


def trial_likelihoods(learnt: PDFs, physical: PDFs, z: Array) -> Array:
    """Sources by trials of a and t: ln p at the true redshift."""
    columns = []
    for a, t in _TRIALS:
        mass = joined_mass(learnt.mass, physical.mass, a, np.array(_LEAST_FLOOR), t)
        columns.append(replace(learnt, mass=mass).density_at(z))
    return np.log(np.column_stack(columns) + DENSITY_FLOOR)


def best_trial(likelihoods: Array, weight: Array, spectra: int) -> tuple[float, float]:
    """The most probable a and t. The fewer the spectra, the less a learner is expected to add."""
    expected = np.array([0.5 * spectra / (spectra + _HALF_SHARE_SPECTRA), 1])
    log_prior = -(((_TRIALS - expected) / _PRIOR_WIDTHS) ** 2).sum(1) / 2
    a, t = _TRIALS[np.argmax(weight @ likelihoods + log_prior)]
    return float(a), float(t)


class Junction(Stored):
    """Joins PDFs by how well the spectra cover each source.

    Attributes
    ----------
    brightness : Brightness
        Gives each source's magnitude.
    coverage : Coverage
        Tells whether its colours are like the spectra's.
    start : float
        The magnitude past which a source departs from the spectra.
    share, power : float
        a and t, for sources like the spectra.
    trust : float
        From 0 to 1: how far the population model has earned the right to take over.
    strain : float
        How much more the two disagree on the target than on held-out spectra.
    foreignness : float
        From 0 to 1: the evidence that the target is on another photometric system.
    """

    brightness: Brightness
    coverage: Coverage
    start: float
    share: float
    power: float
    trust: float
    strain: float = 0.0
    foreignness: float = 0.0

    def __call__(self, learnt: PDFs, physical: PDFs, catalog: Catalog, outside: Array) -> PDFs:
        """`outside` marks the sources that `coverage` does not hold."""
        departure = -np.expm1(-np.maximum(self.brightness(catalog) - self.start, 0) / _ONSET)
        departure = np.maximum(departure, _OUTSIDE * outside)
        of_target = _STRAIN[0] * self.strain + _FOREIGN * self.foreignness
        kept = 1 / (1 + self.trust * (of_target + _DEPARTURE[0] * departure))
        floor = _LEAST_FLOOR + self.trust * (_STRAIN[1] * self.strain + _DEPARTURE[1] * departure)
        share, power = self.share * kept, 1 + (self.power - 1) * kept**3
        mass = joined_mass(learnt.mass, physical.mass, share, floor, power)
        return replace(learnt, mass=mass).with_diagnostics(
            p_beyond=self.share - share, p_templates=1 - share
        )
