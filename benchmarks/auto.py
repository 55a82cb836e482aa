"""The default method's speed beside FlexZBoost's, and its fits to few, other and 10^6 spectra."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from battery import scores
from common import PZAZZ, files, rail, repeated, rows_per_second, show, timed
from filters import FILTERS
from shifts import population_cuts

import pzazz

ROWS = 200_000


def speed():
    rows = []
    for name in ("deep2", "sdss_qso", "s82x"):
        train, test = files(name)
        with tempfile.TemporaryDirectory() as folder:
            run = timed(*PZAZZ, "run", train, test, "-o", folder, "--quiet").seconds
            rate = rows_per_second(f"{folder}/model.pzazz", repeated(test, ROWS, folder), ROWS)
        peer = rail("FlexZBoost", train, test, 5000)
        fits = {
            "whole run (s)": run,
            "its fit (s)": peer["fit_seconds"],
            "fit ratio": peer["fit_seconds"] / run,
        }
        rates = {
            "rows/s": round(rate),
            "its rows/s": peer["rows_per_second"],
            "ratio": rate / peer["rows_per_second"],
        }
        rows.append({"set": name} | fits | rates)
    show(rows)


def spectra():
    """What each number of deep2's spectra adds, with its curves."""
    train, test = (pzazz.read_catalog(path) for path in files("deep2"))
    rows = []
    for count in 30, 100, 300, 1000:
        sample = train.sample(count, np.random.default_rng(0))
        model = pzazz.fit(sample, test.without_redshifts(), filters=FILTERS["deep2"])
        rows.append({"spectra": count} | scores(model, test))
    show(rows)


def rosat():
    """From quasars that ROSAT did not see, to those that it did."""
    shift = next(shift for shift in population_cuts("quasars") if shift.kind == "type")
    model = pzazz.fit(shift.train, shift.target.without_redshifts(), filters=FILTERS["sdss_qso"])
    show([scores(model, shift.target)])


def large():
    """With short training, to show the memory and the model's size."""
    with tempfile.TemporaryDirectory() as folder:
        timed(
            *PZAZZ,
            "simulate",
            "-o",
            folder,
            "--train-size",
            10**6,
            "--target-size",
            20_000,
            "--no-shift",
        )
        run = timed(
            *PZAZZ,
            "run",
            f"{folder}/train.parquet",
            f"{folder}/target.parquet",
            "-o",
            folder,
            "--set",
            "steps=1000",
            cores=2,
        )
        size = (Path(folder) / "model.pzazz").stat().st_size / 1e6
    print(
        f"10^6 simulated spectra: {run.seconds:.0f} s on two cores, {run.peak_gb:.1f} GB, "
        f"a model of {size:.0f} MB"
    )
    print(run.output)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=["speed", "spectra", "rosat", "large"])
for part in parser.parse_args().parts:
    globals()[part]()
