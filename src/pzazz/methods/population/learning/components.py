"""Where the components start, and how learnt parameters change them.

A spectrum is a continuum times (1 + sum of equivalent widths x line profiles). The continuum is a
starting one, times the exponential of piecewise-linear curves. Each parameter is held in units of
its prior's width.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from pzazz.core.stored import Array
from pzazz.methods.population.spectra import CELL, MODES, WAVELENGTH, hats
from pzazz.sed import curves
from pzazz.sed.agn import quasar
from pzazz.sed.dust import calzetti
from pzazz.sed.lines import H_ALPHA, LINES
from pzazz.sed.templates import galaxy_templates

Parameters = dict[str, Any]

# Wavelength: equivalent width and sigma, in angstroms. A quasar's are rounded from Vanden Berk et
# al. 2001; the bands of aromatic hydrocarbons are round values for a star-forming galaxy.
_BROAD = {1033: (10, 8), 1216: (93, 19), 1398: (9, 12), 1549: (24, 14), 1906: (21, 24)}
_BROAD |= {2800: (32, 35), 2950: (330, 520), 4342: (13, 20), 4863: (46, 40), 6565: (195, 47)}
_AROMATIC = {33_000: (500, 250), 62_000: (6e3, 1e3), 77_000: (2e4, 3e3), 113_000: (6e3, 1500)}
_NARROW = {1218: 0.3, 3870: 0.08, 10_833: 0.08} | LINES  # flux over H-alpha's

# Place along the eight galaxy templates, red to blue: the E(B-V) at which it starts.
_GALAXIES = {
    **{0.0: (-0.03, 0, 0.05, 0.15), 0.25: (0, 0.1), 0.5: (0, 0.1), 0.75: (0, 0.2), 1.0: (0, 0.15)},
    **{1.5: (0, 0.15), 2.0: (0, 0.1, 0.25), 2.5: (0, 0.15), 3.0: (-0.04, 0, 0.1, 0.25, 0.5)},
    **{3.5: (0, 0.15), 4.0: (0, 0.12, 0.3), 4.5: (0, 0.15), 5.0: (0, 0.1, 0.25)},
    **{
        5.5: (0, 0.12),
        6.0: (0, 0.07, 0.15, 0.3, 0.5),
        6.5: (0, 0.1, 0.22),
        7.0: (0, 0.1, 0.2, 0.35),
    },
}
_H_ALPHA_WIDTHS = (1.5, 20, 35, 60, 110, 170, 300, 900)  # angstroms, along those templates
# The disc's slope and E(B-V), its share of the light at 5500 angstroms, and the host's place.
_AGN = (
    *((0.0, 0, 1, 2), (-0.2, 0, 1, 2), (-0.44, 0, 1, 2), (-0.44, 0, 0.95, 1), (-0.7, 0, 1, 2)),
    *((-0.3, 0.04, 1, 2), (-0.44, 0.08, 1, 2), (-0.44, 0.2, 0.9, 1), (-0.2, 0, 0.7, 1)),
    *((-0.44, 0, 0.5, 0.5), (-0.44, 0, 0.35, 2), (-0.44, 0.1, 0.4, 1), (-0.44, 0, 0.15, 0.3)),
    *((-0.44, 0.05, 0.15, 1.5), (-0.44, 1, 0.3, 0.5), (-0.44, 1, 0.4, 2)),
)
# Knots: the prior's width at each, in ln(flux).
_OWN_CURVES = {16: 0.15, 70: 0.04}
_SHARED_KNOTS, _SHARED_WIDTH = 260, 0.04
_MODE_KNOTS, _MODE_WIDTH = 24, 0.025
_LUMINOSITY_WIDTHS = np.array([1.5, 1.2, 0.4, 0.6, 0.4, 0.15, 0.25, 0.1, 0], np.float32)


class Start(NamedTuple):
    """The components before any learning."""

    log_continua: Array  # components by cells
    equivalent_widths: Array  # components by lines, in angstroms
    profiles: Array  # lines by cells, per angstrom
    traits: Array  # components by (1, redness, the nucleus's share)
    third_mode: Array  # components by cells: young stars, or an AGN's hot dust, over the continuum
    luminosity_functions: Array
    is_agn: Array


def _profiles(lines: dict[Any, float]) -> Array:
    """Gaussians of unit area, from wavelength: sigma."""
    centers, sigmas = (np.array(list(part))[:, None] for part in (lines.keys(), lines.values()))
    shapes = np.exp(-0.5 * ((WAVELENGTH - centers) / sigmas) ** 2)
    return shapes / (shapes * WAVELENGTH * CELL).sum(1, keepdims=True)


def _on_cells(spectrum: Array) -> Array:
    smooth = gaussian_filter1d(spectrum, CELL / curves.STEP / 3)
    return np.maximum(np.interp(WAVELENGTH, curves.WAVELENGTH, smooth), 1e-5)


def _galaxy_continua() -> Array:
    """The eight templates, with a straight line across each narrow line, and warm dust."""
    in_line = (np.abs(np.log(WAVELENGTH / np.array(list(LINES))[:, None])) < 0.011).any(0)
    continua = []
    for template, width in zip(galaxy_templates(), _H_ALPHA_WIDTHS, strict=True):
        spectrum = _on_cells(template)
        spectrum = np.interp(WAVELENGTH, WAVELENGTH[~in_line], spectrum[~in_line])
        warm_dust = min(width / 60, 2) * (WAVELENGTH / 80_000) ** 1.5
        continua.append(spectrum + warm_dust * np.clip(np.log(WAVELENGTH / 25_000), 0, 1))
    return np.array(continua)


def starting_components() -> Start:
    """Galaxies along a sequence of age and dust, then quasars and their mixtures with hosts."""
    narrow = _profiles({at: 0.6 * CELL * at for at in _NARROW})
    broad, aromatic = (_profiles({at: s for at, (_, s) in d.items()}) for d in (_BROAD, _AROMATIC))
    broad_widths, aromatic_widths = (
        np.array([w for w, _ in d.values()]) for d in (_BROAD, _AROMATIC)
    )
    sequence = _galaxy_continua()

    def at(spectrum: Array, wavelengths: Any) -> Array:
        return np.interp(np.array(list(wavelengths)), WAVELENGTH, spectrum)

    def galaxy(place: float) -> tuple[Array, Array]:
        shares = np.maximum(0, 1 - np.abs(place - np.arange(len(sequence))))
        continuum, h_alpha = shares @ sequence, np.exp(shares @ np.log(_H_ALPHA_WIDTHS))
        f_lambda = continuum / WAVELENGTH**2
        widths = (
            h_alpha
            * np.array(list(_NARROW.values()))
            * at(f_lambda, [H_ALPHA])
            / at(f_lambda, _NARROW)
        )
        widths[0] = min(h_alpha / 30, 15)  # Lyman alpha does not follow the others
        return continuum, np.concatenate([widths, aromatic_widths * min(h_alpha / 30, 1)])

    continua, widths, nuclear, third = [], [], [], []
    for place, reddenings in _GALAXIES.items():
        for reddening in reddenings:
            continuum, own_widths = galaxy(place)
            continuum = continuum * 10 ** (-0.4 * reddening * calzetti(WAVELENGTH))
            young = sequence[6] * at(continuum, [2300]) / at(sequence[6], [2300])
            continua.append(continuum)
            widths.append(np.append(own_widths, 0 * broad_widths))
            nuclear.append(0.0)
            third.append(0.3 * np.minimum(young / continuum, 2))
    for slope, reddening, share, place in _AGN:
        host, own_widths = galaxy(place)
        nucleus, disc = (_on_cells(quasar(slope, reddening, dust)) for dust in (1, 0))
        continuum = (1 - share) * host + share * nucleus / (1 + broad_widths @ broad)
        of_disc = np.minimum(share * disc / (1 + broad_widths @ broad) / continuum, 1)
        continua.append(continuum)
        widths.append(np.append(own_widths * (1.2 - share), broad_widths * at(of_disc, _BROAD)))
        nuclear.append(share)
        third.append(0.25 * (share * nucleus / continuum).clip(0, 1))

    normalised = np.array([continuum / at(continuum, [5500]) for continuum in continua])
    color = -np.log([at(continuum, [2500])[0] for continuum in normalised])
    traits = np.column_stack([np.ones(len(color)), (color - color.mean()) / color.std(), nuclear])
    return Start(
        np.log(normalised).astype(np.float32),
        np.array(widths, np.float32),
        np.vstack([narrow, aromatic, broad]).astype(np.float32),
        traits.astype(np.float32),
        np.array(third, np.float32),
        _starting_luminosity_functions(traits),
        traits[:, 2] > 0,
    )


def _starting_luminosity_functions(traits: Array) -> Array:
    """Red galaxies are bright, and rare at early times. AGN are rare, and were brighter."""
    rows = []
    for _, redness, nuclear in traits:
        if nuclear:
            rows.append([-5, 0, -1.0, 2 * nuclear, 1.5 * nuclear, -0.5, -0.3, 0, 3])
        else:
            fading = -1.0 - 0.7 * redness
            rows.append(
                [0, fading, -0.8, 0.3 * redness, 0.6, -0.35, 0.25 * redness - 0.3, -0.15, 7]
            )
    return np.array(rows, np.float32)


def no_changes(start: Start) -> Parameters:
    """The parameters that leave the components as they start."""
    components, lines = start.equivalent_widths.shape
    shapes = {f"curve_{knots}": (components, knots) for knots in _OWN_CURVES} | {
        "shared_curve": (3, _SHARED_KNOTS),
        "line_strength": (components, 1),
        "own_lines": (components, lines),
        "shared_lines": (3, lines),
        "mode_size": (components, MODES, 1),
        "shared_mode_size": (3, MODES),
        "own_modes": (components, MODES, _MODE_KNOTS),
        "shared_modes": (3, MODES, _MODE_KNOTS),
        "drift": (components, MODES),
        "shared_drift": (3, MODES),
        "own_luminosity": (components, len(_LUMINOSITY_WIDTHS)),
        "shared_luminosity": (3, len(_LUMINOSITY_WIDTHS)),
    }
    return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}


def components(xp: Any, start: Start, p: Parameters) -> tuple[Array, Array, Array]:
    """The spectra, their drift and the luminosity functions, as `Library` holds them."""
    traits = start.traits
    log_continua = start.log_continua + _SHARED_WIDTH * traits @ p["shared_curve"] @ hats(
        _SHARED_KNOTS
    )
    for knots, width in _OWN_CURVES.items():
        log_continua = log_continua + width * p[f"curve_{knots}"] @ hats(knots)
    continua = xp.exp(log_continua)
    log_lines = 0.5 * p["line_strength"] + 0.3 * (p["own_lines"] + traits @ p["shared_lines"])
    lines = continua * ((start.equivalent_widths * xp.exp(log_lines)) @ start.profiles)
    mean = continua + lines

    # The modes start as 0.05 in E(B-V), 40% of the lines, and young stars or hot dust.
    dust = (-0.05 * 0.4 * np.log(10) * (calzetti(WAVELENGTH) - 4.05)).astype(np.float32)
    modes = xp.stack([dust * mean, 0.4 * lines, start.third_mode * continua], 1)
    modes = modes * xp.exp(0.3 * (p["mode_size"] + (traits @ p["shared_mode_size"])[..., None]))
    bends = p["own_modes"] + xp.tensordot(traits, p["shared_modes"], 1)
    modes = modes + mean[:, None] * (_MODE_WIDTH * bends @ hats(_MODE_KNOTS))

    drift = 0.4 * (p["drift"] + traits @ p["shared_drift"])
    change = p["own_luminosity"] + traits @ p["shared_luminosity"]
    functions = start.luminosity_functions + _LUMINOSITY_WIDTHS * change
    return xp.concatenate([mean[:, None], modes], 1), drift, functions
