"""The spectra that fit one source, ready to be drawn."""

import numpy as np

from pzazz.core.catalog import Catalog, State
from pzazz.core.pdfs import PDFs
from pzazz.methods.population.likelihood import best_fits, log_weights
from pzazz.methods.population.model import PopulationModel
from pzazz.methods.population.photometry import Sources
from pzazz.methods.population.solutions import COMPONENT_LEVELS, DEVIATES, DRAWS, Solver
from pzazz.methods.population.spectra import WAVELENGTH, transmission
from pzazz.methods.population.stars import KINDS
from pzazz.report.source import Solution, Spectra
from pzazz.workflows.model import PhotoZ
from pzazz.workflows.physics import physics_by_rows

_NOTABLE = 0.05  # the probability from which a second peak, or a star, is drawn


def fitted_spectra(model: PhotoZ, catalog: Catalog, pdfs: PDFs) -> list[Spectra | None]:
    """For each source of a predicted chunk; None where there is no physics or no photometry."""
    photometry = model.layout.corrected(catalog)
    found: list[Spectra | None] = [None] * len(catalog)
    for rows, physical in physics_by_rows(model.core, photometry):
        solver = Solver(physical)
        for row in rows:
            source = photometry[row].with_bands(physical.bands)
            if source.measured.any():
                found[row] = _spectra(solver, source, pdfs[row])
    return found


def _spectra(solver: Solver, source: Catalog, pdf: PDFs) -> Spectra:
    model, rest = solver.model, solver.model.rest_frame
    assert rest is not None
    row = {name: column[0] for name, column in pdf.estimates.items()}
    sources = model.sources(source)
    weight = model.weights(sources)[0]
    seen = weight > 0
    to_microjansky = sources.scale[0] / rest.scale[seen]

    def solution(z: float) -> Solution:
        draws = solver(sources, np.full((1, DRAWS), z), COMPONENT_LEVELS, DEVIATES)
        node = model.nodes[draws.node[0, 0]]
        spectra = np.array([rest.spectrum(k, node) for k in draws.component[0]])
        spectra = np.einsum("dj,djc->dc", draws.coefficients[0], spectra)
        low, middle, high = np.quantile(spectra, [0.16, 0.5, 0.84], 0) * transmission(np.array([z]))
        fluxes = draws.fluxes(model.fluxes)[0].mean(0) / rest.scale
        return Solution(z, WAVELENGTH * (1 + z), middle, low, high, fluxes[seen])

    star = None
    if model.stars is not None and row.get("p_star", 0) > _NOTABLE:
        name, fluxes = _best_star(model, sources)
        star = f"{name} (p = {row['p_star']:.2f})", fluxes[seen] * to_microjansky
    limit = np.where(source.state[0] == State.UPPER_LIMIT, source.flux[0], np.nan) / rest.scale
    return Spectra(
        filters=tuple(curve for curve, used in zip(rest.filters, seen, strict=True) if used),
        flux=sources.flux[0, seen] * to_microjansky,
        error=to_microjansky / np.sqrt(weight[seen]),
        stated_limit=limit[seen],
        best=solution(row["z_phot"]),
        second=solution(row["z_peak2"]) if row["p_peak2"] > _NOTABLE else None,
        star=star,
    )


def _best_star(model: PopulationModel, sources: Sources) -> tuple[str, np.ndarray]:
    """Its kind and temperature, and its fluxes on the source's own scale."""
    stars, weight = model.stars, model.weights(sources)
    assert stars is not None
    contest = stars.contest(sources, model.floors, model.error_factors, log_weights(np, weight))
    best = np.argmax(contest.shares[0] * np.exp(stars.boosts[stars.kind]))
    name = f"{KINDS[stars.kind[best]].capitalize()} of {stars.temperature[best]:,.0f} K"
    return name, best_fits(stars.fluxes[[best]], sources.flux, weight)[0][0]
