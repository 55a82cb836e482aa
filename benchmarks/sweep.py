"""Times every method and command on simulated catalogues.

python benchmarks/sweep.py [--data DIR] [methods] [commands] [peers] [scale] [compact]

A cold time is that of a new process, or of the first call in one. A warm time is that of the call
after.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

USUAL = 3000  # training sources
DRAWS = {
    "gpz-resample": 10,
    "gpz-all": 10,
    "combined": 10,
}  # of their usual 100; the time is proportional
FILTERED = ("auto", "population", "templates", "combined", "hierarchical")
FORMATS = ("parquet", "fits", "hdf5", "csv")


def elsewhere(function, *arguments, cores=2):
    """Call one of this file's functions in a new process, so that this one stays small."""
    code = (
        f"import sys; sys.path[:0] = [{str(Path(__file__).parent)!r}]; import sweep; "
        f"sweep.{function.__name__}"
    )
    return timed(
        sys.executable, "-c", code + f"(*{[str(argument) for argument in arguments]})", cores=cores
    )


def simulate(path, kind, rows):
    """Past 10^5 rows the sources repeat, with jitter."""
    import numpy as np

    import pzazz
    from pzazz.io.tables.dispatch import table_writer
    from pzazz.simulation import as_columns

    rows, rng = int(rows), np.random.default_rng(0)
    catalog = (
        pzazz.simulate(rows, 0)[0] if kind == "train" else pzazz.simulate(0, min(rows, 10**5))[1]
    )
    columns = as_columns(catalog, False)
    with table_writer(path) as writer:
        for start in range(0, rows, len(catalog)):
            jitter = {
                name: own + rng.normal(0, 0.01, len(own))
                for name, own in columns.items()
                if "mag_" in name
            }
            writer.write(columns | (jitter | {"id": columns["id"] + start} if start else {}))


def catalog(kind, rows, ending="parquet"):
    if not (path := FOLDER / f"{kind}-{rows}.{ending}").exists():
        elsewhere(simulate, path, kind, rows)
    return path


def options_of(method):
    from pzazz.simulation.galaxies import HATFIELD_BANDS

    filters = (
        {band: str(curve) for band, (curve, _) in HATFIELD_BANDS.items()}
        if method in FILTERED
        else {}
    )
    return filters, {"draws": DRAWS[method]} if method in DRAWS else {}


def cli(*arguments, cores=2):
    return timed(*PZAZZ, *arguments, "--quiet", cores=cores)


def fitted(method, rows=USUAL, cores=2):
    filters, settings = options_of(method)
    flags = [
        f"--{flag}={k}={v}"
        for flag, own in (("filter", filters), ("set", settings))
        for k, v in own.items()
    ]
    model, target = FOLDER / f"{method}-{rows}.pzazz", catalog("target", 10**4)
    catalogs = catalog("train", rows), "--target", target
    return model, cli("fit", *catalogs, "--method", method, *flags, "-o", model, cores=cores)


def predicted(model, rows, *more, ending="parquet", cores=2):
    outputs = "-o", f"z.{ending}", "--pdfs", "pdfs.hdf5", "--pdf-form", "quant"
    return cli("predict", model, catalog("target", rows, ending), *outputs, *more, cores=cores)


def clocked(call):
    start = time.perf_counter()
    found = call()
    return found, time.perf_counter() - start


def method_in_python(method, train, target, *catalogs):
    start = time.perf_counter()
    import pzazz

    filters, settings = options_of(method)
    model = pzazz.fit(train, target, method=method, filters=filters, **settings)
    seconds = [time.perf_counter() - start]
    seconds.append(
        clocked(lambda: pzazz.fit(train, target, method=method, filters=filters, **settings))[1]
    )
    seconds += [clocked(lambda: model.predict(path).table())[1] for path in catalogs]  # noqa: B023
    print(json.dumps(seconds))


def methods():
    from pzazz.methods.recipes import RECIPES

    rows = []
    for method in RECIPES:
        model, fit = fitted(method)
        small, large = (predicted(model, size) for size in (1000, 10**5))
        targets = [catalog("target", size) for size in (10**4, 1000, 1000, 10**5)]
        cold, warm, *predictions = elsewhere(
            method_in_python, method, catalog("train", USUAL), *targets
        ).json
        bigger, tenfold = fitted(method, 10 * USUAL)
        rows.append(
            {
                "Method": method,
                "fit": fit.seconds,
                "API, cold": cold,
                "warm": warm,
                "fit, 10x": tenfold.seconds,
                "predict 10^3": small.seconds,
                "API, first": predictions[0],
                "again": predictions[1],
                "predict 10^5": large.seconds,
                "API": predictions[2],
                "10^5, 10x": predicted(bigger, 10**5).seconds,
                "GB": max(fit.peak_gb, large.peak_gb),
                "GB, 10x": tenfold.peak_gb,
            }
        )
        print(rows[-1], file=sys.stderr)
    show(rows)


def command_in_python(name, arguments, options):
    start = time.perf_counter()
    import pzazz

    def call():
        found = getattr(pzazz, name)(*json.loads(arguments), **json.loads(options))
        if name == "evaluate":
            pzazz.score(found)
        elif hasattr(found, "write"):
            found.write("written.parquet")

    call()
    print(json.dumps([time.perf_counter() - start, clocked(call)[1]]))


def commands():
    """With GPz as the method, so that a command's own work shows."""
    import pandas as pd

    train, (model, _), gpz = catalog("train", USUAL), fitted("gpz"), {"method": "gpz"}
    physical = fitted("population")[0]
    alone = {"--help": ["--help"], "filters": ["filters", "sdss"], "demo": ["demo", "-q"]}
    show(
        [
            {"Command": name, "Seconds": timed(*PZAZZ, *words, cores=2).seconds}
            for name, words in alone.items()
        ]
    )
    rows = {}
    for size in 1000, 10**5:
        target, z, pdfs = catalog("target", size), FOLDER / "z.parquet", FOLDER / "pdfs.hdf5"
        cli("predict", model, target, "-o", z, "--pdfs", pdfs)
        last = str(pd.read_parquet(target)["id"].iloc[-1])
        both = f"{z}:{pdfs}", f"{z}:z_mean,z_std"
        cases = {  # the command's words; the function, with its arguments and options
            "inspect": ([target], "read_catalog", [target], {}),
            "simulate": (
                ["-o", "out", "--train-size", USUAL, "--target-size", size],
                "simulate",
                [USUAL, size],
                {},
            ),
            "run": (
                [train, target, "-o", "out", "--method", "gpz"],
                "run",
                [train, target, "out"],
                gpz,
            ),
            "predict --properties": (
                [physical, target, "-o", "z.parquet", "--properties"],
                "predict",
                [physical, target, "z.parquet"],
                {"properties": True},
            ),
            "plot": (
                [physical, target, "--ids", last, "-o", "fit.pdf"],
                "plot",
                [physical, target, last, "fit.pdf"],
                {},
            ),
            "evaluate": ([z, "--truth", target, "--pdfs", pdfs], "evaluate", [z, target, pdfs], {}),
            "compare": (
                [train, target, "--methods", "gpz,tpz", "-o", "out"],
                "compare",
                [train, target],
                {"methods": "gpz,tpz", "output": "out"},
            ),
            "nz": (
                [train, target, "-o", "out", "--method", "gpz"],
                "nz",
                [train, target, "out"],
                gpz,
            ),
            "combine": ([*both, "-o", "z.parquet"], "combine", both, {}),
            "match": (
                [
                    target,
                    catalog("target", 10**5, "fits"),
                    "--names",
                    "a,b",
                    "--error",
                    0.1,
                    "-o",
                    "m.parquet",
                ],
                "match",
                [target, catalog("target", 10**5, "fits")],
                {"names": ["a", "b"], "error": 0.1},
            ),
        }
        for name, (words, function, arguments, options) in cases.items():
            run = timed(*PZAZZ, *name.split()[:1], *words, cores=2)
            cold, warm = elsewhere(
                command_in_python, function, json.dumps(arguments, default=str), json.dumps(options)
            ).json
            found = {"command": run.seconds, "API, cold": cold, "warm": warm, "GB": run.peak_gb}
            rows.setdefault(name, {"Command": name}).update(
                {f"{size}: {key}": value for key, value in found.items()}
            )
    show(list(rows.values()))


def peers():
    """On one core, each with its defaults. The peers' times are of calls, without their imports."""
    rows, train, target = [], catalog("train", USUAL), catalog("target", 10**4)
    for method, stage in ("auto", "FlexZBoost"), ("gpz", "GPz"), ("tpz", "TPZlite"):
        cold, warm, first, again = elsewhere(
            method_in_python, method, train, target, target, target, cores=1
        ).json
        ours = {
            "Method": method,
            "fit, cold": cold,
            "warm": warm,
            "predict, first": first,
            "again": again,
        }
        peer = rail(stage, train, target, 10**4)
        theirs = {
            "Peer": stage,
            "its fit": peer["fit_seconds"],
            "its predict": 10**4 / peer["rows_per_second"],
        }
        rows.append(ours | theirs)
    show(rows)


def scale():
    rows = []
    for method, endings in ("gpz", FORMATS), ("auto", FORMATS[:1]):
        model, _ = fitted(method)
        for ending in endings:
            runs = [predicted(model, size, ending=ending) for size in (10**6, 10**7)]
            rows.append(("predict", method, ending, *runs))
            print(rows[-1], file=sys.stderr)
    run = "run", catalog("train", USUAL), "-o", "out", "--method", "gpz", "--pdf-form", "quant"
    rows.append(
        ("run", "gpz", "parquet", *(cli(*run, catalog("target", size)) for size in (10**6, 10**7)))
    )
    show(
        [
            {
                "Command": name,
                "Method": method,
                "Format": ending,
                "10^6": small.seconds,
                "10^7": large.seconds,
            }
            | {"GB at 10^6": small.peak_gb, "GB at 10^7": large.peak_gb}
            for name, method, ending, small, large in rows
        ]
    )


def compact():
    """What the quantile form loses, on real catalogues."""
    import pzazz

    rows = []
    for name in "sdss_mgs", "deep2", "sdss_qso":
        train, test = files(name)
        model, z, pdfs = pzazz.fit(train, test), FOLDER / "z.parquet", FOLDER / "pdfs.hdf5"
        for form in "hist", "quant":
            count = pzazz.predict(model, test, z, pdfs, pdf_form=form).rows
            scores = pzazz.score(pzazz.evaluate(z, test, pdfs))
            size = {"Set": name, "Form": form, "Bytes a source": round(pdfs.stat().st_size / count)}
            rows.append(size | {key: scores[key] for key in ("nll", "cde", "pit_ks", "tomo")})
    show(rows)


if __name__ == "__main__":
    from common import (
        PZAZZ,
        files,
        rail,
        show,
        timed,
    )  # here, so that the timed processes do not start with its imports

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder that keeps the simulated catalogues between runs")
    parser.add_argument(
        "parts", nargs="*", default=["methods", "commands", "peers", "scale", "compact"]
    )
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        FOLDER = Path(chosen.data or scratch).resolve()
        for part in chosen.parts:
            globals()[part]()
