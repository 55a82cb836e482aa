"""Redshifts for an LSDB catalogue, or for the partitions of any Dask frame."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pzazz.core.compute.chunks import PREDICT_ROWS
from pzazz.core.errors import require
from pzazz.io.atomic import PathLike
from pzazz.io.tables.dispatch import existing_file
from pzazz.workflows.model import PhotoZ, load


def predict(
    catalog: Any,
    model: PhotoZ | PathLike,
    *,
    pdfs: bool = False,
    check_units: bool = True,
    threads: int = 1,
    **options: Any,
) -> Any:
    """An LSDB catalogue with the columns of `predict_partition`, still to be computed.

    The units are checked at once, on its first rows, so that no odd patch of sky can stop a long job.
    """
    model = existing_file(model) if isinstance(model, str | os.PathLike) else model
    if check_units:
        predict_partition(catalog.head(PREDICT_ROWS), model, **options)
    return catalog.map_partitions(
        predict_partition, model, pdfs=pdfs, check_units=False, threads=threads, **options
    )


def predict_partition(
    frame: pd.DataFrame,
    model: PhotoZ | PathLike,
    *,
    pdfs: bool = False,
    check_units: bool = True,
    threads: int = 1,
    **options: Any,
) -> pd.DataFrame:
    """A copy of `frame` with the model's estimates as further columns, whose types do not depend on the rows.

    `pdfs` adds `pdf`, the density in each bin of `model.grid.edges`. `options` are those of `PhotoZ.predict`.
    """
    if isinstance(model, str | os.PathLike):
        path = existing_file(model)
        model = _loaded(path, path.stat().st_mtime_ns)
    require(
        isinstance(model, PhotoZ),
        f"a {type(model).__name__} is no model. Give one from pzazz.fit, or its path.",
    )
    found = model.predict(
        _readable(frame, model), check_units=check_units, threads=threads, **options
    )
    copied = found.source.keys() - {
        "n_bands"
    }  # the frame has these, ids among them, in its own types
    added = {
        name: pa.array(own, from_pandas=True)
        for name, own in found.estimates.items()
        if name not in copied
    }
    if pdfs:
        added["pdf"] = pa.FixedSizeListArray.from_arrays(found.density.ravel(), model.grid.bins)
    renamed = {name: f"input_{name}" for name in frame.columns if name in added}
    clashes = ", ".join(name for name in renamed.values() if name in frame.columns)
    require(
        not clashes,
        f"the columns {clashes} are left from an earlier prediction. Drop them or rename them.",
    )
    columns = {name: pd.arrays.ArrowExtensionArray(own) for name, own in added.items()}
    return frame.rename(columns=renamed).assign(**columns)


@lru_cache(maxsize=2)
def _loaded(path: Path, changed: int) -> PhotoZ:
    """Once a process, and again if the file has changed."""
    return load(path)


def _readable(frame: pd.DataFrame, model: PhotoZ) -> pd.DataFrame:
    """Without rows, a column of lists does not show the elements, such as mag[2], that a model may read."""
    if len(frame):
        return frame
    wanted = (column for band in model.layout.reading.bands for column in band.columns)
    return frame.assign(
        **{name: np.empty(0) for name in wanted if name.rpartition("[")[0] in frame.columns}
    )
