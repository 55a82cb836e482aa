import gzip
import subprocess
import sys

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits, votable
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pzazz.core.errors import InputError
from pzazz.io.atomic import check_outputs
from pzazz.io.tables import csv
from pzazz.io.tables.arrow import from_arrow, to_arrow
from pzazz.io.tables.dispatch import open_table, read_columns, write_table

CLEAN = {"id": [1, 2], "g": [20.5, 21.125], "eg": [0.125, 0.25]}


def lists(source):
    return {name: column.tolist() for name, column in read_columns(source).items()}


def saved(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


@pytest.mark.parametrize("name", ["t.csv", "t.train", "t.txt.gz"])
@pytest.mark.parametrize(
    "text",
    [
        "id g eg\n1 20.5 0.125\n2 21.125 0.25",
        "#id g eg\n   1  20.5\t0.125 \n\n# a remark\n#3 1 1\n  2\t\t21.125 0.25\n",
        "# id g eg\n1\t20.5\t0.125\n2\t21.125\t0.25\n",
        "id\t\tg\teg\n1\t20.5\t\t0.125\n2\t21.125\t\t0.25\n",
        "# GPz version: 1.0\n# Three plain words\n#  id  g  eg\n1 20.5 0.125\n2 21.125 0.25\n",
        "# id g eg\n# id F1 E1\n1 20.5 0.125\n2 21.125 0.25\n",
        "# id g eg\n# -- mag mag\n1 20.5 0.125\n2 21.125 0.25\n",
        '#Table1\nid,g,eg\n1,20.5,0.125\n# a 5" aperture, or so\n2,21.125,0.25\n',
        "\ufeffsep=;\r\nid;g;eg\r\n1;20,5;0,125\r\n;;\r\n2;21,125;0,25\r\n",
        'id,g,eg\r1,"20,5","0,125"\r2,"21,125","0,25"\r',
        "My galaxies,,\n,,\nid,g,eg\n1,20.5,0.125\n\n2,21.125,0.25\n,,\n",
        "Field 3, May 2024\n\nid\tg\teg\n1\t20.5\t0.125\n2\t21.125\t0.25\n",
        "id|g|eg\n1|20.5|0.125\n2|21.125|0.25\n",
    ],
)
def test_text_as_people_save_it(tmp_path, name, text):
    assert lists(saved(tmp_path / name, text)) == CLEAN


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#id g\n1 20.5 0.1\n2 21 0.2\n", "2 names for 3 values"),
        ("1 20.5\n2 21\n", "no line names"),
        ("id;g\n1;1,234\n", "'1,234'.*thousands"),
        ("id;g;r\n1;1.234;0,5\n", "'1.234'.*thousands"),
        ("id,g\n1,20\n#2,21\n", "a comment or a row"),
        ("# id g r\n1 20\n2 21 22\n3 21 22\n", "3 names for 2 values"),
        ("id g r\n1 20\n2 21 22\n3 21 22\n", "Expected 3 columns, got 2"),
    ],
)
def test_ambiguous_text_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"t.txt: .*{cause}"):
        list(open_table(saved(tmp_path / "t.txt", text)).chunks(["g"], 10, ["g"]))


@given(st.lists(st.text('a#", \n', min_size=1).map("x{}x".format), min_size=1), st.integers(1, 40))
def test_blocks_may_end_anywhere(tmp_path_factory, texts, size):
    path = tmp_path_factory.mktemp("blocks") / "t.csv"
    columns = {"id": texts, "n": list(range(len(texts)))}
    write_table(path, columns)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv, "_BLOCK_BYTES", size)
        assert lists(path) == columns


@given(
    st.lists(st.none() | st.integers(0, 99)),
    st.sampled_from(["int8", "uint64", "float32", "bool"]),
    st.integers(0, 20),
)
def test_buffers_agree_with_arrows_own_converters(values, kind, start):
    array = pa.array(values, pa.int64()).cast(kind)[start:]
    assert from_arrow(array).tolist() == array.to_pylist()
    assert to_arrow(from_arrow(array)).equals(array)


@pytest.mark.parametrize("name", ["t.dat", "t.dat.gz"])
@pytest.mark.parametrize("layout", ["ascii.ecsv", "ascii.mrt", "ascii.ipac", "votable", "fits"])
def test_formats_are_known_by_their_start_and_refused_when_cut(tmp_path, layout, name):
    Table(CLEAN, units={"g": "mag"}).write(tmp_path / "whole", format=layout)
    whole, path = (tmp_path / "whole").read_bytes(), tmp_path / name
    pack = gzip.compress if name.endswith(".gz") else bytes
    path.write_bytes(pack(whole))
    assert (lists(path), open_table(path).units["g"]) == (CLEAN, "mag")
    end = whole.rindex(b"21.125") + 2 if layout != "fits" else 2 * 2880 + 30
    for damaged in pack(whole[:end]), pack(whole)[: len(pack(whole)) // 3 - 5]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=name):
            read_columns(path)


@given(st.text("ab \t\n\r").map(str.encode))
def test_whitespace_is_collapsed_as_split_does(block):
    expected = [b" ".join(line.split()) for line in block.splitlines() if line.strip()]
    assert list(filter(None, csv._single_spaced(block).splitlines())) == expected


def test_sextractor(tmp_path):
    path = saved(
        tmp_path / "t.cat",
        "#   1 NUMBER  Running number\n#   2 MAG_AUTO  Kron magnitude [mag]\n 1 20.5\n",
    )
    assert (lists(path), open_table(path).units) == (
        {"NUMBER": [1], "MAG_AUTO": [20.5]},
        {"MAG_AUTO": "mag"},
    )


@pytest.mark.parametrize("ending", [".fits", ".fits.gz", ".hdf5", ".vot"])
def test_choosing_a_table(tmp_path, ending):
    def write(**tables):
        path = tmp_path / ("".join(tables) + ending)
        if ending == ".hdf5":
            with h5py.File(path, "w") as file:
                file.update({f"{name}/x": values for name, values in tables.items()})
        elif ending == ".vot":
            file = votable.tree.VOTableFile()
            file.resources.append(votable.tree.Resource())
            for name, x in tables.items():
                file.resources[0].tables.append(
                    votable.tree.TableElement.from_table(file, Table({"x": x}))
                )
                file.resources[0].tables[-1].name = name
            file.to_xml(str(path))
        else:
            hdus = [fits.BinTableHDU(Table({"x": x}), name=name) for name, x in tables.items()]
            fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path)
        return path

    path = write(A=[1, 2], B=[3, 4, 5])
    assert lists(f"{path}[b]") == lists(f"{path}[2]") == {"x": [3, 4, 5]}
    for source in path, f"{path}[C]":
        with pytest.raises(InputError, match=r"\[A\] \(2 rows\), \[B\] \(3 rows\)"):
            open_table(source)
    assert (
        lists(write(ABOUT=[0], B=[1, 2]))
        == lists(write(A=[7, 8, 9], CATALOG=[1, 2]))
        == {"x": [1, 2]}
    )


def test_fits_nulls_scaling_and_foreign_bytes(tmp_path):
    columns = [
        fits.Column("n", "I", null=-1, array=[3, -1]),
        fits.Column("name", "5A", array=[b"cafX", b"b"]),
        fits.Column("scaled", "I", array=[2, 4]),
    ]
    hdu = fits.BinTableHDU.from_columns(columns)
    hdu.writeto(path := tmp_path / "t.fits")
    fits.setval(path, "TSCAL3", value=0.5, ext=1)
    path.write_bytes(path.read_bytes().replace(b"cafX", b"caf\xe9"))
    assert lists(path) == {"n": [3, None], "name": ["caf\\xe9", "b"], "scaled": [1.0, 2.0]}


def test_fits_ascii_table(tmp_path):
    columns = [
        fits.Column("n", "I5", null="-1", array=[3, -1]),
        fits.Column("g", "F6.2", array=[20.5, 77.25]),
    ]
    fits.TableHDU.from_columns(columns).writeto(path := tmp_path / "t.fits")
    path.write_bytes(path.read_bytes().replace(b"77.25", b"     "))
    assert lists(path)["n"] == [3, None]
    assert_array_equal(read_columns(path)["g"], [20.5, np.nan])


@pytest.mark.parametrize("ending", [".fits", ".parquet", ".hdf5", ".ecsv", ".vot", None])
def test_vector_columns(tmp_path, ending):
    source = Table({"id": [1, 2, 3], "F": MaskedColumn([[1.0, 2], [3, 4], [5, 6]], unit="nJy")})
    source["F"].mask[2, 1] = True
    if ending:
        options = {
            ".hdf5": {"path": "t", "serialize_meta": True},
            ".vot": {"format": "votable"},
        }.get(ending, {})
        source.write(tmp_path / f"t{ending}", **options)
        source = tmp_path / f"t{ending}"
    table = open_table(source)
    assert (table.names[:3], table.units["F[1]"]) == (["id", "F[0]", "F[1]"], "nJy")
    assert_array_equal(
        np.concatenate([chunk["F[1]"] for chunk in table.chunks(["F[1]"], 2)]), [2, 4, np.nan]
    )


def test_lists_are_vectors_only_while_equally_long(tmp_path):
    table = pa.table({"F": [[1, 2]] * 200 + [None, [1, 2, 3]]})
    pq.write_table(table, tmp_path / "t.parquet")
    for source in table[:201], table[:200].to_pandas():
        assert lists(source)["F[1]"] == ([2] * 200 + [None])[: len(source)]
    with pytest.raises(InputError, match="one value a row"):
        read_columns(tmp_path / "t.parquet")


def test_several_files(tmp_path):
    write_table(tmp_path / "part1.fits", {"id": [1, 2, 3], "g": [20, 21, 22]})
    saved(tmp_path / "part2.csv", "g,id\n")
    saved(tmp_path / "part3.csv", "g,id\n23.5,007\n")
    write_table(tmp_path / "part10.parquet", {"g": [24.5], "id": [5]})
    assert lists(tmp_path / "part*") == {
        "id": ["1", "2", "3", "007", "5"],
        "g": [20, 21, 22, 23.5, 24.5],
    }
    table = open_table([tmp_path / "part10.parquet", tmp_path / "part1.fits"])
    assert (table.rows, [chunk["id"].tolist() for chunk in table.chunks(["id"], 2)]) == (
        4,
        [[5, 1], [2, 3]],
    )


def test_files_that_disagree_are_refused(tmp_path):
    for name, unit in ("a", "nJy"), ("b", "uJy"), ("c", "1e-9 Jy"):
        Table({"f": [1.0]}, units={"f": unit}).write(tmp_path / f"{name}.ecsv")
    write_table(tmp_path / "d.ecsv", {"g": [1.0]})
    assert lists(tmp_path / "[ac].ecsv") == {"f": [1, 1]}
    for names, cause in (
        ("ab", "nJy in .*a.ecsv, and uJy"),
        ("ad", "a.ecsv has no column 'g'"),
        ("aa", "twice"),
    ):
        with pytest.raises(InputError, match=cause):
            read_columns([tmp_path / f"{name}.ecsv" for name in names])


def test_parquet_folder(tmp_path):
    pq.write_to_dataset(pa.table({"g": [20.0, 21, 22], "field": [10, 2, 2]}), tmp_path, ["field"])
    (tmp_path / "_SUCCESS").touch()
    assert lists(tmp_path) == {"g": [21, 22, 20], "field": [2, 2, 10]}


@pytest.mark.parametrize(
    ("source", "output", "cause"),
    [
        ("in/a.fits[1]", "in/a.fits", "overwrite"),
        (["in/b.parquet", "in/a.fits"], "in/a.fits", "overwrite"),
        ("in/*.fits[1]", "in/a.fits", "overwrite"),
        ("in/*.fits", "in/z.fits", "become part of"),
        ("in", "in/new/z.parquet", "land inside"),
    ],
)
def test_outputs_keep_clear_of_every_form_of_input(tmp_path, monkeypatch, source, output, cause):
    monkeypatch.chdir(tmp_path)
    for name in "in/a.fits", "in/b.parquet":
        write_table(name, CLEAN)
    check_outputs(["z.fits"], [source])
    with pytest.raises(InputError, match=cause):
        check_outputs([output], [source])


def run(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_pandas_is_not_imported(tmp_path):
    code = """
import sys
from pzazz.io.tables.dispatch import read_columns, write_table
for name in "t.parquet", "t.csv", "t.fits", "t.hdf5":
    write_table(name, {"id": ["a", "b"], "n": [1, 2], "g": [0.5, float("nan")]})
    read_columns(name)
    print("pandas" in sys.modules)
"""
    assert run(code, tmp_path) == ["False"] * 4


@pytest.mark.skipif(sys.platform == "win32", reason="needs RLIMIT_FSIZE")
def test_a_full_disk_leaves_earlier_outputs_whole(tmp_path):
    names = ["t.parquet", "t.fits", "t.csv", "t.ecsv", "t.hdf5", "t.vot", "pdfs.hdf5"]
    code = f"""
import resource
from pathlib import Path
import numpy as np
from pzazz.core.errors import InputError
from pzazz.core.grid import Grid
from pzazz.io.tables.base import to_batch
from pzazz.io.qp import qp_writer
from pzazz.io.tables.dispatch import write_table

columns = dict.fromkeys(["id", "z_phot", "flags"], np.random.default_rng(0).random(500))
grid = Grid(0.05, 30)

def write(name):
    if name != "pdfs.hdf5":
        return write_table(name, columns)
    with qp_writer(name, grid) as writer:
        writer.write(np.ones((500, 30)), to_batch(columns))

for name in {names}:
    write(name)
    size = Path(name).stat().st_size
    Path(name).write_text("earlier")
    for limit in 0, 100, size // 2, size - 1000, size - 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
        try:
            write(name)
        except InputError as error:
            print(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
"""
    refusals = [line.split(". ")[0] for line in run(code, tmp_path)]
    assert refusals == [
        f"{name}: cannot write the file (File too large)" for name in names for _ in range(5)
    ]
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        names, "earlier"
    )


@pytest.mark.parametrize(
    ("pattern", "column", "rows"),
    [
        ("mlz_sdss_mgs/*.test", "eu", 5000),
        ("jwst_specz/*.ascii", "f435w_err", 5667),
        ("sdss_dr5_qso/*.gz", "sig_u_mag", 77429),
        ("candels_cosmos_gpzpype/*_output.txt", "var.density", 966),
        ("eazy_hdfn/*.cat", "f_f300w", 1067),
        ("dr16q_wx/*.fits", "PSFFLUX_IVAR[4]", 50),
        ("stripe82x_lowz/*.fits", "CATALOG", 1509),
        ("formats/COSMOS*", "ra", 434),
        ("formats/*cds2*", "3.6mag", 215),
        ("formats/*ipac*", "sai", 2),
        ("formats/*sextractor*", "FLUX_ISO", 3),
        ("formats/*gama*", "RA", 5),
        ("formats/*sdss*", "objid", 18),
        ("formats/*ukidss*", "sourceID", 9),
    ],
)
def test_published_files(data, pattern, column, rows):
    assert len(read_columns(data / "raw" / pattern)[column]) == rows


def test_mlz_training_file_lacks_a_name(data):
    with pytest.raises(InputError, match="18 names for 19 values"):
        open_table(data / "raw/mlz_sdss_mgs/SDSS_MGS.train")
