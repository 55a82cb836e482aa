"""HATS catalogues that LSDB wrote, and predictions inside LSDB."""

import pickle
import shutil
import subprocess
import sys

import lsdb
import nested_pandas as npd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client
from helpers import BANDS, follow, page, pzazz_cli, relation
from numpy.testing import assert_allclose, assert_array_equal

import pzazz
from pzazz import Flag, InputError
from pzazz.integrations.lsdb import predict, predict_partition
from pzazz.io.tables.dispatch import open_table, read_columns

ROWS = 900
MAGNITUDES = [f"mag_{band}" for band in BANDS]


def frame(n, seed):
    catalog, rng = relation(n, seed, error=0.02, gaps=0.1), np.random.default_rng(seed)
    columns = {
        "objectId": 2**60 + np.arange(n),
        "objra": rng.uniform(10, 14, n),
        "objdec": rng.uniform(-2, 2, n),
    }
    columns |= dict(zip(MAGNITUDES, catalog.magnitude.T, strict=True)) | {
        f"magerr_{band}": 0.02 for band in BANDS
    }
    return pd.DataFrame(
        columns | {"z_spec": catalog.z, "kind": rng.choice(["point", "extended"], n), "flags": 7}
    )


TARGET = frame(ROWS, 2)
TARGET.loc[0, MAGNITUDES] = np.nan


def catalog_of(table, **options):
    return lsdb.from_dataframe(table, ra_column="objra", dec_column="objdec", **options)


@pytest.fixture(scope="module")
def model():
    """Its estimates hold text, booleans and integers beside floats."""
    return pzazz.fit(frame(500, 1), method="xray-tpz", split_by="kind", realizations=1, trees=8)


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """A collection with a margin, a thumbnail, light curves and ragged lists."""
    times = pd.DataFrame({"mjd": np.arange(2.0 * ROWS)}, index=np.arange(2 * ROWS) // 2)
    visits = pd.arrays.ArrowExtensionArray(pa.array([[1] * (row % 3) for row in range(ROWS)]))
    table = npd.NestedFrame(TARGET.assign(visits=visits)).join_nested(times, "curve")
    path = tmp_path_factory.mktemp("hats") / "survey"
    catalog = catalog_of(table, catalog_name="main", partition_rows=300, margin_threshold=600)
    catalog.write_catalog(path, create_thumbnail=True, progress_bar=False)
    assert (
        len(catalog.margin.compute()) > 50
        and len({pixel.order for pixel in catalog.get_healpix_pixels()}) > 1
    )
    return path


def assert_as_predicted(found, model):
    found, expected = found.sort_values("objectId"), model.predict(TARGET).estimates
    assert_array_equal(found["objectId"], expected.pop("id"))
    for name, column in expected.items():
        if column.dtype.kind != "f":
            assert (
                found[name].fillna("" if column.dtype.kind == "U" else 0).tolist()
                == column.tolist()
            ), name
        elif "mode" not in name:  # a tie may break either way
            assert_allclose(
                found[name].to_numpy(float, na_value=np.nan), column, atol=1e-4, err_msg=name
            )


# Reading HATS


@pytest.mark.parametrize("inner", ["", "main", "main/dataset"])
def test_each_source_is_read_once_in_lsdbs_order(survey, inner):
    found, expected = read_columns(survey / inner), lsdb.open_catalog(survey).compute()
    assert set(found) == {*TARGET, "_healpix_29"} and open_table(survey / inner).rows == ROWS
    assert_array_equal(found["objectId"], expected["objectId"])
    assert_array_equal(found["mag_u"], expected["mag_u"].to_numpy(float, na_value=np.nan))


def test_pixels_may_be_folders(tmp_path):
    catalog_of(TARGET, partition_rows=300).write_catalog(
        tmp_path / "leaves", npix_suffix="/", progress_bar=False
    )
    assert sorted(read_columns(tmp_path / "leaves")["objectId"]) == TARGET["objectId"].tolist()


def test_opening_reads_one_file_and_needs_no_lsdb(survey, monkeypatch):
    opened, real = [], pq.ParquetFile
    monkeypatch.setattr(
        pq, "ParquetFile", lambda path, **options: opened.append(path) or real(path, **options)
    )
    open_table(survey)
    assert len(set(opened)) == 1
    code = (
        f"import sys, pzazz; pzazz.read_catalog({str(survey)!r}); "
        f"assert not {{'lsdb', 'hats'}} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_catalogue_can_be_matched(survey, tmp_path):
    TARGET[:50].to_csv(tmp_path / "few.csv", index=False)
    options = ["--ra", "objra", "--dec", "objdec", "--error", 0.5]
    pzazz_cli("match", tmp_path / "few.csv", survey, "-o", tmp_path / "matched.fits", *options)
    assert (
        read_columns(tmp_path / "matched.fits")["survey_objectId"].tolist()
        == TARGET["objectId"][:50].tolist()
    )


def test_folders_that_would_lose_or_repeat_sources_are_refused(survey, tmp_path):
    copy = shutil.copytree(survey, tmp_path / "copy")

    def refused(path, message):
        with pytest.raises(InputError, match=message):
            read_columns(path)

    refused(next(copy.glob("*arcs")), "HATS margin")
    refused(tmp_path, "Name one: copy")
    last = sorted(copy.glob("main/dataset/Norder=*/*/*"))[-1]
    left = ROWS - pq.read_metadata(last).num_rows
    pq.write_table(pq.read_table(last, partitioning=None).drop_columns("mag_g"), last)
    refused(copy, f"{last.name}: it has no column 'mag_g'")
    last.unlink()
    refused(copy, "1 have no file")
    assert len(read_columns(f"{copy}/main/dataset/Norder=*", ["objectId"])["objectId"]) == left
    shutil.rmtree(copy / "main")
    refused(copy, "main, is not on this disk")


# Inside LSDB


def test_the_documented_commands_write_what_the_model_predicts(
    survey, model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "survey").symlink_to(survey)
    model.save("model.pzazz")
    assert follow(page("docs/integrations.md").split("## HATS and LSDB")[1].split("\n## ")[0]) == 2
    assert_as_predicted(
        pd.read_parquet("redshifts.parquet").rename(columns={"id": "objectId"}), model
    )
    written = lsdb.open_catalog("survey_photoz")
    found, margin = written.compute(), written.margin.compute()
    assert_as_predicted(found, model)
    assert (found["input_flags"] == 7).all() and len(found["curve.mjd"]) == 2 * ROWS
    assert found["z_phot"].isna().tolist() == (found["flags"] == Flag.NO_PHOTOMETRY).tolist()
    assert_allclose(
        margin["z_phot"].fillna(0), found.loc[margin.index, "z_phot"].fillna(0), atol=1e-4
    )


def test_pdfs_survive_empty_partitions_and_writing(survey, model, tmp_path):
    catalog = lsdb.open_catalog(survey).query("objra < 11")
    assert any(len(part.compute()) == 0 for part in catalog.partitions)
    catalog.map_partitions(predict_partition, model, pdfs=True).write_catalog(
        tmp_path / "z", progress_bar=False
    )
    found = lsdb.open_catalog(tmp_path / "z").compute().sort_values("objectId")
    expected = model.predict(TARGET[TARGET["objra"] < 11]).density
    assert_allclose(np.array(found["pdf"].tolist(), float), expected, atol=1e-3)


def test_other_partitions_in_other_processes_give_the_same(model):
    with Client(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ):
        assert_as_predicted(
            predict(catalog_of(TARGET, partition_rows=60, margin_threshold=None), model).compute(),
            model,
        )


@pytest.mark.parametrize("arrow", [False, True])
def test_a_partition_keeps_its_columns_and_types(model, arrow):
    given = TARGET.drop(columns="objectId").set_index(TARGET.index[::-1] // 2)
    given = given.convert_dtypes(dtype_backend="pyarrow") if arrow else given
    before = given.copy()
    function, unpickled = pickle.loads(pickle.dumps((predict_partition, model)))
    found = function(given, unpickled, pdfs=True)
    pd.testing.assert_frame_equal(given, before)
    pd.testing.assert_frame_equal(found[list(given)[:-1]], given.iloc[:, :-1])
    assert "id" not in found and found["group"].dtype == pd.ArrowDtype(pa.string())
    for rows in 0, 1:  # the first has no photometry
        pd.testing.assert_series_equal(
            function(given[:rows], unpickled, pdfs=True).dtypes, found.dtypes
        )


def test_bands_may_be_elements_of_a_list():
    table = frame(200, 1)
    lists = pd.arrays.ArrowExtensionArray(pa.array(table[MAGNITUDES].to_numpy().tolist()))
    table = table[["objra", "objdec", "z_spec"]].assign(mag=lists)
    model = pzazz.fit(
        table, method="gpz", basis=5, bands={band: f"mag[{at}]" for at, band in enumerate(BANDS)}
    )
    found = predict(catalog_of(table, margin_threshold=None), model).compute()
    assert np.corrcoef(found["z_phot"], found["z_spec"])[0, 1] > 0.8


def test_other_units_are_refused(model):
    fainter = TARGET.assign(**{name: TARGET[name] + 7.5 for name in MAGNITUDES})
    catalog = catalog_of(
        fainter, partition_rows=60, margin_threshold=None
    )  # each too small to tell alone
    for call, source in (predict, catalog), (predict_partition, fainter):
        with pytest.raises(InputError, match="units or zero points differ"):
            call(source, model)
    assert len(predict_partition(fainter, model, check_units=False)) == ROWS


def test_a_model_file_is_read_again_when_it_changes(model, tmp_path):
    path = tmp_path / "model.pzazz"
    with pytest.raises(InputError, match="no such file"):
        predict_partition(TARGET, path)
    model.save(path)
    assert "group" in predict_partition(TARGET[:5], path)
    pzazz.fit(frame(100, 1), method="gpz", basis=5).save(path)
    assert "group" not in predict_partition(TARGET[:5], path)
