"""Cross-matching: fast paths against slow twins, probabilities against truth, and the command."""

import json
import tomllib
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import Table
from fields import calibration, correct, field
from helpers import follow, page, pzazz_cli
from hypothesis import given
from hypothesis import strategies as st
from mocpy import MOC

import pzazz
from pzazz.core.errors import InputError
from pzazz.io.tables.dispatch import open_table, read_columns, write_table
from pzazz.workflows.match.footprint import footprint
from pzazz.workflows.match.grouping import Groupings
from pzazz.workflows.match.objects import find_objects
from pzazz.workflows.match.positions import GATE, Positions, close_pairs
from pzazz.workflows.match.posterior import Candidates, solve


def match(tables, **options):
    return pzazz.match(*tables.values(), names=list(tables), **options)


@cache
def _small(catalogs, ra):
    return field(catalogs, 400, ra=ra, radius=0.3, density=10_000)


def with_rival(table, row):
    """With another source that is as good a candidate as this row: 0.01 arcseconds north of it."""
    table = {name: np.append(column, column[row]) for name, column in table.items()}
    table["dec"][-1] += 0.01 / 3600
    return table


def small(catalogs=2, ra=150.0):
    return {name: dict(table) for name, table in _small(catalogs, ra).items()}


def positions(table):
    return Positions(table["ra"], table["dec"], table["pos_err"], table["pos_err"], 0 * table["ra"])


def separations(one, other):
    rows = SkyCoord(one["ra"][:, None], one["dec"][:, None], unit="deg")
    return rows.separation(SkyCoord(other["ra"], other["dec"], unit="deg")).arcsec


def saved(tables, folder, ending="fits"):
    for name, table in tables.items():
        write_table(folder / f"{name}.{ending}", table)
    return [folder / f"{name}.{ending}" for name in tables]


# Slow twins


@given(st.sampled_from([(0, 0), (150, 2), (10, 90), (200, -89.999)]), st.integers(0, 100))
def test_close_pairs_are_those_among_all_pairs(centre, seed):
    one, other = field(
        2, 30, ra=centre[0], dec=centre[1], radius=0.02, density=1e5, seed=seed
    ).values()
    other["pos_err"][:3] = 20, 5, 9
    expected = np.nonzero(
        separations(one, other) < GATE * np.hypot(one["pos_err"][:, None], other["pos_err"])
    )
    assert sorted(zip(*close_pairs(positions(one), positions(other)), strict=True)) == sorted(
        zip(*expected, strict=True)
    )


def groupings(objects, left):
    """Every way to cover the set `left` with objects, as lists of their places."""
    if not left:
        yield []
    for at, members in enumerate(objects):
        if left and min(left) in members and members <= left:
            yield from ([at, *rest] for rest in groupings(objects, left - members))


@given(st.integers(0, 1000))
def test_groupings_are_summed_exactly(seed):
    rng = np.random.default_rng(seed)
    every = np.array(list(product([-1, 0, 1, 2], [-1, 3, 4], [-1, 5, 6, 7])))[1:]
    members = every[((every >= 0).sum(1) == 1) | (rng.random(len(every)) < rng.random())]
    weights, expected, total = rng.lognormal(0, 3, len(members)), np.zeros(len(members)), 0
    for grouping in groupings([set(row) - {-1} for row in members], set(range(8))):
        expected[grouping] += weights[grouping].prod()
        total += weights[grouping].prod()
    assert Groupings(members, weights, rng.random(8)).probabilities(weights) == pytest.approx(
        expected / total
    )


def test_a_crowded_clump_loses_only_its_weakest_links():
    sources = np.arange(60)
    lone = np.where(np.arange(2) == sources[:, None] % 2, sources[:, None], -1)
    chain = np.array([(a, a + 1) if a % 2 == 0 else (a + 1, a) for a in range(59)])
    weights = np.append(np.ones(60), np.where(np.arange(59) % 2, 0.5, 999))
    found = Groupings(np.vstack([lone, chain]), weights, sources)
    assert found.cut == 29
    assert found.probabilities(weights)[60::2] == pytest.approx(0.999)


def test_two_catalogues_agree_with_all_pairs():
    tables = small()
    xray, optical = tables.values()
    found = match(tables, all_candidates=True, shared=True, area=0.28)
    fraction = found.summary["catalogs"][0]["matched_fraction"]
    variance = xray["pos_err"][:, None] ** 2 + optical["pos_err"] ** 2
    likelihood = np.exp(-(separations(xray, optical) ** 2) / (2 * variance)) / (
        2 * np.pi * variance
    )
    odds = fraction * likelihood / (len(optical["ra"]) / (0.28 * 3600**2))
    odds = np.column_stack([odds, np.full(len(odds), 1 - fraction)])
    expected = odds / odds.sum(1, keepdims=True)
    rows = found.columns["xray_id"], found.columns["optical_id"].filled(-1)
    assert found.columns["p_match"] == pytest.approx(expected[rows], abs=2e-3)
    assert found.columns["p_any"] == pytest.approx(1 - expected[rows[0], -1], abs=2e-3)
    assert fraction == pytest.approx(1 - expected[:, -1].mean(), abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_three_catalogues_agree_with_every_grouping(seed):
    """Salvato's Bayes factor, over every grouping of one X-ray source and six close others."""
    rng = np.random.default_rng(seed)
    xy, sigma = rng.normal(0, 0.6, (7, 2)), np.array([1.5, 0.5, 0.5, 0.4, 1, 0.8, 0.9])
    every = Positions(30 + xy[:, 0] / 3600, xy[:, 1] / 3600, sigma, sigma, 0 * sigma)
    first, others = every[:1], [every[1:4], every[4:]]
    pairs = [close_pairs(first, other) for other in others]
    footprints = [footprint(first, other, None, None) for other in others]
    objects = find_objects(others, [rows for _, rows in pairs], footprints, np.array([0.02, 0.01]))
    candidates = Candidates.of(first, objects, pairs)
    found = solve(
        candidates, objects, np.ones(1, bool), np.ones(len(objects.members)), exclusive=False
    )

    def weight(members):
        rows = sorted(members)
        w, squares = sigma[rows] ** -2.0, ((xy[rows, None] - xy[rows]) ** 2).sum(2)
        evidence = (
            (2 * np.pi) ** (1 - len(w))
            * w.prod()
            / w.sum()
            * np.exp(-(w @ squares @ w) / (4 * w.sum()))
        )
        pattern = sum(bit for bit, rows in ((1, {1, 2, 3}), (2, {4, 5, 6})) if members & rows)
        return evidence * (found.shares if 0 in members else objects.density)[pattern]

    possible = [set(row) - {-1} for row in product([-1, 0], [-1, 1, 2, 3], [-1, 4, 5, 6])][1:]
    expected = np.zeros(len(possible))
    for grouping in groupings(possible, set(range(7))):
        expected[grouping[0]] += np.prod([weight(possible[at]) for at in grouping])
    places = [
        possible.index({0, *(row[row >= 0] + 1)}) for row in objects.members[candidates.object]
    ]
    assert len(places) == 15
    assert found.probability == pytest.approx(expected[places] / expected.sum(), rel=1e-3)


# Against the truth


@pytest.mark.parametrize("catalogs", [2, 3, 4])
@pytest.mark.parametrize(("ra", "dec"), [(0, -10), (77, 90)])
def test_probabilities_are_calibrated(catalogs, ra, dec):
    tables = field(catalogs, 20_000, ra=ra, dec=dec, radius=2, density=20_000, ellipses=dec == 90)
    found = match(
        tables, all_candidates=True, error="pos_err,minor,angle" if dec == 90 else "pos_err"
    )
    p, right = found.columns["p_match"], correct(found.columns, tables)
    gaps, counts = calibration(p, right, (0, 0.1, 0.5, 0.9, 1.001))
    assert np.abs(gaps).max() < 0.03 and counts.min() > 1500
    assert np.bincount(found.columns["xray_id"], p) == pytest.approx(1)
    chosen, summary = (p > 0.68) & (found.columns["n_counterparts"] > 0), found.summary
    assert summary["expected_false"] == pytest.approx((~right[chosen]).sum(), rel=0.2)
    assert summary["displaced_spurious"] == pytest.approx(summary["expected_spurious"], rel=0.15)
    for one in summary["catalogs"]:
        assert one["density"] == pytest.approx(one["sources"] / (4 * np.pi), rel=0.06)
        truth = np.isin(tables["xray"]["object"], tables[one["name"]]["object"]).mean()
        assert one["matched_fraction"] == pytest.approx(truth, abs=0.015)


def test_magnitudes_add_right_matches_and_stay_calibrated():
    tables = field(3, 30_000, radius=2)
    for name in "optical", "wise":
        tables[name]["m"] -= 3 * np.isin(tables[name]["object"], tables["xray"]["object"])
    plain, helped = (
        match(tables, all_candidates=True, magnitude=magnitude).columns
        for magnitude in ({}, {"optical": "m", "wise": "m"})
    )
    wrong = [30_000 - correct(one, tables)[one["p_match"] > 0.68].sum() for one in (plain, helped)]
    assert wrong[1] < 0.6 * wrong[0]
    gaps, _ = calibration(helped["p_match"], correct(helped, tables), (0, 0.1, 0.5, 0.9, 1.001))
    assert np.abs(gaps).max() < 0.03


@pytest.mark.parametrize("cut", ["patch", "cones"])
def test_priors_hold_where_a_catalogue_covers_a_part(cut):
    tables = field(2, 3000)
    xray, optical = (SkyCoord(table["ra"], table["dec"], unit="deg") for table in tables.values())
    kept = (
        optical.dec.deg > 2.4
        if cut == "patch"
        else optical.match_to_catalog_sky(xray)[1].arcsec < 25
    )
    density = len(optical) / np.pi
    tables["optical"] = {name: column[kept] for name, column in tables["optical"].items()}
    (found,) = match(tables).summary["catalogs"]
    assert found["density"] == pytest.approx(density, rel=0.12)
    assert found["matched_fraction"] == pytest.approx(0.8, abs=0.05)
    assert found["covered"] == pytest.approx(0.25 if cut == "patch" else 1, abs=0.03)


def test_a_moc_gives_the_area(tmp_path):
    moc = MOC.from_cone(lon=150 * u.deg, lat=2 * u.deg, radius=0.2 * u.deg, max_depth=14)
    moc.save(str(tmp_path / "moc.fits"))
    (found,) = match(small(), moc=tmp_path / "moc.fits").summary["catalogs"]
    assert found["density"] == pytest.approx(found["sources"] / (np.pi * 0.09), rel=0.06)
    assert found["covered"] == pytest.approx(4 / 9, abs=0.07)
    (tmp_path / "moc.fits").write_text("no MOC")
    with pytest.raises(InputError, match="as a MOC"):
        match(small(), moc=tmp_path / "moc.fits")


@pytest.mark.parametrize(
    ("error", "winner"), [("5,0.5,0", "north"), ("5,0.5,90", "east"), ("5,0.5", "east")]
)
def test_an_ellipse_points_east_of_north(error, winner):
    optical = {
        "id": np.array(["north", "east"]),
        "ra": [20, 20 + 6 / 3600],
        "dec": [60 + 3 / 3600, 60],
    }
    found = match(
        {"xray": {"ra": 20.0, "dec": 60.0}, "optical": optical},
        error={"xray": error, "optical": 0.1},
    )
    assert found.columns["optical_id"].tolist() == [winner]
    assert found.columns["sep_optical"][0] == pytest.approx(3, abs=1e-3)


def test_errors_may_be_given_in_many_ways():
    expected, tables = match(small()).columns["p_match"], small()
    sigma = tables["xray"]["pos_err"]
    tables["xray"] |= {
        "a": 1.50959 * sigma,
        "b": 2.14597 * sigma,
        "c": np.sqrt(sigma**2 - 0.25),
        "d": sigma / 3600 * u.deg,
    }
    for column, more in (
        ("a", {"error_kind": "xray=r68"}),
        ("b", {"error_kind": {"xray": "r90"}}),
        ("c", {"systematic": "xray=0.5"}),
        ("d", {}),
    ):
        assert match(tables, error={"xray": column}, **more).columns["p_match"] == pytest.approx(
            expected, abs=1e-3
        )


def test_the_default_rows_follow_the_papers_rule():
    for threshold in 0.68, 0.2:
        every = Table(match(small(3), all_candidates=True).columns).to_pandas()
        every = every[(every.p_match > threshold) | (every.n_counterparts == 0)]
        expected = (
            every.sort_values(["xray_id", "n_counterparts", "p_match"]).groupby("xray_id").tail(1)
        )
        found = Table(match(small(3), min_probability=threshold).columns).to_pandas()
        pd.testing.assert_frame_equal(found, expected.reset_index(drop=True))


def test_partial_keeps_a_secure_member_of_a_doubtful_tuple():
    tables = small(3)
    plain = match(tables).columns
    row = np.argmax(plain["p_match"] * (plain["n_counterparts"] == 2))
    tables["wise"] = with_rival(tables["wise"], plain["wise_id"][row])
    assert match(tables).columns["n_counterparts"][row] == 0
    found = match(tables, partial=True).columns
    assert found["optical_id"][row] == plain["optical_id"][row] and found["wise_id"].mask[row]
    assert found["p_match"][row] > 0.95


def test_sources_dispute_a_counterpart_unless_it_is_shared():
    tables = small()
    plain = match(tables).columns
    row = np.argmax(plain["p_match"] * plain["n_counterparts"])
    tables["xray"] = with_rival(tables["xray"], row)
    for shared, expected in (False, 0.5), (True, 1):
        assert match(tables, shared=shared).columns["p_any"][[row, -1]] == pytest.approx(
            expected, abs=0.03
        )


@pytest.mark.parametrize(("repeats", "jitter"), [(1, 0), (150, 0), (150, 0.1)])
def test_rows_repeated_by_overlapping_tiles_lose_no_match(repeats, jitter):
    tables = small()
    plain = match(tables, magnitude={"optical": "m"}).columns
    rows = plain["optical_id"].compressed()[:repeats]
    copies = {name: column[rows] for name, column in tables["optical"].items()}
    copies["dec"] = copies["dec"] + np.random.default_rng(0).normal(0, jitter / 3600, repeats)
    copies["pos_err"] = 1.1 * copies["pos_err"]
    copies["id"] = copies["id"] + 10**6
    tables["optical"] = {name: np.append(copies[name], tables["optical"][name]) for name in copies}
    found = match(tables, magnitude={"optical": "m"}).columns
    assert np.array_equal(found["optical_id"].filled(-1), plain["optical_id"].filled(-1))
    assert np.array_equal(found["sep_optical"].filled(-1), plain["sep_optical"].filled(-1))


def test_each_repeat_in_the_first_catalogue_gets_the_match():
    tables = small()
    plain = match(tables).columns
    rows = np.r_[50:100, :400]
    tables["xray"] = {name: column[rows] for name, column in tables["xray"].items() if name != "id"}
    found = match(tables).columns
    assert found["xray_id"].tolist() == list(range(450))
    assert found["optical_id"].tolist() == plain["optical_id"][rows].tolist()


def test_right_ascensions_may_run_past_360():
    tables = small(ra=0.0)
    plain = match(tables).columns
    ra = tables["xray"]["ra"]
    tables["xray"]["ra"] = np.where(ra < 180, ra + 360, ra)
    assert match(tables).columns["optical_id"].tolist() == plain["optical_id"].tolist()


# Bad input


@pytest.mark.parametrize("wrong", [["xray"], ["optical"], ["xray", "optical"]])
@pytest.mark.parametrize(
    ("unit", "ra", "dec"), [("hours", 15, 1), ("radians", 180 / np.pi, 180 / np.pi)]
)
def test_hours_and_radians_are_named(wrong, unit, ra, dec):
    tables = small()
    for name in wrong:
        tables[name] |= {"ra": tables[name]["ra"] / ra, "dec": tables[name]["dec"] / dec}
    with pytest.raises(InputError, match=f"to be in {unit}"):
        match(tables)


def test_a_field_near_the_origin_is_not_taken_for_radians():
    assert match(field(2, 400, ra=3, dec=0, radius=0.3)).summary["matched"] > 250


def test_a_declared_unit_settles_a_doubt():
    """Positions copied from the other catalogue are as close as those in radians would be."""
    optical = field(2, 400, ra=3, dec=0, radius=0.3)["optical"]
    xray = {
        "ra": optical["ra"][:50],
        "dec": optical["dec"][:50] + 0.02 / 3600,
        "pos_err": np.ones(50),
    }
    with pytest.raises(InputError, match="declare that unit"):
        match({"xray": xray, "optical": optical})
    assert (
        match({"xray": xray | {"ra": xray["ra"] * u.deg}, "optical": optical}).summary["matched"]
        == 50
    )


@pytest.mark.parametrize("ra", [1.0, 10.0, 150.0])
@pytest.mark.parametrize("sources", [1, 2, 5])
def test_a_few_sources_without_counterparts_are_not_refused(ra, sources, caplog):
    xray = {
        "ra": ra + 0.1 * np.arange(sources),
        "dec": np.ones(sources),
        "pos_err": np.full(sources, 1.5),
    }
    tables = {"xray": xray, "optical": xray | {"dec": xray["dec"] + 0.01}}
    assert match(tables).columns["p_any"].tolist() == [0] * sources
    assert "optical: nothing in it was matched" in caplog.text
    found = match(tables | {"wise": xray}).columns
    assert found["wise_id"].tolist() == list(range(sources)) and found["optical_id"].mask.all()


@pytest.mark.parametrize(
    ("unit", "ra", "dec"), [("hours", 15, 1), ("radians", 180 / np.pi, 180 / np.pi)]
)
def test_a_few_sources_across_the_sky_show_their_unit(unit, ra, dec):
    xray = {
        "ra": np.array([30.0, 150, 280]),
        "dec": np.array([-20.0, 2, 50]),
        "pos_err": np.ones(3),
    }
    with pytest.raises(InputError, match=f"to be in {unit}"):
        match({"xray": xray, "optical": xray | {"ra": xray["ra"] / ra, "dec": xray["dec"] / dec}})


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("pos_err", 0, "zero or negative position error .* row 8"),
        ("pos_err", np.nan, "missing"),
        ("pos_err", -99, "negative"),
        ("ra", np.nan, "no position"),
        ("dec", 150, "off the sky"),
        ("ra", 999, "off the sky"),
    ],
)
def test_a_bad_row_is_named(column, value, message):
    tables = small()
    tables["xray"][column] = np.where(np.arange(400) == 7, value, tables["xray"][column])
    with pytest.raises(InputError, match=message):
        match(tables)
    if column == "pos_err":
        assert match(tables, missing_error="xray=2").summary["matched"] > 250


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"optical": small(ra=200.0)["optical"]}, {}, "do not overlap"),
        (
            {"xray": {"ra": ["10:00:01.2"], "dec": ["+02:00:00"], "pos_err": [1]}},
            {},
            "RA is in hours",
        ),
        ({"xray": {"ra": [150.0], "dec": [2.0]}}, {}, "no position errors"),
        ({"xray": {"ra": np.zeros(0), "dec": np.zeros(0), "pos_err": np.zeros(0)}}, {}, "no rows"),
        ({}, {"error": "xrya=1"}, "Did you mean 'xray'"),
        ({}, {"error": 0}, "zero"),
        ({}, {"area": -1}, "--area takes"),
        ({}, {"magnitude": "m"}, "--magnitude optical=COLUMN"),
        (dict.fromkeys("abcd", small()["optical"]), {}, "two to five"),
    ],
)
def test_refusals_name_the_cause(change, options, message):
    with pytest.raises(InputError, match=message):
        match(small() | change, **options)


def test_errors_that_are_too_small_get_a_warning(caplog):
    match(small(), error_kind="r90")
    assert "times what the errors predict" in caplog.text


# The command


@pytest.mark.parametrize("ending", ["fits", "parquet", "csv", "ecsv", "hdf5", "vot"])
def test_gaps_are_null_and_ids_whole_in_every_format(ending, tmp_path):
    tables = small(3)
    tables["optical"] |= {
        "id": tables["optical"]["id"] + 1237648721748492332,
        "star": tables["optical"]["m"] < 21,
    }
    tables["wise"]["id"] = np.char.add("00", tables["wise"]["id"].astype(str))
    expected = match(tables).columns
    inputs = saved(tables, tmp_path)
    path = tmp_path / f"matched.{ending}"
    pzazz_cli("match", *inputs, "-o", path)
    table = open_table(path)
    found = read_columns(path) | next(table.chunks(["wise_id"], 1000, id="wise_id"))
    gaps = expected["optical_id"].mask
    assert 20 < gaps.sum() < 200 and table.names == list(expected)
    assert found["optical_id"].tolist() == expected["optical_id"].tolist()
    assert found["wise_id"].tolist() == expected["wise_id"].filled("").tolist()
    assert (np.isnan(found["optical_ra"]) == gaps).all()
    assert (found["optical_star"].mask == gaps).all()
    assert ending == "csv" or table.units["sep_wise"] == "arcsec"
    if ending == "parquet":
        assert (pd.read_parquet(path).wise_id.isna() == expected["wise_id"].mask).all()


def test_the_output_goes_into_run(tmp_path, monkeypatch):
    tables, rng = small(3), np.random.default_rng(0)
    optical, wise = tables["optical"], tables["wise"]
    z = rng.uniform(0.2, 2, len(optical["m"]))
    optical["z_spec"] = np.where(np.arange(len(z)) % 4, z, np.nan)
    for at, band in enumerate("gri"):
        optical |= {
            f"mag_{band}": optical["m"] - at * z,
            f"magerr_{band}": 0.02 + 0 * optical["m"],
        }
    tables["xray"]["flux"] = np.full(400, 1e-14)
    wise |= {"w1mpro": wise["m"] - 4, "w1sigmpro": 0.05 + 0 * wise["m"]}
    matched, config = tmp_path / "matched.fits", tmp_path / "matched.toml"
    command = ["match", *saved(tables, tmp_path), "-o", matched, "--preset", "wise=allwise"]
    summary = json.loads(pzazz_cli(*command, "--json").stdout)
    band = tomllib.loads(config.read_text())["band"]["w1"]
    assert band["value"] == "wise_w1mpro" and band["unit"].startswith("vega")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    assert follow(page("docs/xray.md").replace("-o out", "-o out --effort quick")) == 4
    assert (tmp_path / "luminosities.pdf").is_file() and (tmp_path / "paper/report.html").is_file()
    found = read_columns("out/redshifts.fits")
    assert np.isfinite(found["z_phot"]).sum() == summary["matched"] and "p_match" in found

    assert "Its redshift is optical_z_spec." in pzazz_cli(*command).stdout
    config.write_text(config.read_text() + "# my edit\n")
    assert "has changed" in pzazz_cli(*command, status=2).stderr
    assert "would overwrite" in pzazz_cli(*command[:4], "-o", command[1], status=2).stderr


def test_known_chandra_counterparts_are_found(data):
    folder = data / "raw" / "crossmatch"
    tables = {"xray": folder / "COSMOS_chandra.fits", "optical": folder / "multiband_phot.fits"}
    found = match(
        tables,
        error={"xray": "ERROR_RADIUS", "optical": 0.1},
        missing_error=0.5,
        systematic="xray=0.3",
    )
    matched = found.columns["n_counterparts"] > 0
    agree = (
        found.columns["optical_id_chandra09"][matched]
        == found.columns["xray_SOURCE_NUMBER"][matched]
    )
    assert agree.sum() >= 17 and found.summary["catalogs"][0]["covered"] < 0.02
