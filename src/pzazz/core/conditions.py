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
    column: str
    test: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        parts = [part.strip() for part in re.split(f"({'|'.join(_TESTS)})", text)]
        require(
            len(parts) == 3 and all(parts),
            f"cannot understand the condition {text!r}. Write COLUMN, one of < <= > >= == !=, and a value.",
        )
        return cls(parts[0], parts[1], parts[2].strip("'\""))

    def holds(self, values: Array) -> Array:
        """False in gaps. Text is matched in any letter case."""
        if values.dtype.kind not in "biuf":
            require(
                self.test in ("=", "==", "!="),
                f"{self.column!r} holds text, so it can only be tested by == or !=.",
            )
            text = np.strings.lower(np.strings.strip(np.asarray(values).astype(str)))
            return _TESTS[self.test](text, self.value.lower()) & (text != "")
        spelled = {"true": "1", "false": "0"}.get(self.value.lower(), self.value)
        try:
            number = int(spelled) if spelled.lstrip("+-").isdigit() else float(spelled)
        except ValueError:
            raise InputError(
                f"{self.column!r} holds numbers, so it cannot be compared with {self.value!r}."
            ) from None
        return np.ma.filled(_TESTS[self.test](values, number) & ~np.isnan(values), False)
