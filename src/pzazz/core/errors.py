"""The one error that a user can mend."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

_MAX_LISTED = 40  # names in one message

_option_prefix: ContextVar[str] = ContextVar("option_prefix", default="--")


class InputError(ValueError):
    """A fault in the input or the options. The message names the cause and a way out."""


def unknown(kind: str, name: str, known: Iterable[str], *, advice: str | None = None) -> InputError:
    """The error for a name that is none of `known`, with the nearest one.

    It ends with a list of the known names or, if given, with the sentence `advice`.
    """
    names = sorted(set(known))
    lowered = {candidate.lower(): candidate for candidate in names}
    nearest = get_close_matches(name.lower(), lowered, n=1, cutoff=0.4)
    hint = f" Did you mean {lowered[nearest[0]]!r}?" if nearest else ""
    if advice is None:
        listed = ", ".join(names[:_MAX_LISTED])
        if len(names) > _MAX_LISTED:
            listed += ", ..."
        advice = f"Known: {listed or 'none'}."
    return InputError(f"unknown {kind} {name!r}.{hint} {advice}")


def require(condition: object, message: str) -> None:
    """Raise an `InputError` with this message unless the condition is true."""
    if not condition:
        raise InputError(message)


def option(name: str) -> str:
    """A reading option as a message must spell it: --unit, or --target-unit for a fit's target."""
    return _option_prefix.get() + name


@contextmanager
def reading_target() -> Iterator[None]:
    """Within this, the catalogue that is read is the target beside a training set."""
    token = _option_prefix.set("--target-")
    try:
        yield
    finally:
        _option_prefix.reset(token)
