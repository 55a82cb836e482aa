"""Stars and brown dwarfs in the population model."""

from dataclasses import replace

import numpy as np
import pytest
from drawing import JWST, drawn, drawn_stars
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import pzazz
from pzazz import Catalog, Flag
from pzazz.methods.population.learning.stars import learn_stars, on_cells, starting_stars
from pzazz.methods.population.likelihood import log_likelihood
from pzazz.methods.population.photometry import weights
from pzazz.methods.population.spectra import at_rest
from pzazz.methods.population.stars import Contest, star_counts, star_floors


def starred(pdfs):
    return np.mean(pdfs.flags & Flag.STAR > 0)


@pytest.fixture(scope="module")
def field():
    return drawn(600), drawn_stars(300, (3000, 6000))


@pytest.fixture(scope="module")
def model(field):
    return pzazz.fit(None, Catalog.concatenate(field), steps=45)


def test_a_third_of_a_field_is_found_to_be_stars_and_spoils_no_zero_point(field, model):
    assert starred(model.predict(field[1])) > 0.9
    assert starred(model.predict(field[0])) < 0.02
    assert np.abs(np.log(model.core.rest_frame.scale)).max() < 0.04
    assert any("for stars" in note for note in model.notes())


def test_brown_dwarfs_do_not_pass_for_distant_galaxies():
    galaxies = drawn(100, JWST, 26, z=7)
    model = pzazz.fit(None, galaxies, adapt=False)
    dwarfs = model.predict(drawn_stars(100, (1000, 2400), JWST, 25, kind=1))
    assert np.mean(dwarfs.estimates["z_phot"] > 5) > 0.3  # so only the flag tells
    assert starred(dwarfs) > 0.9
    assert starred(model.predict(galaxies)) < 0.05


@pytest.mark.parametrize(("band", "factor"), [(4, 8), (2, 3)])
def test_a_faulty_band_does_not_make_a_star(field, model, band, factor):
    faulty = replace(field[0], flux=field[0].flux * np.where(np.arange(8) == band, factor, 1))
    pdfs = model.predict(faulty)
    assert np.mean(pdfs.flags & Flag.POOR_FIT > 0) > 0.8
    assert starred(pdfs) < 0.3


def test_the_default_method_flags_stars_that_its_training_file_lacks(field):
    model = pzazz.fit(field[0][:150], Catalog.concatenate(field)[150:], effort="quick")
    assert starred(model.predict(field[1])) > 0.8
    assert starred(model.predict(field[0][150:])) < 0.02


def test_the_contest_equals_a_plain_sum(field, model):
    core, stars = model.core, model.core.stars
    sources = core.sources(field[1][:5])
    contest = stars.contest(sources, core.floors, core.error_factors, np.zeros(5))
    smooth, rough = (
        log_likelihood(np, stars.fluxes[None], sources.flux, weights(np, sources, *each))
        for each in ((floors, core.error_factors) for floors in star_floors(core.floors))
    )
    terms = np.logaddexp(smooth, rough) + np.log(stars.prior_odds(sources.band, sources.log_flux))
    assert_allclose(
        contest.posterior[:, 0], logsumexp(terms[:, stars.kind == 0], 1) - np.log(2), 1e-3
    )


def test_the_boost_finds_the_share_of_stars():
    is_star = np.arange(1000) < 200
    posterior = np.column_stack([np.where(is_star, 30.0, -30), np.full((1000, 2), -30)])
    boosts = Contest(np.full((1000, 3), [0, -30, -30]), posterior, None, None).best_boosts(1000)
    assert_allclose(boosts, [np.log(0.25), 0, 0], atol=0.02)


def test_near_stars_fill_space_evenly_and_bright_sources_are_mostly_stars(model):
    shell = 4 * np.pi * 1**3 * 0.2 * np.log(10)  # pc^3 in one magnitude, at 1 pc
    assert star_counts(np.array(1.0)) * 41_253 == pytest.approx(1.08 * shell, rel=0.01)
    odds = model.core.stars.prior_odds(
        np.array([3, 3]), np.log(10 ** (0.4 * (23.9 - np.r_[16, 25])))
    )
    assert odds[0].sum() > 5
    assert 0.01 < odds[1].sum() < 0.2


def test_learning_bends_the_spectra_toward_the_stars(field, model):
    wavelength = np.geomspace(1000, 50_000, 300)

    def black_body(temperature):
        return on_cells(wavelength, wavelength**-5 / np.expm1(1.44e8 / wavelength / temperature))

    ordinary = {t: black_body(t) for t in (2800, 3100, 3400, 4000, 5000, 6000)}
    start = starting_stars(ordinary, [(t, black_body(t)) for t in range(800, 2600, 200)])
    core, stars = model.core, field[1][:60]

    def score(library):
        fluxes = library.through(at_rest(core.rest_frame.filters)).fluxes
        sources = core.sources(stars)
        return log_likelihood(np, fluxes[None], sources.flux, core.weights(sources)).max(1).mean()

    learnt = learn_stars(start, [(stars, core)], 30)
    assert score(learnt) > score(start) + 1
    assert_allclose(learnt.spectra[start.kind == 1], start.spectra[start.kind == 1], atol=1e-5)


def test_training_stars_add_to_the_probability(field, model):
    odd = replace(model, stars=lambda catalog: np.where(np.arange(len(catalog)) % 2, 0.9, 0))
    both = Catalog.concatenate([field[0][:20], field[1][:20]])
    alone = model.predict(both).estimates["p_star"]
    found = odd.predict(both).estimates["p_star"]
    assert_allclose(found[::2], alone[::2])
    assert found[1::2].min() >= 0.9
