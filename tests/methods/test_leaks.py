"""Every score is of sources that the fit never saw."""

import time
from dataclasses import replace
from threading import Barrier, Thread

import cloudpickle
import numpy as np
import pytest
from helpers import relation
from numpy.testing import assert_allclose, assert_array_equal

import pzazz
from pzazz import TPZ, AvailableBands, Column, GPz, PDFs, Split, State
from pzazz.core.grid import Grid
from pzazz.core.stored import Array
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFitted, Folds, cross_fit
from pzazz.methods.strategies.contours import ColorContours
from pzazz.methods.strategies.rules import MixtureRegions
from pzazz.methods.strategies.split import SplitFit
from pzazz.methods.training_set import with_spectra

FOREST = TPZ(realizations=1, trees=20, min_leaf=1, importance=False)


class NearestModel(Model):
    grid: Grid
    bands: tuple[str, ...]
    magnitude: Array
    z: Array

    def predict(self, catalog):
        apart = catalog.with_bands(self.bands).magnitude[:, None] - self.magnitude
        z = self.z[np.nansum(apart**2, axis=2).argmin(1)]
        return PDFs.unflagged(self.grid, np.eye(self.grid.bins)[self.grid.index(z)])


class Nearest(Estimator):
    """Gives a source that it has seen its own redshift."""

    def _fit(self, train, target, rng):
        return NearestModel(train.grid, train.bands, train.magnitude, train.z)


class CrossedNearest(CrossFitted):
    def cross_fit(self, train, target, folds, rng):
        return cross_fit(Nearest(), train, target, folds, rng)


def noise(n, seed=1, **others):
    """Sources whose redshifts have nothing to do with their photometry, in three kinds."""
    kind = np.resize(["point", "extended"], n)
    kind[:5] = "rare"
    z = np.random.default_rng([seed, 1]).uniform(0.5, 1.5, n)
    return replace(relation(n, seed, **others), z=z, columns={"kind": kind})


def correlation(first, second):
    return np.corrcoef(first, second)[0, 1]


@pytest.mark.parametrize(
    "rules",
    [
        [Column("kind")],
        [Column("kind"), AvailableBands()],
        [MixtureRegions(components=2, soft=True)],
    ],
)
def test_a_split_out_of_fold_equals_fitting_it_without_each_fold(rules):
    rng = np.random.default_rng(0)
    train = noise(500, gaps=0.3)
    # Undetected in all of its band set, so of a group that cannot learn from it.
    train.state[7], train.flux[7, 1:] = State.UNDETECTED, np.nan
    train.state[7, 0], train.flux[7, 0] = State.MEASURED, 10.0
    train = with_spectra(train, rng)
    folds = Folds.of(train, rng)
    crossed = Split(ColorContours(CrossedNearest()), rules).cross_fit(train, None, folds, rng)
    assert isinstance(crossed, SplitFit)

    def without(model, fold):
        if isinstance(model, NearestModel):
            kept = ~np.isin(model.z, train.z[folds.fold == fold])
            return replace(model, magnitude=model.magnitude[kept], z=model.z[kept])
        if hasattr(model, "contours"):
            return replace(model, model=without(model.model, fold))
        if model is None:
            return None
        models = tuple(without(inner, fold) for inner in model.models)
        return replace(model, models=models, fallback=without(model.fallback, fold))

    rows = rng.permutation(500)
    expected = folds.each(rows, lambda k, own: without(crossed.model(), k).predict(train[own]))
    found = cloudpickle.loads(cloudpickle.dumps(crossed)).out_of_fold_pdfs(rows)  # as from a worker
    assert_allclose(found.mass, expected.mass, atol=1e-6)
    assert_array_equal(found.flags, expected.flags)
    for name in ("group", "in_all_planes"):
        assert_array_equal(found.diagnostics[name], expected.diagnostics[name])


def test_a_group_that_lacks_a_fold_draws_its_own():
    train = noise(300)
    field = np.arange(300) % 6  # a kind is in three of the fields
    train = replace(train, columns=train.columns | {"field": field}, group_by="field")
    model = pzazz.fit(train, method=CrossedNearest(), split_by="kind", group_by="field")
    found = model.predict(train).estimates
    assert abs(correlation(found["z_phot_oof"], train.z)) < 0.2


@pytest.mark.parametrize(
    "options",
    [
        {"method": FOREST, "split_by": "kind"},
        {"method": "xray-tpz", "realizations": 1, "trees": 20, "min_leaf": 1},
    ],
)
def test_training_sources_get_estimates_from_fits_that_never_saw_them(options):
    train = noise(400, gaps=0.3)
    model = pzazz.fit(train[:350], **options)
    found = model.predict(train).estimates
    assert found["in_training"].tolist() == [True] * 350 + [False] * 50
    assert correlation(found["z_phot"][:350], train.z[:350]) > 0.8
    assert abs(correlation(found["z_phot_oof"][:350], train.z[:350])) < 0.2
    assert np.isnan(found["z_phot_oof"][350:]).all()


def test_a_method_without_held_out_estimates_still_marks_its_training_sources():
    train = noise(100)
    found = pzazz.fit(train[:80], method=GPz(basis=3, iterations=2)).predict(train).estimates
    assert found["in_training"].tolist() == [True] * 80 + [False] * 20
    assert np.isnan(found["z_phot_oof"]).all()


def test_a_split_run_fits_once_for_each_use_of_the_column(tmp_path, monkeypatch):
    sizes, grow = [], TPZ._grown

    def counted(self, train, rng):
        sizes.append(len(train))
        return grow(self, train, rng)

    monkeypatch.setattr(TPZ, "_grown", counted)
    run = pzazz.run(noise(205), noise(50, 2), tmp_path, method=FOREST, split_by="kind")
    # Two groups and their pool; then the column as a feature, and ignored.
    assert sorted(sizes) == [100, 100, 205, 205, 205]
    ways = run.validation["analysis"]["split_or_feature"]
    assert [way["n"] for way in ways] == [164] * 3


@pytest.mark.parametrize("method", [Nearest(), Split(CrossedNearest(), Column("kind"))])
def test_nz_bins_spectra_by_fits_that_never_saw_them(method):
    found = pzazz.nz(noise(600), noise(600, 2), bins=[0, 1, 2], method=method)
    # The photometry says nothing, so both bins hold all redshifts. In-sample: 0.75 and 1.25.
    assert_allclose([row["cells_mean"] for row in found["bins"]], 1, atol=0.07)


def test_threads_that_ask_together_share_one_fit_for_each_fold(monkeypatch):
    sizes, fit = [], Nearest._fit

    def slow(self, train, target, rng):
        sizes.append(len(train))
        time.sleep(0.02)  # lets the other thread in
        return fit(self, train, target, rng)

    monkeypatch.setattr(Nearest, "_fit", slow)
    rng = np.random.default_rng(0)
    train = with_spectra(noise(100), rng)
    crossed = cross_fit(Nearest(), train, None, Folds.of(train, rng), rng)
    together = Barrier(2)

    def ask():
        together.wait()
        crossed.out_of_fold_pdfs(np.arange(100))

    threads = [Thread(target=ask) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sizes == [80] * 5
