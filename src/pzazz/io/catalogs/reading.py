"""The options that say how a catalogue is read."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import starmap
from typing import Any

from pzazz.core.errors import option, require, unknown
from pzazz.core.stored import Stored


class Band(Stored):
    """Where one band's photometry is, and how it is read."""

    name: str
    value: str  # the column of magnitudes or fluxes
    error: str | None = None
    unit: str | None = None
    filter: str | None = None  # its curve, for `load_filter`
    ivar: bool = False  # the error column holds inverse variances
    offset: float = 0.0  # magnitudes to add
    limits: str | None = None  # how upper limits are marked
    extinction: str | None = (
        None  # the column of magnitudes to subtract, once multiplied by the coefficient
    )
    coefficient: float = 1.0
    transmission: str | None = None  # or the column to divide fluxes by
    dereddened: bool = False  # the file's values are already corrected
    fill: tuple["Band", ...] = ()  # where to look, in order, when this has no measurement

    @classmethod
    def of(cls, given: "Band | str | Mapping[str, Any]") -> "Band":
        """From text, or from a table of the fields."""
        if isinstance(given, Band | str):
            return cls.parse(given) if isinstance(given, str) else given
        keys = {
            key: cls._typed(key, value)
            for key, value in given.items()
            if key != "fill" and value is not None
        }
        require(
            {"name", "value"} <= keys.keys(), f"the band {keys.get('name')!r} needs a value column."
        )
        return cls(**keys, fill=_bands({keys["name"]: one} for one in as_tuple(given.get("fill"))))

    @classmethod
    def parse(cls, text: str) -> "Band":
        """From NAME=VALUE_COLUMN[,ERROR_COLUMN][,KEY=VALUE ...]."""
        name, _, rest = text.partition("=")
        parts = [part.strip() for part in (name, *rest.split(","))]
        columns, pairs = (
            [p for p in parts if "=" not in p],
            [p.partition("=") for p in parts if "=" in p],
        )
        require(
            all(parts) and 2 <= len(columns) <= 3,
            f"cannot understand the band {text!r}. Write NAME=VALUE_COLUMN[,ERROR_COLUMN], as in g=GMAG,GERR.",
        )
        keys = {key.strip(): value.strip() for key, _, value in pairs}
        return cls.of(dict(zip(("name", "value", "error"), columns, strict=False)) | keys)

    @classmethod
    def _typed(cls, key: str, value: Any) -> Any:
        if key not in cls.__dataclass_fields__:
            raise unknown("key of a band", key, cls.__dataclass_fields__)
        default, text = getattr(cls, key, None), str(value)
        if isinstance(default, bool):
            require(
                text.lower() in ("true", "false"),
                f"a band's {key} is true or false, not {value!r}.",
            )
            return text.lower() == "true"
        if isinstance(default, float):
            require(
                re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e-\d+)?", text),
                f"a band's {key} is a number, not {value!r}.",
            )
            return float(text)
        return text

    def renamed(self, rename: Callable[[str], str]) -> "Band":
        """With each of its columns under the name that `rename` gives."""
        keys = "value", "error", "extinction", "transmission"
        columns: dict[str, Any] = {
            key: rename(name) for key in keys if (name := getattr(self, key))
        }
        return replace(self, **columns, fill=tuple(other.renamed(rename) for other in self.fill))

    @property
    def columns(self) -> list[str]:
        """All that it is read from."""
        own = filter(None, [self.value, self.error, self.extinction, self.transmission])
        return [*own, *(column for other in self.fill for column in other.columns)]


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else () if value is None else (value,)


def _bands(given: Iterable[Any]) -> tuple[Band, ...]:
    """Each item is a band, its text, or a table from names to columns or to fields."""

    def named(name: str, value: Any) -> Band:
        if isinstance(value, str):
            return Band.parse(f"{name}={value}")
        columns = dict(zip(("value", "error", "unit"), as_tuple(value), strict=False))
        return Band.of({**(value if isinstance(value, Mapping) else columns), "name": name})

    return tuple(
        band
        for item in given
        for band in (starmap(named, item.items()) if isinstance(item, Mapping) else [Band.of(item)])
    )


class Reading(Stored):
    """Which columns mean what. Whatever is left unsaid is recognised by name."""

    z: str | None = None
    id: str | None = None
    bands: tuple[Band, ...] = ()
    unit: str | tuple[str, ...] | None = (
        None  # UNIT or BAND,...=UNIT, for the bands that state none of their own
    )
    extras: tuple[str, ...] = ()  # further features
    weight: str | None = None
    keep: tuple[str, ...] = ()  # copied to the output
    group_by: str | None = None
    columns: tuple[str, ...] = ()  # others that a method needs, such as those it splits by
    preset: tuple[str, ...] = ()
    photometry: tuple[str, ...] = ()  # the kinds to read, as patterns such as modelMag_*
    fill: tuple[Band, ...] = ()  # further columns for the bands of these names
    extinction: tuple[str, ...] = ()
    where: tuple[str, ...] = ()  # conditions that a row must meet

    @classmethod
    def from_options(cls, **options: Any) -> "Reading":
        """From keywords, where one name may stand for a list, and bands are text or map a name to its columns."""
        for name, value in options.items():
            if name not in cls.__dataclass_fields__:
                raise unknown("option", name, cls.__dataclass_fields__)
            if name == "unit" and value is not None:
                listed = (
                    [f"{k}={v}" for k, v in value.items()] if isinstance(value, Mapping) else value
                )
                options[name] = (
                    tuple(map(str, listed)) if isinstance(listed, list | tuple) else str(listed)
                )
            elif isinstance(getattr(cls, name), tuple):
                items = (value,) if isinstance(value, str | Mapping | Band) else tuple(value or ())
                options[name] = _bands(items) if name in ("bands", "fill") else items
        return cls(**options)

    @property
    def units(self) -> dict[str, str]:
        """The unit given for each band, and under "" the one for the rest."""
        found: dict[str, str] = {}
        for text in [self.unit] if isinstance(self.unit, str) else self.unit or ():
            bands, _, unit = (part.strip() for part in text.rpartition("="))
            require(
                unit,
                f"cannot understand {option('unit')} {text!r}. Write UNIT or BAND,...=UNIT, as in W1,W2=vega.",
            )
            for band in map(str.strip, bands.split(",")):
                require(
                    found.setdefault(band, unit) == unit,
                    f"{option('unit')} gives both {found[band]} and {unit}. Give each band one, as in {option('unit')} W1,W2=vega.",
                )
        return found


BY_NAME = Reading()
