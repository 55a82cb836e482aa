"""Draw the manual's pictures: `python tools/draw_pictures.py DATA [NAME ...]`.

DATA is the folder of survey data. The walk-throughs' pictures come from those pages' own code.
"""

import argparse
import contextlib
import re
import shlex
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from astropy.table import Table

import pzazz
from pzazz.cli.commands import cli
from pzazz.core.stored import walk
from pzazz.methods.population.joining import JoinedModel
from pzazz.methods.population.library import load_library
from pzazz.methods.population.spectra import WAVELENGTH
from pzazz.report import confidence, figures, photometry
from pzazz.workflows import run_tables

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "benchmarks"))
from filters import FILTERS  # noqa: E402

CURVES = FILTERS["deep2"]
PEERS = {"flexzboost": "FlexZBoost", "gpz++": "GPz++", "rail-gpz": "RAIL's GPz"}
PEERS |= {"rail-tpz": "RAIL's TPZ", "rail-knn": "RAIL's neighbours"}


@cache
def suite(name, part):
    """A set's "train" or "test" catalogue."""
    return pzazz.read_catalog(DATA / "suite" / name / f"{part}.parquet")


@cache
def faint(method):
    """A model of DEEP2's bright galaxies, and its PDFs of the faint ones."""
    train = None if method == "population" else suite("deep2_shift", "train")
    target = suite("deep2_shift", "test")
    model = pzazz.fit(train, target.without_redshifts(), method=method, filters=CURVES)
    return model, model.predict(target)


def outcomes(method):
    """Of the faint galaxies."""
    return pzazz.Outcomes.of(faint(method)[1], suite("deep2_shift", "test"))


def panels(count, width=3.3, height=3.0, **options):
    """A row of axes."""
    return plt.subplots(1, count, figsize=(count * width, height), layout="constrained", **options)[
        1
    ]


def follow(page, section):
    """Run the commands and the Python of a page's numbered section."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8").split(f"\n## {section}.")[1]
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text.split("\n## ")[0], re.S):
        if language == "python":
            exec(code, {})
        else:
            cli(shlex.split(code)[1:], standalone_mode=False)


def peers():
    """The scores that benchmarks/accuracy.py saved, beside the peers'."""
    theirs = pd.read_csv(DATA / "peers.csv").set_index(["peer", "set"])
    ours = pd.read_csv(ROOT / "benchmarks/scores/auto.csv", index_col="set").drop("dc2")
    unaided = pd.read_csv(ROOT / "benchmarks/scores/population.csv", index_col="set")
    labels = {"nmad": "Scatter (NMAD)", "outliers": "Outliers (%)", "nll": "-ln p(true z)"}
    axes = panels(3, height=3.6, sharey=True)
    for ax, (key, label) in zip(axes, labels.items(), strict=True):
        for (peer, name), marker in zip(PEERS.items(), "s^vDx", strict=True):
            values = theirs.loc[peer].reindex(ours.index)[key]
            ax.scatter(values, ours.index, 16, "0.55", marker=marker, label=name)
        alone = unaided.reindex(ours.index)[key]
        ax.scatter(alone, ours.index, 45, "none", edgecolor="C1", label="pzazz, no spectra")
        ax.scatter(ours[key], ours.index, 45, "C0", label="pzazz")
        ax.set(xlabel=f"{label}; lower is better")
        ax.grid(axis="y", alpha=0.3)
    axes[0].set(xscale="log", xticks=[0.01, 0.03, 0.1], xticklabels=["0.01", "0.03", "0.1"])
    axes[0].invert_yaxis()
    plt.gcf().legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=7)


def redshifts():
    """With GPz, with the default, and with no spectra."""
    titles = {"gpz": "GPz", "auto": "pzazz", "population": "pzazz, with no spectra"}
    for ax, (method, title) in zip(panels(3, 3.7, 3.2), titles.items(), strict=True):
        figures.phot_against_spec(ax, outcomes(method))
        ax.set_title(title)


def pdfs():
    """At four ranks of z_conf."""
    found, z = faint("auto")[1], suite("deep2_shift", "test").z
    order = np.argsort(found.estimates["z_conf"])
    for ax, rank in zip(panels(4, 2.6, 2.3), (0.9, 0.4, 0.1, 0.01), strict=True):
        row = order[int(rank * len(order))]
        confidence.one_pdf(ax, found, row, z[row])
        ax.set_xlim(0, 2.2)


def calibration():
    """PIT histograms, and what a cut on z_conf buys."""
    honest, wrong, cuts = panels(3)
    for ax, method in (honest, "auto"), (wrong, "gpz"):
        figures.pit_histogram(ax, outcomes(method))
        ax.set_title(method)
    confidence.zconf_tradeoff(cuts, run_tables.zconf_cuts(outcomes("auto")))


def shift():
    """The two catalogues of deep2_shift."""
    samples = (suite("deep2_shift", part).with_bands("gri").magnitude for part in ("train", "test"))
    points = (np.column_stack([r, g - i]) for g, r, i in (sample.T for sample in samples))
    photometry.color_plane(panels(1, 5, 3.6), ("r", "g - i"), *points)


def join():
    """Three galaxies at fixed redshifts beyond most spectra."""
    (model, found), target = faint("auto"), suite("deep2_shift", "test")
    joined = next(walk(model.core, JoinedModel))
    for ax, z in zip(panels(3, height=2.5), (1.2, 1.7, 2.3), strict=True):
        row = np.abs(target.z - z).argmin()
        parts = {"Learner": joined.learnt, "Population model": joined.physical}
        for label, part in parts.items():
            ax.plot(model.grid.centers, part.predict(target[[row]]).density[0], label=label)
        ax.plot(model.grid.centers, found.density[row], "k", label="Joined")
        ax.axvline(target.z[row], color="0.5", linestyle=":", label="Spectroscopic")
        ax.set(xlabel="z", ylabel="p(z)", xlim=(0, 3.2))
    plt.gcf().legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)


def components():
    """The library's mean spectra."""
    library = load_library()
    for ax, is_agn in zip(panels(2, 5, sharey=True), (False, True), strict=True):
        ax.loglog(WAVELENGTH / 1e4, library.spectra[library.is_agn == is_agn, 0].T, linewidth=0.5)
        ax.set(xlabel="Rest wavelength (µm)", xlim=(0.09, 10), ylim=(2e-3, 60))
        ax.set(title="AGN" if is_agn else "Galaxies", ylabel="f$_\\nu$")


def variances():
    """GPz's three."""
    ax, found = panels(1, 5), faint("gpz")[1].estimates
    magnitude = suite("deep2_shift", "test").with_bands("r").magnitude[:, 0]
    table = pd.DataFrame({name: found[name] for name in found if name.startswith("var_")})
    table.groupby(np.round(4 * magnitude.clip(22, 26.5)) / 4).mean().plot(ax=ax, logy=True)
    ax.set(xlabel="r", ylabel="Mean variance in z")


def importance():
    """Of TPZ's attributes."""
    model = pzazz.fit(suite("sdss_qso", "train"), method="tpz")
    confidence.importance(panels(1, 5), run_tables.importances(model.core))


def bias():
    """Against the true redshift."""
    ax, edges = panels(1, 5.5, 3.3), np.arange(0.2, 2.7, 0.3)
    for method in "gpz", "gpz-gcsl", "gpz-divide", "gpz-all", "auto":
        rows = pzazz.metrics.score_by(outcomes(method), "z_spec", bins=edges)
        ax.plot([row["median"] for row in rows], [row["bias"] for row in rows], "o-", label=method)
    ax.axhline(0, color="0.5", linewidth=0.5)
    ax.set(xlabel="Spectroscopic redshift", ylabel="Mean (z_phot - z) / (1 + z)")
    ax.legend()


def student():
    """Sources that it never saw, at the 50th, 90th and 99th percentiles of its loss."""
    target = suite("deep2", "test")
    sample = target[::2].without_redshifts()
    model = pzazz.fit(suite("deep2", "train"), sample, filters=CURVES, distil=True)
    found, exact = (each.predict(target[1::2]) for each in (model, replace(model, student=None)))
    loss = (exact.mass * np.log((exact.mass + 1e-9) / (found.mass + 1e-9))).sum(1)
    for ax, rank in zip(panels(3, height=2.5), (50, 90, 99), strict=True):
        row = np.argsort(loss)[rank * len(loss) // 100]
        ax.plot(model.grid.centers, exact.density[row], "k", label="Exact")
        ax.plot(model.grid.centers, found.density[row], "C1--", label="Distilled")
        low, high = exact[row].quantiles([0.005, 0.995])[0]
        ax.set(xlabel="z", ylabel="p(z)", xlim=(low, high), title=f"{rank}th percentile of loss")
    ax.legend()


@cache
def lensing():
    """The walk-through's command, on DEEP2 with equal weights."""
    for name, part in ("spectra", "train"), ("survey", "test"):
        table = Table.read(DATA / "suite/deep2_shift" / f"{part}.parquet")
        table["shear_weight"] = 1.0
        table.write(f"{name}.fits")
    follow("lensing.md", 2)


def nz():
    """The walk-through's figure."""
    lensing()
    follow("lensing.md", 3)


def budget():
    """The parts of its errors."""
    lensing()
    bins = pd.read_csv("nz/bins.csv", index_col="bin")
    parts = bins.filter(like="mean_error_").div(1 + bins["mean"], axis=0)
    ax = parts.rename(columns=lambda name: name.removeprefix("mean_error_")).plot.bar(
        ax=panels(1, 5.5), rot=0
    )
    ax.axhline(0.002, color="0.3", linestyle=":")
    ax.set(xlabel="Bin", ylabel="Error of the mean / (1 + z)")


def luminosities():
    """The walk-through's figure, from a catalogue that is matched already."""
    (stripe,) = (DATA / "raw/stripe82x_lowz").glob("*.fits")
    Table.read(stripe).write("matched.fits")
    bands = {b: [b.upper(), f"{b.upper()}ERR"] for b in (*"ugrizJHK", "W1", "W2")}
    options = {"z": "REDSHIFT", "id": "REC_NO", "bands": bands, "filters": FILTERS["s82x"]}
    pzazz.run("matched.fits", "matched.fits", "out", xray_flux="FULL_FLUX", **options)
    follow("xray.md", 3)
    Path("out").rename("xray")


def match():
    """The most doubtful source of a simulated field that has a counterpart."""
    rng = np.random.default_rng(1)
    optical = rng.uniform(0, 600, (2500, 2))  # arcseconds
    xray = np.vstack([optical[:160], rng.uniform(0, 600, (40, 2))]) + rng.normal(0, 2, (200, 2))
    tables = ({"ra": 10 + x / 3600, "dec": y / 3600} for x, y in (xray.T, optical.T))
    errors = {"xray": 2, "optical": 0.1}
    pzazz.match(*tables, names=list(errors), error=errors, all_candidates=True).write(
        "candidates.parquet"
    )
    found = pd.read_parquet("candidates.parquet").dropna(subset="optical_id")
    source = found[found.p_match > 0.05].xray_id.value_counts().index[0]
    ax, offsets = panels(1, 3.8, 3.6), optical - xray[source]
    ax.plot(*offsets.T, "o", color="C0")
    ax.plot(0, 0, "k+")
    for sigmas in 1, 2, 3:
        ax.add_patch(plt.Circle((0, 0), 2 * sigmas, fill=False, color="0.6"))
    for row in found[found.xray_id == source].itertuples():
        ax.annotate(f"  {row.p_match:.2f}", offsets[int(row.optical_id)])
    ax.set(xlim=(-9, 9), ylim=(-9, 9), xlabel="Arcseconds", ylabel="Arcseconds", aspect=1)


@cache
def deep_field():
    """The walk-through's command, on JADES."""
    Table.read(DATA / "suite/jades/test.parquet").write("field.fits")
    follow("deep-field.md", 1)


def source():
    """The galaxy nearest z = 11.7."""
    deep_field()
    field = suite("jades", "test")
    chosen = field.id[np.abs(field.z - 11.7).argmin()]
    pzazz.plot("out/model.pzazz", "field.fits", [chosen], PICTURES / "source.png")


def uvj():
    """The walk-through's figure."""
    deep_field()
    follow("deep-field.md", 4)


DRAWINGS = (
    *(peers, redshifts, pdfs, calibration, shift, join, components, variances, importance, bias),
    *(student, nz, budget, luminosities, match, source, uvj),
)
PICTURES = ROOT / "docs" / "pictures"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*")
    chosen = parser.parse_args()
    DATA = chosen.data.resolve()
    plt.switch_backend("agg")
    plt.rcParams["font.size"] = 9
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for draw in DRAWINGS:
            if draw.__name__ in chosen.names or not chosen.names:
                draw()
                if plt.get_fignums():
                    plt.savefig(PICTURES / f"{draw.__name__}.png", dpi=100)
                plt.close("all")
