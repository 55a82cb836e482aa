"""The command that cross-matches catalogues."""

import json
from pathlib import Path
from typing import Any

import click

from pzazz.cli import options, printing


def _each(name: str, value: str, text: str) -> Any:
    return click.option(f"--{name}", multiple=True, metavar=f"[NAME=]{value}", help=text)


@click.command()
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
@_each("id", "COLUMN", "The identifier.  [default: id, or the row number]")
@_each("ra", "COLUMN", "In degrees.  [default: ra]")
@_each("dec", "COLUMN", "In degrees.  [default: dec]")
@_each(
    "error",
    "ERROR",
    "Columns or numbers, in arcseconds: RADIUS, or RA_ERROR,DEC_ERROR, or MAJOR,MINOR,ANGLE with the angle in degrees "
    "east of north.  [default: pos_err]",
)
@_each(
    "error-kind",
    "KIND",
    "sigma on each axis (the default), radial (both in quadrature), r68, r90, r95 or r99.",
)
@_each("systematic", "ARCSEC", "A sigma to add in quadrature.")
@_each("missing-error", "ARCSEC", "The sigma of sources whose error is missing or zero.")
@_each("area", "DEG2", "The catalogue's sky area.  [default: from the data]")
@_each("moc", "FILE", "Or its footprint, as a MOC.")
@click.option(
    "--magnitude",
    multiple=True,
    metavar="NAME=COLUMN",
    help="Learn a prior on this column; repeat it.",
)
@_each(
    "keep",
    "PATTERN",
    "Copy only such columns, beside ids, positions and photometry.  [default: all]",
)
@_each("preset", "SURVEY", "Its conventions, for the reading config.")
@_each("photometry", "PATTERN", "The kind of photometry, likewise.")
@_each("unit", "UNIT", "The photometry's unit, likewise.")
@click.option(
    "--write-config",
    metavar="FILE.toml",
    help="The reading config.  [default: the output, ending in .toml]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@options.running
def match(
    catalogs: tuple[str, ...],
    output: str,
    names: str | None,
    write_config: str | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Cross-match two to five catalogues by position.

    Finds the counterparts of FIRST's sources, such as an X-ray list's. Options with [NAME=] apply to all catalogues,
    or to the one whose file has that stem, as in --error xray=RADEC_ERR --error optical=0.1.
    """
    from pzazz.io.tables.dispatch import check_table_ending
    from pzazz.workflows.match import command as matching

    check_table_ending(output)
    config = write_config or str(Path(output).with_suffix(".toml"))
    options.check_outputs(
        [output, config], [*catalogs, *(moc.rpartition("=")[2] for moc in chosen["moc"])]
    )
    matches = matching.match(
        *catalogs, names=names.replace(" ", "").split(",") if names else None, **chosen
    )
    matches.write(output, config)
    if as_json:
        click.echo(json.dumps(matches.summary, indent=1))
        return
    _print(matches.summary)
    bands = ", ".join(band.name for band in matches.reading.bands)
    found = (
        f"reads the bands {bands}"
        if bands
        else "has no bands: none was recognised, so give --photometry or --preset"
    )
    click.echo(f"Wrote {output}, and {config} for --config, which {found}.")
    z = matches.reading.z
    click.echo(
        f"Its redshift is {z}."
        if z
        else "It names no redshift. To train on this table, give run or fit --z."
    )


def _print(found: dict[str, Any]) -> None:
    printing.table(
        [
            {
                "Catalogue": one["name"],
                "Sources": one["sources"],
                "Per deg2": round(one["density"]),
                "Covers (%)": round(100 * one["covered"], 1),
                "Has a counterpart (%)": round(100 * one["matched_fraction"], 1),
                "Matched": one["matched"],
                "Offsets / errors": one["scatter"] and round(one["scatter"], 2),
            }
            for one in found["catalogs"]
        ]
    )
    click.echo(
        f"\nMatched {found['matched']:,} of {found['sources']:,} sources. Expect {found['expected_false']:,.1f} false "
        f"matches, {found['expected_spurious']:,.1f} of them of sources that have no counterpart.\nDisplaced positions "
        f"match {found['displaced_rate']:.1%} of the time, which puts the latter at {found['displaced_spurious']:,.1f}."
    )
