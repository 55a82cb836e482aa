"""The options that say how a catalogue is read."""

from pzazz.errors import require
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
    unit: str | None = None  # of the bands that state none of their own
    extras: tuple[str, ...] = ()  # further features
    weight: str | None = None
    keep: tuple[str, ...] = ()  # copied to the output
    group_by: str | None = None
    columns: tuple[str, ...] = ()  # others that a method needs, such as those it splits by


BY_NAME = Reading()
