"""How simulated sources are observed and published."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pzazz.core.catalog import POGSON, Catalog, State, flux_of, magnitude_of
from pzazz.core.errors import require
from pzazz.core.stored import Array

TRAIN_FIELD = (150.1, 2.2)  # RA and Dec of COSMOS, in degrees
TARGET_FIELD = (35.7, -4.8)  # of XMM-LSS
FIELD_WIDTH = 1.5  # degrees
PATCHES = 12  # along each side
DEPTH_SIGMAS = 5  # the signal-to-noise ratio at a band's depth
DEPTH_SCATTER = 0.25  # magnitudes, between patches
GAP_RATE = 0.008  # the share of patches that lack a given band
FORCED_RATE = 0.5  # the share of patches with forced photometry
BRIGHT_ERROR = 0.01  # the fractional error of a bright source
NONDETECTION_MAGNITUDE = 99.0


class Band(NamedTuple):
    """One band of a simulated survey.

    Parameters
    ----------
    curve : str or Path
        The name or file of its filter curve, as `load_filter` takes it.
    depth : float
        The AB magnitude that a typical patch of the field detects at five sigma.
    """

    curve: str | Path
    depth: float


@dataclass(frozen=True)
class Imaging:
    """How each patch of a field was observed.

    Attributes
    ----------
    bands : tuple of str
        The names of the bands.
    noise : array of shape (patches, bands)
        One sigma, in microjansky; NaN where the patch lacks the band.
    forced : array of shape (patches,)
        Whether a flux below one sigma is published, or only called undetected.
    """

    bands: tuple[str, ...]
    noise: Array
    forced: Array

    @classmethod
    def draw(
        cls, depths: Mapping[str, float], rng: np.random.Generator, gap_rate: float = GAP_RATE
    ) -> "Imaging":
        """A field whose patches scatter about these five-sigma AB `depths`, by band name."""
        depth = rng.normal(list(depths.values()), DEPTH_SCATTER, (PATCHES**2, len(depths)))
        unobserved = rng.random(depth.shape) < gap_rate
        unobserved[unobserved.all(1)] = False  # no patch lacks every band
        noise = np.where(unobserved, np.nan, flux_of(depth) / DEPTH_SIGMAS)
        forced = rng.random(PATCHES**2) < FORCED_RATE
        return cls(tuple(depths), noise, forced)

    def observe(
        self, flux: Array, z: Array, center: tuple[float, float], rng: np.random.Generator
    ) -> Catalog:
        """Scatter sources over the field, and measure them.

        Parameters
        ----------
        flux : array of shape (sources, bands)
            True fluxes, in microjansky.
        z : array of shape (sources,)
            True redshifts.
        center : tuple of float
            The field's RA and Dec, in degrees.
        rng : Generator
            The source of random numbers.
        """
        x, y = rng.random((2, len(flux)))
        patch = (x * PATCHES).astype(int) * PATCHES + (y * PATCHES).astype(int)
        position = {
            "ra": center[0] + FIELD_WIDTH * (x - 0.5),
            "dec": center[1] + FIELD_WIDTH * (y - 0.5),
        }

        noise = self.noise[patch]
        measured = flux + np.hypot(noise, BRIGHT_ERROR * flux) * rng.standard_normal(flux.shape)
        undetected = (measured < noise) & ~self.forced[patch, None]
        # The quoted error follows the measured flux, so that it cannot give the true one away.
        error = np.where(undetected, noise, np.hypot(noise, BRIGHT_ERROR * measured))
        state = np.select(
            [np.isnan(noise), undetected], [State.UNOBSERVED, State.UNDETECTED], State.MEASURED
        )
        return Catalog.from_fluxes(
            self.bands, measured, error, state=state, z=z, columns=position, keep=tuple(position)
        )


def ids_and_generators(
    train: int, target: int, seed: int
) -> list[tuple[Array, np.random.Generator]]:
    """Ids and a generator for the training set, and others for the target.

    With a generator each, neither depends on the other's draws.
    """
    smaller = min(train, target)
    require(smaller >= 0, f"cannot simulate {smaller} sources. Ask for 0 or more.")
    require(seed >= 0, f"the seed must be 0 or more, not {seed}.")
    ids = np.arange(1, train + target + 1, dtype=np.int64)
    train_rng, target_rng = np.random.default_rng(seed).spawn(2)
    return [(ids[:train], train_rng), (ids[train:], target_rng)]


def as_columns(catalog: Catalog, fluxes: bool = False) -> dict[str, Array]:
    """A simulated catalogue as a survey would publish it.

    Parameters
    ----------
    catalog : Catalog
        From `simulate` or `simulate_agn`.
    fluxes : bool, default False
        If False, give AB magnitudes. A source without a positive flux is then 99, with the
        one-sigma limiting magnitude as its error. If True, give microjansky. A non-detection is
        then 0, with the one-sigma depth as its error.

    Returns
    -------
    dict of str to array
        id, ra and dec in degrees, z_spec, then mag_BAND and magerr_BAND, or flux_BAND and
        fluxerr_BAND, and last any further columns. An unobserved band is NaN.

    Examples
    --------
    >>> from pzazz.simulation import Band, as_columns, simulate
    >>> train, _ = simulate(10, 0, bands={"g": Band("sdss_g0", 24.0)})
    >>> list(as_columns(train))
    ['id', 'ra', 'dec', 'z_spec', 'mag_g', 'magerr_g']
    """
    columns = {
        "id": catalog.id,
        "ra": catalog.column("ra"),
        "dec": catalog.column("dec"),
        "z_spec": catalog.z,
    }
    for index, band in enumerate(catalog.bands):
        flux = np.where(catalog.state[:, index] == State.UNDETECTED, 0, catalog.flux[:, index])
        error = catalog.error[:, index]
        if fluxes:
            columns[f"flux_{band}"] = flux
            columns[f"fluxerr_{band}"] = error.copy()
        else:
            faint = flux <= 0
            flux[faint] = np.nan
            columns[f"mag_{band}"] = np.where(faint, NONDETECTION_MAGNITUDE, magnitude_of(flux))
            columns[f"magerr_{band}"] = np.where(faint, magnitude_of(error), POGSON * error / flux)
    return columns | catalog.columns
