"""The lensing workflow, and many-band photo-zs as labels."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import sacc
from astropy.table import Table
from drawing import drawn
from helpers import SCATTER, covered, pzazz_cli, relation
from numpy.testing import assert_allclose, assert_array_equal

import pzazz
from pzazz import InputError

FOREST = {"method": "tpz", "realizations": 1, "trees": 8, "importance": False}


def frame(catalog, seed):
    """With shear weights that favour distant sources, a size, and another code's redshift."""
    rng, z = np.random.default_rng(seed), catalog.z
    columns = {"id": 10_000 * seed + np.arange(len(z)), "z_spec": z}
    for band, magnitude in zip(catalog.bands, catalog.magnitude.T, strict=True):
        columns |= {f"mag_{band}": magnitude, f"magerr_{band}": 0.002}
    columns["shear_weight"] = np.exp(3 * (catalog.magnitude[:, 1] - catalog.magnitude[:, 2]) / 2)
    columns["size"] = z + rng.normal(0, 0.1, len(z))
    columns["z_other"] = z + rng.normal(0, 0.02, len(z))
    return pd.DataFrame(columns)


TRAIN, TARGET = frame(relation(2000, 1), 1), frame(relation(2000, 2), 2)


def true_means(folder, target=TARGET):
    sources = Table.read(Path(folder) / "sources.fits")
    assert_array_equal(sources["id"], target["id"])
    members = [sources["bin"] == k for k in range(1, sources["bin"].max() + 1)]
    return [np.average(target["z_spec"][m], weights=sources["weight"][m]) for m in members]


def assert_honest(found, folder, target=TARGET, error=0.02):
    bins = pd.DataFrame(found["bins"])
    assert np.all(np.abs(bins["mean"] - true_means(folder, target)) < 3 * bins["mean_error"])
    assert bins["mean_error"].max() < error


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nz")
    return pzazz.nz(TRAIN, TARGET, folder, bins=3, **FOREST), folder


def test_the_errors_hold_the_truth_and_their_parts_add_up(plain):
    assert_honest(*plain)
    bins = pd.read_csv(plain[1] / "bins.csv")
    assert_allclose(np.sqrt((bins.filter(like="mean_error_") ** 2).sum(axis=1)), bins["mean_error"])
    assert "own redshifts" in (plain[1] / "report.html").read_text(encoding="utf-8")


def test_every_file_holds_the_same_distributions(plain):
    bins, folder = pd.DataFrame(plain[0]["bins"]), plain[1]
    tracers, table = (
        sacc.Sacc.load_fits(str(folder / "nz.sacc.fits")).tracers,
        np.loadtxt(folder / "nz.txt"),
    )
    curves = pd.read_csv(folder / "nz.csv")
    with h5py.File(folder / "realizations.hdf5") as file:
        z, draws, covariance = file["z"][()], file["realizations"][()], file["covariance"][()]
    assert_allclose(np.sqrt(covariance.diagonal()), [*bins["mean_error"], *bins["width_error"]])
    assert_allclose((draws @ z / draws.sum(2)).std(0), bins["mean_error"], rtol=0.05)
    for k, mean in enumerate(bins["mean"]):
        tracer = tracers[f"source_{k}"]
        assert_allclose(np.column_stack([tracer.z, tracer.nz]), table[:, [0, k + 1]], rtol=1e-5)
        assert np.trapezoid(tracer.z * tracer.nz, tracer.z) == pytest.approx(mean, abs=1e-3)
        mass = curves[f"recommended_{k + 1}"] * (curves["z_high"] - curves["z_low"])
        assert mass @ (curves["z_high"] + curves["z_low"]) / 2 == pytest.approx(mean)


def test_the_targets_redshifts_change_nothing(plain):
    assert pzazz.nz(TRAIN, TARGET.drop(columns="z_spec"), bins=3, **FOREST) == plain[0]


def test_shear_weights_and_a_selection(tmp_path):
    target = TARGET.assign(shear_weight=TARGET["shear_weight"].mask(TARGET.index < 10))
    options = {"target_weight": "shear_weight", "select": ["size>0.9", "mag_i<22"]}
    found = pzazz.nz(TRAIN, target, tmp_path, bins=2, **options, **FOREST)
    assert_honest(found, tmp_path)
    sources = Table.read(tmp_path / "sources.fits")
    chosen = (target["size"] > 0.9) & (target["mag_i"] < 22) & (target.index >= 10)
    assert_array_equal(sources["bin"] > 0, chosen)
    assert_allclose(*(sources["weight"][sources["bin"] == k].sum() for k in (1, 2)), rtol=0.05)


def test_bins_from_a_column_that_knows_more_than_the_bands(tmp_path):
    train, target = (
        table.assign(tomo=np.digitize(table["z_other"], [0.6, 0.85, 0.95]) - 1)
        for table in (TRAIN, TARGET)
    )
    found = pzazz.nz(train, target, tmp_path, bin_by="tomo", **FOREST)
    assert_array_equal(Table.read(tmp_path / "sources.fits")["bin"], target["tomo"] + 1)
    assert_honest(found, tmp_path)
    widths = [target["z_spec"][target["tomo"] == k].std() for k in range(3)]
    assert_allclose([row["width"] for row in found["bins"]], widths, rtol=0.25)
    lowest = found["bins"][0]
    truth = true_means(tmp_path)[0]
    assert abs(lowest["mean"] - truth) < 0.5 * abs(lowest["stacked_mean"] - truth)


def test_the_gold_sample_drops_what_is_not_covered(tmp_path):
    def is_red(table):
        return table["mag_g"] - table["mag_r"] > 0

    found = pzazz.nz(TRAIN[~is_red(TRAIN)], TARGET, tmp_path, bins=1, gold=True, **FOREST)
    (row,), kept = found["bins"], Table.read(tmp_path / "sources.fits")["bin"] > 0
    assert kept[~is_red(TARGET)].mean() > 0.98
    assert kept[TARGET["mag_g"] - TARGET["mag_r"] > 0.6].mean() < 0.05
    assert row["gold_fraction"] == pytest.approx(kept.mean())
    assert row["mean_error"] == row["gold_mean_error"] < 0.6 * row["whole_mean_error"]
    assert_honest(found, tmp_path, error=0.03)
    suggested = TARGET.set_index("id").loc[pd.read_csv(tmp_path / "suggested.csv")["id"][:100]]
    assert is_red(suggested).mean() > 0.7


def test_a_saved_model_with_and_without_its_spectra(plain, tmp_path):
    pzazz.fit(TRAIN, TARGET, **FOREST).save(model := tmp_path / "model.pzazz")
    checked = pzazz.nz(TRAIN, TARGET, bins=3, model=model)["bins"]
    alone = pzazz.nz(model, TARGET, bins=3)["bins"]
    for fitted, saved, unchecked in zip(plain[0]["bins"], checked, alone, strict=True):
        assert saved["mean"] == pytest.approx(fitted["mean"], abs=0.004)
        assert saved["mean_error"] == pytest.approx(fitted["mean_error"], rel=0.3)
        assert unchecked["mean"] == pytest.approx(fitted["stacked_mean"])
        assert unchecked["mean_error"] > 3 * saved["mean_error"]
    with pytest.raises(InputError, match="leave out method"):
        pzazz.nz(model, TARGET, method="gpz")


def test_without_spectra():
    target = drawn(300)
    (row,) = pzazz.nz(None, target, bins=1, adapt=False)["bins"]
    assert row["covered_fraction"] == 0
    assert abs(row["mean"] - target.z.mean()) < 2 * row["mean_error"] < 0.1


def test_an_empty_bin_has_no_figures(tmp_path):
    found = pzazz.nz(TRAIN[:300], TARGET[:300], tmp_path, bins="0,0.01,1.2,1.21,3", **FOREST)
    assert [row["mean"] is None for row in found["bins"]][:2] == [True, False]
    assert np.isfinite(np.loadtxt(tmp_path / "nz.txt")).all()


@pytest.mark.parametrize(
    ("train", "options", "message"),
    [
        (TRAIN.drop(columns="size"), {"select": "size>1"}, "selected and binned as the target"),
        (TRAIN, {"target_weight": "absent"}, "unknown column"),
        (TRAIN, {"bins": "2.5,2.6"}, "no source lies in the bins"),
        (TRAIN, {"wrong_spectra": 2}, "below 1"),
        (None, {"gold": True}, "needs some"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(train, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        pzazz.nz(train, TARGET[:100], tmp_path, **options, **FOREST)
    assert not list(tmp_path.iterdir())


def test_a_folder_of_other_files_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRAIN[:300].to_parquet("spectra.parquet")
    TARGET[:300].to_parquet("survey.parquet")
    Path("other").mkdir()
    Path("other/sources.fits").write_text("mine")
    result = pzazz_cli("nz", "spectra.parquet", "survey.parquet", "-o", "other", status=2)
    assert "did not write" in result.output


def labelled(sigma):
    """Spectra of the blue sources only, and for all a many-band photo-z with this error."""
    rng = np.random.default_rng(0)
    z, color = TRAIN["z_spec"], TRAIN["mag_g"] - TRAIN["mag_r"]
    expected = 0.9 + 0.25 * color + 0.2 * np.tanh(TRAIN["mag_u"] - TRAIN["mag_g"])
    # The posterior from the four bands and a further measurement.
    variance = 1 / (SCATTER**-2 + sigma**-2)
    best = variance * (expected / SCATTER**2 + rng.normal(z, sigma) / sigma**2)
    return TRAIN.assign(z_spec=z.where(color < 0), many=best, many_error=np.sqrt(variance))


def test_photo_zs_teach_where_spectra_lack_and_keep_the_pdfs_wide_enough(tmp_path):
    train, red = labelled(0.08), TARGET[TARGET["mag_g"] - TARGET["mag_r"] > 0.3]
    options = {"method": "gpz", "basis": 10}
    run = pzazz.run(train, red, tmp_path, photo_z="many,many_error", **options)
    pdfs = run.model.predict(red)
    assert 0.6 < covered(pdfs, red["z_spec"].to_numpy()) < 0.76
    assert pdfs.estimates["z_std"].mean() == pytest.approx(SCATTER, rel=0.15)
    assert "with spectra are scored" in run.validation["rows"]
    assert run.validation["n"] < train["z_spec"].count()
    assert "photo-zs" in run.model.facts["Training set"]


def test_photo_zs_from_a_file_are_joined_by_id(tmp_path):
    train = labelled(0.01)[:400]
    table = train[["id"]].assign(value=train["many"], uncertainty=train["many_error"])
    table[::-1].to_csv(tmp_path / "many.csv", index=False)
    bare = train.drop(columns=["z_spec", "many", "many_error"])
    model = pzazz.fit(bare, photo_z=tmp_path / "many.csv", method="gpz", basis=10)
    assert np.std(model.predict(TARGET).estimates["z_phot"] - TARGET["z_spec"]) < 0.06
    with pytest.raises(InputError, match="Z,SIGMA"):
        pzazz.fit(bare, photo_z="many", method="gpz")


def test_spectra_check_the_photo_zs(caplog):
    train = labelled(0.02)
    biased = train.assign(many=train["many"] + 0.04 * (1 + train["many"]))
    model = pzazz.fit(biased, photo_z="many,many_error", method="gpz", basis=10)
    assert "That is removed" in caplog.text
    assert abs(np.mean(model.predict(TARGET).estimates["z_phot"] - TARGET["z_spec"])) < 0.01
    for slip in {"many_error": 0.2}, {"many": train["many"] + 0.5}:
        with pytest.raises(InputError, match="Check its columns"):
            pzazz.fit(train.assign(**slip), photo_z="many,many_error", method="gpz")


def test_weights_that_the_spectra_lack_widen_the_error(tmp_path):
    target = TARGET.assign(w=np.exp(5 * TARGET["size"]))
    found = pzazz.nz(TRAIN, target, tmp_path, bins=1, target_weight="w", **FOREST)
    assert_honest(found, tmp_path, error=0.06)
    assert "No spectra have the weights" in found["notes"][0]


def test_photo_zs_cost_a_part_of_the_budget():
    found = pzazz.nz(labelled(0.02), TARGET, bins=2, photo_z="many,many_error", **FOREST)["bins"]
    assert found[1]["mean_error_wrong_spectra"] > 2 * found[0]["mean_error_wrong_spectra"]
