"""The keywords of the public functions, sorted once into typed values.

A public function names every option in its signature, and hands its arguments to this module.
Everything below it takes `FitOptions`, `PredictOptions` or `Resources`.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from pzazz.core.catalog import MAX_REDSHIFT
from pzazz.core.compute import cluster
from pzazz.core.errors import reading_target, require
from pzazz.core.stored import walk
from pzazz.io.catalogs.reading import Band, Reading
from pzazz.methods.base import Estimator
from pzazz.methods.photometry.zero_points import ZeroPoints
from pzazz.methods.recipes import estimator_for
from pzazz.methods.strategies.rules import Column

TableLike: TypeAlias = Any  # a path, an Astropy or Arrow table, a pandas frame, a dict or a Catalog
Texts = str | Sequence[str] | None
Bands = str | Band | Mapping[str, Any] | Sequence[str | Band | Mapping[str, Any]] | None
Units = str | Sequence[str] | Mapping[str, str] | None
Filters = str | Sequence[str] | Mapping[str, Any] | None

# The reading options that a target may have of its own, under the prefix target_.
_NAMING = ("z", "id", "bands", "unit", "preset", "photometry", "fill", "extinction")
_READING = (*_NAMING, "extras", "weight", "keep", "group_by", "where")

# Each keyword with its default. The public signatures agree with these, as a test checks.
METHOD_KEYWORDS: dict[str, Any] = {
    "method": "auto",
    "settings": None,
    "split_by": (),
    "contours": False,
    "effort": None,
}
FIT_KEYWORDS: dict[str, Any] = {
    **METHOD_KEYWORDS,
    **dict.fromkeys(_READING),
    **dict.fromkeys(f"target_{name}" for name in _NAMING),
    "zero_points": None,
    "calibrators": None,
    "stars": None,
    "photo_z": None,
    "filters": None,
    "zmax": None,
    "distil": None,
    "seed": 0,
    "allow_missing_bands": False,
    "check_units": True,
}
COLUMN_KEYWORDS: dict[str, Any] = {
    **dict.fromkeys(("xray_flux", "xray_unit", "photon_index")),
    **dict.fromkeys(("at_redshift", "rest_bands", "cosmology", "p_above")),
    "properties": False,
    "model_fluxes": False,
}
PREDICT_KEYWORDS: dict[str, Any] = {
    **COLUMN_KEYWORDS,
    **dict.fromkeys(_READING),
    "zero_points": None,
    "allow_missing_bands": False,
    "check_units": None,
}


def given_keywords(arguments: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the arguments that `defaults` names, and that differ from their default.

    Parameters
    ----------
    arguments : mapping
        A public function's ``locals()``, before it has changed any.
    defaults : mapping
        `FIT_KEYWORDS` or `PREDICT_KEYWORDS`.
    """
    return {
        name: arguments[name]
        for name, default in defaults.items()
        if name in arguments and not _is_default(arguments[name], default)
    }


@dataclass(frozen=True)
class Resources:
    """Where the work runs. The fields are as in `pzazz.fit`."""

    threads: int | None = None
    device: str | None = "auto"
    workers: int | None = None
    scheduler: Any = None

    def running(self) -> AbstractContextManager[None]:
        """Use them within a ``with`` block."""
        return cluster.running(self.threads, self.device, self.workers, self.scheduler)


@dataclass(frozen=True)
class ZeroPointOptions:
    """How a fit comes by the magnitudes that it adds to the target's.

    Attributes
    ----------
    choice : {"auto", "fit", "off"}, magnitudes by band, or None
        None acts as "auto", but is no error where nothing can be measured.
    calibrators : table or None
        Sources with spectra, measured as the target is.
    """

    choice: ZeroPoints = None
    calibrators: TableLike | None = None

    @property
    def mode(self) -> str:
        """One of "auto", "fit", "off" and "given"."""
        if not self.choice:
            return "auto"
        if self.choice in ("auto", "fit", "off"):
            return str(self.choice)
        return "given"

    @property
    def measures(self) -> bool:
        """Whether the offsets are to be measured from the data."""
        return self.mode in ("auto", "fit")

    @property
    def needs_spectra(self) -> bool:
        """Whether the user asked outright for a measurement."""
        return self.calibrators is not None or (bool(self.choice) and self.measures)


@dataclass(frozen=True)
class FitOptions:
    """All that a user says about a fit. Fields that are not listed are as in `pzazz.fit`.

    Attributes
    ----------
    estimator : Estimator
        The method, with its settings, splits, contours and effort.
    method_name : str or None
        The name by which it was chosen, if any.
    train_reading : Reading
        How to read the training file. Its `columns` are those that the method splits by.
    target_reading : Reading
        What differs for the target and the calibrators.
    filters : tuple of (band, curve)
        The filter curves that were given apart from the bands.
    instruments : tuple of str
        Those that were named for all the other bands.
    """

    estimator: Estimator
    method_name: str | None
    train_reading: Reading
    target_reading: Reading
    zero_points: ZeroPointOptions
    stars: str | None
    photo_z: str | None
    filters: tuple[tuple[str, Any], ...]
    instruments: tuple[str, ...]
    zmax: float | None
    distil: bool | None
    seed: int
    allow_missing_bands: bool
    check_units: bool

    def __post_init__(self) -> None:
        require(
            _is_number(self.seed, Integral) and self.seed >= 0,
            f"the seed must be a whole number from 0, not {self.seed!r}.",
        )
        require(
            self.zmax is None or _is_number(self.zmax, Real),
            f"zmax must be a number, not {self.zmax!r}.",
        )

    @classmethod
    def from_keywords(cls, given: Mapping[str, Any], has_training: bool = True) -> "FitOptions":
        """Sort the keywords of `pzazz.fit`. One that is no option is a setting of the method.

        Without a training file, the default method is "population".
        """
        keywords = {**FIT_KEYWORDS, **given}
        train_reading = Reading.from_options(**{name: keywords[name] for name in _READING})
        with reading_target():
            target_reading = Reading.from_options(
                **{name: keywords[f"target_{name}"] or None for name in _NAMING}
            )

        method = keywords["method"]
        if method == "auto" and not has_training:
            method = "population"
        settings = {name: value for name, value in given.items() if name not in FIT_KEYWORDS}
        estimator = estimator_for(
            method,
            {**(keywords["settings"] or {}), **settings},
            keywords["split_by"],
            keywords["contours"],
            keywords["effort"],
        )
        split_columns = tuple(rule.column for rule in walk(estimator, Column))
        filters = _pair_filters(keywords["filters"])

        return cls(
            estimator=estimator,
            method_name=method if isinstance(method, str) else None,
            train_reading=replace(train_reading, columns=split_columns),
            target_reading=target_reading,
            zero_points=ZeroPointOptions(keywords["zero_points"], keywords["calibrators"]),
            stars=keywords["stars"],
            photo_z=keywords["photo_z"] and os.fspath(keywords["photo_z"]),
            filters=tuple((band, curve) for band, curve in filters if curve is not None),
            instruments=tuple(name for name, curve in filters if curve is None),
            zmax=keywords["zmax"],
            distil=keywords["distil"],
            seed=keywords["seed"],
            allow_missing_bands=keywords["allow_missing_bands"],
            check_units=keywords["check_units"],
        )


@dataclass(frozen=True)
class ColumnOptions:
    """The further columns that a user asks for, as in `PhotoZ.predict`."""

    xray_flux: str | None
    xray_unit: str | None
    photon_index: float | None
    properties: bool
    at_redshift: str | None
    rest_bands: tuple[tuple[str, Any], ...]
    model_fluxes: bool
    cosmology: Any
    p_above: tuple[float, ...]

    @classmethod
    def from_keywords(cls, given: Mapping[str, Any]) -> "ColumnOptions":
        """Pick its own from among these keywords."""
        keywords = {name: given.get(name, default) for name, default in COLUMN_KEYWORDS.items()}
        limits = [] if keywords["p_above"] is None else np.ravel(keywords["p_above"]).tolist()
        require(
            all(_is_number(z, Real) and 0 < z < MAX_REDSHIFT for z in limits),
            f"--p-above takes redshifts between 0 and {MAX_REDSHIFT:g}, not {limits}.",
        )
        keywords |= {"p_above": tuple(limits), "rest_bands": _pair_filters(keywords["rest_bands"])}
        return cls(**keywords)

    @property
    def wants_properties(self) -> bool:
        """Any of their options asks for them."""
        return bool(self.properties or self.at_redshift or self.rest_bands or self.model_fluxes)


@dataclass(frozen=True)
class PredictOptions:
    """All that a user says about a catalogue to be predicted, as in `PhotoZ.predict`."""

    reading: Reading
    zero_points: ZeroPoints
    allow_missing_bands: bool
    check_units: bool | None
    columns: ColumnOptions

    @classmethod
    def from_keywords(cls, given: Mapping[str, Any]) -> "PredictOptions":
        """Sort the keywords of `PhotoZ.predict`. One that is no option is refused."""
        keywords = {**PREDICT_KEYWORDS, **given}
        reading = {
            name: value
            for name, value in given.items()
            if name in _READING or name not in PREDICT_KEYWORDS
        }
        return cls(
            reading=Reading.from_options(**reading),
            zero_points=keywords["zero_points"],
            allow_missing_bands=keywords["allow_missing_bands"],
            check_units=keywords["check_units"],
            columns=ColumnOptions.from_keywords(keywords),
        )


def _is_default(value: Any, default: Any) -> bool:
    """The types must match too, since False == 0 and a table compares element by element."""
    return type(value) is type(default) and value == default


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _pair_filters(given: Filters) -> tuple[tuple[str, Any], ...]:
    """(band, curve) pairs, from a mapping or from texts of the form BAND=CURVE.

    A text without "=" names an instrument, and has the curve None.
    """
    if isinstance(given, Mapping):
        return tuple(given.items())
    if isinstance(given, str):
        given = [given]
    pairs: list[tuple[str, Any]] = []
    for text in given or ():
        band, equals, curve = text.partition("=")
        pairs.append((band, curve if equals else None))
    return tuple(pairs)
