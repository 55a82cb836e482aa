"""The files of `nz`."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pzazz.core.stored import Array
from pzazz.io.atomic import check_folder, replacing
from pzazz.io.sacc import write_sacc
from pzazz.io.tables.dispatch import table_writer, write_table
from pzazz.io.tables.hdf5 import creating
from pzazz.methods.distributions.budget import PARTS
from pzazz.methods.distributions.realizations import Realizations
from pzazz.metrics import without_nan
from pzazz.report import provenance_section
from pzazz.report.distributions import Truth, distribution_sections
from pzazz.report.export import check_report, write_report
from pzazz.workflows.nz.analysis import Analysis
from pzazz.workflows.nz.census import Writer
from pzazz.workflows.nz.reweighting import Row
from pzazz.workflows.nz.setting import Setting

_TABLES = ("nz.csv", "bins.csv", "nz.json")
_OTHERS = ("sources.fits", "realizations.hdf5", "nz.sacc.fits", "nz.txt", "suggested.csv")
_TITLE = "Redshift distributions"
_SOURCE_COLUMNS = {
    "bin": "Tomographic bin, from 1; 0 for none",
    "weight": "The source's weight; 0 if it is not selected",
    "coverage": "From 0 to 1: how well the spectra cover it",
    "gold": "Its coverage is at least 0.5",
}


@dataclass(frozen=True)
class Folder:
    """Where they go."""

    path: Path

    @property
    def paths(self) -> list[Path]:
        """Of them all."""
        return [self.path / name for name in (*_TABLES, *_OTHERS, "report.html")]

    def check(self) -> None:
        """Refuse to replace what another command wrote."""
        record = self.path / "nz.json"
        check_folder([self.path / name for name in _TABLES], record, "bins")
        check_report(self.path / "report.html", _TITLE, None)
        check_folder([self.path / name for name in (*_OTHERS, "report.html")], record, "budget")

    def sources_writer(self, on_success: ExitStack, writing: ExitStack) -> Writer:
        """It is closed with `writing`, and its file appears with `on_success`."""
        temporary = on_success.enter_context(replacing(self.path / "sources.fits"))
        return writing.enter_context(table_writer(temporary, _SOURCE_COLUMNS)).write

    def write(
        self,
        analysis: Analysis,
        result: dict[str, Any],
        setting: Setting,
        facts: Mapping[str, str],
        on_success: ExitStack,
    ) -> None:
        """All but sources.fits."""

        def place(name: str) -> Path:
            return on_success.enter_context(replacing(self.path / name))

        found, rows = analysis.chosen, _bin_rows(analysis)
        write_table(place("nz.csv"), _curves(analysis))
        write_table(
            place("bins.csv"), {key: np.array([row[key] for row in rows]) for key in rows[0]}
        )
        write_table(place("suggested.csv"), analysis.suggested)
        place("nz.json").write_text(json.dumps(result, indent=1), encoding="utf-8")

        rng = np.random.default_rng([setting.seed, *b"realizations"])
        drawn = Realizations.of(found.estimate, found.covariance(), rng)
        names = [f"bin_{row['bin']}" for row in rows]
        table = np.column_stack([drawn.z, *drawn.recommended])
        np.savetxt(place("nz.txt"), table, "%.6g", header=" ".join(["z", *names]))
        tracers = {f"source_{k}": nz for k, nz in enumerate(drawn.recommended) if nz.any()}
        write_sacc(place("nz.sacc.fits"), drawn.z, tracers)
        with creating(place("realizations.hdf5")) as (file, _):
            file["z"], file["nz"], file["realizations"] = (
                drawn.z,
                drawn.recommended,
                drawn.densities,
            )
            file["mean"], file["width"] = found.moments
            file["covariance"] = found.covariance()
            for part in PARTS:
                file[f"budget/{part}"] = found.covariance(part)

        model, sums = setting.model, found.sums
        truth = Truth(model.grid, sums.truth, sums.true_powers, sums.weight)
        notes = [*analysis.notes, *model.notes()]
        sections = distribution_sections(rows, notes, drawn, truth)
        sections.append(provenance_section(model.facts | dict(facts), [model]))
        write_report(self.path / "report.html", _TITLE, sections, None, on_success)


def summary(analysis: Analysis) -> dict[str, Any]:
    """What nz.json holds."""
    found = analysis.chosen
    return without_nan(
        {
            "bins": _bin_rows(analysis),
            "nz": {name: values.tolist() for name, values in _curves(analysis).items()},
            "covariance": found.covariance().tolist(),
            "budget": {part: found.covariance(part).tolist() for part in PARTS},
            "notes": analysis.notes,
        }
    )


def _bin_rows(analysis: Analysis) -> list[Row]:
    found, whole, gold = analysis.chosen, analysis.samples["whole"], analysis.samples["gold"]
    count, flagged, (first, second) = found.sums.sources, found.sums.flagged, found.sums.means
    weight = np.where(count > 0, found.sums.weight, np.nan)
    variance = np.maximum(second / weight - (first / weight) ** 2, 0)
    columns = {
        "bin": 1 + np.arange(len(count)),
        "z_phot_low": analysis.edges[:-1],
        "z_phot_high": analysis.edges[1:],
        "sources": count.astype(int),
        "effective_sources": found.sums.effective_sources,
        "mean": found.moments[0],
        "mean_error": found.errors()[0],
        "width": found.moments[1],
        "width_error": found.errors()[1],
        **{f"mean_error_{part}": found.errors(part)[0] for part in PARTS},
        "covered_fraction": np.where(count > 0, found.estimate.weights.sum(1), np.nan),
        "gold_fraction": gold.sums.weight
        / np.where(whole.sums.weight > 0, whole.sums.weight, np.nan),
        "whole_mean_error": whole.errors()[0],
        "gold_mean_error": gold.errors()[0],
        "flagged_fraction": flagged / np.where(count > 0, count, np.nan),
        "stacked_mean": first / weight,
        "stacked_error": np.sqrt(variance / np.maximum(found.sums.effective_sources, 1)),
    }
    return [
        {name: column[k].item() for name, column in columns.items()} | means
        for k, (means, _) in enumerate(analysis.reweighted)
    ]


def _curves(analysis: Analysis) -> dict[str, Array]:
    estimate = analysis.chosen.estimate
    edges = estimate.grid.edges
    curves = {"z_low": edges[:-1], "z_high": edges[1:]}
    for k, (_, histograms) in enumerate(analysis.reweighted):
        masses = {"recommended": estimate.mass[k], "stacked": estimate.stacked[k]} | histograms
        for name, mass in masses.items():
            total = max(mass.sum(), 1e-300)  # an empty bin has a density of 0
            curves[f"{name}_{k + 1}"] = mass / total / np.diff(edges)
    return curves
