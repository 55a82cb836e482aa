"""The main job: fit, validate, predict and report."""

import json
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pzazz.catalog import Catalog
from pzazz.device import using_device
from pzazz.errors import require
from pzazz.folds import fingerprints
from pzazz.io.outputs import PathLike, check_outputs, replacing
from pzazz.metrics import Outcomes, scorecard
from pzazz.parallel import using_threads
from pzazz.pdfs import PDFs
from pzazz.photoz import PhotoZ
from pzazz.report import distribution_section, flags_section, provenance_section, render, scores_section
from pzazz.survey import Tally, write_predictions
from pzazz.training import Training
from pzazz.validation import cross_validate

OUTPUTS = ("model.pzazz", "redshifts.fits", "pdfs.hdf5", "validation.json", "report.html")
_MOST_SCORED = 1_000_000


@dataclass(frozen=True)
class Run:
    model: PhotoZ
    validation: dict[str, Any]  # as in validation.json
    tally: Tally


def run(
    train: Any, target: Any, output: PathLike, *, threads: int | None = None, device: str = "auto", **options: Any
) -> Run:
    """Write the model, the target's redshifts and PDFs, the validation scores and a report into the folder `output`.

    The options are those of `pzazz.fit`. Files already there are replaced only when all the new ones are complete.
    """
    require(target is not None, "run needs a target. To fit without one, use fit.")
    paths = {name: Path(output) / name for name in OUTPUTS}
    check_outputs(paths.values(), [train, target])
    with using_threads(threads), using_device(device), ExitStack() as outputs:
        training = Training.of(train, target, **options)
        assert training.target_source is not None
        spectra, band = training.train, training.train.reference_band
        model = training.finished(training.estimator.fit(spectra, training.target, training.rng("fit")))
        held = cross_validate(training.estimator, spectra, training.target, training.rng("validation"))
        validated = Outcomes.of(held.pdfs, spectra[held.rows], band=band)

        paths = {name: outputs.enter_context(replacing(path)) for name, path in paths.items()}
        model.save(paths["model.pzazz"])
        scorer = _TargetScorer(spectra, band)
        tally = write_predictions(model, training.target_source, paths["redshifts.fits"], paths["pdfs.hdf5"], [scorer])

        validation = scorecard(validated) | {"rows": held.how, "method": model.facts["Method"]}
        sections = [scores_section("Validation", f"Scored on {held.how}", validated)]
        known = {"Training spectra": spectra.z}
        if scorer.parts:
            scored = Outcomes.concatenate(scorer.parts)
            validation["target"] = scorecard(scored)
            known["Target's spectra"] = scored.z_spec
            text = "Target sources that have a redshift and are not in the training set. The fit never saw these."
            sections.append(scores_section("The target's own spectra", text, scored))
        sections += [
            flags_section(tally.flags, tally.flagged, tally.rows),
            distribution_section(model.grid.edges, tally.stacked, known),
            provenance_section(
                model.facts | {"Target": f"{Path(training.target_source.name).name}, {tally.rows:,} sources"}
            ),
        ]
        paths["validation.json"].write_text(json.dumps(validation, indent=1), encoding="utf-8")
        paths["report.html"].write_text(render("Photometric redshifts", sections), encoding="utf-8")
    return Run(model, validation, tally)


class _TargetScorer:
    """Gathers the outcomes of target sources that have a redshift and were not trained on."""

    def __init__(self, train: Catalog, band: str) -> None:
        self.trained, self.band = np.sort(fingerprints(train)), band
        self.parts: list[Outcomes] = []

    def __call__(self, chunk: Catalog, pdfs: PDFs) -> None:
        rows = np.flatnonzero(chunk.has_redshift)
        keys = fingerprints(chunk[rows])
        rows = rows[self.trained.take(np.searchsorted(self.trained, keys), mode="clip") != keys]
        if len(rows) and sum(map(len, self.parts)) < _MOST_SCORED:
            self.parts.append(Outcomes.of(pdfs[rows], chunk[rows], band=self.band))
