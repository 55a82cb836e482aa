"""Scores the defaults on the battery of shifts, and prints the worst cases first."""

import argparse
import logging
from functools import cache

import numpy as np
from common import scored, show
from shifts import (
    CURVES,
    HALVES,
    disjoint_cuts,
    fitted_shifts,
    noise_shifts,
    offset_shifts,
    target_cuts,
    unshifted,
    with_offsets,
)

import pzazz
from pzazz.core.compute.parallel import using_threads
from pzazz.workflows.expectation import expectation
from pzazz.workflows.options import FitOptions
from pzazz.workflows.training import Training

SIZES = (50, 200, 2000)  # of a target


@cache
def saved_model(survey, method):
    """Fitted with no target, as a model that is handed on is."""
    return pzazz.fit(unshifted(survey).train, method=method)


def fitted(shift, method, with_filters):
    """The model, and what a run would forecast for the target."""
    keywords = {"method": method, "filters": CURVES.get(shift.survey) if with_filters else None}
    options = FitOptions.from_keywords(keywords, has_training=True)
    with using_threads():
        training = Training.of(shift.train, shift.target.without_redshifts(), options)
        fit = training.fit()
        held_out = fit.held_out()
        is_shifted = fit.shift is not None and fit.shift.distinct
        weight = fit.shift.weights if is_shifted else training.train.weight
        return fit.model, expectation(training, fit.model, held_out, weight[held_out.rows])


def scores(model, target):
    pdfs = model.predict(target.without_redshifts(), check_units=False)
    inside = (pdfs.estimates["z_lo68"] <= target.z) & (target.z <= pdfs.estimates["z_hi68"])
    return scored(pdfs, target.z) | {"coverage": 100 * inside.mean()}


def summarise(title, rows, badness, shown):
    print(f"## {title}\n")
    show(sorted(rows, key=badness, reverse=True)[:shown])


def fits(surveys, options):
    """A method beside the plain network, each fitted to every pair."""
    rows = []
    for shift in [shift for survey in surveys for shift in fitted_shifts(survey)][
        :: options.stride
    ]:
        model, expected = fitted(shift, options.method, options.filters)
        network = pzazz.fit(shift.train, shift.target.without_redshifts(), method="network")
        ours, plain = scores(model, shift.target), scores(network, shift.target)
        row = {"shift": str(shift), "NLL": ours["nll"], "bias": ours["tomo"]}
        row |= {"NLL lost": ours["nll"] - plain["nll"], "bias added": ours["tomo"] - plain["tomo"]}
        row["network's bias"] = plain["tomo"]
        for name, (low, _, high) in expected.scores.items():
            row[f"{name} in range"] = low <= ours[name] <= high
        rows.append(row)

    def badness(row):
        return max(row["NLL lost"] / 0.03, row["bias added"] / 0.01)

    summarise(f"{options.method} against network", rows, badness, options.shown)
    print(
        f"{sum(badness(row) > 1 for row in rows)} of {len(rows)} lose over 0.03 in NLL or 0.01 in "
        "bias."
    )
    for key in ("NLL lost", "bias added", "bias", "network's bias"):
        values = [row[key] for row in rows]
        print(
            f"{key}: worst {max(values):.3f}, mean {np.mean(values):.3f}, "
            f"median {np.median(values):.4f}"
        )
    for name in "outliers", "nmad":
        held = sum(row[f"{name} in range"] for row in rows)
        print(f"The forecast range holds the true {name} in {held} of {len(rows)}.")


def noise(surveys, options):
    """A saved model on targets with stated noise, and on the same with the noisy band removed."""
    rows = []
    for shift in [shift for survey in surveys for shift in noise_shifts(survey)][:: options.stride]:
        model, target = saved_model(shift.survey, options.method), shift.target
        noisy = scores(model, target)
        row = {
            "shift": str(shift),
            "coverage": noisy["coverage"],
            "NLL": noisy["nll"],
            "NLL lost": np.nan,
        }
        if len(shift.change) == 1:
            hidden = np.tile([band in shift.change for band in target.bands], (len(target), 1))
            row["NLL lost"] = noisy["nll"] - scores(model, target.hiding(hidden))["nll"]
        rows.append(row)
    summarise("Stated noise: coverage", rows, lambda row: abs(row["coverage"] - 69), options.shown)
    single = [row for row in rows if np.isfinite(row["NLL lost"])]
    summarise("Stated noise against no band", single, lambda row: row["NLL lost"], options.shown)
    coverage, lost = (
        np.array([row["coverage"] for row in rows]),
        np.array([row["NLL lost"] for row in single]),
    )
    print(
        f"Coverage is 63 to 75% in {np.sum((coverage >= 63) & (coverage <= 75))} of {len(rows)} "
        "targets."
    )
    print(f"The NLL is worse than with no band in {np.sum(lost > 0)} of {len(lost)}.")
    print(f"It is worse by over 0.01 in {np.sum(lost > 0.01)}, and by {lost.max():.3f} at most.")


def is_refused(model, target):
    try:
        model.open(target.without_redshifts())
    except pzazz.InputError:
        return True
    return False


def cuts(surveys, options):
    """Selections that a saved model takes for offsets. `fit` corrects by the same test."""
    rows, count = [], 0
    for survey in surveys:
        own = [
            (shift, pzazz.fit(shift.train, method="tpz", trees=2))
            for shift in [*fitted_shifts(survey), *disjoint_cuts(survey)][:: options.stride]
        ]
        shared = [
            (shift, saved_model(survey, options.method))
            for shift in list(target_cuts(survey))[:: options.stride]
        ]
        for shift, model in own + shared:
            for size in sorted({min(size, len(shift.target)) for size in SIZES}):
                count += 1
                target = shift.target[:size]
                if is_refused(model, target):
                    rows.append({"shift": str(shift), "rows": size})
    if rows:
        summarise("Cuts taken for offsets", rows, lambda row: row["rows"], options.shown)
    print(f"{len(rows)} of {count} cut targets are taken for offsets.")


def offsets(surveys, options):
    """What an offset costs in NLL, and what is left of that once it is measured and corrected."""
    rows = []
    for shift in [shift for survey in surveys for shift in offset_shifts(survey)][
        :: options.stride
    ]:
        model = saved_model(shift.survey, options.method)
        clean = scores(model, unshifted(shift.survey).target)["nll"]
        cost = scores(model, shift.target)["nll"] - clean
        for size in SIZES:
            found = model.layout.find_offsets(shift.target[:size].without_redshifts())
            left = cost
            if found:
                left = scores(model, with_offsets(shift.target, found))["nll"] - clean
            rows.append(
                {
                    "shift": str(shift),
                    "rows": size,
                    "cost": cost,
                    "found": bool(found),
                    "left": left,
                }
            )
    summarise("Offsets", rows, lambda row: row["left"], options.shown)
    for size in SIZES:
        costly = [row for row in rows if row["rows"] == size and row["cost"] > 0.1]
        cost, left = (np.mean([row[key] for row in costly]) for key in ("cost", "left"))
        print(
            f"Up to {size} rows: "
            f"{sum(row['found'] for row in costly)} of {len(costly)} offsets that cost over 0.1 "
            f"are found; their mean cost falls from {cost:.3f} to {left:.3f}."
        )
    print(
        f"A correction adds at most {max(row['left'] - row['cost'] for row in rows):.3f} to the "
        "NLL."
    )


PARTS = {"cuts": cuts, "offsets": offsets, "noise": noise, "fits": fits}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--half", choices=list(HALVES), default="design")
    parser.add_argument("--surveys", help="only these, with commas")
    parser.add_argument("--method", default="auto")
    parser.add_argument(
        "--quick",
        dest="stride",
        action="store_const",
        const=7,
        default=1,
        help="every seventh pair",
    )
    parser.add_argument("--filters", action="store_true", help="give the fits their filter curves")
    parser.add_argument("--shown", type=int, default=8, help="rows of each table")
    options = parser.parse_args()
    logging.getLogger("pzazz").setLevel(logging.ERROR)
    for part in options.parts:
        PARTS[part](
            options.surveys.split(",") if options.surveys else HALVES[options.half], options
        )
        print(flush=True)
