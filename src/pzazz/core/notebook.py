"""How values show in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any


def summary(title: str, rows: Sequence[Mapping[str, Any]]) -> str:
    """HTML for a heading and a small table. The first row's keys head the columns."""
    lines = [_html_row("td", row.values()) for row in rows]
    if rows:
        lines.insert(0, _html_row("th", rows[0].keys()))
    return f"<b>{escape(title)}</b><table>{''.join(lines)}</table>"


def _html_row(tag: str, values: Iterable[Any]) -> str:
    texts = (f"{value:.4g}" if isinstance(value, float) else str(value) for value in values)
    cells = "".join(f"<{tag} style='text-align:left'>{escape(text)}</{tag}>" for text in texts)
    return f"<tr>{cells}</tr>"
