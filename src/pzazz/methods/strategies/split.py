"""A model for each group of sources."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, TypeVar

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.parallel import map_fits
from pzazz.core.compute.progress import track
from pzazz.core.errors import require, unknown
from pzazz.core.flags import Flag
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFit, Folds, Wrapper, cross_fit
from pzazz.methods.pooling import pooled
from pzazz.methods.strategies.rules import Partition, Rule
from pzazz.methods.training_set import MIN_TRAINING, TrainingSet

T = TypeVar("T")

POOLED = "pooled"
_FALLBACK = -1  # stands for the pooled model among the groups' numbers
_MIN_FALLBACK_SHARE = 1e-3


class SplitModel(Model):
    """A model for each group, and one for the sources that have none.

    Attributes
    ----------
    partition : Partition
        Assigns sources to groups.
    models : tuple of Model or None
        None for a group with too few training sources.
    sizes : tuple of int
        Of the groups' training sets.
    fallback : Model or None
        The pooled model, fitted to all the training sources if any source may need it.
    """

    partition: Partition
    models: tuple[Model | None, ...]
    sizes: tuple[int, ...]
    fallback: Model | None

    def predict(self, catalog: Catalog) -> PDFs:
        return self.joined(catalog, lambda k, rows: self.model_of(k).predict(catalog[rows]))

    def model_of(self, k: int) -> Model:
        """The model of group `k`, or the pooled one."""
        model = self.fallback if k == _FALLBACK else self.models[k]
        assert model is not None
        return model

    def main_groups(self, catalog: Catalog) -> Iterator[tuple[Array, Model]]:
        """Each model, with the rows of the catalogue that it has the greatest share of."""
        shares = self._shares(catalog)[0]
        main = np.argmax(list(shares.values()), axis=0)
        for place, k in enumerate(shares):
            yield np.flatnonzero(main == place), self.model_of(k)

    def _shares(self, catalog: Catalog) -> tuple[dict[int, Array], Array]:
        """Each model's share of each source, and the share that no group's model has."""
        shares = self.partition.memberships(catalog)
        modelled = [k for k, model in enumerate(self.models) if model is not None]
        group_shares = {k: shares[:, k] for k in modelled}
        remainder = 1 - shares[:, modelled].sum(1)
        if self.fallback is not None:
            group_shares[_FALLBACK] = np.where(remainder > _MIN_FALLBACK_SHARE, remainder, 0)
        return group_shares, remainder

    def joined(self, catalog: Catalog, predict: Callable[[int, Array], PDFs]) -> PDFs:
        """Each source's PDF, from `predict(group, rows of catalog)` for the groups that hold it."""
        group_shares, remainder = self._shares(catalog)

        def predict_group(k: int) -> tuple[Array, PDFs, Array]:
            rows = np.flatnonzero(group_shares[k])
            pdfs = predict(k, rows)
            name = POOLED if k == _FALLBACK else self.partition.names[k]
            if "group" in pdfs.diagnostics:  # from a split inside this one
                group = np.strings.add(f"{name} / ", pdfs.diagnostics["group"])
            else:
                group = np.full(len(rows), name)
            return rows, pdfs.with_diagnostics(group=group), group_shares[k][rows]

        occupied = [k for k, share in group_shares.items() if share.any()]
        if not occupied:  # an empty catalogue still needs its columns
            occupied = [next(iter(group_shares))]
        pdfs = pooled(map(predict_group, occupied), len(catalog))
        return pdfs.flagged(Flag.FALLBACK, remainder > 0.5)

    def notes(self) -> list[str]:
        groups = zip(self.partition.names, self.models, self.sizes, strict=True)
        small = ", ".join(f"{name} ({size})" for name, model, size in groups if model is None)
        if not small:
            return []
        return [
            f"Too few training sources for a model of their own, so pooled and flagged: {small}."
        ]

    def groups(self) -> dict[str, tuple[Model, int]]:
        """Each innermost model and its training set's size, by the name in the `group` column."""
        groups: dict[str, tuple[Model, int]] = {}
        for name, model, size in zip(self.partition.names, self.models, self.sizes, strict=True):
            if isinstance(model, SplitModel):
                groups |= {f"{name} / {inner}": entry for inner, entry in model.groups().items()}
            elif model is not None:
                groups[name] = model, size
        return groups


@dataclass(frozen=True)
class SplitFit(CrossFit):
    """A split's cross-fit, with those of its innermost groups."""

    # By the name in the `group` column: the training rows that a group learnt from, and its fit.
    groups: dict[str, tuple[Array, CrossFit]]


@dataclass(frozen=True)
class _Group:
    """What one group's fit is given."""

    path: tuple[str, ...]  # its name, after those of the groups that it lies in
    estimator: Estimator
    train: TrainingSet
    target: Catalog | None
    rows: Array  # of `train`, in the training set of the group that it lies in
    share: Array  # what their weights were multiplied by

    @classmethod
    def whole(cls, estimator: Estimator, train: TrainingSet, target: Catalog | None) -> "_Group":
        return cls((), estimator, train, target, np.arange(len(train)), np.ones(len(train)))


class Split(Wrapper):
    """Fit a method to each group of sources.

    A source whose group is too small or unknown gets the flag `FALLBACK`, and a pooled model that
    is fitted to all the training sources. The column `group` names each source's model.

    Parameters
    ----------
    estimator : Estimator
        The method to fit.
    by : sequence of Column, AvailableBands or MixtureRegions
        The rules that make the groups. Several split one inside another, outermost first.
    min_sources : int, default 30
        The least effective number of training sources for which a group gets a model.
    per_group : dict of str to dict, optional
        Changes to the estimator's settings, by a group's name.
    shared : sequence of str, optional
        Settings, such as "basis", whose value is a total to be divided among the groups.
    """

    spreads = True
    estimator: Estimator
    by: tuple[Rule, ...]
    min_sources: int = 30
    per_group: dict[str, dict[str, Any]] | None = None
    shared: tuple[str, ...] = ()

    def check(self) -> None:
        self.at_least(min_sources=MIN_TRAINING)
        require(self.by, "Split needs a rule to split by.")
        for changes in (self.per_group or {}).values():
            require("rms_factor" not in changes, "rms_factor must be the same for all groups.")
            self.estimator.changed(changes)

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        partitions = self._fit_partitions(train, target, rng)
        return self._fit_group(partitions, _Group.whole(self.estimator, train, target), rng)

    def cross_fit(
        self,
        train: TrainingSet,
        target: Catalog | None,
        folds: Folds,
        rng: np.random.Generator,
    ) -> CrossFit:
        partitions = self._fit_partitions(train, target, rng)
        return self._cross_fit_group(
            partitions, _Group.whole(self.estimator, train, target), folds, rng
        )

    def _fit_partitions(
        self,
        train: TrainingSet,
        target: Catalog | None,
        rng: np.random.Generator,
    ) -> list[Partition]:
        partitions = [rule.fit(train, target, rng) for rule in self.by]
        names = [partition.names for partition in partitions]
        known = {name for level in names for name in level}
        known |= {" / ".join(path) for path in product(*names)}
        for name in set(self.per_group or {}) - known:
            raise unknown("group in per_group", name, known)
        return partitions

    def _fit_group(
        self,
        partitions: list[Partition],
        whole: _Group,
        rng: np.random.Generator,
    ) -> Model:
        """Divide `whole` by the first partition, and each of its groups by the rest."""
        if not partitions:
            return self._estimator_for(whole).fit(whole.train, whole.target, rng)
        partition, *inner = partitions
        groups, sizes = self._divide(partition, whole)

        def fit(group: _Group, stream: np.random.Generator) -> Model:
            return self._fit_group(inner, group, stream)

        models = _fit_each(fit, groups, rng, nested=bool(inner) or whole.estimator.nests)
        return _assemble_model(partition, models, sizes)

    def _cross_fit_group(
        self,
        partitions: list[Partition],
        whole: _Group,
        folds: Folds,
        rng: np.random.Generator,
    ) -> CrossFit:
        """As `_fit_group`, with out-of-fold PDFs."""
        if not partitions:
            estimator = self._estimator_for(whole)
            train = estimator.prepare(whole.train, rng)
            return cross_fit(estimator, train, whole.target, folds, rng)
        partition, *inner = partitions
        groups, sizes = self._divide(partition, whole)

        def fit(group: _Group, stream: np.random.Generator) -> tuple[Model, CrossFit]:
            group_folds = folds.within(group.train, group.rows, group.share, stream)
            group_fit = self._cross_fit_group(inner, group, group_folds, stream)
            return group_fit.model(), group_fit

        results = _fit_each(fit, groups, rng, nested=bool(inner) or whole.estimator.nests)
        models = {k: group_model for k, (group_model, _) in results.items()}
        fits = {k: (groups[k].rows, group_fit) for k, (_, group_fit) in results.items()}
        model = _assemble_model(partition, models, sizes)
        return _assemble_fit(model, whole.train, fits)

    def _estimator_for(self, group: _Group) -> Estimator:
        """With the changes in `per_group`: those for each level, then for the full name."""
        estimator = group.estimator
        for name in (*group.path, " / ".join(group.path)):
            estimator = estimator.changed((self.per_group or {}).get(name, {}))
        return estimator

    def _divide(self, partition: Partition, whole: _Group) -> tuple[dict[int, _Group], list[int]]:
        """The groups that get a model, by number, and the size of every group."""
        train, target = whole.train, whole.target
        target_shares = None if target is None else partition.memberships(target)
        groups, sizes = {}, []
        for k, share in enumerate(partition.training_shares(train).T):
            bands = partition.bands(train, k)
            share = np.where(train.with_bands(bands).measured.any(1), share, 0)
            group_train = train.weighted(share).with_bands(bands)
            sizes.append(len(group_train))
            if group_train.effective_size < self.min_sources:
                continue
            group_target = None
            if target is not None and target_shares is not None:
                group_target = target[target_shares[:, k] > 0.5].with_bands(bands)
            path = (*whole.path, partition.names[k])
            rows = np.flatnonzero(share)
            groups[k] = _Group(path, whole.estimator, group_train, group_target, rows, share[rows])

        totals = {name: whole.estimator.setting(name) for name in self.shared}
        parts = {name: _divide_total(total, len(groups)) for name, total in totals.items()}
        estimator = whole.estimator.changed(parts)
        if len(groups) < len(sizes) or not partition.complete:
            fallback = _Group.whole(estimator, train, target)
            groups[_FALLBACK] = replace(fallback, path=(*whole.path, POOLED))
        return {k: replace(group, estimator=estimator) for k, group in groups.items()}, sizes


def _fit_each(
    fit: Callable[[_Group, np.random.Generator], T],
    groups: dict[int, _Group],
    rng: np.random.Generator,
    *,
    nested: bool,
) -> dict[int, T]:
    jobs = list(zip(groups.values(), rng.spawn(len(groups)), strict=True))
    fits = map_fits(lambda job: fit(*job), jobs, nested=nested)
    return dict(zip(groups, track(fits, "Groups", len(groups)), strict=True))


def _assemble_model(partition: Partition, models: dict[int, Model], sizes: list[int]) -> SplitModel:
    group_models = tuple(models.get(k) for k in range(len(sizes)))
    return SplitModel(partition, group_models, tuple(sizes), models.get(_FALLBACK))


def _assemble_fit(
    model: SplitModel,
    train: TrainingSet,
    fits: dict[int, tuple[Array, CrossFit]],
) -> SplitFit:
    """`fits` holds each group's rows of `train`, in order, and its cross-fit."""

    def predict_group(k: int, rows: Array) -> PDFs:
        members, group_fit = fits[k]
        # A source with no measurement in its group's bands took no part in that group's fit.
        is_member = np.isin(rows, members)
        parts = []
        if is_member.any():
            pdfs = group_fit.out_of_fold_pdfs(np.searchsorted(members, rows[is_member]))
            parts.append((is_member, pdfs, 1.0))
        if not is_member.all():
            pdfs = model.model_of(k).predict(train[rows[~is_member]])
            parts.append((~is_member, pdfs, 1.0))
        return pooled(parts, len(rows))

    def out_of_fold_pdfs(rows: Array) -> PDFs:
        return model.joined(train[rows], lambda k, subset: predict_group(k, rows[subset]))

    groups = {}
    for k, (members, group_fit) in fits.items():
        if k == _FALLBACK:
            continue
        name = model.partition.names[k]
        if isinstance(group_fit, SplitFit):
            for inner, (rows, fit) in group_fit.groups.items():
                groups[f"{name} / {inner}"] = members[rows], fit
        else:
            groups[name] = members, group_fit
    return SplitFit(lambda: model, out_of_fold_pdfs, groups)


def _divide_total(total: int | None, parts: int) -> int | None:
    return None if total is None else max(1, round(total / max(parts, 1)))


def split_by(estimator: Estimator, rule: Rule) -> Split:
    """`estimator`, split by `rule` before any split of its own."""
    if isinstance(estimator, Split) and not estimator.shared:
        return replace(estimator, by=(rule, *estimator.by))
    return Split(estimator, (rule,))
