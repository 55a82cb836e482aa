"""How much of what photometry alone has found is to be believed.

Over a narrow range of colour or of redshift, a zero point cannot be told from a move of all the
redshifts, and small faults of the model decide between the two.
"""

import numpy as np

from pzazz.methods.population.adaptation import POPULATION, Adaptation
from pzazz.methods.population.offsets import Offsets, between
from pzazz.methods.population.selection import Region

# The ranges of completeness over which the population's offsets, and all others, come to count.
_POPULATION_COMPLETENESS, _COMPLETENESS = (0.1, 0.7), (0.3, 0.75)
_PROBES = 5  # one source in so many tests the region of the others
_WIDE_FLOOR = 6  # times the usual one
_MAX_MOVE = 0.1  # of all redshifts together, over their spread
_MAX_STEP = 0.05  # in ln(1+z); a source that moves further has changed solutions


def vouched_for(sample: Adaptation, fitted: Offsets) -> tuple[Offsets, float]:
    """The offsets to use, and the share of its photometric ones that the sample vouches for."""
    filled = completeness(sample, fitted)
    share = float(np.interp(filled, _POPULATION_COMPLETENESS, (0, 1)))
    population = between(sample.field.no_offsets(), fitted, share, POPULATION)
    population["shared"][:, 0] = fitted["shared"][:, 0]  # the odds of galaxies against AGN
    whole = fitted | {name: population[name] for name in POPULATION}
    share = vouched_share(sample, population, whole, filled)
    return between(population, whole, share), share


def vouched_share(sample: Adaptation, before: Offsets, after: Offsets, filled: float) -> float:
    """How far to follow a change in the photometry's offsets, at the completeness `filled`."""
    old, new = (sample.judge(offsets).log_z for offsets in (before, after))
    move = abs(np.clip(new - old, -_MAX_STEP, _MAX_STEP).mean())
    spread = np.ptp(np.quantile(old, [0.16, 0.84])) / 2
    share = np.interp(filled, _COMPLETENESS, (0, 1))
    return float(min(share, _MAX_MOVE * spread / (move + 1e-9)))


def is_undescribed(sample: Adaptation, fitted: Offsets) -> bool:
    """Whether the fit needed such wide floors, in several bands, as would hide every misfit."""
    is_wide = sample.view(fitted).log_floors - sample.field.log_floors > np.log(_WIDE_FLOOR)
    return bool(is_wide.sum() >= max(2, len(is_wide) / 4))


def completeness(sample: Adaptation, fitted: Offsets) -> float:
    """Z, over the share of more sources of its own kind that the sample's region would hold."""
    is_probe = np.arange(len(sample.catalog)) % _PROBES == 0
    region = Region.of(sample.sources.take(~is_probe), sample.field.pivots)
    own_share = max(float(region.holds(sample.sources.take(is_probe)).mean()), 0.2)
    return sample.judge(fitted).share / own_share
