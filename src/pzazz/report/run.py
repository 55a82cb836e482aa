"""The report of a run. Its first section answers whether the redshifts can be used."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.flags import Flag
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.io.catalogs.recognition import position_columns
from pzazz.methods.photometry.density_ratio import Shift
from pzazz.methods.photometry.features import Features
from pzazz.metrics import METRICS, OUTLIER, Outcomes, intervals, score
from pzazz.report import confidence, figures, photometry
from pzazz.report.page import Figure, Section, Table, with_error
from pzazz.report.run_tables import analysis_section
from pzazz.report.sections import distribution_section, flags_table, scores_section

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEADLINES = ("nmad", "outliers", "bias", "coverage68", "tomo")
_CUTS = (0.0, 0.4, 0.6, 0.8)


@dataclass(frozen=True)
class RunReport:
    train: Catalog
    target: Catalog  # a sample
    held_out: Catalog  # the training rows that were validated,
    held_out_pdfs: PDFs  # their PDFs,
    validated: Outcomes  # and their outcomes
    how: str
    shift: Shift | None  # None if the target is like the training set
    reweighted: Outcomes | None
    scored: Outcomes | None  # of the target's own spectra
    estimates: Mapping[str, Array]  # of the target's first rows
    other_code: str | None
    rows: int
    flagged: int
    flags: Mapping[Flag, int]
    stacked: Array
    tables: Mapping[str, Sequence[Mapping[str, Any]]]
    notes: Sequence[str]
    shift_is_described: bool = False  # whether the notes say how the target differs

    def sections(self) -> list[Section]:
        spectra = {"Training spectra": self.train.z} | (
            {"Target's spectra": self.scored.z_spec} if self.scored else {}
        )
        own = "Target sources that have a redshift and are not in the training set. The fit never saw these."
        sections = [
            self._verdict(),
            *(
                [scores_section("Validation", f"Scored on {self.how}", self.validated)]
                if self.validated
                else []
            ),
            *(
                [scores_section("The target's own spectra", own, self.scored)]
                if self.scored
                else []
            ),
            Section("The two catalogues", "", list(self._photometry())),
            distribution_section(self.held_out_pdfs.grid.edges, self.stacked, spectra),
            Section("Confidence", "", list(self._confidence())),
            Section("Other estimates", "", list(self._others())),
            Section("What the forests use", "", list(self._importances())),
            analysis_section(self.tables),
        ]
        return [section for section in sections if section.items]

    def _verdict(self) -> Section:
        offered = {
            "Validation": self.validated,
            "Reweighted to the target": self.reweighted,
            "Target's spectra": self.scored,
        }
        samples = {name: outcomes for name, outcomes in offered.items() if outcomes}
        items = [flags_table(self.flags, self.flagged, self.rows)]
        if samples:
            items = [_headline_table(samples), self._cuts_table(*list(samples.items())[-1]), *items]
        notes = [*self.notes] or [
            "The target is like the training set." if self.shift is None else ""
        ]
        if self.shift is not None and not self.shift_is_described:
            notes.insert(
                0,
                f"Photometry tells the target from the training set {self.shift.separation:.0%} of the time.",
            )
        if not self.validated:
            notes = ["No spectra were used, so nothing was validated.", *self.notes]
        notes.insert(
            0,
            f"{self.flagged:,} of {self.rows:,} target sources are flagged; select flags == 0 for the rest.",
        )
        return Section("Can I use these redshifts?", "\n".join(filter(None, notes)), items)

    def _cuts_table(self, name: str, outcomes: Outcomes) -> Table:
        assert outcomes.z_conf is not None
        rows = [
            {
                "zConf above": cut,
                "Target kept (%)": round(
                    100
                    * float(np.sum(self.estimates["z_conf"] > cut))
                    / max(len(self.estimates["z_conf"]), 1),
                    1,
                ),
                "Outliers (%)": round(score(outcomes[outcomes.z_conf > cut])["outliers"], 1),
            }
            for cut in _CUTS
        ]
        return Table("What a cut buys", f"Outliers are from: {name.lower()}.", rows, wide=False)

    @cached_property
    def _plane(self) -> Any:
        """A blue and a red colour, from the bands that most sources have; with two bands, a colour and a magnitude."""
        rate = self.train.measured.mean(0)
        bands = [
            b for b, own in zip(self.train.bands, rate, strict=True) if own >= 0.8 * np.median(rate)
        ]
        if len(bands) < 2:
            return None
        blue, middle, red = bands[len(bands) > 4], bands[len(bands) // 2], bands[-1]
        colors = (f"{blue}-{middle}", f"{middle}-{red}")[: len(bands) - 1]
        return Features(magnitudes=(red,) * (len(colors) == 1), colors=colors, extras=False).fit(
            self.train
        )

    def _photometry(self) -> Iterator[Figure]:
        named = (
            {"Training set": self.train, "Target": self.target}
            if self.validated
            else {"Target": self.target}
        )
        if sky := {
            name: found for name, catalog in named.items() if len(found := _positions(catalog))
        }:
            caption = "Spectra from one small field carry its own large-scale structure into the redshifts."
            yield Figure("Sky footprint", caption, partial(photometry.footprint, samples=sky))
        if self._plane is None or not self.validated:
            return
        names, train = self._plane.names, self._plane(self.train)
        yield Figure(
            "Colours",
            "The contour holds 90% of the training set. Target sources far outside it are extrapolations.",
            partial(
                photometry.color_plane, names=names, train=train, target=self._plane(self.target)
            ),
        )
        yield Figure(
            "Outliers in colour",
            "Outliers at the edge are extrapolations; those inside have colours that fit two redshifts.",
            partial(
                photometry.outlier_plane,
                names=names,
                colors=self._plane(self.held_out),
                outlier=self.validated.miss > OUTLIER,
            ),
        )
        if self.shift is not None:
            matrix, weights = self._plane.matrix, self.shift.weights
            mixtures = {
                name: (mixture.means @ matrix, matrix.T @ mixture.covariances @ matrix)
                for name, mixture in zip(named, self.shift.mixtures, strict=True)
            }
            yield Figure(
                "Mixtures and weights",
                "Ellipses are each catalogue's populations. Yellow spectra stand for many target sources.",
                partial(
                    photometry.weighted_plane,
                    names=names,
                    train=train,
                    weights=weights,
                    mixtures=mixtures,
                ),
            )
            caption = (
                "A long tail to the right means that a few spectra stand for much of the target."
            )
            yield Figure("Weights", caption, partial(photometry.weight_histogram, weights=weights))

    def _confidence(self) -> Iterator[Figure]:
        samples = {"Target": self.estimates["z_conf"]}
        if self.validated:
            yield Figure(
                "Example PDFs",
                "Validation sources: sure, typical, unsure, and the worst. Solid is z_spec, and dashed z_phot.",
                self._draw_examples,
                panels=4,
            )
            samples["Validation"] = self.held_out_pdfs.estimates["z_conf"]
        if "group" in self.estimates:
            groups = (
                np.strings.partition(self.estimates["group"], " / ")[0]
                if self.rows
                else self.estimates["group"]
            )
            names, counts = np.unique(groups, return_counts=True)
            if 1 < len(names) <= 4:
                samples |= {
                    f"Target, {n}": samples["Target"][groups == n] for n in names[counts >= 20]
                }
        caption = "zConf is the probability near z_phot. A target to the left of the validation is harder than it."
        yield Figure("zConf", caption, partial(confidence.zconf_distribution, samples=samples))
        if cuts := [
            row for row in self.tables.get("zconf_cuts", ()) if row["n"] >= figures.SPARSE_BIN
        ]:
            caption = "Validation sources. Each point is labelled with its cut on zConf."
            yield Figure("Cutting on zConf", caption, partial(confidence.zconf_tradeoff, cuts=cuts))

    def _draw_examples(self, *axes: "Axes") -> None:
        order, z = np.argsort(-self.held_out_pdfs.estimates["z_conf"]), self.held_out.z
        rows = [
            *order[(np.array([0.1, 0.5, 0.95]) * len(order)).astype(int)],
            np.argmax(self.validated.miss),
        ]
        for ax, row in zip(axes, rows, strict=True):
            confidence.one_pdf(ax, self.held_out_pdfs, int(row), z[row])
        axes[0].set_xlim(
            0, 1.25 * max(z[rows].max(), self.held_out_pdfs.estimates["z_hi95"][rows].max())
        )

    def _others(self) -> Iterator[Figure]:
        found = self.estimates
        if "z_templates" in found:
            draw = partial(
                figures.one_against_another,
                x=found["z_templates"],
                y=found["z_learnt"],
                names=("Templates", "Learnt"),
            )
            yield Figure(
                "Learnt against template redshifts",
                "Target sources. Off the diagonal, one of them is wrong.",
                draw,
            )
        if self.other_code is not None:
            draw = partial(
                figures.one_against_another,
                x=found["other"],
                y=found["z_phot"],
                names=(self.other_code, "z_phot"),
            )
            yield Figure(
                "Beside the other code",
                "Target sources not trained on. Off the diagonal, one is wrong.",
                draw,
            )

    def _importances(self) -> Iterator[Figure]:
        """Of the forest with most attributes in each outermost group, for up to three of them."""
        forests: dict[str, list[Mapping[str, Any]]] = {}
        for row in self.tables.get("importance", ()):
            forests.setdefault(row["group"], []).append(row)
        widest = {
            name.rpartition(" / ")[0]: name
            for name in sorted(forests, key=lambda name: len(forests[name]))
        }
        for name in list(widest.values())[:3]:
            where = "" if name == "all" else f": {name}"
            caption = "How much the error grows when an attribute is shuffled; 1 means that it is of no use."
            yield Figure(
                f"Importance{where}", caption, partial(confidence.importance, rows=forests[name])
            )
            caption = (
                "A colour matters at the redshifts where a spectral feature passes through it."
            )
            yield Figure(
                f"By redshift{where}",
                caption,
                partial(confidence.importance_by_redshift, rows=forests[name]),
            )


def _headline_table(samples: Mapping[str, Outcomes]) -> Table:
    rows: list[dict[str, Any]] = [{"Score": METRICS[name].heading} for name in _HEADLINES]
    for title, outcomes in samples.items():
        scores, bounds = score(outcomes), intervals(outcomes)
        for row, name in zip(rows, _HEADLINES, strict=True):
            row[title] = with_error(scores[name], bounds[name][1] - scores[name])
    caption = (
        "Validation flatters a fainter target. Reweighting mends that only where there are spectra."
    )
    return Table(
        "Scores",
        caption if "Reweighted to the target" in samples else "Errors are 68% intervals.",
        rows,
    )


def _positions(catalog: Catalog) -> Array:
    """Sources by (RA, Dec), for those that have both as numbers."""
    columns = [catalog.columns[name] for name in position_columns(catalog.keep) if name]
    if len(columns) < 2 or any(column.dtype.kind not in "iuf" for column in columns):
        return np.empty((0, 2))
    points = np.column_stack([np.ma.filled(column.astype(float), np.nan) for column in columns])
    return points[(np.abs(points) <= [360, 90]).all(1)]
