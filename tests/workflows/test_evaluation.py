"""What `evaluate` scores, what it leaves out and what it refuses."""

import json

import h5py
import numpy as np
import pytest
from helpers import pzazz_cli
from numpy.testing import assert_allclose
from scipy.stats import norm

import pzazz
from pzazz import InputError, Outcomes
from pzazz.io.other_codes import read_results
from pzazz.io.tables.dispatch import write_table

IDS = 101 + np.arange(100)
Z = norm.ppf((np.arange(100) + 0.5) / 100, 1, 0.1)
TRUTH = {"id": IDS, "z_spec": Z}
ESTIMATES = {"id": IDS, "z_phot": np.ones(100)}
LEVELS = np.linspace(0, 1, 21)


def qp_file(folder, form, **datasets):
    with h5py.File(folder / "pdfs.hdf5", "w") as file:
        file["meta/pdf_name"] = [form.encode()]
        for name, values in datasets.items():
            file[name.replace("_", "/")] = values
    return folder / "pdfs.hdf5"


def trained_on(count):
    """Exact for the first `count` sources, whose held-out values are 0.2 off; one has none."""
    seen = np.arange(100) < count
    out_of_fold = np.where(seen & (IDS > 101), Z + 0.2, np.nan)
    z_phot = np.where(seen, Z, Z + 0.1)
    interval = {"z_lo68": z_phot - 0.01, "z_hi68": z_phot + 0.01}
    return {"id": IDS, "z_phot": z_phot, "in_training": seen, "z_phot_oof": out_of_fold} | interval


@pytest.mark.parametrize("ending", ["csv", "fits"])
def test_a_training_set_is_scored_by_its_held_out_values(tmp_path, ending):
    estimates, truth = tmp_path / f"z.{ending}", tmp_path / "truth.csv"
    write_table(estimates, trained_on(100))
    write_table(truth, TRUTH)
    pdfs = qp_file(tmp_path, "hist", meta_bins=[[0, 1, 2]], data_pdfs=np.ones((100, 2)))
    result = pzazz_cli("evaluate", estimates, "--truth", truth, "--pdfs", pdfs, "--json")
    card = json.loads(result.stdout)
    assert (card["n"], card["rmse"]) == pytest.approx((99, 0.2), abs=1e-5)
    assert not {"nll", "coverage68"} & card.keys()
    assert "99 training sources are scored by their held-out" in result.stderr


def test_training_sources_among_more_unseen_ones_are_left_out(caplog):
    scores = pzazz.score(pzazz.evaluate(trained_on(30), TRUTH))
    assert (scores["n"], scores["rmse"], scores["coverage68"]) == pytest.approx((70, 0.1, 0))
    assert "left out 30 training sources" in caplog.text
    with pytest.raises(InputError, match="none has a held-out"):
        pzazz.evaluate(trained_on(1), {"id": IDS[:1], "z_spec": Z[:1]})


def test_a_combination_remembers_the_training_sources():
    first = trained_on(30)
    first["z_median"] = first["z_phot"]
    second = {"id": IDS, "value": Z, "uncertainty": np.full(100, 0.1)}
    assert len(pzazz.evaluate(pzazz.combine(first, second).pdfs, TRUTH)) == 70


def test_stars_are_not_scored():
    star = np.arange(100) < 40
    truth = TRUTH | {"Class": np.where(star, "STAR ", "QSO"), "type": np.where(star, 6, 3)}
    assert_allclose(pzazz.evaluate(ESTIMATES, truth).z_spec, Z[40:])
    assert_allclose(pzazz.evaluate(ESTIMATES, truth, stars="type==3").z_spec, Z[:40])
    code = {"id": IDS, "value": Z, "uncertainty": np.full(100, 0.1)}
    assert pzazz.combine(code, code, truth=truth).scores["Combined"]["n"] == 60


@pytest.mark.parametrize("ids", [np.full(100, 1.24e18), np.full(100, "1.24E+18"), IDS // 2])
def test_ids_that_repeat_are_not_paired_by_position(ids):
    estimates, truth = {"id": ids, "z_phot": Z}, {"id": ids, "z_spec": Z[::-1]}
    with pytest.raises(InputError, match="repeats, with different estimates"):
        pzazz.evaluate(estimates, truth)
    assert len(pzazz.evaluate(estimates, truth, join="position")) == 100
    assert len(pzazz.evaluate(ESTIMATES | {"id": ids}, truth)) == 100  # any pairing scores alike


def test_long_ids_are_matched_exactly_or_refused():
    ids = 2**62 + IDS
    estimates = {"id": ids, "z_phot": Z}
    found = pzazz.evaluate(estimates, {"id": ids[::-1].astype(np.uint64), "z_spec": Z[::-1]})
    assert_allclose(found.z_spec, Z)
    with pytest.raises(InputError, match="too long to be exact"):
        pzazz.evaluate(estimates, {"id": ids[:1].astype(float), "z_spec": Z[:1]})


@pytest.mark.parametrize("levels", [LEVELS, LEVELS[1:-1]])
def test_quantiles_with_open_ends_get_tails(tmp_path, levels):
    quantiles = np.tile(norm.ppf(levels, 1, 0.1), (100, 1))
    pdfs = qp_file(tmp_path, "quant", meta_quants=[levels], data_locs=quantiles)
    scores = pzazz.score(pzazz.evaluate(ESTIMATES, TRUTH, pdfs))
    assert scores["nll"] == pytest.approx(-norm.logpdf(Z, 1, 0.1).mean(), abs=0.02)
    combined = pzazz.combine(pdfs, pdfs, join="position").pdfs
    assert_allclose(combined.estimates["z_median"], 1, atol=0.002)


@pytest.mark.parametrize(
    ("form", "row"),
    [
        ("quant", [-9, -9, -9]),
        ("quant", [99, 99, 99]),
        ("quant", [2, 1, 0.5]),
        ("quant", [0.5, np.nan, 2]),
        ("interp", [2, -1, 2]),
        ("interp", [-99, -99, -99]),
        ("interp", [0, np.inf, 0]),
    ],
)
def test_an_invalid_pdf_is_refused_unless_its_source_has_no_estimate(tmp_path, form, row):
    rows = np.tile([0.5, 1, 2], (100, 1))
    rows[7] = row
    datasets = {"meta_xvals": [[0, 1, 2]], "data_yvals": rows}
    if form == "quant":
        datasets = {"meta_quants": [[0, 0.5, 1]], "data_locs": rows}
    pdfs = qp_file(tmp_path, form, **datasets)
    with pytest.raises(InputError, match="invalid PDF, the first in row 8"):
        pzazz.evaluate(ESTIMATES, TRUTH, pdfs)
    failed = ESTIMATES | {"z_phot": np.where(IDS == 108, -99, 1)}
    assert pzazz.evaluate(failed, TRUTH, pdfs).density[7] == pytest.approx(0.5)  # uniform to z = 2
    counts = pzazz.combine(pdfs, pdfs, join="position").pdfs.estimates["n_estimates"]
    assert np.flatnonzero(counts == 0).tolist() == [7]


def test_arrays_with_negative_probabilities_or_marked_intervals_get_no_credit():
    with pytest.raises(InputError, match="negative probabilities"):
        Outcomes.from_arrays([1], {"z_phot": [1]}, np.arange(3), np.array([[2.0, -1]]))
    estimates = {"z_phot": [1, 1], "z_lo68": [-99, 0], "z_hi68": [99, 2]}
    assert Outcomes.from_arrays([1, 1], estimates).inside68.tolist() == [False, True]


def test_a_mixture_keeps_what_lies_above_zero(tmp_path):
    means = np.array([[1, -2.0], [0.5, -1.2], [1, 25], [-99, -99], [-3, -2]])
    stds = np.array([[0.1, 0.1], [0.3, 0.9], [0.1, 1], [99, 99], [0.1, 0.1]])
    weights = np.array([[0.5, 0.5], [0.3, 0.7], [1, 1e-9], [0.5, 0.5], [0.5, 0.5]])
    path = qp_file(tmp_path, "mixmod", data_means=means, data_stds=stds, data_weights=weights)
    edges = np.linspace(0, 3, 301)
    mass = read_results(path).mass(np.arange(5), edges)
    cdf = (weights[..., None] * norm.cdf(edges, means[..., None], stds[..., None])).sum(1)
    expected = np.diff(cdf[:3]) / (cdf[:3, -1:] - cdf[:3, :1])
    assert_allclose(mass[:3], expected, atol=1e-5)
    assert not mass[3:].any()
