"""What a report is made of, and how it becomes one HTML page that needs no network."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import matplotlib.figure

# Fixed margins: a layout engine would draw every figure twice.
_STYLE = {
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.subplot.left": 0.175,
    "figure.subplot.right": 0.96,
    "figure.subplot.bottom": 0.13,
    "figure.subplot.top": 0.97,
    "figure.subplot.hspace": 0.12,
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "svg.hashsalt": "pzazz",  # the same page for the same run
}


@dataclass(frozen=True)
class Figure:
    """`draw` takes one Matplotlib axes for each of the panels, which are stacked and share their x axis."""

    title: str
    caption: str
    draw: Callable[..., object]
    panels: int = 1

    def drawn(self) -> "matplotlib.figure.Figure":
        import matplotlib.figure

        figure = matplotlib.figure.Figure(figsize=(4.8, 4))
        axes = figure.subplots(self.panels, sharex=True, squeeze=False)[:, 0]
        self.draw(*axes)
        for ax in axes:
            if self.panels > 1:
                ax.label_outer()
            if ax.get_aspect() != "auto":  # leave a square plot's spare width to its colour bar
                ax.set_position((0.125, 0.13, 0.67, 0.84))
            elif self.panels > 1:
                ax.yaxis.set_label_coords(-0.17, 0.5)
        return figure

    def save(self, file: Any, format: str | None = None) -> None:
        """As PDF, PNG or SVG, by the ending; alike whatever the user's Matplotlib settings."""
        import matplotlib.style

        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Glyph .* missing"
            )  # in SVG, Matplotlib only measures the text
            undated = {"metadata": {"Date": None}} if format == "svg" else {}
            self.drawn().savefig(
                file, format=format, dpi=130 if format == "svg" else 250, **undated
            )  # type: ignore[arg-type]


@dataclass(frozen=True)
class Table:
    """The keys of the rows are the headings."""

    title: str
    caption: str
    rows: Sequence[Mapping[str, Any]]
    wide: bool = True  # or no wider than a figure

    @property
    def columns(self) -> dict[str, bool]:
        """Each heading, and whether its column holds numbers."""
        names = [name for row in self.rows for name in row]
        return {
            name: any(isinstance(row.get(name), Real) for row in self.rows)
            for name in dict.fromkeys(names)
        }


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    items: Sequence[Figure | Table] = ()


def render(title: str, sections: Sequence[Section]) -> str:
    """The whole page. Every string is shown as text."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"cell": cell, "image": _image}
    return environment.get_template("page.html").render(title=title, sections=sections)


def cell(value: Any) -> str:
    """A value as a table shows it: counts in full, other numbers to four figures, and a dash for none."""
    if value is None or (isinstance(value, Real) and not math.isfinite(value)):
        return "\N{EN DASH}"
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    return (
        f"{int(value):,}"
        if isinstance(value, Integral)
        else f"{float(f'{float(value):.4g}'):,.10g}"
    )


def with_error(value: float | None, error: float | None) -> str:
    """With no more decimals than the error has."""
    if value is None or error is None or not (error > 0 and math.isfinite(value + error)):
        return cell(value)
    digits = max(0, -math.floor(math.log10(error / 2)))
    return f"{value:.{digits}f}\N{NO-BREAK SPACE}\N{PLUS-MINUS SIGN}\N{NO-BREAK SPACE}{error:.{digits}f}"


def _image(figure: Figure) -> str:
    """A data address that holds the figure."""
    svg = io.BytesIO()
    figure.save(svg, "svg")
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
