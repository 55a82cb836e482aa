"""The identifiers of sources, and joining two tables by them or by position."""

from typing import Any, NamedTuple

import numpy as np

from pzazz.core.compute.chunks import READ_ROWS, join_chunks
from pzazz.core.errors import InputError, require
from pzazz.core.stored import Array
from pzazz.io.tables.dispatch import open_table

# The usual names of an id column, in order of preference. The last is LePhare's.
ID_NAMES = ("id", "object_id", "objectid", "objid", "source_id", "ident")
JOINS = ("auto", "id", "position")


class JoinSide(NamedTuple):
    """One table of a join: its name for messages, its number of rows, and its ids if it has any."""

    name: str
    rows: int
    ids: Array | None


def read_ids(source: Any) -> Array:
    """The ids in a file or table, from the column with a usual name."""
    table = open_table(source)
    spelling = {name.lower(): name for name in table.names}
    column = next((spelling[name] for name in ID_NAMES if name in spelling), None)
    if column is None:
        raise InputError(f"{table.name}: it has no column of ids. Name one 'id'.")
    return join_chunks([chunk[column] for chunk in table.chunks([column], READ_ROWS, id=column)])


def join_rows(left: JoinSide, right: JoinSide, join: str, *, strict: bool) -> Array:
    """Find each source of one table in another.

    Parameters
    ----------
    left, right : JoinSide
        The two tables.
    join : str
        "id", "position" or "auto". "auto" joins by id, but refuses ids of `left` that may be mere
        row numbers. Without ids it joins by position.
    strict : bool
        Whether to join by position only when told to, and to refuse a `right` whose ids are
        empty, repeat, may be mere row numbers or match nothing. Otherwise an id of `right` may
        repeat if `left` lacks it, or if the two lists of ids are the same.

    Returns
    -------
    array of int
        For each row of `left`, its row in `right`, or -1.
    """
    if join == "position":
        return _rows_by_position(left, right)
    if left.ids is None or right.ids is None:
        if join == "auto" and not strict:
            return _rows_by_position(left, right)
        name = left.name if left.ids is None else right.name
        raise InputError(
            f"{name}: it has no ids. Name them with --id, or give --join position if the rows are "
            "in order."
        )

    if strict:
        _check_identifying(right.ids, right.name)
    if join == "auto":
        _check_not_row_numbers(left.ids, left.name, right.ids, right.name)
        if strict:
            _check_not_row_numbers(right.ids, right.name, left.ids, left.name)
    if equal_ids(left.ids, right.ids):
        return np.arange(left.rows)

    _check_exact(left.ids, left.name)
    _check_exact(right.ids, right.name)
    rows = _rows_by_id(left.ids, right.ids, right.name)
    if strict and left.rows:
        require(
            (rows >= 0).any(), f"{right.name}: it has no id in common with {left.name}. Check --id."
        )
    return rows


def equal_ids(first: Array, second: Array) -> bool:
    """Tell whether two columns hold the same ids in the same order, as numbers or as text."""
    return np.array_equal(*_comparable(first, second))


def _comparable(first: Array, second: Array) -> tuple[Array, Array]:
    """As text, unless both are numbers. NumPy would take signed with unsigned ones as floats."""
    kinds = {first.dtype.kind, second.dtype.kind}
    if kinds <= set("iuf") and kinds != set("iu"):
        return np.asarray(first), np.asarray(second)
    return np.asarray(first, str), np.asarray(second, str)


def _rows_by_position(left: JoinSide, right: JoinSide) -> Array:
    require(
        left.rows == right.rows,
        f"{left.name} has {left.rows:,} rows and {right.name} has {right.rows:,}, so they cannot "
        "be joined by position. Join them by id, and name its column with --id.",
    )
    return np.arange(left.rows)


def _rows_by_id(left_ids: Array, right_ids: Array, right_name: str) -> Array:
    left_ids, right_ids = _comparable(left_ids, right_ids)
    distinct, first_row, counts = np.unique(right_ids, return_index=True, return_counts=True)
    matched = np.isin(left_ids, distinct)
    at = np.searchsorted(distinct, left_ids[matched])
    _refuse_repeated(distinct[at[counts[at] > 1]], right_name)
    rows = np.full(len(left_ids), -1)
    rows[matched] = first_row[at]
    return rows


def _check_identifying(ids: Array, name: str) -> None:
    """Refuse ids unless each row has an exact one of its own."""
    empty = ids == "" if ids.dtype.kind == "U" else np.isnan(ids)
    if np.ma.is_masked(ids) or empty.any():
        raise InputError(f"{name}: some ids are empty. Give each row one.")
    _check_exact(ids, name)
    distinct, counts = np.unique(ids, return_counts=True)
    _refuse_repeated(distinct[counts > 1], name)


def _refuse_repeated(repeated: Array, name: str) -> None:
    if repeated.size:
        raise InputError(
            f"{name}: the id {repeated[0]} repeats, so rows cannot be matched. Keep one row an id."
        )


def _check_exact(ids: Array, name: str) -> None:
    """Refuse ids that have lost digits by being floats."""
    rounded = ids.dtype.kind == "f" and (np.spacing(np.abs(ids)) > 1).any()
    require(
        not rounded,
        f"{name}: its ids are floats, too long to be exact. Save them as integers or text.",
    )


def _check_not_row_numbers(ids: Array, name: str, other_ids: Array, other_name: str) -> None:
    """Refuse the ids 0, 1, 2, ... unless the others include 0 and either set holds the other."""
    if not equal_ids(ids, np.arange(len(ids))):
        return
    ids, other_ids = _comparable(ids, other_ids)
    has_zero = np.isin(ids[:1], other_ids).all()
    nested = np.isin(ids, other_ids).all() or np.isin(other_ids, ids).all()
    require(
        has_zero and nested,
        f"{name}: its ids, 0 to {len(ids) - 1}, may be mere row numbers, and those of {other_name} "
        "differ. Give --join position if the rows are in the same order, or --join id if the ids "
        "are real.",
    )
