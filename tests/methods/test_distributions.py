"""The estimate of an n(z) and its error budget, on simulated PDFs whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pzazz import Grid
from pzazz.methods.distributions.budget import Systematics, error_budget
from pzazz.methods.distributions.estimate import Estimate
from pzazz.methods.distributions.realizations import Realizations
from pzazz.methods.distributions.redshift_selection import RedshiftSelection
from pzazz.methods.distributions.samples import Spectra
from pzazz.methods.distributions.shaping import moments, reshaped
from pzazz.methods.distributions.support import Support

GRID = Grid.reaching(2.5, 0.01)
SIGMA = 0.1


def sources(n, seed, bias=0.0, uneven=0.0):
    """Two colours, the first of which gives z to SIGMA. The PDFs lie too high by `bias`."""
    rng = np.random.default_rng(seed)
    center, other = rng.uniform(0.5, 1.5, n), rng.uniform(0, 1, n)
    sigma = SIGMA * np.exp(uneven * (other - 0.5))
    mass = np.exp(-0.5 * ((GRID.centers - center[:, None] - bias) / sigma[:, None]) ** 2) * np.diff(
        GRID.edges
    )
    mass = (mass / mass.sum(1, keepdims=True)).astype(np.float32)
    place, z = np.column_stack([center, other, center]), rng.normal(center, sigma)
    return Spectra(mass, place, (center > 1) * 1, np.ones(n), z, np.arange(n), np.zeros(n, bool))


def estimated(target, spectra):
    selection = RedshiftSelection.of(target, spectra, GRID)
    stacked = target.shares(2) @ target.mass
    return Estimate(GRID, stacked, Support.of(target, spectra), spectra, selection)


def errors(estimate, **changes):
    """Of the two means, by part."""
    target = estimate.support.target
    plain = Systematics(np.bincount(target.bin), np.zeros((0, 0, 2)), target.mass, 0.0, 0.0)
    budget = error_budget(estimate, replace(plain, **changes))
    return {part: np.sqrt(covariance.diagonal()[:2]) for part, covariance in budget.items()}


def misses(estimate):
    target = estimate.support.target
    return moments(estimate.mass, GRID.centers)[0] - target.shares(2) @ target.z


def test_coverage_equals_a_count_over_all_pairs():
    target, spectra = sources(150, 0), sources(80, 1)
    support = Support.of(target, spectra)
    for row in range(0, 150, 7):
        apart = [
            np.linalg.norm(each.place[each.bin == target.bin[row]] - target.place[row], axis=1)
            for each in (spectra, target)
        ]
        ratio = (8 / 100) / (np.sum(apart[1] <= np.sort(apart[0])[7]) / 150)
        assert support.coverage[row] == pytest.approx(min(1, 1.15 * ratio / (ratio + 0.15)))
    assert_allclose(support.coverage_at(target.place, target.bin), support.coverage)
    assert_allclose(support.spectra_weights(2, 80).sum(1), target.shares(2) @ support.coverage)


def test_the_sampling_error_is_the_scatter_of_the_spectras_residuals():
    target = sources(2000, 0)
    estimates = [estimated(target, sources(300, seed)) for seed in range(1, 41)]
    found = np.std([estimate.residuals.sum(2)[:, 0] for estimate in estimates])
    stated = errors(estimates[0], effective_sources=np.full(2, 1e9), physical=None)["sampling"]
    assert_allclose(stated, found, rtol=0.3)
    assert np.mean([estimate.correction[:, 0].any() for estimate in estimates]) < 0.25


def test_spectra_correct_biased_pdfs_where_they_cover_the_bin():
    estimate = estimated(sources(3000, 0, bias=0.06), sources(3000, 1, bias=0.06))
    assert np.abs(misses(estimate)).max() < 0.01
    assert_allclose(moments(estimate.mass, GRID.centers)[1], np.hypot(SIGMA, 0.144), atol=0.01)


def test_a_selection_in_redshift_is_corrected_and_one_in_colour_is_not():
    spectra, target = sources(3000, 1, uneven=2), sources(6000, 0, uneven=2)
    distant = estimated(target[target.z > 0.9], spectra)
    plain = moments(distant.stacked, GRID.centers)[0] - moments(distant.mass, GRID.centers)[0]
    assert abs(misses(distant)[0]) < 0.5 * abs(misses(distant)[0] + plain[0])
    assert abs(misses(distant)[0]) < 2 * errors(distant)["uncovered"][0]
    for is_red in target.place[:, 0] > 0.9, target.place[:, :2].sum(1) > 1.5:
        red = estimated(target[is_red], spectra)
        assert red.selection.use == 0
        assert np.abs(misses(red)).max() < 0.012


def test_each_part_of_the_budget_answers_to_its_cause():
    target, spectra = sources(2000, 0), sources(2000, 1)
    estimate = estimated(target, spectra)
    plain = errors(estimate)

    clustered = estimated(target, spectra[np.sin(120 * np.log1p(spectra.z) * 1.3) > 0])
    assert errors(clustered)["fields"].min() > 2 * plain["fields"].max()

    part = estimated(target, spectra[spectra.place[:, 1] < 0.3])
    assert np.all(errors(part)["uncovered"] > 2 * plain["uncovered"])
    assert np.all(errors(part, physical=None)["uncovered"] > 3 * errors(part)["uncovered"])

    moved = np.broadcast_to([0.01, 0.02], (1, 2000, 2))
    assert_allclose(errors(estimate, zero_points=moved)["zero_points"], 0.01)
    # A wrong spectrum lies, on average, 0.25 from its bin's mean.
    assert_allclose(errors(estimate, wrong_spectra=0.04)["wrong_spectra"], 0.01, rtol=0.15)
    labels = estimated(target, replace(spectra, is_photo_z=np.ones(2000, bool)))
    assert np.all(errors(labels)["wrong_spectra"] > 0.015)


@given(st.floats(-0.15, 0.15), st.floats(0.6, 1.6))
def test_a_reshaped_distribution_has_the_moments_asked_for(shift, stretch):
    mass = sources(50, 0).mass.mean(0).astype(float) + 1e-5
    mean, width = moments(mass, GRID.centers)
    wanted = np.array([[mean + shift], [width * stretch]])
    found = reshaped(mass, GRID.edges, GRID.centers, *wanted)
    assert found.min() >= 0
    assert_allclose(moments(found, GRID.centers), wanted, atol=1e-3)


def test_realisations_have_the_stated_covariance():
    estimate = estimated(sources(500, 0), sources(500, 1))
    sizes = np.array([0.02, 0.03, 0.015, 0.02])
    covariance = np.outer(sizes, sizes) * (0.4 + 0.6 * np.eye(4))
    drawn = Realizations.of(estimate, covariance, np.random.default_rng(0))
    assert_allclose(np.diff(drawn.z), 0.01)
    assert_allclose(np.trapezoid(drawn.densities, drawn.z), 1, atol=1e-3)
    found = np.hstack(moments(drawn.densities, drawn.z))
    assert_allclose(found.mean(0), np.ravel(moments(estimate.mass, GRID.centers)), atol=1e-3)
    assert_allclose(np.cov(found.T), covariance, rtol=0.1)
