"""Weights correct a selection once, and strategies that wrap a method change it."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import BANDS, relation
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pzazz
from pzazz import TPZ, InputError, LogZ, Network, Reweight, Templates, WeightedValidation
from pzazz.methods.crossfit import TUNING_FOLD, Folds
from pzazz.methods.photometry.density_ratio import DensityRatio
from pzazz.methods.training_set import with_spectra
from pzazz.workflows.nz.reweighting import neighbour_weights

RATIO = DensityRatio(components=3)
FOREST = TPZ(realizations=1, trees=20, importance=False)


def population(n, seed):
    """Simulated: fainter sources lie further away."""
    catalog = relation(n, seed)
    return replace(catalog, z=catalog.z + 0.2 * (catalog.magnitude[:, 3] - 19.5).clip(0))


def selected(n, seed):
    """Mostly its bright sources, weighted by inverse completeness."""
    catalog = population(n, seed)
    completeness = 0.15 + 0.85 / (1 + np.exp(3 * (catalog.magnitude[:, 3] - 20.7)))
    observed = np.random.default_rng([seed, 1]).random(n) < completeness
    return replace(catalog, weight=1 / completeness)[observed]


SPECTRA, TARGET = selected(5000, 1), population(3000, 2)


def test_spectra_that_their_weights_complete_are_like_the_target():
    rng = np.random.default_rng(0)
    assert RATIO.measure(replace(SPECTRA, weight=np.ones(len(SPECTRA))), TARGET, rng).distinct
    assert not RATIO.measure(SPECTRA, TARGET, rng).distinct


@pytest.mark.parametrize("power", [1.0, 0.5])
def test_reweighting_supplies_only_what_the_given_weights_lack(power, monkeypatch):
    given_sets = []
    monkeypatch.setattr(TPZ, "_fit", lambda self, train, *_: given_sets.append(train))
    spectra = replace(SPECTRA, weight=SPECTRA.weight**power)
    Reweight(FOREST, RATIO).fit(spectra, TARGET)
    reported = RATIO.measure(spectra, TARGET, np.random.default_rng(0)).weights
    for weights in (given_sets[0].weight, reported):
        mean = np.average(spectra.magnitude[:, 3], weights=weights)
        assert mean == pytest.approx(21, abs=0.08)


def test_nz_corrects_a_selection_once():
    found = pzazz.nz(SPECTRA, TARGET, bins=1, method=FOREST)["bins"][0]
    assert found["neighbours_mean"] == pytest.approx(TARGET.z.mean(), abs=0.02)
    assert found["cells_mean"] == pytest.approx(TARGET.z.mean(), abs=0.02)


@given(st.integers(0, 1000))
def test_weighted_neighbours_equal_a_count_over_all_pairs(seed):
    rng = np.random.default_rng(seed)
    spectra, target = rng.normal(size=(30, 3)), rng.normal(size=(80, 3))
    weight = rng.uniform(0.1, 5, 30)
    expected = []
    for point in spectra:
        apart = np.linalg.norm(spectra - point, axis=1)
        ball = np.argsort(apart)[:9]
        inside = np.mean(np.linalg.norm(target - point, axis=1) <= apart[ball].max())
        expected.append(inside / (8 / 30 * weight[ball].mean() / weight.mean()))
    assert_allclose(neighbour_weights(spectra, target, weight), expected)


@pytest.mark.parametrize("trees", [5, 40])
def test_heavy_sources_get_real_out_of_bag_pdfs(trees):
    heavy = np.arange(600) % 20 == 0
    train = replace(relation(600, 1), weight=np.where(heavy, 20.0, 1.0))
    found = pzazz.fit(train, method=replace(FOREST, trees=trees)).predict(train).estimates
    assert np.abs(found["z_phot_oof"] - train.z).max() < 0.4
    assert len(replace(FOREST, trees=trees).out_of_bag(train)[0]) == 600


def test_heavy_sources_keep_their_share_of_a_pdf():
    heavy = np.arange(1000) % 10 == 0
    z, weight = np.where(heavy, 1.5, 0.5), np.where(heavy, 9.0, 1.0)
    train = replace(relation(1000, 1), z=z, weight=weight)
    pdfs = replace(FOREST, min_leaf=150).fit(train).predict(relation(300, 2))
    assert pdfs.cdf(np.ones(300)).mean() == pytest.approx(0.5, abs=0.06)


def test_marked_rows_are_the_fold_on_which_choices_are_made():
    rng = np.random.default_rng(0)
    train = with_spectra(relation(1000, 1), rng)
    faint = train.magnitude[:, 3] > 21
    folds = Folds.of(replace(train, held_out=faint), rng)
    assert faint[folds.fold == TUNING_FOLD].all()
    assert_allclose(np.bincount(folds.fold), 200, atol=30)


def test_weighted_validation_makes_a_network_choose_on_sources_like_the_target(monkeypatch):
    chosen = []

    def recorded(self, train, target, folds, rng):
        chosen.append(train[folds.tuning_rows].magnitude[:, 3].mean())
        raise StopIteration

    monkeypatch.setattr(Network, "cross_fit", recorded)
    faint = relation(2000, 2, brightness=22)
    with pytest.raises(StopIteration):
        WeightedValidation(Network(), RATIO).fit(relation(2000, 1), faint)
    assert chosen[0] == pytest.approx(21.5, abs=0.15)  # halfway to the target


def test_log_z_makes_a_forest_resolve_the_lowest_redshifts():
    def sources(seed):
        """Simulated: r - i gives the redshift of a few nearby sources, u - g that of the rest."""
        catalog = relation(1000, seed)
        u_g, g_r, r_i = -np.diff(catalog.magnitude).T
        return replace(catalog, z=np.where(g_r > 0.6, 0.02 * np.exp(2 * r_i), 1 + 0.3 * u_g))

    forest, target = replace(FOREST, min_leaf=10, smoothing=0.001), sources(2)
    near = target[target.z < 0.2]

    def scatter(method):
        z_median = method.fit(sources(1)).predict(near).estimates["z_median"]
        return np.median(np.abs(np.log(z_median / near.z)))

    assert scatter(LogZ(forest)) < 0.8 * scatter(forest)


@pytest.mark.parametrize(
    "method",
    [
        LogZ(Templates()),
        WeightedValidation(Templates()),
        WeightedValidation(pzazz.Resample(TPZ(smoothing=0.01), draws=2)),
    ],
    ids=str,
)
def test_a_strategy_that_could_change_nothing_is_refused(method):
    filters = {band: f"sdss_{band}0" for band in BANDS}
    with pytest.raises(InputError, match="would change nothing"):
        method.fit(relation(60, 1, filters=filters), relation(60, 2))


@pytest.mark.parametrize("method", [LogZ(FOREST), Reweight(FOREST, RATIO)], ids=str)
def test_a_wrapped_forest_keeps_its_out_of_fold_estimates(method):
    train = replace(relation(400, 1), z=np.random.default_rng(0).uniform(0.5, 1.5, 400))
    found = pzazz.fit(train, TARGET, method=method).predict(train).estimates
    assert np.corrcoef(found["z_phot"], train.z)[0, 1] > 0.5
    assert abs(np.corrcoef(found["z_phot_oof"], train.z)[0, 1]) < 0.2
