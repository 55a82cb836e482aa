"""X-ray luminosities of stars, and of sources with spectra."""

from dataclasses import replace

import numpy as np
from astropy.cosmology import Planck18
from helpers import relation
from numpy.testing import assert_allclose

from pzazz import Grid, PDFs
from pzazz.gaussians import binned
from pzazz.luminosity import XrayLuminosity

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
