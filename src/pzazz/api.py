"""The names that `import pzazz` offers."""

from pzazz.combination import combine
from pzazz.core.catalog import Catalog, State
from pzazz.core.errors import InputError
from pzazz.core.flags import Flag
from pzazz.core.grid import Grid
from pzazz.core.pdfs import PDFs
from pzazz.io.catalogs.source import read_catalog
from pzazz.methods.base import Estimator, Model
from pzazz.methods.gpz import GPz
from pzazz.methods.network import Network
from pzazz.methods.photometry.density_ratio import DensityRatio
from pzazz.methods.photometry.features import Colors, Features, LogFluxes, Magnitudes
from pzazz.methods.population import Population, WithPopulation
from pzazz.methods.strategies.calibrate import Calibrate
from pzazz.methods.strategies.contours import ColorContours
from pzazz.methods.strategies.debias import Debias
from pzazz.methods.strategies.extrapolate import Extrapolate
from pzazz.methods.strategies.hybrid import Combine, Hierarchical
from pzazz.methods.strategies.logz import LogZ
from pzazz.methods.strategies.resample import Resample
from pzazz.methods.strategies.rules import AvailableBands, Column, MixtureRegions
from pzazz.methods.strategies.shift import Adapt, Reweight, WeightedValidation
from pzazz.methods.strategies.split import Split
from pzazz.methods.strategies.stack import Stack
from pzazz.methods.templates import Templates
from pzazz.methods.tpz import TPZ
from pzazz.metrics import Outcomes, score
from pzazz.simulation import simulate, simulate_agn
from pzazz.workflows.compare import compare
from pzazz.workflows.evaluate import evaluate
from pzazz.workflows.fit import fit
from pzazz.workflows.match.command import match
from pzazz.workflows.match.matches import Matches
from pzazz.workflows.model import PhotoZ, load
from pzazz.workflows.nz.command import nz
from pzazz.workflows.plot import plot
from pzazz.workflows.predict.command import predict
from pzazz.workflows.reading_pdfs import read_pdfs
from pzazz.workflows.run import run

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
    "Population",
    "Resample",
    "Reweight",
    "Split",
    "Stack",
    "State",
    "Templates",
    "WeightedValidation",
    "WithPopulation",
    "combine",
    "compare",
    "evaluate",
    "fit",
    "load",
    "match",
    "nz",
    "plot",
    "predict",
    "read_catalog",
    "read_pdfs",
    "run",
    "score",
    "simulate",
    "simulate_agn",
]
