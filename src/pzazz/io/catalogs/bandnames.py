"""What a band's name says of its wavelength."""

import re
from collections.abc import Container

# Rough, and used for ordering alone.
_NANOMETRES = {
    **{
        "fuv": 153,
        "nuv": 230,
        "u": 360,
        "b": 440,
        "g": 480,
        "v": 550,
        "r": 620,
        "vis": 710,
        "i": 760,
        "z": 890,
    },
    **{
        "y": 1000,
        "j": 1250,
        "h": 1650,
        "ks": 2150,
        "k": 2200,
        "w1": 3400,
        "w2": 4600,
        "w3": 12000,
        "w4": 22000,
    },
    **{
        f"{prefix}{n}": nm
        for prefix in ("ch", "irac")
        for n, nm in enumerate((3550, 4490, 5730, 7870), 1)
    },
    **{"f560w": 5600, "f770w": 7700, "i2": 770, "ic": 770},
    **{f"{name}hsc": nm for name, nm in zip("grizy", (480, 620, 770, 890, 980), strict=True)},
    **{"irimj": 1250, "irimh": 1650, "irimk": 2200},
}
_SPACE, _NARROW = r"f(\d{3,4})(w2?|m|n|lp)", r"(ia|ib|nb)(\d{3,4})"
BAND_NAME = f"(?:{'|'.join([_SPACE, _NARROW, *sorted(_NANOMETRES, key=len, reverse=True)])})"  # a regular expression
# Below 500, a space telescope's filter number counts tens of nanometres, except in these of Hubble's.
_HUBBLE_BLUE = {"f218w", "f225w", "f275w", "f300w", "f336w", "f350lp", "f380w", "f390w"}
_HUBBLE_BLUE |= {"f435w", "f438w", "f439w", "f450w", "f475w"}


def known_part(band: str, known: Container[str]) -> str | None:
    """The part of a name such as g_lsst or WISE_W1 that is in `known`."""
    return next((part for part in _parts(band) if part in known), None)


def known_name(band: str) -> str | None:
    """The part of a name that tells its wavelength, in lower case."""
    return next(filter(wavelength, _parts(band)), None)


def _parts(band: str) -> list[str]:
    return re.split(r"[^a-z0-9]+", band.lower())


def wavelength(band: str) -> float | None:
    """In nanometres, or None if the name does not tell."""
    for part in _parts(band):
        if part in _NANOMETRES:
            return _NANOMETRES[part]
        if match := re.fullmatch(_SPACE, part):
            number = int(match[1])
            return number if part in _HUBBLE_BLUE or 500 <= number < 1000 else 10 * number
        if match := re.fullmatch(_NARROW, part):
            return int(match[2]) * (10 if int(match[2]) < 300 else 1)
    return None


def band_order(band: str) -> tuple[float, list[str], str]:
    """A key that sorts blue to red, and then unknown names naturally: b2 before b10."""
    natural = [
        part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", band.swapcase())
    ]
    return wavelength(band) or float("inf"), natural, band
