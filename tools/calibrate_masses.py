"""Fits the relation between rest-frame colours and mass that pzazz ships.

    python tools/calibrate_masses.py DATA

The colours are pzazz's own, at EAZY's redshifts, and the masses are FAST's, in ZFOURGE's COSMOS
field (Straatman et al. 2016). Its CDFS field is kept out, so that it stays a fair test.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from learn_population import curves_of
from scipy.optimize import least_squares
from scipy.stats import median_abs_deviation

import pzazz
from pzazz.methods.population.masses import SHIPPED, MassRelation

COLUMNS = ["eazy_z", "fast_log_mass", "eazy_M_U", "eazy_M_V", "eazy_M_J", "star", "xray_agn"]
MIN_SIGNAL = 10  # to noise, in Ks


def read_field(data: Path, name: str) -> tuple[pzazz.Catalog, np.ndarray]:
    """A ZFOURGE field with its curves, and which of its sources are well-measured galaxies."""
    catalog = pzazz.read_catalog(data / f"surveys/{name}.parquet", keep=COLUMNS)
    curves, ks = curves_of(data, name), catalog.bands.index("Ks")
    catalog = replace(catalog, filters={band: curves[band] for band in catalog.bands})
    is_clear = catalog.flux[:, ks] > MIN_SIGNAL * catalog.error[:, ks]
    return catalog, np.ma.filled(is_clear & (catalog.columns["star"] == 0), False)


def calibrate(found: dict[str, np.ndarray]) -> MassRelation:
    """From estimates that hold FAST's masses. Each range of redshift counts about alike."""
    u_v, v_j, z = found["U_V"], found["V_J"], found["eazy_z"]
    ranges = [np.quantile(x, [0.002, 0.998]).round(2).tolist() for x in (u_v, v_j, np.log1p(z))]
    relation = MassRelation([], ranges, 0)
    terms = np.column_stack(relation.terms(u_v, v_j, z))
    mass_to_light = found["fast_log_mass"] + 0.4 * found["M_V"]
    ranks = np.digitize(z, [0.5, 1, 1.5, 2, 3, 4])
    weight = np.bincount(ranks)[ranks] ** -0.4
    fit = least_squares(
        lambda c: weight / weight.mean() * (terms @ c - mass_to_light),
        np.zeros(terms.shape[1]),
        loss="soft_l1",
        f_scale=0.1,
    )
    scatter = median_abs_deviation(terms @ fit.x - mass_to_light, scale="normal")
    return replace(relation, coefficients=fit.x.round(4).tolist(), scatter=round(scatter, 3))


def main() -> None:
    """Fit, and write the relation."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    catalog, is_clear = read_field(parser.parse_args().data, "zfourge_cosmos")
    model = pzazz.fit(None, catalog)
    clear = catalog[is_clear & np.asarray(catalog.columns["xray_agn"] == 0)]
    found = model.predict(clear, at_redshift="eazy_z").estimates
    found = {name: np.ma.filled(column.astype(float), np.nan) for name, column in found.items()}
    known = np.isfinite(found["fast_log_mass"] + found["M_V"])
    relation = calibrate({name: column[known] for name, column in found.items()})
    SHIPPED.write_text(json.dumps(vars(relation)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
