"""The model, the spectra and the target of an n(z): from a new fit, or from a saved model."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.duplicates import merged_repeats
from pzazz.core.errors import option, reading_target, require
from pzazz.core.pdfs import PDFs
from pzazz.core.stellar import STELLAR
from pzazz.io.atomic import PathLike
from pzazz.io.catalogs.reading import BY_NAME
from pzazz.io.catalogs.recognition import find
from pzazz.io.catalogs.source import CatalogSource, column_names
from pzazz.workflows.model import PhotoZ, apply_zero_points, load
from pzazz.workflows.nz.evidence import predicted
from pzazz.workflows.nz.tomography import Selected, Tomography
from pzazz.workflows.options import FitOptions, PredictOptions, TableLike
from pzazz.workflows.training import Training
from pzazz.workflows.training_file import SAMPLE_ROWS

log = logging.getLogger("pzazz")

_MAX_SPECTRA = 30_000  # that check the fit, which learns from all


@dataclass(frozen=True)
class Setting:
    """What an n(z) is made from.

    Attributes
    ----------
    model : PhotoZ
    target : CatalogSource
        All its rows, opened.
    sample : Catalog
        Of the selected ones, on the model's zero points and without redshifts.
    spectra : Catalog
        The selected ones; there may be none.
    spectra_pdfs : PDFs
        From fits that never saw them.
    seed : int
    """

    model: PhotoZ
    target: CatalogSource
    sample: Catalog
    spectra: Catalog
    spectra_pdfs: PDFs
    seed: int


def fitted_setting(
    train: TableLike | None, target: TableLike, options: FitOptions, chosen: Tomography, gold: bool
) -> Setting:
    """Fit the selected spectra, for the selected target."""
    _check_gold(gold, train)
    where = tuple(f"{each.column}{each.test}{each.value}" for each in chosen.conditions)
    reading = replace(options.train_reading, where=(*options.train_reading.where, *where))
    training = Training.of(
        train,
        target,
        replace(options, train_reading=reading, distil=False),
        target_columns=_target_columns(chosen),
        training_columns=_spectra_columns(train, chosen),
    )
    source, rng = training.target_source, training.rng("nz")
    assert source is not None
    if chosen.conditions or chosen.weight_column:
        training = replace(
            training, raw_target=training.layout.conformed(_sample(source, chosen, rng))
        )
    fitted = training.fit()
    rows = np.sort(rng.permutation(np.flatnonzero(training.train.has_redshift))[:_MAX_SPECTRA])
    assert training.target is not None
    spectra, pdfs = training.train[rows], fitted.out_of_fold_pdfs(rows)
    return Setting(fitted.model, source, training.target, spectra, pdfs, options.seed)


def saved_setting(
    saved: PhotoZ | PathLike,
    train: TableLike | None,
    target: TableLike,
    options: FitOptions,
    chosen: Tomography,
    gold: bool,
) -> Setting:
    """Read the catalogues as `predict` would."""
    _check_gold(gold, train)
    model = saved if isinstance(saved, PhotoZ) else load(saved)
    model = replace(model, student=None)  # its small biases are not in the budget
    reading = options.target_reading
    if train is None and reading == BY_NAME:
        reading = options.train_reading
    require(not reading.where, "--where cuts the spectra. To cut the target too, use --select.")
    given = {
        "zero_points": options.zero_points.choice,
        "allow_missing_bands": options.allow_missing_bands,
    }
    adjusted = apply_zero_points(
        model, target, replace(PredictOptions.from_keywords(given), reading=reading)
    )
    layout, rng = adjusted.layout, np.random.default_rng(options.seed)
    with reading_target():
        source = layout.open(
            target,
            replace(reading, columns=_target_columns(chosen), keep=options.train_reading.keep),
            allow_missing_bands=options.allow_missing_bands,
        )
    if options.check_units:
        layout.check(source)
    sample = layout.corrected(layout.conformed(_sample(source, chosen, rng)))

    spectra = sample[:0]
    if train is not None:
        spectra = _read_spectra(model, train, options, chosen).sample(_MAX_SPECTRA, rng)
    spectra, pdfs = _as_unseen(model, spectra, predicted(model, spectra.without_redshifts()))
    return Setting(adjusted, source, sample, spectra, pdfs, options.seed)


def _check_gold(gold: bool, train: TableLike | None) -> None:
    require(train is not None or not gold, "--gold keeps what the spectra cover, so it needs some.")


def _target_columns(chosen: Tomography) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, [*chosen.shared_columns, chosen.weight_column])))


def _spectra_columns(train: TableLike | None, chosen: Tomography) -> tuple[str, ...]:
    if train is None:
        return ()
    names = column_names(train)
    for name in chosen.shared_columns:
        require(
            find(name, names),
            f"the spectra have no column {name!r}. They must be selected and binned as the target "
            "is, or they stand for other galaxies. Give that quantity one name in both files.",
        )
    return tuple(name for name in _target_columns(chosen) if find(name, names))


def _sample(source: CatalogSource, chosen: Tomography, rng: np.random.Generator) -> Catalog:
    sample = Selected(source, chosen).sample(SAMPLE_ROWS, rng)
    require(len(sample), f"{source.name}: no source is selected and has a weight.")
    return sample


def _read_spectra(
    model: PhotoZ, train: TableLike, options: FitOptions, chosen: Tomography
) -> Catalog:
    """They are taken to be on the training set's zero points."""
    where = Tomography.of(None, None, None, options.train_reading.where)
    columns = (*_spectra_columns(train, chosen), *where.shared_columns)
    reading = replace(options.train_reading, columns=tuple(dict.fromkeys(columns)), where=())
    source = model.layout.open(train, reading, allow_missing_bands=options.allow_missing_bands)
    if options.check_units:
        replace(model.layout, offsets=None).check(source)
    spectra = model.layout.spectra(source)
    usable = (spectra.z > STELLAR) & spectra.measured.any(1) & (spectra.weight > 0)
    spectra = spectra[usable & where.selects(spectra) & chosen.selects(spectra)]
    require(len(spectra), f"{source.name}: no selected source has a redshift. Check {option('z')}.")
    return merged_repeats(spectra, source.name)


def _as_unseen(model: PhotoZ, spectra: Catalog, pdfs: PDFs) -> tuple[Catalog, PDFs]:
    """Move each training source's PDF to the z_phot that a fit without it gave."""
    known = model.layout.known
    if known is None or not len(spectra):
        return spectra, pdfs
    index, z_phot = known.find(spectra), pdfs.estimates["z_phot"]
    unseen = np.full(len(index), np.nan) if model.out_of_fold is None else model.out_of_fold[index]
    unseen = np.where(index >= 0, unseen, z_phot)
    kept = np.isfinite(unseen)
    if not kept.all():
        log.warning(
            "%s spectra are left out: the model learnt from them, and was not cross-fitted.",
            f"{np.count_nonzero(~kept):,}",
        )
    edges, mass = model.grid.edges, pdfs.mass.copy()
    for row in np.flatnonzero(kept & (index >= 0)):
        origins = (1 + edges[1:-1]) * (1 + z_phot[row]) / (1 + unseen[row]) - 1
        below = np.interp(origins, edges, np.append(0, mass[row].cumsum(dtype=float)))
        mass[row] = np.diff(below, prepend=0, append=mass[row].sum(dtype=float))
    return spectra[kept], replace(pdfs, mass=mass).with_diagnostics(z_phot=unseen)[kept]
