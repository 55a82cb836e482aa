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
    """Add redshifts to an LSDB catalogue, lazily.

    Parameters
    ----------
    catalog : lsdb.Catalog
        Photometry, in the columns and units that the model was trained on.
    model : PhotoZ or path
        A fitted model, or its file, which each process then loads once.
    pdfs : bool, default False
        Add the column `pdf`: the density per unit redshift in each bin of ``model.grid.edges``.
    check_units : bool, default True
        Refuse photometry that is plainly in other units than the training set's.
        The first rows are checked at once, so that no odd patch of sky can stop a long job.
    threads : int, default 1
        CPU threads for each partition.
    **options
        Other keywords of `PhotoZ.predict`.

    Returns
    -------
    lsdb.Catalog
        The catalogue with the columns of `predict_partition`, still to be computed.

    Examples
    --------
    >>> import lsdb, pandas as pd, pzazz
    >>> from pzazz.integrations.lsdb import predict
    >>> from pzazz.simulation import as_columns
    >>> train, _ = pzazz.simulate(200, 10)
    >>> frame = pd.DataFrame(as_columns(train))
    >>> model = pzazz.fit(frame, method="gpz", basis=5)
    >>> frame = frame.assign(ra=150.0, dec=2.0)
    >>> catalog = lsdb.from_dataframe(frame, highest_order=0, margin_threshold=None)
    >>> len(predict(catalog, model).compute()["z_phot"])
    200
    """
    if isinstance(model, str | os.PathLike):
        model = existing_file(model)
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
    """Add redshifts to one data frame, such as a partition of a Dask frame.

    Parameters
    ----------
    frame : pandas.DataFrame
        Photometry, in the columns and units that the model was trained on.
    model : PhotoZ or path
        A fitted model, or its file, which each process then loads once.
    pdfs : bool, default False
        Add the column `pdf`: the density per unit redshift in each bin of ``model.grid.edges``.
    check_units : bool, default True
        Refuse photometry that is plainly in other units than the training set's.
    threads : int, default 1
        CPU threads for each partition.
    **options
        Other keywords of `PhotoZ.predict`.

    Returns
    -------
    pandas.DataFrame
        A copy of `frame` with the estimates as further columns, whose types do not depend on the
        rows. A column of the frame that has an estimate's name gains the prefix ``input_``.

    Examples
    --------
    >>> import pandas as pd, pzazz
    >>> from pzazz.integrations.lsdb import predict_partition
    >>> from pzazz.simulation import as_columns
    >>> train, _ = pzazz.simulate(200, 10)
    >>> frame = pd.DataFrame(as_columns(train))
    >>> model = pzazz.fit(frame, method="gpz", basis=5)
    >>> len(predict_partition(frame, model)["z_phot"])
    200
    """
    if isinstance(model, str | os.PathLike):
        path = existing_file(model)
        model = _load_cached(path, path.stat().st_mtime_ns)
    require(
        isinstance(model, PhotoZ),
        f"a {type(model).__name__} is no model. Give one from pzazz.fit, or its path.",
    )
    result = model.predict(
        _with_list_elements(frame, model), check_units=check_units, threads=threads, **options
    )
    # The frame already has these columns, ids among them, in its own types.
    copied = result.source.keys() - {"n_bands"}
    added = {
        name: pa.array(values, from_pandas=True)
        for name, values in result.estimates.items()
        if name not in copied
    }
    if pdfs:
        added["pdf"] = pa.FixedSizeListArray.from_arrays(result.density.ravel(), model.grid.bins)
    renamed = {name: f"input_{name}" for name in frame.columns if name in added}
    clashes = ", ".join(name for name in renamed.values() if name in frame.columns)
    require(
        not clashes,
        f"the columns {clashes} are left from an earlier prediction. Drop them or rename them.",
    )
    columns = {name: pd.arrays.ArrowExtensionArray(values) for name, values in added.items()}
    return frame.rename(columns=renamed).assign(**columns)


@lru_cache(maxsize=2)
def _load_cached(path: Path, modified_ns: int) -> PhotoZ:
    """Once a process, and again if the file has changed."""
    return load(path)


def _with_list_elements(frame: pd.DataFrame, model: PhotoZ) -> pd.DataFrame:
    """Give an empty frame the columns, such as mag[2], that its lists would have held."""
    if len(frame):
        return frame
    wanted = (column for band in model.layout.reading.bands for column in band.columns)
    return frame.assign(
        **{name: np.empty(0) for name in wanted if name.rpartition("[")[0] in frame.columns}
    )
