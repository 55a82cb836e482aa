"""The regressor, under scikit-learn's checks and in its tools."""

import numpy as np
import pandas as pd
import pytest
from helpers import BANDS, covered, follow, page, relation
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import pzazz
from pzazz import Flag, InputError
from pzazz.integrations.sklearn import PhotoZRegressor

TREES = {"realizations": 2, "trees": 8, "importance": False}
TRAIN, TEST = relation(600, 1, error=0.02, gaps=0.1), relation(300, 2, error=0.02, gaps=0.1)
_ROUNDING = (
    "PDFs are single precision, so z_phot may differ in the seventh digit with a row's place"
)
FAILING = {
    "check_regressor_data_not_an_array": "its y reaches 271, which is no redshift",
    "check_fit2d_1feature": (
        "one of its ten magnitudes is 0, which is a gap, and a fit needs ten sources"
    ),
    "check_sample_weight_equivalence_on_dense_data": (
        "nine sources have a weight, and a fit needs ten"
    ),
    "check_methods_subset_invariance": _ROUNDING,
    "check_methods_sample_order_invariance": _ROUNDING,
}


@parametrize_with_checks([PhotoZRegressor("tpz", TREES)], expected_failed_checks=lambda _: FAILING)
def test_estimator_checks(estimator, check):
    check(estimator)


def columns(catalog):
    values = np.hstack([catalog.magnitude, np.full(catalog.flux.shape, 0.02)])
    return pd.DataFrame(
        values, columns=[f"{kind}_{band}" for kind in ("mag", "magerr") for band in BANDS]
    )


def test_it_is_the_fit_of_a_table():
    train, test, weight = columns(TRAIN), columns(TEST), np.arange(600) % 3
    for one in train, test:
        one.loc[::7, "mag_u"], one.loc[::11, "mag_g"] = 99, -99
    test.iloc[5] = np.nan
    direct = pzazz.fit(
        train.assign(z_spec=TRAIN.z, w=weight), method="tpz", weight="w", seed=4, **TREES
    ).predict(test)
    fitted = PhotoZRegressor("tpz", TREES, errors=True, random_state=4).fit(
        train, TRAIN.z, sample_weight=weight
    )
    pdfs = fitted.predict_pdfs(test)
    assert_array_equal(pdfs.mass, direct.mass)
    assert pdfs.flags[5] == Flag.NO_PHOTOMETRY and fitted.model_.layout.bands == tuple(train)[:4]
    assert_allclose(fitted.predict(test[::-3]), direct.estimates["z_phot"][::-3], atol=1e-5)


def test_a_grid_search_over_a_pipeline_finds_the_better_model():
    chooser = make_column_transformer(("passthrough", [f"mag_{band}" for band in BANDS]))
    pipeline = Pipeline([("bands", chooser), ("z", PhotoZRegressor("tpz"))])
    grid = {"z__settings": [TREES | {"min_leaf": 200}, TREES]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(columns(TRAIN), TRAIN.z)
    assert search.best_index_ == 1 and search.score(columns(TEST), TEST.z) > 0.6
    best = search.best_estimator_
    assert 0.6 < covered(best[-1].predict_pdfs(best[:-1].transform(columns(TEST))), TEST.z) < 0.9


def test_a_method_gets_its_target():
    regressor = PhotoZRegressor("gpz-gcsl", {"components": 2, "basis": 10})
    near, far = (
        regressor.fit(TRAIN.magnitude, TRAIN.z, target=TEST.magnitude + d).predict(TEST.magnitude)
        for d in (0, 1)
    )
    assert np.abs(near - far).max() > 1e-3


@pytest.mark.parametrize(
    ("options", "x", "z", "message"),
    [
        ({}, TRAIN.magnitude, TRAIN.z - 1, "y must hold redshifts"),
        ({}, TRAIN.magnitude - 21, TRAIN.z, "Do not scale it"),
        ({"errors": True}, TRAIN.magnitude[:, :3], TRAIN.z, "as many errors"),
        ({"bands": ["g"]}, TRAIN.magnitude, TRAIN.z, "1 names, and X has 4"),
        ({"method": "tzp"}, TRAIN.magnitude, TRAIN.z, "Did you mean 'tpz'"),
    ],
)
def test_mistakes_are_named(options, x, z, message):
    with pytest.raises(InputError, match=message):
        PhotoZRegressor(**options).fit(x, z)


def test_the_documented_search_runs():
    assert follow(page("docs/integrations.md").split("## scikit-learn")[1].split("\n## ")[0]) == 1
