"""GPz's speed beside RAIL's, its memory, and its scores beside a published GPz++ run.

One core each.
"""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from astropy.table import Table
from common import DATA, PZAZZ, files, rail, scored, scorer, show, timed

import pzazz
from pzazz.core.binning import binned

SELF = (sys.executable, Path(__file__).resolve())


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def complete_rows():
    """15,000 to learn from, and 3,750 to validate."""
    train = pzazz.simulate(25_000, 0)[0]
    return train[np.isfinite(train.magnitude).all(1)][:18_750]


def iteration(basis):
    """Line search and validation included: the time from the first iteration to the 21st."""
    train = complete_rows()
    fits = [partial(pzazz.GPz(basis=int(basis), iterations=n).fit, train) for n in (0, 1, 21)]
    _, short, long = map(seconds, fits)
    return (long - short) / 20


def whole_fit(name):
    fit = pzazz.fit  # the imports are not timed, here or for the peer
    return seconds(lambda: fit(files(name)[0], method="gpz"))


def noisy_prediction():
    train, target = pzazz.simulate(8000, 20_000)
    model = pzazz.fit(
        train, method="gpz", basis=100, covariance="VC", input_noise=True, iterations=10
    )
    target = target.hiding(np.arange(10) == 0)
    return len(target) / seconds(lambda: model.predict(target))


def candels():
    folder = DATA / "raw/candels_cosmos_gpzpype"
    train, test = (
        Table.read(folder / f"candels_cosmos_{part}.txt", format="ascii")
        for part in ("train", "test")
    )
    bands = [f"{band}=lupt_{band},lupterr_{band}" for band in ("F606W", "F814W", "F125W", "F160W")]
    same = {
        "basis": 100,
        "covariance": "VD",
        "input_noise": True,
        "joint": False,
        "iterations": 500,
        "patience": 50,
    }
    model = pzazz.fit(train, bands=bands, unit="ab", method="gpz", validation=0.5, **same)
    _, mean, sigma, *_ = np.loadtxt(folder / "candels_cosmos_output.txt").T
    z, edges = np.array(test["z_spec"]), model.grid.edges
    return [
        {"code": "pzazz", **scored(model.predict(test), z)},
        {"code": "GPz++", **scorer.score(z, mean, edges, binned(edges, mean, sigma))},
    ]


def main():
    rows = []

    def compare(job, ours, theirs):
        rows.append({"job": job, "pzazz (s)": ours, "RAIL (s)": theirs, "ratio": theirs / ours})

    with tempfile.TemporaryDirectory() as folder:
        train = complete_rows()
        np.savez(f"{folder}/xy.npz", x=train.magnitude, y=train.z)
        for basis in (100, 500):
            theirs = rail("iteration", f"{folder}/xy.npz", basis)
            print(f"RAIL with {basis} basis functions: {theirs}")
            compare(
                f"iteration, {basis} basis functions",
                timed(*SELF, "iteration", basis).json,
                theirs["seconds"],
            )
        for name in ("dc2", "deep2"):
            compare(
                f"default fit, {name}",
                timed(*SELF, "whole_fit", name).json,
                rail("GPz", *files(name), 100)["fit_seconds"],
            )
        show(rows)
        print(f"Noise and a missing band: {timed(*SELF, 'noisy_prediction').json:,.0f} sources/s")
        timed(*PZAZZ, "simulate", "-o", folder, "--train-size", 10**6, "--target-size", 0)
        settings = ("--method", "gpz", "--set", "basis=500", "--set", "iterations=3")
        large = timed(*PZAZZ, "fit", f"{folder}/train.parquet", "-o", "model", *settings)
        print(
            f"10^6 sources, 500 basis functions, 3 iterations: {large.peak_gb:.2f} GB, "
            f"{large.seconds:.0f} s\n"
        )
    show(candels())


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:]))) if sys.argv[1:] else main()
