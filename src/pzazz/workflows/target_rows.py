"""What a run's report keeps of the target, as it goes by."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.pdfs import PDFs
from pzazz.core.stellar import class_condition, classed_as_star
from pzazz.core.stored import Array
from pzazz.metrics import Outcomes
from pzazz.workflows.predict.streaming import Observer
from pzazz.workflows.run_tables import other_redshifts
from pzazz.workflows.training import Training

_MAX_KEPT_ROWS = 1_000_000
_TABULATED = (
    *("z_phot", "z_conf", "z_lo68", "z_hi68", "z_err_mode", "group"),
    *("z_learnt", "z_templates", "in_all_planes", "in_any_plane", "log_lx", "p_lx_above_42"),
)

Extract = tuple[dict[str, Array], Outcomes | None]


class TargetRows:
    """The estimates of the first million rows, and the outcomes of a million with redshifts."""

    def __init__(self, training: Training, compare_with: str | None) -> None:
        self.compare_with = compare_with
        self.outcomes: list[Outcomes] = []
        band = training.train.reference_band
        extract = partial(_extract, training.is_new_source, band, compare_with)
        self.observer = Observer(extract, self._keep)
        self._parts: list[dict[str, Array]] = []
        self._kept_rows = 0
        self._scored_rows = 0

    def _keep(self, extract: Extract) -> None:
        part, outcomes = extract
        if outcomes is not None and self._scored_rows < _MAX_KEPT_ROWS:
            self.outcomes.append(outcomes)
            self._scored_rows += len(outcomes)
        if self._kept_rows < _MAX_KEPT_ROWS:
            self._parts.append(part)
            self._kept_rows += len(part["z_phot"])

    def columns(self) -> dict[str, Array]:
        """The kept estimates, with `z_spec` and the `other` code's redshift."""
        return {
            name: np.concatenate([part[name] for part in self._parts]) for name in self._parts[0]
        }


def _extract(
    is_new_source: Callable[[Catalog], Array],
    band: str,
    compare_with: str | None,
    chunk: Catalog,
    pdfs: PDFs,
) -> Extract:
    is_fair_test = is_new_source(chunk) & ~classed_as_star(chunk, class_condition(chunk.columns))
    part = {name: pdfs.estimates[name] for name in _TABULATED if name in pdfs.estimates}
    part["z_spec"] = np.where(is_fair_test, chunk.z, np.nan)
    if compare_with:
        other_z = other_redshifts(chunk.column(compare_with), compare_with)
        part["other"] = np.where(is_fair_test, other_z, np.nan)
    scored = is_fair_test & chunk.has_redshift
    if not scored.any():
        return part, None
    return part, Outcomes.of(pdfs, replace(chunk, z=np.where(scored, chunk.z, np.nan)), band=band)
