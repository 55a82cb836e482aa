"""Photometric redshift PDFs that can be trusted, and flags for those that cannot."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from pzazz.core.compute.caches import place_numba_cache

__version__ = "0.2.0"

place_numba_cache()  # before any module defines a compiled function

if TYPE_CHECKING:
    from pzazz.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """Import a submodule or a public name on first use, so the command line starts quickly."""
    if name.isidentifier() and not name.startswith("_") and find_spec(f"pzazz.{name}"):
        return import_module(f"pzazz.{name}")
    if name == "__all__" or not name.startswith("_"):
        api = import_module("pzazz.api")
        if name == "__all__" or name in api.__all__:
            return getattr(api, name)
    raise AttributeError(f"module 'pzazz' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*import_module("pzazz.api").__all__, "__version__"]
