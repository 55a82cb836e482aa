"""Other programs' files: read with the right values, or refused by name."""

import bz2
import gzip
import io
import lzma
import pickle
import sqlite3
import tarfile
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

import pzazz
from pzazz.core.errors import InputError
from pzazz.io.other_codes import read_results
from pzazz.io.qp import read_qp
from pzazz.io.tables.dispatch import open_table, read_columns, write_table
from pzazz.sed.filters import load_filter

pytestmark = pytest.mark.filterwarnings("ignore:serializing objects with pickle")

CLEAN = {"id": [1, 2], "g": [20.5, 21.125], "eg": [0.125, 0.25]}
PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


def lists(source, names=None):
    """Columns as lists, with None for NaN."""
    columns = read_columns(source, names).items()
    return {name: [x if x == x else None for x in column.tolist()] for name, column in columns}


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


# VizieR and ANNz

VIZIER = """#
#   VizieR Astronomical Server
#INFO\t-out.max=50\t

#Column\tgmag\t(F6.3)\t? Magnitude; AB\t[ucd=phot.mag]
RAJ2000,ID,gmag,Fr
"h:m:s", ,mag,mJy
--------,---,------,-
10 00 01,  1,20.500,3
10 00 02, 12,      ,4

#END#
"""


@pytest.mark.parametrize("delimiter", "\t;|,")
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("described", [0, 800])
def test_vizier(tmp_path, delimiter, end, described):
    text = f"#Column\tx\t{'words ' * 25}\n" * described + VIZIER.replace(",", delimiter)
    path = saved(tmp_path / "asu.tsv", text.replace("\n", end))
    assert open_table(path).units == {"RAJ2000": "h:m:s", "gmag": "mag", "Fr": "mJy"}
    assert lists(path) == {
        "RAJ2000": ["10 00 01", "10 00 02"],
        "ID": [1, 12],
        "gmag": [20.5, None],
        "Fr": [3, 4],
    }


def test_two_vizier_tables_are_refused(tmp_path):
    with pytest.raises(InputError, match="several tables"):
        lists(saved(tmp_path / "asu.tsv", 2 * VIZIER.replace(",", "\t")))


def test_a_row_above_dashes_is_not_taken_for_units(tmp_path):
    assert lists(saved(tmp_path / "t.csv", "a;b\n1;2\n---;--\n"))["b"] == [2, None]


@pytest.mark.parametrize("start", ["#", ""])
@pytest.mark.parametrize("delimiter", ", ")
def test_annz(tmp_path, start, delimiter):
    text = f"{start}UL:id;F:g;D:eg\n1,20.5,0.125\n2,21.125,0.25\n".replace(",", delimiter)
    assert lists(saved(tmp_path / "t.csv", text)) == CLEAN


# pandas


@pytest.fixture
def frame():
    pytest.importorskip("tables")
    return pd.DataFrame(CLEAN)


@pytest.mark.parametrize(
    "options",
    [{}, {"complevel": 3}, {"format": "table"}, {"format": "table", "data_columns": ["eg"]}],
)
def test_pandas(tmp_path, monkeypatch, frame, options):
    frame.to_hdf(tmp_path / "plain.h5", key="df", **options)
    frame.set_index("id").to_hdf(tmp_path / "indexed.h5", key="deep/df", **options)
    monkeypatch.delattr(pickle, "loads")
    assert lists(tmp_path / "plain.h5") == lists(tmp_path / "indexed.h5") == CLEAN
    chunks = open_table(tmp_path / "plain.h5").chunks(["eg"], 1)
    assert [chunk["eg"].tolist() for chunk in chunks] == [[0.125], [0.25]]


def test_pandas_frames_are_chosen_by_key(tmp_path, frame):
    frame.to_hdf(path := tmp_path / "t.h5", key="a")
    (2 * frame).to_hdf(path, key="b", format="table")
    frame[:0].to_hdf(path, key="empty")
    with pytest.raises(InputError, match=r"\[a\] \(2 rows\), \[b\] \(2 rows\), \[empty\] \(0"):
        open_table(path)
    assert (lists(f"{path}[b]")["id"], lists(f"{path}[empty]")["id"]) == ([2, 4], [])


def test_pandas_text_is_read_unless_pickled(tmp_path, frame):
    frame["n\xe4me"] = ["x", None]
    frame.to_hdf(tmp_path / "table.h5", key="df", format="table")
    assert lists(tmp_path / "table.h5")["n\xe4me"] == ["x", ""]
    frame.to_hdf(tmp_path / "fixed.h5", key="df")
    assert lists(tmp_path / "fixed.h5", CLEAN) == CLEAN
    with pytest.raises(InputError, match=r"'n\xe4me' is pickled.*read_hdf"):
        lists(tmp_path / "fixed.h5")


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda f: f.astype({"id": "category"}), {"format": "table"}, "'id' is categorical"),
        (lambda f: f.set_index(["id", "g"]), {}, "several levels"),
        (lambda f: f.set_axis([1, 2, 3], axis=1), {"format": "table"}, "not text"),
        (lambda f: f, {"complib": "blosc", "complevel": 3}, "compressed"),
    ],
)
def test_pandas_refusals(tmp_path, frame, change, options, cause):
    change(frame).to_hdf(tmp_path / "t.h5", key="df", **options)
    with pytest.raises(InputError, match=f"{cause}.*read_hdf"):
        lists(tmp_path / "t.h5")


# NumPy


def test_numpy(tmp_path):
    records = Table(CLEAN).as_array()
    np.save(tmp_path / "records.npy", records)
    np.savez(tmp_path / "records.npz", records)
    np.savez_compressed(tmp_path / "columns.npz", **CLEAN, version=2)
    for path in tmp_path.iterdir():
        assert lists(path) == CLEAN
        with pytest.raises(InputError, match=path.name):
            lists(saved(path, path.read_bytes()[:-9]))


@pytest.mark.parametrize(
    ("array", "cause"), [(np.ones((3, 2)), "no names"), (np.zeros(2, [("a", "O")]), "pickled")]
)
@pytest.mark.parametrize(("save", "name"), [(np.save, "t.npy"), (np.savez, "t.npz")])
def test_numpy_refusals(tmp_path, array, cause, save, name):
    save(tmp_path / name, array)
    with pytest.raises(InputError, match=cause):
        open_table(tmp_path / name)


# Compression


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
@pytest.mark.parametrize("packing", [".bz2", ".xz"])
@pytest.mark.parametrize("ending", [".csv", ".ecsv", ".fits", ".vot"])
def test_packed_files_are_read_unless_damaged(tmp_path, ending, packing):
    write_table(plain := tmp_path / f"t{ending}", CLEAN)
    whole, path = PACKERS[packing](plain.read_bytes()), tmp_path / f"t{ending}{packing}"
    assert lists(saved(path, whole)) == CLEAN
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 4
    for damaged in flipped, whole[: len(whole) // 2], whole[:-3]:
        with pytest.raises(InputError, match=path.name):
            lists(saved(path, damaged))


@pytest.mark.parametrize("packing", PACKERS)
def test_a_damaged_second_stream_is_not_the_end(tmp_path, packing):
    first, second = map(PACKERS[packing], [b"id,g\n1,20\n", b"2,21\n"])
    assert lists(saved(tmp_path / f"t.csv{packing}", first + second))["id"] == [1, 2]
    with pytest.raises(InputError, match="cannot read"):
        lists(saved(tmp_path / f"t.csv{packing}", first + b"?" + second[1:]))


# Kinds that are not read


def zipped(*names):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(zipfile.ZipInfo(name), "id,g\n1,2\n")
    return content.getvalue()


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t (g)")
    return connection.serialize()


FOREIGN = {
    "Excel": zipped("[Content_Types].xml", "xl/workbook.xml"),
    "zip archive": zipped("t.csv"),
    "tar archive": gzip.compress(tarfile.TarInfo("t.csv").tobuf()),
    "R workspace": lzma.compress(b"RDX3\nX\n\0\0\0\3"),
    "R object": gzip.compress(b"X\n\0\0\0\3"),
    "pickle": pickle.dumps(CLEAN),
    "SQLite": database(),
    "Feather": b"ARROW1\0\0",
    "PDF": b"%PDF-1.7\n",
    "web page": b"\n<!doctype html>\n<p>Not found, sorry</p>",
    "JSON": b'[\n {"id": 1, "g": 2}\n]',
    "UTF-16": "id,g\n1,2\n".encode("utf-16"),
    "UTF-16 text": "id,g\n1,2\n".encode("utf-16-be"),
    r"add \.bz2": bz2.compress(b"id,g\n1,2\n"),
    "nor a known format": b"\1\2\0\3",
}


@pytest.mark.parametrize("name", ["t.dat", "t.fits"])
@pytest.mark.parametrize("kind", FOREIGN)
def test_other_kinds_are_named(tmp_path, kind, name):
    with pytest.raises(InputError, match=f"{name}: it is .*{kind}"):
        open_table(saved(tmp_path / name, FOREIGN[kind]))


# LePhare


def lephare(folder, rows, name="zphot.para", **changes):
    keywords = {
        "CAT_IN": "$LEPHAREDIR/test/cat.in",
        "FILTER_LIST": "hsc/g.pb,vista/J.pb",
        "INP_TYPE": "M",
        "CAT_MAG": "AB",
        "CAT_FMT": "MEME",
    } | changes
    lines = [f"{key}\t{value}  # a remark\n" for key, value in keywords.items()]
    saved(folder / name, "".join(lines) + "# CAT_FMT other\n")
    return saved(folder / "cat.in", rows)


@pytest.mark.parametrize(
    ("order", "rows"), [("MEME", "7 20 .1 21 .2\n"), ("MMEE", "# i a b c d\n 7\t20 21 .1 .2 x\n")]
)
def test_lephare_short(tmp_path, order, rows):
    path = lephare(tmp_path, rows, CAT_FMT=order, CAT_MAG="VEGA")
    expected = {"id": [7], "mag_g": [20], "magerr_g": [0.1], "mag_J": [21], "magerr_J": [0.2]}
    assert lists(path) == expected
    table = open_table(path)
    assert (table.presets, set(table.units.values())) == (("lephare",), {"vega"})


def test_lephare_context_and_free_columns(tmp_path):
    rows = 'a 1 2 3 4 3 0.5\nb 1 2 3 4 1 -99 a 5" one\nc 1 2 3 4 2.0 1 x\nd 1 2 3 4 0 2\n'
    path = lephare(tmp_path, rows, INP_TYPE="F", CAT_TYPE="LONG")
    assert lists(path, ["id", "flux_g", "fluxerr_J", "z_spec"]) == {
        "id": list("abcd"),
        "flux_g": [1, 1, None, 1],
        "fluxerr_J": [4, None, 4, 4],
        "z_spec": [0.5, -99, 1, 2],
    }
    assert open_table(path).units["flux_g"] == "erg/(s cm2 Hz)"


def test_lephare_context_of_seventy_bands(tmp_path):
    filters = ",".join(f"b{at}.pb" for at in range(70))
    path = lephare(
        tmp_path, f"1{' 20 1' * 70} {2**69 + 1} 0\n", FILTER_LIST=filters, CAT_TYPE="LONG"
    )
    assert list(lists(path, ["mag_b0", "mag_b1", "mag_b69"]).values()) == [[20], [None], [20]]


def test_lephare_curves(tmp_path, monkeypatch):
    (tmp_path / "filt/vista").mkdir(parents=True)
    curve = saved(tmp_path / "filt/vista/J.pb", "")
    filters = "2mass/J.pb, vista/J.pb"
    path = lephare(tmp_path, "1 20 .1 21 .2\n", FILTER_LIST=filters, FILTER_REP="filt")
    assert open_table(path).curves == {"mag_vista_J": str(curve)}
    monkeypatch.setenv("LEPHAREDIR", str(tmp_path))
    assert open_table(lephare(tmp_path, "1 20 .1 21 .2\n")).curves == {"mag_J": str(curve)}


@pytest.mark.parametrize(
    ("rows", "changes", "cause"),
    [
        ("1 20 .1 21 .2\n", {"CAT_IN": "other.in"}, r"no line names.*\.para.*CAT_IN"),
        ("1 20 .1 21 .2\n", {"CAT_TYPE": "LONG"}, "5 values, but zphot.para calls for 7"),
        ("1 20 .1 21 .2\n2 20 .1\n", {}, "Expected 5 columns, got 3"),
        ("1 20 .1 21 .2 22.5 .3 7 1\n", {"CAT_TYPE": "LONG"}, "22.5.*context"),
        ("1 20 .1 21 .2\n", {"INP_TYPE": ""}, "INP_TYPE in zphot.para is not set"),
    ],
)
def test_lephare_refusals(tmp_path, rows, changes, cause):
    with pytest.raises(InputError, match=cause):
        lists(lephare(tmp_path, rows, **changes))


def test_lephare_parameter_files_must_agree(tmp_path):
    for name in "a.para", "b.para":
        path = lephare(tmp_path, "1 20 .1 21 .2\n", name)
    assert lists(path)["mag_J"] == [21]
    with pytest.raises(InputError, match=r"a\.para and c\.para"):
        lists(lephare(tmp_path, "1 20 .1 21 .2\n", "c.para", CAT_FMT="MMEE"))


def test_a_header_comes_before_a_parameter_file(tmp_path):
    assert lists(lephare(tmp_path, "id g eg\n1 20.5 0.125\n2 21.125 0.25\n")) == CLEAN


# Other codes' results

QP = {
    "hist": ({"bins": [0, 1, 2.0]}, {"pdfs": [[0.25, 0.75], [1, 0]]}),
    "interp": ({"xvals": [0, 1, 2.0]}, {"yvals": [[0, 1.0, 0], [2, 0, 0]]}),
    "quant": ({"quants": [0.1, 0.5, 0.9]}, {"locs": [[0.2, 0.5, 0.9], [1, 1.2, 1.5]]}),
    "mixmod": ({}, {"means": [[0.5], [1.2]], "stds": [[0.1], [0.2]], "weights": [[1.0], [1]]}),
}


@pytest.mark.parametrize("form", QP)
def test_qp_in_fits_equals_hdf5(tmp_path, form):
    meta = {name: [row] for name, row in (QP[form][0] | {"pdf_name": form.encode()}).items()}
    groups = {"meta": meta, "data": QP[form][1], "ancil": {"id": [7, 9]}}
    hdus = [fits.BinTableHDU(Table(columns), name=group) for group, columns in groups.items()]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / "p.fits")
    with h5py.File(tmp_path / "p.hdf5", "w") as file:
        file.update({f"{g}/{name}": groups[g][name] for g in groups for name in groups[g]})
    write_table(tmp_path / "z.csv", {"id": [7, 9]})
    rows, edges = np.arange(2), np.linspace(0, 2, 9)
    expected = read_results(tmp_path / "p.hdf5").mass(rows, edges)
    for source in tmp_path / "p.fits", f"{tmp_path}/z.csv:{tmp_path}/p.fits":
        results = read_results(source)
        assert results.id.tolist() == [7, 9]
        assert_array_equal(results.mass(rows, edges), expected)
    if form != "mixmod":
        for one, other in zip(
            read_qp(tmp_path / "p.fits"), read_qp(tmp_path / "p.hdf5"), strict=True
        ):
            assert_array_equal(one, other)


@pytest.mark.parametrize(("names", "z"), [("z_p z_m2", 0.6), ("z_m1 chi_a", 0.5)])
def test_first_version_of_eazy(tmp_path, names, z):
    header = f"# id z_a {names} l68 u68\n# EAZY v1.00 (July 9, 2008)\n"
    path = saved(tmp_path / "photz.zout", header + "1 0.4 0.5 0.6 0.3 0.7\n2" + " -99" * 5)
    assert_array_equal(read_results(str(path)).columns["z_phot"], [z, np.nan])


# Filter curves


@pytest.mark.parametrize("title", ["3  J  1  (TOTAL RESPONSE)", "# remark\nlambda T", "J-band"])
def test_filter_with_a_title(tmp_path, title):
    curve = load_filter(saved(tmp_path / "J.pb", f"{title}\n1.1e4 0\n12000 1\n13000 0\n"))
    assert curve.wavelength.tolist() == [11000, 12000, 13000]


def test_numbered_rows_are_not_wavelengths(tmp_path):
    with pytest.raises(InputError, match=r"J\.res:1"):
        load_filter(saved(tmp_path / "J.res", "2 J\n1 11000 1\n2 12000 1\n"))


def test_published_files(data, tmp_path):
    folder = data / "raw/as_published"
    assert load_filter(folder / "2mass_J.pb").pivot == pytest.approx(12_400, abs=100)
    assert read_results(str(folder / "eazy_v1.00_photz.zout")).columns["z_phot"][0] == 0.316

    pdfs = pzazz.read_pdfs(folder / "qp_output_BPZ_lite.fits")
    modes = fits.getdata(folder / "qp_output_BPZ_lite.fits", "ANCIL")["zmode"]
    assert_allclose(pdfs.grid.edges[pdfs.density.argmax(1)], modes, atol=0.03)

    rows = (folder / "hdfn_lanzetta.in").read_text()
    filters = "f300.pb,f450.pb,f606.pb,f814.pb,Jbb.pb,H.pb,K.pb"
    columns = lists(lephare(tmp_path, rows, FILTER_LIST=filters, INP_TYPE="F", CAT_TYPE="LONG"))
    assert_array_equal(np.transpose(list(columns.values())), np.loadtxt(io.StringIO(rows))[:, :17])
