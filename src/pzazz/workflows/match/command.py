"""Bayesian cross-matching of catalogues by position."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from pzazz.core.compute.parallel import parallel_map, using_threads
from pzazz.core.errors import require
from pzazz.io.tables.dispatch import open_table
from pzazz.workflows.match.association import Association, Tuples, associate, draw_probe_rows
from pzazz.workflows.match.checks import check_positions
from pzazz.workflows.match.footprint import FIELD_SAMPLE, SQUARE_DEGREE, Footprint, footprint
from pzazz.workflows.match.inputs import Input, Options, stem
from pzazz.workflows.match.matches import Matches
from pzazz.workflows.match.positions import Positions, scaled_offsets

log = logging.getLogger("pzazz")

_MEDIAN_OFFSET = np.sqrt(2 * np.log(2))  # of a circular Gaussian, in standard deviations
_MAGNITUDE_FIELD_SAMPLE = 40_000  # a magnitude prior needs bright field sources, which are rare

# Fewer sources than these are too few for a warning about chance or errors, or for a density.
_MIN_COVERED = 100
_MIN_MATCHED = 30
_MIN_FIELD_SOURCES = 30


def match(
    *catalogs: Any,
    names: Sequence[str] | None = None,
    all_candidates: bool = False,
    min_probability: float = 0.68,
    partial: bool = False,
    shared: bool = False,
    **options: Any,
) -> Matches:
    """Find the counterparts of the first catalogue's sources in one to four others.

    Give each option from `id` to `unit` one value for all catalogues, or a dict by name, as in
    ``error={"xray": "RADEC_ERR", "optical": 0.1}``.

    Parameters
    ----------
    *catalogs : path or table
        Two to five catalogues. Put the sparse one with the large errors first.
    names : list of str, optional
        Their names, which are the prefixes of their columns. By default a file has its stem, and
        tables in memory are cat1, cat2, and so on.
    all_candidates : bool, default False
        Give a row for every candidate, "no counterpart" included, and not one for each source.
    min_probability : float, default 0.68
        The probability above which a tuple is a match.
    partial : bool, default False
        Where a tuple is in doubt, keep those of its members that are not.
    shared : bool, default False
        Let several sources have one counterpart, as repeated detections do.
    **options
        How each catalogue is read: see below.

    Returns
    -------
    Matches
        The matched table, and a summary with the expected number of false matches.

    Other Parameters
    ----------------
    id, ra, dec : str, optional
        Columns, found by their usual names by default. Positions are in degrees, unless the
        file declares another unit.
    error : str or float, default "pos_err"
        Columns or numbers, in arcseconds: "RADIUS", "RA_ERROR,DEC_ERROR" or "MAJOR,MINOR,ANGLE",
        with the angle in degrees east of north.
    error_kind : {"sigma", "radial", "r68", "r90", "r95", "r99"}, default "sigma"
        The sigma on each axis, the two in quadrature, or the radius that holds that percentage.
    systematic : float, default 0
        A sigma to add in quadrature, in arcseconds.
    missing_error : float, optional
        The sigma in arcseconds of sources whose error is missing, zero or negative. By default
        they are refused.
    area : float, optional
        The catalogue's area in square degrees. By default its density is measured from the data.
    moc : path, optional
        Its footprint as a MOC in FITS, in place of `area`.
    magnitude : dict, optional
        Columns to learn a prior on, by the name of a catalogue after the first.
    keep : str or list of str, optional
        Patterns of the columns to copy, beside ids, positions and photometry. By default, all.
    preset, photometry, unit : str or list of str, optional
        How the catalogue's photometry is read, for `Matches.reading`.

    Examples
    --------
    >>> import pzazz
    >>> xray = {"ra": [150.0], "dec": [2.0]}
    >>> optical = {"id": [7, 8], "ra": [150.0, 150.01], "dec": [2.0002, 2.0]}
    >>> errors = {"xray": 1.0, "optical": 0.1}
    >>> matches = pzazz.match(xray, optical, names=["xray", "optical"], error=errors, area=0.001)
    >>> matches.columns["optical_id"].tolist(), matches.columns["sep_optical"].round(2).tolist()
    ([7], [0.72])
    """
    require(2 <= len(catalogs) <= 5, f"matching takes two to five catalogues, not {len(catalogs)}.")
    require(
        0 <= min_probability < 1, f"--min-probability lies from 0 to 1, not at {min_probability}."
    )
    require(
        not (partial and all_candidates),
        "--partial chooses among the rows that --all lists. Give one of them.",
    )
    if not names:
        names = [stem(source, place) for place, source in enumerate(catalogs)]
    require(
        all(names) and len(set(names)) == len(names) == len(catalogs),
        f"each catalogue needs a name of its own, and these are {', '.join(names)}. "
        "Give them, as in --names a,b.",
    )
    options_each = Options.for_each(names, options)
    inputs = list(map(Input, names, map(open_table, catalogs), options_each))
    with using_threads():
        association, footprints = _associate_inputs(inputs, exclusive=not shared)
        best = _choose(association.tuples, min_probability, partial)
        displaced = _choose(association.displaced, min_probability, partial)
        summary = _summarise(inputs, footprints, association, best, displaced)
        _warn(summary, association, best)
        return Matches.of(inputs, association.tuples if all_candidates else best, summary)


def _associate_inputs(
    inputs: Sequence[Input], exclusive: bool
) -> tuple[Association, list[Footprint]]:
    """Merge each catalogue's repeats, measure the footprints, and find all the candidates."""
    first, *others = inputs
    n_rows = len(first.positions)
    probe_rows = draw_probe_rows(n_rows)
    first.merge_repeats(first.positions[probe_rows])
    if len(first.positions) < n_rows:  # merging has renumbered the sources
        probe_rows = draw_probe_rows(len(first.positions))
    probes = first.positions[probe_rows]

    learns_magnitudes = any(other.options.magnitude for other in others)
    sample = _MAGNITUDE_FIELD_SAMPLE if learns_magnitudes else FIELD_SAMPLE
    footprints = list(parallel_map(lambda other: _survey(first, probes, other, sample), others))
    magnitudes = [(k, column) for k, other in enumerate(others) for column in other.magnitudes]
    positions = [other.positions for other in others]
    association = associate(
        first.positions, positions, probe_rows, footprints, magnitudes, exclusive
    )
    return association, footprints


def _survey(first: Input, probes: Positions, other: Input, sample: int) -> Footprint:
    """Merge another catalogue's repeats, check its positions, and measure its footprint."""
    other.merge_repeats(probes)
    names = (first.table.name, other.table.name)
    declared = first.declares_unit or other.declares_unit
    coincide = check_positions(probes, other.positions, names, declared)
    overlap = footprint(probes, other.positions, other.area, other.options.moc, sample)
    if not coincide and overlap.covered.sum() > _MIN_COVERED:
        log.warning(
            "%s: its sources are hardly closer to those of %s than by chance. Check the errors.",
            other.name,
            first.name,
        )
    if len(overlap.field) < _MIN_FIELD_SOURCES and not (other.area or other.options.moc):
        log.warning("%s: too few sources to tell their density. Give --area.", other.name)
    return overlap


def _choose(tuples: Tuples, min_probability: float, partial: bool) -> Tuples:
    """Choose one tuple for each source."""
    if partial:
        tuples = tuples.pooled()
    return tuples.best(min_probability)


def _summarise(
    inputs: Sequence[Input],
    footprints: Sequence[Footprint],
    association: Association,
    best: Tuples,
    displaced: Tuples,
) -> dict[str, Any]:
    """Build `Matches.summary`, from the tuples chosen for the real and the displaced sources."""
    first, *others = inputs
    catalogs = []
    for k, (other, overlap) in enumerate(zip(others, footprints, strict=True)):
        rows = best.rows[best.rows[:, k + 1] >= 0]
        scatter = None
        if len(rows):
            offsets = scaled_offsets(first.positions[rows[:, 0]], other.positions[rows[:, k + 1]])
            scatter = float(np.median(np.hypot(*offsets)) / _MEDIAN_OFFSET)
        catalogs.append(
            {
                "name": other.name,
                "sources": len(other.positions),
                "density": overlap.density * SQUARE_DEGREE,
                "covered": float(overlap.covered.mean()),
                "matched_fraction": float(association.fractions[k]),
                "matched": len(rows),
                "scatter": scatter,
            }
        )
    n_sources = len(best.p_any)
    matched = best[best.counterparts > 0]

    # A spurious match needs a source that has no counterpart, and lies in some footprint.
    covered_share = np.any([overlap.covered for overlap in footprints], 0).mean()
    without_counterpart = max((1 - best.p_any).sum() - (1 - covered_share) * n_sources, 0)
    displaced_rate = (displaced.counterparts > 0).mean()
    return {
        "sources": n_sources,
        "matched": len(matched.p_any),
        "expected_false": float((1 - matched.p_match).sum()),
        "expected_spurious": float((1 - matched.p_any).sum()),
        "displaced_rate": float(displaced_rate),
        "displaced_spurious": float(displaced_rate * without_counterpart),
        "catalogs": catalogs,
    }


def _warn(summary: dict[str, Any], association: Association, best: Tuples) -> None:
    """Say where matches were probably lost, and what to do about it."""
    for catalog in summary["catalogs"]:
        matched = catalog["matched"]
        if not matched:
            log.warning(
                "%s: nothing in it was matched. "
                "Check that the errors are in arcseconds, and the field the same.",
                catalog["name"],
            )
        # The errors may be 25% too small, beyond the noise in the median of so many offsets.
        if matched >= _MIN_MATCHED and catalog["scatter"] > 1.25 + 2 / np.sqrt(matched):
            log.warning(
                "%s: the offsets are %.1f times what the errors predict, so matches are being "
                "lost. Check --error-kind, or give --systematic.",
                catalog["name"],
                catalog["scatter"],
            )
    # Sources that would be sure of a counterpart alone, and that no rival has clearly beaten.
    in_dispute = (association.p_without_rivals > 0.99) & (best.p_any > 0.3)
    lost = np.count_nonzero(in_dispute & (best.counterparts == 0))
    if lost:
        log.info(
            "%s sources are unmatched because they dispute a counterpart. "
            "If they are repeats, give --shared.",
            lost,
        )
    if association.cut:
        log.warning(
            "%s possible pairings among the later catalogues were left out where sources crowd. "
            "Put the catalogue with the largest errors first.",
            f"{association.cut:,}",
        )
