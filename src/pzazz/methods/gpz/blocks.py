"""Training sources in blocks, and sums over those: on threads, or all at once on a GPU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from pzazz.core.compute.arrays import bucket
from pzazz.core.compute.device import load_jax
from pzazz.core.compute.parallel import parallel_map
from pzazz.core.stored import Array
from pzazz.methods.gpz.basis import Basis, node_mean

Part = tuple[Array, Array, Array]  # nodes (nodes, sources, d), with their targets and weights

_MEMORY = 10**8  # numbers that may be kept from one pass over the rows for the next
# In a block on a GPU. A much longer sum in float32 would lose more than the jitter adds.
_GPU_BLOCK_ROWS = 512
# Padding up to here costs a GPU nothing, and lets all small fits share one compilation.
_MIN_NODES = 4096


class Rows(NamedTuple):
    """One block of sources, as the evidence needs them."""

    monomials: Array  # (nodes, sources, terms)
    linear: Array  # (sources, 0 or 1 + d): the terms of the joint linear mean
    y: Array  # the targets
    omega: Array  # the weights


Summand = Callable[[int, Rows], tuple[Any, ...]]  # of a block's number and its rows


@dataclass(frozen=True)
class Blocks:
    """Sources in blocks. If `joint`, a linear mean is learnt with the basis functions."""

    basis: Basis
    parts: list[Part]
    joint: bool
    dtype: type = np.float32

    @property
    def xp(self) -> Any:
        """The array library."""
        return np

    @property
    def keeps_designs(self) -> bool:
        """Whether the design matrices may stay in memory between two passes."""
        return False

    @cached_property
    def weight(self) -> Any:
        """The sum of the sources' weights."""
        return sum(omega.sum() for _, _, omega in self.parts)

    def sum_over_blocks(self, function: Summand) -> list[Array]:
        """The sum of each result of `function`, in float64 and always in the same order."""
        raise NotImplementedError

    def _rows(self, part: Part) -> Rows:
        x, y, omega = (self.xp.asarray(array, self.dtype) for array in part)
        monomials = self.basis.monomials(self.xp, x)
        linear_terms = 1 + self.basis.dimensions if self.joint else 0
        return Rows(monomials, node_mean(monomials[..., :linear_terms]), y, omega)


class Sample(Blocks):
    """Blocks in NumPy, summed on threads. Each part is a block."""

    @property
    def keeps_designs(self) -> bool:
        return 2 * self._nodes * self.basis.size <= _MEMORY

    def sum_over_blocks(self, function: Summand) -> list[Array]:
        cached = self._cached_rows

        def summand(index: int) -> tuple[Any, ...]:
            rows = cached[index] if cached else self._build_rows(index)
            return function(index, rows)

        results = parallel_map(summand, range(len(self.parts)), batched=True)
        totals = [np.array(term, float) for term in next(results)]
        for terms in results:
            for total, term in zip(totals, terms, strict=True):
                total += term
        return totals

    @cached_property
    def _nodes(self) -> int:
        return sum(x.shape[0] * x.shape[1] for x, _, _ in self.parts)

    @cached_property
    def _cached_rows(self) -> list[Rows]:
        """Every block's rows, or none if they would take too much memory."""
        if self._nodes * self.basis.terms > _MEMORY:
            return []
        return [self._build_rows(i) for i in range(len(self.parts))]

    def _build_rows(self, index: int) -> Rows:
        return Rows(*map(np.ascontiguousarray, self._rows(self.parts[index])))


class StackedSample(Blocks):
    """Blocks in JAX.

    Each part has two further axes in front: groups, which are summed one after another, and the
    blocks of a group, which are computed at once.
    """

    @property
    def xp(self) -> Any:
        return load_jax().numpy

    def sum_over_blocks(self, function: Summand) -> list[Array]:
        jax = load_jax()

        @jax.jit  # traced once, for its shapes and for the loop
        def sum_group(group: Part) -> list[Array]:
            terms = jax.vmap(lambda block: function(0, self._rows(block)))(group)
            return [term.sum(0, float) for term in terms]

        def add_group(totals: list[Array], group: Part) -> tuple[list[Array], None]:
            terms = sum_group(group)
            return [total + term for total, term in zip(totals, terms, strict=True)], None

        shapes = jax.eval_shape(sum_group, tuple(array[0] for array in self.parts[0]))
        totals = [self.xp.zeros(term.shape) for term in shapes]
        for part in self.parts:
            totals = jax.lax.scan(add_group, totals, part)[0]
        return totals


def stacked(samples: Sequence[Sample], nodes: int, numbers: int) -> list[Part]:
    """The parts of a `StackedSample`, with the samples along a further first axis.

    Parameters
    ----------
    samples
        They share a basis. Each is padded with rows of no weight.
    nodes
        Of a source with noise or gaps. One part holds those, and one the sources of a single node.
    numbers
        About how many a group of blocks may hold.
    """
    return [_stack_part(samples, count, numbers) for count in (1, nodes)]


def _stack_part(samples: Sequence[Sample], nodes: int, numbers: int) -> Part:
    """The sources that have this many nodes."""
    basis = samples[0].basis
    by_sample = [[part for part in sample.parts if len(part[0]) == nodes] for sample in samples]
    sizes = [sum(len(y) for _, y, _ in parts) for parts in by_sample]
    block_rows = max(_GPU_BLOCK_ROWS, bucket(basis.size))
    blocks = ceil(max(_MIN_NODES // nodes, *sizes) / block_rows)
    block_numbers = block_rows * nodes * max(basis.size, basis.terms)
    group_size = bucket(min(blocks, numbers // block_numbers))
    groups = ceil(blocks / group_size)

    padded_rows = groups * group_size * block_rows
    x = np.zeros((len(samples), padded_rows, nodes, basis.dimensions), np.float32)
    y = np.zeros((len(samples), padded_rows))
    omega = np.zeros_like(y)
    for k, parts in enumerate(by_sample):
        start = 0
        for points, targets, weights in parts:
            rows = slice(start, start + len(targets))
            x[k, rows] = points.swapaxes(0, 1)
            y[k, rows] = targets
            omega[k, rows] = weights
            start = rows.stop

    shape = len(samples), groups, group_size, block_rows
    x = x.reshape(*shape, nodes, basis.dimensions).swapaxes(3, 4)
    return x, y.reshape(shape), omega.reshape(shape)
