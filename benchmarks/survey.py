"""The cost of a large survey, with models of real data: students, cores and the interpreter's lock.

`lock` needs py-spy on the PATH, and `rates` needs RAIL_PYTHON.
"""

import argparse
import json
import logging
import resource
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import PZAZZ, files, rail, repeated, scored, show, timed
from filters import FILTERS

import pzazz

STUDENTS = {  # each set, and whether its spectra are used
    "deep2": True,
    "cosmos_xmm": True,
    "sdss_qso": True,
    "dc2": True,
    "sdss_mgs": False,
    "jades": False,
}
# Each model of deep2: its options, and enough rows to take some seconds.
MODELS = {
    "auto, distilled": ({"distil": True}, 2_000_000),
    "auto": ({}, 250_000),
    "population": ({"method": "population"}, 250_000),
    "templates": ({"method": "templates"}, 250_000),
    "network": ({"method": "network"}, 1_000_000),
    "gpz": ({"method": "gpz"}, 2_000_000),
    "tpz": ({"method": "tpz"}, 1_000_000),
}


def students():
    """Taught on half of each test file, and scored on the other half's redshifts."""
    rows = []
    for name, has_spectra in STUDENTS.items():
        train, test = files(name)
        test = pzazz.read_catalog(test)
        sample, unseen = test[::2].without_redshifts(), test[1::2]
        model = pzazz.fit(
            train if has_spectra else None, sample, filters=FILTERS[name], distil=True
        )
        print(name, model.notes()[-1], file=sys.stderr, flush=True)
        exact, found = replace(model, student=None).predict(unseen), model.predict(unseen)
        before, after = scored(exact, unseen.z), scored(found, unseen.z)
        row = {"set": name, "distilled (%)": 100 * np.mean(found.estimates.get("distilled", 0))}
        row |= {"other flags (%)": 100 * np.mean(exact.flags != found.flags)}
        keys = "nll", "nmad", "outliers", "tomo"
        rows.append(row | {key: f"{before[key]:.4f} / {after[key]:.4f}" for key in keys})
    show(rows)


def inputs(name):
    """The model's file and its target's, which are made if the folder lacks them."""
    (options, rows), (train, test) = MODELS[name], files("deep2")
    model, target = FOLDER / f"{name}.pzazz", FOLDER / f"{rows}.parquet"
    if not model.exists():
        train = None if name == "population" else train
        pzazz.fit(train, test, filters=FILTERS["deep2"], **options).save(model)
    if not target.exists():
        repeated(test, rows, FOLDER).rename(target)
    return model, target


def predicted(model, target, threads):
    """In a new process: the seconds of a second prediction, and this process's own CPU time."""
    pzazz.predict(model, files("deep2")[1], "z.parquet", threads=1)
    start, own = time.perf_counter(), time.process_time()
    pzazz.predict(model, target, "z.parquet", threads=int(threads), check_units=False)
    found = {"seconds": time.perf_counter() - start, "own": time.process_time() - own}
    print(json.dumps(found | {"helpers": resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime}))


def in_python(name, threads):
    return sys.executable, Path(__file__).resolve(), "--predict", *inputs(name), threads


def rates():
    """Parquet to Parquet, without the PDFs. Four threads are four processes, here on two cores."""
    rows, peer = [], rail("FlexZBoost", *files("deep2"), 5000)["rows_per_second"]
    for name, (_, count) in MODELS.items():
        one, two, four = (timed(*in_python(name, k), cores=k).json for k in (1, 2, 4))
        command = timed(*PZAZZ, "predict", *inputs(name), "-q", "-o", "z.parquet")
        rate = count / one["seconds"]
        rows.append(
            {
                "model": name,
                "rows/s": round(rate),
                "over FlexZBoost's": rate / peer,
                "core-hours for 10^9": 1e9 / rate / 3600,
                "as a command": round(count / command.seconds),
                "two cores": one["seconds"] / two["seconds"],
                "serial share (%)": 100 * four["own"] / one["seconds"],
            }
        )
        print(rows[-1], file=sys.stderr, flush=True)
    show(rows)
    print(f"FlexZBoost, in memory: {peer:,.0f} rows/s.")


def lock():
    """The share of a prediction on one thread that holds the interpreter's lock."""
    rows = []
    for name in MODELS:
        samples = FOLDER / "samples.txt"
        spy = "py-spy", "record", "--gil", "--nonblocking", "-r", 100, "-f", "raw", "-o", samples
        output = timed(*spy, "--", *in_python(name, 1), cores=2).output
        seconds = json.loads(next(line for line in output.splitlines() if "seconds" in line))
        lines = samples.read_text().splitlines()
        timed_call = f"predicted (survey.py:{predicted.__code__.co_firstlineno + 4})"
        held = sum(int(line.split()[-1]) for line in lines if timed_call in line)
        rows.append({"model": name, "holds the lock (%)": held / seconds["seconds"]})
    show(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["students", "rates", "lock"])
    parser.add_argument("--data", help="a folder that keeps the models and targets between runs")
    parser.add_argument("--predict", nargs=3, help=argparse.SUPPRESS)
    chosen = parser.parse_args()
    logging.getLogger("pzazz").setLevel(logging.ERROR)
    if chosen.predict:
        raise SystemExit(predicted(*chosen.predict))
    with tempfile.TemporaryDirectory() as scratch:
        FOLDER = Path(chosen.data or scratch).resolve()
        for part in chosen.parts:
            globals()[part]()
