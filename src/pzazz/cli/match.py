"""The command that cross-matches catalogues."""

import json
from pathlib import Path
from typing import Any

import click

from pzazz.cli import options, printing


def _per_catalog(name: str, value: str, text: str) -> Any:
    """An option for all catalogues or, after NAME=, for one."""
    return click.option(f"--{name}", multiple=True, metavar=f"[NAME=]{value}", help=text)


@click.command("match")
@click.argument("catalogs", nargs=-1, required=True, metavar="FIRST OTHER [OTHER ...]")
@options.table_output("TABLE")
@click.option(
    "--all",
    "all_candidates",
    is_flag=True,
    help="A row for every candidate, not one for each source.",
)
@click.option(
    "--min-probability", type=float, default=0.68, metavar="P", help="For a match.  [default: 0.68]"
)
@click.option(
    "--partial",
    is_flag=True,
    help="Where a tuple is in doubt, keep those of its members that are not.",
)
@click.option(
    "--shared", is_flag=True, help="Let sources share a counterpart, as repeated detections do."
)
@click.option(
    "--names",
    metavar="A,B,...",
    help="The catalogues' names and prefixes.  [default: the files' stems]",
)
@_per_catalog("id", "COLUMN", "The identifier.  [default: id, or the row number]")
@_per_catalog("ra", "COLUMN", "In degrees.  [default: ra]")
@_per_catalog("dec", "COLUMN", "In degrees.  [default: dec]")
@_per_catalog(
    "error",
    "ERROR",
    "Columns or numbers, in arcseconds: RADIUS, or RA_ERROR,DEC_ERROR, or MAJOR,MINOR,ANGLE "
    "with the angle in degrees east of north.  [default: pos_err]",
)
@_per_catalog(
    "error-kind",
    "KIND",
    "sigma on each axis (the default), radial (both in quadrature), r68, r90, r95 or r99.",
)
@_per_catalog("systematic", "ARCSEC", "A sigma to add in quadrature.")
@_per_catalog("missing-error", "ARCSEC", "The sigma of sources whose error is missing or zero.")
@_per_catalog("area", "DEG2", "The catalogue's sky area.  [default: from the data]")
@_per_catalog("moc", "FILE", "Or its footprint, as a MOC.")
@click.option(
    "--magnitude",
    multiple=True,
    metavar="NAME=COLUMN",
    help="Learn a prior on this column; repeat it.",
)
@_per_catalog(
    "keep",
    "PATTERN",
    "Copy only such columns, beside ids, positions and photometry.  [default: all]",
)
@_per_catalog("preset", "SURVEY", "Its conventions, for the reading config.")
@_per_catalog("photometry", "PATTERN", "The kind of photometry, likewise.")
@_per_catalog("unit", "UNIT", "The photometry's unit, likewise.")
@click.option(
    "--write-config",
    metavar="FILE.toml",
    help="The reading config.  [default: the output, ending in .toml]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@options.running
def match_command(
    catalogs: tuple[str, ...],
    output: str,
    names: str | None,
    write_config: str | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Cross-match two to five catalogues by position.

    Finds the counterparts of FIRST's sources, such as an X-ray list's. Options with [NAME=] apply
    to all catalogues, or to the one whose file has that stem, as in --error xray=RADEC_ERR
    --error optical=0.1.
    """
    from pzazz.io.tables.dispatch import check_table_ending
    from pzazz.workflows.match.command import match

    check_table_ending(output)
    config = write_config or str(Path(output).with_suffix(".toml"))
    moc_files = [moc.rpartition("=")[2] for moc in chosen["moc"]]
    options.check_outputs([output, config], [*catalogs, *moc_files])
    listed_names = names.replace(" ", "").split(",") if names else None
    matches = match(*catalogs, names=listed_names, **chosen)
    matches.write(output, config)
    if as_json:
        click.echo(json.dumps(matches.summary, indent=1))
        return
    _print_summary(matches.summary)

    bands = ", ".join(band.name for band in matches.reading.bands)
    if bands:
        outcome = f"reads the bands {bands}"
    else:
        outcome = "has no bands: none was recognised, so give --photometry or --preset"
    click.echo(f"Wrote {output}, and {config} for --config, which {outcome}.")
    if matches.reading.z:
        click.echo(f"Its redshift is {matches.reading.z}.")
    else:
        click.echo("It names no redshift. To train on this table, give run or fit --z.")


def _print_summary(summary: dict[str, Any]) -> None:
    printing.table([_catalog_row(catalog) for catalog in summary["catalogs"]])
    click.echo(
        f"\nMatched {summary['matched']:,} of {summary['sources']:,} sources. "
        f"Expect {summary['expected_false']:,.1f} false matches, "
        f"{summary['expected_spurious']:,.1f} of them of sources that have no counterpart.\n"
        f"Displaced positions match {summary['displaced_rate']:.1%} of the time, "
        f"which puts the latter at {summary['displaced_spurious']:,.1f}."
    )


def _catalog_row(catalog: dict[str, Any]) -> dict[str, Any]:
    scatter = catalog["scatter"]
    return {
        "Catalogue": catalog["name"],
        "Sources": catalog["sources"],
        "Per deg2": round(catalog["density"]),
        "Covers (%)": round(100 * catalog["covered"], 1),
        "Has a counterpart (%)": round(100 * catalog["matched_fraction"], 1),
        "Matched": catalog["matched"],
        "Offsets / errors": None if scatter is None else round(scatter, 2),
    }
