"""Which columns are taken for bands, and what is asked when that is not plain."""

import re
import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pzazz
from pzazz.cli.commands import cli
from pzazz.core.catalog import POGSON, State, flux_of
from pzazz.core.errors import InputError
from pzazz.io.catalogs.presets import PRESETS, load_preset
from pzazz.io.catalogs.reading import Reading
from pzazz.io.catalogs.source import open_catalog, read_catalog
from pzazz.io.tables.dispatch import read_columns, write_table
from pzazz.sed.filters import load_filter
from pzazz.sed.names import curves_for_bands

NAN = np.nan


def opened(source, like=None, **options):
    table = dict.fromkeys(source.split(), np.array([20.0])) if isinstance(source, str) else source
    return open_catalog(table, Reading.from_options(**options), like=like and like.reading)


def columns(source):
    return [(band.value, band.error) for band in source.reading.bands]


def invoke(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def offered(error):
    return shlex.split(str(error).partition("\nThese columns may")[0].rpartition(": ")[2])[1::2]


@pytest.mark.parametrize("case", [str, str.upper, str.lower])
@pytest.mark.parametrize(
    "pair",
    [
        *[
            "* *err",
            "* e*",
            "* e_*",
            "* *_err",
            "* err_*",
            "MAG_* MAG_ERR_*",
            "*_mag sig_*_mag",
            "f_* e_*",
        ],
        *[
            "FLUX_* FLUX_IVAR_*",
            "modelMag_* modelMagErr_*",
            "*mag e_*mag",
            "*_cModelFlux *_cModelFluxErr",
        ],
        *[
            "MAG_AUTO_* MAGERR_AUTO_*",
            "lupt_* lupterr_*",
            "*AperMag3 *AperMag3Err",
            "*_deep e*_deep",
            "f_* ferr_*",
        ],
    ],
)
def test_usual_pairings(pair, case):
    expected = [
        tuple(case(name) for name in pair.replace("*", band).split())
        for band in ("u", "g", "Ks", "W1")
    ]
    names = " ".join(name for both in reversed(expected) for name in both)
    unit = "njy" if "cModel" in pair else None  # Rubin's preset has none for Ks and W1
    assert columns(opened(f"z_spec {names}", unit=unit)) == expected


@pytest.mark.parametrize(
    "others",
    [
        *[
            "z_phot z_phot_err",
            "photoz_mag",
            "M_g M_g_err M_i M_i_err",
            "absmag_i rest_u_mag",
            "u-g eu-g mag_g_r",
        ],
        *[
            "flux_x flux_0p5_2 SOFT_FLUX flux_chandra_2_10",
            "U_FWHM I_FWHM",
            "x y l b",
            "z zErr",
            "mag_auto mag_sel",
        ],
        *[
            "petroRad_u petroRadErr_u petroRad_i petroRadErr_i",
            "extinction_u a_i mw_transmission_i",
        ],
    ],
)
def test_what_is_never_a_band(others):
    assert opened(f"g_mag g_magerr r_mag r_magerr {others}").bands == ("g", "r")


def test_each_offer_for_z_works():
    names = "zs u g r i z"
    with pytest.raises(InputError, match=r"band or the redshift.*--z z\..*--z zs") as refusal:
        opened(names)
    assert opened(names, z="z").bands == tuple("ugri")
    assert (
        opened(names, z="zs").bands
        == opened(names, photometry=offered(refusal.value)).bands
        == tuple("ugriz")
    )


@given(st.permutations("modelMag_g modelMag_r modelMag_i psfMag_g psfMag_r Jmag Hmag".split()))  # noqa: SIM905
def test_the_offer_for_several_kinds_works(names):
    with pytest.raises(InputError, match=r"several kinds.*psfMag_\*") as refusal:
        opened(" ".join(names))
    chosen = opened(" ".join(names), photometry=offered(refusal.value))
    assert [value for value, _ in columns(chosen)] == [
        "modelMag_g",
        "modelMag_r",
        "modelMag_i",
        "Jmag",
        "Hmag",
    ]


def test_a_target_may_name_its_columns_differently():
    train = opened("zs g eg r er z ez", z="zs")
    target = opened("z MAG_G MAGERR_G MAG_R MAG_Z", train)
    assert columns(target) == [("MAG_G", "MAGERR_G"), ("MAG_R", None), ("MAG_Z", None)]
    assert opened("g r z", opened("z mag_g mag_r mag_z", z="z")).reading.z is None
    with pytest.raises(InputError, match="several kinds"):
        opened("psfMag_g modelMag_g", train)
    assert columns(opened("psfMag_g modelMag_g", train, photometry="psfMag_*")) == [
        ("psfMag_g", None)
    ]


def test_a_band_is_filled_where_it_has_no_measurement():
    table = {
        "K": [18, -99, 99, 99, NAN],
        "KERR": [0.1] * 5,
        "KUK": [17, 17, 17, -99, NAN],
        "E": [0.2] * 5,
    }
    train = opened(table, fill="K=KUK,E,offset=0.5")
    for catalog in train.read(), opened(table, train).read():
        assert_allclose(catalog.magnitude[:, 0], [18, 17.5, 17.5, NAN, NAN])
        assert_allclose((POGSON * catalog.error / catalog.flux)[:3, 0], [0.1, 0.2, 0.2])
        assert catalog.state[3:, 0].tolist() == [State.UNDETECTED, State.UNOBSERVED]


@given(st.floats(-1e-8, 1e-6), st.floats(1e-11, 1e-9))
def test_asinh_magnitudes_give_back_their_flux(maggies, b):
    magnitude, sigma = -POGSON * (np.arcsinh(maggies / (2 * b)) + np.log(b)), b / 3
    error = POGSON * sigma / np.hypot(maggies, 2 * b)
    catalog = read_catalog({"u": [magnitude], "eu": [error]}, unit=f"asinh:{b}")
    assert_allclose(
        [catalog.flux[0, 0], catalog.error[0, 0]] / flux_of(np.zeros(1)),
        [maggies, sigma],
        1e-9,
        1e-20,
    )


def test_inverse_variances_and_numbered_units():
    catalog = read_catalog(
        {"FLUX_G": [1.0, 3.0], "FLUX_IVAR_G": [4.0, 0], "mag_Y": [20, 20]},
        unit=["zp:23.9", "Y=vega:0.6"],
    )
    assert_allclose(
        [catalog.flux[:, 0], catalog.error[:, 0], catalog.magnitude[:, 1]],
        [[1, NAN], [0.5, NAN], [20.6] * 2],
    )


@pytest.mark.parametrize(
    ("preset", "names", "value", "error", "magnitude"),
    [
        ("sdss", "psfMag_g cModelMag_g extinction_g", "modelMag_g=15", "modelMagErr_g", 14.9),
        (
            "legacy",
            "fiberflux_w1 gaia_phot_g_mean_mag flux_g ebv",
            "flux_w1=1",
            "flux_ivar_w1",
            22.5 - 0.0184,
        ),
        ("des", "mag_auto_g ebv_sfd98", "MAG_AUTO_G_DERED=20", "MAGERR_AUTO_G", 20),
        ("hsc", "g_cmodel_mag g_psfflux_flux a_g", "g_cmodel_flux=1", "g_cmodel_fluxerr", 31.3),
        (
            "rubin",
            "g_cModelFlux g_psfFlux ebv",
            "g_gaap1p0Flux=1",
            "g_gaap1p0FluxErr",
            31.4 - 0.364,
        ),
        (
            "euclid",
            "flux_vis_psf flux_segmentation",
            "flux_vis_2fwhm_aper=1",
            "fluxerr_vis_2fwhm_aper",
            23.9,
        ),
        ("allwise", "w1mag w1flux", "w1mpro=15", "w1sigmpro", 17.699),
        ("2mass", "j_cmsig", "j_m=15", "j_msigcom", 15.89),
        ("vista", "ksPetroMag aKs", "ksAperMag3=15", "ksAperMag3Err", 16.727),
        ("lephare", "context", "f_vista/J.lowres=1e-29", "ferr_vista/J.lowres", 23.9),
        ("eazy", "z_spec", "F205=1", "E205", 25),
        (
            "cigale",
            "redshift redshift_err stellar.m_star stellar.m_star_err",
            "sdss.up=1",
            "sdss.up_err",
            16.4,
        ),
    ],
)
def test_presets(preset, names, value, error, magnitude):
    column, _, number = value.partition("=")
    source = opened(
        {name: [0.1] for name in [*names.split(), error]} | {column: [float(number)]}, preset=preset
    )
    assert columns(source)[-1] == (column, error)
    assert len(source.bands) == 1 + (preset == "legacy")
    assert_allclose(source.read().magnitude[0, -1], magnitude, atol=1e-4)


def test_presets_name_real_filters_and_keep_to_their_own_columns():
    for name in {
        band.get("filter") for preset in map(load_preset, PRESETS) for band in preset.band.values()
    } - {None}:
        assert load_filter(name).pivot > 1000
    bands = opened("mag_z jAperMag3 w1mpro", preset=["vista", "allwise"]).reading.bands
    assert [(b.unit, b.filter) for b in bands] == [
        ("ab", None),
        ("vega:0.916", "vista_vircam_J"),
        ("vega:2.699", "wise_w1"),
    ]


@pytest.mark.parametrize(
    ("preset", "value", "error", "state", "sigmas"),
    [
        ("allwise", 15, NAN, State.UPPER_LIMIT, 2),
        ("allwise", NAN, NAN, State.UNOBSERVED, NAN),
        ("lephare", 24, -1, State.UPPER_LIMIT, 3),
        ("lephare", -99, -99, State.UNOBSERVED, NAN),
        ("cigale", 5, -1, State.UPPER_LIMIT, 5),
        ("cigale", 5, -9999, State.UNOBSERVED, NAN),
        ("eazy", 5, -1, State.UNOBSERVED, NAN),
        *[(None, 15, error, State.MEASURED, NAN) for error in (NAN, -1)],
    ],
)
def test_limits_come_only_from_a_preset(preset, value, error, state, sigmas):
    table = {"W1": [value], "W1_err": [error]}
    train = opened(table, preset=preset)
    for catalog in train.read(), opened(table, train).read():
        assert_allclose(
            [catalog.state[0, 0], catalog.flux[0, 0] / catalog.error[0, 0]], [state, sigmas]
        )


DUSTY = {
    "mag_g": [20.0, 20.0],
    "magerr_g": [0.1, 0.1],
    "A_g": [0.3, -99],
    "T_g": [10**-0.12, 0],
    "EBV": [0.1, NAN],
}


@pytest.mark.parametrize("how", ["A_*", "transmission:t_*", "ebv:g=3"])
def test_extinction_is_corrected_once_and_alike(how):
    train = opened(DUSTY, extinction=how)
    for catalog in train.read(), opened(DUSTY, train).read():
        assert_allclose(catalog.magnitude[:, 0], [19.7, NAN])
        assert_allclose(POGSON * catalog.error[0] / catalog.flux[0], 0.1)
    with pytest.raises(InputError, match="--extinction done"):
        opened("mag_g", train)
    for target in (
        opened(DUSTY, train, extinction="done"),
        opened({"dered_g": [20.0]} | {"EBV": [0.1]}, train),
    ):
        assert_allclose(target.read().magnitude[0], 20)
    with pytest.raises(InputError, match="already corrected"):
        opened("dered_g A_g T_g EBV", extinction=how)


def test_a_preset_does_not_correct_the_target_alone():
    with pytest.raises(InputError, match="--extinction none"):
        opened("modelMag_g extinction_g", opened("mag_g"), preset="sdss")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"preset": "sds"}, "Did you mean 'sdss'"),
        ({"preset": "allwise"}, "fits none of the bands"),
        ({"photometry": "psf_*"}, r"fits no column. Found: mag_\*"),
        ({"fill": "r=A_g"}, "band in --fill"),
        ({"extinction": "A_*", "fill": "g=T_g,dereddened=true"}, "twice"),
        ({"extinction": "EBV"}, "fits no band"),
        ({"extinction": "EBV:g=3,q=1"}, "band in --extinction 'q'"),
        ({"unit": "asinh:1.4"}, "softening"),
        ({"bands": "g=mag_g,ofset=1"}, "Did you mean 'offset'"),
        ({"bands": "g=mag_g,limits=yes"}, "null-error"),
        ({"where": "flag>1"}, "unknown column 'flag'"),
        ({"where": "ebv>1"}, "none of its 2 rows"),
    ],
)
def test_faults_name_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        read_catalog(DUSTY, **options)


@given(
    st.lists(st.tuples(st.integers(0, 4), st.sampled_from([-99.0, 21.0, 25.0, NAN])), min_size=1),
    st.integers(1, 9),
)
def test_where_agrees_with_a_loop(rows, size):
    table = {"flag": [flag for flag, _ in rows], "mag_i": [magnitude for _, magnitude in rows]}
    source = opened(table, where=["FLAG >= 2", "mag_i<24"])
    expected = [at for at, (flag, magnitude) in enumerate(rows) if flag >= 2 and magnitude == 21]
    assert [id for chunk in source.chunks(size) for id in chunk.id] == expected
    assert source.describe()["left_out"] == len(rows) - len(expected)


def test_where_selects_training_rows_only(tmp_path, caplog):
    rng = np.random.default_rng(0)
    table = {"z_spec": rng.uniform(0.1, 1, 300), "q": np.arange(300) % 3} | {
        f"mag_{b}": rng.normal(22, 1, 300) for b in "gr"
    }
    model = pzazz.fit(table, table, method="gpz", basis=3, where="q>0")
    assert "left out 100 of 300 rows" in caplog.text
    model.save(tmp_path / "m.pzazz")
    assert model.facts["Training set"].endswith("200 spectra")
    assert (
        len(
            pzazz.load(tmp_path / "m.pzazz").predict(
                {name: table[name] for name in ("mag_g", "mag_r")}
            )
        )
        == 300
    )


def test_a_written_config_reads_identically_and_can_be_edited(tmp_path):
    table = {
        "zs": [1.0, 2.0],
        "q": [1, 2],
        "ra": [1.0, 1.0],
        "FLUX_G": [1.0, 2.0],
        "FLUX_IVAR_G": [4.0, 4.0],
        "ebv": [0.1, 0.2],
    }
    write_table(
        tmp_path / "t.parquet",
        table | {"j_m": [15, NAN], "j_msigcom": [NAN, NAN], 'J "é"': [14.0, 14.0]},
    )
    options = "--z zs --preset legacy --preset 2mass --where q>0 --extra q".split()  # noqa: SIM905
    config, inspect = tmp_path / "c.toml", ("inspect", tmp_path / "t.parquet")
    first = invoke(*inspect, *options, "--fill", 'j=J "é",offset=-0.03', "--write-config", config)
    again = invoke(*inspect, "--config", config, "--write-config", tmp_path / "again.toml")
    assert "corrected by 3.214 x ebv" in first.stdout
    assert again.stdout.split() == first.stdout.replace("(preset)", "(option)").split()
    assert (tmp_path / "again.toml").read_text() == config.read_text()
    config.write_text(config.read_text().replace("nanomaggy", "njy"))
    assert "njy (option)" in invoke(*inspect, "--config", config).stdout


@pytest.mark.parametrize(
    ("path", "options", "suite", "bands"),
    [
        ("deep2_3dhst/*.fits", {}, "deep2", "u g r z y"),
        ("rail_dc2/*training*", {}, "dc2", "u g r i z y"),
        ("jwst_specz/*.ascii", {"unit": "ujy"}, "jwst", "f435w f814w f444w"),
        ("sdss_dr5_qso/*.gz", {"z": "z"}, "sdss_qso", "u g r i z"),
        ("mlz_sdss_mgs/*.test", {"z": "zs"}, "sdss_mgs", "u g r i z"),
        (
            "stripe82x_lowz/*.fits",
            {"fill": ["J=JUK", "H=HUK", "K=KUK"]},
            "s82x",
            "u g r i z J H K W1 W2",
        ),
        (
            "spiders_2rxs/*.csv",
            {"z": "Z_BEST", "preset": ["allwise", "2mass", "none"]},
            "spiders",
            "u g r i z J H K W1 W2",
        ),
        ("zcosmos_vvds/zcos*.csv", {"z": "zpec"}, "cosmos_xmm", "u g r i z"),
        ("zcosmos_vvds/vvds*.csv", {"z": "ds_spectra.Z"}, "cosmos_xmm", "u g r i z"),
    ],
)
def test_published_files_give_the_cleaned_magnitudes(data, path, options, suite, bands):
    (file,) = (data / "raw").glob(path)
    try:
        catalog = read_catalog(file, **options)
    except InputError as error:
        catalog = read_catalog(file, **options, photometry=offered(error))
    split = "test" if re.search("vvds[^/]*$|test$", path) else "train"
    cleaned = read_columns(data / "suite" / suite / f"{split}.parquet")
    names = [name.lower().removesuffix("_lsst") for name in catalog.bands]
    kind, values = ("flux", catalog.flux) if suite == "jwst" else ("mag", catalog.magnitude)
    ours = values[:, [names.index(band.lower()) for band in bands.split()]]
    theirs = np.column_stack([cleaned[f"{kind}_{band}"] for band in bands.split()])
    for z, row in zip(cleaned["z_spec"][::10], theirs[::10], strict=True):
        same = ours[abs(catalog.z - z) < 1e-5]
        assert (np.isnan(row) | (abs(same - row) < 1e-4)).all(1).any(), (z, row, same)


@pytest.mark.parametrize(
    ("path", "preset", "bands", "brightness"),
    [
        ("candels_cosmos_gpzpype/*train.txt", None, 4, (22, 25)),
        ("eazy_hdfn/*.cat", "eazy", 7, (24, 28)),
        ("cosmos2020_first100/*.fits", "lephare", 30, (20, 25)),
        ("dr16q_wx/*.fits", "sdss", 5, (17, 22)),
    ],
)
def test_published_files_load_with_a_preset(data, path, preset, bands, brightness):
    source = open_catalog(*(data / "raw").glob(path), Reading.from_options(preset=preset))
    assert_array_equal([bool(band.error) for band in source.reading.bands], [True] * bands)
    assert brightness[0] < np.nanmedian(source.read().magnitude) < brightness[1]
    assert source.read().has_redshift.any()


def test_published_files_that_would_be_misread(data):
    for path, cause in [
        ("cosmos2020_first100/*.fits", "too small"),
        ("jwst_specz/*.ascii", "give their --unit"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_catalog(*(data / "raw").glob(path))
    assert (
        read_catalog(data / "raw/sdss_dr5_qso/SDSS_QSO.tab.gz", z="z").state == State.UNOBSERVED
    ).any()


@pytest.mark.parametrize(
    ("preset", "names", "curves"),
    [
        (
            "euclid",
            "flux_g_ext_hsc_2fwhm_aper flux_r_ext_decam_2fwhm_aper flux_vis_2fwhm_aper",
            ["hsc_g", "decam_r", "Euclid-VIS"],
        ),
        ("cigale", "sdss.zp sdss.zp_err WISE1 WISE1_err", ["sdss_z0", "wise_w1"]),
        (
            None,
            "flux_IA768 flux_jwst_niriss_f150w flux_IRAC_36",
            ["subaru_suprimecam_ia767", "jwst_niriss_f150w", "spitzer_irac_ch1"],
        ),
    ],
)
def test_every_band_gets_a_curve(preset, names, curves):
    source = opened(names, preset=preset)
    implied = curves_for_bands(source.bands)
    assert [band.filter or implied[band.name] for band in source.reading.bands] == curves
