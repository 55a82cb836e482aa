"""How a result was made, and whom to cite for it."""

import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

from pzazz.core.settings import Settings
from pzazz.core.stored import Stored, walk
from pzazz.report.page import Section, Table

_LIBRARIES = ("numpy", "scipy", "jax", "numba", "scikit-learn", "astropy")
_HATFIELD, _MOUNTRICHAS = "Hatfield et al. 2020", "Mountrichas et al. 2017"
# By the class of a fitted model, or of a setting that leaves no model of its own.
_PAPERS = {
    "GPzModel": ("GPz", "Almosallam, Jarvis & Roberts 2016"),
    "TPZModel": ("TPZ", "Carrasco Kind & Brunner 2013"),
    "NetworkModel": ("Mixture-density networks", "Bishop 1994"),
    "TemplateModel": (
        "Templates, prior, dust and absorption",
        "Benitez 2000; Coe et al. 2006; Calzetti et al. 2000; Madau 1995",
    ),
    "ShiftedModel": ("Weights toward the target", _HATFIELD),
    "AdaptedModel": ("Weights toward the target", _HATFIELD),
    "ResampledModel": ("Resampling", _HATFIELD),
    "MixturePartition": ("GMM-Divide", _HATFIELD),
    "LogZ": ("Learning log z", _HATFIELD),
    "CombinedModel": ("Handing over to templates", _HATFIELD),
    "BandPartition": ("A model for each set of bands", _MOUNTRICHAS),
    "ContourModel": ("Coverage by colour contours", _MOUNTRICHAS),
    "DebiasedModel": ("The bias correction", "Gomes et al. 2018"),
    "HierarchicalModel": ("Hierarchical combination", "Dahlen et al. 2013; Duncan et al. 2018"),
}


def provenance_section(facts: Mapping[str, str], made_with: Iterable[Stored] = ()) -> Section:
    """`made_with` are the models and estimators whose papers to list."""
    versions = ", ".join(
        [f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in _LIBRARIES)]
    )
    items = [
        Table(
            "Settings",
            "",
            [{"Item": k, "Value": v} for k, v in {**facts, "Libraries": versions}.items()],
        )
    ]
    used = {type(part).__name__ for value in made_with for part in walk(value, Stored)}
    if papers := dict(paper for name, paper in _PAPERS.items() if name in used):
        items.append(
            Table(
                "Papers to cite",
                "",
                [{"For": what, "Cite": paper} for what, paper in papers.items()],
            )
        )
    return Section(
        "How this was made",
        "The same inputs, options, seed and versions give the same result.",
        items,
    )


def options_text(options: Mapping[str, Any]) -> str:
    """The options that were given, as Python keywords."""

    def text(value: Any) -> str:
        if isinstance(value, Settings):
            return str(value)
        return (
            repr(value)
            if isinstance(value, str | int | float | tuple | list | dict)
            else f"<{type(value).__name__}>"
        )

    given = {
        k: v
        for k, v in options.items()
        if v is not None and not (isinstance(v, tuple | list | dict) and not v)
    }
    return ", ".join(f"{name}={text(value)}" for name, value in given.items()) or "none"
