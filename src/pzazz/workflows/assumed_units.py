"""Units that nothing stated, set against what galaxies, AGN and stars can look like."""

from dataclasses import replace

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.io.catalogs.source import CatalogSource
from pzazz.methods.population.adaptation import Adaptation
from pzazz.methods.population.curves import Curves
from pzazz.methods.population.estimator import MIN_SOURCES, with_colors
from pzazz.methods.population.units import unit_fault

_MIN_BANDS, _SOURCES = 3, 2000


def unit_doubt(source: CatalogSource, catalog: Catalog | None = None) -> str | None:
    """What is plainly wrong with an assumed unit, and how to mend it; or None.

    `catalog` is some of the source's rows with their curves, if those are at hand.
    """
    if not source.assumed_bands:
        return None
    rng = np.random.default_rng(0)
    if catalog is None:
        filters = {band.name: band.filter for band in source.reading.bands if band.filter}
        catalog = replace(source.sample(_SOURCES, rng, chunks=1), filters=filters)
    curves = Curves.of(catalog, stand_in=True)
    if len(curves.bands) < _MIN_BANDS:
        return None
    sample = with_colors(catalog, curves.bands).sample(_SOURCES, rng)
    if len(sample) < MIN_SOURCES:
        return None
    fault = unit_fault(Adaptation.of(sample, curves.field(curves.reach()), rng), rng)
    if fault is None:
        return None
    if set(np.compress(fault.log_factors, sample.bands)) & set(source.assumed_bands):
        return f"{source.name}: {fault.message}"
    return (
        f"{source.name}: no galaxy has these colours. The unit of "
        f"{','.join(source.assumed_bands)} was assumed, and disagrees with the other bands'. "
        "Give it with --unit."
    )
