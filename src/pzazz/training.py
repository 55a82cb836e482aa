"""From a user's files and options to a fitted model."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from pzazz import __version__
from pzazz.catalog import Catalog
from pzazz.coverage import Coverage
from pzazz.device import using_device
from pzazz.errors import InputError, require
from pzazz.estimators.base import Estimator, Model, grid_of, prepared
from pzazz.io.catalogs import CatalogSource, open_catalog
from pzazz.io.reading import Reading
from pzazz.parallel import using_threads
from pzazz.photoz import Layout, PhotoZ
from pzazz.recipes import Method, Splits, estimator_for
from pzazz.stored import walk
from pzazz.strategies.partitions import Column
from pzazz.unit_check import TypicalPhotometry

log = logging.getLogger("pzazz")

MAX_BANDS = 200
_TARGET_SAMPLE = 50_000
_TARGET_OPTIONS = ("z", "id", "bands", "unit")


def fit(train: Any, target: Any = None, *, threads: int | None = None, device: str = "auto", **options: Any) -> PhotoZ:
    """Fit a model to `train`: a path, an Astropy or Arrow table, a pandas frame or a `Catalog`.

    `target` is the catalogue to be predicted; methods that adapt to it see its photometry, never its redshifts.

    Reading options: `z`, `id`, `bands`, `unit`, `extras`, `weight`, `keep`, `group_by`. The target is read
    as `train` is, unless `target_z`, `target_id`, `target_bands` or `target_unit` says otherwise.
    Fitting options: `method` (a name or an estimator), `split_by`, `contours`, `zmax`, `seed`,
    `allow_missing_bands`, `check_units`.
    Any other keyword is a setting of the method, as is each entry of `settings`: `fit(train, method="gpz", basis=100)`.
    """
    with using_threads(threads), using_device(device):
        training = Training.of(train, target, score_target=False, **options)
        return training.finished(training.estimator.fit(training.train, training.target, training.rng("fit")))


@dataclass(frozen=True)
class Training:
    """Everything that a fit needs, read and checked."""

    estimator: Estimator
    train: Catalog
    target: Catalog | None  # a sample, without redshifts
    target_source: CatalogSource | None
    layout: Layout
    seed: int
    facts: dict[str, str]

    @classmethod
    def of(
        cls,
        train: Any,
        target: Any = None,
        *,
        method: Method = "auto",
        settings: Mapping[str, Any] | None = None,
        split_by: Splits = (),
        contours: bool = False,
        zmax: float | None = None,
        seed: int = 0,
        allow_missing_bands: bool = False,
        check_units: bool = True,
        score_target: bool = True,
        target_columns: tuple[str, ...] = (),
        training_columns: tuple[str, ...] = (),
        **others: Any,
    ) -> "Training":
        """`target_columns` and `training_columns` are read from that catalogue alone, and are no inputs."""
        require(_is_a(seed, Integral) and seed >= 0, f"the seed must be a whole number from 0, not {seed!r}.")
        require(zmax is None or _is_a(zmax, Real), f"zmax must be a number, not {zmax!r}.")
        own = {name: value for name in _TARGET_OPTIONS if (value := others.pop(f"target_{name}", None))}
        require(target is not None or not own, "the --target-* options describe a target, but none is given.")
        reading = Reading.from_options(**{f.name: others.pop(f.name) for f in fields(Reading) if f.name in others})
        estimator = estimator_for(method, {**(settings or {}), **others}, split_by, contours)
        reading = replace(reading, columns=(*reading.columns, *(rule.column for rule in walk(estimator, Column))))
        source = open_catalog(train, replace(reading, columns=(*reading.columns, *training_columns)))
        remembered = replace(source.reading, columns=tuple(dict.fromkeys(reading.columns)))
        _check_inputs(source, remembered)
        rng = np.random.default_rng([seed, *b"read"])
        catalog = _training_rows(source, zmax, rng)
        layout = Layout(remembered, TypicalPhotometry.of(catalog))
        opened = sample = None
        if target is not None:
            with _naming_target_options():
                opened = layout.open(
                    target,
                    Reading.from_options(**own, columns=target_columns),
                    allow_missing_bands=allow_missing_bands,
                    check_units=check_units,
                    read_z=score_target,
                )
                _check_inputs(opened, remembered)
                sample = layout.conformed(opened.sample(_TARGET_SAMPLE, rng)).without_redshifts()
        facts = {
            "Method": str(estimator),
            "Seed": str(seed),
            "Training set": f"{Path(source.name).name}, {len(catalog):,} sources",
            "pzazz": __version__,
        }
        return cls(estimator, catalog, sample, opened, layout, seed, facts)

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for each step, so that no step's draws depend on which others run."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def finished(self, core: Model) -> PhotoZ:
        coverage = Coverage.fit(self.train, self.rng("coverage"))
        model = PhotoZ(core, grid_of(self.train), self.layout, coverage, self.facts)
        for note in model.notes():
            log.info(note)
        return model


def _is_a(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _check_inputs(source: CatalogSource, reading: Reading) -> None:
    require(
        source.reading.z not in [source.spellings[name] for name in (*reading.extras, *reading.columns)],
        f"{source.name}: {source.reading.z!r} cannot be both the redshift and an input. "
        "Correct --z, --split-by or --extra.",
    )


@contextmanager
def _naming_target_options() -> Iterator[None]:
    """Beside a training set, the reading options that a message offers for the target begin with --target."""
    try:
        yield
    except InputError as error:
        raise InputError(re.sub(r"(?<= )--(z|id|band|unit)\b", r"--target-\1", str(error))) from error


def _training_rows(source: CatalogSource, zmax: float | None, rng: np.random.Generator) -> Catalog:
    """The usable rows and bands. What is left out is counted in a message."""
    name = source.name
    require(source.reading.z, f"{name}: no column is named z_spec. Name the spectroscopic redshift with --z.")
    require(len(source.bands) <= MAX_BANDS, f"{name}: found {len(source.bands)} bands; the limit is {MAX_BANDS}.")
    catalog = source.read()
    reasons = {
        "no redshift above 0 and below 20": ~catalog.has_redshift,
        "no measured band": catalog.has_redshift & ~catalog.measured.any(1),
    }
    for reason, rows in reasons.items():
        if rows.any():
            log.warning("%s: left out %s of %s rows, with %s.", name, f"{rows.sum():,}", f"{len(rows):,}", reason)
    try:
        catalog = prepared(replace(catalog, grid=None), rng, zmax)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    if empty := [band for band in catalog.bands if band not in catalog.measured_bands]:
        log.warning("%s: no training source is measured in %s, which will not be used.", name, ", ".join(empty))
    if beyond := np.count_nonzero(catalog.z > grid_of(catalog).zmax):
        log.warning("%s: %s training redshifts lie above --zmax, where no PDF can reach.", name, f"{beyond:,}")
    return catalog.with_bands(catalog.measured_bands)
