"""One pass over the whole target: each source's bin and coverage, and each bin's sums."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.distributions.support import GOLD, Support
from pzazz.workflows.nz.evidence import Places
from pzazz.workflows.nz.setting import Setting
from pzazz.workflows.nz.tomography import Tomography, find_bins
from pzazz.workflows.predict.partitions import predictions

Writer = Callable[[dict[str, Array]], None]


class Sums(NamedTuple):
    """Over the sources of each tomographic bin, whose weights are w."""

    stacked: Array  # of w x the PDF, bins by redshift bins
    sources: Array
    flagged: Array
    weight: Array
    weight_squared: Array
    means: Array  # of w z_mean and w z_mean^2, 2 by bins
    # Of any redshifts that the sources have. Only the report uses these.
    truth: Array  # their weighted histogram
    true_powers: Array  # of w z and w z^2

    @classmethod
    def of(cls, pdfs: PDFs, z: Array, bin: Array, weight: Array, bins: int) -> "Sums":
        """Sources in the bin -1 are left out."""
        rows = np.flatnonzero(bin >= 0)
        member = (bin[rows] == np.arange(bins)[:, None]).astype(float)
        w, mean, z = weight[rows], pdfs.estimates["z_mean"][rows], np.nan_to_num(z[rows])
        truth = np.zeros((bins, pdfs.grid.bins))
        np.add.at(truth, (bin[rows], pdfs.grid.index(z)), w * (z > 0))
        return cls(
            stacked=(member * w) @ pdfs.mass[rows],
            sources=member.sum(1),
            flagged=member @ (pdfs.flags[rows] > 0),
            weight=member @ w,
            weight_squared=member @ w**2,
            means=np.array([w * mean, w * mean**2]) @ member.T,
            truth=truth,
            true_powers=np.array([w * z, w * z**2]) @ member.T,
        )

    def plus(self, other: "Sums") -> "Sums":
        """Of both sets of sources."""
        return Sums(*map(np.add, self, other))

    @property
    def effective_sources(self) -> Array:
        """(sum w)^2 / sum w^2."""
        return self.weight**2 / np.maximum(self.weight_squared, 1e-300)


def take_census(
    setting: Setting,
    tomography: Tomography,
    edges: Array,
    places: Places,
    support: Support,
    only_gold: bool,
    write: Writer | None,
) -> dict[str, Sums]:
    """The sums of the "whole" sample and of the "gold" one. `write` gets each source's row."""

    model, has_spectra = setting.model, len(setting.spectra) > 0  # all that a worker needs of it

    def count(chunk: Catalog, pdfs: PDFs) -> tuple[dict[str, Array], dict[str, Sums]]:
        weight, z_phot = tomography.weights(chunk), pdfs.estimates["z_phot"]
        bin = find_bins(tomography.values(chunk, pdfs), weight, edges)
        coverage, rows = np.zeros(len(chunk)), bin >= 0
        if has_spectra:
            photometry = model.layout.corrected(chunk[rows])
            coverage[rows] = support.coverage_at(places(photometry, z_phot[rows]), bin[rows])
        samples = {"whole": bin, "gold": np.where(coverage >= GOLD, bin, -1)}
        columns = {
            "id": chunk.id,
            "bin": (samples["gold" if only_gold else "whole"] + 1).astype(np.int16),
            "weight": weight,
            "coverage": np.where(rows, coverage, np.nan).astype(np.float32),
            "gold": coverage >= GOLD,
            "z_phot": z_phot,
            "flags": pdfs.flags,
        }
        columns |= {name: kept for name, kept in pdfs.source.items() if name not in columns}
        z = np.where(chunk.has_redshift, chunk.z, np.nan)
        bins = len(edges) - 1
        return columns, {name: Sums.of(pdfs, z, own, weight, bins) for name, own in samples.items()}

    totals: dict[str, Sums] = {}
    for columns, sums in predictions(model, setting.target, None, count):
        if write is not None:
            write(columns)
        totals = {name: totals[name].plus(part) if totals else part for name, part in sums.items()}
    return totals
