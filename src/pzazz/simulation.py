"""A simulated survey: a spectroscopic sample in one field, and a fainter target in another."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pzazz.catalog import POGSON, Catalog, State, flux_of, magnitude_of
from pzazz.errors import require, unknown
from pzazz.sed.filters import load_filter, named_filters
from pzazz.sed.photometry import flux_table
from pzazz.sed.population import bright_end, draw_galaxies
from pzazz.sed.templates import galaxy_templates
from pzazz.stored import Array


class Band(NamedTuple):
    curve: str | Path  # a sedpy name or a file
    depth: float  # the AB magnitude that a typical patch detects at five sigma


# The filters of Hatfield et al. 2020. VISTA's Y is "Yv" because FITS cannot tell "Y" from "y".
HATFIELD_BANDS = {
    "u": Band("cfht_megacam_us_9301", 25.4),
    "g": Band("hsc_g", 26.5),
    "r": Band("hsc_r", 26.1),
    "i": Band("hsc_i", 25.9),
    "z": Band("hsc_z", 25.1),
    "y": Band("hsc_y", 24.4),
    "Yv": Band("vista_vircam_Y", 24.6),
    "J": Band("vista_vircam_J", 24.4),
    "H": Band("vista_vircam_H", 23.8),
    "Ks": Band("vista_vircam_Ks", 23.4),
}

SELECTION_FILTER = "hsc_i"
BRIGHTEST, FAINTEST = 17.0, 25.5
COUNT_SLOPE = 0.33  # dN/dm goes as 10^(slope m)
MIN_Z, MAX_Z = 0.01, 5.0
Z_STEP = 0.004  # of the flux table, in ln(1+z)
BLENDS = 3  # between neighbouring templates
REDDENING = np.linspace(0, 0.5, 11)
# Each galaxy departs from its template by a random curve: straight between these knots, with this r.m.s. in magnitudes.
KNOTS = np.log(np.geomspace(900, 50_000, 17))
KNOT_SCATTER = np.interp(KNOTS, np.log([1500, 4000]), [0.22, 0.075])
BAND_SCATTER = 0.02  # magnitudes of aperture and blending errors, which the quoted errors leave out
BRIGHT_ERROR = 0.01  # the fractional error of a bright source

TRAIN_FIELD, TARGET_FIELD = (150.1, 2.2), (35.7, -4.8)  # the centres of COSMOS and XMM-LSS
FIELD_WIDTH = 1.5  # degrees
PATCHES = 12  # along each side
DEPTH_SCATTER = 0.25  # magnitudes, between patches
GAP_RATE = 0.008  # the share of patches that lack a given band
CHUNK = 1 << 16


@dataclass(frozen=True)
class Selection:
    """The chance that a galaxy is in a sample."""

    limit: float  # the i magnitude at which half are lost
    passive_penalty: float = 0  # how much brighter that is for ellipticals, which have no lines to measure
    desert: float = np.inf  # the redshift at which half are lost, as [O II] leaves the spectrograph

    def chance(self, magnitude: Array, spectral_type: Array, z: Array) -> Array:
        limit = self.limit - self.passive_penalty * np.exp(-spectral_type / 2)
        return 1 / (1 + np.exp((magnitude - limit) / 0.35)) / (1 + (z / self.desert) ** 5)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """The i magnitude, spectral type and redshift of `size` galaxies, as three rows."""
        kept = np.empty((3, 0))
        faintest = min(self.limit + 1.5, FAINTEST)
        while kept.shape[1] < size:
            counts = rng.uniform(10 ** (COUNT_SLOPE * BRIGHTEST), 10 ** (COUNT_SLOPE * faintest), size)
            magnitude = np.log10(counts) / COUNT_SLOPE
            spectral_type, z = draw_galaxies(magnitude, rng)
            chance = self.chance(magnitude, spectral_type, z) * bright_end(magnitude, z)
            chosen = (rng.random(size) < chance) & (z > MIN_Z) & (z < MAX_Z)
            kept = np.hstack([kept, np.array([magnitude, spectral_type, z])[:, chosen]])
        return kept[:, :size]


SPECTROSCOPIC = Selection(limit=23.3, passive_penalty=1.0, desert=1.6)
PHOTOMETRIC = Selection(limit=24.0)


@dataclass(frozen=True)
class Colors:
    """Noiseless photometry of galaxies."""

    table: Array  # flux over that in the selection filter, by template, reddening, redshift and band
    pivots: Array

    @classmethod
    def through(cls, curves: tuple[str | Path, ...]) -> "Colors":
        filters = [load_filter(curve) for curve in [*curves, SELECTION_FILTER]]
        z = np.expm1(np.arange(0, np.log1p(MAX_Z) + 2 * Z_STEP, Z_STEP))
        table = flux_table(galaxy_templates(BLENDS), REDDENING, z, filters)
        return cls(table[..., :-1] / table[..., -1:], np.array([curve.pivot for curve in filters[:-1]]))

    def draw(self, magnitude: Array, spectral_type: Array, z: Array, rng: np.random.Generator) -> Array:
        """Fluxes by galaxy and band, each galaxy with its own dust and its own departure from the templates."""
        template = np.rint(spectral_type * (BLENDS + 1)).astype(int)
        # The young templates are free of dust, and the observed ones already hold some.
        reddening = rng.exponential(np.interp(spectral_type, [0, 2, 5, 6], [0.02, 0.07, 0.07, 0.15]))
        dust = np.digitize(reddening, (REDDENING[1:] + REDDENING[:-1]) / 2)
        part, whole = np.modf(np.log1p(z) / Z_STEP)
        nearer, farther = (self.table[template, dust, whole.astype(int) + step] for step in (0, 1))
        ratio = nearer + part[:, None] * (farther - nearer)

        departures = KNOT_SCATTER * rng.standard_normal((len(z), len(KNOTS)))
        knot = np.interp(np.log(self.pivots / (1 + z[:, None])), KNOTS, np.arange(len(KNOTS)))
        # Interpolate along all the galaxies' knots, laid end to end.
        knot += len(KNOTS) * np.arange(len(z))[:, None]
        below, above = (departures.take(rounded(knot).astype(int)) for rounded in (np.floor, np.ceil))
        departure = below + knot % 1 * (above - below)
        return ratio * flux_of(magnitude[:, None] + departure + BAND_SCATTER * rng.standard_normal(ratio.shape))


named_colors = cache(Colors.through)  # for sedpy's curves alone: a user's file may change


@dataclass(frozen=True)
class Imaging:
    """How each patch of a field was observed."""

    bands: tuple[str, ...]
    noise: Array  # one sigma, by patch and band; NaN where the band is lacking
    forced: Array  # by patch: whether a flux below one sigma is published, or only called undetected

    @classmethod
    def draw(cls, depths: Mapping[str, float], rng: np.random.Generator) -> "Imaging":
        depth = rng.normal(list(depths.values()), DEPTH_SCATTER, (PATCHES**2, len(depths)))
        lacking = rng.random(depth.shape) < GAP_RATE
        lacking[lacking.all(1)] = False
        return cls(tuple(depths), np.where(lacking, np.nan, flux_of(depth) / 5), rng.random(PATCHES**2) < 0.5)

    def observe(self, flux: Array, z: Array, center: tuple[float, float], rng: np.random.Generator) -> Catalog:
        x, y = rng.random((2, len(flux)))
        patch = (x * PATCHES).astype(int) * PATCHES + (y * PATCHES).astype(int)
        noise = self.noise[patch]
        seen = flux + np.hypot(noise, BRIGHT_ERROR * flux) * rng.standard_normal(flux.shape)
        undetected = (seen < noise) & ~self.forced[patch, None]
        # The quoted error follows the measured flux, so that it cannot give the true one away.
        error = np.where(undetected, noise, np.hypot(noise, BRIGHT_ERROR * seen))
        state = np.select([np.isnan(noise), undetected], [State.UNOBSERVED, State.UNDETECTED], State.MEASURED)
        sky = {"ra": center[0] + FIELD_WIDTH * (x - 0.5), "dec": center[1] + FIELD_WIDTH * (y - 0.5)}
        return Catalog.from_fluxes(self.bands, seen, error, state=state, z=z, columns=sky, keep=tuple(sky))


def simulate(
    train: int = 29_663,
    target: int = 24_534,
    *,
    seed: int = 0,
    bands: Mapping[str, tuple[str | Path, float]] = HATFIELD_BANDS,
    shift: bool = True,
    zero_points: Mapping[str, float] | None = None,
) -> tuple[Catalog, Catalog]:
    """A training set and a target of these sizes, both with true redshifts.

    `bands` gives each band's filter curve and five-sigma depth. Without `shift`, the target is selected and imaged
    as the training set is. `zero_points` are added to the target's magnitudes.
    """
    zero_points = zero_points or {}
    require(min(train, target) >= 0, f"cannot simulate {min(train, target)} sources. Ask for 0 or more.")
    require(seed >= 0, f"the seed must be 0 or more, not {seed}.")
    require(bands, "there are no bands to simulate. Give at least one.")
    depths = {name: depth for name, (_, depth) in bands.items()}
    for name, value in [*depths.items(), *zero_points.items()]:
        if name not in bands:
            raise unknown("band", name, bands)
        require(np.isfinite(value), f"band {name!r}: a depth or zero point of {value} is no magnitude. Give a number.")
    curves = tuple(curve for curve, _ in bands.values())
    colors = (named_colors if set(curves) <= set(named_filters()) else Colors.through)(curves)

    def survey(
        ids: Array, selection: Selection, imaging: Imaging, center: tuple[float, float], rng: np.random.Generator
    ) -> Catalog:
        chunks = []
        for chunk in np.array_split(ids, len(ids) // CHUNK + 1):
            magnitude, spectral_type, z = selection.draw(len(chunk), rng)
            chunks.append(imaging.observe(colors.draw(magnitude, spectral_type, z, rng), z, center, rng))
        return replace(Catalog.concatenate(chunks), id=ids)

    train_rng, target_rng = np.random.default_rng(seed).spawn(2)
    ids = np.arange(1, train + target + 1, dtype=np.int64)
    selection, imaging = SPECTROSCOPIC, Imaging.draw(depths, train_rng)
    spectroscopic = survey(ids[:train], selection, imaging, TRAIN_FIELD, train_rng)
    if shift:
        selection, imaging = PHOTOMETRIC, Imaging.draw(depths, target_rng)
    photometric = survey(ids[train:], selection, imaging, TARGET_FIELD, target_rng)
    for values in (photometric.flux, photometric.error):
        values *= np.exp(-np.array([zero_points.get(name, 0) for name in bands]) / POGSON)
    return spectroscopic, photometric


def as_columns(catalog: Catalog, fluxes: bool = False) -> dict[str, Array]:
    """A simulated catalogue as a survey would publish it, with NaN where a band is unobserved.

    In magnitudes, a source without a positive flux is 99, with the one-sigma limit as its error.
    In microjansky, a non-detection is zero, with the depth as its error.
    """
    columns = {"id": catalog.id, "ra": catalog.column("ra"), "dec": catalog.column("dec"), "z_spec": catalog.z}
    for band, flux, error, state in zip(catalog.bands, catalog.flux.T, catalog.error.T, catalog.state.T, strict=True):
        flux = np.where(state == State.UNDETECTED, 0, flux)
        if fluxes:
            columns |= {f"flux_{band}": flux, f"fluxerr_{band}": error.copy()}
        else:
            faint = flux <= 0
            flux[faint] = np.nan
            columns[f"mag_{band}"] = np.where(faint, 99.0, magnitude_of(flux))
            columns[f"magerr_{band}"] = np.where(faint, magnitude_of(error), POGSON * error / flux)
    return columns
