"""A model of the galaxy and AGN population, learnt once and seen through any filters."""

from pzazz.methods.population.estimator import Population
from pzazz.methods.population.joining import WithPopulation

__all__ = ["Population", "WithPopulation"]
