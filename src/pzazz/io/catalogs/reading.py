"""The options that say how a catalogue is read."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from pzazz.core.errors import option, require, unknown
from pzazz.core.stored import Stored


class Band(Stored):
    """Where one band's photometry is, and how it is read.

    Parameters
    ----------
    name : str
        The band's name.
    value : str
        The column of magnitudes or fluxes.
    error : str, optional
        The column of one-sigma errors, in the unit of `value`.
    unit : str, optional
        A unit such as "ab", "vega", "ujy" or "zp:25". By default it is worked out from the table.
    filter : str, optional
        The name or file of its filter curve.
    ivar : bool, default False
        Whether the error column holds inverse variances.
    offset : float, default 0
        Magnitudes to add.
    limits : str, optional
        How upper limits are marked: "null-error:SIGMAS", "negative-error[:SIGMAS]",
        "negative-error-unobserved", "cigale" or "none".
    extinction : str, optional
        The column of magnitudes to subtract, once multiplied by `coefficient`.
    coefficient : float, default 1
        A / E(B-V), if `extinction` is a column of E(B-V).
    transmission : str, optional
        The column to divide fluxes by, in place of `extinction`.
    dereddened : bool, default False
        Whether the file's values are already corrected for extinction.
    fill : tuple of Band, default ()
        Where to look, in order, when this band has no measurement.
    """

    name: str
    value: str
    error: str | None = None
    unit: str | None = None
    filter: str | None = None
    ivar: bool = False
    offset: float = 0.0
    limits: str | None = None
    extinction: str | None = None
    coefficient: float = 1.0
    transmission: str | None = None
    dereddened: bool = False
    fill: tuple["Band", ...] = ()

    @classmethod
    def of(cls, given: "Band | str | Mapping[str, Any]") -> "Band":
        """A band from its text, as in `parse`, or from a mapping of its fields."""
        if isinstance(given, Band):
            return given
        if isinstance(given, str):
            return cls.parse(given)
        fields = {
            key: cls._convert_field(key, value)
            for key, value in given.items()
            if key != "fill" and value is not None
        }
        require(
            {"name", "value"} <= fields.keys(),
            f"the band {fields.get('name')!r} needs a value column.",
        )
        fill = tuple(_named_band(fields["name"], item) for item in as_tuple(given.get("fill")))
        return cls(**fields, fill=fill)

    @classmethod
    def parse(cls, text: str) -> "Band":
        """A band from NAME=VALUE_COLUMN[,ERROR_COLUMN][,KEY=VALUE ...]."""
        name, _, rest = text.partition("=")
        parts = [part.strip() for part in (name, *rest.split(","))]
        positional = [part for part in parts if "=" not in part]
        require(
            all(parts) and 2 <= len(positional) <= 3,
            f"cannot understand the band {text!r}. "
            "Write NAME=VALUE_COLUMN[,ERROR_COLUMN], as in g=GMAG,GERR.",
        )
        fields = dict(zip(("name", "value", "error"), positional, strict=False))
        for part in parts:
            if "=" in part:
                key, _, value = part.partition("=")
                fields[key.strip()] = value.strip()
        return cls.of(fields)

    @classmethod
    def _convert_field(cls, key: str, value: Any) -> Any:
        """`value` as the type of the field `key`."""
        if key not in cls.__dataclass_fields__:
            raise unknown("key of a band", key, cls.__dataclass_fields__)
        default = getattr(cls, key, None)
        text = str(value)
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
        columns: dict[str, Any] = {}
        for key in "value", "error", "extinction", "transmission":
            if name := getattr(self, key):
                columns[key] = rename(name)
        return replace(self, **columns, fill=tuple(fill.renamed(rename) for fill in self.fill))

    @property
    def columns(self) -> list[str]:
        """Every column that it is read from."""
        columns = list(filter(None, [self.value, self.error, self.extinction, self.transmission]))
        for fill in self.fill:
            columns += fill.columns
        return columns


def as_tuple(value: Any) -> tuple[Any, ...]:
    """The items of a list or tuple, one item for any other value, and none for None."""
    if value is None:
        return ()
    if isinstance(value, list | tuple):
        return tuple(value)
    return (value,)


def _parse_bands(items: Iterable[Any]) -> tuple[Band, ...]:
    """Each item is a band, its text, or a mapping from names to columns or to fields."""
    bands = []
    for item in items:
        if isinstance(item, Mapping):
            bands += [_named_band(name, value) for name, value in item.items()]
        else:
            bands.append(Band.of(item))
    return tuple(bands)


def _named_band(name: str, given: Any) -> Band:
    """From the text after NAME=, a mapping of fields, or a sequence (value, error, unit)."""
    if isinstance(given, str):
        return Band.parse(f"{name}={given}")
    if not isinstance(given, Mapping):
        given = dict(zip(("value", "error", "unit"), as_tuple(given), strict=False))
    return Band.of({**given, "name": name})


class Reading(Stored):
    """Which columns mean what. Whatever is left unsaid is recognised by name.

    Parameters
    ----------
    z, id, weight : str, optional
        The columns of spectroscopic redshifts, identifiers and training weights.
    bands : tuple of Band
        Every band.
    unit : str or tuple of str, optional
        UNIT or BAND,...=UNIT, for the bands that state none of their own.
    extras : tuple of str
        Columns that are further features.
    keep : tuple of str
        Columns that are copied to the output.
    group_by : str, optional
        The column whose equal values keep rows in one fold.
    columns : tuple of str
        Other columns that a method needs, such as those that it splits by.
    preset : tuple of str
        The surveys or codes whose conventions the table follows.
    photometry : tuple of str
        The kinds to read, as patterns such as modelMag_*.
    fill : tuple of Band
        Further columns for the bands of these names.
    extinction : tuple of str
        Rules for the correction of Galactic extinction.
    where : tuple of str
        Conditions that a row must meet.
    """

    z: str | None = None
    id: str | None = None
    bands: tuple[Band, ...] = ()
    unit: str | tuple[str, ...] | None = None
    extras: tuple[str, ...] = ()
    weight: str | None = None
    keep: tuple[str, ...] = ()
    group_by: str | None = None
    columns: tuple[str, ...] = ()
    preset: tuple[str, ...] = ()
    photometry: tuple[str, ...] = ()
    fill: tuple[Band, ...] = ()
    extinction: tuple[str, ...] = ()
    where: tuple[str, ...] = ()

    @classmethod
    def from_options(cls, **options: Any) -> "Reading":
        """A reading from keywords, in any of the forms that `read_catalog` takes."""
        for name, value in options.items():
            if name not in cls.__dataclass_fields__:
                raise unknown("option", name, cls.__dataclass_fields__)
            if name == "unit":
                options[name] = _unit_texts(value)
            elif name in ("bands", "fill"):
                options[name] = _parse_bands(_option_items(value))
            elif isinstance(getattr(cls, name), tuple):
                options[name] = _option_items(value)
        return cls(**options)

    @property
    def units(self) -> dict[str, str]:
        """The unit given for each band, and under "" the one for the rest."""
        units: dict[str, str] = {}
        for text in as_tuple(self.unit):
            bands, _, unit = (part.strip() for part in text.rpartition("="))
            require(
                unit,
                f"cannot understand {option('unit')} {text!r}. "
                "Write UNIT or BAND,...=UNIT, as in W1,W2=vega.",
            )
            for band in map(str.strip, bands.split(",")):
                first_unit = units.setdefault(band, unit)
                require(
                    first_unit == unit,
                    f"{option('unit')} gives both {first_unit} and {unit}. "
                    f"Give each band one, as in {option('unit')} W1,W2=vega.",
                )
        return units


def _option_items(value: Any) -> tuple[Any, ...]:
    """The items of an option that may be repeated. A single one needs no list around it."""
    if isinstance(value, str | Mapping | Band):
        return (value,)
    return tuple(value or ())


def _unit_texts(value: Any) -> str | tuple[str, ...] | None:
    """The unit option as text, from units, a list of them, or a mapping from bands to units."""
    if value is None:
        return None
    if isinstance(value, Mapping):
        return tuple(f"{band}={unit}" for band, unit in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(str, value))
    return str(value)


BY_NAME = Reading()  # with no options, so that everything is recognised by name
