"""The main job: fit, validate, predict and report."""

import json
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.cluster import running
from pzazz.core.errors import require
from pzazz.core.pdfs import PDFs
from pzazz.core.stellar import class_columns, class_condition, classed_as_star
from pzazz.core.stored import Array
from pzazz.io.atomic import PathLike, check_folder, check_outputs, replacing
from pzazz.io.catalogs.recognition import find
from pzazz.io.catalogs.source import column_names
from pzazz.io.predictions import Outputs
from pzazz.io.tables.dispatch import open_table
from pzazz.methods.photometry.density_ratio import DensityRatio
from pzazz.methods.validation import HeldOut
from pzazz.metrics import Outcomes, scorecard, without_nan
from pzazz.report import Section, provenance_section
from pzazz.report.export import check_export, check_report, write_report
from pzazz.report.provenance import options_text
from pzazz.report.run import RunReport
from pzazz.workflows import run_tables as analysis
from pzazz.workflows.fit import Training
from pzazz.workflows.inputs import input_files
from pzazz.workflows.luminosity import XrayLuminosity
from pzazz.workflows.model import PhotoZ
from pzazz.workflows.predict.partitions import predictions
from pzazz.workflows.predict.streaming import Tally, write_predictions

OUTPUTS = ("model.pzazz", "redshifts.fits", "pdfs.hdf5", "validation.json", "report.html")
_TITLE = "Photometric redshifts"
_MAX_KEPT = 1_000_000
_TABULATED = (
    *("z_phot", "z_conf", "z_lo68", "z_hi68", "z_err_mode", "group"),
    *("z_learnt", "z_templates", "in_all_planes", "in_any_plane", "log_lx", "p_lx_above_42"),
)


@dataclass(frozen=True)
class Run:
    model: PhotoZ
    validation: dict[str, Any]  # as in validation.json
    tally: Tally
    report: list[Section]  # each figure can be drawn again or saved


def run(
    train: Any,
    target: Any,
    output: PathLike,
    *,
    xray_flux: str | None = None,
    xray_unit: str | None = None,
    photon_index: float | None = None,
    compare_with: str | None = None,
    figures: str | None = None,
    pdf_form: str = "hist",
    pdf_column: bool = False,
    threads: int | None = None,
    device: str | None = "auto",
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Run:
    """Write the model, the target's redshifts and PDFs, the validation scores and a report into the folder `output`.

    `xray_flux` names the target's column for luminosities, and `compare_with` that of another code's redshifts.
    `figures`, "pdf" or "png", also writes each figure and table alone. `pdf_form` and `pdf_column` are as in
    `pzazz.predict`, and the other options are those of `pzazz.fit`.
    Files already there are replaced only when all the new ones are complete.
    """
    check_export(figures)
    require(target is not None, "run needs a target. To fit without one, use fit.")
    paths = {name: Path(output) / name for name in OUTPUTS}
    check_outputs(paths.values(), input_files([train, target], options))
    check_report(paths["report.html"], _TITLE, figures)
    check_folder(paths.values(), paths["validation.json"], "analysis")
    written = Outputs(paths["redshifts.fits"], paths["pdfs.hdf5"], pdf_form, pdf_column)
    needed = tuple(filter(None, [xray_flux, compare_with, *class_columns(column_names(target))]))
    with running(threads, device, workers, scheduler), ExitStack() as outputs:
        wanted = (
            (compare_with,)
            if compare_with and train is not None and _has_column(train, compare_with)
            else ()
        )
        training = Training.of(
            train, target, target_columns=needed, training_columns=wanted, **options
        )
        check_outputs(paths.values(), input_files([], {}, [training.estimator]))
        source = training.target_source
        assert source is not None
        xray = XrayLuminosity.of(xray_flux, xray_unit, photon_index, source.units)
        fitted = training.fit()
        model, held = fitted.model, fitted.held_out()

        paths = {
            name: outputs.enter_context(replacing(path))
            for name, path in paths.items()
            if name != "report.html"
        }
        model.save(paths["model.pzazz"])
        kept = _TargetRows(training, compare_with)
        written = replace(written, estimates=paths["redshifts.fits"], pdfs=paths["pdfs.hdf5"])
        tally = write_predictions(predictions(model, source, xray), model.grid, written, [kept])

        report = _report(training, model, held, kept, tally)
        validation = scorecard(report.validated) | {
            "rows": held.how,
            "method": model.facts["Method"],
            "notes": model.notes(),
        }
        for key, outcomes in (("reweighted", report.reweighted), ("target", report.scored)):
            validation |= {key: scorecard(outcomes)} if outcomes else {}
        nz = {"edges": list(model.grid.edges), "sources": list(tally.stacked)}
        validation["analysis"] = without_nan({**report.tables, "nz": nz})
        given = {
            "xray_flux": xray_flux,
            "xray_unit": xray_unit,
            "photon_index": photon_index,
            "compare_with": compare_with,
        }
        facts = model.facts | {
            "Target": f"{Path(source.name).name}, {tally.rows:,} sources",
            "Options": options_text(options | given),
            "Bands": "; ".join(
                f"{b.name} = {', '.join(b.columns)} ({b.unit})" for b in model.layout.reading.bands
            ),
        }
        sections = [*report.sections(), provenance_section(facts, [model, training.estimator])]
        paths["validation.json"].write_text(json.dumps(validation, indent=1), encoding="utf-8")
        write_report(Path(output) / "report.html", _TITLE, sections, figures, outputs)
    return Run(model, validation, tally, sections)


def _report(
    training: Training, model: PhotoZ, held: HeldOut, kept: "_TargetRows", tally: Tally
) -> RunReport:
    train, target = training.train, training.target
    assert target is not None
    spectra, estimates = train[held.rows], kept.columns()
    validated = Outcomes.of(held.pdfs, spectra, band=kept.band)
    shift = (
        DensityRatio(components=8).measure(train, target, training.rng("report"))
        if validated
        else None
    )
    shift = shift if shift and shift.distinct else None
    weight = spectra.weight if shift is None else shift.weights[held.rows]
    uneven = len(weight) > 0 and np.ptp(weight) > 0
    return RunReport(
        train=train,
        target=target,
        held_out=spectra,
        held_out_pdfs=held.pdfs,
        validated=validated,
        how=held.how,
        shift=shift,
        reweighted=replace(validated, weight=weight) if uneven else None,
        scored=Outcomes.concatenate(kept.outcomes) if kept.outcomes else None,
        estimates=estimates,
        other_code=kept.compare_with,
        rows=tally.rows,
        flagged=tally.flagged,
        flags=tally.flags,
        stacked=tally.stacked,
        tables=_tables(training, model, held, spectra, validated, estimates, kept.compare_with),
        notes=model.notes(),
    )


def _has_column(source: Any, name: str) -> bool:
    return (
        name in source.columns
        if isinstance(source, Catalog)
        else find(name, open_table(source).names) is not None
    )


class _TargetRows:
    """Keeps what the tables need of the target's first million rows, and the outcomes of a million with redshifts."""

    def __init__(self, training: Training, compare_with: str | None) -> None:
        self.unseen, self.band, self.compare_with = (
            training.is_new_source,
            training.train.reference_band,
            compare_with,
        )
        self.outcomes: list[Outcomes] = []
        self._parts: list[dict[str, Array]] = []
        self._rows = self._scored = 0

    def __call__(self, chunk: Catalog, pdfs: PDFs) -> None:
        fresh = self.unseen(chunk) & ~classed_as_star(chunk, class_condition(chunk.columns))
        if (rows := fresh & chunk.has_redshift).any() and self._scored < _MAX_KEPT:
            z = np.where(rows, chunk.z, np.nan)
            self.outcomes.append(Outcomes.of(pdfs, replace(chunk, z=z), band=self.band))
            self._scored += rows.sum()
        if self._rows < _MAX_KEPT:
            part = {name: pdfs.estimates[name] for name in _TABULATED if name in pdfs.estimates}
            part["z_spec"] = np.where(fresh, chunk.z, np.nan)
            if name := self.compare_with:
                part["other"] = np.where(
                    fresh, analysis.other_redshifts(chunk.column(name), name), np.nan
                )
            self._parts.append(part)
            self._rows += len(chunk)

    def columns(self) -> dict[str, Array]:
        return {
            name: np.concatenate([part[name] for part in self._parts]) for name in self._parts[0]
        }


def _tables(
    training: Training,
    model: PhotoZ,
    held: HeldOut,
    spectra: Catalog,
    validated: Outcomes,
    target: dict[str, Array],
    compare_with: str | None,
) -> dict[str, Any]:
    tables = {
        "zconf_cuts": analysis.zconf_cuts(validated),
        "by_group": analysis.by_group(held.pdfs.estimates, spectra.z),
        "by_band_set": analysis.by_band_set(model.core, held, training.train),
        "split_or_feature": analysis.split_or_feature(
            training.estimator, training.train, training.target, held
        ),
        "target_by_group": analysis.by_group(target, target["z_spec"]),
        "out_of_bag": analysis.out_of_bag(model.core),
        "importance": analysis.importances(model.core),
        "luminosity": analysis.luminosities(target),
    }
    if name := compare_with:
        tables["agreement"] = analysis.agreement(name, target["z_phot"], target["other"])
        tables["comparison"] = analysis.against_spectra(
            "target", name, target["z_phot"], target["other"], target["z_spec"]
        )
        if name in spectra.columns:
            other = analysis.other_redshifts(spectra.column(name), name)
            tables["comparison"] += analysis.against_spectra(
                "validation", name, validated.z_phot, other, spectra.z
            )
    return {name: rows for name, rows in tables.items() if rows}
