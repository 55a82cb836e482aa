import json
import runpy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from pzazz.core.catalog import Catalog
from pzazz.core.errors import InputError
from pzazz.core.grid import Grid
from pzazz.core.pdfs import PDFs
from pzazz.metrics import METRICS, Outcomes, bootstrap, score, score_by, scorecard, tomography

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
seeds = st.integers(0, 2**32 - 1)


def ragged(seed, n):
    """Spiky PDFs on uneven bins, redshifts off both ends and on edges, and missing estimates."""
    rng = np.random.default_rng(seed)
    edges = 0.3 + np.cumsum(rng.uniform(0.02, 0.3, 13))
    mass = rng.dirichlet(np.full(12, 0.3), n) * rng.uniform(0.5, 2, (n, 1))
    z = np.where(rng.random(n) < 0.1, rng.choice(edges, n), rng.uniform(0.1, edges[-1] + 0.3, n))
    z_phot = z + (1 + z) * rng.normal(0, 0.1, n)
    lost = rng.random(n) < 0.1
    z_phot[lost], mass[lost] = np.nan, np.nan
    return (
        z,
        {"z_phot": z_phot, "z_std": np.where(lost, np.nan, rng.random(n))},
        edges,
        mass,
        rng.normal(22, 1, n),
    )


def calibrated(n, seed=0):
    """Gaussian PDFs, and a catalogue whose redshifts are drawn from them."""
    rng, grid = np.random.default_rng(seed), Grid.reaching(3.5)
    mean, width = rng.uniform(0.8, 2, n), rng.uniform(0.03, 0.15, n)
    mass = np.diff(stats.norm.cdf(grid.edges, mean[:, None], width[:, None]))
    magnitudes = rng.normal([24, 23, 22], 0.5, (n, 3))
    return PDFs.unflagged(grid, mass), Catalog.from_magnitudes(
        "gri", magnitudes, z=rng.normal(mean, width)
    )


@pytest.mark.parametrize("n", [5, 64, 1203])
def test_scores_agree_with_the_independent_scorer(data, n):
    reference = runpy.run_path(str(data.parent / "score.py"))["score"]
    z, estimates, edges, mass, _ = ragged(n, n)
    pdfs, truth = calibrated(n)
    for outcomes, expected in [
        (
            Outcomes.from_arrays(z, estimates, edges, mass),
            reference(z, estimates["z_phot"], edges, mass),
        ),
        (
            Outcomes.of(pdfs, truth),
            reference(truth.z, pdfs.estimates["z_phot"], pdfs.grid.edges, pdfs.mass),
        ),
    ]:
        assert {name: score(outcomes)[name] for name in expected} == approx(expected, abs=1e-9)


def test_point_metrics_by_hand():
    outcomes = Outcomes.from_arrays(
        np.ones(5), {"z_phot": np.array([1.02, 0.96, 1.2, 1.8, np.nan])}
    )
    rmse = np.sqrt((0.02**2 + 0.04**2 + 0.2**2 + 0.8**2) / 4)
    expected = {
        "n": 5,
        "nmad": 0.14826,
        "outliers": 40,
        "rmse": rmse,
        "bias": 0.49 / 4,
        "fr15": 60,
        "fr05": 40,
    }
    assert score(outcomes) == approx(expected)


@given(seeds)
def test_pdf_metrics_equal_numerical_integrals(seed):
    z, estimates, edges, mass, _ = ragged(seed, 6)
    found = Outcomes.from_arrays(z, estimates, edges, mass)
    for i, row in enumerate(mass):
        pdf = stats.rv_histogram(
            (np.diff(edges) if np.isnan(row[0]) else row, edges), density=False
        )
        below, above = np.linspace(0, z[i], 4000), np.linspace(z[i], 5, 4000)
        crps = np.trapezoid(pdf.cdf(below) ** 2, below) + np.trapezoid(
            (1 - pdf.cdf(above)) ** 2, above
        )
        assert found.crps[i] == approx(crps, abs=1e-4)
        assert (found.pit[i], found.z_mean[i]) == approx((pdf.cdf(z[i]), pdf.mean()))
        assert found.sharpness[i] == approx(
            pdf.pdf((edges[1:] + edges[:-1]) / 2) ** 2 @ np.diff(edges)
        )
        assert z[i] in edges or found.density[i] == approx(pdf.pdf(z[i]))
    assert score(found)["pit_ks"] == approx(stats.kstest(found.pit, "uniform").statistic)


def test_calibrated_pdfs_cover_what_they_claim_with_or_without_the_pdfs():
    pdfs, truth = calibrated(4000)
    scores, from_columns = (
        score(Outcomes.of(pdfs, truth)),
        score(Outcomes.from_arrays(truth.z, pdfs.estimates)),
    )
    assert list(scores) == list(METRICS)
    assert (scores["coverage68"], scores["coverage95"]) == approx((68, 95), abs=2)
    assert scores["pit_ks"] < 0.03 and scores["tails"] < 0.5 and scores["tomo"] < 0.003
    assert set(scores) - set(from_columns) == {"nll", "cde", "crps", "pit_ks", "tails"}
    assert from_columns == approx({name: scores[name] for name in from_columns}, abs=1e-5)


@given(seeds, st.integers(1, 40))
def test_a_weight_counts_as_that_many_rows(seed, n):
    outcomes = Outcomes.from_arrays(*ragged(seed, n))
    copies = np.random.default_rng(seed).integers(0, 4, n)
    weighted, repeated = (
        score(replace(outcomes, weight=0.1 * copies)),
        score(outcomes[np.repeat(np.arange(n), copies)]),
    )
    assert weighted.pop("n") == np.count_nonzero(copies)
    del weighted["tomo"]  # a bin's edge can part the copies of a row
    assert weighted == approx({name: repeated[name] for name in weighted}, nan_ok=True)
    assert score(replace(outcomes, weight=np.full(n, 0.3))) == approx(score(outcomes), nan_ok=True)


def test_tomographic_bins_hold_equal_weight():
    z = np.arange(1.0, 7)
    outcomes = Outcomes.from_arrays(z, {"z_phot": z, "z_mean": z + 0.5}, weight=[1, 3, 1, 1, 1, 1])
    first, second = tomography(outcomes, bins=2)
    assert first == approx(
        {"low": 1, "high": 2, "n": 2, "mean_z_spec": 1.75, "stacked_mean": 2.25, "bias": 0.5 / 2.75}
    )
    assert (second["low"], second["high"], second["bias"]) == approx((3, 6, 0.5 / 5.5))


def test_only_true_redshifts_are_scored_and_catalogue_weights_are_ignored():
    pdfs, truth = calibrated(8)
    truth = replace(truth, z=np.append([0, -99, np.nan, 99], truth.z[4:]), weight=np.arange(8.0))
    outcomes = Outcomes.of(pdfs, truth)
    assert outcomes.weight is None and outcomes.band == "r"
    assert outcomes.magnitude == approx(truth.magnitude[4:, 1])
    assert outcomes.pit == approx(pdfs[4:].cdf(truth.z[4:]), abs=1e-6)
    chosen = Outcomes.of(pdfs, truth, band="i", weight=truth.weight)
    assert chosen.magnitude == approx(truth.magnitude[4:, 2]) and list(chosen.weight) == [
        4,
        5,
        6,
        7,
    ]


def test_markers_and_masked_cells_are_no_estimates():
    z_phot = np.ma.array([1.1, -99, 99, -1, np.inf, 1.0], mask=[0, 0, 0, 0, 0, 1])
    scores = score(Outcomes.from_arrays(np.ones(6), {"z_phot": z_phot}))
    assert (scores["outliers"], scores["rmse"]) == approx((500 / 6, 0.1))
    assert z_phot[1] == -99


def test_chunks_score_as_the_whole():
    pdfs, truth = calibrated(50)
    parts = [
        Outcomes.of(pdfs[rows], truth[rows], band="r")
        for rows in (slice(0), slice(1), slice(1, None))
    ]
    assert score(Outcomes.concatenate(parts)) == approx(score(Outcomes.of(pdfs, truth)), abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"estimates": {"zphot": np.ones(2)}}, "z_phot"),
        ({"estimates": {"z_phot": np.ones(3)}}, "3 rows for 2"),
        ({"edges": np.arange(3), "mass": np.ones((5, 2))}, "5 rows for 2"),
        ({"edges": np.arange(2), "mass": np.ones((2, 2))}, "3 rising edges"),
        ({"weight": [1, -1]}, "negative"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Outcomes.from_arrays(np.ones(2), **{"estimates": {"z_phot": np.ones(2)}} | arguments)


@pytest.mark.parametrize("n", [500, 50_000])
def test_bootstrap_errors_are_those_of_theory(n):
    rng = np.random.default_rng(1)
    outcomes = Outcomes(np.ones(n), 1 + 2 * rng.normal(0, 0.1, n))
    intervals, scores = bootstrap(outcomes, rng), score(outcomes)
    p = 2 * stats.norm.cdf(-1.5)
    for name, error in {
        "bias": 0.1,
        "rmse": 0.2 / np.sqrt(2),
        "outliers": 100 * np.sqrt(p * (1 - p)),
    }.items():
        low, high = intervals[name]
        assert low < scores[name] < high
        assert (high - low) / 2 == approx(error / np.sqrt(n), rel=0.2)


@given(seeds, st.integers(1, 80), st.sampled_from(["z_spec", "z_phot", "magnitude"]))
def test_bins_score_the_rows_between_their_limits(seed, n, by):
    outcomes = Outcomes.from_arrays(*ragged(seed, n))
    values, table = getattr(outcomes, by), score_by(outcomes, by, 4)
    assert sum(row["n"] for row in table) == np.isfinite(values).sum()
    for row in table:
        expected = score(outcomes[(values >= row["low"]) & (values <= row["high"])])
        assert {name: row[name] for name in expected} == approx(expected, nan_ok=True)


def test_given_edges_leave_out_what_lies_beyond():
    z = np.array([0.1, 0.5, 0.7, 1.0, 2.0, 2.5])
    table = score_by(Outcomes(z, z), "z_spec", [0.5, 1, 2])
    assert [(row["low"], row["high"], row["n"]) for row in table] == [(0.5, 1, 2), (1, 2, 2)]


def test_uncertainty_goes_by_percentile_with_missing_estimates_last():
    outcomes = Outcomes(
        np.ones(4), np.array([np.nan, 1.2, 1.1, 1.0]), uncertainty=np.array([np.nan, 30, 2, 1])
    )
    apart, running = (
        score_by(outcomes, "uncertainty", 2),
        score_by(outcomes, "uncertainty", 2, cumulative=True),
    )
    assert [(row["low"], row["high"], row["outliers"]) for row in apart] == [
        (0, 50, 0),
        (50, 100, 50),
    ]
    assert [(row["low"], row["high"], row["outliers"]) for row in running] == [
        (0, 50, 0),
        (0, 100, 25),
    ]


@pytest.mark.parametrize(
    ("n", "lost"), [(0, False), (1, False), (3, False), (3, True), (40, False)]
)
def test_scorecard_is_strict_json_for_any_number_of_rows(n, lost):
    pdfs, truth = calibrated(n)
    card = scorecard(Outcomes.of(replace(pdfs, mass=pdfs.mass * np.nan) if lost else pdfs, truth))
    assert json.loads(json.dumps(card, allow_nan=False)) == card
    assert list(card) == [
        *METRICS,
        "intervals",
        "by_redshift",
        "by_z_phot",
        "by_magnitude",
        "by_uncertainty",
        "tomography",
    ]
    assert (
        card["n"]
        == n
        == sum(row["n"] for row in card["by_redshift"])
        == sum(row["n"] for row in card["tomography"])
    )
    assert (card["nmad"] is None) == (lost or n == 0)
    assert (card["intervals"]["outliers"] == [None, None]) == (n < 2)
