import json
from dataclasses import replace

import numpy as np
import pytest
from astropy.cosmology import Planck18
from astropy.table import Table
from helpers import covered, pzazz_cli, relation
from numpy.testing import assert_allclose
from scipy.stats import gaussian_kde

import pzazz
from pzazz import TPZ, AvailableBands, Catalog, Column, Flag, GPz, Grid, InputError, PDFs, Split
from pzazz.core.binning import binned
from pzazz.io.tables.dispatch import write_table
from pzazz.methods.strategies.contours import Contour
from pzazz.simulation import as_columns
from pzazz.workflows.luminosity import XrayLuminosity

SMALL = TPZ(realizations=1, trees=10)


def two_kinds(n, seed):
    """Simulated: point-like sources lie 1 further than extended ones of the same colours."""
    catalog, point = relation(n, seed), np.arange(n) % 2 == 0
    columns = {
        "morphology": np.where(point, "point", "extended"),
        "size": np.where(point, 0.1, 0.9) + np.arange(n) / 1e4,
    }
    return replace(catalog, z=catalog.z + point, columns=columns)


def ten_bands(n, seed):
    rng = np.random.default_rng(seed)
    magnitude = 20 + rng.normal(0, 0.3, (n, 10))
    z = 1 + 0.3 * (magnitude[:, 4] - magnitude[:, 8]) / 2 + rng.normal(0, 0.02, n)
    magnitude[rng.random(n) < 0.4, 5:8] = magnitude[rng.random(n) < 0.2, 8:] = magnitude[
        rng.random(n) < 0.03, 0
    ] = np.nan
    return Catalog.from_magnitudes(
        [*"ugrizJHK", "W1", "W2"], magnitude, np.full((n, 10), 0.01), z=z
    )


@pytest.mark.parametrize("rule", [Column("morphology"), Column("size", 0.5)])
@pytest.mark.parametrize("inner", [SMALL, GPz(basis=5)])
def test_each_group_gets_its_own_model(rule, inner):
    target = two_kinds(100, 2)
    pdfs = Split(inner, by=rule).fit(two_kinds(600, 1)).predict(target)
    assert np.abs(pdfs.estimates["z_phot"] - target.z).max() < 0.35
    assert len(set(pdfs.estimates["group"])) == 2
    assert not pdfs.flags.any()


def test_a_small_or_unseen_group_is_pooled_and_flagged():
    train, target = two_kinds(400, 1), two_kinds(4, 2)
    train.columns["morphology"][:5] = "rare"
    target.columns["morphology"][1:] = ["rare", "new", ""]
    model = pzazz.fit(train, method=SMALL, split_by="morphology")
    found = model.predict(target).estimates
    assert found["group"].tolist() == ["point", "pooled", "pooled", "pooled"]
    assert (found["flags"] & Flag.FALLBACK).tolist() == [0, 8, 8, 8]
    assert np.isfinite(found["z_phot"]).all()
    assert "rare (5)" in model.notes()[0]


def test_a_numeric_column_needs_a_threshold():
    with pytest.raises(InputError, match=r"--split-by size:0\.5"):
        pzazz.fit(two_kinds(100, 1), method=SMALL, split_by="size")


def test_band_sets_follow_the_gaps_and_train_on_all_that_have_their_bands():
    train = ten_bands(800, 1)
    groups = Split(SMALL, AvailableBands()).fit(train).groups()
    nir, mir = train.observed[:, 5], train.observed[:, 8]
    sizes = {
        "ugriz": 800,
        "ugriz+W1W2": mir.sum(),
        "ugriz+JHK": nir.sum(),
        "ugriz+JHK+W1W2": (nir & mir).sum(),
    }
    assert {name: size for name, (_, size) in groups.items()} == sizes
    assert groups["ugriz+W1W2"][0].features.features.bands == (*"ugriz", "W1", "W2")


def test_no_source_with_photometry_is_left_without_a_redshift():
    target = ten_bands(10, 2).hiding(~np.eye(10, dtype=bool))
    target = target[target.measured.any(1)]
    found = (
        pzazz.fit(ten_bands(300, 1), method="xray-tpz", realizations=1).predict(target).estimates
    )
    assert np.isfinite(found["z_phot"]).all()
    assert (found["flags"] & Flag.FALLBACK).all()


def test_groups_can_be_named_and_given_their_own_settings():
    rule = AvailableBands({"optical": [*"ugriz"], "mir": ["W1", "W2"]})
    groups = (
        Split(SMALL, rule, per_group={"optical+mir": {"trees": 3}}).fit(ten_bands(300, 1)).groups()
    )
    assert {name: len(model.forest.roots) for name, (model, _) in groups.items()} == {
        "optical": 10,
        "optical+mir": 3,
    }
    with pytest.raises(InputError, match=r"Did you mean 'optical\+mir'"):
        Split(SMALL, rule, per_group={"optical+mid": {"trees": 3}}).fit(ten_bands(300, 1))


def test_the_contour_is_that_of_a_kernel_density():
    rng = np.random.default_rng(0)
    points, others = (
        rng.normal(size=(n, 2)) @ [[1, 0.8], [0, 0.3]] + 3 * (rng.random((n, 1)) < 0.3)
        for n in (800, 2000)
    )
    contour, density = Contour.fit((0, 1), points, 0.9), gaussian_kde(points.T)
    assert contour.holds(points).mean() == pytest.approx(0.9, abs=0.01)
    assert (
        np.mean(contour.holds(others) == (density(others.T) > np.quantile(density(points.T), 0.1)))
        > 0.98
    )
    assert not contour.holds(np.array([[50.0, 0], [np.nan, 0]])).any()


def test_luminosity_and_the_chance_of_an_agn():
    grid = Grid.reaching(3)
    pdfs = PDFs.unflagged(grid, binned(grid.edges, np.array([1.0, 0.2, 1.0]), np.full(3, 0.03)))
    at = (
        4
        * np.pi
        * Planck18.luminosity_distance([1.0, 0.23]).to_value("cm") ** 2
        * np.array([2, 1.23]) ** -0.3
    )
    catalog = replace(
        relation(3).without_redshifts(), columns={"fx": np.array([1, 1e42 / at[1] / 1e-14, -99])}
    )
    found = XrayLuminosity("fx", 1.7, "1e-14 erg/(s cm2)")(catalog, pdfs)
    assert found["log_lx"][0] == pytest.approx(np.log10(1e-14 * at[0]), abs=0.003)
    assert found["log_lx_lo68"][0] < found["log_lx"][0] < found["log_lx_hi68"][0]
    assert_allclose(found["p_lx_above_42"], [1, 0.1587, np.nan], atol=0.003)
    with pytest.raises(InputError, match="--xray-unit"):
        XrayLuminosity("fx")(catalog, pdfs)


def test_the_whole_analysis_is_one_command(tmp_path):
    catalog = ten_bands(700, 1)
    catalog = replace(catalog, columns={"ra": np.zeros(700), "dec": np.zeros(700)})
    others = {
        "kind": np.resize(["point", "extended"], 700),
        "fx": np.full(700, 1e-14),
        "theirs": catalog.z + 0.4,
    }
    write_table(
        tmp_path / "x.fits",
        as_columns(catalog) | others | {"z_spec": np.where(np.arange(700) < 500, catalog.z, -99)},
    )
    (tmp_path / "c.toml").write_text(
        'method = "xray-tpz"\nsplit-by = "kind"\n'
        '[set]\nrealizations = 1\ntrees = 6\ncolors = "near"\n'
        '[set.band_groups]\noptical = ["u", "g", "r", "i", "z"]\n'
        'nir = ["J", "H", "K"]\nmir = ["W1", "W2"]\n'
        '[set.per_group."optical+mir"]\ntrees = 8\ncolors = "all"\n'
    )
    x = tmp_path / "x.fits"
    pzazz_cli(
        "run",
        x,
        x,
        "-o",
        tmp_path,
        "--config",
        tmp_path / "c.toml",
        "--xray-flux",
        "fx",
        "--compare-with",
        "theirs",
    )
    found = json.loads((tmp_path / "validation.json").read_text())["analysis"]
    nmad = {row["group"]: row["nmad"] for row in found["by_band_set"]}
    assert len(nmad) == 8
    assert nmad["point / optical+mir"] < 0.7 * nmad["point / optical"]
    assert (
        next(row for row in found["importance"] if row["group"] == "point / optical+mir")[
            "attribute"
        ]
        == "z-W1"
    )
    assert [row["used_as"] for row in found["split_or_feature"]] == ["split", "feature", "ignored"]
    assert sum(row["sources"] for row in found["target_by_group"][1:]) == 700
    assert found["agreement"][0]["sources"] == 200
    assert {row["code"]: row["outliers"] > 90 for row in found["comparison"]} == {
        "pzazz": False,
        "theirs": True,
    }
    assert found["luminosity"][0]["above_42"] == 700
    assert sum(found["nz"]["sources"]) == pytest.approx(700, abs=0.01)
    assert {"group", "in_all_planes", "log_lx", "z_conf_mode"} <= set(
        Table.read(tmp_path / "redshifts.fits").colnames
    )


def test_a_cut_on_zconf_halves_the_outliers_of_real_agn(data):
    train, test = (data / f"suite/spiders/{part}.parquet" for part in ("train", "test"))
    outcomes = pzazz.evaluate(pzazz.fit(train, method="tpz").predict(test).table(), test)
    assert (
        pzazz.score(outcomes[outcomes.z_conf > 0.6])["outliers"]
        < pzazz.score(outcomes)["outliers"] / 2
    )


@pytest.mark.parametrize("name", ["s82x", "spiders"])
def test_the_intervals_of_real_agn_cover_what_they_claim(data, name):
    train, test = (data / f"suite/{name}/{part}.parquet" for part in ("train", "test"))
    pdfs = pzazz.fit(train, method="xray-tpz", importance=False).predict(test)
    assert covered(pdfs, pzazz.read_catalog(test).z) == pytest.approx(0.68, abs=0.06)


def test_the_declared_unit_of_the_flux_is_used_unless_one_is_given(tmp_path):
    model, table = (
        pzazz.fit(relation(100, 1), method=SMALL),
        Table({f"mag_{b}": [21.0] for b in "ugri"}),
    )
    table["FX"] = [1e-17]
    in_cgs = model.predict(table, xray_flux="fx").estimates["log_lx"]
    table["FX"].unit = "W/m2"
    table.write(tmp_path / "x.fits")
    assert_allclose(
        model.predict(tmp_path / "x.fits", xray_flux="fx").estimates["log_lx"], in_cgs + 3
    )
    assert_allclose(
        model.predict(table, xray_flux="fx", xray_unit="erg/s/cm2").estimates["log_lx"], in_cgs
    )
    pzazz.run(
        relation(100, 1),
        tmp_path / "x.fits",
        tmp_path,
        method=SMALL,
        xray_flux="fx",
        photon_index=1.8,
    )
    assert_allclose(Table.read(tmp_path / "redshifts.fits")["log_lx"], in_cgs + 3, atol=0.1)


@pytest.mark.parametrize(
    ("rule", "groups"), [("code", ["code=3", "code=6"]), ("code:4", ["code<4", "code>=4"])]
)
def test_markers_in_a_split_column_are_gaps(rule, groups):
    catalog = replace(
        relation(150, 1), columns={"code": np.resize([3, 6, -99], 150), "ra": np.zeros(150)}
    )
    table = (
        as_columns(replace(catalog, columns={"ra": np.zeros(150), "dec": np.zeros(150)}))
        | catalog.columns
    )
    for source in table, catalog:
        found = pzazz.fit(source, method=SMALL, split_by=rule).predict(source).estimates["group"]
        assert found[:3].tolist() == [*groups, "pooled"]
