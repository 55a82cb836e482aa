"""The installed curve for each number in EAZY's standard filter file, FILTER.RES.latest.

That file only ever grows at its end, so its numbers are fixed. They were checked against the names
and wavelengths in its index, up to number 404.
"""

_NIRCAM_SHORT = "f070w f090w f115w f150w f200w f150w2 f140m f162m f182m f210m"
_NIRCAM_LONG = "f277w f356w f444w f322w2 f250m f300m f335m f360m f410m f430m f460m f480m"
_NIRISS = "f090w f115w f150w f200w f140m f158m"
_SUBARU_MEDIUM = "427 445 464 484 505 527 550 574 598 624 651 679 709 738 767 797 827 856"

# By the first number of a run: the form of its curves' names, and what fills that in for each.
_RUNS = {
    1: ("acs_wfc_{}", "f435w f475w f555w f606w f775w f814w f850lp"),
    18: ("spitzer_irac_ch{}", "1 2 3 4"),
    34: ("vlt_isaac_{}", "J"),
    36: ("vlt_isaac_{}", "H Ks"),
    46: ("mpgeso_wfi_{}", "B_eso842"),
    50: ("mpgeso_wfi_{}", "V_eso843"),
    54: ("mpgeso_wfi_{}", "Rc_eso844"),
    58: ("mpgeso_wfi_{}", "Ic_eso845"),
    71: ("cfht_megacam_{}", "is_9701 us_9301"),
    73: ("sdss_{}0", "u g r i z"),
    78: ("subaru_suprimecam_{}", "B V"),
    81: ("subaru_suprimecam_{}", "rp ip zp"),
    88: ("cfht_megacam_{}", "us_9301 gs_9401 rs_9601 is_9701 zs_9801"),
    103: ("vlt_vimos_{}", "U"),
    107: ("mpgeso_wfi_{}", "U38_eso841"),
    113: ("cfht_megacam_{}", "us_9301"),
    114: ("subaru_suprimecam_{}", "B V rp ip zp"),
    120: ("galex_{}", "FUV NUV"),
    122: ("subaru_suprimecam_{}", "B Rc ip zp"),
    126: ("ukirt_wfcam_{}", "J K"),
    128: ("mayall_newfirm_{}", "J1 J2 J3 H1 H2 K K"),
    135: ("bessell_{}", "U B V R I"),
    156: ("sdss_{}0", "u g r i z"),
    161: ("twomass_{}", "J H Ks"),
    181: ("subaru_suprimecam_ia{}", _SUBARU_MEDIUM),
    200: ("cfht_wircam_{}", "Ks_8302"),
    201: ("wfc3_ir_{}", "f098m f105w f125w f140w f160w"),
    207: ("wfc3_uvis_{}", "f225w f275w f336w f390w"),
    212: ("wfc3_uvis_{}", "f475w f555w f606w"),
    217: ("wfc3_uvis_{}", "f814w"),
    220: ("cfht_wircam_{}", "J_8101 H_8201 Ks_8302"),
    224: ("subaru_moircs_{}", "J H Ks"),
    227: ("mayall_mosaic_{}", "U_k1001 U_k1001"),
    229: ("keck_lris_{}", "g g Rs Rs"),
    233: ("acs_wfc_{}", "f435w f475w f555w f606w f625w f775w f814w f850lp"),
    241: ("wfc3_ir_{}", "f110w"),
    244: ("wise_w{}", "1 2 3 4"),
    256: ("vista_vircam_{}", "Y J H Ks"),
    260: ("vlt_vimos_{}", "R"),
    263: ("ukirt_wfcam_{}", "J H K"),
    285: ("subaru_suprimecam_{}", "Rc"),
    291: ("mpgeso_wfi_{}", "V_eso843 Rc_eso844"),
    293: ("decam2014-{}", "u g r i z Y"),
    308: ("jwst_niriss_{}", _NIRISS),
    314: ("hsc2017-{}", "g r i2 z y"),
    325: ("spitzer_mips_{}", "24"),
    334: ("panstarrs_{}", "g r i z y"),
    350: ("jwst_niriss_{}", f"{_NIRISS} f277w f356w f444w f380m f430m f480m"),
    362: ("jwst_{}", _NIRCAM_SHORT),
    375: ("jwst_{}", _NIRCAM_LONG),
    395: ("jwst_{}", "f560w f770w f1000w f1130w f1280w f1500w f1800w f2100w f2550w"),
}

STANDARD_CURVES: dict[int, str] = {
    number: form.format(band)
    for first, (form, bands) in _RUNS.items()
    for number, band in enumerate(bands.split(), first)
}

# Another camera's curve, whose pivot is within 1.5%, for WFPC2 and IRIM. EAZY's example has both.
STAND_INS = {
    11: "wfc3_uvis_f336w",
    12: "mpgeso_wfi_B_eso842",
    14: "acs_wfc_f606w",
    16: "acs_wfc_f814w",
    17: "acs_wfc_f850lp",
    26: "vlt_isaac_J",
    27: "vlt_isaac_H",
    28: "ukirt_wfcam_K",
}
