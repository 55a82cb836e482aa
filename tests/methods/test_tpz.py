from dataclasses import replace

import numpy as np
import pytest
from helpers import BANDS, covered, relation
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeRegressor

from pzazz import TPZ, Catalog, Colors, Grid, InputError, PDFs
from pzazz.core.binning import binned
from pzazz.core.pdfs import Summary
from pzazz.methods.photometry.missing import FilledFeatures
from pzazz.methods.tpz.forest import Forest
from pzazz.methods.tpz.sharpening import Sharpening
from pzazz.methods.tpz.smoothing import Smoothing
from pzazz.methods.training_set import TrainingSet

TRAIN = relation(1000, 1)


@given(st.integers(0, 1000), st.integers(1, 8))
def test_flat_trees_equal_scikit_learns_own(seed, min_leaf):
    rng = np.random.default_rng(seed)
    x, new = (rng.normal(size=(n, 3)).round(1).astype(np.float32) for n in (80, 300))
    y, bins, weight = rng.random(80), rng.integers(20, size=80), rng.uniform(0.5, 2, 80)
    trees = [
        Forest.grow(x, y, bins, weight, attributes=2, min_leaf=min_leaf, seed=k) for k in range(3)
    ]
    forest, expected = Forest.joined(trees), np.zeros((300, 20))
    for k in range(3):
        tree = DecisionTreeRegressor(max_features=2, min_samples_leaf=min_leaf, random_state=k).fit(
            x, y, weight
        )
        for row, together in zip(expected, tree.apply(new)[:, None] == tree.apply(x), strict=True):
            row += np.bincount(bins[together], weight[together], 20) / weight[together].sum() / 3
    assert_allclose(forest.histograms(forest.leaves(new[None]), 20), expected, atol=1e-6)


def test_a_second_peak_keeps_its_probability():
    rng = np.random.default_rng(0)
    train = replace(
        TRAIN, z=np.where(np.arange(1000) % 100 < 85, 0.4, 1.6) + rng.normal(0, 0.02, 1000)
    )
    pdfs = TPZ(min_leaf=40).fit(train).predict(relation(200, 2))
    assert np.mean(pdfs.cdf(np.full(200, 1.8)) - pdfs.cdf(np.full(200, 1.4))) == pytest.approx(
        0.15, abs=0.02
    )
    assert np.median(pdfs.estimates["z_peak2"]) == pytest.approx(1.6, abs=0.02)


def test_bands_are_perturbed_before_colours_are_formed():
    train = relation(4000, 1, error=0.1, brightness=18)
    features = FilledFeatures.fit(Colors(scale="magnitude"), train, np.random.default_rng(0))
    moved = features(train, np.random.default_rng(1)) - features(train)
    assert_allclose(np.cov(moved.T) / 0.01, [[2, -1, 0], [-1, 2, -1], [0, -1, 2]], atol=0.12)


def test_realizations_widen_the_pdfs_of_noisy_photometry():
    train, target = replace(TRAIN, error=0.4 * TRAIN.flux), relation(200, 2)
    one, many = (TPZ(r, 40 // r, smoothing=0.01).fit(train).predict(target) for r in (1, 8))
    assert np.median(many.estimates["z_std"]) > 1.3 * np.median(one.estimates["z_std"])


def test_out_of_bag_pdfs_are_honest_even_with_duplicates():
    noise = replace(TRAIN, z=np.random.default_rng(0).uniform(0.5, 1.5, 1000))[
        np.arange(1000) % 250
    ]
    rows, pdfs = TPZ(min_leaf=1).out_of_bag(noise)
    assert abs(np.corrcoef(pdfs.estimates["z_mean"], rows.z)[0, 1]) < 0.2
    assert 0.6 < covered(pdfs, rows.z) < 0.8
    model, target = TPZ().fit(TRAIN), relation(1000, 2)
    fresh = 1.4826 * np.median(
        np.abs(model.predict(target).estimates["z_phot"] - target.z) / (1 + target.z)
    )
    assert model.out_of_bag_scores["nmad"] == pytest.approx(fresh, rel=0.15)


def test_the_chosen_smoothing_beats_too_little_and_too_much():
    target = relation(500, 2)

    def likelihood(smoothing):
        pdfs = TPZ(2, 10, smoothing=smoothing).fit(TRAIN).predict(target)
        return np.log(pdfs.mass[np.arange(500), pdfs.grid.index(target.z)] + 1e-6).mean()

    assert likelihood(None) > max(likelihood(0.001), likelihood(0.06)) + 0.1


def test_intervals_do_not_keep_the_width_of_the_leaves():
    target = relation(1500, 2)
    wide = TPZ(2, 20, sharpen=False).fit(TRAIN).predict(target)
    sharp = TPZ(2, 20).fit(TRAIN).predict(target)
    assert covered(wide, target.z) > 0.76
    assert covered(sharp, target.z) == pytest.approx(0.68, abs=0.04)
    assert covered(sharp, target.z, 95) == pytest.approx(0.95, abs=0.03)
    gain = np.log(sharp.density_at(target.z) / wide.density_at(target.z))
    assert gain.mean() > 0.03


@given(st.integers(0, 1000))
def test_sharpening_equals_its_formula(seed):
    rng, grid = np.random.default_rng(seed), Grid.reaching(1)
    means, sigmas = rng.uniform(0, 1, (3, 2)), rng.uniform(0.02, 0.3, (3, 2))
    mass = binned(grid.edges, means, sigmas, np.ones((3, 2)))
    blur, shares = Smoothing(grid, np.array([0.05]), np.ones(1)), rng.dirichlet(np.ones(5))
    blurred = mass.astype(float) @ blur.matrix
    blurred = np.maximum(blurred / blurred.max(1, keepdims=True), 1e-3)
    distance = (np.log1p(grid.centers) - 0.2 * np.arange(5)[:, None]) / 0.2
    windows = np.exp(-(distance**2) / 2) * (np.abs(distance) < 4)
    expected = np.zeros(mass.shape)
    for share, power in zip(shares, (0, 1, 2, 4, 8), strict=True):
        for window in windows / windows.sum(0):
            part = mass * window * blurred**power
            expected += share * part * (mass @ window / part.sum(1))[:, None]
    assert_allclose(Sharpening(blur, 0.2, shares)(mass), expected, atol=1e-5)


def test_coarse_bins_give_steps():
    pdfs = TPZ(1, 5, bins=5, smoothing=1e-4).fit(TRAIN).predict(TRAIN[:1])
    steps = np.abs(np.diff(pdfs.density[0])) > 1e-3
    assert 2 <= steps.sum() <= 10  # an edge falls inside a bin of the grid, which makes two


def test_importance_finds_the_colours_that_matter():
    rows = TPZ(features=Colors()).fit(TRAIN).importance.rows()
    assert [row["attribute"] for row in rows] == ["g-r", "u-g", "r-i"]
    assert rows[0]["rms"] > 2
    assert rows[2]["rms"] == pytest.approx(1, abs=0.05)
    assert len(rows[0]["by_redshift"]) >= 6


def test_the_mode_and_mean_have_their_own_errors_and_confidences():
    grid = Grid.reaching(3)
    mass = binned(
        grid.edges,
        np.array([[1.0, 1.0], [0.5, 2.0]]),
        np.full((2, 2), 0.1),
        np.array([[1, 1], [0.8, 0.2]]),
    )
    pdfs = replace(PDFs.unflagged(grid, mass), summary=Summary(rms_factor=0.05, mode_and_mean=True))
    found = pdfs.estimates
    assert found["z_err_mean"][0] == pytest.approx(0.0994, abs=5e-4)
    assert found["z_conf_mean"][0] == pytest.approx(0.683, abs=2e-3)
    assert found["z_conf_mode"][1] > 10 * found["z_conf_mean"][1]
    for name in ("mode", "mean"):
        z, h = found[f"z_{name}"], found[f"z_err_{name}"]
        assert_allclose(pdfs.cdf(z + h) - pdfs.cdf(z - h), 0.68, atol=1e-5)


def test_a_gap_can_say_something_of_the_redshift():
    lost = np.arange(1000) % 4 == 0
    train = replace(TRAIN, z=TRAIN.z + lost).hiding(lost[:, None] & (np.arange(4) == 0))
    found = (
        TPZ()
        .fit(train)
        .predict(Catalog.from_magnitudes(BANDS, [[21, 21, 21, 21], [np.nan, 21, 21, 21]]))
    )
    assert_allclose(found.estimates["z_phot"], [0.9, 1.9], atol=0.1)


def test_too_many_trees_are_refused():
    with pytest.raises(InputError, match="at most 10,000"):
        TPZ(realizations=1000, trees=1000)


def test_a_grid_of_two_bins_is_enough():
    train = TrainingSet.of(TRAIN[:100], Grid.reaching(0.01))
    assert_allclose(
        TPZ(realizations=1, trees=3).fit(train).predict(train[:5]).mass.sum(1), 1, rtol=1e-5
    )
