"""The manual's commands, run as written."""

import re
import shlex
from pathlib import Path

import pytest
from helpers import pzazz_cli

ROOT = Path(__file__).parents[1]


def follow(text):
    """Run each pzazz command and Python block, and return how many there were."""
    count = 0
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.S):
        if language == "python":
            exec(block, {})
            count += 1
        for line in block.replace("\\\n", " ").splitlines() if language == "sh" else ():
            if line.startswith("pzazz "):
                pzazz_cli(*shlex.split(line, comments=True)[1:])
                count += 1
    return count


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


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
    assert follow(page("docs/tutorial.md") + page("docs/report.md")) == 8
    assert Path("scores.pdf").read_bytes().startswith(b"%PDF")


def test_the_hatfield_walk_through():
    assert follow(page("docs/shift.md").split("## The paper's experiment")[1].split("\n## ")[0]) == 2
    assert "Improvement in bias" in Path("hatfield/report.html").read_text(encoding="utf-8")
