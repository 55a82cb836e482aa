"""GPz: a sparse Gaussian process with input-dependent noise (Almosallam, Jarvis & Roberts 2016)."""

from pzazz.estimators.gpz.estimator import GPz
from pzazz.estimators.gpz.model import GPzModel

__all__ = ["GPz", "GPzModel"]
