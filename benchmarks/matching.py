"""Cross-matching: calibration, agreement with nway, and speed.

python benchmarks/matching.py [calibration] [agreement] [speed] [scale]

NWAY_PYTHON is an interpreter that has nway.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from astropy.table import Table
from common import DATA, PZAZZ, show, timed

from pzazz.io.tables.dispatch import write_table
from pzazz.workflows.match.command import match

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import fields

RAW = DATA / "raw" / "crossmatch"


def saved(tables, folder):
    paths = [Path(folder) / f"{name}.fits" for name in tables]
    for path, table in zip(paths, tables.values(), strict=True):
        write_table(path, table)
    return paths


def nway(paths, radius, areas, fractions):
    """Its run, and each source's p_any and best tuple with that tuple's probability."""
    output = paths[0].with_name("nway.npz")
    listed = (",".join(map(str, values)) for values in (areas, fractions))
    run = timed(
        os.environ["NWAY_PYTHON"],
        Path(__file__).resolve().with_name("nway_peer.py"),
        output,
        radius,
        *listed,
        *paths,
    )
    return run, dict(np.load(output))


def calibration():
    rows = []
    for catalogs in 2, 3, 4, 5:
        for place, (ra, dec) in {"RA = 0": (0, -10), "pole, ellipses": (77, 90)}.items():
            tables = fields.field(
                catalogs, 60_000, ra=ra, dec=dec, radius=4, ellipses=dec == 90, seed=1
            )
            error = "pos_err,minor,angle" if dec == 90 else "pos_err"
            row = {"Catalogues": catalogs, "Field": place}
            for key, magnitude in {
                "Worst gap": {},
                "With magnitudes": dict.fromkeys(list(tables)[1:], "m"),
            }.items():
                found = match(
                    *tables.values(),
                    names=list(tables),
                    all_candidates=True,
                    error=error,
                    magnitude=magnitude,
                )
                p, right = found.columns["p_match"], fields.correct(found.columns, tables)
                row[key] = round(
                    np.abs(fields.calibration(p, right, np.linspace(0, 1.0001, 11))[0]).max(), 3
                )
                if not magnitude:
                    false = (~right & (p > 0.68) & (found.columns["n_counterparts"] > 0)).sum()
                    counts = {"False": false} | {
                        name: round(found.summary[name])
                        for name in ("expected_false", "expected_spurious", "displaced_spurious")
                    }
            rows.append(row | counts)
    show(rows)


def agreement():
    """With nway given the densities and the matched fractions that pzazz found."""

    def read(name, error, systematic=0.0):
        table = Table.read(RAW / f"{name}.fits", unit_parse_strict="silent")
        ra, dec = (
            next(table[c] for c in table.colnames if c.lower() == axis).data
            for axis in ("ra", "dec")
        )
        sigma = (
            np.ma.filled(table[error].data, 0)
            if isinstance(error, str)
            else np.full(len(table), error)
        )
        return {
            "id": np.arange(len(table)),
            "ra": ra,
            "dec": dec,
            "pos_err": np.hypot(sigma, systematic),
        }

    atlas, sdss = (
        read("xmmatlas_srclistnew_Legacy", "RADEC_ERR", 1.0),
        read("testcat_moc_2", "raErr", 0.1),
    )
    cases = {
        "Chandra COSMOS, optical": [
            read("COSMOS_chandra", "ERROR_RADIUS", 0.5),
            read("multiband_phot", 0.1),
        ],
        "X-ATLAS, testcat_moc_1": [atlas, read("testcat_moc_1", "RADEC_ERR", 1.0)],
        "X-ATLAS, testcat_moc_2": [atlas, sdss],
        "testcat_moc_2, testcat_3": [sdss, read("testcat_3", "raErr", 0.1)],
        "The three testcat files": [
            read("testcat_moc_1", "RADEC_ERR", 1.0),
            sdss,
            read("testcat_3", "raErr", 0.1),
        ],
    }
    rows = []
    for title, tables in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            paths = saved(dict(zip("abc", tables, strict=False)), folder)
            ours = match(*paths)
            known = ours.summary["catalogs"]
            areas = [1, *(one["sources"] / one["density"] for one in known)]
            _, theirs = nway(paths, 20, areas, [one["matched_fraction"] for one in known])
        sure = theirs["rows"][theirs["p_any"] * theirs["p_i"] > 0.68]
        chosen = np.column_stack([ours.columns[f"{path.stem}_id"].filled(-1) for path in paths[1:]])
        row = {
            "Catalogues": title,
            "pzazz matches": ours.summary["matched"],
            "nway matches": len(sure),
        }
        p_any = np.zeros(len(chosen))
        p_any[theirs["rows"][:, 0]] = theirs["p_any"]
        gap = np.abs(p_any - ours.columns["p_any"]).max()
        rows.append(
            row
            | {
                "The same": (chosen[sure[:, 0]] == sure[:, 1:]).all(1).sum(),
                "Largest gap in p_any": gap,
            }
        )
    show(rows)


def speed():
    rows = []
    for catalogs, sources, radius in (
        (2, 1000, 0.6),
        (2, 10_000, 2),
        (3, 10_000, 2),
        (2, 50_000, 4),
        (3, 50_000, 4),
    ):
        tables = fields.field(catalogs, sources, radius=radius, seed=2)
        with tempfile.TemporaryDirectory() as folder:
            paths = saved(tables, folder)
            ours = timed(*PZAZZ, "match", *paths, "-o", "matched.fits", "-q")
            os.sched_setaffinity(0, sorted(cores := os.sched_getaffinity(0))[:1])
            start = time.perf_counter()
            match(*paths)
            seconds = time.perf_counter() - start
            os.sched_setaffinity(0, cores)
            theirs, _ = nway(paths, 15, [np.pi * radius**2] * catalogs, [0.8, 0.6][: catalogs - 1])
        sizes = " x ".join(f"{len(table['id']):,}" for table in tables.values())
        rows.append(
            {
                "Sources": sizes,
                "pzazz, process (s)": ours.seconds,
                "nway, process (s)": theirs.seconds,
            }
            | {"pzazz, call (s)": seconds, "nway, call (s)": theirs.json["seconds"]}
        )
    show(rows)


def scale():
    with tempfile.TemporaryDirectory() as folder:
        if not (child := os.fork()):  # a process's peak memory includes its parent's
            saved(fields.field(2, 100_000, radius=8, density=69_000, seed=3), folder)
            os._exit(0)
        os.waitpid(child, 0)
        paths = Path(folder) / "xray.fits", Path(folder) / "optical.fits"
        runs = {
            cores: timed(*PZAZZ, "match", *paths, "-o", "matched.fits", cores=cores)
            for cores in (1, 2)
        }
    print(runs[2].output)
    show(
        [
            {"Cores": cores, "Seconds": run.seconds, "Peak (GB)": run.peak_gb}
            for cores, run in runs.items()
        ]
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["scale", "speed", "agreement", "calibration"]:
        globals()[part]()
