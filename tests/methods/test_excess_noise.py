"""A stated error widens the PDF, and a noisy band is no worse than none."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import covered, relation
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import multivariate_normal

import pzazz
from pzazz import Catalog
from pzazz.methods.photometry.excess_noise import ExcessNoise
from pzazz.methods.photometry.features import Features
from pzazz.methods.photometry.mixture import GaussianMixture

TRAIN, TARGET = relation(3000, 1), relation(2000, 2)
SETTINGS = {
    "auto": {"search": False},
    "network": {"search": False},
    "tpz": {"realizations": 3},
    "gpz": {},
}


def with_noise(catalog, band, sigma):
    magnitude, error = catalog.magnitude, np.full(catalog.flux.shape, 0.002)
    magnitude[:, band] += np.random.default_rng(5).normal(0, sigma, len(catalog))
    error[:, band] = sigma
    return Catalog.from_magnitudes(catalog.bands, magnitude, error, z=catalog.z)


def nll(pdfs):
    return -np.mean(np.log(pdfs.density_at(TARGET.z) + 1e-3))


@pytest.mark.parametrize("method", SETTINGS)
def test_one_model_is_honest_on_a_shallower_tile(method):
    model = pzazz.fit(TRAIN, method=method, **SETTINGS[method])
    hidden = np.tile([False, False, True, False], (len(TARGET), 1))
    without = nll(model.predict(TARGET.hiding(hidden)))
    for sigma in (0.15, 0.5):
        pdfs = model.predict(with_noise(TARGET, 2, sigma))
        assert covered(pdfs, TARGET.z) == pytest.approx(0.68, abs=0.06)
        assert nll(pdfs) < without

    # A flux that is all noise, and often negative, says nothing.
    drowned = replace(TARGET, flux=TARGET.flux.copy(), error=TARGET.error.copy())
    drowned.error[:, 2] = 3000
    drowned.flux[:, 2] += np.random.default_rng(6).normal(0, 3000, len(TARGET))
    assert nll(model.predict(drowned)) == pytest.approx(without, abs=0.05)


def test_only_noise_beyond_the_training_sets_is_excess():
    train = relation(3000, 1, error=0.1)
    excess = ExcessNoise.fit(Features().fit(train), train)
    assert np.mean(excess(relation(500, 2, error=0.1)) > 0) < 0.02
    assert np.median(excess(relation(500, 2, error=0.3))) == pytest.approx(
        np.sqrt(0.3**2 - 0.1**2), rel=0.05
    )


@given(st.integers(0, 10**6))
def test_a_noisy_point_is_conditioned_as_by_adding_covariances(seed):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(3, 4, 6))
    mixture = GaussianMixture(rng.dirichlet(np.ones(3)), rng.normal(size=(3, 4)), roots @ roots.mT)
    x, noise = rng.normal(size=4), rng.choice([0, 0.3, 5], 4)
    x[rng.integers(4)] = np.nan
    seen = np.isfinite(x)
    log_joint, means, variances = [], [], []
    for weight, mean, covariance in zip(
        mixture.weights, mixture.means, mixture.covariances, strict=True
    ):
        observed = (covariance + np.diag(noise**2))[np.ix_(seen, seen)]
        gain = covariance[:, seen] @ np.linalg.inv(observed)
        log_joint.append(np.log(weight) + multivariate_normal(mean[seen], observed).logpdf(x[seen]))
        means.append(mean + gain @ (x - mean)[seen])
        variances.append(np.diag(covariance - gain @ covariance[seen]))
    member, means = softmax(log_joint), np.array(means)
    found_mean, found_variance = mixture.moments(x[None], noise[None])
    assert mixture.log_density(x[None], noise[None])[0] == pytest.approx(
        np.logaddexp.reduce(log_joint)
    )
    assert_allclose(found_mean[0], member @ means, atol=1e-8)
    assert_allclose(
        found_variance[0], member @ (variances + means**2) - (member @ means) ** 2, atol=1e-8
    )
