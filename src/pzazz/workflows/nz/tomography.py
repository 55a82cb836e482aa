"""Which sources count, for how much, and in which tomographic bin."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.conditions import Condition
from pzazz.core.errors import InputError, require
from pzazz.core.flags import Flag
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.io.catalogs.source import CatalogSource
from pzazz.io.tables.base import Columns
from pzazz.workflows.options import Texts

MAX_BINS = 50
_USUAL_BINS = 5
_UNUSABLE = (Flag.NO_PHOTOMETRY | Flag.STAR).value


@dataclass(frozen=True)
class Tomography:
    """The user's choices.

    Attributes
    ----------
    bins : int, list of float, or None
        A number of bins, their edges, or the default.
    column, weight_column : str or None
        What to bin by in place of z_phot, and the sources' weights.
    conditions : tuple of Condition
        Which sources are selected.
    """

    bins: int | list[float] | None
    column: str | None
    weight_column: str | None
    conditions: tuple[Condition, ...]

    @classmethod
    def of(
        cls,
        bins: int | str | Sequence[float] | None,
        column: str | None,
        weight_column: str | None,
        select: Texts,
    ) -> "Tomography":
        """From the options of `nz`."""
        texts = [select] if isinstance(select, str) else select or ()
        parsed = None if bins is None else _parse_bins(bins)
        return cls(parsed, column, weight_column, tuple(map(Condition.parse, texts)))

    @property
    def shared_columns(self) -> tuple[str, ...]:
        """Those that the target and the spectra must both have."""
        names = [self.column, *(condition.column for condition in self.conditions)]
        return tuple(dict.fromkeys(filter(None, names)))

    def selects(self, catalog: Catalog) -> Array:
        """Which sources meet the conditions."""
        selected = np.ones(len(catalog), bool)
        for condition in self.conditions:
            selected &= condition.holds(catalog.column(condition.column))
        return selected

    def weights(self, catalog: Catalog) -> Array:
        """0 for a source that is not selected, or whose weight is a gap."""
        weight = np.ones(len(catalog))
        if self.weight_column in catalog.columns:
            weight = np.nan_to_num(_numbers(catalog, str(self.weight_column)), posinf=-1)
            require(
                np.all(weight >= 0), f"{self.weight_column!r} has negative or infinite weights."
            )
        return weight * self.selects(catalog)

    def values(self, catalog: Catalog, pdfs: PDFs) -> Array:
        """What is binned; NaN for a likely star, and for a source without photometry."""
        values = pdfs.estimates["z_phot"] if self.column is None else _numbers(catalog, self.column)
        return np.where(pdfs.flags & _UNUSABLE, np.nan, values)

    def edges(self, values: Array, weight: Array, zmax: float) -> Array:
        """Of the bins, from a sample of the target."""
        known = np.isfinite(values) & (weight > 0)
        require(known.any(), "no selected source of the target has a weight and usable photometry.")
        if isinstance(self.bins, list):
            return np.array(self.bins)
        values, weight = values[known], weight[known]
        if self.column is not None and self.bins is None and np.all(values % 1 == 0):
            labels = values[values >= 0]
            require(
                len(labels) and np.ptp(labels) < MAX_BINS,
                f"{self.column!r} must hold 1 to {MAX_BINS} bin numbers from 0 up. Or give --bins.",
            )
            return np.arange(labels.min(), labels.max() + 2) - 0.5
        count = self.bins or _USUAL_BINS
        levels = np.arange(1, count) / count
        inner = np.quantile(values, levels, weights=weight, method="inverted_cdf")
        if self.column is not None:
            return np.concatenate([[-np.inf], inner, [np.inf]])
        return np.concatenate([[0], inner, [zmax * (1 + 1e-9)]])  # the last holds z_phot = zmax


def find_bins(values: Array, weight: Array, edges: Array) -> Array:
    """Each source's bin, from 0; or -1 outside them all, or without a weight."""
    found = np.searchsorted(edges, values, side="right") - 1
    return np.where((found < len(edges) - 1) & (weight > 0), found, -1)


class Selected(CatalogSource):
    """The rows of a catalogue that have a weight."""

    def __init__(self, source: CatalogSource, tomography: Tomography) -> None:
        self.name, self._source, self._tomography = source.name, source, tomography

    def _chunks(self, size: int) -> Iterator[tuple[Catalog, Columns]]:
        for chunk in self._source.chunks(size):
            chunk = replace(chunk, z=np.full(len(chunk), np.nan))
            yield chunk[self._tomography.weights(chunk) > 0], {}


def _numbers(catalog: Catalog, name: str) -> Array:
    column = catalog.column(name)
    require(column.dtype.kind in "biuf", f"the column {name!r} holds text, not numbers.")
    return np.ma.filled(column.astype(float), np.nan)


def _parse_bins(bins: int | str | Sequence[float]) -> int | list[float]:
    try:
        numbers = np.array(bins.split(",") if isinstance(bins, str) else bins, float).ravel()
    except (ValueError, TypeError):
        raise InputError(
            f"cannot understand the bins {bins!r}. Give a number, or edges such as 0.2,0.6,1.2."
        ) from None
    if len(numbers) == 1:
        require(
            numbers[0] in range(1, MAX_BINS + 1), f"there may be 1 to {MAX_BINS} bins, not {bins}."
        )
        return int(numbers[0])
    require(
        1 < len(numbers) <= MAX_BINS + 1 and np.all(np.diff(numbers) > 0),
        f"give 2 to {MAX_BINS + 1} rising edges.",
    )
    return numbers.tolist()
