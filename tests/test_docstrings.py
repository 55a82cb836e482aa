"""Every public name says what it takes, and every example in a docstring runs."""

import dataclasses
import doctest
import enum
import inspect
import pkgutil
import re
from importlib import import_module

import pytest

import pzazz

# What the manual shows outside `pzazz` itself. None stands for every function of the module.
ELSEWHERE = {
    "pzazz.integrations.lsdb": None,
    "pzazz.integrations.sklearn": ["PhotoZRegressor"],
    "pzazz.metrics": ["intervals", "score_by", "scorecard"],
    "pzazz.report.confidence": None,
    "pzazz.report.figures": None,
    "pzazz.report.photometry": None,
    "pzazz.sed.filters": ["load_filter"],
    "pzazz.sed.photometry": ["flux_table"],
    "pzazz.sed.templates": ["galaxy_templates"],
    "pzazz.simulation": ["Band", "as_columns"],
}


def public_names():
    found = {f"pzazz.{name}": getattr(pzazz, name) for name in pzazz.__all__}
    for path, names in ELSEWHERE.items():
        module = import_module(path)
        for name, value in vars(module).items():
            own = inspect.isfunction(value) and value.__module__ == path and name[0] != "_"
            if name in (names or ()) or (own and names is None):
                found[f"{path}.{name}"] = value
    return found


def public_methods():
    """Those of the values that users hold. A method of an estimator is documented on its base."""
    held = ("Catalog", "Estimator", "Grid", "Matches", "Model", "Outcomes", "PDFs", "PhotoZ")
    for owner in held:
        for name, value in vars(getattr(pzazz, owner)).items():
            function = getattr(value, "__func__", value)
            if name[0] != "_" and inspect.isfunction(function):
                yield f"pzazz.{owner}.{name}", function


def examples():
    for module in pkgutil.walk_packages(pzazz.__path__, "pzazz."):
        if module.name != "pzazz.__main__":
            tests = doctest.DocTestFinder().find(import_module(module.name))
            yield from (test for test in tests if test.examples)


PUBLIC = public_names()
CALLABLE = PUBLIC | dict(public_methods())


def documented_names(text):
    """The names that head an entry of a NumPy-style section, alone or several to a line."""
    names = set()
    sections = r"^(?:Parameters|Other Parameters|Attributes)\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)"
    for section in re.findall(sections, text, re.M | re.S):
        for head in re.findall(r"^\S[^:\n]*", section, re.M):
            names.update(re.findall(r"\w+", head))
    return names


def parameters(value):
    if isinstance(value, enum.EnumType):
        return set(value.__members__)
    if dataclasses.is_dataclass(value):
        return {field.name for field in dataclasses.fields(value)}
    if isinstance(value, type) and issubclass(value, Exception):
        return set()
    return set(inspect.signature(value).parameters) - {"self", "cls"}


@pytest.mark.parametrize("name", CALLABLE)
def test_every_parameter_is_documented(name):
    text = inspect.cleandoc(CALLABLE[name].__doc__ or "")
    assert text
    assert parameters(CALLABLE[name]) - documented_names(text) == set()


@pytest.mark.parametrize("name", [n for n, value in PUBLIC.items() if not isinstance(value, type)])
def test_every_function_has_an_example(name):
    assert ">>> " in PUBLIC[name].__doc__


@pytest.mark.parametrize("example", list(examples()), ids=lambda test: test.name)
def test_an_example_gives_what_it_shows(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example.globs = {}  # so that it must import what it uses
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example).failed == 0
