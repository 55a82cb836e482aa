import csv
import os
from contextlib import ExitStack

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pzazz.core.errors import InputError
from pzazz.io.atomic import check_outputs, replacing
from pzazz.io.tables.dispatch import check_table_ending, read_columns, table_writer, write_table

ENDINGS = [".parquet", ".fits", ".csv", ".ecsv", ".hdf5", ".vot"]
AWKWARD = {
    "id": np.array(["020086348", "1", "1", "Ωmega 銀河 <a&b>", '=SUM(A1,"x")']),
    "big": np.array([2**62 + 1, -1, 0, 7, -(2**62) - 1]),
    "gappy": np.ma.array([1, 2, 3, 4, 2**62 + 1], mask=[0, 0, 0, 1, 0]),
    "double": np.array([0.1 + 0.2, np.nan, -np.inf, 1e-300, np.pi]),
    "single": np.array([0.1, 1 / 3, np.nan, 1e30, 5], np.float32),
    "short": np.array([0, 1, 2, 65535, 4], np.uint16),
    "star": np.array([True, False, True, True, False]),
    "note": np.array(["a", "", "NA", "'-quoted", "@home"]),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_chunks_come_back_as_they_went_in(tmp_path, ending):
    with table_writer(tmp_path / f"t{ending}", {}) as writer:
        for rows in slice(0, 0), slice(0, 2), slice(2, 2), slice(2, 5):
            chunk = {name: column[rows] for name, column in AWKWARD.items()}
            writer.write(chunk | {"id": np.array(chunk["id"].tolist(), str)})
    back = read_columns(tmp_path / f"t{ending}")
    assert list(back) == list(AWKWARD)
    for name, column in AWKWARD.items():
        if column.dtype.kind == "f":
            assert_array_equal(back[name].astype(column.dtype), column)
        else:
            assert back[name].tolist() == column.tolist()
    assert [path.name for path in tmp_path.iterdir()] == [f"t{ending}"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_no_rows(tmp_path, ending):
    write_table(tmp_path / f"t{ending}", {name: column[:0] for name, column in AWKWARD.items()})
    assert {
        name: len(c) for name, c in read_columns(tmp_path / f"t{ending}").items()
    } == dict.fromkeys(AWKWARD, 0)


@pytest.mark.parametrize("ending", ENDINGS)
def test_unsigned_ids_keep_their_digits(tmp_path, ending):
    write_table(tmp_path / f"t{ending}", {"id": np.array([2**64 - 3, 5], np.uint64)})
    assert list(map(int, read_columns(tmp_path / f"t{ending}")["id"])) == [2**64 - 3, 5]


@pytest.mark.parametrize("ending", [".fits", ".ecsv", ".vot"])
def test_astropy_reads_our_files(tmp_path, ending):
    write_table(tmp_path / f"t{ending}", AWKWARD)
    table = Table.read(tmp_path / f"t{ending}")
    for name in "id", "big", "gappy", "short", "star":
        assert table[name].tolist() == AWKWARD[name].tolist()


def test_descriptions(tmp_path):
    about = "A <long> description, " * 5 + "ended"
    for ending in ENDINGS:
        write_table(
            tmp_path / f"t{ending}",
            {"a": np.arange(2), "b": np.ones(2)},
            {"b": about, "absent": "x"},
        )
    assert (
        pq.read_schema(tmp_path / "t.parquet").field("b").metadata[b"description"].decode() == about
    )
    with fits.open(tmp_path / "t.fits") as hdus:
        hdus.verify("exception")
        assert hdus[1].header["TCOMM2"] == about
    with h5py.File(tmp_path / "t.hdf5") as file:
        assert file["b"].attrs["description"] == about
    for ending in ".ecsv", ".vot":
        assert Table.read(tmp_path / f"t{ending}")["b"].description == about


@given(
    st.lists(
        st.text("=+-@'\",\nax é", min_size=1).filter(lambda text: text == text.strip()), min_size=1
    )
)
def test_text_stays_text_in_a_spreadsheet(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    write_table(path, {"id": np.array(texts), "=b": np.arange(len(texts))})
    with path.open(encoding="utf-8", newline="") as file:
        assert not any(cell[0] in "=+-@" for row in csv.reader(file) for cell in row)
    back = read_columns(path)
    assert (list(back), back["id"].tolist()) == (["id", "=b"], texts)


@pytest.mark.parametrize("ending", [".parquet", ".csv", ".hdf5"])
@given(values=st.lists(st.floats(), min_size=1))
def test_floats_are_exact(tmp_path_factory, ending, values):
    path = tmp_path_factory.mktemp("floats") / f"t{ending}"
    write_table(path, {"x": np.array(values)})
    assert_array_equal(read_columns(path)["x"], values)


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_interrupt_leaves_the_earlier_file(tmp_path, ending):
    path = tmp_path / f"t{ending}"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), ExitStack() as stack:
        stack.enter_context(table_writer(path, {})).write(AWKWARD)
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_replacing_makes_folders_and_ordinary_files(tmp_path):
    path = tmp_path / "new" / "folder" / "a.json"
    with replacing(path) as temporary:
        assert (temporary.parent, temporary.suffix, path.exists()) == (path.parent, ".json", False)
        temporary.write_text("{}")
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    with pytest.raises(InputError, match=r"a\.json.*No space"), replacing(path):
        raise OSError(28, "No space left on device")


def test_outputs_are_checked_early(tmp_path):
    source = tmp_path / "in.csv"
    source.touch()
    (tmp_path / "soft.csv").symlink_to(source)
    os.link(source, tmp_path / "hard.csv")
    check_outputs([tmp_path / "new" / "out.csv", None], [source, {"a table": []}])
    for outputs, cause in [
        (["soft.csv"], "overwrite the input"),
        (["hard.csv"], "overwrite the input"),
        (["a.csv", "x/../a.csv"], "overwrite the output"),
        (["in.csv/a.csv"], "not a writable folder"),
        (["."], "is a folder"),
    ]:
        with pytest.raises(InputError, match=cause):
            check_outputs([tmp_path / name for name in outputs], [source])
    with pytest.raises(InputError, match=r"out\.xlsx.*\.parquet"):
        check_table_ending("out.xlsx")


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("damage", ["empty", "foreign", "truncated", "absent"])
def test_damaged_files_are_refused_by_name(tmp_path, ending, damage):
    path = tmp_path / f"bad{ending}"
    write_table(path, {"a": np.arange(2000) + 0.5, "b": np.arange(2000)})
    whole = path.read_bytes()
    cut = whole.index(b"1000.5") + 3 if b"1000.5" in whole else len(whole) // 2
    path.write_bytes({"foreign": bytes(range(256)) * 20, "truncated": whole[:cut]}.get(damage, b""))
    if damage == "absent":
        path.unlink()
    with pytest.raises(InputError, match=f"bad{ending}"):
        read_columns(path)
