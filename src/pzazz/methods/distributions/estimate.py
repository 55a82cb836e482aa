"""The recommended n(z) of each bin: its stacked PDFs, corrected by what the spectra show."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pzazz.core.grid import Grid
from pzazz.core.stored import Array
from pzazz.methods.distributions.redshift_selection import RedshiftSelection
from pzazz.methods.distributions.samples import Spectra
from pzazz.methods.distributions.shaping import moments, reshaped
from pzazz.methods.distributions.support import Support

_SIGNIFICANCE = 2.0  # standard errors, from which the spectra's residuals begin to be used


@dataclass(frozen=True)
class Estimate:
    """The n(z) of all the bins. A pair of moments is a bin's mean and its width.

    Attributes
    ----------
    grid : Grid
    stacked : array, bins by redshift bins
        The whole target's weighted sum of PDFs.
    support : Support
        Of a sample of it.
    spectra : Spectra
    selection : RedshiftSelection
    is_binned_blindly : bool
        Whether the bins are by a column that the PDFs never saw, so that they are sure to miss.
    """

    grid: Grid
    stacked: Array
    support: Support
    spectra: Spectra
    selection: RedshiftSelection
    is_binned_blindly: bool = False

    @cached_property
    def mass(self) -> Array:
        """Bins by redshift bins. A row sums to 1, or is 0 for an empty bin."""
        z, mass = self.grid.centers, self.uncalibrated.copy()
        means, widths = self.moments
        means, widths = means + self.correction[:, 0], widths * self._stretch(widths)
        for k in np.flatnonzero(self.correction.any(1)):
            mass[k] = reshaped(mass[k], self.grid.edges, z, means[[k]], widths[[k]])[0]
        return mass

    @cached_property
    def uncalibrated(self) -> Array:
        """The stack, after any selection in redshift and before the spectra's residuals."""
        before, after = self.sample_stack, self.selected_stack
        mass = self.stacked * (1 + self.selection.use * (after - before) / (before + 1e-12))
        return mass / np.maximum(mass.sum(1, keepdims=True), 1e-300)

    @cached_property
    def shares(self) -> Array:
        """Bins by the sample's sources."""
        return self.support.target.shares(len(self.stacked))

    @cached_property
    def sample_stack(self) -> Array:
        """The sample's own."""
        return self.shares @ self.support.target.mass

    @cached_property
    def selected_stack(self) -> Array:
        """The same, if the target were selected in redshift."""
        return self.shares @ self.selection.corrected(self.support.target.mass)

    @cached_property
    def weights(self) -> Array:
        """Bins by spectra. A row sums to the covered share of its bin."""
        return self.support.spectra_weights(len(self.stacked), len(self.spectra))

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The means and widths of `uncalibrated`, with harmless values for an empty bin."""
        mean, width = np.nan_to_num(moments(self.uncalibrated, self.grid.centers))
        return mean, np.maximum(width, self.grid.step / 4)

    def influence(self, z: Array) -> Array:
        """Bins by moments by redshifts: the change in each moment for each unit of probability.

        They are z - mean, and ((z - mean)^2 - width^2) / (2 width).
        """
        mean, width = (part[:, None] for part in self.moments)
        return np.stack([z - mean, ((z - mean) ** 2 - width**2) / (2 * width)], 1)

    @cached_property
    def on_grid(self) -> Array:
        """The `influence` of the grid's bins."""
        return self.influence(self.grid.centers)

    def change(self, mass: Array) -> Array:
        """Bins by moments: what adding this, bins by redshift bins, does."""
        return np.einsum("bmz,bz->bm", self.on_grid, mass)

    def scatter(self, mass: Array, weights: Array) -> Array:
        """Bins by moments by moments: the covariance of a weighted sum of draws from these PDFs."""
        covariances = np.zeros((len(weights), 2, 2))
        for k, (influence, weight) in enumerate(zip(self.on_grid, weights, strict=True)):
            pdfs, squares = mass[weight > 0], weight[weight > 0] ** 2
            expected = pdfs @ influence.T
            covariances[k] = (influence * (squares @ pdfs)) @ influence.T
            covariances[k] -= (expected.T * squares) @ expected
        return covariances

    @cached_property
    def residuals(self) -> Array:
        """Bins by moments by groups of spectra: what their redshifts add to what their PDFs say."""
        spectra = self.spectra
        each = (self.influence(spectra.z) - self.on_grid @ spectra.mass.T) * self.weights[:, None]
        groups = np.unique(spectra.group, return_inverse=True)[1]
        sums = [np.bincount(groups, row) for row in each.reshape(2 * len(each), len(spectra))]
        return np.reshape(sums, (len(each), 2, -1))

    @cached_property
    def residual_variance(self) -> Array:
        """Bins by moments: of the sum of the `residuals`, by their scatter or else by the PDFs."""
        residuals, count = self.residuals, np.count_nonzero(self.residuals, axis=2)
        squares = (residuals**2).sum(2) - residuals.sum(2) ** 2 / np.maximum(count, 1)
        claimed = self.scatter(self.spectra.mass, self.weights).diagonal(0, 1, 2)
        return np.maximum(squares * count / np.maximum(count - 1, 1), claimed)

    @cached_property
    def correction(self) -> Array:
        """Bins by moments. The fit has learnt from these spectra, so only a clear miss is used."""
        total = self.residuals.sum(2)
        if self.is_binned_blindly:
            return total * self.reach[:, None]
        return total * np.maximum(
            0, 1 - _SIGNIFICANCE**2 * self.residual_variance / (total**2 + 1e-30)
        )

    @cached_property
    def reach(self) -> Array:
        """What each bin's residuals are multiplied by: a sure miss is of its uncovered part too."""
        covered = self.weights.sum(1)
        return 1 / np.maximum(covered, 0.5) if self.is_binned_blindly else np.ones(len(covered))

    def _stretch(self, widths: Array) -> Array:
        """The variance changes by 2 width x its correction, less the square of the mean's."""
        shift, change = self.correction.T
        return np.sqrt(np.maximum(1 + 2 * change / widths - (shift / widths) ** 2, 0.05))
