"""How simulated sources are observed and published."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pzazz.core.catalog import POGSON, Catalog, State, flux_of, magnitude_of
from pzazz.core.errors import require
from pzazz.core.stored import Array

BRIGHT_ERROR = 0.01  # the fractional error of a bright source
TRAIN_FIELD, TARGET_FIELD = (150.1, 2.2), (35.7, -4.8)  # the centres of COSMOS and XMM-LSS
FIELD_WIDTH = 1.5  # degrees
PATCHES = 12  # along each side
DEPTH_SCATTER = 0.25  # magnitudes, between patches
GAP_RATE = 0.008  # the share of patches that lack a given band


class Band(NamedTuple):
    curve: str | Path  # a name or a file, for `load_filter`
    depth: float  # the AB magnitude that a typical patch detects at five sigma


@dataclass(frozen=True)
class Imaging:
    """How each patch of a field was observed."""

    bands: tuple[str, ...]
    noise: Array  # one sigma, by patch and band; NaN where the band is lacking
    forced: (
        Array  # by patch: whether a flux below one sigma is published, or only called undetected
    )

    @classmethod
    def draw(
        cls, depths: Mapping[str, float], rng: np.random.Generator, gap_rate: float = GAP_RATE
    ) -> "Imaging":
        depth = rng.normal(list(depths.values()), DEPTH_SCATTER, (PATCHES**2, len(depths)))
        lacking = rng.random(depth.shape) < gap_rate
        lacking[lacking.all(1)] = False
        return cls(
            tuple(depths),
            np.where(lacking, np.nan, flux_of(depth) / 5),
            rng.random(PATCHES**2) < 0.5,
        )

    def observe(
        self, flux: Array, z: Array, center: tuple[float, float], rng: np.random.Generator
    ) -> Catalog:
        x, y = rng.random((2, len(flux)))
        patch = (x * PATCHES).astype(int) * PATCHES + (y * PATCHES).astype(int)
        noise = self.noise[patch]
        seen = flux + np.hypot(noise, BRIGHT_ERROR * flux) * rng.standard_normal(flux.shape)
        undetected = (seen < noise) & ~self.forced[patch, None]
        # The quoted error follows the measured flux, so that it cannot give the true one away.
        error = np.where(undetected, noise, np.hypot(noise, BRIGHT_ERROR * seen))
        state = np.select(
            [np.isnan(noise), undetected], [State.UNOBSERVED, State.UNDETECTED], State.MEASURED
        )
        sky = {
            "ra": center[0] + FIELD_WIDTH * (x - 0.5),
            "dec": center[1] + FIELD_WIDTH * (y - 0.5),
        }
        return Catalog.from_fluxes(
            self.bands, seen, error, state=state, z=z, columns=sky, keep=tuple(sky)
        )


def ids_and_generators(
    train: int, target: int, seed: int
) -> list[tuple[Array, np.random.Generator]]:
    """For the training set and for the target, so that neither depends on the other's draws."""
    require(
        min(train, target) >= 0, f"cannot simulate {min(train, target)} sources. Ask for 0 or more."
    )
    require(seed >= 0, f"the seed must be 0 or more, not {seed}.")
    ids = np.arange(1, train + target + 1, dtype=np.int64)
    return list(zip(np.split(ids, [train]), np.random.default_rng(seed).spawn(2), strict=True))


def as_columns(catalog: Catalog, fluxes: bool = False) -> dict[str, Array]:
    """A simulated catalogue as a survey would publish it, with NaN where a band is unobserved.

    In magnitudes, a source without a positive flux is 99, with the one-sigma limit as its error.
    In microjansky, a non-detection is zero, with the depth as its error. Further columns come last.
    """
    columns = {
        "id": catalog.id,
        "ra": catalog.column("ra"),
        "dec": catalog.column("dec"),
        "z_spec": catalog.z,
    }
    for band, flux, error, state in zip(
        catalog.bands, catalog.flux.T, catalog.error.T, catalog.state.T, strict=True
    ):
        flux = np.where(state == State.UNDETECTED, 0, flux)
        if fluxes:
            columns |= {f"flux_{band}": flux, f"fluxerr_{band}": error.copy()}
        else:
            faint = flux <= 0
            flux[faint] = np.nan
            columns[f"mag_{band}"] = np.where(faint, 99.0, magnitude_of(flux))
            columns[f"magerr_{band}"] = np.where(faint, magnitude_of(error), POGSON * error / flux)
    return columns | catalog.columns
