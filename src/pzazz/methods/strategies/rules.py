"""The rules by which `Split` divides sources: a column, their bands, or regions of colour."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress, product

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

_MAX_GROUPS_FOR_ALL_SETS = 3  # with more groups of bands, only the sets that occur get a model
_MIN_SOURCES_IN_SET = 5
_MIN_SHARED_GAPS = 0.4  # the Jaccard index of two bands' gaps, above which they are linked
_RARE_GAPS = 0.02  # a band missing less often than this is basic
_RARE_GAPS_ALONE = 0.1  # likewise, for a band linked to no other
_MAX_NAME_LENGTH = 10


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
        """Learn the groups from the catalogues."""
        raise InputError("name the rule to split by: Column, AvailableBands or MixtureRegions.")


class ColumnPartition(Partition):
    """The two sides of a column's `threshold` or, without one, its `values`."""

    column: str
    threshold: float | None
    values: tuple[str, ...]

    def memberships(self, catalog: Catalog) -> Array:
        column = catalog.column(self.column)
        if self.threshold is None:
            return indicators(column, self.values).astype(float)
        require(
            column.dtype.kind in "biuf",
            f"the column {self.column!r} holds text, so it takes no threshold.",
        )
        numbers = np.ma.filled(column.astype(float), np.nan)
        return np.column_stack([numbers < self.threshold, numbers >= self.threshold]).astype(float)


class Column(Rule):
    """One group for each value of a column, or one on each side of a threshold.

    Parameters
    ----------
    column : str
        Its name. Without a threshold it may have up to 30 values of text, or 12 numbers.
    threshold : float, optional
        In the column's units. Values below it are one group, and the rest another.
    """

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
        name = self.column
        column = train.column(name)
        if self.threshold is not None:
            sides = (f"{name}<{self.threshold:g}", f"{name}>={self.threshold:g}")
            return ColumnPartition(sides, name, self.threshold, ())

        values = labels_of(column)
        if column.dtype.kind in "biuf":
            limit = _MAX_CODES
            advice = f"Give a threshold, as in --split-by {name}:0.5."
            names = tuple(f"{name}={value}" for value in values)
        else:
            limit = MAX_GROUPS
            advice = f"The limit is {MAX_GROUPS}."
            names = values
        require(
            0 < len(values) <= limit,
            f"cannot split by {name!r}, which has {len(values):,} different values. {advice}",
        )
        return ColumnPartition(names, name, None, values)


class BandPartition(Partition):
    """Sources, by the set of bands that they have.

    Attributes
    ----------
    groups : tuple of tuples of str
        The bands that are observed, or missing, together.
    sets : array of bool, band sets by `groups`
        Which of those each set is made of. Each set has a name, and can get a model.
    """

    groups: tuple[tuple[str, ...], ...]
    sets: Array

    def memberships(self, catalog: Catalog) -> Array:
        available = _available_groups(catalog, self.groups)
        return (available[:, None] == self.sets).all(2).astype(float)

    def training_shares(self, train: TrainingSet) -> Array:
        """Every source that has at least the set's bands."""
        having = [self.having(train, k) for k in range(len(self.sets))]
        return np.array(having, float).reshape(len(self.sets), len(train)).T

    def having(self, catalog: Catalog, k: int) -> Array:
        """Which sources have at least the bands of set `k`."""
        return (_available_groups(catalog, self.groups) >= self.sets[k]).all(1)

    def bands(self, catalog: Catalog, k: int) -> list[str]:
        used = {band for group in compress(self.groups, self.sets[k]) for band in group}
        return [band for band in catalog.bands if band in used]


class AvailableBands(Rule):
    """One group for each set of bands that sources have (Mountrichas et al. 2017, section 3.2).

    Each set's model learns from every training source that has at least its bands.

    Parameters
    ----------
    band_groups : dict of str to sequence of str, optional
        The bands that come together, such as ``{"SDSS": ["g", "r"], "WISE": ["W1", "W2"]}``. The
        first group is the basic one, and also takes the bands that none names. By default, bands
        are grouped by how often they are missing together.
    """

    band_groups: dict[str, tuple[str, ...]] | None = None

    def fit(
        self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
    ) -> Partition:
        catalogs = [train] if target is None else [train, target.with_bands(train.bands)]
        if self.band_groups:
            by_name = _complete_groups(self.band_groups, train.bands)
        else:
            observed = np.vstack([catalog.observed for catalog in catalogs])
            by_name = _group_by_gaps(train.bands, observed)
        groups = tuple(by_name.values())
        sets = _choose_band_sets(groups, catalogs)
        names = tuple("+".join(compress(by_name, band_set)) for band_set in sets)
        return BandPartition(names, groups, np.array(sets, bool).reshape(-1, len(groups)))


def _complete_groups(
    band_groups: dict[str, tuple[str, ...]], bands: tuple[str, ...]
) -> dict[str, tuple[str, ...]]:
    """Check a user's groups, and add to the first the bands that none names."""
    listed = [band for group in band_groups.values() for band in group]
    for band in listed:
        if band not in bands:
            raise unknown("band in band_groups", band, bands)
    require(
        len(set(listed)) == len(listed) and all(band_groups.values()),
        "band_groups must not repeat a band or be empty.",
    )
    basic = next(iter(band_groups))
    unlisted = tuple(band for band in bands if band not in listed)
    return band_groups | {basic: band_groups[basic] + unlisted}


def _choose_band_sets(
    groups: tuple[tuple[str, ...], ...], catalogs: Sequence[Catalog]
) -> list[tuple[bool, ...]]:
    """Each set with the basic group, if the groups are few, and then the commonest others."""
    sets = []
    if len(groups) <= _MAX_GROUPS_FOR_ALL_SETS:
        sets = [(True, *others) for others in product([False, True], repeat=len(groups) - 1)]
    counts = Counter(
        tuple(row) for catalog in catalogs for row in _available_groups(catalog, groups).tolist()
    )
    for band_set, count in counts.most_common():
        if count >= _MIN_SOURCES_IN_SET and band_set not in sets:
            sets.append(band_set)
    # A colour needs two bands.
    with_a_color = [band_set for band_set in sets if sum(map(len, compress(groups, band_set))) > 1]
    return with_a_color[:_MAX_BAND_SETS]


def _available_groups(catalog: Catalog, groups: tuple[tuple[str, ...], ...]) -> Array:
    """Sources by groups: whether at least half of the group's bands were observed."""
    return np.column_stack([catalog.with_bands(bands).observed.mean(1) >= 0.5 for bands in groups])


def _group_by_gaps(bands: tuple[str, ...], observed: Array) -> dict[str, tuple[str, ...]]:
    """Group the bands that are missing together, by name. The basic group comes first."""
    gaps = (~observed).astype(float)
    gap_count = gaps.sum(0)
    missing_both = gaps.T @ gaps
    missing_either = gap_count + gap_count[:, None] - missing_both
    linked = missing_both > _MIN_SHARED_GAPS * missing_either
    _, label = connected_components(linked, directed=False)

    gap_rate = gap_count / len(gaps)
    is_alone = np.bincount(label)[label] == 1
    is_basic = (
        (gap_rate < _RARE_GAPS)
        | (is_alone & (gap_rate < _RARE_GAPS_ALONE))
        | (label == label[gap_rate.argmin()])
    )
    label = np.where(is_basic, -1, label)
    groups = [tuple(compress(bands, label == k)) for k in np.unique(label)]
    return {_name_group(group): group for group in groups}


def _name_group(bands: tuple[str, ...]) -> str:
    name = "".join(bands)
    return name if len(name) <= _MAX_NAME_LENGTH else f"{bands[0]}..{bands[-1]}"


class MixturePartition(Partition):
    """The components of a Gaussian mixture in colour and magnitude."""

    space: Space
    mixture: GaussianMixture
    soft: bool

    def memberships(self, catalog: Catalog) -> Array:
        shares = self.mixture.memberships(self.space(catalog))
        is_member = np.arange(shares.shape[1]) == shares.argmax(1)[:, None]
        if self.soft:
            is_member |= shares > _MIN_MEMBERSHIP
        shares = np.where(is_member, shares, 0)
        return shares / shares.sum(1, keepdims=True)

    @property
    def complete(self) -> bool:
        return True


class MixtureRegions(Rule):
    """One group for each component of a Gaussian mixture in colour and magnitude.

    The mixture is fitted to the target or, if that is absent or very small, to the training set.

    Parameters
    ----------
    components : int, default 20
        The number of Gaussians.
    soft : bool, default False
        Share a source among the components by its probabilities. Otherwise the likeliest has it.
    space : sequence of str, optional
        The mixture's axes: bands, and colours such as "g-r". By default, the adjacent colours and
        the mean magnitude.
    """

    components: int = 20
    soft: bool = False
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
        population: Catalog = train
        if target is not None and np.count_nonzero(target.measured.any(1)) >= MIN_TARGET:
            population = target
        mixture = space.mixture(population, self.components, rng)
        names = tuple(f"region {k + 1}" for k in range(len(mixture.weights)))
        return MixturePartition(names, space, mixture, self.soft)
