"""Prediction at scale: compact PDFs, partitions, resuming, and real Dask workers on loopback."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import qp
from astropy.table import Table
from distributed import Client, LocalCluster
from helpers import follow, page, pzazz_cli, relation
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import pzazz
from pzazz.core.compute.cluster import running
from pzazz.core.compute.parallel import map_fits, read_ahead, using_threads
from pzazz.core.errors import InputError
from pzazz.core.quantiles import LEVELS, to_quantiles
from pzazz.io.parts import PartFolder
from pzazz.io.qp import read_qp
from pzazz.io.tables.dispatch import read_columns, write_table
from pzazz.simulation import as_columns
from pzazz.workflows.predict.partitions import Partitions
from pzazz.workflows.predict.streaming import Tally

ROWS = 30_000


def table(rows, seed=0):
    return as_columns(
        relation(rows, seed, columns={"ra": np.zeros(rows), "dec": np.zeros(rows)}), False
    )


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A model, and a target without ids whose sixth source has no photometry."""
    folder = tmp_path_factory.mktemp("survey")
    write_table(folder / "train.parquet", table(400))
    pzazz.fit(folder / "train.parquet", method="gpz", basis=8, iterations=20).save(
        folder / "model.pzazz"
    )
    columns = table(ROWS, 1)
    for name in filter(lambda name: name.startswith("mag"), columns):
        columns[name][5] = np.nan
    write_table(
        folder / "target.parquet",
        {name: column for name, column in columns.items() if name != "id"},
    )
    return folder / "model.pzazz", folder / "target.parquet"


@pytest.fixture(scope="module")
def expected(files):
    return pzazz.load(files[0]).predict(files[1])


@pytest.fixture(scope="module")
def single(files):
    """The estimates that one process writes."""
    pzazz.predict(*files, path := files[1].with_name("single.parquet"), threads=1)
    return read_columns(path)


def assert_same(path, single, exactly=True):
    found = read_columns(path)
    assert list(found) == list(single)
    for name, column in single.items():
        assert_allclose(found[name], column, rtol=0, atol=0 if exactly else 1e-5, err_msg=name)


def modified(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("part-*")}


# Compact PDFs


@given(st.integers(0, 1000))
def test_quantiles_invert_the_cumulative_probability(seed):
    mass = np.random.default_rng(seed).dirichlet(np.full(40, 0.3), 3).astype(np.float32)
    edges = pzazz.Grid(0.03, 40).edges
    for row, z in zip(mass, to_quantiles(mass, edges), strict=True):
        assert np.interp(z, edges, np.append(0, row.cumsum())) == pytest.approx(LEVELS, abs=5e-5)


def test_the_quantile_form_is_small_and_qp_reads_it(files, expected, tmp_path):
    estimates, pdfs = tmp_path / "z.fits", tmp_path / "q.hdf5"
    pzazz_cli("predict", *files, "-o", estimates, "--pdfs", pdfs, "--pdf-form", "quant")
    assert pdfs.stat().st_size < 235 * ROWS
    ensemble = qp.read(str(pdfs))[:5]
    assert ensemble.metadata["pdf_name"][0] == b"quant"
    assert ensemble.ppf(0.84).ravel() == pytest.approx(expected.estimates["z_hi68"][:5], abs=1e-3)
    assert np.isnan(read_qp(pdfs)[1][:, 0]).nonzero()[0].tolist() == [5]
    compact, full = (
        pzazz.score(pzazz.evaluate(estimates, files[1], one)) for one in (pdfs, expected)
    )
    assert compact["nll"] == pytest.approx(full["nll"], abs=0.01)
    assert compact["pit_ks"] == pytest.approx(full["pit_ks"], abs=0.002)


@pytest.mark.parametrize("ending", ["parquet", "fits", "hdf5"])
@pytest.mark.parametrize(("form", "name"), [("hist", "pdf"), ("quant", "pdf_quantiles")])
def test_a_pdf_column(files, expected, tmp_path, ending, form, name):
    path = tmp_path / f"z.{ending}"
    pzazz.predict(
        *files,
        path,
        pdf_form=form,
        pdf_column=True,
        partition_rows=16_384 if form == "quant" else None,
    )
    if ending == "parquet":
        values, text = (
            np.stack(pd.read_parquet(path)[name]),
            pq.read_schema(path).field(name).metadata[b"description"],
        )
    elif ending == "fits":
        values, text = (
            np.array(Table.read(path, mask_invalid=False)[name]),
            path.read_bytes()[:20_000],
        )
    else:
        with h5py.File(path) as file:
            values, text = file[name][()], file[name].attrs["description"].encode()
    assert_array_equal(
        values,
        expected.density if form == "hist" else to_quantiles(expected.mass, expected.grid.edges),
    )
    assert form == "quant" or float(re.search(rb"step = ([\d.]+)", text)[1]) == expected.grid.step
    assert len(pzazz.evaluate(path, files[1])) == ROWS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "z.csv", "--pdf-column"], "a PDF column needs"),
        (["-o", "z.csv", "--pdf-form", "quant"], "needs --pdfs"),
        (["-o", "z", "--pdfs", "p.hdf5"], "both files or both folders"),
        (["-o", "z", "--pdfs", "z/p"], "side by side"),
        (["-o", "z", "--partition-rows", "0"], "must be positive"),
        (["-o", ""], "has no name"),
    ],
)
def test_refusals(files, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in pzazz_cli("predict", *files, *options, status=2).stderr
    assert not list(tmp_path.iterdir())


# Streaming


@pytest.mark.parametrize("ending", ["parquet", "fits", "hdf5", "csv"])
def test_memory_does_not_grow_with_the_catalogue(files, ending, tmp_path):
    peaks = []
    for rows in 70_000, 210_000:
        write_table(path := tmp_path / f"in.{ending}", table(rows))
        tracemalloc.start()
        pzazz.predict(
            files[0],
            path,
            tmp_path / f"z.{ending}",
            tmp_path / "q.hdf5",
            pdf_form="quant",
            threads=1,
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_reading_runs_ahead_on_another_thread():
    fetched = threading.Event()

    def items():
        yield threading.get_ident()
        fetched.set()
        raise InputError("damaged")

    with using_threads(2):
        stream = read_ahead(items())
        assert next(stream) != threading.get_ident() and fetched.wait(30)
        with pytest.raises(InputError, match="damaged"):
            next(stream)


# Partitions and resuming


@pytest.mark.parametrize("rows", [4096, 7001, 10**6])
def test_a_folder_holds_the_same_rows(files, expected, single, rows, tmp_path):
    tally = pzazz.predict(*files, tmp_path / "z", tmp_path / "p", partition_rows=rows)
    assert_same(tmp_path / "z", single, exactly=rows != 7001)
    assert len(pd.read_parquet(tmp_path / "z")) == tally.rows == ROWS
    mass = np.vstack([read_qp(path)[1] for path in sorted((tmp_path / "p").glob("*.hdf5"))])
    assert_allclose(mass, expected.mass, atol=1e-5)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p", "z"]


@pytest.mark.parametrize("output", ["z", "z.fits"])
def test_an_interrupted_job_resumes(files, expected, single, output, tmp_path, monkeypatch):
    added, add = [], PartFolder.add

    def failing(self, number, *rest):
        added.append(number)
        if len(added) == 4:
            raise KeyboardInterrupt
        add(self, number, *rest)

    monkeypatch.setattr(PartFolder, "add", failing)
    with pytest.raises(KeyboardInterrupt):
        pzazz.predict(*files, tmp_path / output, partition_rows=4096)
    assert [path.name for path in tmp_path.iterdir()] == [f"{output}.partial"]
    (tmp_path / f"{output}.partial" / "part-000001.parquet").write_bytes(b"cut")

    model = pzazz.load(files[0])
    other = replace(model, core=replace(model.core, log_noise=0.0))
    with pytest.raises(InputError, match="results from another model"):
        pzazz.predict(other, files[1], tmp_path / output, partition_rows=4096)
    with pytest.raises(InputError, match="results from another input"):
        pzazz.predict(model, relation(ROWS, 2), tmp_path / output, partition_rows=4096)
    tally = pzazz.predict(*files, tmp_path / output, partition_rows=4096)
    assert added[4:] == [1, 3, 4, 5, 6, 7]
    assert_same(tmp_path / output, single)
    assert (tally.rows, tally.flagged) == (ROWS, np.count_nonzero(expected.flags))
    assert [path.name for path in tmp_path.iterdir()] == [output]


def test_a_finished_folder_is_mended_and_no_other_is_touched(files, single, tmp_path):
    command = "predict", *files, "-o", tmp_path / "z", "--partition-rows", 8192
    pzazz_cli(*command)
    (tmp_path / "z" / "part-000002.parquet").unlink()
    before = modified(tmp_path / "z")
    assert "Kept 3 of 4" in pzazz_cli(*command).stderr
    assert before.items() < modified(tmp_path / "z").items()
    assert_same(tmp_path / "z", single)
    shorter = {name: column[:8192] for name, column in read_columns(files[1]).items()}
    with pytest.raises(InputError, match="another input"):
        pzazz.predict(files[0], shorter, tmp_path / "z", partition_rows=8192)
    assert "holds other files" in pzazz_cli("predict", *files, "-o", tmp_path, status=2).stderr


@pytest.mark.parametrize("form", ["hist", "quant"])
def test_a_folder_of_pdfs_is_scored_as_one_file(files, form, tmp_path):
    scores = []
    for z, p in ("z", "p"), ("z.parquet", "p.hdf5"):
        pzazz.predict(*files, tmp_path / z, tmp_path / p, pdf_form=form, partition_rows=8192)
        scores.append(pzazz.score(pzazz.evaluate(tmp_path / z, files[1], tmp_path / p))["nll"])
    assert scores[0] == scores[1]


def test_a_finished_folder_takes_no_more_rows_and_no_other_kind_of_part(files, tmp_path):
    z, p, target = tmp_path / "z", tmp_path / "p", relation(200)
    pzazz.predict(files[0], target[:100], z, p, partition_rows=100.0)
    before = modified(z)
    with pytest.raises(InputError, match="another input"):
        pzazz.predict(files[0], target, z, p, partition_rows=100)
    with pytest.raises(InputError, match="another kind of output"):
        pzazz.predict(files[0], target[:100], p, z, partition_rows=100)
    assert modified(z) == before


@pytest.mark.parametrize(
    ("output", "own", "message"),
    [
        ("z", "z/.keep", "other files"),
        ("z.fits", "z.fits.partial/.keep", "other files"),
        ("z", "z", "z: this is a file"),
    ],
)
def test_what_is_in_the_way_is_refused_before_any_work(files, output, own, message, tmp_path):
    (tmp_path / own).parent.mkdir(exist_ok=True)
    (tmp_path / own).touch()
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=message):
        pzazz.predict(*files, tmp_path / output, partition_rows=8192)
    assert sorted(tmp_path.rglob("*")) == before


def meanwhile(monkeypatch, number, action):
    """Act once, just before that partition is written."""
    add, actions = PartFolder.add, {number: action}

    def acting(self, number, *rest):
        actions.pop(number, lambda: None)()
        add(self, number, *rest)

    monkeypatch.setattr(PartFolder, "add", acting)


def test_joining_removes_only_its_own_files(files, tmp_path, monkeypatch):
    notes = tmp_path / "z.fits.partial" / "notes.txt"
    meanwhile(monkeypatch, 1, notes.touch)
    pzazz.predict(files[0], relation(200), tmp_path / "z.fits", partition_rows=100)
    assert list(notes.parent.iterdir()) == [notes]


def test_a_folder_that_loses_parts_midway_is_not_published(files, tmp_path, monkeypatch):
    meanwhile(monkeypatch, 1, lambda: shutil.rmtree(tmp_path / "z.partial"))
    with pytest.raises(InputError, match="removed or changed"):
        pzazz.predict(files[0], relation(200), tmp_path / "z", partition_rows=100)
    assert not (tmp_path / "z").exists()
    pzazz.predict(files[0], relation(200), tmp_path / "z", partition_rows=100)
    assert len(pd.read_parquet(tmp_path / "z")) == 200


def test_two_jobs_do_not_mix_in_one_folder(tmp_path):
    first, second = (PartFolder(tmp_path / "z", ".parquet", {"model": model}) for model in "ab")
    first.add(0, b"first", "", {})
    with pytest.raises(InputError, match="another model"):
        second.add(0, b"second", "", {})
    assert first.part(0).read_bytes() == b"first"


# Dask


def started(*arguments):
    command = [
        sys.executable,
        "-m",
        "dask",
        *map(str, arguments),
        "--host",
        "127.0.0.1",
        "--no-dashboard",
    ]
    threaded = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    return subprocess.Popen(
        [*command, "--dashboard-address", "127.0.0.1:0"], stderr=subprocess.DEVNULL, env=threaded
    )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The client of a scheduler process, and its three worker processes."""
    file = tmp_path_factory.mktemp("dask") / "scheduler.json"
    processes = [started("scheduler", "--port", 0, "--scheduler-file", file)]
    processes += [
        started("worker", "--scheduler-file", file, "--nthreads", 1, "--no-nanny") for _ in range(3)
    ]
    try:
        with Client(scheduler_file=str(file), set_as_default=False, timeout=120) as client:
            client.wait_for_workers(3, 120)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_worker_may_be_killed_midway(files, expected, single, cluster, tmp_path, monkeypatch):
    (client, workers), add, busy = cluster, Tally.add, []

    def killing(self, other):
        if self.rows >= 2000 and not busy:
            pids = client.run(os.getpid)
            busy.extend(
                pids[address] for address, keys in client.has_what().items() if len(keys) > 1
            )
            for pid in busy[:1]:
                os.kill(pid, signal.SIGKILL)
        add(self, other)

    monkeypatch.setattr(Tally, "add", killing)
    outputs = "-o", tmp_path / "z.fits", "--pdfs", tmp_path / "p.hdf5"
    pzazz_cli(
        "predict",
        *files,
        *outputs,
        "--scheduler",
        client.scheduler.address,
        "--partition-rows",
        1000,
    )
    assert [worker.pid for worker in workers if worker.poll() is not None] == busy[:1] != []
    assert_same(tmp_path / "z.fits", single, exactly=False)
    assert_allclose(read_qp(tmp_path / "p.hdf5")[1], expected.mass, atol=1e-5)


@pytest.mark.parametrize("rows", [0, 78])
def test_workers_take_a_few_rows_or_none(files, expected, cluster, rows, tmp_path):
    few = {name: column[:rows] for name, column in read_columns(files[1]).items()}
    pzazz.predict(
        files[0],
        few,
        tmp_path / "z.parquet",
        scheduler=cluster[0],
        pdf_column=True,
        pdf_form="quant",
    )
    found = pd.read_parquet(tmp_path / "z.parquet")
    assert list(found) == [*expected.estimates, "pdf_quantiles"] and found.id.tolist() == list(
        range(rows)
    )


def test_workers_that_see_the_files_read_and_write_their_own(
    files, single, cluster, tmp_path, monkeypatch
):
    def refuse(*_):
        raise AssertionError("the command did a worker's job")

    monkeypatch.setattr(Partitions, "__iter__", refuse)
    monkeypatch.setattr(PartFolder, "add", refuse)
    command = "predict", *files, "-o", tmp_path / "z", "--partition-rows", 8192
    command += "--scheduler", cluster[0].scheduler.address
    pzazz_cli(*command)
    (tmp_path / "z" / "part-000002.parquet").unlink()
    write_table(other := tmp_path / "other.parquet", table(ROWS, 2))
    assert "another input" in pzazz_cli(*command[:2], other, *command[3:], status=2).stderr
    assert len(modified(tmp_path / "z")) == 3
    assert "Kept 3 of 4" in pzazz_cli(*command).stderr
    assert_same(tmp_path / "z", single)


def test_workers_that_see_other_files_are_sent_their_rows(
    files, single, cluster, tmp_path, monkeypatch
):
    added = []
    monkeypatch.setattr(cluster[0], "run", lambda *_: {"worker": []})
    meanwhile(monkeypatch, 1, lambda: added.append("here"))
    pzazz.predict(*files, tmp_path / "z", scheduler=cluster[0], partition_rows=8192)
    assert added == ["here"]
    assert_same(tmp_path / "z", single)


def test_workers_predict_with_the_population_model(cluster, tmp_path):
    target = pzazz.simulate(0, 300)[1]
    model = pzazz.fit(None, target, filters="lsst", adapt=False)
    pzazz.predict(model, target, tmp_path / "z.parquet", scheduler=cluster[0], partition_rows=100)
    found = pd.read_parquet(tmp_path / "z.parquet")
    assert_allclose(found.z_mean, model.predict(target).estimates["z_mean"], atol=1e-4)


def test_fits_run_on_the_workers_and_their_errors_come_back(cluster):
    def refuse(item):
        raise InputError(f"no {item}")

    with running(scheduler=cluster[0]):
        assert os.getpid() not in set(map_fits(lambda _: os.getpid(), range(6)))
        with pytest.raises(InputError, match="no 0"):
            list(map_fits(refuse, range(3)))


@pytest.mark.parametrize(
    ("options", "jobs"),
    [
        ({"method": "gpz-all", "basis": 10, "draws": 4, "iterations": 5}, 8),
        ({"method": "gpz-divide", "basis": 10, "iterations": 5}, 2),
        ({"method": "network", "steps": 20, "search": False}, 5),
    ],
)
def test_spread_fits_equal_local_ones(files, cluster, options, jobs, tmp_path, monkeypatch):
    client, sent, train = cluster[0], [], relation(400)
    submit = client.submit
    monkeypatch.setattr(
        client, "submit", lambda *job, **rest: sent.append(rest.get("key")) or submit(*job, **rest)
    )
    for name, scheduler in ("here", None), ("there", client):
        pzazz.fit(train, train, scheduler=scheduler, **options).save(tmp_path / name)
    assert (tmp_path / "here").read_bytes() == (tmp_path / "there").read_bytes()
    assert len(list(filter(None, sent))) >= jobs


def test_run_starts_its_own_workers(files, tmp_path):
    command = [
        files[0].with_name("train.parquet"),
        files[1],
        "--method",
        "gpz",
        "--set",
        "basis=5",
        "--pdf-form",
        "quant",
    ]
    pzazz_cli("run", *command, "-o", tmp_path / "here")
    there = subprocess.run(
        [
            sys.executable,
            "-m",
            "pzazz",
            "run",
            *command,
            "-o",
            tmp_path / "there",
            "--workers",
            "2",
            "-q",
        ],
        capture_output=True,
    )
    assert (there.returncode, there.stderr) == (0, b"")
    for name in "redshifts.fits", "validation.json", "model.pzazz":
        assert (tmp_path / "here" / name).read_bytes() == (tmp_path / "there" / name).read_bytes()


def test_workers_are_started_or_joined_not_both(cluster):
    with pytest.raises(InputError, match="Give one"), running(workers=2, scheduler=cluster[0]):
        pass


def test_a_job_has_a_serial_blas_and_leaves_the_workers_as_they_were(cluster):
    def blas(_=None):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def widen():
        import scipy.linalg  # noqa: F401

        with ThreadPoolExecutor(1) as pool:  # the thread that sets a limit owns it while it lives
            pool.submit(threadpool_limits, 2)

    cluster[0].run(widen)
    with running(scheduler=cluster[0]):
        assert list(map_fits(blas, range(6))) == [{1}] * 6
    assert all(found == {2} for found in cluster[0].run(blas).values())


def test_ctrl_c_is_quiet_and_leaves_only_the_partitions(files, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    script = f"""
import os, signal, pzazz
from pzazz.io.parts import PartFolder

def interrupt(*_):
    os.killpg(0, signal.SIGINT)
    while True:
        signal.pause()

signal.signal(signal.SIGINT, signal.default_int_handler)
PartFolder.check_whole = interrupt
try:
    pzazz.predict(*{list(map(str, files))}, "z", workers=1)
except KeyboardInterrupt:
    print("stopped")
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        capture_output=True,
        start_new_session=True,
        timeout=300,
    )
    assert (done.stdout, done.stderr) == (b"stopped\n", b"")
    assert not list(scratch.iterdir()) and list(modified(tmp_path / "z.partial"))


def test_a_script_without_a_guard_is_told_so(files, tmp_path):
    (tmp_path / "job.py").write_text(
        f"import pzazz\npzazz.predict(*{list(map(str, files))}, 'z', workers=1)"
    )
    done = subprocess.run(
        [sys.executable, "job.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert re.match(r".*InputError: .*__main__", done.stderr.splitlines()[-1])


def test_a_lost_scheduler_is_named(files, tmp_path, monkeypatch):
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "processes": False,
        "protocol": "tcp",
    }
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as own:
        meanwhile(monkeypatch, 1, own.close)
        with pytest.raises(InputError, match="lost the Dask scheduler"):
            pzazz.predict(
                files[0],
                read_columns(files[1]),
                tmp_path / "z",
                scheduler=own.scheduler_address,
                partition_rows=1000,
            )


def test_workers_remarks_are_passed_on_once(cluster, tmp_path, caplog):
    train, target = (
        relation(300, columns={"kind": np.resize(kinds, 300)}) for kinds in (["a", "b"], ["a", "c"])
    )
    model = pzazz.fit(train, method="gpz", basis=3, iterations=2, split_by="kind")
    pzazz.predict(model, target, tmp_path / "z", scheduler=cluster[0], partition_rows=100)
    assert caplog.text.count("training never showed ('c')") == 1


def test_the_manuals_quantile_column_goes_into_qp(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pzazz.predict(*files, "redshifts", pdf_column=True, pdf_form="quant")
    assert follow(page("docs/scale.md").split("## Compact PDFs")[1].split("\n## ")[0]) == 1
