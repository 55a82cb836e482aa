"""Rest-frame magnitudes, colours and masses, from draws of each source's redshift and spectrum."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pzazz.core.catalog import AB_ZERO_POINT, POGSON, Catalog
from pzazz.core.stored import Array
from pzazz.methods.population.masses import load_mass_relation
from pzazz.methods.population.model import PopulationModel
from pzazz.methods.population.solutions import (
    COMPONENT_LEVELS,
    DEVIATES,
    FAINTEST,
    FURTHER_DEVIATES,
    Solutions,
    Solver,
)
from pzazz.sed.filters import Filter, load_filter

STANDARD_BANDS = {"U": "bessell_U", "V": "bessell_V", "J": "twomass_J"}
_FAR_UV, _NEAR_UV = 1500.0, 2300.0  # angstroms; the slope is taken between them
_UV_WIDTH = 100.0
_BEST_DRAWS = 12  # of the components at the best redshift, whose mean is the value
_LEVELS = np.append((np.arange(_BEST_DRAWS) + 0.5) / _BEST_DRAWS, COMPONENT_LEVELS)
_DEVIATES = np.vstack([np.zeros((_BEST_DRAWS, 4)), DEVIATES])
_BEST, _SPREAD = slice(_BEST_DRAWS), slice(_BEST_DRAWS, None)
# What the components lack, in mag: in any band, and for each e-fold of wavelength by which a band
# lies further than `_NEAR` from all that were observed.
_BAND_SCATTER, _EXTRAPOLATION, _NEAR = 0.035, 0.3, 0.15
_LEAST_UNSEEN = 0.7  # of the mean spectrum, far from any observed band
_MAX_NUCLEAR_SHARE = 0.45  # beyond it, the colours say nothing of the stars


def is_passive(u_v: Array, v_j: Array) -> Array:
    """Inside the box of Whitaker et al. 2011 for z > 0.5."""
    return (u_v > 1.3) & (v_j < 1.6) & (u_v > 0.88 * v_j + 0.59)


class Properties:
    """Gives the property columns of one population model.

    Parameters
    ----------
    model : PopulationModel
        With its `rest_frame`.
    rest_bands : mapping of str to Filter
        Further bands for absolute magnitudes.
    cosmology : astropy.cosmology.FLRW
    """

    def __init__(
        self, model: PopulationModel, rest_bands: Mapping[str, Filter], cosmology: Any
    ) -> None:
        assert model.rest_frame is not None
        self.model, self._solver = model, Solver(model)
        self._nuclear_share = model.rest_frame.nuclear_share
        bands = {name: load_filter(curve) for name, curve in STANDARD_BANDS.items()}
        bands |= {"UV": _top_hat(_FAR_UV), **rest_bands}
        self._names = [f"M_{name}" for name in bands]
        curves = [*bands.values(), _top_hat(_NEAR_UV)]
        self._log_pivots = np.log([curve.pivot for curve in curves])
        self._observed_pivots = np.log([curve.pivot for curve in model.rest_frame.filters])
        self._table = np.ascontiguousarray(model.rest_frame.fluxes(curves, model.nodes))
        # M = m - 5 log10(D_L / 10 pc) + 2.5 log10(1+z), where m is of the redshifted band.
        z = np.geomspace(1e-5, 101, 500)
        dimming = cosmology.distmod(z).value - 2.5 * np.log10(1 + z)
        self._dimming = np.log(z), dimming

    def __call__(
        self, catalog: Catalog, z_best: Array, z_draws: Array, model_fluxes: bool = False
    ) -> dict[str, Array]:
        """The values at `z_best`, and intervals over `z_draws`, sources by `REDSHIFT_LEVELS`."""
        z = np.column_stack([np.repeat(z_best[:, None], _BEST_DRAWS, 1), z_draws])
        sources = self.model.sources(catalog)
        solutions = self._solver(sources, z, _LEVELS, _DEVIATES)
        gaps = self._gaps(sources.error > 0, z_best)
        draws = self._quantities(solutions, z.astype(np.float32), gaps)
        columns = {"z_properties": z_best, "chi2_properties": solutions.chi2[:, _BEST].min(1)}
        for name, values in draws.items():
            columns[name], columns[f"{name}_lo68"], columns[f"{name}_hi68"] = _summary(values)
        is_agn = self.model.is_agn[solutions.component]
        columns["p_passive"] = is_passive(draws["U_V"], draws["V_J"])[:, _SPREAD].mean(1)
        columns["p_agn"] = is_agn[:, _SPREAD].mean(1)
        if model_fluxes:
            fluxes = solutions.draws(_BEST).fluxes(self.model.fluxes).mean(1, float)
            for band, flux in zip(self.model.bands, fluxes.T, strict=True):
                columns[f"model_flux_{band}"] = flux
        return columns

    def _gaps(self, observed: Array, z: Array) -> Array:
        """Rest-frame bands by sources: the ln(wavelength) by which each lies outside the data."""
        pivots = np.where(observed, self._observed_pivots, np.inf) - np.log1p(z)[:, None]
        gaps = np.array([np.abs(pivots - pivot).min(1) for pivot in self._log_pivots])
        return np.maximum(gaps - _NEAR, 0)

    def _model_errors(self, gaps: Array) -> Array:
        """Rest-frame bands by sources by draws: magnitudes to add."""
        errors = np.zeros((*gaps.shape, len(_LEVELS)), np.float32)
        errors[..., _SPREAD] = _EXTRAPOLATION * gaps[..., None] * FURTHER_DEVIATES[:, 1]
        for band, pivot in enumerate(self._log_pivots):
            # Each band has its own order of the deviates, whichever others are asked for.
            errors[band, :, _SPREAD] += _BAND_SCATTER * np.roll(DEVIATES[:, 0], round(8 * pivot))
        return errors

    def _quantities(self, solutions: Solutions, z: Array, gaps: Array) -> dict[str, Array]:
        """Each one, sources by draws."""
        # The modes are linear, and could cancel the spectrum where no band holds them.
        least = np.interp(gaps.T, (0, 2 * _NEAR), (FAINTEST, _LEAST_UNSEEN))
        log_fluxes = np.log(np.maximum(solutions.fluxes(self._table, least), 1e-30))
        errors = self._model_errors(gaps)
        offset = (AB_ZERO_POINT - np.interp(np.log(z), *self._dimming)).astype(np.float32)
        *magnitudes, near_uv = errors + offset - np.float32(POGSON) * np.moveaxis(log_fluxes, 2, 0)
        found = dict(zip(self._names, magnitudes, strict=True))
        m_u, m_v, m_j, far_uv = magnitudes[:4]
        # f_lambda is proportional to wavelength^beta, and so f_nu to wavelength^(beta + 2).
        slope = (far_uv - near_uv) / float(POGSON * np.log(_NEAR_UV / _FAR_UV)) - 2

        relation = load_mass_relation()
        nuclear = self._nuclear_share[solutions.component]
        stellar = np.where(nuclear > _MAX_NUCLEAR_SHARE, np.nan, 1 - nuclear)
        log_mass = relation(m_u, m_v, m_j, z) + np.log10(stellar)
        log_mass[:, _SPREAD] += relation.scatter * FURTHER_DEVIATES[:, 0]
        return found | {"U_V": m_u - m_v, "V_J": m_v - m_j, "beta_UV": slope, "log_mass": log_mass}


def _top_hat(center: float) -> Filter:
    return Filter(center + _UV_WIDTH / 2 * np.array([-1.0, 1.0]), np.ones(2))


def _summary(values: Array) -> tuple[Array, Array, Array]:
    """The mean of the best draws, and an interval that holds it and 68% of the others.

    Draws that are NaN are left out. If most of the best ones are, so are the results.
    """
    known = np.isfinite(values[:, _BEST])
    count = np.where(known.mean(1) >= 0.5, known.sum(1), np.nan)
    value = np.where(known, values[:, _BEST], 0).sum(1, float) / count
    ranked = np.sort(values[:, _SPREAD], 1)
    ranks = (np.isfinite(ranked).sum(1)[:, None] * [0.16, 0.84]).astype(int)
    low, high = np.take_along_axis(ranked, ranks, 1).T
    return value, np.minimum(low, value), np.maximum(high, value)
