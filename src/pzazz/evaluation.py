"""Scoring any code's estimates against a catalogue of true redshifts."""

from typing import Any

import numpy as np

from pzazz.errors import InputError, require, unknown
from pzazz.io.catalogs import open_catalog
from pzazz.io.outputs import PathLike
from pzazz.io.qp import read_qp
from pzazz.io.reading import Reading
from pzazz.io.tables import open_table, read_columns
from pzazz.metrics import Outcomes
from pzazz.pdfs import PDFs
from pzazz.stored import Array

_JOINS = ("auto", "id", "position")


def evaluate(
    estimates: Any, truth: Any, pdfs: PathLike | PDFs | None = None, *, join: str = "auto", **reading: Any
) -> Outcomes:
    """The outcomes of the estimates whose sources have a redshift in `truth`; give them to `pzazz.score`.

    `estimates` is a table or `PDFs`, and `pdfs` a qp file or `PDFs` of the same rows. `join` is "id", "position" or
    "auto": by id if both tables have one, and otherwise by position.
    """
    if join not in _JOINS:
        raise unknown("join", str(join), _JOINS)
    if isinstance(estimates, PDFs):
        estimates, pdfs = estimates.estimates, estimates if pdfs is None else pdfs
    name, columns = open_table(estimates).name, read_columns(estimates)
    columns = {key.lower(): column for key, column in columns.items()}
    require("z_phot" in columns, f"{name}: there is no column z_phot. Give the estimates that `pzazz predict` wrote.")
    source = open_catalog(truth, Reading.from_options(**reading), need_bands=False)
    require(source.reading.z, f"{source.name}: no column is named z_spec. Name the true redshift with --z.")
    true, count = source.read(), len(columns["z_phot"])

    have_ids = "id" in columns and source.reading.id
    numbered = equal_ids(columns.get("id", np.arange(count)), np.arange(count))
    if join == "position" or not have_ids:
        require(join != "id", f"{name} and {source.name} do not both have an id. Name the truth's with --id.")
        require(
            count == len(true),
            f"{name} has {count:,} rows and {source.name} has {len(true):,}, so they cannot be joined by position. "
            "Join them by id, and name the truth's with --id.",
        )
        rows = np.arange(count)
    else:
        require(
            join == "id" or not numbered or counted_alike(columns["id"], true.id),
            f"{name}: its ids, 0 to {count - 1}, may be mere row numbers, and those of {source.name} differ. "
            "Give --join position if the rows are in the same order, or --join id if the ids are real.",
        )
        rows = matching_rows(columns["id"], true.id, source.name)
    z = np.append(true.z, np.nan)[rows]
    band = true.reference_band if true.bands and len(true) else None
    magnitude = None if band is None else np.append(true.with_bands([band]).magnitude, np.nan)[rows]

    edges = mass = None
    if pdfs is not None:
        edges, mass, ids = (
            (pdfs.grid.edges, pdfs.mass, pdfs.source.get("id")) if isinstance(pdfs, PDFs) else read_qp(pdfs)
        )
        same = len(mass) == count and (ids is None or "id" not in columns or equal_ids(ids, columns["id"]))
        require(same, f"{pdfs}: these PDFs are not of the sources in {name}, in its order. Use one prediction's files.")
    try:
        outcomes = Outcomes.from_arrays(z, columns, edges, mass, magnitude, band=band)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    require(len(outcomes), f"no source of {name} has a redshift in {source.name}. Check --id and --z.")
    return outcomes


def counted_alike(row_numbers: Array, true_ids: Array) -> bool:
    """Whether the truth's ids count from 0 too, and either set holds the other."""
    ours, theirs = _comparable(row_numbers, true_ids)
    return bool(np.isin(ours[:1], theirs).all() and (np.isin(ours, theirs).all() or np.isin(theirs, ours).all()))


def equal_ids(first: Array, second: Array) -> bool:
    return np.array_equal(*_comparable(first, second))


def _comparable(first: Array, second: Array) -> tuple[Array, Array]:
    """As text, unless both are numbers."""
    numbers = first.dtype.kind in "iuf" and second.dtype.kind in "iuf"
    return np.asarray(first, None if numbers else str), np.asarray(second, None if numbers else str)


def matching_rows(ids: Array, true_ids: Array, name: str) -> Array:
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
