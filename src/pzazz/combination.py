"""Combining the results of several photo-z codes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pzazz.core.compute.chunks import spans
from pzazz.core.compute.parallel import parallel_map, using_threads
from pzazz.core.errors import require, unknown
from pzazz.core.flags import Flag
from pzazz.core.grid import MAX_BINS, MAX_STEP, Grid
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.io.atomic import PathLike
from pzazz.io.catalogs.reading import Reading
from pzazz.io.ids import JOINS, JoinSide, join_rows
from pzazz.io.other_codes import Results, read_results
from pzazz.io.predictions import Outputs
from pzazz.methods.pooling import (
    Hierarchy,
    fallback_distribution,
    has_estimate,
    switch_to_templates,
)
from pzazz.metrics import Outcomes, score
from pzazz.workflows.evaluate import read_truth

_log = logging.getLogger("pzazz")

_RULES = ("hierarchical", "switch")
_MIN_SPECTRA = 50  # to tune the hierarchical rule
_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class Combination:
    """What `pzazz.combine` returns.

    Attributes
    ----------
    pdfs : PDFs
        The combined PDF of each source of the first input.
    hierarchy : Hierarchy or None
        The parameters of the hierarchical rule. None for the switch.
    scores : dict
        The scores of each input and of the result, by title. Empty without true redshifts.
    """

    pdfs: PDFs
    hierarchy: Hierarchy | None
    scores: dict[str, dict[str, float]]

    def write(self, estimates: PathLike, pdfs: PathLike | None = None) -> None:
        """Write the combination. Neither file appears unless both are complete.

        Parameters
        ----------
        estimates : path
            The table of estimates, in the format that its ending names.
        pdfs : path, optional
            A qp file for the PDFs, ending in .hdf5.
        """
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
    """Combine the results of several photo-z codes into one PDF for each source of the first.

    Parameters
    ----------
    *inputs : PDFs, table or str
        Two or more codes' results. A string is a name as `pzazz combine` takes it, such as a qp
        file, ``FILE:Z,LO,HI`` or ``FILE:Z,SIGMA``.
    rule : {"hierarchical", "switch"}, default "hierarchical"
        "hierarchical" pools all the inputs' PDFs. "switch" takes two inputs, and uses the second
        (templates) where the first (learnt) extrapolates or lies outside its training set.
    truth : path, table or Catalog, optional
        True redshifts, which tune and score the combination. No input should have been trained
        on them. The hierarchical rule needs at least 50.
    paper_rule : bool, default False
        Whether to switch on GPz's variances alone, as in Hatfield et al. 2020, section 5.1.
    join : {"auto", "id", "position"}, default "auto"
        How rows are paired. "auto" is by id, but refuses ids that may be mere row numbers.
    z : str, optional
        The column of `truth` that holds the redshift, if it has none of the usual names.
    id : str, optional
        The id column, if it has none of the usual names.

    Returns
    -------
    Combination
        The combined PDFs, the rule's parameters and, with `truth`, the scores.

    Examples
    --------
    >>> import pzazz
    >>> first = {"id": [11, 12], "value": [0.5, 1.0], "uncertainty": [0.05, 0.05]}
    >>> second = {"id": [12, 11], "value": [1.0, 0.5], "uncertainty": [0.1, 0.1]}
    >>> combined = pzazz.combine(first, second).pdfs
    >>> [round(float(z), 1) for z in combined.estimates["z_phot"]]
    [0.5, 1.0]
    """
    _check_options(len(inputs), rule, paper_rule, join)
    require(
        truth is not None or z is None, "--z names a column of the true redshifts. Add --truth."
    )
    results = [read_results(source, id) for source in inputs]
    grid = _common_grid(results)
    sides = [JoinSide(result.name, result.rows, result.id) for result in results]
    first = sides[0]
    members = [
        _on_grid(result, join_rows(first, side, join, strict=True), grid)
        for result, side in zip(results, sides, strict=True)
    ]

    if truth is None:
        z_spec = np.full(first.rows, np.nan)
    else:
        z_spec = _true_redshifts(truth, Reading.from_options(z=z, id=id), first, join)
    evaluation_rows = _evaluation_rows(members, z_spec)
    if truth is not None:
        needed = _MIN_SPECTRA if rule == "hierarchical" else 1
        require(
            len(evaluation_rows) >= needed,
            f"{len(evaluation_rows)} held-out sources have a true redshift and an estimate in "
            f"every input; this needs {needed}. Give more, or leave out --truth.",
        )
    evaluated = [member[evaluation_rows] for member in members]
    z_spec = z_spec[evaluation_rows]

    if rule == "switch":
        hierarchy = None
        combined = _switch(members[0], members[1], results[0], paper_rule)
        out_of_fold_pdfs = combined[evaluation_rows]
    else:
        fallback = fallback_distribution([member.mass for member in members])
        hierarchy, out_of_fold_pdfs = _tune_hierarchy(evaluated, z_spec, fallback)
        combined = _pool(hierarchy, members)

    scores = {}
    if len(evaluation_rows):
        for number, (result, pdfs) in enumerate(zip(results, evaluated, strict=True), 1):
            scores[f"{number}: {result.name}"] = _score(pdfs, z_spec)
        scores["Combined"] = _score(out_of_fold_pdfs, z_spec)

    combined = combined.flagged(Flag.NO_PHOTOMETRY, ~has_estimate(combined.mass))
    in_training = _in_training(members)
    if in_training.any():
        combined = combined.with_diagnostics(in_training=in_training)
    ids = np.arange(first.rows) if first.ids is None else first.ids
    return Combination(replace(combined, source={"id": ids}), hierarchy, scores)


def _check_options(inputs: int, rule: str, paper_rule: bool, join: str) -> None:
    if rule not in _RULES:
        raise unknown("rule", str(rule), _RULES)
    if join not in JOINS:
        raise unknown("join", str(join), JOINS)
    require(inputs > 1, "a combination needs at least two inputs.")
    if rule == "switch":
        require(inputs == 2, "--rule switch takes two inputs: the learnt one, then the templates.")
    else:
        require(not paper_rule, "--paper-rule belongs to the switch. Add --rule switch.")


def _common_grid(results: Sequence[Results]) -> Grid:
    """As fine as the finest input, and as long as the longest."""
    span = np.log1p(max(result.zmax for result in results))
    finest = min(MAX_STEP, *(result.step for result in results))
    step = max(finest, span / MAX_BINS)
    bins = int(np.ceil(span / step - 1e-6))  # a rounding error must not add a bin
    return Grid(float(step), max(2, bins))


def _true_redshifts(truth: Any, reading: Reading, first: JoinSide, join: str) -> Array:
    """The true redshift of each source of the first input, or NaN."""
    source, true = read_truth(truth, reading)
    side = JoinSide(source.name, len(true), true.id if source.reading.id else None)
    rows = join_rows(first, side, join, strict=True)
    z_spec = np.where(true.has_redshift, true.z, np.nan)
    return np.append(z_spec, np.nan)[rows]  # row -1 takes the NaN


def _on_grid(results: Results, rows: Array, grid: Grid) -> PDFs:
    """These rows' PDFs, with the input's columns as diagnostics. Row -1 is a missing estimate."""
    mass = np.full((len(rows), grid.bins), np.nan, np.float32)
    matched = np.flatnonzero(rows >= 0)

    def fill(block: slice) -> None:
        unscaled = np.maximum(results.mass(rows[matched[block]], grid.edges), 0)
        with np.errstate(invalid="ignore"):
            mass[matched[block]] = unscaled / unscaled.sum(1, keepdims=True)

    with using_threads():
        list(parallel_map(fill, spans(len(matched), _BLOCK_ROWS)))
    missing = np.isnan(mass).any(1)
    mass[missing] = np.nan
    if missing.any():
        _log.warning(
            "%s has no estimate for %s of the %s sources.",
            results.name,
            f"{missing.sum():,}",
            f"{len(rows):,}",
        )
    columns = {
        name: np.append(column, np.zeros(1, column.dtype))[rows]
        for name, column in results.columns.items()
    }
    if "z_phot" in columns:
        columns["z_phot"][missing] = np.nan
    flags = columns.pop("flags", np.zeros(len(rows), np.int32))
    return PDFs(grid, mass, flags, columns)


def _score(pdfs: PDFs, z_spec: Array) -> dict[str, float]:
    return score(Outcomes.from_arrays(z_spec, pdfs.estimates, pdfs.grid.edges, pdfs.mass))


def _in_training(members: Sequence[PDFs]) -> Array:
    """The sources that any input marks as its training set."""
    unmarked = np.zeros(len(members[0]), bool)
    return np.logical_or.reduce(
        [member.diagnostics.get("in_training", unmarked) for member in members]
    )


def _evaluation_rows(members: Sequence[PDFs], z_spec: Array) -> Array:
    """The rows with a true redshift and an estimate from every input, but in no training set."""
    complete = np.all([has_estimate(member.mass) for member in members], 0)
    rows = np.flatnonzero(complete & ~np.isnan(z_spec))
    held_out = rows[~_in_training(members)[rows]]
    if len(held_out) < len(rows):
        _log.info(
            "%s true redshifts are left out, since an input was trained on them.",
            f"{len(rows) - len(held_out):,}",
        )
    return held_out


def _switch(learnt: PDFs, templates: PDFs, first: Results, paper_rule: bool) -> PDFs:
    """Hatfield et al. 2020, section 5.1. If either input lacks a source, the other stands."""
    require(
        "extrapolative" in first.columns or ("flags" in first.columns and not paper_rule),
        f"{first.name}: it does not say where it extrapolates. Put first a table with the column "
        "extrapolative or GPz's three variances, or, without --paper-rule, pzazz's own results.",
    )
    if "extrapolative" not in first.columns:
        _log.info("%s has no GPz variances, so the coverage flag alone decides.", first.name)
    if paper_rule:
        return switch_to_templates(learnt, templates, outside_coverage=False)
    return switch_to_templates(learnt, templates, (learnt.flags & Flag.OUTSIDE_COVERAGE) > 0)


def _tune_hierarchy(members: Sequence[PDFs], z: Array, fallback: Array) -> tuple[Hierarchy, PDFs]:
    """The hierarchy tuned on all these sources, and each half's PDFs when tuned on the other."""
    if not len(z):
        return Hierarchy(fallback), members[0]
    grid = members[0].grid
    halves = np.random.default_rng(0).permutation(len(z)) % 2

    def tune(rows: Array) -> Hierarchy:
        masses = [member.mass[rows] for member in members]
        weight = np.ones(rows.sum())
        return Hierarchy.tuned(masses, np.diff(grid.edges), grid.index(z[rows]), weight, fallback)

    mass = np.empty_like(members[0].mass)
    for half in (halves == 0, halves == 1):
        mass[half] = _pool(tune(~half), [member[half] for member in members]).mass
    return tune(np.ones(len(z), bool)), PDFs.unflagged(grid, mass)


def _pool(hierarchy: Hierarchy, members: Sequence[PDFs]) -> PDFs:
    """Pool each source's PDFs.

    Fewer estimates share less, so a source with n of the N estimates is pooled with
    beta_n = 1 + (beta - 1) (n - 1) / (N - 1).
    """
    grid = members[0].grid
    counts = np.sum([has_estimate(member.mass) for member in members], 0)
    mass = np.full_like(members[0].mass, np.nan)

    def fill(rows: Array) -> None:
        count = counts[rows[0]].item()
        beta = 1 + (hierarchy.beta - 1) * (count - 1) / (len(members) - 1)
        masses = [member.mass[rows] for member in members]
        mass[rows] = replace(hierarchy, beta=beta)(masses, np.diff(grid.edges))

    blocks = []  # each of sources with the same number of estimates
    for count in range(1, len(members) + 1):
        rows = np.flatnonzero(counts == count)
        if len(rows):
            blocks += [rows[block] for block in spans(len(rows), _BLOCK_ROWS)]
    with using_threads():
        list(parallel_map(fill, blocks))
    flags = np.bitwise_or.reduce([member.flags for member in members])
    return PDFs(grid, mass, flags, {"n_estimates": counts})
