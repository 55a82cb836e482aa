"""The named methods."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pzazz.core.errors import require, unknown
from pzazz.core.stored import walk
from pzazz.methods.base import Estimator
from pzazz.methods.gpz import GPz
from pzazz.methods.network import Network
from pzazz.methods.photometry.features import Colors
from pzazz.methods.population import Population, WithPopulation
from pzazz.methods.strategies.calibrate import Calibrate
from pzazz.methods.strategies.contours import ColorContours
from pzazz.methods.strategies.debias import Debias
from pzazz.methods.strategies.hybrid import Combine, Hierarchical
from pzazz.methods.strategies.logz import LogZ
from pzazz.methods.strategies.resample import Resample
from pzazz.methods.strategies.rules import AvailableBands, Column, MixtureRegions, Rule
from pzazz.methods.strategies.shift import Adapt, Reweight, WeightedValidation
from pzazz.methods.strategies.split import Split, split_by
from pzazz.methods.strategies.stack import Stack
from pzazz.methods.templates import Templates
from pzazz.methods.tpz import TPZ

Method = str | Estimator | type[Estimator] | Mapping[str, Any]
Splits = str | Rule | Sequence[str | Rule] | None


def _auto() -> Estimator:
    # The stack is calibrated as a whole, so its forest needs no sharpening.
    forest = TPZ(realizations=1, trees=48, importance=False, sharpen=False)
    # Out-of-fold PDFs are of one network, and understate the ensemble that is shipped.
    stack = Stack((Network(), forest, GPz(max_sources=20_000)), reserved=0.5)
    # Weighting the spectra toward the target loses more often than it gains.
    return Adapt(WithPopulation(Calibrate(stack)), choosing=0, learning=0)


def _split_by_region(estimator: Estimator) -> Split:
    return Split(estimator, (MixtureRegions(),), shared=("basis",))


RECIPES: dict[str, Callable[[], Estimator]] = {
    "auto": _auto,
    "network": Network,
    "population": Population,
    "templates": Templates,
    "gpz": GPz,
    "tpz": TPZ,
    # Hatfield et al. 2020.
    "gpz-gcsl": lambda: Reweight(GPz()),
    "gpz-weighted-validation": lambda: WeightedValidation(GPz()),
    "gpz-resample": lambda: Resample(GPz(), point="mean"),
    "gpz-divide": lambda: _split_by_region(GPz(basis=500)),
    "gpz-logz": lambda: LogZ(GPz()),
    "gpz-all": lambda: WeightedValidation(_split_by_region(Resample(GPz(basis=500), point="mean"))),
    "gpz-gomes": lambda: Debias(GPz()),
    "combined": lambda: Combine(RECIPES["gpz-all"](), Templates()),
    "hierarchical": lambda: Hierarchical((Templates(), GPz())),  # Duncan et al. 2018
    # Mountrichas et al. 2017. --split-by adds the morphology.
    "xray-tpz": lambda: Split(
        ColorContours(TPZ(split_on="z", features=Colors(colors="all"))), (AvailableBands(),)
    ),
}


EFFORTS: dict[str, dict[str, Any]] = {
    "quick": {"members": (Network(),), "search": False, "length": 0.6, "tuning": 0.5},
    "normal": {},
    "thorough": {"repeats": 3, "trees": 128, "tuning": 2},
}


def estimator_for(
    method: Method,
    settings: Mapping[str, Any],
    split: Splits = (),
    contours: bool = False,
    effort: str | None = None,
) -> Estimator:
    """Build the estimator that a user's options describe.

    Parameters
    ----------
    method : str, mapping, Estimator or its class
        A recipe's name, a config table or an estimator.
    settings : mapping
        Changes by `name` or `Class.name`. They are applied last.
    split : str, Rule or a sequence of them, optional
        What to split by, outermost first.
    contours : bool, default False
        Wrap the method in `ColorContours`, unless it has that already.
    effort : {"quick", "normal", "thorough"}, optional
        For a method with a network.
    """
    estimator = _as_estimator(method)
    if effort is not None:
        estimator = _with_effort(estimator, effort)
    if contours and not any(walk(estimator, ColorContours)):
        estimator = ColorContours(estimator)
    for rule in reversed(split_rules(split)):
        estimator = split_by(estimator, rule)
    return estimator.changed(settings)


def _as_estimator(method: Method) -> Estimator:
    if isinstance(method, Estimator):
        return method
    if isinstance(method, str):
        if method.lower() not in RECIPES:
            raise unknown("method", method, RECIPES)
        return RECIPES[method.lower()]()
    if isinstance(method, type) and issubclass(method, Estimator):
        return method.from_table({})
    require(
        isinstance(method, Mapping),
        f"a {type(method).__name__} is no method. Give a name such as 'gpz', or an estimator.",
    )
    return Estimator.from_table(method)


def _with_effort(estimator: Estimator, effort: str) -> Estimator:
    if effort not in EFFORTS:
        raise unknown("effort", effort, EFFORTS)
    require(
        any(walk(estimator, Network)),
        "--effort is for the methods auto and network, which learn from spectra. Leave it out.",
    )
    changes = {key: value for key, value in EFFORTS[effort].items() if estimator.has(key)}
    return estimator.changed(changes)


def split_rules(split: Splits) -> list[Rule]:
    """Make a list of rules, from rules and texts of the form COLUMN[:THRESHOLD]."""
    if split is None:
        return []
    listed: list[Any] = list(split) if isinstance(split, list | tuple) else [split]
    for rule in listed:
        require(
            isinstance(rule, str | Rule),
            f"cannot split by {rule!r}. Give a column's name, or a rule.",
        )
    return [Column.parse(rule) if isinstance(rule, str) else rule for rule in listed]
