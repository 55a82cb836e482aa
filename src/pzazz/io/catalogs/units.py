"""The units of photometry, and how each becomes microjansky."""

from dataclasses import dataclass

from pzazz.core.catalog import AB_ZERO_POINT
from pzazz.core.errors import InputError, option, require
from pzazz.io.catalogs.bandnames import known_part

_NANOMAGGY = 10 ** (0.4 * (AB_ZERO_POINT - 22.5))  # in microjansky; it has magnitude 22.5
_MICROJANSKY = {
    **dict.fromkeys(["jy", "jansky"], 1e6),
    **dict.fromkeys(["mjy", "millijansky"], 1e3),
    **dict.fromkeys(["ujy", "\u00b5jy", "\u03bcjy", "mujy", "microjy", "microjansky"], 1.0),
    **dict.fromkeys(["njy", "nanojansky"], 1e-3),
    **dict.fromkeys(["nanomaggy", "nanomaggies", "nmgy"], _NANOMAGGY),
    **dict.fromkeys(["maggy", "maggies", "mgy"], 1e9 * _NANOMAGGY),
}
_AB = ("ab", "abmag", "mag(ab)", "ab mag", "mag_ab")
_VEGA = ("vega", "vegamag", "mag(vega)", "vega mag", "mag_vega")
ANY_MAGNITUDE = ("mag", "mags", "magnitude", "magnitudes")  # these name no system

# m(AB) - m(Vega), for 2MASS, WISE and IRAC.
_VEGA_OFFSETS = {
    "j": 0.89,
    "h": 1.37,
    "k": 1.84,
    "ks": 1.84,
    "w1": 2.699,
    "w2": 3.339,
    "w3": 5.174,
    "w4": 6.620,
    "ch1": 2.79,
    "ch2": 3.26,
    "ch3": 3.73,
    "ch4": 4.40,
}

_MAX_SOFTENING = 1e-3  # maggies
_MAX_ZERO_POINT = 100  # magnitudes, also for an offset to AB


@dataclass(frozen=True)
class Unit:
    """How a column becomes AB magnitudes or microjansky.

    Attributes
    ----------
    is_magnitude : bool
        Whether the column holds magnitudes, and not fluxes.
    offset : float
        Added to magnitudes, it makes them AB.
    scale : float
        Multiplied into fluxes, it makes them microjansky.
    softening : float
        The b of asinh magnitudes, in maggies; 0 for ordinary magnitudes.
    is_vega : bool
        Whether the magnitudes are relative to Vega, so that a bright source's are negative.
    """

    is_magnitude: bool
    offset: float = 0.0
    scale: float = 1.0
    softening: float = 0.0
    is_vega: bool = False


def is_magnitude(unit: str) -> bool:
    """Whether `unit` names a system of magnitudes."""
    return unit.lower().partition(":")[0] in (*_AB, *_VEGA, *ANY_MAGNITUDE, "asinh")


def parse_unit(unit: str, band: str) -> Unit:
    """The meaning of the text `unit` for the band called `band`, which sets a Vega offset."""
    name = unit.lower()
    system = name.partition(":")[0]
    if system in ("asinh", "zp") or name.startswith("vega:"):
        return _parse_numbered_unit(system, unit, band)
    if name in _VEGA:
        return Unit(is_magnitude=True, offset=_vega_offset(band), is_vega=True)
    if is_magnitude(unit):
        return Unit(is_magnitude=True)
    if name in _MICROJANSKY:
        return Unit(is_magnitude=False, scale=_MICROJANSKY[name])
    return _parse_astropy_unit(unit, band)


def _vega_offset(band: str) -> float:
    name = known_part(band, _VEGA_OFFSETS)
    if name is None:
        raise InputError(
            f"no Vega offset is known for band {band!r}, "
            f"only for {', '.join(_VEGA_OFFSETS).title()}. "
            f"Name the bands that are in Vega, as in {option('unit')} W1,W2=vega, "
            f"or give its offset: {option('unit')} {band}=vega:0.6."
        )
    return _VEGA_OFFSETS[name]


def _parse_astropy_unit(unit: str, band: str) -> Unit:
    from astropy import units

    try:
        return Unit(is_magnitude=False, scale=float(units.Unit(unit).to(units.uJy)))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{unit!r}, the unit of band {band!r}, is no magnitude or flux density. "
            f"Give {option('unit')} ab, vega, jy, mjy, ujy, njy, nanomaggy, zp:25 "
            "or an Astropy unit such as 'erg/(s cm2 Hz)'."
        ) from error


def _parse_numbered_unit(system: str, unit: str, band: str) -> Unit:
    """A unit such as zp:25, vega:0.916 or asinh:1.4e-10, whose `system` precedes the colon."""
    try:
        number = float(unit.partition(":")[2])
    except ValueError:
        number = float("nan")
    in_range = 0 < number < _MAX_SOFTENING if system == "asinh" else abs(number) < _MAX_ZERO_POINT
    require(
        in_range,
        f"cannot understand {unit!r}, the unit of band {band!r}. "
        "Write zp:25 for fluxes with that AB zero point, vega:0.916 for that offset to AB, "
        "or asinh:1.4e-10 for that softening in maggies.",
    )
    if system == "zp":
        return Unit(is_magnitude=False, scale=10 ** (0.4 * (AB_ZERO_POINT - number)))
    if system == "vega":
        return Unit(is_magnitude=True, offset=number, is_vega=True)
    return Unit(is_magnitude=True, softening=number)
