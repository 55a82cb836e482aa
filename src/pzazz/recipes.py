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
from pzazz.strategies.logz import LogZ
from pzazz.strategies.partitions import AvailableBands, Column
from pzazz.strategies.regions import MixtureRegions
from pzazz.strategies.resample import Resample
from pzazz.strategies.shift import Reweight, WeightedValidation
from pzazz.strategies.split import Split, split_by


def _divided(estimator: Estimator) -> Split:
    return Split(estimator, (MixtureRegions(),), shared=("basis",))


RECIPES: dict[str, Callable[[], Estimator]] = {
    "auto": GPz,
    "gpz": GPz,
    "tpz": TPZ,
    # Hatfield et al. 2020.
    "gpz-gcsl": lambda: Reweight(GPz()),
    "gpz-weighted-validation": lambda: WeightedValidation(GPz()),
    "gpz-resample": lambda: Resample(GPz(), point="mean"),
    "gpz-divide": lambda: _divided(GPz(basis=500)),
    "gpz-logz": lambda: LogZ(GPz()),
    "gpz-all": lambda: WeightedValidation(_divided(Resample(GPz(basis=500), point="mean"))),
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
