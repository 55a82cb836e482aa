"""Where the stars' components start, and learning the ordinary ones from surveys' own stars."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.device import load_jax
from pzazz.core.stored import Array
from pzazz.methods.population.adam import Adam
from pzazz.methods.population.likelihood import log_likelihood
from pzazz.methods.population.model import PopulationModel
from pzazz.methods.population.photometry import weights
from pzazz.methods.population.spectra import LOG_EDGES, MODES, WAVELENGTH, at_rest, hats
from pzazz.methods.population.stars import StarLibrary, star_floors
from pzazz.sed.curves import cell_integrals

# Temperature: the absolute AB magnitude at 1.25 microns, rounded from Pecaut & Mamajek 2013.
_ABSOLUTE = {400: 22.0, 600: 18.8, 800: 16.7, 1000: 15.8, 1400: 15.5, 1800: 13.8, 2200: 12.6}
_ABSOLUTE |= {2600: 11.7, 3000: 10.2, 3400: 8.1, 4000: 6.4, 5000: 5.3, 6000: 4.2, 10_000: 1.9}
# Temperature: the stars in each cubic parsec that are cooler, rounded from the census within 20 pc
# (Kirkpatrick et al. 2021, 2024).
_COOLER = {300: 0.0, 750: 0.009, 1350: 0.017, 2400: 0.022, 2900: 0.030, 3900: 0.080}
_COOLER |= {5300: 0.092, 6000: 0.097, 7300: 0.0993, 11_000: 0.0997}
_WHITE_DWARFS = {5000: 2e-3, 6500: 1.3e-3, 8500: 8e-4, 12_000: 4e-4, 20_000: 1e-4, 50_000: 1e-5}
# A white dwarf of 15,000 K with a red one: the latter's temperature, and their ratio at 4500 A.
_PAIRS = [(red, ratio) for red in (2800, 3100, 3400) for ratio in (0.15, 0.5, 2)]
_PAIR_DENSITY = 1e-5
_NEIGHBOURS = 8  # whose differences from a dwarf give its modes
_SHARED_KNOTS, _OWN_KNOTS = 60, 24
_BETA = 1.4388e8  # hc / k, in angstrom kelvin


def on_cells(wavelength: Array, f_lambda: Array) -> Array:
    """f_nu in each cell. Past its red end, a spectrum falls as a black body's does."""
    f_nu = f_lambda * wavelength**2
    spectrum = cell_integrals(wavelength, f_nu, LOG_EDGES) / np.diff(LOG_EDGES)
    beyond = np.exp(LOG_EDGES[1:]) > wavelength[-1]
    spectrum[beyond] = f_nu[-1] * (WAVELENGTH[beyond] / wavelength[-1]) ** -1.7
    return _normalised(np.maximum(spectrum, 0))


def spliced(observed: Array, model: Array, start: float = 8500, end: float = 23_500) -> Array:
    """An observed spectrum between these wavelengths, and a model's, scaled to meet it, outside."""
    result = observed.copy()
    for outside, (low, high) in (
        (start > WAVELENGTH, (start, start + 1500)),
        (end < WAVELENGTH, (end - 3000, end)),
    ):
        overlap = (low < WAVELENGTH) & (high > WAVELENGTH)
        result[outside] = model[outside] * observed[overlap].sum() / model[overlap].sum()
    return result


def _normalised(spectrum: Array) -> Array:
    return spectrum / spectrum[np.abs(WAVELENGTH - 12_500) < 700].mean()


def _black_body(temperature: float) -> Array:
    return _normalised(WAVELENGTH**-3 / np.expm1(_BETA / WAVELENGTH / temperature))


def starting_stars(
    ordinary: Mapping[float, Array], dwarfs: Sequence[tuple[float, Array]]
) -> StarLibrary:
    """From spectra on the cells: of main-sequence stars by temperature, and of cool dwarfs."""
    rows = [*_ordinary_rows(ordinary), *_dwarf_rows(dwarfs), *_white_dwarf_rows(ordinary)]
    return StarLibrary(*(np.array(column) for column in zip(*rows, strict=True)))


def _on_main_sequence(temperatures: Array) -> tuple[Array, Array]:
    """Each one's absolute magnitude, and its part of the local density."""
    distinct, which, counts = np.unique(temperatures, return_inverse=True, return_counts=True)
    middles = (distinct[1:] + distinct[:-1]) / 2
    edges = [2 * distinct[0] - middles[0], *middles, 2 * distinct[-1] - middles[-1]]
    density = np.diff(np.interp(edges, list(_COOLER), list(_COOLER.values()))) / counts
    return np.interp(temperatures, list(_ABSOLUTE), list(_ABSOLUTE.values())), density[which]


def _usual_modes(mean: Array, bluer: Array) -> Array:
    """Temperature; the ultraviolet, for metals or flares; and the infrared, for apertures."""
    ultraviolet = np.interp(WAVELENGTH, [2500, 3700, 4300, 5500], [0.8, 0.2, 0.05, 0])
    infrared = np.interp(WAVELENGTH, [8000, 12_000, 50_000], [0, 0.06, 0.1])
    return np.array([mean, mean * np.clip(bluer, -0.4, 0.4), mean * ultraviolet, mean * infrared])


def _ordinary_rows(spectra: Mapping[float, Array]) -> list[tuple[Any, ...]]:
    """Two of each temperature: as it is, and with weaker bands, as a star of few metals has."""
    temperatures = np.array(sorted(spectra)).repeat(2)
    log_spectra = np.log([spectra[temperature] + 1e-6 for temperature in sorted(spectra)])
    steps = np.gradient(log_spectra, axis=0).repeat(2, axis=0)
    rows = []
    for k, place in enumerate(zip(temperatures, *_on_main_sequence(temperatures), strict=True)):
        mean = spectra[place[0]]
        if k % 2:
            mean = mean**0.7 * _black_body(place[0]) ** 0.3
        rows.append((_usual_modes(mean, 0.5 * steps[k]), 0, *place))
    return rows


def _dwarf_rows(dwarfs: Sequence[tuple[float, Array]]) -> list[tuple[Any, ...]]:
    """A dwarf's modes are the principal components of its neighbours' ratios to it."""
    temperatures, spectra = (np.array(part) for part in zip(*dwarfs, strict=True))
    knots = hats(_SHARED_KNOTS)
    coarse = np.log(spectra @ (knots.T / knots.sum(1)) + 0.01)
    rows = []
    for k, place in enumerate(zip(temperatures, *_on_main_sequence(temperatures), strict=True)):
        ratios = coarse - coarse[k]
        nearest = np.argsort((ratios**2).sum(1))[1 : 1 + _NEIGHBOURS]
        _, sizes, directions = np.linalg.svd(ratios[nearest], full_matrices=False)
        modes = 0.9 * (sizes[:, None] * directions)[:MODES] @ knots / np.sqrt(_NEIGHBOURS)
        rows.append((spectra[k] * np.vstack([np.ones(len(WAVELENGTH)), modes]), 1, *place))
    return rows


def _white_dwarf_rows(ordinary: Mapping[float, Array]) -> list[tuple[Any, ...]]:
    rows = []
    for temperature, density in _WHITE_DWARFS.items():
        mean = _black_body(temperature)
        bluer = np.log(_black_body(1.15 * temperature) / mean)
        absolute = 14.8 - 3.6 * np.log10(temperature / 5000)
        rows.append((_usual_modes(mean, bluer), 2, temperature, absolute, density))
    blue, white = np.searchsorted(WAVELENGTH, 4500), _black_body(15_000)
    for temperature, ratio in _PAIRS:
        red = ordinary[temperature]
        companion = white * ratio * red[blue] / white[blue]
        mean = red + companion
        absolute = np.interp(temperature, list(_ABSOLUTE), list(_ABSOLUTE.values()))
        modes = _usual_modes(mean, 0.4 * companion / mean)
        rows.append((modes, 2, temperature, absolute, _PAIR_DENSITY))
    return rows


def learn_stars(
    start: StarLibrary, surveys: Sequence[tuple[Catalog, PopulationModel]], steps: int
) -> StarLibrary:
    """Bend all but the cool dwarfs to maximise p(colours) of each survey's stars.

    Each survey comes with the model that was adapted to its galaxies, whose zero points and
    floors are used. It has its own mix of components, which is not kept.
    """
    jax = load_jax()
    xp, count = jax.numpy, len(start.kind)
    is_free = (start.kind != 1)[:, None, None]
    heat = np.clip(np.log(start.temperature / 4200) / 0.4, -1.5, 1.5)
    traits = np.column_stack([np.ones(count), heat, heat**2 - 1]) * (start.kind == 0)[:, None]
    shapes = {
        "shared": (3, 1 + MODES, _SHARED_KNOTS),
        "own": (count, 1 + MODES, _OWN_KNOTS),
        "sizes": (3, MODES),
        "mix": (len(surveys), count),
    }

    def spectra(p: Any) -> Any:
        curves = 0.04 * xp.tensordot(traits, p["shared"], 1) @ hats(_SHARED_KNOTS)
        curves = is_free * (curves + 0.03 * p["own"] @ hats(_OWN_KNOTS))
        mean = start.spectra[:, :1]
        modes = start.spectra[:, 1:] * xp.exp(0.3 * traits @ p["sizes"])[..., None]
        return xp.concatenate([mean, modes + 0.4 * mean * curves[:, 1:]], 1) * xp.exp(curves[:, :1])

    def loss(p: Any) -> Any:
        total, bent = 0, spectra(p)
        for (stars, model), mix in zip(surveys, p["mix"], strict=True):
            assert model.rest_frame is not None
            fluxes = bent @ at_rest(model.rest_frame.filters).T * model.rest_frame.scale + 1e-7
            sources = model.sources(stars)
            smooth, rough = (
                weights(xp, sources, floors, model.error_factors)
                for floors in star_floors(model.floors)
            )
            log_fit = xp.logaddexp(
                *(log_likelihood(xp, fluxes[None], sources.flux, w) for w in (smooth, rough))
            )
            log_mix = jax.nn.log_softmax(2 * mix)
            total -= jax.nn.logsumexp(log_fit + log_mix, axis=1).sum()
        return total / size

    size = sum(len(stars) for stars, _ in surveys)
    zeros = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    adam, gradient = Adam(zeros, (0.9, 0.99), size), jax.jit(jax.grad(loss))
    for step in range(steps):
        adam.descend(gradient(adam.parameters), dict.fromkeys(zeros, 0.1 * (1 - step / steps)))
    return replace(start, spectra=np.asarray(spectra(adam.parameters)))
