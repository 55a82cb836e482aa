"""Reading by rule: surveys, errors and families of bands, and advice that works when followed."""

import json
import re
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from drawing import drawn
from helpers import pzazz_cli
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pzazz
from pzazz import InputError
from pzazz.io.catalogs.pairing import Pairing
from pzazz.io.catalogs.reading import Reading
from pzazz.io.catalogs.source import open_catalog
from pzazz.sed.filters import load_filter

ROWS = 40


def table(value, error, bands, level=21.0, **others):
    """Columns by these patterns, in which * is the band. Each band is 0.1 more than the last."""
    rng, columns = np.random.default_rng(len(value)), {}
    for k, band in enumerate(bands):
        columns[value.replace("*", band)] = level + 0.1 * k + rng.normal(0, 0.01, ROWS)
        if error:
            columns[error.replace("*", band)] = rng.uniform(0.03, 0.04, ROWS)
    return columns | {name: np.broadcast_to(column, ROWS) for name, column in others.items()}


def taken(columns, **options):
    reading = open_catalog(columns, Reading.from_options(**options)).reading
    return {band.value: band.error for band in reading.bands}


def inspected(path, *options, status=0):
    result = pzazz_cli("inspect", path, "--json", *options, status=status)
    return result.stderr if status else json.loads(result.stdout)


def following_advice(path, choice=0):
    """What `inspect` finds with the options that its refusal gives."""
    offers = re.findall(
        r"(?:as in|give):? ((?:--\S+ (?:'[^']*'|[^\s;]*[^\s;.]) ?)+)", inspected(path, status=2)
    )
    return inspected(path, *shlex.split(offers[choice]))


@pytest.fixture
def saved(tmp_path):
    def save(columns):
        pd.DataFrame(columns).to_csv(tmp_path / "table.csv", index=False)
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize(
    ("value", "error"),
    [
        ("mag_hyp_*_lsst", "mag_hyp_err_*_lsst"),
        ("*_m_2mass", "*_msig_2mass"),
        ("BDF_MAG_*_CORRECTED", "BDF_MAG_ERR_*"),
        ("*MeanPSFMag", "*MeanPSFMagErr"),
        ("M*C", "E*C"),
        ("*_tot_2", "*_etot_2"),
        ("*_petro", None),
        ("Deep-Field_*", "Deep-Field_*_err"),
        ("*mag", "e.*mag"),
    ],
)
def test_bands_and_errors_are_found_by_rule(value, error):
    expected = {value.replace("*", b): error and error.replace("*", b) for b in "JHK"}
    assert taken(table(value, error, "JHK"), preset="none") == expected


@given(st.sampled_from(["err", "ERROR", "unc", "sigma", "ivar"]), st.integers(0, 3))
def test_an_error_is_the_values_name_with_a_word_anywhere(word, place):
    names = []
    for band in "g", "r":
        parts = ["flux", "model", band]
        names += ["_".join(parts), "_".join([*parts[:place], word, *parts[place:]])]
    pairing = Pairing(names)
    assert [pairing.error_of(name) for name in names[::2]] == names[1::2]


def test_a_kinds_further_bands_are_taken_and_colours_are_not():
    columns = table("*_auto", "e_*_auto", ["g", "r", "J0660", "Ha"])
    assert len(taken(columns, preset="none")) == 4
    columns = table("flux_*", "fluxerr_*", ["g", "r", "Zp"]) | {"flux_g-flux_r": np.ones(ROWS)}
    assert list(taken(columns)) == ["flux_g", "flux_r", "flux_Zp"]


def test_a_velocity_is_no_band():
    columns = table("M*T", "E*T", "JHK", 13, V=np.linspace(5e3, 9e3, ROWS), EV=30.0)
    assert list(taken(columns)) == ["MJT", "MHT", "MKT"]


def test_two_instruments_give_two_bands_with_their_curves():
    catalog = pzazz.read_catalog(
        table("SDSS_*", "SDSS_*_err", "ug") | table("HSC_*", "HSC_*_err", "gr")
    )
    assert catalog.filters == {"u": "sdss_u0", "g_sdss": "sdss_g0", "g_hsc": "hsc_g", "r": "hsc_r"}


def test_vega_in_a_name_is_the_unit():
    catalog = pzazz.read_catalog(table("*_mag_vega", None, ["w1", "w2"], 15))
    assert_allclose(np.median(catalog.magnitude, 0), [15 + 2.699, 15.1 + 3.339], atol=0.01)


def test_advice_on_kinds_leaves_no_band_out(saved):
    columns = table("MAG_AUTO_*", "MAGERR_AUTO_*", "gry") | table("MAG_PSF_*", "MAGERR_PSF_*", "yJ")
    columns |= table("flux_ap2_*", "uncf_ap2_*", ["36", "45"]) | table(
        "flux_kr_*", "uncf_kr_*", ["36", "45"]
    )
    bands = following_advice(saved(columns))["bands"]
    assert [band["name"] for band in bands] == ["g", "r", "y", "J", "36", "45"]
    assert all(band["error"] for band in bands)


def test_columns_that_look_like_bands_stop_the_reading_until_it_is_settled(saved):
    path = saved(table("*mag", "e_*mag", "R") | table("W*F", "e_W*F", ["420", "571", "856"], 0.5))
    assert len(following_advice(path, 0)["bands"]) == 4
    assert len(following_advice(path, 1)["bands"]) == 1


def test_a_copied_band_is_noticed_unless_it_is_listed(saved):
    columns = table("mag_*", "magerr_*", "grz")
    path = saved(columns | {"mag_z": columns["mag_r"]})
    assert [band["name"] for band in following_advice(path)["bands"]] == ["g", "r"]
    assert len(inspected(path, "--band", "r=mag_r", "--band", "z=mag_z")["bands"]) == 2


def test_extinction_is_neither_applied_nor_dropped_unasked(saved):
    path = saved(table("mag_*", "magerr_*", "gri", A_g=0.3, A_r=0.2, A_i=0.1))
    medians = [band["median_magnitude"] for band in following_advice(path)["bands"]]
    assert_allclose(medians, [20.7, 20.9, 21.1], atol=0.01)
    assert inspected(path, "--extinction", "done")["bands"][0]["median_magnitude"] > 20.9


def test_a_recognised_vector_keeps_its_unit_beside_another_survey():
    columns = table("*_FLUX_AUTO", "*_FLUXERR_AUTO", ["NUV"], 1)
    columns |= {"MODELFLUX": np.ones((ROWS, 5)), "MODELFLUX_IVAR": np.ones((ROWS, 5))}
    assert_allclose(np.median(pzazz.read_catalog(columns).magnitude, 0), [20.08] + [22.5] * 5, 1e-3)


def test_a_surveys_own_columns_get_its_preset_and_the_output_says_so(saved):
    columns = table("*_gaap1p0Flux", "*_gaap1p0FluxErr", "gri", 3631) | {
        "z_spec": np.linspace(0.1, 1, ROWS)
    }
    path = saved(columns)
    found = inspected(path)
    assert found["recognised"] == ["rubin"]
    assert found["bands"][0]["median_magnitude"] == pytest.approx(22.5, abs=0.01)
    assert inspected(path, "--preset", "none")["bands"][0]["unit"] == "ujy"
    said = pzazz_cli("fit", path, "-o", path.with_suffix(".pzazz"), "--method", "tpz").stderr
    assert "--preset rubin" in said
    assert "In njy (preset): g = g_gaap1p0Flux \N{PLUS-MINUS SIGN} g_gaap1p0FluxErr" in said


def test_only_a_new_model_recognises_its_targets_survey():
    train = table("mag_*", "magerr_*", "gri", 22.5, z_spec=np.linspace(0.1, 1, ROWS))
    model = pzazz.fit(train, method="tpz", trees=2)
    stored = replace(model, layout=replace(model.layout, reads_broadly=False))
    target = table("*_gaap1p0Flux", "*_gaap1p0FluxErr", "gri", 3631)
    assert [each.layout.open(target).reading.bands[0].unit for each in (model, stored)] == [
        "njy",
        "ujy",
    ]


def test_each_row_takes_the_camera_that_has_data():
    in_south = np.arange(ROWS) < 10
    columns = table("flux_*_2fwhm_aper", "fluxerr_*_2fwhm_aper", ["vis", "y", "j", "h"])
    for camera, level, rows in ("decam", 1.0, in_south), ("hsc", 2.0, ~in_south):
        own = table(
            f"flux_*_ext_{camera}_2fwhm_aper", f"fluxerr_*_ext_{camera}_2fwhm_aper", "g", level
        )
        columns |= {name: np.where(rows, column, np.nan) for name, column in own.items()}
    catalog = pzazz.read_catalog(columns)
    assert_allclose(catalog.with_bands(["g"]).flux[:, 0], np.where(in_south, 1, 2), atol=0.05)
    assert catalog.filters["g"] == "hsc_g"


def test_an_id_may_join_columns():
    columns = table("mag_*", None, "gr", brick=np.arange(ROWS) // 20, number=np.arange(ROWS) % 20)
    assert pzazz.read_catalog(columns, id="brick+number").id[[1, 21]].tolist() == ["0_1", "1_1"]


@pytest.mark.parametrize(
    ("factors", "advice"),
    [([1e3] * 8, "--unit njy"), ([1] * 6 + [2.33, 5.4], "--unit J_vista,Ks_vista=vega")],
)
def test_physics_names_the_band_and_the_likely_unit(saved, factors, advice):
    galaxies, columns = drawn(150), {}
    for k, band in enumerate(galaxies.bands):
        columns[f"flux_{band}"] = factors[k] * galaxies.flux[:, k]
        columns[f"fluxerr_{band}"] = factors[k] * galaxies.error[:, k]
    path = saved(columns)
    assert advice in pzazz_cli("inspect", path).stderr
    with pytest.raises(InputError, match=advice):
        pzazz.fit(None, path, method="templates")


def test_a_curve_in_nanometres_is_refused_by_any_method(tmp_path):
    curve = load_filter("vista_vircam_J")
    np.savetxt(tmp_path / "J.dat", np.column_stack([curve.wavelength / 10, curve.response]))
    train = table("mag_*", None, "grJ", z_spec=np.linspace(0.1, 1, ROWS))
    with pytest.raises(InputError, match="nanometres"):
        pzazz.fit(train, method="gpz", filters={"J": tmp_path / "J.dat"})


# Each real file: the number of its bands, and one of them with its median AB magnitude.
REAL = {
    "as_published/allwise_irsa.tbl": (7, "j", 14.1),
    "as_published/des_y6_names.fits": (5, "R", 18.7),
    "as_published/euclid_q1_mer_edfn.csv": (9, "vis", 15.8),
    "as_published/tractor-3301m002.fits": (7, "R", 22.3),
    "formats/COSMOS-Web_LRDs.dat": (6, "444", 25.86),
    "kcorrect_gst/gst_tests_small.fits": (10, "r", 16.7),
    "stripe82x_lowz/S82X_HSC3_z_0_1_GaMPEN_1509_AGN.fits": (17, "R", 20.89),
    "zcosmos_vvds/vvds_deep_veryreliable.csv": (7, "R", 23.18),
}


@pytest.mark.parametrize("name", REAL)
def test_a_real_file_needs_at_most_two_commands(data, name):
    path = data / "raw" / name
    found = inspected(path) if is_read(path) else following_advice(path)
    count, band, median = REAL[name]
    assert len(found["bands"]) == count
    medians = {each["name"]: each["median_magnitude"] for each in found["bands"]}
    assert medians[band] == pytest.approx(median, abs=0.06)


def is_read(path):
    try:
        open_catalog(path)
    except InputError:
        return False
    return True


WISE = table("*mpro", "*sigmpro", ["w1", "w2"], 15)
VIZIER_WISE = table("*mag", "e_*mag", ["W1", "W2"], 15)
SDSS = table("modelMag_*", "modelMagErr_*", "ugriz")
LEGACY = table("flux_*", "flux_ivar_*", "grz", 5) | table("mw_transmission_*", None, "grz", 0.6)
HSC = table("*_cmodel_flux", "*_cmodel_fluxerr", "gri", 3e3) | table("a_*", None, "gri", 0.1)


def by_column(columns, **options):
    reading = open_catalog(columns, Reading.from_options(**options)).reading
    return {band.value: band for band in reading.bands}


def units_of(found):
    return {band["value"]: band["unit"] for band in found["bands"]}


@pytest.mark.parametrize(
    "surveys",
    [
        (SDSS, LEGACY),
        (SDSS | table("extinction_*", None, "ugriz", 0.1), HSC),
        (
            WISE | table("*_m_2mass", "*_msig_2mass", "jhk", 15),
            table("*AperMag3", "*AperMag3Err", ["y", "j", "h", "ks"], 17),
        ),
    ],
)
def test_surveys_that_share_a_filter_are_read_as_each_is_alone(surveys):
    joined = by_column(surveys[0] | surveys[1])
    alone = by_column(surveys[0]) | by_column(surveys[1])
    assert {value: replace(band, name=alone[value].name) for value, band in joined.items()} == alone


@pytest.mark.parametrize("spelling", ["{}_1", "{}_x", "left_{}", "t1.{}"])
@pytest.mark.parametrize(
    ("preset", "columns"), [("allwise", WISE), ("legacy", LEGACY), ("hsc", HSC)]
)
def test_a_joins_prefix_or_suffix_changes_nothing(spelling, preset, columns):
    tagged = {spelling.format(name): column for name, column in columns.items()}
    plain = pzazz.read_catalog(columns)
    for catalog in pzazz.read_catalog(tagged), pzazz.read_catalog(tagged, preset=preset):
        assert_allclose(catalog.flux, plain.flux)
        assert_allclose(catalog.error, plain.error)
        assert list(catalog.filters.values()) == list(plain.filters.values())


def test_a_survey_that_is_joined_twice_is_ambiguous(saved):
    path = saved({f"{name}_{k}": column + k for k in (1, 2) for name, column in SDSS.items()})
    assert units_of(following_advice(path))["modelMag_u_1"] == "asinh:1.4e-10"


def test_a_recognised_preset_leaves_another_instruments_columns():
    bands = by_column(table("flux_*_lsst", "flux_ivar_*_lsst", "gri", 3))
    assert bands["flux_g_lsst"].filter == "lsst_baseline_g"


@pytest.mark.parametrize(
    ("columns", "column", "unit"),
    [
        (VIZIER_WISE | table("*mag", "e_*mag", ["Y", "J", "H", "Ks"]), "Jmag", "vega:0.916"),
        (VIZIER_WISE | table("*mag", "e_*mag", "YJHK"), "Ymag", "vega:0.634"),
        (VIZIER_WISE | table("UKIDSS_*mag", "UKIDSS_e_*mag", "JHK"), "UKIDSS_Kmag", "vega:1.900"),
        (WISE | table("VHS_*mag", "VHS_e_*mag", ["J", "Ks"]), "VHS_Jmag", "vega:0.916"),
        (WISE | table("*mag", "e_*mag", "ugrizJ"), "Jmag", "vega:0.89"),
    ],
)
def test_allwise_claims_no_other_surveys_infrared(saved, columns, column, unit):
    path = saved(columns)
    vega, ab = (units_of(following_advice(path, choice)) for choice in (0, 1))
    assert (vega[column], ab[column], vega.get("zmag", "ab")) == (unit, "ab", "ab")


def test_allwise_keeps_the_2mass_bands_that_it_carries():
    assert by_column(VIZIER_WISE | table("*mag", "e_*mag", "JHK"))["Jmag"].filter == "twomass_J"


def test_a_preset_pushes_out_no_other_surveys_bands(saved):
    path = saved(SDSS | table("MAG_AUTO_*", "MAGERR_AUTO_*", "GRIZY", 22))
    assert [len(following_advice(path, choice)["bands"]) for choice in (0, 1)] == [10, 6]
    path = saved(SDSS | table("*mag", "e_*mag", ["G", "BP", "RP"]))
    assert [len(following_advice(path, choice)["bands"]) for choice in (0, 1)] == [8, 5]


def test_bands_that_were_pushed_out_get_the_unit_of_their_kind():
    columns = table("*_m", "*_msigcom", "jhk", 15) | table("*mag", "e_*mag", ["J", "Ks"])
    with pytest.raises(InputError, match=r"J_2=Jmag,e_Jmag,unit=vega:0\.916"):
        by_column(columns, unit="Ks=vega:1.827")


def test_a_further_flux_in_a_surveys_spelling_needs_its_unit(saved):
    path = saved(HSC | table("*_cmodel_flux", "*_cmodel_fluxerr", "u", 2e3))
    assert units_of(following_advice(path))["u_cmodel_flux"] == "njy"


@pytest.mark.parametrize(
    ("name", "unit"), [("flux_*_nJy", "njy"), ("*_flux_mJy", "mjy"), ("*_nmgy", "nanomaggy")]
)
def test_a_flux_unit_in_a_name_is_the_unit(name, unit):
    assert {band.unit for band in by_column(table(name, f"{name}_err", "gri")).values()} == {unit}


def test_extinction_of_further_bands_is_added_to_the_presets(saved):
    path = saved(LEGACY | table("*_mag", "*_magerr", "JHK") | table("A_*", None, "JHK", 0.1))
    corrected = [
        [bool(band["extinction"]) for band in following_advice(path, choice)["bands"]]
        for choice in (0, 1)
    ]
    assert corrected == [[True] * 6, [True] * 3 + [False] * 3]


@pytest.mark.parametrize(("value", "dust"), [("mag_*", "galext_*"), ("t1_*mag", "t1_A_*")])
def test_extinction_is_noticed_under_other_names(saved, value, dust):
    path = saved(table(value, f"{value}_err", "gri") | table(dust, None, "gri", 0.1))
    assert all(band["extinction"] for band in following_advice(path)["bands"])


def test_an_unused_reddening_is_named(saved):
    path = saved(table("mag_*", "magerr_*", "gri", EBV=0.03))
    assert "EBV is not used" in pzazz_cli("inspect", path).stderr
    assert "EBV" not in pzazz_cli("inspect", path, "--extinction", "none").stderr


def test_kids_is_read_unaided_and_not_corrected_twice():
    columns = table("MAG_GAAP_*", "MAGERR_GAAP_*", "ugri", MAG_AUTO=21.0, MAGERR_AUTO=0.03)
    columns |= table("EXTINCTION_*", None, "ugri", 0.1)
    assert [(b.dereddened, b.extinction) for b in by_column(columns).values()] == [(True, None)] * 4
    assert by_column(columns, extinction="EXTINCTION_*")["MAG_GAAP_u"].extinction == "EXTINCTION_u"


@pytest.mark.parametrize("error", ["*_FLUXERR_EMP", "*_rms", "d*"])
def test_errors_under_unusual_names_are_offered(saved, error):
    path = saved(table("*_FLUX", error, ["F115W", "F150W", "F277W"]))
    assert following_advice(path, 0)["bands"][0]["error"] == error.replace("*", "F115W")
    assert not following_advice(path, 1)["bands"][0]["error"]


@pytest.mark.parametrize(
    ("columns", "count"),
    [
        (table("phot_*_mean_mag", None, ["g", "bp", "rp"]), 3),
        (
            table("*_FLUX_APER2", "*_FLUXERR_APER2", "uBV")
            | table("SPLASH_*_FLUX", "SPLASH_*_FLUX_ERR", "1234"),
            7,
        ),
    ],
)
def test_bands_of_unknown_names_are_offered(saved, columns, count):
    assert len(following_advice(saved(columns))["bands"]) == count


def test_the_magnitude_of_a_flux_is_no_further_band():
    bands = ["decam_g", "decam_r", "vista_j"]
    columns = table("f_*", "ferr_*", bands, 5) | table("m_*", "merr_*", bands)
    assert list(taken(columns)) == [f"f_{band}" for band in bands]
