"""Rest-frame quantities, and the plots of single sources."""

import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM, Planck18
from astropy.table import Table
from drawing import BANDS, JWST, drawn, drawn_stars
from helpers import follow, page, pzazz_cli, relation
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pzazz
from pzazz import Catalog, InputError
from pzazz.io.tables.dispatch import write_table
from pzazz.methods.population.likelihood import TAILS, best_fits, log_likelihood
from pzazz.methods.population.prior import prior_tables
from pzazz.methods.population.solutions import Solver
from pzazz.methods.population.spectra import filter_weights, observed_fluxes

COSMOLOGY = FlatLambdaCDM(70, 0.3)


def table_of(catalog):
    columns = {"id": np.arange(len(catalog)), "z_spec": catalog.z}
    for band, flux, error in zip(catalog.bands, catalog.flux.T, catalog.error.T, strict=True):
        columns |= {f"flux_{band}": flux, f"fluxerr_{band}": error}
    return columns


@pytest.fixture(scope="module")
def galaxies():
    return drawn(300)


@pytest.fixture(scope="module")
def model(galaxies):
    return pzazz.fit(None, galaxies, steps=30)


@pytest.fixture(scope="module")
def found(model, galaxies):
    return model.predict(galaxies, properties=True, model_fluxes=True).estimates


@pytest.fixture
def files(model, galaxies, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.pzazz")
    columns = table_of(galaxies[:30])
    columns["z_spec"] = np.where(np.arange(30) < 10, columns["z_spec"], -99)
    write_table("field.csv", columns | {"log_mass": np.arange(30.0)})
    return "model.pzazz", "field.csv"


def test_the_stored_spectra_give_the_models_fluxes(model):
    core, rest = model.core, model.core.rest_frame
    weights = filter_weights(rest.filters, core.nodes[:100])
    fluxes = observed_fluxes(np, rest.spectra, rest.drift, weights, core.nodes[:100]) * rest.scale
    assert_allclose(fluxes[:, :, 0], core.fluxes[:, :100, 0], rtol=0.02)


@given(row=st.integers(0, 299), z=st.floats(0.05, 3))
def test_the_fast_draws_equal_the_plain_ones(model, galaxies, row, z):
    core, sources = model.core, model.core.sources(galaxies[row])
    levels, weight = (np.arange(400) + 0.5) / 400, core.weights(sources)
    solutions = Solver(core)(sources, np.full((1, 400), z), levels, np.zeros((400, 4)))
    node = np.abs(core.nodes - np.log1p(z)).argmin()
    at_node = core.fluxes[:, [node]]
    prior = prior_tables(
        core.luminosity_functions, core.nodes[[node]], at_node, sources.band, sources.log_flux
    )[0]
    joint = prior.ravel() * np.exp(log_likelihood(np, at_node.swapaxes(0, 1), sources.flux, weight))
    shares = np.bincount(solutions.component[0], minlength=len(at_node)) / 400
    assert_allclose(shares, joint[0] / joint.sum(), atol=0.01)
    models = at_node[solutions.component[0, [200]], 0]
    plain = best_fits(models, sources.flux, weight)[0][0] * sources.scale
    assert_allclose(solutions.coefficients[0, 200] @ models[0], plain, rtol=1e-3, atol=1e-4)


def test_the_draws_have_the_covariance_of_the_fit(model, galaxies):
    core, sources = model.core, model.core.sources(galaxies[0])
    deviates = np.vstack([np.zeros(4), 0.01 * np.eye(4)])
    solutions = Solver(core)(sources, np.full((1, 5), galaxies.z[0]), np.full(5, 0.5), deviates)
    steps = (solutions.coefficients[0, 1:] - solutions.coefficients[0, 0]) / sources.scale / 0.01
    u = core.fluxes[solutions.component[0, 0], solutions.node[0, 0]].astype(float)
    weight = core.weights(sources)
    gram = u * weight @ u.T
    amplitude = (u[0] * weight[0]) @ sources.flux[0] / gram[0, 0]
    chi2 = best_fits(u[None], sources.flux, weight)[1]
    covariance = np.linalg.inv(gram + np.diag([0, 1, 1, 1]) / amplitude**2)
    assert_allclose(steps.T @ steps, covariance * (TAILS + chi2) / (TAILS + 7), rtol=0.01)


def test_a_blueshifted_band_gives_the_apparent_magnitude_less_the_distance(model, tmp_path):
    z, sources = 0.8, drawn(40, z=0.8, seed=3)
    curve = model.core.rest_frame.filters[3]
    np.savetxt(tmp_path / "i.dat", np.column_stack([curve.wavelength / (1 + z), curve.response]))
    sources = replace(sources, columns={"known": np.full(40, z)})
    found = model.predict(sources, at_redshift="known", rest_bands={"x": tmp_path / "i.dat"})
    expected = sources.magnitude[:, 3] - COSMOLOGY.distmod(z).value + 2.5 * np.log10(1 + z)
    difference = found.estimates["M_x"] - expected
    assert abs(difference.mean()) < 0.03
    assert difference.std() < 0.05


def test_intervals_hold_the_value_and_include_the_redshifts_uncertainty(model, galaxies, found):
    known = model.predict(galaxies, at_redshift="z_spec").estimates
    assert_array_equal(known["z_properties"], galaxies.z)
    for name in "M_U", "M_V", "M_J", "M_UV", "U_V", "beta_UV", "log_mass":
        low, high = found[f"{name}_lo68"], found[f"{name}_hi68"]
        assert not np.any((found[name] < low) | (found[name] > high))
        assert 0.6 < np.mean((low < known[name]) & (known[name] < high)) < 0.99
    widths = [np.median(each["M_V_hi68"] - each["M_V_lo68"]) for each in (found, known)]
    assert widths[0] > 1.5 * widths[1]
    assert_allclose(found["U_V"], found["M_U"] - found["M_V"], atol=1e-4)


def test_passive_galaxies_are_red_and_heavy_for_their_light(found):
    passive, mass_to_light = found["p_passive"] > 0.8, found["log_mass"] + 0.4 * found["M_V"]
    assert found["U_V"][passive].min() > 1.3
    assert np.nanmedian(mass_to_light[passive]) > np.nanmedian(mass_to_light[~passive]) + 0.3
    assert -2.3 < np.median(found["beta_UV"][~passive]) < -0.5


def test_a_quasar_has_no_stellar_mass():
    quasars = drawn(60, magnitude=18, agn=True, z=1.5)
    found = pzazz.fit(None, quasars, adapt=False).predict(quasars, at_redshift="z_spec").estimates
    assert np.isnan(found["log_mass"]).mean() > 0.8
    assert np.isfinite(found["M_V"]).all()
    assert found["p_agn"].mean() > 0.9


def test_model_fluxes_are_on_the_catalogues_own_zero_points(model, galaxies, found):
    residuals = [found[f"model_flux_{band}"] for band in BANDS] - galaxies.flux.T
    assert np.std(residuals / galaxies.error.T) < 1
    factors = np.where(np.array(BANDS) == "r_lsst", 2, 1)
    brighter = replace(galaxies, flux=galaxies.flux * factors, error=galaxies.error * factors)
    again = model.predict(brighter, model_fluxes=True, zero_points={"r_lsst": 2.5 * np.log10(2)})
    assert_allclose(again.estimates["model_flux_r_lsst"], 2 * found["model_flux_r_lsst"], 1e-3)


def test_another_cosmology_moves_magnitudes_and_masses(model, galaxies, found):
    other = model.predict(galaxies, properties=True, cosmology="planck18").estimates
    z = found["z_phot"]
    further = (Planck18.distmod(z) - COSMOLOGY.distmod(z)).value
    assert_allclose(other["M_V"], found["M_V"] - further, atol=1e-3)
    assert_allclose(other["log_mass"], found["log_mass"] + 0.4 * further, atol=1e-3)


@pytest.mark.parametrize("rows", [[], [7], [9, 2, 200]])
def test_a_sources_properties_depend_on_it_alone(model, galaxies, found, rows):
    rows = np.array(rows, int)
    alone = model.predict(galaxies[rows], properties=True).estimates
    for name in "M_V", "M_J_hi68", "log_mass_lo68", "p_passive":
        assert_allclose(alone[name], found[name][rows], atol=1e-3)


def test_no_photometry_or_a_redshift_off_the_grid_gives_no_properties(model, galaxies):
    sources = galaxies[:3].hiding(np.outer([1, 0, 0], np.ones(8)) > 0)
    sources = replace(sources, z=np.array([1, 19, np.nan]))
    found = model.predict(sources, at_redshift="z_spec", p_above=1).estimates
    assert_array_equal(np.isnan(found["M_V"]), [True, True, False])
    assert_array_equal(np.isnan(found["p_z_above_1"]), [True, False, False])


def test_a_marker_is_no_redshift_and_a_wrong_one_shows_in_chi2(model, galaxies, found):
    held = np.where(np.arange(300) < 100, 6.99, galaxies.z + 1)
    sources = replace(galaxies, columns={"other": np.where(held < 2.5, held, 6.99)})
    there = model.predict(sources, at_redshift="other").estimates
    assert_allclose(there["M_V"][:100], found["M_V"][:100], atol=1e-3)
    assert np.median(there["chi2_properties"][100:][held[100:] < 2.5]) > 20
    assert np.median(found["chi2_properties"]) < 8


def test_each_group_of_a_split_has_its_own_properties(galaxies):
    side = np.where(np.arange(120) % 2, "a", "b")
    sources = replace(galaxies[:120], columns={"side": side})
    model = pzazz.fit(sources, method="population", steps=6, split_by="side")
    found = model.predict(sources, properties=True).estimates
    for name, (group, _) in model.core.groups().items():
        rows = found["group"] == name
        alone = replace(model, core=group).predict(sources[rows], properties=True).estimates
        assert rows.sum() == 60
        assert_allclose(found["M_V"][rows], alone["M_V"], atol=1e-3)


def test_the_columns_travel_to_a_worker(model, galaxies, found):
    source, derived = model.open(galaxies[:5], properties=True)
    next(model.stream(source, derived))
    pdfs = next(model.stream(source, pickle.loads(pickle.dumps(derived))))[1]
    assert_allclose(pdfs.estimates["M_V"], found["M_V"][:5], atol=1e-3)


def test_the_command_writes_and_describes_the_columns(files):
    options = "--at-redshift z_spec --rest-band u=sdss_u0 --p-above 1 --p-above 0.5 --keep log_mass"
    result = pzazz_cli("predict", *files, "-o", "z.fits", *options.split())
    table, given = Table.read("z.fits"), Table.read("field.csv")["z_spec"]
    assert "H0 = 70" in result.output
    assert "Chabrier" in result.output
    assert_allclose(table["z_properties"], np.where(given > 0, given, table["z_phot"]))
    assert_array_equal(table["input_log_mass"], np.arange(30))
    assert 0 < np.abs(table["M_u"] - table["M_U"]).max() < 0.3
    assert np.all(table["p_z_above_0.5"] >= table["p_z_above_1"])
    assert b"H0 = 70" in Path("z.fits").read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rest_bands": "sdss_r0"}, "NAME=CURVE"),
        ({"rest_bands": "V=sdss_r0"}, "already a column M_V"),
        ({"rest_bands": "r=nothing"}, "unknown filter"),
        ({"at_redshift": "absent"}, "unknown column"),
        ({"cosmology": "Planck18"}, "needs --properties"),
        ({"properties": True, "cosmology": "0.7,0.3"}, "H0 from 20"),
        ({"properties": True, "cosmology": "plank"}, "Did you mean 'Planck"),
        ({"p_above": -1}, "between 0 and 20"),
    ],
)
def test_bad_options_are_refused(model, galaxies, options, message):
    with pytest.raises(InputError, match=message):
        model.predict(galaxies[:2], **options)


def test_without_physics_there_are_no_properties_and_a_plot_is_the_pdf_alone(tmp_path):
    train = relation(100)
    model = pzazz.fit(train, method="gpz", basis=5)
    with pytest.raises(InputError, match="auto or population"):
        model.predict(train, properties=True)
    with pytest.raises(InputError, match="auto or population"):
        pzazz.run(train, train, tmp_path, method="gpz", properties=True)
    (figure,) = pzazz.plot(model, train, Table({"id": [3]}))
    assert [ax.get_xlabel() for ax in figure.axes] == ["Redshift"]


def test_a_plot_shows_the_fluxes_the_fit_and_the_true_redshift(model, galaxies):
    star = replace(drawn_stars(1, (3200, 3200)), id=np.array([777]))
    figures = pzazz.plot(model, Catalog.concatenate([galaxies, star]), [777, 4])
    labels = [[text.get_text() for text in f.axes[0].get_legend().texts] for f in figures]
    assert figures[0].texts[0].get_text().startswith("777 ")
    assert any(label.startswith("Star of 3,") for label in labels[0])
    spectrum, _, pdf = figures[1].axes
    assert f"z_spec = {galaxies.z[4]:.3f}" in [text.get_text() for text in pdf.get_legend().texts]
    microns, magnitudes = spectrum.containers[0][0].get_data()
    assert_allclose(magnitudes[-3:], galaxies.magnitude[4, -3:], atol=0.06)
    line = next(line for line in spectrum.lines[::-1] if line.get_label().startswith("z = "))
    assert_allclose(np.interp(microns, *line.get_data())[-3:], magnitudes[-3:], atol=0.15)


def test_the_plot_command(files):
    Path("chosen.csv").write_text("id\n3\n1\n")
    pzazz_cli("plot", *files, "--ids", "2, 5", "--ids", 8, "-o", "three.pdf")
    pzazz_cli("plot", *files, "--ids-from", "chosen.csv", "-o", "two.png")
    assert len(re.findall(rb"/Type /Page\b", Path("three.pdf").read_bytes())) == 3
    assert Path("two.png").read_bytes().startswith(b"\x89PNG")
    for options, message in [
        ("--ids 2,99 -o a.pdf", "no source has the id 99"),
        ("-o a.png", "at most 12"),
        ("--ids 2 -o a.jpg", ".pdf or .png"),
    ]:
        assert message in pzazz_cli("plot", *files, *options.split(), status=2).output
    assert not list(Path().glob("a.*"))


def test_the_jwst_walk_through(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    parts = (
        drawn(100, JWST, 26),
        drawn(3, JWST, 26, z=7),
        drawn_stars(3, (1000, 1400), JWST, kind=1),
    )
    write_table("field.fits", table_of(Catalog.concatenate(parts)))
    assert follow(page("docs/deep-field.md")) == 5
    candidates = set(Table.read("candidates.csv")["id"])
    assert candidates >= {100, 101, 102}
    assert not candidates & {103, 104, 105}
    assert Path("uvj.pdf").is_file()
    assert "Like a star" in Path("out/report.html").read_text(encoding="utf-8")
