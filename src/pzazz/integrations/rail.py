"""Between RAIL's conventions and ours. The stages themselves are in `rail.estimation.algos.pzazz`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from pzazz.core.errors import InputError, require
from pzazz.core.flags import Flag
from pzazz.core.grid import rebin
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.io.catalogs.bandnames import known_name
from pzazz.io.catalogs.reading import Band, Reading
from pzazz.io.catalogs.source import open_catalog
from pzazz.io.catalogs.units import is_magnitude
from pzazz.io.model_file import model_bytes, read_model
from pzazz.io.tables.base import Columns
from pzazz.workflows.fit import fit
from pzazz.workflows.model import PhotoZ, load

_KEY = "pzazz_model"
_MAX_CUT = 0.02  # a PDF is flagged if more of it lies off RAIL's grid


@dataclass(frozen=True)
class Photometry:
    """RAIL's shared parameters of these names. `chosen` says that the columns are not merely its defaults."""

    bands: Sequence[str]
    err_bands: Sequence[str]
    nondetect_val: float
    nonobserved_val: float
    mag_limits: Mapping[str, float]
    chosen: bool

    @property
    def listed(self) -> list[Band]:
        """Each band is named after its column."""
        require(
            len(self.err_bands) in (0, len(self.bands)),
            f"there are {len(self.bands)} bands and {len(self.err_bands)} err_bands. Give one for each, or none.",
        )
        return [
            Band(value, value, error) for value, error in zip_longest(self.bands, self.err_bands)
        ]

    def for_model(self, own: Sequence[Band], columns: Columns) -> list[Band]:
        """Where to read a model's bands; nothing if that is where it was trained."""
        if not self.chosen and all(band.value in columns for band in own):
            return []
        listed, found = self.listed, []
        for at, band in enumerate(own):
            name = known_name(band.name)
            twins = [one for one in listed if one.value == band.value]
            twins = twins or [one for one in listed if name and known_name(one.value) == name]
            if (
                len(twins) != 1
                and len(listed) == len(own)
                and not (name and known_name(listed[at].value))
            ):
                twins = [listed[at]]
            if len(twins) == 1:
                same = twins[0].value == band.value
                found.append(
                    replace(band, error=twins[0].error)
                    if same
                    else replace(twins[0], name=band.name)
                )
            else:
                require(
                    not (self.chosen and band.value in columns),
                    f"the model needs the band {band.name}, which is none of the bands {', '.join(self.bands)}.",
                )
        return found

    def marked(self, columns: Columns, bands: Sequence[Band]) -> Columns:
        """A copy with our markers: NaN if unobserved, and 99 beside the one-sigma limit if undetected."""
        columns = dict(columns)
        for band in (band for band in bands if is_magnitude(str(band.unit))):
            value = columns[band.value]
            undetected = np.isclose(value, self.nondetect_val, equal_nan=True)
            unobserved = np.isclose(value, self.nonobserved_val, equal_nan=True)
            columns[band.value] = np.where(undetected, 99.0, np.where(unobserved, np.nan, value))
            if band.error and band.value in self.mag_limits:
                error = columns[band.error]
                lacking = undetected & ~(
                    (error > 10) & (error < 40)
                )  # a row's own limit is the better one
                columns[band.error] = np.where(lacking, self.mag_limits[band.value], error)
        return columns


def inform(
    train: Columns, target: Columns | None, photometry: Photometry, options: Mapping[str, Any]
) -> dict[str, bytes]:
    """RAIL pickles what this returns. Plain bytes will still load when our classes have changed."""
    listed = photometry.listed
    bands = open_catalog(
        train, Reading.from_options(bands=listed, unit=options.get("unit"))
    ).reading.bands
    if target is not None:
        target = photometry.marked(
            target, open_catalog(target, like=Reading(bands=bands)).reading.bands
        )
    return {
        _KEY: model_bytes(fit(photometry.marked(train, bands), target, bands=listed, **options))
    }


def is_model_file(path: Any) -> bool:
    """Ours are zip files."""
    if not (isinstance(path, str | os.PathLike) and Path(path).is_file()):
        return False
    with Path(path).open("rb") as file:
        return file.read(2) == b"PK"


def unpacked(model: Any) -> PhotoZ:
    """From what `inform` returned, a model's file or the model itself."""
    if isinstance(model, Mapping) and _KEY in model:
        return read_model(model[_KEY])
    if isinstance(model, PhotoZ):
        return model
    if is_model_file(model):
        return load(model)
    raise InputError(
        f"the model is a {type(model).__name__}. Give one from PzazzInformer, or from `pzazz fit`."
    )


def estimate(
    model: PhotoZ, columns: Columns, photometry: Photometry, options: Mapping[str, Any]
) -> PDFs:
    bands = photometry.for_model(model.layout.reading.bands, columns)
    reading = Reading.from_options(bands=bands, unit=options.get("unit"))
    found = open_catalog(
        columns, reading, like=replace(model.layout.reading, weight=None), read_z=False
    ).reading
    return model.predict(photometry.marked(columns, found.bands), bands=bands, **options)


def on_grid(pdfs: PDFs, z: Array) -> tuple[Array, Columns]:
    """The densities at the points `z`, and qp's ancillary columns.

    Each is the mean around its point, so that no narrow peak falls between two. What lies off the grid is cut.
    """
    require(
        len(z) > 1 and 0 <= z[0] < z[-1],
        "the grid needs 0 <= zmin < zmax, and nzbins of 2 or more.",
    )
    edges = np.concatenate([z[:1], (z[1:] + z[:-1]) / 2, z[-1:]])
    mass = rebin(pdfs.mass, pdfs.grid.edges, np.array([-np.inf, *edges, np.inf]))[:, 1:-1].astype(
        float
    )
    kept = mass.sum(1, keepdims=True)
    empty = ~(kept > 0)  # qp needs a PDF in every row; the flags tell
    density = np.where(empty, 1 / (z[-1] - z[0]), mass / np.where(empty, 1, kept) / np.diff(edges))
    return density, {
        "zmode": np.where(empty, np.nan, z[density.argmax(1)][:, None]),
        "z_phot": pdfs.estimates["z_phot"],
        "z_conf": pdfs.estimates["z_conf"],
        "flags": pdfs.flagged(Flag.AT_GRID_EDGE, kept[:, 0] < 1 - _MAX_CUT).flags,
    }
