"""Scores of redshift estimates against spectroscopic redshifts.

Throughout, d = (z_phot - z_spec) / (1 + z_spec).
"""

from pzazz.metrics.breakdowns import Quantity, score_by, scorecard, without_nan
from pzazz.metrics.outcomes import Outcomes
from pzazz.metrics.scores import METRICS, OUTLIER, bootstrap, intervals, score, tomography

__all__ = [
    "METRICS",
    "OUTLIER",
    "Outcomes",
    "Quantity",
    "bootstrap",
    "intervals",
    "score",
    "score_by",
    "scorecard",
    "tomography",
    "without_nan",
]
