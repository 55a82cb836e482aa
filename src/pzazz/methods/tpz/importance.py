"""How much each attribute matters: the out-of-bag error with it permuted, over the error without."""

from typing import Any

import numpy as np

from pzazz.core.stored import Array, Stored
from pzazz.methods.tpz.forest import Forest

_REDSHIFT_BINS = 10
_MIN_IN_BIN = 10


class Importance(Stored):
    """With t = |z_mean - z| / (1 + z): ratios of its mean (bias) and standard deviation (scatter). 1 is no use."""

    attributes: tuple[str, ...]
    bias: Array  # (1 + redshift bins, attributes): all sources first; NaN in a bin with few
    scatter: Array
    edges: Array  # of the bins of out-of-bag z_mean

    @classmethod
    def measure(
        cls,
        forest: Forest,
        centers: Array,
        names: tuple[str, ...],
        x: Array,
        z: Array,
        unseen: Array,
        rng: np.random.Generator,
    ) -> "Importance":
        """`unseen`, trees by sources, marks the trees that were grown without each source."""
        means = forest.node_means(centers)

        def z_mean(attributes: Array) -> Array:
            return (means[forest.leaves(attributes[None])] * unseen).sum(0) / unseen.sum(0)

        estimates = [z_mean(x)]
        for column in range(len(names)):
            permuted = x.copy()
            permuted[:, column] = rng.permutation(x[:, column])
            estimates.append(z_mean(permuted))
        t = np.abs(np.array(estimates) - z) / (1 + z) + 1e-12
        edges = np.linspace(estimates[0].min(), estimates[0].max(), _REDSHIFT_BINS + 1)
        index = np.digitize(estimates[0], edges[1:-1])
        bias, scatter = np.full((2, _REDSHIFT_BINS + 1, len(names)), np.nan)
        for row, part in enumerate([t, *(t[:, index == k] for k in range(_REDSHIFT_BINS))]):
            if part.shape[1] >= _MIN_IN_BIN and part[0].std() > 0:
                bias[row], scatter[row] = (
                    part[1:].mean(1) / part[0].mean(),
                    part[1:].std(1) / part[0].std(),
                )
        return cls(names, bias, scatter, edges)

    @property
    def rms(self) -> Array:
        return np.sqrt((self.bias**2 + self.scatter**2) / 2)

    def rows(self) -> list[dict[str, Any]]:
        """The most important attribute first."""
        return [
            {
                "attribute": self.attributes[a],
                **{name: float(getattr(self, name)[0, a]) for name in ("bias", "scatter", "rms")},
                "by_redshift": [
                    {"low": float(low), "high": float(high), "rms": float(rms)}
                    for low, high, rms in zip(
                        self.edges, self.edges[1:], self.rms[1:, a], strict=False
                    )
                    if np.isfinite(rms)
                ],
            }
            for a in np.argsort(-self.rms[0])
        ]
