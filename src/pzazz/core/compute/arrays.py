"""Branches, loops and blocks of rows, written once for NumPy and JAX.

`xp` is the array namespace: `numpy` or `jax.numpy`.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from pzazz.core.compute.chunks import blocks
from pzazz.core.compute.device import Device, load_jax
from pzazz.core.stored import Array

T = TypeVar("T")


def choose(xp: Any, condition: Any, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
    """An `if` expression. JAX computes both sides, since members of a batch may differ."""
    if xp is np:
        return if_true() if condition else if_false()
    return load_jax().tree.map(lambda a, b: xp.where(condition, a, b), if_true(), if_false())


def repeat(xp: Any, condition: Callable[[T], Any], step: Callable[[T], T], state: T) -> T:
    """A `while` loop: replace `state` by `step(state)` as long as `condition(state)` holds."""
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
        if failed:
            return np.full_like(matrix, np.nan), np.nan
        lower, _ = dpotri(factor, lower=True)
        return lower + np.tril(lower, -1).T, 2 * np.log(np.diag(factor)).sum()
    factor = xp.linalg.cholesky(matrix)
    root = load_jax().lax.linalg.triangular_solve(
        factor, xp.eye(len(matrix)), left_side=True, lower=True
    )
    return root.T @ root, 2 * xp.log(xp.diag(factor)).sum()


def bucket(count: int) -> int:
    """Round up to a power of two. JAX compiles anew for each shape, so it is given only a few."""
    return 1 << max(count - 1, 0).bit_length()


def padded(device: Device, rows: Array) -> Array:
    """For JAX, fill `rows` up to a power of two with copies of the last row."""
    missing = bucket(len(rows)) - len(rows)
    if not device.jax or not missing:
        return rows
    filler = np.broadcast_to(rows[-1], (missing, *rows.shape[1:]))
    return np.concatenate([rows, filler])


def on_host(array: Any) -> Array:
    """The array as a NumPy array, copied from the device if it lies there."""
    return array if isinstance(array, np.ndarray) else np.array(array)


def by_rows(
    device: Device,
    function: Callable[..., tuple[Any, ...]],
    rows: Sequence[Array],
    width: int,
    then: Callable[[Any], Array] = on_host,
) -> list[Array]:
    """Apply a function to blocks of rows that suit the device, and join the results.

    Parameters
    ----------
    device : Device
        Where the function runs.
    function : callable
        Takes a block of each of `rows`, and returns a tuple of arrays with a row for each.
    rows : sequence of ndarray
        Arrays of equal length.
    width : int
        How many numbers the function holds for each row. It sets the size of a block.
    then : callable, default `on_host`
        Applied to each result. Under JAX it takes each block while that is still on the device.

    Returns
    -------
    list of ndarray
        One for each of the function's results.
    """
    count = len(rows[0])
    step = max(1, device.block // width)
    if not device.jax:
        outputs = [function(*(part[block] for part in rows)) for block in blocks(count, step)]
        return [then(_join(results)) for results in zip(*outputs, strict=True)]

    step = bucket(step + 1) // 2  # rounded down to a power of two
    outputs = [
        function(*(padded(device, part[start : start + step]) for part in rows))
        for start in range(0, count, step)
    ]
    return [
        _join([then(block) for block in results])[:count] for results in zip(*outputs, strict=True)
    ]


def _join(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
