"""A training file, sorted into the sources to learn from, the stars, and those to leave out."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.conditions import Condition
from pzazz.core.duplicates import merged_repeats
from pzazz.core.errors import InputError, option, require, unknown
from pzazz.core.stellar import STELLAR, class_condition, classed_as_star
from pzazz.core.stored import walk
from pzazz.io.catalogs.bandnames import wavelength
from pzazz.io.catalogs.kinds import likely_redshift
from pzazz.io.catalogs.reading import Reading
from pzazz.io.catalogs.recognition import find
from pzazz.io.catalogs.source import CatalogSource, column_names, open_catalog
from pzazz.methods.templates import Templates
from pzazz.methods.training_set import TrainingSet
from pzazz.sed.filters import load_filter
from pzazz.sed.names import curves_for_bands
from pzazz.workflows.assumed_units import unit_doubt
from pzazz.workflows.options import FitOptions, TableLike
from pzazz.workflows.photo_z_labels import PhotoZLabels

log = logging.getLogger("pzazz")

MAX_BANDS = 200
SAMPLE_ROWS = 50_000  # of a catalogue whose photometry alone is used


@dataclass(frozen=True)
class TrainingFile:
    """What a fit takes from its training file.

    Attributes
    ----------
    name : str
        For messages.
    reading : Reading
        How it was read, less what concerns this file alone. The model reads others likewise.
    sources : TrainingSet
        The rows to learn from, in the bands in which any is measured.
    stars : Catalog
        The rows classed as stars, or at z = 0.
    is_target : bool
        Whether the same file was given as the target.
    """

    name: str
    reading: Reading
    sources: TrainingSet
    stars: Catalog
    is_target: bool


def read_training_file(
    train: TableLike | None,
    target: TableLike | None,
    options: FitOptions,
    rng: np.random.Generator,
    own_columns: tuple[str, ...] = (),
) -> TrainingFile:
    """Read and check `train`. Without one, the target's photometry stands in for it.

    `own_columns` are read from this file alone, and are no inputs of the model.
    """
    estimator = options.estimator
    table = target if train is None else train
    require(table is not None, "name a catalogue to fit to.")
    require(
        train is not None or not estimator.needs_spectra,
        "only --method population or templates, with no --split-by or --contours, can do without "
        "spectra. Give both TRAIN and TARGET; they may be one file.",
    )
    is_target = train is not None and _is_same_table(train, target)

    is_star = star_condition(table, options.stars)
    if is_star is not None:
        own_columns += (is_star.column,)
    labels = PhotoZLabels.parse(options.photo_z) if options.photo_z else None
    if labels is not None:
        require(
            train is not None and estimator.uses_spectra,
            "--photo-z needs a training file, and a method that learns from it.",
        )
        own_columns += labels.columns
    source, reading = _open(table, options.train_reading, own_columns)
    log_reading(source)
    curves = _filter_curves(source, options.filters, options.instruments)

    def prepare(rows: Catalog) -> TrainingSet:
        with_curves = replace(rows, filters={**rows.filters, **curves})
        return estimator.prepare(with_curves, rng, options.zmax)

    offers_spectra = train is not None and estimator.uses_spectra
    if offers_spectra and (estimator.needs_spectra or source.reading.z or labels):
        require(
            source.reading.z or labels,
            f"{source.name}: no column is named z_spec. "
            f"Name the spectroscopic redshift with {option('z')}{_redshift_hint(table, source)}.",
        )
        catalog = source.read()
        if labels is not None:
            catalog = labels.drawn_for(catalog, source, rng)
        strict = options.stars is not None
        sources, stars = _sort_rows(catalog, source.name, is_star, strict, prepare)
        if doubt := _doubt_of_templates(source, sources, options):
            log.warning(doubt)  # spectra let the fit find zero points
        return TrainingFile(source.name, reading, sources, stars, is_target)

    # There are no spectra, so only the depths and units are learnt.
    sources = prepare(source.sample(SAMPLE_ROWS, rng).without_redshifts())
    require(
        not options.zero_points.needs_spectra,
        "without spectra there is nothing to match zero points to. Give the calibrators as TRAIN.",
    )
    if doubt := _doubt_of_templates(source, sources, options):
        raise InputError(doubt)
    if offers_spectra and not is_target:
        log.warning(
            "%s: no column is named z_spec, so nothing is learnt from it. Name one with %s.",
            source.name,
            option("z"),
        )
    return TrainingFile(source.name, reading, sources, sources[:0], is_target)


def _doubt_of_templates(source: CatalogSource, sources: Catalog, options: FitOptions) -> str | None:
    """The population model checks units itself, and a learner takes any."""
    if options.check_units and any(walk(options.estimator, Templates)):
        return unit_doubt(source, sources)
    return None


def log_reading(source: CatalogSource) -> None:
    """Say which bands, errors and units are taken."""
    log.info("%s:\n  %s", source.name, "\n  ".join(source.summary()))


def check_redshift_is_no_input(source: CatalogSource, reading: Reading) -> None:
    """Refuse a catalogue whose redshift is among the features or split columns of `reading`."""
    inputs = [source.spellings[name] for name in (*reading.extras, *reading.columns)]
    require(
        source.reading.z not in inputs,
        f"{source.name}: {source.reading.z!r} cannot be both the redshift and an input. "
        f"Correct {option('z')}, --split-by or --extra.",
    )


def _is_same_table(train: TableLike, target: TableLike) -> bool:
    if isinstance(train, str | Path) and isinstance(target, str | Path):
        return Path(train).resolve() == Path(target).resolve()
    return train is target


def star_condition(table: TableLike, given: str | None) -> Condition | None:
    """As given or, by default, on a text column with a usual name for a spectrum's class."""
    if given is not None:
        return Condition.parse(given)
    return class_condition(column_names(table))


def _open(
    table: TableLike, given: Reading, own_columns: tuple[str, ...]
) -> tuple[CatalogSource, Reading]:
    """The opened file, and the reading that the model will apply to other catalogues."""
    source = open_catalog(table, replace(given, columns=(*given.columns, *own_columns)))
    reading = replace(source.reading, columns=tuple(dict.fromkeys(given.columns)), where=())
    check_redshift_is_no_input(source, reading)
    require(
        len(source.bands) <= MAX_BANDS,
        f"{source.name}: {len(source.bands)} bands; the limit is {MAX_BANDS}.",
    )
    return source, reading


def _filter_curves(
    source: CatalogSource, given: Sequence[tuple[str, Any]], instruments: Sequence[str]
) -> dict[str, str]:
    """Each band's curve: from the (band, curve) pairs, or else the reading, or else its name."""
    curves = {band.name: band.filter for band in source.reading.bands if band.filter}
    implied = curves_for_bands(source.bands, instruments)
    # Unasked, names count only if they place every band: a few would make a poor template fit.
    if instruments or len(implied) == len(source.bands):
        curves = implied | curves
    for name, curve in given:
        require(curve, f"cannot understand --filter {name!r}. Write BAND=CURVE, as in g=hsc_g.")
        band = find(name.strip(), source.bands)
        if band is None:
            raise unknown("band in --filter", name, source.bands)
        curves[band] = str(curve).strip()
        _check_curve(band, curves[band])  # so that a mistake shows whatever the method
    return curves


def _check_curve(band: str, curve: str) -> None:
    """A file whose wavelengths are a tenth of what the band's name says is in nanometres."""
    pivot, nanometres = load_filter(curve).pivot, wavelength(band)
    require(
        not nanometres or not 0.6 < pivot / nanometres < 1.6,
        f"{curve}: the curve of {band} lies at {pivot:.0f}, so it seems to be in nanometres. "
        "Multiply its wavelengths by 10, for angstroms.",
    )


def _redshift_hint(table: TableLike, source: CatalogSource) -> str:
    bands = {band.value for band in source.reading.bands}
    name = likely_redshift([name for name in column_names(table) if name not in bands])
    return "" if name == "COLUMN" else f", as in {option('z')} {name}"


def _sort_rows(
    catalog: Catalog,
    name: str,
    is_star: Condition | None,
    strict: bool,
    prepare: Callable[[Catalog], TrainingSet],
) -> tuple[TrainingSet, Catalog]:
    """The usable rows and bands, and the stars. What is left out is counted in a message.

    Unless `strict`, a class column that holds numbers is passed over.
    """
    has_photometry = catalog.measured.any(1)
    has_star_class = classed_as_star(catalog, is_star, strict)
    is_galaxy = catalog.has_redshift & ~has_star_class
    _warn_left_out(name, ~catalog.has_redshift, "no redshift above 0 and below 20")
    _warn_left_out(name, catalog.has_redshift & has_star_class, "the class of a star")
    _warn_left_out(name, is_galaxy & ~has_photometry, "no measured band")

    usable = is_galaxy & has_photometry & (catalog.weight > 0)
    try:
        train = prepare(merged_repeats(catalog[usable], name))
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    _warn_unusable(name, train)

    stars = catalog[has_photometry & (has_star_class | (np.abs(catalog.z) < STELLAR))]
    return train.with_bands(train.measured_bands), stars.with_bands(train.measured_bands)


def _warn_left_out(name: str, rows: np.ndarray, reason: str) -> None:
    if rows.any():
        counts = f"{rows.sum():,}", f"{len(rows):,}"
        log.warning("%s: left out %s of %s rows, with %s.", name, *counts, reason)


def _warn_unusable(name: str, train: TrainingSet) -> None:
    """Tell of bands without a measurement, and of redshifts beyond the grid."""
    empty_bands = [band for band in train.bands if band not in train.measured_bands]
    if empty_bands:
        log.warning(
            "%s: no training source is measured in %s, which will not be used.",
            name,
            ", ".join(empty_bands),
        )
    beyond_grid = np.count_nonzero(train.z > train.grid.zmax)
    if beyond_grid:
        log.warning(
            "%s: %s training redshifts lie above --zmax, where no PDF can reach.",
            name,
            f"{beyond_grid:,}",
        )
