"""What spectra teach a template fit. Each step fits at the true redshifts, and then moves one thing to suit."""

from dataclasses import replace

import numpy as np

from pzazz.core.catalog import POGSON, Catalog
from pzazz.core.stored import Array
from pzazz.methods.templates.model import TemplateModel, chi_squares
from pzazz.sed.library import Kind

_MIN_FLOOR = 0.01
_AGN_ODDS = 0.01  # so that galaxy templates are bent to fit galaxies, and AGN ones only to fit what those cannot
_KNOTS = np.arange(np.log(900), np.log(60_000), 0.07)  # of the corrections, in ln(rest wavelength)
_SHRINK = (
    0.005  # magnitudes a step; a tilt across the zero points mimics dust, and would otherwise drift
)
_UNMOVED = (
    1 / 0.04**2
)  # the precision, in magnitudes, of the belief that a template is right at a knot


class Fit:
    """Every template against every source, at its true redshift."""

    def __init__(self, model: TemplateModel, spectra: Catalog) -> None:
        self.model, self.spectra = model, spectra
        place = np.interp(spectra.z, model.prior.z, np.arange(len(model.prior.z)))
        below, part = np.minimum(place.astype(int), len(model.prior.z) - 2), (place % 1)[:, None]
        models = (
            model.fluxes[:, below] * (1 - part) + model.fluxes[:, below + 1] * part
        ).transpose(1, 0, 2)
        self.flux, self.weight, self.magnitude = model.photometry(spectra)
        chi2, scale = chi_squares(self.flux, self.weight, models)
        least = chi2.min(1, keepdims=True)
        self.likelihood = np.exp((least - chi2) / 2 / np.maximum(1, least / (2 * models.shape[2])))
        odds = model.shares * np.where(model.kinds == Kind.AGN, _AGN_ODDS, 1)
        self.member = self.likelihood * odds / (self.likelihood @ odds)[:, None]
        self.models = models * scale[..., None]
        self.fitted = np.einsum("nt,ntb->nb", self.member, self.models)

    def photometry(self, offsets: bool, floors: bool) -> TemplateModel:
        """The zero points by the median residual, and the floors by the residuals' size."""
        found = self.model.photometry
        offset, floor = found.offsets.copy(), found.floor.copy()
        for b, (flux, weight, fitted) in enumerate(
            zip(self.flux.T, self.weight.T, self.fitted.T, strict=True)
        ):
            rows = (flux * np.sqrt(weight) > 2) & (fitted > 0)
            if rows.sum() >= 10:
                residual, sigma = (
                    POGSON * np.log(flux[rows] / fitted[rows]),
                    POGSON / (flux * np.sqrt(weight))[rows],
                )
                offset[b] += (
                    1.4 * np.median(residual) * offsets
                )  # over-relaxed, since the fit took up some
                pull = (
                    1.3 * 1.4826 * np.median(np.abs(residual - np.median(residual)) / sigma)
                )  # likewise
                floor[b] = np.clip(floor[b] * pull, _MIN_FLOOR, 0.3) if floors else floor[b]
        offset -= np.median(offset)
        offset -= np.clip(offset, -_SHRINK, _SHRINK)
        return replace(self.model, photometry=replace(found, offsets=offset, floor=floor))

    def shapes(self) -> TemplateModel:
        """Each template bent, by rest wavelength, toward the sources that it fits. That carries to other redshifts."""
        log_pivots = np.log(self.model.photometry.pivots)
        near = _hats(log_pivots - np.log1p(self.spectra.z)[:, None])  # sources by bands by knots
        pulls = (self.flux[:, None] - self.models) * np.sqrt(self.weight)[:, None]
        slopes = self.models * np.sqrt(self.weight)[:, None]
        trust = (self.member * self.spectra.weight[:, None])[..., None] / (
            1 + pulls**2 / 4
        )  # Student's t
        gradient, curvature = (
            np.tensordot(trust * slopes * part, near, ((0, 2), (0, 1))) for part in (pulls, slopes)
        )
        # A template also learns from the others of its kind.
        related = 0.03 * (self.model.kinds[:, None] == self.model.kinds) + np.eye(
            len(self.model.kinds)
        )
        bend = np.clip(related @ gradient / (related @ curvature + _UNMOVED), -0.2, 0.2)
        hats = _hats(log_pivots - np.log1p(self.model.prior.z)[:, None])
        return replace(
            self.model,
            fluxes=(self.model.fluxes * np.exp(np.tensordot(bend, hats, (1, 2)))).astype("f4"),
        )

    def shares(self) -> Array:
        counts = self.spectra.weight @ self.member
        counts += 0.1 * counts.mean()
        return counts / np.bincount(self.model.kinds, counts)[self.model.kinds]

    def prior(self) -> TemplateModel:
        by_kind = (self.likelihood * self.model.shares) @ (
            self.model.kinds[:, None] == np.arange(len(Kind))
        )
        prior = self.model.prior.fitted(
            self.magnitude, self.spectra.z, by_kind, self.spectra.weight
        )
        return replace(self.model, prior=prior)


def _hats(log_wavelength: Array) -> Array:
    return np.maximum(0, 1 - np.abs(log_wavelength[..., None] - _KNOTS) / (_KNOTS[1] - _KNOTS[0]))


def with_best_widths(model: TemplateModel, spectra: Catalog) -> TemplateModel:
    """Residuals at the true redshift understate the misfit that matters, so scale the floors to suit the PDFs."""

    def score(trial: TemplateModel) -> float:
        return float(spectra.weight @ np.log(trial.predict(spectra).density_at(spectra.z) + 0.01))

    floors = (
        np.hypot(model.photometry.floor * by, more)
        for by, more in ((1, 0), (1, 0.03), (1.4, 0.04), (2, 0.06))
    )
    model = max(
        (replace(model, photometry=replace(model.photometry, floor=floor)) for floor in floors),
        key=score,
    )
    return max((replace(model, blur=model.blur * by) for by in (1, 2, 3.5)), key=score)
