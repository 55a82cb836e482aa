"""TPZ: redshift PDFs from the leaves of a random forest (Carrasco Kind & Brunner 2013)."""

from pzazz.methods.tpz.estimator import TPZ, TPZModel

__all__ = ["TPZ", "TPZModel"]
