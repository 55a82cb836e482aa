"""The names that `import pzazz` offers."""

from pzazz.catalog import Catalog, State
from pzazz.columns import Flag
from pzazz.combination import combine
from pzazz.comparison import compare
from pzazz.errors import InputError
from pzazz.estimators.base import Estimator, Model
from pzazz.estimators.gpz import GPz
from pzazz.estimators.network import Network
from pzazz.estimators.templates import Templates
from pzazz.estimators.tpz import TPZ
from pzazz.evaluation import evaluate
from pzazz.features import Colors, Features, LogFluxes, Magnitudes
from pzazz.grid import Grid
from pzazz.io.catalogs import read_catalog
from pzazz.matching import match
from pzazz.matching.matches import Matches
from pzazz.metrics import Outcomes, score
from pzazz.pdfs import PDFs
from pzazz.photoz import PhotoZ, load
from pzazz.pipeline import run
from pzazz.populations import DensityRatio
from pzazz.simulation import simulate, simulate_agn
from pzazz.strategies.adapt import Adapt
from pzazz.strategies.calibrate import Calibrate
from pzazz.strategies.combine import Combine, Hierarchical
from pzazz.strategies.contours import ColorContours
from pzazz.strategies.debias import Debias
from pzazz.strategies.extrapolate import Extrapolate
from pzazz.strategies.logz import LogZ
from pzazz.strategies.partitions import AvailableBands, Column
from pzazz.strategies.regions import MixtureRegions
from pzazz.strategies.resample import Resample
from pzazz.strategies.shift import Reweight, WeightedValidation
from pzazz.strategies.split import Split
from pzazz.strategies.stack import Stack
from pzazz.survey import predict
from pzazz.tomography import nz
from pzazz.training import fit

__all__ = [
    "TPZ",
    "Adapt",
    "AvailableBands",
    "Calibrate",
    "Catalog",
    "ColorContours",
    "Colors",
    "Column",
    "Combine",
    "Debias",
    "DensityRatio",
    "Estimator",
    "Extrapolate",
    "Features",
    "Flag",
    "GPz",
    "Grid",
    "Hierarchical",
    "InputError",
    "LogFluxes",
    "LogZ",
    "Magnitudes",
    "Matches",
    "MixtureRegions",
    "Model",
    "Network",
    "Outcomes",
    "PDFs",
    "PhotoZ",
    "Resample",
    "Reweight",
    "Split",
    "Stack",
    "State",
    "Templates",
    "WeightedValidation",
    "combine",
    "compare",
    "evaluate",
    "fit",
    "load",
    "match",
    "nz",
    "predict",
    "read_catalog",
    "run",
    "score",
    "simulate",
    "simulate_agn",
]
