"""The hierarchical Bayesian combination of PDFs (Dahlen et al. 2013; Duncan et al. 2018).

Each of M estimates may be useless with probability f, and is then replaced by a fallback u(z):

    p(z) is proportional to the integral over f of the product of [f u(z) + (1 - f) p_j(z)]^(1 / beta).

beta = 1 takes the estimates as independent, and beta = M as copies of each other.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from pzazz.core.stored import Array, Stored

_SPREAD = np.array([2 / 3, 1, 4 / 3])  # the midpoints of f's range, from half of `useless` to one and a half times
_USELESS = (0.003, 0.02, 0.1)
_POWERS = (0.4, 0.6, 0.8, 1.0, 1.3, 1.7)
_MOST_TUNED = 1500  # sources


class Hierarchy(Stored):
    fallback: Array  # u, as the probability in each bin
    beta: float = 2.0
    useless: float = 0.1
    powers: tuple[float, ...] = ()  # to which each estimate's density is first raised, to calibrate it

    def __call__(self, masses: Sequence[Array], widths: Array) -> Array:
        """Each of `masses` is sources by bins of these `widths`; a row of NaN is an estimate that is missing."""
        powers = self.powers or (1.0,) * len(masses)
        fallback, widths = self.fallback.astype(np.float32), widths.astype(np.float32)
        raised = [_raised(mass, widths, power) for mass, power in zip(masses, powers, strict=True)]
        calibrated = [(np.fmax(mass, 0), ~np.isnan(mass[:, :1])) for mass in raised]
        logs = [
            sum(np.log((f * fallback + (1 - f) * mass) / widths + 1e-30) * given for mass, given in calibrated)
            / self.beta
            for f in (self.useless * _SPREAD).tolist()
        ]
        combined = np.exp(logs - np.max(logs, (0, 2))[:, None]).sum(0) * widths
        return (combined / combined.sum(1, keepdims=True)).astype(np.float32)

    @classmethod
    def tuned(cls, masses: Sequence[Array], widths: Array, bins: Array, weight: Array, fallback: Array) -> "Hierarchy":
        """The powers, then beta and f, that give held-out sources' true `bins` the most probability."""
        rows = np.linspace(0, len(bins) - 1, min(len(bins), _MOST_TUNED)).astype(int)
        masses, bins, weight = [mass[rows] for mass in masses], bins[rows], weight[rows]

        def score(mass: Array) -> float:
            return weight @ np.log(np.nan_to_num(mass[np.arange(len(bins)), bins]) + 0.003 * fallback[bins] + 1e-12)

        powers = tuple(max(_POWERS, key=lambda p, m=mass: score(_raised(m, widths, p))) for mass in masses)  # type: ignore[misc]
        trials = (cls(fallback, float(b), f, powers) for b, f in product(np.linspace(1, len(masses), 4), _USELESS))
        return max(trials, key=lambda trial: score(trial(masses, widths)))


def _raised(mass: Array, widths: Array, power: float) -> Array:
    raised = mass if power == 1 else (mass / widths) ** power * widths
    return raised / raised.sum(1, keepdims=True)
