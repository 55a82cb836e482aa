"""Several methods, fitted to the same spectra and scored on the same rows."""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.chunks import PREDICT_ROWS, blocks
from pzazz.core.compute.parallel import parallel_map
from pzazz.core.compute.progress import track
from pzazz.core.errors import InputError, require
from pzazz.core.labels import UnseenLabels, labels_of
from pzazz.core.stored import Array
from pzazz.io.atomic import PathLike, check_folder, check_outputs, replacing
from pzazz.io.catalogs.source import CatalogSource
from pzazz.io.tables.dispatch import write_table
from pzazz.methods.base import Model
from pzazz.methods.crossfit import FOLDS
from pzazz.methods.folds import assign_folds
from pzazz.methods.photometry.zero_points import ZeroPoints
from pzazz.methods.recipes import Method, Splits
from pzazz.methods.training_set import TrainingSet
from pzazz.metrics import Outcomes, Quantity, intervals, score, score_by, without_nan
from pzazz.report import provenance_section
from pzazz.report.comparison import comparison_section
from pzazz.report.export import check_export, check_report, write_report
from pzazz.report.provenance import options_text
from pzazz.workflows.inputs import fit_input_files
from pzazz.workflows.options import (
    FIT_KEYWORDS,
    METHOD_KEYWORDS,
    Bands,
    Filters,
    FitOptions,
    Resources,
    TableLike,
    Texts,
    Units,
    given_keywords,
)
from pzazz.workflows.training import Training
from pzazz.workflows.variants import Variant

log = logging.getLogger("pzazz")

OUTPUTS = ("comparison.csv", "comparison.json", "report.html")
BEST_FRACTION = 0.7  # Hatfield et al.'s "Best" keeps this share, by uncertainty
_TITLE = "Methods compared"
_MAX_TEST_ROWS = 500_000
_CURVE_BINS = 12  # in redshift and in magnitude
_UNCERTAINTY_BINS = 10
_PIT_BINS = 20


@dataclass(frozen=True)
class _Trial:
    """One fit and its test. `target` is the photometry that a method may adapt to."""

    train: TrainingSet
    target: Catalog | None
    test: Catalog


@dataclass(frozen=True)
class _Result:
    """How one method did over all trials. `stacked` is the sum of its PDFs."""

    label: str
    outcomes: Outcomes
    stacked: Array | None
    fit_seconds: float
    predict_seconds: float


def compare(
    train: TableLike,
    test: TableLike | None = None,
    *,
    methods: str | Sequence[Method],
    output: PathLike | None = None,
    best: bool = False,
    figures: str | None = None,
    settings: Mapping[str, Any] | None = None,
    split_by: Splits = (),
    effort: str | None = None,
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
) -> dict[str, Any]:
    """Fit several methods to the same spectra, and score them on the same sources.

    Parameters
    ----------
    train : path, table or Catalog
        Photometry and spectroscopic redshifts.
    test : path, table or Catalog, optional
        Sources with redshifts to score on, read as a target is. By default `train` is
        cross-validated in five folds.
    methods : str or sequence
        Each is an estimator, a mapping with a "method", or text such as
        "gpz:basis=50:bands=g+r+i". Its keys are settings, or bands, rows, subset, extra,
        split_by, effort and label. One string may list several, with commas.
    output : path, optional
        A folder for comparison.csv, comparison.json and report.html.
    best : bool, default False
        Also score each method on the 70% of sources for which its uncertainty is smallest.
    figures : {"pdf", "png"}, optional
        Also write each figure alone in this format, and each table as CSV and LaTeX.
    settings, split_by, effort
        As in `pzazz.fit`, for every method that they apply to.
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
        Settings such as ``basis=100``, for every method that has them.

    Returns
    -------
    dict
        What comparison.json holds. Its "table" has a row of scores for each method.

    Examples
    --------
    >>> import pzazz
    >>> train, test = pzazz.simulate(90, 30)
    >>> result = pzazz.compare(train, test, methods="gpz:basis=3,gpz:basis=5")
    >>> [row["method"] for row in result["table"]]
    ['gpz:basis=3', 'gpz:basis=5']
    """
    given = given_keywords(locals(), FIT_KEYWORDS)
    check_export(figures)
    variants = _parse_variants(methods, {**(settings or {}), **method_settings}, split_by, effort)
    options = _shared_options(given, variants)
    if output is not None:
        paths = {name: Path(output) / name for name in OUTPUTS}
        estimators = [variant.estimator for variant in variants]
        check_outputs(paths.values(), fit_input_files([train, test], options, estimators))
        check_report(paths["report.html"], _TITLE, figures)
        check_folder(paths.values(), paths["comparison.json"], "tested_on")

    with Resources(threads, device, workers, scheduler).running():
        subset_columns = tuple(variant.subset.column for variant in variants if variant.subset)
        training = Training.of(train, test, options, training_columns=subset_columns)
        for finding in training.findings:
            log.info(finding)
        trials = _plan_trials(training)
        for variant in variants:  # so that a mistake in the last does not wait for the others' fits
            variant.training_set(training.train, training.rng("rows"))
        results = [
            _try_variant(variant, trials, training)
            for variant in track(variants, "Methods", len(variants))
        ]
    if best:
        results += [_keep_best(result) for result in results]
    tested_on = "cross-validation" if test is None else "the test file"
    summary = _summarise(results, training.train.grid.edges, tested_on)

    if output is not None:
        facts = training.facts | {
            "Method": "; ".join(str(variant.estimator) for variant in variants),
            "Options": options_text(given | method_settings),
        }
        _write_outputs(Path(output), summary, facts, figures)
    return summary


def _parse_variants(
    methods: str | Sequence[Method],
    settings: Mapping[str, Any],
    split_by: Splits,
    effort: str | None,
) -> list[Variant]:
    if isinstance(methods, str):
        methods = methods.split(",")
    variants = [Variant.of(method, settings, split_by, effort) for method in methods]
    labels = {variant.label for variant in variants}
    require(0 < len(labels) == len(variants), "list one or more methods, each once.")
    for key, value in settings.items():
        if not any(variant.estimator.has(key) for variant in variants):
            variants[0].estimator.changed({key: value})  # raises, with the nearest name
    return variants


def _shared_options(given: Mapping[str, Any], variants: Sequence[Variant]) -> FitOptions:
    """The options under which the catalogues are read once, with every variant's columns."""
    keywords = {name: value for name, value in given.items() if name not in METHOD_KEYWORDS}
    # GPz is not fitted here. It only chooses the usable rows and the grid, which all share.
    options = FitOptions.from_keywords(keywords | {"method": "gpz", "distil": False})
    columns = tuple(name for variant in variants for name in variant.columns)
    return replace(options, train_reading=replace(options.train_reading, columns=columns))


def _plan_trials(training: Training) -> list[_Trial]:
    """One trial on the test file or, without one, a trial for each fold."""
    train, source = training.train, training.target_source
    if source is not None:
        return [_Trial(train, training.target, _read_test_set(training, source))]
    fold = assign_folds(train, FOLDS, training.rng("folds"))
    require(fold.max() > 0, "the training set is all one group, so it cannot be cross-validated.")
    return [
        _Trial(train=train[fold != k], target=train[fold == k], test=train[fold == k])
        for k in range(fold.max() + 1)
    ]


def _read_test_set(training: Training, source: CatalogSource) -> Catalog:
    """The sources with photometry and a redshift that are new to the training set."""
    train = training.train
    test = training.layout.spectra(source)
    usable = test.measured.any(1) & training.is_new_source(test)
    require(
        usable.any(),
        f"{source.name}: no source has photometry and a redshift, and is new to the training set. "
        "Name the redshift with --target-z, or leave this file out to cross-validate.",
    )
    if not usable.all():
        log.warning(
            "%s: left out %d sources that are in the training set or have no photometry.",
            source.name,
            np.sum(~usable),
        )
    test = test[usable]

    inputs = {
        name: train.column(name) for name in (*train.extras, *training.layout.reading.columns)
    }
    new_labels = UnseenLabels(
        (name, labels_of(column)) for name, column in inputs.items() if column.dtype.kind == "U"
    )
    new_labels.add(test.columns)
    new_labels.warn(source.name)
    return training.layout.corrected(test.sample(_MAX_TEST_ROWS, training.rng("test")))


def _try_variant(variant: Variant, trials: list[_Trial], training: Training) -> _Result:
    def predict_block(model: Model, test: Catalog, rows: slice) -> tuple[Outcomes, Array]:
        block = test[rows]
        pdfs = model.predict(variant.restricted(block).without_redshifts())
        return Outcomes.of(pdfs, block, band=training.train.reference_band), pdfs.mass.sum(0)

    outcomes = []
    stacked = np.zeros(training.train.grid.bins)
    fit_seconds = predict_seconds = 0.0
    for trial in trials:
        start = time.perf_counter()
        model = _fit_variant(variant, trial, training)
        fit_seconds += time.perf_counter() - start

        start = time.perf_counter()
        test_blocks = blocks(len(trial.test), PREDICT_ROWS)
        for part, summed in parallel_map(partial(predict_block, model, trial.test), test_blocks):
            outcomes.append(part)
            stacked += summed
        predict_seconds += time.perf_counter() - start
    mean_fit_seconds = fit_seconds / len(trials)
    return _Result(
        variant.label, Outcomes.concatenate(outcomes), stacked, mean_fit_seconds, predict_seconds
    )


def _fit_variant(variant: Variant, trial: _Trial, training: Training) -> Model:
    try:
        train = variant.training_set(trial.train, training.rng("rows"))
        target = None if trial.target is None else variant.restricted(trial.target)
        return variant.estimator.fit(train, target, training.rng("fit"))
    except InputError as error:
        raise InputError(f"{variant.label}: {error}") from error


def _keep_best(result: _Result) -> _Result:
    """The same method, scored on the sources for which its uncertainty is smallest."""
    assert result.outcomes.uncertainty is not None
    count = round(BEST_FRACTION * len(result.outcomes))
    surest = np.argsort(result.outcomes.uncertainty, kind="stable")[:count]
    label = f"{result.label} (best {BEST_FRACTION:.0%})"
    return replace(result, label=label, outcomes=result.outcomes[surest], stacked=None)


def _summarise(results: list[_Result], edges: Array, tested_on: str) -> dict[str, Any]:
    """The table, and the data behind Hatfield et al.'s Figures 6 to 11, in shared bins."""
    reference = next((result for result in results if result.label == "gpz"), results[0])
    z_spec = reference.outcomes.z_spec
    magnitude = reference.outcomes.magnitude
    assert magnitude is not None

    redshift_edges = np.linspace(0, np.quantile(z_spec, 0.999), _CURVE_BINS + 1).tolist()
    magnitude_edges = np.histogram_bin_edges(magnitude[np.isfinite(magnitude)], _CURVE_BINS)
    bins: dict[Quantity, Any] = {
        "uncertainty": _UNCERTAINTY_BINS,
        "z_spec": redshift_edges,
        "z_phot": redshift_edges,
        "magnitude": magnitude_edges.tolist(),
    }
    redshifts: tuple[Quantity, ...] = ("z_spec", "z_phot")
    reference_bias = {
        by: {row["low"]: row["bias"] for row in score_by(reference.outcomes, by, bins[by])}
        for by in redshifts
    }
    summary = {
        "table": [_score_row(result) for result in results],
        "curves": {result.label: _score_curves(result, bins, reference_bias) for result in results},
        "edges": edges.tolist(),
        "true_nz": np.histogram(np.minimum(z_spec, edges[-1]), edges)[0].tolist(),
        "tested_on": tested_on,
        "reference": reference.label,
        "band": reference.outcomes.band,
    }
    return without_nan(summary)


def _score_row(result: _Result) -> dict[str, Any]:
    row = {"method": result.label, **score(result.outcomes)}
    for name, (low, high) in intervals(result.outcomes).items():
        row |= {f"{name}_low": low, f"{name}_high": high}
    return row | {"fit_seconds": result.fit_seconds, "predict_seconds": result.predict_seconds}


def _score_curves(
    result: _Result,
    bins: Mapping[Quantity, Any],
    reference_bias: Mapping[Quantity, Mapping[float, float]],
) -> dict[str, Any]:
    """One method's scores in each bin. `reference_bias` is keyed by a bin's lower edge."""
    outcomes = result.outcomes
    curves: dict[str, Any] = {f"by_{by}": score_by(outcomes, by, bins[by]) for by in bins}
    for by, bias_by_bin in reference_bias.items():
        for row in curves[f"by_{by}"]:
            # 0 is no change from the reference, and 100 is no bias at all.
            bias_ratio = row["bias"] / (bias_by_bin.get(row["low"]) or np.nan)
            row["bias_improvement"] = 100 * (1 - abs(bias_ratio))

    assert outcomes.pit is not None
    pit_counts, _ = np.histogram(outcomes.pit[outcomes.z_phot > 1], _PIT_BINS, (0, 1))
    curves["pit_above_z1"] = pit_counts.tolist()
    curves["stacked"] = None if result.stacked is None else result.stacked.tolist()
    return curves


def _write_outputs(
    folder: Path, summary: dict[str, Any], facts: Mapping[str, str], figures: str | None
) -> None:
    rows = summary["table"]
    columns = {
        key: np.array([np.nan if row[key] is None else row[key] for row in rows]) for key in rows[0]
    }
    with ExitStack() as on_success:
        csv_path = on_success.enter_context(replacing(folder / "comparison.csv"))
        json_path = on_success.enter_context(replacing(folder / "comparison.json"))
        write_table(csv_path, columns)
        json_path.write_text(json.dumps(summary, indent=1), encoding="utf-8")
        sections = [comparison_section(summary), provenance_section(facts)]
        write_report(folder / "report.html", _TITLE, sections, figures, on_success)
