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
from pzazz.io.ids import JOINS, JoinSide, equal_ids, join_rows
from pzazz.io.qp import read_qp_and_faults
from pzazz.io.tables.base import Columns, reading_errors, to_floats
from pzazz.io.tables.dispatch import open_table, read_columns
from pzazz.metrics import Outcomes
from pzazz.metrics.outcomes import is_estimate
from pzazz.workflows.training_file import star_condition

log = logging.getLogger("pzazz")


def evaluate(
    estimates: Any,
    truth: Any,
    pdfs: PathLike | PDFs | None = None,
    *,
    join: str = "auto",
    stars: str | None = None,
    **reading: Any,
) -> Outcomes:
    """Pair any code's estimates with true redshifts, ready for `pzazz.score`.

    Sources without a true redshift and stars are left out. Training sources are left out too or, if
    they are the majority, scored by their held-out `z_phot_oof`, without PDFs or intervals.

    Parameters
    ----------
    estimates : path, table or PDFs
        The estimates. A table needs the column `z_phot`.
    truth : path, table or Catalog
        A catalogue with the true redshifts.
    pdfs : path or PDFs, optional
        A qp file or `PDFs`, of the same rows as `estimates`.
    join : {"auto", "id", "position"}, default "auto"
        How rows are paired. "auto" is by id if both tables have one, and otherwise by position.
    stars : str, optional
        What marks a star in `truth`, such as ``type==6``. By default STAR in a class column.
    **reading
        The reading options of `pzazz.fit`, for `truth`, such as ``z="z_true"``.

    Returns
    -------
    Outcomes
        The true redshift and the estimates of each source that can be scored.

    Examples
    --------
    >>> import pzazz
    >>> estimates = {"id": [11, 12, 13], "z_phot": [0.52, 0.98, 1.45]}
    >>> truth = {"id": [13, 11], "z_spec": [1.5, 0.5]}
    >>> len(pzazz.evaluate(estimates, truth))
    2
    """
    if join not in JOINS:
        raise unknown("join", str(join), JOINS)
    if isinstance(estimates, PDFs):
        if pdfs is None:
            pdfs = estimates
        estimates = estimates.estimates
    name = open_table(estimates).name
    columns = {key.lower(): column for key, column in read_columns(estimates).items()}
    require(
        "z_phot" in columns,
        f"{name}: there is no column z_phot. Give the estimates that `pzazz predict` wrote.",
    )
    source, true = read_truth(truth, Reading.from_options(**reading), stars)
    with reading_errors(name):
        z_phot = to_floats(columns["z_phot"], "z_phot")

    true_ids = true.id if source.reading.id else None
    rows = join_rows(
        JoinSide(name, len(z_phot), columns.get("id")),
        JoinSide(source.name, len(true), true_ids),
        join,
        strict=False,
    )
    if join != "position" and "id" in columns and true_ids is not None:
        _check_repeats(columns["id"], z_phot, rows, true, name)
    z = np.append(true.z, np.nan)[rows]  # row -1 takes the NaN
    band = magnitude = None
    if true.bands and len(true):
        band = true.reference_band
        magnitude = np.append(true.with_bands([band]).magnitude, np.nan)[rows]

    edges = mass = None
    if pdfs is not None:
        edges, mass = _read_pdfs(pdfs, columns, is_redshift(z) & is_estimate(z_phot), name)
    if isinstance(pdfs, PDFs):
        marks = pdfs.diagnostics.keys() & {"in_training", "z_phot_oof"}
        columns = {key: pdfs.diagnostics[key] for key in marks} | columns
    if "in_training" in columns:
        z, held_out = _without_training(z, z_phot, columns, name)
        if held_out is not None:
            columns = {"z_phot": held_out}
            edges = mass = None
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
    condition = star_condition(truth, stars)
    if condition is not None:
        reading = replace(reading, columns=(*reading.columns, condition.column))
    source = open_catalog(truth, reading, need_bands=False)
    require(
        source.reading.z,
        f"{source.name}: no column is named z_spec. Name the true redshift with --z.",
    )
    true = source.read()
    is_star = classed_as_star(true, condition, strict=stars is not None)
    count = np.count_nonzero(is_star & true.has_redshift)
    if count:
        log.warning("%s: left out %s rows with the class of a star.", source.name, f"{count:,}")
    return source, replace(true, z=np.where(is_star, np.nan, true.z))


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
        f"{pdfs}: these PDFs are not of the sources in {name}, in its order. "
        "Use one prediction's files.",
    )
    invalid = np.flatnonzero(faulty & needed)
    if invalid.size:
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
        in_training = to_floats(columns["in_training"], "in_training") > 0
        out_of_fold = to_floats(columns.get("z_phot_oof", np.full(len(z), np.nan)), "z_phot_oof")
    in_training &= is_redshift(z)
    if not in_training.any():
        return z, None
    is_new_source = is_redshift(z) & ~in_training
    held_out = in_training & np.isfinite(out_of_fold)
    # Only point estimates are held out, and every score must be of the same sources.
    if held_out.sum() > is_new_source.sum():
        log.warning(
            "%s: %s training sources are scored by their held-out z_phot_oof, and %s without one "
            "are left out. PDFs and intervals are not scored, since theirs are not held out.",
            name,
            f"{held_out.sum():,}",
            f"{(in_training & ~held_out).sum():,}",
        )
        return np.where(is_new_source | held_out, z, np.nan), np.where(
            in_training, out_of_fold, z_phot
        )
    require(
        is_new_source.any(),
        f"{name}: every source with a redshift is a training source, and none has a held-out "
        "z_phot_oof. Score other sources, or read the validation scores of `pzazz run`.",
    )
    log.warning(
        "%s: left out %s training sources, as no fair test.", name, f"{in_training.sum():,}"
    )
    return np.where(is_new_source, z, np.nan), None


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
    ambiguous = varies(z_phot) & (varies(true.z[rows]) | one_true_row)
    if ambiguous.any():
        raise InputError(
            f"{name}: the id {ids[first[ambiguous.argmax()]]} repeats, with different estimates, "
            "so "
            "rows cannot be matched. Long ids may have been rounded: save them as integers or "
            "text. Give --join position if the rows are in the same order."
        )
