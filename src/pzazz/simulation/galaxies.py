"""A simulated survey: a spectroscopic sample in one field, and a fainter target in another."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pzazz.core.catalog import POGSON, Catalog
from pzazz.core.errors import require, unknown
from pzazz.core.stored import Array
from pzazz.sed.filters import named_filters
from pzazz.simulation.colors import MAX_Z, MIN_Z, Colors, named_colors
from pzazz.simulation.imaging import TARGET_FIELD, TRAIN_FIELD, Band, Imaging, ids_and_generators
from pzazz.simulation.population import bright_end_cutoff, draw_galaxies

# The filters of Hatfield et al. 2020. VISTA's Y is "Y_vista" because FITS cannot tell "Y" from "y".
HATFIELD_BANDS = {
    "u": Band("cfht_megacam_us_9301", 25.4),
    "g": Band("hsc_g", 26.5),
    "r": Band("hsc_r", 26.1),
    "i": Band("hsc_i", 25.9),
    "z": Band("hsc_z", 25.1),
    "y": Band("hsc_y", 24.4),
    "Y_vista": Band("vista_vircam_Y", 24.6),
    "J": Band("vista_vircam_J", 24.4),
    "H": Band("vista_vircam_H", 23.8),
    "Ks": Band("vista_vircam_Ks", 23.4),
}

BRIGHTEST, FAINTEST = 17.0, 25.5  # i magnitudes
COUNT_SLOPE = 0.33  # dN/dm goes as 10^(slope m)
LIMIT_WIDTH = 0.35  # magnitudes, over which a sample's completeness falls
MAX_BEYOND_LIMIT = 1.5  # magnitudes; no fainter galaxy is drawn
CHUNK = 1 << 16  # galaxies that are simulated at a time


@dataclass(frozen=True)
class Selection:
    """The chance that a galaxy of i magnitude m, spectral type t and redshift z is in a sample.

        m_50 = limit - passive_penalty exp(-t / 2)
        chance = 1 / (1 + exp((m - m_50) / LIMIT_WIDTH)) / (1 + (z / desert)^5)

    Attributes
    ----------
    limit : float
        The i magnitude at which half are lost.
    passive_penalty : float
        How many magnitudes brighter that is for ellipticals, which have no lines to measure.
    desert : float
        The redshift at which half are lost, as [O II] leaves the spectrograph.
    """

    limit: float
    passive_penalty: float = 0
    desert: float = np.inf

    def chance(self, magnitude: Array, spectral_type: Array, z: Array) -> Array:
        """The chance of each galaxy, from 0 to 1."""
        limit = self.limit - self.passive_penalty * np.exp(-spectral_type / 2)
        completeness = 1 / (1 + np.exp((magnitude - limit) / LIMIT_WIDTH))
        return completeness / (1 + (z / self.desert) ** 5)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """The i magnitude, spectral type and redshift of `size` galaxies, as three rows."""
        sample = np.empty((3, 0))
        faintest = min(self.limit + MAX_BEYOND_LIMIT, FAINTEST)
        while sample.shape[1] < size:
            magnitude = _draw_magnitudes(faintest, size, rng)
            spectral_type, z = draw_galaxies(magnitude, rng)
            chance = self.chance(magnitude, spectral_type, z) * bright_end_cutoff(magnitude, z)
            selected = (rng.random(size) < chance) & (z > MIN_Z) & (z < MAX_Z)
            galaxies = np.array([magnitude, spectral_type, z])
            sample = np.hstack([sample, galaxies[:, selected]])
        return sample[:, :size]


def _draw_magnitudes(faintest: float, size: int, rng: np.random.Generator) -> Array:
    """From the number counts, under which 10^(slope m) is uniform."""
    counts = rng.uniform(10 ** (COUNT_SLOPE * BRIGHTEST), 10 ** (COUNT_SLOPE * faintest), size)
    return np.log10(counts) / COUNT_SLOPE


SPECTROSCOPIC = Selection(limit=23.3, passive_penalty=1.0, desert=1.6)
PHOTOMETRIC = Selection(limit=24.0)


def simulate(
    train: int = 29_663,
    target: int = 24_534,
    *,
    seed: int = 0,
    bands: Mapping[str, tuple[str | Path, float]] = HATFIELD_BANDS,
    shift: bool = True,
    zero_points: Mapping[str, float] | None = None,
) -> tuple[Catalog, Catalog]:
    """Simulate a spectroscopic sample of galaxies, and a fainter target in another field.

    Parameters
    ----------
    train : int, default 29663
        The number of galaxies in the training set. It may be 0.
    target : int, default 24534
        The number in the target. It may be 0.
    seed : int, default 0
        The same seed gives the same catalogues. The training set does not depend on `target`,
        `shift` or `zero_points`.
    bands : dict of str to Band, optional
        Each band's filter curve and five-sigma depth in AB magnitudes, by name. By default, ten
        bands from u to Ks, in the filters of Hatfield et al. (2020).
    shift : bool, default True
        If False, the target is selected and imaged as the training set is.
    zero_points : dict of str to float, optional
        Magnitudes to add to the target, by band.

    Returns
    -------
    train, target : Catalog
        Both have true redshifts, fluxes in microjansky, and the columns ra and dec in degrees.

    Examples
    --------
    >>> import pzazz
    >>> train, target = pzazz.simulate(100, 50)
    >>> len(train), len(target)
    (100, 50)
    >>> train.bands
    ('u', 'g', 'r', 'i', 'z', 'y', 'Y_vista', 'J', 'H', 'Ks')
    """
    zero_points = zero_points or {}
    (train_ids, train_rng), (target_ids, target_rng) = ids_and_generators(train, target, seed)
    require(bands, "there are no bands to simulate. Give at least one.")
    depths = {name: depth for name, (_, depth) in bands.items()}
    _check_bands(depths, zero_points)
    colors = _load_colors(tuple(curve for curve, _ in bands.values()))

    selection = SPECTROSCOPIC
    imaging = Imaging.draw(depths, train_rng)
    spectroscopic = _simulate_field(train_ids, colors, selection, imaging, TRAIN_FIELD, train_rng)

    if shift:
        selection = PHOTOMETRIC
        imaging = Imaging.draw(depths, target_rng)
    photometric = _simulate_field(target_ids, colors, selection, imaging, TARGET_FIELD, target_rng)

    offsets = np.array([zero_points.get(name, 0) for name in bands])
    for values in (photometric.flux, photometric.error):
        values *= np.exp(-offsets / POGSON)
    return spectroscopic, photometric


def _check_bands(depths: Mapping[str, float], zero_points: Mapping[str, float]) -> None:
    for name, value in [*depths.items(), *zero_points.items()]:
        if name not in depths:
            raise unknown("band", name, depths)
        require(
            np.isfinite(value),
            f"band {name!r}: a depth or zero point of {value} is no magnitude. Give a number.",
        )


def _load_colors(curves: tuple[str | Path, ...]) -> Colors:
    """From the cache, unless a curve is a user's file."""
    if set(curves) <= set(named_filters()):
        return named_colors(curves)
    return Colors.through(curves)


def _simulate_field(
    ids: Array,
    colors: Colors,
    selection: Selection,
    imaging: Imaging,
    center: tuple[float, float],
    rng: np.random.Generator,
) -> Catalog:
    chunks = []
    for chunk_ids in np.array_split(ids, len(ids) // CHUNK + 1):
        magnitude, spectral_type, z = selection.draw(len(chunk_ids), rng)
        flux = colors.draw(magnitude, spectral_type, z, rng)
        chunks.append(imaging.observe(flux, z, center, rng))
    return replace(Catalog.concatenate(chunks), id=ids)
