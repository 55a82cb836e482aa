import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import relation
from matplotlib.figure import Figure as Canvas

import pzazz
from pzazz.report import Table, photometry
from pzazz.report.export import latex, write_csv

NASTY = "<script>document.title='x'</script>$_"
PROBE = """<iframe src="report.html" style="width:WIDTHpx;height:900px;border:0" onload="
const d = this.contentDocument;
const first = [...d.querySelectorAll('#section-1 table')][0].getBoundingClientRect();
document.body.textContent = JSON.stringify({
  overflow: d.documentElement.scrollWidth - d.documentElement.clientWidth,
  title: d.title, scripts: d.scripts.length, scores: first.bottom,
  drawn: [...d.images].filter(i => i.naturalWidth > 0).length, images: d.images.length,
  fetched: this.contentWindow.performance.getEntriesByType('resource').length});
"></iframe>"""


def placed(catalog, ra):
    rng = np.random.default_rng(0)
    columns = {
        "ra": rng.uniform(ra - 1, ra + 1, len(catalog)) % 360,
        "dec": rng.random(len(catalog)),
        NASTY: catalog.z,
    }
    return replace(catalog, bands=("u", "g", "r", NASTY), columns=columns, keep=("ra", "dec"))


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    train, target = placed(relation(600, 1), 0), placed(relation(400, 2, brightness=22), 3)
    return folder, pzazz.run(
        train, target, folder, method="tpz", realizations=2, compare_with=NASTY, figures="png"
    )


def titles(run):
    return {item.title for section in run.report for item in section.items}


def test_the_first_section_gives_the_scores_the_cuts_and_the_flags(ran):
    verdict, validation = ran[1].report[0], ran[1].validation
    scores, cuts, flags = verdict.items
    assert list(scores.columns)[1:] == [
        "Validation",
        "Reweighted to the target",
        "Target's spectra",
    ]
    assert float(scores.rows[0]["Reweighted to the target"].split()[0]) == pytest.approx(
        validation["reweighted"]["nmad"], abs=1e-3
    )
    assert validation["reweighted"]["nmad"] != validation["nmad"]
    assert cuts.rows[0]["Target kept (%)"] == 100
    assert flags.rows[0]["Sources"] == 400 - ran[1].tally.flagged
    assert "tells the target from the training set" in ran[1].report[1].text


def test_the_report_opens_with_a_verdict_and_a_forecast(ran):
    text, validation = ran[1].report[0].text, ran[1].validation
    expected = validation["forecast"]
    # The target is fainter than the spectra, and this method has no physics.
    assert text.startswith("Only in part")
    assert expected["on_physics"] == 0 and 0.1 < expected["on_neither"] < 0.3
    assert f"{expected['on_spectra']:.0%} of the target rests on spectra" in text
    for name in "nmad", "outliers":
        assert expected[name]["low"] <= validation["target"][name] <= expected[name]["high"]


def test_a_section_appears_only_when_it_applies(ran, tmp_path):
    special = {
        "Sky footprint",
        "Weights",
        "Mixtures and weights",
        "Importance",
        "Beside the other code",
    }
    assert special <= titles(ran[1])
    plain = pzazz.run(
        relation(200, 1), relation(200, 2).without_redshifts(), tmp_path, method="gpz"
    )
    assert not special & titles(plain)
    assert [row["For"] for row in plain.report[-1].items[1].rows] == ["GPz"]
    assert not (tmp_path / "figures").exists()


@pytest.mark.parametrize(("bands", "rows"), [("r", 50), ("gr", 50), ("ugri", 0), ("ugri", 1)])
def test_a_report_survives_few_bands_and_few_sources(tmp_path, bands, rows):
    train, target = (
        catalog.with_bands(list(bands)) for catalog in (relation(60, 1), relation(50, 2)[:rows])
    )
    assert "Example PDFs" in titles(pzazz.run(train, target, tmp_path, method="gpz"))


def test_each_figure_and_table_is_also_a_file(ran):
    items = [item for section in ran[1].report for item in section.items]
    tables = sum(isinstance(item, Table) for item in items)
    counts = {
        ending: len(list((ran[0] / "figures").glob(f"*.{ending}")))
        for ending in ("png", "csv", "tex")
    }
    assert counts == {"png": len(items) - tables, "csv": tables, "tex": tables}
    assert (ran[0] / "report.html").stat().st_size < 5e6


def test_text_stays_text_in_latex_csv_and_notebooks(ran, tmp_path):
    table = Table("", "", [{"a_b": r"=1+\input{x}&%", "n": 0.5}, {"a_b": "[y]", "n": None}])
    assert r"=1+\textbackslash{}input\{x\}\&\% & 0.5 \\" in latex(table)
    write_csv(table, tmp_path / "t.csv")
    assert pd.read_csv(tmp_path / "t.csv")["a_b"][0].startswith("'=")
    model, catalog = ran[1].model, placed(relation(9), 0)
    for value in (catalog, model, model.predict(replace(catalog, id=np.array([NASTY] * 9)))):
        assert "&lt;script&gt;" in value._repr_html_()
        assert "<script" not in value._repr_html_()


def test_a_field_across_ra_zero_is_drawn_whole():
    ax = Canvas().subplots()
    photometry.footprint(ax, {"a": np.array([[359.5, 0], [0.5, 1], [359.9, 0.5]])})
    assert np.ptp(ax.get_xlim()) < 2


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
@pytest.mark.parametrize("width", [1300, 375])
def test_in_a_browser(ran, tmp_path, width):
    (ran[0] / "probe.html").write_text(PROBE.replace("WIDTH", str(width)))
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-quic",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    page = subprocess.check_output(
        ["chromium", *flags, "--dump-dom", (ran[0] / "probe.html").as_uri()],
        timeout=120,
        text=True,
        stderr=subprocess.DEVNULL,
    )
    found = json.loads(re.search(r"<body>(\{.*\})", page)[1])
    assert found["drawn"] == found["images"] > 15
    assert (found["overflow"], found["scripts"], found["fetched"]) == (0, 0, 0)
    assert found["title"] == "Photometric redshifts"
    assert found["scores"] < 900
