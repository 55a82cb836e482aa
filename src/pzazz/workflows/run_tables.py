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

_SIGMA_PER_MAD = 1.4826  # for a Gaussian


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
    """Counts, scores, median errors and zConf, and coverage (their Tables 1, 4 and 5).

    The first row is of all sources. If there are several groups, each has a row too.
    """
    members = {"all": np.ones(len(z_spec), bool)}
    names = np.unique(estimates.get("group", []))
    if len(names) > 1:
        members |= {str(name): estimates["group"] == name for name in names}
    table = []
    for name, rows in members.items():
        group = {key: column[rows] for key, column in estimates.items()}
        table.append({"group": name, **_group_row(group, z_spec[rows])})
    return table


def _group_row(estimates: Estimates, z_spec: Array) -> dict[str, Any]:
    error = estimates.get("z_err_mode", (estimates["z_hi68"] - estimates["z_lo68"]) / 2)
    row = {"sources": len(z_spec), **_scores(Outcomes.from_arrays(z_spec, estimates))}
    row |= {"median_error": _median(error), "median_z_conf": _median(estimates["z_conf"])}
    for name in "in_all_planes", "in_any_plane":
        if name in estimates and len(z_spec):
            row[name] = 100 * float(estimates[name].mean())
    return row


def by_band_set(model: Model, held: HeldOut, train: TrainingSet) -> Rows:
    """Each band set's model, on the held-out sources that have its bands (their Tables 2 and 3)."""
    partition = next(walk(model, BandPartition), None)
    if partition is None or not isinstance(model, SplitModel):
        return []
    if isinstance(held.crossed, SplitFit):
        scores = dict(_out_of_fold_by_group(held.crossed, held, train))
    else:
        scores = dict(_refitted_by_group(partition, held, train))
    return [
        {"group": name, "trained_on": size, **scores[name]}
        for name, (_, size) in model.groups().items()
        if name in scores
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
        other_bands = ~np.isin(train.bands, partition.bands(train, k))
        fold_pdfs, fold_z = [], []
        for rows, model in held.folds:
            fold = train[rows]
            sources = fold[partition.having(fold, k)].hiding(other_bands)
            fold_pdfs.append(model.predict(sources.without_redshifts()))
            fold_z.append(sources.z)
        pdfs = PDFs.concatenate(fold_pdfs)
        z = np.concatenate(fold_z)
        groups = pdfs.diagnostics["group"]
        for name in np.unique(groups).tolist():
            rows = groups == name
            yield name, _group_row(pdfs[rows].estimates, z[rows])


def split_or_feature(
    estimator: Estimator, train: TrainingSet, target: Catalog | None, held: HeldOut
) -> Rows:
    """Scores on the same folds, with columns used to split by, as features, and not at all."""
    if not isinstance(estimator, Split):
        return []
    columns = tuple(rule.column for rule in estimator.by if isinstance(rule, Column))
    if not columns:
        return []
    other_rules = tuple(rule for rule in estimator.by if not isinstance(rule, Column))
    unsplit = estimator.estimator
    if other_rules:
        unsplit = replace(estimator, by=other_rules, per_group=None)
    extras = tuple(name for name in train.extras if name not in columns)
    ways = {"split": held.pdfs}
    for way, used in (("feature", extras + columns), ("ignored", extras)):
        ways[way] = validated_alike(unsplit, replace(train, extras=used), target, held)
    truth = train[held.rows]
    return [
        {"columns": ", ".join(columns), "used_as": way, **_scores(Outcomes.of(pdfs, truth))}
        for way, pdfs in ways.items()
    ]


def importances(model: Model) -> Rows:
    """The importances of each forest's attributes (their Figures 2 and 3)."""
    return [
        {"group": name, **row}
        for name, forest in _forests(model)
        if forest.importance
        for row in forest.importance.rows()
    ]


def out_of_bag(model: Model) -> Rows:
    """Each forest's scores on its training sources, from the trees grown without them."""
    return [
        {"group": name, **forest.out_of_bag_scores}
        for name, forest in _forests(model)
        if forest.out_of_bag_scores
    ]


def _forests(model: Model) -> Iterator[tuple[str, TPZModel]]:
    """The forest of each group that has exactly one."""
    groups = {"all": model}
    if isinstance(model, SplitModel):
        groups = {name: inner for name, (inner, _) in model.groups().items()}
    for name, inner in groups.items():
        forests = list(walk(inner, TPZModel))
        if len(forests) == 1:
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
    table = []
    for code, z in ("pzazz", z_phot), (name, other):
        outcomes = Outcomes.from_arrays(z_spec[both], {"z_phot": z[both]})
        if len(outcomes):
            table.append({"sample": sample, "code": code, **_scores(outcomes)})
    return table


def agreement(name: str, z_phot: Array, other: Array) -> Rows:
    """How far two codes differ, with or without spectra (their Figure 13)."""
    both = np.isfinite(z_phot + other)
    if not both.any():
        return []
    difference = (z_phot[both] - other[both]) / (1 + other[both])
    row = {
        "code": name,
        "sources": len(difference),
        "nmad": _SIGMA_PER_MAD * _median(np.abs(difference)),
        "median_difference": _median(difference),
        "pzazz_higher": 100 * float(np.mean(difference > OUTLIER)),
        "pzazz_lower": 100 * float(np.mean(difference < -OUTLIER)),
    }
    return [row]


def luminosities(estimates: Estimates) -> Rows:
    """The median log L_X, and how many sources pass 10^42 erg/s: by their best z, and expected."""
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
