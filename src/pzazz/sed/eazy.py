"""EAZY's FITS templates, whose spectra may depend on redshift.

The first table has the columns `wave` and `flux` (f_lambda). If `flux` has NZ values in each row,
the header gives their redshifts as Z0, Z1 and so on.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from pzazz.core.errors import InputError, require
from pzazz.core.stored import Array


def is_fits(path: Path) -> bool:
    """Whether the file is named as FITS."""
    return path.suffix.lower() == ".fits"


def holds_spectra(path: Path) -> bool:
    """False for other FITS files, such as the table of parameters that EAZY keeps with a set."""
    return "wave" in _first_table(path)[0]


def read_fits_template(path: Path) -> tuple[Array, Array, Array]:
    """Read one of EAZY's FITS templates.

    Returns
    -------
    redshifts : array
        Those of the spectra, rising; 0 alone if there is one spectrum.
    wavelength : array
        In angstroms, rising.
    f_lambda : array of shape (redshifts, wavelengths)
        In any unit. Negative values are set to 0.
    """
    columns, header = _first_table(path)
    require(
        {"wave", "flux"} <= set(columns),
        f"{path}: expected a table with the columns wave and flux, as EAZY's templates have; "
        f"found {', '.join(columns) or 'no table'}.",
    )
    wavelength, flux = columns["wave"], columns["flux"]
    require(
        wavelength.dtype.kind in "fiu"
        and flux.dtype.kind in "fiu"
        and wavelength.ndim == 1
        and flux.ndim <= 2
        and len(wavelength) > 1,
        f"{path}: expected two rows or more, each with a number in wave and numbers in flux.",
    )
    require(
        np.isfinite(wavelength).all() and np.isfinite(flux).all() and wavelength.min() > 0,
        f"{path}: wave must be above 0, and wave and flux finite, in every row.",
    )
    order = np.argsort(wavelength, kind="stable")
    f_lambda = np.maximum(np.atleast_2d(flux[order].T), 0, dtype=float)
    return _redshifts(path, header, len(f_lambda)), wavelength[order].astype(float), f_lambda


def _redshifts(path: Path, header: dict[str, Any], count: int) -> Array:
    if count == 1:
        return np.zeros(1)
    require(
        header.get("NZ") == count,
        f"{path}: flux holds {count} spectra, so the header needs NZ = {count}; "
        f"found {header.get('NZ', 'no NZ')}.",
    )
    values = [header.get(f"Z{k}") for k in range(count)]
    for k, value in enumerate(values):
        require(
            isinstance(value, int | float),
            f"{path}: the header needs the redshift of each spectrum, and Z{k} gives none.",
        )
    redshifts = np.array(values, float)
    require(
        redshifts[0] >= 0 and np.all(np.diff(redshifts) > 0),
        f"{path}: the redshifts Z0 to Z{count - 1} must rise from 0 or more; found {values}.",
    )
    return redshifts


def _first_table(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    """Its columns by lower-case name, and its header. Only a template's columns are read."""
    from astropy.io import fits

    try:
        # Astropy warns of a file that is cut short, and then fails on its data.
        with warnings.catch_warnings(action="ignore"), fits.open(path, memmap=False) as hdus:
            for hdu in hdus:
                if isinstance(hdu, fits.BinTableHDU | fits.TableHDU):
                    columns = {name.lower(): np.empty(0) for name in hdu.columns.names}
                    if "wave" in columns:
                        columns = {name: np.array(hdu.data[name]) for name in columns}
                    return columns, dict(hdu.header)
    except (OSError, ValueError, TypeError, KeyError, fits.VerifyError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, cut short or not FITS"
        raise InputError(f"{path}: cannot be read ({reason}). Check the file.") from error
    return {}, {}
