"""What the commands print."""

import logging
import re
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
    """Prints log messages on standard error, and marks the warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print one message."""
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + record.getMessage(), err=True)


def table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Print aligned columns, under the rows' keys."""
    from pzazz.report.page import Table, cell

    is_numeric = Table("", "", rows).columns
    lines = [list(is_numeric)]
    lines += [[cell(row.get(name)) for name in is_numeric] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = [
            text.rjust(width) if numeric else text.ljust(width)
            for text, width, numeric in zip(line, widths, is_numeric.values(), strict=True)
        ]
        click.echo("  ".join(cells).rstrip())


def scores(cards: Mapping[str, Mapping[str, Any]], names: Sequence[str] | None = None) -> None:
    """Print a column for each scorecard, and a row for each of `names` (by default, all)."""
    from pzazz.metrics import METRICS

    rows = []
    for name in names or METRICS:
        if any(name in card for card in cards.values()):
            values = {title: card.get(name) for title, card in cards.items()}
            rows.append({"": METRICS[name].heading} | values)
    table(rows)


def tally(counts: "Tally") -> None:
    """Print how many sources were predicted, and how many have each flag."""
    reasons = [f"{FLAG_MEANINGS[flag]}: {count:,}" for flag, count in counts.flags.items() if count]
    text = f"{counts.rows:,} sources, {counts.flagged:,} flagged"
    if reasons:
        text += f" ({'; '.join(reasons)})"
    click.echo(f"{text}.")


def written(estimates: str, pdfs: str | None) -> None:
    """Print where the estimates went, and the PDFs if they were written."""
    click.echo(f"Wrote {estimates} and {pdfs}." if pdfs else f"Wrote {estimates}.")


def run(result: "Run", folder: str) -> None:
    """Print a run's headline scores, its main tables, and where to read on."""
    from pzazz.report.run_tables import headed

    validation = result.validation
    cards = {}
    if validation["n"]:
        cards["Validation"] = validation
    for title, key in ("Reweighted to target", "reweighted"), ("Target's spectra", "target"):
        if key in validation:
            cards[title] = validation[key]
    if cards:
        scores(cards, HEADLINES)

    for key in ("by_band_set", "split_or_feature", "comparison", "luminosity"):
        rows = validation["analysis"].get(key)
        if rows:
            click.echo()
            table([headed(row) for row in rows])
    click.echo()
    if "forecast" in validation:
        click.echo(f"Can I use these redshifts? {validation['forecast']['verdict']}")
    tally(result.tally)
    path = Path(folder)
    click.echo(f"Wrote {path / 'redshifts.fits'}. Start with {path / 'report.html'}.")


def tomography(result: Mapping[str, Any]) -> None:
    """Print each tomographic bin's mean and width, and the parts of the mean's error."""
    from pzazz.report.distributions import budget_rows, summary_rows

    table(summary_rows(result["bins"]))
    click.echo("\nThe error of each mean, over 1 + z:")
    table(budget_rows(result["bins"]))
    click.echo()
    for note in result["notes"]:
        click.echo(note)


def description(catalog: Mapping[str, Any]) -> None:
    """Print how a catalogue is understood, from `CatalogSource.describe`."""
    from pzazz.io.catalogs.surveys import survey_notes

    click.echo(f"{catalog['name']}: {catalog['rows']:,} rows")
    for note in survey_notes(catalog["recognised"], catalog["likely"]):
        click.echo(note)
    click.echo(f"Id: {catalog['id'] or 'the row number'}")
    if catalog["where"]:
        conditions = " and ".join(catalog["where"])
        click.echo(f"Left out: {catalog['left_out']:,} more rows, which do not have {conditions}")
    if catalog["z"]:
        click.echo(f"Redshift: {catalog['z']} ({_count_redshifts(catalog['redshifts'])})\n")
    else:
        click.echo("Redshift: none; name it with --z\n")

    table([_band_row(band) for band in catalog["bands"]])
    click.echo()
    _print_band_notes(catalog["bands"])
    labels = {"extras": "Further features", "keep": "Copied to the output", "unused": "Not used"}
    for key, label in labels.items():
        if catalog[key]:
            names = (re.sub(r"\[\d+\]$", "[]", name) for name in catalog[key])  # a vector, once
            click.echo(f"{label}: {', '.join(dict.fromkeys(names))}")


def _count_redshifts(z: Mapping[str, Any]) -> str:
    usable = f"{z['usable']:,} usable"
    if z["usable"]:
        usable += f", from {z['min']:.3f} to {z['max']:.3f}"
    markers = "".join(f", the marker {marker['value']:g}" for marker in z.get("markers", ()))
    unusable = f"{z['unusable']:,} unusable (0 or less, 20 or more{markers})"
    return f"{usable}; {unusable}; {z['absent']:,} empty"


def _band_row(band: Mapping[str, Any]) -> dict[str, Any]:
    states = {name.replace("_", " ").capitalize(): count for name, count in band["states"].items()}
    return {
        "Band": band["name"],
        "Columns": ", ".join(filter(None, [band["value"], band["error"]])),
        "Unit": f"{band['unit']} ({band['unit_from']})",
        "Median AB": band["median_magnitude"],
        **states,
        "Bad errors": band["bad_errors"],
    }


def _print_band_notes(bands: Sequence[Mapping[str, Any]]) -> None:
    any_corrected = any(band["extinction"] for band in bands)
    if not any_corrected:
        click.echo("Galactic extinction: no correction is made")
    for band in bands:
        notes = list(band["notes"])
        if any_corrected:
            notes.append(f"extinction {band['extinction'] or 'not corrected'}")
        if band["filter"]:
            notes.append(f"filter {band['filter']}")
        if notes:
            click.echo(f"{band['name']}: {'; '.join(notes)}")
    for band in bands:
        for marker in band["markers"]:
            click.echo(
                f"{band['value']}: {marker['count']:,} of {marker['value']}, "
                f"taken as {marker['taken_as']}"
            )
