"""A student stands in for a model only where it can, and only if it passes its exam."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from drawing import drawn, drawn_stars
from helpers import pzazz_cli, relation
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import pzazz
from pzazz import Catalog, Flag, Grid, PDFs
from pzazz.core.binning import binned
from pzazz.core.compute.device import Device, using_device
from pzazz.methods.base import Model
from pzazz.methods.distillation import teaching
from pzazz.methods.distillation.lessons import Lessons, lesson_loss
from pzazz.methods.distillation.student import DIAGNOSTICS, GAUSSIANS
from pzazz.workflows import training

GRID = Grid.reaching(3)


class Smooth(Model):
    """A redshift that follows a colour, a flag on a rare one, and optionally noise."""

    noise: float = 0.0

    def predict(self, catalog):
        magnitude = np.nan_to_num(catalog.magnitude, nan=22)
        colour = magnitude[:, 0] - magnitude[:, 1]
        z = 1 + 0.5 * np.tanh(colour) + self.noise * np.sin(1e4 * colour)
        mass = binned(GRID.edges, z, np.full(len(z), 0.08))
        pdfs = PDFs.unflagged(GRID, mass, p_red=1 / (1 + np.exp(-colour)))
        return pdfs.flagged(Flag.POOR_FIT, magnitude[:, 2] - magnitude[:, 1] > 1)


def sources(count, seed, bands="gri"):
    rng = np.random.default_rng(seed)
    magnitude = rng.normal(22, 0.7, (count, 1)) + rng.normal(0, 0.3, (count, len(bands)))
    flux = 10 ** (0.4 * (23.9 - magnitude))
    return Catalog.from_fluxes(tuple(bands), flux, np.full(flux.shape, 0.1))


def taught(teacher, sample):
    return teaching.distil(teacher, sample, np.random.default_rng(0), length=0.06)


@pytest.fixture(scope="module")
def student():
    return taught(Smooth(), sources(3000, 0))[0]


def test_it_gives_the_teachers_pdfs_columns_and_flags(student):
    target = sources(3000, 1)
    found, exact = student.predict(target, Smooth()), Smooth().predict(target)
    own = found.diagnostics["distilled"]
    assert own.mean() > 0.85 and exact.flags.any()
    assert_array_equal(found.flags, exact.flags)
    assert_allclose(found.mass[~own], exact.mass[~own])
    assert_allclose(found.diagnostics["p_red"], exact.diagnostics["p_red"], atol=0.06)
    z = exact.sample(1, np.random.default_rng(0))[:, 0]
    assert np.log(exact.density_at(z) / found.density_at(z)).mean() < teaching.MAX_LOSS


@pytest.mark.parametrize("change", ["bright", "gap", "no errors", "noisy", "colour", "new band"])
def test_sources_unlike_its_lessons_take_the_exact_path(student, change):
    target = sources(200, 1, "griz" if change == "new band" else "gri")
    flux = target.flux * {"bright": 1e3, "gap": [1, np.nan, 1], "colour": [30, 1, 1]}.get(change, 1)
    error = target.error * {"no errors": np.nan, "noisy": 300}.get(change, 1)
    changed = Catalog.from_fluxes(target.bands, flux, error)
    assert student.predict(changed, Smooth()).diagnostics["distilled"].mean() < 0.02


def test_a_gap_that_few_of_the_sample_have_is_not_vouched_for():
    def without_g(catalog, rows):
        flux = catalog.flux.copy()
        flux[rows, 0] = np.nan
        return Catalog.from_fluxes(catalog.bands, flux, catalog.error)

    student, target = taught(Smooth(), without_g(sources(3000, 0), slice(15)))[0], sources(200, 1)
    assert student.judge(target)[1].mean() > 0.8
    assert not student.judge(without_g(target, slice(None)))[1].any()
    assert not student.judge(replace(target, error=target.error * [np.nan, 1, 1]))[1].any()


@pytest.mark.parametrize("rows", [slice(0), slice(1), slice(None, None, -3)])
def test_any_rows_give_the_same(student, rows):
    target = sources(300, 1)
    whole = student.predict(target, Smooth())
    assert_allclose(student.predict(target[rows], Smooth()).mass, whole.mass[rows], atol=1e-5)


def test_jax_agrees(student):
    target = sources(300, 1)
    with using_device(Device(jax=True)):
        found = student.predict(target, Smooth())
    assert_allclose(found.mass, student.predict(target, Smooth()).mass, atol=1e-4)


def test_a_student_that_fails_is_not_kept():
    student, finding = taught(Smooth(noise=0.1), sources(3000, 0))
    assert student is None and "not distilled: its student vouches for" in finding


def test_the_loss_is_the_divergence():
    edges, count = np.log1p(GRID.edges), 6400
    exact = PDFs.unflagged(GRID, binned(edges, np.full(count, 0.6), np.full(count, 0.05)))
    lessons = np.column_stack(Lessons.of(exact, np.random.default_rng(0)))

    def loss(mean):
        outputs = np.zeros((count, DIAGNOSTICS.start), np.float32)
        outputs[:, GAUSSIANS:] = np.r_[[mean] * GAUSSIANS, [np.log(0.046)] * GAUSSIANS, 0, 0]
        return lesson_loss(jax, outputs, lessons)

    z = np.linspace(0.2, 1, 2001)
    divergence = np.trapezoid(
        norm.pdf(z, 0.6, 0.05) * (norm.logpdf(z, 0.6, 0.05) - norm.logpdf(z, 0.65, 0.05)), z
    )
    assert loss(0.65) - loss(0.6) == pytest.approx(divergence, rel=0.03)


def test_a_large_target_gets_a_student_that_is_stored_and_leaves_stars_to_physics(
    monkeypatch, tmp_path
):
    monkeypatch.setattr(training, "distil", partial(teaching.distil, length=0.08))
    monkeypatch.setattr(teaching, "MAX_LOSS", 0.3)  # so short a lesson teaches little
    monkeypatch.setattr(teaching, "_AIM", 0.2)
    monkeypatch.setattr(teaching, "_MAX_OWN_LOSS", 0.5)
    monkeypatch.setattr(teaching, "_MIN_SHARE", 0.1)
    target, stars = drawn(2000), drawn_stars(200, (3000, 6000))
    assert pzazz.fit(None, target, adapt=False).student is None
    monkeypatch.setattr(training, "MIN_DISTILLED_ROWS", 2000)
    assert pzazz.fit(None, target, adapt=False, distil=False).student is None
    model = pzazz.fit(None, target, adapt=False)
    model.save(tmp_path / "model.pzazz")
    found = pzazz.load(tmp_path / "model.pzazz").predict(target)
    assert_array_equal(found.mass, model.predict(target).mass)
    assert found.estimates["distilled"].any() and "was distilled" in model.notes()[-1]
    exact = replace(model, student=None).predict(stars)
    assert np.mean(model.predict(stars).flags == exact.flags) > 0.9


def test_what_cannot_be_distilled_says_why(tmp_path):
    options = {"method": "gpz", "basis": 3, "iterations": 2, "distil": True}
    assert "needs 1,000" in pzazz.fit(relation(99), relation(99, 1), **options).notes()[-1]
    assert "method's columns" in pzazz.fit(relation(99), relation(1200, 1), **options).notes()[-1]
    pzazz_cli("simulate", "-o", tmp_path, "--train-size", 50, "--target-size", 1)
    train = next(tmp_path.glob("train.*"))
    said = pzazz_cli("fit", train, "-o", tmp_path / "m.pzazz", "--distil", status=2).stderr
    assert "needs the --target" in said
