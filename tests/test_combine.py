from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from pzazz.cli.combine import combine as command
from pzazz.combination import combine
from pzazz.core.errors import InputError
from pzazz.core.flags import Flag
from pzazz.io.other_codes import read_results
from pzazz.io.qp import read_qp
from pzazz.io.tables.dispatch import read_columns

EDGES = np.linspace(0, 4, 2001)
LEPHARE = Path(__file__).parent / "fixtures" / "simulated-lephare.out"


def table(z, sigma=0.05, id=None, **others):
    z = np.array(z, float)
    ids = 101 + np.arange(len(z)) if id is None else id
    return pd.DataFrame({"id": ids, "value": z, "uncertainty": sigma} | others)


def run(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False).output


def cdf(source, z, row=0):
    mass = read_results(source).mass(np.array([row]), EDGES)[0]
    return np.interp(z, EDGES[1:], mass.cumsum() / mass.sum())


@given(st.floats(1.5, 2), st.floats(0.03, 0.25), st.floats(0.03, 0.25))
def test_an_interval_holds_68_per_cent_about_its_peak(z, below, above):
    low, middle, high = cdf(
        {"z500": [z], "z160": [z - below], "z840": [z + above]}, [z - below, z, z + above]
    )
    assert_allclose([high - low, middle], [0.6827, below / (below + above)], atol=0.003)


def test_default_pooling_agrees_with_the_formula():
    result = combine(table([1.0, 0.5], 0.1), table([1.2, 2.0], 0.2))
    z, widths = result.pdfs.grid.centers, np.diff(result.pdfs.grid.edges)
    u = result.hierarchy.fallback / widths
    for found, (a, b) in zip(result.pdfs.mass, [(1.0, 1.2), (0.5, 2.0)], strict=True):
        fs = np.linspace(0.05, 0.15, 50)
        p = sum(
            np.sqrt(
                (f * u + (1 - f) * norm.pdf(z, a, 0.1)) * (f * u + (1 - f) * norm.pdf(z, b, 0.2))
            )
            for f in fs
        )
        assert_allclose(found.cumsum(), (p * widths).cumsum() / (p @ widths), atol=0.003)


def test_rows_are_joined_by_id_and_failures_are_missing():
    first = table([0.5, -99, 1.5, np.nan], id=2**62 + np.arange(4))
    second = table([3, 1.0, 0.5], id=[str(2**62 + k) for k in (9, 1, 0)])
    found = combine(first, second).pdfs.estimates
    assert_array_equal(found["id"], first.id)
    assert_allclose(found["z_phot"], [0.5, 1, 1.5, np.nan], atol=0.02)
    assert_array_equal(found["n_estimates"], [2, 1, 1, 0])
    assert_array_equal(found["flags"], [0, 0, 0, Flag.NO_PHOTOMETRY])
    assert (
        found["z_hi68"][1] - found["z_lo68"][1] < 0.125
    )  # a lone estimate is not flattened by beta


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (table([1, 1, 1], id=[101, 7, 7]), "7 repeats"),
        (table([1, 1], id=[7, 8]), "no id in common"),
        (table([1, 1], id=[0, 1]), "mere row numbers"),
        (table([1, 1], id=["101", ""]), "ids are empty"),
        (table([1, 1], id=[101.0, 2.0**60]), "too long to be exact"),
        (table([1, 1]).drop(columns="id"), "no ids"),
        (table([1, 1]).drop(columns="value"), "FILE:Z,LO,HI"),
        ({"id": [101], "z500": [1.0], "z160": [0.1], "z840": [0.1]}, "not distances"),
    ],
)
def test_doubtful_inputs_are_refused(second, message):
    with pytest.raises(InputError, match=message):
        combine(table([1, 1]), second)


def test_rows_without_ids_join_by_position_on_request():
    found = combine(table([1, 2]), table([1, 2]).drop(columns="id"), join="position").pdfs.estimates
    assert_allclose(found["z_phot"], [1, 2], atol=0.02)


def test_tuning_mends_an_overconfident_input_and_beats_both():
    rng = np.random.default_rng(0)
    z = rng.uniform(0.5, 1.5, 400)
    sure, fair = (table(z + rng.normal(0, 0.06, 400), sigma) for sigma in (0.04, 0.06))
    truth = pd.DataFrame({"id": sure.id, "z_spec": z}).sample(frac=1, random_state=0)
    result = combine(sure.assign(in_training=np.arange(400) < 40), fair, truth=truth)
    *inputs, combined = result.scores.values()
    assert result.hierarchy.powers[0] < 0.7 < result.hierarchy.powers[1]
    assert combined["n"] == 360
    assert combined["nll"] < min(scores["nll"] for scores in inputs) - 0.2
    with pytest.raises(InputError, match="10 held-out sources"):
        combine(sure, fair, truth=truth[:10])


@pytest.mark.parametrize(("paper", "handed"), [(False, [0, 1, 1, 1, 0]), (True, [0, 1, 0, 1, 0])])
def test_switch(paper, handed):
    z = np.array([0.5, 0.5, 0.5, np.nan, 0.5])
    learnt = {"id": 101 + np.arange(5), "z_median": z, "z_lo68": z - 0.05, "z_hi68": z + 0.05}
    learnt |= {"flags": [0, 0, 2, 1, 2], "extrapolative": [False, True, False, False, True]}
    found = combine(
        learnt, table([2, 2, 2, 2, -99]), rule="switch", paper_rule=paper
    ).pdfs.estimates
    assert_array_equal(found["from_templates"], handed)
    assert_allclose(found["z_median"], np.where(handed, 2, 0.5), atol=1e-3)
    assert_array_equal(found["flags"], [0, 0, 2, 0, 2])


def test_switch_reads_gpz_plus_plus_and_not_other_codes_flags(tmp_path):
    header = "# GPz version: 1.0\n#\n# id value uncertainty var.density var.tr.noise var.in.noise\n"
    (tmp_path / "gpz.cat").write_text(
        header + "101 0.5 0.1 0.0009 0.005 0.005\n102 -0.1 0.1 0.0011 0.005 0.005\n"
    )
    found = combine(tmp_path / "gpz.cat", table([2, 2]), rule="switch").pdfs.estimates
    assert_array_equal(found["from_templates"], [False, True])
    with pytest.raises(InputError, match="where it extrapolates"):
        combine(table([1, 1], flags=2), table([2, 2]), rule="switch")


LEVELS = np.linspace(0.001, 0.999, 200)
QP = {
    "hist": {"meta/bins": [EDGES], "data/pdfs": [np.diff(norm.cdf(EDGES, 1, 0.1))]},
    "interp": {"meta/xvals": [EDGES], "data/yvals": [norm.pdf(EDGES, 1, 0.1)]},
    "norm": {"data/loc": [[1.0]], "data/scale": [[0.1]]},
    "mixmod": {"data/means": [[1.0, 3]], "data/stds": [[0.1, 0]], "data/weights": [[1.0, 0]]},
    "quant": {"meta/quants": [LEVELS], "data/locs": [norm.ppf(LEVELS, 1, 0.1)]},
}


@pytest.mark.parametrize("form", QP)
def test_qp_forms(form, tmp_path):
    with h5py.File(path := tmp_path / "p.hdf5", "w") as file:
        file.update(
            QP[form]
            | {"meta/pdf_name": np.array([form], "S"), "ancil/id": [7], "ancil/zmode": [[1.0]]}
        )
    assert_allclose(cdf(path, [0.9, 1, 1.2]), norm.cdf([-1, 0, 2]), atol=0.003)
    assert_array_equal(read_results(path).id, [7])


@pytest.mark.parametrize("words", ["", " 150.1 2.2 a"])
def test_lephare_output(words, tmp_path):
    """The file is what lephare 1.1.3 wrote for simulated photometry. Its last source had none."""
    ids, z, low, high = np.loadtxt(LEPHARE, usecols=(0, 4, 5, 6), unpack=True)
    lines = [line if line[0] == "#" else line + words for line in LEPHARE.read_text().splitlines()]
    (tmp_path / "zphot.out").write_text("\r\n".join(lines), encoding="utf-8-sig")
    found = read_results(tmp_path / "zphot.out")
    assert_array_equal(found.id, ids)
    assert_allclose(found.columns["z_phot"], [*z[:-1], np.nan])
    assert_allclose(np.diff(cdf(LEPHARE, [low[0], high[0]])), 0.683, atol=0.01)


def test_eazy_output(tmp_path):
    columns = {
        "id": [5, 6],
        "z_phot": [1.0, -1],
        "z500": [1.0, 2],
        "z160": [0.9, 0.6],
        "z840": [1.1, 3.4],
    }
    Table(columns).write(tmp_path / "p.zout.fits")
    parts = {"ZGRID": EDGES, "CHI2": np.array([500 + ((EDGES - 1) / 0.1) ** 2, 0 * EDGES])}
    hdus = [fits.ImageHDU(data, name=name) for name, data in parts.items()]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / "p.data.fits")
    assert_allclose(cdf(tmp_path / "p.data.fits", [0.9, 1.2]), norm.cdf([-1, 2]), atol=0.003)
    assert_array_equal(combine(*sorted(tmp_path.iterdir())).pdfs.estimates["n_estimates"], [2, 0])


def test_command_reads_named_columns_and_its_own_outputs(tmp_path):
    z = np.linspace(0.3, 1.5, 60)
    frame = pd.DataFrame(
        {"name": [f"s{k}" for k in range(60)], "Z": z, "lo": z - 0.05, "hi": z + 0.1, "s": 0.1}
    )
    frame.assign(z_spec=z + 0.03).to_csv(path := tmp_path / "a:b.csv", index=False)
    estimates, pdfs = tmp_path / "out" / "redshifts.fits", tmp_path / "out" / "pdfs.hdf5"
    inputs = (f"{path}:Z,lo,hi", f"{path}:z,s", "--id", "name")
    assert "NMAD" in run(*inputs, "-o", estimates, "--pdfs", pdfs, "--truth", path)
    written = read_columns(estimates)
    assert_array_equal(read_qp(pdfs)[2], frame.name)
    assert_allclose(written["z_phot"], z, atol=0.04)
    for source in (tmp_path / "out", pdfs, f"{estimates}:{pdfs}"):
        again = combine(source, estimates, rule="switch").pdfs.estimates
        assert_allclose(again["z_hi68"], written["z_hi68"], atol=1e-4)
    for arguments in ((*inputs, "-o", path), (tmp_path / "out", pdfs, "-o", estimates)):
        with pytest.raises(InputError, match="would overwrite the input"):
            run(*arguments)
