"""CPU seconds to read a simulated catalogue, beside the library alone.

Arguments: [ROWS] [FORMAT ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq
from astropy.table import Table
from common import show

import pzazz
from pzazz.core.compute.chunks import READ_ROWS
from pzazz.io.tables.dispatch import open_table, write_table


def from_hdf5(path):
    with h5py.File(path) as file:
        return {name: dataset[()] for name, dataset in file.items()}


def from_fits(path):
    """In the machine's byte order, as any arithmetic needs."""
    table = Table.read(path, mask_invalid=False)
    return {
        name: np.asarray(column, column.dtype.newbyteorder("=")) for name, column in table.items()
    }


LIBRARIES = {
    "parquet": lambda path: pq.ParquetFile(path).read(use_threads=False),
    "fits": from_fits,
    "hdf5": from_hdf5,
    "csv": lambda path: arrow_csv.read_csv(path, arrow_csv.ReadOptions(use_threads=False)),
    "txt": np.loadtxt,
}


def simulated(rows):
    rng = np.random.default_rng(0)
    columns = {"id": np.arange(rows), "z_spec": rng.uniform(0.01, 3, rows).round(5)}
    for band in "ugriz":
        columns[f"mag_{band}"] = rng.normal(23, 1, rows).round(5)
        columns[f"magerr_{band}"] = rng.uniform(0.01, 0.2, rows).round(5)
    return columns


def write(path, columns):
    if path.suffix != ".txt":
        return write_table(path, columns)
    write_table(commas := path.with_suffix(".csv"), columns)
    path.write_bytes(b"# " + commas.read_bytes().replace(b",", b" "))


def chunks(path):
    table = open_table(path)
    return table.chunks(table.names, READ_ROWS, table.names[1:], "id")


READERS = {
    "chunks": lambda path: sum(1 for _ in chunks(path)),
    "chunks, all kept": lambda path: list(chunks(path)),
    "Catalog": pzazz.read_catalog,
}


def cpu_seconds(read, path):
    """The best of three."""
    times = []
    for _ in range(3):
        start = time.process_time()
        read(path)
        times.append(time.process_time() - start)
    return min(times)


def main(rows=10**6, *formats):
    columns, results = simulated(int(rows)), []
    with tempfile.TemporaryDirectory() as folder:
        for name in formats or LIBRARIES:
            write(path := Path(folder) / f"catalogue.{name}", columns)
            alone = cpu_seconds(LIBRARIES[name], path)
            ratios = {
                f"{what} / library": cpu_seconds(read, path) / alone
                for what, read in READERS.items()
            }
            results.append({"format": name, "library (s)": alone, **ratios})
    show(results)


if __name__ == "__main__":
    main(*sys.argv[1:])
