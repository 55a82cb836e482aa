"""Whether a source lies where the training set is dense, plane by plane (Mountrichas et al. 2017, section 4)."""

from itertools import combinations
from typing import Literal

import numpy as np
from scipy.ndimage import gaussian_filter

from pzazz.core.catalog import Catalog
from pzazz.core.errors import require
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array, Stored
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFit, Folds, Wrapper, cross_fit
from pzazz.methods.photometry.features import Colors, FeatureMap
from pzazz.methods.training_set import TrainingSet

MAX_PLANES = 2000
_CELLS, _REACH = (
    128,
    5.0,
)  # the map of a plane: its side, and how many standard deviations it reaches each way


class Contour(Stored):
    """The densest region of one colour-colour plane, as a map."""

    colors: tuple[int, int]
    center: Array
    to_cells: Array  # whitens the colours, then scales them to the map
    inside: Array  # packed bits, cells by cells

    @classmethod
    def fit(cls, colors: tuple[int, int], points: Array, fraction: float) -> "Contour":
        """A Gaussian kernel density with Scott's bandwidth, cut where it holds `fraction` of the points."""
        covariance = np.cov(points.T) + 1e-8 * np.eye(2)
        scale = _CELLS / (2 * _REACH)
        center, to_cells = points.mean(0), scale * np.linalg.inv(np.linalg.cholesky(covariance)).T
        cells = _cells(points, center, to_cells)
        counts = np.bincount(cells, minlength=_CELLS**2 + 1)[:-1].reshape(_CELLS, _CELLS)
        density = np.append(
            gaussian_filter(1.0 * counts, scale * len(points) ** (-1 / 6), mode="constant"), 0
        )
        level = np.quantile(density[cells], 1 - fraction)
        return cls(colors, center, to_cells, np.packbits((density >= level) & (density > 0)))

    def outline(self) -> tuple[Array, Array, Array]:
        """The two colours at each cell's middle, and whether it is inside."""
        cells = np.moveaxis(np.indices((_CELLS, _CELLS)), 0, -1) + 0.5 - _CELLS / 2
        x, y = np.moveaxis(cells @ np.linalg.inv(self.to_cells) + self.center, -1, 0)
        return x, y, np.unpackbits(self.inside)[: _CELLS**2].reshape(_CELLS, _CELLS)

    def holds(self, points: Array) -> Array:
        return np.unpackbits(self.inside)[_cells(points, self.center, self.to_cells)] > 0


def _cells(points: Array, center: Array, to_cells: Array) -> Array:
    """Each point's cell; one past the last if it is off the map."""
    x, y = np.floor((points - center) @ to_cells + _CELLS / 2).T
    return np.where(
        (np.minimum(x, y) >= 0) & (np.maximum(x, y) < _CELLS), x * _CELLS + y, _CELLS**2
    ).astype(int)


class ContourModel(Model):
    model: Model
    colors: FeatureMap
    contours: tuple[Contour, ...]

    def predict(self, catalog: Catalog) -> PDFs:
        return self.marked(self.model.predict(catalog), catalog)

    def marked(self, pdfs: PDFs, catalog: Catalog) -> PDFs:
        """The PDFs of `catalog`, with `in_all_planes` and `in_any_plane`."""
        x = self.colors(catalog)
        planes, inside = np.zeros((2, len(catalog)), int)
        for contour in self.contours:
            points = x[:, contour.colors]
            planes += np.isfinite(points.sum(1))
            inside += contour.holds(points)
        in_all = (inside == planes) & (planes > 0)
        return pdfs.with_diagnostics(in_all_planes=in_all, in_any_plane=inside > 0)


class ColorContours(Wrapper):
    """Adds `in_all_planes` and `in_any_plane`, over the colour-colour planes that a source has."""

    estimator: Estimator
    planes: Literal["adjacent", "all"] | tuple[str, ...] = (
        "adjacent"  # the colours whose pairs are the planes
    )
    contour: float = 0.9  # the fraction of the training set inside

    def check(self) -> None:
        require(0 < self.contour < 1, f"contour must be between 0 and 1, not {self.contour}.")

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        colors, contours = self._drawn(train, rng)
        return ContourModel(self.estimator.fit(train, target, rng), colors, contours)

    def cross_fit(
        self,
        train: TrainingSet,
        target: Catalog | None,
        folds: Folds,
        rng: np.random.Generator,
    ) -> CrossFit:
        colors, contours = self._drawn(train, rng)
        inner = cross_fit(self.estimator, train, target, folds, rng)
        model = ContourModel(inner.model(), colors, contours)
        return CrossFit(
            lambda: model, lambda rows: model.marked(inner.out_of_fold_pdfs(rows), train[rows])
        )

    def _drawn(
        self,
        train: TrainingSet,
        rng: np.random.Generator,
    ) -> tuple[FeatureMap, tuple[Contour, ...]]:
        colors = Colors(colors=self.planes, extras=False).fit(train)
        pairs = list(combinations(range(len(colors.names)), 2))
        require(
            len(pairs) <= MAX_PLANES,
            f"the colours make {len(pairs):,} planes; list fewer in `planes`.",
        )
        x = colors(train.sample(50_000, rng))
        planes = {pair: x[np.isfinite(x[:, pair].sum(1))][:, pair] for pair in pairs}
        contours = tuple(
            Contour.fit(pair, points, self.contour)
            for pair, points in planes.items()
            if len(points) > 9
        )
        return colors, contours
