"""The template fit beside lephare and eazy, on the same rows, templates and filter curves.

templates.py [SET ...]

PEERS_PYTHON is an interpreter that has lephare and eazy; without it, only pzazz runs.
"""

import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import DATA, files, scored, show, timed
from filters import FILTERS
from scipy.integrate import cumulative_trapezoid

import pzazz
from pzazz.core.compute.parallel import using_threads
from pzazz.io.catalogs.reading import Reading
from pzazz.io.catalogs.source import open_catalog
from pzazz.methods.templates.prior import Prior
from pzazz.sed.dust import calzetti
from pzazz.sed.filters import load_filter
from pzazz.sed.igm import igm_transmission

ROWS = 1000
SEDS = DATA / "raw" / "user_seds"
LIBRARIES = {
    "lephare": SEDS / "lephare" / "COSMOS_SED" / "COSMOS_MOD.list",
    "eazy": SEDS / "eazy" / "templates" / "fsps_full" / "tweak_fsps_QSF_12_v3.param",
}


def catalogs(name):
    reading = Reading.from_options(unit=["ujy"] if name == "jwst" else [])
    train, test = (
        replace(open_catalog(path, reading).read(), filters=FILTERS[name]) for path in files(name)
    )
    return train, test[:ROWS]


def thinned(curve, points=80):
    """Averaged into fewer points, since the peers take many minutes over a curve of thousands."""
    if len(curve.wavelength) <= points:
        return curve.wavelength, curve.response
    area = cumulative_trapezoid(curve.response, curve.wavelength, initial=0)
    edges = np.linspace(*np.interp([1e-4, 1 - 1e-4], area / area[-1], curve.wavelength), points + 1)
    return (edges[1:] + edges[:-1]) / 2, np.diff(
        np.interp(edges, curve.wavelength, area)
    ) / np.diff(edges)


def prepare(folder, train, test):
    """The peers' inputs, and the data files that they would otherwise download."""

    def write(name, *columns, header=""):
        (folder / name).parent.mkdir(exist_ok=True)
        np.savetxt(folder / name, np.column_stack(columns), header=header)

    curves = [load_filter(test.filters[band]) for band in test.bands]
    shared = {"bands": test.bands, "pivots": [curve.pivot for curve in curves]}
    for name, rows in (("train", train.sample(ROWS, np.random.default_rng(0))), ("test", test)):
        np.savez(folder / name, id=rows.id, flux=rows.flux, error=rows.error, z=rows.z, **shared)
    for band, curve in zip(test.bands, curves, strict=True):
        write(f"filt/{band}.pb", *thinned(curve), header=band)
    wavelength = np.geomspace(100, 1e7, 2000)
    for name in (
        "SB_calzetti",
        "MW_seaton",
    ):  # the second is only for Galactic extinction, which is not applied
        write(f"ext/{name}.dat", wavelength, calzetti(np.maximum(wavelength, 900)))
    for name in ("VegaLCB", "BD+17o4708", "SunLCB"):  # only for magnitudes other than AB
        write(f"vega/{name}.sed", wavelength, wavelength**-2.0)
    ultraviolet = np.arange(18.0, 1216)
    for k in range(81):
        write(
            f"opa/tau{k:02d}.out", ultraviolet, np.minimum(igm_transmission(ultraviolet, k / 10), 1)
        )
    (folder / "opa" / "OPACITY.dat").write_text(
        "".join(f"{k / 10} tau{k:02d}.out\n" for k in range(81))
    )
    # eazy ships no prior, so it gets that of our untrained fit.
    z, magnitudes = np.arange(0.005, 7.1, 0.01), np.arange(12, 30, 0.5)
    write(
        "prior.txt", z, Prior(z)(magnitudes).sum(1).T, header=" ".join(map(str, ["z", *magnitudes]))
    )


def row(name, code, library, trained, found):
    scores = {
        "NMAD": found["nmad"],
        "Outliers (%)": found["outliers"],
        "Rows/s": round(found["rate"]),
    }
    return {"Set": name, "Code": code, "Templates": library, "Trained": trained} | scores


def peers(name, train, test):
    for peer, library in LIBRARIES.items():
        with tempfile.TemporaryDirectory() as folder:
            prepare(Path(folder), train, test)
            script = Path(__file__).resolve().with_name("templates_peer.py")
            runs = timed(os.environ["PEERS_PYTHON"], script, peer, folder, library).json
        for trained, estimates in runs.items():
            for column, found in estimates.items():
                yield row(name, f"{peer} {column}", library.stem, trained, found)


def ours(name, train, test):
    methods = {
        path.stem: pzazz.Templates(galaxies=str(path), agn="none") for path in LIBRARIES.values()
    }
    for library, method in (methods | {"built-in": pzazz.Templates()}).items():
        for trained, rows in (("no", train.without_redshifts()), ("yes", train)):
            with using_threads(1):
                model = method.fit(rows)
                scores = scored(model.predict(test), test.z)  # which also loads the compiled code
                start = time.process_time()
                count = len(model.predict(test).estimates["z_phot"])
                rate = count / (time.process_time() - start)
            yield row(name, "pzazz", library, trained, scores | {"rate": rate})


if __name__ == "__main__":
    for name in sys.argv[1:] or ("jwst", "deep2", "sdss_mgs"):
        pair = catalogs(name)
        show([*(peers(name, *pair) if "PEERS_PYTHON" in os.environ else ()), *ours(name, *pair)])
