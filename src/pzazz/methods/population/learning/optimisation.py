"""Adam on batches of one survey at a time."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pzazz.core.compute.device import load_jax
from pzazz.methods.population.adam import Adam
from pzazz.methods.population.gradient import View, draw, redshift_labels, surrogate_loss
from pzazz.methods.population.learning.components import Start, components, no_changes
from pzazz.methods.population.learning.surveys import Survey
from pzazz.methods.population.offsets import no_offsets, usual_log_floors, view_of
from pzazz.methods.population.prior import geometry
from pzazz.methods.population.spectra import observed_fluxes

log = logging.getLogger("pzazz")

_BATCH = 512
# The weight of ln p(colours | z), against 1 for ln p(z | fluxes). Less bends the spectra toward the
# surveys at hand, and did worse on one that was left out.
_GENERATIVE = 3.0
_MEMORY = 0.9, 0.99
_RATE = 0.05  # prior widths a step
# The loss is a mean, against which each prior counts as it would on this many sources. A survey's
# own offsets are held tighter, so that what surveys have in common goes to the spectra.
_SHARED_SOURCES, _OWN_SOURCES = 5000, 600


def learn(start: Start, surveys: Sequence[Survey], steps: int, rng: np.random.Generator) -> Any:
    """The components' parameters. Each survey has offsets of its own, which are not kept."""
    jax = load_jax()
    shared = Adam(no_changes(start), _MEMORY, _SHARED_SOURCES)
    offsets = [no_offsets(len(start.is_agn), len(survey.pivots)) for survey in surveys]
    own = [Adam(part, _MEMORY, _OWN_SOURCES) for part in offsets]
    functions = [_survey_functions(jax, start, survey) for survey in surveys]
    shares = np.array([survey.sampling.share for survey in surveys])
    turns = np.zeros(len(surveys))
    losses = np.zeros(len(surveys))
    for step in range(steps):
        s = int(np.argmin((turns + 0.5) / shares))  # the survey furthest behind its share
        turns[s] += 1
        survey = surveys[s]
        view_function, gradient_function = functions[s]
        parameters = shared.parameters, own[s].parameters

        view = view_function(*parameters)
        rows = rng.integers(len(survey.log_z), size=_BATCH)
        sources = survey.batch(rows, rng)
        labels = redshift_labels(survey.nodes, survey.log_z[rows], survey.width[rows])
        draws, log_sums = draw(
            jax.device_get(view), survey.nodes, sources, labels, _GENERATIVE, rng
        )
        joined = jax.tree.map(lambda *parts: np.concatenate(parts), *draws)
        of_shared, of_own = gradient_function(*parameters, view.fluxes, joined)

        rate = _RATE * min(step / 50, 1, 1.5 * (1 - step / steps))
        shared.descend(of_shared, dict.fromkeys(of_shared, rate))
        own[s].descend(of_own, dict.fromkeys(of_own, 1.5 * rate))

        loss = np.minimum(log_sums[:, 0] - log_sums[:, 1], 10).mean()
        losses[s] += max(1 / turns[s], 0.05) * (loss - losses[s])
        if (step + 1) % 200 == 0:
            listed = ", ".join(f"{each.name} {losses[k]:.2f}" for k, each in enumerate(surveys))
            log.info("Step %d, -ln p(z | fluxes): %s", step + 1, listed)
    return jax.device_get(shared.parameters)


def _survey_functions(
    jax: Any, start: Start, survey: Survey
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The survey's view of the model, and the gradient of its loss; both compiled."""
    xp, weights = jax.numpy, jax.device_put(survey.weights)
    floors, places = usual_log_floors(survey.pivots), xp.asarray(geometry(survey.nodes))

    def view(shared: Any, own: Any, weights: Any) -> View:
        spectra, drift, functions = components(xp, start, shared)
        fluxes = observed_fluxes(xp, spectra, drift, weights, survey.nodes.astype(np.float32))
        if survey.sampling.is_field:
            own = own | {"own": 0 * own["own"], "shared": 0 * own["shared"]}
        return view_of(own, fluxes, functions, start.is_agn, floors)

    def gradient(shared: Any, own: Any, weights: Any, fluxes: Any, draws: Any) -> Any:
        # The fluxes were computed for the draws, and need not be again.
        seen, pull_back = jax.vjp(lambda shared, own: view(shared, own, weights), shared, own)
        by_view = jax.grad(lambda seen: surrogate_loss(xp, seen, places, draws))(
            seen._replace(fluxes=fluxes)
        )
        return pull_back(by_view)

    compiled_view, compiled_gradient = jax.jit(view), jax.jit(gradient)
    return (
        lambda shared, own: compiled_view(shared, own, weights),
        lambda shared, own, fluxes, draws: compiled_gradient(shared, own, weights, fluxes, draws),
    )
