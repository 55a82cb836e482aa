"""The shares that make a mixture of predictions most likely."""

import numpy as np

from pzazz.core.stored import Array

# The log likelihood a source that a member must add, to be worth its time. Out-of-fold PDFs come from one model of an
# ensemble, so they overstate what a second method adds to the whole ensemble by about half of this.
_EARNS = 0.02
_LEAST_TO_DROP = 100  # effective sources


def best_shares(likelihood: Array, weight: Array, prior: Array | float = 0.0, iterations: int = 200) -> Array:
    """Maximises sum_i weight_i ln sum_k share_k likelihood_ik, by expectation and maximisation.

    `prior` is how many further sources each part is taken to have won, beside the effective number of real ones.
    """
    likelihood, weight = likelihood.astype(float) + 1e-12, weight * weight.sum() / max(weight @ weight, 1e-300)
    shares = np.full(likelihood.shape[1], 1 / likelihood.shape[1])
    for _ in range(iterations):
        shares = shares * ((weight / (likelihood @ shares)) @ likelihood) + prior
        shares /= shares.sum()
    return shares


def earners(likelihood: Array, weight: Array) -> list[int]:
    """The members left after dropping, one by one, those without which the stack is hardly worse."""

    def score(members: list[int]) -> float:
        return weight @ np.log(likelihood[:, members] @ best_shares(likelihood[:, members], weight)) / weight.sum()

    kept = list(range(likelihood.shape[1]))
    while len(kept) > 1 and weight.sum() ** 2 >= _LEAST_TO_DROP * (weight @ weight):
        fewer = max(([k for k in kept if k != out] for out in kept), key=score)
        if score(kept) - score(fewer) > _EARNS:
            break
        kept = fewer
    return kept
