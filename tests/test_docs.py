"""The manual's commands, run as written."""

import json
import re
from pathlib import Path

import manual
import pandas as pd
import pytest
from helpers import ROOT, follow, page, pzazz_cli

import pzazz
from pzazz.cli.commands import cli


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


def test_the_readme():
    pzazz_cli("simulate", "-o", ".", "--format", "fits", "--train-size", 150, "--target-size", 150)
    Path("train.fits").rename("spectra.fits")
    Path("target.fits").rename("survey.fits")
    assert follow(page("README.md")) == 3
    assert Path("out/report.html").is_file()


def test_the_tutorial_and_the_report_page():
    assert follow(page("docs/tutorial.md") + page("docs/judging.md")) == 8
    assert Path("scores.pdf").read_bytes().startswith(b"%PDF")


def test_the_hatfield_walk_through():
    assert (
        follow(page("docs/shift.md").split("## The paper's experiment")[1].split("\n## ")[0]) == 2
    )
    assert "Improvement in bias" in Path("hatfield/report.html").read_text(encoding="utf-8")


def test_the_lensing_walk_through():
    text = page("docs/lensing.md").replace("-o nz", "-o nz --method gpz")
    assert follow(text) == 3
    assert pd.read_csv("nz/bins.csv")["mean"].is_monotonic_increasing
    assert Path("nz.pdf").read_bytes().startswith(b"%PDF")


def test_its_notebook_is_the_page():
    assert page("docs/lensing.ipynb") == manual.notebook(page("docs/lensing.md"))
    cells = json.loads(page("docs/lensing.ipynb"))["cells"]
    assert [cell["source"][:9] for cell in cells if cell["cell_type"] == "code"] == [
        "import nu",
        "!pzazz nz",
        "import h5",
    ]


def test_the_references_are_complete():
    commands, api = (
        manual.on_page_markdown(page(f"docs/{name}.md")) for name in ("commands", "api")
    )
    for name, command in cli.commands.items():
        own = commands.split(f"## pzazz {name}\n")[1].split("\n## ")[0]
        options = [option for each in command.params for option in each.opts if "-" in option]
        assert all(option in own for option in options)
    assert set(pzazz.api.__all__) <= set(re.findall(r"::: .*\.(\w+)", api))


def test_the_citation_is_of_this_version():
    assert f"\nversion: {pzazz.__version__}\n" in (ROOT / "CITATION.cff").read_text()
