"""A Bayesian fit of galaxy and AGN spectra to the fluxes."""

from pzazz.estimators.templates.estimator import Templates
from pzazz.estimators.templates.model import TemplateModel

__all__ = ["TemplateModel", "Templates"]
