"""Sources fainter than the spectra.

Such a source is either a less luminous copy of the training sources that have its colours, which is what a learner
assumes, or is as luminous as the faintest of them and further away. Spectra cannot say which: their trend of redshift
with magnitude is as much their selection's as the sky's. So the learnt PDF is only hedged. It is tilted toward its own
more distant solutions, and a small share goes to the faintest tenth's redshift distribution, moved outward.

Given filter curves, a template fit knows better, since it knows what distant galaxies look like.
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
from pzazz.methods.pooling import fit_mixture_weights, useful_members
from pzazz.methods.strategies.calibrate import Calibrate
from pzazz.methods.templates import Templates
from pzazz.methods.training_set import TrainingSet

_DLNZ_DM_FIXED_LUMINOSITY = (
    0.4  # d ln z / dm at fixed luminosity: 0.46 nearby, and less beyond z = 0.3
)
_ONSET = 0.7  # magnitudes past the limit over which the share rises to 63% of its most
# If all faintness is distance, the hedge takes this share, which costs 0.06 in NLL at most, and
# the learnt PDF is multiplied by (1+z) to this power a magnitude.
_HEDGE, _TILT = 0.06, 1.1
_MIN_FILTERS = 3
_MAX_TEMPLATE_LOG_LIKELIHOOD_DEFICIT = 1.5  # log likelihood a source, below the learnt method's
_TRUSTED, _DOUBTED = (
    0.7,
    1.1,
)  # over this range of that deficit, the templates' share falls to the hedge's
_UNCOVERED, _MAX_TEMPLATES = 0.6, 0.9


class FaintPrior(Stored):
    brightness: Brightness
    limit: float  # the magnitude that 98% of the training set is brighter than
    share: float  # the most that goes to the moved distribution
    log_z: float  # the median ln z of a source at the limit
    width: float
    tilt: float = 2.0  # the power of (1+z) a magnitude, over `share`
    reach: float = 99.0  # magnitudes past the limit, beyond which the PDF moves no further

    @classmethod
    def fit(cls, train: TrainingSet, rng: np.random.Generator) -> "FaintPrior":
        brightness = train.brightness
        train = train.sample(50_000, rng)
        magnitude, log_z = brightness(train), np.log(train.z)
        start, limit = np.quantile(magnitude, [0.9, 0.98])
        faint, slope = (
            magnitude >= start,
            np.cov(magnitude, log_z, bias=True)[0, 1] / max(magnitude.var(), 1e-9),
        )
        center = np.median(log_z[faint]) + _DLNZ_DM_FIXED_LUMINOSITY * (
            limit - np.median(magnitude[faint])
        )
        width = np.clip(0.8 * log_z[faint].std(), 0.2, 1)
        share = _HEDGE * np.clip(slope / _DLNZ_DM_FIXED_LUMINOSITY, 0, 1)
        return cls(brightness, limit, share, center, width, tilt=_TILT / _HEDGE, reach=1.0)

    def __call__(self, pdfs: PDFs, catalog: Catalog) -> PDFs:
        beyond = np.maximum(self.brightness(catalog) - self.limit, 0)
        share, rows = self.share * -np.expm1(-beyond / _ONSET), np.flatnonzero(beyond)
        edges, mass = np.log(np.maximum(pdfs.grid.edges, 1e-12)), pdfs.mass.copy()
        moved = np.minimum(beyond[rows], self.reach)
        further = binned(
            edges, self.log_z + _DLNZ_DM_FIXED_LUMINOSITY * moved, np.full(len(rows), self.width)
        )
        power = self.tilt * self.share * np.minimum(moved[:, None], 3)
        tilted = mass[rows] * np.exp(
            np.multiply(power, np.log1p(pdfs.grid.centers), dtype=np.float32)
        )
        tilted /= tilted.sum(1, keepdims=True)
        mass[rows] = tilted + share[rows, None].astype(np.float32) * (further - tilted)
        return replace(pdfs, mass=mass).with_diagnostics(p_beyond=share)


class Handover(Stored):
    """The share of a PDF that templates get: `least` for all, and more as a source leaves the training set."""

    brightness: Brightness
    coverage: Coverage
    start: float  # the magnitude that 80% of the training set is brighter than
    least: float
    most: float = _MAX_TEMPLATES

    def __call__(self, pdfs: PDFs, catalog: Catalog, fitted: Callable[[Array], PDFs]) -> PDFs:
        """`fitted` gives the templates' PDFs of some rows."""
        away = -np.expm1(-np.maximum(self.brightness(catalog) - self.start, 0) / _ONSET)
        away = np.maximum(away, _UNCOVERED * self.coverage.outside(catalog))
        share = self.least + max(self.most - self.least, 0) * away
        rows, mass = np.flatnonzero(share), pdfs.mass.copy()
        if len(rows):
            mass[rows] += share[rows, None].astype(np.float32) * (fitted(rows).mass - mass[rows])
        return replace(pdfs, mass=mass).with_diagnostics(p_templates=share)


class ExtrapolatedModel(Model):
    model: Model
    prior: FaintPrior
    templates: Model | None = None
    handover: Handover | None = None
    findings: tuple[str, ...] = ()

    def predict(self, catalog: Catalog) -> PDFs:
        pdfs, templates = self.prior(self.model.predict(catalog), catalog), self.templates
        if templates is None or self.handover is None:
            return pdfs
        return self.handover(pdfs, catalog, lambda rows: templates.predict(catalog[rows]))

    def notes(self) -> list[str]:
        return list(self.findings)


class Extrapolate(CrossFitted):
    """For sources beyond the training set: a chance of lying further away and, given filter curves, a template fit."""

    estimator: Estimator
    templates: Estimator = Calibrate(Templates())
    use_templates: bool = True

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        prior = FaintPrior.fit(train, rng.spawn(1)[0])
        inner = cross_fit(self.estimator, train, target, folds, rng)

        def learnt(rows: Array) -> PDFs:
            return prior(inner.out_of_fold_pdfs(rows), train[rows])

        curves = len(set(train.filters) & set(train.bands)) * self.use_templates
        if curves < _MIN_FILTERS:
            few = (f"Templates were not used: they need {_MIN_FILTERS} filter curves.",) * bool(
                curves
            )
            return CrossFit(lambda: ExtrapolatedModel(inner.model(), prior, findings=few), learnt)
        physics, z = (
            cross_fit(self.templates, train, target, folds, rng),
            train.z[folds.evaluation_rows],
        )
        likelihood = (
            np.column_stack(
                [
                    fit.out_of_fold_pdfs(folds.evaluation_rows).density_at(z)
                    for fit in (inner, physics)
                ]
            )
            + 0.003
        )
        weight = folds.weight[folds.evaluation_rows]
        deficit = np.log(likelihood[:, 0] / likelihood[:, 1])
        if np.average(deficit, weights=weight) > _MAX_TEMPLATE_LOG_LIKELIHOOD_DEFICIT:
            findings = (
                "Templates fit these spectra too poorly to be used. Check the filter curves.",
            )
            return CrossFit(
                lambda: ExtrapolatedModel(inner.model(), prior, findings=findings), learnt
            )
        coverage, start = (
            train.coverage,
            float(np.quantile(prior.brightness(train[folds.evaluation_rows]), 0.8)),
        )

        def handed(rows: Array) -> Handover:
            kept = useful_members(likelihood[rows], weight[rows])
            least = (
                fit_mixture_weights(likelihood[rows], weight[rows], prior_count=2.0)[1]
                if 1 in kept
                else 0.0
            )
            behind = np.average(deficit[rows], weights=weight[rows])
            most = np.interp(behind, [_TRUSTED, _DOUBTED], [_MAX_TEMPLATES, _HEDGE])
            return Handover(prior.brightness, coverage, start, float(least), float(most))

        handover = folds.leave_one_out(handed)
        finding = (
            f"Templates then give {handover(None).least:.0%} of each PDF, and more for sources outside the training "
            f"set's colours or fainter than {prior.brightness.name} = {start:.1f}."
        )
        return CrossFit(
            lambda: ExtrapolatedModel(
                inner.model(), prior, physics.model(), handover(None), (finding,)
            ),
            lambda rows: folds.each(
                rows,
                lambda k, own: handover(k)(
                    learnt(own), train[own], lambda some: physics.out_of_fold_pdfs(own[some])
                ),
            ),
        )
