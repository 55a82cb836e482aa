"""A model of the galaxy and AGN population, learnt once and seen through any filters."""

from pzazz.methods.population.estimator import Population

__all__ = ["Population"]
