"""Making one PDF of several: by a weighted average, by a switch, or by a product."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from pzazz.core.flags import Flag
from pzazz.core.pdfs import PLAIN_COLUMNS, Columns, PDFs, Summary, common_rules
from pzazz.core.stored import Array, Stored

Part = tuple[Array | slice, PDFs, Array | float]  # some rows, their PDFs, and those PDFs' shares

# Added to p(z_spec), per unit redshift, when methods are weighed. It stands for the floor that
# calibration adds, so that no method is kept just for its tails.
DENSITY_FLOOR = 0.003
MEMBER_PRIOR_COUNT = 2.0  # of the Dirichlet prior on methods' shares

# The mean log likelihood that a member must add, to be worth its time. Out-of-fold PDFs come from
# one model of an ensemble, so they overstate a second method's gain by about half of this.
_MIN_GAIN = 0.02
_MIN_SOURCES_TO_DROP = 100  # effective sources
_UNIFORM_SHARE = 0.1  # of the fallback n(z)

# f is uniform from 0.5 to 1.5 times `Hierarchy.useless`. These are the midpoints of its thirds.
_F_NODES = np.array([2 / 3, 1, 4 / 3])
_TRIAL_F = (0.003, 0.02, 0.1)
_TRIAL_POWERS = (0.4, 0.6, 0.8, 1.0, 1.3, 1.7)
_TRIAL_BETA_COUNT = 4  # from 1 to the number of estimates
_MAX_TUNING_SOURCES = 1500
_TUNING_FLOOR = 0.003  # times the fallback, so that no one outlier decides a trial's score


def pooled(parts: Iterable[Part], sources: int) -> PDFs:
    """Average each source's PDFs: p(z) = sum_k share_k p_k(z), over the parts k that hold it.

    Parameters
    ----------
    parts : iterable of (rows, PDFs, shares)
        Each source's shares must sum to 1. Only one part is held in memory at a time.
    sources : int
        How many sources there are in all.

    Returns
    -------
    PDFs
        Diagnostics that are floats are averaged over the parts that have them, by their
        `column_rules`. Others, and the flags, come from the part with the largest share.
    """
    first: PDFs | None = None
    rules = PLAIN_COLUMNS
    pool = _ColumnPool(sources)
    for rows, pdfs, share in parts:
        share = np.broadcast_to(share, len(pdfs))
        if first is None:
            first = pdfs
            mass = np.zeros((sources, pdfs.grid.bins), np.float32)
        mass[rows] += pdfs.mass * share[:, None].astype(np.float32)
        diagnostics = pdfs.column_rules.before_pooling(pdfs.diagnostics)
        pool.add(rows, {"flags": pdfs.flags} | diagnostics, share)
        rules = common_rules(rules, pdfs.column_rules)
    assert first is not None, "there is nothing to pool"
    columns = pool.finish()
    flags = columns.pop("flags")
    diagnostics = rules.after_pooling(columns)
    return replace(first, mass=mass, flags=flags, diagnostics=diagnostics, column_rules=rules)


class _ColumnPool:
    """Running weighted means of float columns, and the largest share's value of any other."""

    def __init__(self, sources: int) -> None:
        self._sources = sources
        self._columns: Columns = {}
        self._shares: Columns = {}  # the sum so far for a float column, or else the largest

    def add(self, rows: Array | slice, columns: Columns, share: Array) -> None:
        for name, values in columns.items():
            if name not in self._columns:
                self._columns[name] = np.zeros(self._sources, values.dtype)
                self._shares[name] = np.zeros(self._sources)
            column, shares = self._columns[name], self._shares[name]
            if values.dtype.kind == "f":
                column[rows] += share * values
                shares[rows] += share
            else:
                # A later part's text may be longer.
                column = column.astype(np.result_type(column, values), copy=False)
                column[rows] = np.where(share > shares[rows], values, column[rows])
                shares[rows] = np.maximum(share, shares[rows])
                self._columns[name] = column

    def finish(self) -> Columns:
        for name, column in self._columns.items():
            if column.dtype.kind == "f":
                column /= np.where(self._shares[name] > 0, self._shares[name], np.nan)
        return self._columns


def without_method_columns(pdfs: PDFs) -> PDFs:
    """Drop what describes one method alone, since its PDFs are to be mixed with another's."""
    return replace(pdfs, diagnostics={}, summary=Summary(), column_rules=PLAIN_COLUMNS)


def fit_mixture_weights(
    likelihood: Array, weight: Array, prior_count: Array | float = 0.0, iterations: int = 200
) -> Array:
    """The shares s that maximise sum_i w_i ln sum_k s_k L_ik + sum_k prior_count_k ln s_k.

    The second term is a Dirichlet prior, which keeps a share from 0 when there are few sources.

    Parameters
    ----------
    likelihood : array, sources by components
        L, each component's density at each source's true redshift.
    weight : array
        w, which is first scaled to sum to the effective number of sources.
    prior_count : float or array, default 0
        For all components, or for each.
    iterations : int, default 200
        Of expectation-maximisation.

    Returns
    -------
    array
        One share a component. They sum to 1.
    """
    likelihood = likelihood.astype(float) + 1e-12
    weight = weight * weight.sum() / max(weight @ weight, 1e-300)
    components = likelihood.shape[1]
    shares = np.full(components, 1 / components)
    for _ in range(iterations):
        shares = shares * ((weight / (likelihood @ shares)) @ likelihood) + prior_count
        shares /= shares.sum()
    return shares


def useful_members(likelihood: Array, weight: Array) -> list[int]:
    """Drop, one by one, the members without which the best mixture is hardly worse.

    Parameters
    ----------
    likelihood : array, sources by members
        Each member's density at each source's true redshift.
    weight : array
        Of each source.

    Returns
    -------
    list of int
        The members that are left: all of them if the sources are too few to tell.
    """

    def mean_log_likelihood(members: list[int]) -> float:
        columns = likelihood[:, members]
        return weight @ np.log(columns @ fit_mixture_weights(columns, weight)) / weight.sum()

    kept = list(range(likelihood.shape[1]))
    enough_sources = weight.sum() ** 2 >= _MIN_SOURCES_TO_DROP * (weight @ weight)
    while enough_sources and len(kept) > 1:
        subsets = [[k for k in kept if k != dropped] for dropped in kept]
        best_subset = max(subsets, key=mean_log_likelihood)
        if mean_log_likelihood(kept) - mean_log_likelihood(best_subset) > _MIN_GAIN:
            break
        kept = best_subset
    return kept


def has_estimate(mass: Array) -> Array:
    """Which rows of `mass`, sources by bins, hold a PDF. A missing one is all NaN."""
    return ~np.isnan(mass[:, 0])


def switch_to_templates(learnt: PDFs, templates: PDFs, outside_coverage: Array | bool) -> PDFs:
    """Take the template fit where the learnt method extrapolates (Hatfield et al. 2020, 5.1).

    Where either lacks a source, the other stands. A source keeps the PDF, z_phot and flags of the
    method chosen for it, and the learnt method's flag `OUTSIDE_COVERAGE`.

    Parameters
    ----------
    learnt, templates : PDFs
        The same sources on the same grid. The paper's rule reads the column `extrapolative` of
        `learnt`, if it has one.
    outside_coverage : array of bool, or bool
        Further sources to take from the templates. False leaves the paper's rule alone.

    Returns
    -------
    PDFs
        With the diagnostics `from_templates`, `z_learnt`, `z_templates` and `z_phot`.
    """
    unreliable = learnt.estimates.get("extrapolative", False) | outside_coverage
    from_templates = (unreliable | ~has_estimate(learnt.mass)) & has_estimate(templates.mass)
    coverage_flag = learnt.flags & np.int32(Flag.OUTSIDE_COVERAGE)
    z_learnt = learnt.estimates["z_phot"]
    z_templates = templates.estimates["z_phot"]
    return PDFs(
        learnt.grid,
        mass=np.where(from_templates[:, None], templates.mass, learnt.mass),
        flags=np.where(from_templates, templates.flags | coverage_flag, learnt.flags),
        diagnostics={
            "from_templates": from_templates,
            "z_learnt": z_learnt,
            "z_templates": z_templates,
            "z_phot": np.where(from_templates, z_templates, z_learnt),
        },
    )


def fallback_distribution(masses: Sequence[Array]) -> Array:
    """The n(z) that stands in for a useless estimate: 0.9 (the mean PDF) + 0.1 / bins.

    Parameters
    ----------
    masses : sequence of arrays
        Each method's probabilities, sources by bins. Rows of NaN are left out.

    Returns
    -------
    array
        The probability in each bin.
    """
    stacked = np.zeros(masses[0].shape[1])
    for mass in masses:
        stacked += mass.sum(0, float, where=has_estimate(mass)[:, None])
    stacked += 1e-9  # uniform if there is no PDF at all
    return (1 - _UNIFORM_SHARE) * stacked / stacked.sum() + _UNIFORM_SHARE / len(stacked)


class Hierarchy(Stored):
    """The hierarchical Bayesian combination of PDFs (Dahlen et al. 2013; Duncan et al. 2018).

    Each of M estimates p_j is uninformative with probability f, and is then replaced by u(z):

        p(z) is proportional to integral df prod_j [f u(z) + (1 - f) p_j(z)]^(1 / beta).

    Attributes
    ----------
    fallback : array
        u, as the probability in each bin.
    beta : float, default 2
        1 takes the estimates as independent, and M as copies of each other.
    useless : float, default 0.1
        The middle of the range of f, which is uniform from 0.5 to 1.5 times this.
    powers : tuple of float, optional
        The power to which each estimate's density is first raised, to calibrate it.
    """

    fallback: Array
    beta: float = 2.0
    useless: float = 0.1
    powers: tuple[float, ...] = ()

    def __call__(self, masses: Sequence[Array], widths: Array) -> Array:
        """Combine the estimates into one array of probabilities, sources by bins.

        Parameters
        ----------
        masses : sequence of arrays
            Each method's probabilities, sources by bins. A row of NaN is a missing estimate.
        widths : array
            Of the bins, in redshift.
        """
        powers = self.powers or (1.0,) * len(masses)
        fallback = self.fallback.astype(np.float32)
        widths = widths.astype(np.float32)
        calibrated = [
            _raise_density(mass, widths, power) for mass, power in zip(masses, powers, strict=True)
        ]
        missing = [~has_estimate(mass) for mass in calibrated]
        calibrated = [np.fmax(mass, 0) for mass in calibrated]

        def log_factor(j: int, f: float) -> Array:
            log_density = np.log((f * fallback + (1 - f) * calibrated[j]) / widths + 1e-30)
            log_density[missing[j]] = 0
            return log_density

        log_products = np.array(
            [
                sum(log_factor(j, f) for j in range(len(masses))) / self.beta
                for f in (self.useless * _F_NODES).tolist()
            ]
        )
        peak = log_products.max((0, 2))
        combined = np.exp(log_products - peak[:, None]).sum(0) * widths
        return (combined / combined.sum(1, keepdims=True)).astype(np.float32)

    @classmethod
    def tuned(
        cls, masses: Sequence[Array], widths: Array, bins: Array, weight: Array, fallback: Array
    ) -> "Hierarchy":
        """Choose the powers, then beta and f, that make the true redshifts most likely.

        Parameters
        ----------
        masses : sequence of arrays
            Each method's probabilities for held-out sources, sources by bins.
        widths : array
            Of the bins, in redshift.
        bins : array of int
            The bin of each source's true redshift.
        weight : array
            Of each source.
        fallback : array
            u, as the probability in each bin.
        """
        rows = np.linspace(0, len(bins) - 1, min(len(bins), _MAX_TUNING_SOURCES)).astype(int)
        masses = [mass[rows] for mass in masses]
        bins = bins[rows]
        weight = weight[rows]

        def log_likelihood(mass: Array) -> float:
            at_true_z = np.nan_to_num(mass[np.arange(len(bins)), bins])
            return weight @ np.log(at_true_z + _TUNING_FLOOR * fallback[bins] + 1e-12)

        def best_power(mass: Array) -> float:
            return max(_TRIAL_POWERS, key=lambda p: log_likelihood(_raise_density(mass, widths, p)))

        powers = tuple(best_power(mass) for mass in masses)
        betas = np.linspace(1, len(masses), _TRIAL_BETA_COUNT)
        trials = [cls(fallback, float(beta), f, powers) for beta, f in product(betas, _TRIAL_F)]
        return max(trials, key=lambda trial: log_likelihood(trial(masses, widths)))


def _raise_density(mass: Array, widths: Array, power: float) -> Array:
    """The probability in each bin under p(z)^power, normalised."""
    raised = mass if power == 1 else (mass / widths) ** power * widths
    return raised / raised.sum(1, keepdims=True)
