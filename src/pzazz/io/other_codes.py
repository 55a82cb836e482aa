"""The results of any photo-z code, as PDFs that can be put on any grid."""

import logging
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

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
from pzazz.io.ids import ID_NAMES
from pzazz.io.qp import is_qp, open_qp, read_qp, stored_quantiles
from pzazz.io.tables.base import Columns, reading_errors, to_floats
from pzazz.io.tables.compression import open_bytes
from pzazz.io.tables.dispatch import existing_file, open_table, read_columns
from pzazz.io.tables.paths import locate

_log = logging.getLogger("pzazz")

# The columns of a redshift with its 68% limits or its standard deviation. Medians come first, since
# they lie within their limits.
_LAYOUTS = (
    ("z_median", "z_lo68", "z_hi68"),  # pzazz
    *((z, f"{z}68_low", f"{z}68_high") for z in ("z_med", "z_ml", "z_best")),  # LePhare
    ("z500", "z160", "z840"),  # eazy-py
    # EAZY. Version 1.00 has no z_peak, and without a prior no z_m2 or z_p.
    *((z, "l68", "u68") for z in ("z_peak", "z_m2", "z_p", "z_m1", "z_a")),
    ("value", "uncertainty"),  # GPz++
)
_VARIANCES = (
    ("var_density", "var_noise", "var_input"),
    ("var.density", "var.tr.noise", "var.in.noise"),
)
_DIAGNOSTICS = ("z_phot", "flags", "extrapolative", "in_training", *_VARIANCES[0], *_VARIANCES[1])
_EAZY_ENDING = ".data.fits"
_QP_ENDINGS = (".hdf5", ".h5", ".fits", ".fit")
_MIN_WIDTH = 0.001  # sigma / (1 + z); codes round their limits, at times onto the redshift itself
_TAIL_SIGMAS = 4  # a Gaussian is taken to end this many standard deviations from its mean
_MAX_INVALID_SHARE = 1e-3  # of a mixture's weight
_LEPHARE_FAILED_CHI2 = 1e9
_FAILURE_COLUMNS = ("z_phot", "CHI_BEST")


@dataclass(frozen=True, eq=False)
class Results:
    """One code's results. A source on which it failed has a PDF of NaN.

    Attributes
    ----------
    rows : int
        The number of sources.
    mass : callable
        ``mass(rows, edges)`` is the probability of those rows between those redshifts, unscaled.
    zmax : float
        The redshift at which the last PDF ends.
    step : float
        The width in ln(1+z) of bins that resolve the PDFs.
    name : str
        What messages call the results.
    id : array, optional
        The sources' ids.
    columns : dict
        z_phot, flags, extrapolative and in_training, where known.
    """

    rows: int
    mass: Callable[[Array, Array], Array]
    zmax: float
    step: float
    name: str = "the PDFs"
    id: Array | None = None
    columns: Columns = field(default_factory=dict)


def named_files(source: Any) -> list[str]:
    """One file, or a table and the PDFs of its rows; none for results in memory."""
    if not isinstance(source, str | os.PathLike):
        return []
    path, detail = _split_at_colon(source)
    if (Path(path).expanduser() / "pdfs.hdf5").is_file():
        return [str(Path(path) / "redshifts.fits"), str(Path(path) / "pdfs.hdf5")]
    if path.endswith(_EAZY_ENDING) and not detail:
        return [path.removesuffix(_EAZY_ENDING) + ".zout.fits", path]
    return [path, detail] if Path(detail).suffix.lower() in _QP_ENDINGS else [path]


def read_results(source: Any, id: str | None = None) -> Results:
    """Read one code's results.

    Parameters
    ----------
    source : PDFs, table or str
        A string is a name as `pzazz combine` takes it, such as ``FILE:Z,LO,HI``.
    id : str, optional
        A name for the id column, tried before the usual ones.
    """
    if isinstance(source, PDFs):
        return _with_columns(_histograms(source.grid.edges, source.mass), source.estimates, id)
    files = named_files(source)
    if not files:
        return _from_table(source, [], id)
    path, detail = _split_at_colon(source)
    if len(files) > 1:
        results = _from_table_and_pdfs(files[0], files[1], id)
    elif detail:
        results = _from_table(path, [name.strip() for name in detail.split(",")], id)
    elif is_qp(path):
        results = _from_qp(path, id)
    else:
        results = _from_table(path, [], id)
    return replace(results, name=os.fspath(source))


def read_whole_pdfs(path: str) -> Results:
    """Read a qp file, a folder of them or a run's folder. A table of estimates is refused."""
    if len(named_files(path)) > 1 or is_qp(path):
        return read_results(path)
    parts = sorted(Path(path).expanduser().glob("part-*.hdf5"))
    if not parts and not Path(path).expanduser().is_dir():
        existing_file(path)
    require(parts, f"{path}: this is no qp file. Give what --pdfs wrote, or a run's folder.")
    edges, mass, ids = read_qp(path)
    each = [read_results(str(part)).columns for part in parts]
    columns = {name: np.concatenate([own[name] for own in each]) for name in each[0]}
    return replace(_histograms(edges, mass), id=ids, columns=columns)


def _from_table_and_pdfs(table_path: str, pdfs_path: str, id: str | None) -> Results:
    is_eazy = pdfs_path.endswith(_EAZY_ENDING)
    pdfs = _from_eazy(pdfs_path) if is_eazy else _from_qp(pdfs_path, id)
    results = _with_columns(pdfs, table_path, id)
    if pdfs.id is not None and results.id is not None:
        require(
            np.array_equal(pdfs.id.astype(str), results.id.astype(str)),
            f"{pdfs_path}: these PDFs are not of the sources in {table_path}. "
            "Use one prediction's files.",
        )
    return results


def _split_at_colon(source: Any) -> tuple[str, str]:
    """What comes before and after the colon. A file that is really called so comes first."""
    text = os.fspath(source)
    path, _, detail = text.rpartition(":")
    return (path, detail) if path and not locate(text) else (text, "")


def _from_qp(path: str, id: str | None) -> Results:
    place = existing_file(path)
    with reading_errors(path), open_qp(place) as file:
        has_ancillary = bool(file.get("ancil"))
        results = None

        def data(*names: str) -> list[Array]:
            return [np.atleast_2d(file[f"data/{name}"][()]).astype(float) for name in names]

        if all(f"data/{name}" in file for name in ("means", "stds", "weights")):
            results = _mixtures(*data("means", "stds", "weights"))
        elif "data/loc" in file and "data/scale" in file:
            mean, sigma = (part.reshape(-1, 1) for part in data("loc", "scale"))
            results = _mixtures(mean, sigma, np.ones_like(mean))
        elif "data/locs" in file and "meta/quants" in file:
            results = _quantiles(*stored_quantiles(file))
    if results is None:
        edges, mass, _ = read_qp(path)
        results = _histograms(edges, mass)
    return _with_columns(results, f"{path}[ancil]", id) if has_ancillary else results


def _from_eazy(path: str) -> Results:
    """eazy-py's chi-square at each redshift."""
    from astropy.io import fits

    place = existing_file(path)
    with reading_errors(path), fits.open(place) as file:
        require(
            "ZGRID" in file and "CHI2" in file,
            "it lacks EAZY's ZGRID and CHI2. Name its columns, as FILE:Z,LO,HI.",
        )
        z = file["ZGRID"].data.astype(float)
        chi2 = file["CHI2"].data.astype(np.float32)
    _log.info("%s holds the likelihood alone, without EAZY's prior.", path)
    density = np.exp((chi2.min(1, keepdims=True) - chi2) / 2)
    density[~chi2.any(1)] = 0  # a source that was not fitted has chi-square 0 throughout
    mass = (density[:, 1:] + density[:, :-1]) * np.diff(z).astype(np.float32)
    return _histograms(z, mass)


def _from_table(source: Any, chosen: list[str], id: str | None) -> Results:
    """Split normals from a redshift and its interval, in the `chosen` columns or the usual ones."""
    title = source if isinstance(source, str) else "the table"
    source = _lephare_table(source) or source
    available = open_table(source).names
    layout = _interval_columns(available, chosen, title)
    # EAZY and LePhare give limits even to a source that they could not fit, and mark it elsewhere.
    marks = [] if chosen else [name for name in _FAILURE_COLUMNS if name in available]
    columns = read_columns(source, [*layout, *marks])
    with reading_errors(title):
        z, *limits = (to_floats(columns[name], name) for name in layout)
        # Markers such as -1, -99 and 99 are failures.
        good = np.all([(part > -1) & (part < MAX_REDSHIFT) for part in (z, *limits)], 0)
        if "z_phot" in marks:
            good &= to_floats(columns["z_phot"], "z_phot") > -1
        if "CHI_BEST" in marks:
            chi2 = to_floats(columns["CHI_BEST"], "CHI_BEST")
            good &= (chi2 > 0) & (chi2 < _LEPHARE_FAILED_CHI2)
        if len(limits) == 2:
            below = z - limits[0]
            above = limits[1] - z
        else:
            below = above = limits[0]
        outside = good & (np.minimum(below, above) < 0)
        require(
            2 * outside.sum() <= good.sum(),
            f"most of {layout[0]} lies outside the interval from {' and '.join(layout[1:])}. "
            "Give the lower and the upper limit, not distances to them, or one positive standard "
            "deviation.",
        )
    good &= (below + above >= 0) & (limits[-1] > 0)
    z = np.where(good, z, np.nan)
    min_sigma = _MIN_WIDTH * (1 + z)
    results = _split_normals(z, np.maximum(below, min_sigma), np.maximum(above, min_sigma))
    results = _with_columns(replace(results, name=title), source, id)
    if chosen or "z_phot" not in results.columns:
        return replace(results, columns=results.columns | {"z_phot": z})
    return results


def _interval_columns(available: list[str], chosen: list[str], title: str) -> list[str]:
    """The columns of the redshift and its limits or its sigma, as the table spells them."""
    spelling = {name.lower(): name for name in available}
    usual = (list(layout) for layout in _LAYOUTS if set(layout) <= set(spelling))
    layout = chosen or next(usual, [])
    require(
        len(layout) in (2, 3),
        f"{title}: name the columns of the redshift and its 68% interval, as FILE:Z,LO,HI or "
        "FILE:Z,SIGMA.",
    )
    layout = [name if name in available else spelling.get(name.lower(), name) for name in layout]
    with reading_errors(title):
        for name in layout:
            if name not in available:
                raise unknown("column", name, available)
    return layout


def _lephare_table(source: Any) -> Columns | None:
    """LePhare's text output, whose header numbers the columns; None for anything else."""
    if not isinstance(source, str):
        return None
    path = Path(source).expanduser()
    if not path.is_file():
        return None
    with reading_errors(source), open_bytes(path) as file:
        lines = (line.decode("utf-8-sig", "replace") for line in file)
        header = "".join(takewhile(lambda line: line.startswith("#"), lines))
        listing = re.search(r"^#\s*IDENT +1\b.*", header, re.MULTILINE | re.DOTALL)
        if not listing:
            return None
        numbered = re.findall(r"\b([A-Z]\w*) +(\d+)\b", listing[0])
        places = {name: int(number) - 1 for name, number in numbered}
        # STRING_INPUT is any number of words, so later columns have no fixed place.
        places = dict(takewhile(lambda item: item[0] != "STRING_INPUT", places.items()))
        file.seek(0)
        text = file.read().decode("utf-8-sig", "replace")
        rows = [line for line in text.splitlines() if line.strip() and line[0] != "#"]
        require(rows, "it has no rows. Check that LePhare finished.")
        cells = np.loadtxt(rows, str, usecols=list(places.values()), ndmin=2)
        columns = dict(zip(places, cells.T, strict=True))
    integers = all(re.fullmatch(r"0|[1-9]\d{0,17}", name) for name in columns["IDENT"])
    return columns | {"IDENT": columns["IDENT"].astype(np.int64 if integers else str)}


def _with_columns(results: Results, source: Any, id: str | None) -> Results:
    """Add the ids, and what else a combination uses, from a table of the same rows."""
    table = open_table(source)
    spelling = {name.lower(): name for name in table.names}
    id_names = (id.lower(), *ID_NAMES) if id else ID_NAMES
    id_column = next((spelling[name] for name in id_names if name in spelling), None)
    diagnostics = {
        name: spelling[name]
        for name in _DIAGNOSTICS
        if name in spelling and spelling[name] != id_column
    }
    wanted = [name for name in (id_column, *diagnostics.values()) if name]
    if not wanted:
        return replace(results, columns={})
    chunk, *surplus = table.chunks(wanted, max(results.rows, 1), id=id_column)
    require(
        not surplus and all(len(column) == results.rows for column in chunk.values()),
        f"{table.name}: its rows are not those of the {results.rows:,} PDFs. "
        "Use one prediction's files.",
    )
    written_by_pzazz = "z_lo68" in spelling or set(spelling) == {"id", "z_phot", "flags"}
    if not written_by_pzazz:
        diagnostics.pop("flags", None)  # another code's flags mean other things
    with reading_errors(table.name):
        values = {name: to_floats(chunk[column], name) for name, column in diagnostics.items()}
    ids = chunk[id_column] if id_column else results.id
    return replace(results, id=ids, columns=_combination_columns(values))


def _combination_columns(values: Columns) -> Columns:
    """`Results.columns`, from those of `_DIAGNOSTICS` that a table has."""
    columns: Columns = {
        name: values[name] > 0 for name in ("extrapolative", "in_training") if name in values
    }
    for density, noise, inputs in _VARIANCES:
        if density in values and noise in values:  # Hatfield et al. 2020, section 5.1
            extrapolative = is_extrapolative(values[density], values[noise], values.get(inputs, 0))
            columns.setdefault("extrapolative", extrapolative)
    if "flags" in values:
        flags = np.nan_to_num(values["flags"]).astype(np.int32)
        columns["flags"] = flags & ~np.int32(Flag.NO_PHOTOMETRY)
    if "z_phot" in values:
        columns["z_phot"] = values["z_phot"]
    return columns


def _histograms(edges: Array, mass: Array) -> Results:
    step = np.median(np.diff(np.log1p(edges[edges >= 0])))
    return Results(len(mass), lambda rows, new: rebin(mass[rows], edges, new), edges[-1], step)


def _split_normals(z: Array, below: Array, above: Array) -> Results:
    """Two half Gaussians that meet at their peak, z, cut to the edges' range."""

    def mass(rows: Array, edges: Array) -> Array:
        # Farther below 0 than this, no probability would be left.
        offset = edges - np.maximum(z, -_TAIL_SIGMAS * above)[rows, None]
        sigma = np.where(offset < 0, below[rows, None], above[rows, None])
        return np.diff(sigma * (ndtr(offset / sigma) - 0.5))

    return Results(len(z), mass, *_extent(z + _TAIL_SIGMAS * above, (below + above) / 2 / (1 + z)))


def _mixtures(mean: Array, sigma: Array, weight: Array) -> Results:
    """Cut at z = 0. A source has failed if markers carry weight, or if nothing is left."""
    weight = np.where(weight > 0, weight, 0)
    marker = (mean == -1) | (mean <= MARKER_BELOW) | (mean >= MAX_REDSHIFT)
    valid = ~marker & np.isfinite(mean) & (sigma > 0) & np.isfinite(sigma)
    used = valid & (weight > 0) & (mean > -_TAIL_SIGMAS * sigma)
    good = used.any(1) & (weight.sum(1, where=~valid) <= _MAX_INVALID_SHARE * weight.sum(1))
    used &= good[:, None]
    mean = np.where(used, mean, 0)
    sigma = np.where(used, sigma, 1)
    weight = np.where(used, weight, 0)

    def mass(rows: Array, edges: Array) -> Array:
        return np.where(good[rows, None], binned(edges, mean[rows], sigma[rows], weight[rows]), 0)

    widths = sigma / (1 + np.maximum(mean, 0))
    return Results(len(mean), mass, *_extent((mean + _TAIL_SIGMAS * sigma)[used], widths[used]))


def _quantiles(levels: Array, z: Array) -> Results:
    def mass(rows: Array, edges: Array) -> Array:
        return np.nan_to_num(from_quantiles(levels, z[rows], edges))

    # Levels in the far tails would hide a narrow core.
    distance = np.abs(levels - 0.5)
    is_central = distance <= max(0.45, np.sort(distance)[min(2, len(levels) - 1)])
    central = z[valid_quantiles(levels, z)][:, is_central]
    inner = np.ma.masked_outside(central, MARKER_BELOW, MAX_REDSHIFT)
    widths = inner.std(1) / (1 + np.abs(np.ma.median(inner, 1)))
    end = np.array(highest_redshift(levels, z))
    return Results(len(z), mass, *_extent(end, np.ma.filled(widths, np.nan)))


def _extent(ends: Array, widths: Array) -> tuple[float, float]:
    """Where the last PDF ends, and a step of a third of the narrower ones' sigma / (1 + z)."""
    widths = widths[np.isfinite(widths)]
    step = np.quantile(widths, 0.25) / 3 if len(widths) else MAX_STEP
    return min(np.nanmax(ends, initial=0.1), MAX_REDSHIFT), max(step, _MIN_WIDTH / 2)
