import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

from pzazz import Grid, InputError, Outcomes, PDFs
from pzazz.core.binning import binned
from pzazz.core.grid import rebin
from pzazz.core.summaries import half_width, probability_between, quantiles_at

GRID = Grid.reaching(4.0)
components = st.lists(
    st.tuples(st.floats(0.0, 3.5), st.floats(1e-4, 1.0), st.floats(0.05, 1.0)),
    min_size=1,
    max_size=4,
)


def mixture(parts, grid=GRID):
    return PDFs.unflagged(grid, binned(grid.edges, *np.array(parts).T[:, None]))


@given(components)
def test_binning_equals_differences_of_the_cdf(parts):
    mass = sum(weight * np.diff(norm(mean, sigma).cdf(GRID.edges)) for mean, sigma, weight in parts)
    assert_allclose(mixture(parts).mass[0], mass / mass.sum(), atol=3e-6)


def test_a_gaussian_off_the_grid_goes_to_the_nearer_end():
    mass = binned(GRID.edges, np.array([-3.0, 30.0]), np.array([0.01, 0.01]))
    assert mass[0, 0] == mass[1, -1] == 1


@given(components)
def test_summaries_equal_those_of_a_finely_sampled_pdf(parts):
    pdfs = mixture(parts)
    found = {name: column[0] for name, column in pdfs.estimates.items()}
    z = (GRID.edges[:-1, None] + np.diff(GRID.edges)[:, None] * (np.arange(40) + 0.5) / 40).ravel()
    p = np.repeat(pdfs.mass[0].astype(float) / 40, 40)
    assert found["z_mean"] == pytest.approx(p @ z, abs=1e-5)
    assert found["z_std"] == pytest.approx(np.sqrt(p @ (z - p @ z) ** 2), rel=1e-3)
    assert found["z_mode"] == GRID.centers[np.argmax(pdfs.mass[0] / np.diff(GRID.edges))]
    for name, level in {
        "z_lo95": 0.025,
        "z_lo68": 0.16,
        "z_median": 0.5,
        "z_hi68": 0.84,
        "z_hi95": 0.975,
    }.items():
        assert p[z < found[name]].sum() == pytest.approx(level, abs=0.013)
    assert found["z_conf"] == pytest.approx(
        p[np.abs(z - found["z_phot"]) < 0.06 * (1 + found["z_phot"])].sum(), abs=2e-3
    )

    def smoothed(at):
        return (
            np.exp(-0.5 * ((np.c_[at] - GRID.centers) / (0.06 * (1 + GRID.centers))) ** 2)
            @ pdfs.mass[0]
        )

    assert smoothed([found["z_phot"]])[0] > 0.99 * smoothed(np.linspace(0, 4, 2000)).max()


def test_a_second_peak_is_reported():
    found = mixture([(0.4, 0.03, 0.85), (1.6, 0.05, 0.15)]).table()[0]
    assert found["z_phot"] == pytest.approx(0.4, abs=0.002)
    assert found["z_peak2"] == pytest.approx(1.6, abs=0.005)
    assert found["p_peak2"] == pytest.approx(0.15, abs=0.002)
    single = mixture([(0.4, 0.2, 1)]).table()[0]
    assert np.isnan(single["z_peak2"])
    assert single["p_peak2"] == 0


def test_estimates_do_not_depend_on_the_grid():
    coarse, fine = (
        mixture([(0.73, 0.04, 1)], Grid.reaching(*grid)).estimates
        for grid in ((3, 0.005), (1.5, 0.001))
    )
    for name in ("z_phot", "z_mean", "z_lo68", "z_hi95", "z_conf"):
        assert coarse[name] == pytest.approx(fine[name], abs=1e-3)


@given(components, st.floats(0.5, 6), st.floats(0.002, 0.05))
def test_rebinning_conserves_probability(parts, zmax, step):
    pdfs, grid = mixture(parts), Grid.reaching(zmax, step)
    mass = rebin(pdfs.mass, GRID.edges, grid.edges)
    assert mass.sum() == pytest.approx(1, abs=1e-5)
    assert mass[0, : grid.bins // 2].sum() == pytest.approx(
        pdfs.cdf(grid.edges[[grid.bins // 2]])[0], abs=1e-5
    )


THREE = PDFs.unflagged(GRID, binned(GRID.edges, np.array([0.5, 1.0, 1.5]), np.full(3, 0.2)))


@pytest.mark.parametrize("method", ["cdf", "confidence", "density_at"])
@given(z=st.floats(-1, 6))
def test_one_redshift_serves_every_source(method, z):
    expected = getattr(THREE, method)(np.full(3, z))
    for given_z in z, [z], np.array([z]), [z, z, z]:
        assert np.array_equal(getattr(THREE, method)(given_z), expected)
    with pytest.raises(InputError, match="each of 3 sources"):
        getattr(THREE, method)([z, z])


def test_a_lone_source_takes_many_redshifts_and_a_gap_gives_nan():
    assert_allclose(THREE[1].cdf([0.8, 1, 1.4]), norm.cdf([-1, 0, 2]), atol=1e-3)
    assert_allclose(THREE.cdf(1), norm.cdf([2.5, 0, -2.5]), atol=1e-3)
    assert THREE[:0].cdf(1).shape == (0,)
    gaps = np.ma.array([np.nan, 1, 1], mask=[False, False, True])
    for method in THREE.cdf, THREE.confidence, THREE.density_at:
        assert np.isnan(method(gaps)).tolist() == [True, False, True]


@pytest.mark.parametrize(
    "call",
    [
        lambda: PDFs.unflagged(GRID, THREE.mass[:, :-1]),
        lambda: PDFs(GRID, THREE.mass, THREE.flags[:2]),
        lambda: THREE.with_diagnostics(z_phot=np.ones(2)),
        lambda: PDFs.concatenate([THREE, PDFs.unflagged(Grid(0.1, GRID.bins), THREE.mass)]),
        lambda: probability_between(THREE.mass[:, :-1], GRID.edges, 0, 9),
        lambda: half_width(THREE.mass, GRID.edges, [1, 1], 0.68),
        lambda: quantiles_at(THREE.mass[:, :-1], GRID.edges, np.array([0.5])),
        lambda: binned(GRID.edges[:1], np.ones(3), np.ones(3)),
        lambda: Grid.reaching(np.nan),
        lambda: Outcomes(np.ones(3), np.ones(1)),
        lambda: Outcomes(np.ones(3), np.ones(3)).median(np.arange(9.0)),
    ],
)
def test_shapes_that_disagree_are_refused(call):
    with pytest.raises(InputError):
        call()
