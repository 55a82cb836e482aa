"""Weighted averages of PDFs."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array

Part = tuple[Array | slice, PDFs, Array | float]  # some rows, their PDFs, and those PDFs' shares


def pooled(parts: Iterable[Part], sources: int) -> PDFs:
    """Each source's average over the parts that hold it; its shares must sum to 1.

    Diagnostics that are floats are averaged over the parts that have them. Others, and the flags, come from the part
    with the largest share.
    """
    first: PDFs | None = None
    columns: dict[str, Array] = {}
    weights: dict[str, Array] = {}  # summed for a float column; the largest so far for any other
    for rows, pdfs, share in parts:
        share = np.broadcast_to(share, len(pdfs))
        if first is None:
            first, mass = pdfs, np.zeros((sources, pdfs.grid.bins), np.float32)
        mass[rows] += pdfs.mass * share[:, None].astype(np.float32)
        for name, values in ({"flags": pdfs.flags} | pdfs.diagnostics | _gpz_square(pdfs)).items():
            if name not in columns:
                columns[name], weights[name] = np.zeros(sources, values.dtype), np.zeros(sources)
            if values.dtype.kind == "f":
                columns[name][rows] += share * values
                weights[name][rows] += share
            else:
                columns[name] = columns[name].astype(np.result_type(columns[name], values), copy=False)
                columns[name][rows] = np.where(share > weights[name][rows], values, columns[name][rows])
                weights[name][rows] = np.maximum(share, weights[name][rows])
    assert first is not None, "there is nothing to pool"
    for name, column in columns.items():
        if column.dtype.kind == "f":
            column /= np.where(weights[name] > 0, weights[name], np.nan)
    if "gpz_mean" in columns:  # the law of total variance: the scatter of the means counts as input noise
        columns["var_input"] += np.maximum(columns.pop("gpz_square") - columns["gpz_mean"] ** 2, 0)
        columns["gpz_sigma"] = np.sqrt(columns["var_density"] + columns["var_noise"] + columns["var_input"])
    return replace(first, mass=mass, flags=columns.pop("flags"), diagnostics=columns)


def _gpz_square(pdfs: PDFs) -> dict[str, Array]:
    return {"gpz_square": pdfs.diagnostics["gpz_mean"] ** 2} if "gpz_mean" in pdfs.diagnostics else {}
