"""One pass over the whole target: each source's bin and coverage, and each bin's sums."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.parallel import parallel_map
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.distributions.support import GOLD, Support
from pzazz.workflows.nz.evidence import Places
from pzazz.workflows.nz.setting import Setting
from pzazz.workflows.nz.tomography import Tomography, find_bins
from pzazz.workflows.predict.partitions import predictions

Writer = Callable[[dict[str, Array]], None]


@dataclass(frozen=True)
class Sums:
    """Of some sources, by tomographic bin.

    Attributes
    ----------
    stacked : array, bins by redshift bins
        The weighted sum of their PDFs.
    totals : array, 6 by bins
        The sums of 1, w, w^2, w z_mean, w z_mean^2, and of 1 for a flagged source.
    truth : array, bins by redshift bins
        The weighted histogram of any redshifts that they have. Only the report uses it.
    """

    stacked: Array
    totals: Array
    truth: Array

    @classmethod
    def of(cls, pdfs: PDFs, z: Array, bin: Array, weight: Array, bins: int) -> "Sums":
        """Sources in the bin -1 are left out."""
        rows = np.flatnonzero(bin >= 0)
        member = (bin[rows] == np.arange(bins)[:, None]).astype(float)
        w, mean, z = weight[rows], pdfs.estimates["z_mean"][rows], z[rows]
        terms = np.array([np.ones(len(w)), w, w**2, w * mean, w * mean**2, pdfs.flags[rows] > 0])
        truth = np.zeros((bins, pdfs.grid.bins))
        np.add.at(truth, (bin[rows], pdfs.grid.index(z)), np.where(np.isfinite(z), w, 0))
        return cls((member * w) @ pdfs.mass[rows], terms @ member.T, truth)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.stacked + other.stacked, self.totals + other.totals, self.truth + other.truth
        )

    @property
    def weight(self) -> Array:
        """Of each bin."""
        return self.totals[1]

    @property
    def effective_sources(self) -> Array:
        """(sum w)^2 / sum w^2."""
        return self.weight**2 / np.maximum(self.totals[2], 1e-300)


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

    def count(prediction: tuple[Catalog, PDFs]) -> tuple[dict[str, Array], dict[str, Sums]]:
        chunk, pdfs = prediction
        weight, z_phot = tomography.weights(chunk), pdfs.estimates["z_phot"]
        bin = find_bins(tomography.values(chunk, pdfs), weight, edges)
        coverage, rows = np.zeros(len(chunk)), bin >= 0
        if len(setting.spectra):
            photometry = setting.model.layout.corrected(chunk[rows])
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
        z = np.where(chunk.has_redshift, chunk.z, np.nan)
        bins = len(edges) - 1
        return columns, {name: Sums.of(pdfs, z, own, weight, bins) for name, own in samples.items()}

    totals: dict[str, Sums] = {}
    for columns, sums in parallel_map(count, predictions(setting.model, setting.target)):
        if write is not None:
            write(columns)
        totals = {name: totals[name] + part if totals else part for name, part in sums.items()}
    return totals
