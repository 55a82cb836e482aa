"""The command that lists filter curves."""

import json

import click

from pzazz.cli import printing
from pzazz.core.errors import require


@click.command()
@click.argument("words", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def filters(words: tuple[str, ...], as_json: bool) -> None:
    """List the filter curves that --filter knows by name.

    With WORDS, only those whose names hold them all, as in `pzazz filters vista ks`. Wavelengths
    are in angstroms.
    """
    from pzazz.sed.filters import load_filter, search_filters

    curves = {name: load_filter(name) for name in search_filters(" ".join(words).split())}
    rows = [
        {"name": name, "pivot": round(curve.pivot), "width": round(curve.width)}
        for name, curve in curves.items()
    ]
    if as_json:
        click.echo(json.dumps(rows, indent=1))
        return
    require(
        rows,
        f"no filter's name holds {' and '.join(map(repr, words))}. "
        "Try fewer words, or none to list them all.",
    )
    printing.table(
        [
            {"Name": row["name"], "Pivot (angstroms)": row["pivot"], "Width": row["width"]}
            for row in rows
        ]
    )
