import runpy
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pzazz.core.errors import InputError
from pzazz.core.flags import Flag
from pzazz.core.grid import Grid
from pzazz.core.pdfs import PDFs
from pzazz.io.qp import qp_writer, read_qp
from pzazz.io.tables.base import to_batch

GRID = Grid.reaching(2.0)
IDS = ["7", "020086348", "7", "銀河 with a long name"]


@pytest.fixture
def pdfs():
    mass = np.exp(-0.5 * ((GRID.centers - np.array([[0.3], [0.9], [np.nan], [1.4]])) / 0.05) ** 2)
    made = PDFs.unflagged(GRID, mass / mass.sum(1, keepdims=True)).flagged(
        Flag.NO_PHOTOMETRY, np.isnan(mass[:, 0])
    )
    return replace(made, source={"id": np.array(IDS)})


@pytest.fixture
def path(tmp_path, pdfs):
    with qp_writer(tmp_path / "pdfs.hdf5", GRID) as writer:
        for rows in slice(0, 0), slice(0, 1), slice(1, 4):
            writer.write(pdfs[rows].density, to_batch(pdfs[rows].estimates))
    return tmp_path / "pdfs.hdf5"


def test_round_trip(path, pdfs):
    edges, mass, ids = read_qp(path)
    assert_array_equal(edges, GRID.edges)
    assert_allclose(mass, pdfs.mass, atol=1e-7)
    assert ids.tolist() == IDS


def test_no_sources(tmp_path, pdfs):
    with qp_writer(tmp_path / "none.hdf5", GRID) as writer:
        writer.write(pdfs[:0].density, to_batch(pdfs[:0].estimates))
    assert read_qp(tmp_path / "none.hdf5")[1].shape == (0, GRID.bins)


def test_qp_reads_our_file_and_we_read_its(path, pdfs, tmp_path):
    qp = pytest.importorskip("qp")
    ensemble = qp.read(str(path))
    assert_allclose(
        ensemble.cdf(0.9).ravel()[[0, 1, 3]], pdfs.cdf(np.full(4, 0.9))[[0, 1, 3]], atol=1e-5
    )
    assert np.isfinite(ensemble.pdf(GRID.centers)).all()
    assert list(ensemble.ancil["id"]) == IDS
    assert_allclose(ensemble.ancil["z_phot"], pdfs.estimates["z_phot"], rtol=1e-5)
    assert ensemble.ancil["flags"].tolist() == [0, 0, 1, 0]

    z = np.array([0.0, 1.0, 2.0])
    qp.interp.create_ensemble(z, np.array([[0, 0.5, 1], [1, 0.5, 0]])).write_to(
        str(tmp_path / "interp.hdf5")
    )
    edges, mass, ids = read_qp(tmp_path / "interp.hdf5")
    assert (edges.tolist(), mass.tolist(), ids) == (z.tolist(), [[0.25, 0.75], [0.75, 0.25]], None)


def test_the_reference_scorer_reads_our_file(path, pdfs, data):
    edges, mass = runpy.run_path(str(data.parent / "score.py"))["read_qp"](path)
    assert_array_equal(edges, GRID.edges)
    assert_allclose(mass[[0, 1, 3]], pdfs.mass[[0, 1, 3]], atol=1e-7)


def test_other_forms_are_refused(tmp_path):
    with h5py.File(tmp_path / "quantiles.hdf5", "w") as file:
        file["meta/quants"] = [[0.5]]
    with pytest.raises(InputError, match=r"quantiles\.hdf5.*'hist', 'interp' or 'quant'"):
        read_qp(tmp_path / "quantiles.hdf5")


def test_stored_quantiles_still_open():
    folder = Path(__file__).parents[1] / "fixtures" / "format1"
    (edges, mass, ids), (full_edges, full, full_ids) = (
        read_qp(folder / f"{n}.hdf5") for n in ("gpz-quant", "gpz")
    )
    assert_array_equal(ids, full_ids)
    assert_allclose(
        mass @ (edges[1:] + edges[:-1]) / 2,
        full @ (full_edges[1:] + full_edges[:-1]) / 2,
        atol=0.003,
    )
