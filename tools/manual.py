"""The generated parts of the manual. MkDocs loads this file as a hook.

Run as a script, it writes the lensing walk-through's notebook.
"""

import inspect
import json
import re
from pathlib import Path

import click

import pzazz
from pzazz.cli.commands import cli

DOCS = Path(__file__).parents[1] / "docs"


def commands() -> str:
    """Each command's own help."""
    parts = []
    for name, command in cli.commands.items():
        context = click.Context(command, info_name=f"pzazz {name}", terminal_width=110)
        parts.append(f"## pzazz {name}\n\n```text\n{command.get_help(context)}\n```")
    return "\n\n".join(parts)


def api() -> str:
    """A directive of mkdocstrings for each public name, by kind."""
    kinds = {"Functions": [], "Values": [], "Estimators and their parts": []}
    for name in sorted(pzazz.api.__all__, key=str.lower):
        value = getattr(pzazz, name)
        if inspect.isfunction(value):
            kind = "Functions"
        elif value.__module__.startswith("pzazz.methods"):
            kind = "Estimators and their parts"
        else:
            kind = "Values"
        kinds[kind].append(f"::: {value.__module__}.{value.__qualname__}")
    return "\n\n".join("\n\n".join([f"## {kind}", *names]) for kind, names in kinds.items())


def on_page_markdown(markdown: str, **_: object) -> str:
    """Fill in the places that a page leaves for generated text."""
    for generate in commands, api:
        place = f"<!-- {generate.__name__} -->"
        if place in markdown:
            markdown = markdown.replace(place, generate())
    return markdown


def notebook(markdown: str) -> str:
    """A page as a Jupyter notebook, in which its commands and its Python are cells."""
    cells = []
    pieces = re.split(r"```(sh|python)\n(.*?)\n```", re.sub(r"!\[.*\n", "", markdown), flags=re.S)
    for at in range(0, len(pieces), 3):
        text, language, code = [*pieces[at : at + 3], "", ""][:3]
        cells.append({"cell_type": "markdown", "metadata": {}, "source": text.strip()})
        if code:
            source = re.sub(r"(?m)^pzazz ", "!pzazz ", code) if language == "sh" else code
            cell = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
            cells.append(cell | {"source": source})
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    content = {"cells": cells, "metadata": {"kernelspec": kernel}, "nbformat": 4}
    return json.dumps(content | {"nbformat_minor": 4}, indent=1) + "\n"


if __name__ == "__main__":
    page = (DOCS / "lensing.md").read_text(encoding="utf-8")
    (DOCS / "lensing.ipynb").write_text(notebook(page), encoding="utf-8")
