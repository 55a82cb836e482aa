import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.spatial import KDTree
from scipy.stats import ks_2samp

from pzazz.core.catalog import Catalog, State, flux_of
from pzazz.core.errors import InputError
from pzazz.io.catalogs.reading import Reading
from pzazz.io.catalogs.source import open_catalog
from pzazz.io.tables.dispatch import write_table
from pzazz.sed.agn import quasar
from pzazz.sed.filters import load_filter
from pzazz.sed.photometry import flux_table
from pzazz.sed.templates import galaxy_templates
from pzazz.simulation import (
    HATFIELD_BANDS,
    MOUNTRICHAS_BANDS,
    Band,
    agn,
    as_columns,
    galaxies,
    simulate,
    simulate_agn,
)
from pzazz.simulation.colors import Colors, at_redshift
from pzazz.simulation.imaging import Imaging
from pzazz.simulation.population import draw_galaxies


@pytest.fixture(scope="module")
def survey():
    return simulate()


def same(one, other):
    return all(
        np.array_equal(getattr(one, name), getattr(other, name), equal_nan=True)
        for name in ("flux", "error", "z")
    )


@given(st.integers(0, 50), st.integers(0, 50), st.integers(0, 2**64), st.booleans())
def test_any_size_gives_valid_catalogs(train, target, seed, shift):
    parts = simulate(train, target, seed=seed, shift=shift)
    assert [len(part) for part in parts] == [train, target]
    both = Catalog.concatenate(parts)
    assert both.bands == ("u", "g", "r", "i", "z", "y", "Y_vista", "J", "H", "Ks")
    assert both.id.dtype == np.int64 and len(set(both.id)) == train + target
    assert both.has_redshift.all() and both.keep == ("ra", "dec")
    assert np.array_equal(np.isfinite(both.flux), both.measured)
    assert np.array_equal(both.error > 0, both.observed)
    assert {len(column) for column in as_columns(both).values()} == {train + target}


def test_seed_repeats_and_the_training_set_ignores_the_targets_options():
    train, target = simulate(200, 100, seed=3)
    assert same(target, simulate(200, 100, seed=3)[1])
    assert same(train, simulate(200, 7, seed=3, shift=False, zero_points={"u": 1})[0])
    assert not same(train, simulate(200, 100, seed=4)[0])


def test_chunks_are_all_different(monkeypatch):
    monkeypatch.setattr(galaxies, "CHUNK", 64)
    assert len(set(simulate(1000, 0)[0].z)) == 1000


def test_target_is_fainter_and_farther_in_another_field(survey):
    train, target = survey
    assert np.nanmedian(target.magnitude[:, 3]) - np.nanmedian(train.magnitude[:, 3]) > 0.7
    assert np.mean(target.z > 2.5) > 0.01 > 10 * np.mean(train.z > 2.5)
    assert train.column("ra").min() > target.column("ra").max()


def test_spectra_favor_blue_galaxies():
    def ellipticals(selection):
        magnitude, spectral_type, _ = selection.draw(30_000, np.random.default_rng(0))
        return np.mean(spectral_type[abs(magnitude - 23) < 0.25] < 0.5)

    assert ellipticals(galaxies.SPECTROSCOPIC) < 0.7 * ellipticals(galaxies.PHOTOMETRIC)


def test_without_shift_the_two_are_alike():
    train, target = simulate(10_000, 10_000, shift=False)
    for values in (lambda c: c.z, lambda c: c.flux[:, 3], lambda c: c.error[:, 0]):
        assert ks_2samp(values(train), values(target), nan_policy="omit").pvalue > 0.001


def test_zero_points_move_only_their_band():
    plain, moved = simulate(0, 500)[1], simulate(0, 500, zero_points={"g": 0.1})[1]
    assert np.nanmean(moved.magnitude - plain.magnitude, 0) == approx(
        [0, 0.1, 0, 0, 0, 0, 0, 0, 0, 0]
    )
    np.testing.assert_allclose(moved.flux / moved.error, plain.flux / plain.error)


def test_draws_follow_the_published_prior():
    spectral_type, z = draw_galaxies(np.full(100_000, 23.0), np.random.default_rng(0))
    spiral = (spectral_type > 0.5) & (spectral_type < 2.5)
    assert spiral.mean() == approx(0.5 * np.exp(-0.147 * 3), abs=0.005)
    grid = np.linspace(0, 5, 2000)
    density = grid**1.806 * np.exp(-((grid / (0.39 + 0.0636 * 3)) ** 1.806))
    assert z[spiral].mean() == approx(np.average(grid, weights=density), rel=0.01)


def test_without_scatter_galaxies_have_their_templates_colors(monkeypatch):
    for name in ("KNOT_SCATTER", "BAND_SCATTER"):
        monkeypatch.setattr(f"pzazz.simulation.colors.{name}", 0)
    monkeypatch.setattr("pzazz.simulation.colors.REDDENING", np.zeros(1))
    curves, z = ("hsc_g", "hsc_i", "vista_vircam_J"), np.array([0.013, 0.61, 1.37, 3.3])
    flux = Colors.through(curves).draw(
        np.full(4, 23.9), np.full(4, 2.0), z, np.random.default_rng(0)
    )
    exact = flux_table(galaxy_templates()[[2]], 0, z, [load_filter(curve) for curve in curves])[
        0, 0
    ]
    assert flux == approx(exact / exact[:, [1]], rel=0.003)


def test_errors_describe_the_noise():
    rng, flux = np.random.default_rng(0), np.full((20_000, 2), [3.0, 300.0])
    seen = Imaging.draw({"a": 23.9, "b": 23.9}, rng).observe(flux, np.ones(len(flux)), (0, 0), rng)
    pull = (seen.flux - flux) / seen.error
    assert np.nanmean(pull, 0) == approx(0, abs=0.03) and np.nanstd(pull, 0) == approx(1, abs=0.02)
    assert np.nanmedian(seen.error, 0) == approx([0.2, 3], rel=0.1)


def test_gaps_follow_the_sky_and_faint_sources_take_both_forms(survey):
    target = survey[1]
    assert (target.flux < 0).sum() > 100 and (target.state == State.UNDETECTED).sum() > 100
    lacking = ~target.observed.all(1)
    sky = np.c_[target.column("ra"), target.column("dec")]
    neighbor = KDTree(sky).query(sky, 2)[1][:, 1]
    assert 0.02 < lacking.mean() < 0.15 and lacking[neighbor][lacking].mean() > 0.9


def test_colors_tell_the_redshift_but_not_exactly(survey):
    train = survey[0][survey[0].measured.all(1)]
    colors = np.diff(np.arcsinh(train.flux / 0.2))
    nearest = KDTree(colors[1000:]).query(colors[:1000], 15)[1]
    residual = abs(np.median(train.z[1000:][nearest], 1) - train.z[:1000]) / (1 + train.z[:1000])
    assert 0.02 < 1.4826 * np.median(residual) < 0.05 and 0.01 < np.mean(residual > 0.15) < 0.1


def test_own_bands_and_a_file_that_changes(tmp_path):
    def median_flux(center):
        np.savetxt(tmp_path / "box.dat", [[center - 300, 1], [center + 300, 1]])
        train = simulate(2000, 0, bands={"box": Band(str(tmp_path / "box.dat"), 26)})[0]
        assert train.observed.all() and train.error.min() < flux_of(26) / 5 < np.median(train.error)
        return np.nanmedian(train.flux)

    assert median_flux(16_000) > 2 * median_flux(4000)


def test_published_columns():
    state = [[0], [0], [State.UNDETECTED], [State.UNOBSERVED]]
    sky = {"ra": np.zeros(4), "dec": np.zeros(4)}
    catalog = Catalog.from_fluxes(
        ["g"], [[10], [-1], [5], [5]], [[1], [1], [0.1], [1]], state=state, columns=sky
    )
    magnitudes, fluxes = as_columns(catalog), as_columns(catalog, fluxes=True)
    assert list(magnitudes) == ["id", "ra", "dec", "z_spec", "mag_g", "magerr_g"]
    np.testing.assert_allclose(magnitudes["mag_g"], [21.4, 99, 99, np.nan])
    np.testing.assert_allclose(magnitudes["magerr_g"], [0.108574, 23.9, 26.4, np.nan], rtol=1e-5)
    np.testing.assert_allclose(fluxes["flux_g"], [10, -1, 0, np.nan])
    np.testing.assert_allclose(fluxes["fluxerr_g"], [1, 1, 0.1, np.nan])
    assert catalog.flux[1, 0] == -1


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"train": -1}, "0 or more"),
        ({"seed": -1}, "seed"),
        ({"bands": {}}, "no bands"),
        ({"bands": {"g": ("hsc_gg", 25)}}, "Did you mean 'hsc_g'"),
        ({"bands": {**HATFIELD_BANDS, "g": ("hsc_g", np.nan)}}, "no magnitude"),
        ({"zero_points": {"K": 0.1}}, "Did you mean 'Ks'"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        simulate(**options)


@pytest.mark.parametrize("ending", ["fits", "csv", "parquet"])
@pytest.mark.parametrize(
    "simulator, bands", [(simulate, HATFIELD_BANDS), (simulate_agn, MOUNTRICHAS_BANDS)]
)
def test_reader_sorts_the_bands_blue_to_red(tmp_path, ending, simulator, bands):
    path = tmp_path / f"train.{ending}"
    write_table(path, dict(reversed(as_columns(simulator(200, 0)[0]).items())))
    assert [band.name for band in open_catalog(path, Reading()).reading.bands] == list(bands)


@pytest.fixture(scope="module")
def xray():
    return simulate_agn(3000, 0)[0]


@pytest.mark.parametrize("train, target", [(0, 0), (1, 0), (0, 7), (3000, 2)])
def test_agn_of_any_size(train, target):
    parts = simulate_agn(train, target)
    both = Catalog.concatenate(parts)
    assert [len(part) for part in parts] == [train, target]
    assert len(set(both.id)) == len(set(both.z)) == train + target
    assert np.array_equal(np.isfinite(both.flux), both.measured)
    assert list(as_columns(both))[-3:] == ["magerr_W2", "morphology", "xray_flux"]


def test_agn_follow_the_seed():
    train = simulate_agn(50, 10, seed=3)[0]
    assert same(train, simulate_agn(50, 0, seed=3)[0]) and not same(
        train, simulate_agn(50, 10, seed=4)[0]
    )
    with pytest.raises(InputError, match="0 or more"):
        simulate_agn(5, -1)


def test_each_infrared_survey_is_missing_as_a_whole(xray):
    optical, near, mid = np.split(xray.observed, [5, 8], axis=1)
    assert optical.all() and (near == near[:, :1]).all() and (mid == mid[:, :1]).all()
    assert near.mean() == approx(0.7, abs=0.03) and 0.75 < mid.mean() < 0.9


def test_most_but_not_all_agn_are_luminous(xray):
    from astropy.cosmology import Planck18

    flux = xray.column("xray_flux")
    luminosity = (
        4
        * np.pi
        * Planck18.luminosity_distance(xray.z).to_value("cm") ** 2
        * flux
        * (1 + xray.z) ** -0.2
    )
    assert 0.9 < np.mean(luminosity > 1e42) < 0.99
    assert agn.FLUX_LIMIT <= flux.min() < 1.1 * agn.FLUX_LIMIT


def test_point_like_agn_are_farther_bluer_and_redder_in_wise(xray):
    point = xray.column("morphology") == "Point-like"
    assert set(xray.column("morphology")) == {"Point-like", "Extended"}
    values = np.c_[
        xray.z,
        xray.magnitude[:, 3] - xray.magnitude[:, 1],
        xray.magnitude[:, 8] - xray.magnitude[:, 9],
    ]
    assert np.all(
        np.nanmedian(values[point], 0) - np.nanmedian(values[~point], 0) > [0.5, 0.5, 0.15]
    )
    assert 0.01 < np.mean(~point[xray.z > 2]) < 0.08  # the mistakes


@given(st.integers(0, 8), st.integers(0, 12), st.floats(0.01, 2.5))
def test_tabulated_nuclei_equal_direct_photometry(slope, reddening, z):
    bare, dusty = (
        at_redshift(table, ([slope], [reddening]), np.array([z])) for table in agn._nucleus_fluxes()
    )
    spectrum = quasar(agn.SLOPES[slope], agn.REDDENING[reddening], dust=2)
    direct = flux_table(spectrum[None], 0, z, [load_filter(curve) for curve in agn.CURVES])
    assert (2 * dusty - bare).ravel() == approx(direct.ravel(), rel=0.005)
