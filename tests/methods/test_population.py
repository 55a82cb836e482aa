"""The population model: its arithmetic against dense twins, and what it does without spectra."""

import json
from dataclasses import replace

import numpy as np
import pytest
from drawing import BANDS, JWST, drawn
from helpers import covered, pzazz_cli
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

import pzazz
from pzazz import Catalog, Flag, InputError
from pzazz.core.compute.device import CPU, Device, using_device
from pzazz.io.tables.dispatch import read_columns, write_table
from pzazz.methods.population import likelihood, loops
from pzazz.methods.population.gradient import SPECTROSCOPIC
from pzazz.methods.population.learning.components import components, starting_components
from pzazz.methods.population.learning.optimisation import learn
from pzazz.methods.population.learning.surveys import Sampling, Survey
from pzazz.methods.population.library import SHIPPED
from pzazz.methods.population.photometry import Sources
from pzazz.methods.population.posterior import posteriors
from pzazz.methods.population.prior import geometry
from pzazz.methods.population.selection import Region
from pzazz.methods.population.spectra import observed_fluxes, redshift_nodes
from pzazz.sed.filters import load_filter
from pzazz.sed.igm import damping_wing
from pzazz.sed.inoue import inoue_transmission
from pzazz.sed.names import curves_for_bands


@pytest.fixture(scope="module")
def galaxies():
    return drawn(800)


@pytest.fixture(scope="module")
def model(galaxies):
    return pzazz.fit(None, galaxies, steps=60)


def dense_log_likelihood(model, flux, weight):
    """One source and one model, by the equations as they are written."""
    columns = model.T
    t = columns[:, 0]
    a0 = max(t @ (weight * flux) / (t @ (weight * t)), 0.5 / np.sqrt(t @ (weight * t)))
    gram = columns.T * weight @ columns + np.diag([0, 1, 1, 1]) / a0**2
    cross = columns.T @ (weight * flux)
    chi2 = weight @ flux**2 - cross @ np.linalg.solve(gram, cross)
    power = (likelihood.TAILS + np.count_nonzero(weight) - 1) / 2
    own = np.log(weight[weight > 0]).sum() / 2
    return own - np.linalg.slogdet(a0**2 * gram)[1] / 2 - power * np.log1p(chi2 / likelihood.TAILS)


def random_problem(seed, sources):
    rng = np.random.default_rng(seed)
    fluxes = rng.uniform(0.5, 1.5, (3, 7, 1, 5)) * np.array([1, 0.1, 0.1, 0.1])[:, None]
    fluxes[:, :, 1:] *= rng.standard_normal((3, 7, 3, 5))
    flux = rng.uniform(0.5, 1.5, (sources, 5)).astype(np.float32)
    weight = (rng.uniform(5, 200, (sources, 5)) * (rng.random((sources, 5)) < 0.9)).astype("f4")
    weight[:, 0] = 50
    priors = softmax(rng.standard_normal((2, 3, 7)), (1, 2)).astype(np.float32)
    which = rng.integers(2, size=sources)
    dense = [
        [[dense_log_likelihood(model, f, w) for model in component] for component in fluxes]
        for f, w in zip(flux.astype(float), weight.astype(float), strict=True)
    ]
    return fluxes, flux, weight, priors, which, np.array(dense)


@pytest.mark.parametrize("device", [CPU, Device(jax=True)], ids=["loops", "arrays"])
@given(st.integers(0, 10**6))
def test_the_fast_likelihood_equals_the_dense_one(device, seed):
    fluxes, flux, weight, priors, which, dense = random_problem(seed, 67)
    products, kinds = likelihood.Products.of(fluxes), np.array([0, 1, 0])
    with using_device(device):
        found, _, log_sums = posteriors(products, flux, weight, priors, which, kinds)
    evidence = logsumexp(dense + np.log(priors[which]), (1, 2))
    assert_allclose(log_sums + likelihood.log_weights(np, weight), evidence, atol=1e-3)
    joint = softmax(dense + np.log(priors[which]), (1, 2))
    assert_allclose(found[:, 0], joint[:, 0] + joint[:, 2], atol=2e-4)
    assert_allclose(found[:, 1], joint[:, 1], atol=2e-4)
    models = np.broadcast_to(fluxes.reshape(21, 4, 5), (67, 21, 4, 5))
    by_arrays = likelihood.log_likelihood(np, models, flux, weight)
    assert_allclose(by_arrays, dense.reshape(67, 21), atol=1e-3)


def test_pairs_are_drawn_in_proportion_to_their_terms():
    fluxes, flux, weight, priors, which, dense = random_problem(1, 2)
    labels = np.tile(np.linspace(0.1, 1, 7, dtype=np.float32), (2, 1))
    levels = np.tile((np.arange(2000) + 0.5) / 2000, (2, 1))
    products = likelihood.Products.of(fluxes)
    pairs, log_sums = loops.draw_pairs(products, flux, weight, priors, which, labels, levels)
    for source in range(2):
        log_prior, log_label = np.log(priors[which[source]]), np.log(labels[source])
        joint = log_prior + dense[source]
        for k, terms in enumerate([joint, joint + log_label, log_prior + log_label]):
            assert log_sums[source, k] == pytest.approx(logsumexp(terms), abs=1e-3)
            shares = np.bincount(pairs[source, k], minlength=21) / 2000
            assert_allclose(shares, softmax(terms).ravel(), atol=1e-3)


def test_absorption_has_the_published_depths():
    # Lyman alpha alone: 2.354e-3 (1+z)^3.7 from the forest and 5.39e-5 (1+z)^3 from damped systems.
    absorber = 5 * 1100 / 1215.67
    tau = 2.354e-3 * absorber**3.7 + 5.39e-5 * absorber**3
    found = inoue_transmission(np.array([800, 911.7, 911.8, 1100, 1300]), [4.0])[0]
    assert found[3:] == pytest.approx([np.exp(-tau), 1], rel=2e-3)
    assert found[1] == pytest.approx(found[2], rel=0.02)
    assert found[0] < 0.2 * found[1]


def test_the_damping_wing_appears_before_reionisation():
    found = damping_wing(1215.67 * np.array([1.01, 1.5]), [5.0, 13.0])
    assert_allclose(found[0], 1)
    # The gas from z = 6 to 13 spans ln 2.
    tau = 0.0032 * 2**1.5 * (1 / 0.01 - 1 / (0.01 + np.log(2)))
    assert found[1] == pytest.approx([np.exp(-tau), 0.99], abs=2e-3)


def test_distances_agree_with_astropy():
    from astropy.cosmology import FlatLambdaCDM

    nodes = redshift_nodes(10)
    z, universe, found = np.expm1(nodes), FlatLambdaCDM(70, 0.3), geometry(nodes)
    absolute = 23.9 - universe.distmod(z).value + 2.5 * np.log10(1 + z)
    assert_allclose(-21 - 2.5 * found[:, 2] / np.log(10), absolute, atol=1e-3)
    volume = universe.differential_comoving_volume(z).value * (1 + z)
    assert_allclose(found[:, 1], np.log(volume / 1e10), atol=1e-3)


@pytest.mark.parametrize(
    ("band", "instruments", "curve"),
    [
        ("F444W", (), "jwst_f444w"),
        ("f814w", (), "acs_wfc_f814w"),
        ("uvis_f814w", (), "wfc3_uvis_f814w"),
        ("u_lsst", ("sdss",), "lsst_baseline_u"),
        ("IA527", (), "subaru_suprimecam_ia527"),
        ("W1", (), "wise_w1"),
        ("UVISTA_Ks", (), "vista_vircam_Ks"),
        ("y", ("cfht", "hsc"), "hsc_y"),
        ("cosmos_u_cfht", (), "cfht_megacam_us_9301"),
        ("hsc_gHSC", (), "hsc_g"),
        ("g", (), None),
        ("g_unheard", ("sdss",), None),
    ],
)
def test_a_name_gives_a_curve_only_if_it_says_enough(band, instruments, curve):
    assert curves_for_bands([band], instruments).get(band) == curve


def test_its_own_sources_get_honest_pdfs(galaxies, model):
    pdfs = model.predict(galaxies)
    assert pzazz.score(pzazz.Outcomes.of(pdfs, galaxies))["nmad"] < 0.03
    assert 0.63 < covered(pdfs, galaxies.z) < 0.8
    assert np.mean(pdfs.flags > 0) < 0.02


def test_it_reads_no_redshift(galaxies):
    few = galaxies[:60]
    first, second = (
        pzazz.fit(replace(few, z=z), method="population", steps=4).predict(few).mass
        for z in (few.z, few.z[::-1])
    )
    assert_allclose(first, second)


def test_a_zero_point_is_found_from_photometry_alone(galaxies, model):
    factor = np.where(np.array(BANDS) == "r_lsst", 10 ** (-0.4 * 0.1), 1)
    shifted = replace(galaxies, flux=galaxies.flux * factor, error=galaxies.error * factor)
    adapted = pzazz.fit(None, shifted, steps=60)
    moved = 2.5 * np.log10(adapted.core.fluxes[0, 50, 0] / model.core.fluxes[0, 50, 0])
    assert moved[2] - (moved[1] + moved[3]) / 2 == pytest.approx(-0.1, abs=0.03)


def curvature(catalog):
    return catalog.magnitude[:, 1:4] @ [1, -2, 1]


def test_a_region_ends_at_a_cut_and_not_in_a_tail(galaxies):
    def sources(catalog):
        return Sources.of(catalog, np.ones(len(BANDS)), np.arange(len(BANDS))[::-1])

    pivots, others = np.arange(len(BANDS)), drawn(1000, seed=1)
    assert Region.of(sources(galaxies), pivots).holds(sources(others)).mean() > 0.9
    cut = np.nanmedian(curvature(galaxies))
    region = Region.of(sources(galaxies[curvature(galaxies) < cut]), pivots)
    inside = region.holds(sources(others))
    assert inside[curvature(others) < cut].mean() > 0.8
    assert inside[curvature(others) > cut + 0.03].mean() < 0.02


def test_a_cut_in_colour_is_not_taken_for_a_zero_point():
    parent = drawn(4000).with_bands(BANDS[:5])
    sample = parent[curvature(parent) < np.nanquantile(curvature(parent), 0.15)]
    plain, adapted = (pzazz.fit(None, sample, steps=60, adapt=on) for on in (False, True))
    moved = 2.5 * np.log10(np.median(adapted.core.fluxes / plain.core.fluxes, (0, 1))[0])
    cut = np.nanmedian(curvature(parent)) - np.median(curvature(sample))
    assert abs(moved[1:4] @ [1, -2, 1]) < 0.15 * cut
    nll = [
        pzazz.score(pzazz.Outcomes.of(m.predict(sample), sample))["nll"] for m in (plain, adapted)
    ]
    assert nll[1] < nll[0] + 0.03


def test_a_narrow_range_of_redshift_does_not_fix_a_zero_point():
    sample = drawn(400, BANDS[:5], magnitude=18.0, z=0.15)
    factor = np.where(np.array(BANDS[:5]) == "g_lsst", 1.08, 1)
    model = pzazz.fit(None, replace(sample, flux=sample.flux * factor), steps=60)
    assert any("too little of colour or redshift" in note for note in model.notes())


def test_quasars_are_recognised_unaided(galaxies, model):
    quasars = drawn(300, magnitude=19.5, agn=True, z=1.8)
    assert pzazz.fit(None, quasars, steps=30).predict(quasars).estimates["p_agn"].mean() > 0.9
    assert model.predict(galaxies).estimates["p_agn"].mean() < 0.1


def test_a_source_that_nothing_fits_is_flagged(galaxies, model):
    jagged = replace(galaxies[:3], flux=galaxies.flux[:3] * np.tile([1, 3], 4))
    found = model.predict(jagged).estimates
    assert np.all(found["flags"] & Flag.POOR_FIT)
    assert np.all(found["chi2"] > 100)


def test_gaps_limits_and_missing_errors_give_pdfs_that_hold_the_truth(galaxies, model):
    flux, error = galaxies.flux.copy(), galaxies.error.copy()
    state = np.zeros(flux.shape, np.uint8)
    state[flux[:, 0] < 3 * error[:, 0], 0] = pzazz.State.UNDETECTED
    state[::2, 3], state[:, 7] = pzazz.State.UNOBSERVED, pzazz.State.UPPER_LIMIT
    flux[:, 7] *= 3
    error[:, 1] = np.nan
    pdfs = model.predict(Catalog.from_fluxes(BANDS, flux, error, state=state))
    assert covered(pdfs, galaxies.z, 95) > 0.88


@pytest.mark.parametrize("vega", [{"Ks_vista": 1.83}, {"J_vista": 0.92, "Ks_vista": 1.83}])
def test_a_band_in_vega_is_refused(galaxies, vega):
    factor = 10 ** (0.4 * np.array([vega.get(band, 0) for band in BANDS]))
    wrong = replace(galaxies, flux=galaxies.flux * factor, error=galaxies.error * factor)
    with pytest.raises(InputError, match=f"--unit {','.join(vega)}=vega"):
        pzazz.fit(None, wrong, steps=60)


@pytest.mark.parametrize(("factor", "unit"), [(1e3, "njy"), (1e-3, "mjy")])
def test_fluxes_in_another_unit_are_refused(galaxies, factor, unit):
    wrong = replace(galaxies, flux=galaxies.flux * factor, error=galaxies.error * factor)
    with pytest.raises(InputError, match=f"--unit {unit}"):
        pzazz.fit(None, wrong)


def test_wide_floors_do_not_hide_sources_that_nothing_fits(galaxies):
    noise = np.exp(np.random.default_rng(0).normal(0, 0.35, galaxies.flux.shape))
    junk = replace(galaxies, flux=galaxies.flux * noise)
    model = pzazz.fit(None, junk, steps=100)
    assert any("does not describe" in note for note in model.notes())
    assert np.all(model.predict(junk).flags & Flag.POOR_FIT)


def test_a_curve_in_nanometres_is_refused(galaxies, tmp_path):
    curve = load_filter("vista_vircam_J")
    np.savetxt(tmp_path / "J.dat", np.column_stack([curve.wavelength / 10, curve.response]))
    with pytest.raises(InputError, match="be in nanometres"):
        pzazz.fit(None, galaxies, filters={"J_vista": tmp_path / "J.dat"}, steps=20)


def test_a_band_that_few_sources_have_is_refused_in_a_wrong_unit(galaxies):
    scale = np.ones(galaxies.flux.shape)
    scale[:, 2] = np.where(np.arange(len(galaxies)) < 40, 5, np.nan)
    sparse = replace(galaxies, flux=galaxies.flux * scale, error=galaxies.error * scale)
    with pytest.raises(InputError, match=r"r_lsst is 1\.\d magnitudes brighter"):
        pzazz.fit(None, sparse, adapt=False)


def test_one_file_runs_and_reaches_the_first_galaxies(tmp_path):
    sources = Catalog.concatenate([drawn(150, JWST, 26.0), drawn(6, JWST, 27.0, z=12)])
    write_table(
        tmp_path / "field.csv",
        {
            f"{kind}_{band}": values[:, b]
            for b, band in enumerate(JWST)
            for kind, values in (("flux", sources.flux), ("fluxerr", sources.error))
        },
    )
    said = pzazz_cli("run", tmp_path / "field.csv", "-o", tmp_path / "out", "--set", "steps=20")
    assert "f444w = jwst_f444w" in said.stderr
    # Strong Lyman alpha in F150W at z = 12 looks like the continuum at z = 10.5.
    z_phot = read_columns(tmp_path / "out/redshifts.fits")["z_phot"][150:]
    assert ((z_phot > 10) & (z_phot < 13)).all()
    assert_allclose(np.median(z_phot), 12, atol=0.5)


def test_bare_names_need_an_instrument(galaxies):
    bare = replace(galaxies[:30].with_bands(BANDS[:6]), bands=(*"ugriz", "odd"))
    with pytest.raises(InputError, match=r"none for u, g, r, i, z, odd.*--filter sdss"):
        pzazz.fit(None, bare)
    notes = pzazz.fit(None, bare, filters="lsst", adapt=False).notes()
    assert "g = lsst_baseline_g" in notes[0]
    assert "leaves out odd" in notes[1]


def test_learning_moves_the_components_toward_the_data():
    sources = replace(drawn(400), filters=curves_for_bands(BANDS))
    sampling = Sampling(band="z_lsst", zmax=3, share=1, is_field=True)
    survey = Survey.of("simulated", sources, np.full(400, SPECTROSCOPIC), sampling)
    start = starting_components()

    def misfit(steps):
        parameters = learn(start, [survey], steps, np.random.default_rng(0))
        spectra, drift, _ = components(np, start, parameters)
        fluxes = observed_fluxes(np, spectra, drift, survey.weights, survey.nodes)
        at_truth = fluxes[:, np.abs(survey.nodes - survey.log_z[:, None]).argmin(1)].swapaxes(0, 1)
        weight = survey.sources.error.astype(float) ** -2
        return -logsumexp(likelihood.log_likelihood(np, at_truth, survey.sources.flux, weight), 1)

    assert misfit(60).mean() < misfit(0).mean() - 0.2


def test_the_shipped_library_is_small_and_credits_its_surveys():
    assert SHIPPED.stat().st_size < 5e6
    record = json.loads(SHIPPED.with_suffix(".json").read_text())
    assert all(survey["credit"] for survey in record["surveys"])
    assert not {"deep2", "vvds", "jades", "dc2"} & {survey["name"] for survey in record["surveys"]}


@pytest.mark.parametrize(
    ("name", "curves", "nll"), [("cosmos_xmm", "cfht", -1.68), ("jades", None, -1.25)]
)
def test_real_galaxies_without_spectra(data, name, curves, nll):
    target = pzazz.read_catalog(data / f"suite/{name}/test.parquet")
    pdfs = pzazz.fit(None, target.without_redshifts(), filters=curves).predict(target)
    found = pzazz.score(pzazz.Outcomes.of(pdfs, target))
    assert found["nmad"] < 0.019
    assert found["nll"] < nll
    assert 0.63 < covered(pdfs, target.z) < 0.76
