"""The report of a run. Its first section answers whether the redshifts can be used."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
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
from pzazz.report.verdict import Expectation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEADLINES = ("nmad", "outliers", "bias", "coverage68", "tomo")
_ZCONF_CUTS = (0.0, 0.4, 0.6, 0.8)
_REWEIGHTED = "Reweighted to the target"

_COMMON_BAND = 0.8  # a band is common if it is measured this often, relative to the median band
_EXAMPLE_RANKS = np.array([0.1, 0.5, 0.95])  # sure, typical and unsure, by falling zConf
_MAX_GROUPS = 4  # with more, the histogram of zConf is not split by group
_MIN_GROUP_SOURCES = 20
_MAX_FORESTS = 3
_GROUP_SEPARATOR = " / "  # in the name of a nested group, as in "outer / inner"


@dataclass(frozen=True)
class RunReport:
    """What a run measured, from which the sections of its report are built.

    Attributes
    ----------
    train : Catalog
        The training set.
    target : Catalog
        A sample of the target.
    held_out : Catalog
        The training sources that were validated.
    held_out_pdfs : PDFs
        Their PDFs, from fits without them.
    validated : Outcomes
        Their outcomes. It is empty if no spectra were used.
    how : str
        How they were held out, in words.
    shift : Shift or None
        How the target differs from the training set; None if they are alike.
    reweighted : Outcomes or None
        `validated`, with weights toward the target.
    scored : Outcomes or None
        The outcomes of target sources that have a redshift and were not trained on.
    estimates : dict of str to ndarray
        The estimates of the target's first rows.
    other_code : str or None
        The name of the column of another code's redshifts, which are ``estimates["other"]``.
    rows, flagged : int
        The number of target sources, and of those with any flag.
    flags : dict of Flag to int
        The number with each flag.
    stacked : ndarray, shape (bins,)
        The target's probability, summed in each redshift bin.
    tables : dict of str to list of dict
        The diagnostic tables of validation.json.
    notes : list of str
        What the model says about its fit.
    expectation : Expectation or None
        What the target rests on, and its forecast scores. None if it has no photometry.
    shift_is_described : bool, default False
        Whether `notes` say how the target differs, so that the report need not.
    """

    train: Catalog
    target: Catalog
    held_out: Catalog
    held_out_pdfs: PDFs
    validated: Outcomes
    how: str
    shift: Shift | None
    reweighted: Outcomes | None
    scored: Outcomes | None
    estimates: Mapping[str, Array]
    other_code: str | None
    rows: int
    flagged: int
    flags: Mapping[Flag, int]
    stacked: Array
    tables: Mapping[str, Sequence[Mapping[str, Any]]]
    notes: Sequence[str]
    expectation: Expectation | None
    shift_is_described: bool = False

    def sections(self) -> list[Section]:
        """Build the sections that have something to show, in order."""
        sections = []
        spectra = {"Training spectra": self.train.z}
        if self.validated:
            sections.append(scores_section("Validation", f"Scored on {self.how}", self.validated))
        if self.scored:
            text = (
                "Target sources that have a redshift and are not in the training set. "
                "The fit never saw these."
            )
            sections.append(scores_section("The target's own spectra", text, self.scored))
            spectra["Target's spectra"] = self.scored.z_spec
        sections += [
            Section("The two catalogues", "", [*self._sky_figures(), *self._color_figures()]),
            distribution_section(self.held_out_pdfs.grid.edges, self.stacked, spectra),
            Section("Confidence", "", list(self._confidence_figures())),
            Section("Other estimates", "", list(self._agreement_figures())),
            Section("What the forests use", "", list(self._importance_figures())),
            analysis_section(self.tables),
        ]
        findings = Section("What the fit found", self._findings())
        return [self._verdict(), findings, *(section for section in sections if section.items)]

    def _verdict(self) -> Section:
        # From the sample that is least like the target to that which is most like it.
        candidates = {
            "Validation": self.validated,
            _REWEIGHTED: self.reweighted,
            "Target's spectra": self.scored,
        }
        samples = {name: outcomes for name, outcomes in candidates.items() if outcomes}
        tables = []
        if samples:
            closest = list(samples)[-1]
            tables.append(_headline_table(samples))
            tables.append(self._cuts_table(closest, samples[closest]))
        tables.append(flags_table(self.flags, self.flagged, self.rows))
        return Section("Can I use these redshifts?", self._verdict_text(), tables)

    def _verdict_text(self) -> str:
        lines = [] if self.expectation is None else self.expectation.sentences()
        lines.append(
            f"{self.flagged:,} of {self.rows:,} target sources are flagged; "
            "select flags == 0 for the rest."
        )
        return "\n".join(lines)

    def _findings(self) -> str:
        lines = []
        if not self.validated:
            lines.append("No spectra were used, so nothing was validated.")
        elif self.shift is None and not self.notes:
            lines.append("The target is like the training set.")
        elif self.shift is not None and not self.shift_is_described:
            lines.append(
                "Photometry tells the target from the training set "
                f"{self.shift.separation:.0%} of the time."
            )
        lines += [note for note in self.notes if note]
        return "\n".join(lines)

    def _cuts_table(self, name: str, outcomes: Outcomes) -> Table:
        """For cuts on zConf, the share of the target kept and the outlier rate of `outcomes`."""
        assert outcomes.z_conf is not None
        target_z_conf = self.estimates["z_conf"]
        rows = []
        for cut in _ZCONF_CUTS:
            kept = 100 * float(np.sum(target_z_conf > cut)) / max(len(target_z_conf), 1)
            outliers = score(outcomes[outcomes.z_conf > cut])["outliers"]
            rows.append(
                {
                    "zConf above": cut,
                    "Target kept (%)": round(kept, 1),
                    "Outliers (%)": round(outliers, 1),
                }
            )
        return Table("What a cut buys", f"Outliers are from: {name.lower()}.", rows, wide=False)

    def _sky_figures(self) -> Iterator[Figure]:
        positions = {}
        if self.validated:
            positions["Training set"] = _sky_positions(self.train)
        positions["Target"] = _sky_positions(self.target)
        samples = {name: points for name, points in positions.items() if len(points)}
        if samples:
            yield Figure(
                "Sky footprint",
                "Spectra from one small field carry its own large-scale structure into the "
                "redshifts.",
                partial(photometry.footprint, samples=samples),
            )

    def _color_figures(self) -> Iterator[Figure]:
        plane = _choose_color_plane(self.train)
        if plane is None or not self.validated:
            return
        names = plane.names
        train_colors = plane(self.train)
        yield Figure(
            "Colours",
            "The contour holds 90% of the training set. "
            "Target sources far outside it are extrapolations.",
            partial(
                photometry.color_plane, names=names, train=train_colors, target=plane(self.target)
            ),
        )
        yield Figure(
            "Outliers in colour",
            "Outliers at the edge are extrapolations; "
            "those inside have colours that fit two redshifts.",
            partial(
                photometry.outlier_plane,
                names=names,
                colors=plane(self.held_out),
                outlier=self.validated.miss > OUTLIER,
            ),
        )
        if self.shift is not None:
            yield from _weight_figures(self.shift, plane, train_colors)

    def _confidence_figures(self) -> Iterator[Figure]:
        samples = {"Target": self.estimates["z_conf"]}
        if self.validated:
            yield Figure(
                "Example PDFs",
                "Validation sources: sure, typical, unsure, and the worst. "
                "Solid is z_spec, and dashed z_phot.",
                self._draw_examples,
                panels=len(_EXAMPLE_RANKS) + 1,
            )
            samples["Validation"] = self.held_out_pdfs.estimates["z_conf"]
        yield Figure(
            "zConf",
            "zConf is the probability near z_phot. "
            "A target to the left of the validation is harder than it.",
            partial(confidence.zconf_distribution, samples=samples | self._zconf_by_group()),
        )
        cuts = [row for row in self.tables.get("zconf_cuts", ()) if row["n"] >= figures.SPARSE_BIN]
        if cuts:
            caption = "Validation sources. Each point is labelled with its cut on zConf."
            yield Figure("Cutting on zConf", caption, partial(confidence.zconf_tradeoff, cuts=cuts))

    def _zconf_by_group(self) -> dict[str, Array]:
        """The target's zConf in each outermost group, if there are a few groups."""
        if "group" not in self.estimates or not self.rows:
            return {}
        groups = np.strings.partition(self.estimates["group"], _GROUP_SEPARATOR)[0]
        names, counts = np.unique(groups, return_counts=True)
        if not 1 < len(names) <= _MAX_GROUPS:
            return {}
        return {
            f"Target, {name}": self.estimates["z_conf"][groups == name]
            for name in names[counts >= _MIN_GROUP_SOURCES]
        }

    def _draw_examples(self, *axes: "Axes") -> None:
        estimates = self.held_out_pdfs.estimates
        z_spec = self.held_out.z
        surest_first = np.argsort(-estimates["z_conf"])
        ranks = (_EXAMPLE_RANKS * len(surest_first)).astype(int)
        worst = np.argmax(self.validated.miss)
        rows = [*surest_first[ranks], worst]
        for ax, row in zip(axes, rows, strict=True):
            confidence.one_pdf(ax, self.held_out_pdfs, int(row), z_spec[row])
        axes[0].set_xlim(0, 1.25 * max(z_spec[rows].max(), estimates["z_hi95"][rows].max()))

    def _agreement_figures(self) -> Iterator[Figure]:
        if "z_templates" in self.estimates:
            yield Figure(
                "Learnt against template redshifts",
                "Target sources. Off the diagonal, one of them is wrong.",
                partial(
                    figures.one_against_another,
                    x=self.estimates["z_templates"],
                    y=self.estimates["z_learnt"],
                    names=("Templates", "Learnt"),
                ),
            )
        if self.other_code is not None:
            yield Figure(
                "Beside the other code",
                "Target sources not trained on. Off the diagonal, one is wrong.",
                partial(
                    figures.one_against_another,
                    x=self.estimates["other"],
                    y=self.estimates["z_phot"],
                    names=(self.other_code, "z_phot"),
                ),
            )

    def _importance_figures(self) -> Iterator[Figure]:
        """Among forests whose groups have one parent, only that with most attributes is shown."""
        forests: dict[str, list[Mapping[str, Any]]] = {}
        for row in self.tables.get("importance", ()):
            forests.setdefault(row["group"], []).append(row)
        widest = {}
        for name in sorted(forests, key=lambda name: len(forests[name])):
            parent = name.rpartition(_GROUP_SEPARATOR)[0]
            widest[parent] = name
        for name in list(widest.values())[:_MAX_FORESTS]:
            suffix = "" if name == "all" else f": {name}"
            yield Figure(
                f"Importance{suffix}",
                "How much the error grows when an attribute is shuffled; "
                "1 means that it is of no use.",
                partial(confidence.importance, rows=forests[name]),
            )
            yield Figure(
                f"By redshift{suffix}",
                "A colour matters at the redshifts where a spectral feature passes through it.",
                partial(confidence.importance_by_redshift, rows=forests[name]),
            )


def _headline_table(samples: Mapping[str, Outcomes]) -> Table:
    """The main scores, with a column for each sample."""
    rows: list[dict[str, Any]] = [{"Score": METRICS[name].heading} for name in _HEADLINES]
    for heading, outcomes in samples.items():
        scores = score(outcomes)
        bounds = intervals(outcomes)
        for row, name in zip(rows, _HEADLINES, strict=True):
            row[heading] = with_error(scores[name], bounds[name][1] - scores[name])
    if _REWEIGHTED in samples:
        caption = (
            "Validation flatters a fainter target. "
            "Reweighting mends that only where there are spectra, so go by the forecast above."
        )
    else:
        caption = "Errors are 68% intervals."
    return Table("Scores", caption, rows)


def _choose_color_plane(train: Catalog) -> Any:
    """Fit the features to plot: a blue and a red colour, from the bands that most sources have.

    With two such bands they are a magnitude and a colour. With fewer, the result is None.
    """
    rates = train.measured.mean(0)
    min_rate = _COMMON_BAND * np.median(rates)
    bands = [band for band, rate in zip(train.bands, rates, strict=True) if rate >= min_rate]
    if len(bands) < 2:
        return None
    blue = bands[1] if len(bands) > 4 else bands[0]
    middle = bands[len(bands) // 2]
    red = bands[-1]
    if len(bands) == 2:
        features = Features(magnitudes=(red,), colors=(f"{blue}-{red}",), extras=False)
    else:
        colors = (f"{blue}-{middle}", f"{middle}-{red}")
        features = Features(magnitudes=(), colors=colors, extras=False)
    return features.fit(train)


def _weight_figures(shift: Shift, plane: Any, train_colors: Array) -> Iterator[Figure]:
    # The colours are linear in the magnitudes, so a Gaussian in those is one in the plane.
    matrix = plane.matrix
    mixtures = {
        name: (mixture.means @ matrix, matrix.T @ mixture.covariances @ matrix)
        for name, mixture in zip(("Training set", "Target"), shift.mixtures, strict=True)
    }
    yield Figure(
        "Mixtures and weights",
        "Ellipses are each catalogue's populations. Yellow spectra stand for many target sources.",
        partial(
            photometry.weighted_plane,
            names=plane.names,
            train=train_colors,
            weights=shift.weights,
            mixtures=mixtures,
        ),
    )
    yield Figure(
        "Weights",
        "A long tail to the right means that a few spectra stand for much of the target.",
        partial(photometry.weight_histogram, weights=shift.weights),
    )


def _sky_positions(catalog: Catalog) -> Array:
    """RA and Dec in degrees, shape (sources, 2), of the sources that have both as numbers."""
    columns = [catalog.columns[name] for name in position_columns(catalog.keep) if name]
    if len(columns) < 2 or any(column.dtype.kind not in "iuf" for column in columns):
        return np.empty((0, 2))
    points = np.column_stack([np.ma.filled(column.astype(float), np.nan) for column in columns])
    on_sky = (np.abs(points) <= [360, 90]).all(1)
    return points[on_sky]
