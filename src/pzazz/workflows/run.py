"""The main job: fit, validate, predict and report."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.errors import require
from pzazz.core.stellar import class_columns
from pzazz.core.stored import Array, walk
from pzazz.io.atomic import PathLike, check_folder, check_outputs, replacing
from pzazz.io.catalogs.recognition import find
from pzazz.io.catalogs.source import column_names
from pzazz.io.predictions import Outputs
from pzazz.io.tables.dispatch import open_table
from pzazz.methods.photometry.density_ratio import DensityRatio, Shift
from pzazz.methods.photometry.zero_points import ZeroPoints
from pzazz.methods.recipes import Method, Splits
from pzazz.methods.strategies.shift import AdaptedModel
from pzazz.methods.validation import HeldOut
from pzazz.metrics import Outcomes, scorecard, without_nan
from pzazz.report import Section, provenance_section
from pzazz.report.export import check_export, check_report, write_report
from pzazz.report.provenance import options_text
from pzazz.report.run import RunReport
from pzazz.workflows import run_tables
from pzazz.workflows.derived import Request, needed_columns
from pzazz.workflows.examples import examples_section
from pzazz.workflows.expectation import expectation
from pzazz.workflows.inputs import fit_input_files, rest_band_files
from pzazz.workflows.model import PhotoZ
from pzazz.workflows.options import (
    COLUMN_KEYWORDS,
    FIT_KEYWORDS,
    Bands,
    ColumnOptions,
    Filters,
    FitOptions,
    Resources,
    TableLike,
    Texts,
    Units,
    given_keywords,
)
from pzazz.workflows.physics import may_hold_physics
from pzazz.workflows.predict.streaming import Tally, write_predictions
from pzazz.workflows.target_rows import TargetRows
from pzazz.workflows.training import Fitted, Training

OUTPUTS = ("model.pzazz", "redshifts.fits", "pdfs.hdf5", "validation.json", "report.html")
_TITLE = "Photometric redshifts"
_SHIFT_COMPONENTS = 8  # Gaussians in each mixture of the report's density ratio


@dataclass(frozen=True)
class Run:
    """What `pzazz.run` made.

    Attributes
    ----------
    model : PhotoZ
        The fitted model.
    validation : dict
        What validation.json holds.
    tally : Tally
        The counts of the target's rows and flags, and the sum of its PDFs.
    report : list of Section
        The report's sections. Each figure can be drawn again or saved.
    """

    model: PhotoZ
    validation: dict[str, Any]
    tally: Tally
    report: list[Section]


def run(
    train: TableLike | None,
    target: TableLike,
    output: PathLike,
    *,
    xray_flux: str | None = None,
    xray_unit: str | None = None,
    photon_index: float | None = None,
    properties: bool = False,
    at_redshift: str | None = None,
    rest_bands: Filters = None,
    model_fluxes: bool = False,
    cosmology: Any = None,
    p_above: float | Sequence[float] | None = None,
    compare_with: str | None = None,
    figures: str | None = None,
    pdf_form: str = "hist",
    pdf_column: bool = False,
    method: Method = "auto",
    settings: Mapping[str, Any] | None = None,
    split_by: Splits = (),
    effort: str | None = None,
    contours: bool = False,
    distil: bool | None = None,
    zmax: float | None = None,
    seed: int = 0,
    z: str | None = None,
    id: str | None = None,
    bands: Bands = None,
    unit: Units = None,
    preset: Texts = None,
    photometry: Texts = None,
    fill: Bands = None,
    extinction: Texts = None,
    extras: Texts = None,
    weight: str | None = None,
    keep: Texts = None,
    group_by: str | None = None,
    where: Texts = None,
    stars: str | None = None,
    photo_z: PathLike | None = None,
    filters: Filters = None,
    target_z: str | None = None,
    target_id: str | None = None,
    target_bands: Bands = None,
    target_unit: Units = None,
    target_preset: Texts = None,
    target_photometry: Texts = None,
    target_fill: Bands = None,
    target_extinction: Texts = None,
    zero_points: ZeroPoints = None,
    calibrators: TableLike | None = None,
    allow_missing_bands: bool = False,
    check_units: bool = True,
    threads: int | None = None,
    device: str | None = "auto",
    workers: int | None = None,
    scheduler: Any = None,
    **method_settings: Any,
) -> Run:
    """Fit a model, validate it, predict the target and write a report.

    Parameters
    ----------
    train : path, table, Catalog or None
        Photometry and spectroscopic redshifts, as in `pzazz.fit`.
    target : path, table or Catalog
        The catalogue to be predicted. It may be `train`. Any redshifts that it has are used for
        scores and luminosities, and never by the fit.
    output : path
        The folder for model.pzazz, redshifts.fits, pdfs.hdf5, validation.json and report.html.
        Files already there are replaced only when all the new ones are complete.
    xray_flux : str, optional
        The target's column of X-ray fluxes, from which to add luminosities in log10 erg/s.
    xray_unit : str, optional
        The unit of those fluxes. By default the file's, or else "erg/(s cm2)".
    photon_index : float, default 1.8
        For their K-correction.
    properties, at_redshift, rest_bands, model_fluxes, cosmology, p_above
        Further columns, as in `PhotoZ.predict`.
    compare_with : str, optional
        A column of another code's redshifts, to compare with.
    figures : {"pdf", "png"}, optional
        Also write each figure alone in this format, and each table as CSV and LaTeX.
    pdf_form, pdf_column
        How the PDFs are stored, as in `pzazz.predict`.
    method, settings, split_by, effort, contours, distil
        The method, as in `pzazz.fit`.
    z, id, bands, unit, preset, photometry, fill, extinction, extras, weight, keep, group_by, where
        How the catalogues are read, as in `pzazz.fit`.
    target_z, target_id, target_bands, target_unit : optional
        What differs for the target, as in `pzazz.fit`.
    target_preset, target_photometry, target_fill, target_extinction : optional
        Likewise.
    zmax, seed, stars, photo_z, filters, zero_points, calibrators, allow_missing_bands, check_units
        As in `pzazz.fit`.
    threads, device, workers, scheduler
        Where the work runs, as in `pzazz.fit`.
    **method_settings
        Settings of the method, such as ``basis=100``.

    Returns
    -------
    Run
        The model, the validation scores, the counts of flags and the report.

    Examples
    --------
    >>> import pzazz
    >>> train, target = pzazz.simulate(90, 20)
    >>> pzazz.run(train, target, "photoz", method="gpz", basis=5).tally.rows
    20
    """
    given = given_keywords(locals(), FIT_KEYWORDS) | method_settings
    options = FitOptions.from_keywords(given, has_training=train is not None)
    given |= given_keywords(locals(), COLUMN_KEYWORDS) | {"compare_with": compare_with}
    columns = ColumnOptions.from_keywords(given)
    check_export(figures)
    require(target is not None, "run needs a target. To fit without one, use fit.")
    paths = {name: Path(output) / name for name in OUTPUTS}
    check_outputs(
        paths.values(), fit_input_files([train, target], options) + rest_band_files(columns)
    )
    check_report(paths["report.html"], _TITLE, figures)
    check_folder(paths.values(), paths["validation.json"], "analysis")
    outputs = Outputs(paths["redshifts.fits"], paths["pdfs.hdf5"], pdf_form, pdf_column)

    with Resources(threads, device, workers, scheduler).running(), ExitStack() as on_success:
        training = _read_catalogs(train, target, options, columns, compare_with)
        source = training.target_source
        assert source is not None
        request = Request.of(columns, source)
        request.check(may_hold_physics(training.estimator, training.train))
        fitted = training.fit()
        model = fitted.model
        derived = request.of_model(model.core, model.layout)
        held_out = fitted.held_out()

        temporary = {
            name: on_success.enter_context(replacing(path))
            for name, path in paths.items()
            if name != "report.html"
        }
        model.save(temporary["model.pzazz"])
        target_rows = TargetRows(training, compare_with)
        outputs = replace(
            outputs,
            estimates=temporary["redshifts.fits"],
            pdfs=temporary["pdfs.hdf5"],
            meanings=derived.descriptions,
        )
        tally = write_predictions(model, source, derived, outputs, target_rows.observer)

        report = _build_report(training, fitted, held_out, target_rows, tally)
        validation = _summarise_validation(report, model, held_out, tally)
        facts = _list_facts(model, source.name, tally, given)
        sections = report.sections()
        examples = examples_section(model, source)
        if examples.items:
            sections.append(examples)
        sections.append(provenance_section(facts, [model, training.estimator]))
        temporary["validation.json"].write_text(json.dumps(validation, indent=1), encoding="utf-8")
        write_report(paths["report.html"], _TITLE, sections, figures, on_success)
    return Run(model, validation, tally, sections)


def _read_catalogs(
    train: TableLike | None,
    target: TableLike,
    options: FitOptions,
    columns: ColumnOptions,
    compare_with: str | None,
) -> Training:
    """Read what the fit needs, and the further columns that the report does."""
    target_columns = [*needed_columns(columns, target), compare_with]
    target_columns += class_columns(column_names(target))
    training_columns: tuple[str, ...] = ()
    if compare_with and train is not None and _has_column(train, compare_with):
        training_columns = (compare_with,)
    return Training.of(
        train,
        target,
        options,
        target_columns=tuple(dict.fromkeys(filter(None, target_columns))),
        training_columns=training_columns,
    )


def _has_column(table: TableLike, name: str) -> bool:
    if isinstance(table, Catalog):
        return name in table.columns
    return find(name, open_table(table).names) is not None


def _find_shift(training: Training, fitted: Fitted) -> Shift | None:
    """How the target differs from the training set, or None if they are alike."""
    assert training.target is not None
    # The report draws the mixtures, which it can do only in the default colours and magnitude.
    in_default_space = all(ratio.space is None for ratio in walk(training.estimator, DensityRatio))
    shift = fitted.shift
    if shift is None or not in_default_space:
        ratio = DensityRatio(components=_SHIFT_COMPONENTS)
        shift = ratio.measure(training.train, training.target, training.rng("report"))
    return shift if shift.distinct else None


def _build_report(
    training: Training, fitted: Fitted, held_out: HeldOut, target_rows: TargetRows, tally: Tally
) -> RunReport:
    assert training.target is not None
    model = fitted.model
    spectra = training.train[held_out.rows]
    estimates = target_rows.columns()
    validated = Outcomes.of(held_out.pdfs, spectra, band=training.train.reference_band)

    shift = _find_shift(training, fitted) if validated else None
    weight = spectra.weight if shift is None else shift.weights[held_out.rows]
    has_uneven_weights = len(weight) > 0 and np.ptp(weight) > 0

    tables = _tabulate(training, model, held_out, validated, estimates)
    if target_rows.compare_with:
        tables |= _tabulate_other_code(target_rows.compare_with, estimates, spectra, validated)
    scored = Outcomes.concatenate(target_rows.outcomes) if target_rows.outcomes else None
    return RunReport(
        train=training.train,
        target=training.target,
        held_out=spectra,
        held_out_pdfs=held_out.pdfs,
        validated=validated,
        how=held_out.how,
        shift=shift,
        shift_is_described=any(walk(model, AdaptedModel)),
        reweighted=replace(validated, weight=weight) if has_uneven_weights else None,
        scored=scored,
        estimates=estimates,
        other_code=target_rows.compare_with,
        rows=tally.rows,
        flagged=tally.flagged,
        flags=tally.flags,
        stacked=tally.stacked,
        tables={name: rows for name, rows in tables.items() if rows},
        notes=model.notes(),
        expectation=expectation(training, model, held_out, weight, scored),
    )


def _tabulate(
    training: Training,
    model: PhotoZ,
    held_out: HeldOut,
    validated: Outcomes,
    target: dict[str, Array],
) -> dict[str, run_tables.Rows]:
    train = training.train
    return {
        "zconf_cuts": run_tables.zconf_cuts(validated),
        "by_group": run_tables.by_group(held_out.pdfs.estimates, train.z[held_out.rows]),
        "by_band_set": run_tables.by_band_set(model.core, held_out, train),
        "split_or_feature": run_tables.split_or_feature(
            training.estimator, train, training.target, held_out
        ),
        "target_by_group": run_tables.by_group(target, target["z_spec"]),
        "out_of_bag": run_tables.out_of_bag(model.core),
        "importance": run_tables.importances(model.core),
        "luminosity": run_tables.luminosities(target),
    }


def _tabulate_other_code(
    name: str, target: dict[str, Array], spectra: Catalog, validated: Outcomes
) -> dict[str, run_tables.Rows]:
    """Set the redshifts in the column `name` beside pzazz's, in the target and in validation."""
    z_phot, other_z = target["z_phot"], target["other"]
    comparison = run_tables.against_spectra("target", name, z_phot, other_z, target["z_spec"])
    if name in spectra.columns:
        held_out_z = run_tables.other_redshifts(spectra.column(name), name)
        comparison += run_tables.against_spectra(
            "validation", name, validated.z_phot, held_out_z, spectra.z
        )
    return {"agreement": run_tables.agreement(name, z_phot, other_z), "comparison": comparison}


def _summarise_validation(
    report: RunReport, model: PhotoZ, held_out: HeldOut, tally: Tally
) -> dict[str, Any]:
    """What validation.json holds."""
    validation = scorecard(report.validated)
    validation |= {"rows": held_out.how, "method": model.facts["Method"], "notes": model.notes()}
    if report.expectation:
        validation["forecast"] = report.expectation.summary()
    if report.reweighted:
        validation["reweighted"] = scorecard(report.reweighted)
    if report.scored:
        validation["target"] = scorecard(report.scored)
    nz = {"edges": list(model.grid.edges), "sources": list(tally.stacked)}
    validation["analysis"] = without_nan({**report.tables, "nz": nz})
    return validation


def _list_facts(
    model: PhotoZ, target_name: str, tally: Tally, given: Mapping[str, Any]
) -> dict[str, str]:
    """How the run was made. `given` holds the user's keywords."""
    bands = [
        f"{band.name} = {', '.join(band.columns)} ({band.unit})"
        for band in model.layout.reading.bands
    ]
    return model.facts | {
        "Target": f"{Path(target_name).name}, {tally.rows:,} sources",
        "Options": options_text(given),
        "Bands": "; ".join(bands),
    }
