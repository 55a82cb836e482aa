"""Frozen values that can be written to a model file."""

from dataclasses import dataclass
from typing import Any, ClassVar, dataclass_transform

from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass_transform(frozen_default=True)
class Stored:
    """A frozen dataclass that a model file holds as its class name and fields, so both are part of that format.

    Fields hold None, numbers, text, arrays, other `Stored` values, and tuples or text-keyed dicts of these.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    classes: ClassVar[dict[str, type["Stored"]]] = {}

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)
        Stored.classes[cls.__name__] = cls
