"""Redshift PDFs: the probability in each bin of a grid, with flags and diagnostics."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from pzazz.core.errors import require
from pzazz.core.flags import DESCRIPTIONS
from pzazz.core.grid import Grid, check_bins
from pzazz.core.identifiers import rows_with_ids
from pzazz.core.notebook import summary as html_summary
from pzazz.core.stored import Array, Stored
from pzazz.core.summaries import (
    half_width,
    per_source,
    probability_between,
    quantiles_at,
    summarise,
)

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.axes import Axes

Columns = dict[str, Array]

_SUMMARIES = (
    *("z_phot", "z_mode", "z_mean", "z_median", "z_std", "z_lo68", "z_hi68", "z_lo95", "z_hi95"),
    *("z_conf", "z_peak2", "p_peak2"),
)
_NOTEBOOK_COLUMNS = ("id", "z_phot", "z_lo68", "z_hi68", "z_conf", "flags")
_NOTEBOOK_ROWS = 5
_MAX_CURVES = 10
_VISIBLE = 0.002  # of the highest density; a plot ends soon after the last such bin
_END_LEVEL = 1e-6  # the probability beyond the quantiles of 0 and 1
_MAX_DENSITY_VARIANCE_RATIO = 0.1


def is_extrapolative(density: Array, noise: Array, inputs: Array | float) -> Array:
    """Whether sparse training data add over a tenth to a variance (Hatfield et al. 2020, 5.1).

    Parameters
    ----------
    density, noise, inputs : array
        The variance of each prediction from the lack of training data, from the scatter of the
        training redshifts, and from the source's own photometric errors.
    """
    return density > _MAX_DENSITY_VARIANCE_RATIO * (noise + inputs)


class Summary(Stored):
    """How a method turns its PDFs into estimates.

    Attributes
    ----------
    point : {"smoothed", "mean", "mode"}, default "smoothed"
        Which redshift is z_phot.
    rms_factor : float, default 0.06
        z_conf is the probability within rms_factor (1 + z) of z_phot.
    mode_and_mean : bool, default False
        Also give the mode and the mean each its own zConf and error, as TPZ does.
    """

    point: Literal["smoothed", "mean", "mode"] = "smoothed"
    rms_factor: float = 0.06
    mode_and_mean: bool = False


@dataclass(frozen=True)
class ColumnRules:
    """How a method's own diagnostics follow its PDFs.

    By default nothing is derived from them, they are averaged when PDFs are, and they stay as they
    are when a PDF is shifted. A method with moments among its diagnostics subclasses this.
    """

    def derive(self, diagnostics: Columns) -> Columns:
        """The output columns that are computed from the final diagnostics."""
        return {}

    def before_pooling(self, diagnostics: Columns) -> Columns:
        """The columns to average over the parts of a mixture."""
        return diagnostics

    def after_pooling(self, averages: Columns) -> Columns:
        """The mixture's diagnostics, from the averages of what `before_pooling` gave."""
        return averages

    def shift(self, diagnostics: Columns, dz: Array) -> Columns:
        """The diagnostics once each source's PDF has moved by `dz` in redshift."""
        return diagnostics


PLAIN_COLUMNS = ColumnRules()


def common_rules(*rules: ColumnRules) -> ColumnRules:
    """The rules for diagnostics gathered from several methods: the first that are not plain."""
    return next((rule for rule in rules if rule != PLAIN_COLUMNS), PLAIN_COLUMNS)


@dataclass(frozen=True, eq=False, repr=False)
class PDFs:
    """One redshift PDF for each source. Index it with a slice, a mask or row numbers.

    Attributes
    ----------
    grid : Grid
        The redshift bins.
    mass : array of float32, sources by bins
        The probability in each bin. A row sums to 1, or is NaN for a source without photometry.
    flags : array of int32
        Each source's `Flag` bits.
    diagnostics : dict of arrays, optional
        The columns that the method adds to the estimates.
    summary : Summary, optional
        Which redshift is z_phot, and how z_conf is defined.
    source : dict of arrays, optional
        `id`, `n_bands` and the columns copied from the input.
    column_rules : ColumnRules, optional
        How the diagnostics are pooled and shifted, and what is derived from them.
    descriptions : dict of str, optional
        What the diagnostics mean that the options named, for `table`.

    Examples
    --------
    >>> import numpy as np
    >>> from pzazz import Grid, PDFs
    >>> grid = Grid.reaching(3)
    >>> pdfs = PDFs.unflagged(grid, np.full((2, grid.bins), 1 / grid.bins))
    >>> pdfs.cdf(1.0).round(1).tolist()
    [0.5, 0.5]
    """

    grid: Grid
    mass: Array
    flags: Array
    diagnostics: dict[str, Array] = field(default_factory=dict)
    summary: Summary = Summary()
    source: dict[str, Array] = field(default_factory=dict)
    column_rules: ColumnRules = PLAIN_COLUMNS
    descriptions: dict[str, str] = field(default_factory=dict)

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
        """Make PDFs with no flag set.

        Parameters
        ----------
        grid : Grid
            The redshift bins.
        mass : array, sources by bins
            The probability in each bin.
        **diagnostics : array
            Further columns, with one value a source.

        Returns
        -------
        PDFs
        """
        flags = np.zeros(len(mass), np.int32)
        return cls(grid, mass.astype(np.float32, copy=False), flags, diagnostics)

    @classmethod
    def concatenate(cls, parts: Sequence["PDFs"]) -> "PDFs":
        """Join the rows of several PDFs, in order.

        Parameters
        ----------
        parts : sequence of PDFs
            At least one, all on the same grid.

        Returns
        -------
        PDFs
            A diagnostic that a part lacks is NaN in that part's rows.
        """
        require(len(parts), "there are no PDFs to join.")
        first = parts[0]
        same_bins = all(part.grid.bins == first.grid.bins for part in parts)
        same_step = np.allclose([part.grid.step for part in parts], first.grid.step)
        require(
            same_bins and same_step, "these PDFs lie on different grids, so they cannot be joined."
        )
        lengths = [len(part) for part in parts]
        joined = replace(
            first,
            mass=np.concatenate([part.mass for part in parts]),
            flags=np.concatenate([part.flags for part in parts]),
            diagnostics=_join_columns([part.diagnostics for part in parts], lengths),
            source=_join_columns([part.source for part in parts], lengths),
            column_rules=common_rules(*(part.column_rules for part in parts)),
        )
        if all("_summaries" in vars(part) for part in parts):
            vars(joined)["_summaries"] = _join_columns([part._summaries for part in parts], lengths)
        return joined

    def with_diagnostics(self, **columns: Array) -> "PDFs":
        """Add diagnostics, or replace those of the same names.

        Parameters
        ----------
        **columns : array
            One value a source.

        Returns
        -------
        PDFs
            A copy.
        """
        return self._sharing_summaries(diagnostics=self.diagnostics | columns)

    def with_derived(self, columns: Columns, descriptions: dict[str, str]) -> "PDFs":
        """Add diagnostics to finished PDFs. A copied column of the same name becomes input_NAME.

        Parameters
        ----------
        columns : dict of arrays
            One value a source.
        descriptions : dict of str
            What they mean.

        Returns
        -------
        PDFs
            A copy.
        """
        taken = set(map(str.lower, columns))
        source = {
            f"input_{name}" if name.lower() in taken else name: column
            for name, column in self.source.items()
        }
        return self._sharing_summaries(
            diagnostics=self.diagnostics | columns, source=source, descriptions=descriptions
        )

    def _sharing_summaries(self, **changes: Any) -> "PDFs":
        changed = replace(self, **changes)
        if "_summaries" in vars(self):
            vars(changed)["_summaries"] = self._summaries
        return changed

    def select(self, ids: ArrayLike) -> "PDFs":
        """Pick sources by id. For a condition, index with a mask.

        Parameters
        ----------
        ids : one id, or a sequence of them
            One that no source has is an `InputError`.

        Returns
        -------
        PDFs
            In the order of `ids`.
        """
        return self[rows_with_ids(self.source.get("id", np.arange(len(self))), ids, "the PDFs")]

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
        return (
            f"PDFs({len(self):,} sources, {np.count_nonzero(self.flags):,} flagged; "
            f"{self.grid.bins} bins to z = {self.grid.zmax:.2f})"
        )

    def _repr_html_(self) -> str:
        head = self[:_NOTEBOOK_ROWS]
        rows = [
            {name: head.estimates[name][i] for name in _NOTEBOOK_COLUMNS} for i in range(len(head))
        ]
        return html_summary(repr(self), rows)

    @property
    def density(self) -> Array:
        """Probability per unit redshift, sources by bins."""
        return self.mass / np.diff(self.grid.edges).astype(np.float32)

    def flagged(self, flag: int, where: Array | bool = True) -> "PDFs":
        """Set a flag, beside those already set.

        Parameters
        ----------
        flag : Flag
            The bit to set.
        where : array of bool, default True
            The sources that get it.

        Returns
        -------
        PDFs
            A copy.
        """
        return replace(self, flags=np.where(where, self.flags | np.int32(flag), self.flags))

    def density_at(self, z: ArrayLike) -> Array:
        """Evaluate each PDF at a redshift.

        Parameters
        ----------
        z : float or array
            One redshift for all sources, or one for each. A lone source takes any number.

        Returns
        -------
        array
            Probability per unit redshift. Off the grid, it is the nearest bin's.
        """
        mass, z = self._broadcast(z)
        index = self.grid.index(z)
        density = mass[np.arange(len(mass)), index] / np.diff(self.grid.edges)[index]
        return np.where(np.isnan(z), np.nan, density)

    def cdf(self, z: ArrayLike) -> Array:
        """Integrate each PDF up to a redshift.

        Parameters
        ----------
        z : float or array
            One redshift for all sources, or one for each. A lone source takes any number.

        Returns
        -------
        array
            The probability below `z`. At the true redshifts, this is the PIT.
        """
        mass, z = self._broadcast(z)
        return probability_between(mass, self.grid.edges, -np.inf, z)

    def probability(self, low: ArrayLike = 0.0, high: ArrayLike = np.inf) -> Array:
        """Integrate each PDF over a range of redshift.

        Parameters
        ----------
        low, high : float or array
            One redshift for all sources, or one for each. By default the range is open.

        Returns
        -------
        array
            P(low < z < high).
        """
        require(not np.any(np.less(high, low)), "the range of redshift ends before it starts.")
        return np.clip(probability_between(self.mass, self.grid.edges, low, high), 0, 1)

    def quantiles(self, levels: ArrayLike) -> Array:
        """Find the redshifts below which given probabilities lie.

        Parameters
        ----------
        levels : float or array
            From 0 to 1.

        Returns
        -------
        array, sources by levels
        """
        levels = np.ravel(levels).astype(float)
        require(np.all((levels >= 0) & (levels <= 1)), "a quantile's level lies from 0 to 1.")
        order = np.argsort(levels)
        rising = np.clip(levels[order], _END_LEVEL, 1 - _END_LEVEL)
        return quantiles_at(self.mass, self.grid.edges, rising)[:, np.argsort(order)]

    def sample(self, size: int = 1, seed: int | np.random.Generator | None = None) -> Array:
        """Draw redshifts at random from each PDF.

        Parameters
        ----------
        size : int, default 1
            The draws for each source.
        seed : int or numpy.random.Generator, optional
            By default every call gives new draws.

        Returns
        -------
        array, sources by draws
            NaN for a source without a PDF.
        """
        require(size >= 0 and size % 1 == 0, f"the number of draws must be whole, not {size}.")
        levels = np.random.default_rng(seed).random((len(self), int(size)))
        z = np.empty(levels.shape)
        for row, mass in enumerate(self.mass):
            cumulative = np.append(0, mass.cumsum(dtype=float))
            z[row] = np.interp(levels[row] * cumulative[-1], cumulative, self.grid.edges)
        return z

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Draw each PDF or, if there are over ten, their mean.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, pyplot's current one.
        **style
            Passed to Matplotlib's ``stairs``.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if ax is None:
            from matplotlib.pyplot import gca

            ax = gca()
        known = self[~np.isnan(self.mass[:, 0])]
        densities, labels = known.density, known.source.get("id", np.arange(len(known)))
        if len(known) > _MAX_CURVES:
            densities, labels = densities.mean(0)[None], np.array([f"{len(known):,} sources"])
        for density, label in zip(densities, labels, strict=True):
            named: dict[str, Any] = (
                {"label": str(label).replace("$", r"\$")} if len(self) > 1 else {}
            )
            ax.stairs(density, self.grid.edges, **named | style)
        if len(known):
            visible = np.flatnonzero(densities.max(0) > _VISIBLE * densities.max())
            ax.set_xlim(0, min(1.2 * self.grid.edges[visible[-1] + 1], self.grid.zmax))
        if len(self) > 1 and len(known):
            ax.legend()
        ax.set(xlabel="Redshift", ylabel="p(z)")
        return ax

    def confidence(self, z: ArrayLike) -> Array:
        """Compute each source's zConf about a redshift.

        Parameters
        ----------
        z : float or array
            One redshift for all sources, or one for each. A lone source takes any number.

        Returns
        -------
        array
            The probability within ``summary.rms_factor`` (1 + z) of `z`.
        """
        mass, z = self._broadcast(z)
        half = self.summary.rms_factor * (1 + z)
        return probability_between(mass, self.grid.edges, z - half, z + half)

    def _broadcast(self, z: ArrayLike) -> tuple[Array, Array]:
        """`mass` and `z`, repeated so that there are as many PDFs as redshifts."""
        mass = self.mass
        if len(self) == 1:
            mass = np.repeat(mass, np.size(z), axis=0)
        return mass, per_source(z, len(mass))

    @cached_property
    def _summaries(self) -> dict[str, Array]:
        """The costly part of the estimates. It depends on `mass` alone, so copies can share it."""
        return summarise(self.grid, self.mass)

    @cached_property
    def estimates(self) -> dict[str, Array]:
        """The output columns, in order, as arrays."""
        summaries = dict(self._summaries)
        if "z_phot" in self.diagnostics:
            summaries["z_phot"] = self.diagnostics["z_phot"]
        elif self.summary.point != "smoothed":
            summaries["z_phot"] = summaries[f"z_{self.summary.point}"]
        summaries["z_conf"] = self.confidence(summaries["z_phot"])

        source = dict(self.source)
        columns = {"id": source.pop("id", np.arange(len(self)))}
        columns |= {name: summaries[name] for name in _SUMMARIES}
        if "n_bands" in source:
            columns["n_bands"] = source.pop("n_bands")
        columns["flags"] = self.flags
        if self.summary.mode_and_mean:
            for point in ("mode", "mean"):
                z = summaries[f"z_{point}"]
                columns[f"z_conf_{point}"] = self.confidence(z)
                columns[f"z_err_{point}"] = half_width(self.mass, self.grid.edges, z, 0.68)
        return columns | self.diagnostics | self.column_rules.derive(self.diagnostics) | source

    def table(self) -> "Table":
        """Put the estimates in a table.

        Returns
        -------
        astropy.table.Table
            One row a source, with the columns' descriptions.
        """
        from astropy.table import Table

        known = DESCRIPTIONS | self.descriptions
        descriptions = {name: known[name] for name in self.estimates if name in known}
        return Table(self.estimates, descriptions=descriptions)


def _join_columns(tables: Sequence[Columns], lengths: Sequence[int]) -> Columns:
    """Tables of these lengths end to end, with NaN where one lacks a column."""
    joined = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        pieces = [
            table[name] if name in table else np.full(length, np.nan)
            for table, length in zip(tables, lengths, strict=True)
        ]
        if any(map(np.ma.isMaskedArray, pieces)):
            joined[name] = np.ma.concatenate(pieces)
        else:
            joined[name] = np.concatenate(pieces)
    return joined
