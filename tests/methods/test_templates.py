import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers import covered, pzazz_cli
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pzazz
from pzazz import (
    TPZ,
    Catalog,
    Combine,
    Extrapolate,
    Flag,
    GPz,
    Hierarchical,
    InputError,
    State,
    Templates,
)
from pzazz.core.compute.device import Device, using_device
from pzazz.io.tables.dispatch import read_columns, write_table
from pzazz.methods.photometry.zero_points import corrected
from pzazz.methods.pooling import Hierarchy
from pzazz.methods.templates.prior import Prior
from pzazz.simulation import HATFIELD_BANDS, as_columns

FILTERS = {name: band.curve for name, band in HATFIELD_BANDS.items()}


@cache
def survey():
    """Simulated from the fit's templates, so these tests check its working, not its accuracy."""
    return tuple(replace(catalog, filters=FILTERS) for catalog in pzazz.simulate(800, 1000))


@cache
def untrained():
    return Templates().fit(survey()[0].without_redshifts())


@cache
def trained():
    return Templates().fit(survey()[0])


def exact(name, z, magnitude=22.0):
    """A source that is just this template."""
    model = untrained()
    flux = model.fluxes[model.names.index(name), np.argmin(np.abs(model.prior.z - z))].astype(float)
    flux *= 10 ** (-0.4 * (magnitude - 23.9)) / flux[3]
    return Catalog.from_fluxes(list(FILTERS), [flux], [0.01 * flux + 0.003])


def scores(model, catalog):
    return pzazz.score(pzazz.Outcomes.of(model.predict(catalog), catalog))


@given(st.integers(0, 999))
def test_the_matrix_products_equal_a_fit_of_each_model(row):
    model = untrained()
    (flux,), (weight,), _ = model.photometry(survey()[1][row])
    chi2 = np.empty(model.fluxes.shape[:2])
    for t, models in enumerate(model.fluxes.astype(float)):
        scale = np.maximum(models @ (weight * flux), 0) / (models**2 @ weight + 1e-30)
        chi2[t] = (flux - scale[:, None] * models) ** 2 @ weight
    each = np.exp((chi2.min() - chi2) / 2 / max(1, chi2.min() / (2 * np.count_nonzero(weight))))
    expected = [model.shares[model.kinds == kind] @ each[model.kinds == kind] for kind in range(4)]
    assert_allclose(model.likelihood(flux[None], weight[None])[0], expected, atol=2e-3)


def test_either_device_gives_the_same_fit():
    with using_device(Device(jax=True)):
        found = untrained().predict(survey()[1][:20]).mass
    assert_allclose(found, untrained().predict(survey()[1][:20]).mass, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "z", "magnitude"),
    [("El", 0.7, 22), ("Scd", 1.1, 23), ("SB2", 4.0, 25), ("QSO", 2.8, 21)],
)
def test_a_template_is_found_at_its_redshift_without_training(name, z, magnitude):
    found = untrained().predict(exact(name, z, magnitude)).table()[0]
    assert found["z_phot"] == pytest.approx(z, abs=0.03 * (1 + z))
    assert found["chi2"] < 4
    assert found["is_agn"] == (found["p_agn"] > 0.5) == (name == "QSO")
    assert untrained().grid.zmax >= 7 - 1e-9


def test_a_limit_constrains_and_a_missing_band_does_not():
    dropout = exact("SB2", 4.0, 25).hiding(np.arange(10) > 3)
    blue = np.arange(10) < 2
    limited = replace(dropout, state=np.where(blue, State.UPPER_LIMIT, dropout.state))
    limited.flux[0, :2], limited.error[0, :2] = [0.01, 0.06], 0.005
    far, unknown = (
        1 - untrained().predict(source).cdf([3.0])[0] for source in (limited, dropout.hiding(blue))
    )
    assert far > unknown + 0.4


def test_the_prior_is_a_probability_that_moves_out_with_faintness():
    prior = Prior(np.expm1(np.arange(0.005, 2, 0.01)))
    mass = prior(np.array([16.0, 20, 23, 26]))
    assert_allclose(mass.sum((1, 2)), 1, atol=1e-5)
    assert np.all(np.diff(mass.sum(1) @ prior.z) > 0.15)


def test_spectra_teach_the_zero_points_and_the_prior():
    train, target = (corrected(catalog, {"r": 0.2}, np.ones(len(catalog))) for catalog in survey())
    model = Templates().fit(train)
    assert model.photometry.offsets[2] - trained().photometry.offsets[2] == pytest.approx(
        -0.2, abs=0.03
    )
    assert scores(model, target)["nll"] < scores(untrained(), target)["nll"] - 0.3
    assert covered(model.predict(target), target.z) == pytest.approx(0.68, abs=0.1)
    near = Templates().fit(survey()[0][survey()[0].z < 0.4]).prior
    assert near(np.array([21.0])).sum((0, 1))[near.z < 0.5].sum() > 0.9


def test_bent_templates_carry_a_feature_to_redshifts_without_spectra():
    def bumped(catalog):
        rest = untrained().photometry.pivots / (1 + catalog.z[:, None])
        return replace(
            catalog, flux=catalog.flux * (1 + 0.5 * np.exp(-0.5 * (np.log(rest / 5000) / 0.1) ** 2))
        )

    train, target = map(bumped, survey())
    train, target = train[train.z < 0.7], target[(target.z > 0.8) & (target.z < 1.5)]
    bent, rigid = (
        scores(Templates(learn_shapes=on).fit(train), target)["nmad"] for on in (True, False)
    )
    assert bent < 0.8 * rigid


@pytest.mark.parametrize("coverage", [True, False])
def test_combined_takes_each_pdf_whole_from_one_part(coverage):
    train, target = survey()
    model = Combine(GPz(basis=10), Templates(), coverage).fit(train)
    found, learnt, fitted = (
        part.predict(target) for part in (model, model.learnt, model.templates)
    )
    handed, label = found.estimates["from_templates"], learnt.estimates["extrapolative"]
    assert_array_equal(found.mass, np.where(handed[:, None], fitted.mass, learnt.mass))
    assert handed[label].all()
    assert (handed.sum() > label.sum()) == coverage
    assert 0 < handed.mean() < 0.6


def test_the_hierarchy_is_the_published_formula():
    rng = np.random.default_rng(0)
    widths, fallback, masses = (
        rng.uniform(0.5, 2, 20),
        rng.dirichlet(np.ones(20)),
        rng.dirichlet(np.full(20, 0.3), (2, 5)),
    )
    terms = [
        np.prod((f * fallback + (1 - f) * masses) / widths, 0) ** (1 / 1.5)
        for f in np.linspace(0.05, 0.15, 201)
    ]
    expected = np.sum(terms, 0) * widths
    hierarchy = Hierarchy(fallback, beta=1.5, useless=0.1)
    assert_allclose(
        hierarchy(list(masses), widths), expected / expected.sum(1, keepdims=True), atol=1e-3
    )
    assert_allclose(
        hierarchy([masses[0], masses[1] * np.nan], widths),
        hierarchy([masses[0]], widths),
        atol=1e-6,
    )


def test_tuning_tells_independent_estimates_from_copies():
    rng, z = np.random.default_rng(0), np.arange(200.0)
    true = rng.integers(40, 160, 1500)
    first, second = (
        np.exp(-0.5 * ((z - (true + rng.normal(0, 5, 1500))[:, None]) / 5) ** 2) / 12.533
        for _ in "ab"
    )
    betas = [
        Hierarchy.tuned([first, other], np.ones(200), true, np.ones(1500), np.full(200, 0.005)).beta
        for other in (second, first)
    ]
    assert betas == [1, 2]


def test_templates_help_a_learner_beyond_its_spectra():
    train, target = survey()
    train, forest = train[train.z < 1], TPZ(1, 20, importance=False)
    with_filters, without = (
        Extrapolate(forest, use_templates=on).fit(train) for on in (True, False)
    )
    alone = scores(without, target)
    assert scores(with_filters, target)["nll"] < alone["nll"] - 0.15
    assert (
        scores(Hierarchical((Templates(), forest)).fit(train), target)["nll"] < alone["nll"] - 0.15
    )
    share, i = with_filters.predict(target).estimates["p_templates"], target.magnitude[:, 3]
    assert share[i > 24.5].mean() > max(0.6, share[i < 22].mean())


def test_it_runs_from_the_command_line_with_no_training_file(tmp_path):
    target = survey()[1][:200]
    write_table(tmp_path / "with.fits", as_columns(target))
    write_table(
        tmp_path / "bare.fits", {k: v for k, v in as_columns(target).items() if k != "z_spec"}
    )
    options = [
        "--method",
        "templates",
        *(f"--filter={band}={curve}" for band, curve in FILTERS.items()),
    ]
    pzazz_cli("run", tmp_path / "with.fits", "-o", tmp_path / "a", *options)
    pzazz_cli("run", tmp_path / "bare.fits", tmp_path / "bare.fits", "-o", tmp_path / "b", *options)
    pzazz_cli("fit", tmp_path / "bare.fits", "-o", tmp_path / "m", *options)
    pzazz_cli("predict", tmp_path / "m", tmp_path / "with.fits", "-o", tmp_path / "z.fits")
    first, *others = (
        read_columns(tmp_path / name) for name in ("a/redshifts.fits", "b/redshifts.fits", "z.fits")
    )
    for found in others:
        assert_array_equal(found["z_phot"], first["z_phot"])
    assert not (first["flags"] & Flag.OUTSIDE_COVERAGE).any()
    assert json.loads((tmp_path / "a/validation.json").read_text())["target"]["nmad"] < 0.07
    no_curves = pzazz_cli("run", tmp_path / "with.fits", "-o", tmp_path / "c", status=2)
    assert "filter curves are needed" in no_curves.stderr


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({}, "--filter BAND=CURVE"),
        ({"u": "sdss_u"}, r"Did you mean 'sdss_u0'\? `pzazz filters WORD` searches .* too\.$"),
        ({"q": "sdss_u0"}, "band in --filter 'q'"),
    ],
)
def test_missing_or_unknown_filters_are_named(filters, message):
    with pytest.raises(InputError, match=message):
        pzazz.fit(replace(survey()[0], filters={}), method="templates", filters=filters)
