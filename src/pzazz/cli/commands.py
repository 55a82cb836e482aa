"""The commands."""

import json
import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from pzazz import __version__
from pzazz.cli import options, printing
from pzazz.cli.combine import combine
from pzazz.cli.filters import filters
from pzazz.cli.match import match_command
from pzazz.cli.nz import nz_command
from pzazz.core.errors import InputError, require


class _Commands(click.Group):
    """Prints the log and input errors plainly, and lists the commands in their given order."""

    def invoke(self, context: click.Context) -> Any:
        log = logging.getLogger("pzazz")
        handler = printing.StandardError()
        log.addHandler(handler)
        try:
            return super().invoke(context)
        except InputError as error:
            click.echo(f"Error: {error}", err=True)
            context.exit(2)
        finally:
            log.removeHandler(handler)

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="pzazz")
def cli() -> None:
    """Photometric redshift PDFs that can be trusted, and flags for those that cannot.

    Start with `pzazz demo`, or with `pzazz run SPECTRA TARGET -o DIR` on your own catalogues.
    """


@cli.command("demo")
@click.option(
    "-o",
    "--output",
    default="pzazz-demo",
    metavar="DIR",
    help="Where to write.  [default: pzazz-demo]",
)
@click.option("--xray", is_flag=True, help="The second example: the analysis of X-ray AGN.")
@options.method
@options.setting
@options.effort
@options.seeding
@options.figures
@options.spreading
def demo_command(output: str, xray: bool, **chosen: Any) -> None:
    """Simulate a survey, and run on it."""
    from pzazz import simulation
    from pzazz.workflows.run import run

    example: dict[str, Any] = {}
    if xray:
        what = "two fields of X-ray AGN"
        catalogs = simulation.simulate_agn(800, 600, seed=chosen["seed"])
        method = "xray-tpz" if chosen["method"] == "auto" else chosen["method"]
        example = {"split_by": "morphology", "xray_flux": "xray_flux", "method": method}
    else:
        what = "a bright spectroscopic sample and a deeper target"
        catalogs = simulation.simulate(6000, 10_000, seed=chosen["seed"])
    train, target = _write_simulation(output, catalogs, "simulated-{}.fits")
    typed = "".join(f" --{key.replace('_', '-')} {value}" for key, value in example.items())
    click.echo(f"Simulated {what}.\n$ pzazz run {train} {target} -o {output}{typed}")
    printing.run(run(train, target, output, **(chosen | example)), output)


@cli.command("run")
@click.argument("train")
@click.argument("target", required=False)
@click.option("-o", "--output", required=True, metavar="DIR", help="Where to write.")
@options.reading
@options.method
@options.fitting
@options.contours
@options.distilling
@options.properties
@options.xray
@click.option("--compare-with", metavar="COLUMN", help="Another code's redshifts, to compare with.")
@options.pdf_storage
@options.figures
@options.spreading
def run_command(train: str, target: str | None, output: str, **chosen: Any) -> None:
    """Fit, validate, predict and report.

    TRAIN has spectroscopic redshifts; TARGET needs none, and may be the same file. Writes
    model.pzazz, redshifts.fits, pdfs.hdf5, validation.json and report.html. Without spectra,
    give the target alone.
    """
    from pzazz.workflows.run import run

    if target:
        printing.run(run(train, target, output, **chosen), output)
    else:  # the one file is the target, and there are no spectra
        printing.run(run(None, train, output, **chosen), output)


@cli.command("inspect")
@click.argument("catalog")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--write-config",
    metavar="FILE.toml",
    help="Write the whole reading, to edit and give to --config.",
)
@options.reading
@options.configurable
def inspect_command(catalog: str, as_json: bool, write_config: str | None, **reading: Any) -> None:
    """Show how a catalogue is understood."""
    from pzazz.io.catalogs.configs import write_own_reading
    from pzazz.io.catalogs.reading import Reading
    from pzazz.io.catalogs.source import open_catalog

    options.check_outputs([write_config], [catalog])
    source = open_catalog(catalog, Reading.from_options(**reading))
    description = source.describe()
    if write_config is not None:
        write_own_reading(Path(write_config), source.reading)
    if as_json:
        click.echo(json.dumps(description, indent=1))
    else:
        printing.description(description)
    if source.assumed_bands:
        from pzazz.workflows.assumed_units import unit_doubt

        if doubt := unit_doubt(source):
            logging.getLogger("pzazz").warning(doubt)


@cli.command("fit")
@click.argument("train")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@click.option(
    "--target",
    metavar="CATALOG",
    help="The catalogue to be predicted, for methods that adapt to it.",
)
@options.reading
@options.method
@options.fitting
@options.contours
@options.distilling
@options.spreading
def fit_command(train: str, output: str, target: str | None, **chosen: Any) -> None:
    """Fit a model to sources with spectroscopic redshifts."""
    from pzazz.workflows.fit import fit

    options.check_outputs([output], _fit_inputs([train, target], chosen))
    model = fit(train, target, **chosen)
    model.save(output)
    click.echo(f"Wrote {output}: {model.method_name} on {model.facts['Training set']}.")


@cli.command("predict")
@click.argument("model")
@click.argument("catalog")
@options.table_output("ESTIMATES", " Without an ending, a folder of Parquet partitions.")
@click.option(
    "--pdfs",
    metavar="FILE.hdf5",
    help="Also write the PDFs, as a qp file; or beside a folder, a folder.",
)
@options.pdf_storage
@click.option(
    "--partition-rows", type=int, metavar="N", help="Rows in a partition.  [default: 65536]"
)
@options.own_zero_points
@options.naming
@options.keeping
@options.matching
@options.properties
@options.xray
@options.spreading
def predict_command(model: str, catalog: str, output: str, pdfs: str | None, **chosen: Any) -> None:
    """Estimate a catalogue's redshifts with a saved model.

    A job with workers, or into a folder, goes on where it stopped if you give the same command
    again.
    """
    from pzazz.io.predictions import names_folder
    from pzazz.workflows.predict.command import predict

    options.check_outputs([path for path in (output, pdfs) if not names_folder(path)], [])
    printing.tally(predict(model, catalog, output, pdfs, **chosen))
    printing.written(output, pdfs)


@cli.command("plot")
@click.argument("model")
@click.argument("catalog")
@click.option(
    "--ids",
    multiple=True,
    metavar="A,B,...",
    help="The sources to draw.  [default: all, up to 1,000]",
)
@click.option("--ids-from", metavar="TABLE", help="Or those in the column id of this table.")
@click.option(
    "-o", "--output", required=True, metavar="FILE.pdf|FILE.png", help="A PDF has a page a source."
)
@options.own_zero_points
@options.naming
@options.matching
@options.running
def plot_command(
    model: str, catalog: str, ids: tuple[str, ...], output: str, **chosen: Any
) -> None:
    """Draw sources' fluxes, fitted spectra and PDFs."""
    from pzazz.workflows.plot import plot

    options.check_outputs([output], [])
    plot(model, catalog, ",".join(ids) if ids else None, output, **chosen)
    printing.written(output, None)


@cli.command("evaluate")
@click.argument("estimates")
@click.option(
    "--truth", required=True, metavar="CATALOG", help="The catalogue with the true redshifts."
)
@click.option(
    "--pdfs", metavar="FILE.hdf5", help="The estimates' PDFs, for the scores that need them."
)
@click.option(
    "--json", "as_json", is_flag=True, help="Print JSON, with the scores by redshift and so on."
)
@click.option("--report", metavar="FILE.html", help="Also write a report.")
@click.option("--stars", metavar="CONDITION", help="What marks a star in the truth, as in type==6.")
@options.joining
@options.naming
@options.figures
@options.running
def evaluate_command(
    estimates: str,
    truth: str,
    pdfs: str | None,
    as_json: bool,
    report: str | None,
    figures: str | None,
    **reading: Any,
) -> None:
    """Score estimates against true redshifts."""
    from pzazz.metrics import scorecard
    from pzazz.workflows.evaluate import evaluate

    require(report or not figures, "--figures writes the figures of --report. Give that too.")
    options.check_outputs([report], [estimates, truth, pdfs])
    outcomes = evaluate(estimates, truth, pdfs, **reading)
    if report is not None:
        from pzazz.report import provenance_section, scores_section
        from pzazz.report.export import write_report

        paths = {"Estimates": estimates, "Truth": truth, "PDFs": pdfs}
        facts = {key: Path(path).name for key, path in paths.items() if path}
        facts["pzazz"] = __version__
        sections = [scores_section("Scores", "", outcomes), provenance_section(facts)]
        with ExitStack() as outputs:
            write_report(report, "Photometric redshift scores", sections, figures, outputs)
    card = scorecard(outcomes)
    if as_json:
        click.echo(json.dumps(card, indent=1))
    else:
        printing.scores({"Value": card})


@cli.command("compare")
@click.argument("train")
@click.argument("test", required=False)
@click.option(
    "--methods",
    required=True,
    type=click.UNPROCESSED,
    metavar="A,B,...",
    help="Each may add :KEY=VALUE for a setting, or for bands (g+r+i), rows, "
    "subset (mag_i<22), extra or split-by.",
)
@click.option("-o", "--output", required=True, metavar="DIR", help="Where to write.")
@click.option(
    "--best",
    is_flag=True,
    help="Also score each method's 70% of sources with the smallest uncertainty.",
)
@options.reading
@options.fitting
@options.figures
@options.spreading
def compare_command(train: str, test: str | None, output: str, **chosen: Any) -> None:
    """Score several methods on the same sources.

    They are scored on TEST or, without it, by cross-validation. Writes comparison.csv,
    comparison.json and report.html.
    """
    from pzazz.report.comparison import comparison_rows
    from pzazz.workflows.compare import compare

    summary = compare(train, test, output=output, **chosen)
    printing.table(comparison_rows(summary))
    click.echo(f"Wrote {Path(output) / 'comparison.csv'}, comparison.json and report.html.")


@cli.command("simulate")
@click.option(
    "-o", "--output", required=True, metavar="DIR", help="Where to write train and target."
)
@click.option(
    "--train-size", type=click.IntRange(0), default=29_663, metavar="N", show_default=True
)
@click.option(
    "--target-size", type=click.IntRange(0), default=24_534, metavar="N", show_default=True
)
@click.option(
    "--format", "ending", type=click.Choice(["parquet", "fits", "csv", "hdf5"]), default="parquet"
)
@click.option("--fluxes", is_flag=True, help="Write fluxes in microjansky, not magnitudes.")
@click.option(
    "--agn", is_flag=True, help="X-ray AGN in the bands of Mountrichas et al. 2017, not galaxies."
)
@click.option("--no-shift", is_flag=True, help="Draw the target like the training set.")
@options.seeding
@options.running
def simulate_command(
    output: str,
    train_size: int,
    target_size: int,
    ending: str,
    fluxes: bool,
    no_shift: bool,
    agn: bool,
    seed: int,
) -> None:
    """Simulate a spectroscopic sample and a deeper target."""
    from pzazz import simulation

    require(not (agn and no_shift), "--no-shift is for galaxies. Leave it out with --agn.")
    if agn:
        catalogs = simulation.simulate_agn(train_size, target_size, seed=seed)
    else:
        catalogs = simulation.simulate(train_size, target_size, seed=seed, shift=not no_shift)
    paths = _write_simulation(output, catalogs, f"{{}}.{ending}", fluxes)
    click.echo(
        f"Wrote {train_size:,} simulated sources to {paths[0]} and {target_size:,} to {paths[1]}."
    )


cli.add_command(nz_command)
cli.add_command(match_command)
cli.add_command(combine)
cli.add_command(filters)


def _fit_inputs(catalogs: list[Any], chosen: dict[str, Any]) -> list[Any]:
    from pzazz.workflows.inputs import fit_input_files
    from pzazz.workflows.options import FIT_KEYWORDS, FitOptions, given_keywords

    fit_options = FitOptions.from_keywords(given_keywords(chosen, FIT_KEYWORDS))
    return fit_input_files(catalogs, fit_options)


def _write_simulation(folder: str, catalogs: Any, pattern: str, fluxes: bool = False) -> list[Path]:
    from pzazz.io.atomic import replacing_own
    from pzazz.io.tables.dispatch import write_table
    from pzazz.simulation import as_columns

    paths = [Path(folder) / pattern.format(name) for name in ("train", "target")]
    with replacing_own(paths, Path(folder) / ".simulated.sha256") as temporaries:
        for path, catalog in zip(temporaries, catalogs, strict=True):
            write_table(path, as_columns(catalog, fluxes))
    return paths
