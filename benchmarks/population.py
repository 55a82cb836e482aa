"""The method `population`, with no spectra: its scores, its speed, and the cost of adapting."""

import argparse
import csv
import logging
import tempfile
import time
from dataclasses import replace

import pandas as pd
from battery import scores, summarise
from common import DATA, PZAZZ, files, repeated, rows_per_second, show, timed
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
    with (DATA / "filters.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["set"] == "zfourge_cosmos"]
    many = {
        row["band"]: DATA / row["curve"] if "/" in row["curve"] else row["curve"] for row in rows
    }
    with tempfile.TemporaryDirectory() as folder:
        model, thirty = f"{folder}/model.pzazz", f"{folder}/thirty.parquet"
        survey = DATA / "surveys/zfourge_cosmos.parquet"
        many = {band: many[band] for band in pzazz.read_catalog(survey).bands[:30]}
        columns = [f"{kind}_{band}" for band in many for kind in ("flux", "fluxerr")]
        pd.read_parquet(survey, columns=columns).to_parquet(thirty)
        for path, curves, count in (
            (files("deep2")[1], FILTERS["deep2"], 300_000),
            (thirty, many, 100_000),
        ):
            given = [f"--filter={band}={curve}" for band, curve in curves.items()]
            fit = timed(*PZAZZ, "fit", path, "--method=population", "-o", model, "--quiet", *given)
            rate = rows_per_second(model, repeated(path, count, folder), count)
            print(f"{len(curves)} bands: {fit.seconds:.1f} s to adapt, then {rate:,.0f} rows/s.")


def cuts(options):
    """The battery's cuts of a target, with and without adapting."""
    shifts = [s for survey in HALVES[options.half] if survey in CURVES for s in target_cuts(survey)]
    rows = []
    for shift in shifts[options.start :: options.stride]:
        target, curves = replace(shift.target, columns={}), CURVES[shift.survey]
        try:
            plain = scores(fitted(target, curves, adapt=False), target)["nll"]
            adapted = scores(fitted(target, curves), target)["nll"]
        except pzazz.InputError as error:
            print(f"Refused: {shift}: {error}", flush=True)
            continue
        rows.append({"shift": str(shift), "NLL": adapted, "NLL lost": adapted - plain})
    summarise("Adapting against not adapting", rows, lambda row: row["NLL lost"], len(rows))
    print(f"{sum(row['NLL lost'] > 0.03 for row in rows)} of {len(rows)} lose over 0.03.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["accuracy", "speed", "cuts"])
    parser.add_argument("--half", choices=list(HALVES), default="design")
    parser.add_argument("--stride", type=int, default=1, help="take every so many cuts")
    parser.add_argument("--start", type=int, default=0, help="from this one")
    options = parser.parse_args()
    logging.getLogger("pzazz").setLevel(logging.ERROR)
    for part in options.parts:
        globals()[part](options)
