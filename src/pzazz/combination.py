"""Combining the results of several photo-z codes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pzazz.core.compute.chunks import spans
from pzazz.core.compute.parallel import parallel_map, using_threads
from pzazz.core.errors import InputError, require, unknown
from pzazz.core.flags import Flag
from pzazz.core.grid import MAX_BINS, MAX_STEP, Grid
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.io.atomic import PathLike
from pzazz.io.catalogs.reading import Reading
from pzazz.io.other_codes import Results, read_results
from pzazz.io.predictions import Outputs
from pzazz.methods.pooling import (
    Hierarchy,
    fallback_distribution,
    has_estimate,
    switch_to_templates,
)
from pzazz.metrics import Outcomes, score
from pzazz.workflows.evaluate import (
    check_exact,
    counted_alike,
    equal_ids,
    matching_rows,
    read_truth,
)

_log = logging.getLogger("pzazz")

_RULES, _JOINS = ("hierarchical", "switch"), ("auto", "id", "position")
_MIN_SPECTRA = 50
_BLOCK = 2048  # sources


@dataclass(frozen=True)
class Combination:
    pdfs: PDFs
    hierarchy: Hierarchy | None  # None for the switch
    scores: dict[
        str, dict[str, float]
    ]  # of each input and of the result, if there were true redshifts

    def write(self, estimates: PathLike, pdfs: PathLike | None = None) -> None:
        """Neither file appears unless both are complete."""
        outputs = Outputs(estimates, pdfs)
        with outputs.writer(self.pdfs.grid) as write:
            write(outputs.encode(self.pdfs))


def combine(
    *inputs: Any,
    rule: str = "hierarchical",
    truth: Any = None,
    paper_rule: bool = False,
    join: str = "auto",
    z: str | None = None,
    id: str | None = None,
) -> Combination:
    """One PDF for each source of the first input. Each input is `PDFs`, a table, or a name as `pzazz combine` takes.

    The redshifts in `truth`, column `z`, tune and score the combination. No input should have been trained on them.
    """
    for kind, value, known in (("rule", rule, _RULES), ("join", join, _JOINS)):
        if value not in known:
            raise unknown(kind, str(value), known)
    require(len(inputs) > 1, "a combination needs at least two inputs.")
    require(
        rule != "switch" or len(inputs) == 2,
        "--rule switch takes two inputs: the learnt one, then the templates.",
    )
    require(
        rule == "switch" or not paper_rule, "--paper-rule belongs to the switch. Add --rule switch."
    )
    require(
        truth is not None or z is None, "--z names a column of the true redshifts. Add --truth."
    )
    results = [read_results(source, id) for source in inputs]
    first, grid = results[0], _common_grid(results)
    ids = np.arange(first.rows) if first.id is None else first.id
    parts = [
        _aligned(found, _rows(first, found.id, found.rows, found.name, join), grid)
        for found in results
    ]

    complete = np.all([_present(part) for part in parts], 0)
    z_spec = np.full(first.rows, np.nan)
    if truth is not None:
        source, true = read_truth(truth, Reading.from_options(z=z, id=id))
        rows = _rows(first, true.id if source.reading.id else None, len(true), source.name, join)
        z_spec = np.append(np.where(true.has_redshift, true.z, np.nan), np.nan)[rows]
    judged = _held_out(parts, np.flatnonzero(complete & ~np.isnan(z_spec)))
    least = 0 if truth is None else _MIN_SPECTRA if rule == "hierarchical" else 1
    require(
        len(judged) >= least,
        f"{len(judged)} held-out sources have a true redshift and an estimate in every input; this needs {least}. "
        "Give more, or leave out --truth.",
    )

    if rule == "switch":
        hierarchy, combined = None, _switched(parts[0], parts[1], first, paper_rule)
        unseen = combined[judged]
    else:
        fallback = fallback_distribution([part.mass for part in parts])
        hierarchy, unseen = _tuned([part[judged] for part in parts], z_spec[judged], fallback)
        combined = _pooled(hierarchy, parts)
    scores = {}
    if len(judged):
        titles = [*(f"{k}: {found.name}" for k, found in enumerate(results, 1)), "Combined"]
        for title, pdfs in zip(titles, [*(part[judged] for part in parts), unseen], strict=True):
            scores[title] = score(
                Outcomes.from_arrays(z_spec[judged], pdfs.estimates, grid.edges, pdfs.mass)
            )
    combined = combined.flagged(Flag.NO_PHOTOMETRY, ~_present(combined))
    if (trained := _in_training(parts)).any():
        combined = combined.with_diagnostics(in_training=trained)
    return Combination(replace(combined, source={"id": ids}), hierarchy, scores)


def _common_grid(results: Sequence[Results]) -> Grid:
    """As fine as the finest input, and as long as the longest."""
    span = np.log1p(max(found.zmax for found in results))
    step = max(min(MAX_STEP, *(found.step for found in results)), span / MAX_BINS)
    return Grid(float(step), max(2, int(np.ceil(span / step - 1e-6))))


def _rows(first: Results, ids: Array | None, count: int, name: str, join: str) -> Array:
    """For each source of the first input, its row among `ids`, or -1."""
    if join == "position":
        require(
            count == first.rows,
            f"{name} has {count:,} rows and {first.name} has {first.rows:,}. Join them by id.",
        )
        return np.arange(count)
    if ids is None or first.id is None:
        raise InputError(
            f"{name}: it has no ids. Name them with --id, or give --join position if the rows are in order."
        )
    blank = np.ma.is_masked(ids) or (ids == "" if ids.dtype.kind == "U" else np.isnan(ids)).any()
    require(not blank, f"{name}: some ids are empty. Give each row one.")
    check_exact(ids, name)
    known, counts = np.unique(ids, return_counts=True)
    if (repeated := known[counts > 1]).size:
        raise InputError(
            f"{name}: the id {repeated[0]} repeats, so rows cannot be matched. Keep one row an id."
        )
    for ours, theirs in ((first.id, ids), (ids, first.id)) if join == "auto" else ():
        require(
            not (len(ours) and equal_ids(ours, np.arange(len(ours))))
            or counted_alike(ours, theirs),
            f"the ids of {first.name} and {name} differ, and those from 0 to {len(ours) - 1} may be mere row numbers. "
            "Give --join position if the rows are in the same order, or --join id if the ids are real.",
        )
    rows = matching_rows(first.id, ids, name)
    require(
        (rows >= 0).any() or not first.rows,
        f"{name}: it has no id in common with {first.name}. Check --id.",
    )
    return rows


def _aligned(results: Results, rows: Array, grid: Grid) -> PDFs:
    """These rows on the grid, with the input's columns as diagnostics. Row -1 is a missing estimate."""
    mass, matched = np.full((len(rows), grid.bins), np.nan, np.float32), np.flatnonzero(rows >= 0)

    def fill(block: slice) -> None:
        found = np.maximum(results.mass(rows[matched[block]], grid.edges), 0)
        with np.errstate(invalid="ignore"):
            mass[matched[block]] = found / found.sum(1, keepdims=True)

    with using_threads():
        list(parallel_map(fill, spans(len(matched), _BLOCK)))
    mass[np.isnan(mass).any(1)] = np.nan
    if missing := np.count_nonzero(np.isnan(mass[:, 0])):
        _log.warning(
            "%s has no estimate for %s of the %s sources.",
            results.name,
            f"{missing:,}",
            f"{len(rows):,}",
        )
    columns = {
        name: np.append(column, np.zeros(1, column.dtype))[rows]
        for name, column in results.columns.items()
    }
    if "z_phot" in columns:
        columns["z_phot"][np.isnan(mass[:, 0])] = np.nan
    return PDFs(grid, mass, columns.pop("flags", np.zeros(len(rows), np.int32)), columns)


def _present(pdfs: PDFs) -> Array:
    return has_estimate(pdfs.mass)


def _in_training(parts: Sequence[PDFs]) -> Array:
    """The sources that any input marks as its training set."""
    unmarked = np.zeros(len(parts[0]), bool)
    return np.logical_or.reduce([part.diagnostics.get("in_training", unmarked) for part in parts])


def _held_out(parts: Sequence[PDFs], rows: Array) -> Array:
    """Without the sources that an input marks as its training set."""
    kept = rows[~_in_training(parts)[rows]]
    if len(kept) < len(rows):
        _log.info(
            "%s true redshifts are left out, since an input was trained on them.",
            f"{len(rows) - len(kept):,}",
        )
    return kept


def _switched(learnt: PDFs, fitted: PDFs, first: Results, paper_rule: bool) -> PDFs:
    """Hatfield et al. 2020, section 5.1. If either input lacks a source, the other stands."""
    require(
        "extrapolative" in first.columns or ("flags" in first.columns and not paper_rule),
        f"{first.name}: it does not say where it extrapolates. Put first a table with the column extrapolative or "
        "GPz's three variances, or, without --paper-rule, pzazz's own results.",
    )
    if "extrapolative" not in first.columns:
        _log.info("%s has no GPz variances, so the coverage flag alone decides.", first.name)
    if paper_rule:
        return switch_to_templates(learnt, fitted, outside_coverage=False)
    return switch_to_templates(learnt, fitted, (learnt.flags & Flag.OUTSIDE_COVERAGE) > 0)


def _tuned(parts: Sequence[PDFs], z: Array, fallback: Array) -> tuple[Hierarchy, PDFs]:
    """The hierarchy that suits all these sources, and each half's PDFs from one tuned on the other half."""
    if not len(z):
        return Hierarchy(fallback), parts[0]
    grid, halves = parts[0].grid, np.random.default_rng(0).permutation(len(z)) % 2

    def tuned(rows: Array) -> Hierarchy:
        masses = [part.mass[rows] for part in parts]
        return Hierarchy.tuned(
            masses, np.diff(grid.edges), grid.index(z[rows]), np.ones(rows.sum()), fallback
        )

    mass = np.empty_like(parts[0].mass)
    for own in (halves == 0, halves == 1):
        mass[own] = _pooled(tuned(~own), [part[own] for part in parts]).mass
    return tuned(halves >= 0), PDFs.unflagged(grid, mass)


def _pooled(hierarchy: Hierarchy, parts: Sequence[PDFs]) -> PDFs:
    grid, counts = parts[0].grid, np.sum([_present(part) for part in parts], 0)
    mass = np.full_like(parts[0].mass, np.nan)

    def fill(rows: Array) -> None:
        # Fewer estimates share less: beta falls in step with their number, to 1 for one alone.
        fewer = replace(
            hierarchy,
            beta=1 + (hierarchy.beta - 1) * (counts[rows[0]].item() - 1) / (len(parts) - 1),
        )
        mass[rows] = fewer([part.mass[rows] for part in parts], np.diff(grid.edges))

    groups = filter(len, (np.flatnonzero(counts == count) for count in range(1, len(parts) + 1)))
    with using_threads():
        list(
            parallel_map(
                fill, (rows[block] for rows in groups for block in spans(len(rows), _BLOCK))
            )
        )
    return PDFs(
        grid, mass, np.bitwise_or.reduce([part.flags for part in parts]), {"n_estimates": counts}
    )
