"""Each preset, on tables in its survey's own column names."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pzazz.core.catalog import POGSON, State
from pzazz.io.catalogs.presets import PRESETS, load_preset
from pzazz.io.catalogs.reading import Reading
from pzazz.io.catalogs.source import open_catalog
from pzazz.sed.filters import load_filter

NAN = np.nan
ERROR = 0.04
DUST = 0.1


@dataclass(frozen=True)
class Sample:
    """A made-up table of one row, and how its preset must read it.

    Every column of `bands` holds `value`. They map each label to its AB magnitude and its curve,
    and `columns` has the patterns of the value and the error. The `others` hold `DUST`.
    """

    preset: str
    columns: str
    value: float
    bands: dict[str, tuple[float, str | None]]
    id: str
    others: str = ""
    limits: str | None = None
    more: dict[str, tuple[str, float, str]] = field(default_factory=dict)  # in other patterns

    @property
    def expected(self):
        """The error column, AB magnitude and curve, by value column."""
        value, error = self.columns.split()
        return self.more | {
            value.replace("*", label): (error.replace("*", label), *result)
            for label, result in self.bands.items()
        }

    @property
    def table(self):
        table = {name: [DUST] for name in self.others.split()} | {self.id: [7]}
        for value, (error, *_) in self.expected.items():
            table |= {value: [float(self.value)], error: [ERROR]}
        return table


SAMPLES = {
    "2mass": Sample(
        "2mass",
        "*_m *_msigcom",
        15,
        {"j": (15.89, "twomass_J"), "h": (16.37, "twomass_H"), "k": (16.84, "twomass_Ks")},
        "designation",
        "j_cmsig j_snr",
        "null-error:2",
    ),
    "2mass-extended": Sample(
        "2mass",
        "*_M_EXT *_MSIG_EXT",
        13,
        {"J": (13.89, "twomass_J"), "K": (14.84, "twomass_Ks")},
        "designation",
        limits="null-error:2",
    ),
    "allwise": Sample(
        "allwise",
        "*mpro *sigmpro",
        15,
        {"w1": (17.699, "wise_w1"), "w4": (21.62, "wise_w4")},
        "designation",
        "w1mag w1sigm w1snr",
        "null-error:2",
        {"k_m_2mass": ("k_msig_2mass", 16.84, "twomass_Ks")},
    ),
    "allwise-vizier": Sample(
        "allwise",
        "*mag e_*mag",
        15,
        {"J": (15.89, "twomass_J"), "W1": (17.699, "wise_w1"), "W2": (18.339, "wise_w2")},
        "AllWISE",
        limits="null-error:2",
    ),
    "cigale": Sample(
        "cigale",
        "* *_err",
        1,
        {"sdss.up": (16.4, None), "spitzer.irac.I1": (16.4, None), "spitzer.irac.I2": (16.4, None)},
        "id",
        "redshift",
        "cigale",
    ),
    "cosmos2020-farmer": Sample(
        "cosmos2020",
        "*_FLUX *_FLUXERR",
        1,
        {
            "CFHT_u": (23.9 - 0.4807, "cfht_megacam-u"),
            "CFHT_ustar": (23.9 - 0.4674, "cfht_megacam-ustar"),
            "SC_IB427": (23.9 - 0.4261, "subaru_suprimecam_ia427"),
            "HSC_i": (23.9 - 0.2, "hsc_i"),
            "HSC_y": (23.9 - 0.1298, "hsc_y"),
            "UVISTA_Y": (23.9 - 0.1213, "vista_vircam_Y"),
            "UVISTA_Ks": (23.9 - 0.0365, "vista_vircam_Ks"),
            "IRAC_CH1": (23.9 - 0.0163, "spitzer_irac_ch1"),
        },
        "ID",
        "EBV_MW HSC_i_MAG HSC_i_MAGERR SPLASH_CH1_FLUX SPLASH_CH1_FLUXERR",
    ),
    "cosmos2020-classic": Sample(
        "cosmos2020",
        "*_FLUX_AUTO *_FLUXERR_AUTO",
        1,
        {
            "HSC_i": (23.9 - 0.2, "hsc_i"),
            "SC_ip": (23.9 - 0.2003, "subaru_suprimecam_ip"),
            "UVISTA_Ks": (23.9 - 0.0365, "vista_vircam_Ks"),
        },
        "ID",
        "EBV_MW HSC_i_FLUX_APER2 HSC_i_FLUXERR_APER2 total_off2",
        more={"IRAC_CH1_FLUX": ("IRAC_CH1_FLUXERR", 23.9 - 0.0163, "spitzer_irac_ch1")},
    ),
    "des-dr2": Sample(
        "des",
        "MAG_AUTO_*_DERED MAGERR_AUTO_*",
        20,
        {"G": (20, "decam_g"), "Y": (20, "decam_Y")},
        "COADD_OBJECT_ID",
        "MAG_AUTO_G FLUX_AUTO_G EBV_SFD98",
        "negative-error-unobserved",
    ),
    "des-y3": Sample(
        "des",
        "SOF_CM_MAG_CORRECTED_* SOF_CM_MAG_ERR_*",
        20,
        {"G": (20, "decam_g"), "Z": (20, "decam_z")},
        "COADD_OBJECT_ID",
        "SOF_CM_MAG_G MAG_AUTO_G EBV_SFD98",
        "negative-error-unobserved",
    ),
    "des-y3-fluxes": Sample(
        "des",
        "SOF_CM_FLUX_* SOF_CM_FLUX_ERR_*",
        1,
        {"G": (30 - 0.3186, "decam_g"), "Z": (30 - 0.1196, "decam_z")},
        "COADD_OBJECT_ID",
        "EBV_SFD98",
        "negative-error-unobserved",
    ),
    "des-y6": Sample(
        "des",
        "BDF_MAG_*_CORRECTED BDF_MAG_ERR_*",
        20,
        {"G": (20, "decam_g"), "Y": (20, "decam_Y")},
        "COADD_OBJECT_ID",
        "BDF_MAG_G BDF_FLUX_G MAG_AUTO_G EBV_SFD98",
        "negative-error-unobserved",
    ),
    "dja": Sample(
        "dja",
        "*_tot_1 *_etot_1",
        1,
        {
            "f814w": (23.9, "acs_wfc_f814w"),
            "f814wu": (23.9, "wfc3_uvis_f814w"),
            "f115w": (23.9, "jwst_f115w"),
            "f115wn": (23.9, "jwst_niriss_f115w"),
            "f444w": (23.9, "jwst_f444w"),
        },
        "id",
        "f444w_tot_0 f444w_etot_0 f444w_flux_aper_1 f444w_fluxerr_aper_1 f444w_tot_corr flux_auto",
    ),
    "euclid": Sample(
        "euclid",
        "flux_*_2fwhm_aper fluxerr_*_2fwhm_aper",
        1,
        {
            "u_ext_lsst": (23.9 - 0.481, "lsst_baseline_u"),
            "g_ext_jpcam": (23.9 - 0.364, "sdss_g0"),
            "r_ext_megacam": (23.9 - 0.270, "cfht_megacam-r"),
            "i_ext_panstarrs": (23.9 - 0.206, "panstarrs_i"),
            "z_ext_decam": (23.9 - 0.158, "decam_z"),
            "vis": (23.9 - 0.224, "Euclid-VIS"),
            "y": (23.9 - 0.110, "Euclid-Y"),
            "j": (23.9 - 0.076, "Euclid-J"),
            "h": (23.9 - 0.047, "Euclid-H"),
        },
        "object_id",
        "gal_ebv flux_vis_psf flux_y_templfit flux_h_1fwhm_aper flux_detection_total",
    ),
    "galex": Sample(
        "galex",
        "*_mag *_magerr",
        20,
        {"fuv": (20 - 0.831, "galex_FUV"), "nuv": (20 - 0.8742, "galex_NUV")},
        "objid",
        "e_bv nuv_flux NUV_FLUX_AUTO",
    ),
    "galex-counts": Sample(
        "galex",
        "*_FLUX_AUTO *_FLUXERR_AUTO",
        1,
        {"FUV": (18.82, "galex_FUV"), "NUV": (20.08, "galex_NUV")},
        "objid",
    ),
    "hsc": Sample(
        "hsc",
        "*_cmodel_flux *_cmodel_fluxerr",
        1,
        {"g": (31.3, "hsc_g"), "y": (31.3, "hsc_y")},
        "object_id",
        "a_g a_y g_cmodel_mag g_psfflux_flux",
    ),
    "hsc-sigma": Sample(
        "hsc", "*_cmodel_flux *_cmodel_fluxsigma", 1, {"i": (31.4, "hsc_i")}, "object_id"
    ),
    "kids": Sample(
        "kids",
        "MAG_GAAP_* MAGERR_GAAP_*",
        20,
        {
            "u": (20, "sdss_u0"),
            "r": (20, "sdss_r0"),
            "Z": (20, "vista_vircam_Z"),
            "Ks": (20, "vista_vircam_Ks"),
        },
        "ID",
        "EXTINCTION_u EXTINCTION_r MAG_LIM_u MAG_AUTO MAG_GAAP_0p7_u FLUX_GAAP_u COLOUR_GAAP_u_g",
    ),
    "kids-dr5": Sample(
        "kids",
        "MAG_GAAP_* MAGERR_GAAP_*",
        20,
        {"r": (20, "sdss_r0"), "i1": (20, "sdss_i0"), "i2": (20, "sdss_i0")},
        "ID",
    ),
    "legacy": Sample(
        "legacy",
        "FLUX_* FLUX_IVAR_*",
        1,
        {
            "G": (22.5 - 0.3214, "decam_g"),
            "R": (22.5 - 0.2165, "decam_r"),
            "W1": (22.5 - 0.0184, "wise_w1"),
        },
        "TARGETID",
        "EBV FIBERFLUX_G RELEASE BRICKID OBJID",
    ),
    "panstarrs-mean": Sample(
        "panstarrs",
        "*MeanKronMag *MeanKronMagErr",
        20,
        {"g": (20, "panstarrs_g"), "y": (20, "panstarrs_y")},
        "objID",
        "gMeanPSFMag gMeanPSFMagErr gMeanKronMagStd",
    ),
    "panstarrs-stack": Sample(
        "panstarrs",
        "*KronMag *KronMagErr",
        20,
        {"g": (20, "panstarrs_g"), "y": (20, "panstarrs_y")},
        "objID",
        "gPSFMag gPSFMagErr gApMag",
    ),
    "rubin": Sample(
        "rubin",
        "*_gaap1p0Flux *_gaap1p0FluxErr",
        1,
        {"u": (31.4 - 0.481, "lsst_baseline_u"), "y": (31.4 - 0.131, "lsst_baseline_y")},
        "objectId",
        "ebv u_cModelFlux u_psfFlux",
    ),
    "sdss": Sample(
        "sdss",
        "modelMag_* modelMagErr_*",
        15,
        {"u": (14.9, "sdss_u0"), "z": (14.9, "sdss_z0")},
        "objID",
        "extinction_u extinction_z psfMag_u cModelMag_u",
    ),
    "sdss-vectors": Sample(
        "sdss",
        "MODELFLUX[*] MODELFLUX_IVAR[*]",
        1,
        {"0": (22.4, "sdss_u0"), "4": (22.4, "sdss_z0")},
        "objID",
        "EXTINCTION[0] EXTINCTION[4]",
    ),
    "splus": Sample(
        "splus",
        "*_auto e_*_auto",
        20,
        {"u": (20, None), "J0378": (20, None), "r": (20, "sdss_r0"), "J0660": (20, None)},
        "ID",
        "r_petro e_r_petro J0660_petro e_J0660_petro s2n_r_auto",
    ),
    "ukidss": Sample(
        "ukidss",
        "*AperMag3 *AperMag3Err",
        15,
        {
            "y": (15.634, "vista_vircam_Y"),
            "j_1": (15.938, "ukirt_wfcam_J"),
            "h": (16.379, "ukirt_wfcam_H"),
            "k": (16.9, "ukirt_wfcam_K"),
        },
        "sourceID",
        "j_2AperMag3 j_2AperMag3Err kPetroMag",
    ),
    "vista": Sample(
        "vista",
        "*AperMag3 *AperMag3Err",
        15,
        {"j": (15.816, "vista_vircam_J"), "ks": (16.727, "vista_vircam_Ks")},
        "sourceID",
        "aJ aKs ksPetroMag",
    ),
}
each_sample = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)


def opened(source, **options):
    return open_catalog(source, Reading.from_options(**options))


def plainly_of(names):
    """The presets that have a plain signature among these columns."""

    def is_present(glob):
        glob = glob.lower().replace("[", "[[]")
        return any(fnmatchcase(name.lower(), glob) for name in names)

    return {
        name
        for name in PRESETS
        if any(all(map(is_present, signature)) for signature in load_preset(name).plain)
    }


@each_sample
def test_a_preset_reads_its_own_columns(sample):
    source = opened(sample.table, preset=sample.preset)
    bands = source.reading.bands
    expected = [sample.expected[band.value] for band in bands]
    assert sorted(band.value for band in bands) == sorted(sample.expected)
    assert [(b.error, b.filter) for b in bands] == [(error, curve) for error, _, curve in expected]
    assert {band.limits for band in bands} == {sample.limits}
    assert source.reading.id == sample.id

    catalog = source.read()
    assert_allclose(catalog.magnitude[0], [magnitude for _, magnitude, _ in expected], atol=1e-4)
    if "IVAR" in sample.columns:
        relative_error = ERROR**-0.5
    else:
        relative_error = ERROR if sample.value == 1 else ERROR / POGSON
    assert_allclose(catalog.error / catalog.flux, relative_error, rtol=1e-4)


@each_sample
def test_a_table_is_plainly_of_its_own_survey_alone(sample):
    carried = {"2mass"} if "k_m_2mass" in sample.table else set()
    assert plainly_of(sample.table) - carried == {sample.preset}


@pytest.mark.parametrize(
    "names",
    [
        "id redshift u g r i z u_err g_err r_err i_err z_err",
        "objid ra dec mag_u mag_g mag_z magerr_u magerr_g magerr_z ebv",
        "object_id flux_g flux_r flux_w1 fluxerr_g fluxerr_r fluxerr_w1 ebv",
        "NUMBER MAG_AUTO_G MAGERR_AUTO_G FLUX_AUTO_G FLUXERR_AUTO_G",
        "Jmag e_Jmag Hmag e_Hmag Kmag e_Kmag NUVmag",
        "ID g_auto e_g_auto r_auto e_r_auto J H K W1 W2",
        "id redshift f444w f444w_err f814w_flux nuv_flux nuv_fluxerr",
        "objectId mag_u_lsst mag_err_u_lsst HSC_i_MAG UVISTA_Ks_MAG",
        "id redshift phot.g phot.g_err phot.mag_r phot.mag_r_err",
    ],
)
def test_generic_names_are_plainly_of_no_survey(names):
    assert not plainly_of(names.split())


def test_every_survey_has_a_sample_and_real_curves():
    presets = [load_preset(name) for name in PRESETS]
    assert {p.name for p in presets if p.band} <= {sample.preset for sample in SAMPLES.values()}
    for preset in presets:
        assert set(preset.errors) <= set(preset.photometry)
        for band in preset.band.values():
            for curve in filter(None, [band.get("filter"), *band.get("cameras", {}).values()]):
                assert load_filter(curve).pivot > 1000


def test_a_tractor_id_joins_release_brick_and_object():
    table = {"RELEASE": [9010] * 2, "BRICKID": [1, 2], "OBJID": [5, 5], "FLUX_G": [1.0, 2.0]}
    assert len(set(opened(table, preset="legacy").read().id)) == 2


def test_desi_positions_are_kept():
    table = {"TARGET_RA": [1.0], "TARGET_DEC": [2.0], "FLUX_G": [1.0]}
    assert opened(table, preset="legacy").reading.keep == ("TARGET_RA", "TARGET_DEC")


def test_euclid_takes_the_camera_that_observed():
    table = {
        "flux_g_ext_decam_2fwhm_aper": [NAN, NAN, 3.0],
        "flux_g_ext_hsc_2fwhm_aper": [1.0, 2.0, NAN],
    }
    source = opened(table, preset="euclid")
    assert source.reading.bands[0].filter == "hsc_g"
    assert_allclose(source.read().flux[:, 0], [1, 2, 3])


def test_the_marker_of_des_is_no_flux():
    table = {"BDF_FLUX_G": [-9.999e9, -5.0], "BDF_FLUX_ERR_G": [-9.999e9, 10.0]}
    assert_array_equal(opened(table, preset="des").read().observed[:, 0], [False, True])


def test_calibrated_galex_fluxes_are_not_counts():
    table = {"nuv_flux": [1.0], "nuv_fluxerr": [0.1]}
    assert_allclose(opened(table, preset="galex").read().magnitude, 23.9)


def read_one(value, error, keys):
    table = {"value": [float(value)], "error": [float(error or 0)]}
    columns = "value" if error is None else "value,error"
    catalog = opened(table, bands=f"W4={columns},{keys}").read()
    return catalog.state[0, 0], catalog.flux[0, 0], catalog.error[0, 0]


@pytest.mark.parametrize("unit", ["vega", "vega:6.62"])
@pytest.mark.parametrize("value", [2, 0.001, -0.001, -2.534, -8])
@pytest.mark.parametrize("error", [0.01, None])
def test_bright_vega_magnitudes_are_measurements(unit, value, error):
    state, flux, _ = read_one(value, error, f"unit={unit}")
    assert state == State.MEASURED
    assert_allclose(23.9 - 2.5 * np.log10(flux), value + 6.62)


@pytest.mark.parametrize(
    ("value", "error", "unit"),
    [
        *[(marker, 0.01, "vega") for marker in (0, -1, -9, -9.99, -99, -9999, -9.999995e8)],
        (-5, -5, "vega"),
        (-2.534, 0.01, "ab"),
        (-2.534, 0.01, "asinh:1e-10"),
    ],
)
def test_other_negative_magnitudes_are_markers(value, error, unit):
    assert read_one(value, error, f"unit={unit}")[0] == State.UNOBSERVED


@pytest.mark.parametrize(
    ("value", "error", "state", "sigma", "plain_state"),
    [
        (5, 1, State.MEASURED, 1, State.MEASURED),
        (5, None, State.MEASURED, 0.5, State.MEASURED),
        (-5, None, State.MEASURED, 0.5, State.MEASURED),
        (0, None, State.UNOBSERVED, NAN, State.MEASURED),
        (-9999, None, State.UNOBSERVED, NAN, State.UNOBSERVED),
        (5, 0, State.UNOBSERVED, NAN, State.MEASURED),
        (5, NAN, State.UNOBSERVED, NAN, State.MEASURED),
        (5, -1, State.UPPER_LIMIT, 1, State.UPPER_LIMIT),
        (0, -1, State.UPPER_LIMIT, 1, State.UNOBSERVED),
        (-2, -1, State.UPPER_LIMIT, 1, State.UNOBSERVED),
        (5, -9999, State.UNOBSERVED, NAN, State.UNOBSERVED),
        (-9995, 1, State.UNOBSERVED, NAN, State.MEASURED),
        (-99, -99, State.UNOBSERVED, NAN, State.UNOBSERVED),
    ],
)
def test_the_rules_of_cigale(value, error, state, sigma, plain_state):
    flux = NAN if state == State.UNOBSERVED else value
    assert_allclose(read_one(value, error, "unit=ujy,limits=cigale"), [state, flux, sigma])
    assert read_one(value, error, "unit=ujy,limits=negative-error")[0] == plain_state


def test_a_cigale_band_without_errors_has_ten_percent():
    table = {"sdss.gp": [1.0], "sdss.gp_err": [0.02], "spitzer.irac.I1": [2.0]}
    assert_allclose(opened(table, preset="cigale").read().error, [[20, 200]])


@pytest.mark.parametrize(
    ("path", "presets", "bands", "brightness"),
    [
        ("as_published/allwise_irsa.tbl", "allwise", "j h k w1 w2 w3 w4", (9, 15)),
        ("as_published/des_y6_names.fits", "des", "g r i z y", (17, 21)),
        ("as_published/euclid_q1_mer_edfn.csv", "euclid", "u g r vis i z y j h", (14, 22)),
        ("as_published/tractor-3301m002.fits", "legacy", "g r z w1 w2 w3 w4", (14, 24)),
        ("formats/astroquery_ukidss_votable.xml", "ukidss", "j h k", (17, 19)),
        ("kcorrect_gst/*.fits", "galex sdss 2mass", "fuv nuv u g r i z j h k", (15, 22)),
    ],
)
def test_real_files(data, path, presets, bands, brightness):
    source = opened(*(data / "raw").glob(path), preset=presets.split())
    read = {band.name.lower(): band for band in source.reading.bands}
    assert [name for name in read if name in bands.split()] == bands.split()
    assert all(read[name].error and read[name].filter for name in bands.split())

    catalog = source.read().with_bands([read[name].name for name in bands.split()])
    assert catalog.measured.any(0).all()
    medians = np.ma.median(np.ma.masked_invalid(catalog.magnitude), axis=0).compressed()
    assert brightness[0] < medians.min() and medians.max() < brightness[1]


def test_real_hsc_magnitudes(data):
    (path,) = (data / "raw/stripe82x_lowz").glob("*.fits")
    source = opened(path, preset="hsc", photometry="*_cmodel_mag")
    assert [(band.error, band.filter, band.unit) for band in source.reading.bands] == [
        (f"{name}_cmodel_magerr", f"hsc_{name}", "ab") for name in "grizy"
    ]


def test_real_allwise_limits_and_negative_magnitudes(data):
    catalog = opened(data / "raw/as_published/allwise_irsa.tbl", preset="allwise").read()
    assert_array_equal((catalog.state == State.UPPER_LIMIT).sum(0), [7, 10, 10, 2, 4, 5, 8])
    assert catalog.observed[:, 3:].all()


def test_real_tractor_ids_differ_between_bricks(data):
    paths = (data / "raw/as_published").glob("tractor-*.fits")
    ids = np.concatenate([opened(path, preset="legacy").read().id for path in paths])
    assert len(set(ids)) == len(ids)
