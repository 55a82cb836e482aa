from dataclasses import replace

import numpy as np
import pytest
from helpers import BANDS, relation
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest, truncnorm

from pzazz import Catalog, Colors, Features, InputError, LogFluxes, Magnitudes, State
from pzazz.core.duplicates import KnownSpectra
from pzazz.methods.folds import assign_folds, held_out_rows

TRAIN = relation(300, error=0.02)


def test_magnitudes_log_fluxes_and_asinh_magnitudes():
    assert_allclose(Magnitudes().fit(TRAIN)(TRAIN), TRAIN.magnitude)
    assert_allclose(LogFluxes().fit(TRAIN)(TRAIN), np.log(TRAIN.flux))
    asinh = Features().fit(TRAIN)
    b = asinh.depth / 3631e6  # in maggies, as Lupton et al. write it
    assert_allclose(
        asinh(TRAIN),
        -2.5 / np.log(10) * (np.arcsinh(TRAIN.flux / 3631e6 / (2 * b)) + np.log(b)),
        atol=1e-3,
    )


@pytest.mark.parametrize(
    ("colors", "names"),
    [("adjacent", "u-g g-r r-i"), ("all", "u-g u-r u-i g-r g-i r-i"), (["g-i", "r-u"], "g-i r-u")],
)
def test_colors(colors, names):
    catalog = relation(50, gaps=0.3)
    features, magnitude = (
        Colors(colors=colors, scale="magnitude").fit(catalog),
        dict(zip(BANDS, catalog.magnitude.T, strict=True)),
    )
    assert features.names == tuple(names.split())
    assert_allclose(
        features(catalog).T,
        [magnitude[name[0]] - magnitude[name[2]] for name in names.split()],
        atol=1e-12,
    )


def test_an_unknown_colour_is_named():
    with pytest.raises(InputError, match="unknown colour 'g-z'"):
        Colors(colors=["g-z"]).fit(TRAIN)


def test_log_errors_and_extra_columns():
    columns = {"size": np.linspace(1, 2, 300), "kind": np.resize(["point", "disc", ""], 300)}
    train = replace(TRAIN, columns=columns, extras=("size", "kind"))
    features = Magnitudes(magnitudes=["r"], errors=True).fit(train)
    assert features.names == (
        "r",
        *(f"ln_error_{band}" for band in BANDS),
        "size",
        "kind=disc",
        "kind=point",
    )
    assert_allclose(features(train)[:, 1:5], np.log(0.02))
    assert_array_equal(features(train)[:3, 6:], [[0, 1], [1, 0], [np.nan, np.nan]])


def test_what_is_learnt_is_not_recomputed():
    features, deep = Features().fit(TRAIN), relation(100, 5, brightness=26)
    assert_array_equal(features(deep[:1]), features(deep)[:1])


@pytest.mark.parametrize("features", [Features(), Magnitudes(), LogFluxes()])
def test_an_unobserved_band_is_missing_and_an_upper_limit_is_a_bound(features):
    states = [[State.MEASURED, State.UNDETECTED, State.UPPER_LIMIT, State.UNOBSERVED]]
    source = Catalog.from_fluxes(
        BANDS, [[-3, np.nan, 2, np.nan]], [[0.1, np.nan, 1, np.nan]], state=states
    )
    fitted = features.fit(TRAIN)
    assert np.isnan(fitted(source)).tolist() == [[False, False, True, True]]
    bright, half, faint = (
        fitted(Catalog.from_fluxes(BANDS, [[flux] * 4])) for flux in (50, 1, 0.2)
    )
    assert_allclose(fitted.bounded(bright, source), np.where([0, 0, 1, 0], half, bright))
    assert_allclose(fitted.bounded(faint, source), faint)


def test_negative_fluxes_are_redrawn_from_the_positive_tail_keyed_to_the_source():
    flux = np.column_stack([np.full(2000, -1.0), np.random.default_rng(0).uniform(1, 9, (2000, 3))])
    catalog, features = (
        Catalog.from_fluxes(BANDS, flux, np.full((2000, 4), 2.0)),
        LogFluxes().fit(TRAIN),
    )
    redrawn = np.exp(features(catalog)[:, 0])
    assert kstest(redrawn, truncnorm(0.5, np.inf, loc=-1, scale=2).cdf).pvalue > 0.01
    assert_array_equal(features(catalog[::-1])[::-1], features(catalog))


def test_duplicates_and_groups_share_a_fold():
    rng = np.random.default_rng(0)
    twice = replace(Catalog.concatenate([TRAIN, TRAIN]), id=np.arange(600))
    same_id = Catalog.concatenate([TRAIN, relation(300, 7)])
    for catalog in (twice, same_id):
        for marks in (assign_folds(catalog, 5, rng), held_out_rows(catalog, 0.2, rng)):
            assert_array_equal(marks[:300], marks[300:])
            assert np.mean(marks == 1) == pytest.approx(0.2)
    fields = np.arange(300) % 10
    fold = assign_folds(replace(TRAIN, columns={"field": fields}, group_by="field"), 5, rng)
    assert len(set(zip(fields, fold, strict=True))) == 10


@given(st.integers(0, 1000))
def test_known_spectra_agree_with_comparing_every_pair(seed):
    rng = np.random.default_rng(seed)

    def crowded():
        magnitude = np.where(
            rng.random((60, 4)) < [0, 0.3, 0.3, 0.3], np.nan, rng.uniform(20, 20.04, (60, 4))
        )
        return Catalog.from_magnitudes(
            BANDS, magnitude, z=rng.choice([0.1, 0.2, 0.3], 60), id=rng.integers(99, size=60)
        )

    train, target = crowded(), crowded()
    apart = np.abs(target.magnitude[:, None] - train.magnitude)
    enough = np.isfinite(apart).sum(2) >= np.minimum(target.measured.sum(1), 3)[:, None]
    same = (target.id[:, None] == train.id) | (enough & ~(apart > 0.0101).any(2))
    assert_array_equal(
        KnownSpectra(train).holds(target), (same & (target.z[:, None] == train.z)).any(1)
    )
