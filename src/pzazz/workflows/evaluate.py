"""Scoring any code's estimates against a catalogue of true redshifts."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog, is_redshift
from pzazz.core.errors import InputError, require, unknown
from pzazz.core.pdfs import PDFs
from pzazz.core.stellar import classed_as_star
from pzazz.core.stored import Array
from pzazz.io.atomic import PathLike
from pzazz.io.catalogs.reading import Reading
from pzazz.io.catalogs.source import CatalogSource, open_catalog
from pzazz.io.qp import read_qp_and_faults
from pzazz.io.tables.base import Columns, reading_errors, to_floats
from pzazz.io.tables.dispatch import open_table, read_columns
from pzazz.metrics import Outcomes
from pzazz.metrics.outcomes import is_estimate
from pzazz.workflows.training_file import star_condition

log = logging.getLogger("pzazz")

_JOINS = ("auto", "id", "position")


def evaluate(
    estimates: Any,
    truth: Any,
    pdfs: PathLike | PDFs | None = None,
    *,
    join: str = "auto",
    stars: str | None = None,
    **reading: Any,
) -> Outcomes:
    """The outcomes of the estimates whose sources have a true redshift; give them to `pzazz.score`.

    Stars are left out. Training sources are left out too or, if they are the majority, scored by
    their held-out `z_phot_oof`, without PDFs or intervals.

    Parameters
    ----------
    estimates
        A table with the column `z_phot`, or `PDFs`.
    truth
        A catalogue with the true redshifts.
    pdfs
        A qp file or `PDFs`, of the same rows as `estimates`.
    join
        "id", "position" or "auto": by id if both tables have one, and otherwise by position.
    stars
        What marks a star in `truth`, such as ``type==6``. By default STAR in a class column.
    **reading
        The reading options of `pzazz.fit`, for `truth`.
    """
    if join not in _JOINS:
        raise unknown("join", str(join), _JOINS)
    if isinstance(estimates, PDFs):
        estimates, pdfs = estimates.estimates, estimates if pdfs is None else pdfs
    name, columns = open_table(estimates).name, read_columns(estimates)
    columns = {key.lower(): column for key, column in columns.items()}
    require(
        "z_phot" in columns,
        f"{name}: there is no column z_phot. Give the estimates that `pzazz predict` wrote.",
    )
    source, true = read_truth(truth, Reading.from_options(**reading), stars)
    with reading_errors(name):
        z_phot = to_floats(columns["z_phot"], "z_phot")
    count = len(z_phot)

    have_ids = "id" in columns and source.reading.id
    numbered = equal_ids(columns.get("id", np.arange(count)), np.arange(count))
    if join == "position" or not have_ids:
        require(
            join != "id",
            f"{name} and {source.name} do not both have an id. Name the truth's with --id.",
        )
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
        if not equal_ids(columns["id"], true.id):
            check_exact(columns["id"], name)
            check_exact(true.id, source.name)
        rows = matching_rows(columns["id"], true.id, source.name)
        _check_repeats(columns["id"], z_phot, rows, true, name)
    z = np.append(true.z, np.nan)[rows]
    band = true.reference_band if true.bands and len(true) else None
    magnitude = None if band is None else np.append(true.with_bands([band]).magnitude, np.nan)[rows]

    edges = mass = None
    if pdfs is not None:
        edges, mass = _read_pdfs(pdfs, columns, is_redshift(z) & is_estimate(z_phot), name)
    if isinstance(pdfs, PDFs):
        marks = pdfs.diagnostics.keys() & {"in_training", "z_phot_oof"}
        columns = {key: pdfs.diagnostics[key] for key in marks} | columns
    if "in_training" in columns:
        z, held_out = _without_training(z, z_phot, columns, name)
        if held_out is not None:
            columns, edges, mass = {"z_phot": held_out}, None, None
    try:
        outcomes = Outcomes.from_arrays(z, columns, edges, mass, magnitude, band=band)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    require(
        len(outcomes), f"no source of {name} has a redshift in {source.name}. Check --id and --z."
    )
    return outcomes


def read_truth(
    truth: Any,
    reading: Reading,
    stars: str | None = None,
) -> tuple[CatalogSource, Catalog]:
    """A catalogue of true redshifts, opened and read. Its stars have NaN, as `fit` leaves them out.

    Parameters
    ----------
    truth
        A file, a table or a `Catalog`.
    reading
        Which columns mean what.
    stars
        What marks a star. By default STAR in a class column.
    """
    starry = star_condition(truth, stars)
    if starry is not None:
        reading = replace(reading, columns=(*reading.columns, starry.column))
    source = open_catalog(truth, reading, need_bands=False)
    require(
        source.reading.z,
        f"{source.name}: no column is named z_spec. Name the true redshift with --z.",
    )
    true = source.read()
    classed = classed_as_star(true, starry, strict=stars is not None)
    if count := np.count_nonzero(classed & true.has_redshift):
        log.warning("%s: left out %s rows with the class of a star.", source.name, f"{count:,}")
    return source, replace(true, z=np.where(classed, np.nan, true.z))


def _read_pdfs(
    pdfs: PathLike | PDFs,
    columns: Columns,
    needed: Array,
    name: str,
) -> tuple[Array, Array]:
    """The edges, and the probability between them. No `needed` row may hold an invalid PDF."""
    if isinstance(pdfs, PDFs):
        edges, mass, ids = pdfs.grid.edges, pdfs.mass, pdfs.source.get("id")
        faulty = np.zeros(len(mass), bool)
    else:
        edges, mass, ids, faulty = read_qp_and_faults(pdfs)
    same_ids = ids is None or "id" not in columns or equal_ids(ids, columns["id"])
    require(
        len(mass) == len(needed) and same_ids,
        f"{pdfs}: these PDFs are not of the sources in {name}, in its order. Use one prediction's files.",
    )
    if (invalid := np.flatnonzero(faulty & needed)).size:
        raise InputError(
            f"{pdfs}: {len(invalid):,} sources with an estimate have an invalid PDF, the first in "
            f"row {invalid[0] + 1:,}: negative or infinite densities, or quantiles that fall or "
            "hold markers. Mend them, or write NaN for a missing PDF."
        )
    return edges, mass


def _without_training(
    z: Array,
    z_phot: Array,
    columns: Columns,
    name: str,
) -> tuple[Array, Array | None]:
    """The true redshifts that are a fair test, and held-out estimates if those are to be scored."""
    with reading_errors(name):
        seen = to_floats(columns["in_training"], "in_training") > 0
        out_of_fold = to_floats(columns.get("z_phot_oof", np.full(len(z), np.nan)), "z_phot_oof")
    seen &= is_redshift(z)
    if not seen.any():
        return z, None
    unseen = is_redshift(z) & ~seen
    held_out = seen & np.isfinite(out_of_fold)
    # Only point estimates are held out, and every score must be of the same sources.
    if held_out.sum() > unseen.sum():
        log.warning(
            "%s: %s training sources are scored by their held-out z_phot_oof, and %s without one "
            "are left out. PDFs and intervals are not scored, since theirs are not held out.",
            name,
            f"{held_out.sum():,}",
            f"{(seen & ~held_out).sum():,}",
        )
        return np.where(unseen | held_out, z, np.nan), np.where(seen, out_of_fold, z_phot)
    require(
        unseen.any(),
        f"{name}: every source with a redshift is a training source, and none has a held-out "
        "z_phot_oof. Score other sources, or read the validation scores of `pzazz run`.",
    )
    log.warning("%s: left out %s training sources, as no fair test.", name, f"{seen.sum():,}")
    return np.where(unseen, z, np.nan), None


def _check_repeats(ids: Array, z_phot: Array, rows: Array, true: Catalog, name: str) -> None:
    """Refuse an id whose rows have different estimates, unless any pairing scores the same."""
    matched = rows >= 0
    ids, z_phot, rows = np.asarray(ids)[matched], z_phot[matched], rows[matched]
    _, first, source = np.unique(ids, return_index=True, return_inverse=True)
    if len(first) == len(ids):
        return

    def varies(values: Array) -> Array:
        same = np.isclose(values, values[first][source], rtol=1e-6, atol=0, equal_nan=True)
        return np.bincount(source, ~same) > 0

    one_true_row = np.bincount(source, rows != rows[first][source]) == 0
    doubtful = varies(z_phot) & (varies(true.z[rows]) | one_true_row)
    if doubtful.any():
        raise InputError(
            f"{name}: the id {ids[first[doubtful.argmax()]]} repeats, with different estimates, so "
            "rows cannot be matched. Long ids may have been rounded: save them as integers or "
            "text. Give --join position if the rows are in the same order."
        )


def check_exact(ids: Array, name: str) -> None:
    """Refuse `ids`, of the table called `name`, that have lost digits by being floats."""
    rounded = ids.dtype.kind == "f" and (np.spacing(np.abs(ids)) > 1).any()
    require(
        not rounded,
        f"{name}: its ids are floats, too long to be exact. Save them as integers or text.",
    )


def counted_alike(row_numbers: Array, true_ids: Array) -> bool:
    """Whether the truth's ids count from 0 too, and either set holds the other."""
    ours, theirs = _comparable(row_numbers, true_ids)
    return bool(
        np.isin(ours[:1], theirs).all()
        and (np.isin(ours, theirs).all() or np.isin(theirs, ours).all())
    )


def equal_ids(first: Array, second: Array) -> bool:
    return np.array_equal(*_comparable(first, second))


def _comparable(first: Array, second: Array) -> tuple[Array, Array]:
    """As text, unless both are numbers. NumPy would take signed with unsigned ones as floats."""
    kinds = {first.dtype.kind, second.dtype.kind}
    numbers = kinds <= set("iuf") and kinds != set("iu")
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
        raise InputError(
            f"{name}: the id {known[repeated[0]]} repeats, so rows cannot be matched. Keep one row an id."
        )
    rows = np.full(len(ids), -1)
    rows[found] = first[at]
    return rows
