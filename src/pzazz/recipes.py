"""The named methods."""

from collections.abc import Callable, Mapping
from typing import Any

from pzazz.errors import unknown
from pzazz.estimators.base import Estimator
from pzazz.estimators.gpz import GPz

RECIPES: dict[str, Callable[[], Estimator]] = {
    "auto": GPz,
    "gpz": GPz,
}


def estimator_for(method: str | Estimator | Mapping[str, Any], settings: Mapping[str, Any]) -> Estimator:
    """From a recipe's name, a config table or an estimator."""
    if isinstance(method, str):
        if method.lower() not in RECIPES:
            raise unknown("method", method, RECIPES)
        method = RECIPES[method.lower()]()
    elif not isinstance(method, Estimator):
        method = Estimator.from_table(method)
    return method.changed(settings)
