"""JAX agrees with NumPy, on its default device and, if there is one, on a GPU."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers import relation
from numpy.testing import assert_allclose

import pzazz
from pzazz import GPz, InputError, Network, Resample, Templates
from pzazz.core.binning import binned, binned_mixtures
from pzazz.core.compute.arrays import by_rows, inverted
from pzazz.core.compute.device import CPU, Device, find_gpu, using_device
from pzazz.core.compute.subprocesses import run_in_subprocess
from pzazz.core.errors import require
from pzazz.core.grid import Grid
from pzazz.core.summaries import summarise
from pzazz.methods.gpz import estimator, optimisation
from pzazz.methods.gpz.basis import Basis
from pzazz.methods.gpz.blocks import Sample, StackedSample, stacked
from pzazz.methods.gpz.estimator import initial_parameters
from pzazz.methods.gpz.evidence import Evidence
from pzazz.simulation import HATFIELD_BANDS

TRAIN, TARGET = relation(400, 1, gaps=0.1), relation(200, 2, gaps=0.1)
QUICK_NETWORK = Network(width=16, steps=300, repeats=1, search=False)


@pytest.fixture(params=["jax", "gpu"])
def device(request):
    if request.param == "jax":
        return Device(jax=True)
    return replace(find_gpu() or pytest.skip("there is no GPU"), min_size=0)


def on_both(device, job):
    with using_device(device):
        found = job()
    with using_device(CPU):
        return found, job()


@pytest.mark.parametrize("count", [1, 8, 21])
def test_rows_come_back_in_order_from_few_shapes(device, count):
    rows, shapes = np.arange(2.0 * count).reshape(count, 2), set()

    def doubled(xp, x):
        shapes.add(len(x))
        return (2 * x,)

    assert np.array_equal(
        by_rows(device, device.compile(doubled), [rows], device.block // 11)[0], 2 * rows
    )
    assert shapes <= {1, 8}


def test_an_inverse_agrees_and_a_failed_one_is_nan(device):
    for each in (device, CPU):
        inverse, log_det = each.compile(inverted)(np.array([[2.0, 1], [1, 3]]))
        assert_allclose(inverse, np.array([[3, -1], [-1, 2]]) / 5, rtol=1e-14)
        assert float(log_det) == pytest.approx(np.log(5))
        assert np.isnan(each.compile(inverted)(np.array([[1.0, 2], [2, 1]]))[1])


# The sum is taken in one turn, and in many.
@pytest.mark.parametrize(("form", "numbers"), [("VC", 2**25), ("GD", 1)])
def test_padded_evidence_agrees_with_double_precision(device, form, numbers):
    rng, basis = np.random.default_rng(0), Basis(form, 4, 3)
    parts = [
        (rng.normal(size=(nodes, n, 3)), rng.normal(size=n), rng.uniform(0.5, 2, n))
        for nodes, n in ((1, 400), (1, 300), (8, 30))
    ]
    sample, theta = (
        Sample(basis, parts, True, np.float64),
        initial_parameters(basis, parts[0][0][0], parts[0][1], True, rng),
    )
    theta = theta.like(theta.flat() + 0.2 * rng.normal(size=len(theta.flat())))
    evaluate = device.compile(
        lambda xp, parts: Evidence(StackedSample(basis, parts, True))(
            theta.like(xp.asarray(theta.flat()))
        ),
        batched=True,
    )
    found, exact = evaluate(stacked([sample], 8, numbers)), Evidence(sample)(theta)
    assert float(found.loss[0]) == pytest.approx(exact.loss, abs=1e-5)
    assert_allclose(found.gradient[0], exact.gradient, atol=1e-4)


def test_gpz_takes_the_same_first_steps_and_predicts_alike(device):
    found, expected = on_both(device, lambda: GPz(basis=8, iterations=6).fit(TRAIN))
    assert found.iterations == expected.iterations > 0
    assert_allclose(found.moments(TARGET), expected.moments(TARGET), atol=2e-3)
    assert_allclose(*on_both(device, lambda: found.moments(TARGET)), atol=1e-10)
    with using_device(device):
        assert len(found.predict(TARGET[:0]).estimates["z_phot"]) == 0


def test_draws_fitted_in_batches_equal_those_fitted_alone(device, monkeypatch):
    monkeypatch.setattr(optimisation.Problem, "most_in_batch", 3)  # so the second batch is short
    monkeypatch.setattr(optimisation, "_STRIDE", 4)
    monkeypatch.setattr(estimator, "_MANY_DRAWS", 5)  # posed in other processes
    resample = Resample(GPz(basis=8, iterations=9, patience=2), draws=5)
    found, expected = on_both(
        device, lambda: resample.fit(relation(100, 1, error=0.2, gaps=0.1)).models
    )
    assert [model.iterations for model in found] == [model.iterations for model in expected]
    assert len({model.iterations for model in found}) > 1  # some stop while others go on
    assert_allclose(
        *([model.moments(TARGET) for model in models] for models in (found, expected)), atol=5e-3
    )


def test_a_network_learns_as_well_and_predicts_alike(device):
    models = on_both(device, lambda: QUICK_NETWORK.fit(TRAIN))
    found, expected = (
        np.log(model.predict(TARGET).density_at(TARGET.z) + 0.01).mean() for model in models
    )
    assert found == pytest.approx(expected, abs=0.02)
    assert_allclose(*on_both(device, lambda: models[0].predict(TARGET).mass), atol=1e-5)


def test_the_template_fit_agrees(device):
    train, target = pzazz.simulate(50, 100)
    filters = {name: band.curve for name, band in HATFIELD_BANDS.items()}
    model = Templates().fit(replace(train, filters=filters).without_redshifts())
    found, expected = on_both(device, lambda: model.predict(target))
    assert_allclose(found.mass, expected.mass, atol=1e-3)
    assert_allclose(found.diagnostics["p_agn"], expected.diagnostics["p_agn"], atol=1e-3)
    same = found.diagnostics["template"] == expected.diagnostics["template"]
    assert same.mean() > 0.97
    assert_allclose(found.diagnostics["chi2"][same], expected.diagnostics["chi2"][same], rtol=1e-6)


def test_work_in_a_subprocess_runs_elsewhere_and_its_errors_come_back():
    assert run_in_subprocess(lambda _: os.getpid(), None) != os.getpid()
    with pytest.raises(InputError, match="too few"):
        run_in_subprocess(lambda text: require(False, text), "too few")


@cache
def awkward_pdfs():
    """Narrow, wide, double and off the grid, and one without photometry."""
    rng, grid = np.random.default_rng(0), Grid.reaching(4)
    mixture = rng.uniform(-1, 5, (300, 3)), 10 ** rng.uniform(-3, 0, (300, 3)), rng.random((300, 3))
    return (
        grid,
        mixture,
        np.vstack([binned(grid.edges, *mixture), np.full(grid.bins, np.nan, np.float32)]),
    )


def test_binning_and_summaries_agree(device):
    grid, (mean, sigma, weight), mass = awkward_pdfs()
    with using_device(device):
        assert_allclose(
            binned_mixtures(grid.edges, device.put(np.stack([weight, mean, sigma], 1))),
            mass[:-1],
            atol=1e-5,  # the loop integrates wide Gaussians by the midpoint rule
        )
    found, expected = on_both(device, lambda: summarise(grid, mass))
    for name in expected:
        assert_allclose(
            found[name], expected[name], atol=1e-5 if name != "z_peak2" else 1e-4, err_msg=name
        )


def test_asking_for_a_gpu_that_is_not_there_is_an_error(monkeypatch):
    monkeypatch.setattr(pzazz.core.compute.device, "find_gpu", lambda: None)
    with pytest.raises(InputError, match=r"no GPU.*--device cpu"):
        pzazz.fit(TRAIN, method="gpz", device="gpu")


def test_the_cpu_predicts_without_jax(tmp_path):
    pzazz.fit(TRAIN, method=QUICK_NETWORK, device="cpu").save(tmp_path / "model")
    script = (
        "import sys, pzazz; model = pzazz.load(sys.argv[1]); bands = model.layout.bands;"
        "model.predict(pzazz.Catalog.from_magnitudes(bands, [[21] * len(bands)]), "
        "device='cpu').estimates;"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "model"], check=True)


def test_training_on_the_cpu_leaves_a_gpu_alone():
    find_gpu() or pytest.skip("there is no GPU")
    import jax

    before = jax.devices()[0].memory_stats()["num_allocs"]
    pzazz.fit(TRAIN, method=QUICK_NETWORK, device="cpu").predict(TARGET, device="cpu")
    assert jax.devices()[0].memory_stats()["num_allocs"] == before
