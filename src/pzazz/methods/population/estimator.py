"""The method `population`: the shipped model, adapted to a catalogue's photometry."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from pzazz.core.catalog import POGSON, Catalog
from pzazz.core.errors import InputError, require
from pzazz.core.flags import Flag
from pzazz.core.grid import Grid
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.base import Estimator
from pzazz.methods.population.adaptation import Adaptation
from pzazz.methods.population.caution import is_undescribed, vouched_for
from pzazz.methods.population.curves import Curves
from pzazz.methods.population.gradient import View
from pzazz.methods.population.misfit import refuse_misfits
from pzazz.methods.population.model import PopulationModel
from pzazz.methods.population.offsets import Offsets
from pzazz.methods.population.stars import USUAL_BOOSTS
from pzazz.methods.population.units import unit_fault
from pzazz.methods.training_set import TrainingSet

MIN_FILTERS = 2
MIN_SOURCES = 20  # to adapt to
_NEARLY_ALL = 0.9
# Sigmas in ln(1+z), and their shares: the nodes' spacing, and two tails for what the model lacks.
_BLUR = np.array([[0.005, 0.96], [0.03, 0.03], [0.3, 0.01]])


class Population(Estimator):
    """Redshifts without spectra, from a model of the galaxy and AGN population.

    The model was learnt from public surveys, and is seen through the catalogue's filter curves.
    It adapts to the target's photometry, or else to the training file's, and reads no redshifts.

    Parameters
    ----------
    adapt : bool, default True
        Whether to fit the catalogue's own mix of sources, zero points and error floors.
    steps : int, default 240
        Of that fit, each on 256 sources.
    """

    adapt: bool = True
    steps: int = 240

    needs_spectra: ClassVar[bool] = False
    uses_spectra: ClassVar[bool] = False

    def check(self) -> None:
        self.at_least(steps=3)

    def prepare(
        self, train: Catalog, rng: np.random.Generator, zmax: float | None = None
    ) -> TrainingSet:
        """By default the grid ends where Lyman alpha reaches the reddest band."""
        reach = _curves(train).reach()
        return super().prepare(train.without_redshifts(), rng, zmax or reach)

    def _fit(
        self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
    ) -> PopulationModel:
        curves = _curves(train)
        catalog = with_colors(train if target is None else target, curves.bands)
        if not len(catalog):
            catalog = train.with_bands(curves.bands)
        adaptation = Adaptation.of(catalog, curves.field(train.grid.zmax), rng)
        offsets, share = adaptation.field.no_offsets(), 1.0
        if fault := unit_fault(adaptation, rng):
            raise InputError(fault.message)
        adapts = self.adapt and len(catalog) >= MIN_SOURCES
        if adapts:
            offsets = adaptation.fit(self.steps, rng)
        refuse_misfits(adaptation, adaptation.view(offsets), rng)
        findings = curves.notes()
        fits_nothing = is_undescribed(adaptation, offsets)
        if fits_nothing:
            findings.append(
                "The model does not describe these sources without very wide errors, so all are "
                "flagged. They may have faulty photometry."
            )
        elif adapts:
            offsets, share = vouched_for(adaptation, offsets)

        model = adapted_model(
            adaptation, offsets, train.grid, star_boosts(adaptation if adapts else None, offsets)
        )
        model = replace(model, fits_nothing=fits_nothing)
        if share < _NEARLY_ALL:
            findings.append(
                "These sources span too little of colour or redshift to fix their own zero points, "
                f"so {share:.0%} of those that they suggest was used. If they were cut from a "
                "larger catalogue, fit that, and predict these with its model."
            )
        if adapts:
            findings.append(_photometry_note(catalog.bands, adaptation.view(offsets)))
            findings.append(_population_note(model.predict(catalog.sample(2000, rng))))
        return replace(model, findings=tuple(findings))


def with_colors(catalog: Catalog, bands: tuple[str, ...]) -> Catalog:
    """In these bands, the sources that have two of them and a weight."""
    catalog = catalog.with_bands(bands)
    return catalog[(catalog.measured.sum(1) >= MIN_FILTERS) & (catalog.weight > 0)]


def star_boosts(sample: Adaptation | None, offsets: Offsets) -> Array:
    """Those that suit the sample or, without one, those of a field far from the Milky Way."""
    if sample is None:
        return USUAL_BOOSTS
    contest = sample.contest(offsets)
    # A kind that the sample lacks keeps what odds it can, for the next catalogue's sake.
    harmless = np.minimum(contest.greatest_boosts(), USUAL_BOOSTS)
    return np.maximum(contest.best_boosts(len(contest.prior)), harmless)


def adapted_model(
    adaptation: Adaptation, offsets: Offsets, grid: Grid, boosts: Array
) -> PopulationModel:
    """What gives PDFs of sources like these. `boosts` are those of `Stars`."""
    view, stars = adaptation.view(offsets), adaptation.field.stars(offsets)
    zero_points = np.exp(view.log_zero_points)
    faint_factor, bright_factor = view.error_factors(np).tolist()
    # No flux is taken as fainter than the depth.
    log_flux = np.ma.masked_invalid(np.log(np.maximum(adaptation.catalog.flux, adaptation.depth)))
    return PopulationModel(
        grid=grid,
        bands=adaptation.catalog.bands,
        nodes=adaptation.field.nodes,
        fluxes=(view.fluxes * zero_points).astype(np.float32),
        luminosity_functions=view.luminosity_functions,
        is_agn=adaptation.field.is_agn,
        depth=adaptation.depth,
        preference=adaptation.preference,
        flux_range=np.array([log_flux.min(0).filled(-99), log_flux.max(0).filled(99)]),
        floors=view.floors(np),
        error_factor=bright_factor,
        blur=_BLUR,
        faint_error_factor=faint_factor,
        stars=replace(stars, fluxes=stars.fluxes * zero_points, boosts=boosts),
        rest_frame=adaptation.field.rest_frame(offsets, view.log_zero_points),
    )


def _curves(catalog: Catalog) -> Curves:
    curves = Curves.of(catalog)
    require(
        len(curves.bands) >= MIN_FILTERS,
        "without spectra, filter curves are needed, and there are none for "
        f"{', '.join(curves.lacking) or 'a second band'}. Name the instrument, as in "
        "--filter sdss, or give --filter BAND=CURVE or a --preset.",
    )
    return curves


def _population_note(pdfs: PDFs) -> str:
    p_star, misfits = pdfs.diagnostics["p_star"], np.mean(pdfs.flags & Flag.POOR_FIT.value > 0)
    agn = np.mean((1 - p_star) * pdfs.diagnostics["p_agn"])
    return (
        f"It takes {agn:.0%} of the sources for AGN and {p_star.mean():.1%} for stars, "
        f"and finds no fit for {misfits:.1%}."
    )


def _photometry_note(bands: tuple[str, ...], view: View) -> str:
    listed = ", ".join(
        f"{band} {POGSON * zero_point:+.2f} ({POGSON * floor:.2f})"
        for band, zero_point, floor in zip(
            bands, view.log_zero_points, view.floors(np), strict=True
        )
    )
    faint, bright = view.error_factors(np)
    return (
        f"From photometry alone, it found these magnitudes to add (and error floors): {listed}. "
        f"The stated errors are multiplied by {faint:.2f} in faint fluxes and {bright:.2f} "
        "in bright ones."
    )
