"""How true the errors of `pzazz nz` are, on five bins of equal count.

`peers` needs RAIL_PYTHON, an interpreter that has RAIL's FlexZBoost.
"""

import argparse
import json
import logging
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from astropy.table import Table
from common import SHIFTED, files, rail, show
from filters import FILTERS
from shifts import CURVES, HALVES, fitted_shifts, unshifted

import pzazz


def judged(name, train, target, curves, peers=False, **options):
    """A row for each bin, with misses and errors over 1 + z; and the suggested sources."""
    with tempfile.TemporaryDirectory() as folder:
        photometry = replace(target.without_redshifts(), columns={})
        found = pzazz.nz(train, photometry, folder, filters=curves, threads=1, **options)
        bins = np.asarray(Table.read(Path(folder) / "sources.fits")["bin"])
        suggested = pd.read_csv(Path(folder) / "suggested.csv")["id"].to_numpy()
        stacked = flexzboost_means(train, target, Path(folder)) if peers else None
    rows = []
    for row in found["bins"]:
        z = target.z[bins == row["bin"]]
        scale = 1 + z.mean()
        rows.append(
            {
                "case": name,
                "bin": row["bin"],
                "miss": (row["mean"] - z.mean()) / scale,
                "error": row["mean_error"] / scale,
                "sampling": row["mean_error_sampling"] / scale,
                "width miss": (row["width"] - z.std()) / scale,
                "width error": row["width_error"] / scale,
                "stacked": (row["stacked_mean"] - z.mean()) / scale,
                "reweighted": ((row["neighbours_mean"] or np.nan) - z.mean()) / scale,
            }
        )
        if peers:
            rows[-1]["FlexZBoost"] = (stacked[bins == row["bin"]].mean() - z.mean()) / scale
    return rows, suggested


def flexzboost_means(train, target, folder):
    for name, catalog in ("train", train), ("test", target):
        columns = {"z_spec": catalog.z}
        errors = np.nan_to_num(1.0857 * catalog.error / np.abs(catalog.flux), nan=0.03)
        for band, magnitude, error in zip(
            catalog.bands, catalog.magnitude.T, errors.T, strict=True
        ):
            columns |= {f"mag_{band}": magnitude, f"magerr_{band}": error + 0 * magnitude}
        pd.DataFrame(columns).to_parquet(folder / f"{name}.parquet")
    return np.array(rail("means", folder / "train.parquet", folder / "test.parquet"))


def summarise(rows):
    table, lines = pd.DataFrame(rows), []
    for name, prefix in ("mean", ""), ("width", "width "):
        miss, error = table[f"{prefix}miss"].abs(), table[f"{prefix}error"]
        lines.append(
            {
                "": name,
                "bins": len(table),
                "within 1 (%)": 100 * np.mean(miss < error),
                "within 2 (%)": 100 * np.mean(miss < 2 * error),
                "beyond 4.5": np.sum(miss > 4.5 * error),
                "worst": (miss / error).max(),
                "median error": error.median(),
                "median miss": miss.median(),
            }
        )
    show(lines)
    for other in {"stacked", "reweighted", "FlexZBoost"} & set(table):
        both = table[["miss", other]].dropna().abs()
        print(
            f"{other}, on {len(both)} bins: median miss {both[other].median():.4f} against "
            f"{both.miss.median():.4f}; mean {both[other].mean():.4f} against "
            f"{both.miss.mean():.4f}."
        )
    alike = table[table.case.str.contains("no shift")]
    if len(alike):
        ratio = np.sqrt(np.mean((alike.miss / alike.sampling) ** 2))
        print(
            f"Without a shift, the rms miss is {ratio:.2f} sampling errors, in {len(alike)} bins."
        )
    show(table.loc[(table.miss / table.error).abs().nlargest(6).index].to_dict("records"))


def shifted(options):
    """With curves and, but for jwst, without."""
    for name in SHIFTED:
        train, target = map(pzazz.read_catalog, files(name))
        yield name, train, target, FILTERS[name], options.peers
        if name != "jwst":
            yield f"{name}, no curves", train, target, None


def battery(options):
    """Every second pair has its survey's curves."""
    shifts = [
        s for survey in HALVES[options.half] for s in (unshifted(survey), *fitted_shifts(survey))
    ]
    for k, shift in enumerate(shifts):
        curves = CURVES.get(shift.survey) if k % 2 else None
        yield str(shift), shift.train, shift.target, curves, options.peers and k % 5 == 0


def unaided(options):
    """With no spectra."""
    for name in "deep2", "cosmos_xmm", "jwst", "sdss_mgs", "dc2", "spiders":
        yield name, None, pzazz.read_catalog(files(name)[1]), FILTERS[name]


def follow_up(options):
    """On deep2_shift: 200 more spectra, as suggested or at random."""
    train, target = map(pzazz.read_catalog, files("deep2_shift"))
    rows = []
    for seed in range(options.start, options.seeds, options.stride):
        before, suggested = judged("", train, target, FILTERS["deep2"], seed=seed)
        choices = {
            "suggested": np.isin(target.id, suggested[:200]),
            "random": np.random.default_rng(seed).permutation(len(target)) < 200,
        }
        found = {"none": before}
        for name, chosen in choices.items():
            more = pzazz.Catalog.concatenate([train, target[chosen]])
            found[name] = judged("", more, target, FILTERS["deep2"], seed=seed)[0]
        for key in "miss", "error":
            means = {name: np.mean([abs(row[key]) for row in own]) for name, own in found.items()}
            rows.append({"seed": seed, "mean of": key} | means)
    show(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["shifted", "battery", "unaided", "follow_up"])
    parser.add_argument("--half", choices=list(HALVES), default="design")
    parser.add_argument("--peers", action="store_true", help="also stack FlexZBoost's PDFs")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--stride", type=int, default=1, help="take every so many cases")
    parser.add_argument("--start", type=int, default=0, help="from this one")
    parser.add_argument("--rows", type=Path, help="a file of finished bins, to add to and resume")
    options = parser.parse_args()
    logging.getLogger("pzazz").setLevel(logging.ERROR)
    if options.part == "follow_up":
        raise SystemExit(follow_up(options))
    with tempfile.NamedTemporaryFile() as scratch:
        path = options.rows or Path(scratch.name)
        path.touch()

        def finished():
            return [json.loads(line) for line in path.read_text().splitlines()]

        for case in list(globals()[options.part](options))[options.start :: options.stride]:
            if case[0] not in {row["case"] for row in finished()}:
                lines = [json.dumps(row) + "\n" for row in judged(*case)[0]]
                with path.open("a") as file:
                    file.writelines(lines)
        summarise(finished())
