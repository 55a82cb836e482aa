"""Learns the population model that pzazz ships, and records what it learnt from.

    python tools/learn_population.py DATA

DATA is the folder of public catalogues that the benchmarks use. Kept out, so that they stay fair
tests: every test file, deep2's field, VVDS, JADES, dc2, and the SDSS quasars that ROSAT saw.
"""

import argparse
import csv
import hashlib
import json
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

import pzazz
from pzazz.core.compute.parallel import using_threads
from pzazz.methods.population.gradient import PHOTOMETRIC, SPECTROSCOPIC
from pzazz.methods.population.learning.components import components, starting_components
from pzazz.methods.population.learning.optimisation import learn
from pzazz.methods.population.learning.surveys import Sampling, Survey
from pzazz.methods.population.library import SHIPPED, Library


class Source(NamedTuple):
    """A survey's file, how its sources were sampled, and whom to credit."""

    path: str
    sampling: Sampling
    credit: str


QUASARS = "raw/sdss_dr5_qso/SDSS_QSO.tab.gz"
SOURCES = {
    "sdss_mgs": Source(
        "suite/sdss_mgs/train.parquet",
        Sampling(band="r", zmax=0.8, share=0.7, is_field=True),
        "SDSS",
    ),
    "zcosmos": Source(
        "surveys/zcosmos.parquet",
        Sampling(band="i", zmax=4, share=2.5, is_field=True),
        "Lilly et al. 2009; Ilbert et al. 2009",
    ),
    "sdss_qso": Source(QUASARS, Sampling(band="i", zmax=6, share=1), "Schneider et al. 2007"),
    "s82x": Source(
        "suite/s82x/train.parquet",
        Sampling(band="r", zmax=1, share=0.4),
        "Ananna et al. 2017; LaMassa et al. 2016",
    ),
    "jwst": Source("suite/jwst/train.parquet", Sampling(band="f277w", zmax=13, share=1), "PRIMER"),
    "cosmos_highz": Source(
        "surveys/cosmos_highz.parquet",
        Sampling(band="i", zmin=2.5, zmax=7, share=0.7),
        "Khostovan et al. 2025",
    ),
    "zfourge_cosmos": Source(
        "surveys/zfourge_cosmos.parquet",
        Sampling(band="Ks", zmax=7, share=0.5),
        "Straatman et al. 2016",
    ),
    "zfourge_cdfs": Source(
        "surveys/zfourge_cdfs.parquet",
        Sampling(band="Ks", zmax=7, share=0.5),
        "Straatman et al. 2016",
    ),
}


def curves_of(data: Path, name: str) -> dict[str, str]:
    """Each band's curve: a name, or a file."""
    with (data / "filters.csv").open(encoding="utf-8") as file:
        curves = {row["band"]: row["curve"] for row in csv.DictReader(file) if row["set"] == name}
    return {band: str(data / curve) if "/" in curve else curve for band, curve in curves.items()}


def is_among(
    catalog: pzazz.Catalog, others: pzazz.Catalog, z: float, magnitude: float
) -> np.ndarray:
    """Which sources have one of `others` within these distances in redshift and in i."""

    def place(rows: pzazz.Catalog) -> np.ndarray:
        i = np.nan_to_num(rows.with_bands(["i"]).magnitude[:, 0])
        return np.column_stack([rows.z / z, i / magnitude])

    return KDTree(place(others)).query(place(catalog), p=np.inf)[0] < 1


def read_surveys(data: Path, names: list[str]) -> Iterator[Survey]:
    """Without stars, and without the sources that are kept out."""
    quasars = pzazz.read_catalog(data / QUASARS, z="z", preset="sdss", keep=["ROSAT"])
    in_rosat = np.asarray(quasars.columns["ROSAT"] > -9)
    for name in names:
        path = data / SOURCES[name].path
        if name == "sdss_qso":
            tested = pzazz.read_catalog(data / "suite/sdss_qso/test.parquet")
            catalog = quasars[~in_rosat & ~is_among(quasars, tested, 2e-4, 0.1)]
        elif name.startswith("zfourge"):
            catalog = pzazz.read_catalog(path, keep=["eazy_z", "star"])
            catalog = catalog[np.asarray(catalog.columns["star"] == 0)]
        else:
            catalog = pzazz.read_catalog(path)
            catalog = catalog[catalog.z > 0.002]
        if name == "s82x":
            catalog = catalog[~is_among(catalog, quasars[in_rosat], 1e-3, 0.2)]
        width = np.where(catalog.has_redshift, SPECTROSCOPIC, PHOTOMETRIC)
        if "eazy_z" in catalog.columns:
            photometric = np.ma.filled(catalog.columns["eazy_z"], np.nan)
            catalog = replace(catalog, z=np.where(catalog.has_redshift, catalog.z, photometric))
        curves = curves_of(data, name)
        catalog = replace(
            catalog.with_bands([b for b in catalog.bands if b in curves]), filters=curves
        )
        yield Survey.of(name, catalog, width, SOURCES[name].sampling)


def main() -> None:
    """Learn, and write the library with its record beside it."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED)
    parser.add_argument("--without", action="append", default=[], choices=SOURCES)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pzazz").setLevel(logging.INFO)

    surveys = list(read_surveys(options.data, [n for n in SOURCES if n not in options.without]))
    start = starting_components()
    with using_threads():
        parameters = learn(start, surveys, options.steps, np.random.default_rng(options.seed))
    arrays = [array.astype(np.float32) for array in components(np, start, parameters)]
    Library(*arrays, start.traits[:, 2]).save(options.output)

    record = {"pzazz": pzazz.__version__, "steps": options.steps, "seed": options.seed}
    record["surveys"] = [
        {
            "name": survey.name,
            "sources": len(survey.log_z),
            "bands": len(survey.pivots),
            "credit": SOURCES[survey.name].credit,
            "sha256": hashlib.sha256(
                (options.data / SOURCES[survey.name].path).read_bytes()
            ).hexdigest(),
        }
        for survey in surveys
    ]
    options.output.with_suffix(".json").write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main()
