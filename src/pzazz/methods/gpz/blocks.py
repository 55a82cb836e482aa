"""Training sources in blocks, and sums over those: on threads, or all at once on a GPU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pzazz.core.compute.arrays import bucket
from pzazz.core.compute.device import load_jax
from pzazz.core.compute.parallel import parallel_map
from pzazz.core.stored import Array
from pzazz.methods.gpz.basis import Basis, node_mean

Part = tuple[Array, Array, Array]  # nodes (nodes, sources, d), with their targets and weights

_MEMORY = 10**8  # numbers that may be kept from one pass over the rows for the next
_ROWS = (
    512  # in a block on a GPU. A much longer sum in float32 would lose more than the jitter adds
)
_MIN_NODES = (
    4096  # padding up to here costs a GPU nothing, and lets all small fits share one compilation
)


class Rows(NamedTuple):
    monomials: Array  # (nodes, sources, terms)
    linear: Array  # (sources, 0 or 1 + d): the terms of the joint linear mean
    y: Array
    omega: Array


Summand = Callable[[int, Rows], tuple[Any, ...]]  # of a block's number and its rows


@dataclass(frozen=True)
class Blocks:
    basis: Basis
    parts: list[Part]
    joint: bool
    dtype: type = np.float32

    @property
    def xp(self) -> Any:
        return np

    @property
    def keeps_designs(self) -> bool:
        return False

    @cached_property
    def weight(self) -> Any:
        return sum(omega.sum() for _, _, omega in self.parts)

    def total(self, function: Summand) -> list[Array]:
        """The sums over the blocks, in float64 and always in the same order."""
        raise NotImplementedError

    def _rows(self, part: Part) -> Rows:
        x, y, omega = (self.xp.asarray(array, self.dtype) for array in part)
        monomials = self.basis.monomials(self.xp, x)
        return Rows(
            monomials,
            node_mean(monomials[..., : (1 + self.basis.dimensions) * self.joint]),
            y,
            omega,
        )


class Sample(Blocks):
    """Each part is a block."""

    @property
    def keeps_designs(self) -> bool:
        return 2 * self._nodes * self.basis.size <= _MEMORY

    def total(self, function: Summand) -> list[Array]:
        kept = self._kept
        results = parallel_map(
            lambda i: function(i, kept[i] if kept else self._built(i)),
            range(len(self.parts)),
            batched=True,
        )
        totals = [np.array(term, float) for term in next(results)]
        for terms in results:
            for total, term in zip(totals, terms, strict=True):
                total += term
        return totals

    @cached_property
    def _nodes(self) -> int:
        return sum(x.shape[0] * x.shape[1] for x, _, _ in self.parts)

    @cached_property
    def _kept(self) -> list[Rows]:
        return (
            [self._built(i) for i in range(len(self.parts))]
            if self._nodes * self.basis.terms <= _MEMORY
            else []
        )

    def _built(self, index: int) -> Rows:
        return Rows(*map(np.ascontiguousarray, self._rows(self.parts[index])))


class StackedSample(Blocks):
    """In JAX. Each part has two further axes in front: turns, and the blocks that are taken together in one."""

    @property
    def xp(self) -> Any:
        return load_jax().numpy

    def total(self, function: Summand) -> list[Array]:
        jax = load_jax()

        @jax.jit  # traced once, for its shapes and for the loop
        def turn(blocks: Part) -> list[Array]:
            return [
                term.sum(0, float)
                for term in jax.vmap(lambda part: function(0, self._rows(part)))(blocks)
            ]

        def added(totals: list[Array], blocks: Part) -> tuple[list[Array], None]:
            return [total + term for total, term in zip(totals, turn(blocks), strict=True)], None

        shapes = jax.eval_shape(turn, tuple(array[0] for array in self.parts[0]))
        totals = [self.xp.zeros(term.shape) for term in shapes]
        for part in self.parts:
            totals = jax.lax.scan(added, totals, part)[0]
        return totals


def stacked(samples: Sequence[Sample], nodes: int, numbers: int) -> list[Part]:
    """The parts of a `StackedSample` for each sample, along a first axis; padded with rows of no weight.

    There is one for sources with a single node, and one for those with `nodes`. A turn holds about `numbers`.
    """
    basis, found = samples[0].basis, []
    rows = max(_ROWS, bucket(basis.size))
    for count in (1, nodes):
        own = [[part for part in sample.parts if len(part[0]) == count] for sample in samples]
        needed = -(
            -max(_MIN_NODES // count, *(sum(len(y) for _, y, _ in parts) for parts in own)) // rows
        )
        together = bucket(min(needed, numbers // (rows * count * max(basis.size, basis.terms))))
        shape = len(samples), -(-needed // together), together, rows
        x = np.zeros((len(samples), np.prod(shape[1:]), count, basis.dimensions), np.float32)
        y, omega = np.zeros(x.shape[:2]), np.zeros(x.shape[:2])
        for k, parts in enumerate(own):
            end = 0
            for points, *values in parts:
                at = slice(end, end := end + points.shape[1])
                x[k, at], y[k, at], omega[k, at] = points.swapaxes(0, 1), *values
        found.append(
            (x.reshape(*shape, *x.shape[2:]).swapaxes(3, 4), y.reshape(shape), omega.reshape(shape))
        )
    return found
