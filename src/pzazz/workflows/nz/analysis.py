"""From a model, spectra and a target to each bin's n(z) and its errors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.duplicates import duplicate_groups
from pzazz.core.errors import require
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array, walk
from pzazz.methods.distributions.budget import Systematics, error_budget
from pzazz.methods.distributions.estimate import Estimate
from pzazz.methods.distributions.redshift_selection import RedshiftSelection
from pzazz.methods.distributions.samples import Binned, Spectra
from pzazz.methods.distributions.shaping import moments
from pzazz.methods.distributions.support import GOLD, Support
from pzazz.methods.population.junction import Junction
from pzazz.workflows.nz.census import Sums, Writer, take_census
from pzazz.workflows.nz.evidence import Places, physical_pdfs, predicted, zero_point_changes
from pzazz.workflows.nz.reweighting import Row, reweight_bin
from pzazz.workflows.nz.setting import Setting
from pzazz.workflows.nz.tomography import Tomography, find_bins
from pzazz.workflows.photo_z_labels import has_drawn_label

_MAX_SAMPLE = 20_000
_MAX_SUGGESTED = 1000
_MIN_SPECTRA = 50  # spectra, to define the space of colours and to check the zero points
_SAME_SYSTEM, _OTHER_SYSTEM = 0.003, 0.02  # mag: the error of each band's zero point
_COVERED_WORTH = (
    0.1  # of a further spectrum where there are enough, against one where there are none
)


@dataclass(frozen=True)
class Assumptions:
    """As in `pzazz.nz`."""

    gold: bool
    zero_point_error: float | None
    wrong_spectra: float


@dataclass(frozen=True)
class Distributions:
    """The n(z) of one sample's bins, and the covariances of their means and widths."""

    estimate: Estimate
    sums: Sums
    budget: dict[str, Array]

    @cached_property
    def moments(self) -> Array:
        """The means and the widths, 2 by bins; NaN for an empty bin."""
        return np.array(moments(self.estimate.mass, self.estimate.grid.centers))

    def covariance(self, part: str | None = None) -> Array:
        """Of one part of the budget, or of all; 0 for an empty bin."""
        known = np.isfinite(self.moments).ravel()
        total = self.budget[part] if part else np.sum(list(self.budget.values()), 0)
        return total * np.outer(known, known)

    def errors(self, part: str | None = None) -> Array:
        """In the shape of `moments`."""
        return (
            np.sqrt(np.maximum(self.covariance(part).diagonal(), 0)).reshape(2, -1)
            + 0 * self.moments
        )


@dataclass(frozen=True)
class Analysis:
    """All that `nz` finds.

    Attributes
    ----------
    edges : array
        Of the tomographic bins.
    samples : dict of Distributions
        Of the "whole" target and of the "gold" sample.
    chosen : Distributions
        The one that was asked for.
    reweighted : list of (dict, dict)
        Each bin's means and histograms from the reweighted spectra alone.
    suggested : dict of arrays
        The sources to take spectra of, best first.
    notes : list of str
    """

    edges: Array
    samples: dict[str, Distributions]
    chosen: Distributions
    reweighted: list[tuple[Row, dict[str, Array]]]
    suggested: dict[str, Array]
    notes: list[str]


def analyse(
    setting: Setting, tomography: Tomography, assumptions: Assumptions, write: Writer | None
) -> Analysis:
    """A sample of the target is judged against the spectra, and then the whole is summed."""
    model, rng = setting.model, np.random.default_rng([setting.seed, *b"distributions"])
    sample = setting.sample[rng.permutation(len(setting.sample))[:_MAX_SAMPLE]]
    pdfs = predicted(model, sample)
    values, weight = tomography.values(sample, pdfs), tomography.weights(sample)
    edges = tomography.edges(values, weight, model.grid.zmax)
    usable = np.isfinite(values) & (weight > 0)
    sample, pdfs, weight = sample[usable], pdfs[usable], weight[usable]
    places = Places.fit(setting.spectra if len(setting.spectra) >= _MIN_SPECTRA else sample, rng)
    bin = find_bins(values[usable], weight, edges)
    require(np.any(bin >= 0), f"{setting.target.name}: no source lies in the bins. Check --bins.")
    target = Binned(pdfs.mass, places(sample, pdfs.estimates["z_phot"]), bin, weight)
    spectra = _binned_spectra(setting, tomography, edges, places)
    selection = RedshiftSelection.of(target, spectra[spectra.weight > 0], model.grid)

    sample, pdfs, support = sample[bin >= 0], pdfs[bin >= 0], Support.of(target[bin >= 0], spectra)
    sums = take_census(setting, tomography, edges, places, support, assumptions.gold, write)
    sigma = assumptions.zero_point_error
    if sigma is None:
        is_checked = len(spectra) >= _MIN_SPECTRA and not model.layout.offsets
        sigma = _SAME_SYSTEM if is_checked else _OTHER_SYSTEM
    changes = zero_point_changes(model, sample, pdfs.mass, sigma)
    physical = physical_pdfs(model, sample, pdfs.mass)
    strain = max((junction.strain for junction in walk(model.core, Junction)), default=0.0)

    has_unseen_weights = tomography.weight_column is not None and not _has_weights(
        setting.spectra, tomography
    )
    systematics = Systematics(
        sums["whole"].effective_sources,
        changes,
        physical,
        strain,
        assumptions.wrong_spectra,
        has_unseen_weights,
    )

    def distributions(name: str, rows: Array) -> Distributions:
        stacked, is_blind = sums[name].stacked, tomography.column is not None
        estimate = Estimate(model.grid, stacked, support[rows], spectra, selection, is_blind)
        own = replace(
            systematics,
            effective_sources=sums[name].effective_sources,
            zero_points=changes[:, rows[: changes.shape[1]]],
            physical=None if physical is None else physical[rows],
        )
        return Distributions(estimate, sums[name], error_budget(estimate, own))

    members = {"whole": np.ones(len(sample), bool), "gold": support.coverage >= GOLD}
    samples = {name: distributions(name, rows) for name, rows in members.items()}
    name = "gold" if assumptions.gold else "whole"
    require(members[name].any(), "the spectra cover none of the target, so --gold leaves nothing.")
    chosen = samples[name]
    reweighted = _reweighted(
        setting, chosen.estimate, places.colors(sample[members[name]]), places, rng
    )
    suggested = _suggested(setting, samples["whole"].estimate, sample, pdfs, rng)
    notes = _notes(chosen, tomography, systematics)
    if left_out := (setting.target.rows or 0) - int(sums["whole"].sources.sum()):
        notes.append(
            f"In no bin are {left_out:,} of the target's {setting.target.rows:,} sources: those "
            "without photometry or weight, likely stars, and any outside --select or --bins."
        )
    return Analysis(edges, samples, chosen, reweighted, suggested, notes)


def _has_weights(spectra: Catalog, tomography: Tomography) -> bool:
    """Whether most of them have one of the target's kind."""
    if tomography.weight_column not in spectra.columns:
        return False
    return bool(np.count_nonzero(tomography.weights(spectra)) > len(spectra) / 2)


def _binned_spectra(
    setting: Setting, tomography: Tomography, edges: Array, places: Places
) -> Spectra:
    spectra, pdfs = setting.spectra, setting.spectra_pdfs
    if not len(spectra):
        none = np.zeros(0, int)
        return Spectra(
            pdfs.mass, np.zeros((0, places.axes.shape[1] + 1)), none, none, none, none, none > 0
        )
    weight = spectra.weight * tomography.selects(spectra)
    if _has_weights(spectra, tomography):
        weight = weight * tomography.weights(spectra)
    return Spectra(
        mass=pdfs.mass,
        place=places(spectra, pdfs.estimates["z_phot"]),
        bin=find_bins(tomography.values(spectra, pdfs), weight, edges),
        weight=weight,
        z=spectra.z,
        group=duplicate_groups(spectra),
        is_photo_z=has_drawn_label(spectra),
    )


def _reweighted(
    setting: Setting, estimate: Estimate, colors: Array, places: Places, rng: np.random.Generator
) -> list[tuple[Row, dict[str, Array]]]:
    spectra = replace(setting.spectra, weight=estimate.spectra.weight)
    known = places.colors(spectra) if len(spectra) else colors[:0]
    found = []
    for k, shares in enumerate(estimate.shares):
        rows, own = np.flatnonzero(shares), estimate.spectra.bin == k
        if len(rows) and np.ptp(shares[rows]) > 0:  # the weightings count sources
            rows = rng.choice(rows, len(rows), p=shares[rows] / shares.sum())
        found.append(reweight_bin(spectra[own], known[own], colors[rows], estimate.grid, rng))
    return found


def _suggested(
    setting: Setting, estimate: Estimate, sample: Catalog, pdfs: PDFs, rng: np.random.Generator
) -> dict[str, Array]:
    """Drawn in proportion to each source's pull on its bin's mean, and to its want of spectra.

    That is Neyman's allocation. Drawing, and not taking the top, keeps any start of the list a
    fair sample of each kind of source.
    """
    support, estimates, known = estimate.support, pdfs.estimates, setting.model.layout.known
    pull = (
        estimate.shares.sum(0) * estimates["z_std"] / (1 + estimate.moments[0][support.target.bin])
    )
    priority = pull * (1 - (1 - _COVERED_WORTH) * support.coverage)
    order = np.argsort(rng.exponential(size=len(priority)) / (priority + 1e-300))
    if known is not None:
        order = order[~known.holds(sample[order])]
    order = order[:_MAX_SUGGESTED]
    columns = {"id": sample.id, "bin": support.target.bin + 1, "z_phot": estimates["z_phot"]}
    columns |= {"z_std": estimates["z_std"], "coverage": support.coverage}
    columns |= {name: column for name, column in pdfs.source.items() if name not in columns}
    return {"rank": 1 + np.arange(len(order))} | {
        name: column[order] for name, column in columns.items()
    }


def _notes(found: Distributions, tomography: Tomography, systematics: Systematics) -> list[str]:
    estimate, notes = found.estimate, []
    covered, is_empty = estimate.weights.sum(1), found.sums.weight == 0
    if is_empty.any():
        notes.append(f"These bins are empty: {_numbers(is_empty)}.")
    if not covered.any():
        notes.append("No spectra check these distributions, so every source counts as uncovered.")
        if tomography.shared_columns:
            notes.append(
                f"The errors leave out whatever {' and '.join(tomography.shared_columns)} may say "
                "of redshift that the bands do not."
            )
    elif estimate.spectra.is_photo_z.any():
        notes.append("The spectra include many-band photo-zs, as do their counts and coverage.")
    if systematics.has_unseen_weights:
        notes.append(
            f"No spectra have the weights {tomography.weight_column}, so how those depend on "
            "redshift is unknown, and is counted under uncovered galaxies."
        )
    is_bare = (covered < GOLD) & ~is_empty
    if systematics.physical is None and is_bare.any():
        notes.append(
            f"There is no physics, and spectra cover under half of bins {_numbers(is_bare)}. "
            "Their galaxies may lie at any redshift, and in any bin, so no error here is reliable. "
            "Use the method auto, with filter curves."
        )
    if estimate.selection.use > 0:
        notes.append(
            "The target differs from the spectra as a selection in redshift itself would make it. "
            "The distributions were corrected for that, and the errors widened."
        )
    is_corrected = np.abs(estimate.correction).sum(1) > 0
    if is_corrected.any():
        notes.append(f"Held-out spectra corrected the PDFs in bins {_numbers(is_corrected)}.")
    return notes


def _numbers(chosen: Array) -> str:
    return ", ".join(map(str, 1 + np.flatnonzero(chosen)))
