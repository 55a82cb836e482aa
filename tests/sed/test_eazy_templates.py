import numpy as np
import pytest
from astropy.table import Table
from pytest import approx

from pzazz import InputError
from pzazz.sed.library import Kind, user_templates
from pzazz.sed.templates import level

WAVE = np.geomspace(900, 60_000, 400)
HEADER = {"NZ": 3, "Z0": 0.0, "Z1": 1.0, "Z2": 3}


def write(path, powers=(5, 0, -1), header=HEADER, **columns):
    """At each redshift, f_nu goes as a power of the wavelength."""
    flux = np.squeeze(WAVE[:, None] ** (np.array(powers) - 2.0))
    Table({"wave": WAVE, "flux": flux} | columns, meta=header).write(path)
    return str(path)


def power(template, z):
    return np.log2(level(template.at(z), 11_000))


def test_each_redshift_takes_the_nearest_spectrum(tmp_path):
    (found,) = user_templates(write(tmp_path / "a.fits"))
    powers = [power(found, z) for z in (0, 0.49, 0.51, 1.99, 2.01, 20)]
    assert powers == approx([5, 5, 0, 0, -1, -1], abs=0.02)
    assert (found.name, found.kind) == ("a", Kind.STARBURST)


def test_a_folder_and_a_list_give_the_same_set_with_its_pairs(tmp_path):
    write(tmp_path / "a.fits")
    write(tmp_path / "b.fits", (1, 2), {"NZ": 2, "Z0": 0.0, "Z1": 2.0})
    write(tmp_path / "c.fits", (3,), {})
    Table({"file": ["a", "b"], "mass": [1, 2]}).write(tmp_path / "set.param.fits")
    (tmp_path / "set.param").write_text("".join(f"1 templates/{n}.fits 1.0\n" for n in "abc"))
    for path in tmp_path, tmp_path / "set.param":
        found = user_templates(str(path))
        assert [t.name for t in found] == ["a", "b", "c", "a+b", "a+c", "b+c"]
        a, b, c, pair = found[:4]
        assert power(c, 0) == power(c, 5) == approx(3, abs=0.02)
        for z in 0.2, 0.7, 1.5, 4:
            assert pair.at(z) == approx((a.at(z) + b.at(z)) / 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"header": {}}, "needs NZ = 3; found no NZ"),
        ({"header": HEADER | {"NZ": 4}}, "needs NZ = 3; found 4"),
        ({"header": {"NZ": 3, "Z0": 0, "Z1": 1}}, "Z2 gives none"),
        ({"header": HEADER | {"Z1": "one"}}, "Z1 gives none"),
        ({"header": HEADER | {"Z1": 5}}, "must rise"),
        ({"wave": WAVE / 1e4}, "in angstroms"),
        ({"flux": np.full((400, 3), np.nan)}, "finite"),
        ({"flux": np.ones((400, 3)) * [1, 0, 1]}, "no flux"),
        ({"flux": np.full(400, "x")}, "numbers in flux"),
        ({"flux": np.ones((400, 3, 2))}, "numbers in flux"),
    ],
)
def test_a_bad_template_is_refused_by_name(tmp_path, options, cause):
    with pytest.raises(InputError, match=rf"a\.fits: .*{cause}"):
        user_templates(write(tmp_path / "a.fits", **options))


def test_other_files_are_refused_by_name(tmp_path):
    Table({"id": [1], "flux": [2.0]}).write(tmp_path / "catalog.fits")
    write(tmp_path / "short.fits")
    (tmp_path / "short.fits").write_bytes((tmp_path / "short.fits").read_bytes()[:9000])
    (tmp_path / "text.fits").write_text("1000 1\n9000 1\n")
    causes = {
        "catalog": "columns wave and flux.*found id, flux",
        "short": "cut short",
        "text": "not FITS",
        "absent": "No such file",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=rf"{name}\.fits: .*{cause}"):
            user_templates(str(tmp_path / f"{name}.fits"))


@pytest.mark.parametrize("name", ["first_two.param", ""])
def test_eazys_own_files_grow_bluer_with_redshift(data, name):
    found = user_templates(str(data / "raw/user_seds/eazy/templates/sfhz" / name))
    assert [len(t.changes) for t in found] == [13, 13, 13]
    assert found[0].changes[0] == approx(0.2214 / 2, abs=1e-4)
    for template in found:
        assert level(template.at(8), 1500) > 1.2 * level(template.at(0), 1500)
