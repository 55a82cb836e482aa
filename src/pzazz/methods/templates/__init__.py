"""A Bayesian fit of galaxy and AGN spectra to the fluxes."""

from pzazz.methods.templates.estimator import Templates
from pzazz.methods.templates.model import TemplateModel

__all__ = ["TemplateModel", "Templates"]
