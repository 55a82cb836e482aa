"""The steps of a fit: read the training file, sample the target, find zero points, and fit."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pzazz import __version__
from pzazz.core.catalog import Catalog
from pzazz.core.duplicates import KnownSources, KnownSpectra, fingerprints
from pzazz.core.errors import option, reading_target, require
from pzazz.core.grid import Grid
from pzazz.core.pdfs import PDFs
from pzazz.core.stellar import STELLAR
from pzazz.core.stored import Array, walk
from pzazz.io.catalogs.reading import BY_NAME
from pzazz.io.catalogs.source import CatalogSource
from pzazz.methods.base import Estimator, Model
from pzazz.methods.distillation.teaching import distil
from pzazz.methods.photometry.density_ratio import Shift
from pzazz.methods.photometry.locus import Locus
from pzazz.methods.photometry.unit_check import TypicalPhotometry
from pzazz.methods.photometry.zero_points import (
    MIN_CALIBRATORS,
    MIN_SPECTRA,
    decide_offsets,
    parse_offsets,
)
from pzazz.methods.population.model import PopulationModel
from pzazz.methods.stars import MIN_STARS, StarClassifier
from pzazz.methods.training_set import TrainingSet
from pzazz.methods.validation import (
    HeldOut,
    cross_fitted,
    cross_validate,
    out_of_fold,
    out_of_fold_redshifts,
)
from pzazz.workflows.layout import Layout
from pzazz.workflows.model import PhotoZ, describe_method
from pzazz.workflows.options import FitOptions, TableLike, ZeroPointOptions
from pzazz.workflows.photo_z_labels import has_drawn_label
from pzazz.workflows.training_file import (
    SAMPLE_ROWS,
    TrainingFile,
    check_redshift_is_no_input,
    log_reading,
    read_training_file,
)

log = logging.getLogger("pzazz")

MIN_DISTILLED_ROWS = 2_000_000  # of a target; from here, teaching takes less time than it saves


@dataclass(frozen=True)
class Fitted:
    """The outcome of a fit.

    Attributes
    ----------
    model : PhotoZ
        The model to ship.
    held_out : callable
        Gives PDFs of training sources from fits that never saw them. It may have to fit again.
    out_of_fold_pdfs : callable
        Gives such PDFs of any training rows.
    shift : Shift or None
        How the target differs from the training set, if the fit measured that.
    """

    model: PhotoZ
    held_out: Callable[[], HeldOut]
    out_of_fold_pdfs: Callable[[Array], PDFs]
    shift: Shift | None = None


@dataclass(frozen=True)
class Training:
    """Everything that a fit needs, read and checked.

    Attributes
    ----------
    estimator : Estimator
        The method.
    train : TrainingSet
        The sources to learn from.
    stars : Catalog
        The training file's stars.
    raw_target : Catalog or None
        A sample of the target, without redshifts, before any zero points are added.
    calibrators : Catalog or None
        The calibrators that have a redshift.
    target_source : CatalogSource or None
        The whole target, opened.
    layout : Layout
        What the model will expect of a catalogue.
    seed : int
        Of every random stream.
    facts : dict
        How the model is made, for its user to read.
    findings : tuple of str
        What there is to say of zero points and stars.
    train_is_target : bool
        Whether one file was given as both.
    distil : bool or None
        As in `pzazz.fit`.
    """

    estimator: Estimator
    train: TrainingSet
    stars: Catalog
    raw_target: Catalog | None
    calibrators: Catalog | None
    target_source: CatalogSource | None
    layout: Layout
    seed: int
    facts: dict[str, str]
    findings: tuple[str, ...]
    train_is_target: bool
    distil: bool | None

    @classmethod
    def of(
        cls,
        train: TableLike | None,
        target: TableLike | None,
        options: FitOptions,
        *,
        score_target: bool = True,
        target_columns: tuple[str, ...] = (),
        training_columns: tuple[str, ...] = (),
    ) -> "Training":
        """Read and check the catalogues, and find the zero points between them.

        Parameters
        ----------
        train, target : table or None
            As in `pzazz.fit`.
        options : FitOptions
            The user's options.
        score_target : bool
            Whether to read the target's redshifts, for scores. The fit never sees them.
        target_columns, training_columns : tuple of str
            Columns to read from that catalogue alone. They are no inputs of the model.
        """
        has_target = target is not None or options.zero_points.calibrators is not None
        require(
            has_target or options.target_reading == BY_NAME,
            "the --target-* options describe a target, but none is given.",
        )
        require(target is not None or not options.distil, "--distil needs the --target.")
        rng = _random_stream(options.seed, "read")
        file = read_training_file(train, target, options, rng, training_columns)
        layout = _learn_layout(file, options.zero_points)

        target_source = sample = calibrator_source = calibrators = None
        findings: tuple[str, ...] = ()
        with reading_target():
            if target is not None:
                target_source = _open_target(target, layout, options, target_columns, score_target)
                sample = layout.conformed(target_source.sample(SAMPLE_ROWS, rng))
                sample = sample.without_redshifts()
            if options.zero_points.calibrators is not None:
                calibrator_source, calibrators = _read_calibrators(layout, options)
            if options.zero_points.measures and file.sources.has_redshift.any():
                mode = options.zero_points.mode
                offsets, findings = _find_zero_points(mode, layout, sample, calibrators)
                layout = replace(layout, offsets=offsets)
            for source in target_source, calibrator_source:
                if source is not None and options.check_units:
                    layout.check(source, zero_points=False)
        if sample is not None and layout.offsets and layout.is_offset(sample):
            layout = replace(layout, locus=None)  # so that the model never refuses its own target

        if options.stars is not None and len(file.stars) < MIN_STARS:
            findings += (f"{len(file.stars)} stars were found; p_star needs {MIN_STARS}.",)
        return cls(
            estimator=options.estimator,
            train=_suited_to_target(file.sources, sample, layout, options),
            stars=file.stars,
            raw_target=sample,
            calibrators=calibrators,
            target_source=target_source,
            layout=layout,
            seed=options.seed,
            facts=_list_facts(file, options),
            findings=findings,
            train_is_target=file.is_target,
            distil=options.distil,
        )

    @cached_property
    def target(self) -> Catalog | None:
        """The sample of the target, on the training set's zero points."""
        if self.raw_target is None:
            return None
        return self.layout.corrected(self.raw_target)

    @cached_property
    def is_new_source(self) -> Callable[[Catalog], Array]:
        """Marks the target sources that the fit knew nothing of. It can travel to a worker.

        The training file's stars, and spectra that the fit rejected, are no fair test either.
        """
        known = self._known_spectra()
        holds_every_spectrum = self.train_is_target and self.train.has_redshift.any()
        return lambda catalog: ~(known.holds(catalog) | holds_every_spectrum & catalog.has_redshift)

    def _known_spectra(self) -> KnownSpectra:
        parts = [self.train, self.stars]
        if self.calibrators is not None:
            parts.append(self.calibrators)
        if len({part.id.dtype.kind for part in parts}) > 1:
            parts = [replace(part, id=part.id.astype(str)) for part in parts]
        spectra = Catalog.concatenate([replace(part, columns={}) for part in parts])
        return KnownSpectra(spectra[spectra.has_redshift])

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for each step, so that no step's draws depend on which others run."""
        return _random_stream(self.seed, purpose)

    def fit(self) -> Fitted:
        """Fit the estimator, and add what every model has: its coverage and star classifier."""
        estimator, train = self.estimator, self.train
        if not train.has_redshift.any():
            return self._fit_without_spectra()

        rows = np.unique(fingerprints(train), return_index=True)[1]  # one for each known source
        if not estimator.cross_fits:
            core = estimator.fit(train, self.target, self.rng("fit"))
            model = self._finish_model(core, np.full(len(rows), np.nan))
            setting = estimator, train, self.target, self.seed
            return Fitted(
                model,
                lambda: self._of_spectra(cross_validate(*setting)),
                lambda rows: cross_fitted(*setting)[0].out_of_fold_pdfs(rows),
            )

        cross_fit, folds = cross_fitted(estimator, train, self.target, self.seed)
        model = self._finish_model(cross_fit.model(), out_of_fold_redshifts(cross_fit, folds, rows))
        return Fitted(
            model,
            lambda: self._of_spectra(out_of_fold(cross_fit, folds, self.seed)),
            cross_fit.out_of_fold_pdfs,
            cross_fit.shift,
        )

    def _of_spectra(self, held_out: HeldOut) -> HeldOut:
        """A label that was drawn from a photo-z is no truth to score against."""
        kept = ~has_drawn_label(self.train)[held_out.rows]
        if kept.all():
            return held_out
        if not kept.any():
            return replace(held_out, how=f"{held_out.how} Their labels are photo-zs, not spectra.")
        how = f"{held_out.how} Only the {kept.sum():,} of them with spectra are scored."
        rows, pdfs = held_out.rows[kept], held_out.pdfs[kept]
        folds = [(np.intersect1d(own, rows), model) for own, model in held_out.folds]
        return replace(held_out, rows=rows, pdfs=pdfs, how=how, folds=folds)

    def _fit_without_spectra(self) -> Fitted:
        core = self.estimator.fit(self.train, self.target, self.rng("fit"))
        no_pdfs = core.predict(self.train[:0])
        how = "nothing, since no spectra were given."
        held_out = HeldOut(np.arange(0), no_pdfs, how, self.seed, [])
        model = PhotoZ(core, self.train.grid, replace(self.layout, known=None), None, self.facts)
        return Fitted(self._shipped(model), lambda: held_out, lambda rows: no_pdfs)

    def _finish_model(self, core: Model, out_of_fold_z: Array) -> PhotoZ:
        """`out_of_fold_z` is each known source's z_phot from a fit without it, or NaN."""
        classifier, star_findings = self._fit_star_classifier()
        model = PhotoZ(
            core=core,
            grid=self.train.grid,
            layout=self.layout,
            coverage=self.train.coverage,
            facts=self.facts,
            findings=self.findings + star_findings,
            stars=classifier,
            out_of_fold=out_of_fold_z.astype(np.float32),
        )
        return self._shipped(model)

    def _shipped(self, model: PhotoZ) -> PhotoZ:
        """With a student, if one is wanted and passes. Its notes are logged."""
        if self.target is not None and self._wants_student(model.core):
            student, finding = distil(model.core, self.target, self.rng("distil"))
            model = replace(model, student=student, findings=(*model.findings, finding))
        for note in model.notes():
            log.info(note)
        return model

    def _wants_student(self, core: Model) -> bool:
        if self.distil is not None:
            return self.distil
        assert self.target_source is not None
        is_large = (self.target_source.rows or 0) >= MIN_DISTILLED_ROWS
        return is_large and any(walk(core, PopulationModel))

    def _fit_star_classifier(self) -> tuple[StarClassifier | None, tuple[str, ...]]:
        """The classifier, if the stars allow one, and what to say of it."""
        galaxies = self.train[self.train.z >= STELLAR]
        if min(len(self.stars), len(galaxies)) < MIN_STARS or len(self.train.bands) < 2:
            return None, ()
        classifier = StarClassifier.fit(self.stars, galaxies, self.rng("stars"))
        if classifier is None:
            outcome = "have the colours of the other sources, so were not used"
        else:
            outcome = "give p_star and flag 16"
        finding = f"The training file's {len(self.stars):,} stars, or sources at z = 0, {outcome}."
        return classifier, (finding,)


def _suited_to_target(
    train: TrainingSet, target: Catalog | None, layout: Layout, options: FitOptions
) -> TrainingSet:
    """Told whether the target needed zero points, and with a grid that is long enough for it."""
    if layout.offsets:
        train = replace(train, target_is_offset=True)
    if target is None or options.zmax or not train.has_redshift.any():
        return train
    target = layout.corrected(target)
    reach = max(part.least_zmax(train, target) for part in walk(options.estimator, Estimator))
    if reach <= train.grid.zmax + 1e-6:
        return train
    return replace(train, grid=Grid.reaching(reach, train.grid.step))


def _random_stream(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([seed, *purpose.encode()])


def _learn_layout(file: TrainingFile, zero_points: ZeroPointOptions) -> Layout:
    """What the model will expect of a catalogue, with any zero points that the user gave."""
    train = file.sources
    require(
        zero_points.calibrators is None or zero_points.measures,
        "--calibrators serve --zero-points auto or fit only.",
    )
    offsets = {}
    if zero_points.choice and zero_points.mode == "given":
        offsets = parse_offsets(zero_points.choice, train.bands)

    spectra = train[train.has_redshift]
    defines_locus = len(spectra) >= MIN_SPECTRA and len(spectra.measured_bands) > 1
    locus = None
    if defines_locus and zero_points.mode != "off":
        locus = Locus.fit(train, train.brightness)
    typical = TypicalPhotometry.of(train)
    return Layout(
        file.reading, typical, offsets, KnownSources.of(spectra), locus, reads_broadly=True
    )


def _open_target(
    target: TableLike, layout: Layout, options: FitOptions, columns: tuple[str, ...], read_z: bool
) -> CatalogSource:
    reading = replace(options.target_reading, columns=columns)
    source = layout.open(
        target, reading, allow_missing_bands=options.allow_missing_bands, read_z=read_z
    )
    check_redshift_is_no_input(source, layout.reading)
    if [band.columns for band in source.reading.bands] != [b.columns for b in layout.reading.bands]:
        log_reading(source)
    return source


def _read_calibrators(layout: Layout, options: FitOptions) -> tuple[CatalogSource, Catalog]:
    """The opened file of calibrators, and its rows that have a redshift."""
    source = layout.open(
        options.zero_points.calibrators,
        options.target_reading,
        allow_missing_bands=options.allow_missing_bands,
    )
    calibrators = layout.spectra(source)
    require(
        len(calibrators) >= MIN_CALIBRATORS,
        f"{source.name}: {len(calibrators)} calibrators have a redshift; "
        f"{MIN_CALIBRATORS} are needed. Check {option('z')}.",
    )
    return source, calibrators


def _find_zero_points(
    mode: str, layout: Layout, target: Catalog | None, calibrators: Catalog | None
) -> tuple[dict[str, float], tuple[str, ...]]:
    """The magnitudes to add under the mode "auto" or "fit", and what to say of them."""
    if calibrators is not None:
        measured = layout.measure_offsets(calibrators, calibrated=True)
        offsets, finding = decide_offsets(mode, measured, len(calibrators))
        return offsets, (finding,)
    if target is None:
        require(mode == "auto", "--zero-points fit needs --target or --calibrators.")
        return {}, ()
    if len(layout.bands) < 2:
        return {}, ()
    if layout.known and layout.known.holds(target).all():
        return {}, ()
    offsets, finding = decide_offsets(mode, layout.measure_offsets(target), 0)
    return offsets, (finding,)


def _list_facts(file: TrainingFile, options: FitOptions) -> dict[str, str]:
    drawn = has_drawn_label(file.sources).sum()
    spectra = file.sources.has_redshift.sum() - drawn
    labels = f" and {drawn:,} photo-zs" if drawn else ""
    return {
        "Method": describe_method(options.estimator, options.method_name),
        "Seed": str(options.seed),
        "Training set": f"{Path(file.name).name}, {spectra:,} spectra{labels}",
        "pzazz": __version__,
    }
