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
_MAX_NUMBER = 1e300  # refuses infinities, and whole numbers too large for a float
_TYPE_NAMES = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    tuple: "a list",
    dict: "a table",
}


class Settings(Stored):
    """A frozen value whose fields are checked against their annotations.

    Lists become tuples, and tables become nested settings.
    """

    def __post_init__(self) -> None:
        for name, hint in field_types(type(self)).items():
            value = getattr(self, name)
            try:
                object.__setattr__(self, name, _convert(value, hint))
            except TypeError:
                expected = _describe_type(hint)
                raise InputError(
                    f"{name} of {type(self).__name__} must be {expected}, not {value!r}."
                ) from None
        self.check()

    def check(self) -> None:
        """Refuse values that are out of range."""

    def at_least(self, **bounds: float) -> None:
        """Refuse any of the named settings that is below its bound. None is allowed."""
        for name, bound in bounds.items():
            value = getattr(self, name)
            require(
                value is None or value >= bound, f"{name} must be at least {bound}, not {value}."
            )

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Change settings in a copy, wherever they occur and however deeply nested.

        Parameters
        ----------
        changes : mapping
            New values by `name`, or by `Class.name` to reach the settings of one class alone.
        """
        result = self
        for key, value in changes.items():
            owner, _, name = key.rpartition(".")
            if not result.has(key):
                raise unknown("setting", key, _setting_names(result, qualified=bool(owner)))
            result = _replace_nested(result, (owner.lower(), name), value)
        return result

    def has(self, key: str) -> bool:
        """Whether there is a setting `name`, or `Class.name`, at any depth."""
        owner, _, name = key.rpartition(".")
        return any((owner.lower(), name) in _setting_keys(part) for part in walk(self, Settings))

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
        arguments = [
            f"{field.name}={_as_python(getattr(self, field.name))}"
            for field in fields(self)
            if getattr(self, field.name) != field.default
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"


def _depth(value: Any) -> int:
    """How deeply tables and lists are nested, counted without recursion."""
    depth = 0
    level = [value]
    while containers := [item for item in level if isinstance(item, Mapping | list | tuple)]:
        depth += 1
        level = []
        for container in containers:
            level.extend(container.values() if isinstance(container, Mapping) else container)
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


def _setting_keys(part: Settings) -> Iterator[tuple[str, str]]:
    """The (class, name) pairs that reach its settings. The class is in lower case, or empty."""
    owners = [
        kind.__name__.lower()
        for kind in type(part).__mro__
        if issubclass(kind, Settings) and kind != Settings
    ]
    return ((owner, name) for owner in ["", *owners] for name in field_types(type(part)))


def _setting_names(settings: Settings, *, qualified: bool) -> Iterator[str]:
    """Every setting at any depth, as `class.name` if `qualified` and otherwise as `name`."""
    for part in walk(settings, Settings):
        for owner, name in _setting_keys(part):
            if qualified and owner:
                yield f"{owner}.{name}"
            elif not qualified and not owner:
                yield name


def _replace_nested(value: Any, key: tuple[str, str], new: Any) -> Any:
    """A copy of `value` in which every setting that `key` reaches is `new`."""
    if isinstance(value, tuple):
        return tuple(_replace_nested(item, key, new) for item in value)
    if not isinstance(value, Settings):
        return value
    names = field_types(type(value))
    changes = {name: _replace_nested(getattr(value, name), key, new) for name in names}
    if key in _setting_keys(value):
        _, name = key
        changes[name] = new
    return replace(value, **changes)


def _convert(value: Any, hint: Any) -> Any:
    """`value` as the type `hint`, or a TypeError."""
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin in (Union, UnionType):
        for option in arguments:
            try:
                return _convert(value, option)
            except TypeError:
                continue
    elif origin is Literal:
        for option in arguments:
            if isinstance(value, str) and value.lower() == option.lower():
                return option
    elif origin is tuple:
        if isinstance(value, str):
            value = value.split(",")
        elif not isinstance(value, list | tuple):
            value = [value]
        return tuple(_convert(item, arguments[0]) for item in value)
    elif origin is dict:
        if isinstance(value, Mapping):
            return {str(key): _convert(item, arguments[1]) for key, item in value.items()}
    elif hint in (int, float):
        kind = Integral if hint is int else Real
        is_number = isinstance(value, kind) and not isinstance(value, bool)
        if is_number and -_MAX_NUMBER < value < _MAX_NUMBER:
            return hint(value)
    elif hint is Any or isinstance(value, hint):
        return value
    elif issubclass(hint, Settings) and isinstance(value, Mapping | str):
        return hint.from_table({"name": value} if isinstance(value, str) else value)
    raise TypeError


def _describe_type(hint: Any) -> str:
    """A type in the words of an error message."""
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(_describe_type(option) for option in arguments if option is not NoneType)
    if origin is Literal:
        return "one of " + ", ".join(arguments)
    return _TYPE_NAMES.get(origin or hint) or f"a kind of {hint.__name__}"


def _as_python(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_as_python, value))}]"
    return str(value) if isinstance(value, Settings) else repr(value)
