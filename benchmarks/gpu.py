"""A GPU beside the same machine's CPU cores, on the simulated survey: times, scores and agreement.

`gpu.py` does everything, and `gpu.py NAME...` only those methods. Every device and method has a
process of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import pzazz
from pzazz.core.compute.device import using_device
from pzazz.core.compute.parallel import using_threads
from pzazz.core.summaries import summarise
from pzazz.io.tables.dispatch import write_table
from pzazz.simulation import HATFIELD_BANDS, as_columns

METHODS = {
    "gpz": {
        "basis": 500,
        "iterations": 500,
        "patience": 500,
    },  # the paper's fit, never stopped early
    "gpz-resample": {},
    "gpz-all": {},
    "network": {},
    "templates": {"filters": {name: band.curve for name, band in HATFIELD_BANDS.items()}},
    "auto": {},
}
RESAMPLED = (
    "gpz-resample",
    "gpz-all",
)  # on a CPU, workers suit their many fits better than threads do
STREAMED = {"cpu": 2**19, "gpu": 2**22}  # rows
CORES = len(os.sched_getaffinity(0))


def timed(job):
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def fits(name, device, folder, count):
    """The seconds of each fit. JAX's import and the GPU's start fall in the first."""
    (train, target), fit = pzazz.simulate(), pzazz.fit
    options = METHODS[name] | ({"workers": CORES} if device == "cpu" and name in RESAMPLED else {})
    runs = [
        timed(lambda: fit(train, target, method=name, device=device, **options))
        for _ in range(int(count))
    ]
    runs[0][0].save(f"{folder}/{name}-{device}")
    return [seconds for _, seconds in runs]


def predictions(name, folder):
    """Both fits' scores, and the GPU's fit predicted on both devices."""
    target, rows = pzazz.simulate()[1], {}
    on_cpu, model = (pzazz.load(f"{folder}/{name}-{device}") for device in ("cpu", "gpu"))

    def predicted(model, device):
        with using_threads(), using_device(device):
            pdfs = model.predict(target)
            return pdfs, pdfs.estimates

    ((gpu, found), first), ((cpu, expected), seconds) = (
        timed(lambda d=d: predicted(model, d)) for d in ("gpu", "cpu")
    )
    scores = [
        pzazz.score(pzazz.Outcomes.of(pdfs, target)) for pdfs in (predicted(on_cpu, "gpu")[0], gpu)
    ]
    rows["Scores, fitted on the CPU / GPU"] = {
        key: " / ".join(f"{score[key]:.4g}" for score in scores)
        for key in ("nmad", "outliers", "nll", "cde")
    }
    apart = np.abs(found["z_phot"] - expected["z_phot"])
    rows["One model, predicted on both"] = {
        "largest in a bin": float(np.nanmax(np.abs(gpu.mass - cpu.mass))),
        "z_phot, 99.9%": float(np.nanquantile(apart, 0.999)),
        "z_phot, largest": float(np.nanmax(apart)),
        "flags that differ": int(np.sum(gpu.flags != cpu.flags)),
        "CPU (s)": seconds,
        "GPU, first (s)": first,
    }
    if name == "auto":
        with using_device("gpu"):
            found = summarise(cpu.grid, cpu.mass)
        rows["Summaries of the same PDFs, largest difference"] = {
            key: float(np.nanmax(np.abs(found[key] - expected[key]))) for key in found
        }
    if name not in RESAMPLED:
        sizes = STREAMED | ({"cpu": 2**16} if name == "templates" else {})
        runs = 3 if name == "auto" else 1
        rows["Sources a second"] = {
            device: rate(model, target, device, size, runs) for device, size in sizes.items()
        }
    if name == "auto":
        rows["Sources a second, file to file"] = {
            device: file_rate(model, target, device, folder) for device in STREAMED
        }
    return rows


def repeated(catalog, rows):
    return catalog[np.arange(rows) % len(catalog)]


def rate(model, target, device, size, runs):
    """Each run's rate, once compiled, from a catalogue to PDFs and estimates in memory."""

    def stream(catalog):
        return sum(len(pdfs) for _, pdfs in model.stream(*model.open(catalog, check_units=False)))

    with using_threads(), using_device(device):
        stream(repeated(target, size // 8))
        large = repeated(target, size)
        found = [timed(lambda: stream(large)) for _ in range(runs)]
    return "; ".join(f"{round(rows / seconds, -3):,.0f}" for rows, seconds in found)


def file_rate(model, target, device, folder):
    """Parquet to Parquet, without the PDFs."""
    write_table(
        path := Path(folder, "large.parquet"), as_columns(repeated(target, STREAMED[device]))
    )
    _, seconds = timed(
        lambda: pzazz.predict(model, path, Path(folder, f"{device}.parquet"), device=device)
    )
    return f"{round(STREAMED[device] / seconds, -3):,.0f}"


def long_rate():
    """The default model over 2^24 rows, where the first and last chunks count for less.

    Run as `gpu.py --job long_rate`.
    """
    train, target = pzazz.simulate()
    return rate(pzazz.fit(train, target, device="gpu"), target, "gpu", 2**24, 1)


def compile_loops():
    """Numba's loops for the CPU are compiled once an installation, which no figure includes."""
    train, target = pzazz.simulate(500, 500)
    pzazz.fit(train, device="cpu", steps=50, search=False).predict(target).table()


def main(names):
    tables = {}
    with tempfile.TemporaryDirectory() as folder:

        def run(*arguments, cache):
            command = [sys.executable, __file__, "--job", *map(str, arguments)]
            environment = os.environ | {"XDG_CACHE_HOME": f"{folder}/{cache}"} if cache else None
            output = subprocess.run(
                command, env=environment, stdout=subprocess.PIPE, check=True, text=True
            ).stdout
            return json.loads(output.splitlines()[-1])

        subprocess.run(["nvidia-smi", "--list-gpus"], check=True)
        print(f"{CORES} CPU cores")
        run("compile_loops", cache=None)
        for name in names:
            (cpu,) = run("fits", name, "cpu", folder, 1, cache=None)
            cold, warm = run("fits", name, "gpu", folder, 2, cache=f"cache-{name}")
            (cached,) = (
                run("fits", name, "gpu", folder, 1, cache=f"cache-{name}")
                if name in ("gpz", "auto")
                else [""]
            )
            rows = {
                "Seconds to fit": {
                    "CPU": cpu,
                    "GPU, cold": cold,
                    "GPU, cached": cached,
                    "GPU, warm": warm,
                }
            }
            rows |= run("predictions", name, folder, cache=f"cache-{name}")
            print(name, json.dumps(rows), file=sys.stderr, flush=True)
            for title, row in rows.items():
                tables.setdefault(title, []).append({"method": name, **row})
    for title, rows in tables.items():
        print(f"\n{title}")
        for line in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]:
            print(
                "| "
                + " | ".join(
                    f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in line
                )
                + " |"
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
    else:
        main(sys.argv[1:] or METHODS)
