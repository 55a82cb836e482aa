"""The stages, run by RAIL and by ceci."""

import os
import pickle
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import qp
import tables_io
from helpers import BANDS, follow, page, pzazz_cli, relation
from numpy.testing import assert_allclose, assert_array_equal
from rail.core.data import ModelHandle

import pzazz
from pzazz import Flag, InputError
from rail.estimation.algos.pzazz import PzazzEstimator, PzazzInformer

COLUMNS = {
    "bands": [f"mag_{b}_lsst" for b in BANDS],
    "err_bands": [f"mag_err_{b}_lsst" for b in BANDS],
}
TPZ = {"method": "tpz", "settings": {"realizations": 2, "trees": 8}}


def table(n, seed):
    """As RAIL's files are: 99 and no limit where u is undetected, and -99 where g is unobserved."""
    catalog = relation(n, seed)
    columns = dict(zip(COLUMNS["bands"], catalog.magnitude.T.copy(), strict=True))
    columns |= {name: np.full(n, 0.02) for name in COLUMNS["err_bands"]}
    columns["mag_u_lsst"][3::10], columns["mag_g_lsst"][4::20] = 99, -99
    return columns | {"redshift": catalog.z, "object_id": 2**60 + np.arange(n)}


def with_limits(columns, limit=27.79):
    return columns | {"mag_err_u_lsst": np.where(columns["mag_u_lsst"] == 99, limit, 0.02)}


TRAIN, TEST = table(500, 1), table(201, 2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def inform(train=TRAIN, **config):
    config = COLUMNS | TPZ | {"hdf5_groupname": "", "output_mode": "return"} | config
    return PzazzInformer.make_stage(name="inform", **config).inform(train)


def estimate(model, data=TEST, **config):
    config = COLUMNS | {"hdf5_groupname": ""} | config
    return PzazzEstimator.make_stage(name="estimate", model=model, **config).estimate(data).data


@pytest.fixture(scope="module")
def model():
    return inform().data


@pytest.fixture(scope="module")
def direct():
    return pzazz.fit(with_limits(TRAIN), zmax=3, **TPZ)


def test_the_stages_give_what_pzazz_does(direct):
    train, test = {"photometry": deepcopy(TRAIN)}, {"photometry": deepcopy(TEST)}
    handle = inform(train, hdf5_groupname="photometry", output_mode="default")
    found = estimate(handle, test, hdf5_groupname="photometry", calc_summary_stats=True)
    expected = direct.predict(with_limits(TEST)).estimates
    assert_array_equal(found.ancil["z_phot"], expected["z_phot"])
    assert_array_equal(found.ancil["flags"], expected["flags"])
    assert_array_equal(found.ancil["id"], TEST["object_id"])
    assert_allclose(found.ancil["z_median"].ravel(), expected["z_median"], atol=0.01)
    assert found.ancil["zmode"].shape == (201, 1)
    assert np.median(np.abs(found.ancil["zmode"].ravel() - TEST["redshift"])) < 0.07
    np.testing.assert_equal([train["photometry"], test["photometry"]], [TRAIN, TEST])
    assert {type(value) for value in pickle.loads(Path(handle.path).read_bytes()).values()} == {
        bytes
    }


def test_chunks_of_a_file_change_nothing(model):
    tables_io.write({"photometry": TEST}, "test.hdf5")
    whole, config = estimate(model), {"input": "test.hdf5", "chunk_size": 100}
    stage = PzazzEstimator.make_stage(name="chunked", model=model, **COLUMNS, **config)
    stage.run()  # as a pipeline does; estimate() would read the file whole
    stage.finalize()
    found = qp.read("output_chunked.hdf5")
    assert_allclose(
        found.objdata["yvals"], whole.objdata["yvals"], atol=1e-4
    )  # the last chunk has one row
    assert_allclose(found.ancil["z_phot"], whole.ancil["z_phot"], atol=1e-5)
    assert_array_equal(found.ancil["id"], TEST["object_id"])


def test_other_markers_and_columns_mean_the_same(model):
    def recoded(columns):
        columns = {
            name.replace("_lsst", "").replace("redshift", "truth"): values
            for name, values in columns.items()
        }
        u, g = columns["mag_u"], columns["mag_g"]
        return pd.DataFrame(
            columns | {"mag_u": np.where(u == 99, np.nan, u), "mag_g": np.where(g == -99, 35, g)}
        )

    config = {
        key: [name.replace("_lsst", "") for name in names[::-1]] for key, names in COLUMNS.items()
    }
    config |= {
        "nondetect_val": np.nan,
        "nonobserved_val": 35,
        "mag_limits": {"mag_u": 27.79},
        "redshift_col": "truth",
    }
    expected = estimate(model).ancil["z_phot"]
    for fitted in model, inform(recoded(TRAIN), **config).data:
        assert_array_equal(estimate(fitted, recoded(TEST), **config).ancil["z_phot"], expected)


def test_templates_need_no_spectra_and_limits_serve_rows_that_have_none():
    filters = {
        name: f"lsst_baseline_{band}" for name, band in zip(COLUMNS["bands"], BANDS, strict=True)
    }
    train = {name: values for name, values in TRAIN.items() if name != "redshift"}
    packed = inform(
        train, method="templates", settings={"filters": filters, "agn": "none"}, redshift_col=""
    ).data
    Path("model.pzazz").write_bytes(packed["pzazz_model"])
    model = pzazz.load("model.pzazz")
    expected = model.predict(with_limits(TEST, 20.0)).estimates["z_phot"]
    assert_array_equal(estimate(model, mag_limits={"mag_u_lsst": 20.0}).ancil["z_phot"], expected)
    assert_array_equal(estimate(model, with_limits(TEST, 20.0)).ancil["z_phot"], expected)
    assert (estimate(model).ancil["z_phot"] != expected).any()


def test_the_grid_is_rails_and_what_it_cuts_is_flagged(model, direct):
    data = TEST | {
        name: np.where(np.arange(201) == 0, -99, TEST[name]) for name in COLUMNS["bands"]
    }
    found, pdfs = (
        estimate(model, data, zmin=0.1, zmax=1.0, nzbins=46),
        direct.predict(with_limits(data)),
    )
    z = np.linspace(0.1, 1, 46)
    assert_allclose(found.metadata["xvals"].ravel(), z)
    assert_allclose(np.trapezoid(found.pdf(z), z), 1, rtol=1e-5)
    cut = pdfs.cdf(np.full(201, 1.0)) - pdfs.cdf(np.full(201, 0.1)) < 0.98
    assert 20 < cut.sum() < 180
    assert_array_equal(found.ancil["flags"] & Flag.AT_GRID_EDGE > 0, cut)
    assert found.ancil["flags"][0] == Flag.NO_PHOTOMETRY and np.isnan(found.ancil["zmode"][0])


def test_a_model_from_pzazz_fit_reads_its_own_columns():
    def fluxes(n, seed):
        catalog = relation(n, seed)
        return {f"flux_{b}": 1e3 * flux for b, flux in zip(BANDS, catalog.flux.T, strict=True)} | {
            "z_spec": catalog.z
        }

    pd.DataFrame(fluxes(300, 1)).to_csv("train.csv", index=False)
    pzazz_cli(
        "fit",
        "train.csv",
        "-o",
        "model.pzazz",
        "--method",
        "gpz",
        "--set",
        "basis=10",
        "--unit",
        "njy",
    )
    expected = pzazz.load("model.pzazz").predict(fluxes(50, 2)).estimates["z_phot"]
    for given in "model.pzazz", ModelHandle("model", path="model.pzazz"):
        stage = PzazzEstimator.make_stage(name="own", model=given, hdf5_groupname="")
        assert_array_equal(stage.estimate(fluxes(50, 2)).data.ancil["z_phot"], expected)
    magnitudes = dict(zip(COLUMNS["bands"], relation(50, 2).magnitude.T, strict=True))
    assert_allclose(
        estimate("model.pzazz", magnitudes, err_bands=[]).ancil["z_phot"], expected, atol=1e-4
    )


def test_a_method_adapts_to_the_target():
    tables_io.write({"photometry": TEST}, "target.hdf5")
    config = {"method": "gpz-gcsl", "settings": {"components": 2, "basis": 10}}
    found = estimate(
        inform({"photometry": TRAIN}, hdf5_groupname="photometry", target="target.hdf5", **config)
    )
    expected = pzazz.fit(with_limits(TRAIN), with_limits(TEST), zmax=3, **config).predict(
        with_limits(TEST)
    )
    assert_array_equal(found.ancil["z_phot"], expected.estimates["z_phot"])


def test_mistakes_are_named(model):
    fainter = TEST | {
        name: TEST[name] + 7.5 * (np.abs(TEST[name]) < 50) for name in COLUMNS["bands"]
    }
    assert estimate(model, fainter, check_units=False).npdf == 201
    for message, mistake in {
        "units or zero points differ": lambda: estimate(model, fainter),
        "4 bands and 1 err_bands": lambda: inform(err_bands=["mag_err_u_lsst"]),
        "unknown column 'zz'": lambda: inform(redshift_col="zz"),
        "Did you mean 'trees'": lambda: inform(settings={"tress": 3}),
        "needs the band mag_u_lsst": lambda: estimate(
            model, bands=COLUMNS["bands"][1:], err_bands=[]
        ),
        "Give one from PzazzInformer": lambda: estimate({"other": 1}),
        "zmin < zmax": lambda: estimate(model, zmin=4.0),
    }.items():
        with pytest.raises(InputError, match=message):
            mistake()


def python(*arguments):
    path = os.pathsep.join(
        [str(Path(sys.executable).parent), os.environ["PATH"]]
    )  # ceci starts python3
    done = subprocess.run(
        [sys.executable, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | {"PATH": path},
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_rail_finds_the_stages():
    python(
        "-c",
        "import sys, pzazz; pzazz.fit; assert 'rail' not in sys.modules\n"
        # Importing rail.interactive searches for stages.
        "import rail.interactive, rail.stages; from rail.core import RailEnv\n"
        "rail.stages.PzazzInformer, rail.stages.TrainZEstimator, "
        "RailEnv.build_rail_namespace_tree()\n"
        "assert 'nondetect_val' in rail.interactive.estimation.algos.pzazz.pzazz_estimator.__doc__",
    )


def test_the_documented_stages_and_pipeline_run():
    text = page("docs/integrations.md").split("## RAIL")[1].split("\n## ")[0]
    for name, columns in ("train", TRAIN), ("test", TEST):
        tables_io.write({"photometry": columns}, f"{name}.hdf5")
    assert follow(text) == 1
    for name, block in zip(
        ("pipeline.yml", "config.yml"), text.split("```yaml\n")[1:], strict=True
    ):
        Path(name).write_text(block.split("```")[0])
    python(Path(sys.executable).with_name("ceci"), "pipeline.yml")
    piped, staged = qp.read("out/output.hdf5"), qp.read("output_estimate.hdf5")
    assert_allclose(piped.ancil["z_phot"], staged.ancil["z_phot"], atol=1e-5)
