"""The shares that make a mixture of predictions most likely."""

import numpy as np

from pzazz.stored import Array


def best_shares(likelihood: Array, weight: Array, iterations: int = 200) -> Array:
    """Maximises sum_i weight_i ln sum_k share_k likelihood_ik, by expectation and maximisation."""
    likelihood = likelihood.astype(float) + 1e-12
    shares = np.full(likelihood.shape[1], 1 / likelihood.shape[1])
    for _ in range(iterations):
        shares *= (weight / (likelihood @ shares)) @ likelihood / weight.sum()
    return shares
