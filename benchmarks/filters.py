"""The sedpy filter curve of each band of each suite set."""

_SDSS = {band: f"sdss_{band}0" for band in "ugriz"}
_CFHT = {
    name[0]: f"cfht_megacam_{name}"
    for name in ("us_9301", "gs_9401", "rs_9601", "is_9701", "zs_9801")
}
_WISE = {"W1": "wise_w1", "W2": "wise_w2"}
_ACS = {band: f"acs_wfc_{band}" for band in ("f435w", "f606w", "f814w")}
_NIRCAM = {
    band: f"jwst_{band}"
    for band in ("f090w", "f115w", "f150w", "f200w", "f277w", "f356w", "f410m", "f444w")
}

FILTERS = {
    "sdss_mgs": _SDSS,
    "sdss_qso": _SDSS,
    "dc2": {band: f"lsst_baseline_{band}" for band in "ugrizy"},
    "deep2": _CFHT | {"y": "hsc_y"},
    "deep2_shift": _CFHT | {"y": "hsc_y"},
    "cosmos_xmm": _CFHT,
    "s82x": _SDSS | _WISE | {"J": "vista_vircam_J", "H": "vista_vircam_H", "K": "vista_vircam_Ks"},
    "spiders": _SDSS | _WISE | {"J": "twomass_J", "H": "twomass_H", "K": "twomass_Ks"},
    "jwst": _ACS | _NIRCAM,
    "jades": _ACS | _NIRCAM,
}
