"""The default method's speed beside FlexZBoost's, and a fit to 10^6 sources."""

import argparse
import tempfile
from pathlib import Path

from common import PZAZZ, files, rail, repeated, rows_per_second, show, timed


def speed():
    rows = []
    for name in ("deep2", "sdss_qso", "s82x"):
        train, test = files(name)
        with tempfile.TemporaryDirectory() as folder:
            run = timed(*PZAZZ, "run", train, test, "-o", folder, "--quiet").seconds
            rate = rows_per_second(f"{folder}/model.pzazz", repeated(test, 10**6, folder), 10**6)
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
parser.add_argument("parts", nargs="*", default=["speed", "large"])
for part in parser.parse_args().parts:
    globals()[part]()
