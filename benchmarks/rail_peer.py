"""Times RAIL, in an environment of its own, and prints one line of JSON.

rail_peer.py STAGE TRAIN TEST ROWS [OPTIONS_AS_JSON]    a default fit, and a prediction of ROWS rows
rail_peer.py iteration ARRAYS.npz BASIS                 the optimiser iterations of its GPz
rail_peer.py means TRAIN TEST                           the mean of each of FlexZBoost's PDFs
"""

import contextlib
import importlib
import json
import sys
import time

import numpy as np
import pandas as pd

MODULES = {"GPz": "gpz", "TPZlite": "tpz_lite", "FlexZBoost": "flexzboost"}


def iteration(path, basis):
    from rail.estimation.algos._gpz_util import GP

    x, y = (np.load(path)[name] for name in "xy")
    model = GP(int(basis), method="VC", joint=True, heteroscedastic=True, decorrelate=True, seed=0)
    learning, ends, evaluations = np.arange(len(x)) < 15_000, [], []
    callback, objective = model.callbackF, model.GPz

    def noted(theta):
        ends.append(time.perf_counter())
        return callback(theta)

    def clocked(*arguments, **named):
        start, found = time.perf_counter(), objective(*arguments, **named)
        if len(arguments) == 6 and not named:  # from the optimiser, so with the gradient
            evaluations.append(time.perf_counter() - start)
        return found

    model.callbackF, model.GPz = noted, clocked
    with contextlib.suppress(
        np.linalg.LinAlgError
    ):  # with 500 basis functions it often fails to factorise
        model.train(x, y[:, None], training=learning, validation=~learning, maxIter=21)
    # If it finishes no iteration, one evaluation is the least that an iteration could cost.
    return {
        "seconds": np.diff(ends).mean() if ends[1:] else min(evaluations),
        "iterations": len(ends),
    }


def fit_and_predict(stage, train, test, rows, options="{}", means=False):
    module = importlib.import_module(f"rail.estimation.algos.{MODULES[stage]}")
    informer, estimator = getattr(module, f"{stage}Informer"), getattr(module, f"{stage}Estimator")
    train, test = pd.read_parquet(train), pd.read_parquet(test)[: int(rows)]
    bands = [name for name in train if name.startswith("mag_")]
    errors = [name.replace("mag_", "magerr_") for name in bands]
    shared = {
        "bands": bands,
        "err_bands": errors,
        "ref_band": bands[len(bands) // 2],
        "mag_limits": {band: float(train[band].quantile(0.99)) for band in bands},
        "replace_error_vals": [0.1] * len(bands),
        "redshift_col": "z_spec",
        "hdf5_groupname": "",
        "zmin": 0.0,
        "zmax": 1.05 * float(train.z_spec.max()),
    } | json.loads(options)

    def made(kind, **others):
        return kind.make_stage(
            name=kind.name,
            **{k: v for k, v in shared.items() if k in kind.config_options},
            **others,
        )

    def arrays(table):
        return {
            name: table[name].fillna(99).to_numpy(float, copy=True)
            for name in ("z_spec", *bands, *errors)
        }

    np.random.seed(0)  # noqa: NPY002  (RAIL draws from the global generator)
    start = time.perf_counter()
    model = made(informer).inform(arrays(train))
    fitted = time.perf_counter()
    pdfs = made(estimator, model=model).estimate(arrays(test))
    if means:
        z = np.linspace(0, shared["zmax"], 301)
        density = pdfs.data.pdf(z)
        return (density @ z / density.sum(1)).tolist()
    return {
        "fit_seconds": fitted - start,
        "rows_per_second": len(test) / (time.perf_counter() - fitted),
    }


if __name__ == "__main__":
    if sys.argv[1] == "iteration":
        found = iteration(*sys.argv[2:])
    elif sys.argv[1] == "means":
        found = fit_and_predict("FlexZBoost", *sys.argv[2:], 10**9, means=True)
    else:
        found = fit_and_predict(*sys.argv[1:])
    print("\n" + json.dumps(found))
