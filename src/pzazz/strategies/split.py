"""A model for each group of sources."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from pzazz.catalog import Catalog
from pzazz.columns import Flag
from pzazz.errors import require, unknown
from pzazz.estimators.base import LEAST_TRAINING, Estimator, Model
from pzazz.parallel import spread
from pzazz.pdfs import PDFs
from pzazz.pooling import pooled
from pzazz.progress import track
from pzazz.stored import Array
from pzazz.strategies.partitions import Partition, Rule

POOLED = "pooled"
_NEGLIGIBLE = 1e-3


class SplitModel(Model):
    partition: Partition
    models: tuple[Model | None, ...]  # None for a group with too few training sources
    sizes: tuple[int, ...]  # of the groups' training sets
    fallback: Model | None

    def predict(self, catalog: Catalog) -> PDFs:
        shares = self.partition.memberships(catalog)
        owned = [k for k, model in enumerate(self.models) if model is not None]
        jobs = [(self.partition.names[k], self.models[k], shares[:, k]) for k in owned]
        rest = 1 - shares[:, owned].sum(1)
        if self.fallback is not None:
            jobs.append((POOLED, self.fallback, np.where(rest > _NEGLIGIBLE, rest, 0)))

        def part(name: str, model: Any, share: Array) -> tuple[Array, PDFs, Array]:
            rows = np.flatnonzero(share)
            pdfs = model.predict(catalog[rows])
            inner = pdfs.diagnostics.get("group")
            group = np.full(len(rows), name) if inner is None else np.strings.add(f"{name} / ", inner)
            return rows, pdfs.with_diagnostics(group=group), share[rows]

        needed = [job for job in jobs if job[2].any()] or jobs[:1]
        return pooled((part(*job) for job in needed), len(catalog)).flagged(Flag.FALLBACK, rest > 0.5)

    def notes(self) -> list[str]:
        groups = zip(self.partition.names, self.models, self.sizes, strict=True)
        small = ", ".join(f"{name} ({size})" for name, model, size in groups if model is None)
        return [f"Too few training sources for a model of their own, so pooled and flagged: {small}."] * bool(small)

    def groups(self) -> dict[str, tuple[Model, int]]:
        """Each innermost model, and the size of its training set, by the name in the `group` column."""
        found: dict[str, tuple[Model, int]] = {}
        for name, model, size in zip(self.partition.names, self.models, self.sizes, strict=True):
            if isinstance(model, SplitModel):
                found |= {f"{name} / {inner}": entry for inner, entry in model.groups().items()}
            elif model is not None:
                found[name] = model, size
        return found


class Split(Estimator):
    """Fits `estimator` to each group. A source whose group is too small or unknown gets a pooled model, and a flag."""

    spreads = True
    estimator: Estimator
    by: tuple[Rule, ...]  # several rules split one inside another
    min_sources: int = 30
    per_group: dict[str, dict[str, Any]] | None = None  # changes to the estimator's settings, by a group's name
    shared: tuple[str, ...] = ()  # settings, such as basis, that are a total to be divided among the groups

    def check(self) -> None:
        self.at_least(min_sources=LEAST_TRAINING)
        require(self.by, "Split needs a rule to split by.")
        for changes in (self.per_group or {}).values():
            require("rms_factor" not in changes, "rms_factor must be the same for all groups.")
            self.estimator.changed(changes)

    def _fit(self, train: Catalog, target: Catalog | None, rng: np.random.Generator) -> Model:
        partitions = [rule.fit(train, target, rng) for rule in self.by]
        names = [partition.names for partition in partitions]
        known = {name for level in names for name in level} | set(map(" / ".join, product(*names)))
        for name in set(self.per_group or {}) - known:
            raise unknown("group in per_group", name, known)
        return self._fitted(partitions, (), self.estimator, train, target, rng)

    def _fitted(
        self,
        partitions: list[Partition],
        path: tuple[str, ...],
        estimator: Estimator,
        train: Catalog,
        target: Catalog | None,
        rng: np.random.Generator,
    ) -> Model:
        if not partitions:
            for name in (*path, " / ".join(path)):
                estimator = estimator.changed((self.per_group or {}).get(name, {}))
            return estimator.fit(train, target, rng)
        partition, *inner = partitions
        sets = [found[found.measured.any(1)] for found in partition.training_sets(train)]
        large = [k for k, found in enumerate(sets) if found.effective_size >= self.min_sources]
        each = estimator.changed({name: _divided(estimator.setting(name), len(large)) for name in self.shared})
        shares = None if target is None else partition.memberships(target)
        jobs = {}
        for k in large:
            own = None if target is None or shares is None else target[shares[:, k] > 0.5].with_bands(sets[k].bands)
            jobs[k] = (partition.names[k], each, sets[k], own)
        if len(large) < len(sets) or not partition.complete:
            jobs[-1] = (POOLED, each if self.shared else estimator, train, target)

        def fit(job: tuple[int, np.random.Generator]) -> Model:
            name, *rest = jobs[job[0]]
            return self._fitted(inner, (*path, name), *rest, job[1])  # type: ignore[call-arg, arg-type]

        fits = spread(fit, list(zip(jobs, rng.spawn(len(jobs)), strict=True)), nested=bool(inner) or estimator.nests)
        models = dict(zip(jobs, track(fits, "Groups", len(jobs)), strict=True))
        return SplitModel(partition, tuple(map(models.get, range(len(sets)))), tuple(map(len, sets)), models.get(-1))


def _divided(total: int | None, parts: int) -> int | None:
    return None if total is None else max(1, round(total / max(parts, 1)))


def split_by(estimator: Estimator, rule: Rule) -> Split:
    """`estimator`, split by `rule` before any split of its own."""
    if isinstance(estimator, Split) and not estimator.shared:
        return replace(estimator, by=(rule, *estimator.by))
    return Split(estimator, (rule,))
