"""Bayesian cross-matching of catalogues by position."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from pzazz.core.compute.parallel import parallel_map, using_threads
from pzazz.core.errors import require
from pzazz.io.tables.dispatch import open_table
from pzazz.workflows.match.association import Association, Tuples, associate, probe_rows
from pzazz.workflows.match.checks import check_positions
from pzazz.workflows.match.footprint import SQUARE_DEGREE, Footprint, footprint
from pzazz.workflows.match.inputs import Input, Options, stem
from pzazz.workflows.match.matches import Matches
from pzazz.workflows.match.positions import scaled_offsets

log = logging.getLogger("pzazz")

_MEDIAN_OFFSET = np.sqrt(2 * np.log(2))  # in standard deviations


def match(
    *catalogs: Any,
    names: Sequence[str] | None = None,
    all_candidates: bool = False,
    min_probability: float = 0.68,
    partial: bool = False,
    shared: bool = False,
    **options: Any,
) -> Matches:
    """Find the counterparts of the first catalogue's sources in one to four others: files, or tables in memory.

    `names` are the prefixes of their columns. The other options are those of `pzazz match`; give one value for all
    catalogues, or a dict by name, as in `error={"xray": "RADEC_ERR", "optical": 0.1}`.
    """
    require(2 <= len(catalogs) <= 5, f"matching takes two to five catalogues, not {len(catalogs)}.")
    require(
        0 <= min_probability < 1, f"--min-probability lies from 0 to 1, not at {min_probability}."
    )
    require(
        not (partial and all_candidates),
        "--partial chooses among the rows that --all lists. Give one of them.",
    )
    names = list(names or map(stem, catalogs, range(len(catalogs))))
    require(
        len(set(filter(None, names))) == len(names) == len(catalogs),
        f"each catalogue needs a name of its own, and these are {', '.join(names)}. Give them, as in --names a,b.",
    )
    inputs = list(map(Input, names, map(open_table, catalogs), Options.for_each(names, options)))
    first, *others = inputs
    with using_threads():
        first.merge_repeats(first.positions[probe_rows(len(first.positions))])
        probes = first.positions[probe_rows(len(first.positions))]
        learning = any(one.options.magnitude for one in others)  # bright field sources are rare

        def survey(one: Input) -> Footprint:
            one.merge_repeats(probes)
            declared = first.declares_unit or one.declares_unit
            related = check_positions(
                probes, one.positions, (first.table.name, one.table.name), declared
            )
            found = footprint(
                probes, one.positions, one.area, one.options.moc, 40_000 if learning else 5000
            )
            if not related and found.covered.sum() > 100:
                log.warning(
                    "%s: its sources are hardly closer to those of %s than by chance. Check the errors.",
                    one.name,
                    first.name,
                )
            if len(found.field) < 30 and not (one.area or one.options.moc):
                log.warning("%s: too few sources to tell their density. Give --area.", one.name)
            return found

        footprints = list(parallel_map(survey, others))
        magnitudes = [(at, column) for at, one in enumerate(others) for column in one.magnitudes]
        found = associate(
            first.positions, [one.positions for one in others], footprints, magnitudes, not shared
        )
        best, displaced = (
            (one.pooled() if partial else one).best(min_probability)
            for one in (found.tuples, found.displaced)
        )
        summary = _summary(inputs, footprints, found, best, displaced)
        _warn(summary, found, best)
        return Matches.of(inputs, found.tuples if all_candidates else best, summary)


def _summary(
    inputs: Sequence[Input],
    footprints: Sequence[Footprint],
    found: Association,
    best: Tuples,
    displaced: Tuples,
) -> dict[str, Any]:
    catalogs = []
    for at, (one, area) in enumerate(zip(inputs[1:], footprints, strict=True)):
        own, other = best.rows[best.rows[:, at + 1] >= 0][:, [0, at + 1]].T
        offsets = np.hypot(*scaled_offsets(inputs[0].positions[own], one.positions[other]))
        catalogs.append(
            {
                "name": one.name,
                "sources": len(one.positions),
                "density": area.density * SQUARE_DEGREE,
                "covered": float(area.covered.mean()),
                "matched_fraction": float(found.fractions[at]),
                "matched": len(own),
                "scatter": float(np.median(offsets) / _MEDIAN_OFFSET) if len(own) else None,
            }
        )
    matched = best[best.counterparts > 0]
    covered = np.any([one.covered for one in footprints], 0).mean()
    without = max((1 - best.p_any).sum() - (1 - covered) * len(best.p_any), 0)
    return {
        "sources": len(best.p_any),
        "matched": len(matched.p_any),
        "expected_false": float((1 - matched.p_match).sum()),
        "expected_spurious": float((1 - matched.p_any).sum()),
        "displaced_rate": float((displaced.counterparts > 0).mean()),
        "displaced_spurious": float((displaced.counterparts > 0).mean() * without),
        "catalogs": catalogs,
    }


def _warn(summary: dict[str, Any], found: Association, best: Tuples) -> None:
    for one in summary["catalogs"]:
        if not one["matched"]:
            log.warning(
                "%s: nothing in it was matched. Check that the errors are in arcseconds, and the field the same.",
                one["name"],
            )
        if one["matched"] >= 30 and one["scatter"] > 1.25 + 2 / np.sqrt(one["matched"]):
            log.warning(
                "%s: the offsets are %.1f times what the errors predict, so matches are being lost. "
                "Check --error-kind, or give --systematic.",
                *(one["name"], one["scatter"]),
            )
    lost = np.count_nonzero((found.disputed > 0.99) & (best.counterparts == 0) & (best.p_any > 0.3))
    if lost:
        log.info(
            "%s sources are unmatched because they dispute a counterpart. If they are repeats, give --shared.",
            lost,
        )
    if found.cut:
        log.warning(
            "%s possible pairings among the later catalogues were left out where sources crowd. Put the catalogue with "
            "the largest errors first.",
            f"{found.cut:,}",
        )
