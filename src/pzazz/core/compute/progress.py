"""Progress bars on standard error, shown only inside `showing_progress`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

_display: ContextVar["Progress | None"] = ContextVar("display", default=None)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Let `track` draw its bars."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


@contextmanager
def silent() -> Iterator[None]:
    """No bars, for a step of a job that has its own."""
    token = _display.set(None)
    try:
        yield
    finally:
        _display.reset(token)


def track(
    items: Iterable[T], what: str, total: int | None, size: Callable[[T], int] = lambda _: 1
) -> Iterator[T]:
    """`items`, advancing a bar by the size of each."""
    display = _display.get()
    if display is None:
        yield from items
        return
    task = display.add_task(what, total=total)
    try:
        for item in items:
            yield item
            display.advance(task, size(item))
    finally:
        display.remove_task(task)
