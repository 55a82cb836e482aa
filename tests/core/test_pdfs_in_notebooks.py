"""Reading, selecting, sampling and drawing PDFs."""

import numpy as np
import pytest
from helpers import relation
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest

import pzazz
from pzazz import Grid, InputError, PDFs

GRID = Grid.reaching(3, 0.02)


def random_pdfs(seed, n=4):
    return PDFs.unflagged(GRID, np.random.default_rng(seed).dirichlet(np.ones(GRID.bins) / 3, n))


@given(st.integers(0, 1000), st.floats(0, 4), st.floats(0, 4))
def test_a_ranges_probability_is_a_difference_of_cdfs(seed, first, second):
    pdfs, (low, high) = random_pdfs(seed), sorted([first, second])
    assert_allclose(pdfs.probability(low, high), pdfs.cdf(high) - pdfs.cdf(low), atol=1e-5)
    assert_allclose(pdfs.probability(low) + pdfs.probability(high=low), 1, atol=1e-5)


@given(st.integers(0, 1000), st.lists(st.floats(0, 1), min_size=1, max_size=4))
def test_quantiles_in_any_order_invert_the_cdf(seed, levels):
    pdfs = random_pdfs(seed)
    for level, z in zip(levels, pdfs.quantiles(levels).T, strict=True):
        assert_allclose(pdfs.cdf(z), level, atol=1e-4)


def test_draws_follow_each_pdf_and_repeat():
    pdfs = random_pdfs(0)
    z = pdfs.sample(2000, seed=1)
    assert min(kstest(z[row], pdfs[row].cdf).pvalue for row in range(4)) > 0.01
    assert_array_equal(z, pdfs.sample(2000, seed=1))


def test_bad_ranges_and_ids_are_refused():
    with pytest.raises(InputError, match="ends before"):
        random_pdfs(0).probability(2, 1)
    with pytest.raises(InputError, match="from 0 to 1"):
        random_pdfs(0).quantiles(50)
    with pytest.raises(InputError, match="no source has the id 7"):
        random_pdfs(0).select([1, 7])


@pytest.mark.parametrize(("sources", "curves"), [(3, 3), (11, 1)])
def test_a_plot_has_each_pdf_or_their_mean(sources, curves):
    pdfs = random_pdfs(0, sources)
    ax = pdfs.plot(Figure().subplots())
    assert len(ax.patches) == curves
    drawn = np.mean([patch.get_data().values for patch in ax.patches], 0)
    assert_allclose(drawn, pdfs.density.mean(0), rtol=1e-5)


@pytest.mark.parametrize("form", ["hist", "quant"])
def test_written_pdfs_are_read_back(form, tmp_path):
    model = pzazz.fit(relation(100), method="gpz", basis=5)
    target = relation(6, 1, id=np.array(list("abcdef")))
    target = target.hiding(np.outer(np.arange(6) == 5, np.ones(4)) > 0)
    pzazz.predict(model, target, tmp_path / "z.csv", tmp_path / "pdfs.hdf5", pdf_form=form)
    read, made = pzazz.read_pdfs(tmp_path / "pdfs.hdf5"), model.predict(target)
    for name in "id", "z_phot", "flags":
        assert_array_equal(read.estimates[name], made.estimates[name])
    assert_allclose(read.probability(0.9), made.probability(0.9), atol=0.01)
    assert read.select(["c", "a"]).estimates["id"].tolist() == ["c", "a"]
    assert np.isnan(read.sample()[5])
    assert_allclose(read.estimates["z_lo68"], made.estimates["z_lo68"], atol=0.003)
    pzazz.predict(
        model, target, tmp_path / "z", tmp_path / "parts", pdf_form=form, partition_rows=4
    )
    parts = pzazz.read_pdfs(tmp_path / "parts")
    assert_allclose(parts.probability(0.9), made.probability(0.9), atol=0.01)
    assert_array_equal(parts.flags, made.flags)
    with pytest.raises(InputError, match="no qp file"):
        pzazz.read_pdfs(tmp_path / "z.csv")
    if form == "hist":
        assert_allclose(read.mass, made.mass, atol=1e-6)
