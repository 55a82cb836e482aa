"""Making one PDF of several: by a weighted average, by a switch, or by a product."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from pzazz.core.flags import Flag
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array, Stored

Part = tuple[Array | slice, PDFs, Array | float]  # some rows, their PDFs, and those PDFs' shares
# The log likelihood a source that a member must add, to be worth its time. Out-of-fold PDFs come from one model of an
# ensemble, so they overstate what a second method adds to the whole ensemble by about half of this.
_EARNS = 0.02
_MIN_TO_DROP = 100  # effective sources
_SPREAD = np.array(
    [2 / 3, 1, 4 / 3]
)  # the midpoints of f's range, from half of `useless` to one and a half times
_USELESS = (0.003, 0.02, 0.1)
_POWERS = (0.4, 0.6, 0.8, 1.0, 1.3, 1.7)
_MAX_TUNED = 1500  # sources
_UNIFORM_SHARE = 0.1  # of the fallback n(z)


def pooled(parts: Iterable[Part], sources: int) -> PDFs:
    """Each source's average over the parts that hold it; its shares must sum to 1.

    Diagnostics that are floats are averaged over the parts that have them. Others, and the flags, come from the part
    with the largest share.
    """
    first: PDFs | None = None
    columns: dict[str, Array] = {}
    weights: dict[str, Array] = {}  # summed for a float column; the largest so far for any other
    for rows, pdfs, share in parts:
        share = np.broadcast_to(share, len(pdfs))
        if first is None:
            first, mass = pdfs, np.zeros((sources, pdfs.grid.bins), np.float32)
        mass[rows] += pdfs.mass * share[:, None].astype(np.float32)
        for name, values in ({"flags": pdfs.flags} | pdfs.diagnostics | _gpz_square(pdfs)).items():
            if name not in columns:
                columns[name], weights[name] = np.zeros(sources, values.dtype), np.zeros(sources)
            if values.dtype.kind == "f":
                columns[name][rows] += share * values
                weights[name][rows] += share
            else:
                columns[name] = columns[name].astype(
                    np.result_type(columns[name], values), copy=False
                )
                columns[name][rows] = np.where(
                    share > weights[name][rows], values, columns[name][rows]
                )
                weights[name][rows] = np.maximum(share, weights[name][rows])
    assert first is not None, "there is nothing to pool"
    for name, column in columns.items():
        if column.dtype.kind == "f":
            column /= np.where(weights[name] > 0, weights[name], np.nan)
    if (
        "gpz_mean" in columns
    ):  # the law of total variance: the scatter of the means counts as input noise
        columns["var_input"] += np.maximum(columns.pop("gpz_square") - columns["gpz_mean"] ** 2, 0)
        columns["gpz_sigma"] = np.sqrt(
            columns["var_density"] + columns["var_noise"] + columns["var_input"]
        )
    return replace(first, mass=mass, flags=columns.pop("flags"), diagnostics=columns)


def _gpz_square(pdfs: PDFs) -> dict[str, Array]:
    return (
        {"gpz_square": pdfs.diagnostics["gpz_mean"] ** 2} if "gpz_mean" in pdfs.diagnostics else {}
    )


def fit_mixture_weights(
    likelihood: Array, weight: Array, prior: Array | float = 0.0, iterations: int = 200
) -> Array:
    """Maximises sum_i weight_i ln sum_k share_k likelihood_ik, by expectation and maximisation.

    `prior` is how many further sources each part is taken to have won, beside the effective number of real ones.
    """
    likelihood, weight = (
        likelihood.astype(float) + 1e-12,
        weight * weight.sum() / max(weight @ weight, 1e-300),
    )
    shares = np.full(likelihood.shape[1], 1 / likelihood.shape[1])
    for _ in range(iterations):
        shares = shares * ((weight / (likelihood @ shares)) @ likelihood) + prior
        shares /= shares.sum()
    return shares


def useful_members(likelihood: Array, weight: Array) -> list[int]:
    """The members left after dropping, one by one, those without which the stack is hardly worse."""

    def score(members: list[int]) -> float:
        return (
            weight
            @ np.log(likelihood[:, members] @ fit_mixture_weights(likelihood[:, members], weight))
            / weight.sum()
        )

    kept = list(range(likelihood.shape[1]))
    while len(kept) > 1 and weight.sum() ** 2 >= _MIN_TO_DROP * (weight @ weight):
        fewer = max(([k for k in kept if k != out] for out in kept), key=score)
        if score(kept) - score(fewer) > _EARNS:
            break
        kept = fewer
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

    Each of M estimates may be useless with probability f, and is then replaced by a fallback u(z):

        p(z) is proportional to the integral over f of the product of [f u(z) + (1 - f) p_j(z)]^(1 / beta).

    beta = 1 takes the estimates as independent, and beta = M as copies of each other.
    """

    fallback: Array  # u, as the probability in each bin
    beta: float = 2.0
    useless: float = 0.1
    powers: tuple[
        float, ...
    ] = ()  # to which each estimate's density is first raised, to calibrate it

    def __call__(self, masses: Sequence[Array], widths: Array) -> Array:
        """Each of `masses` is sources by bins of these `widths`; a row of NaN is an estimate that is missing."""
        powers = self.powers or (1.0,) * len(masses)
        fallback, widths = self.fallback.astype(np.float32), widths.astype(np.float32)
        raised = [_raised(mass, widths, power) for mass, power in zip(masses, powers, strict=True)]
        calibrated = [(np.fmax(mass, 0), ~np.isnan(mass[:, :1])) for mass in raised]
        logs = [
            sum(
                np.log((f * fallback + (1 - f) * mass) / widths + 1e-30) * given
                for mass, given in calibrated
            )
            / self.beta
            for f in (self.useless * _SPREAD).tolist()
        ]
        combined = np.exp(logs - np.max(logs, (0, 2))[:, None]).sum(0) * widths
        return (combined / combined.sum(1, keepdims=True)).astype(np.float32)

    @classmethod
    def tuned(
        cls, masses: Sequence[Array], widths: Array, bins: Array, weight: Array, fallback: Array
    ) -> "Hierarchy":
        """The powers, then beta and f, that give held-out sources' true `bins` the most probability."""
        rows = np.linspace(0, len(bins) - 1, min(len(bins), _MAX_TUNED)).astype(int)
        masses, bins, weight = [mass[rows] for mass in masses], bins[rows], weight[rows]

        def score(mass: Array) -> float:
            return weight @ np.log(
                np.nan_to_num(mass[np.arange(len(bins)), bins]) + 0.003 * fallback[bins] + 1e-12
            )

        powers = tuple(
            max(_POWERS, key=lambda p, m=mass: score(_raised(m, widths, p))) for mass in masses
        )  # type: ignore[misc]
        trials = (
            cls(fallback, float(b), f, powers)
            for b, f in product(np.linspace(1, len(masses), 4), _USELESS)
        )
        return max(trials, key=lambda trial: score(trial(masses, widths)))


def _raised(mass: Array, widths: Array, power: float) -> Array:
    raised = mass if power == 1 else (mass / widths) ** power * widths
    return raised / raised.sum(1, keepdims=True)
