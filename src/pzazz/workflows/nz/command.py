"""Redshift distributions in tomographic bins: from stacked PDFs, and from spectra reweighted to the target."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.cluster import running
from pzazz.core.duplicates import duplicate_groups
from pzazz.core.errors import InputError, require
from pzazz.core.flags import Flag
from pzazz.core.grid import Grid
from pzazz.core.stored import Array
from pzazz.io.atomic import PathLike, check_folder, check_outputs, replacing
from pzazz.io.catalogs.source import CatalogSource, open_catalog
from pzazz.io.tables.dispatch import write_table
from pzazz.methods.photometry.features import Features
from pzazz.methods.photometry.missing import FilledFeatures
from pzazz.methods.validation import cross_fitted, out_of_fold_redshifts
from pzazz.metrics import without_nan
from pzazz.workflows.fit import Training
from pzazz.workflows.inputs import input_files
from pzazz.workflows.model import PhotoZ
from pzazz.workflows.nz.reweighting import Cells, neighbour_weights
from pzazz.workflows.predict.partitions import predictions

OUTPUTS = ("nz.csv", "bins.csv", "nz.json")
MAX_BINS = 50
_DRAWS = 200
_MIN_SPECTRA = 10
_MAX_SPECTRA = 200_000
_BRIGHTNESS = 0.3  # what a magnitude of brightness counts for, beside one of colour


def nz(
    train: Any,
    target: Any,
    output: PathLike | None = None,
    *,
    bins: int | str | Sequence[float] = 5,
    threads: int | None = None,
    device: str | None = "auto",
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """Fit as `pzazz.fit` does, bin the target by z_phot, and estimate each bin's n(z); return what nz.json holds.

    `bins` is a number of bins of equal count, or their edges.
    """
    require(target is not None, "nz needs a target.")
    paths, bins = (
        {name: Path(output) / name for name in OUTPUTS if output is not None},
        _parsed(bins),
    )
    check_outputs(paths.values(), input_files([train, target], options))
    if paths:
        check_folder(paths.values(), paths["nz.json"], "bins")
    with running(threads, device, workers, scheduler):
        training = Training.of(train, target, score_target=False, **options)
        assert training.target_source is not None and training.raw_target is not None
        require(
            training.train.has_redshift.any(),
            "nz reweights spectra, and none were found. Name them with --z.",
        )
        model, rng = training.fit().model, training.rng("nz")
        sample_z = _binning_redshifts(model, training.raw_target, "z_phot")
        require(
            np.isfinite(sample_z).any(),
            f"{training.target_source.name}: no source has usable photometry.",
        )
        edges = (
            np.array(bins) if isinstance(bins, list) else _equal_counts(sample_z, bins, model.grid)
        )
        stacked, table = _stacked(model, training.target_source, edges)

        rows = np.sort(rng.permutation(len(training.train))[:_MAX_SPECTRA])
        spectra = training.train[rows]
        spectra_z = _unseen_binning_redshifts(training, model, rows)
        space = FilledFeatures.fit(
            Features(magnitudes="mean", colors="adjacent", extras=False), spectra, rng
        )
        scale = np.append(_BRIGHTNESS, np.ones(len(space.features.names) - 1))
        ours, theirs = (
            space(c)[:, : len(scale)] * scale
            for c in (spectra, model.layout.corrected(training.raw_target))
        )
        distributions = {}
        for k, row in enumerate(table):
            own, others = (_bin_of(z, edges) == k for z in (spectra_z, sample_z))
            found, reweighted = _reweighted(
                spectra[own], ours[own], theirs[others], model.grid, rng
            )
            row |= found
            for name, mass in ({"stacked": stacked[k]} | reweighted).items():
                distributions[f"{name}_{k + 1}"] = (
                    mass / max(mass.sum(), 1e-300) / np.diff(model.grid.edges)
                )

    curves = {"z_low": model.grid.edges[:-1], "z_high": model.grid.edges[1:], **distributions}
    result = without_nan(
        {"bins": table, "nz": {name: values.tolist() for name, values in curves.items()}}
    )
    with ExitStack() as outputs:
        if paths := {name: outputs.enter_context(replacing(path)) for name, path in paths.items()}:
            write_table(paths["nz.csv"], curves)
            write_table(
                paths["bins.csv"], {key: np.array([row[key] for row in table]) for key in table[0]}
            )
            paths["nz.json"].write_text(json.dumps(result, indent=1), encoding="utf-8")
    return result


def _parsed(bins: int | str | Sequence[float]) -> int | list[float]:
    try:
        numbers = np.array(bins.split(",") if isinstance(bins, str) else bins, float).ravel()
    except (ValueError, TypeError):
        raise InputError(
            f"cannot understand the bins {bins!r}. Give a number, or edges such as 0.2,0.6,1.2."
        ) from None
    if len(numbers) == 1:
        require(
            numbers[0] in range(1, MAX_BINS + 1), f"there may be 1 to {MAX_BINS} bins, not {bins}."
        )
        return int(numbers[0])
    require(
        1 < len(numbers) <= MAX_BINS + 1 and np.all(np.diff(numbers) > 0),
        f"give 2 to {MAX_BINS + 1} rising edges.",
    )
    return numbers.tolist()


def _usable(estimates: dict[str, Array], column: str) -> Array:
    return np.where(estimates["flags"] & Flag.STAR.value, np.nan, estimates[column])


def _binning_redshifts(model: PhotoZ, catalog: Catalog, column: str) -> Array:
    source = open_catalog(replace(catalog, keep=()))
    return np.concatenate(
        [_usable(pdfs.estimates, column) for _, pdfs in predictions(model, source)]
    )


def _unseen_binning_redshifts(training: Training, model: PhotoZ, rows: Array) -> Array:
    """Of some training rows. A fit that saw a spectrum would draw it toward its true bin."""
    estimator, train = training.estimator, training.train
    if estimator.cross_fits:
        return _binning_redshifts(model, train[rows], "z_phot_oof")
    usable = np.isfinite(_binning_redshifts(model, train[rows], "z_phot"))
    crossed, folds = cross_fitted(estimator, train, training.target, training.seed)
    return np.where(usable, out_of_fold_redshifts(crossed, folds, rows), np.nan)


def _equal_counts(z_phot: Array, bins: int, grid: Grid) -> Array:
    return np.concatenate(
        [[0], np.nanquantile(z_phot, np.arange(1, bins) / bins), [grid.zmax * (1 + 1e-9)]]
    )


def _bin_of(z_phot: Array, edges: Array) -> Array:
    """-1 or len(edges) - 1 outside the bins."""
    return np.searchsorted(edges, z_phot, side="right") - 1


def _stacked(
    model: PhotoZ, source: CatalogSource, edges: Array
) -> tuple[Array, list[dict[str, Any]]]:
    """Each bin's summed PDFs over the whole target, and the start of its row in the table."""
    count = len(edges) - 1
    stacked, sums = np.zeros((count, model.grid.bins)), np.zeros((count, 4))
    for _, pdfs in predictions(model, source):
        index, z = _bin_of(_usable(pdfs.estimates, "z_phot"), edges), pdfs.estimates["z_mean"]
        for k in range(count):
            rows = index == k
            stacked[k] += pdfs.mass[rows].sum(0)
            sums[k] += (
                rows.sum(),
                z[rows].sum(),
                z[rows] @ z[rows],
                np.count_nonzero(pdfs.flags[rows]),
            )
    table = []
    for k, (n, *totals) in enumerate(sums):
        mean, square, flagged = np.array(totals) / (n or np.nan)
        # A mean's bootstrap error needs no resampling.
        error = np.sqrt(max(square - mean**2, 0) / (n or np.nan))
        limits = {
            "bin": k + 1,
            "z_phot_low": edges[k],
            "z_phot_high": edges[k + 1],
            "sources": int(n),
        }
        table.append(
            limits | {"flagged_fraction": flagged, "stacked_mean": mean, "stacked_error": error}
        )
    return stacked, table


def _reweighted(
    spectra: Catalog, ours: Array, theirs: Array, grid: Grid, rng: np.random.Generator
) -> tuple[dict[str, Any], dict[str, Array]]:
    """One bin's means with their bootstrap errors, and its histograms, by both kinds of weight."""
    names = [
        f"{kind}_{what}"
        for kind in ("neighbours", "cells")
        for what in ("mean", "error", "effective_spectra")
    ]
    row = {
        "spectra": len(spectra),
        **dict.fromkeys(names, np.nan),
        "uncovered_fraction": 1.0 if len(theirs) and not len(spectra) else np.nan,
    }
    if min(len(spectra), len(theirs)) < _MIN_SPECTRA:
        return row, dict.fromkeys(("neighbours", "cells"), np.full(grid.bins, np.nan))
    cells, family = Cells.fit(ours, theirs, rng), duplicate_groups(spectra)
    near = neighbour_weights(ours, theirs, spectra.weight)
    groups, histograms = family.max() + 1, {}
    drawn = [
        np.bincount(rng.integers(groups, size=groups), minlength=groups)[family] * spectra.weight
        for _ in range(_DRAWS)
    ]
    for kind, weigh in (("neighbours", lambda counts: near * counts), ("cells", cells.weights)):
        weight, resampled = weigh(spectra.weight), [w for w in map(weigh, drawn) if w.any()]
        histograms[kind] = np.bincount(grid.index(spectra.z), weight, grid.bins)
        if weight.any():
            row[f"{kind}_mean"] = np.average(spectra.z, weights=weight)
            row[f"{kind}_error"] = (
                np.std([np.average(spectra.z, weights=w) for w in resampled])
                if groups > 1
                else np.nan
            )
            row[f"{kind}_effective_spectra"] = replace(spectra, weight=weight).effective_size
    return row | {"uncovered_fraction": cells.uncovered}, histograms
