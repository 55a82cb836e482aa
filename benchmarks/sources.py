"""What a source is: masses and rest-frame colours, distant galaxies, dwarfs and stars.

`dwarfs` needs STAR_PACKAGES, the folder that tools/learn_stars.py describes.
"""

import argparse
import logging
import os
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from common import DATA, PZAZZ, files, repeated, show, timed
from filters import FILTERS
from scipy.stats import median_abs_deviation

import pzazz
from pzazz.methods.population.spectra import at_rest
from pzazz.sed.filters import load_filter

sys.path.append(str(Path(__file__).parents[1] / "tools"))
import calibrate_masses
import learn_stars

OPTICAL = ("U", "B", "V", "R", "I", "Z")


def photometry(catalog):
    return replace(catalog.without_redshifts(), columns={}, keep=())


def differences(name, ours, theirs, low, high):
    error = np.ma.filled(np.ma.asarray(ours - theirs, float), np.nan)
    known = np.isfinite(error)
    return {
        "quantity": name,
        "sources": known.sum(),
        "offset": np.median(error[known]),
        "scatter": median_abs_deviation(error[known], scale="normal"),
        "in the interval (%)": 100 * np.mean(((low <= theirs) & (theirs <= high))[known]),
    }


def masses():
    """ZFOURGE's CDFS field at EAZY's redshifts: in all its bands, and in six optical ones."""
    catalog, is_clear = calibrate_masses.read_field(DATA, "zfourge_cdfs")
    for bands in catalog.bands, OPTICAL:
        seen = catalog.with_bands(bands)
        model = pzazz.fit(None, photometry(seen))
        found = model.predict(seen[is_clear], at_redshift="eazy_z").estimates
        theirs = {
            "log_mass": found["fast_log_mass"],
            "M_V": found["eazy_M_V"],
            "M_J": found["eazy_M_J"],
            "U_V": found["eazy_M_U"] - found["eazy_M_V"],
            "V_J": found["eazy_M_V"] - found["eazy_M_J"],
        }
        print(f"{len(bands)} bands, {is_clear.sum()} galaxies:")
        show(
            [
                differences(name, found[name], other, found[f"{name}_lo68"], found[f"{name}_hi68"])
                for name, other in theirs.items()
            ]
        )


def nearby():
    """SDSS galaxies' masses beside log M/L_i = -0.68 + 0.70 (g - i) of Taylor et al. 2011."""
    catalog = pzazz.read_catalog(files("sdss_mgs")[1])
    model = pzazz.fit(None, photometry(catalog), filters="sdss")
    bands = {"g": "sdss_g0", "i": "sdss_i0"}
    found = model.predict(catalog, at_redshift="z_spec", rest_bands=bands).estimates
    theirs = 1.15 + 0.70 * (found["M_g"] - found["M_i"]) - 0.4 * found["M_i"]
    ends = found["log_mass_lo68"], found["log_mass_hi68"]
    show([differences("log_mass", found["log_mass"], theirs, *ends)])


@cache
def jades(seed=0):
    catalog = pzazz.read_catalog(files("jades")[1])
    return catalog, pzazz.fit(None, photometry(catalog), seed=seed)


def distant():
    rows = []
    for seed in range(3):
        catalog, model = jades(seed)
        pdfs = model.predict(catalog)
        z_phot = pdfs.estimates["z_phot"]
        chosen, is_far = z_phot > 5, catalog.z > 5
        rows.append(
            {
                "seed": seed,
                "of six beyond 9, put beyond 8": np.sum(z_phot[catalog.z > 9] > 8),
                "z > 5 complete (%)": 100 * np.mean(chosen[is_far]),
                "and unflagged (%)": 100 * np.mean((chosen & (pdfs.flags == 0))[is_far]),
                "pure (%)": 100 * np.mean(is_far[chosen]),
            }
        )
    show(rows)


def held_out_dwarfs(packages):
    """Spectra of 1,000 to 2,400 K that the shipped stars did not learn from."""
    models = learn_stars.bt_settl(packages)
    yield "BT-Settl", [s for (t, _), s in models.items() if 1000 <= t <= 2400 and t % 200]
    cloudy = learn_stars.diamondback(packages, models)
    yield "Sonora Diamondback", [s for t, s in cloudy if t >= 1000 and t % 200][::5]


def dwarfs():
    """Simulated dwarfs, with the errors of JADES galaxies of the same magnitude in F444W."""
    (catalog, model), rng = jades(), np.random.default_rng(0)
    curves = at_rest([load_filter(FILTERS["jwst"][band]) for band in catalog.bands])
    rows = []
    for name, spectra in held_out_dwarfs(Path(os.environ["STAR_PACKAGES"])):
        colors = np.repeat(spectra @ curves.T, 10, axis=0)
        for magnitude in 24, 26, 27, 28, 29:
            is_near = np.abs(catalog.magnitude[:, -1] - magnitude) < 0.5
            like = catalog[rng.choice(np.flatnonzero(is_near), len(colors))]
            flux = colors / colors[:, -1:] * like.flux[:, -1:]
            sky = np.nanquantile(catalog.error, 0.2, axis=0)
            error = np.where(like.measured, np.hypot(sky, 0.05 * flux), np.nan)
            flux = flux + error * rng.standard_normal(flux.shape)
            found = model.predict(pzazz.Catalog.from_fluxes(catalog.bands, flux, error)).estimates
            rows.append(
                {
                    "spectra": f"{name} ({len(spectra)})",
                    "F444W": magnitude,
                    "z_phot > 5 (%)": 100 * np.mean(found["z_phot"] > 5),
                    "and unflagged (%)": 100
                    * np.mean((found["z_phot"] > 5) & (found["flags"] == 0)),
                    "flag 16 (%)": 100 * np.mean(found["flags"] & 16 > 0),
                }
            )
    show(rows)


def stars():
    """With no training stars: without spectra, and with half the galaxies' spectra."""
    rows = []
    for name in "zcosmos", "spiders":
        catalog, is_star = learn_stars.read_survey(DATA, name)
        is_quasar = np.zeros(len(catalog), bool)
        if name == "spiders":
            is_quasar = np.isin(np.strings.strip(catalog.columns["class"]), ["QSO", "BLAGN"])
        is_trained = ~is_star & (np.arange(len(catalog)) % 4 == 0)
        is_held_out = is_star & (is_star.cumsum() % 2 == 0)
        train = replace(catalog[is_trained], columns={}, keep=())
        for method, spectra in ("population", None), ("auto", train):
            model = pzazz.fit(spectra, photometry(catalog[~is_trained]))
            flags = model.predict(photometry(catalog)).flags
            groups = {
                "stars": is_star,
                "with photometry": is_star & (flags & 1 == 0),
                "not learnt from": is_held_out,
                "galaxies": ~is_star & ~is_quasar & ~is_trained,
                "quasars": is_quasar & ~is_trained,
            }
            shares = {
                f"{group} (%)": 100 * np.mean(flags[chosen] & 16 > 0) if chosen.any() else ""
                for group, chosen in groups.items()
            }
            rows.append({"survey": name, "method": method} | shares)
    show(rows)


def speed():
    """Whole commands on one core, with and without --properties."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path, (train, test) = f"{folder}/model.pzazz", files("deep2")
        for method, spectra in ("population", None), ("auto", train):
            pzazz.fit(spectra, test, filters=FILTERS["deep2"]).save(path)
            for count in 1000, 200_000:
                command = *PZAZZ, "predict", path, repeated(test, count, folder), "-q", "-o"
                plain = timed(*command, "z.parquet").seconds
                more = timed(*command, "z.parquet", "--properties").seconds
                rows.append({"method": method, "rows": count, "s": plain, "ratio": more / plain})
    show(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["masses", "nearby", "distant", "dwarfs", "stars", "speed"]
    parser.add_argument("parts", nargs="*", default=parts)
    logging.getLogger("pzazz").setLevel(logging.ERROR)
    for part in parser.parse_args().parts:
        globals()[part]()
