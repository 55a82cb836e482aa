"""A method's scores on the suite, through the command line, with the best peer's in brackets."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from common import MATCHED, PZAZZ, SHIFTED, best_peer, files, scorer, show, timed
from filters import FILTERS

DIGITS = {"nmad": 4, "outliers": 2, "cde": 2, "nll": 3, "pit_ks": 3, "tails": 2, "tomo": 4}

parser = argparse.ArgumentParser(
    description=__doc__, epilog="Other options go to `pzazz fit`.", allow_abbrev=False
)
parser.add_argument("--sets", default=",".join(MATCHED + SHIFTED))
parser.add_argument("--filters", action="store_true", help="give each set its filter curves")
parser.add_argument("--no-spectra", action="store_true", help="fit the test file's photometry")
parser.add_argument("--peers", default="", help="those to compare with; all by default")
parser.add_argument("--save", type=Path, help="also write the scores to this CSV file")
chosen, options = parser.parse_known_args()


def scores(name):
    train, test = files(name)
    has_curves = chosen.filters or chosen.no_spectra
    curves = [f"--filter={band}={curve}" for band, curve in FILTERS[name].items() if has_curves]
    catalogs = (test, "--method=population") if chosen.no_spectra else (train, "--target", test)
    with tempfile.TemporaryDirectory() as folder:
        model, estimates, pdfs = (f"{folder}/{file}" for file in ("m.pzazz", "z.parquet", "p.hdf5"))
        timed(*PZAZZ, "fit", *catalogs, "-o", model, "--quiet", *options, *curves)
        timed(*PZAZZ, "predict", model, test, "-o", estimates, "--pdfs", pdfs, "--quiet")
        found = scorer.score_files(test, estimates, pdfs)
    return {key: round(found[key], digits) for key, digits in DIGITS.items()}


ours, rows = {name: scores(name) for name in chosen.sets.split(",")}, []
for name, own in ours.items():
    peer = best_peer(name, list(filter(None, chosen.peers.split(","))))
    cells = {key: f"{own[key]:.{n}f} ({peer[key]:.{n}f})" for key, n in DIGITS.items()}
    rows.append({"set": name} | cells)
show(rows)
if chosen.save:
    pd.DataFrame(ours).T.to_csv(chosen.save, index_label="set")
