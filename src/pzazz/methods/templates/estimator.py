"""The template fit's settings, and what it learns from spectra."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.errors import require
from pzazz.core.stored import Array
from pzazz.methods.base import Estimator
from pzazz.methods.photometry.features import depths
from pzazz.methods.templates.learning import FitAtTrueRedshifts
from pzazz.methods.templates.model import TemplateFit
from pzazz.methods.templates.modes import fluxes_with_modes
from pzazz.methods.templates.photometry import Photometry
from pzazz.methods.templates.prior import Prior
from pzazz.methods.templates.widths import Widths, widths_from_photometry, widths_from_spectra
from pzazz.methods.training_set import TrainingSet
from pzazz.sed.filters import load_filter
from pzazz.sed.library import Template, built_in_agn, built_in_galaxies, user_templates

MIN_FILTERS = 2
_STEP = 0.01  # between the redshifts tried, in ln(1+z)
_BLUR = 0.5  # the sigma that spreads each of them over the grid, in those steps
_TAILS = ((0.03, 0.04), (0.3, 0.01))  # wider sigmas in ln(1+z), and their shares
_MAX_LEARNING_SOURCES = 3000
_MAX_EVIDENCE_SOURCES = 500
_ITERATIONS = 18
_FLOOR = 0.04  # magnitudes
_DUST_EMISSION = 25_000.0  # angstroms; beyond, dust that the galaxy templates lack can shine


class Templates(Estimator):
    """A Bayesian fit of galaxy and AGN templates over redshift, template and dust.

    It needs filter curves for two bands or more, and no spectroscopic redshifts. If there are any,
    they set its prior, zero points and error floors, and correct the templates. Each template has
    three smooth modes of error, which the likelihood integrates over.

    Parameters
    ----------
    galaxies, agn : str, default "built-in"
        Either "built-in", "none", or the path of a LePhare .list, an EAZY .param, a folder or one
        file. Spectra are f_lambda against wavelength in angstroms, as text or as EAZY's FITS
        tables, which may depend on redshift.
    error_floor : float, optional
        In magnitudes, added in quadrature to every error. By default it is learnt for each band.
        Without redshifts the photometry chooses it, from 0.02 to 0.056 (twice that beyond 2.5
        microns).
    learn_offsets : bool, default True
        Learn each band's zero point.
    learn_shapes : bool, default True
        Correct the templates, by rest wavelength, toward the training sources.
    learn_prior : bool, default True
        Learn p(z, kind | magnitude), and each template's share of its kind.
    prior : bool, default True
        False makes every redshift and every template equally probable, and learns no prior.

    Examples
    --------
    >>> import pzazz
    >>> pzazz.Templates(agn="none", error_floor=0.03).galaxies
    'built-in'
    """

    galaxies: str = "built-in"
    agn: str = "built-in"
    error_floor: float | None = None
    learn_offsets: bool = True
    learn_shapes: bool = True
    learn_prior: bool = True
    prior: bool = True

    needs_spectra: ClassVar[bool] = False
    reach: ClassVar[float] = 7.0

    def check(self) -> None:
        self.at_least(error_floor=0.003)
        require(not self.galaxies == self.agn == "none", "galaxies and agn cannot both be none.")

    def _fit(
        self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
    ) -> TemplateFit:
        model = self._untrained_model(train)
        usable = train.has_redshift & (train.z < model.grid.zmax)
        spectra = train[usable].sample(_MAX_LEARNING_SOURCES, rng)
        if len(spectra):
            model = self._tuned_widths(model, spectra, rng).apply(self._learn(model, spectra))
        elif self.error_floor is None and train.weight.any():
            sample = train[train.weight > 0].sample(_MAX_EVIDENCE_SOURCES, rng)
            model = widths_from_photometry(model, sample).apply(model)
        else:
            return model
        return replace(model, findings=(*model.findings, _describe(model.photometry)))

    def _tuned_widths(
        self, model: TemplateFit, spectra: Catalog, rng: np.random.Generator
    ) -> Widths:
        """Judged on a third of the spectra, since templates fit those that bent them too well."""
        held_out = rng.permutation(len(spectra)) < len(spectra) // 3
        if not held_out.any():
            return Widths()
        trial = self._learn(model, spectra[~held_out])
        return widths_from_spectra(trial, spectra[held_out], self.error_floor is None)

    def _learn(self, model: TemplateFit, spectra: Catalog) -> TemplateFit:
        learn_prior = self.prior and self.learn_prior
        for iteration in range(_ITERATIONS):
            fit = FitAtTrueRedshifts(model, spectra)
            # The zero points settle first, since a corrected template could take up some of them.
            settled = iteration >= _ITERATIONS // 3
            if self.learn_shapes and settled and iteration % 2 == 1:
                model = fit.update_shapes()
            else:
                model = fit.update_photometry(self.learn_offsets, self.error_floor is None)
            if learn_prior:
                model = replace(model, shares=fit.template_shares())
        if learn_prior:
            model = FitAtTrueRedshifts(model, spectra).update_prior(Prior(model.z))
        return model

    def _untrained_model(self, train: TrainingSet) -> TemplateFit:
        bands = tuple(band for band in train.measured_bands if band in train.filters)
        lacking = ", ".join(band for band in train.bands if band not in train.filters)
        require(
            len(bands) >= MIN_FILTERS,
            "a template fit needs filter curves, and there are none for "
            f"{lacking or 'a second band'}. "
            "Give --filter BAND=CURVE or a --preset; `pzazz filters` lists the curves.",
        )
        findings: tuple[str, ...] = ()
        if lacking:
            findings = (f"The template fit leaves out {lacking}, for want of filter curves.",)

        templates = self._load_templates()
        filters = [load_filter(train.filters[band]) for band in bands]
        step = min(_STEP, 2.5 * train.grid.step)
        z = np.expm1(np.arange(step / 2, np.log1p(train.grid.zmax) + step / 2, step))
        kinds = np.array([t.kind for t in templates], np.int8)
        pivots = np.array([curve.pivot for curve in filters])
        photometry = Photometry(
            bands=bands,
            pivots=pivots,
            depth=depths(train.with_bands(bands)),
            offsets=np.zeros(len(bands)),
            floor=self._initial_floors(pivots),
        )
        return TemplateFit(
            grid=train.grid,
            photometry=photometry,
            z=z,
            fluxes=fluxes_with_modes(templates, z, filters),
            names=tuple(t.name for t in templates),
            kinds=kinds,
            shares=1 / np.bincount(kinds)[kinds],
            prior=Prior(z) if self.prior else None,
            blur=np.array([(_BLUR * step, 1 - sum(share for _, share in _TAILS)), *_TAILS]),
            findings=findings,
        )

    def _initial_floors(self, pivots: Array) -> Array:
        if self.error_floor is not None:
            return np.full(len(pivots), self.error_floor)
        return np.where(pivots > _DUST_EMISSION, 2 * _FLOOR, _FLOOR)

    def _load_templates(self) -> list[Template]:
        templates: list[Template] = []
        for source, built_in, is_agn in (
            (self.galaxies, built_in_galaxies, False),
            (self.agn, built_in_agn, True),
        ):
            if source == "built-in":
                templates += built_in()
            elif source != "none":
                templates += user_templates(source, is_agn)
        return templates


def _describe(photometry: Photometry) -> str:
    bands = zip(photometry.bands, photometry.offsets, photometry.floor, strict=True)
    values = ", ".join(f"{band} {offset:+.2f} ({floor:.2f})" for band, offset, floor in bands)
    return f"The template fit's zero points (and error floors): {values}."
