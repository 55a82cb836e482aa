"""From a user's files and options to a fitted model."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from pzazz import __version__
from pzazz.core.catalog import Catalog
from pzazz.core.compute.cluster import running
from pzazz.core.duplicates import KnownSources, KnownSpectra, fingerprints
from pzazz.core.errors import InputError, require
from pzazz.core.stored import Array, walk
from pzazz.io.catalogs.reading import Reading
from pzazz.io.catalogs.source import CatalogSource, open_catalog
from pzazz.methods.base import Estimator, Model
from pzazz.methods.photometry.locus import Locus
from pzazz.methods.photometry.unit_check import TypicalPhotometry
from pzazz.methods.photometry.zero_points import (
    MIN_CALIBRATORS,
    MIN_SPECTRA,
    decide_offsets,
    parse_offsets,
)
from pzazz.methods.recipes import Method, Splits, estimator_for
from pzazz.methods.stars import MIN_STARS, STELLAR, StarClassifier
from pzazz.methods.strategies.rules import Column
from pzazz.methods.training_set import TrainingSet
from pzazz.methods.validation import (
    HeldOut,
    cross_fitted,
    cross_validate,
    out_of_fold,
    out_of_fold_redshifts,
)
from pzazz.workflows.layout import Layout
from pzazz.workflows.model import PhotoZ
from pzazz.workflows.training_file import filter_curves, star_condition, training_rows

log = logging.getLogger("pzazz")

MAX_BANDS = 200
_TARGET_SAMPLE = 50_000
_TARGET_OPTIONS = ("z", "id", "bands", "unit", "preset", "photometry", "fill", "extinction")


def fit(
    train: Any,
    target: Any = None,
    *,
    threads: int | None = None,
    device: str | None = "auto",
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> PhotoZ:
    """Fit a model to `train`: a path, an Astropy or Arrow table, a pandas frame or a `Catalog`.

    `target` is the catalogue to be predicted; methods that adapt to it see its photometry, never its redshifts.

    Reading options: `z`, `id`, `bands`, `unit`, `preset`, `photometry`, `fill`, `extinction`, `extras`, `weight`,
    `keep`, `group_by`, `where`. The target is read as `train` is, unless one of the first eight is also given with
    the prefix `target_`. `where` selects training rows only.
    Fitting options: `method` (a name or an estimator), `split_by`, `effort`, `contours`, `zmax`, `seed`,
    `zero_points`, `calibrators`, `stars`, `filters`, `allow_missing_bands`, `check_units`. For a method that needs
    no spectra, `train` may be None, or have no redshifts.
    Running options: `threads`, `device`, and `workers` or `scheduler` (an address, or a Dask client or cluster).
    Any other keyword is a setting of the method, as is each entry of `settings`: `fit(train, method="gpz", basis=100)`.
    """
    with running(threads, device, workers, scheduler):
        return Training.of(train, target, score_target=False, **options).fit().model


@dataclass(frozen=True)
class Fitted:
    model: PhotoZ
    held_out: Callable[[], HeldOut]  # PDFs of training sources that took no part in their own


@dataclass(frozen=True)
class Training:
    """Everything that a fit needs, read and checked."""

    estimator: Estimator
    train: TrainingSet
    stars: Catalog
    raw_target: Catalog | None  # a sample, without redshifts, before any zero points
    calibrators: Catalog | None
    target_source: CatalogSource | None
    layout: Layout
    seed: int
    facts: dict[str, str]
    findings: tuple[str, ...]
    one_file: bool  # the training file is the target too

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
        effort: str | None = None,
        zero_points: str | Mapping[str, float] | None = None,
        calibrators: Any = None,
        stars: str | None = None,
        filters: Mapping[str, Any] | Sequence[str] | None = None,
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
        require(
            _is_a(seed, Integral) and seed >= 0,
            f"the seed must be a whole number from 0, not {seed!r}.",
        )
        require(zmax is None or _is_a(zmax, Real), f"zmax must be a number, not {zmax!r}.")
        own = {
            name: value for name in _TARGET_OPTIONS if (value := others.pop(f"target_{name}", None))
        }
        require(
            target is not None or calibrators is not None or not own,
            "the --target-* options describe a target, but none is given.",
        )
        reading = Reading.from_options(
            **{f.name: others.pop(f.name) for f in fields(Reading) if f.name in others}
        )
        estimator = estimator_for(
            method, {**(settings or {}), **others}, split_by, contours, effort
        )
        reading = replace(
            reading, columns=(*reading.columns, *(rule.column for rule in walk(estimator, Column)))
        )
        one_file = train is not None and _same(train, target)
        untrained, train = train is None, target if train is None else train
        require(train is not None, "name a catalogue to fit to.")
        require(
            not (untrained and estimator.needs_spectra),
            "only --method templates, with no --split-by or --contours, can do without spectra. "
            "Give both TRAIN and TARGET; they may be one file.",
        )
        starry = star_condition(train, stars)
        training_columns += (starry.column,) if starry else ()
        source = open_catalog(
            train, replace(reading, columns=(*reading.columns, *training_columns))
        )
        remembered = replace(
            source.reading, columns=tuple(dict.fromkeys(reading.columns)), where=()
        )
        _check_inputs(source, remembered)
        rng = np.random.default_rng([seed, *b"read"])
        require(
            len(source.bands) <= MAX_BANDS,
            f"{source.name}: {len(source.bands)} bands; the limit is {MAX_BANDS}.",
        )
        curves = filter_curves(source, filters)

        def prepare(rows: Catalog) -> Catalog:
            return estimator.prepare(replace(rows, filters={**rows.filters, **curves}), rng, zmax)

        if untrained or not (
            estimator.needs_spectra or source.reading.z
        ):  # only its depths and units are learnt
            catalog = prepare(source.sample(_TARGET_SAMPLE, rng).without_redshifts())
            star_rows = catalog[:0]
            require(
                calibrators is None and zero_points not in ("auto", "fit"),
                "without spectra there is nothing to match zero points to. Give the calibrators as TRAIN.",
            )
            if not (untrained or one_file):
                log.warning(
                    "%s: no column is named z_spec, so nothing is learnt from it. Name one with --z.",
                    source.name,
                )
        else:
            catalog, star_rows = training_rows(source, starry, stars is not None, prepare)

        few = f"{len(star_rows)} stars were found; p_star needs {MIN_STARS}."
        remarks = (few,) if stars is not None and len(star_rows) < MIN_STARS else ()

        mode = zero_points or "auto"
        require(
            calibrators is None or mode in ("auto", "fit"),
            "--calibrators serve --zero-points auto or fit only.",
        )
        given = {} if mode in ("auto", "fit", "off") else parse_offsets(mode, catalog.bands)
        spectra = catalog[catalog.has_redshift]
        locus = None
        if mode != "off" and len(spectra) >= MIN_SPECTRA and len(spectra.measured_bands) > 1:
            locus = Locus.fit(catalog, catalog.brightness)
        layout = Layout(
            remembered, TypicalPhotometry.of(catalog), given, KnownSources.of(spectra), locus
        )
        opened = sample = calibrating = None
        sources = []
        with _naming_target_options():
            if target is not None:
                chosen = Reading.from_options(**own, columns=target_columns)
                opened = layout.open(
                    target, chosen, allow_missing_bands=allow_missing_bands, read_z=score_target
                )
                _check_inputs(opened, remembered)
                sample = layout.conformed(opened.sample(_TARGET_SAMPLE, rng)).without_redshifts()
                sources.append(opened)
            if calibrators is not None:
                chosen = Reading.from_options(**own)
                sources.append(
                    layout.open(calibrators, chosen, allow_missing_bands=allow_missing_bands)
                )
                calibrating = _calibrators(sources[-1], layout)
            findings: tuple[str, ...] = ()
            if mode in ("auto", "fit") and len(spectra):
                offsets, findings = _zero_points(str(mode), layout, sample, calibrating)
                layout = replace(layout, offsets=offsets)
            for each in sources if check_units else ():
                layout.check(each, zero_points=False)
        if sample is not None and layout.offsets and layout.is_offset(sample):
            layout = replace(layout, locus=None)  # so that the model never refuses its own target
        facts = {
            "Method": f"{method} = {estimator}"
            if isinstance(method, str) and len(str(estimator)) > 60
            else str(estimator),
            "Seed": str(seed),
            "Training set": f"{Path(source.name).name}, {catalog.has_redshift.sum():,} spectra",
            "pzazz": __version__,
        }
        return cls(
            estimator,
            catalog,
            star_rows,
            sample,
            calibrating,
            opened,
            layout,
            seed,
            facts,
            (*findings, *remarks),
            one_file,
        )

    @cached_property
    def target(self) -> Catalog | None:
        return None if self.raw_target is None else self.layout.corrected(self.raw_target)

    def is_new_source(self, catalog: Catalog) -> Array:
        """Which target sources the fit knew nothing of. Spectra that it rejected, or stars, are no fair test either."""
        return ~(
            self._seen.holds(catalog)
            | (catalog.has_redshift & (self.one_file and self.train.has_redshift.any()))
        )

    @cached_property
    def _seen(self) -> KnownSpectra:
        parts = [self.train, self.stars, *([] if self.calibrators is None else [self.calibrators])]
        alike = len({part.id.dtype.kind for part in parts}) == 1
        plain = [
            replace(part, columns={}, id=part.id if alike else part.id.astype(str))
            for part in parts
        ]
        spectra = Catalog.concatenate(plain)
        return KnownSpectra(spectra[spectra.has_redshift])

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for each step, so that no step's draws depend on which others run."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def fit(self) -> Fitted:
        estimator, train, rng = self.estimator, self.train, self.rng("fit")
        if not train.has_redshift.any():
            core = estimator.fit(train, self.target, rng)
            nothing = HeldOut(
                np.arange(0),
                core.predict(train[:0]),
                "nothing, since no spectra were given.",
                self.seed,
                [],
            )
            return Fitted(
                PhotoZ(core, train.grid, replace(self.layout, known=None), None, self.facts),
                lambda: nothing,
            )
        rows = np.unique(fingerprints(train), return_index=True)[1]  # one for each known source
        if not estimator.cross_fits:
            core = estimator.fit(train, self.target, rng)
            model = self._finished(core, np.full(len(rows), np.nan))
            return Fitted(model, lambda: cross_validate(estimator, train, self.target, self.seed))
        crossed, folds = cross_fitted(estimator, train, self.target, self.seed)
        model = self._finished(crossed.model(), out_of_fold_redshifts(crossed, folds, rows))
        return Fitted(model, lambda: out_of_fold(crossed, folds, self.seed))

    def _finished(self, core: Model, z_phot: Array) -> PhotoZ:
        """`z_phot` is each known source's out-of-fold estimate, or NaN."""
        coverage, stars, findings = self.train.coverage, None, self.findings
        galaxies = self.train[self.train.z >= STELLAR]
        if min(len(self.stars), len(galaxies)) >= MIN_STARS and len(self.train.bands) > 1:
            stars = StarClassifier.fit(self.stars, galaxies, self.rng("stars"))
            outcome = (
                "give p_star and flag 16"
                if stars
                else "have the colours of the other sources, so were not used"
            )
            findings += (
                f"The training file's {len(self.stars):,} stars, or sources at z = 0, {outcome}.",
            )
        grid, z_phot = self.train.grid, z_phot.astype(np.float32)
        model = PhotoZ(core, grid, self.layout, coverage, self.facts, findings, stars, z_phot)
        for note in model.notes():
            log.info(note)
        return model


def _same(train: Any, target: Any) -> bool:
    paths = isinstance(train, str | Path) and isinstance(target, str | Path)
    return train is target or (paths and Path(train).resolve() == Path(target).resolve())


def _is_a(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _check_inputs(source: CatalogSource, reading: Reading) -> None:
    require(
        source.reading.z
        not in [source.spellings[name] for name in (*reading.extras, *reading.columns)],
        f"{source.name}: {source.reading.z!r} cannot be both the redshift and an input. "
        "Correct --z, --split-by or --extra.",
    )


@contextmanager
def _naming_target_options() -> Iterator[None]:
    """Beside a training set, the reading options that a message offers for the target begin with --target."""
    try:
        yield
    except InputError as error:
        raise InputError(
            re.sub(
                r"(?<= )--(z|id|band|unit|preset|photometry|fill|extinction)\b",
                r"--target-\1",
                str(error),
            )
        ) from error


def _zero_points(
    mode: str, layout: Layout, target: Catalog | None, calibrators: Catalog | None
) -> tuple[dict[str, float], tuple[str, ...]]:
    """The offsets to apply under "auto" or "fit", and what to say of them."""
    if calibrators is not None:
        found = layout.measure_offsets(calibrators, calibrated=True)
        offsets, finding = decide_offsets(mode, found, len(calibrators))
        return offsets, (finding,)
    require(
        mode == "auto" or target is not None, "--zero-points fit needs --target or --calibrators."
    )
    if (
        target is None
        or len(layout.bands) < 2
        or (layout.known and layout.known.holds(target).all())
    ):
        return {}, ()
    offsets, finding = decide_offsets(mode, layout.measure_offsets(target), 0)
    return offsets, (finding,)


def _calibrators(source: CatalogSource, layout: Layout) -> Catalog:
    catalog = layout.spectra(source)
    require(
        len(catalog) >= MIN_CALIBRATORS,
        f"{source.name}: {len(catalog)} calibrators have a redshift; {MIN_CALIBRATORS} are needed. Check --z.",
    )
    return catalog
