import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import BANDS, covered, pzazz_cli, relation
from numpy.testing import assert_allclose
from scipy.stats import kurtosis, norm

import pzazz
from pzazz import (
    TPZ,
    Catalog,
    DensityRatio,
    Estimator,
    Flag,
    GPz,
    Grid,
    InputError,
    LogZ,
    MixtureRegions,
    Model,
    Resample,
    Reweight,
    Split,
    WeightedValidation,
)
from pzazz.core.binning import binned
from pzazz.core.conditions import Condition
from pzazz.core.stored import walk
from pzazz.io.tables.dispatch import write_table
from pzazz.methods.gpz import GPzModel
from pzazz.methods.gpz.columns import gpz_pdfs
from pzazz.methods.pooling import pooled
from pzazz.simulation import as_columns

RATIO = DensityRatio(components=2)
BRIGHT, FAINT = relation(3000, 1, gaps=0.2), relation(3000, 2, gaps=0.2, brightness=21.6)
seen = []


class Spy(Estimator):
    def _fit(self, train, target, rng):
        seen.append(train)
        return Model()


def weights(ratio, train, target):
    return ratio.measure(train, target, np.random.default_rng(0)).weights


def test_the_density_ratio_is_the_true_one_with_or_without_gaps():
    i = BRIGHT.magnitude[:, 3]
    true, found = (
        norm(21.6, 0.7).pdf(i) / norm(21, 0.7).pdf(i),
        weights(replace(RATIO, floor=0.001), BRIGHT, FAINT),
    )
    for rows in (BRIGHT.observed[:, 0], ~BRIGHT.observed[:, 0]):
        assert np.median(np.abs(np.log(found / true)[rows])) < 0.12


def test_the_ratio_is_capped_floored_and_free_of_units():
    far = relation(3000, 2, brightness=22.5)
    assert weights(replace(RATIO, cap=5), BRIGHT, far).max() == pytest.approx(5)
    assert (
        weights(replace(RATIO, floor=0.5), BRIGHT, FAINT).std()
        < 0.7 * weights(RATIO, BRIGHT, FAINT).std()
    )
    scaled = [
        replace(c, flux=c.flux * [1, 10, 100, 7], error=c.error * [1, 10, 100, 7])
        for c in (BRIGHT, FAINT)
    ]
    assert_allclose(weights(RATIO, *scaled), weights(RATIO, BRIGHT, FAINT), rtol=1e-3)


def test_weights_are_near_one_without_a_shift_in_the_named_space():
    assert np.abs(np.log(weights(DensityRatio(), BRIGHT, relation(2000, 3, gaps=0.2)))).mean() < 0.1
    assert np.abs(np.log(weights(replace(RATIO, space=("u-g", "g-r")), BRIGHT, FAINT))).mean() < 0.1
    with pytest.raises(InputError, match="follows from the others"):
        weights(DensityRatio(space=("g", "r", "g-r")), BRIGHT, FAINT)


def test_reweighting_moves_the_training_set_onto_the_target():
    model = Reweight(Spy(), RATIO).fit(BRIGHT, FAINT)
    plain = seen[-1]
    assert np.average(plain.magnitude[:, 3], weights=plain.weight) == pytest.approx(21.6, abs=0.12)
    assert f"{plain.effective_size:,.0f} of 3,000" in model.notes()[0]
    Reweight(Spy(), RATIO, normalized=True).fit(BRIGHT, FAINT)
    assert np.std(np.log(seen[-1].weight / plain.weight * (1 + plain.z) ** 2)) < 1e-9
    with pytest.raises(InputError, match="--target"):
        Reweight(Spy()).fit(BRIGHT)


def test_weighted_validation_holds_out_by_the_weights():
    WeightedValidation(Spy(), RATIO).fit(BRIGHT, FAINT)
    i, held = seen[-1].magnitude[:, 3], seen[-1].held_out
    chance = 1 / (1 + norm(21, 0.7).pdf(i) / norm(21.6, 0.7).pdf(i))
    for rows in (i < 20.6, i > 21.6):
        assert held[rows].mean() == pytest.approx(chance[rows].mean(), abs=0.07)


def test_resampling_gives_a_source_near_a_cliff_both_redshifts():
    train = relation(1500, 1)
    train = replace(train, z=train.z + 1.5 * (train.magnitude[:, 2] > train.magnitude[:, 3]))
    source = Catalog.from_magnitudes(BANDS, [[21, 21, 21, 21.15]], [[0.002, 0.002, 0.002, 0.2]])
    alone = TPZ(1, 5).fit(train).predict(replace(source, error=source.error / 100))
    redrawn = Resample(TPZ(1, 5), draws=20).fit(train).predict(source)
    assert 1 - alone.cdf([1.7])[0] < 0.05
    assert 1 - redrawn.cdf([1.7])[0] == pytest.approx(norm.sf(0.75), abs=0.1)


def test_resampling_redraws_the_training_set_within_its_errors():
    train = relation(500, 1, error=0.05)
    Resample(Spy(), draws=2).fit(train)
    first, second = ((draw.flux - train.flux) / train.error for draw in seen[-2:])
    assert np.std(first) == pytest.approx(1, abs=0.05)
    assert abs(np.mean(first * second)) < 0.08
    assert abs(kurtosis(first.ravel())) < 0.4


def test_pooling_keeps_the_mean_the_variance_and_the_label():
    grid = Grid.reaching(3)

    def gaussian(mean, density):
        parts = {
            "var_density": np.array([density]),
            "var_noise": np.array([0.01]),
            "var_input": np.zeros(1),
        }
        sigma = np.sqrt(sum(parts.values()))
        mean = np.array([mean])
        return gpz_pdfs(grid, binned(grid.edges, mean, sigma), mean, **parts)

    found = pooled(
        [(slice(None), gaussian(1.0, 0.01), 0.75), (slice(None), gaussian(1.1, 0.0), 0.25)], 1
    ).estimates
    assert found["gpz_mean"] == pytest.approx(found["z_mean"], abs=1e-4)
    assert found["gpz_sigma"] == pytest.approx(found["z_std"], abs=1e-4)
    assert found["extrapolative"][0]
    assert not gaussian(1.0, 0.0009).estimates["extrapolative"][0]


def populations(n, seed, centers):
    parts = [relation(n, seed + k, brightness=center) for k, center in enumerate(centers)]
    return replace(Catalog.concatenate(parts), id=np.arange(n * len(centers)))


@pytest.mark.parametrize("soft", [False, True])
def test_regions_come_from_the_target_share_the_basis_and_fall_back(soft):
    train, target = populations(300, 1, [12, 18]), populations(200, 5, [12, 18, 24])
    model = Split(GPz(basis=20), MixtureRegions(3, soft), shared=("basis",)).fit(train, target, 1)
    found = model.predict(target)
    assert sorted(model.sizes) == [0, 300, 300]
    assert {len(inner.noise_weights) for inner in walk(model, GPzModel)} == {10}
    assert_allclose(found.flags, np.repeat([0, 0, Flag.FALLBACK], 200))
    assert covered(found[:400], target.z[:400]) == pytest.approx(0.68, abs=0.1)


def test_soft_regions_average_by_membership():
    model = Split(GPz(basis=4), MixtureRegions(2, soft=True)).fit(populations(400, 1, [20, 22]))
    between = relation(20, 9)
    shares = model.partition.memberships(between)
    expected = sum(
        share[:, None] * inner.predict(between).mass
        for share, inner in zip(shares.T, model.models, strict=True)
    )
    assert (shares.min(1) > 0.1).any()
    assert_allclose(model.predict(between).mass, expected, atol=1e-6)


def test_log_z_has_the_log_normals_moments_and_no_huge_redshifts():
    train, rng = relation(2000, 1), np.random.default_rng(0)
    model = LogZ(GPz(basis=3)).fit(
        replace(train, z=np.exp(4 * (train.z - 1.3) + rng.normal(0, 0.3, 2000)))
    )
    found = model.predict(
        Catalog.from_magnitudes(BANDS, [[21, 21, 21, 21], [31, 21, 11, 11]])
    ).estimates
    variance = 0.3**2 + 0.2**2
    assert found["gpz_mean"][0] == pytest.approx(np.exp(-1.6 + variance / 2), rel=0.04)
    assert found["gpz_sigma"][0] == pytest.approx(
        found["gpz_mean"][0] * np.sqrt(np.expm1(variance)), rel=0.08
    )
    assert found["gpz_mean"][0] == pytest.approx(found["z_mean"][0], rel=2e-3)
    assert max(found["gpz_mean"][1], found["z_phot"][1]) <= model.grid.zmax


def test_the_papers_method_is_one_expression_for_any_estimator():
    for inner in (GPz(basis=4), TPZ(1, 5)):
        everything = WeightedValidation(
            Split(Resample(inner, draws=2), by=MixtureRegions(2)), RATIO
        )
        found = (
            pzazz.fit(BRIGHT[:600], FAINT[:300], method=everything).predict(FAINT[:300]).estimates
        )
        assert np.std(found["z_phot"] - FAINT.z[:300]) < 0.1
        assert ("extrapolative" in found) == isinstance(inner, GPz)


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("q >= 3", [2, 3, np.nan], [0, 1, 0]),
        ("q!=3", [2, 3, np.nan], [1, 0, 0]),
        ("id==4611686018427387905", [2**62, 2**62 + 1, 0], [0, 1, 0]),
        ("s=='A B'", ["A B ", "C", ""], [1, 0, 0]),
    ],
)
def test_conditions(text, values, expected):
    assert Condition.parse(text).holds(np.array(values)).tolist() == expected


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    for name, catalog in (("train", BRIGHT[:600]), ("test", FAINT[:400])):
        catalog = replace(catalog, columns={"ra": catalog.z * 0, "dec": catalog.z * 0})
        write_table(folder / f"{name}.parquet", as_columns(catalog))
    return folder / "train.parquet", folder / "test.parquet"


def test_compare_scores_variants_on_the_same_rows(files, tmp_path):
    methods = "gpz:bands=r+i,gpz,tpz:rows=40,gpz:subset=z_spec<0.8"
    pzazz_cli(
        "compare",
        *files,
        "--methods",
        methods,
        "--set",
        "trees=2",
        "--set",
        "basis=4",
        "--best",
        "-o",
        tmp_path,
    )
    table = pd.read_csv(tmp_path / "comparison.csv", index_col="method")
    assert table["n"].tolist() == [400] * 4 + [280] * 4
    assert table["nmad"][:4].idxmin() == "gpz"
    assert table.loc["gpz:subset=z_spec<0.8", "bias"] < -0.01
    assert (table["nmad_low"] < table["nmad"]).all()
    direct = pzazz.score(
        pzazz.evaluate(
            pzazz.fit(files[0], method="gpz", basis=4).predict(files[1]).table(), files[1]
        )
    )
    assert table.loc["gpz", "nmad"] == pytest.approx(direct["nmad"])
    found = json.loads((tmp_path / "comparison.json").read_text())
    ours, blind = found["curves"]["gpz"], found["curves"]["gpz:bands=r+i"]
    assert {row["bias_improvement"] for row in ours["by_z_spec"]} == {0}
    assert blind["by_z_spec"][-1]["bias_improvement"] < -50
    assert sum(ours["stacked"]) == pytest.approx(sum(found["true_nz"]), abs=0.01)
    assert "subset=z_spec&lt;0.8" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_compare_cross_validates_without_a_test_file():
    noise = replace(BRIGHT[:300], z=np.random.default_rng(0).uniform(0.5, 1.5, 300))
    (row,) = pzazz.compare(noise, methods=[TPZ(1, 10, min_leaf=1)])["table"]
    assert row["n"] == 300
    assert row["rmse"] > 0.27


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--methods gpz --set trees=2", "unknown setting 'trees'"),
        ("--methods gpz,gpz", "each once"),
        ("--methods gpz:bands=x", "band 'x'"),
    ],
)
def test_compare_refuses_mistakes(files, tmp_path, options, message):
    assert (
        message in pzazz_cli("compare", *files, *options.split(), "-o", tmp_path, status=2).stderr
    )
