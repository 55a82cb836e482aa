"""Between RAIL's conventions and ours. The stages are in `rail.estimation.algos.pzazz`."""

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
_UNDETECTED = 99.0  # our marker among magnitudes
_MIN_LIMIT, _MAX_LIMIT = 10, 40  # an error in this range is a limiting magnitude


@dataclass(frozen=True)
class Photometry:
    """RAIL's shared parameters of these names.

    `chosen` says that the user set `bands` or `err_bands`, so they are not merely RAIL's defaults.
    """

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
            f"there are {len(self.bands)} bands and {len(self.err_bands)} err_bands. "
            "Give one for each, or none.",
        )
        return [
            Band(value, value, error) for value, error in zip_longest(self.bands, self.err_bands)
        ]

    def for_model(self, model_bands: Sequence[Band], columns: Columns) -> list[Band]:
        """Where to read a model's bands; nothing if that is where it was trained."""
        if not self.chosen and all(band.value in columns for band in model_bands):
            return []
        listed = self.listed
        bands = []
        for position, band in enumerate(model_bands):
            in_same_position = listed[position] if len(listed) == len(model_bands) else None
            match = _counterpart(band, listed, in_same_position)
            if match is None:
                require(
                    not (self.chosen and band.value in columns),
                    f"the model needs the band {band.name}, which is none of the bands "
                    f"{', '.join(self.bands)}.",
                )
            elif match.value == band.value:
                bands.append(replace(band, error=match.error))
            else:
                bands.append(replace(match, name=band.name))
        return bands

    def marked(self, columns: Columns, bands: Sequence[Band]) -> Columns:
        """A copy with our markers: NaN if unobserved, and 99 beside the limit if undetected."""
        columns = dict(columns)
        for band in bands:
            if not is_magnitude(str(band.unit)):
                continue
            value = columns[band.value]
            undetected = np.isclose(value, self.nondetect_val, equal_nan=True)
            unobserved = np.isclose(value, self.nonobserved_val, equal_nan=True)
            value = np.where(unobserved, np.nan, value)
            columns[band.value] = np.where(undetected, _UNDETECTED, value)
            if band.error and band.value in self.mag_limits:
                # A row's own one-sigma limit is better than the band's.
                error = columns[band.error]
                has_limit = (error > _MIN_LIMIT) & (error < _MAX_LIMIT)
                band_limit = self.mag_limits[band.value]
                columns[band.error] = np.where(undetected & ~has_limit, band_limit, error)
        return columns


def _counterpart(band: Band, listed: list[Band], in_same_position: Band | None) -> Band | None:
    """RAIL's band for one of a model's: by its column, else its filter's name, else its position.

    Position is not trusted if both bands have names that we know.
    """
    name = known_name(band.name)
    matches = [other for other in listed if other.value == band.value]
    if name and not matches:
        matches = [other for other in listed if known_name(other.value) == name]
    if len(matches) == 1:
        return matches[0]
    if in_same_position is None or (name and known_name(in_same_position.value)):
        return None
    return in_same_position


def inform(
    train: Columns, target: Columns | None, photometry: Photometry, options: Mapping[str, Any]
) -> dict[str, bytes]:
    """Fit a model, and return its file's bytes, which RAIL can pickle whatever our classes are."""
    listed = photometry.listed
    reading = Reading.from_options(bands=listed, unit=options.get("unit"))
    bands = open_catalog(train, reading).reading.bands
    if target is not None:
        target_bands = open_catalog(target, like=Reading(bands=bands)).reading.bands
        target = photometry.marked(target, target_bands)
    model = fit(photometry.marked(train, bands), target, bands=listed, **options)
    return {_KEY: model_bytes(model)}


def is_model_file(path: Any) -> bool:
    """Whether this is the path of a zip file, as our models are and RAIL's pickles are not."""
    if not (isinstance(path, str | os.PathLike) and Path(path).is_file()):
        return False
    with Path(path).open("rb") as file:
        return file.read(2) == b"PK"


def unpacked(model: Any) -> PhotoZ:
    """A model, from what `inform` returned, a model's file or the model itself."""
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
    """The PDFs of one chunk of RAIL's columns. `options` are keywords of `PhotoZ.predict`."""
    bands = photometry.for_model(model.layout.reading.bands, columns)
    reading = Reading.from_options(bands=bands, unit=options.get("unit"))
    like_training = replace(model.layout.reading, weight=None)
    resolved = open_catalog(columns, reading, like=like_training, read_z=False).reading
    return model.predict(photometry.marked(columns, resolved.bands), bands=bands, **options)


def on_grid(pdfs: PDFs, z: Array) -> tuple[Array, Columns]:
    """The densities at the points `z`, and qp's ancillary columns.

    Each is the mean around its point, so that no narrow peak falls between two. What lies off the
    grid is cut.
    """
    require(
        len(z) > 1 and 0 <= z[0] < z[-1],
        "the grid needs 0 <= zmin < zmax, and nzbins of 2 or more.",
    )
    edges = np.concatenate([z[:1], (z[1:] + z[:-1]) / 2, z[-1:]])
    with_overflow = rebin(pdfs.mass, pdfs.grid.edges, np.array([-np.inf, *edges, np.inf]))
    mass = with_overflow[:, 1:-1].astype(float)
    kept = mass.sum(1, keepdims=True)
    empty = ~(kept > 0)  # qp needs a PDF in every row; the flags tell
    density = np.where(empty, 1 / (z[-1] - z[0]), mass / np.where(empty, 1, kept) / np.diff(edges))
    return density, {
        "zmode": np.where(empty, np.nan, z[density.argmax(1)][:, None]),
        "z_phot": pdfs.estimates["z_phot"],
        "z_conf": pdfs.estimates["z_conf"],
        "flags": pdfs.flagged(Flag.AT_GRID_EDGE, kept[:, 0] < 1 - _MAX_CUT).flags,
    }
