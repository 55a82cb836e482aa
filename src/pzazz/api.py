"""The names that `import pzazz` offers."""

from pzazz.catalog import Catalog, State
from pzazz.columns import Flag
from pzazz.errors import InputError
from pzazz.estimators.base import Estimator, Model
from pzazz.estimators.gpz import GPz
from pzazz.evaluation import evaluate
from pzazz.features import Colors, Features, LogFluxes, Magnitudes
from pzazz.grid import Grid
from pzazz.io.catalogs import read_catalog
from pzazz.metrics import Outcomes, score
from pzazz.pdfs import PDFs
from pzazz.photoz import PhotoZ, load
from pzazz.pipeline import run
from pzazz.simulation import simulate
from pzazz.training import fit

__all__ = [
    "Catalog",
    "Colors",
    "Estimator",
    "Features",
    "Flag",
    "GPz",
    "Grid",
    "InputError",
    "LogFluxes",
    "Magnitudes",
    "Model",
    "Outcomes",
    "PDFs",
    "PhotoZ",
    "State",
    "evaluate",
    "fit",
    "load",
    "read_catalog",
    "run",
    "score",
    "simulate",
]
