import base64
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import matplotlib.figure
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from pzazz.core.flags import Flag
from pzazz.metrics import Outcomes, score_by, scorecard
from pzazz.report import Figure, Section, Table, figures, render
from pzazz.report.page import cell
from pzazz.report.provenance import provenance_section
from pzazz.report.sections import distribution_section, flags_table, scores_section

pytestmark = pytest.mark.filterwarnings("error")
EDGES = np.linspace(0, 3, 31)


def outcomes_of(n, **options):
    rng = np.random.default_rng(n)
    z_phot = rng.uniform(0.5, 2, n)
    mass = np.exp(-0.5 * ((EDGES[1:] - 0.05 - z_phot[:, None]) / 0.1) ** 2)
    estimates = {"z_phot": z_phot, "z_std": rng.random(n)}
    return Outcomes.from_arrays(
        rng.normal(z_phot, 0.1), estimates, EDGES, mass, rng.normal(22, 1, n), **options
    )


class Page(HTMLParser):
    """The tags, text and addresses that a browser would find, and the text inside the figures."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.addresses, self.labels = [], [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(self.addresses[-1].partition(",")[2]))
            self.labels += [element.text for element in svg.findall(".//{*}text")]

    def handle_data(self, data):
        self.text.append(data)


@pytest.fixture
def ax():
    return matplotlib.figure.Figure().subplots()


def test_a_whole_report_needs_no_network_and_shows_users_text_as_it_is():
    name = '_$x^$ <i>"&amp; {{ 7*7 }} 赤方偏移'
    sections = [
        scores_section(name, name, outcomes_of(2000, band=name)),
        distribution_section(EDGES, np.ones(30), {name: np.ones(3)}),
        provenance_section({name: name}),
        Section("", "", [Table(name, name, [{name: 1}]), Figure(name, name, lambda ax: None)]),
    ]
    html = render(name, sections)
    page = Page(html)
    assert page.tags.count("img") == 8 and "i" not in page.tags and "script" not in page.tags
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert not re.search(r"https?:|url\(|@import", html)
    assert page.text.count(name) == 12
    assert {f"AB magnitude in {name}", f"{name} (3)"} <= set(page.labels)


def test_the_page_neither_follows_nor_changes_matplotlibs_settings():
    sections = [distribution_section(EDGES, np.ones(30), {})]
    plain = render("A", sections)
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert render("A", sections) == plain
        assert matplotlib.rcParams["font.size"] == 30


def test_matplotlib_is_imported_only_to_draw_and_pyplot_never():
    script = """
import sys
from pzazz.report import Figure, Section, render
assert "matplotlib" not in sys.modules
render("", [Section("", "", [Figure("", "", lambda ax: ax.plot([1]))])])
assert "matplotlib.figure" in sys.modules and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_table_holds_the_scorecards_values_and_errors():
    outcomes = outcomes_of(300)
    card = scorecard(outcomes)
    rows = {row["Metric"]: row for row in scores_section("", "", outcomes).items[0].rows}
    low, high = card["intervals"]["nmad"]
    assert rows["Sources"]["Value"] == 300
    assert rows["NMAD"]["Value"] == approx(card["nmad"], abs=(high - low) / 20)
    assert float(rows["NMAD"]["Error"][2:]) == approx((high - low) / 2, rel=0.05)


@pytest.mark.parametrize(
    ("outcomes", "images", "tables"),
    [
        (outcomes_of(0), 0, 0),
        (outcomes_of(1), 3, 2),
        (outcomes_of(3, weight=np.zeros(3)), 0, 0),
        (replace(outcomes_of(3), z_phot=np.full(3, np.nan)), 3, 2),
        (Outcomes(np.linspace(0.1, 1, 99), np.linspace(0.1, 1, 99)), 2, 1),
    ],
)
def test_a_section_holds_only_what_the_outcomes_allow(outcomes, images, tables):
    page = Page(render("", [scores_section("", "", outcomes)]))
    assert (page.tags.count("img"), page.tags.count("table")) == (images, tables)
    assert not {"nan", "inf"} & set(page.text)


def test_few_sources_are_points(ax):
    figures.phot_against_spec(ax, Outcomes(np.array([1.0, 2, 3]), np.array([0.5, np.nan, 0.7])))
    assert ax.collections[0].get_offsets().tolist() == [[1, 0.5], [3, 0.7]]


def test_many_sources_are_a_density_that_loses_none(ax):
    rng = np.random.default_rng(0)
    z_spec = np.append(rng.uniform(1, 2, 4999), 15)
    z_phot = rng.uniform(0, 1, 5000)
    weight = rng.random(5000)
    figures.phot_against_spec(ax, Outcomes(z_spec, z_phot, weight))
    counts, top = ax.images[0].get_array().filled(0), ax.get_xlim()[1]
    expected = np.histogram2d(
        z_phot, z_spec.clip(0, top), len(counts), [(0, top)] * 2, weights=weight
    )[0]
    assert top < 2.2 and counts == approx(expected / weight.mean())


def test_the_pit_histogram_honours_weights(ax):
    figures.pit_histogram(
        ax, Outcomes(np.ones(2), np.ones(2), np.array([3.0, 1]), pit=np.array([0.1, 1]))
    )
    assert ax.patches[-1].get_data().values == approx([3.75, 0, 0, 0, 1.25])


def test_distributions_are_densities_of_unit_area(ax):
    spectra = {"some": np.array([0.5, 1.5, np.nan, -99]), "none": np.array([np.nan])}
    figures.redshift_distribution(ax, np.array([0, 1, 3.0]), np.array([6, 4.0]), spectra)
    stacked, counted = (patch.get_data() for patch in ax.patches)
    assert stacked.values == approx([0.6, 0.2])
    assert counted.values @ np.diff(counted.edges) == approx(1)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["Stacked PDFs", "some (2)"]


def test_an_empty_target_draws_no_distribution(ax):
    figures.redshift_distribution(ax, EDGES, np.zeros(30), {})
    assert not ax.patches and ax.get_legend() is None


def test_a_trend_leaves_out_sparse_bins(ax):
    z = np.repeat([1.0, 2, 3], [20, 2, 20])
    figures.score_trend(ax, score_by(Outcomes(z, z + 0.4), "z_spec", 3), "bias", "z_spec")
    assert ax.lines[0].get_xydata() == approx(np.array([[1, 0.2], [3, 0.1]]))


@pytest.mark.parametrize(("metric", "perfect"), [("fr15", 100), ("fr05", 100), ("outliers", 0)])
def test_a_trends_reference_line_is_the_perfect_score(ax, metric, perfect):
    figures.score_trend(ax, score_by(outcomes_of(100), "z_spec", 3), metric, "z_spec")
    assert list(ax.lines[1].get_ydata()) == [perfect, perfect]


def test_flags_are_counted_and_explained():
    table = flags_table({Flag.OUTSIDE_COVERAGE: 30, Flag.STAR: 0, Flag.NO_PHOTOMETRY: 20}, 40, 2000)
    assert [(row["Flag"][:4], row["Sources"], row["Share (%)"]) for row in table.rows] == [
        ("none", 1960, 98),
        ("1: n", 20, 1),
        ("2: u", 30, 1.5),
    ]
    assert flags_table({}, 0, 0).rows[0]["Sources"] == 0


@given(st.floats(-1e12, 1e12, allow_subnormal=False), st.integers(-(2**63), 2**63 - 1))
def test_cells_keep_four_figures_of_a_number_and_all_of_a_count(number, count):
    assert float(cell(np.float64(number)).replace(",", "")) == approx(number, rel=5.1e-4, abs=0)
    assert int(cell(np.int64(count)).replace(",", "")) == count
