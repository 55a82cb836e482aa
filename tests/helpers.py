"""Small catalogues whose p(z | x) is known, and a way to call the command line."""

import re
import shlex
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from pzazz.cli.commands import cli
from pzazz.core.catalog import Catalog

ROOT = Path(__file__).parents[1]
BANDS = ("u", "g", "r", "i")
SCATTER = 0.05


def relation(n, seed=0, *, error=0.002, gaps=0.0, brightness=21.0, **others):
    """Sources with z = 0.9 + 0.25 (g - r) + 0.2 tanh(u - g) + Gaussian noise of SCATTER."""
    rng = np.random.default_rng(seed)
    colors = rng.normal(0, 0.5, (n, 3))
    z = 0.9 + 0.25 * colors[:, 1] + 0.2 * np.tanh(colors[:, 0]) + rng.normal(0, SCATTER, n)
    magnitude = rng.normal(brightness, 0.7, (n, 1)) + np.column_stack(
        [colors[:, ::-1].cumsum(1)[:, ::-1], np.zeros(n)]
    )
    magnitude += rng.normal(0, error, (n, 4))
    magnitude[rng.random(n) < gaps, 0] = np.nan
    return Catalog.from_magnitudes(BANDS, magnitude, np.full((n, 4), error), z=z, **others)


def covered(pdfs, z, level=68):
    """The share of the redshifts `z` that lie inside their central interval."""
    estimates = pdfs.estimates
    return np.mean((estimates[f"z_lo{level}"] < z) & (z < estimates[f"z_hi{level}"]))


def pzazz_cli(*arguments, status=0):
    result = CliRunner().invoke(
        cli, [str(argument) for argument in arguments], catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result


def follow(text):
    """Run each pzazz command and Python block, and return how many there were."""
    count = 0
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.S):
        if language == "python":
            exec(block, {})
            count += 1
            continue
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith("pzazz "):
                pzazz_cli(*shlex.split(line, comments=True)[1:])
                count += 1
    return count


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")
