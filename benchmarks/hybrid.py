"""The combinations of a learner with templates.

`combined` on the sources that it hands over, the hierarchical combination, and Stripe 82X beside
LePhare.
"""

import argparse

import numpy as np
from common import DATA, SHIFTED, files, scored, show
from filters import FILTERS

import pzazz
from pzazz.workflows.options import FitOptions
from pzazz.workflows.run_tables import against_spectra
from pzazz.workflows.training import Training


def combined():
    """With 10 draws, to save time. Zero points are corrected, since templates cannot do without."""
    rows = []
    for name in SHIFTED:
        train, test = map(pzazz.read_catalog, files(name))
        options = {"filters": FILTERS[name], "zero_points": "auto"}
        pdfs = pzazz.fit(train, test, method="combined", draws=10, **options).predict(test)
        found = pdfs.estimates
        for rule, handed in (
            ("with coverage", found["from_templates"]),
            ("the paper's", found["extrapolative"]),
        ):
            bias = {
                part: np.mean(((found[f"z_{part}"] - test.z) / (1 + test.z))[handed])
                for part in ("learnt", "templates")
            }
            overall = {
                part: np.mean((found[f"z_{part}"] - test.z) / (1 + test.z))
                for part in ("learnt", "templates")
            }
            overall["combined"] = np.mean(
                (np.where(handed, found["z_templates"], found["z_learnt"]) - test.z) / (1 + test.z)
            )
            cells = {f"handed, {k}": v for k, v in bias.items()} | {
                f"all, {k}": v for k, v in overall.items()
            }
            rows.append({"set": name, "rule": rule, "handed (%)": 100 * handed.mean(), **cells})
    show(rows)


def hierarchical():
    rows = []
    for name in SHIFTED:
        train, test = map(pzazz.read_catalog, files(name))
        for method in ("templates", "gpz", "hierarchical"):
            model = pzazz.fit(train, test, method=method, filters=FILTERS[name], zero_points="auto")
            rows.append({"set": name, "method": method, **scored(model.predict(test), test.z)})
    show(rows)


def stripe():
    """On the sources with spectra where both answers are below z = 1, where the file stops."""
    (path,) = (DATA / "raw/stripe82x_lowz").glob("*.fits")
    bands = {band: (band.upper(), f"{band.upper()}ERR") for band in FILTERS["s82x"]}
    options = {
        "z": "REDSHIFT",
        "bands": bands,
        "keep": "PHOTOZ",
        "method": "templates",
        "filters": FILTERS["s82x"],
    }
    training = Training.of(path, None, FitOptions.from_keywords(options))
    held = training.fit().held_out()
    spectra, rows = training.train[held.rows], []
    for sample, pdfs in (
        ("no training", pzazz.fit(None, path, **options).predict(spectra)),
        ("five folds", held.pdfs),
    ):
        ours, theirs = pdfs.estimates["z_phot"], spectra.column("PHOTOZ")
        rows += against_spectra(
            sample, "LePhare", ours, np.where((ours < 1) & (theirs < 1), theirs, np.nan), spectra.z
        )
    show(rows)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=["combined", "hierarchical", "stripe"])
for part in parser.parse_args().parts:
    globals()[part]()
