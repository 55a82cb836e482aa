"""A simulated X-ray survey: each source is a nucleus in a host galaxy."""

from dataclasses import replace
from functools import cache

import numpy as np

from pzazz.core.catalog import Catalog, flux_of, magnitude_of
from pzazz.core.stored import Array
from pzazz.sed.agn import OPTICAL_SLOPE, quasar
from pzazz.sed.filters import load_filter
from pzazz.sed.photometry import flux_table
from pzazz.simulation.colors import (
    MAX_Z,
    MIN_Z,
    REDSHIFTS,
    at_redshift,
    draw_departures,
    named_colors,
    nearest,
)
from pzazz.simulation.imaging import (
    FIELD_WIDTH,
    TARGET_FIELD,
    TRAIN_FIELD,
    Band,
    Imaging,
    ids_and_generators,
)

# The bands of Mountrichas et al. 2017.
MOUNTRICHAS_BANDS = {
    "u": Band("sdss_u0", 22.3),
    "g": Band("sdss_g0", 23.3),
    "r": Band("sdss_r0", 23.0),
    "i": Band("sdss_i0", 22.4),
    "z": Band("sdss_z0", 21.0),
    "J": Band("vista_vircam_J", 22.0),
    "H": Band("vista_vircam_H", 21.4),
    "K": Band("vista_vircam_Ks", 21.3),
    "W1": Band("wise_w1", 20.3),
    "W2": Band("wise_w2", 19.7),
}
CURVES = tuple(band.curve for band in MOUNTRICHAS_BANDS.values())
R, W1 = (list(MOUNTRICHAS_BANDS).index(name) for name in ("r", "W1"))
SDSS, VISTA, WISE = range(3)
SURVEY = np.repeat([SDSS, VISTA, WISE], [5, 3, 2])  # of each band
VARIABILITY = np.array(
    [0.15, 0.08, 0.05]
)  # magnitudes r.m.s. of the nucleus, at each survey's epoch
VISTA_GAP = 0.3  # the share of the field that VISTA did not cover
WISE_GAP = 0.1  # the share of sources lost in a neighbour's light; those below the depth in W1 are lost too

FLUX_LIMIT = 4e-15  # erg/s/cm2; half are detected at twice this
PHOTON_INDEX = 1.8
TRAIN_LIMIT, TARGET_LIMIT = 21.5, 21.8  # the r magnitude at which half are lost
SLOPES = OPTICAL_SLOPE + np.linspace(-0.6, 0.6, 9)
REDDENING = np.append(0, np.geomspace(0.01, 3, 19))
NUCLEUS_SCATTER = 0.05  # magnitudes, of the random curve by which a nucleus departs from its model
MISTAKES = 0.04  # the share of morphologies that are swapped
BATCH = 4096


def simulate_agn(
    train: int = 1500, target: int = 1000, *, seed: int = 0
) -> tuple[Catalog, Catalog]:
    """A training set and a slightly fainter target, with true redshifts, `morphology` and `xray_flux` in erg/s/cm2."""
    training, targeted = ids_and_generators(train, target, seed)
    return _survey(*training, TRAIN_LIMIT, TRAIN_FIELD), _survey(
        *targeted, TARGET_LIMIT, TARGET_FIELD
    )


def _survey(
    ids: Array, rng: np.random.Generator, limit: float, center: tuple[float, float]
) -> Catalog:
    imaging = Imaging.draw(
        {name: band.depth for name, band in MOUNTRICHAS_BANDS.items()}, rng, gap_rate=0
    )
    batches: list[Catalog] = []
    while not batches or sum(map(len, batches)) < len(ids):
        z, log_lx, xray_flux = _draw_xray_sources(BATCH, rng)
        nucleus, host = _draw_nuclei(z, log_lx, rng), _draw_hosts(z, log_lx, rng)
        flux = nucleus + host
        seen = imaging.observe(flux, z, center, rng)
        lacking = np.zeros((BATCH, 3), bool)
        lacking[:, VISTA] = (seen.column("dec") - center[1]) / FIELD_WIDTH + 0.5 < VISTA_GAP
        lacking[:, WISE] = (rng.random(BATCH) < WISE_GAP) | ~(
            seen.flux[:, W1] > 5 * seen.error[:, W1]
        )
        further = {
            "morphology": _draw_morphology(nucleus[:, R] / flux[:, R], z, rng),
            "xray_flux": xray_flux,
        }
        chosen = magnitude_of(flux[:, R]) < rng.logistic(limit, 0.25, BATCH)
        batches.append(
            replace(seen.hiding(lacking[:, SURVEY]), columns=seen.columns | further)[chosen]
        )
    return replace(Catalog.concatenate(batches)[: len(ids)], id=ids)


@cache
def _distances() -> tuple[Array, Array, Array]:
    """Redshifts, even in ln(1+z); log10 of 4 pi D_L^2 in cm2; and comoving volume per step, in any scale."""
    from astropy.cosmology import Planck18

    z = np.expm1(np.linspace(np.log1p(MIN_Z), np.log1p(MAX_Z), 400))
    distance = Planck18.luminosity_distance(z).to_value("cm")
    return z, np.log10(4 * np.pi * distance**2), np.gradient((distance / (1 + z)) ** 3)


def _draw_xray_sources(size: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Redshift, log10 of the X-ray luminosity in erg/s, and flux, for sources above the flux limit."""
    redshifts, log_area, volume = _distances()
    z, step = redshifts[:-1, None], 0.02
    fluxes = FLUX_LIMIT * 10 ** np.arange(0, 3, step)
    log_l_over_f = log_area + (PHOTON_INDEX - 2) * np.log10(1 + redshifts)
    # A double power law, whose knee brightens up to z = 2 while the density falls.
    knee = 43.7 + 2.6 * np.log10(1 + np.minimum(z, 2))
    x = fluxes * 10 ** (log_l_over_f[:-1, None] - knee)
    weight = (
        volume[:-1, None]
        * 10 ** (-0.25 * z)
        / (x**0.5 + x**2.2)
        / (1 + (2 * FLUX_LIMIT / fluxes) ** 4)
    )
    row, column = np.unravel_index(
        rng.choice(weight.size, size, p=weight.ravel() / weight.sum()), weight.shape
    )
    z = rng.uniform(redshifts[row], redshifts[row + 1])
    flux = fluxes[column] * 10 ** rng.uniform(0, step, size)
    return z, np.log10(flux) + np.interp(z, redshifts, log_l_over_f), flux


def _magnitude(log_luminosity: Array, z: Array) -> Array:
    """AB, from log10 L_nu in erg/s/Hz: f_nu = (1+z) L_nu / (4 pi D_L^2)."""
    redshifts, log_area, _ = _distances()
    return -2.5 * (log_luminosity + np.log10(1 + z) - np.interp(z, redshifts, log_area)) - 48.6


@cache
def _nuclei() -> Array:
    """Fluxes without and with the usual torus, by slope, reddening, redshift and band."""
    spectra = [
        quasar(slope, reddening, dust)
        for dust in (0, 1)
        for slope in SLOPES
        for reddening in REDDENING
    ]
    table = flux_table(np.array(spectra), 0, REDSHIFTS, [load_filter(curve) for curve in CURVES])
    return table.reshape(2, len(SLOPES), len(REDDENING), len(REDSHIFTS), len(CURVES))


def _draw_nuclei(z: Array, log_lx: Array, rng: np.random.Generator) -> Array:
    """Fluxes by source and band. Luminous nuclei are less often obscured, and optically brighter for their X-rays."""
    size = len(z)
    obscured = rng.random(size) < np.interp(log_lx, [42.5, 45], [0.75, 0.15])
    reddening = np.where(obscured, rng.lognormal(0, 0.7, size), rng.exponential(0.025, size))
    spectrum = nearest(rng.normal(OPTICAL_SLOPE, 0.2, size), SLOPES), nearest(reddening, REDDENING)
    bare, dusty = (at_redshift(table, spectrum, z) for table in _nuclei())
    ratio = bare + rng.lognormal(0, 0.3, (size, 1)) * (dusty - bare)
    magnitude = _magnitude(
        rng.normal(29.5 + 1.25 * (log_lx - 44), 0.35), z
    )  # at 5500 angstroms, before reddening
    departure = draw_departures(NUCLEUS_SCATTER, named_colors(CURVES).pivots, z, rng)
    return ratio * flux_of(
        magnitude[:, None] + departure + rng.normal(0, VARIABILITY, (size, 3))[:, SURVEY]
    )


def _draw_hosts(z: Array, log_lx: Array, rng: np.random.Generator) -> Array:
    """Fluxes by source and band, of massive galaxies that are bluer at high redshift."""
    colors = named_colors(CURVES)
    spectral_type = 3 * rng.beta(1 + z, 3)  # from the elliptical to the irregular
    log_luminosity = rng.normal(
        29.3 + 0.1 * (log_lx - 43), 0.22
    )  # at 5500 angstroms; 29.3 is M = -21.65
    return colors.draw(
        _magnitude(log_luminosity, z) + colors.k_correction(spectral_type, z), spectral_type, z, rng
    )


def _draw_morphology(share: Array, z: Array, rng: np.random.Generator) -> Array:
    """A host is resolved if it is near, and if the nucleus's `share` of the r band leaves it enough light."""
    extended = (1 - share) / (1 + (z / 1.1) ** 4) > rng.normal(0.35, 0.08, len(z))
    return np.where(extended ^ (rng.random(len(z)) < MISTAKES), "Extended", "Point-like")
