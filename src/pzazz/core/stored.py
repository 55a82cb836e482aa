"""Frozen values that can be written to a model file."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, ClassVar, TypeVar, dataclass_transform

from numpy.typing import NDArray

Array = NDArray[Any]
S = TypeVar("S")


@dataclass_transform(frozen_default=True)
class Stored:
    """A frozen dataclass that a model file can hold.

    The file records the class's name and its fields' names, so both are part of that format.
    Fields hold None, numbers, text, arrays, other `Stored` values, and tuples or text-keyed dicts
    of these.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    classes: ClassVar[dict[str, type["Stored"]]] = {}  # pzazz's own, by name
    user_classes: ClassVar[dict[tuple[str, str], type["Stored"]]] = {}  # by module and name

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)
        if cls.__module__.startswith("pzazz."):
            Stored.classes[cls.__name__] = cls
        else:
            Stored.user_classes[cls.__module__, cls.__name__] = cls


def walk(value: Any, kind: type[S]) -> Iterator[S]:
    """Every value of this kind in `value`, outermost first."""
    if isinstance(value, kind):
        yield value
    if isinstance(value, Stored):
        value = tuple(getattr(value, field.name) for field in fields(value))
    elif isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, tuple):
        for item in value:
            yield from walk(item, kind)
