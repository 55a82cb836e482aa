"""What a band's name says of its wavelength."""

import re
from collections.abc import Container

# The instrument that each word in a column's name stands for.
_INSTRUMENTS = {
    name: name
    for name in ("sdss", "hsc", "cfht", "decam", "lsst", "panstarrs", "2mass", "vista", "ukidss")
}
_INSTRUMENTS |= {"suprime": "suprime", "euclid": "euclid", "kids": "kids", "splus": "splus"}
_INSTRUMENTS |= {"ps1": "panstarrs", "des": "decam", "twomass": "2mass", "ukirt": "ukidss"}
_INSTRUMENTS |= dict.fromkeys(("cfhtls", "megacam", "wircam"), "cfht")
_INSTRUMENTS |= dict.fromkeys(("uvista", "ultravista", "vhs", "video", "viking"), "vista")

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
    "i1": 760,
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
_JAVALAMBRE_FILTER = r"j0(\d{3})"  # J0378, of S-PLUS and J-PLUS
_LONGEST_FIRST = sorted(_NANOMETRES, key=len, reverse=True)

# A regular expression for any name that tells a wavelength.
BAND_NAME = f"(?:{'|'.join([_SPACE_FILTER, _NARROW_FILTER, _JAVALAMBRE_FILTER, *_LONGEST_FIRST])})"

# Below 500, a space telescope's filter number counts tens of nanometres, except in these.
_HUBBLE_BLUE = {"f218w", "f225w", "f275w", "f300w", "f336w", "f350lp", "f380w", "f390w"}
_HUBBLE_BLUE |= {"f435w", "f438w", "f439w", "f450w", "f475w"}


def known_part(band: str, known: Container[str]) -> str | None:
    """The part of a name such as g_lsst or WISE_W1 that is in `known`, if not the whole."""
    return next((part for part in (band.lower(), *_name_parts(band)) if part in known), None)


def known_name(band: str) -> str | None:
    """The part of a name that tells its wavelength, in lower case."""
    return next(filter(wavelength, _name_parts(band)), None)


def _name_parts(band: str) -> list[str]:
    name = re.sub(r"irac[._]?i(?=[1-4]\b)", "irac", band.lower())  # IRAC's I2 is no i band
    name = re.sub(
        r"irac[._]?(3.?6|4.?5|5.?8|8.?0)", lambda m: f"irac{'3458'.index(m[1][0]) + 1}", name
    )
    name = re.sub(r"(sc_|sdss\.|suprime\.)([ugriz])pp?\b", r"\1\2", name)  # g' is written gp
    name = re.sub(r"(?<=u)star\b|(?<=f\d{3}w)[un]\b", "", name)  # u*; UVIS's and NIRISS's
    return re.split(r"[^a-z0-9]+", name)


def instrument_in(column: str) -> str | None:
    """The instrument that a word of this column's name stands for."""
    parts = _name_parts(column.lower().replace("pan-starrs", "panstarrs"))
    return next((_INSTRUMENTS[part] for part in parts if part in _INSTRUMENTS), None)


def wavelength(band: str) -> float | None:
    """A band's rough wavelength in nanometres, or None if the name does not tell."""
    for part in _name_parts(band):
        if part in _NANOMETRES:
            return _NANOMETRES[part]
        if match := re.fullmatch(_SPACE_FILTER, part):
            number = int(match[1])
            in_nanometres = part in _HUBBLE_BLUE or 500 <= number < 1000
            return number if in_nanometres else 10 * number
        if match := re.fullmatch(_JAVALAMBRE_FILTER, part):
            return int(match[1])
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
