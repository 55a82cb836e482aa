"""A survey, ready to be learnt from."""

from dataclasses import dataclass

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.stored import Array
from pzazz.methods.photometry.features import depths
from pzazz.methods.population.photometry import Sources, reference_bands
from pzazz.methods.population.spectra import NODE_STEP, filter_weights, redshift_nodes
from pzazz.sed.filters import load_filter

_MIN_BANDS, _FEW_BANDS = 4, 7


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How a survey chose its sources, and how much it counts."""

    band: str  # in which it was selected
    zmin: float = 0.0  # a sample that was cut in redshift has its prior cut there too
    zmax: float
    share: float  # of the steps, against other surveys' shares
    is_field: bool = False  # selected by magnitude alone, so that it has no population of its own


@dataclass(frozen=True)
class Survey:
    """Its sources, their known redshifts, and its filters."""

    name: str
    sampling: Sampling
    sources: Sources
    log_z: Array  # ln(1+z), or NaN
    width: Array  # of that label
    nodes: Array
    weights: Array  # as from `filter_weights`
    pivots: Array

    @classmethod
    def of(cls, name: str, catalog: Catalog, width: Array, sampling: Sampling) -> "Survey":
        """From a catalogue whose every band has a curve."""
        filters = [load_filter(catalog.filters[band]) for band in catalog.bands]
        pivots = np.array([curve.pivot for curve in filters])
        nodes = redshift_nodes(sampling.zmax)
        nodes = nodes[nodes > np.log1p(sampling.zmin) - NODE_STEP]
        outside = (catalog.z < sampling.zmin) | (catalog.z > sampling.zmax)
        usable = (catalog.measured.sum(1) >= _MIN_BANDS) & ~outside
        catalog = catalog[usable]
        sources = Sources.of(
            catalog, depths(catalog), reference_bands(catalog, pivots, sampling.band)
        )
        weights = filter_weights(filters, nodes)
        return cls(
            name, sampling, sources, np.log1p(catalog.z), width[usable], nodes, weights, pivots
        )

    def batch(self, rows: Array, rng: np.random.Generator) -> Sources:
        """These sources, half of them seen only in a few optical or near-infrared bands.

        Most users have few bands, and their redshifts depend on details that many bands hide.
        """
        shape = len(rows), len(self.pivots)
        reddest = rng.choice([11_000, 11_000, 25_000, 50_000], (len(rows), 1))
        in_range = (self.pivots > 3000) & (self.pivots < reddest)
        order = np.where(in_range, rng.random(shape), 2).argsort(1).argsort(1)
        kept = in_range & (order < _FEW_BANDS)
        thinned = (rng.random((len(rows), 1)) < 0.5) & (kept.sum(1, keepdims=True) >= _MIN_BANDS)
        return self.sources.take(rows).hiding(thinned & ~kept)
