import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from pzazz.methods.photometry.missing import normal_deviates
from pzazz.methods.photometry.mixture import GaussianMixture

_roots = np.random.default_rng(0).normal(0, 0.5, (3, 4, 4)) + np.eye(4)
TRUE = GaussianMixture(
    np.array([0.5, 0.3, 0.2]), 8.0 * np.eye(3, 4), _roots @ _roots.transpose(0, 2, 1)
)


def draw(n, rng):
    k = rng.choice(3, n, p=TRUE.weights)
    return TRUE.means[k] + np.einsum("nab,nb->na", _roots[k], rng.normal(size=(n, 4)))


@given(st.integers(0, 1000))
def test_densities_and_fills_equal_those_of_the_marginals(seed):
    rng = np.random.default_rng(seed)
    x = np.where(rng.random((12, 4)) < [0, 0.4, 0.4, 0.4], np.nan, draw(12, rng))
    for row, *found in zip(
        x, TRUE.log_density(x), TRUE.memberships(x), TRUE.filled(x), strict=True
    ):
        o = np.isfinite(row)
        parts = list(zip(TRUE.means, TRUE.covariances, strict=True))
        joint = TRUE.weights * [
            multivariate_normal(m[o], s[np.ix_(o, o)]).pdf(row[o]) for m, s in parts
        ]
        fills = [m + s[:, o] @ np.linalg.solve(s[np.ix_(o, o)], (row - m)[o]) for m, s in parts]
        for value, expected in zip(
            found,
            [np.log(joint.sum()), joint / joint.sum(), joint @ fills / joint.sum()],
            strict=True,
        ):
            assert_allclose(value, expected, atol=1e-8)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_a_fit_finds_the_density_and_prunes_spare_components(gaps):
    rng = np.random.default_rng(1)
    x, fresh = draw(1500, rng), draw(2000, rng)
    found = GaussianMixture.fit(
        np.where(rng.random(x.shape) < gaps, np.nan, x), 10, rng, iterations=300
    )
    assert np.mean(TRUE.log_density(fresh) - found.log_density(fresh)) < 0.08
    assert len(found.weights) <= 6


def test_nodes_have_the_conditional_moments():
    one = GaussianMixture(np.ones(1), TRUE.means[:1], TRUE.covariances[:1])
    x, sigma, o = (
        np.array([[8.5, np.nan, 0.3, np.nan]]),
        np.full((1, 4), 0.2),
        np.array([True, False, True, False]),
    )
    nodes, s = (
        one.nodes(x, sigma, normal_deviates(16, 4, np.random.default_rng(0)))[:, 0],
        one.covariances[0],
    )
    regression = s[:, o] @ np.linalg.inv(s[np.ix_(o, o)])
    assert_allclose(nodes.mean(0), one.filled(x)[0], atol=1e-10)
    assert_allclose(
        np.cov(nodes.T, bias=True),
        s - regression @ s[o] + 0.04 * regression @ regression.T,
        atol=1e-10,
    )


def test_surprise_is_alike_whichever_coordinates_are_present():
    x = draw(4000, np.random.default_rng(2))
    whole, half = (
        np.quantile(TRUE.surprise(points), 0.99)
        for points in (x, np.where([1, 1, 0, 0], x, np.nan))
    )
    assert half == pytest.approx(whole, rel=0.2)


@given(st.integers(0, 1000), st.integers(3, 6), st.sampled_from([0.05, 0.5]))
def test_collinear_and_constant_coordinates_are_harmless(seed, levels, gaps):
    rng = np.random.default_rng(seed)
    marks = np.where(
        rng.random((300, 1)) < gaps, np.nan, np.eye(levels)[rng.integers(levels, size=300)]
    )
    x = np.column_stack([marks, draw(300, rng)[:, [0, 0, 1]], np.full(300, 1e12 / 3)])
    found = GaussianMixture.fit(x, 2, rng, iterations=12)
    nodes = found.nodes(x, np.zeros_like(x), normal_deviates(20, x.shape[1], rng))
    assert_allclose(nodes[..., :levels].sum(2), 1, atol=0.05)
