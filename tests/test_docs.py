"""The manual's commands, run as written."""

from pathlib import Path

import pytest
from helpers import follow, page, pzazz_cli


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


def test_the_readme():
    pzazz_cli("simulate", "-o", ".", "--format", "fits", "--train-size", 150, "--target-size", 150)
    Path("train.fits").rename("spectra.fits")
    Path("target.fits").rename("survey.fits")
    assert follow(page("README.md")) == 4
    assert Path("out/report.html").is_file()


def test_the_tutorial_and_the_report_page():
    assert follow(page("docs/tutorial.md") + page("docs/report.md")) == 8
    assert Path("scores.pdf").read_bytes().startswith(b"%PDF")


def test_the_hatfield_walk_through():
    assert (
        follow(page("docs/shift.md").split("## The paper's experiment")[1].split("\n## ")[0]) == 2
    )
    assert "Improvement in bias" in Path("hatfield/report.html").read_text(encoding="utf-8")
