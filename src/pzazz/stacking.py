"""The shares that make a mixture of predictions most likely."""

import numpy as np

from pzazz.stored import Array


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
