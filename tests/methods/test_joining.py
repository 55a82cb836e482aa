"""A learner joined with the population model, on simulated surveys and on real ones."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import covered, relation
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pzazz
from pzazz import TPZ, Calibrate, WithPopulation
from pzazz.methods.population.curves import Curves
from pzazz.methods.population.field import Field, adapted_view
from pzazz.methods.population.junction import joined_mass
from pzazz.sed.filters import Filter, load_filter

FOREST = Calibrate(TPZ(realizations=1, trees=20, importance=False))
JOINED = WithPopulation(FOREST, tuning=0.5)


def scores(model, target):
    pdfs = model.predict(target.without_redshifts())
    return pzazz.score(pzazz.Outcomes.of(pdfs, target)) | {"covered": covered(pdfs, target.z)}


@pytest.fixture(scope="module")
def survey():
    return [part.with_bands("ugrizy") for part in pzazz.simulate(1500, 1200, shift=False)]


@given(st.integers(0, 10**6))
def test_the_join_equals_its_formula(seed):
    rng = np.random.default_rng(seed)
    learnt, physical = rng.dirichlet(np.ones(9), (2, 4)).astype(np.float32)
    a, k, t = rng.random(4), rng.random(4), 1 + rng.random(4)
    found = joined_mass(learnt, physical, a, k, t)
    for i in range(4):
        plain = ((learnt[i] + k[i] * physical[i]) ** a[i] * physical[i] ** (1 - a[i])) ** t[i]
        assert_allclose(found[i], plain / plain.sum(), rtol=1e-4)


def test_a_shift_is_like_moving_the_filter():
    curve = load_filter("sdss_r0")
    here, there = (
        Field.through([Filter(curve.wavelength * factor, curve.response)], 2, True)
        for factor in (1, np.exp(0.02))
    )
    shifted = adapted_view(np, here.no_offsets() | {"shifts": np.ones(1)}, here).fluxes
    before, after = (np.log(f[:, :, 0] / there.fluxes[:, :, 0]) for f in (here.fluxes, shifted))
    assert np.abs(after).mean() < 0.2 * np.abs(before).mean()


def test_only_names_that_give_a_wavelength_get_stand_ins():
    bands = ("g_unheard", "R", "Ks", "W1", "b7")
    catalog = pzazz.Catalog.from_magnitudes(bands, np.full((1, 5), 20.0), np.full((1, 5), 0.1))
    curves = Curves.of(catalog, stand_in=True)
    assert curves.stand_ins == ("g_unheard", "R", "Ks")
    assert (curves.names["W1"], curves.lacking) == ("wise_w1", ("b7",))


def test_it_reaches_redshifts_that_the_spectra_lack(survey):
    train, target = survey
    near = train[train.z < np.quantile(train.z, 0.6)]
    alone, joined = (pzazz.fit(near, target, method=m, zmax=5) for m in (FOREST, JOINED))
    plain, found = scores(alone, target), scores(joined, target)
    assert found["outliers"] < 0.5 * plain["outliers"]
    assert found["tomo"] < 0.4 * plain["tomo"]
    assert any("lack some of its sources" in note for note in joined.notes())


def test_it_adds_to_spectra_like_the_target_and_validates_honestly(survey, tmp_path):
    train, target = survey
    run = pzazz.run(train, target, tmp_path, method=JOINED)
    found = scores(run.model, target)
    assert found["nll"] < scores(pzazz.fit(train, target, method=FOREST), target)["nll"] - 0.1
    assert 0.62 < found["covered"] < 0.76
    assert run.validation["nll"] == pytest.approx(found["nll"], abs=0.15)
    assert run.validation["forecast"]["verdict"].startswith("Yes")
    assert not any(
        "another population" in note or "lack some" in note for note in run.model.notes()
    )

    estimates = run.model.predict(target).estimates
    faintest = np.argsort(target.flux[:, 3])[:50]
    assert np.all(estimates["p_templates"] > 0) and np.median(estimates["p_beyond"]) < 0.02
    assert estimates["p_beyond"][faintest].mean() > estimates["p_beyond"].mean()


@pytest.mark.parametrize(
    ("bands", "reason"),
    [(("b1", "b2", "b3", "b4"), "needs 3 bands"), (tuple("ugri"), "too poorly")],
)
def test_without_physics_the_learner_is_left_as_it_is(bands, reason):
    train, target = (replace(relation(n, n), bands=bands) for n in (900, 100))
    train = replace(train, z=0.9 + 3 * (train.z - 0.9) * 0.2)
    model = pzazz.fit(train, target, method=replace(JOINED, tuning=0.1))
    pdfs = model.predict(target)
    assert any(reason in note for note in model.notes())
    assert not pdfs.estimates["p_templates"].any()
    assert_allclose(pdfs.mass, model.core.learnt.predict(target).mass, atol=1e-6)


def test_bare_names_get_a_long_grid_only_for_a_target_that_leaves_the_spectra(survey):
    train, target = (replace(part, filters={}) for part in survey)
    bright = train[(train.flux[:, 3] > np.nanquantile(train.flux[:, 3], 0.8)) & (train.z < 1)]
    quick = replace(JOINED, tuning=0.05)
    assert pzazz.fit(bright, target, method=quick).grid.zmax == pytest.approx(7)
    assert pzazz.fit(bright, bright, method=quick).grid.zmax < 2.01


def test_a_unit_that_both_catalogues_share_does_not_mislead_the_model(survey):
    train, target = (replace(c, flux=1e3 * c.flux, error=1e3 * c.error) for c in survey)
    model = pzazz.fit(train[:60], target, method=JOINED)
    assert any("1000 times fainter" in note for note in model.notes())
    assert scores(model, target)["outliers"] < 12


def test_the_verdict_heeds_the_grid_and_the_targets_own_spectra(survey, tmp_path):
    train, target = survey[0][:300], survey[1][:300]
    short = pzazz.run(train, target.without_redshifts(), tmp_path, method="gpz", basis=10, zmax=0.5)
    assert short.validation["forecast"]["verdict"].startswith("Only in part")
    wrong = pzazz.run(train, replace(target, z=target.z[::-1]), tmp_path, method="gpz", basis=10)
    assert wrong.validation["forecast"]["verdict"].startswith("Beware")


def test_optical_quasars_serve_an_xray_target(data):
    path = data / "raw/sdss_dr5_qso/SDSS_QSO.tab.gz"
    quasars = pzazz.read_catalog(path, z="z", preset="sdss", keep=["ROSAT"])
    in_rosat, rng = np.asarray(quasars.columns["ROSAT"] > -9), np.random.default_rng(0)
    train, target = (quasars[rows].sample(2000, rng) for rows in (~in_rosat, in_rosat))
    model = pzazz.fit(train, target.without_redshifts(), method=WithPopulation(FOREST))
    found = scores(model, target)
    assert any("another population" in note for note in model.notes())
    assert found["outliers"] < 10 and found["tomo"] < 0.04
