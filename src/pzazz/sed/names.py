"""The filter curve that a band's name, or the name of its instrument, implies."""

import re
from collections.abc import Sequence

from pzazz.core.errors import unknown
from pzazz.sed.filters import named_filters

_NEAR_INFRARED = {"j": "J", "h": "H", "k": "Ks", "ks": "Ks"}
_MEGACAM = {"u": "us_9301", "g": "gs_9401", "r": "rs_9601", "i": "is_9701", "z": "zs_9801"}
_WIRCAM = {"j": "J_8101", "h": "H_8201", "k": "Ks_8302", "ks": "Ks_8302"}
_SUPRIME = {"b": "B", "v": "V", "rc": "Rc", "r": "rp", "i": "ip", "z": "zp"}

# Each instrument's curves, by band in lower case.
INSTRUMENTS: dict[str, dict[str, str]] = {
    "2mass": {band: f"twomass_{name}" for band, name in _NEAR_INFRARED.items()},
    "cfht": {band: f"cfht_megacam_{name}" for band, name in _MEGACAM.items()}
    | {band: f"cfht_wircam_{name}" for band, name in _WIRCAM.items()},
    "decam": {band: f"decam_{band}" for band in "ugriz"} | {"y": "decam_Y"},
    "euclid": {band: f"Euclid-{band.upper()}" for band in ("vis", "y", "j", "h")},
    "hsc": {band: f"hsc_{band}" for band in "grizy"},
    "lsst": {band: f"lsst_baseline_{band}" for band in "ugrizy"},
    "panstarrs": {band: f"panstarrs_{band}" for band in "grizy"},
    "sdss": {band: f"sdss_{band}0" for band in "ugriz"},
    "suprime": {band: f"subaru_suprimecam_{name}" for band, name in _SUPRIME.items()},
    "ukidss": {band: f"ukirt_wfcam_{band.upper()}" for band in "jhk"},
    "vista": {
        band: f"vista_vircam_{name}"
        for band, name in (_NEAR_INFRARED | {"y": "Y", "z": "Z"}).items()
    },
}
_OTHER_NAMES = {
    "2mass": ("twomass",),
    "cfht": ("cfhtls", "megacam", "wircam"),
    "decam": ("des",),
    "lsst": ("rubin",),
    "panstarrs": ("ps1",),
    "ukidss": ("ukirt", "wfcam"),
    "vista": ("ultravista", "uvista", "vhs", "video", "viking", "vircam"),
}
_SPELLINGS = INSTRUMENTS | {
    other: INSTRUMENTS[name] for name, others in _OTHER_NAMES.items() for other in others
}

# A name that only one instrument uses: the curves that it may be, most usual first.
_TELLING = {
    r"(f\d{3,4}(?:w2?|m|lp)?)": (
        "jwst_{}",
        "acs_wfc_{}",
        "wfc3_ir_{}",
        "wfc3_uvis_{}",
        "roman_wfi_{}",
        "jwst_niriss_{}",
    ),
    r"i[ab](\d{3})": ("subaru_suprimecam_ia{}",),
    r"w(?:ise)?([1-4])": ("wise_w{}",),
    r"(?:ch|irac)([1-4])": ("spitzer_irac_ch{}",),
    r"([fn]uv)": ("galex_{}",),
    r"([grizy])hsc": ("hsc_{}",),
    r"(vis)": ("euclid-{}",),
}

# Other ways to write a name, in lower case.
_RESPELLINGS = {
    r"(sdss\.[ugriz])p$": r"\1",  # CIGALE's
    r"irac[._]i([1-4])$": r"ch\1",
    r"i[ab]768": "ia767",
    r"irac_?3[._]?6": "ch1",
    r"irac_?4[._]?5": "ch2",
    r"irac_?5[._]?8": "ch3",
    r"irac_?8[._]?0": "ch4",
}


def curves_for_bands(bands: Sequence[str], instruments: Sequence[str] = ()) -> dict[str, str]:
    """Find the curves of bands such as ``f444w``, ``u_lsst``, ``IA527`` or ``W1``.

    Parameters
    ----------
    bands : sequence of str
        The bands' names.
    instruments : sequence of str
        Keys of `INSTRUMENTS`, tried in order for a name that does not say enough, such as ``g``.

    Returns
    -------
    dict
        For each band that can be placed, a name that `load_filter` takes.
    """
    for instrument in instruments:
        if instrument.lower() not in _SPELLINGS:
            raise unknown("instrument in --filter (or write BAND=CURVE)", instrument, INSTRUMENTS)
    curves = {band: _curve_for(band, instruments) for band in bands}
    return {band: curve for band, curve in curves.items() if curve}


def _curve_for(band: str, instruments: Sequence[str]) -> str | None:
    curves = {name.lower(): name for name in named_filters()}
    band = band.lower()
    if band in curves:
        return curves[band]
    for pattern, usual in _RESPELLINGS.items():
        band = re.sub(pattern, usual, band)
    parts = re.split(r"[^a-z0-9]+", band)
    for part in parts:
        for pattern, forms in _TELLING.items():
            if match := re.fullmatch(pattern, part):
                names = [form.format(match[1]) for form in forms]
                names.sort(key=lambda name: -len(set(name.split("_")[:-1]) & set(parts)))
                return next((curves[name] for name in names if name in curves), None)

    named = [part for part in parts if part in _SPELLINGS]
    if not named and len(parts) > 1:
        return None  # the other word may be an instrument that is not known here
    for instrument in named or instruments:
        table = _SPELLINGS[instrument.lower()]
        letters = [part for part in parts if part in table]
        if len(letters) == 1:
            return table[letters[0]]
    return None


def stand_in_curves(bands: Sequence[str]) -> dict[str, str]:
    """Find a curve like that of each band whose name gives a rough wavelength, such as ``g``."""
    usual = INSTRUMENTS["vista"] | INSTRUMENTS["suprime"] | INSTRUMENTS["lsst"]
    curves = {}
    for band in bands:
        letters = [part for part in re.split(r"[^a-z0-9]+", band.lower()) if part in usual]
        if len(letters) == 1:
            curves[band] = usual[letters[0]]
    return curves
