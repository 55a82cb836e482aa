"""X-ray luminosities of stars, and of sources with spectra."""

from dataclasses import replace

import numpy as np
from astropy.cosmology import Planck18
from helpers import relation
from numpy.testing import assert_allclose

import pzazz
from pzazz import Grid, PDFs
from pzazz.core.binning import binned
from pzazz.io.tables.dispatch import read_columns
from pzazz.workflows.luminosity import XrayLuminosity

FLUX = 1e-14


def log_lx(z):
    """For a photon index of 2, which needs no K correction."""
    return np.log10(4 * np.pi * Planck18.luminosity_distance(z).to_value("cm") ** 2 * FLUX)


def test_a_spectrum_overrules_the_pdf_and_a_star_is_no_agn():
    cases = [  # z_spec, class, p_star; log_lx, p_lx_above_42
        (np.nan, "", 0.2, log_lx(1), 0.8),
        (0, "", 0, log_lx(1), 1),
        (-99, "", 0.9, np.nan, 0.1),
        (0.05, "GALAXY", 0, log_lx(0.05), 0),
        (2, "QSO", 0.9, log_lx(2), 1),
        (-1e-4, "", 0, np.nan, 0),
        (1e-4, "", 0, np.nan, 0),
        (1.5, "STAR", 0, np.nan, 0),
    ]
    z, kind, p_star, expected, chance = map(np.array, zip(*cases, strict=True))
    grid = Grid.reaching(3)
    pdfs = PDFs.unflagged(grid, binned(grid.edges, np.ones(8), np.full(8, 0.02)), p_star=p_star)
    catalog = replace(relation(8), z=z, columns={"fx": np.full(8, FLUX), "class": kind})
    found = XrayLuminosity("fx", 2)(catalog, pdfs)
    assert_allclose(found["log_lx"], expected, atol=0.003)
    assert_allclose(found["p_lx_above_42"], chance, atol=1e-5)
    assert found["log_lx_lo68"][4] == found["log_lx"][4] == found["log_lx_hi68"][4]


def test_run_and_predict_read_the_targets_spectra_and_classes(tmp_path):
    magnitudes = relation(40, 2).magnitude.T
    target = {f"mag_{band}": column for band, column in zip("ugri", magnitudes, strict=True)}
    target |= {"fx": np.full(40, FLUX), "z_spec": np.full(40, 0.05)}
    target["class"] = np.resize(["GALAXY", "STAR"], 40)
    xray = {"xray_flux": "fx", "photon_index": 2}
    run = pzazz.run(relation(100, 1), target, tmp_path, method="tpz", realizations=1, **xray)
    assert run.validation["target"]["n"] == 20
    predicted = run.model.predict(target, **xray).estimates
    for found in read_columns(tmp_path / "redshifts.fits"), predicted:
        assert_allclose(found["log_lx"], np.resize([log_lx(0.05), np.nan], 40), atol=0.003)
        assert not found["p_lx_above_42"].any()
    del target["z_spec"]
    without = run.model.predict(target, z="z_spec", **xray).estimates
    assert np.array_equal(without["z_phot"], predicted["z_phot"])
