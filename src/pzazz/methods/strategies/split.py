"""A model for each group of sources."""

from collections.abc import Callable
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
_NEGLIGIBLE = 1e-3


class SplitModel(Model):
    partition: Partition
    models: tuple[Model | None, ...]  # None for a group with too few training sources
    sizes: tuple[int, ...]  # of the groups' training sets
    fallback: Model | None

    def predict(self, catalog: Catalog) -> PDFs:
        return self.joined(catalog, lambda k, rows: self.model_of(k).predict(catalog[rows]))

    def model_of(self, k: int) -> Model:
        """The model of group `k`, or the pooled one."""
        model = self.fallback if k == _FALLBACK else self.models[k]
        assert model is not None
        return model

    def joined(self, catalog: Catalog, predict: Callable[[int, Array], PDFs]) -> PDFs:
        """Each source's PDF, from `predict(group, rows of catalog)` for the groups that hold it."""
        shares = self.partition.memberships(catalog)
        owned = [k for k, model in enumerate(self.models) if model is not None]
        jobs = [(self.partition.names[k], k, shares[:, k]) for k in owned]
        rest = 1 - shares[:, owned].sum(1)
        if self.fallback is not None:
            jobs.append((POOLED, _FALLBACK, np.where(rest > _NEGLIGIBLE, rest, 0)))

        def part(name: str, k: int, share: Array) -> tuple[Array, PDFs, Array]:
            rows = np.flatnonzero(share)
            pdfs = predict(k, rows)
            inner = pdfs.diagnostics.get("group")
            group = (
                np.full(len(rows), name) if inner is None else np.strings.add(f"{name} / ", inner)
            )
            return rows, pdfs.with_diagnostics(group=group), share[rows]

        needed = [job for job in jobs if job[2].any()] or jobs[:1]
        return pooled((part(*job) for job in needed), len(catalog)).flagged(
            Flag.FALLBACK, rest > 0.5
        )

    def notes(self) -> list[str]:
        groups = zip(self.partition.names, self.models, self.sizes, strict=True)
        small = ", ".join(f"{name} ({size})" for name, model, size in groups if model is None)
        return [
            f"Too few training sources for a model of their own, so pooled and flagged: {small}."
        ] * bool(small)

    def groups(self) -> dict[str, tuple[Model, int]]:
        """Each innermost model, and the size of its training set, by the name in the `group` column."""
        found: dict[str, tuple[Model, int]] = {}
        for name, model, size in zip(self.partition.names, self.models, self.sizes, strict=True):
            if isinstance(model, SplitModel):
                found |= {f"{name} / {inner}": entry for inner, entry in model.groups().items()}
            elif model is not None:
                found[name] = model, size
        return found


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
    """Fits `estimator` to each group. A source whose group is too small or unknown gets a pooled model, and a flag."""

    spreads = True
    estimator: Estimator
    by: tuple[Rule, ...]  # several rules split one inside another
    min_sources: int = 30
    per_group: dict[str, dict[str, Any]] | None = (
        None  # changes to the estimator's settings, by a group's name
    )
    shared: tuple[
        str, ...
    ] = ()  # settings, such as basis, that are a total to be divided among the groups

    def check(self) -> None:
        self.at_least(min_sources=MIN_TRAINING)
        require(self.by, "Split needs a rule to split by.")
        for changes in (self.per_group or {}).values():
            require("rms_factor" not in changes, "rms_factor must be the same for all groups.")
            self.estimator.changed(changes)

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        partitions = self._partitions(train, target, rng)
        return self._fitted(partitions, _Group.whole(self.estimator, train, target), rng)

    def cross_fit(
        self,
        train: TrainingSet,
        target: Catalog | None,
        folds: Folds,
        rng: np.random.Generator,
    ) -> CrossFit:
        partitions = self._partitions(train, target, rng)
        return self._crossed(partitions, _Group.whole(self.estimator, train, target), folds, rng)

    def _partitions(
        self,
        train: TrainingSet,
        target: Catalog | None,
        rng: np.random.Generator,
    ) -> list[Partition]:
        partitions = [rule.fit(train, target, rng) for rule in self.by]
        names = [partition.names for partition in partitions]
        known = {name for level in names for name in level} | set(map(" / ".join, product(*names)))
        for name in set(self.per_group or {}) - known:
            raise unknown("group in per_group", name, known)
        return partitions

    def _fitted(
        self,
        partitions: list[Partition],
        whole: _Group,
        rng: np.random.Generator,
    ) -> Model:
        if not partitions:
            return self._own_estimator(whole).fit(whole.train, whole.target, rng)
        partition, *inner = partitions
        groups, sizes = self._groups(partition, whole)

        def fit(group: _Group, stream: np.random.Generator) -> Model:
            return self._fitted(inner, group, stream)

        models = _fit_each(fit, groups, rng, nested=bool(inner) or whole.estimator.nests)
        return _split_model(partition, models, sizes)

    def _crossed(
        self,
        partitions: list[Partition],
        whole: _Group,
        folds: Folds,
        rng: np.random.Generator,
    ) -> CrossFit:
        if not partitions:
            estimator = self._own_estimator(whole)
            train = estimator.prepare(whole.train, rng)
            return cross_fit(estimator, train, whole.target, folds, rng)
        partition, *inner = partitions
        groups, sizes = self._groups(partition, whole)

        def fit(group: _Group, stream: np.random.Generator) -> tuple[Model, CrossFit]:
            own_folds = folds.within(group.train, group.rows, group.share, stream)
            crossed = self._crossed(inner, group, own_folds, stream)
            return crossed.model(), crossed

        found = _fit_each(fit, groups, rng, nested=bool(inner) or whole.estimator.nests)
        model = _split_model(partition, {k: own for k, (own, _) in found.items()}, sizes)
        fits = {k: (groups[k].rows, crossed) for k, (_, crossed) in found.items()}
        return _split_fit(model, whole.train, fits)

    def _own_estimator(self, group: _Group) -> Estimator:
        estimator = group.estimator
        for name in (*group.path, " / ".join(group.path)):
            estimator = estimator.changed((self.per_group or {}).get(name, {}))
        return estimator

    def _groups(self, partition: Partition, whole: _Group) -> tuple[dict[int, _Group], list[int]]:
        """The groups that get a model, by number, and the size of every group."""
        train, target = whole.train, whole.target
        target_shares = None if target is None else partition.memberships(target)
        groups, sizes = {}, []
        for k, share in enumerate(partition.training_shares(train).T):
            bands = partition.bands(train, k)
            share = share * train.with_bands(bands).measured.any(1)
            own_train = train.weighted(share).with_bands(bands)
            sizes.append(len(own_train))
            if own_train.effective_size < self.min_sources:
                continue
            own_target = None
            if target is not None and target_shares is not None:
                own_target = target[target_shares[:, k] > 0.5].with_bands(bands)
            path = (*whole.path, partition.names[k])
            rows = np.flatnonzero(share)
            groups[k] = _Group(path, whole.estimator, own_train, own_target, rows, share[rows])

        totals = {name: whole.estimator.setting(name) for name in self.shared}
        parts = {name: _divided(total, len(groups)) for name, total in totals.items()}
        each = whole.estimator.changed(parts)
        if len(groups) < len(sizes) or not partition.complete:
            everyone = _Group.whole(each, train, target)
            groups[_FALLBACK] = replace(everyone, path=(*whole.path, POOLED))
        return {k: replace(group, estimator=each) for k, group in groups.items()}, sizes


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


def _split_model(partition: Partition, models: dict[int, Model], sizes: list[int]) -> SplitModel:
    own = tuple(models.get(k) for k in range(len(sizes)))
    return SplitModel(partition, own, tuple(sizes), models.get(_FALLBACK))


def _split_fit(
    model: SplitModel,
    train: TrainingSet,
    fits: dict[int, tuple[Array, CrossFit]],
) -> SplitFit:
    """`fits` holds each group's rows of `train`, in order, and its cross-fit."""

    def from_group(k: int, rows: Array) -> PDFs:
        members, crossed = fits[k]
        # A source with no measurement in its group's bands took no part in that group's fit.
        learnt = np.isin(rows, members)
        parts = []
        if learnt.any():
            parts.append(
                (learnt, crossed.out_of_fold_pdfs(np.searchsorted(members, rows[learnt])), 1.0)
            )
        if not learnt.all():
            parts.append((~learnt, model.model_of(k).predict(train[rows[~learnt]]), 1.0))
        return pooled(parts, len(rows))

    def unseen(rows: Array) -> PDFs:
        return model.joined(train[rows], lambda k, own: from_group(k, rows[own]))

    groups = {}
    for k, (members, crossed) in fits.items():
        if k == _FALLBACK:
            continue
        name = model.partition.names[k]
        if isinstance(crossed, SplitFit):
            for inner, (rows, fit) in crossed.groups.items():
                groups[f"{name} / {inner}"] = members[rows], fit
        else:
            groups[name] = members, crossed
    return SplitFit(lambda: model, unseen, groups)


def _divided(total: int | None, parts: int) -> int | None:
    return None if total is None else max(1, round(total / max(parts, 1)))


def split_by(estimator: Estimator, rule: Rule) -> Split:
    """`estimator`, split by `rule` before any split of its own."""
    if isinstance(estimator, Split) and not estimator.shared:
        return replace(estimator, by=(rule, *estimator.by))
    return Split(estimator, (rule,))
