"""A Bayesian fit of galaxy and AGN spectra to the fluxes."""

from pzazz.methods.templates.estimator import Templates
from pzazz.methods.templates.legacy import TemplateModel
from pzazz.methods.templates.model import TemplateFit

__all__ = ["TemplateFit", "TemplateModel", "Templates"]
