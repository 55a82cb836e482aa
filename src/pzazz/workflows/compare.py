"""Several methods, fitted to the same spectra and scored on the same rows."""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.chunks import PREDICT_ROWS, blocks
from pzazz.core.compute.cluster import running
from pzazz.core.compute.parallel import parallel_map
from pzazz.core.compute.progress import track
from pzazz.core.errors import InputError, require
from pzazz.core.labels import UnseenLabels, labels_of
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.io.atomic import PathLike, check_folder, check_outputs, replacing
from pzazz.io.tables.dispatch import write_table
from pzazz.methods.crossfit import FOLDS
from pzazz.methods.folds import assign_folds
from pzazz.methods.recipes import Splits
from pzazz.methods.training_set import TrainingSet
from pzazz.metrics import Outcomes, Quantity, intervals, score, score_by, without_nan
from pzazz.report import provenance_section
from pzazz.report.comparison import comparison_section
from pzazz.report.export import check_export, check_report, write_report
from pzazz.report.provenance import options_text
from pzazz.workflows.fit import Training
from pzazz.workflows.inputs import input_files
from pzazz.workflows.variants import Variant

log = logging.getLogger("pzazz")

OUTPUTS = ("comparison.csv", "comparison.json", "report.html")
BEST = 0.7  # Hatfield et al.'s "Best" keeps this share, by uncertainty
_TITLE = "Methods compared"
_MAX_TESTED = 500_000


@dataclass(frozen=True)
class _Trial:
    train: TrainingSet
    target: Catalog | None
    test: Catalog


@dataclass(frozen=True)
class _Result:
    label: str
    outcomes: Outcomes
    stacked: Array | None
    fit_seconds: float
    predict_seconds: float


def compare(
    train: Any,
    test: Any = None,
    *,
    methods: str | Sequence[Any],
    output: PathLike | None = None,
    best: bool = False,
    figures: str | None = None,
    settings: Mapping[str, Any] | None = None,
    split_by: Splits = (),
    threads: int | None = None,
    device: str | None = "auto",
    workers: int | None = None,
    scheduler: Any = None,
    effort: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score each method on `test` or, without one, by five-fold cross-validation; return what comparison.json holds.

    A method is an estimator, or text such as "gpz:basis=50:bands=g+r+i". `best` adds each one's surest 70%. The other
    options are those of `pzazz.fit`.
    """
    check_export(figures)
    listed = methods.split(",") if isinstance(methods, str) else methods
    variants = [
        Variant.of(method, settings or {}, split_by=split_by, effort=effort) for method in listed
    ]
    require(
        0 < len({v.label for v in variants}) == len(variants),
        "list one or more methods, each once.",
    )
    for key, value in (settings or {}).items():
        if not any(variant.estimator.has(key) for variant in variants):
            variants[0].estimator.changed({key: value})  # raises, with the nearest name
    paths = {name: Path(output) / name for name in OUTPUTS if output is not None}
    if paths:
        estimators = [variant.estimator for variant in variants]
        check_outputs(paths.values(), input_files([train, test], options, estimators))
        check_report(paths["report.html"], _TITLE, figures)
        check_folder(paths.values(), paths["comparison.json"], "tested_on")

    with running(threads, device, workers, scheduler):
        columns = tuple(name for variant in variants for name in variant.columns)
        own = tuple(variant.subset.column for variant in variants if variant.subset)
        training = Training.of(
            train, test, method="gpz", columns=columns, training_columns=own, **options
        )
        for finding in training.findings:
            log.info(finding)
        trials = _trials(training)
        for variant in variants:  # so that a mistake in the last does not wait for the others' fits
            variant.training_set(training.train, training.rng("rows"))
        results = [
            _tried(variant, trials, training)
            for variant in track(variants, "Methods", len(variants))
        ]
    if best:
        results += [_best(result) for result in results]
    found = _summary(
        results, training.train.grid.edges, "cross-validation" if test is None else "the test file"
    )

    with ExitStack() as outputs:
        if paths:
            page = paths.pop("report.html")
            paths = {name: outputs.enter_context(replacing(path)) for name, path in paths.items()}
            table = {
                key: [np.nan if row[key] is None else row[key] for row in found["table"]]
                for key in found["table"][0]
            }
            write_table(
                paths["comparison.csv"], {key: np.array(column) for key, column in table.items()}
            )
            paths["comparison.json"].write_text(json.dumps(found, indent=1), encoding="utf-8")
            facts = training.facts | {
                "Method": "; ".join(str(variant.estimator) for variant in variants)
            }
            sections = [
                comparison_section(found),
                provenance_section(facts | {"Options": options_text(options)}),
            ]
            write_report(page, _TITLE, sections, figures, outputs)
    return found


def _trials(training: Training) -> list[_Trial]:
    train, source = training.train, training.target_source
    if source is None:
        fold = assign_folds(train, FOLDS, training.rng("folds"))
        require(
            fold.max() > 0, "the training set is all one group, so it cannot be cross-validated."
        )
        return [
            _Trial(train[fold != k], train[fold == k], train[fold == k])
            for k in range(fold.max() + 1)
        ]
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
    inputs = {
        name: train.column(name) for name in (*train.extras, *training.layout.reading.columns)
    }
    unseen = UnseenLabels(
        (name, labels_of(column)) for name, column in inputs.items() if column.dtype.kind == "U"
    )
    unseen.add(test[usable].columns)
    unseen.warn(source.name)
    test = test[usable].sample(_MAX_TESTED, training.rng("test"))
    return [_Trial(train, training.target, training.layout.corrected(test))]


def _tried(variant: Variant, trials: list[_Trial], training: Training) -> _Result:
    parts, stacked, fitting, predicting = [], np.zeros(training.train.grid.bins), 0.0, 0.0
    for trial in trials:
        start = time.perf_counter()
        try:
            train, target = variant.training_set(trial.train, training.rng("rows")), trial.target
            model = variant.estimator.fit(
                train, None if target is None else variant.restricted(target), training.rng("fit")
            )
        except InputError as error:
            raise InputError(f"{variant.label}: {error}") from error
        fitted = time.perf_counter()

        def predicted(
            rows: slice, model: Any = model, test: Catalog = trial.test
        ) -> tuple[Outcomes, Array]:
            pdfs: PDFs = model.predict(variant.restricted(test[rows]).without_redshifts())
            return Outcomes.of(pdfs, test[rows], band=training.train.reference_band), pdfs.mass.sum(
                0
            )

        for outcomes, summed in parallel_map(predicted, blocks(len(trial.test), PREDICT_ROWS)):
            parts.append(outcomes)
            stacked += summed
        fitting, predicting = fitting + fitted - start, predicting + time.perf_counter() - fitted
    return _Result(
        variant.label, Outcomes.concatenate(parts), stacked, fitting / len(trials), predicting
    )


def _best(result: _Result) -> _Result:
    assert result.outcomes.uncertainty is not None
    surest = np.argsort(result.outcomes.uncertainty, kind="stable")[
        : round(BEST * len(result.outcomes))
    ]
    return replace(
        result,
        label=f"{result.label} (best {BEST:.0%})",
        outcomes=result.outcomes[surest],
        stacked=None,
    )


def _summary(results: list[_Result], edges: Array, tested_on: str) -> dict[str, Any]:
    """The table, and the data behind Hatfield et al.'s Figures 6 to 11, in bins that all methods share."""
    reference = next((result for result in results if result.label == "gpz"), results[0])
    truth, magnitude = (
        reference.outcomes.z_spec,
        np.ma.masked_invalid(reference.outcomes.magnitude).compressed(),
    )  # type: ignore[arg-type]
    redshifts = np.linspace(0, np.quantile(truth, 0.999), 13).tolist()
    bins: dict[Quantity, Any] = {"uncertainty": 10, "z_spec": redshifts, "z_phot": redshifts}
    bins["magnitude"] = np.histogram_bin_edges(magnitude, 12).tolist()
    baseline = {
        by: {row["low"]: row["bias"] for row in score_by(reference.outcomes, by, bins[by])}
        for by in bins
    }

    table, curves = [], {}
    for result in results:
        outcomes, row = result.outcomes, {"method": result.label, **score(result.outcomes)}
        for name, (low, high) in intervals(outcomes).items():
            row |= {f"{name}_low": low, f"{name}_high": high}
        table.append(
            row | {"fit_seconds": result.fit_seconds, "predict_seconds": result.predict_seconds}
        )
        found: dict[str, Any] = {f"by_{by}": score_by(outcomes, by, bins[by]) for by in bins}
        for by in ("z_spec", "z_phot"):
            for entry in found[
                f"by_{by}"
            ]:  # 0 is no change from the reference, and 100 no bias at all
                entry["bias_improvement"] = 100 * (
                    1 - abs(entry["bias"] / (baseline[by].get(entry["low"]) or np.nan))
                )
        assert outcomes.pit is not None
        found["pit_above_z1"] = np.histogram(outcomes.pit[outcomes.z_phot > 1], 20, (0, 1))[
            0
        ].tolist()
        curves[result.label] = found | {
            "stacked": None if result.stacked is None else result.stacked.tolist()
        }
    true_nz = np.histogram(np.minimum(truth, edges[-1]), edges)[0].tolist()
    shared = {"tested_on": tested_on, "reference": reference.label, "band": reference.outcomes.band}
    return without_nan(
        {"table": table, "curves": curves, "edges": edges.tolist(), "true_nz": true_nz, **shared}
    )
