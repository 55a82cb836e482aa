import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from pzazz.errors import InputError
from pzazz.sed.curves import STEP, WAVELENGTH, cell_integrals, package_folder
from pzazz.sed.dust import calzetti, dust_transmission
from pzazz.sed.filters import Filter, load_filter, named_filters
from pzazz.sed.igm import igm_transmission
from pzazz.sed.lines import H_ALPHA, with_lines
from pzazz.sed.photometry import flux_table
from pzazz.sed.templates import galaxy_templates, level

NAMES = ["galex_NUV", "cfht_megacam_us_9301", "hsc_g", "hsc_i", "subaru_suprimecam_ia709", "vista_vircam_Ks", "wise_w2"]
FILTERS = [load_filter(name) for name in NAMES]
TEMPLATES = galaxy_templates()


def direct_flux(spectrum, reddening, z, curve):
    observed = np.linspace(curve.wavelength[0], curve.wavelength[-1], 20_000)
    rest = observed / (1 + z)
    weight = np.interp(observed, curve.wavelength, curve.response) / observed
    seen = np.interp(rest, WAVELENGTH, spectrum) * dust_transmission(rest, reddening) * igm_transmission(rest, z)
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


@pytest.mark.parametrize("template, name, z", [(0, "El_B2004a", 0.3), (5, "SB2_B2004a", 0.42), (4, "SB3_B2004a", 1.1)])
def test_colors_equal_sedpys_from_the_original_files(template, name, z):
    from sedpy import observate

    wavelength, f_lambda = np.loadtxt(package_folder("desc_bpz") / "data_files" / "SED" / f"{name}.sed").T
    fine = np.arange(2000.0, 35_000)
    curves = observate.load_filters(NAMES[1:6])
    theirs = observate.getSED(fine, np.interp(fine / (1 + z), wavelength, f_lambda), curves)
    ours = -2.5 * np.log10(flux_table(TEMPLATES[[template]], 0, z, FILTERS[1:6]).ravel())
    assert np.diff(ours) == approx(np.diff(theirs), abs=0.003)


def test_flat_spectrum_has_the_same_flux_in_every_named_filter():
    filters = [load_filter(name) for name in named_filters()]
    assert len(filters) > 250
    assert flux_table(np.ones((1, len(WAVELENGTH))), 0, 0, filters) == approx(1, rel=1e-3)


@given(st.floats(1000, 50_000), st.floats(0.01, 20))
def test_cells_keep_the_flux_of_a_narrow_line(center, width):
    cells = cell_integrals(center + width * np.array([-1, 0, 1]), np.array([0, 1, 0]))
    assert cells.sum() == approx(width / center, rel=1e-3)


def test_calzetti_law():
    assert calzetti(np.array([1600, 5500, 22_000, 50_000])) == approx([9.97, 4.05, 0.37, 0], abs=0.01)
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
    widths = [(excess * WAVELENGTH * STEP)[abs(WAVELENGTH - line) < 8].sum() for line in (H_ALPHA, 4862.7)]
    assert widths == approx([100, 100 / 2.86], rel=0.01)
    assert np.array_equal(with_lines(WAVELENGTH, 100, 6000)[WAVELENGTH < 6000], WAVELENGTH[WAVELENGTH < 6000])


def test_templates_run_smoothly_into_a_falling_tail():
    for spectrum in TEMPLATES:
        assert level(spectrum, 5500) == approx(1)
        assert level(spectrum, 22_500) == approx(level(spectrum, 21_500), rel=0.25)
        tail = [level(spectrum, microns * 1e4) for microns in (2.2, 3.5, 5, 10, 100)]
        assert np.all(np.diff(tail) < 0) and tail[-1] > 0


def test_every_template_but_the_elliptical_shows_h_alpha():
    peak = TEMPLATES[:, abs(WAVELENGTH - H_ALPHA) < 10].max(1) / [level(spectrum, 6350) for spectrum in TEMPLATES]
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
        ("wavelength response\n4000 1\n5000 1\n", "'wavelength'"),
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
    assert Filter(np.linspace(4000, 6000, 500), np.ones(500)).pivot == approx(np.sqrt(1e7 / np.log(1.5)))


def test_data_packages_are_not_imported():
    code = (
        "import sys; from pzazz.sed import filters, templates; filters.load_filter('hsc_g'); "
        "templates.galaxy_templates(); print({'sedpy', 'desc_bpz'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
