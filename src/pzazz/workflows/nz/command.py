"""Redshift distributions in tomographic bins: from stacked PDFs, and from reweighted spectra."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.duplicates import duplicate_groups
from pzazz.core.errors import InputError, option, require
from pzazz.core.flags import Flag
from pzazz.core.grid import Grid
from pzazz.core.stored import Array
from pzazz.io.atomic import PathLike, check_folder, check_outputs, replacing
from pzazz.io.catalogs.source import CatalogSource, open_catalog
from pzazz.io.tables.dispatch import write_table
from pzazz.methods.photometry.features import Features
from pzazz.methods.photometry.missing import FilledFeatures
from pzazz.methods.photometry.zero_points import ZeroPoints
from pzazz.methods.recipes import Method, Splits
from pzazz.methods.validation import cross_fitted, out_of_fold_redshifts
from pzazz.metrics import without_nan
from pzazz.workflows.inputs import fit_input_files
from pzazz.workflows.model import PhotoZ
from pzazz.workflows.nz.reweighting import Cells, neighbour_weights
from pzazz.workflows.options import (
    FIT_KEYWORDS,
    Bands,
    Filters,
    FitOptions,
    Resources,
    TableLike,
    Texts,
    Units,
    given_keywords,
)
from pzazz.workflows.predict.partitions import predictions
from pzazz.workflows.training import Training

Row = dict[str, Any]  # of bins.csv

OUTPUTS = ("nz.csv", "bins.csv", "nz.json")
MAX_BINS = 50
_BOOTSTRAP_DRAWS = 200
_MIN_SPECTRA = 10  # in a bin, and as many target sources, for it to be reweighted
_MAX_SPECTRA = 200_000
_BRIGHTNESS_SCALE = 0.3  # what a magnitude of brightness counts for, beside one of colour
_WEIGHTINGS = ("neighbours", "cells")


def nz(
    train: TableLike,
    target: TableLike,
    output: PathLike | None = None,
    *,
    bins: int | str | Sequence[float] = 5,
    method: Method = "auto",
    settings: Mapping[str, Any] | None = None,
    split_by: Splits = (),
    effort: str | None = None,
    contours: bool = False,
    zmax: float | None = None,
    seed: int = 0,
    z: str | None = None,
    id: str | None = None,
    bands: Bands = None,
    unit: Units = None,
    preset: Texts = None,
    photometry: Texts = None,
    fill: Bands = None,
    extinction: Texts = None,
    extras: Texts = None,
    weight: str | None = None,
    keep: Texts = None,
    group_by: str | None = None,
    where: Texts = None,
    stars: str | None = None,
    filters: Filters = None,
    target_z: str | None = None,
    target_id: str | None = None,
    target_bands: Bands = None,
    target_unit: Units = None,
    target_preset: Texts = None,
    target_photometry: Texts = None,
    target_fill: Bands = None,
    target_extinction: Texts = None,
    zero_points: ZeroPoints = None,
    calibrators: TableLike | None = None,
    allow_missing_bands: bool = False,
    check_units: bool = True,
    threads: int | None = None,
    device: str | None = "auto",
    workers: int | None = None,
    scheduler: Any = None,
    **method_settings: Any,
) -> dict[str, Any]:
    """Fit a model, bin the target by z_phot, and estimate each bin's redshift distribution.

    Each n(z) is found three ways: by stacking the PDFs, and by weighting the bin's spectra toward
    its target sources, through their nearest neighbours and through cells in colour.

    Parameters
    ----------
    train : path, table or Catalog
        Photometry and spectroscopic redshifts.
    target : path, table or Catalog
        The sources whose n(z) is wanted. Its redshifts are never read.
    output : path, optional
        A folder for nz.csv, bins.csv and nz.json.
    bins : int, str, or sequence of float, default 5
        A number of bins of equal count, or their edges in z_phot, as in "0.2,0.6,1.2".
    method, settings, split_by, effort, contours
        The method, as in `pzazz.fit`.
    z, id, bands, unit, preset, photometry, fill, extinction, extras, weight, keep, group_by, where
        How the catalogues are read, as in `pzazz.fit`.
    target_z, target_id, target_bands, target_unit : optional
        What differs for the target, as in `pzazz.fit`.
    target_preset, target_photometry, target_fill, target_extinction : optional
        Likewise.
    zmax, seed, stars, filters, zero_points, calibrators, allow_missing_bands, check_units
        As in `pzazz.fit`.
    threads, device, workers, scheduler
        Where the work runs, as in `pzazz.fit`.
    **method_settings
        Settings of the method, such as ``basis=100``.

    Returns
    -------
    dict
        What nz.json holds. "bins" has each bin's counts, and its mean redshifts with their
        errors. "nz" has the grid, and each n(z) as a density per unit redshift.

    Examples
    --------
    >>> import pzazz
    >>> train, target = pzazz.simulate(90, 40)
    >>> result = pzazz.nz(train, target, bins=2, method="gpz", basis=5)
    >>> [row["bin"] for row in result["bins"]]
    [1, 2]
    """
    options = FitOptions.from_keywords(given_keywords(locals(), FIT_KEYWORDS) | method_settings)
    require(target is not None, "nz needs a target.")
    count_or_edges = _parse_bins(bins)
    if output is not None:
        paths = [Path(output) / name for name in OUTPUTS]
        check_outputs(paths, fit_input_files([train, target], options))
        check_folder(paths, Path(output) / "nz.json", "bins")

    with Resources(threads, device, workers, scheduler).running():
        training = Training.of(train, target, options, score_target=False)
        require(
            training.train.has_redshift.any(),
            f"nz reweights spectra, and none were found. Name them with {option('z')}.",
        )
        table, curves = _estimate_distributions(training, training.fit().model, count_or_edges)

    listed = {name: values.tolist() for name, values in curves.items()}
    result = without_nan({"bins": table, "nz": listed})
    if output is not None:
        _write_outputs(Path(output), table, curves, result)
    return result


def _parse_bins(bins: int | str | Sequence[float]) -> int | list[float]:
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


def _estimate_distributions(
    training: Training, model: PhotoZ, bins: int | list[float]
) -> tuple[list[Row], dict[str, Array]]:
    """The rows of bins.csv, and the columns of nz.csv."""
    source, sample, grid = training.target_source, training.raw_target, model.grid
    assert source is not None and sample is not None
    target_z_phot = _predict_column(model, sample, "z_phot")
    require(np.isfinite(target_z_phot).any(), f"{source.name}: no source has usable photometry.")
    if isinstance(bins, list):
        edges = np.array(bins)
    else:
        edges = _equal_count_edges(target_z_phot, bins, grid)
    stacked, table = _stack_pdfs(model, source, edges)

    rng = training.rng("nz")
    rows = np.sort(rng.permutation(len(training.train))[:_MAX_SPECTRA])
    spectra = training.train[rows]
    spectra_bin = _find_bins(_out_of_fold_z_phot(training, model, rows), edges)
    target_bin = _find_bins(target_z_phot, edges)
    coordinates = _fit_coordinates(spectra, rng)
    spectra_x = coordinates(spectra)
    target_x = coordinates(model.layout.corrected(sample))

    curves = {"z_low": grid.edges[:-1], "z_high": grid.edges[1:]}
    for k, row in enumerate(table):
        in_bin = spectra_bin == k
        means, histograms = _reweight_bin(
            spectra[in_bin], spectra_x[in_bin], target_x[target_bin == k], grid, rng
        )
        row |= means
        for name, mass in ({"stacked": stacked[k]} | histograms).items():
            total = max(mass.sum(), 1e-300)  # an empty bin has a density of 0
            curves[f"{name}_{k + 1}"] = mass / total / np.diff(grid.edges)
    return table, curves


def _fit_coordinates(spectra: Catalog, rng: np.random.Generator) -> Callable[[Catalog], Array]:
    """The space in which sources are neighbours: mean magnitude, scaled down, and colours."""
    features = Features(magnitudes="mean", colors="adjacent", extras=False)
    filled = FilledFeatures.fit(features, spectra, rng)
    scale = np.append(_BRIGHTNESS_SCALE, np.ones(len(filled.features.names) - 1))
    return lambda catalog: filled(catalog)[:, : len(scale)] * scale


def _without_stars(estimates: dict[str, Array], column: str) -> Array:
    return np.where(estimates["flags"] & Flag.STAR.value, np.nan, estimates[column])


def _predict_column(model: PhotoZ, catalog: Catalog, column: str) -> Array:
    """One column of the estimates, with NaN for stars."""
    source = open_catalog(replace(catalog, keep=()))
    return np.concatenate(
        [_without_stars(pdfs.estimates, column) for _, pdfs in predictions(model, source)]
    )


def _out_of_fold_z_phot(training: Training, model: PhotoZ, rows: Array) -> Array:
    """Of some training rows. A fit that saw a spectrum would draw it toward its true bin."""
    estimator, train = training.estimator, training.train
    if estimator.cross_fits:
        return _predict_column(model, train[rows], "z_phot_oof")
    usable = np.isfinite(_predict_column(model, train[rows], "z_phot"))
    cross_fit, folds = cross_fitted(estimator, train, training.target, training.seed)
    return np.where(usable, out_of_fold_redshifts(cross_fit, folds, rows), np.nan)


def _equal_count_edges(z_phot: Array, bins: int, grid: Grid) -> Array:
    inner_edges = np.nanquantile(z_phot, np.arange(1, bins) / bins)
    past_grid = grid.zmax * (1 + 1e-9)  # so that the last bin holds z_phot = zmax
    return np.concatenate([[0], inner_edges, [past_grid]])


def _find_bins(z_phot: Array, edges: Array) -> Array:
    """Each source's bin: -1 below the first, and len(edges) - 1 above the last or for NaN."""
    return np.searchsorted(edges, z_phot, side="right") - 1


def _stack_pdfs(model: PhotoZ, source: CatalogSource, edges: Array) -> tuple[Array, list[Row]]:
    """Each bin's summed PDFs over the whole target, and the start of its row in the table."""
    bins = len(edges) - 1
    stacked = np.zeros((bins, model.grid.bins))
    sums = np.zeros((bins, 4))  # of 1, z_mean, z_mean^2 and flagged sources
    for _, pdfs in predictions(model, source):
        index = _find_bins(_without_stars(pdfs.estimates, "z_phot"), edges)
        for k in range(bins):
            rows = index == k
            z = pdfs.estimates["z_mean"][rows]
            stacked[k] += pdfs.mass[rows].sum(0)
            sums[k] += rows.sum(), z.sum(), z @ z, np.count_nonzero(pdfs.flags[rows])

    table = []
    for k, (count, *totals) in enumerate(sums):
        n = count if count else np.nan
        mean, mean_square, flagged = np.array(totals) / n
        variance = max(mean_square - mean**2, 0)
        table.append(
            {
                "bin": k + 1,
                "z_phot_low": edges[k],
                "z_phot_high": edges[k + 1],
                "sources": int(count),
                "flagged_fraction": flagged,
                "stacked_mean": mean,
                "stacked_error": np.sqrt(variance / n),  # what a bootstrap of the mean would give
            }
        )
    return stacked, table


def _reweight_bin(
    spectra: Catalog, spectra_x: Array, target_x: Array, grid: Grid, rng: np.random.Generator
) -> tuple[Row, dict[str, Array]]:
    """One bin's means with their bootstrap errors, and its histograms, by both weightings.

    `spectra_x` and `target_x` are the coordinates of its spectra and of its target sources.
    """
    row: Row = {"spectra": len(spectra)}
    for kind in _WEIGHTINGS:
        row |= {f"{kind}_{name}": np.nan for name in ("mean", "error", "effective_spectra")}
    if min(len(spectra), len(target_x)) < _MIN_SPECTRA:
        is_uncovered = len(target_x) > 0 and len(spectra) == 0
        row["uncovered_fraction"] = 1.0 if is_uncovered else np.nan
        return row, dict.fromkeys(_WEIGHTINGS, np.full(grid.bins, np.nan))

    cells = Cells.fit(spectra_x, target_x, rng)
    density_ratio = neighbour_weights(spectra_x, target_x, spectra.weight)
    weightings: dict[str, Callable[[Array], Array]] = {
        "neighbours": lambda counts: density_ratio * counts,
        "cells": cells.weights,
    }

    # Copies of one source are drawn together.
    group = duplicate_groups(spectra)
    groups = group.max() + 1
    draws = [
        np.bincount(rng.integers(groups, size=groups), minlength=groups)[group] * spectra.weight
        for _ in range(_BOOTSTRAP_DRAWS)
    ]

    histograms = {}
    for kind, weigh in weightings.items():
        weight = weigh(spectra.weight)
        histograms[kind] = np.bincount(grid.index(spectra.z), weight, grid.bins)
        if not weight.any():
            continue
        row[f"{kind}_mean"] = np.average(spectra.z, weights=weight)
        row[f"{kind}_effective_spectra"] = replace(spectra, weight=weight).effective_size
        if groups > 1:
            means = [np.average(spectra.z, weights=w) for w in map(weigh, draws) if w.any()]
            row[f"{kind}_error"] = np.std(means)
    row["uncovered_fraction"] = cells.uncovered
    return row, histograms


def _write_outputs(
    folder: Path, table: list[Row], curves: dict[str, Array], result: dict[str, Any]
) -> None:
    with (
        replacing(folder / "nz.csv") as nz_path,
        replacing(folder / "bins.csv") as bins_path,
        replacing(folder / "nz.json") as json_path,
    ):
        write_table(nz_path, curves)
        write_table(bins_path, {key: np.array([row[key] for row in table]) for key in table[0]})
        json_path.write_text(json.dumps(result, indent=1), encoding="utf-8")
