"""What a report is made of, and how it becomes one HTML page that needs no network."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from pzazz.report.source import SIZE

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
    """A figure, which is drawn only when it is saved or shown.

    Attributes
    ----------
    title, caption : str
        The text above and below it.
    draw : callable
        Takes one Matplotlib axes for each panel, and draws on them.
    panels : int, default 1
        The number of panels. They are stacked, and share their x axis.
    """

    title: str
    caption: str
    draw: Callable[..., object]
    panels: int = 1

    def drawn(self) -> "matplotlib.figure.Figure":
        """Draw it on a new Matplotlib figure."""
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
        """Save it, in a style that does not depend on the user's Matplotlib settings.

        Parameters
        ----------
        file : path or binary file
            Where to write.
        format : {"pdf", "png", "svg"}, optional
            By default, the ending of the file's name.
        """
        options: dict[str, Any] = {"dpi": 250}
        if format == "svg":  # for the page: small, and without a date, so that it repeats
            options = {"dpi": 130, "metadata": {"Date": None}}
        with own_style():
            self.drawn().savefig(file, format=format, **options)


class WideFigure(Figure):
    """A figure of one source, across the page. Its `draw` takes a whole Matplotlib figure."""

    wide = True

    def drawn(self) -> "matplotlib.figure.Figure":
        """Draw it on a new Matplotlib figure."""
        import matplotlib.figure

        figure = matplotlib.figure.Figure(figsize=SIZE)
        self.draw(figure)
        return figure


@contextmanager
def own_style() -> Iterator[None]:
    """Within this, figures do not depend on the user's Matplotlib settings."""
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # In SVG, Matplotlib only measures the text. The browser finds the glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@dataclass(frozen=True)
class Table:
    """A table of text and numbers.

    Attributes
    ----------
    title, caption : str
        The text above and below it.
    rows : list of dict
        The cells of each row, by heading.
    wide : bool, default True
        Whether it spans the page. If not, it is no wider than a figure.
    """

    title: str
    caption: str
    rows: Sequence[Mapping[str, Any]]
    wide: bool = True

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
    """A heading and a paragraph, followed by figures and tables."""

    title: str
    text: str
    items: Sequence[Figure | Table] = ()


def render(title: str, sections: Sequence[Section]) -> str:
    """Render the whole page as HTML. Every string is escaped."""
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
    """Format a value for a table: a count in full, a number to four figures, a gap as a dash."""
    if value is None or (isinstance(value, Real) and not math.isfinite(value)):
        return "\N{EN DASH}"
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    if isinstance(value, Integral):
        return f"{int(value):,}"
    rounded = float(f"{float(value):.4g}")
    return f"{rounded:,.10g}"  # without an exponent, where that is short enough


def with_error(value: float | None, error: float | None) -> str:
    """Format a value and its error, with no more decimals than the error warrants."""
    if value is None or error is None or not (error > 0 and math.isfinite(value + error)):
        return cell(value)
    decimals = max(0, -math.floor(math.log10(error / 2)))
    plus_minus = "\N{NO-BREAK SPACE}\N{PLUS-MINUS SIGN}\N{NO-BREAK SPACE}"
    return f"{value:.{decimals}f}{plus_minus}{error:.{decimals}f}"


def _image(figure: Figure) -> str:
    """The figure as a data URL."""
    svg = io.BytesIO()
    figure.save(svg, "svg")
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
