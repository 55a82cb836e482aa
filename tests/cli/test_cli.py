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
from pzazz.io.tables.dispatch import read_columns
from pzazz.workflows.run import OUTPUTS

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
    frame(relation(200, 2, gaps=0.1), ra=1.5, dec=2.5, note="x").to_parquet(
        folder / "target.parquet"
    )
    pzazz_cli(
        "run", folder / "train.parquet", folder / "target.parquet", "-o", folder / "out", *GPZ
    )
    return folder


def test_help_imports_nothing_heavy():
    code = "import sys; from pzazz.cli.commands import cli; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_run_writes_everything_and_scores_the_target(files):
    assert {path.name for path in (files / "out").iterdir()} == set(OUTPUTS)
    table, validation = (
        Table.read(files / "out/redshifts.fits"),
        json.loads((files / "out/validation.json").read_text()),
    )
    assert table.colnames[:15] == [
        *(
            "id",
            "z_phot",
            "z_mode",
            "z_mean",
            "z_median",
            "z_std",
            "z_lo68",
            "z_hi68",
            "z_lo95",
            "z_hi95",
        ),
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
    pzazz_cli(
        "fit",
        files / "train.parquet",
        "-o",
        tmp_path / "m",
        "--target",
        files / "target.parquet",
        *GPZ,
    )
    assert (tmp_path / "m").read_bytes() == (files / "out/model.pzazz").read_bytes()
    pzazz_cli(
        "predict",
        tmp_path / "m",
        files / "target.parquet",
        "-o",
        estimates,
        "--pdfs",
        pdfs,
        "--keep",
        "note",
    )
    assert set(read_columns(estimates)["note"]) == {"x"}
    printed = pzazz_cli(
        "evaluate", estimates, "--truth", files / "target.parquet", "--pdfs", pdfs, "--json"
    ).stdout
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
    for table in (
        target[target.columns[::-1]],
        Table.from_pandas(target),
        pa.Table.from_pandas(target),
    ):
        assert_array_equal(model.predict(table).mass, expected)


def test_a_model_remembers_its_reading_and_a_config_file_gives_it(tmp_path):
    table = frame(relation(300, 1), size=np.linspace(0, 1, 300)).rename(
        columns=lambda name: name.replace("mag", "M")
    )
    table.rename(columns={"z_spec": "zs"}).to_csv(tmp_path / "own.csv", index=False)
    bands = "\n".join(f'{band} = ["M_{band}", "Merr_{band}"]' for band in "ugri")
    config = (
        f'z = "zs"\nextra = "size"\nseed = 3\n[band]\n{bands}\n'
        '[set]\nbasis = 4\npatience = 9\n[method]\nname = "GPz"'
    )
    (tmp_path / "c.toml").write_text(config)
    pzazz_cli(
        "fit",
        tmp_path / "own.csv",
        "-o",
        tmp_path / "m",
        "--config",
        tmp_path / "c.toml",
        "--set",
        "basis=5",
    )
    facts = pzazz.load(tmp_path / "m").facts
    assert (facts["Method"], facts["Seed"]) == ("GPz(basis=5, patience=9)", "3")
    pzazz_cli("predict", tmp_path / "m", tmp_path / "own.csv", "-o", tmp_path / "z.csv")
    assert np.std(read_columns(tmp_path / "z.csv")["z_phot"] - table["z_spec"]) < 0.06


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda t: t.assign(**{f"mag_{b}": t[f"mag_{b}"] - 7.5 for b in "ugri"}),
            "magnitudes brighter",
        ),
        (lambda t: t.assign(mag_i=t["mag_i"] - 1.8), "--zero-points i=+1.8"),
    ],
)
def test_a_file_in_other_units_is_refused_unless_allowed(files, tmp_path, change, message):
    change(pd.read_parquet(files / "target.parquet")).to_parquet(tmp_path / "other.parquet")
    arguments = (
        "predict",
        files / "out/model.pzazz",
        tmp_path / "other.parquet",
        "-o",
        tmp_path / "z.csv",
    )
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
        (
            "fit train.parquet -o m --config typo.toml",
            "typo.toml: unknown key 'metod'. Did you mean 'method'",
        ),
        ("fit train.parquet -o train.parquet", "overwrite"),
        ("predict out/model.pzazz target.parquet -o z.xlsx", ".parquet"),
        ("fit train.parquet -o m --target-unit njy", "none is given"),
        (
            "predict out/model.pzazz target.parquet -o z.csv --band uu=mag_u",
            "band of the model 'uu'. Did you mean 'u'",
        ),
        ("predict out/model.pzazz target.parquet -o z.csv --photon-index 2", "need --xray-flux"),
        ("run train.parquet target.parquet -o m --xray-unit W/m2", "need --xray-flux"),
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

    monkeypatch.setattr("pzazz.workflows.run.write_report", interrupt)
    with pytest.raises(KeyboardInterrupt):
        pzazz.run(
            files / "train.parquet", files / "target.parquet", files / "out", method="gpz", seed=5
        )
    assert {path: path.read_bytes() for path in (files / "out").iterdir()} == before


def test_pdfs_piled_against_zmax_are_flagged():
    target = relation(200, 2)
    flags = (
        pzazz.fit(relation(400, 1), method="gpz", zmax=1.0).predict(target).flags
        & pzazz.Flag.AT_GRID_EDGE
    )
    assert flags[target.z > 1.05].all()
    assert not flags[target.z < 0.62].any()


def test_simulate_then_inspect(tmp_path):
    pzazz_cli("simulate", "-o", tmp_path, "--train-size", 300, "--target-size", 10)
    found = json.loads(pzazz_cli("inspect", tmp_path / "train.parquet", "--json").stdout)
    assert (found["rows"], len(found["bands"])) == (300, 10)
    assert "mag_Ks" in pzazz_cli("inspect", tmp_path / "train.parquet").stdout


QUICK = {"method": "gpz", "basis": 4, "iterations": 10}
QUICKLY = (*GPZ, "--set", "basis=4", "--set", "iterations=10")


def test_row_numbers_are_not_joined_to_other_ids(files, tmp_path):
    truth = pd.read_parquet(files / "target.parquet").assign(id=np.arange(1, 201))
    truth.to_csv(tmp_path / "truth.csv", index=False)
    pdfs = pzazz.load(files / "out/model.pzazz").predict(truth.drop(columns="id"))
    pdfs.table().write(tmp_path / "z.fits")
    arguments = ("evaluate", tmp_path / "z.fits", "--truth", tmp_path / "truth.csv", "--json")
    assert "--join position" in pzazz_cli(*arguments, status=2).stderr
    assert json.loads(pzazz_cli(*arguments, "--join", "position").stdout)["nmad"] < 0.04
    assert json.loads(pzazz_cli(*arguments, "--join", "id").stdout)["n"] == 199
    with pytest.raises(pzazz.InputError, match="row numbers"):
        pzazz.evaluate(pdfs, truth[:50])
    assert (
        pzazz.score(pzazz.evaluate(pdfs, truth.assign(id=np.arange(200))[::2][::-1]))["nmad"] < 0.04
    )


def test_evaluate_takes_pdfs_in_memory(files):
    target = files / "target.parquet"
    pdfs = pzazz.load(files / "out/model.pzazz").predict(target)
    expected = json.loads((files / "out/validation.json").read_text())["target"]["nll"]
    for outcomes in pzazz.evaluate(pdfs, target), pzazz.evaluate(pdfs.table(), target, pdfs=pdfs):
        assert pzazz.score(outcomes)["nll"] == pytest.approx(expected, abs=1e-5)


def test_training_sources_with_rounded_magnitudes_are_not_scored_as_new(files, tmp_path):
    train = pd.read_parquet(files / "train.parquet")
    copies = train.round({f"mag_{band}": 2 for band in "ugri"}).assign(id=np.arange(500))
    target = pd.concat([copies, pd.read_parquet(files / "target.parquet")[train.columns]])
    assert pzazz.run(train, target, tmp_path, **QUICK).validation["target"]["n"] == 200
    assert pzazz.compare(train, target, methods="gpz:basis=4:iterations=10")["table"][0]["n"] == 200


def test_the_redshift_is_no_input_but_may_choose_a_subset(files):
    train = files / "train.parquet"
    with pytest.raises(pzazz.InputError, match="both the redshift and an input"):
        pzazz.fit(train, split_by="Z_SPEC:0.9")
    for methods in "gpz:extra=z_spec", "gpz:split-by=z_spec:0.9":
        with pytest.raises(pzazz.InputError, match="both the redshift and an input"):
            pzazz.compare(train, methods=methods)
    found = pzazz.compare(
        train, files / "target.parquet", methods="gpz:basis=4:iterations=10:subset=z_spec<0.8"
    )
    assert found["table"][0]["bias"] < -0.02


def test_a_target_may_have_its_own_columns_and_units(files, tmp_path):
    target = pd.read_parquet(files / "target.parquet")
    columns = dict(zip("ugri", ["first", "second", "third", "fourth"], strict=True))
    own = {f"{columns[b]}_flux": 10 ** (0.4 * (31.4 - target[f"mag_{b}"])) for b in columns}
    pd.DataFrame(own | {"name": target["id"], "zs": target["z_spec"]}).to_parquet(
        tmp_path / "own.parquet"
    )
    arguments = ["run", files / "train.parquet", tmp_path / "own.parquet", "-o", tmp_path, *QUICKLY]
    assert "--target-band NAME=" in pzazz_cli(*arguments, status=2).stderr
    arguments += [f"--target-band={band}={name}_flux" for band, name in columns.items()]
    assert "with --target-unit or" in pzazz_cli(*arguments, status=2).stderr
    pzazz_cli(*arguments, "--target-unit", "njy", "--target-z", "zs", "--target-id", "name")
    assert json.loads((tmp_path / "validation.json").read_text())["target"]["nmad"] < 0.05
    assert_array_equal(read_columns(tmp_path / "redshifts.fits")["id"], target["id"])


def test_simulate_replaces_only_its_own_files(tmp_path):
    arguments = ("simulate", "-o", tmp_path, "--train-size", 20, "--target-size", 10, "--format")
    for seed, ending in enumerate(["csv", "fits", "csv"]):
        pzazz_cli(*arguments, ending, "--seed", seed)
    (tmp_path / "target.fits").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "target.fits: pzazz did not write" in pzazz_cli(*arguments, "fits", status=2).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_demo_leaves_a_users_catalogues_alone(tmp_path, monkeypatch):
    def stop(train, target, *_, **__):
        raise pzazz.InputError(f"{train.name} {target.name}")

    monkeypatch.setattr("pzazz.workflows.run.run", stop)
    (tmp_path / "train.fits").write_text("mine")
    assert (
        "simulated-train.fits simulated-target.fits"
        in pzazz_cli("demo", "-o", tmp_path, status=2).stderr
    )
    assert (tmp_path / "train.fits").read_text() == "mine"


def test_columns_that_are_not_needed_are_not_judged():
    train, target = frame(relation(100, 1), w=1.0), frame(relation(20, 2), w=np.nan)
    train.loc[5, ["z_spec", "w"]] = np.nan
    model = pzazz.fit(train, target.assign(z_spec="unknown"), weight="w", **QUICK)
    assert_array_equal(
        model.predict(target.assign(z_spec="unknown")).mass, model.predict(target).mass
    )
    train.loc[6, "w"] = np.nan
    with pytest.raises(pzazz.InputError, match="weight in row 7"):
        pzazz.fit(train, weight="w")


@pytest.mark.parametrize("used_as", ["extras", "split_by"])
def test_text_matches_in_any_case_and_unseen_values_are_counted(used_as, caplog):
    model = pzazz.fit(
        frame(relation(200, 1), kind=["Point", "Disc"] * 100), **{used_as: "kind"}, **QUICK
    )
    target = frame(relation(4, 2), kind=["Point", "Disc"] * 2)
    assert_array_equal(
        model.predict(target.assign(kind=[" point", "DISC "] * 2)).mass, model.predict(target).mass
    )
    assert "never showed" not in caplog.text
    model.predict(target.assign(kind=["ring", "", "ring", "disc"]))
    assert (
        caplog.text.count("2 sources have a value of 'kind' that training never showed ('ring')")
        == 1
    )


@pytest.mark.parametrize(
    ("line", "message"), [("zmax = true", "zmax takes a value"), ("seed = 1.7", "seed: '1.7'")]
)
def test_config_values_of_the_wrong_type_are_refused(files, tmp_path, line, message):
    (tmp_path / "c.toml").write_text(line)
    arguments = (
        "fit",
        files / "train.parquet",
        "-o",
        tmp_path / "m",
        "--config",
        tmp_path / "c.toml",
    )
    assert f"c.toml: {message}" in pzazz_cli(*arguments, status=2).stderr


@pytest.mark.parametrize(
    "options",
    [
        {"seed": None},
        {"seed": 1.7},
        {"zmax": True},
        {"method": None},
        {"split_by": 3},
        {"method": pzazz.Split},
    ],
)
def test_keywords_of_the_wrong_type_are_refused(options):
    with pytest.raises(pzazz.InputError):
        pzazz.fit(relation(50), **options)


def test_a_dict_of_single_values_is_one_source(files):
    model, target = (
        pzazz.load(files / "out/model.pzazz"),
        pd.read_parquet(files / "target.parquet")[:1],
    )
    assert_array_equal(model.predict(target.to_dict("records")[0]).mass, model.predict(target).mass)


def test_a_second_config_is_refused(files, tmp_path):
    (config := tmp_path / "c.toml").write_text("seed = 1")
    command = "inspect", files / "train.parquet", "--config", config
    pzazz_cli(*command)
    assert "takes one file" in pzazz_cli(*command, "--config", config, status=2).stderr
