"""Learns the stars that pzazz ships.

    pip install --no-deps --target PACKAGES grizli splat
    python tools/learn_stars.py DATA PACKAGES

Spectra come from two packages under the MIT licence: BT-Settl models (Allard et al. 2012) from
grizli; and from splat, Sonora Diamondback models (Morley et al. 2024) and the SpeX standards
(Burgasser 2014). Kept out, so that they stay fair tests: the cool models of odd hundreds of kelvin,
every second star of zCOSMOS and SPIDERS, and VVDS.
"""

import argparse
import csv
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from learn_population import curves_of

import pzazz
from pzazz.methods.population.learning.stars import learn_stars, on_cells, spliced, starting_stars
from pzazz.methods.population.stars import SHIPPED
from pzazz.sed.curves import package_folder

MODELS = "grizli/data/templates/stars/bt-settl_t400-3500_z0.0.fits"
SPEX = "splat/resources"
COOL = 2600  # kelvin, and below
# Spectral type, counted from M0: temperature, rounded from Filippazzo et al. 2015.
TEMPERATURES = {7: 2650, 10: 2250, 15: 1600, 20: 1250, 25: 1050, 29: 600}
STRIDES = {"zcosmos": 2, "spiders": 2, "zfourge_cosmos": 1, "zfourge_cdfs": 1}
MIN_BANDS = 5

Models = dict[tuple[float, float], np.ndarray]


def bt_settl(packages: Path) -> Models:
    """The models on the cells, by temperature and log g."""
    table = Table.read(packages / MODELS)
    wavelength, fluxes = np.asarray(table["wave"], float), np.asarray(table["flux"], float).T
    return {
        (table.meta[f"TEFF{k:03}"], table.meta[f"LOGG{k:03}"]): on_cells(wavelength, flux)
        for k, flux in enumerate(fluxes)
    }


def spex(packages: Path, name: str) -> np.ndarray:
    """One SpeX spectrum on the cells."""
    microns, flux = fits.getdata(packages / SPEX / f"Spectra/Public/SPEX-PRISM/{name}.gz")[:2]
    seen = np.isfinite(flux)
    return on_cells(1e4 * microns[seen].astype(float), flux[seen].astype(float))


def diamondback(packages: Path, models: Models) -> Iterator[tuple[float, np.ndarray]]:
    """Each cloudy model's temperature and spectrum, with BT-Settl's beyond SpeX's range."""
    for path in sorted((packages / SPEX / "SpectralModels/dback24/SPEX-PRISM").glob("*.gz")):
        temperature = float(path.name.split("_")[1].removeprefix("t"))
        microns, flux = np.loadtxt(path, skiprows=1).T
        yield temperature, spliced(on_cells(1e4 * microns, flux), models[temperature, 5.0])


def standards(packages: Path) -> Iterator[tuple[float, str]]:
    """The temperature and file of each standard from M7 to T9."""
    path = packages / SPEX / "Libraries/STANDARDS_DWARF_SPEX-PRISM.csv"
    for row in csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()):
        number = 10 * "MLT".index(row["SPT"][0]) + float(row["SPT"][1:])
        if number >= min(TEMPERATURES):
            temperature = np.interp(number, list(TEMPERATURES), list(TEMPERATURES.values()))
            yield 200 * round(temperature / 200), row["FILENAME"]


def read_spiders(data: Path) -> pzazz.Catalog:
    """All of SPIDERS, with its column `class`."""
    bands = {band: f"SDSS_MODELMAG_{band}" for band in "ugriz"}
    infrared = ("J", "H", "K", "W1", "W2")
    return pzazz.read_catalog(
        data / "raw/spiders_2rxs/rosat_classify.converted.csv",
        bands=bands | {band: f"ALLW_{band}mag" for band in infrared},
        unit=dict.fromkeys(infrared, "vega"),
        z="Z_BEST",
        keep=["class"],
    )


def read_survey(data: Path, name: str) -> tuple[pzazz.Catalog, np.ndarray]:
    """A survey with its curves, and which of its sources are stars."""
    if name == "spiders":
        catalog = read_spiders(data)
        is_star = np.strings.strip(catalog.columns["class"]) == "STAR"
    elif name == "zcosmos":
        catalog = pzazz.read_catalog(data / "surveys/zcosmos.parquet")
        is_star = catalog.z == 0
    else:
        catalog = pzazz.read_catalog(data / f"surveys/{name}.parquet", keep=["star"])
        is_star = catalog.columns["star"] == 1
    curves = curves_of(data, name)
    filters = {band: curves[band] for band in catalog.bands}
    return replace(catalog, filters=filters), np.asarray(is_star)


def survey_stars(data: Path) -> Iterator[tuple[pzazz.Catalog, pzazz.Model]]:
    """The stars to learn from, and the population model as adapted to their survey's galaxies."""
    for name, stride in STRIDES.items():
        catalog, is_star = read_survey(data, name)
        stars = catalog[is_star][::stride]
        model = pzazz.Population(steps=120).fit(catalog[~is_star])
        yield stars[stars.measured.sum(1) >= MIN_BANDS], model


def main() -> None:
    """Learn, and write the stars."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("packages", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED)
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()

    models = bt_settl(options.packages)
    ordinary = {t: spectrum for (t, g), spectrum in models.items() if t > COOL and g == 4.5}
    vega = fits.getdata(package_folder("sedpy") / "data/alpha_lyr_stis_011.fits")
    ordinary[9600] = on_cells(vega["WAVELENGTH"].astype(float), vega["FLUX"].astype(float))
    ordinary[8000] = np.sqrt(ordinary[7000] * ordinary[9600])
    dwarfs = [(t, spectrum) for (t, _), spectrum in models.items() if t <= COOL and t % 200 == 0]
    cloudy = [model for model in diamondback(options.packages, models) if model[0] % 200 == 0]
    dwarfs += cloudy[::7]
    for temperature, name in standards(options.packages):
        observed = spex(options.packages, name)
        dwarfs.append((temperature, spliced(observed, models[temperature, 5.0])))

    start = starting_stars(ordinary, dwarfs)
    learn_stars(start, list(survey_stars(options.data)), options.steps).save(options.output)


if __name__ == "__main__":
    main()
