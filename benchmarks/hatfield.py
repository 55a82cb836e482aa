"""The experiment of Hatfield et al. 2020, and the speed of its methods.

It is run on three real shifts, and on a simulation of its size.
"""

import argparse
import tempfile

import numpy as np
from common import PZAZZ, SHIFTED, files, show, timed

import pzazz

METHODS = "gpz,gpz-gcsl,gpz-weighted-validation,gpz-resample,gpz-divide,gpz-logz,gpz-all"


def experiment(sets):
    for name in sets:
        catalogs = pzazz.simulate() if name == "simulated" else files(name)
        found = pzazz.compare(*catalogs, methods=METHODS, best=True, zero_points="off")
        rows = []
        for row in found["table"]:
            if "best" not in row["method"] or "all" in row["method"]:
                far = [
                    part
                    for part in found["curves"][row["method"]]["by_z_spec"]
                    if part["low"] > 1.4
                ]
                bias = np.average(
                    [part["bias"] for part in far], weights=[part["n"] for part in far]
                )
                kept = (
                    "method",
                    "nmad",
                    "outliers",
                    "rmse",
                    "bias",
                    "nll",
                    "pit_ks",
                    "tomo",
                    "fit_seconds",
                    "predict_seconds",
                )
                rows.append({key: row[key] for key in kept} | {"bias at high z": bias})
        print(name)
        show(rows)


def divide():
    """Whole commands on one core, with the paper's iterations and patience."""
    with tempfile.TemporaryDirectory() as folder:
        timed(*PZAZZ, "simulate", "-o", folder)
        fit = (
            *PZAZZ,
            "fit",
            f"{folder}/train.parquet",
            "--target",
            f"{folder}/target.parquet",
            "-o",
            "model",
        )
        fit += ("--set", "basis=500", "--set", "iterations=500", "--set", "patience=50")
        one = timed(*fit, "--method", "gpz").seconds
        ten = timed(*fit, "--method", "gpz-divide", "--set", "components=10").seconds
    show([{"one GPz (s)": one, "ten regions (s)": ten, "ratio": one / ten}])


def no_shift():
    rows = []
    for name in ("deep2", "dc2", "sdss_qso"):
        train, test = map(pzazz.read_catalog, files(name))
        weights = pzazz.DensityRatio().measure(train, test, np.random.default_rng(0)).weights
        plain, weighted = pzazz.compare(train, test, methods="gpz,gpz-gcsl")["table"]
        low, high = np.percentile(weights, [5, 95])
        rows.append(
            {
                "set": name,
                "weights, 5%": low,
                "95%": high,
                "nll, gpz": plain["nll"],
                "nll, gpz-gcsl": weighted["nll"],
            }
        )
    show(rows)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=[*SHIFTED, "simulated", "divide", "no_shift"])
for part in parser.parse_args().parts:
    {"divide": divide, "no_shift": no_shift}.get(part, lambda part=part: experiment([part]))()
