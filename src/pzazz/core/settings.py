"""Settings: frozen values that users write in Python, in a config file or with --set."""

import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, fields, replace
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, Self, Union, get_args, get_origin, get_type_hints

from pzazz.core.errors import InputError, require, unknown
from pzazz.core.stored import Stored, walk

MAX_NESTING = 20


class Settings(Stored):
    """Fields are checked against their annotations. Lists become tuples, and tables become nested settings."""

    def __post_init__(self) -> None:
        for name, hint in field_types(type(self)).items():
            value = getattr(self, name)
            try:
                object.__setattr__(self, name, _converted(value, hint))
            except TypeError:
                raise InputError(
                    f"{name} of {type(self).__name__} must be {_spelled(hint)}, not {value!r}."
                ) from None
        self.check()

    def check(self) -> None:
        """Refuse values that are out of range."""

    def at_least(self, **least: float) -> None:
        for name, bound in least.items():
            value = getattr(self, name)
            require(
                value is None or value >= bound, f"{name} must be at least {bound}, not {value}."
            )

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with each `name`, or `Class.name`, set wherever it occurs, however deeply nested."""
        result = self
        for key, value in changes.items():
            owner, _, name = key.rpartition(".")
            if not result.has(key):
                keys = [found for part in walk(result, Settings) for found in _keys(part)]
                raise unknown(
                    "setting",
                    key,
                    (f"{o}.{n}" if o else n for o, n in keys if bool(o) == bool(owner)),
                )
            result = _changed(result, (owner.lower(), name), value)
        return result

    def has(self, key: str) -> bool:
        owner, _, name = key.rpartition(".")
        return any((owner.lower(), name) in _keys(part) for part in walk(self, Settings))

    def setting(self, name: str) -> Any:
        """The value of the outermost setting of this name."""
        for part in walk(self, Settings):
            if name in field_types(type(part)):
                return getattr(part, name)
        known = (key for part in walk(self, Settings) for key in field_types(type(part)))
        raise unknown("setting", name, known)

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        """Settings from a config table, whose `name` is the class: this one by default."""
        require(_depth(table) <= MAX_NESTING, f"settings may be nested at most {MAX_NESTING} deep.")
        known = [*Stored.user_classes.values(), *Stored.classes.values()]  # the last of a name wins
        kinds = {kind.__name__.lower(): kind for kind in known if issubclass(kind, cls)}
        values = dict(table)
        name = str(values.pop("name", cls.__name__))
        if name.lower() not in kinds:
            raise unknown(cls.__name__.lower(), name, (kind.__name__ for kind in kinds.values()))
        kind = kinds[name.lower()]
        for key in values:
            if key not in field_types(kind):
                raise unknown(f"setting of {kind.__name__}", key, field_types(kind))
        for field in fields(kind):
            optional = field.default is not MISSING or field.default_factory is not MISSING
            require(
                optional or field.name in values,
                f"{kind.__name__} needs the setting {field.name!r}.",
            )
        return kind(**values)

    def __str__(self) -> str:
        """The Python expression for these settings, less the defaults."""
        said = [
            f"{f.name}={_text(getattr(self, f.name))}"
            for f in fields(self)
            if getattr(self, f.name) != f.default
        ]
        return f"{type(self).__name__}({', '.join(said)})"


def _depth(value: Any) -> int:
    """Of tables and lists, counted without recursion."""
    level, depth = [value], 0
    while level := [v for v in level if isinstance(v, Mapping | list | tuple)]:
        level, depth = (
            [item for v in level for item in (v.values() if isinstance(v, Mapping) else v)],
            depth + 1,
        )
    return depth


def parse_value(text: str) -> Any:
    """A setting as typed: TOML, or else text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return {"True": True, "False": False}.get(text, text)


_type_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def field_types(kind: Any) -> dict[str, Any]:
    """Resolve the annotations of a stored class.

    Parameters
    ----------
    kind : type
        A subclass of `Stored`.

    Returns
    -------
    dict
        Each field's type, by name.
    """
    hints = _type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind)}


def _keys(part: Settings) -> Iterator[tuple[str, str]]:
    owners = [
        kind.__name__.lower()
        for kind in type(part).__mro__
        if issubclass(kind, Settings) and kind != Settings
    ]
    return ((owner, name) for owner in ["", *owners] for name in field_types(type(part)))


def _changed(value: Any, key: tuple[str, str], new: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_changed(item, key, new) for item in value)
    if not isinstance(value, Settings):
        return value
    inner = {name: _changed(getattr(value, name), key, new) for name in field_types(type(value))}
    return replace(value, **inner | ({key[1]: new} if key in _keys(value) else {}))


def _converted(value: Any, hint: Any) -> Any:
    """`value` as the type `hint`, or a TypeError."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        for option in arguments:
            try:
                return _converted(value, option)
            except TypeError:
                continue
    elif origin is Literal:
        for option in arguments:
            if isinstance(value, str) and value.lower() == option.lower():
                return option
    elif origin is tuple:
        if isinstance(value, str):
            value = value.split(",")
        return tuple(
            _converted(item, arguments[0])
            for item in (value if isinstance(value, list | tuple) else [value])
        )
    elif origin is dict:
        if isinstance(value, Mapping):
            return {str(key): _converted(item, arguments[1]) for key, item in value.items()}
    elif hint in (int, float):
        number = isinstance(value, Integral if hint is int else Real) and not isinstance(
            value, bool
        )
        if number and -1e300 < value < 1e300:
            return hint(value)
    elif hint is Any or isinstance(value, hint):
        return value
    elif issubclass(hint, Settings) and isinstance(value, Mapping | str):
        return hint.from_table({"name": value} if isinstance(value, str) else value)
    raise TypeError


def _spelled(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(_spelled(option) for option in arguments if option is not NoneType)
    if origin is Literal:
        return "one of " + ", ".join(arguments)
    plain = {
        int: "a whole number",
        float: "a number",
        bool: "true or false",
        str: "text",
        tuple: "a list",
    }
    return plain.get(origin or hint) or (
        "a table" if origin is dict else f"a kind of {hint.__name__}"
    )


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_text, value))}]"
    return str(value) if isinstance(value, Settings) else repr(value)
