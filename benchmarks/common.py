"""What the benchmarks share.

PZAZZ_DATA is the data folder, and RAIL_PYTHON an interpreter that has RAIL.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(os.environ["PZAZZ_DATA"])
MATCHED = (
    "sdss_mgs",
    "dc2",
    "deep2",
    "sdss_qso",
    "s82x",
    "spiders",
)  # the test rows are drawn like the training rows
SHIFTED = ("deep2_shift", "cosmos_xmm", "jwst")
PZAZZ = (sys.executable, "-m", "pzazz")

_spec = importlib.util.spec_from_file_location("scorer", DATA.parent / "score.py")
scorer = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(scorer)


@dataclass
class Timed:
    seconds: float
    peak_gb: float
    output: str

    @property
    def json(self):
        return json.loads(self.output.splitlines()[-1])


def timed(*command, cores=1):
    """Run a new process on this many cores, in a scratch folder."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [str(part) for part in command],
            cwd=folder,
            env=os.environ | limits,
            stdout=output,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            raise SystemExit(f"failed: {command}")
        output.seek(0)
        return Timed(seconds, usage.ru_maxrss / 2**20, output.read())


def rail(*arguments):
    """What rail_peer.py measures inside its process, so without RAIL's imports."""
    return timed(
        os.environ["RAIL_PYTHON"], Path(__file__).resolve().with_name("rail_peer.py"), *arguments
    ).json


def files(name):
    return DATA / "suite" / name / "train.parquet", DATA / "suite" / name / "test.parquet"


def repeated(path, rows, folder):
    """A file of this many rows drawn from another, with magnitudes jittered so that all differ."""
    rng = np.random.default_rng(0)
    table = (
        pd.read_parquet(path).sample(rows, replace=True, random_state=0).assign(id=np.arange(rows))
    )
    for name in table.filter(regex="^mag_"):
        table[name] += rng.normal(0, 0.01, rows)
    table.to_parquet(Path(folder) / "large.parquet", index=False)
    return Path(folder) / "large.parquet"


def rows_per_second(model, catalog, rows):
    """File to file, with the PDFs, in a new process on one core."""
    return (
        rows
        / timed(
            *PZAZZ, "predict", model, catalog, "-o", "z.parquet", "--pdfs", "pdfs.hdf5", "--quiet"
        ).seconds
    )


def best_peer(name, peers=None):
    """The best published score of these peers (all by default) in each column."""
    table = pd.read_csv(DATA / "peers.csv").query("set == @name")
    return table[table.peer.isin(peers or table.peer)].min(numeric_only=True)


def scored(pdfs, z):
    return scorer.score(z, pdfs.estimates["z_phot"], pdfs.grid.edges, pdfs.mass)


def show(rows):
    """Print a Markdown table."""
    cells = [
        [f"{value:.4g}" if isinstance(value, float) else str(value) for value in row.values()]
        for row in rows
    ]
    for line in [list(rows[0]), ["---"] * len(rows[0]), *cells]:
        print("| " + " | ".join(line) + " |", flush=True)
    print()
