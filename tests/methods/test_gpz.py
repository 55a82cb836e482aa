from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from helpers import covered, relation
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der
from scipy.stats import multivariate_normal, norm

import pzazz
from pzazz import Catalog, Features, GPz, Magnitudes
from pzazz.methods.gpz import blocks as blocks_module
from pzazz.methods.gpz.basis import Basis, Covariance
from pzazz.methods.gpz.blocks import Sample
from pzazz.methods.gpz.estimator import cost_weights, initial_parameters
from pzazz.methods.gpz.evidence import Evidence
from pzazz.methods.gpz.lbfgs import CORRECTIONS, Descent
from pzazz.methods.photometry.missing import normal_deviates

FORMS = get_args(Covariance)


def problem(form, *, nodes=1, joint=True, weighted=False, dtype=np.float64):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(1, 30, 3)) + 0.3 * rng.normal(size=(nodes, 30, 3)), rng.normal(size=30)
    omega = rng.uniform(0.5, 2, 30) if weighted else np.ones(30)
    basis = Basis(form, 4, 3)
    theta = initial_parameters(basis, x[0], y, joint, rng)
    theta = theta.like(theta.flat() + 0.2 * rng.normal(size=len(theta.flat())))
    parts = [(x[:, rows], y[rows], omega[rows]) for rows in (slice(0, 18), slice(18, 30))]
    return Sample(basis, parts, joint, dtype), theta, x, y


@pytest.mark.parametrize("joint", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_evidence_equals_a_dense_gaussian_process(form, joint):
    sample, theta, (x,), y = problem(form, joint=joint)
    roots = np.broadcast_to(sample.basis.roots(theta.roots), (4, 3, 3))
    phi = np.array(
        [
            [
                np.exp(-np.sum((g @ (row - p)) ** 2) / 2)
                for g, p in zip(roots, theta.centers, strict=True)
            ]
            for row in x
        ]
    )
    psi = np.column_stack([phi, np.ones(30), x]) if joint else phi
    covariance = psi / np.exp(theta.log_alpha) @ psi.T + np.diag(
        np.exp(theta.log_noise + phi @ theta.noise_weights)
    )
    prior = norm(scale=np.exp(-theta.log_tau / 2)).logpdf(theta.noise_weights).sum()
    assert -30 * Evidence(sample, jitter=0)(theta).loss == pytest.approx(
        multivariate_normal(cov=covariance).logpdf(y) + prior
    )


@pytest.mark.parametrize(("nodes", "jitter"), [(1, 0), (3, 0.01)])
@pytest.mark.parametrize("form", FORMS)
def test_gradient_equals_finite_differences(form, nodes, jitter):
    sample, theta, _, _ = problem(form, nodes=nodes, weighted=True)
    evidence, flat = Evidence(sample, jitter=jitter), theta.flat()
    steps = 1e-6 * np.eye(len(flat))
    slopes = [
        (evidence(theta.like(flat + h)).loss - evidence(theta.like(flat - h)).loss) / 2e-6
        for h in steps
    ]
    assert_allclose(evidence(theta).gradient, slopes, atol=1e-7)


def test_single_precision_agrees_with_double():
    sample, theta, _, _ = problem("VC", nodes=2)
    exact = Evidence(sample)(theta)
    found = Evidence(replace(sample, dtype=np.float32))(theta)
    assert found.loss == pytest.approx(exact.loss, abs=1e-5)
    assert_allclose(found.gradient, exact.gradient, atol=1e-4)


def test_keeping_nothing_in_memory_changes_nothing(monkeypatch):
    sample, theta, _, _ = problem("VC", nodes=2)
    kept = Evidence(sample)(theta)
    monkeypatch.setattr(blocks_module, "_MEMORY", 0)
    assert np.array_equal(Evidence(replace(sample))(theta).gradient, kept.gradient)


def test_the_optimiser_survives_steps_that_fail():
    failures = []

    def evaluate(x):
        if np.abs(x).max() > 1.25:
            failures.append(x)
            return np.float64("nan"), x * np.nan, x
        return rosen(x), rosen_der(x), x

    descent = Descent.start(np, np.array([-1.2, 1.2]), np.zeros(2))
    while not descent.stuck:
        descent = descent.advance(np, evaluate)
    assert failures
    assert_allclose(descent.here.x, 1, atol=1e-5)


@pytest.mark.parametrize("count", [1, 7, 2 * CORRECTIONS + 3])
def test_the_optimisers_direction_is_that_of_dense_bfgs_updates(count):
    rng = np.random.default_rng(0)
    steps, gradient = rng.normal(size=(count, 30)), rng.normal(size=30)
    pairs = list(zip(steps, steps * rng.uniform(0.5, 3, steps.shape), strict=True))
    history = Descent.start(np, gradient, gradient).history
    for step, change in pairs:
        history = history.remember(np, step, change)
    inverse = np.eye(30) * (step @ change) / (change @ change)
    for step, change in pairs[-CORRECTIONS:]:
        away = np.eye(30) - np.outer(step, change) / (step @ change)
        inverse = away @ inverse @ away.T + np.outer(step, step) / (step @ change)
    assert_allclose(history.direction(np, gradient), -inverse @ gradient, atol=1e-12)


def test_more_basis_functions_than_distinct_sources_still_factorise():
    train = relation(12, 1)[np.arange(240) % 12]
    pdfs = GPz(basis=300, iterations=15).fit(train).predict(train)
    assert_allclose(pdfs.mass.sum(1), 1, atol=1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_learns_the_relation(form):
    target = relation(500, 2)
    pdfs = GPz(covariance=form, basis=10).fit(relation(800, 1)).predict(target)
    # A plane leaves 0.052, and no fit 0.16.
    assert np.std(pdfs.estimates["gpz_mean"] - target.z) < 0.056


@pytest.mark.parametrize("heteroscedastic", [True, False])
def test_noise_follows_the_inputs_only_if_heteroscedastic(heteroscedastic):
    train = relation(2000, 1)
    faint = train.magnitude[:, 3] > 21
    train = replace(train, z=train.z + faint * np.random.default_rng(0).normal(0, 0.15, 2000))
    noise = GPz(heteroscedastic=heteroscedastic).fit(train).predict(train).estimates["var_noise"]
    ratio = np.median(noise[faint]) / np.median(noise[~faint])  # truly 10
    assert ratio > 5 if heteroscedastic else ratio == pytest.approx(1)


def test_cost_sensitive_weights():
    z = np.array([0.11] * 40 + [0.55] * 10 + [1.5])
    assert_allclose(cost_weights(z, "normal"), 1)
    assert_allclose(cost_weights(z, "normalized")[-1], 0.16)
    assert_allclose(cost_weights(z, "balanced")[[0, 40, 50]], [1, 4, 10])


def test_the_quadrature_is_exact_for_cubics():
    rule = normal_deviates(16, 5, np.random.default_rng(0))
    assert_allclose(rule.T @ rule / 16, np.eye(5), atol=1e-12)
    assert_allclose(np.einsum("ka,kb,kc->abc", rule, rule, rule), 0, atol=1e-12)


def gaussian_expectation(constant, linear, precision, mean, covariance):
    """E exp(constant + linear.x - x' precision x / 2) for Gaussian x, in closed form."""
    pull, widening = linear - precision @ mean, np.eye(len(mean)) + covariance @ precision
    at_mean = constant + linear @ mean - mean @ precision @ mean / 2
    return np.exp(at_mean + pull @ np.linalg.solve(widening, covariance @ pull) / 2) / np.sqrt(
        np.linalg.det(widening)
    )


def exact_moments(model, values, sigma):
    """The m^2 d^3 formulas for E phi and E phi phi', summed over the mixture's components."""
    inputs, m, d = model.inputs, len(model.noise_weights), model.inputs.whitening.shape[1]
    constant, linear, precision = (
        model.coefficients[0],
        model.coefficients[1 : d + 1].T,
        np.zeros((m, d, d)),
    )
    precision[(slice(None), *np.triu_indices(d))] = -model.coefficients[d + 1 :].T
    precision += precision.transpose(0, 2, 1)
    seen = np.isfinite(values)
    e, second = np.zeros(m), np.zeros((m, m))
    prior = inputs.prior
    for share, mu, s in zip(
        prior.memberships(values[None])[0], prior.means, prior.covariances, strict=True
    ):
        regression = s[:, seen] @ np.linalg.inv(s[np.ix_(seen, seen)])
        mean = mu + regression @ (values - mu)[seen]
        covariance = s - regression @ s[seen] + regression * sigma[seen] ** 2 @ regression.T
        x = (
            (mean - inputs.center) @ inputs.whitening,
            inputs.whitening.T @ covariance @ inputs.whitening,
        )
        for i in range(m):
            e[i] += share * gaussian_expectation(constant[i], linear[i], precision[i], *x)
            for j in range(m):
                product = (
                    constant[i] + constant[j],
                    linear[i] + linear[j],
                    precision[i] + precision[j],
                )
                second[i, j] += share * gaussian_expectation(*product, *x)
    w, v, root = model.weights[:m], model.noise_weights, model.weight_root[:m]
    noise = np.exp(model.log_noise + e @ v) * (1 + (v @ second @ v - (e @ v) ** 2) / 2)
    return (
        e @ w + model.weights[m],
        np.sum(root @ root.T * second),
        noise,
        w @ second @ w - (e @ w) ** 2,
    )


@pytest.mark.parametrize("gaps", [0, 1])
def test_the_quadrature_agrees_with_the_exact_moments(gaps):
    model = GPz(basis=8, joint=False, input_noise=True, features=Magnitudes()).fit(
        relation(800, 1, error=0.1)
    )
    target = relation(25, 2, error=0.1, gaps=gaps)
    exact = np.array(
        [exact_moments(model, *row) for row in zip(*model.inputs.read(target)[:2], strict=True)]
    ).T
    found = model.moments(target)
    sigma = np.sqrt(exact[1:].sum(0))
    assert np.max(np.abs(found[0] - exact[0]) / sigma) < (0.1 if gaps else 0.01)
    assert_allclose(np.sqrt(found[1:].sum(0)), sigma, rtol=0.08 if gaps else 0.01)
    assert np.median(np.abs(found[1:] / exact[1:] - 1), 1).max() < (0.1 if gaps else 0.02)


def test_a_noisier_target_stays_calibrated():
    train, target = relation(1500, 1), relation(1000, 2, error=0.25, gaps=0.5)
    with_noise, without = (GPz(input_noise=on).fit(train).predict(target) for on in (True, False))
    assert covered(with_noise, target.z) == pytest.approx(0.68, abs=0.06)
    assert covered(without, target.z) == pytest.approx(0.68, abs=0.06)


def test_the_variance_is_the_sum_of_its_parts_and_the_mean_is_not_cut_at_zero():
    train = relation(600, 1)
    train = replace(train, z=np.maximum(train.z - 0.6, 1e-3))
    blue = Catalog.from_magnitudes(
        train.bands, [[17.5, 19.3, 21, 21], [21, 21, 21, 21], [np.nan, 21, 21, 21]]
    )
    found = GPz(basis=1, features=Features(errors=True)).fit(train).predict(blue).estimates
    assert_allclose(
        found["gpz_sigma"] ** 2, found["var_density"] + found["var_noise"] + found["var_input"]
    )
    assert found["gpz_mean"][0] < 0 < found["z_lo95"][0]
    assert found["var_input"][2] > 10 * found["var_input"][1]


def test_five_hundred_basis_functions_on_real_fluxes(data):
    model = pzazz.fit(data / "suite/jwst/train.parquet", method="gpz", basis=500, iterations=12)
    assert np.isfinite(
        model.predict(pzazz.read_catalog(data / "suite/jwst/test.parquet")[:100]).mass
    ).all()
