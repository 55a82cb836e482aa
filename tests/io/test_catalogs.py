import json
import math

import numpy as np
import pyarrow as pa
import pytest
from astropy import units
from astropy.table import MaskedColumn, QTable, Table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pzazz.core.catalog import POGSON, Catalog, State, flux_of
from pzazz.core.errors import InputError
from pzazz.io.catalogs.reading import Band, Reading
from pzazz.io.catalogs.source import open_catalog
from pzazz.io.tables.dispatch import read_columns, write_table

NAN, INF = np.nan, np.inf
MEASURED, UNDETECTED, UNOBSERVED = State.MEASURED, State.UNDETECTED, State.UNOBSERVED


def survey(n=23):
    rng = np.random.default_rng(0)
    columns = {
        "id": 2**62 + 1 + np.arange(n),
        "z_spec": rng.uniform(0, 2, n),
        "RA": rng.uniform(0, 360, n),
    }
    for band in "rug":
        columns[f"mag_{band}"] = np.where(
            rng.random(n) < 0.3, rng.choice([99, -99, NAN], n), rng.normal(23, 1, n)
        )
        columns[f"magerr_{band}"] = rng.uniform(0.01, 0.2, n)
    return columns | {
        "kind": rng.choice(["point", "extended", ""], n),
        "size": rng.uniform(0, 3, n),
    }


def read(source, **options):
    return open_catalog(source, Reading(**options)).read()


def assert_same(one, other):
    assert (one.bands, one.id.tolist(), set(one.columns)) == (
        other.bands,
        other.id.tolist(),
        set(other.columns),
    )
    for name in "flux", "error", "state", "z", "weight":
        assert_array_equal(getattr(one, name), getattr(other, name))
    for name, column in one.columns.items():
        assert_array_equal(column, other.columns[name])


def csv_file(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return tmp_path / "t.csv"


@pytest.mark.parametrize("ending", [".parquet", ".fits", ".csv", ".hdf5", ".ecsv", ".vot"])
@pytest.mark.parametrize("n", [0, 23])
def test_every_format_and_chunk_size_gives_one_catalogue(tmp_path, ending, n):
    write_table(tmp_path / f"t{ending}", survey(n))
    source = open_catalog(tmp_path / f"t{ending}", Reading(columns=("kind",), extras=("size",)))
    expected = read(survey(n), columns=("kind",), extras=("size",))
    for size in 5, 23, 100:
        chunks = list(source.chunks(size))
        assert [len(chunk) for chunk in chunks] == [
            min(size, n - start) for start in range(0, n or 1, size)
        ]
        assert_same(Catalog.concatenate(chunks), expected)
    assert (source.bands, source.reading.keep) == (("u", "g", "r"), ("RA",))
    assert source.describe()["rows"] == n


@pytest.mark.parametrize(
    "name", ["t.fits", "t.fits.gz", "t.parquet", "t.hdf5", "t.csv", "t.ecsv", "t.vot"]
)
def test_files_that_astropy_wrote(tmp_path, name):
    table = Table(
        {
            "id": MaskedColumn([1, 2, 3], mask=[1, 0, 0]),
            "flux_g": MaskedColumn([1e3, 5, -2], mask=[0, 1, 0]),
        }
    )
    table["flux_g"].unit = units.nJy
    options = {"t.hdf5": {"path": "a/b", "serialize_meta": True}, "t.vot": {"format": "votable"}}
    table.write(tmp_path / name, **options.get(name, {}))
    catalog = read(tmp_path / name, unit="njy" if name == "t.csv" else None)
    assert_allclose(catalog.flux[:, 0], [1, NAN, -0.002])
    assert catalog.id.tolist() == [None, 2, 3]


def test_tables_in_memory_agree_and_are_untouched():
    pandas = pytest.importorskip("pandas")
    columns = survey()
    frame = pandas.DataFrame(columns)
    expected = read(survey(), columns=("kind",))
    frames = (
        frame,
        frame.set_index("id"),
        frame.convert_dtypes(),
        frame.astype({"kind": "category"}),
    )
    for source in Table(columns), pa.table(columns), Table(columns).as_array(), expected, *frames:
        assert_same(read(source, columns=("kind",)), expected)
    for name, column in survey().items():
        assert_array_equal(columns[name], column)


@given(st.permutations(list(survey())))
def test_column_order_does_not_matter(order):
    columns = survey()
    assert_same(read({name: columns[name] for name in order}), read(columns))


@pytest.mark.parametrize(
    "bands",
    [
        "FUV NUV u B g V r i z y Y J H Ks K ch1 ch2 W3",
        "f275w f435w f606w f814w f090w f115w f160w f277w f410m f444w f770w f1000w",
        "u_lsst hsc_g IA527 r_lsst band2 band10",
    ],
)
def test_bands_run_blue_to_red(bands):
    assert open_catalog({f"mag_{band}": [20.0] for band in sorted(bands.split())}).bands == tuple(
        bands.split()
    )


def test_given_bands_are_sorted_only_if_all_are_known():
    for names, expected in [(("r", "g"), ("g", "r")), (("r", "odd", "g"), ("r", "odd", "g"))]:
        bands = tuple(Band.parse(f"{name}=a, B") for name in names)
        assert read({"a": [20.0], "b": [0.1]}, bands=bands).bands == expected


def test_letter_case_and_columns_that_are_no_bands():
    names = ["ID", "Z_SPEC", "MAG_r", "MAGERR_r", "mag_R", "mag_g_lsst", "mag_err_g_lsst"]
    names += ["mag_abs_r", "flux_radius", "z_phot", "Dec"]
    reading = open_catalog(dict.fromkeys(names, np.array([20.0]))).reading
    assert (reading.id, reading.z, reading.keep) == ("ID", "Z_SPEC", ("Dec",))
    assert [(band.name, band.error) for band in reading.bands] == [
        ("g_lsst", "mag_err_g_lsst"),
        ("r", "MAGERR_r"),
        ("R", None),
    ]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("kind", "value", "error", "expected"),
    [
        ("mag", 23.9, 0.1, (MEASURED, 1, 0.1 / POGSON)),
        *[("mag", 23.9, bad, (MEASURED, 1, NAN)) for bad in (0, -1, NAN, INF, 99, 1000)],
        ("mag", 99, 26.4, (UNDETECTED, NAN, 0.1)),
        *[
            ("mag", marker, error, (UNDETECTED, NAN, NAN))
            for marker, error in [(99, 99), (99.99, 0.3)]
        ],
        *[
            ("mag", marker, 26.4, (UNOBSERVED, NAN, NAN))
            for marker in (-99, -9999, 0, NAN, INF, -INF, 999)
        ],
        ("flux", 0, 1, (MEASURED, 0, 1)),
        ("flux", -99, 40, (MEASURED, -99, 40)),
        ("flux", 99, 3, (MEASURED, 99, 3)),
        ("flux", 5, -1, (MEASURED, 5, NAN)),
        ("flux", 99, 99, (UNDETECTED, NAN, NAN)),
        *[("flux", -99.9, error, (UNOBSERVED, NAN, NAN)) for error in (-99.9, 0, 0.1, 99.9, NAN)],
        *[
            ("flux", marker, error, (UNOBSERVED, NAN, NAN))
            for marker, error in [(0, 0), (INF, 1), (-1e30, 1)]
        ],
    ],
)
def test_markers_and_bad_errors(kind, value, error, expected, dtype):
    catalog = read(
        {f"{kind}_u": np.array([value], dtype), f"{kind}err_u": np.array([error], dtype)}
    )
    assert_allclose(
        [catalog.state[0, 0], catalog.flux[0, 0], catalog.error[0, 0]], expected, rtol=1e-5
    )


@given(
    st.lists(
        st.tuples(*[st.floats() | st.floats(0, 40) | st.sampled_from([99.0, -99.0])] * 2),
        min_size=1,
    )
)
def test_magnitudes_agree_with_a_loop(rows):
    def slowly(magnitude, error):
        if 0 < magnitude < 50:
            flux = 10 ** ((23.9 - magnitude) / 2.5)
            return MEASURED, flux, (flux * error * math.log(10) / 2.5 if 0 < error < 99 else NAN)
        if 50 <= magnitude <= 100:
            return UNDETECTED, NAN, (10 ** ((23.9 - error) / 2.5) if 10 < error < 40 else NAN)
        return UNOBSERVED, NAN, NAN

    rows = [(magnitude, 0.0 if abs(error) < 1e-200 else error) for magnitude, error in rows]
    catalog = read(dict(zip(["mag_g", "magerr_g"], np.array(rows).T, strict=True)), unit="ab")
    assert_allclose(
        np.hstack([catalog.state, catalog.flux, catalog.error]), [slowly(*row) for row in rows]
    )


@pytest.mark.parametrize(
    ("unit", "value"),
    [
        ("AB", 22.5),
        ("vega", 22.5 - 2.699),
        ("nanomaggy", 1),
        ("njy", 3631),
        ("ujy", 3.631),
        ("mjy", 3.631e-3),
        ("jy", 3.631e-6),
        ("erg/(s cm2 Hz)", 3.631e-29),
    ],
)
def test_units(unit, value):
    assert_allclose(
        read({"w": [value]}, bands=(Band("W1", "w"),), unit=unit).magnitude, 22.5, atol=1e-3
    )


def test_fluxes_are_preferred_only_if_their_unit_is_known():
    both = {"mag_g": [20.0], "flux_g": [7.0]}
    assert_allclose(read(both).flux, flux_of(20.0))
    assert_allclose(read(both, unit="njy").flux, 0.007)
    assert_allclose(read(QTable(both | {"flux_g": [7.0] * units.mJy})).flux, 7000)


def test_a_model_remembers_its_reading():
    train = {
        "G": [1e3],
        "eG": [1.0],
        "R": [2e3],
        "zs": [1.0],
        "name": ["a"],
        "w": [2.0],
        "size": [-99],
        "k": [1],
    }
    bands = (Band("g", "G", "eG"), Band("r", "R"))
    options = Reading(
        "zs", "name", bands, "njy", extras=("size",), weight="w", keep=("k",), group_by="k"
    )
    like = open_catalog(train, options).reading
    assert_same(open_catalog(train, like=like).read(), open_catalog(train, options).read())

    other = open_catalog(
        QTable({"G": [1.0] * units.uJy, "MAG_R": [23.9], "mag_i": [20.0], "SIZE": [3]}), like=like
    )
    assert (other.bands, other.reading.z, other.reading.weight, other.reading.keep) == (
        ("g", "r"),
        None,
        None,
        (),
    )
    assert_allclose(other.read().flux, [[1, 1]])
    assert other.read().column("size").tolist() == [3]
    renamed = open_catalog(
        train | {"new": [5e3]}, Reading(bands=(Band("r", "new"),), unit="njy"), like=like
    ).read()
    assert_allclose(renamed.flux, [[1, 5]])
    assert np.isnan(renamed.column("size")).all()
    with pytest.raises(InputError, match="unknown column 'size'"):
        open_catalog({"G": [1.0]}, like=like)


def test_a_unit_is_remembered_only_for_the_same_column():
    like = open_catalog({"G": [1e3]}, Reading(bands=(Band("g", "G"),), unit="njy")).reading
    assert_allclose(open_catalog({"flux_g": [2.0]}, like=like).read().flux, 2)


@pytest.mark.parametrize(
    "ids",
    [
        ["020086348", "1"],
        [2**62 + 1, 2**62 + 1],
        [2**64 - 1, 1],
        ["1.10", "1e5"],
        ["NA", "銀河"],
        ["9" * 30, "1"],
    ],
)
def test_ids_in_csv(tmp_path, ids):
    assert (
        read(csv_file(tmp_path, "id,mag_g\n" + "".join(f"{id},20\n" for id in ids))).id.tolist()
        == ids
    )


def test_csv_types_are_settled_by_the_whole_file(tmp_path):
    path = csv_file(tmp_path, "id,mag_g,k\n" + "1234567,20,1\n" * 100_000 + "007,20.5,1.5\n")
    first = next(open_catalog(path, Reading(keep=("k",))).chunks(10))
    assert (first.id[0], first.column("k").dtype) == ("1234567", float)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffid,mag_g\r\n1,20.5\r\n2,\r\n",
        "id;mag_g\n1;20.5\n;\n2;NA\n;\n",
        "\n# id, mag_g \n 1, 20.5\n  \n 2, \n",
        '"id"\t"mag_g"\n"1"\t"+2.05E+01"\n2\t--',
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    assert_same(read(csv_file(tmp_path, text)), read({"id": [1, 2], "mag_g": [20.5, NAN]}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,mag_g\n1,20\nTotal,20\n", "Total.*not a source"),
        ("id,mag_g\n1,20,0.1\n", "Expected 2 columns, got 3"),
        ("id,mag_g,mag_g\n1,20,21\n", "several columns are named 'mag_g'"),
    ],
)
def test_ambiguous_csv_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(csv_file(tmp_path, text))


def test_rows_are_numbered_across_chunks_and_sampled_evenly(monkeypatch):
    source = open_catalog({"mag_g": np.full(1000, 20.0)})
    chunks = list(source.chunks(64))
    assert Catalog.concatenate(chunks).id.tolist() == list(range(1000))
    monkeypatch.setattr(source, "chunks", lambda: chunks)
    for size in 0, 100, 5000:
        expected = np.sort(np.argsort(np.random.default_rng(1).random(1000))[:size])
        assert_array_equal(source.sample(size, np.random.default_rng(1)).id, expected)


def test_describe():
    columns = {
        "z_spec": [0.5, -0.001, -99, 0, NAN, 99, 1.5],
        "mag_u": np.ma.array([20, 22, 99, 99, -99, 0, 21], mask=[0] * 6 + [1]),
        "magerr_u": [0.1, -1, 26, 99, 1, 1, 1],
        "flux_g": [1.0] * 7,
        "z_phot": [1.0] * 7,
    }
    found = json.loads(json.dumps(open_catalog(columns).describe(), allow_nan=False))
    u, g = found["bands"]
    assert found["redshifts"] == {"usable": 2, "unusable": 4, "absent": 1, "min": 0.5, "max": 1.5}
    assert u["states"] == {"measured": 2, "undetected": 2, "upper_limit": 0, "unobserved": 3}
    assert {m["value"]: (m["count"], m["taken_as"]) for m in u["markers"]} == {
        "99": (2, "undetected"),
        **dict.fromkeys(["-99", "0", "NaN or empty"], (1, "unobserved")),
    }
    assert (u["median_magnitude"], u["bad_errors"], found["unused"]) == (21, 1, ["z_phot"])
    assert (g["unit"], g["unit_from"]) == ("ujy", "assumed")


def test_a_truth_file_needs_no_bands():
    truth = open_catalog({"id": [4, 5], "z_spec": [0.1, 0.2]}, need_bands=False).read()
    assert (truth.id.tolist(), truth.z.tolist(), truth.flux.shape) == ([4, 5], [0.1, 0.2], (2, 0))


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ({"g": [20.0]}, {}, "no bands.*--band"),
        ({"mag_g": [20.0], "zspc": [1.0]}, {"z": "zsp"}, "Did you mean 'zspc'"),
        ({"mag_g": [20.0]}, {"unit": "njy"}, "fits none"),
        ({"mag_g": [20.0]}, {"unit": "vega"}, "no Vega offset.*'g'"),
        ({"flux_g": [20.0]}, {"unit": "furlong"}, "no magnitude or flux density"),
        (
            {"mag_g": [20.0], "z_spec": [1.0]},
            {"extras": ("z_spec",)},
            "both the redshift and an input",
        ),
        ({"mag_g": ["20,5"]}, {}, "'mag_g' should hold numbers.*20,5"),
        ({"mag_g": [20.0], "id": [1, 2]}, {}, "different lengths"),
        ({"mag_g": np.linspace(-23, -19, 20)}, {}, "no apparent magnitude"),
        ({"g": np.linspace(0.01, 2, 20)}, {"bands": (Band("g", "g"),)}, "give their --unit"),
        *[
            ({"mag_g": [20.0] * 2, "w": [1, bad]}, {"weight": "w"}, "weight in row 2")
            for bad in (-1, NAN, INF)
        ],
    ],
)
def test_faults_name_their_cause(columns, options, cause):
    with pytest.raises(InputError, match=f"^the table: .*{cause}"):
        read(columns, **options)


@pytest.mark.parametrize("text", ["g", "g=", "=a", "g=a,b,c"])
def test_a_malformed_band_is_refused(text):
    with pytest.raises(InputError, match="NAME=VALUE"):
        Band.parse(text)


def test_rail_files_open_as_they_are(data):
    catalog = read(data / "raw/rail_dc2/test_dc2_training_9816.hdf5")
    cleaned = read_columns(data / "suite/dc2/train.parquet")
    assert catalog.bands == tuple(f"{band}_lsst" for band in "ugrizy")
    ours = catalog.magnitude[np.argsort(catalog.z, kind="stable"), 0]
    theirs = cleaned["mag_u"][np.argsort(cleaned["z_spec"], kind="stable")]
    assert_allclose(ours[np.isfinite(theirs)], theirs[np.isfinite(theirs)], rtol=1e-6)
    assert_allclose(
        catalog.error[catalog.state[:, 0] == UNDETECTED, 0], flux_of(26.620825), rtol=1e-5
    )


@pytest.mark.parametrize(
    "unit", [["W1,w2=vega"], ["ab", "W1=vega", "W2=vega"], ["vega", "g=ab"], {"W1,W2": "vega"}]
)
def test_bands_may_have_their_own_units(unit):
    catalog = open_catalog(
        {"mag_g": [20.0], "mag_W1": [15.0], "mag_W2": [14.0]}, Reading.from_options(unit=unit)
    ).read()
    assert_allclose(catalog.magnitude, [[20, 17.699, 17.339]])


@pytest.mark.parametrize(
    ("unit", "cause"),
    [
        ("vega", "--unit W1,W2=vega"),
        ("W9=vega", "unknown band in --unit 'W9'"),
        ("g=njy", "does not fit the column mag_g"),
        ("g=", "cannot understand"),
        (("ab", "vega"), "both ab and vega"),
    ],
)
def test_a_bad_unit_for_a_band_is_refused(unit, cause):
    with pytest.raises(InputError, match=cause):
        read({"mag_g": [20.0], "mag_W1": [15.0]}, unit=unit)
