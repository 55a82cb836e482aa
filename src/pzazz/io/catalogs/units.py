"""The units of photometry, and how each becomes microjansky."""

from dataclasses import dataclass

from pzazz.core.catalog import AB_ZERO_POINT
from pzazz.core.errors import InputError, option, require
from pzazz.io.catalogs.bandnames import known_part

_NANOMAGGY = 10 ** (0.4 * (AB_ZERO_POINT - 22.5))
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

# AB less Vega, for 2MASS, WISE and IRAC.
_VEGA_OFFSETS = {
    "j": 0.89,
    "h": 1.37,
    "k": 1.84,
    "ks": 1.84,
    "w1": 2.699,
    "w2": 3.339,
    "w3": 5.174,
    "w4": 6.620,
}
_VEGA_OFFSETS |= {"ch1": 2.79, "ch2": 3.26, "ch3": 3.73, "ch4": 4.40}


@dataclass(frozen=True)
class Unit:
    """Magnitudes that are AB once `offset` is added, or fluxes that are microjansky once multiplied by `scale`."""

    is_magnitude: bool
    offset: float = 0.0
    scale: float = 1.0
    softening: float = 0.0  # b of asinh magnitudes, in maggies


def is_magnitude(unit: str) -> bool:
    return unit.lower().partition(":")[0] in (*_AB, *_VEGA, *ANY_MAGNITUDE, "asinh")


def parse_unit(unit: str, band: str) -> Unit:
    if (system := unit.lower().partition(":")[0]) in ("asinh", "zp") or (
        system == "vega" and ":" in unit
    ):
        return _with_number(system, unit, band)
    if unit.lower() in _VEGA:
        part = known_part(band, _VEGA_OFFSETS)
        require(
            part,
            f"no Vega offset is known for band {band!r}, only for {', '.join(_VEGA_OFFSETS).title()}. "
            f"Name the bands that are in Vega, as in {option('unit')} W1,W2=vega, or give its offset: "
            f"{option('unit')} {band}=vega:0.6.",
        )
        return Unit(True, offset=_VEGA_OFFSETS[str(part)])
    if is_magnitude(unit):
        return Unit(True)
    if unit.lower() in _MICROJANSKY:
        return Unit(False, scale=_MICROJANSKY[unit.lower()])
    from astropy import units

    try:
        return Unit(False, scale=float(units.Unit(unit).to(units.uJy)))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{unit!r}, the unit of band {band!r}, is no magnitude or flux density. "
            f"Give {option('unit')} ab, vega, jy, mjy, ujy, njy, nanomaggy, zp:25 or an Astropy unit such as 'erg/(s cm2 Hz)'."
        ) from error


def _with_number(system: str, unit: str, band: str) -> Unit:
    try:
        number = float(unit.partition(":")[2])
    except ValueError:
        number = float("nan")
    require(
        0 < number < 1e-3 if system == "asinh" else abs(number) < 100,
        f"cannot understand {unit!r}, the unit of band {band!r}. Write zp:25 for fluxes with that AB zero point, "
        "vega:0.916 for that offset to AB, or asinh:1.4e-10 for that softening in maggies.",
    )
    if system == "zp":
        return Unit(False, scale=10 ** (0.4 * (AB_ZERO_POINT - number)))
    return Unit(True, offset=number) if system == "vega" else Unit(True, softening=number)
