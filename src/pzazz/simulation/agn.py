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
    nearest_index,
)
from pzazz.simulation.imaging import (
    DEPTH_SIGMAS,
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
R_BAND = list(MOUNTRICHAS_BANDS).index("r")
W1_BAND = list(MOUNTRICHAS_BANDS).index("W1")

# The three imaging surveys.
SURVEYS = 3
SDSS, VISTA, WISE = range(SURVEYS)
SURVEY_OF_BAND = np.repeat([SDSS, VISTA, WISE], [5, 3, 2])
VARIABILITY = np.array([0.15, 0.08, 0.05])  # magnitudes r.m.s. of a nucleus, at each one's epoch
VISTA_GAP = 0.3  # the share of the field that VISTA did not cover
WISE_GAP = 0.1  # the share of sources that are lost in a neighbour's light

# The selection, in X-rays and in the optical.
FLUX_LIMIT = 4e-15  # erg/s/cm2; half are detected at twice this
FLUX_RANGE = 3  # dex above the limit
FLUX_STEP = 0.02  # dex
PHOTON_INDEX = 1.8
TRAIN_LIMIT, TARGET_LIMIT = 21.5, 21.8  # the r magnitude at which half are lost
LIMIT_WIDTH = 0.25  # magnitudes, over which the completeness falls

# The nuclei.
SLOPES = OPTICAL_SLOPE + np.linspace(-0.6, 0.6, 9)
SLOPE_SCATTER = 0.2
REDDENING = np.append(0, np.geomspace(0.01, 3, 19))  # E(B-V)
OBSCURED_REDDENING_SCATTER = 0.7  # in ln E(B-V), about E(B-V) = 1
UNOBSCURED_REDDENING = 0.025  # the mean E(B-V)
TORUS_SCATTER = 0.3  # in ln of the torus's strength
NUCLEUS_SCATTER = 0.05  # magnitudes, of the random curve by which a nucleus departs from its model

MISCLASSIFIED_RATE = 0.04  # the share of morphologies that are swapped
BATCH = 4096  # sources that are drawn at a time


def simulate_agn(
    train: int = 1500, target: int = 1000, *, seed: int = 0
) -> tuple[Catalog, Catalog]:
    """Simulate X-ray AGN: a training set, and a slightly fainter target in another field.

    The bands are SDSS ugriz, VISTA JHK, and WISE W1 and W2, as in Mountrichas et al. (2017).
    Some sources lack VISTA or WISE.

    Parameters
    ----------
    train : int, default 1500
        The number of sources in the training set. It may be 0.
    target : int, default 1000
        The number in the target. It may be 0.
    seed : int, default 0
        The same seed gives the same catalogues.

    Returns
    -------
    train, target : Catalog
        Both have true redshifts, fluxes in microjansky, and the columns ra and dec in degrees,
        morphology ("Extended" or "Point-like") and xray_flux in erg/s/cm2.

    Examples
    --------
    >>> import pzazz
    >>> train, target = pzazz.simulate_agn(100, 50)
    >>> list(train.columns)
    ['ra', 'dec', 'morphology', 'xray_flux']
    """
    (train_ids, train_rng), (target_ids, target_rng) = ids_and_generators(train, target, seed)
    return (
        _simulate_field(train_ids, TRAIN_LIMIT, TRAIN_FIELD, train_rng),
        _simulate_field(target_ids, TARGET_LIMIT, TARGET_FIELD, target_rng),
    )


def _simulate_field(
    ids: Array, r_limit: float, center: tuple[float, float], rng: np.random.Generator
) -> Catalog:
    depths = {name: band.depth for name, band in MOUNTRICHAS_BANDS.items()}
    imaging = Imaging.draw(depths, rng, gap_rate=0)
    batches = [_simulate_batch(imaging, r_limit, center, rng)]
    while sum(map(len, batches)) < len(ids):
        batches.append(_simulate_batch(imaging, r_limit, center, rng))
    return replace(Catalog.concatenate(batches)[: len(ids)], id=ids)


def _simulate_batch(
    imaging: Imaging, r_limit: float, center: tuple[float, float], rng: np.random.Generator
) -> Catalog:
    """Those of BATCH X-ray sources that are bright enough in r."""
    z, log_lx, xray_flux = _draw_xray_sources(BATCH, rng)
    nucleus = _draw_nuclei(z, log_lx, rng)
    host = _draw_hosts(z, log_lx, rng)
    flux = nucleus + host

    catalog = imaging.observe(flux, z, center, rng)
    catalog = catalog.hiding(_draw_gaps(catalog, center, rng))
    morphology = _draw_morphology(nucleus[:, R_BAND] / flux[:, R_BAND], z, rng)
    columns = catalog.columns | {"morphology": morphology, "xray_flux": xray_flux}

    selected = magnitude_of(flux[:, R_BAND]) < rng.logistic(r_limit, LIMIT_WIDTH, BATCH)
    return replace(catalog, columns=columns)[selected]


def _draw_gaps(catalog: Catalog, center: tuple[float, float], rng: np.random.Generator) -> Array:
    """Which bands each source lacks: VISTA's in the south, and WISE's if blended or faint."""
    northing = (catalog.column("dec") - center[1]) / FIELD_WIDTH + 0.5  # from 0 to 1
    blended = rng.random(len(catalog)) < WISE_GAP
    detected_in_w1 = catalog.flux[:, W1_BAND] > DEPTH_SIGMAS * catalog.error[:, W1_BAND]

    gaps = np.zeros((len(catalog), SURVEYS), bool)
    gaps[:, VISTA] = northing < VISTA_GAP
    gaps[:, WISE] = blended | ~detected_in_w1
    return gaps[:, SURVEY_OF_BAND]


@cache
def _distances() -> tuple[Array, Array, Array]:
    """A table of the Planck 2018 cosmology.

    Returns
    -------
    z : array
        Redshifts, evenly spaced in ln(1+z).
    log_area : array
        log10 of 4 pi D_L^2, in cm2.
    volume : array
        The comoving volume of each step, up to a constant factor.
    """
    from astropy.cosmology import Planck18

    z = np.expm1(np.linspace(np.log1p(MIN_Z), np.log1p(MAX_Z), 400))
    luminosity_distance = Planck18.luminosity_distance(z).to_value("cm")
    log_area = np.log10(4 * np.pi * luminosity_distance**2)
    volume = np.gradient((luminosity_distance / (1 + z)) ** 3)
    return z, log_area, volume


def _draw_xray_sources(size: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Redshift, log10 of the X-ray luminosity in erg/s, and flux in erg/s/cm2, of detected sources.

    The luminosity function is a double power law, whose knee brightens while the density falls:

        dn / dlog L ~ 10^(-0.25 z) / (x^0.5 + x^2.2),    x = L / L_knee
        log10 L_knee = 43.7 + 2.6 log10(1 + min(z, 2))

    A source of flux f has L = 4 pi D_L^2 (1+z)^(PHOTON_INDEX - 2) f, and is detected with the
    chance 1 / (1 + (2 FLUX_LIMIT / f)^4).
    """
    redshifts, log_area, volume = _distances()
    fluxes = FLUX_LIMIT * 10 ** np.arange(0, FLUX_RANGE, FLUX_STEP)
    log_l_over_f = log_area + (PHOTON_INDEX - 2) * np.log10(1 + redshifts)

    # The expected counts in cells of redshift and flux, each taken at its lower edges.
    cell_z = redshifts[:-1, None]
    log_knee = 43.7 + 2.6 * np.log10(1 + np.minimum(cell_z, 2))
    x = fluxes * 10 ** (log_l_over_f[:-1, None] - log_knee)
    counts = volume[:-1, None] * 10 ** (-0.25 * cell_z) / (x**0.5 + x**2.2)
    detected = counts / (1 + (2 * FLUX_LIMIT / fluxes) ** 4)

    cell = rng.choice(detected.size, size, p=detected.ravel() / detected.sum())
    z_index, flux_index = np.unravel_index(cell, detected.shape)
    z = rng.uniform(redshifts[z_index], redshifts[z_index + 1])
    flux = fluxes[flux_index] * 10 ** rng.uniform(0, FLUX_STEP, size)
    log_lx = np.log10(flux) + np.interp(z, redshifts, log_l_over_f)
    return z, log_lx, flux


def _apparent_magnitude(log_luminosity: Array, z: Array) -> Array:
    """AB, from log10 L_nu in erg/s/Hz: f_nu = (1+z) L_nu / (4 pi D_L^2)."""
    redshifts, log_area, _ = _distances()
    log_flux = log_luminosity + np.log10(1 + z) - np.interp(z, redshifts, log_area)
    return -2.5 * log_flux - 48.6


@cache
def _nucleus_fluxes() -> Array:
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
    """Fluxes in microjansky, by source and band.

    The obscured share falls from 75% at log L_X = 42.5 to 15% at 45. Before reddening, log L_nu at
    5500 angstroms is 29.5 + 1.25 (log L_X - 44), with a scatter of 0.35 dex.
    """
    size = len(z)
    obscured = rng.random(size) < np.interp(log_lx, [42.5, 45], [0.75, 0.15])
    reddening = np.where(
        obscured,
        rng.lognormal(0, OBSCURED_REDDENING_SCATTER, size),
        rng.exponential(UNOBSCURED_REDDENING, size),
    )
    slope = rng.normal(OPTICAL_SLOPE, SLOPE_SCATTER, size)
    spectrum = nearest_index(slope, SLOPES), nearest_index(reddening, REDDENING)
    disc, disc_and_torus = (at_redshift(table, spectrum, z) for table in _nucleus_fluxes())
    torus_strength = rng.lognormal(0, TORUS_SCATTER, (size, 1))
    ratio = disc + torus_strength * (disc_and_torus - disc)

    log_luminosity = rng.normal(29.5 + 1.25 * (log_lx - 44), 0.35)
    magnitude = _apparent_magnitude(log_luminosity, z)
    departure = draw_departures(NUCLEUS_SCATTER, named_colors(CURVES).pivots, z, rng)
    variation = rng.normal(0, VARIABILITY, (size, SURVEYS))[:, SURVEY_OF_BAND]
    return ratio * flux_of(magnitude[:, None] + departure + variation)


def _draw_hosts(z: Array, log_lx: Array, rng: np.random.Generator) -> Array:
    """Fluxes in microjansky, by source and band, of massive galaxies that are bluer at high z.

    log L_nu at 5500 angstroms is 29.3 + 0.1 (log L_X - 43), with a scatter of 0.22 dex. 29.3 is an
    absolute magnitude of -21.65.
    """
    colors = named_colors(CURVES)
    spectral_type = 3 * rng.beta(1 + z, 3)  # from the elliptical to the irregular
    log_luminosity = rng.normal(29.3 + 0.1 * (log_lx - 43), 0.22)
    magnitude = _apparent_magnitude(log_luminosity, z) + colors.k_correction(spectral_type, z)
    return colors.draw(magnitude, spectral_type, z, rng)


def _draw_morphology(nucleus_share: Array, z: Array, rng: np.random.Generator) -> Array:
    """A host is resolved if it is near, and if the nucleus leaves it enough of the light in r.

    That is, if (1 - nucleus_share) / (1 + (z / 1.1)^4) exceeds a threshold of 0.35 +- 0.08.
    """
    visibility = (1 - nucleus_share) / (1 + (z / 1.1) ** 4)
    extended = visibility > rng.normal(0.35, 0.08, len(z))
    misclassified = rng.random(len(z)) < MISCLASSIFIED_RATE
    return np.where(extended ^ misclassified, "Extended", "Point-like")
