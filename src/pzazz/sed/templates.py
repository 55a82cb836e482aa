"""Galaxy spectra: the eight templates of BPZ, completed and interpolated."""

from pathlib import Path

import numpy as np

from pzazz.core.stored import Array
from pzazz.sed.curves import STEP, WAVELENGTH, cell_integrals
from pzazz.sed.igm import LYMAN_LIMIT
from pzazz.sed.lines import with_lines

SHIPPED = Path(__file__).with_name("bpz_templates.npz")  # by tools/resample_bpz.py
# Red to blue, each with the lines that it lacks: H-alpha's equivalent width, and the wavelength
# beyond which lines are added, both in angstroms.
GALAXIES = {
    "El_B2004a": (0, 0),
    "Sbc_B2004a": (15, 6000),
    "Scd_B2004a": (30, 6000),
    "Im_B2004a": (60, 6000),
    "SB3_B2004a": (0, 0),
    "SB2_B2004a": (0, 0),
    "ssp_25Myr_z008": (150, 0),
    "ssp_5Myr_z008": (500, 0),
}
# A model that reaches 160 microns, and is lit there by red supergiants.
COOL_STARS = "ssp_25Myr_z008"
NORMALIZED_AT = 5500  # angstroms
JOIN = 22_000.0  # the observed templates end at 2.56 microns, and are ragged for a while before


def galaxy_templates(between: int = 0) -> Array:
    """The eight galaxy spectra of BPZ, from red to blue, with emission lines and infrared tails.

    Parameters
    ----------
    between : int, default 0
        The number of evenly spaced blends to insert between each pair of neighbours.

    Returns
    -------
    array of shape (8 + 7 * between, cells)
        Rest-frame f_nu at `pzazz.sed.curves.WAVELENGTH`, scaled to 1 near 5500 angstroms.

    Examples
    --------
    >>> from pzazz.sed.templates import galaxy_templates
    >>> len(galaxy_templates(between=1))
    15
    """
    with np.load(SHIPPED) as file:
        spectra = {name: file[name] for name in GALAXIES}
    completed = np.array(
        [
            with_lines(extended(spectra[name], spectra[COOL_STARS]), *GALAXIES[name])
            for name in spectra
        ]
    )
    completed[:, WAVELENGTH < LYMAN_LIMIT] = 0  # the galaxy's own gas absorbs its ionising light
    position = np.arange((len(GALAXIES) - 1) * (between + 1) + 1) / (between + 1)
    interpolation = np.maximum(0, 1 - abs(position[:, None] - np.arange(len(GALAXIES))))
    return interpolation @ completed


def spectrum_of(wavelength: Array, f_lambda: Array) -> Array:
    """f_nu in each cell, scaled to 1 near 5500 angstroms."""
    spectrum = cell_integrals(wavelength, f_lambda * wavelength**2) / STEP
    return spectrum / level(spectrum, NORMALIZED_AT)


def extended(spectrum: Array, tail: Array) -> Array:
    """A spectrum that ends early, continued with the shape of `tail`."""
    if level(spectrum, 2 * JOIN) > 0:
        return spectrum
    return np.where(WAVELENGTH < JOIN, spectrum, tail * level(spectrum, JOIN) / level(tail, JOIN))


def level(spectrum: Array, wavelength: float) -> float:
    """The mean within 2% of a wavelength."""
    return float(spectrum[abs(WAVELENGTH / wavelength - 1) < 0.02].mean())
