"""The results of any photo-z code, as PDFs that can be put on any grid."""

import logging
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.special import ndtr

from pzazz.core.binning import binned
from pzazz.core.catalog import MAX_REDSHIFT
from pzazz.core.errors import require, unknown
from pzazz.core.flags import Flag
from pzazz.core.grid import MAX_STEP, rebin
from pzazz.core.pdfs import PDFs, is_extrapolative
from pzazz.core.quantiles import MARKER_BELOW, from_quantiles, highest_redshift, valid_quantiles
from pzazz.core.stored import Array
from pzazz.io.qp import read_qp, stored_quantiles
from pzazz.io.tables.base import Columns, open_bytes, reading_errors, to_floats
from pzazz.io.tables.dispatch import existing_file, open_table, read_columns
from pzazz.io.tables.paths import locate

_log = logging.getLogger("pzazz")

_IDS = ("id", "ident", "object_id", "objectid", "objid", "source_id")
# A redshift with its 68% limits or its standard deviation. Medians come first, since they lie within their limits.
_LAYOUTS = (
    ("z_median", "z_lo68", "z_hi68"),  # pzazz
    *((z, f"{z}68_low", f"{z}68_high") for z in ("z_med", "z_ml", "z_best")),  # LePhare
    ("z500", "z160", "z840"),  # eazy-py
    ("z_peak", "l68", "u68"),  # EAZY
    ("value", "uncertainty"),  # GPz++
)
_VARIANCES = (
    ("var_density", "var_noise", "var_input"),
    ("var.density", "var.tr.noise", "var.in.noise"),
)
_OTHERS = ("z_phot", "flags", "extrapolative", "in_training", *_VARIANCES[0], *_VARIANCES[1])
_EAZY = ".data.fits"
_NARROWEST = 0.001  # sigma / (1 + z); codes round their limits, at times onto the redshift itself
_REACH = 4  # standard deviations
_NEGLIGIBLE = 1e-3  # of a mixture's weight


@dataclass(frozen=True, eq=False)
class Results:
    """One code's results. A source on which it failed has a PDF of NaN."""

    rows: int
    mass: Callable[[Array, Array], Array]  # of these rows, between these edges
    zmax: float
    step: float  # in ln(1+z), of bins that resolve the PDFs
    name: str = "the PDFs"
    id: Array | None = None
    columns: Columns = field(
        default_factory=dict
    )  # z_phot, flags, extrapolative and in_training, where known


def named_files(source: Any) -> list[str]:
    """One file, or a table and the PDFs of its rows; none for results in memory."""
    if not isinstance(source, str | os.PathLike):
        return []
    path, detail = _parts(source)
    if (Path(path).expanduser() / "pdfs.hdf5").is_file():
        return [str(Path(path) / "redshifts.fits"), str(Path(path) / "pdfs.hdf5")]
    if path.endswith(_EAZY) and not detail:
        return [path.removesuffix(_EAZY) + ".zout.fits", path]
    return [path, detail] if Path(detail).suffix.lower() in (".hdf5", ".h5") else [path]


def read_results(source: Any, id: str | None = None) -> Results:
    """From `PDFs`, a table, or a name as `pzazz combine` takes it. `id` is a further name for the identifier."""
    if isinstance(source, PDFs):
        return _described(_histograms(source.grid.edges, source.mass), source.estimates, id)
    files = named_files(source)
    if not files:
        return _from_table(source, [], id)
    path, detail = _parts(source)
    if files[1:]:
        pdfs = _from_eazy(path) if files[1].endswith(_EAZY) else _from_qp(files[1], id)
        found = _described(pdfs, files[0], id)
        same = (
            pdfs.id is None
            or found.id is None
            or np.array_equal(pdfs.id.astype(str), found.id.astype(str))
        )
        require(
            same,
            f"{files[1]}: these PDFs are not of the sources in {files[0]}. Use one prediction's files.",
        )
    elif detail:
        found = _from_table(path, [name.strip() for name in detail.split(",")], id)
    else:
        found = _from_qp(path, id) if _is_qp(path) else _from_table(path, [], id)
    return replace(found, name=os.fspath(source))


def _parts(source: Any) -> tuple[str, str]:
    """What comes before and after the colon. A file that is really called so comes first."""
    path, _, detail = (text := os.fspath(source)).rpartition(":")
    return (path, detail) if path and not locate(text) else (text, "")


def _is_qp(path: str) -> bool:
    found = Path(path).expanduser()
    with reading_errors(path):
        if not (found.is_file() and h5py.is_hdf5(found)):
            return False
        with h5py.File(found) as file:
            return "meta/pdf_name" in file


def _from_qp(path: str, id: str | None) -> Results:
    place = existing_file(path)
    with reading_errors(path), h5py.File(place) as file:
        annotated, found = bool(file.get("ancil")), None

        def data(*names: str) -> list[Array]:
            return [np.atleast_2d(file[f"data/{name}"][()]).astype(float) for name in names]

        if all(f"data/{name}" in file for name in ("means", "stds", "weights")):
            found = _mixtures(*data("means", "stds", "weights"))
        elif "data/loc" in file and "data/scale" in file:
            mean, sigma = (part.reshape(-1, 1) for part in data("loc", "scale"))
            found = _mixtures(mean, sigma, np.ones_like(mean))
        elif "data/locs" in file and "meta/quants" in file:
            found = _quantiles(*stored_quantiles(file))
    found = found or _histograms(*read_qp(path)[:2])
    return _described(found, f"{path}[ancil]", id) if annotated else found


def _from_eazy(path: str) -> Results:
    """eazy-py's chi-square at each redshift."""
    from astropy.io import fits

    place = existing_file(path)
    with reading_errors(path), fits.open(place) as file:
        require(
            "ZGRID" in file and "CHI2" in file,
            "it lacks EAZY's ZGRID and CHI2. Name its columns, as FILE:Z,LO,HI.",
        )
        z, chi2 = file["ZGRID"].data.astype(float), file["CHI2"].data.astype(np.float32)
    _log.info("%s holds the likelihood alone, without EAZY's prior.", path)
    density = np.exp((chi2.min(1, keepdims=True) - chi2) / 2) * chi2.any(
        1, keepdims=True
    )  # all 0 if not fitted
    mass = (density[:, 1:] + density[:, :-1]) * np.diff(z).astype(np.float32)
    return _histograms(z, mass)


def _from_table(source: Any, chosen: list[str], id: str | None) -> Results:
    source, title = (
        _lephare_table(source) or source,
        source if isinstance(source, str) else "the table",
    )
    table = open_table(source)
    names = {name.lower(): name for name in table.names}
    layout = chosen or next((list(layout) for layout in _LAYOUTS if set(layout) <= set(names)), [])
    require(
        len(layout) in (2, 3),
        f"{title}: name the columns of the redshift and its 68% interval, as FILE:Z,LO,HI or FILE:Z,SIGMA.",
    )
    layout = [name if name in table.names else names.get(name.lower(), name) for name in layout]
    with reading_errors(title):
        if lacking := [name for name in layout if name not in table.names]:
            raise unknown("column", lacking[0], table.names)
    signs = [] if chosen else [name for name in ("z_phot", "CHI_BEST") if name in table.names]
    columns = read_columns(source, [*layout, *signs])
    with reading_errors(title):
        z, *limits = (to_floats(columns[name], name) for name in layout)
        # Markers such as -1, -99 and 99 are failures.
        good = np.all([(part > -1) & (part < MAX_REDSHIFT) for part in (z, *limits)], 0)
        # EAZY and LePhare give limits even to a source that they could not fit, and mark it elsewhere.
        if "z_phot" in signs:
            good &= to_floats(columns["z_phot"], "z_phot") > -1
        if "CHI_BEST" in signs:
            chi2 = to_floats(columns["CHI_BEST"], "CHI_BEST")
            good &= (chi2 > 0) & (chi2 < 1e9)
        below, above = (z - limits[0], limits[1] - z) if limits[1:] else (limits[0], limits[0])
        require(
            2 * np.sum(good & (np.minimum(below, above) < 0)) <= good.sum(),
            f"most of {layout[0]} lies outside the interval from {' and '.join(layout[1:])}. "
            "Give the lower and the upper limit, not distances to them, or one positive standard deviation.",
        )
    good &= (below + above >= 0) & (limits[-1] > 0)
    z = np.where(good, z, np.nan)
    found = _split_normals(z, *(np.maximum(side, _NARROWEST * (1 + z)) for side in (below, above)))
    found = _described(replace(found, name=title), source, id)
    return (
        replace(found, columns=found.columns | {"z_phot": z})
        if chosen or "z_phot" not in found.columns
        else found
    )


def _lephare_table(source: Any) -> Columns | None:
    """LePhare's text output, whose header numbers the columns. STRING_INPUT is any number of words, so ends them."""
    if not (isinstance(source, str) and (path := Path(source).expanduser()).is_file()):
        return None
    with reading_errors(source), open_bytes(path) as file:
        lines = (line.decode("utf-8-sig", "replace") for line in file)
        header = "".join(takewhile(lambda line: line.startswith("#"), lines))
        if not (listed := re.search(r"^#\s*IDENT +1\b.*", header, re.MULTILINE | re.DOTALL)):
            return None
        places = {name: int(at) - 1 for name, at in re.findall(r"\b([A-Z]\w*) +(\d+)\b", listed[0])}
        places = dict(takewhile(lambda item: item[0] != "STRING_INPUT", places.items()))
        file.seek(0)
        text = file.read().decode("utf-8-sig", "replace")
        rows = [line for line in text.splitlines() if line.strip() and line[0] != "#"]
        require(rows, "it has no rows. Check that LePhare finished.")
        columns = dict(
            zip(
                places, np.loadtxt(rows, str, usecols=list(places.values()), ndmin=2).T, strict=True
            )
        )
    whole = all(re.fullmatch(r"0|[1-9]\d{0,17}", name) for name in columns["IDENT"])
    return columns | {"IDENT": columns["IDENT"].astype(np.int64 if whole else str)}


def _described(results: Results, source: Any, id: str | None) -> Results:
    """With the ids, and what else a combination uses, from a table of the same rows."""
    table = open_table(source)
    names = {name.lower(): name for name in table.names}
    key = next((name for name in ((id or "").lower(), *_IDS) if name and name in names), None)
    wanted = [name for name in dict.fromkeys((key, *_OTHERS)) if name in names]
    chunks = table.chunks(
        [names[name] for name in wanted], max(results.rows, 1), id=names.get(key or "")
    )
    read, *more = chunks if wanted else [{}]
    require(
        not more and all(len(column) == results.rows for column in read.values()),
        f"{table.name}: its rows are not those of the {results.rows:,} PDFs. Use one prediction's files.",
    )
    with reading_errors(table.name):
        # Another code's flags mean other things.
        ours = "z_lo68" in names or set(names) == {"id", "z_phot", "flags"}
        found = {
            n: to_floats(read[names[n]], n) for n in wanted if n != key and (ours or n != "flags")
        }
    columns: Columns = {
        name: found[name] > 0 for name in ("extrapolative", "in_training") if name in found
    }
    for density, noise, inputs in _VARIANCES:
        if density in found and noise in found:  # Hatfield et al. 2020, section 5.1
            columns.setdefault(
                "extrapolative",
                is_extrapolative(found[density], found[noise], found.get(inputs, 0)),
            )
    if "flags" in found:
        columns["flags"] = np.nan_to_num(found["flags"]).astype(np.int32) & ~np.int32(
            Flag.NO_PHOTOMETRY
        )
    if "z_phot" in found:
        columns["z_phot"] = found["z_phot"]
    return replace(results, id=read[names[key]] if key else results.id, columns=columns)


def _histograms(edges: Array, mass: Array) -> Results:
    step = np.median(np.diff(np.log1p(edges[edges >= 0])))
    return Results(len(mass), lambda rows, new: rebin(mass[rows], edges, new), edges[-1], step)


def _split_normals(z: Array, below: Array, above: Array) -> Results:
    """Two half Gaussians that meet at their peak, z, cut to the edges' range."""

    def mass(rows: Array, edges: Array) -> Array:
        # Farther below 0 than this, no probability would be left.
        offset = edges - np.maximum(z, -_REACH * above)[rows, None]
        sigma = np.where(offset < 0, below[rows, None], above[rows, None])
        return np.diff(sigma * (ndtr(offset / sigma) - 0.5))

    return Results(len(z), mass, *_extent(z + _REACH * above, (below + above) / 2 / (1 + z)))


def _mixtures(mean: Array, sigma: Array, weight: Array) -> Results:
    """Cut at z = 0. A source has failed if markers carry weight, or if nothing is left."""
    weight = np.where(weight > 0, weight, 0)
    marker = (mean == -1) | (mean <= MARKER_BELOW) | (mean >= MAX_REDSHIFT)
    valid = ~marker & np.isfinite(mean) & (sigma > 0) & np.isfinite(sigma)
    used = valid & (weight > 0) & (mean > -_REACH * sigma)
    good = used.any(1) & (weight.sum(1, where=~valid) <= _NEGLIGIBLE * weight.sum(1))
    used &= good[:, None]
    mean, sigma, weight = (
        np.where(used, mean, 0),
        np.where(used, sigma, 1),
        np.where(used, weight, 0),
    )

    def mass(rows: Array, edges: Array) -> Array:
        return binned(edges, mean[rows], sigma[rows], weight[rows]) * good[rows, None]

    widths = sigma / (1 + np.maximum(mean, 0))
    return Results(len(mean), mass, *_extent((mean + _REACH * sigma)[used], widths[used]))


def _quantiles(levels: Array, z: Array) -> Results:
    def mass(rows: Array, edges: Array) -> Array:
        return np.nan_to_num(from_quantiles(levels, z[rows], edges))

    inner = np.ma.masked_outside(z[valid_quantiles(levels, z)], MARKER_BELOW, MAX_REDSHIFT)
    widths = inner.std(1) / (1 + np.abs(np.ma.median(inner, 1)))
    end = np.array(highest_redshift(levels, z))
    return Results(len(z), mass, *_extent(end, np.ma.filled(widths, np.nan)))


def _extent(ends: Array, widths: Array) -> tuple[float, float]:
    """Where the last PDF ends, and a step of a third of the narrower ones' sigma / (1 + z)."""
    widths = widths[np.isfinite(widths)]
    step = np.quantile(widths, 0.25) / 3 if len(widths) else MAX_STEP
    return min(np.nanmax(ends, initial=0.1), MAX_REDSHIFT), max(step, _NARROWEST / 2)
