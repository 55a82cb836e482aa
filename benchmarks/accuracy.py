"""A method's scores on the suite, through the command line, with the best peer's in brackets."""

import argparse
import tempfile
from pathlib import Path

from common import MATCHED, PZAZZ, SHIFTED, best_peer, files, scorer, show, timed
from filters import FILTERS

parser = argparse.ArgumentParser(
    description=__doc__, epilog="Other options go to `pzazz fit`.", allow_abbrev=False
)
parser.add_argument("--sets", default=",".join(MATCHED + SHIFTED))
parser.add_argument("--filters", action="store_true", help="give each set its filter curves")
parser.add_argument("--peers", default="", help="those to compare with; all by default")
chosen, options = parser.parse_known_args()

DIGITS = {"nmad": 4, "outliers": 2, "cde": 2, "nll": 3, "pit_ks": 3, "tails": 2, "tomo": 4}
rows = []
for name in chosen.sets.split(","):
    train, test = files(name)
    curves = [f"--filter={band}={curve}" for band, curve in FILTERS[name].items() if chosen.filters]
    with tempfile.TemporaryDirectory() as folder:
        model, estimates, pdfs = (
            Path(folder) / file for file in ("model.pzazz", "z.parquet", "pdfs.hdf5")
        )
        fit = timed(
            *PZAZZ, "fit", train, "--target", test, "-o", model, "--quiet", *options, *curves
        )
        timed(*PZAZZ, "predict", model, test, "-o", estimates, "--pdfs", pdfs, "--quiet")
        ours = scorer.score_files(test, estimates, pdfs)
    peer = best_peer(name, list(filter(None, chosen.peers.split(","))))
    scores = {
        key: f"{ours[key]:.{digits}f} ({peer[key]:.{digits}f})" for key, digits in DIGITS.items()
    }
    rows.append({"set": name, **scores, "fit (s)": round(fit.seconds, 1)})
show(rows)
