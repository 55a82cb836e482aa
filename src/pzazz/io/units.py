"""The units of photometry, and how each becomes microjansky."""

from dataclasses import dataclass

from pzazz.catalog import AB_ZERO_POINT
from pzazz.errors import InputError, require
from pzazz.io.bandnames import known_part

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
_VEGA_OFFSETS = {"j": 0.91, "h": 1.39, "k": 1.85, "ks": 1.85, "w1": 2.699, "w2": 3.339, "w3": 5.174, "w4": 6.620}
_VEGA_OFFSETS |= {"ch1": 2.79, "ch2": 3.26, "ch3": 3.73, "ch4": 4.40}


@dataclass(frozen=True)
class Unit:
    """Magnitudes that are AB once `offset` is added, or fluxes that are microjansky once multiplied by `scale`."""

    is_magnitude: bool
    offset: float = 0.0
    scale: float = 1.0


def is_magnitude(unit: str) -> bool:
    return unit.lower() in (*_AB, *_VEGA, *ANY_MAGNITUDE)


def parse_unit(unit: str, band: str) -> Unit:
    if unit.lower() in _VEGA:
        part = known_part(band, _VEGA_OFFSETS)
        require(
            part,
            f"no Vega offset is known for band {band!r}, only for {', '.join(_VEGA_OFFSETS).title()}. "
            "Name the bands that are in Vega, as in --unit W1,W2=vega, or convert this one to AB.",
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
            "Give --unit ab, vega, jy, mjy, ujy, njy, nanomaggy or an Astropy unit such as 'erg/(s cm2 Hz)'."
        ) from error
