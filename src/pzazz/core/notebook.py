"""How values show in a notebook."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any


def summary(title: str, rows: Sequence[Mapping[str, Any]]) -> str:
    """A heading and a small table, all shown as text."""

    def line(tag: str, cells: Any) -> str:
        texts = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
        return (
            "<tr>"
            + "".join(f"<{tag} style='text-align:left'>{escape(text)}</{tag}>" for text in texts)
            + "</tr>"
        )

    body = [line("th", rows[0]), *(line("td", row.values()) for row in rows)] if rows else []
    return f"<b>{escape(title)}</b><table>{''.join(body)}</table>"
