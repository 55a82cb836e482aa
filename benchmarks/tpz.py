"""TPZ's speed beside RAIL's, and what a cut on zConf buys."""

import tempfile

import numpy as np
from common import PZAZZ, files, rail, repeated, rows_per_second, show, timed

import pzazz

train, test = files("sdss_mgs")
with tempfile.TemporaryDirectory() as folder:
    fit = (
        *PZAZZ,
        "fit",
        train,
        "-o",
        f"{folder}/model",
        "--method",
        "tpz",
        "--set",
        "realizations=8",
        "--set",
        "trees=10",
    )
    timed(*fit)  # Numba compiles once after installing
    show(
        [
            {
                "cores": cores,
                "fit of 8 x 10 trees, whole command (s)": timed(*fit, cores=cores).seconds,
            }
            for cores in (1, 2)
        ]
    )
    ours = rows_per_second(f"{folder}/model", repeated(test, 10**6, folder), 10**6)

peers = {
    "RAIL's default, 8 x 5 trees": rail("TPZlite", train, test, 3000),
    "RAIL's native trees, 2 x 4": rail(
        "TPZlite", train, test, 3000, '{"tree_strategy": "native", "n_random": 2, "n_trees": 4}'
    ),
}
print(f"pzazz, 80 trees: {ours:,.0f} rows/s")
show(
    [
        {"peer": name, **found, "ratio": ours / found["rows_per_second"]}
        for name, found in peers.items()
    ]
)

rows = []
for name in ("s82x", "spiders"):
    train, test = files(name)
    for options in ({"method": "tpz"}, {"method": "xray-tpz", "split_by": "morphology"}):
        outcomes = pzazz.evaluate(pzazz.fit(train, test, **options).predict(test).table(), test)
        kept = outcomes[outcomes.z_conf > 0.6]
        before, after = (pzazz.score(part) for part in (outcomes, kept))
        cut = {
            "outliers (%)": before["outliers"],
            "above 0.6": after["outliers"],
            "kept (%)": 100 * np.mean(outcomes.z_conf > 0.6),
        }
        rows.append({"set": name, "method": options["method"], "nmad": before["nmad"], **cut})
show(rows)
