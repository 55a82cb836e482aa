"""Sources fainter than the spectra.

Such a source is either a less luminous copy of the training sources that have its colours, which is
what a learner assumes, or is as luminous as the faintest of them and further away. Spectra cannot
say which: their trend of redshift with magnitude is as much their selection's as the sky's. So the
learnt PDF is only hedged. It is tilted toward its own more distant solutions, and a small share
goes to the faintest tenth's redshift distribution, moved outward.

Given filter curves, a template fit does better, since it models what distant galaxies look like.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pzazz.core.binning import binned
from pzazz.core.catalog import Catalog
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array, Stored
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFit, CrossFitted, Folds, cross_fit
from pzazz.methods.photometry.brightness import Brightness
from pzazz.methods.photometry.coverage import Coverage
from pzazz.methods.pooling import (
    DENSITY_FLOOR,
    MEMBER_PRIOR_COUNT,
    fit_mixture_weights,
    useful_members,
)
from pzazz.methods.strategies.calibrate import Calibrate
from pzazz.methods.templates import Templates
from pzazz.methods.training_set import TrainingSet

_DLNZ_DM_FIXED_LUMINOSITY = 0.4  # d ln z / dm: 0.46 nearby, and less beyond z = 0.3
_ONSET = 0.7  # mag past the limit, over which a share rises to 63% of its maximum

# If all faintness is distance, the hedge takes this share, which costs 0.06 in NLL at most, and
# the learnt PDF is multiplied by (1+z) to this power a magnitude.
_MAX_HEDGE_SHARE = 0.06
_MAX_TILT = 1.1
_MAX_TILT_MAGNITUDES = 3
_MAX_SHIFT = 0.005  # of a PDF's mean, over 1 + z; so the hedge can add no more to a bin's bias
_MIN_Z = 1e-12  # stands for the grid's edge at 0 in ln z
_MAX_PRIOR_SOURCES = 50_000

_MIN_FILTERS = 3
_MAX_TEMPLATE_SHARE = 0.9
_MIN_DEPARTURE_OUTSIDE_COVERAGE = 0.6
_HANDOVER_QUANTILE = 0.8  # of the training set's magnitudes

# A deficit is the templates' mean log likelihood below the learnt method's. Beyond the spectra it
# matters only that they are roughly right, so their greatest share follows the deficit in the
# probability near the true redshift: over this range it falls to the hedge's.
_ROUGH_DEFICIT_RANGE = (0.25, 0.5)
_NEAR = 0.15  # (1+z)
_MAX_TEMPLATE_LOG_LIKELIHOOD_DEFICIT = 1.5


def _ramp(magnitudes_past: Array) -> Array:
    """1 - exp(-dm / onset), which rises from 0 at the limit toward 1."""
    return -np.expm1(-magnitudes_past / _ONSET)


class FaintPrior(Stored):
    """Hedges the PDF of a source that is dm magnitudes fainter than `limit`:

        p'(z) = (1 - s) C p(z) (1+z)^(tilt share d) + s LogNormal(z; log_z + 0.4 d, width),

    where s = share (1 - exp(-dm / 0.7)), d = min(dm, reach), and C normalises the first term.

    Attributes
    ----------
    brightness : Brightness
        Gives each source's magnitude.
    limit : float
        The magnitude that 98% of the training set is brighter than.
    share : float
        The most that goes to the log-normal.
    log_z, width : float
        The median and the scatter of ln z for a source at the limit.
    tilt : float
        The power of (1+z) a magnitude, divided by `share`. It acts over 3 mag at most.
    reach : float
        The magnitudes past the limit beyond which the PDF moves no further.
    max_shift : float or None
        Where the hedge would move a PDF's mean by more than this, times 1 + z, it is scaled down.
    """

    brightness: Brightness
    limit: float
    share: float
    log_z: float
    width: float
    tilt: float = 2.0
    reach: float = 99.0
    max_shift: float | None = None

    @classmethod
    def fit(cls, train: TrainingSet, rng: np.random.Generator) -> "FaintPrior":
        """Measure the faintest tenth's redshifts, and the trend of ln z with magnitude."""
        brightness = train.brightness
        sample = train.sample(_MAX_PRIOR_SOURCES, rng)
        magnitude = brightness(sample)
        log_z = np.log(sample.z)
        faint_start, limit = np.quantile(magnitude, [0.9, 0.98])

        faint = magnitude >= faint_start
        to_limit = limit - np.median(magnitude[faint])
        log_z_at_limit = np.median(log_z[faint]) + _DLNZ_DM_FIXED_LUMINOSITY * to_limit
        width = np.clip(0.8 * log_z[faint].std(), 0.2, 1)

        # Hedge in so far as the training set's own faintness is distance.
        slope = np.cov(magnitude, log_z, bias=True)[0, 1] / max(magnitude.var(), 1e-9)
        share = _MAX_HEDGE_SHARE * np.clip(slope / _DLNZ_DM_FIXED_LUMINOSITY, 0, 1)
        tilt = _MAX_TILT / _MAX_HEDGE_SHARE
        return cls(
            brightness, limit, share, log_z_at_limit, width, tilt, reach=1.0, max_shift=_MAX_SHIFT
        )

    def __call__(self, pdfs: PDFs, catalog: Catalog) -> PDFs:
        past_limit = np.maximum(self.brightness(catalog) - self.limit, 0)
        share = self.share * _ramp(past_limit)
        rows = np.flatnonzero(past_limit)
        dm = np.minimum(past_limit[rows], self.reach)

        log_edges = np.log(np.maximum(pdfs.grid.edges, _MIN_Z))
        log_z = self.log_z + _DLNZ_DM_FIXED_LUMINOSITY * dm
        distant = binned(log_edges, log_z, np.full(len(rows), self.width))

        power = self.tilt * self.share * np.minimum(dm[:, None], _MAX_TILT_MAGNITUDES)
        log_tilt = np.multiply(power, np.log1p(pdfs.grid.centers), dtype=np.float32)
        tilted = pdfs.mass[rows] * np.exp(log_tilt)
        tilted /= tilted.sum(1, keepdims=True)

        mass = pdfs.mass.copy()
        mass[rows] = tilted + share[rows, None].astype(np.float32) * (distant - tilted)
        if self.max_shift is not None:
            plain, z = pdfs.mass[rows], pdfs.grid.centers
            shift = np.abs((mass[rows] - plain) @ z) / (1 + plain @ z)
            scale = self.max_shift / np.maximum(shift, self.max_shift)
            mass[rows] = plain + scale[:, None].astype(np.float32) * (mass[rows] - plain)
            share[rows] *= scale
        return replace(pdfs, mass=mass).with_diagnostics(p_beyond=share)


class Handover(Stored):
    """Gives templates a share of each PDF, which grows as a source leaves the training set.

    Attributes
    ----------
    brightness : Brightness
        Gives each source's magnitude.
    coverage : Coverage
        Tells whether its colours are like the training set's.
    start : float
        The magnitude past which the share grows. 80% of the training set is brighter.
    least, most : float
        The share that every source gets, and that which the faintest approach.
    """

    brightness: Brightness
    coverage: Coverage
    start: float
    least: float
    most: float = _MAX_TEMPLATE_SHARE

    def __call__(
        self, pdfs: PDFs, catalog: Catalog, template_pdfs: Callable[[Array], PDFs]
    ) -> PDFs:
        """Mix in `template_pdfs(rows)`, which is called only for the rows that need it."""
        departure = _ramp(np.maximum(self.brightness(catalog) - self.start, 0))
        outside = self.coverage.outside(catalog)
        departure = np.maximum(departure, np.where(outside, _MIN_DEPARTURE_OUTSIDE_COVERAGE, 0))
        share = self.least + max(self.most - self.least, 0) * departure
        rows = np.flatnonzero(share)
        mass = pdfs.mass.copy()
        if len(rows):
            difference = template_pdfs(rows).mass - mass[rows]
            mass[rows] += share[rows, None].astype(np.float32) * difference
        return replace(pdfs, mass=mass).with_diagnostics(p_templates=share)


class ExtrapolatedModel(Model):
    """A model, its hedge for faint sources and any template fit. `findings` are its notes."""

    model: Model
    prior: FaintPrior
    templates: Model | None = None
    handover: Handover | None = None
    findings: tuple[str, ...] = ()

    def predict(self, catalog: Catalog) -> PDFs:
        pdfs = self.prior(self.model.predict(catalog), catalog)
        templates = self.templates
        if templates is None or self.handover is None:
            return pdfs
        return self.handover(pdfs, catalog, lambda rows: templates.predict(catalog[rows]))

    def notes(self) -> list[str]:
        return list(self.findings)


class Extrapolate(CrossFitted):
    """Hedge the PDFs of sources beyond the training set, and mix in a template fit.

    A source fainter than the spectra gets a probability `p_beyond` of lying further away. Given
    three filter curves, templates get a share `p_templates` of each PDF, which is greater for a
    source that is faint or has unusual colours.

    Parameters
    ----------
    estimator : Estimator
        The method that learns from the spectra.
    templates : Estimator, default Calibrate(Templates())
        The template fit.
    use_templates : bool, default True
        False leaves templates out, even if there are filter curves.
    """

    estimator: Estimator
    templates: Estimator = Calibrate(Templates())
    use_templates: bool = True

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        prior = FaintPrior.fit(train, rng.spawn(1)[0])
        learnt = cross_fit(self.estimator, train, target, folds, rng)

        def hedged_pdfs(rows: Array) -> PDFs:
            return prior(learnt.out_of_fold_pdfs(rows), train[rows])

        def without_templates(*notes: str) -> CrossFit:
            return CrossFit(
                lambda: ExtrapolatedModel(learnt.model(), prior, findings=notes), hedged_pdfs
            )

        curves = len(set(train.filters) & set(train.bands))
        if not self.use_templates or curves == 0:
            return without_templates()
        if curves < _MIN_FILTERS:
            return without_templates(
                f"Templates were not used: they need {_MIN_FILTERS} filter curves."
            )

        templates = cross_fit(self.templates, train, target, folds, rng)
        scored = folds.evaluation_rows
        both = [fit.out_of_fold_pdfs(scored) for fit in (learnt, templates)]
        z = train.z[scored]
        likelihood = np.column_stack([pdfs.density_at(z) for pdfs in both]) + DENSITY_FLOOR
        near_truth = np.column_stack([_probability_near(pdfs, z) for pdfs in both])
        weight = folds.weight[scored]
        if _template_deficit(likelihood, weight) > _MAX_TEMPLATE_LOG_LIKELIHOOD_DEFICIT:
            return without_templates(
                "Templates fit these spectra too poorly to be used. Check the filter curves."
            )

        coverage = train.coverage
        start = float(np.quantile(prior.brightness(train[scored]), _HANDOVER_QUANTILE))

        def fit_handover(rows: Array) -> Handover:
            least, most = _fit_template_shares(likelihood[rows], near_truth[rows], weight[rows])
            return Handover(prior.brightness, coverage, start, least, most)

        handover_without = folds.leave_one_out(fit_handover)
        handover = handover_without(None)
        note = (
            f"Templates then give {handover.least:.0%} of each PDF, and more for sources outside "
            f"the training set's colours or fainter than {prior.brightness.name} = {start:.1f}."
        )

        def predict_fold(fold: int, rows: Array) -> PDFs:
            def template_pdfs(subset: Array) -> PDFs:
                return templates.out_of_fold_pdfs(rows[subset])

            return handover_without(fold)(hedged_pdfs(rows), train[rows], template_pdfs)

        return CrossFit(
            lambda: ExtrapolatedModel(learnt.model(), prior, templates.model(), handover, (note,)),
            lambda rows: folds.each(rows, predict_fold),
        )


def _template_deficit(likelihood: Array, weight: Array) -> float:
    """The mean of ln(L_learnt / L_templates). `likelihood` is sources by those two."""
    return np.average(np.log(likelihood[:, 0] / likelihood[:, 1]), weights=weight)


def _probability_near(pdfs: PDFs, z: Array) -> Array:
    """Within the limit for an outlier, plus a floor of 1%."""
    return pdfs.cdf(z + _NEAR * (1 + z)) - pdfs.cdf(z - _NEAR * (1 + z)) + 0.01


def _fit_template_shares(
    likelihood: Array, near_truth: Array, weight: Array
) -> tuple[float, float]:
    """The templates' share inside the training set, and far beyond it."""
    templates_column = 1
    least = 0.0
    if templates_column in useful_members(likelihood, weight):
        least = fit_mixture_weights(likelihood, weight, MEMBER_PRIOR_COUNT)[templates_column]
    deficit = _template_deficit(near_truth, weight)
    most = np.interp(deficit, _ROUGH_DEFICIT_RANGE, [_MAX_TEMPLATE_SHARE, _MAX_HEDGE_SHARE])
    return float(least), float(most)
