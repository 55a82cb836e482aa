import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import BANDS, SCATTER, covered, pzazz_cli, relation
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import kstest, norm

import pzazz
from pzazz import (
    TPZ,
    Adapt,
    Calibrate,
    Catalog,
    Debias,
    Estimator,
    Extrapolate,
    Flag,
    InputError,
    Model,
    Network,
    PDFs,
    Stack,
)
from pzazz.core.binning import binned
from pzazz.core.compute.device import Device, using_device
from pzazz.core.grid import Grid
from pzazz.core.stored import walk
from pzazz.io.tables.dispatch import write_table
from pzazz.methods.crossfit import Folds
from pzazz.methods.photometry.noise import NoiseModel
from pzazz.methods.pooling import fit_mixture_weights
from pzazz.methods.strategies.calibrate import _warp_mass
from pzazz.methods.strategies.stack import StackModel
from pzazz.methods.training_set import with_spectra
from pzazz.simulation import as_columns
from pzazz.workflows.nz.reweighting import neighbour_weights

SMALL = {"width": 32, "steps": 300, "dropout": 0.05, "gaussians": 3}
TRAIN, TARGET = relation(4000, 1), relation(4000, 2)


class OracleModel(Model):
    grid: Grid
    settings: "Oracle"

    def predict(self, catalog):
        u, g, r, i = catalog.magnitude.T
        mean = 0.9 + 0.25 * (g - r) + 0.2 * np.tanh(u - g) + self.settings.bias
        sigma = SCATTER * np.where(i > 21, self.settings.faint, self.settings.bright)
        return PDFs.unflagged(self.grid, binned(self.grid.edges, mean, sigma))


class Oracle(Estimator):
    """The true p(z | x) of `relation`, spoilt by a bias and by factors on its width."""

    bias: float = 0.0
    bright: float = 1.0
    faint: float = 1.0

    def _fit(self, train, target, rng):
        return OracleModel(train.grid, self)


def test_a_network_finds_both_peaks_on_either_device():
    far = np.arange(4000) % 4 == 0
    model = Network(**SMALL).fit(replace(TRAIN, z=TRAIN.z + 1.5 * far))
    pdfs = model.predict(TARGET[:300])
    assert np.mean(1 - pdfs.cdf(np.full(300, 1.7))) == pytest.approx(0.25, abs=0.04)
    assert np.median(np.abs(pdfs.estimates["z_peak2"] - TARGET.z[:300] - 1.5)) < 0.06
    with using_device(Device(jax=True)):
        assert_allclose(model.predict(TARGET[:300]).mass, pdfs.mass, atol=1e-4)


def with_telling_errors(catalog, seed):
    """Half the sources have errors three times as large, and lie 0.3 further."""
    marked = np.random.default_rng(seed).random(len(catalog)) < 0.5
    return replace(
        catalog, z=catalog.z + 0.3 * marked, error=catalog.error * (1 + 2 * marked[:, None])
    )


def test_errors_are_used_only_if_they_help_and_the_targets_are_alike():
    train, target = with_telling_errors(TRAIN[:1500], 0), with_telling_errors(TARGET[:500], 1)
    other_survey = replace(target, error=target.error * 5)
    model = Network(**SMALL).fit(train, target)
    assert all(errors for *_, errors in model.recipes)
    assert np.std(model.predict(target).estimates["z_phot"] - target.z) < 0.08
    assert not any(errors for *_, errors in Network(**SMALL).fit(train, other_survey).recipes)
    # A model that uses errors ignores those unlike any that it saw.
    assert covered(model.predict(replace(target, error=target.error * 100)), target.z, 95) > 0.9
    assert not NoiseModel.fit(train).describes(replace(target, error=target.error * np.nan))


def test_more_regularisation_is_chosen_when_there_is_nothing_to_learn():
    noise = replace(TRAIN[:400], z=np.random.default_rng(0).uniform(0.5, 1.5, 400))
    usual, chosen = (
        Network(length=3, use_errors=False, search=on).fit(noise).recipes[0] for on in (False, True)
    )
    assert chosen[0] < usual[0]
    assert chosen[1] > usual[1]


@given(st.floats(0.05, 0.95))
def test_the_best_shares_maximise_the_likelihood(share):
    x = np.where(np.arange(400) < 400 * share, -2, 2) + np.random.default_rng(0).normal(size=400)
    likelihood, trials = norm.pdf(x[:, None], [-2, 2]), np.linspace(0, 1, 1001)
    best = trials[np.log(likelihood @ [trials, 1 - trials]).sum(0).argmax()]
    assert fit_mixture_weights(likelihood, np.ones(400))[0] == pytest.approx(best, abs=2e-3)


def test_a_stack_shares_by_likelihood_and_drops_the_useless():
    train = replace(TRAIN, z=TRAIN.z + 0.5 * (np.arange(4000) % 10 < 3))
    model = Stack((Oracle(), Oracle(bias=0.5), Oracle(bias=1.0))).fit(train)
    assert_allclose(model.shares, [0.7, 0.3], atol=0.01)
    assert len(model.dropped) == 1


def test_out_of_fold_pdfs_know_nothing_of_their_own_redshifts():
    rng = np.random.default_rng(0)
    noise = with_spectra(replace(TRAIN[:500], z=rng.uniform(0.5, 1.5, 500)), rng)
    stack = Calibrate(Stack((Network(steps=600, dropout=0, width=64), TPZ(1, 20, min_leaf=1))))
    crossed = stack.cross_fit(noise, None, Folds.of(noise, rng), rng)
    seen, unseen = (
        pdfs.density_at(noise.z).mean()
        for pdfs in (crossed.model().predict(noise), crossed.out_of_fold_pdfs(np.arange(500)))
    )
    assert unseen < 1.05  # the truth is 1
    assert seen > 1.1 * unseen


@given(st.integers(0, 1000))
def test_warping_equals_interpolating_the_cdf(seed):
    rng = np.random.default_rng(seed)
    mass, floor = (
        rng.dirichlet(np.full(30, 0.3), 4).astype(np.float32),
        np.full(30, 1 / 30, np.float32),
    )
    tables = 0.97 * np.linspace(0, 1, 65) ** rng.uniform(0.5, 2, (4, 1))
    cdf = np.cumsum(mass, 1)
    expected = [
        np.diff(np.interp(row, np.linspace(0, 1, 65), table), prepend=0)
        for row, table in zip(cdf, tables, strict=True)
    ]
    assert_allclose(
        _warp_mass(mass, floor, tables, np.arange(4)), np.add(expected, 0.001), atol=1e-5
    )


@pytest.mark.parametrize(
    "spoilt",
    [Oracle(), Oracle(bright=0.7, faint=0.7), Oracle(bias=0.012), Oracle(bright=1.4, faint=0.7)],
)
def test_calibration_makes_intervals_honest_at_every_magnitude(spoilt):
    train, target = (
        catalog[catalog.magnitude[:, 3] < 22] for catalog in (TRAIN, TARGET)
    )  # selected in i
    pdfs, i = Calibrate(spoilt).fit(train).predict(target), target.magnitude[:, 3]
    assert kstest(pdfs.cdf(target.z), "uniform").statistic < 0.03
    for rows in (i < 20.3, i > 21.6):
        assert covered(pdfs[rows], target.z[rows]) == pytest.approx(0.68, abs=0.06)


def test_calibration_gives_outliers_a_place_in_the_tails():
    rng = np.random.default_rng(0)
    train, target = (
        replace(c, z=np.where(rng.random(4000) < 0.04, rng.uniform(0.3, 1.5, 4000), c.z))
        for c in (TRAIN, TARGET)
    )
    before, after = (
        pzazz.score(pzazz.Outcomes.of(e.fit(train).predict(target), target))
        for e in (Oracle(), Calibrate(Oracle()))
    )
    assert before["tails"] > 2.5
    assert after["tails"] < 0.6


def test_the_gomes_correction_removes_a_bias():
    pdfs = Debias(Oracle(bias=0.03)).fit(TRAIN).predict(TARGET)
    assert abs(np.mean(pdfs.estimates["z_mean"] - TARGET.z)) < 0.004
    assert covered(pdfs, TARGET.z) == pytest.approx(0.68, abs=0.03)


@pytest.mark.parametrize("trend", [0.0, 0.3])
def test_faintness_means_distance_only_as_far_as_it_did_in_training(trend):
    train = replace(
        TRAIN,
        z=np.random.default_rng(0).permutation(TRAIN.z)
        * np.exp(trend * (TRAIN.magnitude.mean(1) - 21)),
    )
    sources = Catalog.from_magnitudes(BANDS, [[21] * 4, [24.5] * 4])
    found = Extrapolate(Oracle()).fit(train).predict(sources).estimates
    assert found["p_beyond"][0] == 0
    assert found["z_mean"][0] == pytest.approx(0.9, abs=1e-3)
    moved = (found["z_mean"][1] - 0.9) / 1.9
    assert moved == pytest.approx(0.005 if trend else 0, abs=0.001)
    assert (found["p_beyond"][1] > 0.005) == bool(trend)


def test_the_faint_prior_costs_little_where_faint_sources_are_no_further_away():
    """The spectra's redshifts rise with magnitude by their selection alone."""
    chosen = np.abs(TRAIN.z - 0.9 - 0.2 * (TRAIN.magnitude[:, 3] - 21)) < 0.1
    faint = relation(2000, 3, brightness=24)
    plain, hedged = (
        pzazz.score(pzazz.Outcomes.of(e.fit(TRAIN[chosen]).predict(faint), faint))
        for e in (Oracle(), Extrapolate(Oracle()))
    )
    assert 0 < hedged["nll"] - plain["nll"] < 0.06


def test_auto_holds_the_very_networks_of_the_method_network():
    target = relation(500, 3, brightness=22)
    alone, whole = (
        pzazz.fit(TRAIN[:600], target, method=m, zmax=3, **SMALL).core for m in ("network", "auto")
    )
    stack = next(walk(whole, StackModel))
    assert_allclose(stack.models[0].predict(target).mass, alone.predict(target).mass)
    assert stack.shares[0] >= 0.5


def test_calibration_is_weighted_toward_a_target_that_differs():
    faint, inner = (
        relation(2000, 3, brightness=22),
        Calibrate(Oracle(faint=0.6), by_magnitude=False),
    )
    plain, adapted = inner.fit(TRAIN), Adapt(inner, choosing=1).fit(TRAIN, faint)
    assert covered(adapted.predict(faint), faint.z) > covered(plain.predict(faint), faint.z) + 0.04
    assert "1.0 mag fainter" in adapted.notes()[0]
    assert Adapt(inner).fit(TRAIN, TARGET).notes() == [
        "The target's photometry is like the training set's."
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"zero_points": "fit"}, "--target or --calibrators"),
        ({"zero_points": "q=0.1"}, "band in the zero points 'q'"),
        ({"zero_points": "maybe"}, "auto, fit, off"),
        ({"calibrators": TARGET[:3]}, "10 are needed"),
        ({"method": "gpz", "effort": "quick"}, "auto and network"),
    ],
)
def test_options_that_cannot_act_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        pzazz.fit(TRAIN[:200], **options)


def stars(n, seed):
    magnitude = np.random.default_rng(seed).normal(0, 0.05, (n, 4)) + np.array([23, 21, 20.8, 22])
    return Catalog.from_magnitudes(BANDS, magnitude, np.full((n, 4), 0.002), z=np.zeros(n))


@pytest.mark.parametrize("marked", ["z = 0", "class", "option"])
def test_stars_in_the_training_file_teach_a_flag(marked):
    train, kind = (
        Catalog.concatenate([TRAIN[:600], stars(60, 1)]),
        np.repeat(["GALAXY", "STAR"], [600, 60]),
    )
    if marked != "z = 0":
        train = replace(
            train,
            z=np.where(train.z, train.z, 3.0),
            columns={"CLASS" if marked == "class" else "kind": kind},
        )
    model = pzazz.fit(
        train, method="gpz", basis=4, stars="kind==star" if marked == "option" else None
    )
    found = model.predict(Catalog.concatenate([TARGET[:200], stars(20, 2)])).estimates
    assert (found["flags"] & Flag.STAR > 0).tolist() == [False] * 200 + [True] * 20
    assert model.grid.zmax < 3


def test_zero_as_a_marker_for_no_redshift_teaches_nothing():
    train = replace(TRAIN[:600], z=np.where(TRAIN.magnitude[:600, 3] > 21.3, 0, TRAIN.z[:600]))
    assert "p_star" not in pzazz.fit(train, method="gpz", basis=4).predict(TARGET[:5]).estimates


def test_training_sources_are_marked_and_validation_is_honest(tmp_path):
    noise = replace(TRAIN[:300], z=np.random.default_rng(0).uniform(0.5, 1.5, 300))
    target = Catalog.concatenate([TARGET[:50].without_redshifts(), noise[::-1]])
    result = pzazz.run(noise, target, tmp_path, members=[TPZ(1, 30, min_leaf=1)])
    found = result.model.predict(target).estimates
    assert found["in_training"].tolist() == [False] * 50 + [True] * 300
    assert np.isnan(found["z_phot_oof"][:50]).all()
    assert np.corrcoef(found["z_phot"][50:], target.z[50:])[0, 1] > 0.5
    assert abs(np.corrcoef(found["z_phot_oof"][50:], target.z[50:])[0, 1]) < 0.2
    assert result.validation["n"] == 240
    assert result.validation["rmse"] > 0.27


@pytest.mark.parametrize(("sources", "bands"), [(100, 2), (100, 50), (12, 3)])
def test_the_default_works_on_few_sources_and_few_or_many_bands(sources, bands):
    rng = np.random.default_rng(0)
    z = rng.uniform(0.1, 2, sources + 200)
    magnitude = 20 + z[:, None] * np.linspace(1, -1, bands) + rng.normal(0, 0.05, (len(z), bands))
    magnitude[:, 2:][rng.random((len(z), bands - 2)) < 0.1] = np.nan
    catalog = Catalog.from_magnitudes(
        [f"b{k}" for k in range(bands)], magnitude, 0.05 + 0 * magnitude, z=z
    )
    pdfs = pzazz.fit(catalog[:sources], catalog[sources:]).predict(catalog[sources:])
    assert np.median(np.abs(pdfs.estimates["z_phot"] - z[sources:])) < (
        0.06 if sources == 100 else 0.3
    )
    assert covered(pdfs, z[sources:], 95) > 0.8


def test_neighbour_weights_equal_a_count_over_all_pairs():
    spectra, target = (
        np.random.default_rng(seed).normal(seed, 1, (n, 3)) for seed, n in ((0, 60), (1, 200))
    )
    radius = np.sort(np.linalg.norm(spectra[:, None] - spectra, axis=2), 1)[:, 8]
    inside = (np.linalg.norm(spectra[:, None] - target, axis=2) <= radius[:, None]).sum(1)
    assert_allclose(neighbour_weights(spectra, target), inside / 200 / (8 / 60))


def test_nz_recovers_each_bins_mean_and_counts_the_uncovered(tmp_path):
    def written(name, catalog):
        write_table(
            tmp_path / name,
            as_columns(replace(catalog, columns={"ra": catalog.z, "dec": catalog.z})),
        )
        return tmp_path / name

    chance = 1 / (1 + np.exp(4 * np.subtract(*TRAIN.magnitude[:, 1:3].T)))  # the spectra are blue
    train = written("train.parquet", TRAIN[np.random.default_rng(0).random(4000) < 0.1 + chance])
    options = ("--bins", "0,0.9,3", "--method", "tpz", "--set", "realizations=2", "-o", tmp_path)
    pzazz_cli("nz", train, written("target.parquet", TARGET), *options)
    z_phot = pzazz.fit(train, method="tpz", realizations=2).predict(TARGET).estimates["z_phot"]
    bins, curves = pd.read_csv(tmp_path / "bins.csv"), pd.read_csv(tmp_path / "nz.csv")
    true = [TARGET.z[z_phot < 0.9].mean(), TARGET.z[z_phot >= 0.9].mean()]
    for kind in ("stacked", "neighbours", "cells"):
        assert_allclose(bins[f"{kind}_mean"], true, atol=0.025)
        assert bins[f"{kind}_error"].between(0.001, 0.015).all()
        assert curves[f"{kind}_2"] @ (curves["z_high"] - curves["z_low"]) == pytest.approx(1)
    assert bins["uncovered_fraction"].max() < 0.2
    pzazz_cli("nz", train, written("deep.parquet", relation(2000, 3, brightness=24)), *options)
    assert (
        min(
            row["uncovered_fraction"]
            for row in json.loads((tmp_path / "nz.json").read_text())["bins"]
        )
        > 0.6
    )
