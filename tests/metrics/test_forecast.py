"""Forecasts of the scores, against PDFs whose true errors are known."""

import numpy as np
import pytest

from pzazz import Grid, PDFs
from pzazz.core.binning import binned
from pzazz.metrics.forecast import forecast

GRID = Grid.reaching(5)


def claims(n, sigma, wild):
    """PDFs at z = 1 with this scatter in d, and this share at z = 3."""
    mean, width = np.tile([1.0, 3.0], (n, 1)), np.tile([2 * sigma, 0.1], (n, 1))
    return PDFs.unflagged(GRID, binned(GRID.edges, mean, width, np.tile([1 - wild, wild], (n, 1))))


def test_without_spectra_it_is_what_the_pdfs_claim():
    found = forecast(claims(500, 0.03, 0.1), claims(0, 1, 0), np.zeros(0), np.zeros(0), 1)
    assert found["outliers"].value == pytest.approx(10, abs=0.1)
    # The median miss is the 56th percentile of the main peak's.
    assert found["nmad"].value == pytest.approx(1.4826 * 0.765 * 0.03, rel=0.03)


def test_held_out_spectra_like_the_target_correct_the_claim():
    rng, pdfs = np.random.default_rng(0), claims(4000, 0.02, 0.05)
    is_like = np.arange(4000) < 2000
    z = rng.normal(1, np.where(is_like, 0.08, 0.04))
    z[rng.random(4000) < np.where(is_like, 0.15, 0.05)] = 3
    found = forecast(pdfs, pdfs, z, np.where(is_like, 1, 1e-6), 0)
    miss = np.abs(1 - z[is_like]) / (1 + z[is_like])
    assert found["outliers"].value == pytest.approx(100 * np.mean(miss > 0.15), rel=0.1)
    assert found["nmad"].value == pytest.approx(1.4826 * np.median(miss), rel=0.06)


def test_the_range_widens_where_there_are_no_spectra():
    pdfs = claims(1000, 0.02, 0.05)
    near, far = (forecast(pdfs, pdfs, np.ones(1000), np.ones(1000), share) for share in (0, 1))
    for name in near:
        assert far[name].low < near[name].low < near[name].value < near[name].high < far[name].high
