"""What NumPy and JAX spell differently, so that code which branches, loops or works in blocks is written once."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from pzazz.core.compute.chunks import blocks
from pzazz.core.compute.device import Device, load_jax
from pzazz.core.stored import Array

T = TypeVar("T")


def choose(xp: Any, condition: Any, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
    """`if`. JAX computes both sides, since each member of a batch may take its own."""
    if xp is np:
        return if_true() if condition else if_false()
    return load_jax().tree.map(lambda a, b: xp.where(condition, a, b), if_true(), if_false())


def repeat(xp: Any, condition: Callable[[T], Any], step: Callable[[T], T], state: T) -> T:
    """`while`."""
    if xp is not np:
        return load_jax().lax.while_loop(condition, step, state)
    while condition(state):
        state = step(state)
    return state


def assigned(xp: Any, array: Any, index: Any, value: Any) -> Array:
    """`array[index] = value`. NumPy writes in place, so use only what is returned."""
    if xp is not np:
        return array.at[index].set(value)
    array[index] = value
    return array


def inverted(xp: Any, matrix: Array) -> tuple[Array, Any]:
    """The inverse and log determinant of a positive definite matrix; NaN if it is not one."""
    if xp is np:
        factor, failed = dpotrf(matrix, lower=True)
        lower = np.full_like(matrix, np.nan) if failed else dpotri(factor, lower=True)[0]
        return lower + np.tril(lower, -1).T, np.nan if failed else 2 * np.log(np.diag(factor)).sum()
    factor = xp.linalg.cholesky(matrix)
    root = load_jax().lax.linalg.triangular_solve(
        factor, xp.eye(len(matrix)), left_side=True, lower=True
    )
    return root.T @ root, 2 * xp.log(xp.diag(factor)).sum()


def bucket(count: int) -> int:
    """The next power of two. JAX compiles a function anew for each shape, so it is shown only a few."""
    return 1 << max(count - 1, 0).bit_length()


def padded(device: Device, rows: Array) -> Array:
    """For JAX, filled up to a bucket with copies of the last row."""
    missing = (bucket(len(rows)) - len(rows)) * device.jax
    return (
        np.concatenate([rows, np.broadcast_to(rows[-1], (missing, *rows.shape[1:]))])
        if missing
        else rows
    )


def on_host(array: Any) -> Array:
    return array if isinstance(array, np.ndarray) else np.array(array)


def by_rows(
    device: Device,
    function: Callable[..., tuple[Any, ...]],
    rows: Sequence[Array],
    width: int,
    then: Callable[[Any], Array] = on_host,
) -> list[Array]:
    """`then` of each result of `function(*rows)`, in blocks that suit the device, at `width` numbers a row.

    On a GPU, `then` takes each block where it lies.
    """
    count, step = len(rows[0]), max(1, device.block // width)
    if not device.jax:
        found = [function(*(part[at] for part in rows)) for at in blocks(count, step)]
        return [then(_joined(results)) for results in zip(*found, strict=True)]
    step = bucket(step + 1) // 2
    found = [
        function(*(padded(device, part[at : at + step]) for part in rows))
        for at in range(0, count, step)
    ]
    return [
        _joined([then(block) for block in results])[:count] for results in zip(*found, strict=True)
    ]


def _joined(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
