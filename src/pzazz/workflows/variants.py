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
from pzazz.methods.recipes import Method, estimator_for, split_rules
from pzazz.methods.strategies.rules import Column
from pzazz.methods.training_set import TrainingSet


@dataclass(frozen=True)
class Variant:
    label: str
    estimator: Estimator
    bands: tuple[str, ...] = ()  # all by default
    extras: tuple[str, ...] = ()  # beside those that every entry has
    subset: Condition | None = None  # of the training set
    rows: int | None = None  # drawn from it at random

    @classmethod
    def of(cls, given: Method, shared: Mapping[str, Any], **wrapping: Any) -> "Variant":
        """From METHOD:KEY=VALUE:..., a table with a `method`, or an estimator, with those of `shared` that it has."""
        if isinstance(given, str):
            method, *pairs = re.split(r":(?=[\w.-]+=)", given.strip())
            options = {
                key: parse_value(value.replace("+", ","))
                for key, _, value in (p.partition("=") for p in pairs)
            }
            given = {"method": method, "label": given.strip(), **options}
        elif isinstance(given, Estimator | type):
            given = {"method": given}
        require(
            isinstance(given, Mapping) and "method" in given,
            f"{given!r} names no method to compare.",
        )
        options = {key.replace("-", "_"): value for key, value in given.items()}
        bands, extras, split = (
            _names(options.pop(key, ())) for key in ("bands", "extra", "split_by")
        )
        method, label, subset, rows = (
            options.pop(key, None) for key in ("method", "label", "subset", "rows")
        )
        require(
            rows is None or (isinstance(rows, int) and rows > 0),
            f"rows must be a positive number, not {rows!r}.",
        )
        estimator = estimator_for(method, {}, (*split_rules(wrapping.get("split_by")), *split))
        if (
            effort := options.pop(
                "effort", wrapping.get("effort") if estimator.has("search") else None
            )
        ) is not None:
            estimator = estimator_for(estimator, {}, effort=effort)
        estimator = estimator.changed(
            {k: v for k, v in shared.items() if estimator.has(k)} | options
        )
        given = (
            {**given, "method": estimator_for(method, {})} if isinstance(method, type) else given
        )
        label = label or ":".join(str(v) if k == "method" else f"{k}={v}" for k, v in given.items())
        return cls(
            str(label), estimator, bands, extras, subset and Condition.parse(str(subset)), rows
        )

    @property
    def columns(self) -> tuple[str, ...]:
        """What it needs of both catalogues."""
        return (*self.extras, *(rule.column for rule in walk(self.estimator, Column)))

    def restricted(self, catalog: Catalog) -> Catalog:
        bands = [
            band
            for band in catalog.bands
            if band in catalog.with_bands(self.bands or catalog.bands).bands
        ]
        return replace(catalog.with_bands(bands), extras=(*catalog.extras, *self.extras))

    def training_set(self, train: TrainingSet, rng: np.random.Generator) -> Catalog:
        if self.subset is not None:
            train = train[self.subset.holds(train.column(self.subset.column))]
        return self.restricted(train.sample(self.rows or len(train), rng))


def _names(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value if isinstance(value, list | tuple) else str(value).split(",")))
