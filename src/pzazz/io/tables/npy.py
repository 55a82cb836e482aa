"""NumPy's files: a record array, or an archive with an array a column. Nothing is unpickled."""

from pathlib import Path

import numpy as np

from pzazz.core.errors import InputError, require
from pzazz.io.tables.compression import open_bytes, verify_rest
from pzazz.io.tables.memory import MemoryTable


def read(path: Path) -> MemoryTable:
    """Read a .npy or .npz file whole. Lone numbers in an archive are passed over."""
    try:
        with open_bytes(path) as file:
            stored = np.load(file, allow_pickle=False)
            arrays = {"": stored} if isinstance(stored, np.ndarray) else dict(stored)
            verify_rest(file)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise InputError(
            "it holds pickled objects, which can run code. "
            "Save it again with numbers and text alone, as after column.astype(str)."
        ) from error
    arrays = {name: array for name, array in arrays.items() if np.ndim(array)}
    records = [array for array in arrays.values() if array.dtype.names]
    if records:
        require(len(arrays) == 1, "it holds a table and other arrays. Save the table alone.")
        return MemoryTable(records[0], str(path))
    require(
        arrays.keys() - {"", "arr_0"},
        "its columns have no names. Save each by name, as in numpy.savez(FILE, mag_g=..., z=...).",
    )
    return MemoryTable(arrays, str(path))
