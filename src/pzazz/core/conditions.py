"""Simple conditions on a column, such as quality>=3 or survey==DEEP2."""

import operator
import re

import numpy as np

from pzazz.core.errors import InputError, require
from pzazz.core.stored import Array, Stored

_TESTS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}


class Condition(Stored):
    """A comparison of a column with a value.

    Attributes
    ----------
    column : str
        The column's name.
    test : str
        One of <, <=, >, >=, ==, = and !=.
    value : str
        As it was typed. It is read as a number if the column holds numbers.
    """

    column: str
    test: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        """Read a condition such as ``quality>=3``."""
        parts = [part.strip() for part in re.split(f"({'|'.join(_TESTS)})", text)]
        require(
            len(parts) == 3 and all(parts),
            f"cannot understand the condition {text!r}. "
            "Write COLUMN, one of < <= > >= == !=, and a value.",
        )
        column, test, value = parts
        return cls(column, test, value.strip("'\""))

    def holds(self, values: Array) -> Array:
        """Which of `values` meet the condition. A gap does not, and letter case is ignored."""
        if values.dtype.kind not in "biuf":
            require(
                self.test in ("=", "==", "!="),
                f"{self.column!r} holds text, so it can only be tested by == or !=.",
            )
            text = np.strings.lower(np.strings.strip(np.asarray(values).astype(str)))
            return _TESTS[self.test](text, self.value.lower()) & (text != "")
        digits = {"true": "1", "false": "0"}.get(self.value.lower(), self.value)
        try:
            number = int(digits) if digits.lstrip("+-").isdigit() else float(digits)
        except ValueError:
            raise InputError(
                f"{self.column!r} holds numbers, so it cannot be compared with {self.value!r}."
            ) from None
        return np.ma.filled(_TESTS[self.test](values, number) & ~np.isnan(values), False)
