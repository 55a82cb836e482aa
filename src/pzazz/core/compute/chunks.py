"""How many rows are handled at once, and cutting rows into pieces and joining them again."""

from collections.abc import Iterator, Sequence

import numpy as np

from pzazz.core.stored import Array

READ_ROWS = 65_536  # of a table in one read, and so of a partition
PREDICT_ROWS = 4096  # on a CPU, so that their PDFs stay in the cache
DISTILLED_ROWS = 16_384  # so that the few for the exact path are worth a call


def spans(rows: int, size: int, first: int = 0) -> Iterator[slice]:
    """Consecutive slices of `size` rows, the last perhaps shorter. No rows give an empty one."""
    return (slice(start, min(start + size, rows)) for start in range(first, max(rows, 1), size))


def blocks(rows: int, size: int) -> list[slice]:
    """Nearly equal slices of at most `size` rows. No rows give an empty one."""
    count = max(1, -(-rows // size))
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def join_chunks(pieces: Sequence[Array]) -> Array:
    """Concatenate arrays, keeping their masks if any has one."""
    if any(np.ma.isMaskedArray(piece) for piece in pieces):
        return np.ma.concatenate(pieces)
    return np.concatenate(pieces)
