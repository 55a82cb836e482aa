"""From a user's files and options to a fitted model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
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
from pzazz.io.reading import BY_NAME, Reading
from pzazz.parallel import using_threads
from pzazz.photoz import Layout, PhotoZ
from pzazz.recipes import estimator_for
from pzazz.stored import walk
from pzazz.strategies.partitions import Column
from pzazz.unit_check import TypicalPhotometry

log = logging.getLogger("pzazz")

MAX_BANDS = 200
_TARGET_SAMPLE = 50_000


def fit(train: Any, target: Any = None, *, threads: int | None = None, device: str = "auto", **options: Any) -> PhotoZ:
    """Fit a model to `train`: a path, an Astropy or Arrow table, a pandas frame or a `Catalog`.

    `target` is the catalogue to be predicted; methods that adapt to it see its photometry, never its redshifts.

    Reading options: `z`, `id`, `bands`, `unit`, `extras`, `weight`, `keep`, `group_by`.
    Fitting options: `method` (a name or an estimator), `split_by`, `contours`, `zmax`, `seed`,
    `allow_missing_bands`, `check_units`.
    Any other keyword is a setting of the method, as is each entry of `settings`: `fit(train, method="gpz", basis=100)`.
    """
    with using_threads(threads), using_device(device):
        training = Training.of(train, target, **options)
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
        method: str | Estimator | Mapping[str, Any] = "auto",
        settings: Mapping[str, Any] | None = None,
        split_by: str | Sequence[str] = (),
        contours: bool = False,
        zmax: float | None = None,
        seed: int = 0,
        allow_missing_bands: bool = False,
        check_units: bool = True,
        target_reading: Reading = BY_NAME,
        training_columns: tuple[str, ...] = (),
        **others: Any,
    ) -> "Training":
        require(seed >= 0, f"the seed must not be negative, not {seed}.")
        reading = Reading.from_options(**{f.name: others.pop(f.name) for f in fields(Reading) if f.name in others})
        estimator = estimator_for(method, {**(settings or {}), **others}, split_by, contours)
        reading = replace(reading, columns=(*reading.columns, *(rule.column for rule in walk(estimator, Column))))
        source = open_catalog(train, replace(reading, columns=(*reading.columns, *training_columns)))
        remembered = replace(source.reading, columns=tuple(dict.fromkeys(reading.columns)))
        rng = np.random.default_rng([seed, *b"read"])
        catalog = _training_rows(source, zmax, rng)
        layout = Layout(remembered, TypicalPhotometry.of(catalog))
        opened = sample = None
        if target is not None:
            opened = layout.open(
                target, target_reading, allow_missing_bands=allow_missing_bands, check_units=check_units
            )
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
