import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers import covered, pzazz_cli
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, ndtr, softmax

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
from pzazz.methods.population.likelihood import TAILS
from pzazz.methods.templates.modes import fluxes_with_modes
from pzazz.methods.templates.prior import Prior
from pzazz.sed.filters import load_filter
from pzazz.sed.inoue import inoue_transmission
from pzazz.sed.library import Kind, built_in_galaxies
from pzazz.sed.names import curves_for_bands
from pzazz.sed.photometry import flux_table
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
    flux = model.fluxes[model.names.index(name), np.argmin(np.abs(model.z - z)), 0].astype(float)
    flux *= 10 ** (-0.4 * (magnitude - 23.9)) / flux[3]
    return Catalog.from_fluxes(list(FILTERS), [flux], [0.01 * flux + 0.003])


def scores(model, catalog):
    return pzazz.score(pzazz.Outcomes.of(model.predict(catalog), catalog))


def fit_of_each_model(model, source):
    """ln(prior x L) and chi^2, templates by redshifts, from each model's covariance of bands."""
    (flux,), (weight,), magnitude = model.photometry(source)
    seen = weight > 0
    flux, weight, models = flux[seen], weight[seen], model.fluxes[..., seen].astype(float)
    mean, modes = models[:, :, 0], models[:, :, 1:]
    norm = mean**2 @ weight
    amplitude = np.maximum(mean @ (weight * flux) / norm, 0.5 / np.sqrt(norm))
    shared = np.einsum("tz,tzma,tzmb->tzab", amplitude**2, modes, modes)
    covariance = np.diag(1 / weight) + shared
    inverse = np.linalg.inv(covariance)
    whitened = np.einsum("tzab,tzb->tza", inverse, mean)
    information = (whitened * mean).sum(2)
    chi2 = inverse @ flux @ flux - (whitened @ flux) ** 2 / information
    volume = np.linalg.slogdet(covariance)[1] + np.log(amplitude**2 * information)
    log_likelihood = -volume / 2 - (TAILS + len(flux) - 1) / 2 * np.log1p(chi2 / TAILS)
    prior = model.prior(magnitude)[0][model.kinds] * model.shares[:, None]
    return np.log(prior) + log_likelihood, chi2


@pytest.mark.parametrize("row", range(6))
def test_the_fast_fit_equals_a_fit_of_each_model(row):
    model, source = untrained(), survey()[1][row]
    log_joint, chi2 = fit_of_each_model(model, source)
    joint = softmax(log_joint)
    edges = np.log1p(model.grid.edges)
    spread = 0
    for sigma, share in model.blur:
        kernel = np.diff(ndtr((edges - np.log1p(model.z)[:, None]) / sigma))
        spread += share * kernel / kernel.sum(1, keepdims=True)
    found = model.predict(source)
    assert_allclose(found.mass[0], joint.sum(0) @ spread, atol=2e-4)
    assert model.log_evidence(source)[0] == pytest.approx(logsumexp(log_joint), abs=0.02)

    peak = joint.sum(0).argmax()
    best, columns = joint[:, peak].argmax(), found.table()[0]
    assert columns["template"] == model.names[best]
    assert columns["chi2"] == pytest.approx(chi2[best, peak], abs=0.01)
    assert columns["p_agn"] == pytest.approx(joint[model.kinds == Kind.AGN].sum(), abs=2e-3)


def test_priors_held_a_few_at_a_time_give_the_same_fit(monkeypatch):
    expected = untrained().predict(survey()[1][:100])
    monkeypatch.setattr("pzazz.methods.templates.model._MAX_PRIOR_VALUES", 1)
    found = untrained().predict(survey()[1][:100])
    assert_allclose(found.mass, expected.mass, atol=2e-4)
    assert_array_equal(found.estimates["template"], expected.estimates["template"])


def drawn_from(model, floor, count=600):
    """Sources that follow the model's prior and modes, with this fractional scatter."""
    rng = np.random.default_rng(0)
    prior = model.prior(np.array([22.0]))[0][model.kinds] * model.shares[:, None].astype(float)
    pairs = rng.choice(prior.size, count, p=prior.ravel() / prior.sum())
    template, node = np.unravel_index(pairs, prior.shape)
    amounts = np.column_stack([np.ones(count), rng.normal(size=(count, 3))])
    flux = np.einsum("nm,nmb->nb", amounts, model.fluxes[template, node])
    flux *= 5.75 / flux[:, 3:4]
    flux = flux * (1 + floor * rng.normal(size=flux.shape)) + 0.03 * rng.normal(size=flux.shape)
    catalog = Catalog.from_fluxes(list(FILTERS), flux, np.full(flux.shape, 0.03))
    z = np.expm1(np.log1p(model.z[node]) + rng.uniform(-0.005, 0.005, count))
    return replace(catalog, filters=FILTERS), z


def test_the_modes_keep_intervals_honest_for_sources_that_differ_from_the_templates():
    catalog, z = drawn_from(untrained(), 0.04)
    model = Templates(error_floor=0.043).fit(catalog)
    rigid = replace(model, fluxes=model.fluxes * np.float32([[1], [0], [0], [0]]))
    with_modes, without = (covered(each.predict(catalog), z) for each in (model, rigid))
    assert 0.63 < with_modes < 0.77
    assert without < with_modes - 0.08


def test_photometry_alone_sets_the_floors_unless_they_are_given():
    tight, loose = (drawn_from(untrained(), floor)[0] for floor in (0.015, 0.07))
    assert Templates().fit(tight).photometry.floor[0] == pytest.approx(0.02)
    assert Templates().fit(loose).photometry.floor[0] == pytest.approx(0.056)
    both = drawn_from(untrained(), np.repeat([[0.015], [0.07]], [100, 500], 0))[0]
    for weight, floor in (np.arange(600) < 100, 0.02), (np.zeros(600), 0.04):
        model = Templates().fit(replace(both, weight=weight.astype(float)))
        assert model.photometry.floor[0] == pytest.approx(floor)
    assert "error floors" in Templates().fit(loose).notes()[0]
    for catalog in loose, survey()[0][:100]:
        assert_array_equal(Templates(error_floor=0.03).fit(catalog).photometry.floor, 0.03)


@pytest.mark.parametrize("spectra", [False, True])
def test_without_a_prior_one_band_says_nothing_and_brightness_does_not_matter(spectra):
    train = survey()[0][:200]
    model = Templates(prior=False).fit(train if spectra else train.without_redshifts())
    one_band = exact("Scd", 0.5).hiding(np.arange(10) != 8)
    found = model.predict(one_band)
    assert found.cdf([1.75])[0] == pytest.approx(0.25, abs=0.02)
    assert found.cdf([3.5])[0] == pytest.approx(0.5, abs=0.02)
    assert found.estimates["p_agn"][0] == pytest.approx(np.mean(model.kinds == Kind.AGN), abs=0.03)
    assert untrained().predict(one_band).cdf([1.75])[0] > 0.9

    source = survey()[1][:5]
    brighter = replace(source, flux=100 * source.flux, error=100 * source.error)
    assert_allclose(model.predict(brighter).mass, model.predict(source).mass, atol=1e-4)


def test_each_redshift_is_fitted_with_its_own_spectrum():
    red, blue = (t for t in built_in_galaxies() if t.name in ("El", "SB2"))
    evolving = replace(red, changes=(0.8,), later=(blue.spectrum,))
    z = np.array([0.2, 0.79, 0.81, 3.5])
    filters = [load_filter(curve) for curve in FILTERS.values()]
    found = fluxes_with_modes([evolving, blue], z, filters)
    fixed = fluxes_with_modes([red, blue], z, filters)
    assert_allclose(found[0], [*fixed[0, :2], *fixed[1, 2:]], rtol=1e-5, atol=1e-9)
    assert_allclose(found[1], fixed[1], rtol=1e-5, atol=1e-9)
    mean = flux_table(blue.spectrum[None], 0, z, filters, inoue_transmission)[0, 0]
    assert_allclose(found[1, :, 0], mean, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "galaxies", "worst_nmad"),
    [
        ("sdss_mgs", "built-in", 0.026),
        ("sdss_mgs", "lephare/COSMOS_SED/COSMOS_MOD.list", 0.021),
        ("jwst", "built-in", 0.042),
        ("jwst", "eazy/templates/fsps_full/tweak_fsps_QSF_12_v3.param", 0.036),
    ],
)
def test_intervals_are_honest_on_real_galaxies_without_spectra(data, name, galaxies, worst_nmad):
    options = {"unit": "ujy"} if name == "jwst" else {}
    catalog = pzazz.read_catalog(data / "suite" / name / "test.parquet", **options)
    filters = {band: f"sdss_{band}0" for band in "ugriz"} if name == "sdss_mgs" else None
    catalog = replace(catalog, filters=filters or curves_for_bands(catalog.bands))
    catalog = catalog.sample(1500, np.random.default_rng(0))
    own = {"galaxies": str(data / "raw/user_seds" / galaxies), "agn": "none"}
    model = Templates(**({} if galaxies == "built-in" else own)).fit(catalog.without_redshifts())
    pdfs = model.predict(catalog)
    assert 0.63 < covered(pdfs, catalog.z) < 0.75
    assert np.mean(np.abs(pdfs.cdf(catalog.z) - 0.5) > 0.499) < 0.012
    assert scores(model, catalog)["nmad"] < worst_nmad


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
    # The simulation is made of these templates, so only a blunted fit leaves the learner a share.
    blunted = Extrapolate(forest, Templates(error_floor=0.2)).fit(train)
    share, i = blunted.predict(target).estimates["p_templates"], target.magnitude[:, 3]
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
