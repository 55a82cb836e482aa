import copy
import inspect
import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from helpers import pzazz_cli, relation
from numpy.testing import assert_allclose, assert_array_equal

import pzazz
from pzazz import Catalog, InputError
from pzazz.io.tables.dispatch import write_table
from pzazz.methods.photometry.density_ratio import DensityRatio
from pzazz.simulation import as_columns
from pzazz.workflows.options import FIT_KEYWORDS, PREDICT_KEYWORDS, FitOptions
from pzazz.workflows.training import Training

TRAIN = relation(100, 1)
GPZ = FitOptions.from_keywords({"method": "gpz"})


def written(path, catalog):
    write_table(path, as_columns(replace(catalog, columns={"ra": catalog.z, "dec": catalog.z})))
    return path


def test_repeated_spectra_are_averaged_if_they_agree_and_reported_if_not(caplog):
    again = replace(
        TRAIN[:3], z=TRAIN.z[:3] + np.array([0.004, 0.5, 0]), id=np.array([100, 101, 2])
    )
    train = Training.of(Catalog.concatenate([TRAIN, again]), None, GPZ).train
    assert train.id.tolist() == [0, *range(2, 100)]
    assert_allclose(train.z[:2], [TRAIN.z[0] + 0.002, TRAIN.z[2]])
    assert (
        f"1 sources whose spectra disagree (id 1: z = {TRAIN.z[1]:.4g}, {TRAIN.z[1] + 0.5:.4g})"
        in caplog.text
    )


def test_equal_magnitudes_in_few_bands_are_not_one_source():
    twins = replace(
        Catalog.concatenate([TRAIN, TRAIN]), id=np.arange(200), z=np.append(TRAIN.z, TRAIN.z + 1)
    )
    assert len(Training.of(twins.with_bands(["g", "r"]), None, GPZ).train) == 200


def test_bad_labels_are_counted(caplog):
    Training.of(
        replace(TRAIN, z=np.append([-0.001, -1, -99, 0, np.nan, 99], TRAIN.z[6:])), None, GPZ
    )
    assert "left out 6 of 100 rows, with no redshift" in caplog.text


def test_input_past_a_limit_is_refused():
    with pytest.raises(InputError, match="201 bands; the limit is 200"):
        pzazz.fit(
            Catalog.from_fluxes([f"b{k}" for k in range(201)], np.ones((20, 201)), z=np.ones(20))
        )
    method = {"name": "GPz"}
    for _ in range(2000):
        method = {"name": "LogZ", "estimator": method}
    with pytest.raises(InputError, match="at most 20 deep"):
        pzazz.fit(TRAIN, method=method)
    with pytest.raises(InputError, match="at most 100"):
        pzazz.fit(TRAIN, zmax=1e6)


def test_two_processes_with_different_threads_write_the_same_model(tmp_path):
    train = written(tmp_path / "train.parquet", relation(600, 1, gaps=0.1))
    settings = ["--set", "steps=100", "--set", "dropout=0.1", "--set", "trees=8"]
    for threads in "12":
        command = [
            "-m",
            "pzazz",
            "fit",
            train,
            "-o",
            tmp_path / threads,
            "--threads",
            threads,
            "-q",
            *settings,
        ]
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_predicting_more_rows_takes_no_more_memory(tmp_path):
    pzazz.fit(TRAIN, method="gpz", basis=3).save(tmp_path / "model")
    peaks = []
    for rows in (10, 30_000, 150_000):
        target = written(tmp_path / "target.parquet", relation(rows, 2))
        tracemalloc.start()
        outputs = ("-o", tmp_path / "z.parquet", "--pdfs", tmp_path / "p.hdf5")
        pzazz_cli("predict", tmp_path / "model", target, *outputs, "--threads", 1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_spectra_that_were_rejected_are_not_scored_as_the_targets(tmp_path):
    both = written(tmp_path / "both.parquet", relation(150, 1))
    assert "target" not in pzazz.run(both, both, tmp_path, method="gpz", where="id>=50").validation


def test_nz_honours_weights():
    train = relation(400, 1)
    far = np.arange(400) % 2 == 0
    train = replace(train, z=train.z + far, weight=np.where(far, 9.0, 1.0))
    (row,) = pzazz.nz(train, relation(400, 2), bins=1, method="tpz", realizations=1)["bins"]
    assert_allclose([row["neighbours_mean"], row["cells_mean"]], 1.8, atol=0.09)


@pytest.mark.parametrize(
    ("function", "keywords", "absent"),
    [
        (pzazz.fit, FIT_KEYWORDS, set()),
        (pzazz.run, FIT_KEYWORDS, set()),
        (pzazz.nz, FIT_KEYWORDS, {"distil"}),
        (pzazz.compare, FIT_KEYWORDS, {"method", "contours", "distil"}),
        (pzazz.predict, PREDICT_KEYWORDS | {"check_units": True}, {"where"}),
        (pzazz.PhotoZ.predict, PREDICT_KEYWORDS, {"where"}),
    ],
)
def test_a_signature_names_every_option_with_its_default(function, keywords, absent):
    parameters = inspect.signature(function).parameters
    assert keywords.keys() - parameters.keys() == absent
    for name in keywords.keys() - absent:
        assert parameters[name].default == keywords[name], name


def test_misspelt_keywords_are_refused_with_the_nearest_name(tmp_path):
    with pytest.raises(InputError, match=r"unknown setting 'basi'\. Did you mean 'basis'"):
        pzazz.fit(TRAIN, method="gpz", basi=3)
    with pytest.raises(InputError, match=r"unknown setting 'basi'\. Did you mean 'basis'"):
        pzazz.compare(TRAIN, methods="gpz", basi=3)
    model = pzazz.fit(TRAIN, method="gpz", basis=3)
    with pytest.raises(InputError, match=r"unknown option 'units'\. Did you mean 'unit'"):
        model.predict(TRAIN, units="ab")
    with pytest.raises(InputError, match=r"unknown option 'units'\. Did you mean 'unit'"):
        pzazz.predict(model, TRAIN, tmp_path / "z.csv", units="ab")
    with pytest.raises(InputError, match=r"unknown option 'units'\. Did you mean 'unit'"):
        pzazz.read_catalog(TRAIN, units="ab")


def test_a_setting_given_to_compare_reaches_its_methods(tmp_path):
    pzazz.compare(TRAIN, relation(30, 2), methods="gpz", basis=3, output=tmp_path)
    assert "GPz(basis=3)" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("space", "measurements"), [(None, 1), (("g-r", "r"), 2)])
def test_a_run_lists_its_options_and_reuses_the_shift(space, measurements, tmp_path, monkeypatch):
    calls, measure = [], DensityRatio.measure
    monkeypatch.setattr(DensityRatio, "measure", lambda *args: calls.append(1) or measure(*args))
    train, target = (catalog.with_bands(list("gri")) for catalog in pzazz.simulate(200, 200))
    method = pzazz.Adapt(pzazz.GPz(), DensityRatio(components=2, space=space))
    result = pzazz.run(train, target, tmp_path, method=method, seed=2, basis=3)
    assert len(calls) == measurements
    facts = {row["Item"]: row["Value"] for row in result.report[-1].items[0].rows}
    assert facts["Options"] == f"method={method}, seed=2, basis=3"


def test_a_model_pickles_as_its_file_and_names_no_module(tmp_path):
    model = pzazz.fit(TRAIN, method="gpz", basis=3)
    model.save(tmp_path / "model.pzazz")
    content, pickled = (tmp_path / "model.pzazz").read_bytes(), pickle.dumps(model)
    assert content in pickled
    assert b"pzazz." not in pickled.replace(content, b"")
    for twin in pickle.loads(pickled), copy.copy(model), copy.deepcopy(model):
        assert_array_equal(twin.predict(TRAIN).mass, model.predict(TRAIN).mass)


def test_a_users_own_class_travels_with_its_pickled_model():
    cloudpickle = pytest.importorskip("cloudpickle")

    class Wrapped(pzazz.Model):
        inner: pzazz.Model

        def predict(self, catalog):
            return self.inner.predict(catalog)

    model = pzazz.fit(TRAIN, method="gpz", basis=3)
    job = cloudpickle.dumps((replace(model, core=Wrapped(model.core)), TRAIN))
    code = "import pickle, sys; m, c = pickle.load(sys.stdin.buffer); print(len(m.predict(c)))"
    done = subprocess.run([sys.executable, "-c", code], input=job, capture_output=True, check=True)
    assert done.stdout.strip() == b"100"
