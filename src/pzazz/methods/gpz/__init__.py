"""GPz: a sparse Gaussian process with input-dependent noise (Almosallam, Jarvis & Roberts 2016)."""

from pzazz.methods.gpz.estimator import GPz
from pzazz.methods.gpz.model import GPzModel

__all__ = ["GPz", "GPzModel"]
