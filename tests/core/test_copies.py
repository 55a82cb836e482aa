"""Near duplicates share a fold, and distinct sources do not."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import BANDS, relation
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import pzazz
from pzazz import TPZ, Catalog
from pzazz.core.duplicates import KnownSpectra, duplicate_groups
from pzazz.core.near_duplicates import _best_radius

SOURCES = relation(600, 1, error=0.02)


def copied(catalog, decimals=3, z_decimals=9, noise=0.0, z_noise=0.0, lost=None):
    """The same sources under new ids."""
    rng = np.random.default_rng(5)
    magnitude = (catalog.magnitude + rng.normal(0, noise, catalog.flux.shape)).round(decimals)
    if lost is not None:
        magnitude[:, lost] = np.nan
    z = (catalog.z + rng.normal(0, z_noise, len(catalog))).round(z_decimals)
    error = np.full(magnitude.shape, 0.02)
    return Catalog.from_magnitudes(BANDS, magnitude, error, z=z, id=catalog.id + 10**6)


@pytest.mark.parametrize(
    "change",
    [
        {"decimals": 3},
        {"decimals": 2, "z_decimals": 3},
        {"decimals": 1},
        {"noise": 0.03},
        {"z_noise": 0.002},
        {"lost": 0},
    ],
    ids=str,
)
def test_copies_are_known_in_the_training_set_and_in_the_target(change):
    copies = copied(SOURCES[:300], **change)
    family = duplicate_groups(Catalog.concatenate([SOURCES, copies]))
    assert np.mean(family[:300] == family[600:]) > 0.98
    assert len(set(family[:600])) >= 595
    found = KnownSpectra(SOURCES).holds(Catalog.concatenate([copies, relation(300, 2)]))
    assert found[:300].mean() > 0.98
    assert found[300:].sum() <= 2


def test_one_rounded_copy_among_many_sources_is_found():
    family = duplicate_groups(Catalog.concatenate([SOURCES, copied(SOURCES[:1])]))
    assert_array_equal(family, [*range(600), 0])


def test_many_copies_of_each_source_are_one_family():
    copies = copied(SOURCES[np.arange(1200) % 100], noise=0.002)
    family = duplicate_groups(replace(copies, id=np.arange(1200)))
    assert_array_equal(family, np.arange(1200) % 100)


@pytest.mark.parametrize("z_decimals", [9, 3, 1])
def test_crowded_look_alikes_are_not_chained(z_decimals):
    rng = np.random.default_rng(0)
    # As crowded as a million red galaxies: most have a neighbour within 0.01 in every band.
    magnitude = rng.normal(20, 0.04, (10_000, 4))
    z = (0.3 + rng.normal(0, 0.02, 10_000)).round(z_decimals)
    crowd = Catalog.from_magnitudes(BANDS, magnitude, z=z)
    assert np.bincount(duplicate_groups(crowd)).max() <= 3
    assert len(set(duplicate_groups(crowd))) > 9900
    twice = duplicate_groups(Catalog.concatenate([crowd, copied(crowd)]))
    assert np.mean(twice[:10_000] == twice[10_000:]) > 0.99
    assert np.bincount(twice).max() <= 8


@given(st.integers(0, 1000))
def test_the_radius_is_that_of_counting_at_every_distance(seed):
    rng = np.random.default_rng(seed)
    found = rng.exponential(rng.choice([0.003, 0.03]), rng.integers(1, 60)).round(3)
    by_chance = np.append(rng.uniform(0, 0.1, rng.integers(8)).round(3), np.inf)
    best, expected = 0, None
    for distance in sorted(found):
        excess = sum(found <= distance) - 5 * sum(by_chance <= distance)
        rounding = distance <= 0.0101 < by_chance.min()
        if excess > best and (excess > 10 or rounding):
            best, expected = excess, pytest.approx(1.2 * distance, abs=2e-6)
    assert _best_radius(found, by_chance) == expected


def test_copies_do_not_flatter_the_validation_or_the_targets_scores(tmp_path):
    train = Catalog.concatenate([SOURCES, copied(SOURCES)])
    target = Catalog.concatenate([relation(600, 2), copied(SOURCES[:200], 2, 3)])
    method = TPZ(realizations=1, trees=30, min_leaf=1, importance=False)
    found = pzazz.run(train, target, tmp_path, method=method).validation
    assert found["target"]["n"] == 600
    assert found["nmad"] == pytest.approx(found["target"]["nmad"], rel=0.2)
