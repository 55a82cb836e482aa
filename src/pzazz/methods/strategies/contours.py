"""Whether a source's colours are common in training (Mountrichas et al. 2017, section 4)."""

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
_CELLS = 128  # along each side of a plane's map
_HALF_WIDTH = 5.0  # of the map, in standard deviations
_MAX_POINTS = 50_000
_MIN_POINTS = 10  # for a plane to get a contour


class Contour(Stored):
    """The densest region of one colour-colour plane, as a map.

    Attributes
    ----------
    colors : (int, int)
        The plane's two axes, among the model's colours.
    center : array
        The mean colours, in mag, which lie at the middle of the map.
    to_cells : array, 2 by 2
        Whitens the colours, and scales them to the map's cells.
    inside : array
        Packed bits: one for each cell, and a last for all that is off the map.
    """

    colors: tuple[int, int]
    center: Array
    to_cells: Array
    inside: Array

    @classmethod
    def fit(cls, colors: tuple[int, int], points: Array, fraction: float) -> "Contour":
        """Cut a Gaussian kernel density where it holds `fraction` of `points`, sources by 2."""
        center = points.mean(0)
        covariance = np.cov(points.T) + 1e-8 * np.eye(2)
        cells_per_sigma = _CELLS / (2 * _HALF_WIDTH)
        to_cells = cells_per_sigma * np.linalg.inv(np.linalg.cholesky(covariance)).T
        cells = _find_cells(points, center, to_cells)
        counts = np.bincount(cells, minlength=_CELLS**2 + 1)[:-1].reshape(_CELLS, _CELLS)
        bandwidth = cells_per_sigma * len(points) ** (-1 / 6)  # Scott's rule
        smoothed = gaussian_filter(counts.astype(float), bandwidth, mode="constant")
        density = np.append(smoothed, 0)
        level = np.quantile(density[cells], 1 - fraction)
        return cls(colors, center, to_cells, np.packbits((density >= level) & (density > 0)))

    def outline(self) -> tuple[Array, Array, Array]:
        """The two colours at each cell's middle, and whether it is inside."""
        cells = np.moveaxis(np.indices((_CELLS, _CELLS)), 0, -1) + 0.5 - _CELLS / 2
        x, y = np.moveaxis(cells @ np.linalg.inv(self.to_cells) + self.center, -1, 0)
        return x, y, np.unpackbits(self.inside)[: _CELLS**2].reshape(_CELLS, _CELLS)

    def holds(self, points: Array) -> Array:
        """Whether each of `points`, sources by 2, lies inside. One that lacks a colour does not."""
        return np.unpackbits(self.inside)[_find_cells(points, self.center, self.to_cells)] > 0


def _find_cells(points: Array, center: Array, to_cells: Array) -> Array:
    """Each point's cell; one past the last if it is off the map."""
    x, y = np.floor((points - center) @ to_cells + _CELLS / 2).T
    on_map = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < _CELLS)
    return np.where(on_map, x * _CELLS + y, _CELLS**2).astype(int)


class ContourModel(Model):
    """A model, and the contours against which its sources' colours are checked."""

    model: Model
    colors: FeatureMap
    contours: tuple[Contour, ...]

    def predict(self, catalog: Catalog) -> PDFs:
        return self.marked(self.model.predict(catalog), catalog)

    def marked(self, pdfs: PDFs, catalog: Catalog) -> PDFs:
        """The PDFs of `catalog`, with `in_all_planes` and `in_any_plane`."""
        colors = self.colors(catalog)
        planes_measured = np.zeros(len(catalog), int)
        planes_inside = np.zeros(len(catalog), int)
        for contour in self.contours:
            points = colors[:, contour.colors]
            planes_measured += np.isfinite(points.sum(1))
            planes_inside += contour.holds(points)
        in_all = (planes_inside == planes_measured) & (planes_measured > 0)
        return pdfs.with_diagnostics(in_all_planes=in_all, in_any_plane=planes_inside > 0)


class ColorContours(Wrapper):
    """Mark the sources inside the training set's contours (Mountrichas et al. 2017, section 4).

    It adds the columns `in_all_planes` and `in_any_plane`, over the colour-colour planes that a
    source has. The PDFs are unchanged.

    Parameters
    ----------
    estimator : Estimator
        The method that gives the PDFs.
    planes : "adjacent", "all" or sequence of str, default "adjacent"
        The colours whose pairs are the planes: those of adjacent bands, all, or names like "g-r".
    contour : float, default 0.9
        The fraction of the training set inside each contour.
    """

    estimator: Estimator
    planes: Literal["adjacent", "all"] | tuple[str, ...] = "adjacent"
    contour: float = 0.9

    def check(self) -> None:
        require(0 < self.contour < 1, f"contour must be between 0 and 1, not {self.contour}.")

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        colors, contours = self._fit_contours(train, rng)
        return ContourModel(self.estimator.fit(train, target, rng), colors, contours)

    def cross_fit(
        self,
        train: TrainingSet,
        target: Catalog | None,
        folds: Folds,
        rng: np.random.Generator,
    ) -> CrossFit:
        colors, contours = self._fit_contours(train, rng)
        inner = cross_fit(self.estimator, train, target, folds, rng)
        model = ContourModel(inner.model(), colors, contours)
        return CrossFit(
            lambda: model, lambda rows: model.marked(inner.out_of_fold_pdfs(rows), train[rows])
        )

    def _fit_contours(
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
        sample_colors = colors(train.sample(_MAX_POINTS, rng))
        contours = []
        for pair in pairs:
            measured = np.isfinite(sample_colors[:, pair].sum(1))
            points = sample_colors[measured][:, pair]
            if len(points) >= _MIN_POINTS:
                contours.append(Contour.fit(pair, points, self.contour))
        return colors, tuple(contours)
