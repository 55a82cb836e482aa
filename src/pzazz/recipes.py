"""The named methods."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pzazz.errors import unknown
from pzazz.estimators.base import Estimator
from pzazz.estimators.gpz import GPz
from pzazz.estimators.tpz import TPZ
from pzazz.features import Colors
from pzazz.stored import walk
from pzazz.strategies.contours import ColorContours
from pzazz.strategies.partitions import AvailableBands, Column
from pzazz.strategies.split import Split, split_by

RECIPES: dict[str, Callable[[], Estimator]] = {
    "auto": GPz,
    "gpz": GPz,
    "tpz": TPZ,
    # Mountrichas et al. 2017. --split-by adds the morphology.
    "xray-tpz": lambda: Split(ColorContours(TPZ(split_on="z", features=Colors(colors="all"))), (AvailableBands(),)),
}


def estimator_for(
    method: str | Estimator | Mapping[str, Any],
    settings: Mapping[str, Any],
    split: str | Sequence[str] = (),
    contours: bool = False,
) -> Estimator:
    """From a recipe's name, a config table or an estimator."""
    if isinstance(method, str):
        if method.lower() not in RECIPES:
            raise unknown("method", method, RECIPES)
        method = RECIPES[method.lower()]()
    elif not isinstance(method, Estimator):
        method = Estimator.from_table(method)
    if contours and not any(walk(method, ColorContours)):
        method = ColorContours(method)
    for column in reversed([split] if isinstance(split, str) else split):
        method = split_by(method, Column.parse(column))
    return method.changed(settings)
