"""The rules by which `Split` divides sources: a column, the bands that they have, or regions of colour."""

from collections import Counter
from itertools import product

import numpy as np
from scipy.sparse.csgraph import connected_components

from pzazz.core.catalog import Catalog
from pzazz.core.errors import InputError, require, unknown
from pzazz.core.labels import indicators, labels_of
from pzazz.core.settings import Settings
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.density_ratio import MAX_COMPONENTS, MIN_TARGET, Space
from pzazz.methods.photometry.mixture import GaussianMixture
from pzazz.methods.training_set import TrainingSet

MAX_GROUPS = 30
_MAX_BAND_SETS = 12
_MAX_CODES = 12  # a numeric column with more values than this needs a threshold
_MIN_MEMBERSHIP = 0.01


class Partition(Stored):
    """Groups, as learnt from the catalogues."""

    names: tuple[str, ...]

    def memberships(self, catalog: Catalog) -> Array:
        """Sources by groups. A row sums to 1, or to 0 for a source of no group."""
        raise NotImplementedError

    def training_shares(self, train: TrainingSet) -> Array:
        """Sources by groups: what each source counts for in each group's fit."""
        return self.memberships(train)

    def bands(self, catalog: Catalog, k: int) -> list[str]:
        """The bands that group `k` learns from."""
        return list(catalog.bands)

    @property
    def complete(self) -> bool:
        """Whether every possible source has a group."""
        return False


class Rule(Settings):
    """How to divide sources."""

    def fit(
        self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
    ) -> Partition:
        raise InputError("name the rule to split by: Column, AvailableBands or MixtureRegions.")


class ColumnPartition(Partition):
    column: str
    threshold: float | None
    values: tuple[str, ...]

    def memberships(self, catalog: Catalog) -> Array:
        column = catalog.column(self.column)
        if self.threshold is None:
            return 1.0 * indicators(column, self.values)
        require(
            column.dtype.kind in "biuf",
            f"the column {self.column!r} holds text, so it takes no threshold.",
        )
        numbers = np.ma.filled(column.astype(float), np.nan)
        return 1.0 * np.column_stack([numbers < self.threshold, numbers >= self.threshold])


class Column(Rule):
    """One group for each value of a column, or one on each side of a threshold."""

    column: str
    threshold: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Column":
        """From COLUMN or COLUMN:THRESHOLD."""
        name, _, threshold = text.rpartition(":")
        try:
            return cls(name, float(threshold)) if name else cls(text)
        except ValueError:
            return cls(text)

    def fit(
        self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
    ) -> Partition:
        name, column = self.column, train.column(self.column)
        if self.threshold is not None:
            return ColumnPartition(
                (f"{name}<{self.threshold:g}", f"{name}>={self.threshold:g}"),
                name,
                self.threshold,
                (),
            )
        values = labels_of(column)
        numeric = column.dtype.kind in "biuf"
        require(
            0 < len(values) <= (_MAX_CODES if numeric else MAX_GROUPS),
            f"cannot split by {name!r}, which has {len(values):,} different values. "
            + (
                f"Give a threshold, as in --split-by {name}:0.5."
                if numeric
                else f"The limit is {MAX_GROUPS}."
            ),
        )
        return ColumnPartition(
            tuple(f"{name}={value}" for value in values) if numeric else values, name, None, values
        )


class BandPartition(Partition):
    groups: tuple[tuple[str, ...], ...]
    sets: Array  # band sets by groups: which groups each is made of

    def memberships(self, catalog: Catalog) -> Array:
        return 1.0 * (_available(catalog, self.groups)[:, None] == self.sets).all(2)

    def training_shares(self, train: TrainingSet) -> Array:
        """Every source that has at least the set's bands."""
        having = [self.having(train, k) for k in range(len(self.sets))]
        return np.array(having, float).reshape(len(self.sets), len(train)).T

    def having(self, catalog: Catalog, k: int) -> Array:
        return (_available(catalog, self.groups) >= self.sets[k]).all(1)

    def bands(self, catalog: Catalog, k: int) -> list[str]:
        used = {
            band
            for group, chosen in zip(self.groups, self.sets[k], strict=True)
            if chosen
            for band in group
        }
        return [band for band in catalog.bands if band in used]


class AvailableBands(Rule):
    """One group for each set of bands that sources have (Mountrichas et al. 2017, section 3.2)."""

    # Bands that come together, by name. The first group is the basic one, and takes the bands that none names.
    band_groups: dict[str, tuple[str, ...]] | None = None

    def fit(
        self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
    ) -> Partition:
        catalogs = [train] if target is None else [train, target.with_bands(train.bands)]
        named = self._named(train) or _going_missing_together(
            train.bands, np.vstack([c.observed for c in catalogs])
        )
        groups = tuple(named.values())
        counts = Counter(
            tuple(row) for catalog in catalogs for row in _available(catalog, groups).tolist()
        )
        sets = (
            [(True, *rest) for rest in product([False, True], repeat=len(groups) - 1)]
            if len(groups) <= 3
            else []
        )
        sets += [found for found, count in counts.most_common() if found not in sets and count >= 5]
        # A colour needs two bands.
        sets = [found for found in sets if np.dot(found, list(map(len, groups))) > 1][
            :_MAX_BAND_SETS
        ]
        names = tuple(
            "+".join(name for name, chosen in zip(named, found, strict=True) if chosen)
            for found in sets
        )
        return BandPartition(names, groups, np.array(sets, bool).reshape(-1, len(groups)))

    def _named(self, train: TrainingSet) -> dict[str, tuple[str, ...]]:
        groups = dict(self.band_groups or {})
        listed = [band for bands in groups.values() for band in bands]
        for band in listed:
            if band not in train.bands:
                raise unknown("band in band_groups", band, train.bands)
        require(
            len(set(listed)) == len(listed) and all(groups.values()),
            "band_groups must not repeat a band or be empty.",
        )
        for first in list(groups)[:1]:
            groups[first] += tuple(band for band in train.bands if band not in listed)
        return groups


def _available(catalog: Catalog, groups: tuple[tuple[str, ...], ...]) -> Array:
    """Sources by groups: whether at least half of the group's bands were observed."""
    return np.column_stack([catalog.with_bands(bands).observed.mean(1) >= 0.5 for bands in groups])


def _going_missing_together(bands: tuple[str, ...], observed: Array) -> dict[str, tuple[str, ...]]:
    """Bands are linked if they share 40% of their gaps. The basic group has those with few gaps, or few and no link."""
    gaps = 1.0 * ~observed
    both, each = gaps.T @ gaps, gaps.sum(0)
    label = connected_components(both > 0.4 * (each + each[:, None] - both), directed=False)[1]
    rate = each / len(gaps)
    basic = (
        (rate < 0.02)
        | ((np.bincount(label)[label] == 1) & (rate < 0.1))
        | (label == label[rate.argmin()])
    )
    label = np.where(basic, -1, label)
    groups = [
        tuple(band for band, own in zip(bands, label, strict=True) if own == k)
        for k in np.unique(label)
    ]
    return {
        "".join(group) if len("".join(group)) <= 10 else f"{group[0]}..{group[-1]}": group
        for group in groups
    }


class MixturePartition(Partition):
    space: Space
    mixture: GaussianMixture
    soft: bool

    def memberships(self, catalog: Catalog) -> Array:
        shares = self.mixture.memberships(self.space(catalog))
        likeliest = np.arange(shares.shape[1]) == shares.argmax(1)[:, None]
        shares = np.where(likeliest | (self.soft & (shares > _MIN_MEMBERSHIP)), shares, 0)
        return shares / shares.sum(1, keepdims=True)

    @property
    def complete(self) -> bool:
        return True


class MixtureRegions(Rule):
    """One group for each component of a Gaussian mixture of the target or, without one, of the training set."""

    components: int = 20
    soft: bool = False  # a source belongs to every population by its probability, and not just to the likeliest
    space: tuple[str, ...] | None = None

    def check(self) -> None:
        require(
            1 <= self.components <= MAX_COMPONENTS,
            f"components must be from 1 to {MAX_COMPONENTS}.",
        )

    def fit(
        self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
    ) -> Partition:
        space = Space.fit(self.space, train)
        modelled = (
            train
            if target is None or np.count_nonzero(target.measured.any(1)) < MIN_TARGET
            else target
        )
        mixture = space.mixture(modelled, self.components, rng)
        names = tuple(f"region {k + 1}" for k in range(len(mixture.weights)))
        return MixturePartition(names, space, mixture, self.soft)
