"""What the commands print."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pzazz.core.flags import FLAG_MEANINGS

if TYPE_CHECKING:
    from pzazz.workflows.predict.streaming import Tally
    from pzazz.workflows.run import Run

HEADLINES = ("n", "nmad", "outliers", "bias", "nll", "pit_ks", "coverage68")


class StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(
            ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(),
            err=True,
        )


def table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Aligned columns, under the rows' keys."""
    from pzazz.report.page import Table, cell

    numeric = Table("", "", rows).columns
    lines = [list(numeric), *([cell(row.get(name)) for name in numeric] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, numeric.values(), strict=True)
        click.echo(
            "  ".join(
                text.rjust(width) if right else text.ljust(width) for text, width, right in cells
            ).rstrip()
        )


def scores(cards: Mapping[str, Mapping[str, Any]], names: Sequence[str] | None = None) -> None:
    """A column for each scorecard."""
    from pzazz.metrics import METRICS

    shown = [name for name in names or METRICS if any(name in card for card in cards.values())]
    table(
        [
            {"": METRICS[name].heading} | {title: card.get(name) for title, card in cards.items()}
            for name in shown
        ]
    )


def tally(found: "Tally") -> None:
    reasons = "; ".join(
        f"{FLAG_MEANINGS[flag]}: {count:,}" for flag, count in found.flags.items() if count
    )
    click.echo(
        f"{found.rows:,} sources, {found.flagged:,} flagged"
        + (f" ({reasons})." if reasons else ".")
    )


def run(result: "Run", folder: str) -> None:
    from pzazz.report.run_tables import headed

    named = {"Reweighted to target": "reweighted", "Target's spectra": "target"}
    others = {
        title: result.validation[key] for title, key in named.items() if key in result.validation
    }
    if cards := ({"Validation": result.validation} if result.validation["n"] else {}) | others:
        scores(cards, HEADLINES)
    for key in ("by_band_set", "split_or_feature", "comparison", "luminosity"):
        if rows := result.validation["analysis"].get(key):
            click.echo()
            table([headed(row) for row in rows])
    click.echo()
    tally(result.tally)
    click.echo(
        f"Wrote {Path(folder) / 'redshifts.fits'}. Start with {Path(folder) / 'report.html'}."
    )


def tomography(bins: Sequence[Mapping[str, Any]]) -> None:
    def mean(row: Mapping[str, Any], kind: str) -> str | None:
        value, error = row[f"{kind}_mean"], row[f"{kind}_error"]
        spread = "" if error is None else f" \N{PLUS-MINUS SIGN} {error:.3f}"
        return None if value is None else f"{value:.3f}{spread}"

    table(
        [
            {
                "z_phot": f"{row['z_phot_low']:.2f} to {row['z_phot_high']:.2f}",
                "Sources": row["sources"],
                "Spectra": row["spectra"],
                **{
                    f"Mean z, {kind}": mean(row, kind)
                    for kind in ("stacked", "neighbours", "cells")
                },
                "Uncovered (%)": row["uncovered_fraction"]
                and round(100 * row["uncovered_fraction"], 1),
            }
            for row in bins
        ]
    )


def description(found: Mapping[str, Any]) -> None:
    click.echo(f"{found['name']}: {found['rows']:,} rows\nId: {found['id'] or 'the row number'}")
    if found["where"]:
        click.echo(
            f"Left out: {found['left_out']:,} more rows, which do not have {' and '.join(found['where'])}"
        )
    z = found["redshifts"]
    span = f", from {z['min']:.3f} to {z['max']:.3f}" if z["usable"] else ""
    markers = "".join(f", the marker {marker['value']:g}" for marker in z.get("markers", ()))
    unusable = f"{z['unusable']:,} unusable (0 or less, 20 or more{markers})"
    counts = f"{z['usable']:,} usable{span}; {unusable}; {z['absent']:,} empty"
    click.echo(
        f"Redshift: {found['z']} ({counts})\n"
        if found["z"]
        else "Redshift: none; name it with --z\n"
    )
    table(
        [
            {
                "Band": band["name"],
                "Columns": ", ".join(filter(None, [band["value"], band["error"]])),
                "Unit": f"{band['unit']} ({band['unit_from']})",
                "Median AB": band["median_magnitude"],
                **{
                    state.replace("_", " ").capitalize(): count
                    for state, count in band["states"].items()
                },
                "Bad errors": band["bad_errors"],
            }
            for band in found["bands"]
        ]
    )
    click.echo()
    corrected = [band for band in found["bands"] if band["extinction"]]
    if not corrected:
        click.echo("Galactic extinction: no correction is made")
    for band in found["bands"]:
        dust = [f"extinction {band['extinction'] or 'not corrected'}"] if corrected else []
        if notes := [
            *band["notes"],
            *dust,
            *([f"filter {band['filter']}"] if band["filter"] else []),
        ]:
            click.echo(f"{band['name']}: {'; '.join(notes)}")
    for band in found["bands"]:
        for marker in band["markers"]:
            click.echo(
                f"{band['value']}: {marker['count']:,} of {marker['value']}, taken as {marker['taken_as']}"
            )
    for key, label in (
        ("extras", "Further features"),
        ("keep", "Copied to the output"),
        ("unused", "Not used"),
    ):
        if found[key]:
            click.echo(f"{label}: {', '.join(found[key])}")
