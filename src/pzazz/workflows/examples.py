"""A few typical and a few doubtful sources, for the report."""

import numpy as np

from pzazz.core.compute.chunks import PREDICT_ROWS
from pzazz.core.flags import Flag
from pzazz.io.catalogs.source import CatalogSource
from pzazz.report.page import Section, WideFigure
from pzazz.workflows.model import PhotoZ
from pzazz.workflows.plot import source_figures
from pzazz.workflows.predict.partitions import SurveyPart

_TYPICAL = {"A sure source": 0.75, "A typical source": 0.5}  # ranks in zConf, of the unflagged
_FLAGGED = {"Like a star": Flag.STAR, "A poor fit": Flag.POOR_FIT}
_MIN_SECOND_PEAK = 0.2


def examples_section(model: PhotoZ, target: CatalogSource) -> Section:
    """Chosen from the target's first rows."""
    start = SurveyPart(0, next(target.chunks(PREDICT_ROWS)), target.name)
    ((chunk, pdfs),) = model.stream(start)
    estimates, rows = pdfs.estimates, {}
    clean = np.flatnonzero(pdfs.flags == 0)
    ranked = clean[np.argsort(estimates["z_conf"][clean], kind="stable")]
    if len(ranked):
        rows = {title: ranked[int(rank * len(ranked))] for title, rank in _TYPICAL.items()}
    doubtful = {"Two solutions": (estimates["p_peak2"] > _MIN_SECOND_PEAK) & (pdfs.flags == 0)}
    doubtful |= {title: pdfs.flags & flag.value > 0 for title, flag in _FLAGGED.items()}
    clarity = estimates["n_bands"] + estimates.get("p_star", 0)
    for title, is_such in doubtful.items():
        candidates = np.setdiff1d(np.flatnonzero(is_such), list(rows.values()))
        if len(candidates):
            rows[title] = candidates[clarity[candidates].argmax()]

    chosen = np.array(list(rows.values()), int)
    figures = source_figures(model, chunk[chosen], pdfs[chosen])
    items = [WideFigure(title, "", each.draw) for title, each in zip(rows, figures, strict=True)]
    text = "From the start of the target. The command pzazz plot draws any others."
    return Section("Some sources", text, items)
