"""Redshifts such as 9.9999, which stand for none."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import relation
from hypothesis import given
from hypothesis import strategies as st

import pzazz
from pzazz.io.catalogs.markers import find_markers
from pzazz.io.catalogs.source import open_catalog

FIELD = np.random.default_rng(0).gamma(4, 0.15, 2000)


def table(catalog):
    magnitudes = zip(catalog.bands, catalog.magnitude.T, strict=True)
    return {"z_spec": catalog.z} | {f"mag_{band}": column for band, column in magnitudes}


def marked(rows, seed):
    catalog = relation(rows, seed)
    return table(replace(catalog, z=np.where(np.arange(rows) % 10 == 0, 9.9, catalog.z)))


@given(st.sampled_from([6, 9, 9.9, 9.99, 9.9999, 10]), st.integers(5, 5000), st.integers(1, 6))
def test_a_far_spike_is_a_marker(value, count, decimals):
    z = np.append(FIELD.round(decimals), np.full(count, value)).astype(np.float32)
    assert find_markers(z) == {value: count}


def test_several_markers_are_found():
    z = np.append(FIELD, np.repeat([6, 9.9, 9.9999], [50, 50, 200]))
    assert find_markers(z) == {6: 50, 9.9: 50, 9.9999: 200}


@given(st.sampled_from([0.001, 0.01, 0.1, 0.25, 0.5, 1]), st.floats(0.1, 3), st.integers(5, 5000))
def test_rounding_and_clusters_are_no_markers(step, cluster, members):
    z = np.append(FIELD, np.full(members, cluster))
    assert find_markers(np.round(z / step) * step) == {}


def test_a_far_cluster_with_a_spread_is_kept():
    cluster = np.random.default_rng(1).normal(5.7, 0.008, 300).round(2)
    assert find_markers(np.append(FIELD, cluster)) == {}


def test_every_way_of_reading_drops_the_same_rows():
    columns = marked(100, 1)
    expected = np.where(columns["z_spec"] == 9.9, np.nan, columns["z_spec"])
    weighted = columns | {"w": np.where(np.isnan(expected), -99, 1)}
    readings = [
        pzazz.read_catalog(columns).z,
        pzazz.read_catalog(weighted, weight="w").z,
        pzazz.read_catalog(replace(relation(100, 1), z=columns["z_spec"])).z,
        np.concatenate([chunk.z for chunk in open_catalog(columns).chunks(7)]),
    ]
    for z in readings:
        assert np.array_equal(z, expected, equal_nan=True)
    described = open_catalog(columns).describe()["redshifts"]
    assert described["usable"] == 90
    assert described["max"] == pytest.approx(np.nanmax(expected), abs=1e-4)


def test_a_marker_is_neither_learnt_nor_scored(tmp_path):
    target = marked(100, 2)
    run = pzazz.run(marked(200, 1), target, tmp_path, method="tpz", realizations=1, trees=5)
    assert run.model.grid.zmax < 3
    assert "180 spectra" in run.model.facts["Training set"]
    assert run.validation["target"]["n"] == 90
    assert len(pzazz.evaluate(tmp_path / "redshifts.fits", target)) == 90
    assert len(run.model.layout.spectra(run.model.layout.open(target))) == 90
