"""A simulated survey of galaxies: a spectroscopic sample in one field, and a fainter target in another."""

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
from pzazz.simulation.population import bright_end, draw_galaxies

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

BRIGHTEST, FAINTEST = 17.0, 25.5
COUNT_SLOPE = 0.33  # dN/dm goes as 10^(slope m)
CHUNK = 1 << 16


@dataclass(frozen=True)
class Selection:
    """The chance that a galaxy is in a sample."""

    limit: float  # the i magnitude at which half are lost
    passive_penalty: float = (
        0  # how much brighter that is for ellipticals, which have no lines to measure
    )
    desert: float = np.inf  # the redshift at which half are lost, as [O II] leaves the spectrograph

    def chance(self, magnitude: Array, spectral_type: Array, z: Array) -> Array:
        limit = self.limit - self.passive_penalty * np.exp(-spectral_type / 2)
        return 1 / (1 + np.exp((magnitude - limit) / 0.35)) / (1 + (z / self.desert) ** 5)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """The i magnitude, spectral type and redshift of `size` galaxies, as three rows."""
        kept = np.empty((3, 0))
        faintest = min(self.limit + 1.5, FAINTEST)
        while kept.shape[1] < size:
            counts = rng.uniform(
                10 ** (COUNT_SLOPE * BRIGHTEST), 10 ** (COUNT_SLOPE * faintest), size
            )
            magnitude = np.log10(counts) / COUNT_SLOPE
            spectral_type, z = draw_galaxies(magnitude, rng)
            chance = self.chance(magnitude, spectral_type, z) * bright_end(magnitude, z)
            chosen = (rng.random(size) < chance) & (z > MIN_Z) & (z < MAX_Z)
            kept = np.hstack([kept, np.array([magnitude, spectral_type, z])[:, chosen]])
        return kept[:, :size]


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
    """A training set and a target of these sizes, both with true redshifts.

    `bands` gives each band's filter curve and five-sigma depth. Without `shift`, the target is selected and imaged
    as the training set is. `zero_points` are added to the target's magnitudes.
    """
    zero_points = zero_points or {}
    (train_ids, train_rng), (target_ids, target_rng) = ids_and_generators(train, target, seed)
    require(bands, "there are no bands to simulate. Give at least one.")
    depths = {name: depth for name, (_, depth) in bands.items()}
    for name, value in [*depths.items(), *zero_points.items()]:
        if name not in bands:
            raise unknown("band", name, bands)
        require(
            np.isfinite(value),
            f"band {name!r}: a depth or zero point of {value} is no magnitude. Give a number.",
        )
    curves = tuple(curve for curve, _ in bands.values())
    colors = (named_colors if set(curves) <= set(named_filters()) else Colors.through)(curves)

    def survey(
        ids: Array,
        selection: Selection,
        imaging: Imaging,
        center: tuple[float, float],
        rng: np.random.Generator,
    ) -> Catalog:
        chunks = []
        for chunk in np.array_split(ids, len(ids) // CHUNK + 1):
            magnitude, spectral_type, z = selection.draw(len(chunk), rng)
            chunks.append(
                imaging.observe(colors.draw(magnitude, spectral_type, z, rng), z, center, rng)
            )
        return replace(Catalog.concatenate(chunks), id=ids)

    selection, imaging = SPECTROSCOPIC, Imaging.draw(depths, train_rng)
    spectroscopic = survey(train_ids, selection, imaging, TRAIN_FIELD, train_rng)
    if shift:
        selection, imaging = PHOTOMETRIC, Imaging.draw(depths, target_rng)
    photometric = survey(target_ids, selection, imaging, TARGET_FIELD, target_rng)
    for values in (photometric.flux, photometric.error):
        values *= np.exp(-np.array([zero_points.get(name, 0) for name in bands]) / POGSON)
    return spectroscopic, photometric
