"""What spectra teach a template fit.

Each step fits the sources at their true redshifts, and then updates one part of the model.
The templates are fitted without their modes, which would take up the misfit that is to be learnt.
"""

from dataclasses import replace

import numpy as np

from pzazz.core.catalog import POGSON, Catalog
from pzazz.core.stored import Array
from pzazz.methods.templates.model import TemplateFit
from pzazz.methods.templates.prior import Prior
from pzazz.sed.library import Kind

# So that galaxy templates are corrected to fit galaxies, and AGN ones only what those cannot fit.
_AGN_ODDS = 0.01

# Zero points and error floors, in magnitudes.
_MIN_FLOOR = 0.01
_MAX_FLOOR = 0.3
_MIN_SIGNAL_TO_NOISE = 2
_MIN_SOURCES = 10  # above it, in a band
_MAD_TO_SIGMA = 1.4826
# The fit takes up some of each residual, so both updates are over-relaxed.
_OFFSET_GAIN = 1.4
_FLOOR_GAIN = 1.3
_SHRINK = 0.005  # a step; a tilt across the zero points mimics dust, and would otherwise drift

# Corrections to the templates, in ln(flux), are linear between knots in ln(rest wavelength).
_KNOTS = np.arange(np.log(900), np.log(60_000), 0.07)
_CORRECTION_PRECISION = 1 / 0.04**2  # of the prior that a template is right at a knot
_MAX_CORRECTION = 0.2  # a step
_KIND_COUPLING = 0.03  # how much a template learns from each other one of its kind
_STUDENT_DEGREES = 4  # of freedom of the residuals

_SHARE_PRIOR = 0.1  # added to each template's count, as a fraction of the mean count


class FitAtTrueRedshifts:
    """Every template against every source, at its true redshift.

    Attributes
    ----------
    flux, weight
        Sources by bands: the fluxes, and 1 / sigma^2.
    likelihood, membership
        Sources by templates: p(fluxes | template) on each source's own scale, and p(template).
    models
        Sources by templates by bands: each template, scaled to fit.
    fitted
        Sources by bands: the mean of those, weighted by membership.
    """

    def __init__(self, model: TemplateFit, spectra: Catalog) -> None:
        self.model = model
        self.spectra = spectra
        self.flux, self.weight, self.magnitude = model.photometry(spectra)
        models = _interpolate_fluxes(model, spectra.z)
        cross = np.einsum("nb,ntb->nt", self.weight * self.flux, models)
        norm = np.einsum("nb,ntb->nt", self.weight, models**2)
        scale = np.maximum(cross, 0) / np.maximum(norm, 1e-300)
        chi2 = np.maximum((self.weight * self.flux**2).sum(1)[:, None] - scale * cross, 0)
        # If even the best fits badly, the errors are scaled up until its chi^2 is 2 a band.
        best_chi2 = chi2.min(1, keepdims=True)
        inflation = np.maximum(1, best_chi2 / (2 * models.shape[2]))
        self.likelihood = np.exp((best_chi2 - chi2) / 2 / inflation)
        odds = model.shares * np.where(model.kinds == Kind.AGN, _AGN_ODDS, 1)
        self.membership = self.likelihood * odds / (self.likelihood @ odds)[:, None]
        self.models = models * scale[..., None]
        self.fitted = np.einsum("nt,ntb->nb", self.membership, self.models)

    def update_photometry(self, learn_offsets: bool, learn_floors: bool) -> TemplateFit:
        """Move the zero points by the median residual, and the floors by the residuals' size."""
        photometry = self.model.photometry
        offsets = photometry.offsets.copy()
        floors = photometry.floor.copy()
        for band in range(len(offsets)):
            flux = self.flux[:, band]
            fitted = self.fitted[:, band]
            signal_to_noise = flux * np.sqrt(self.weight[:, band])
            rows = (signal_to_noise > _MIN_SIGNAL_TO_NOISE) & (fitted > 0)
            if rows.sum() < _MIN_SOURCES:
                continue
            residual = POGSON * np.log(flux[rows] / fitted[rows])
            median = np.median(residual)
            if learn_offsets:
                offsets[band] += _OFFSET_GAIN * median
            if learn_floors:
                sigma = POGSON / signal_to_noise[rows]
                factor = _FLOOR_GAIN * _MAD_TO_SIGMA * np.median(np.abs(residual - median) / sigma)
                floors[band] = np.clip(floors[band] * factor, _MIN_FLOOR, _MAX_FLOOR)
        offsets -= np.median(offsets)
        offsets -= np.clip(offsets, -_SHRINK, _SHRINK)
        return replace(self.model, photometry=replace(photometry, offsets=offsets, floor=floors))

    def update_shapes(self) -> TemplateFit:
        """Correct each template toward the sources that it fits, by one Gauss-Newton step.

        The correction is a function of rest wavelength, so it carries to other redshifts.
        """
        model = self.model
        inverse_sigma = np.sqrt(self.weight)[:, None]
        residuals = (self.flux[:, None] - self.models) * inverse_sigma
        slopes = self.models * inverse_sigma  # of the model over sigma, in ln(flux)
        weight = (self.membership * self.spectra.weight[:, None])[..., None]
        weight = weight / (1 + residuals**2 / _STUDENT_DEGREES)

        # Sum over sources and bands, to give templates by knots.
        at_sources = _knot_weights(model.photometry.pivots, self.spectra.z)
        gradient = np.tensordot(weight * slopes * residuals, at_sources, ((0, 2), (0, 1)))
        curvature = np.tensordot(weight * slopes * slopes, at_sources, ((0, 2), (0, 1)))

        same_kind = model.kinds[:, None] == model.kinds
        coupling = np.where(same_kind, _KIND_COUPLING, 0) + np.eye(len(model.kinds))
        correction = coupling @ gradient / (coupling @ curvature + _CORRECTION_PRECISION)
        correction = np.clip(correction, -_MAX_CORRECTION, _MAX_CORRECTION)
        at_models = _knot_weights(model.photometry.pivots, model.z)
        fluxes = model.fluxes * np.exp(np.tensordot(correction, at_models, (1, 2)))[:, :, None]
        return replace(model, fluxes=fluxes.astype(np.float32))

    def template_shares(self) -> Array:
        """Each template's share of the sources of its kind."""
        counts = self.spectra.weight @ self.membership
        counts += _SHARE_PRIOR * counts.mean()
        return counts / np.bincount(self.model.kinds, counts)[self.model.kinds]

    def update_prior(self, prior: Prior) -> TemplateFit:
        """Fit p(z, kind | magnitude) to the sources."""
        is_of_kind = self.model.kinds[:, None] == np.arange(len(Kind))
        by_kind = (self.likelihood * self.model.shares) @ is_of_kind
        prior = prior.fit(self.magnitude, self.spectra.z, by_kind, self.spectra.weight)
        return replace(self.model, prior=prior)


def _interpolate_fluxes(model: TemplateFit, z: Array) -> Array:
    """The templates at these redshifts: sources by templates by bands."""
    nodes = model.z
    position = np.interp(z, nodes, np.arange(len(nodes)))
    below = np.minimum(position.astype(int), len(nodes) - 2)
    fraction = (position % 1)[:, None]
    mean = model.fluxes[:, :, 0]
    fluxes = mean[:, below] * (1 - fraction) + mean[:, below + 1] * fraction
    return fluxes.transpose(1, 0, 2)


def _knot_weights(pivots: Array, z: Array) -> Array:
    """Linear interpolation at each band's rest wavelength: redshifts by bands by knots."""
    log_wavelength = np.log(pivots) - np.log1p(z)[:, None]
    return np.maximum(0, 1 - np.abs(log_wavelength[..., None] - _KNOTS) / (_KNOTS[1] - _KNOTS[0]))
