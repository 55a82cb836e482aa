"""One entry of a comparison: a method, and what it is given."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.conditions import Condition
from pzazz.core.errors import require
from pzazz.core.settings import parse_value
from pzazz.core.stored import walk
from pzazz.methods.base import Estimator
from pzazz.methods.recipes import Method, Splits, estimator_for, split_rules
from pzazz.methods.strategies.rules import Column
from pzazz.methods.training_set import TrainingSet

# The keys of an entry that are not settings of its method.
_OWN_KEYS = ("method", "label", "bands", "extra", "split_by", "subset", "rows", "effort")


@dataclass(frozen=True)
class Variant:
    """A method, with the part of the training set that it learns from.

    Attributes
    ----------
    label : str
        Its name in the table.
    estimator : Estimator
        The method.
    bands : tuple of str
        The bands that it uses; all if empty.
    extras : tuple of str
        Further features, beside those that every entry has.
    subset : Condition or None
        What a training source must meet.
    rows : int or None
        How many of those to draw at random; all if None.
    """

    label: str
    estimator: Estimator
    bands: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    subset: Condition | None = None
    rows: int | None = None

    @classmethod
    def of(
        cls,
        given: Method,
        shared_settings: Mapping[str, Any],
        split_by: Splits = (),
        effort: str | None = None,
    ) -> "Variant":
        """Parse METHOD:KEY=VALUE:..., a table with a `method`, or an estimator.

        `shared_settings`, `split_by` and `effort` are those of the whole comparison. A setting or
        effort is passed over if this method has no use for it, and the entry's own come first.
        """
        table = _as_table(given)
        entry = {key.replace("-", "_"): value for key, value in table.items()}
        rows = entry.get("rows")
        require(
            rows is None or (isinstance(rows, int) and rows > 0),
            f"rows must be a positive number, not {rows!r}.",
        )

        splits = split_rules(split_by) + split_rules(_as_names(entry.get("split_by", ())))
        estimator = estimator_for(entry["method"], {}, splits)
        shared_effort = effort if estimator.has("search") else None
        estimator = estimator_for(estimator, {}, effort=entry.get("effort", shared_effort))
        settings = {key: value for key, value in shared_settings.items() if estimator.has(key)}
        settings |= {key: value for key, value in entry.items() if key not in _OWN_KEYS}

        subset = entry.get("subset")
        return cls(
            label=str(entry.get("label") or _default_label(table)),
            estimator=estimator.changed(settings),
            bands=_as_names(entry.get("bands", ())),
            extras=_as_names(entry.get("extra", ())),
            subset=Condition.parse(str(subset)) if subset else None,
            rows=rows,
        )

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it needs of both catalogues, beside the photometry."""
        return (*self.extras, *(rule.column for rule in walk(self.estimator, Column)))

    def restricted(self, catalog: Catalog) -> Catalog:
        """The catalogue with this entry's bands, in the catalogue's order, and its features."""
        wanted = catalog.with_bands(self.bands or catalog.bands).bands
        bands = [band for band in catalog.bands if band in wanted]
        return replace(catalog.with_bands(bands), extras=(*catalog.extras, *self.extras))

    def training_set(self, train: TrainingSet, rng: np.random.Generator) -> Catalog:
        """The rows, bands and features of `train` that this entry learns from."""
        if self.subset is not None:
            train = train[self.subset.holds(train.column(self.subset.column))]
        return self.restricted(train.sample(self.rows or len(train), rng))


def _as_table(given: Method) -> Mapping[str, Any]:
    if isinstance(given, str):
        method, *pairs = re.split(r":(?=[\w.-]+=)", given.strip())
        table = {"method": method, "label": given.strip()}
        for pair in pairs:
            key, _, value = pair.partition("=")
            table[key] = parse_value(value.replace("+", ","))
        return table
    if isinstance(given, Estimator | type):
        return {"method": given}
    require(
        isinstance(given, Mapping) and "method" in given, f"{given!r} names no method to compare."
    )
    return given


def _default_label(table: Mapping[str, Any]) -> str:
    """METHOD:KEY=VALUE:..., in the table's order."""
    parts = []
    for key, value in table.items():
        if key != "method":
            parts.append(f"{key}={value}")
        elif isinstance(value, type):
            parts.append(str(estimator_for(value, {})))
        else:
            parts.append(str(value))
    return ":".join(parts)


def _as_names(value: Any) -> tuple[str, ...]:
    if isinstance(value, list | tuple):
        return tuple(map(str, value))
    return tuple(str(value).split(","))
