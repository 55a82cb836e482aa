"""The tables of Mountrichas et al. 2017, for any method: each a list of rows, ready for JSON."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pzazz.core.catalog import MAX_REDSHIFT, Catalog
from pzazz.core.errors import require
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array, walk
from pzazz.methods.base import Estimator, Model
from pzazz.methods.strategies.rules import BandPartition, Column
from pzazz.methods.strategies.split import Split, SplitFit, SplitModel
from pzazz.methods.tpz import TPZModel
from pzazz.methods.training_set import TrainingSet
from pzazz.methods.validation import HeldOut, validated_alike
from pzazz.metrics import OUTLIER, Outcomes, score
from pzazz.workflows.luminosity import AGN_LOG_LUMINOSITY

Rows = list[dict[str, Any]]
Estimates = Mapping[str, Array]


def zconf_cuts(outcomes: Outcomes) -> Rows:
    """What keeping only the sources above each zConf leaves."""
    assert outcomes.z_conf is not None
    kept = {float(cut): outcomes[outcomes.z_conf > cut] for cut in np.arange(10) / 10}
    return [
        {"z_conf_above": cut, "completeness": 100 * len(part) / len(outcomes), **_scores(part)}
        for cut, part in kept.items()
        if len(part)
    ]


def by_group(estimates: Estimates, z_spec: Array) -> Rows:
    """Counts, scores, median errors and zConf, and coverage, for all sources and each group (their Tables 1, 4, 5)."""
    groups = estimates.get("group")
    chosen = {} if groups is None else {str(name): groups == name for name in np.unique(groups)}
    chosen = {"all": np.ones(len(z_spec), bool)} | (chosen if len(chosen) > 1 else {})
    return [
        {
            "group": name,
            **_group_row({key: column[rows] for key, column in estimates.items()}, z_spec[rows]),
        }
        for name, rows in chosen.items()
    ]


def _group_row(estimates: Estimates, z_spec: Array) -> dict[str, Any]:
    error = estimates.get("z_err_mode", (estimates["z_hi68"] - estimates["z_lo68"]) / 2)
    row = {"sources": len(z_spec), **_scores(Outcomes.from_arrays(z_spec, estimates))}
    row |= {"median_error": _median(error), "median_z_conf": _median(estimates["z_conf"])}
    planes = [
        name for name in ("in_all_planes", "in_any_plane") if name in estimates and len(z_spec)
    ]
    return row | {name: 100 * float(estimates[name].mean()) for name in planes}


def by_band_set(model: Model, held: HeldOut, train: TrainingSet) -> Rows:
    """Each band set's model on every held-out source that has at least its bands (their Tables 2 and 3)."""
    partition = next(walk(model, BandPartition), None)
    if partition is None or not isinstance(model, SplitModel):
        return []
    if isinstance(held.crossed, SplitFit):
        found = dict(_out_of_fold_by_group(held.crossed, held, train))
    else:
        found = dict(_refitted_by_group(partition, held, train))
    return [
        {"group": name, "trained_on": size, **found[name]}
        for name, (_, size) in model.groups().items()
        if name in found
    ]


def _out_of_fold_by_group(
    crossed: SplitFit,
    held: HeldOut,
    train: TrainingSet,
) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, (members, fit) in crossed.groups.items():
        rows = np.flatnonzero(np.isin(members, held.rows))
        if len(rows):
            yield name, _group_row(fit.out_of_fold_pdfs(rows).estimates, train.z[members[rows]])


def _refitted_by_group(
    partition: BandPartition,
    held: HeldOut,
    train: TrainingSet,
) -> Iterator[tuple[str, dict[str, Any]]]:
    for k in range(len(partition.names)):
        hidden = ~np.isin(train.bands, partition.bands(train, k))
        parts = [
            (fold, train[rows][partition.having(train[rows], k)].hiding(hidden))
            for rows, fold in held.folds
        ]
        pdfs = PDFs.concatenate([fold.predict(part.without_redshifts()) for fold, part in parts])
        z, groups = np.concatenate([part.z for _, part in parts]), pdfs.diagnostics["group"]
        for name in np.unique(groups).tolist():
            rows = groups == name
            yield name, _group_row(pdfs[rows].estimates, z[rows])


def split_or_feature(
    estimator: Estimator, train: TrainingSet, target: Catalog | None, held: HeldOut
) -> Rows:
    """The method as it is, split by columns; with them as features; and without them. All on the same folds."""
    if not isinstance(estimator, Split):
        return []
    columns = tuple(rule.column for rule in estimator.by if isinstance(rule, Column))
    if not columns:
        return []
    others = tuple(rule for rule in estimator.by if not isinstance(rule, Column))
    plain = replace(estimator, by=others, per_group=None) if others else estimator.estimator
    extras = tuple(name for name in train.extras if name not in columns)
    ways = {"split": held.pdfs}
    for way, used in (("feature", extras + columns), ("ignored", extras)):
        ways[way] = validated_alike(plain, replace(train, extras=used), target, held)
    truth = train[held.rows]
    return [
        {"columns": ", ".join(columns), "used_as": way, **_scores(Outcomes.of(pdfs, truth))}
        for way, pdfs in ways.items()
    ]


def importances(model: Model) -> Rows:
    """Of each forest's attributes (their Figures 2 and 3)."""
    return [
        {"group": name, **row}
        for name, forest in _forests(model)
        if forest.importance
        for row in forest.importance.rows()
    ]


def out_of_bag(model: Model) -> Rows:
    return [
        {"group": name, **forest.out_of_bag_scores}
        for name, forest in _forests(model)
        if forest.out_of_bag_scores
    ]


def _forests(model: Model) -> Iterator[tuple[str, TPZModel]]:
    groups = (
        {name: inner for name, (inner, _) in model.groups().items()}
        if isinstance(model, SplitModel)
        else {"all": model}
    )
    for name, inner in groups.items():
        if len(forests := list(walk(inner, TPZModel))) == 1:
            yield name, forests[0]


def other_redshifts(column: Array, name: str) -> Array:
    """Another code's redshifts, with NaN for its failures (-1, -99, 99 and so on)."""
    require(
        column.dtype.kind in "iuf",
        f"the column {name!r} holds text, so it cannot be compared with redshifts.",
    )
    z = np.ma.filled(column.astype(float), np.nan)
    return np.where((z >= 0) & (z < MAX_REDSHIFT), z, np.nan)


def against_spectra(sample: str, name: str, z_phot: Array, other: Array, z_spec: Array) -> Rows:
    """Both codes' scores on the sources for which both have an answer."""
    both = np.isfinite(z_phot + other)
    outcomes = [
        (code, Outcomes.from_arrays(z_spec[both], {"z_phot": z[both]}))
        for code, z in (("pzazz", z_phot), (name, other))
    ]
    return [
        {"sample": sample, "code": code, **_scores(found)} for code, found in outcomes if len(found)
    ]


def agreement(name: str, z_phot: Array, other: Array) -> Rows:
    """How far two codes differ, with or without spectra (their Figure 13)."""
    both = np.isfinite(z_phot + other)
    if not both.any():
        return []
    d = (z_phot[both] - other[both]) / (1 + other[both])
    row = {
        "code": name,
        "sources": len(d),
        "nmad": 1.4826 * _median(np.abs(d)),
        "median_difference": _median(d),
    }
    return [
        row
        | {
            "pzazz_higher": 100 * float(np.mean(d > OUTLIER)),
            "pzazz_lower": 100 * float(np.mean(d < -OUTLIER)),
        }
    ]


def luminosities(estimates: Estimates) -> Rows:
    if "log_lx" not in estimates:
        return []
    known = np.isfinite(estimates["log_lx"])
    log_lx = estimates["log_lx"][known]
    return [
        {
            "sources": len(log_lx),
            "median_log_lx": _median(log_lx),
            "above_42": int(np.sum(log_lx > AGN_LOG_LUMINOSITY)),
            "expected_above_42": float(estimates["p_lx_above_42"][known].sum()),
        }
    ]


def _scores(outcomes: Outcomes) -> dict[str, float]:
    return {
        name: value
        for name, value in score(outcomes).items()
        if name in ("n", "nmad", "outliers", "nll")
    }


def _median(values: Array) -> float:
    return float(np.nanmedian(values)) if np.isfinite(values).any() else np.nan
