"""The options that commands share, and the config file that can give any of them."""

import logging
import os
import sys
import tomllib
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from pathlib import Path
from typing import Any

import click

from pzazz.core.errors import InputError, require, unknown

Command = Callable[..., None]

MAX_CONFIG_BYTES = 2**20
# Options that are given once, but whose value in a config file may be a list or a table.
_STRUCTURED_KEYS = ("method", "methods", "zero-points", "zero_points", "bins")


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _settings(context: click.Context, _: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    """The config file's [set] table, then each KEY=VALUE."""
    from pzazz.core.settings import parse_value

    settings = dict(context.meta.get("set", {}))
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        require(
            equals and key, f"cannot understand --set {pair!r}. Write KEY=VALUE, as in basis=100."
        )
        settings[key] = parse_value(value)
    return settings


def _read_config(context: click.Context, _: click.Parameter, paths: tuple[str, ...]) -> None:
    """Take defaults from a config file, whose keys are the long options of any command.

    Each command takes its own, and the command line wins.
    """
    if not paths:
        return
    path = paths[0]
    try:
        require(len(paths) == 1, "--config takes one file. Put the other's lines in this one.")
        require(
            Path(path).stat().st_size <= MAX_CONFIG_BYTES, "a config file may hold at most 1 MiB."
        )
        config = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        context.default_map = _defaults(config, context)
    except (OSError, ValueError, RecursionError) as error:
        cause = error if isinstance(error, InputError) else f"cannot read it as TOML ({error})."
        raise InputError(f"{path}: {cause}") from error
    context.meta["config"] = path


def _defaults(config: dict[str, Any], context: click.Context) -> dict[str, Any]:
    group = context.find_root().command
    commands = [*getattr(group, "commands", {}).values(), context.command]
    options = {
        option.opts[-1].removeprefix("--"): option
        for command in commands
        for option in command.params
        if isinstance(option, click.Option) and option.expose_value
    }
    defaults = {}
    for key, value in config.items():
        option = options.get(key.replace("_", "-"))
        if option is None:
            raise unknown("key", key, options)
        if key == "set":
            require(isinstance(value, dict), "set must be a table, as in [set] basis = 100.")
            context.meta["set"] = value
        else:
            defaults[str(option.name)] = _as_default(key, value, option)
    return defaults


def _as_default(key: str, value: Any, option: click.Option) -> Any:
    """A config file's value, in the form that the option has on the command line."""
    if not isinstance(value, list | dict):
        value = _as_typed(key, value, option)
        return [value] if option.multiple else value
    if not option.multiple:
        require(key in _STRUCTURED_KEYS, f"{key} takes one value.")
        return value
    if isinstance(value, list):
        return value
    if option.type is click.UNPROCESSED:  # a table such as [band.g], which is parsed later
        return [value]
    return [f"{name}={_with_commas(item)}" for name, item in value.items()]  # unit.W1 = "vega"


def _with_commas(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _as_typed(key: str, value: Any, option: click.Option) -> Any:
    """Converted as the same text would be on the command line, so that 1.7 is no seed."""
    require(
        option.is_flag or not isinstance(value, bool), f"{key} takes a value, not true or false."
    )
    try:
        return option.type.convert(str(value), None, None)
    except click.BadParameter as error:
        raise InputError(f"{key}: {error.message}") from error


_BANDS: dict[str, Any] = {
    "multiple": True,
    "type": click.UNPROCESSED,
    "metavar": "NAME=VALUE[,ERROR]",
}
_PRESETS = ", ".join(
    sorted(path.stem for path in (Path(__file__).parents[1] / "io/catalogs/presets").glob("*.toml"))
)

naming = _together(
    click.option("--z", metavar="COLUMN", help="The spectroscopic redshift.  [default: z_spec]"),
    click.option(
        "--id", metavar="COLUMN", help="The identifier.  [default: id, or the row number]"
    ),
    click.option(
        "--band",
        "bands",
        **_BANDS,
        help="A band and its columns; repeat it.  [default: recognised by name]",
    ),
    click.option(
        "--preset",
        multiple=True,
        metavar="NAME",
        help=f"Conventions to follow; repeat it: {_PRESETS}. "
        "With none, no survey is recognised by its columns.",
    ),
    click.option(
        "--photometry",
        multiple=True,
        metavar="PATTERN",
        help="A kind to read, as 'modelMag_*'; repeat it.",
    ),
    click.option(
        "--fill", **_BANDS, help="Further columns for a band's gaps, as K=KUK,KUK_ERR,offset=0.03."
    ),
    click.option(
        "--extinction",
        multiple=True,
        metavar="HOW",
        help="Galactic: 'A_*', 'transmission:T_*', EBV:g=3.2,r=2.2, done or none.  "
        "[default: as the preset says]",
    ),
    click.option(
        "--unit",
        multiple=True,
        metavar="[BAND,...=]UNIT",
        help="Of the photometry, or of some bands: ab, vega, ujy, njy, nanomaggy, zp:25, "
        "asinh:B, ...; repeat it.",
    ),
)
target_naming = _together(
    click.option("--target-z", metavar="COLUMN", help="As --z, where the target differs."),
    click.option("--target-id", metavar="COLUMN", help="As --id, where the target differs."),
    click.option("--target-band", "target_bands", **_BANDS, help="As --band, likewise."),
    click.option("--target-preset", multiple=True, metavar="NAME", help="As --preset, likewise."),
    click.option(
        "--target-photometry", multiple=True, metavar="PATTERN", help="As --photometry, likewise."
    ),
    click.option("--target-fill", **_BANDS, help="As --fill, likewise."),
    click.option(
        "--target-extinction", multiple=True, metavar="HOW", help="As --extinction, likewise."
    ),
    click.option(
        "--target-unit", multiple=True, metavar="[BAND,...=]UNIT", help="As --unit, likewise."
    ),
)
keeping = click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Copy a column to the output; repeat it."
)
reading = _together(
    naming,
    click.option(
        "--extra", "extras", multiple=True, metavar="COLUMN", help="A further feature; repeat it."
    ),
    click.option("--weight", metavar="COLUMN", help="Each training source's weight."),
    click.option(
        "--where",
        multiple=True,
        metavar="CONDITION",
        help="Use only such training rows, as 'flag>=3'.",
    ),
    keeping,
)
matching = _together(
    click.option(
        "--allow-missing-bands",
        is_flag=True,
        help="Accept a target that lacks some of the model's bands.",
    ),
    click.option(
        "--no-unit-check", is_flag=True, help="Accept a target with other units or zero points."
    ),
)
seeding = click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="The random seed.  [default: 0]"
)
method = click.option(
    "--method",
    type=click.UNPROCESSED,
    default="auto",
    metavar="NAME",
    help="auto (the default), population (the default without spectra), network, gpz, tpz, "
    "xray-tpz, templates, combined, hierarchical, "
    "gpz-gcsl, gpz-weighted-validation, gpz-resample, gpz-divide, gpz-logz, gpz-all or gpz-gomes.",
)
setting = click.option(
    "--set",
    "settings",
    multiple=True,
    callback=_settings,
    metavar="KEY=VALUE",
    help="A method's setting; repeat it.",
)
effort = click.option(
    "--effort", type=click.Choice(["quick", "normal", "thorough"]), help="Trade time for accuracy."
)
fitting = _together(
    target_naming,
    setting,
    click.option(
        "--split-by",
        multiple=True,
        metavar="COLUMN[:THRESHOLD]",
        help="Fit a model for each value of it.",
    ),
    effort,
    click.option(
        "--filter",
        "filters",
        multiple=True,
        metavar="BAND=CURVE|INSTRUMENT",
        help="A band's filter curve, or an instrument such as sdss for all bands; repeat it.",
    ),
    click.option(
        "--zero-points",
        type=click.UNPROCESSED,
        metavar="auto|fit|off|BAND=MAG,...",
        help="What to add to the target's magnitudes.  [default: auto]",
    ),
    click.option(
        "--calibrators", metavar="CATALOG", help="Sources with spectra, measured as the target is."
    ),
    click.option(
        "--stars",
        metavar="CONDITION",
        help="The training file's stars, as in type==6.  [default: z = 0]",
    ),
    click.option(
        "--photo-z",
        metavar="Z,SIGMA|Z,LO,HI|FILE",
        help="Many-band photo-zs, as labels for training rows without a spectrum.",
    ),
    click.option(
        "--zmax",
        type=float,
        metavar="Z",
        help="Where the PDFs end.  [default: well past the training set]",
    ),
    click.option(
        "--group-by", metavar="COLUMN", help="Rows with one value here share a validation fold."
    ),
    seeding,
    matching,
)
contours = click.option(
    "--contours", is_flag=True, help="Say who is inside the training set's 90% colour contours."
)
distilling = click.option(
    "--distil/--no-distil",
    default=None,
    help="Teach a small network the model, for speed.  [default: from 2 million target rows]",
)
figures = click.option(
    "--figures",
    type=click.Choice(["pdf", "png"]),
    help="Also write each figure, and each table as CSV and LaTeX.",
)
joining = click.option(
    "--join",
    type=click.Choice(["auto", "id", "position"]),
    default="auto",
    help="How rows are paired.  [default: by id if the files have one]",
)
xray = _together(
    click.option("--xray-flux", metavar="COLUMN", help="Add X-ray luminosities from this flux."),
    click.option(
        "--xray-unit", metavar="UNIT", help="Of that flux.  [default: the file's, or erg/(s cm2)]"
    ),
    click.option(
        "--photon-index", type=float, metavar="GAMMA", help="For its K-correction.  [default: 1.8]"
    ),
)
properties = _together(
    click.option(
        "--properties", is_flag=True, help="Add absolute magnitudes, rest-frame colours and masses."
    ),
    click.option(
        "--at-redshift", metavar="COLUMN", help="Take them at this redshift, where there is one."
    ),
    click.option(
        "--rest-band",
        "rest_bands",
        multiple=True,
        metavar="NAME=CURVE",
        help="Also the absolute magnitude M_NAME; repeat it.",
    ),
    click.option(
        "--model-fluxes", is_flag=True, help="Also the best spectrum's flux in each band."
    ),
    click.option(
        "--cosmology",
        metavar="NAME|H0,OMEGA_M",
        help="Such as Planck18.  [default: 70,0.3; for X-ray luminosities, Planck18]",
    ),
    click.option(
        "--p-above",
        type=float,
        multiple=True,
        metavar="Z",
        help="Add the probability of a greater redshift; repeat it.",
    ),
)
own_zero_points = click.option(
    "--zero-points",
    type=click.UNPROCESSED,
    metavar="auto|off|BAND=MAG,...",
    help="What to add to the magnitudes.  [default: the model's own]",
)
pdf_storage = _together(
    click.option(
        "--pdf-form",
        type=click.Choice(["hist", "quant"]),
        default="hist",
        help="A density in each bin (the default), or 50 quantiles in 200 bytes.",
    ),
    click.option("--pdf-column", is_flag=True, help="Put the PDFs in a column of the estimates."),
)
_threads = click.option(
    "--threads", type=click.IntRange(1), metavar="N", help="CPU threads.  [default: every core]"
)
_device = click.option(
    "--device", type=click.Choice(["auto", "cpu", "gpu"]), default="auto", help="Where to compute."
)
configurable = click.option(
    "--config",
    metavar="FILE.toml",
    multiple=True,  # so that a second is refused, and does not replace the first
    is_eager=True,
    expose_value=False,
    callback=_read_config,
    help="Read options from a file.",
)


def table_output(metavar: str, more: str = "") -> Callable[[Command], Command]:
    """The option -o, for a table. `more` is added to its help."""
    return click.option(
        "-o",
        "--output",
        required=True,
        metavar=metavar,
        help=f"A .parquet, .fits, .csv, .ecsv, .hdf5 or .vot file.{more}",
    )


def check_outputs(outputs: list[Any], inputs: list[Any]) -> None:
    """Refuse outputs that would replace an input, the config file included."""
    from pzazz.io import atomic

    atomic.check_outputs(outputs, [*inputs, click.get_current_context().meta.get("config")])


def spreading(command: Command) -> Command:
    """Adds the running options and those of workers, which the command passes on."""
    return _together(
        _threads,
        _device,
        click.option(
            "--workers",
            type=click.IntRange(1),
            metavar="N",
            help="Start this many Dask workers here.",
        ),
        click.option(
            "--scheduler", metavar="ADDRESS", help="Or use the workers of this Dask scheduler."
        ),
    )(_quietly(command))


def running(command: Command) -> Command:
    """Adds the running options, and runs the command under them."""

    @_threads
    @_device
    @_quietly
    @wraps(command)
    def run(*, threads: int | None, device: str, **options: Any) -> None:
        from pzazz.core.compute import cluster

        with cluster.running(threads, device):
            command(**options)

    return run


def _quietly(command: Command) -> Command:
    """Adds --quiet and --config, and sets the process up."""

    @click.option(
        "--quiet", "-q", is_flag=True, help="Show only warnings and errors on standard error."
    )
    @configurable
    @wraps(command)
    def run(*, quiet: bool, **options: Any) -> None:
        from pzazz.core.compute.progress import showing_progress

        if options["threads"] is not None:
            # The size of JAX's own pool, which it reads when it starts.
            os.environ["PJRT_NPROC"] = str(options["threads"])
        if options["device"] == "cpu":
            # Otherwise JAX takes memory on a GPU that it will not use.
            os.environ.setdefault("JAX_PLATFORMS", "cpu")
        logging.getLogger("pzazz").setLevel(logging.WARNING if quiet else logging.INFO)
        if "no_unit_check" in options:
            options["check_units"] = not options.pop("no_unit_check")
        shows_progress = not quiet and sys.stderr.isatty()
        with showing_progress() if shows_progress else nullcontext():
            command(**options)

    return run
