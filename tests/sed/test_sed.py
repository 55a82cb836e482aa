import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from pzazz.cli.filters import filters as filters_command
from pzazz.core.errors import InputError
from pzazz.sed.agn import quasar
from pzazz.sed.curves import STEP, WAVELENGTH, cell_integrals, package_folder
from pzazz.sed.dust import calzetti, dust_transmission
from pzazz.sed.filters import Filter, load_filter, named_filters
from pzazz.sed.igm import igm_transmission
from pzazz.sed.library import Kind, built_in_agn, built_in_galaxies, user_templates
from pzazz.sed.lines import H_ALPHA, with_lines
from pzazz.sed.photometry import flux_table
from pzazz.sed.templates import galaxy_templates, level

NAMES = [
    "galex_NUV",
    "cfht_megacam_us_9301",
    "hsc_g",
    "hsc_i",
    "subaru_suprimecam_ia709",
    "vista_vircam_Ks",
    "wise_w2",
]
FILTERS = [load_filter(name) for name in NAMES]
TEMPLATES = galaxy_templates()


def direct_flux(spectrum, reddening, z, curve):
    observed = np.linspace(curve.wavelength[0], curve.wavelength[-1], 20_000)
    rest = observed / (1 + z)
    weight = np.interp(observed, curve.wavelength, curve.response) / observed
    seen = (
        np.interp(rest, WAVELENGTH, spectrum)
        * dust_transmission(rest, reddening)
        * igm_transmission(rest, z)
    )
    return np.trapezoid(seen * weight) / np.trapezoid(weight)


@given(st.integers(0, 7), st.floats(0, 0.6), st.floats(0, 7))
def test_flux_equals_direct_integration(template, reddening, z):
    direct = [direct_flux(TEMPLATES[template], reddening, z, curve) for curve in FILTERS]
    fast = flux_table(TEMPLATES[[template]], reddening, z, FILTERS)
    assert fast.ravel() == approx(direct, rel=5e-3, abs=1e-4)


def test_table_is_by_spectrum_reddening_redshift_and_band():
    reddening, z = [0, 0.1, 0.3], [2.9, 0, 0.7, 5.5]
    table = flux_table(TEMPLATES, reddening, z, FILTERS)
    assert table.shape == (8, 3, 4, len(FILTERS))
    for at, redshift in enumerate(z):
        assert table[5, 2, at] == approx(flux_table(TEMPLATES[[5]], 0.3, redshift, FILTERS).ravel())


@pytest.mark.parametrize(
    "template, name, z", [(0, "El_B2004a", 0.3), (5, "SB2_B2004a", 0.42), (4, "SB3_B2004a", 1.1)]
)
def test_colors_equal_sedpys_from_the_original_files(template, name, z):
    from sedpy import observate

    wavelength, f_lambda = np.loadtxt(
        package_folder("desc_bpz") / "data_files" / "SED" / f"{name}.sed"
    ).T
    fine = np.arange(2000.0, 35_000)
    curves = observate.load_filters(NAMES[1:6])
    expected = observate.getSED(fine, np.interp(fine / (1 + z), wavelength, f_lambda), curves)
    actual = -2.5 * np.log10(flux_table(TEMPLATES[[template]], 0, z, FILTERS[1:6]).ravel())
    assert np.diff(actual) == approx(np.diff(expected), abs=0.003)


def test_flat_spectrum_has_the_same_flux_in_every_named_filter():
    filters = [load_filter(name) for name in named_filters()]
    assert len(filters) > 350
    assert flux_table(np.ones((1, len(WAVELENGTH))), 0, 0, filters) == approx(1, rel=1e-3)


@given(st.floats(1000, 50_000), st.floats(0.01, 20))
def test_cells_keep_the_flux_of_a_narrow_line(center, width):
    cells = cell_integrals(center + width * np.array([-1, 0, 1]), np.array([0, 1, 0]))
    assert cells.sum() == approx(width / center, rel=1e-3)


def test_calzetti_law():
    assert calzetti(np.array([1600, 5500, 22_000, 50_000])) == approx(
        [9.97, 4.05, 0.37, 0], abs=0.01
    )
    assert np.all(np.diff(calzetti(WAVELENGTH[::10])) <= 0)  # the two fits meet with a step of 0.02
    blue, visual = -2.5 * np.log10(dust_transmission(np.array([4400, 5500]), 0.2))
    assert blue - visual == approx(0.2, rel=0.03)


def test_intergalactic_absorption():
    assert igm_transmission(np.array([1300.0, 1216.0]), 6) == approx(1)
    assert igm_transmission(WAVELENGTH, 0) == approx(1)
    # Gas at z = 3 has tau = 0.0036 x 4^3.46 = 0.436, whichever source lies behind it.
    assert igm_transmission(np.array([1215.67 * 4 / 4.4]), 3.4) == approx(0.647, abs=1e-3)
    assert igm_transmission(np.array([800.0]), 4) < 0.03


@given(st.floats(0, 20))
def test_hydrogen_only_removes_light(z):
    transmission = igm_transmission(WAVELENGTH, z)
    assert np.all((transmission >= 0) & (transmission <= 1 + 1e-12))


def test_lines_have_their_equivalent_width_and_ratio():
    excess = with_lines(WAVELENGTH**2, 100) / WAVELENGTH**2 - 1  # over a continuum flat in f_lambda
    widths = [
        (excess * WAVELENGTH * STEP)[abs(WAVELENGTH - line) < 8].sum() for line in (H_ALPHA, 4862.7)
    ]
    assert widths == approx([100, 100 / 2.86], rel=0.01)
    assert np.array_equal(
        with_lines(WAVELENGTH, 100, 6000)[WAVELENGTH < 6000], WAVELENGTH[WAVELENGTH < 6000]
    )


def test_templates_run_smoothly_into_a_falling_tail():
    for spectrum in TEMPLATES:
        assert level(spectrum, 5500) == approx(1)
        assert level(spectrum, 22_500) == approx(level(spectrum, 21_500), rel=0.25)
        tail = [level(spectrum, microns * 1e4) for microns in (2.2, 3.5, 5, 10, 100)]
        assert np.all(np.diff(tail) < 0) and tail[-1] > 0


def test_every_template_but_the_elliptical_shows_h_alpha():
    peak = TEMPLATES[:, abs(WAVELENGTH - H_ALPHA) < 10].max(1) / [
        level(spectrum, 6350) for spectrum in TEMPLATES
    ]
    assert (peak > 2).tolist() == [False] + 7 * [True]


def test_blends_lie_between_neighbors():
    blended = galaxy_templates(between=3)
    np.testing.assert_allclose(blended[::4], TEMPLATES)
    np.testing.assert_allclose(blended[5], 0.75 * TEMPLATES[1] + 0.25 * TEMPLATES[2])


@pytest.mark.parametrize(
    "name, content",
    [
        ("curve.txt", b"4000 0\n4500 0.8\n5000 0\n"),
        ("curve.csv", b"\xef\xbb\xbf4000,0\r\n4500,0.8\r\n5000,0\r\n"),
        ("curve.dat", b"# \xc5ngstr\xf6m\n5000\t0\t1\n4700\tnan\t1\n4500\t0.8\t1\n\n4000\t0\t1"),
    ],
)
def test_filter_file_as_people_save_it(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    curve = load_filter(tmp_path / name)
    assert (curve.wavelength.tolist(), curve.response.tolist()) == ([4000, 4500, 5000], [0, 0.8, 0])


@pytest.mark.parametrize(
    "content, cause",
    [
        (None, "No such file"),
        ("# nothing\n", "no rows"),
        ("4000\n5000\n", "column index"),
        ("4000,5 0,8\n5000,5 0,7\n", "could not convert"),
        ("A title\nwavelength response\n4000 1\n5000 1\n", "'wavelength'"),
        ("4000 0\n5000 0\n", "no area"),
        ("4000 1\n", "no area"),
        ("0.4 1\n0.5 1\n", "lies at 0.4"),
    ],
)
def test_bad_filter_file_is_refused(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "curve.txt").write_text(content)
    with pytest.raises(InputError, match=f"curve.txt: .*{cause}"):
        load_filter(tmp_path / "curve.txt")


def test_unknown_filter_names_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'sdss_r0'"):
        load_filter("sdss_r")


def test_pivot_of_a_top_hat():
    assert Filter(np.linspace(4000, 6000, 500), np.ones(500)).pivot == approx(
        np.sqrt(1e7 / np.log(1.5))
    )


def test_data_packages_are_not_imported():
    code = (
        "import sys; from pzazz.sed import filters, templates; filters.load_filter('Euclid-Y'); "
        "templates.galaxy_templates(); "
        "print({'sedpy', 'speclite', 'astropy', 'desc_bpz'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("name", ["Euclid-VIS", "lsst2023-g", "wise2010-W1", "gaiadr3-G"])
def test_speclites_curves_equal_its_own_reading(name):
    from speclite import filters

    expected = filters.load_filter(name)
    actual = load_filter(name.swapcase())
    assert np.interp(expected.wavelength, actual.wavelength, actual.response) == approx(
        expected.response, abs=1e-9
    )


def test_no_two_names_differ_by_case_alone():
    assert len({name.lower() for name in named_filters()}) == len(named_filters())


def test_lephares_filter_files(data):
    pivots = [
        load_filter(data / f"raw/user_seds/lephare/filt/f{n}.pb").pivot
        for n in (300, 450, 606, 814)
    ]
    assert pivots == approx([3000, 4550, 6000, 8000], rel=0.02)


EAZY_FILTERS = (
    "  2 blue lambda_c= 4.5e+03\n1 4000 1\n2 5000 1\n"
    "  3 red\n1 6.0e+03 0\n2 7.0e+03 0.5\n3 8.0e+03 0\n\n"
)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_eazys_filters_are_numbered_from_one(tmp_path, newline):
    (tmp_path / "FILTER.RES").write_text(EAZY_FILTERS, newline=newline)
    blue, red = (load_filter(f"{tmp_path}/FILTER.RES:{n}") for n in (1, 2))
    assert (blue.wavelength.tolist(), red.response.tolist()) == ([4000, 5000], [0, 0.5, 0])
    assert (blue.width, red.width) == (1000, 1000)


@pytest.mark.parametrize(
    "content, ending, cause",
    [
        (EAZY_FILTERS, ":0", "no curve 0. It has 2"),
        (EAZY_FILTERS, ":3", "no curve 3. It has 2"),
        (EAZY_FILTERS, "", "which of its curves"),
        (EAZY_FILTERS, ".latest:1", "No such file"),
        (EAZY_FILTERS.partition("3 8.0")[0], ":2", "curve 2 .* cut short"),
        ("4000.5 1\n5000.5 1\n", ":1", "count of rows"),
    ],
)
def test_bad_eazy_filter_is_refused(tmp_path, content, ending, cause):
    (tmp_path / "FILTER.RES").write_text(content)
    with pytest.raises(InputError, match=f"FILTER.RES.*{cause}"):
        load_filter(f"{tmp_path}/FILTER.RES{ending}")


def test_command_finds_names_with_all_the_words():
    def run(*words):
        return CliRunner().invoke(filters_command, words)

    found = json.loads(run("KS", "vista", "--json").stdout)
    assert [row["name"] for row in found] == ["vista_vircam_Ks", "vista_vircam_Ks_FILTER"]
    assert found[0]["pivot"] == approx(21_470, rel=0.01) and found[0]["width"] == approx(
        3000, rel=0.1
    )
    assert [line.split()[0] for line in run("euclid vis").stdout.splitlines()] == [
        "Name",
        "Euclid-VIS",
    ]
    assert json.loads(run("vista", "euclid", "--json").stdout) == []
    assert "Try fewer words" in str(run("vista", "euclid").exception)


def colors_of(spectrum, z, names):
    return 2.5 * np.diff(
        np.log10(flux_table(spectrum[None], 0, z, [load_filter(name) for name in names])[0, 0])
    )


def test_quasar_has_the_median_colors_of_sdss_quasars(data):
    """Those of Schneider et al. 2007, from where hosts stop mattering to where u drops out."""
    from pyarrow.parquet import read_table

    table = read_table(data / "suite/sdss_qso/train.parquet")
    z = [0.8, 1, 1.3, 1.6, 1.9, 2.2, 2.6, 3.1]
    colors = -np.diff(np.transpose([table[f"mag_{band}"] for band in "ugriz"]))
    medians = [np.nanmedian(colors[abs(np.array(table["z_spec"]) - at) < 0.07], 0) for at in z]
    misses = abs(colors_of(quasar(), z, [f"sdss_{band}0" for band in "ugriz"]) - medians)
    assert misses[:, 0].max() < 0.25 and misses[:, 1:].max() < 0.12 and np.median(misses) < 0.05


def test_wise_tells_a_quasar_from_galaxies():
    """By W1 - W2 >= 0.8 in Vega magnitudes (Stern et al. 2012)."""

    def vega(spectrum, z):
        return colors_of(spectrum, z, ["wise_w1", "wise_w2"]) + 3.339 - 2.699

    assert np.all(vega(quasar(), np.linspace(0.1, 2.8, 10)) > 0.8)
    assert all(np.all(vega(galaxy, [0.1, 0.5, 1]) < 0.8) for galaxy in TEMPLATES[:4])


@given(st.floats(-1.2, 0.3), st.floats(0.01, 2))
def test_quasars_slope_and_reddening(slope, reddening):
    plain = quasar(slope)
    assert np.all(plain > 0) and level(plain, 5500) == approx(1, abs=0.01)
    tilt = quasar(slope, dust=0) / quasar(0, dust=0)
    assert level(tilt, 2000) / level(tilt, 4000) == approx(2**slope, rel=0.01)
    blue, visual = -2.5 * np.log10(
        np.interp([4400, 5500], WAVELENGTH, quasar(slope, reddening) / plain)
    )
    assert blue - visual == approx(reddening, rel=0.15)


def test_built_in_templates_are_distinct_and_reach_five_microns():
    agn, galaxies = built_in_agn(), built_in_galaxies()
    assert {t.kind for t in agn} == {Kind.AGN}
    assert {t.kind for t in galaxies} == set(Kind) - {Kind.AGN}
    both = agn + galaxies
    assert len({t.name for t in both}) == len({t.spectrum.tobytes() for t in both}) == len(both)
    assert all(np.all(t.spectrum >= 0) and level(t.spectrum, 50_000) > 0 for t in both)


@pytest.fixture
def seds(tmp_path):
    """A folder of two spectra, with f_nu flat and rising as wavelength^5."""
    folder, wavelength = tmp_path / "seds", np.geomspace(900, 60_000, 400)
    folder.mkdir()
    for name, power in ("blue", 0), ("red", 5):
        np.savetxt(folder / f"{name}.sed", np.c_[wavelength, wavelength ** (power - 2)])
    return folder


def test_lephares_list_gains_dust_and_lines(seds):
    (seds / "my.list").write_text(
        "# mine\nseds/blue.sed  \n\nelsewhere/red.sed LW\n", newline="\r\n"
    )
    found = user_templates(str(seds / "my.list"))
    blue, red, *dusty = found
    assert [(t.name, t.kind) for t in (blue, red)] == [
        ("blue", Kind.STARBURST),
        ("red", Kind.PASSIVE),
    ]
    assert dusty and all(t.name.startswith("blue E(B-V)=") for t in dusty)
    assert (
        level(blue.spectrum, 20_000) == approx(1, rel=0.01)
        and blue.spectrum[abs(WAVELENGTH - H_ALPHA) < 10].max() > 2
    )
    assert level(red.spectrum, 11_000) == approx(32, rel=0.01)
    assert [t.name for t in user_templates(str(seds))] == [t.name for t in found]
    assert [(t.name, t.kind) for t in user_templates(str(seds / "red.sed"), agn=True)] == [
        ("red", Kind.AGN)
    ]


def test_eazys_list_gains_pairs_alone(seds):
    (seds / "my.param").write_text("1 seds/blue.sed 1.0 0.0 1.0\n2 seds/red.sed 1.e0\n")
    blue, red, pair = user_templates(str(seds / "my.param"))
    assert pair.name == "blue+red" and pair.spectrum == approx((blue.spectrum + red.spectrum) / 2)
    assert blue.spectrum.max() == approx(1, rel=0.01)


def test_templates_of_one_name_are_both_kept(seds):
    (seds / "red.sed").rename(seds / "blue.dat")
    assert [t.name for t in user_templates(str(seds), agn=True)] == [
        "seds/blue.dat",
        "seds/blue.sed",
    ]


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("my.list", None, "No such file"),
        ("my.list", "# nothing\n", "found 0 templates"),
        ("my.list", "green.sed\n", r"green\.sed: .*No such file"),
        ("my.list", "red.sed\n" * 501, "501 templates"),
        ("my.param", "1 red.sed 10\n", "to angstroms"),
        ("my.param", "1 red.sed 1.0e4\n", "to angstroms"),
        ("microns.sed", "0.1 1\n5 1\n", "in angstroms"),
        ("dark.sed", "1000 1\n3000 0\n9000 0\n", "no flux"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_templates_are_refused(seds, name, content, cause):
    if content is not None:
        (seds / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        user_templates(str(seds / name))


@pytest.mark.parametrize(
    "path, count",
    [
        ("lephare/COSMOS_SED/COSMOS_MOD.list", 31),
        ("eazy/templates/fsps_full/tweak_fsps_QSF_12_v3.param", 12),
    ],
)
def test_published_template_sets(data, path, count):
    found = user_templates(str(data / "raw/user_seds" / path))
    originals = [t for t in found if "+" not in t.name and "E(B-V)" not in t.name]
    assert len(originals) == count and {t.kind for t in originals} == set(Kind) - {Kind.AGN}
    assert all(np.isfinite(t.spectrum).all() and level(t.spectrum, 45_000) > 0 for t in found)
    assert [level(t.spectrum, 5500) for t in originals] == approx(np.ones(count), rel=0.01)
