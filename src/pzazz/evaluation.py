"""Scoring any code's estimates against a catalogue of true redshifts."""

from typing import Any

import numpy as np

from pzazz.errors import InputError, require
from pzazz.io.catalogs import open_catalog
from pzazz.io.outputs import PathLike
from pzazz.io.qp import read_qp
from pzazz.io.reading import Reading
from pzazz.io.tables import open_table, read_columns
from pzazz.metrics import Outcomes
from pzazz.stored import Array


def evaluate(estimates: Any, truth: Any, pdfs: PathLike | None = None, **reading: Any) -> Outcomes:
    """The outcomes of the estimates whose sources have a redshift in `truth`; give them to `pzazz.score`.

    Rows are joined by id if both tables have one, and otherwise by position. `pdfs` is a qp file of the same rows.
    """
    name, columns = open_table(estimates).name, read_columns(estimates)
    columns = {key.lower(): column for key, column in columns.items()}
    require("z_phot" in columns, f"{name}: there is no column z_phot. Give the estimates that `pzazz predict` wrote.")
    source = open_catalog(truth, Reading.from_options(**reading), need_bands=False)
    require(source.reading.z, f"{source.name}: no column is named z_spec. Name the true redshift with --z.")
    true, count = source.read(), len(columns["z_phot"])

    if "id" in columns and source.reading.id:
        rows = _matching_rows(columns["id"], true.id, source.name)
    else:
        numbered = np.array_equal(columns.get("id", np.arange(count)), np.arange(count))
        require(
            count == len(true) and (numbered or not source.reading.id),
            f"{name} has {count:,} rows and {source.name} has {len(true):,}, and they share no id. Name it with --id.",
        )
        rows = np.arange(count)
    z = np.append(true.z, np.nan)[rows]
    band = true.reference_band if true.bands and len(true) else None
    magnitude = None if band is None else np.append(true.with_bands([band]).magnitude, np.nan)[rows]

    edges = mass = None
    if pdfs is not None:
        edges, mass, ids = read_qp(pdfs)
        same = len(mass) == count and (ids is None or "id" not in columns or _equal(ids, columns["id"]))
        require(same, f"{pdfs}: these PDFs are not of the sources in {name}, in its order. Use one prediction's files.")
    try:
        outcomes = Outcomes.from_arrays(z, columns, edges, mass, magnitude, band=band)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    require(len(outcomes), f"no source of {name} has a redshift in {source.name}. Check --id and --z.")
    return outcomes


def _equal(first: Array, second: Array) -> bool:
    return np.array_equal(*_comparable(first, second))


def _comparable(first: Array, second: Array) -> tuple[Array, Array]:
    """As text, unless both are numbers."""
    numbers = first.dtype.kind in "iuf" and second.dtype.kind in "iuf"
    return np.asarray(first, None if numbers else str), np.asarray(second, None if numbers else str)


def _matching_rows(ids: Array, true_ids: Array, name: str) -> Array:
    """The row of `true_ids` for each id, or -1."""
    ids, true_ids = _comparable(ids, true_ids)
    if np.array_equal(ids, true_ids):
        return np.arange(len(ids))
    known, first, counts = np.unique(true_ids, return_index=True, return_counts=True)
    found = np.isin(ids, known)
    at = np.searchsorted(known, ids[found])
    if (repeated := at[counts[at] > 1]).size:
        raise InputError(f"{name}: the id {known[repeated[0]]} repeats, so rows cannot be matched. Keep one row an id.")
    rows = np.full(len(ids), -1)
    rows[found] = first[at]
    return rows
