"""The template fit's settings, and what it learns from spectra."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.errors import require
from pzazz.methods.base import Estimator
from pzazz.methods.photometry.features import depths
from pzazz.methods.templates.learning import Fit, with_best_widths
from pzazz.methods.templates.model import Photometry, TemplateModel
from pzazz.methods.templates.prior import Prior
from pzazz.methods.training_set import TrainingSet
from pzazz.sed.filters import load_filter
from pzazz.sed.library import Template, built_in_agn, built_in_galaxies, user_templates
from pzazz.sed.photometry import flux_table

MIN_FILTERS = 2
_STEP = 0.01  # between the redshifts tried, in ln(1+z)
_LEARNT, _JUDGED = 3000, 1000  # training sources
_STEPS = 18
_FLOOR = 0.05  # magnitudes
_DUSTY = 25_000.0  # angstroms; beyond, dust that the galaxy templates lack can shine


class Templates(Estimator):
    """Fits spectra over redshift, template and dust. Spectra, if any, set its prior, zero points and error floor."""

    galaxies: str = "built-in"  # or a LePhare .list, an EAZY .param, a folder or a file; or "none"
    agn: str = "built-in"  # likewise
    error_floor: float | None = None  # magnitudes
    learn_offsets: bool = True
    learn_shapes: bool = True  # bend the templates toward the training sources
    learn_prior: bool = True

    needs_spectra: ClassVar[bool] = False
    reach: ClassVar[float] = 7.0

    def check(self) -> None:
        self.at_least(error_floor=0.003)
        require(not self.galaxies == self.agn == "none", "galaxies and agn cannot both be none.")

    def _fit(
        self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
    ) -> TemplateModel:
        model = self._untrained(train)
        spectra = train[train.has_redshift & (train.z < model.grid.zmax)].sample(_LEARNT, rng)
        if not len(spectra):
            return model
        for step in range(_STEPS):
            fit = Fit(model, spectra)
            # The zero points settle first, since a bent template could take up some of them.
            bend = self.learn_shapes and step >= _STEPS // 3 and step % 2
            model = (
                fit.shapes()
                if bend
                else fit.photometry(self.learn_offsets, self.error_floor is None)
            )
            model = replace(model, shares=fit.shares()) if self.learn_prior else model
        if self.learn_prior:
            model = Fit(model, spectra).prior()
        if self.error_floor is None:
            model = with_best_widths(model, spectra.sample(_JUDGED, rng))
        bands = zip(
            model.photometry.bands, model.photometry.offsets, model.photometry.floor, strict=True
        )
        said = ", ".join(f"{band} {offset:+.2f} ({floor:.2f})" for band, offset, floor in bands)
        return replace(
            model,
            findings=(
                *model.findings,
                f"The template fit's zero points (and error floors): {said}.",
            ),
        )

    def _untrained(self, catalog: Catalog) -> TemplateModel:
        bands = tuple(band for band in catalog.measured_bands if band in catalog.filters)
        lacking = ", ".join(band for band in catalog.bands if band not in catalog.filters)
        require(
            len(bands) >= MIN_FILTERS,
            f"a template fit needs filter curves, and there are none for {lacking or 'a second band'}. "
            "Give --filter BAND=CURVE or a --preset; `pzazz filters` lists the curves.",
        )
        grid, templates = catalog.grid, self._library()
        filters, step = (
            [load_filter(catalog.filters[band]) for band in bands],
            min(_STEP, 2.5 * grid.step),
        )
        z = np.expm1(np.arange(step / 2, np.log1p(grid.zmax) + step / 2, step))
        fluxes = flux_table(np.array([t.spectrum for t in templates]), 0.0, z, filters)[:, 0]
        fluxes /= np.maximum(np.linalg.norm(fluxes, axis=2, keepdims=True), 1e-300)
        kinds, pivots = (
            np.array([t.kind for t in templates], np.int8),
            np.array([curve.pivot for curve in filters]),
        )
        floor = (
            np.where(pivots > _DUSTY, 2, 1) * _FLOOR
            if self.error_floor is None
            else np.full(len(bands), self.error_floor)
        )
        return TemplateModel(
            grid,
            Photometry(
                bands, pivots, depths(catalog.with_bands(bands)), np.zeros(len(bands)), floor
            ),
            np.where(fluxes > 1e-8, fluxes, 0).astype(np.float32),
            tuple(t.name for t in templates),
            kinds,
            1 / np.bincount(kinds)[kinds],
            Prior(z),
            0.7 * step,
            (f"The template fit leaves out {lacking}, for want of filter curves.",) * bool(lacking),
        )

    def _library(self) -> list[Template]:
        found: list[Template] = []
        for chosen, built_in, agn in (
            (self.galaxies, built_in_galaxies, False),
            (self.agn, built_in_agn, True),
        ):
            if chosen != "none":
                found += built_in() if chosen == "built-in" else user_templates(chosen, agn)
        return found
