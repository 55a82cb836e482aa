"""Redshift PDFs: the probability in each bin of a grid, with flags and diagnostics."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from pzazz.core.errors import require
from pzazz.core.flags import DESCRIPTIONS
from pzazz.core.grid import Grid, check_bins
from pzazz.core.notebook import summary as html_summary
from pzazz.core.stored import Array, Stored
from pzazz.core.summaries import half_width, per_source, probability_between, summarise

if TYPE_CHECKING:
    from astropy.table import Table

_SUMMARIES = (
    *("z_phot", "z_mode", "z_mean", "z_median", "z_std", "z_lo68", "z_hi68", "z_lo95", "z_hi95"),
    *("z_conf", "z_peak2", "p_peak2"),
)


def is_extrapolative(density: Array, noise: Array, inputs: Array | float) -> Array:
    """From the three parts of GPz's variance; Hatfield et al. 2020, section 5.1."""
    return density > 0.1 * (noise + inputs)


class Summary(Stored):
    """How a method turns its PDFs into estimates."""

    point: Literal["smoothed", "mean", "mode"] = "smoothed"  # which redshift is z_phot
    rms_factor: float = 0.06  # z_conf is the probability within rms_factor (1 + z)
    mode_and_mean: bool = False  # also give each of those its own zConf and error, as TPZ does


@dataclass(frozen=True, eq=False, repr=False)
class PDFs:
    """One PDF a source. A row of `mass` sums to 1, or is NaN for a source without photometry."""

    grid: Grid
    mass: Array  # float32, sources by bins
    flags: Array  # int32; see Flag
    diagnostics: dict[str, Array] = field(
        default_factory=dict
    )  # what the method adds to the estimates
    summary: Summary = Summary()
    source: dict[str, Array] = field(
        default_factory=dict
    )  # id, n_bands and the columns copied from the input

    def __post_init__(self) -> None:
        check_bins(self.mass, self.grid.edges)
        require(
            np.shape(self.flags) == (len(self),),
            f"expected flags for {len(self):,} sources, found the shape {np.shape(self.flags)}.",
        )
        for name, column in (self.diagnostics | self.source).items():
            require(
                np.shape(column)[:1] == (len(self),),
                f"expected {name} for {len(self):,} sources, found the shape {np.shape(column)}.",
            )

    @classmethod
    def unflagged(cls, grid: Grid, mass: Array, **diagnostics: Array) -> "PDFs":
        return cls(
            grid, mass.astype(np.float32, copy=False), np.zeros(len(mass), np.int32), diagnostics
        )

    @classmethod
    def concatenate(cls, parts: Sequence["PDFs"]) -> "PDFs":
        """The rows of several, in order. A diagnostic that a part lacks is NaN there."""
        require(len(parts), "there are no PDFs to join.")
        alike = all(part.grid.bins == parts[0].grid.bins for part in parts)
        alike = alike and np.allclose([part.grid.step for part in parts], parts[0].grid.step)
        require(alike, "these PDFs lie on different grids, so they cannot be joined.")

        def join(tables: list[dict[str, Array]]) -> dict[str, Array]:
            joined = {}
            for name in {name: None for table in tables for name in table}:
                pieces = [
                    t.get(name, np.full(len(p), np.nan)) for t, p in zip(tables, parts, strict=True)
                ]
                joined[name] = (np.ma if any(map(np.ma.isMaskedArray, pieces)) else np).concatenate(
                    pieces
                )
            return joined

        whole = replace(
            parts[0],
            mass=np.concatenate([part.mass for part in parts]),
            flags=np.concatenate([part.flags for part in parts]),
            diagnostics=join([part.diagnostics for part in parts]),
            source=join([part.source for part in parts]),
        )
        if all("_summaries" in vars(part) for part in parts):
            vars(whole)["_summaries"] = join([part._summaries for part in parts])
        return whole

    def with_diagnostics(self, **columns: Array) -> "PDFs":
        changed = replace(self, diagnostics=self.diagnostics | columns)
        if "_summaries" in vars(self):
            vars(changed)["_summaries"] = self._summaries
        return changed

    def __len__(self) -> int:
        return len(self.mass)

    def __getitem__(self, rows: slice | ArrayLike) -> "PDFs":
        index = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        return replace(
            self,
            mass=self.mass[index],
            flags=self.flags[index],
            diagnostics={name: column[index] for name, column in self.diagnostics.items()},
            source={name: column[index] for name, column in self.source.items()},
        )

    def __repr__(self) -> str:
        flagged = np.count_nonzero(self.flags)
        return f"PDFs({len(self):,} sources, {flagged:,} flagged; {self.grid.bins} bins to z = {self.grid.zmax:.2f})"

    def _repr_html_(self) -> str:
        first, shown = self[:5].estimates, ("id", "z_phot", "z_lo68", "z_hi68", "z_conf", "flags")
        return html_summary(
            repr(self), [{name: first[name][i] for name in shown} for i in range(len(first["id"]))]
        )

    @property
    def density(self) -> Array:
        """Probability per unit redshift, sources by bins."""
        return self.mass / np.diff(self.grid.edges).astype(np.float32)

    def flagged(self, flag: int, where: Array | bool = True) -> "PDFs":
        return replace(self, flags=self.flags | (np.int32(flag) * where))

    def density_at(self, z: ArrayLike) -> Array:
        """Each source's probability per unit redshift at `z`; off the grid, the nearest bin's.

        Parameters
        ----------
        z
            One redshift for all sources, or one for each. A lone source takes any number.
        """
        mass, z = self._paired(z)
        index = self.grid.index(z)
        density = mass[np.arange(len(mass)), index] / np.diff(self.grid.edges)[index]
        return np.where(np.isnan(z), np.nan, density)

    def cdf(self, z: ArrayLike) -> Array:
        """Each source's probability below `z`.

        Parameters
        ----------
        z
            One redshift for all sources, or one for each. A lone source takes any number.
        """
        mass, z = self._paired(z)
        return probability_between(mass, self.grid.edges, -np.inf, z)

    def confidence(self, z: ArrayLike) -> Array:
        """zConf: each source's probability within rms_factor (1 + z) of `z`.

        Parameters
        ----------
        z
            One redshift for all sources, or one for each. A lone source takes any number.
        """
        mass, z = self._paired(z)
        half = self.summary.rms_factor * (1 + z)
        return probability_between(mass, self.grid.edges, z - half, z + half)

    def _paired(self, z: ArrayLike) -> tuple[Array, Array]:
        """As many PDFs as redshifts."""
        mass = self.mass
        if len(self) == 1:
            mass = np.repeat(mass, np.size(z), axis=0)
        return mass, per_source(z, len(mass))

    @cached_property
    def _summaries(self) -> dict[str, Array]:
        """The costly part of the estimates. It depends on `mass` alone, so copies that keep that inherit it."""
        return summarise(self.grid, self.mass)

    @cached_property
    def estimates(self) -> dict[str, Array]:
        """The output columns, in order, as arrays."""
        found = dict(self._summaries)
        if self.summary.point != "smoothed":
            found["z_phot"] = found[f"z_{self.summary.point}"]
        found["z_phot"] = self.diagnostics.get("z_phot", found["z_phot"])
        found["z_conf"] = self.confidence(found["z_phot"])
        added = {}
        for name in ("mode", "mean") if self.summary.mode_and_mean else ():
            added[f"z_conf_{name}"] = self.confidence(found[f"z_{name}"])
            added[f"z_err_{name}"] = half_width(
                self.mass, self.grid.edges, found[f"z_{name}"], 0.68
            )
        labels = {}
        if "var_density" in (parts := self.diagnostics):
            labels["extrapolative"] = is_extrapolative(
                parts["var_density"], parts["var_noise"], parts["var_input"]
            )
        source = dict(self.source)
        return {
            "id": source.pop("id", np.arange(len(self))),
            **{name: found[name] for name in _SUMMARIES},
            **({"n_bands": source.pop("n_bands")} if "n_bands" in source else {}),
            "flags": self.flags,
            **added,
            **self.diagnostics,
            **labels,
            **source,
        }

    def table(self) -> "Table":
        """The estimates as an Astropy table, one row a source."""
        from astropy.table import Table

        described = {name: DESCRIPTIONS[name] for name in self.estimates if name in DESCRIPTIONS}
        return Table(self.estimates, descriptions=described)
