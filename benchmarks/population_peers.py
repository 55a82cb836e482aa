"""The method `population` beside lephare and eazy, all without spectra, on the same rows.

Unless their results are in --cache, PEERS_PYTHON is an interpreter that has both, and PEERS_DATA a
folder with templates/ of the eazy-photoz repository and ext/ of lephare-data.
"""

import argparse
import logging
import os
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from battery import scores
from common import files, scorer, show, timed
from filters import FILTERS
from templates import LIBRARIES, prepare

import pzazz
from pzazz.core.compute.parallel import using_threads

CURVES = {name: FILTERS[name] for name in ("deep2", "cosmos_xmm", "jwst")}
CURVES["jades"] = CURVES["jwst"]


def run_peer(peer, rows, results):
    """Leave a file for each of the peer's settings in the new folder `results`."""
    script = Path(__file__).resolve().with_name("population_peer.py")
    python, data = os.environ["PEERS_PYTHON"], Path(os.environ["PEERS_DATA"]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder), rows, rows)
        timed(python, script, peer, folder, LIBRARIES[peer].resolve(), data)
        shutil.copytree(Path(folder) / "results", results)


def peer_scores(path, z):
    """With the lower NMAD and the fewer outliers of its two point estimates."""
    saved = np.load(path)
    pdfs = scorer.from_grid(saved["grid"], saved["density"])
    points = np.where(saved["points"] >= 0, saved["points"], np.nan)  # a failed fit is an outlier
    each = [scorer.score(z, point, *pdfs) for point in points]
    low, high = saved["limits"]
    return lowest(each) | {
        "coverage": 100 * np.mean((low <= z) & (z <= high)),
        "rate": len(z) / saved["seconds"],
    }


def lowest(each):
    """The best NMAD, outliers and NLL of any. The other scores are those of the best NLL."""
    points = {key: min(found[key] for found in each) for key in ("nmad", "outliers")}
    return min(each, key=lambda found: found["nll"]) | points


def our_scores(target, rows):
    """Adapted to the whole target's photometry. The rate leaves that out."""
    model = pzazz.fit(None, target.without_redshifts(), threads=1)
    with using_threads(1):
        found = scores(model, rows)  # which also loads the compiled code
        start = time.process_time()
        scores(model, rows)
        return found | {"rate": len(rows) / (time.process_time() - start)}


def compare(name, options):
    """Each code's scores on one set."""
    target = replace(pzazz.read_catalog(files(name)[1]), filters=CURVES[name])
    rows = target[: options.rows]
    yield "pzazz", our_scores(target, rows)
    for peer in LIBRARIES:
        results = options.cache / f"{name}-{len(rows)}" / peer
        if not results.exists():
            run_peer(peer, rows.without_redshifts(), results)
        settings = {path.stem: peer_scores(path, rows.z) for path in sorted(results.glob("*.npz"))}
        if options.settings:
            yield from ((f"{peer}: {setting}", found) for setting, found in settings.items())
        else:
            yield peer, lowest(settings.values())


def row(name, code, found):
    return {
        "Set": name,
        "Code": code,
        "NMAD": f"{found['nmad']:.4f}",
        "Outliers (%)": f"{found['outliers']:.1f}",
        "NLL": f"{found['nll']:.2f}",
        "68% coverage (%)": f"{found['coverage']:.0f}",
        "Rows/s": f"{float(format(found['rate'], '.2g')):,.0f}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(CURVES))
    parser.add_argument("--rows", type=int, default=2000, help="the first so many of each set")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' results")
    parser.add_argument("--settings", action="store_true", help="a row for each of a peer's")
    options = parser.parse_args()
    logging.getLogger("pzazz").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        options.cache = options.cache or Path(scratch)
        show([row(name, *result) for name in options.sets for result in compare(name, options)])
