"""An offset is corrected or refused, and a selection never is."""

import re

import numpy as np
import pytest
from helpers import pzazz_cli, relation
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pzazz
from pzazz import InputError
from pzazz.core.catalog import State
from pzazz.io.tables.dispatch import read_columns, write_table
from pzazz.methods.photometry.brightness import Brightness
from pzazz.methods.photometry.locus import Locus
from pzazz.methods.photometry.zero_points import corrected, measure_offsets
from pzazz.simulation import as_columns

QUICK = {"method": "gpz", "basis": 10, "iterations": 30}


def locus_of(train):
    return Locus.fit(train, Brightness.fit(train, np.random.default_rng(0)))


@pytest.fixture(scope="module")
def survey():
    return pzazz.simulate(3000, 3000)


@pytest.fixture(scope="module")
def locus(survey):
    return locus_of(survey[0])


@pytest.fixture(scope="module")
def model(survey):
    return pzazz.fit(survey[0], **QUICK)


def moved(catalog, **offsets):
    return corrected(catalog, offsets, np.ones(len(catalog)))


def colour_error(found, planted, bands):
    left = [found.get(band, 0) + planted.get(band, 0) for band in bands]
    return np.abs(np.diff(left)).max()


@pytest.mark.parametrize("planted", [{}, {"g": 0.1, "z": -0.08}, {"z": -0.54}, {"u": 2.5}])
@pytest.mark.parametrize("calibrated", [False, True])
def test_zero_points_are_found_if_and_only_if_planted(survey, locus, planted, calibrated):
    target = moved(survey[1], **planted)
    found = measure_offsets(locus, target[:300] if calibrated else target, calibrated)
    assert (found.doubt is None) == bool(planted)
    if planted:
        assert colour_error(found.magnitudes, planted, target.bands) < 0.035


@settings(max_examples=20)
@given(
    st.integers(0, 4),
    st.integers(1, 3),
    st.floats(0.05, 0.8),
    st.booleans(),
    st.sampled_from([50, 400]),
)
def test_a_cut_in_colour_is_no_offset(survey, locus, blue, gap, share, reddest, rows):
    magnitude = survey[1].magnitude
    colour = (magnitude[:, blue] - magnitude[:, min(blue + gap, 5)]) * (-1 if reddest else 1)
    found = measure_offsets(locus, survey[1][colour < np.nanquantile(colour, share)][:rows])
    assert found is None or found.doubt


@pytest.mark.parametrize("brightness", [19, 22, 24])
def test_the_same_colours_at_another_depth_are_no_offset(brightness):
    found = measure_offsets(locus_of(relation(4000, 1)), relation(2000, 3, brightness=brightness))
    assert found.doubt


def test_a_cut_is_not_refused_as_another_unit(survey, model, tmp_path):
    target = survey[1]
    colour = target.magnitude[:, 1] - target.magnitude[:, 2]
    reddest = target[colour > np.nanquantile(colour, 0.95)]
    write_table(tmp_path / "red.parquet", as_columns(reddest))
    assert len(model.predict(tmp_path / "red.parquet")) == len(reddest) > 100


def test_zero_points_move_the_target_and_never_the_training_rows(survey, model, tmp_path):
    train, target = survey
    shifted = moved(target, r=0.15)
    pzazz.fit(train, shifted, zero_points="r=-0.15", **QUICK).save(tmp_path / "model")
    stated = pzazz.load(tmp_path / "model")
    assert_allclose(stated.predict(shifted).mass, model.predict(target).mass, atol=1e-6)
    assert_allclose(stated.predict(train).mass, model.predict(train).mass)
    for chosen in ({}, {"calibrators": shifted[:200]}):
        fitted = pzazz.fit(train, shifted, **chosen, **QUICK)
        assert fitted.layout.offsets["r"] == pytest.approx(-0.15, abs=0.035)
        assert "were corrected" in fitted.notes()[0]
    assert not pzazz.fit(train, target, **QUICK).layout.offsets
    assert pzazz.fit(train, target, zero_points="fit", **QUICK).layout.offsets


@pytest.mark.parametrize("chosen", ["off", "g=0.2"])
def test_a_model_never_refuses_the_target_that_it_was_fitted_for(survey, chosen):
    shifted = moved(survey[1], r=0.15)
    assert len(pzazz.fit(survey[0], shifted, zero_points=chosen, **QUICK).predict(shifted)) == 3000


def test_predict_refuses_an_offset_and_its_advice_mends_it(survey, model, tmp_path):
    target = survey[1][:150]
    model.save(tmp_path / "model")
    write_table(tmp_path / "shifted.csv", as_columns(moved(target, r=0.2)))
    command = ("predict", tmp_path / "model", tmp_path / "shifted.csv", "-o", tmp_path / "z.csv")
    advice = re.search(r"--zero-points (\S+),", pzazz_cli(*command, status=2).stderr)[1]
    assert not (tmp_path / "z.csv").exists()
    for way_out in (advice, "auto"):
        pzazz_cli(*command, "--zero-points", way_out)
        miss = (
            read_columns(tmp_path / "z.csv")["z_phot"] - model.predict(target).estimates["z_phot"]
        )
        assert np.median(np.abs(miss)) < 0.02
    with pytest.raises(InputError, match=r"--zero-points r=-0\.[12]"):
        model.predict(moved(target, r=0.2))


def test_stored_offsets_are_refused_on_a_catalogue_without_them(survey, model):
    train, target = survey
    fitted = pzazz.fit(train, moved(target, r=0.15), **QUICK)
    with pytest.raises(InputError, match="--zero-points off"):
        fitted.predict(target)
    assert_allclose(fitted.predict(target, zero_points="off").mass, model.predict(target).mass)


def test_a_band_in_vega_is_corrected_in_a_fit(survey):
    offsets = pzazz.fit(survey[0], moved(survey[1], u=-0.91), **QUICK).layout.offsets
    assert colour_error(offsets, {"u": -0.91}, survey[0].bands) < 0.05


@pytest.mark.parametrize(
    ("name", "offset"), [("sdss_mgs", False), ("deep2_shift", False), ("cosmos_xmm", True)]
)
def test_zero_points_on_real_catalogues(data, name, offset):
    train, test = (
        pzazz.read_catalog(data / f"suite/{name}/{part}.parquet") for part in ("train", "test")
    )
    assert (measure_offsets(locus_of(train), test).doubt is None) == offset


def test_real_cuts_and_small_offsets_are_told_apart(data):
    train, test = (
        pzazz.read_catalog(data / f"suite/sdss_mgs/{part}.parquet") for part in ("train", "test")
    )
    locus, colour = locus_of(train), test.magnitude[:, 1] - test.magnitude[:, 2]
    assert measure_offsets(locus, test[colour > 1.1]).doubt
    assert measure_offsets(locus, test[test.z > 0.17]).doubt
    for rows, size, tolerance in ((50, 0.1, 0.03), (5000, 0.05, 0.01)):
        found = measure_offsets(locus, moved(test[:rows], g=size))
        assert found.doubt is None
        assert colour_error(found.magnitudes, {"g": size}, test.bands) < tolerance


def test_another_population_is_not_slid_onto_the_training_set(survey):
    train, target = survey
    train_color, target_color = (
        catalog.magnitude[:, 1] - catalog.magnitude[:, 3] for catalog in survey
    )
    assert measure_offsets(locus_of(train[train_color < 0.8]), target[target_color > 1.5]).doubt
    assert measure_offsets(locus_of(train[train.z < 0.5]), target[target.z > 0.9]).doubt


def test_several_bands_in_vega_are_corrected(survey, locus):
    vega = {"J": -0.92, "H": -1.37, "Ks": -1.83}
    found = measure_offsets(locus, moved(survey[1], **vega))
    assert found.doubt is None
    assert colour_error(found.magnitudes, vega, survey[0].bands) < 0.06


def test_an_offset_is_seen_behind_rows_that_have_none(survey, model, tmp_path):
    joined = pzazz.Catalog.concatenate([survey[0], survey[0], moved(survey[1], r=0.2)])
    write_table(tmp_path / "joined.parquet", as_columns(joined))
    with pytest.raises(InputError, match=r"--zero-points r=-0\.[12]"):
        model.predict(tmp_path / "joined.parquet")


def test_non_detections_of_a_shallower_tile_need_their_limits(survey, model):
    target = survey[1]
    flux, error, state = target.flux.copy(), target.error.copy(), target.state.copy()
    error[:, 0] = 20 * np.nanmedian(error[:, 0])
    flux[:, 0] += error[:, 0] * np.random.default_rng(0).standard_normal(len(target))
    lost = flux[:, 0] < error[:, 0]
    state[lost, 0] = State.UNDETECTED
    assert (
        len(model.predict(pzazz.Catalog.from_fluxes(target.bands, flux, error, state=state)))
        == 3000
    )
    error[lost, 0] = np.nan
    with pytest.raises(InputError, match="undetected in u with no limit"):
        model.predict(pzazz.Catalog.from_fluxes(target.bands, flux, error, state=state))


@pytest.mark.parametrize("noisy", [[3], range(10)])
def test_stated_noise_is_no_offset(survey, locus, noisy):
    target = survey[1]
    fraction = np.isin(np.arange(10), noisy) * 0.46  # 0.5 mag
    factor = np.exp(fraction * np.random.default_rng(0).standard_normal(target.flux.shape))
    error = np.hypot(target.error, fraction * target.flux) * factor
    degraded = pzazz.Catalog.from_fluxes(target.bands, target.flux * factor, error)
    found = measure_offsets(locus, degraded)
    assert found is None or found.doubt
