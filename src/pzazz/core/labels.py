"""Columns that name a class, such as a morphology. Letter case and outer spaces are ignored."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from pzazz.core.stored import Array

log = logging.getLogger("pzazz")

_MAX_LISTED = 5  # labels in one warning


def labels_of(column: Array) -> tuple[str, ...]:
    """The column's classes, sorted, each in one of its spellings."""
    texts, _ = _distinct(column)
    spellings = {text.casefold(): text for text in texts if text}
    return tuple(sorted(spellings.values()))


def indicators(column: Array, labels: tuple[str, ...]) -> Array:
    """One-hot encode a column, as rows by `labels`. A gap or another label is false in all."""
    texts, index = _distinct(column)
    present = np.array([text.casefold() for text in texts], str)
    known = np.array([label.casefold() for label in labels], str)
    return (present[:, None] == known)[index]


def _distinct(column: Array) -> tuple[list[str], Array]:
    """The distinct values as text, and each row's index among them. A gap is empty; 3.0 is 3."""
    if column.dtype.kind in "biuf":
        values, index = np.unique(np.ma.filled(column.astype(float), np.nan), return_inverse=True)
        return ["" if np.isnan(value) else f"{value:.15g}" for value in values], index
    values, index = np.unique(np.asarray(column).astype(str), return_inverse=True)
    return [value.strip() for value in values.tolist()], index


class UnseenLabels:
    """Counts, a chunk at a time, the labels that the training set did not have.

    Parameters
    ----------
    known : iterable of (str, iterable of str)
        Each column's name, with the labels that it had in training.
    """

    def __init__(self, known: Iterable[tuple[str, Iterable[str]]]) -> None:
        self._known: dict[str, set[str]] = defaultdict(lambda: {""})
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        for name, labels in known:
            self._known[name].update(label.casefold() for label in labels)

    def add(self, columns: Mapping[str, Array]) -> None:
        """Count the new labels in one chunk's columns."""
        for name, known in self._known.items():
            texts, index = _distinct(columns[name])
            for text, count in zip(texts, np.bincount(index).tolist(), strict=True):
                if text.casefold() not in known:
                    self._counts[name][text] += count

    def warn(self, source: str) -> None:
        """Log a warning for each column with new labels. `source` names the catalogue."""
        for name, counts in self._counts.items():
            listed = ", ".join(repr(text) for text, _ in counts.most_common(_MAX_LISTED))
            if len(counts) > _MAX_LISTED:
                listed += ", ..."
            message = (
                "%s: %s sources have a value of %r that training never showed (%s). "
                "It is taken as a gap."
            )
            log.warning(message, source, f"{counts.total():,}", name, listed)
