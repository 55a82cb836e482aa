"""What a band's name says of its wavelength."""

import re
from collections.abc import Container

# Rough, and used for ordering alone.
_NANOMETRES = {
    # GALEX
    "fuv": 153,
    "nuv": 230,
    # Optical
    "u": 360,
    "b": 440,
    "g": 480,
    "v": 550,
    "r": 620,
    "vis": 710,
    "i": 760,
    "i2": 770,
    "ic": 770,
    "z": 890,
    "ghsc": 480,
    "rhsc": 620,
    "ihsc": 770,
    "zhsc": 890,
    "yhsc": 980,
    # Near infrared
    "y": 1000,
    "j": 1250,
    "h": 1650,
    "ks": 2150,
    "k": 2200,
    "irimj": 1250,
    "irimh": 1650,
    "irimk": 2200,
    # WISE
    "w1": 3400,
    "w2": 4600,
    "w3": 12000,
    "w4": 22000,
    # IRAC
    "ch1": 3550,
    "ch2": 4490,
    "ch3": 5730,
    "ch4": 7870,
    "irac1": 3550,
    "irac2": 4490,
    "irac3": 5730,
    "irac4": 7870,
    # MIRI, where the number would be taken for nanometres
    "f560w": 5600,
    "f770w": 7700,
}
_SPACE_FILTER = r"f(\d{3,4})(w2?|m|n|lp)"  # F814W
_NARROW_FILTER = r"(ia|ib|nb)(\d{3,4})"  # IA484
_LONGEST_FIRST = sorted(_NANOMETRES, key=len, reverse=True)

# A regular expression for any name that tells a wavelength.
BAND_NAME = f"(?:{'|'.join([_SPACE_FILTER, _NARROW_FILTER, *_LONGEST_FIRST])})"

# Below 500, a space telescope's filter number counts tens of nanometres, except in these.
_HUBBLE_BLUE = {"f218w", "f225w", "f275w", "f300w", "f336w", "f350lp", "f380w", "f390w"}
_HUBBLE_BLUE |= {"f435w", "f438w", "f439w", "f450w", "f475w"}


def known_part(band: str, known: Container[str]) -> str | None:
    """The part of a name such as g_lsst or WISE_W1 that is in `known`."""
    return next((part for part in _name_parts(band) if part in known), None)


def known_name(band: str) -> str | None:
    """The part of a name that tells its wavelength, in lower case."""
    return next(filter(wavelength, _name_parts(band)), None)


def _name_parts(band: str) -> list[str]:
    return re.split(r"[^a-z0-9]+", band.lower())


def wavelength(band: str) -> float | None:
    """A band's rough wavelength in nanometres, or None if the name does not tell."""
    for part in _name_parts(band):
        if part in _NANOMETRES:
            return _NANOMETRES[part]
        if match := re.fullmatch(_SPACE_FILTER, part):
            number = int(match[1])
            in_nanometres = part in _HUBBLE_BLUE or 500 <= number < 1000
            return number if in_nanometres else 10 * number
        if match := re.fullmatch(_NARROW_FILTER, part):
            number = int(match[2])
            in_nanometres = number >= 300  # NB118 is at 1.18 microns
            return number if in_nanometres else 10 * number
    return None


def band_order(band: str) -> tuple[float, list[str], str]:
    """A key that sorts blue to red, and then unknown names naturally: b2 before b10."""
    parts = re.split(r"(\d+)", band.swapcase())
    padded = [part.zfill(20) if part.isdigit() else part for part in parts]
    return wavelength(band) or float("inf"), padded, band
