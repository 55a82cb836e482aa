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
    models: tuple[Model, ...]
    bands: tuple[str, ...]
    deviates: Array  # draws by bands, the same for every source, so that none depends on its row
    point: Literal["smoothed", "mean", "mode"]
    had_errors: bool = True

    def notes(self) -> list[str]:
        return (
            []
            if self.had_errors
            else ["The training set has no errors, so resampling had nothing to redraw."]
        )

    def predict(self, catalog: Catalog) -> PDFs:
        catalog, draws = (
            catalog.with_bands(self.bands),
            zip(self.models, self.deviates, strict=True),
        )
        parts = (
            (slice(None), model.predict(catalog.perturbed(row)), 1 / len(self.models))
            for model, row in draws
        )
        pdfs = pooled(parts, len(catalog))
        return replace(pdfs, summary=replace(pdfs.summary, point=self.point))


class Resample(Estimator):
    """Redraws the training and the target fluxes within their errors, fits and predicts each time, and averages."""

    spreads = True
    estimator: Estimator
    draws: int = 100
    point: Literal["smoothed", "mean", "mode"] = "smoothed"  # which redshift is z_phot

    def check(self) -> None:
        require(
            2 <= self.draws <= MAX_DRAWS,
            f"draws must be from 2 to {MAX_DRAWS:,}, not {self.draws}.",
        )

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        def draw(stream: np.random.Generator) -> Catalog:
            return train.perturbed(stream.standard_normal(train.flux.shape))

        models = tuple(
            track(self.estimator.fit_each(draw, target, rng.spawn(self.draws)), "Draws", self.draws)
        )
        deviates = np.zeros((self.draws, len(train.bands)))  # an odd draw out is not perturbed
        deviates[self.draws % 2 :] = normal_deviates(self.draws // 2 * 2, len(train.bands), rng)
        return ResampledModel(
            models, train.bands, deviates, self.point, bool(np.isfinite(train.error).any())
        )
