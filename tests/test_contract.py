"""What every method must do."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from astropy.table import Table
from astropy.units import nJy
from helpers import BANDS, covered, relation
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pzazz
from pzazz import Catalog, Flag, State
from pzazz.methods.recipes import RECIPES

QUICK = {
    "auto": {
        "width": 32,
        "steps": 300,
        "dropout": 0.05,
        "gaussians": 3,
        "trees": 10,
        "use_errors": False,
    },
    "network": {"width": 32, "steps": 300, "dropout": 0.05, "gaussians": 3},
    "population": {"steps": 8},
    "templates": {"agn": "none", "error_floor": 0.05, "learn_prior": False},
    "combined": {
        "components": 3,
        "basis": 30,
        "draws": 2,
        "agn": "none",
        "error_floor": 0.05,
        "learn_prior": False,
    },
    "hierarchical": {"basis": 5, "agn": "none", "error_floor": 0.05, "learn_prior": False},
    "gpz-gomes": {"basis": 5},
    "gpz": {},
    "gpz-gcsl": {"components": 3},
    "gpz-weighted-validation": {"components": 3},
    "gpz-resample": {"draws": 3},
    "gpz-divide": {"components": 3, "basis": 30},
    "gpz-logz": {},
    "gpz-all": {"components": 3, "basis": 30, "draws": 2},
    "tpz": {"realizations": 2, "trees": 20},
    "xray-tpz": {"realizations": 2, "trees": 20},
}
TRAIN, TARGET = relation(900, 1, gaps=0.1), relation(600, 2, gaps=0.1)

PHYSICAL = ("population", "templates", "combined", "hierarchical")
FILTERS = {band: f"sdss_{band}0" for band in BANDS}


@pytest.fixture(params=RECIPES, scope="module")
def method(request):
    return request.param


@pytest.fixture(params=[name for name in RECIPES if name not in PHYSICAL], scope="module")
def learner(request):
    """No galaxy has the colours of `relation`, so test_templates.py checks the others' accuracy."""
    return request.param


def fit(method, train=TRAIN, target=TARGET, **options):
    return pzazz.fit(
        train,
        target,
        method=method,
        settings=QUICK[method],
        filters=FILTERS if method in PHYSICAL else None,
        **options,
    )


@cache
def fitted(method):
    model = fit(method)
    return model, model.predict(TARGET)


def assert_same(first, second, tolerance=0.0):
    assert_allclose(first.mass, second.mass, atol=tolerance, rtol=0)
    assert list(first.estimates) == list(second.estimates)
    for name, column in first.estimates.items():
        if column.dtype.kind != "f":
            assert_array_equal(column, second.estimates[name], err_msg=name)
        elif tolerance == 0 or name not in (
            "z_mode",
            "z_conf_mode",
            "z_err_mode",
        ):  # a tie may break either way
            assert_allclose(
                column, second.estimates[name], atol=10 * tolerance, rtol=0, err_msg=name
            )


def one_source(magnitudes, errors=0.02):
    return Catalog.from_magnitudes(BANDS, [magnitudes], np.full((1, 4), errors))


def test_pdfs_are_probabilities_and_summaries_agree(method):
    _, pdfs = fitted(method)
    assert np.all(pdfs.mass >= 0)
    assert pdfs.grid.edges[0] == 0
    assert_allclose(pdfs.mass.sum(1), 1, atol=1e-5)
    assert_allclose(pdfs.cdf(pdfs.estimates["z_hi68"]), 0.84, atol=1e-4)
    assert_allclose(pdfs.mass @ pdfs.grid.centers, pdfs.estimates["z_mean"], atol=1e-4)


def test_intervals_cover_what_they_claim(learner):
    _, pdfs = fitted(learner)
    assert 0.6 < covered(pdfs, TARGET.z) < 0.78
    assert 0.9 < covered(pdfs, TARGET.z, 95) < 0.99
    assert (
        np.std(pdfs.estimates["z_phot"] - TARGET.z) < 0.085
    )  # the redshifts themselves spread by 0.16


def test_sources_like_the_training_set_are_not_flagged(learner):
    assert np.mean(fitted(learner)[1].flags == 0) > 0.93


@given(rows=st.lists(st.integers(0, len(TARGET) - 1), min_size=1, max_size=12))
def test_any_rows_in_any_order_give_the_same_answers(method, rows):
    model, pdfs = fitted(method)
    assert_same(model.predict(TARGET[rows]), pdfs[rows], 1e-5)


def test_no_rows_give_the_same_columns(method):
    model, pdfs = fitted(method)
    empty = model.predict(TARGET[:0]).table()
    assert len(empty) == 0
    assert [(c.name, c.dtype.kind) for c in empty.itercols()] == [
        (c.name, c.dtype.kind) for c in pdfs.table().itercols()
    ]


def test_save_then_load_is_exact(method, tmp_path):
    model, pdfs = fitted(method)
    model.save(tmp_path / "model.pzazz")
    assert_same(pzazz.load(tmp_path / "model.pzazz").predict(TARGET), pdfs)


def test_a_seed_repeats_whatever_the_threads_and_the_targets_redshifts(method):
    train, target = copy.deepcopy(TRAIN), replace(copy.deepcopy(TARGET), z=TARGET.z[::-1])
    assert_same(fit(method, train, target, threads=1).predict(target, threads=1), fitted(method)[1])
    # The caller's arrays are untouched.
    assert_array_equal(train.z, TRAIN.z)
    for given_, original in ((train, TRAIN), (target, TARGET)):
        for name in ("flux", "error", "state", "weight", "id"):
            assert_array_equal(getattr(given_, name), getattr(original, name))


def test_a_weight_of_zero_or_a_bad_label_is_a_dropped_row(method):
    junk = replace(relation(40, 3), z=np.resize([-0.001, -1, -99, 0, np.nan, 99, 1.7, 1.9], 40))
    junk = replace(junk, weight=1.0 * (np.arange(40) % 8 < 6))
    assert_same(fit(method, Catalog.concatenate([junk, TRAIN])).predict(TARGET), fitted(method)[1])


def test_weights_have_an_effect(learner):
    raised = np.arange(len(TRAIN)) % 2 == 0
    train = replace(TRAIN, z=TRAIN.z + 0.2 * raised, weight=np.where(raised, 9.0, 1.0))
    shift = np.mean(fit(learner, train).predict(TARGET).estimates["z_mean"] - TARGET.z)
    assert shift == pytest.approx(0.18, abs=0.035)  # 0.1 without the weights


def test_no_photometry_is_flagged_and_has_no_estimates(method):
    found = fitted(method)[0].predict(one_source([np.nan] * 4)).estimates
    assert found["flags"][0] == Flag.NO_PHOTOMETRY
    assert found["n_bands"][0] == 0
    assert all(np.isnan(column[0]) for column in found.values() if column.dtype.kind == "f")


@pytest.mark.parametrize(
    "magnitudes", [[29, 29, 21, 21], [29, 29, 29, 29], [12, 12, 12, 12], [1e-3, 45, 2, 45]]
)
def test_a_source_far_from_the_training_set_has_a_pdf_and_a_flag(method, magnitudes):
    pdfs = fitted(method)[0].predict(one_source(magnitudes, 0.001))
    assert pdfs.mass.sum() == pytest.approx(1, abs=1e-5)
    assert pdfs.flags[0] & Flag.OUTSIDE_COVERAGE


@pytest.mark.parametrize("error", [0, -1, np.nan, np.inf, 1000])
def test_a_bad_error_still_gives_a_pdf(method, error):
    pdfs = fitted(method)[0].predict(one_source([21, 21, 21, 21], [0.01, error, 0.01, 0.01]))
    assert pdfs.mass.sum() == pytest.approx(1, abs=1e-5)
    assert np.isfinite(pdfs.estimates["z_phot"][0])


def test_too_faint_is_not_never_observed(method):
    bright, u = one_source([21, 21, 21, 21]), np.array([[True, False, False, False]])
    unobserved = bright.hiding(u)
    undetected = replace(unobserved, state=np.where(u, State.UNDETECTED, State.MEASURED))
    first, second = (fitted(method)[0].predict(source).mass for source in (unobserved, undetected))
    assert np.abs(first - second).sum() > 0.1


def test_a_band_never_missing_in_training_gives_wider_calibrated_pdfs(learner):
    model, pdfs = fitted(learner)
    without = TARGET.with_bands(["u", "r", "i"])
    with pytest.raises(pzazz.InputError, match=r"band g, .*--allow-missing-bands"):
        model.predict(without)
    wider = model.predict(without, allow_missing_bands=True)
    assert np.median(wider.estimates["z_std"]) > np.median(pdfs.estimates["z_std"])
    assert 0.55 < covered(wider, TARGET.z) < 0.85


def test_a_deep_upper_limit_says_faint_and_a_shallow_one_says_nothing(learner):
    def pdf(state, flux):
        source = one_source([21, 21, 21, 21])
        source.flux[0, 0], source.error[0, 0], source.state[0, 0] = flux, flux / 5, state
        return fitted(learner)[0].predict(source)

    deep, shallow, unobserved = (
        pdf(State.UPPER_LIMIT, 8),
        pdf(State.UPPER_LIMIT, 1e4),
        pdf(State.UNOBSERVED, np.nan),
    )
    assert (
        deep.estimates["z_mean"][0] > unobserved.estimates["z_mean"][0] + 0.05
    )  # red in u - g is far
    assert shallow.estimates["z_mean"][0] == pytest.approx(
        unobserved.estimates["z_mean"][0], abs=0.05
    )


def table_of(catalog):
    columns = {"id": catalog.id}
    for band, magnitude in zip(catalog.bands, catalog.magnitude.T, strict=True):
        columns |= {f"mag_{band}": magnitude.copy(), f"magerr_{band}": np.full(len(catalog), 0.002)}
    return columns


def test_no_marker_is_ever_a_magnitude(method):
    table = table_of(TARGET[[1] * 9])
    table["mag_u"] = np.ma.array(
        [np.nan, -99, -9999, 0.0, np.inf, -np.inf, 21, 99, 99.99], mask=np.arange(9) == 6
    )
    pdfs = fitted(method)[0].predict(table)
    assert_allclose(pdfs.mass[:7], pdfs.mass[[0] * 7], atol=1e-5)
    assert_allclose(pdfs.mass[7], pdfs.mass[8], atol=1e-5)
    assert set(pdfs.estimates["n_bands"]) == {3}


def test_column_order_a_photo_z_column_and_declared_units_change_nothing(method):
    model, table = fitted(method)[0], table_of(TARGET[:20])
    expected = model.predict(table)
    assert_same(
        model.predict(
            {"z_phot": TARGET.z[:20], "mag_abs_r": -TARGET.z[:20]} | dict(reversed(table.items()))
        ),
        expected,
    )
    fluxes = Table({"id": TARGET.id[:20]})
    for b, band in enumerate(BANDS):
        fluxes[f"flux_{band}"], fluxes[f"fluxerr_{band}"] = (
            1e3 * v[:20, b] * nJy for v in (TARGET.flux, TARGET.error)
        )
    assert_allclose(model.predict(fluxes).mass, expected.mass, atol=1e-4)


@pytest.mark.parametrize("ids", [[2**62 + 1] * 3, ["020086348", "Ω Cen", "020086348"]])
def test_ids_come_back_as_they_went_in(method, ids):
    assert (
        fitted(method)[0]
        .predict(table_of(TARGET[:3]) | {"id": np.array(ids)})
        .table()["id"]
        .tolist()
        == ids
    )


def test_another_grid_gives_the_same_estimates(learner):
    found = fit(learner, zmax=1.9).predict(TARGET).estimates
    for name in ("z_phot", "z_lo68", "z_hi68"):
        assert abs(np.median(found[name] - fitted(learner)[1].estimates[name])) < 0.008
