"""What an estimator sees of a catalogue: magnitudes, colours, errors and extra columns."""

from typing import Literal

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from pzazz.core.catalog import AB_ZERO_POINT, POGSON, Catalog, State, magnitude_of
from pzazz.core.duplicates import fingerprints, scramble
from pzazz.core.errors import InputError, require, unknown
from pzazz.core.labels import indicators, labels_of
from pzazz.core.settings import Settings
from pzazz.core.stored import Array, Stored

MAX_LEVELS = 30


class Features(Settings):
    """A choice of features. `fit` learns what is needed to compute them."""

    magnitudes: Literal["all", "mean", "none"] | tuple[str, ...] = "all"
    colors: Literal["none", "adjacent", "near", "all"] | tuple[str, ...] = (
        "none"  # near: 1 to 3 bands apart
    )
    errors: bool = False  # the logarithm of each band's magnitude error
    extras: bool = True  # the catalogue's extra columns; text becomes one indicator for each value
    scale: Literal["asinh", "magnitude", "log_flux"] = "asinh"
    # Under a logarithm, a flux that is not positive takes the band's depth or is redrawn until it is positive.
    negative: Literal["depth", "redraw"] = "depth"

    def fit(self, train: Catalog) -> "FeatureMap":
        train = train.with_bands(train.measured_bands)
        bands = train.bands
        known = np.isfinite(train.error).sum(0) > 0.5 * train.observed.sum(0)
        with_errors = tuple(
            band for band, ok in zip(bands, known, strict=True) if ok and self.errors
        )
        extras = {name: _levels(name, train.column(name)) for name in train.extras if self.extras}
        others = [f"ln_error_{band}" for band in with_errors]
        for name, levels in extras.items():
            others += [name] if levels is None else [f"{name}={level}" for level in levels]

        unit = np.eye(len(bands) + len(others))
        band = dict(zip(bands, unit, strict=False))
        mixes = {"mean magnitude": unit[: len(bands)].mean(0)} if self.magnitudes == "mean" else {}
        for name in {"all": bands, "mean": (), "none": ()}.get(self.magnitudes, self.magnitudes):  # type: ignore[arg-type]
            if name not in band:
                raise unknown("band", name, bands)
            mixes[name] = band[name]
        mixes |= {f"{blue}-{red}": band[blue] - band[red] for blue, red in self._pairs(bands)}
        mixes |= dict(zip(others, unit[len(bands) :], strict=True))
        require(mixes, f"the bands {', '.join(bands)} give no features; a colour needs two.")
        matrix = np.stack(list(mixes.values()), 1)
        return FeatureMap(
            self.scale,
            self.negative,
            bands,
            depths(train),
            with_errors,
            extras,
            matrix,
            (*bands, *others),
            tuple(mixes),
        )

    def _pairs(self, bands: tuple[str, ...]) -> list[tuple[str, str]]:
        if isinstance(self.colors, str):
            reach = {"none": 0, "adjacent": 1, "near": 3, "all": len(bands)}[self.colors]
            return [
                (blue, red) for i, blue in enumerate(bands) for red in bands[i + 1 : i + 1 + reach]
            ]
        possible = {f"{a}-{b}": (a, b) for a in bands for b in bands if a != b}
        for color in self.colors:
            if color not in possible:
                raise unknown("colour", color, possible)
        return [possible[color] for color in self.colors]


class Magnitudes(Features):
    scale: Literal["asinh", "magnitude", "log_flux"] = "magnitude"


class LogFluxes(Features):
    """The features of Hatfield et al. 2020 (section 3.5)."""

    scale: Literal["asinh", "magnitude", "log_flux"] = "log_flux"
    negative: Literal["depth", "redraw"] = "redraw"


class Colors(Features):
    magnitudes: Literal["all", "mean", "none"] | tuple[str, ...] = "none"
    colors: Literal["none", "adjacent", "near", "all"] | tuple[str, ...] = "adjacent"


class FeatureMap(Stored):
    """Features are linear in the inputs (a magnitude a band, log errors, extras), whose noise is independent."""

    scale: str
    negative: str
    bands: tuple[str, ...]
    depth: Array  # one sigma, in microjansky: the asinh softening, and the error of a bare non-detection
    with_errors: tuple[str, ...]
    extras: dict[str, tuple[str, ...] | None]  # the values of a text column
    matrix: Array  # inputs by features
    input_names: tuple[str, ...]
    names: tuple[str, ...]

    def __call__(self, catalog: Catalog) -> Array:
        """Sources by features; NaN where one needs a missing input."""
        values = self.inputs(catalog)[0]
        missing = np.isnan(values)
        features = np.where(missing, 0, values) @ self.matrix
        features[missing.astype(float) @ np.abs(self.matrix) > 0] = np.nan
        return features

    def inputs(self, catalog: Catalog) -> tuple[Array, Array]:
        """The inputs and their standard deviations (0 where unknown). An upper limit is missing, but see `bounded`."""
        magnitude, sigma = self.magnitudes(catalog)
        limits = catalog.with_bands(self.bands).state == State.UPPER_LIMIT
        magnitude[limits] = sigma[limits] = np.nan
        columns = [
            magnitude,
            np.log(np.clip(sigma[:, [self.bands.index(b) for b in self.with_errors]], 1e-4, 10)),
        ]
        for name, levels in self.extras.items():
            columns.append(_encoded(name, catalog.column(name), levels))
        values = np.hstack(columns)
        noise = np.zeros_like(values)
        noise[:, : len(self.bands)] = np.minimum(np.nan_to_num(sigma), 2.0)
        return values, noise

    def bounded(self, filled: Array, catalog: Catalog) -> Array:
        """Inputs (..., sources, inputs) whose gaps were filled, made no brighter than half of any upper limit.

        So a deep limit acts as a faint measurement, and a shallow one as no measurement.
        """
        rows, bands = np.nonzero(catalog.with_bands(self.bands).state == State.UPPER_LIMIT)
        if len(rows):
            fainter, filled = np.minimum if self.scale == "log_flux" else np.maximum, filled.copy()
            filled[..., rows, bands] = fainter(
                filled[..., rows, bands], self.magnitudes(catalog)[0][rows, bands]
            )
        return filled

    def magnitudes(self, catalog: Catalog) -> tuple[Array, Array]:
        """Each band on this map's scale, and its error (NaN where unknown)."""
        catalog = catalog.with_bands(self.bands)
        flux, error = effective_fluxes(catalog, self.depth)
        if self.scale == "asinh":  # Lupton et al. 1999
            # m = m0 - a (asinh x + ln b) and sigma = a error / (2 b sqrt(1 + x^2)), with x = f / 2b; in place.
            x = flux / (2 * self.depth)
            magnitude = np.arcsinh(x)
            magnitude *= -POGSON
            magnitude += AB_ZERO_POINT - POGSON * np.log(self.depth)
            x *= x
            x += 1
            np.divide(error, np.sqrt(x, out=x), out=x)
            x *= POGSON / (2 * self.depth)
            return magnitude, x
        positive = np.where(flux <= 0, self.depth, flux)
        if self.negative == "redraw":
            rows, bands = np.nonzero((flux <= 0) & (error > 0))
            uniform = (
                scramble(fingerprints(catalog[rows]) + bands.astype(np.uint64)) / 2.0**64
            ).clip(1e-9, 1 - 1e-9)
            f, sigma = flux[rows, bands], error[rows, bands]
            # One draw from the Gaussian cut at zero, by its inverse CDF, keyed to the source.
            positive[rows, bands] = np.maximum(
                f - sigma * ndtri_exp(np.log(uniform) + log_ndtr(f / sigma)), 1e-3 * sigma
            )
        if self.scale == "log_flux":
            return np.log(positive), error / positive
        return magnitude_of(positive), POGSON * error / positive


def depths(train: Catalog) -> Array:
    """Each band's one-sigma depth: the median error of its faintest fifth or, without errors, a fifth of its limit."""
    found = []
    for flux, error, measured in zip(train.flux.T, train.error.T, train.measured.T, strict=True):
        flux, error = flux[measured], error[measured]
        fifth = int(0.2 * (len(flux) - 1))
        faint = (
            error[(flux <= np.partition(flux, fifth)[fifth]) & np.isfinite(error)]
            if len(flux)
            else flux
        )
        positive = flux[flux > 0]
        found.append(
            np.median(faint)
            if len(faint)
            else np.quantile(positive, 0.01) / 5
            if len(positive)
            else 1.0
        )
    return np.array(found)


def effective_fluxes(catalog: Catalog, depth: Array) -> tuple[Array, Array]:
    """A flux and an error for every observed band: 0 if undetected, and the middle of the range below a limit."""
    undetected, limit = catalog.state == State.UNDETECTED, catalog.state == State.UPPER_LIMIT
    if not (undetected.any() or limit.any()):
        return catalog.flux, catalog.error
    flux, error, (rows, bands) = (
        catalog.flux.copy(),
        catalog.error.copy(),
        np.nonzero(undetected | limit),
    )
    ceiling = np.where(limit[rows, bands], flux[rows, bands], 0)
    known = np.where(np.isnan(error[rows, bands]), depth[bands], error[rows, bands])
    flux[rows, bands], error[rows, bands] = ceiling / 2, np.hypot(known, ceiling / np.sqrt(12))
    return flux, error


def _levels(name: str, column: Array) -> tuple[str, ...] | None:
    if column.dtype.kind in "biuf":
        require(
            np.isfinite(_encoded(name, column, None)).any(),
            f"the extra column {name!r} has no values.",
        )
        return None
    levels = labels_of(column)
    require(
        len(levels) <= MAX_LEVELS,
        f"the extra column {name!r} has {len(levels)} texts; the limit is {MAX_LEVELS}.",
    )
    return levels


def _encoded(name: str, column: Array, levels: tuple[str, ...] | None) -> Array:
    """A number as it is; text as indicators, all missing for a value that training never showed."""
    if levels is not None:
        marks = indicators(column, levels)
        return np.where(marks.any(1, keepdims=True), marks, np.nan)
    if column.dtype.kind not in "biuf":
        raise InputError(f"the extra column {name!r} held numbers in training but holds text here.")
    values = np.ma.filled(column.astype(float), np.nan)[:, None]
    return np.where(np.isfinite(values), values, np.nan)
