"""Stellar masses from rest-frame colours.

    log10(M / M_sun) + 0.4 M_V = a quadratic in U - V and V - J, with terms in ln(1+z).

`tools/calibrate_masses.py` fits it to FAST's masses in ZFOURGE (Straatman et al. 2016), which take
Chabrier's initial mass function.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from pzazz.core.stored import Array

SHIPPED = Path(__file__).with_name("masses.json")


@dataclass(frozen=True)
class MassRelation:
    """The relation, which is held constant beyond the ranges in which it was fitted.

    Attributes
    ----------
    coefficients : list of float
        Of `terms`.
    ranges : list of (float, float)
        Of U - V, V - J and ln(1+z).
    scatter : float
        Of log10 M about it.
    """

    coefficients: list[float]
    ranges: list[list[float]]
    scatter: float

    def terms(self, u_v: Array, v_j: Array, z: Array) -> list[Array]:
        """What the coefficients multiply."""
        values = u_v, v_j, np.log1p(z)
        x, y, t = (
            np.clip(value, low, high)
            for value, (low, high) in zip(values, self.ranges, strict=True)
        )
        return [np.ones_like(x), x, y, x * x, x * y, y * y, t, t * t, t * x, t * y]

    def __call__(self, m_u: Array, m_v: Array, m_j: Array, z: Array) -> Array:
        """log10(M / M_sun), from absolute AB magnitudes."""
        terms = self.terms(m_u - m_v, m_v - m_j, z)
        return sum(c * term for c, term in zip(self.coefficients, terms, strict=True)) - 0.4 * m_v


@cache
def load_mass_relation() -> MassRelation:
    """The shipped one."""
    return MassRelation(**json.loads(SHIPPED.read_text(encoding="utf-8")))
