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

MAX_LEVELS = 30  # distinct values in a column of text
_MAX_NOISE = 2.0  # mag; a larger error of an input is cut to this
_FAINT_SHARE = 0.2  # of the sources, whose errors give a band's depth
_LIMIT_QUANTILE = 0.01  # of the positive fluxes: the limit of a band without errors
_LIMIT_SIGMAS = 5


class Features(Settings):
    """A choice of the features that an estimator learns from.

    Parameters
    ----------
    magnitudes : {"all", "mean", "none"} or tuple of str, default "all"
        The bands whose magnitudes are features: all, their mean, none, or those named.
    colors : {"none", "adjacent", "near", "all"} or tuple of str, default "none"
        The colours that are features, such as ``("g-r", "r-i")``. "near" takes the bands that
        are 1 to 3 apart.
    errors : bool, default False
        Add the natural logarithm of the error in each band, if most sources have one.
    extras : bool, default True
        Add the catalogue's extra columns. Text becomes one indicator for each value.
    scale : {"asinh", "magnitude", "log_flux"}, default "asinh"
        Asinh magnitudes (Lupton et al. 1999) softened at each band's one-sigma depth, AB
        magnitudes, or ln(flux / microjansky).
    negative : {"depth", "redraw"}, default "depth"
        On the two logarithmic scales, a flux that is not positive takes the band's one-sigma
        depth, or is redrawn from its Gaussian error until it is positive.
    """

    magnitudes: Literal["all", "mean", "none"] | tuple[str, ...] = "all"
    colors: Literal["none", "adjacent", "near", "all"] | tuple[str, ...] = "none"
    errors: bool = False
    extras: bool = True
    scale: Literal["asinh", "magnitude", "log_flux"] = "asinh"
    negative: Literal["depth", "redraw"] = "depth"

    def fit(self, train: Catalog) -> "FeatureMap":
        """Learn the bands' depths and the values of text columns, which the features need."""
        train = train.with_bands(train.measured_bands)
        bands = train.bands
        with_errors: tuple[str, ...] = ()
        if self.errors:
            has_errors = np.isfinite(train.error).sum(0) > 0.5 * train.observed.sum(0)
            with_errors = tuple(bands[i] for i in np.flatnonzero(has_errors))
        extras = {}
        if self.extras:
            extras = {name: _levels(name, train.column(name)) for name in train.extras}
        other_inputs = [f"ln_error_{band}" for band in with_errors]
        for name, levels in extras.items():
            other_inputs += [name] if levels is None else [f"{name}={level}" for level in levels]

        coefficients = self._coefficients(bands, other_inputs)
        require(coefficients, f"the bands {', '.join(bands)} give no features; a colour needs two.")
        return FeatureMap(
            scale=self.scale,
            negative=self.negative,
            bands=bands,
            depth=depths(train),
            with_errors=with_errors,
            extras=extras,
            matrix=np.stack(list(coefficients.values()), 1),
            input_names=(*bands, *other_inputs),
            names=tuple(coefficients),
        )

    def _coefficients(self, bands: tuple[str, ...], other_inputs: list[str]) -> dict[str, Array]:
        """Each feature, by name, as a linear combination of the bands and the other inputs."""
        identity = np.eye(len(bands) + len(other_inputs))
        band = dict(zip(bands, identity, strict=False))
        coefficients: dict[str, Array] = {}
        if self.magnitudes == "all":
            coefficients |= band
        elif self.magnitudes == "mean":
            coefficients["mean magnitude"] = identity[: len(bands)].mean(0)
        elif self.magnitudes != "none":
            for name in self.magnitudes:
                if name not in band:
                    raise unknown("band", name, bands)
                coefficients[name] = band[name]
        for blue, red in self._pairs(bands):
            coefficients[f"{blue}-{red}"] = band[blue] - band[red]
        return coefficients | dict(zip(other_inputs, identity[len(bands) :], strict=True))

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
    """`Features` that are ordinary AB magnitudes.

    Parameters
    ----------
    magnitudes : {"all", "mean", "none"} or tuple of str, default "all"
        The bands that are features by themselves.
    colors : {"none", "adjacent", "near", "all"} or tuple of str, default "none"
        The differences of bands that are features.
    errors : bool, default False
        Add the logarithm of each band's error.
    extras : bool, default True
        Add the catalogue's extra columns.
    scale : {"asinh", "magnitude", "log_flux"}, default "magnitude"
        Asinh magnitudes, AB magnitudes, or ln(flux / microjansky).
    negative : {"depth", "redraw"}, default "depth"
        What replaces a flux that is not positive, on a logarithmic scale; see `Features`.
    """

    scale: Literal["asinh", "magnitude", "log_flux"] = "magnitude"


class LogFluxes(Features):
    """`Features` that are logarithms of fluxes, as in Hatfield et al. 2020 (section 3.5).

    Parameters
    ----------
    magnitudes : {"all", "mean", "none"} or tuple of str, default "all"
        The bands that are features by themselves.
    colors : {"none", "adjacent", "near", "all"} or tuple of str, default "none"
        The differences of bands that are features.
    errors : bool, default False
        Add the logarithm of each band's error.
    extras : bool, default True
        Add the catalogue's extra columns.
    scale : {"asinh", "magnitude", "log_flux"}, default "log_flux"
        Asinh magnitudes, AB magnitudes, or ln(flux / microjansky).
    negative : {"depth", "redraw"}, default "redraw"
        What replaces a flux that is not positive, on a logarithmic scale; see `Features`.
    """

    scale: Literal["asinh", "magnitude", "log_flux"] = "log_flux"
    negative: Literal["depth", "redraw"] = "redraw"


class Colors(Features):
    """`Features` that are the colours of adjacent bands, without magnitudes.

    Parameters
    ----------
    magnitudes : {"all", "mean", "none"} or tuple of str, default "none"
        The bands that are features by themselves.
    colors : {"none", "adjacent", "near", "all"} or tuple of str, default "adjacent"
        The differences of bands that are features.
    errors : bool, default False
        Add the logarithm of each band's error.
    extras : bool, default True
        Add the catalogue's extra columns.
    scale : {"asinh", "magnitude", "log_flux"}, default "asinh"
        Asinh magnitudes, AB magnitudes, or ln(flux / microjansky).
    negative : {"depth", "redraw"}, default "depth"
        What replaces a flux that is not positive, on a logarithmic scale; see `Features`.
    """

    magnitudes: Literal["all", "mean", "none"] | tuple[str, ...] = "none"
    colors: Literal["none", "adjacent", "near", "all"] | tuple[str, ...] = "adjacent"


class FeatureMap(Stored):
    """Computes features: features = inputs @ matrix.

    The inputs are a magnitude for each band, then the log errors, then the extra columns. Unlike
    colours, they have independent noise.
    """

    scale: str
    negative: str
    bands: tuple[str, ...]
    # One sigma, in microjansky: the asinh softening, and a non-detection's error if it has none.
    depth: Array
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
        """The inputs and their standard deviations (0 where unknown), each sources by inputs.

        An upper limit counts as missing, but see `bounded`.
        """
        magnitude, sigma = self.magnitudes(catalog)
        limits = catalog.with_bands(self.bands).state == State.UPPER_LIMIT
        magnitude[limits] = sigma[limits] = np.nan
        error_bands = [self.bands.index(band) for band in self.with_errors]
        columns = [magnitude, log_errors(sigma[:, error_bands])]
        for name, levels in self.extras.items():
            columns.append(_encoded(name, catalog.column(name), levels))
        values = np.hstack(columns)
        noise = np.zeros_like(values)
        noise[:, : len(self.bands)] = np.minimum(np.nan_to_num(sigma), _MAX_NOISE)
        return values, noise

    def bounded(self, filled: Array, catalog: Catalog) -> Array:
        """Filled inputs (..., sources, inputs), made no brighter than half of any upper limit.

        So a deep limit acts as a faint measurement, and a shallow one as no measurement.
        """
        rows, bands = np.nonzero(catalog.with_bands(self.bands).state == State.UPPER_LIMIT)
        if not len(rows):
            return filled
        fainter = np.minimum if self.scale == "log_flux" else np.maximum
        half_limits = self.magnitudes(catalog)[0][rows, bands]
        filled = filled.copy()
        filled[..., rows, bands] = fainter(filled[..., rows, bands], half_limits)
        return filled

    def magnitudes(self, catalog: Catalog) -> tuple[Array, Array]:
        """Each band on this map's scale, and its error (NaN where unknown)."""
        catalog = catalog.with_bands(self.bands)
        flux, error = effective_fluxes(catalog, self.depth)
        if self.scale == "asinh":
            return _asinh_magnitudes(flux, error, self.depth)
        positive = np.where(flux <= 0, self.depth, flux)
        if self.negative == "redraw":
            rows, bands = np.nonzero((flux <= 0) & (error > 0))
            keys = fingerprints(catalog[rows]) + bands.astype(np.uint64)
            positive[rows, bands] = _redraw_positive(flux[rows, bands], error[rows, bands], keys)
        if self.scale == "log_flux":
            return np.log(positive), error / positive
        return magnitude_of(positive), POGSON * error / positive


def _asinh_magnitudes(flux: Array, error: Array, depth: Array) -> tuple[Array, Array]:
    """Magnitudes and their errors by Lupton et al. 1999, computed in place for speed.

    With a = 2.5 / ln 10, b = depth and x = flux / 2b,

        m = m0 - a (asinh x + ln b),    sigma = a error / (2 b sqrt(1 + x^2)).
    """
    x = flux / (2 * depth)
    magnitude = np.arcsinh(x)
    magnitude *= -POGSON
    magnitude += AB_ZERO_POINT - POGSON * np.log(depth)
    x *= x
    x += 1
    sigma = np.divide(error, np.sqrt(x, out=x), out=x)
    sigma *= POGSON / (2 * depth)
    return magnitude, sigma


def _redraw_positive(flux: Array, error: Array, keys: Array) -> Array:
    """One draw from each Gaussian cut at zero, by its inverse CDF. Equal keys give equal draws."""
    uniform = (scramble(keys) / 2.0**64).clip(1e-9, 1 - 1e-9)
    deviate = ndtri_exp(np.log(uniform) + log_ndtr(flux / error))
    return np.maximum(flux - error * deviate, 1e-3 * error)


def log_errors(sigma: Array) -> Array:
    """ln of magnitude errors, which are first held between 0.0001 and 10."""
    return np.log(np.clip(sigma, 1e-4, 10))


def depths(train: Catalog) -> Array:
    """Each band's one-sigma depth, in microjansky."""
    bands = zip(train.flux.T, train.error.T, train.measured.T, strict=True)
    return np.array([_depth(flux[measured], error[measured]) for flux, error, measured in bands])


def _depth(flux: Array, error: Array) -> float:
    """The median error of the faintest fifth or, without errors, a fifth of the limiting flux."""
    if not len(flux):
        return 1.0
    rank = int(_FAINT_SHARE * (len(flux) - 1))
    is_faint = flux <= np.partition(flux, rank)[rank]
    faint_errors = error[is_faint & np.isfinite(error)]
    if len(faint_errors):
        return np.median(faint_errors)
    positive = flux[flux > 0]
    if len(positive):
        return np.quantile(positive, _LIMIT_QUANTILE) / _LIMIT_SIGMAS
    return 1.0


def effective_fluxes(catalog: Catalog, depth: Array) -> tuple[Array, Array]:
    """A flux and an error, in microjansky, for every observed band.

    A non-detection has a flux of 0. An upper limit L stands for a uniform distribution from 0 to
    L: its flux is L / 2, and L / sqrt(12) is added to its error in quadrature. Where either lacks
    an error, it takes the band's one-sigma `depth`.
    """
    undetected = catalog.state == State.UNDETECTED
    is_limit = catalog.state == State.UPPER_LIMIT
    if not (undetected.any() or is_limit.any()):
        return catalog.flux, catalog.error
    flux, error = catalog.flux.copy(), catalog.error.copy()
    rows, bands = np.nonzero(undetected | is_limit)
    limit = np.where(is_limit[rows, bands], flux[rows, bands], 0)
    noise = np.where(np.isnan(error[rows, bands]), depth[bands], error[rows, bands])
    flux[rows, bands] = limit / 2
    error[rows, bands] = np.hypot(noise, limit / np.sqrt(12))
    return flux, error


def _levels(name: str, column: Array) -> tuple[str, ...] | None:
    """The distinct values of a text column, or None for numbers."""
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
    """A number as it is; text as indicators, all missing for a value not in `levels`."""
    if levels is not None:
        one_hot = indicators(column, levels)
        return np.where(one_hot.any(1, keepdims=True), one_hot, np.nan)
    if column.dtype.kind not in "biuf":
        raise InputError(f"the extra column {name!r} held numbers in training but holds text here.")
    values = np.ma.filled(column.astype(float), np.nan)[:, None]
    return np.where(np.isfinite(values), values, np.nan)
