"""What a model says of a sample of the target and of the spectra, for judging an n(z)."""

from dataclasses import dataclass, replace

import numpy as np

from pzazz.core.catalog import POGSON, Catalog
from pzazz.core.compute.chunks import PREDICT_ROWS, spans
from pzazz.core.compute.parallel import parallel_map
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.photometry.features import Features
from pzazz.methods.photometry.missing import FilledFeatures
from pzazz.workflows.model import PhotoZ
from pzazz.workflows.physics import physics_by_rows, population_models

# What a magnitude of brightness, and a unit of ln(1 + z_phot), count for beside one of colour.
_BRIGHTNESS_SCALE, _REDSHIFT_SCALE = 0.3, 3.0
_MAX_AXES = 6
_MAX_MODES, _PERTURBED_SOURCES = 6, 2000
_PERTURBATION = 0.02  # mag


@dataclass(frozen=True)
class Places:
    """The space in which sources are neighbours: mean magnitude, scaled down, and colours."""

    features: FilledFeatures
    axes: Array  # the principal ones, if there are many

    @classmethod
    def fit(cls, sources: Catalog, rng: np.random.Generator) -> "Places":
        """To the spectra or, without any, to the target."""
        features = Features(magnitudes="mean", colors="adjacent", extras=False)
        filled = FilledFeatures.fit(features, sources, rng)
        whole = cls(filled, np.eye(len(filled.features.names)))
        if len(whole.axes) <= _MAX_AXES:
            return whole
        return cls(filled, np.linalg.eigh(np.cov(whole.colors(sources).T))[1][:, -_MAX_AXES:])

    def colors(self, catalog: Catalog) -> Array:
        """Sources by all the coordinates."""
        scale = np.append(_BRIGHTNESS_SCALE, np.ones(len(self.axes) - 1))
        return self.features(catalog)[:, : len(scale)] * scale

    def __call__(self, catalog: Catalog, z_phot: Array) -> Array:
        """Sources by the axes, and then z_phot."""
        redshift = _REDSHIFT_SCALE * np.log1p(z_phot)
        return np.column_stack([self.colors(catalog) @ self.axes, redshift])


def predicted(model: PhotoZ, photometry: Catalog) -> PDFs:
    """Of sources that are already in the model's bands and on its zero points."""

    def predict(rows: slice) -> PDFs:
        return model.finished(photometry[rows], model.core.predict(photometry[rows]))

    return PDFs.concatenate(list(parallel_map(predict, spans(len(photometry), PREDICT_ROWS))))


def physical_pdfs(model: PhotoZ, photometry: Catalog, mass: Array) -> Array | None:
    """Those of the population model alone, or `mass` where it has none; None without one."""
    if not population_models(model.core):
        return None
    mass = mass.copy()
    for rows, physical in physics_by_rows(model.core, photometry):
        if physical is not model.core:
            alone = replace(model, core=replace(physical, stars=None), coverage=None, stars=None)
            mass[rows] = predicted(alone, photometry[rows]).mass
    return mass


def zero_point_changes(model: PhotoZ, photometry: Catalog, mass: Array, sigma: float) -> Array:
    """`Systematics.zero_points`, for an error of `sigma` mag in each band.

    The modes are cosines along the bands, of which the smoothest few are kept.
    """
    photometry, mass = photometry[:_PERTURBED_SOURCES], mass[:_PERTURBED_SOURCES]
    bands, z = len(photometry.bands), model.grid.centers
    orders = np.arange(1, min(bands, _MAX_MODES + 1))
    modes = np.sqrt(2 / bands) * np.cos(np.outer(orders, np.arange(bands) + 0.5) * np.pi / bands)
    changes = np.zeros((len(modes), len(photometry), 2))
    for change, mode in zip(changes, modes, strict=True):
        factor = np.exp(_PERTURBATION * mode / POGSON)
        moved = replace(photometry, flux=photometry.flux * factor, error=photometry.error * factor)
        change[:] = (predicted(model, moved).mass - mass) @ np.column_stack([z, z**2])
    return changes * sigma / _PERTURBATION
