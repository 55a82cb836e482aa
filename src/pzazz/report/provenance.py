"""How a result was made, and whom to cite for it."""

import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

from pzazz.core.settings import Settings
from pzazz.core.stored import Stored, walk
from pzazz.report.page import Section, Table

_LIBRARIES = ("numpy", "scipy", "jax", "numba", "scikit-learn", "astropy")


def provenance_section(facts: Mapping[str, str], made_with: Iterable[Stored] = ()) -> Section:
    """Build the section of settings, library versions and papers to cite.

    Parameters
    ----------
    facts : dict of str to str
        The rows of the table of settings.
    made_with : iterable of Model or Estimator
        Their papers are listed, and those of the models and estimators within them.
    """
    versions = [f"Python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in _LIBRARIES]
    facts = {**facts, "Libraries": ", ".join(versions)}
    settings = [{"Item": name, "Value": value} for name, value in facts.items()]
    tables = [Table("Settings", "", settings)]

    classes = {type(part) for value in made_with for part in walk(value, Stored)}
    if classes:
        papers = dict(paper for cls, paper in _papers_by_class().items() if cls in classes)
        rows = [{"For": method, "Cite": paper} for method, paper in papers.items()]
        if rows:
            caption = "Beside pzazz, and the surveys of your own catalogues."
            tables.append(Table("Papers to cite", caption, rows))
    text = "The same inputs, options, seed and versions give the same result."
    return Section("How this was made", text, tables)


def _papers_by_class() -> dict[type[Stored], tuple[str, str]]:
    """The method and its papers, for each fitted model and each estimator that leaves no model."""
    # Imported here, since a report of scores alone needs none of the methods.
    from pzazz.methods.gpz.model import GPzModel
    from pzazz.methods.network.model import NetworkModel
    from pzazz.methods.population.model import PopulationModel
    from pzazz.methods.population.stars import Stars
    from pzazz.methods.strategies.contours import ContourModel
    from pzazz.methods.strategies.debias import DebiasedModel
    from pzazz.methods.strategies.hybrid import CombinedModel, HierarchicalModel
    from pzazz.methods.strategies.logz import LogZ
    from pzazz.methods.strategies.resample import ResampledModel
    from pzazz.methods.strategies.rules import BandPartition, MixturePartition
    from pzazz.methods.strategies.shift import AdaptedModel, ShiftedModel
    from pzazz.methods.templates.legacy import TemplateModel
    from pzazz.methods.templates.model import TemplateFit
    from pzazz.methods.tpz.estimator import TPZModel

    hatfield = "Hatfield et al. 2020"
    mountrichas = "Mountrichas et al. 2017"
    return {
        GPzModel: ("GPz", "Almosallam, Jarvis & Roberts 2016"),
        TPZModel: ("TPZ", "Carrasco Kind & Brunner 2013"),
        NetworkModel: ("Mixture-density networks", "Bishop 1994"),
        PopulationModel: (
            "The population model's surveys, first spectra and absorption",
            "SDSS, with its quasars (Schneider et al. 2007); zCOSMOS (Lilly et al. 2009; Ilbert et "
            "al. 2009); ZFOURGE, also for masses (Straatman et al. 2016); Stripe 82X (LaMassa et "
            "al. 2016; Ananna et al. 2017); COSMOS (Khostovan et al. 2025); PRIMER; Benitez 2000; "
            "Coe et al. 2006; Inoue et al. 2014",
        ),
        Stars: (
            "The spectra of stars and brown dwarfs",
            "Allard et al. 2012; Burgasser 2014; Morley et al. 2024; SPIDERS",
        ),
        TemplateFit: (
            "Templates, prior, dust and absorption",
            "Benitez 2000; Coe et al. 2006; Calzetti et al. 2000; Inoue et al. 2014",
        ),
        TemplateModel: (
            "Templates, prior, dust and absorption",
            "Benitez 2000; Coe et al. 2006; Calzetti et al. 2000; Madau 1995",
        ),
        ShiftedModel: ("Weights toward the target", hatfield),
        AdaptedModel: ("Weights toward the target", hatfield),
        ResampledModel: ("Resampling", hatfield),
        MixturePartition: ("GMM-Divide", hatfield),
        LogZ: ("Learning log z", hatfield),
        CombinedModel: ("Handing over to templates", hatfield),
        BandPartition: ("A model for each set of bands", mountrichas),
        ContourModel: ("Coverage by colour contours", mountrichas),
        DebiasedModel: ("The bias correction", "Gomes et al. 2018"),
        HierarchicalModel: ("Hierarchical combination", "Dahlen et al. 2013; Duncan et al. 2018"),
    }


def options_text(options: Mapping[str, Any]) -> str:
    """Write the options that were given as Python keywords, or "none"."""
    keywords = [f"{name}={_as_text(value)}" for name, value in options.items() if _is_given(value)]
    return ", ".join(keywords) or "none"


def _is_given(value: Any) -> bool:
    if isinstance(value, tuple | list | dict):
        return len(value) > 0
    return value is not None


def _as_text(value: Any) -> str:
    """A value as it would be typed; for one too large for that, such as a table, its type."""
    if isinstance(value, Settings):
        return str(value)
    if isinstance(value, str | int | float | tuple | list | dict):
        return repr(value)
    return f"<{type(value).__name__}>"
