"""The one error that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A fault in the input or the options. The message names the cause and a way out."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is none of `known`, with the nearest one."""
    names = sorted(set(known))
    lowered = {candidate.lower(): candidate for candidate in names}
    nearest = get_close_matches(name.lower(), lowered, n=1, cutoff=0.4)
    hint = f" Did you mean {lowered[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return InputError(f"unknown {kind} {name!r}.{hint} Known: {listed or 'none'}.")


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)
