"""Columns that name a class, such as a morphology. Letter case and surrounding space make no difference."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from pzazz.core.stored import Array

log = logging.getLogger("pzazz")


def labels_of(column: Array) -> tuple[str, ...]:
    """The column's classes, sorted, each in one of its spellings."""
    return tuple(sorted({text.casefold(): text for text in _distinct(column)[0] if text}.values()))


def indicators(column: Array, labels: tuple[str, ...]) -> Array:
    """Rows by `labels`. All are false in a gap, and for any other label."""
    texts, index = _distinct(column)
    found, known = (np.array([text.casefold() for text in group], str) for group in (texts, labels))
    return (found[:, None] == known)[index]


def _distinct(column: Array) -> tuple[list[str], Array]:
    """The values as text (empty in gaps, and alike for 3 and 3.0), and which of them each row has."""
    if column.dtype.kind in "biuf":
        values, index = np.unique(np.ma.filled(column.astype(float), np.nan), return_inverse=True)
        return ["" if np.isnan(value) else f"{value:.15g}" for value in values], index
    values, index = np.unique(np.asarray(column).astype(str), return_inverse=True)
    return [value.strip() for value in values.tolist()], index


class UnseenLabels:
    """Counts, a chunk at a time, the labels that training never showed."""

    def __init__(self, known: Iterable[tuple[str, Iterable[str]]]) -> None:
        self._known: dict[str, set[str]] = defaultdict(lambda: {""})
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        for name, labels in known:
            self._known[name].update(label.casefold() for label in labels)

    def add(self, columns: Mapping[str, Array]) -> None:
        for name, known in self._known.items():
            texts, index = _distinct(columns[name])
            for text, count in zip(texts, np.bincount(index).tolist(), strict=True):
                if text.casefold() not in known:
                    self._counts[name][text] += count

    def warn(self, source: str) -> None:
        for name, counts in self._counts.items():
            listed = ", ".join(repr(text) for text, _ in counts.most_common(5)) + ", ..." * (
                len(counts) > 5
            )
            message = "%s: %s sources have a value of %r that training never showed (%s). It is taken as a gap."
            log.warning(message, source, f"{counts.total():,}", name, listed)
