"""Finding the population model inside a fitted one."""

from collections.abc import Iterator
from dataclasses import fields

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.stored import Array, walk
from pzazz.methods.base import Estimator, Model
from pzazz.methods.population import Population, WithPopulation
from pzazz.methods.population.curves import Curves
from pzazz.methods.population.joining import MIN_JOINED_FILTERS
from pzazz.methods.population.model import PopulationModel
from pzazz.methods.strategies.split import SplitModel


def may_hold_physics(estimator: Estimator, train: Catalog) -> bool:
    """Whether its fit to these sources may hold a population model."""
    is_placed = len(Curves.of(train, stand_in=True).bands) >= MIN_JOINED_FILTERS
    joins = any(part.use_templates for part in walk(estimator, WithPopulation))
    return any(walk(estimator, Population)) or (joins and is_placed)


def population_models(core: Model) -> list[PopulationModel]:
    """Those that hold their spectra."""
    return [model for model in walk(core, PopulationModel) if model.rest_frame is not None]


def physics_by_rows(core: Model, catalog: Catalog) -> Iterator[tuple[Array, PopulationModel]]:
    """Rows of the catalogue, and the population model that speaks for them. Some may have none."""
    if not population_models(core):
        return
    if isinstance(core, PopulationModel):
        yield np.arange(len(catalog)), core
    elif isinstance(core, SplitModel):
        for rows, group in core.main_groups(catalog):
            for inner, model in physics_by_rows(group, catalog[rows]):
                yield rows[inner], model
    else:
        parts = tuple(getattr(core, field.name) for field in fields(core))
        yield from physics_by_rows(next(filter(population_models, walk(parts, Model))), catalog)
