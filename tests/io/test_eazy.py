"""A catalogue that was set up for EAZY needs no options."""

import logging
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import pzazz
from pzazz.io.catalogs.reading import Reading
from pzazz.io.catalogs.source import open_catalog
from pzazz.sed.eazy_numbers import STAND_INS, STANDARD_CURVES
from pzazz.sed.filters import load_filter

# Numbers and pivots in the index of EAZY's FILTER.RES.latest: each end of every run of curves.
INDEX = """
1 4318 7 9036 11 3360 12 4557 14 6001 16 7996 17 9114 18 35569 21 79158 26 12289 27 16444 28 22124
34 12356 36 16496 37 21667 46 4591 50 5372 54 6499 58 8637 71 7683 72 3838 73 3557 77 8947 78 4448
79 5470 81 6276 83 9028 88 3828 92 8872 103 3750 107 3687 113 3817 114 4448 118 9028 120 1536
121 2299 122 4408 125 9060 126 12502 127 22060 128 10460 134 21684 135 3586 139 8020 156 3557
160 8947 161 12358 163 21603 181 4260 198 8565 200 21571 201 9867 205 15396 207 2371 210 3922
212 4772 214 5893 217 8060 220 12530 222 21574 224 12517 226 21577 227 3593 228 3567 229 4751
232 6821 233 4319 240 9033 241 11534 244 33682 247 221940 256 10217 259 21503 260 6443 263 12502
265 22060 285 6505 291 5376 292 6494 293 3857 298 9867 308 9009 313 15857 314 4798 318 9775
325 237589 334 4849 338 9628 350 9025 361 48152 362 7043 371 20955 375 27623 386 48156 395 56326
403 252300
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EAZYCODE", raising=False)
    caplog.set_level(logging.INFO, "pzazz")


def write_catalog(*columns):
    Path("field.cat").write_text(f"# id {' '.join(columns)}\n1{' 1.0' * len(columns)}\n")


def translate(file="zphot.translate", **numbers):
    write_catalog(*(f"{kind}_{band}" for band in numbers for kind in "fe"))
    Path(file).write_text("".join(f"f_{b} F{n}\ne_{b} E{n} 1.0\n" for b, n in numbers.items()))


def write_filters(path, *pivots):
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    Path(path).write_text("".join(f"2 box\n1 {p - 50} 1\n2 {p + 50} 1\n" for p in pivots))


def bands(**options):
    source = open_catalog("field.cat", Reading.from_options(**options))
    return {band.name: band for band in source.reading.bands}


def curves(**options):
    return {name: band.filter and Path(band.filter).name for name, band in bands(**options).items()}


def test_standard_numbers_lie_where_eazy_has_them():
    pivots = {n: load_filter(curve).pivot for n, curve in (STANDARD_CURVES | STAND_INS).items()}
    for number, pivot in np.array(INDEX.split(), int).reshape(-1, 2):
        assert pivots[number] == approx(pivot, rel=0.015 if number in STAND_INS else 0.01), number


@pytest.mark.parametrize("file", ["zphot.translate", "field.translate"])
@pytest.mark.parametrize("preset", [(), "eazy"])
def test_standard_numbers_are_assumed_aloud(caplog, file, preset):
    translate(file, g=89, H=205, J1=249)
    assert curves(preset=preset) == {"g": "cfht_megacam_gs_9401", "H": "wfc3_ir_f160w", "J1": None}
    assert "assumed to be those of EAZY's standard" in caplog.text
    assert "No curve is installed for the filter number of J1 (F249)" in caplog.text


def test_numbered_columns_need_no_translation():
    write_catalog("F205", "E205", "F236", "E236", "F7")
    assert list(curves().items()) == [("236", "acs_wfc_f606w"), ("205", "wfc3_ir_f160w")]
    table = {name: [1.0] for name in ("F205", "E205", "F236", "E236")}
    assert pzazz.read_catalog(table).filters["205"] == "wfc3_ir_f160w"


def test_translation_overrides_a_numbered_column_and_pairs_errors_in_order():
    write_catalog("a", "b", "a_e", "b_e", "F205", "E205")
    Path("zphot.translate").write_text("a F89\na_e E89\n# b F1\nb F89\nb_e E89\nF205 unused\n")
    assert {name: band.error for name, band in bands().items()} == {"a": "a_e", "b": "b_e"}


def test_a_filter_file_beside_the_catalogue_comes_first(monkeypatch):
    translate(g=2, r=1, i=3)
    write_filters("FILTER.RES.mine", 6200, 4800)
    Path("FILTER.RES.mine.info").touch()
    write_filters("code/filters/FILTER.RES.latest", 6200, 4800, 7600)
    monkeypatch.setenv("EAZYCODE", "code")
    assert curves() == {"g": "FILTER.RES.mine:2", "r": "FILTER.RES.mine:1", "i": None}


def test_eazycode_holds_the_standard_file(monkeypatch, caplog):
    translate(g=3, r=1)
    write_filters("code/filters/FILTER.RES.latest", 6200, 9000, 4800)
    monkeypatch.setenv("EAZYCODE", "code")
    assert curves() == {"g": "FILTER.RES.latest:3", "r": "FILTER.RES.latest:1"}
    assert "assumed" in caplog.text


def test_parameters_name_the_filter_file_and_the_zero_point():
    translate(g=1, r=2)
    write_filters("FILTER.RES", 4800, 6200)
    write_filters("in/mine.txt", 9000, 6200)
    assert bands()["g"].unit == "zp:25"
    Path("zphot.param").write_text("FILTERS_RES in/mine.txt # ours\nPRIOR_ABZP 23.9\n")
    assert curves() == {"g": "mine.txt:1", "r": "mine.txt:2"}
    assert bands()["g"].unit == bands(preset="eazy", bands="g=f_g,e_g")["g"].unit == "zp:23.9"
    assert bands(unit="njy")["g"].unit == "njy"
    Path("zphot.param").write_text("PRIOR_ABZP many")
    with pytest.raises(pzazz.InputError, match="PRIOR_ABZP"):
        bands()


@pytest.mark.parametrize(
    ("numbers", "files", "reason"),
    [
        ({"a": 1, "b": 2, "c": 3}, {}, "count from 1"),
        ({"g": 2, "K": 5}, {}, "does not suit the band K"),
        ({"g": 1, "K": 2}, {"FILTER.RES": "2 x\n1 4700 1\n2 4900 1\n" * 2}, "does not suit"),
        ({"g": 89, "r": 90}, {"zphot.param": "FILTERS_RES own.res"}, "own.res, which is not there"),
        ({"g": 89, "r": 90}, {"FILTER.RES": "", "our_filters.res": ""}, "could be the filter file"),
        ({"g": 89, "r": 90}, {"FILTER.RES": "prose"}, "none can be read"),
    ],
)
def test_another_numbering_gets_no_curves(caplog, numbers, files, reason):
    translate(**numbers)
    for name, text in files.items():
        Path(name).write_text(text)
    assert curves() == dict.fromkeys(numbers)
    assert reason in caplog.text


def test_other_catalogues_are_not_taken_for_eazys(caplog):
    write_catalog("F1", "E1", "F2", "E2", "flux_g", "flux_r")
    assert bands()["g"].unit == "ujy"
    translate(g=89, r=90)
    assert curves(preset="hsc") == {"g": "hsc_g", "r": "hsc_r"}
    assert curves(bands="g=f_g,e_g") == {"g": None}
    write_catalog("mag_g", "mag_r")
    assert curves() == {"g": None, "r": None}
    assert not caplog.text


def test_eazys_example_runs_as_it_is(data, caplog):
    catalog = pzazz.read_catalog(data / "raw" / "eazy_hdfn" / "hdfn_fs99_eazy.cat")
    model = pzazz.fit(None, catalog, adapt=False)
    assert "stand in: f450w" in caplog.text
    assert "f300w (F10)" in caplog.text
    spectra = catalog[catalog.has_redshift]
    miss = (model.predict(spectra).estimates["z_phot"] - spectra.z) / (1 + spectra.z)
    assert np.mean(abs(miss) > 0.15) < 0.15
