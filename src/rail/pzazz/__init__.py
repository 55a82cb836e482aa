"""RAIL finds stages by importing each package in its namespace."""

from pzazz import __version__
from rail.estimation.algos.pzazz import PzazzEstimator, PzazzInformer

__all__ = ["PzazzEstimator", "PzazzInformer", "__version__"]
