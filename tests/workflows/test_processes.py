"""Long predictions on many cores: partitions that are read alone, in processes of their own."""

import os
import pickle
import signal
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import relation
from numpy.testing import assert_array_equal

import pzazz
from pzazz.core.compute.subprocesses import Processes
from pzazz.core.errors import InputError
from pzazz.io.catalogs.source import open_catalog
from pzazz.io.tables.dispatch import read_columns, write_table
from pzazz.simulation import as_columns
from pzazz.workflows.predict import partitions

ROWS = 40_000


@pytest.fixture(scope="module")
def columns():
    return {
        name: values
        for name, values in as_columns(
            relation(ROWS, columns=dict.fromkeys(("ra", "dec"), np.zeros(ROWS))), False
        ).items()
        if name != "id"
    }


@pytest.fixture(scope="module")
def model():
    return pzazz.fit(relation(300, 1), method="gpz", basis=8, iterations=20)


@pytest.fixture
def started(monkeypatch):
    """Makes any catalogue a long one, and lists the sizes of the pools that are started."""
    counts, spread = [], Processes.map
    monkeypatch.setattr(partitions, "_LONG_ROWS", 1000)
    monkeypatch.setattr(
        Processes, "map", lambda self, *job: counts.append(self.count) or spread(self, *job)
    )
    return counts


@pytest.mark.parametrize("name", ["t.parquet", "t.fits", "t.hdf5", "*.fits", "*.parquet"])
@pytest.mark.parametrize("rows", [7, 40, 100])
def test_a_partition_that_is_read_alone_is_the_same(columns, name, rows, tmp_path):
    cuts = [0, 0, 33, 40, 100, 100] if "*" in name else [0, 100]
    for k, (start, stop) in enumerate(pairwise(cuts)):
        path = tmp_path / name.replace("*", str(k))
        write_table(path, {key: values[start:stop] for key, values in columns.items()})
        if name == "t.parquet":
            pq.write_table(pq.read_table(path), path, row_group_size=30)
    parts = partitions.Partitions(open_catalog(tmp_path / name), rows)
    in_turn = [part.fingerprint for part in parts]
    parts = pickle.loads(pickle.dumps(parts))
    assert parts.source.files
    assert [parts[number].fingerprint for number in parts.numbers] == in_turn


@pytest.mark.parametrize(("target", "output"), [("t.parquet", "z"), ("t.csv", "z.fits")])
def test_many_threads_become_processes_and_change_nothing(
    model, columns, started, target, output, tmp_path
):
    write_table(tmp_path / target, columns)
    rows = 8192 if output == "z" else None
    pzazz.predict(model, tmp_path / target, tmp_path / "one.parquet", threads=2)
    assert started == []
    pzazz.predict(model, tmp_path / target, tmp_path / output, threads=3, partition_rows=rows)
    assert started == [3]
    found = read_columns(tmp_path / output)
    for name, column in read_columns(tmp_path / "one.parquet").items():
        assert_array_equal(found[name], column)


@pytest.mark.parametrize(("command", "file"), [("run", "validation.json"), ("nz", "bins.csv")])
def test_run_and_nz_are_spread_too(columns, started, command, file, tmp_path):
    write_table(tmp_path / "t.fits", {name: values[:20_000] for name, values in columns.items()})
    for threads in 1, 3:
        options = {"method": "gpz", "basis": 5, "iterations": 10, "threads": threads}
        getattr(pzazz, command)(
            relation(300, 1), tmp_path / "t.fits", tmp_path / str(threads), **options
        )
    assert started == [3]
    assert (tmp_path / "1" / file).read_bytes() == (tmp_path / "3" / file).read_bytes()


def test_processes_end_with_a_killed_command_and_leave_nothing(tmp_path):
    script = """
import os, signal
from pzazz.core.compute.subprocesses import Processes

for _ in Processes(2).map(lambda size: bytes(size), [10**7] * 20):
    os.kill(os.getpid(), signal.SIGKILL)
"""
    # The pipes close only once every process that holds them has ended.
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        timeout=120,
    )
    assert done.returncode == -signal.SIGKILL and not list(tmp_path.iterdir())


def test_errors_and_deaths_in_a_process_are_named():
    def refuse(item):
        raise InputError(f"no {item}")

    with pytest.raises(InputError, match="no 0"):
        list(Processes(1).map(refuse, np.arange(5)))
    with pytest.raises(InputError, match="fewer --threads"):
        list(Processes(1).map(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(5)))
