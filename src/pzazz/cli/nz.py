"""The command for redshift distributions."""

from pathlib import Path
from typing import Any

import click

from pzazz.cli import options, printing


@click.command("nz")
@click.argument("train")
@click.argument("target", required=False)
@click.option("-o", "--output", required=True, metavar="DIR", help="Where to write.")
@click.option(
    "--bins",
    type=click.UNPROCESSED,
    metavar="N|Z,Z,...",
    help="Bins of equal weight, or edges.  [default: 5]",
)
@click.option("--bin-by", metavar="COLUMN", help="Bin by this, in place of z_phot.")
@click.option("--target-weight", metavar="COLUMN", help="The target's weights, such as for shear.")
@click.option(
    "--select",
    multiple=True,
    metavar="CONDITION",
    help="Use only such sources, in the target and the spectra alike; repeat it.",
)
@click.option("--gold", is_flag=True, help="Drop the sources that the spectra do not cover.")
@click.option("--model", metavar="MODEL", help="A saved model, which TRAIN's spectra then check.")
@click.option(
    "--zero-point-error",
    type=float,
    metavar="MAG",
    help="In each band.  [default: 0.003, or 0.02 with offsets or without spectra]",
)
@click.option(
    "--wrong-spectra",
    type=float,
    default=0.002,
    metavar="SHARE",
    help="That may be wrong.  [default: 0.002]",
)
@options.reading
@options.method
@options.fitting
@options.spreading
def nz_command(train: str, target: str | None, output: str, **chosen: Any) -> None:
    """Estimate n(z) in tomographic bins, with an error budget.

    TRAIN is a file of spectra or a saved model. Without either, give the target alone. Writes
    bins.csv, realizations.hdf5, nz.sacc.fits, sources.fits, report.html and more.
    """
    from pzazz.workflows.nz.command import nz
    from pzazz.workflows.nz.outputs import Folder

    options.check_outputs(Folder(Path(output)).paths, [])
    printing.tomography(nz(train if target else None, target or train, output, **chosen))
    click.echo(f"Wrote {Path(output) / 'bins.csv'}. Start with {Path(output) / 'report.html'}.")
