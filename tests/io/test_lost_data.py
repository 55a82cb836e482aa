"""Damaged inputs are refused, and no command loses what it did not write."""

import gzip
import json
import os
import platform
import subprocess
import sys
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from astropy.table import Table
from helpers import pzazz_cli, relation
from threadpoolctl import threadpool_info, threadpool_limits

import pzazz
from pzazz import report
from pzazz.core.compute.caches import cache_folder
from pzazz.core.compute.parallel import using_threads
from pzazz.core.errors import InputError
from pzazz.core.stored import Stored
from pzazz.io.atomic import replacing
from pzazz.io.model_file import model_bytes, read_model
from pzazz.io.tables import csv
from pzazz.io.tables.dispatch import read_columns, write_table
from pzazz.report.export import write_report
from pzazz.simulation import as_columns

MODEL = Path(__file__).parents[1] / "fixtures" / "format1" / "gpz.pzazz"
SOURCES = MODEL.with_name("sources.csv")
QUICKLY = ("--set", "basis=3", "--set", "iterations=2")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and signals")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


# Text


def noted(notes, delimiter=",", end="\n"):
    rows = [f"{n},20.5,{notes.get(n, 'ok')}" for n in range(1, 9)]
    return end.join(["id,g,note", *rows]).replace(",", delimiter)


@pytest.mark.parametrize("block", [20, 2**20])
@pytest.mark.parametrize(
    ("delimiter", "end"),
    [(",", "\n"), ("\t", "\r\n"), (" ", "\n"), (";", "\r")],
)
@pytest.mark.parametrize(
    "notes",
    [{4: '"blend'}, {7: '"blend'}, {4: '"a', 6: '"b'}, {4: '"', 5: '"'}, {4: '"a', 6: '5"'}],
)
def test_a_stray_quote_hides_no_rows(tmp_path, monkeypatch, notes, delimiter, end, block):
    monkeypatch.setattr(csv, "_BLOCK_BYTES", block)
    (tmp_path / "t.csv").write_bytes(noted(notes, delimiter, end).encode())
    with pytest.raises(InputError, match=f"line that starts '{min(notes)}.*not closed"):
        read_columns(tmp_path / "t.csv", ["id"])


def test_quotes_and_comments_that_hide_nothing_are_read(tmp_path):
    text = noted({2: '"two\nlines, 5"', 3: '5" wide', 5: '"a ""b"""\n\n# 9,20.5,ok', 8: '"last'})
    (tmp_path / "t.csv").write_text(text)
    assert read_columns(tmp_path / "t.csv", ["id"])["id"].tolist() == list(range(1, 9))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('id,g,"note\n1,20,a\n2,21,"b"\n3,22,c\n', "not closed"),
        ("id,g\nA,20\n#REF!,21\nB,22\n", "a comment or a row"),
        ("# id,g\n#12,21\n13,22\n", "a comment or a row"),
        ("id,g,note\n1,20,a" + "\0" * 512 + "b\n9,21,c\n", "zero bytes"),
        ("id,g\n1,20\nid,g,r\n2,21,22\n3,21,22\n4,21,22\n", "second table starts at line 3"),
    ],
    ids=["header", "hash", "first-row", "zeros", "two-tables"],
)
def test_rows_are_not_passed_over(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_columns(tmp_path / "t.csv", ["g"])


@pytest.mark.parametrize(
    ("layout", "old", "new", "cause"),
    [
        ("ascii.ecsv", "blend", '"blend', "not closed"),
        ("ascii.ecsv", "Second", "#12", "a comment or a row"),
        ("ascii.mrt", "Second", "------", "starts as the rule"),
    ],
)
def test_described_text_loses_no_rows(tmp_path, layout, old, new, cause):
    path = tmp_path / "t.dat"
    columns = {"id": ["A", "Second", "C"], "g": [20.5, 21, 22], "note": ["ok", "blend", "ok"]}
    Table(columns).write(path, format=layout)
    assert len(read_columns(path)["g"]) == 3
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_columns(path)


def test_signed_angles_are_written_as_they_are(tmp_path):
    plain = ["-02:12:21.0", "+02 12 21", "-2d12m21.0s", "-02°12'21\"", "-1.5e-3"]
    formulas = ["-2+3", "-1:cmd|'x'!A1", "+SUM(1)"]
    write_table(tmp_path / "t.csv", {"dec": np.array(plain + formulas), "n": np.arange(8)})
    written = Table.read(tmp_path / "t.csv", encoding="utf-8")["dec"].tolist()
    assert written == plain + [f"'{text}" for text in formulas]
    assert read_columns(tmp_path / "t.csv")["dec"].tolist() == plain + formulas


# Damaged files


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
@pytest.mark.parametrize("ending", [".fits", ".csv", ".ecsv", ".vot", ".parquet"])
def test_a_flipped_bit_fails_the_checksum(tmp_path, ending):
    path = tmp_path / f"t{ending}"
    write_table(path, {"id": np.arange(3000), "name": np.array(["a"] * 1500 + ["needle"] * 1500)})
    whole = path.read_bytes()
    if ending != ".parquet":
        path, whole = tmp_path / f"t{ending}.gz", gzip.compress(whole, compresslevel=0)
    path.write_bytes(whole)
    assert read_columns(path)["name"][-1] == "needle"
    path.write_bytes(whole.replace(b"needle", b"neeele", 1))
    with pytest.raises(InputError, match="CRC"):
        read_columns(path)


def test_packed_bytes_are_not_read_as_rows(tmp_path):
    write_table(path := tmp_path / "t.fits", {"id": np.arange(10)})
    path.write_bytes(gzip.compress(path.read_bytes(), compresslevel=0))
    with pytest.raises(InputError, match=r"add \.gz"):
        read_columns(path)


@pytest.mark.parametrize("mark", [b"OHDR", b"TREE", b"SNOD", b"HEAP"])
def test_damaged_hdf5_is_refused_by_name(tmp_path, mark):
    path = tmp_path / "t.hdf5"
    if mark == b"OHDR":
        write_table(path, {"id": np.arange(9)})
    else:
        Table({"id": np.arange(9)}).write(path, path="group/table")
    before, _, after = path.read_bytes().rpartition(mark)
    assert before
    path.write_bytes(before + b"XXXX" + after)
    with pytest.raises(InputError, match=r"t\.hdf5: cannot read"):
        read_columns(path)


def remade(path, fields=None, members=None):
    with zipfile.ZipFile(MODEL) as source:
        held = {name: source.read(name) for name in source.namelist()}
    document = json.loads(held["model.json"])
    document["model"]["fields"] |= fields or {}
    held["model.json"] = json.dumps(document).encode()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in (held | (members or {})).items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    "fields",
    [{"core": None}, {"grid": [1, 2]}, {"facts": {"table": {"Method": 3}}}, {"out_of_fold": "x"}],
)
def test_a_model_with_a_wrong_part_is_refused(tmp_path, fields):
    with pytest.raises(InputError, match=r"m: .*damaged"):
        pzazz.load(remade(tmp_path / "m", fields))


def test_a_model_unpacks_only_what_it_uses(tmp_path):
    np.save(tmp_path / "big.npy", np.zeros(2**21))
    big = (tmp_path / "big.npy").read_bytes()
    unused = remade(tmp_path / "unused", members={"big.npy": big})
    swollen = remade(tmp_path / "swollen", members={"float64.npy": big})
    expected = model_bytes(pzazz.load(MODEL))
    with ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        assert model_bytes(pzazz.load(unused)) == expected
        with pytest.raises(InputError, match="damaged"):
            pzazz.load(swollen)
        assert tracemalloc.get_traced_memory()[1] < len(big) / 4


def test_a_users_class_may_share_a_name_with_ours(monkeypatch):
    monkeypatch.setattr(Stored, "user_classes", {})

    class Layout(Stored):
        width: int

    class GPz(pzazz.Estimator):
        pass

    assert pzazz.load(MODEL).layout.bands == ("u", "g", "r", "i")
    assert type(pzazz.Estimator.from_table({"name": "gpz"})) is pzazz.GPz
    saved = model_bytes(Layout(3))
    assert read_model(saved) == Layout(3)
    assert type(read_model(model_bytes(GPz()))) is GPz
    Stored.user_classes.clear()
    with pytest.raises(InputError, match=f"needs the class Layout of {__name__}"):
        read_model(saved)


# What a command may replace


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    position = {"ra": np.zeros(60), "dec": np.zeros(60)}
    write_table("train.csv", as_columns(relation(60, columns=position), False))
    return tmp_path


@pytest.mark.parametrize(
    "options",
    [
        "--filter g=g.dat -o g.dat",
        "--filter g=g.dat:2 -o g.dat",
        "--band g=mag_g,filter=g.dat -o g.dat",
        "--method templates --set galaxies=seds.list -o seds.list",
        "--method templates --set galaxies=seds.list -o g.dat",
        "--method templates --set agn=. -o g.dat",
        "--config c.toml -o g.dat",
        "--config c.toml -o c.toml",
        "--calibrators g.dat -o g.dat",
        "--preset eazy -o zphot.translate",
        "-o FILTER.RES",
    ],
)
def test_a_model_replaces_none_of_its_inputs(here, options):
    for name in "g.dat", "seds.list", "zphot.translate", "FILTER.RES":
        Path(name).write_text("g.dat")
    Path("c.toml").write_text('filter.g = "g.dat"')
    assert "overwrite the input" in pzazz_cli("fit", "train.csv", *options.split(), status=2).stderr


def test_inspect_replaces_only_its_own_config(here):
    arguments = ("inspect", "train.csv", "--write-config", "r.toml")
    pzazz_cli(*arguments)
    pzazz_cli(*arguments, "--keep", "mag_u")
    edited = Path("r.toml").read_text() + "# mine\n"
    assert 'keep = ["ra", "dec", "mag_u"]' in edited
    Path("r.toml").write_text(edited)
    assert "has changed since" in pzazz_cli(*arguments, status=2).stderr
    assert Path("r.toml").read_text() == edited


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("run train.csv train.csv", "model.pzazz"),
        ("run train.csv train.csv", "validation.json"),
        ("compare train.csv --methods gpz", "report.html"),
        ("nz train.csv train.csv", "bins.csv"),
    ],
)
def test_a_folder_keeps_files_of_the_usual_names(here, command, name):
    Path(name).write_text("mine")
    assert "did not write" in pzazz_cli(*command.split(), "-o", ".", status=2).stderr
    assert Path(name).read_text() == "mine"


def test_a_folder_belongs_to_the_command_that_wrote_it(here):
    compare = ("compare", "train.csv", "--methods", "gpz", *QUICKLY, "-o", "out")
    pzazz_cli(*compare)
    pzazz_cli(*compare)
    before = contents(here)
    refused = pzazz_cli("run", "train.csv", "train.csv", "-o", "out", status=2)
    assert "report of another command" in refused.stderr
    assert contents(here) == before


def reported(page, *tables, ending="png"):
    items = [report.Table(name, "", [{"Value": page.stem}]) for name in tables]
    with ExitStack() as outputs:
        write_report(page, "Title", [report.Section("S", "", items)], ending, outputs)
    return sorted(path.name for path in page.parent.glob("figures/[!.]*.tex"))


def test_figures_follow_their_page(tmp_path):
    page, figures = tmp_path / "a.html", tmp_path / "figures"
    reported(page, "x", "y")
    assert reported(page, "y", "z") == ["s-y.tex", "s-z.tex"]
    assert reported(page, "y", ending=None) == []
    assert not figures.exists()

    reported(page, "x", "y")
    assert reported(tmp_path / "b.html", "x") == ["b-s-x.tex", "s-x.tex", "s-y.tex"]
    (figures / "s-y.tex").write_text("edited")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"s-y\.tex.*changed since"):
        reported(page, "y")
    assert contents(tmp_path) == before
    assert reported(page, "y", ending=None) == ["b-s-x.tex", "s-y.tex"]


@posix
def test_a_killed_runs_files_are_removed_and_a_live_ones_are_not(tmp_path):
    code = """
import os
from pzazz.io.tables.dispatch import table_writer
with table_writer("z.csv") as writer:
    writer.write({"id": [1]})
    os.kill(os.getpid(), 9)
"""
    assert python(code, cwd=tmp_path).returncode == -9
    assert list(tmp_path.iterdir())
    with replacing(tmp_path / "z.csv") as live:
        live.write_text("last")
        write_table(tmp_path / "z.csv", {"id": [2]})
    assert contents(tmp_path) == {tmp_path / "z.csv": b"last"}


@posix
@pytest.mark.parametrize(("names", "mode"), [(("z.fits", "p.hdf5"), 0o600), (("z", "p"), 0o700)])
def test_outputs_keep_their_mode(tmp_path, names, mode):
    paths = [tmp_path / name for name in names]
    for path in paths:
        path.touch(mode) if path.suffix else path.mkdir(mode)
    pzazz.predict(MODEL, SOURCES, *paths)
    assert len(read_columns(paths[0])["id"]) == len(read_columns(SOURCES)["id"])
    assert [path.stat().st_mode & 0o777 for path in paths] == [mode, mode]


# The process


@posix
def test_code_compiles_with_a_read_only_installation_and_home(tmp_path):
    # A file in the folder's place stops even the superuser.
    package = tmp_path / "pzazz"
    (package / "core/compute").mkdir(parents=True)
    for name in "__init__.py", "core/compute/caches.py":
        (package / name).write_bytes((Path(pzazz.__file__).parent / name).read_bytes())
    for folder in package, package / "core/compute":
        (folder / "__pycache__").touch()
    (package / "loop.py").write_text("import numba\n@numba.njit(cache=True)\ndef one(): return 1")
    settings = {"HOME": os.devnull, "TMPDIR": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    done = python("import numba, pzazz.loop; print(pzazz.loop.one())", cwd=tmp_path, env=settings)
    assert (done.stdout, done.stderr) == ("1\n", "")
    (cache,) = tmp_path.glob("pzazz-cache-*")
    assert cache.stat().st_mode & 0o777 == 0o700
    assert list(cache.rglob("*.nbc"))


@posix
def test_a_cache_that_others_could_write_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    usual = cache_folder.__wrapped__()
    usual.chmod(0o777)
    other = cache_folder.__wrapped__()
    assert (other != usual, other.stat().st_mode & 0o777) == (True, 0o700)


def test_blas_gets_its_threads_back_when_the_last_job_ends():
    def blas():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def second():
        with using_threads(1):
            started.set()
            first_ended.wait(60)
            return blas()

    started, first_ended = Event(), Event()
    with ThreadPoolExecutor(1) as pool:  # the thread that sets a limit owns it while it lives
        limits = pool.submit(threadpool_limits, 2).result()
    with ThreadPoolExecutor(1) as pool:
        with using_threads(1):
            job = pool.submit(second)
            started.wait(60)
        first_ended.set()
        found = job.result(), blas()
    with limits:
        assert found == ({1}, {2})


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's malloc is tuned")
def test_a_worker_hands_back_freed_memory_again_after_a_job():
    code = """
import ctypes, pickle, pzazz
from pzazz.core.compute.cluster import _work

libc = ctypes.CDLL(None)
libc.malloc.restype = libc.sbrk.restype = ctypes.c_void_p

def kept(_=None):
    block = libc.malloc(2**24)
    libc.free(ctypes.c_void_p(block))
    return block < libc.sbrk(0) - 2**23

before = kept()
during = _work(pickle.dumps(kept), pickle.dumps(0), 1, "cpu", pzazz.__version__)
print(before, during, kept())
"""
    done = python(code, env=os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"})
    assert (done.stdout, done.stderr) == ("False True False\n", "")
