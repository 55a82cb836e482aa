import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import qp
from astropy.table import Table
from helpers import pzazz_cli, relation
from numpy.testing import assert_allclose, assert_array_equal

import pzazz
from pzazz import pipeline
from pzazz.io.tables import read_columns

GPZ = ("--method", "gpz")


def frame(catalog, **others):
    columns = {"id": catalog.id + 2**62, "z_spec": catalog.z}
    for band, magnitude in zip(catalog.bands, catalog.magnitude.T, strict=True):
        columns |= {f"mag_{band}": magnitude, f"magerr_{band}": np.full(len(catalog), 0.02)}
    return pd.DataFrame(columns | others)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    frame(relation(500, 1, gaps=0.1)).to_parquet(folder / "train.parquet")
    frame(relation(200, 2, gaps=0.1), ra=1.5, dec=2.5, note="x").to_parquet(folder / "target.parquet")
    pzazz_cli("run", folder / "train.parquet", folder / "target.parquet", "-o", folder / "out", *GPZ)
    return folder


def test_help_imports_nothing_heavy():
    code = "import sys; from pzazz.cli.commands import cli; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_run_writes_everything_and_scores_the_target(files):
    assert {path.name for path in (files / "out").iterdir()} == set(pipeline.OUTPUTS)
    table, validation = (
        Table.read(files / "out/redshifts.fits"),
        json.loads((files / "out/validation.json").read_text()),
    )
    assert table.colnames[:15] == [
        *("id", "z_phot", "z_mode", "z_mean", "z_median", "z_std", "z_lo68", "z_hi68", "z_lo95", "z_hi95"),
        *("z_conf", "z_peak2", "p_peak2", "n_bands", "flags"),
    ]
    assert table.colnames[-2:] == ["ra", "dec"]
    assert_array_equal(table["id"], np.arange(200) + 2**62)
    assert (validation["n"], validation["target"]["n"]) == (500, 200)
    assert 0.02 < validation["nmad"] < 0.035
    medians = qp.read(str(files / "out/pdfs.hdf5")).ppf(0.5).ravel()
    assert_allclose(medians, table["z_median"], atol=0.005)


def test_validation_is_on_rows_that_the_fit_never_saw(tmp_path):
    noise = relation(150, 1)
    noise = replace(noise, z=np.random.default_rng(0).uniform(0.5, 1.5, 150))[np.arange(600) % 150]
    result = pzazz.run(noise, noise, tmp_path, method="gpz", basis=150, iterations=30)
    assert result.validation["rmse"] > 0.27  # nothing can be learnt, only memorised
    assert "target" not in result.validation


@pytest.mark.parametrize("ending", ["parquet", "fits", "csv", "ecsv", "hdf5", "vot"])
def test_fit_predict_and_evaluate_repeat_run(files, tmp_path, ending):
    estimates, pdfs = tmp_path / f"z.{ending}", tmp_path / "pdfs.h5"
    pzazz_cli("fit", files / "train.parquet", "-o", tmp_path / "m", "--target", files / "target.parquet", *GPZ)
    assert (tmp_path / "m").read_bytes() == (files / "out/model.pzazz").read_bytes()
    pzazz_cli("predict", tmp_path / "m", files / "target.parquet", "-o", estimates, "--pdfs", pdfs, "--keep", "note")
    assert set(read_columns(estimates)["note"]) == {"x"}
    printed = pzazz_cli("evaluate", estimates, "--truth", files / "target.parquet", "--pdfs", pdfs, "--json").stdout
    expected = json.loads((files / "out/validation.json").read_text())["target"]
    for name in ("n", "nmad", "nll", "pit_ks", "tomo"):
        assert json.loads(printed)[name] == pytest.approx(expected[name], abs=1e-5)


def test_evaluate_joins_by_id(files, tmp_path):
    truth = pd.read_parquet(files / "target.parquet")[["id", "z_spec"]]
    truth[::-2].to_csv(tmp_path / "truth.csv", index=False)
    arguments = ("evaluate", files / "out/redshifts.fits", "--truth", tmp_path / "truth.csv")
    card = json.loads(pzazz_cli(*arguments, "--json", "--report", tmp_path / "scores.html").stdout)
    assert card["n"] == 100
    assert card["nmad"] < 0.04
    assert "NMAD" in (tmp_path / "scores.html").read_text(encoding="utf-8")
    pd.concat([truth, truth[:1]]).to_csv(tmp_path / "truth.csv", index=False)
    assert "repeats" in pzazz_cli(*arguments, status=2).stderr


def test_tables_of_any_kind_and_column_order_give_one_answer(files):
    model, target = pzazz.load(files / "out/model.pzazz"), pd.read_parquet(files / "target.parquet")
    expected = model.predict(files / "target.parquet").mass
    for table in (target[target.columns[::-1]], Table.from_pandas(target), pa.Table.from_pandas(target)):
        assert_array_equal(model.predict(table).mass, expected)


def test_a_model_remembers_its_reading_and_a_config_file_gives_it(tmp_path):
    table = frame(relation(300, 1), size=np.linspace(0, 1, 300)).rename(columns=lambda name: name.replace("mag", "M"))
    table.rename(columns={"z_spec": "zs"}).to_csv(tmp_path / "own.csv", index=False)
    bands = "\n".join(f'{band} = ["M_{band}", "Merr_{band}"]' for band in "ugri")
    config = (
        f'z = "zs"\nextra = "size"\nseed = 3\n[band]\n{bands}\n[set]\nbasis = 4\npatience = 9\n[method]\nname = "GPz"'
    )
    (tmp_path / "c.toml").write_text(config)
    pzazz_cli("fit", tmp_path / "own.csv", "-o", tmp_path / "m", "--config", tmp_path / "c.toml", "--set", "basis=5")
    facts = pzazz.load(tmp_path / "m").facts
    assert (facts["Method"], facts["Seed"]) == ("GPz(basis=5, patience=9)", "3")
    pzazz_cli("predict", tmp_path / "m", tmp_path / "own.csv", "-o", tmp_path / "z.csv")
    assert np.std(read_columns(tmp_path / "z.csv")["z_phot"] - table["z_spec"]) < 0.06


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(**{f"mag_{b}": t[f"mag_{b}"] - 7.5 for b in "ugri"}), "magnitudes brighter"),
        (lambda t: t.assign(mag_i=t["mag_i"] - 1.8), "r-i by +1."),
    ],
)
def test_a_file_in_other_units_is_refused_unless_allowed(files, tmp_path, change, message):
    change(pd.read_parquet(files / "target.parquet")).to_parquet(tmp_path / "other.parquet")
    arguments = ("predict", files / "out/model.pzazz", tmp_path / "other.parquet", "-o", tmp_path / "z.csv")
    assert message in pzazz_cli(*arguments, status=2).stderr
    pzazz_cli(*arguments, "--no-unit-check")
    assert np.mean(read_columns(tmp_path / "z.csv")["flags"] > 0) > 0.3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit absent.fits -o m", "absent.fits"),
        ("fit train.parquet -o m --method gpx", "Did you mean 'gpz'"),
        ("fit train.parquet -o m --set basis", "KEY=VALUE"),
        ("fit train.parquet -o m --z zspec", "zspec"),
        ("fit train.parquet -o m --zmax -1", "zmax"),
        ("fit train.parquet -o m --config typo.toml", "typo.toml: unknown key 'metod'. Did you mean 'method'"),
        ("fit train.parquet -o train.parquet", "overwrite"),
        ("predict out/model.pzazz target.parquet -o z.xlsx", ".parquet"),
        ("predict train.parquet target.parquet -o z.csv", "not a pzazz model"),
    ],
)
def test_faults_exit_with_one_message(files, monkeypatch, arguments, message):
    monkeypatch.chdir(files)
    (files / "typo.toml").write_text('metod = "gpz"')
    assert message in pzazz_cli(*arguments.split(), status=2).stderr
    assert not (files / "m").exists()


def test_a_failed_run_leaves_the_earlier_one_whole(files, monkeypatch):
    before = {path: path.read_bytes() for path in (files / "out").iterdir()}

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(pipeline, "render", interrupt)
    with pytest.raises(KeyboardInterrupt):
        pzazz.run(files / "train.parquet", files / "target.parquet", files / "out", method="gpz", seed=5)
    assert {path: path.read_bytes() for path in (files / "out").iterdir()} == before


def test_pdfs_piled_against_zmax_are_flagged():
    target = relation(200, 2)
    flags = pzazz.fit(relation(400, 1), method="gpz", zmax=1.0).predict(target).flags & pzazz.Flag.AT_GRID_EDGE
    assert flags[target.z > 1.05].all()
    assert not flags[target.z < 0.62].any()


def test_simulate_then_inspect(tmp_path):
    pzazz_cli("simulate", "-o", tmp_path, "--train-size", 300, "--target-size", 10)
    found = json.loads(pzazz_cli("inspect", tmp_path / "train.parquet", "--json").stdout)
    assert (found["rows"], len(found["bands"])) == (300, 10)
    assert "mag_Ks" in pzazz_cli("inspect", tmp_path / "train.parquet").stdout
