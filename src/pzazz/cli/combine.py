"""The command that combines several codes' results."""

from pathlib import Path
from typing import Any

import click

from pzazz.cli import options, printing
from pzazz.core.errors import require


@click.command()
@click.argument("inputs", nargs=-1, required=True, metavar="A B [C ...]")
@options.table_output("ESTIMATES")
@click.option("--pdfs", metavar="FILE.hdf5", help="Also write the PDFs, as a qp file.")
@click.option(
    "--rule",
    type=click.Choice(["hierarchical", "switch"]),
    default="hierarchical",
    help="Pool the PDFs (the default), or take A where it interpolates and B elsewhere.",
)
@click.option(
    "--paper-rule",
    is_flag=True,
    help="Switch on GPz's variances alone, not on the coverage flag too.",
)
@click.option(
    "--truth",
    metavar="CATALOG",
    help="Redshifts to tune and score on. No input may be trained on them.",
)
@click.option("--z", metavar="COLUMN", help="The true redshift.  [default: z_spec]")
@click.option(
    "--id", metavar="COLUMN", help="The identifier, in the truth and in any input that has it."
)
@options.joining
@options.running
def combine(inputs: tuple[str, ...], output: str, pdfs: str | None, **chosen: Any) -> None:
    """Combine the results of several photo-z codes.

    Each input is a pzazz output folder, a qp file, ESTIMATES:PDFS.hdf5, the output of pzazz,
    LePhare, EAZY or GPz++, or any table as FILE:Z,LO,HI or FILE:Z,SIGMA. The result has the first
    input's rows.
    """
    from pzazz import combination
    from pzazz.io.other_codes import named_files
    from pzazz.io.tables.dispatch import check_table_ending
    from pzazz.workflows.predict.streaming import Tally

    check_table_ending(output)
    require(
        pdfs is None or Path(pdfs).suffix.lower() in (".hdf5", ".h5"),
        f"{pdfs}: PDFs need a name ending in .hdf5.",
    )
    options.check_outputs([output, pdfs], [*map(named_files, inputs), chosen["truth"]])
    result = combination.combine(*inputs, **chosen)
    result.write(output, pdfs)
    if result.scores:
        printing.scores(result.scores, printing.HEADLINES)
        click.echo("These scores hold only if no input was trained on the true redshifts.")
    hierarchy = result.hierarchy
    if hierarchy is None:
        switched = result.pdfs.diagnostics["from_templates"].sum()
        click.echo(f"{switched:,} sources were taken from {inputs[1]}.")
    else:
        powers = ", ".join(f"{power:g}" for power in hierarchy.powers)
        if powers:
            how = f"powers {powers}; each source was scored by a tuning without it"
        else:
            how = "give --truth to tune them"
        click.echo(f"beta = {hierarchy.beta:.2f}, f = {hierarchy.useless:g}; {how}.")
    printing.tally(Tally.of(result.pdfs))
    printing.written(output, pdfs)
