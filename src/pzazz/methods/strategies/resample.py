"""Averaging over redrawn photometry (Hatfield et al. 2020, section 3.3)."""

from dataclasses import replace
from typing import Literal

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.progress import track
from pzazz.core.errors import require
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.base import Estimator, Model
from pzazz.methods.photometry.missing import normal_deviates
from pzazz.methods.pooling import pooled
from pzazz.methods.training_set import TrainingSet

MAX_DRAWS = 10_000


class ResampledModel(Model):
    """One model for each draw of the training photometry.

    Attributes
    ----------
    models : tuple of Model
    bands : tuple of str
    deviates : array, draws by bands
        How each draw moves the target's fluxes, in units of their errors. They are the same for
        every source, so that no result depends on its row.
    point : {"smoothed", "mean", "mode"}
        Which redshift is z_phot.
    had_errors : bool
        Whether the training set had any errors to draw from.
    """

    models: tuple[Model, ...]
    bands: tuple[str, ...]
    deviates: Array
    point: Literal["smoothed", "mean", "mode"]
    had_errors: bool = True

    def notes(self) -> list[str]:
        if self.had_errors:
            return []
        return ["The training set has no errors, so resampling had nothing to redraw."]

    def predict(self, catalog: Catalog) -> PDFs:
        catalog = catalog.with_bands(self.bands)
        share = 1 / len(self.models)
        parts = (
            (slice(None), model.predict(catalog.perturbed(deviates)), share)
            for model, deviates in zip(self.models, self.deviates, strict=True)
        )
        pdfs = pooled(parts, len(catalog))
        return replace(pdfs, summary=replace(pdfs.summary, point=self.point))


class Resample(Estimator):
    """Average over photometry redrawn within its errors (Hatfield et al. 2020, section 3.3).

    Each draw perturbs both the training and the target fluxes, and has a fit of its own.

    Parameters
    ----------
    estimator : Estimator
        The method to repeat.
    draws : int, default 100
        From 2 to 10,000.
    point : {"smoothed", "mean", "mode"}, default "smoothed"
        Which redshift of the averaged PDF is z_phot.
    """

    spreads = True
    estimator: Estimator
    draws: int = 100
    point: Literal["smoothed", "mean", "mode"] = "smoothed"

    def check(self) -> None:
        require(
            2 <= self.draws <= MAX_DRAWS,
            f"draws must be from 2 to {MAX_DRAWS:,}, not {self.draws}.",
        )

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        def draw(stream: np.random.Generator) -> Catalog:
            return train.perturbed(stream.standard_normal(train.flux.shape))

        fits = self.estimator.fit_each(draw, target, rng.spawn(self.draws))
        models = tuple(track(fits, "Draws", self.draws))

        # The deviates come in pairs. If a draw is left over, it is not perturbed.
        unpaired = self.draws % 2
        deviates = np.zeros((self.draws, len(train.bands)))
        deviates[unpaired:] = normal_deviates(self.draws - unpaired, len(train.bands), rng)
        had_errors = bool(np.isfinite(train.error).any())
        return ResampledModel(models, train.bands, deviates, self.point, had_errors)
