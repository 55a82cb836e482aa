import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pzazz
from pzazz.io.qp import read_qp
from pzazz.io.tables.dispatch import read_columns

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODEL = FIXTURES / "format1" / "gpz.pzazz"


@pytest.mark.parametrize(
    "path",
    sorted(FIXTURES.glob("format*/*.pzazz")),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_a_stored_model_still_gives_its_stored_outputs(path):
    pdfs = pzazz.load(path).predict(path.with_name("sources.csv"))
    assert_allclose(pdfs.mass, read_qp(path.with_suffix(".hdf5"))[1], atol=1e-4)
    for name, column in read_columns(path.with_suffix(".csv")).items():
        if column.dtype.kind in "fi":
            assert_allclose(
                pdfs.estimates[name],
                np.ma.filled(column.astype(float), np.nan),
                atol=1e-3,
                err_msg=name,
            )


def rewritten(path, change):
    with zipfile.ZipFile(MODEL) as source, zipfile.ZipFile(path, "w") as archive:
        for name in source.namelist():
            held = source.read(name)
            archive.writestr(name, change(json.loads(held)) if name.endswith(".json") else held)
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document: json.dumps(document | {"version": 99}), "Upgrade pzazz"),
        (lambda document: json.dumps(document).replace("GPzModel", "Later"), "Upgrade pzazz"),
        (lambda document: json.dumps(document | {"model": 3}), "not a model"),
        (
            lambda document: json.dumps(document | {"model": json.loads("[" * 200 + "]" * 200)}),
            "at most 100 deep",
        ),
        (lambda _: "[" * 100_000, "damaged"),
    ],
)
def test_a_foreign_model_is_refused(tmp_path, change, message):
    with pytest.raises(pzazz.InputError, match=message):
        pzazz.load(rewritten(tmp_path / "model.pzazz", change))


@pytest.mark.parametrize(
    "damage",
    [
        lambda held: held[: len(held) // 2],
        lambda held: held[:-900] + b"x" * 9 + held[-891:],
        lambda _: b"",
    ],
)
def test_a_damaged_model_is_refused(tmp_path, damage):
    (tmp_path / "model.pzazz").write_bytes(damage(MODEL.read_bytes()))
    with pytest.raises(pzazz.InputError, match=r"model\.pzazz: .*damaged"):
        pzazz.load(tmp_path / "model.pzazz")


def test_every_stored_model_loads_in_a_new_process():
    """A stored class can be loaded only once its module has been imported."""
    paths = sorted(FIXTURES.glob("format*/*.pzazz"))
    code = (
        "import sys, pzazz; print(sum(pzazz.load(path).stars is not None for path in sys.argv[1:]))"
    )
    found = subprocess.run(
        [sys.executable, "-c", code, *paths], capture_output=True, text=True, check=True
    )
    assert found.stdout == "2\n"


def test_a_stored_model_still_gives_properties():
    path = FIXTURES / "format2" / "population-stars.pzazz"
    found = pzazz.load(path).predict(path.with_name("sources.csv"), properties=True).estimates
    assert np.nanmedian(found["M_V"]) == pytest.approx(-18.96, abs=0.05)
