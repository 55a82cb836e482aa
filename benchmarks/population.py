"""The method `population`, with no spectra: its scores, its speed, and the cost of adapting."""

import argparse
import logging
import tempfile
import time
from dataclasses import replace

from battery import scores, summarise
from common import PZAZZ, files, repeated, rows_per_second, show, timed
from filters import FILTERS
from shifts import CURVES, HALVES, target_cuts

import pzazz

SETS = ("deep2", "cosmos_xmm", "jwst", "jades", "sdss_mgs", "sdss_qso", "s82x", "spiders", "dc2")


def fitted(target, curves, **settings):
    photometry = target.without_redshifts()
    return pzazz.fit(None, photometry, filters=curves, threads=1, **settings)


def accuracy(options):
    rows = []
    for name in SETS:
        target = pzazz.read_catalog(files(name)[1])
        start = time.process_time()
        model = fitted(target, FILTERS.get(name))
        seconds = time.process_time() - start
        found = scores(model, target)
        keys = "nmad", "outliers", "nll", "coverage", "tails", "tomo"
        rows.append({"set": name, **{key: found[key] for key in keys}, "fit (s)": seconds})
    show(rows)


def speed(options):
    """Whole commands, on one core."""
    test = files("deep2")[1]
    curves = [f"--filter={band}={curve}" for band, curve in FILTERS["deep2"].items()]
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/model.pzazz"
        fit = timed(*PZAZZ, "fit", test, "--method=population", "-o", model, "--quiet", *curves)
        rate = rows_per_second(model, repeated(test, 300_000, folder), 300_000)
    print(f"Six bands: {fit.seconds:.1f} s to adapt, and {rate:,.0f} rows/s file to file.")


def cuts(options):
    """The battery's cuts of a target, with and without adapting."""
    shifts = [s for survey in HALVES[options.half] if survey in CURVES for s in target_cuts(survey)]
    rows = []
    for shift in shifts[:: options.stride]:
        target, curves = replace(shift.target, columns={}), CURVES[shift.survey]
        plain = scores(fitted(target, curves, adapt=False), target)["nll"]
        adapted = scores(fitted(target, curves), target)["nll"]
        rows.append({"shift": str(shift), "NLL": adapted, "NLL lost": adapted - plain})
    summarise("Adapting against not adapting", rows, lambda row: row["NLL lost"], len(rows))
    print(f"{sum(row['NLL lost'] > 0.03 for row in rows)} of {len(rows)} lose over 0.03.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["accuracy", "speed", "cuts"])
    parser.add_argument("--half", choices=list(HALVES), default="design")
    parser.add_argument("--stride", type=int, default=1, help="take every so many cuts")
    options = parser.parse_args()
    logging.getLogger("pzazz").setLevel(logging.ERROR)
    for part in options.parts:
        globals()[part](options)
