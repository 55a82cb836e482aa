"""The options that say how a catalogue is read."""

from collections.abc import Mapping
from typing import Any

from pzazz.errors import require, unknown
from pzazz.stored import Stored


class Band(Stored):
    """Where one band's photometry is."""

    name: str
    value: str  # the column of magnitudes or fluxes
    error: str | None = None
    unit: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Band":
        """From NAME=VALUE_COLUMN[,ERROR_COLUMN]."""
        name, _, columns = text.partition("=")
        parts = [part.strip() for part in (name, *columns.split(","))]
        require(
            all(parts) and len(parts) <= 3,
            f"cannot understand the band {text!r}. Write NAME=VALUE_COLUMN[,ERROR_COLUMN], as in g=GMAG,GERR.",
        )
        return cls(*parts)


class Reading(Stored):
    """Which columns mean what. Whatever is left unsaid is recognised by name."""

    z: str | None = None
    id: str | None = None
    bands: tuple[Band, ...] = ()
    unit: str | tuple[str, ...] | None = None  # UNIT or BAND,...=UNIT, for the bands that state none of their own
    extras: tuple[str, ...] = ()  # further features
    weight: str | None = None
    keep: tuple[str, ...] = ()  # copied to the output
    group_by: str | None = None
    columns: tuple[str, ...] = ()  # others that a method needs, such as those it splits by

    @classmethod
    def from_options(cls, **options: Any) -> "Reading":
        """From keywords, where one name may stand for a list, and bands are text or map a name to its columns."""
        for name, value in options.items():
            if name not in cls.__dataclass_fields__:
                raise unknown("option", name, cls.__dataclass_fields__)
            if name == "unit" and value is not None:
                listed = [f"{k}={v}" for k, v in value.items()] if isinstance(value, Mapping) else value
                options[name] = tuple(map(str, listed)) if isinstance(listed, list | tuple) else str(listed)
            elif isinstance(value, Mapping):
                value = [Band(key, *([v] if isinstance(v, str) else v)) for key, v in value.items()]
            if isinstance(getattr(cls, name), tuple):
                options[name] = (value,) if isinstance(value, str) else tuple(value or ())
        bands = tuple(Band.parse(band) if isinstance(band, str) else band for band in options.pop("bands", ()))
        return cls(bands=bands, **options)

    @property
    def units(self) -> dict[str, str]:
        """The unit given for each band, and under "" the one for the rest."""
        found: dict[str, str] = {}
        for text in [self.unit] if isinstance(self.unit, str) else self.unit or ():
            bands, _, unit = (part.strip() for part in text.rpartition("="))
            require(unit, f"cannot understand --unit {text!r}. Write UNIT or BAND,...=UNIT, as in W1,W2=vega.")
            for band in map(str.strip, bands.split(",")):
                require(
                    found.setdefault(band, unit) == unit,
                    f"--unit gives both {found[band]} and {unit}. Give each band one, as in --unit W1,W2=vega.",
                )
        return found


BY_NAME = Reading()
