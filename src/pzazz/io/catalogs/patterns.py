"""The columns of a table that look like photometry, with their errors. In a pattern, * stands for the band."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pzazz.io.catalogs.bandnames import BAND_NAME, known_name
from pzazz.io.catalogs.reading import Band

# Substitutions that turn the pattern of a value into that of its error, in order of preference.
_ERRORS = (
    (
        r"(mag|flux|lupt|^f(?=_))",
        (r"\1err", r"\1_err", r"\1_error", r"\1_unc", r"\1_ivar", r"\1ivar"),
    ),
    (
        r"$",
        (
            "_err",
            "err",
            "_error",
            "error",
            ".err",
            "_unc",
            "_sigma",
            "sigma",
            "_sig",
            "_ivar",
            "ivar",
            "_invvar",
        ),
    ),
    (r"^", ("e_", "e", "err_", "error_", "sig_", "sigma_", "ivar_")),
    (r"\*", ("*err", "*_err")),
    (r"^f", ("e",)),
    (r"^(mag|dered)_", ("modelmagerr_", "err_", "e_")),
    (r"_?mag$", ("_err", "err")),
    (r"mpro$", ("sigmpro",)),
    (r"_m$", ("_msigcom", "_cmsig")),
)
_MEASURE = re.compile(r"(?<!i)mag|flux|lupt|dered|^f_\*", re.I)
_APERTURE = r"(auto|ap(er)?\d*|c?model|psf|petro|kron|iso(cor)?|best|tot(al)?|sersic|templfit|fib(er|re)\d*|dered)"
_SEPARATE = re.compile(rf"(?<![a-z0-9]){BAND_NAME}(?![a-z0-9])", re.I)
_JOINED = re.compile(
    rf"(?<![a-z0-9]){BAND_NAME}(?=(ap(er)?|psf|petro|kron)?(mag|flux))|(?:(?<=mag)|(?<=flux)){BAND_NAME}$",
    re.I,
)
_ANY_BAND = re.compile(
    rf"(mag|flux|lupt|f)_(?!(.*_)?{_APERTURE}(_|$))(?P<band>.+)|(?=f\d+$)(?P<number>.+)", re.I
)
_NOT_A_BAND = re.compile(
    # Errors, flags, limits, shapes and dust
    r"err|ivar|invvar|sigma|flag|fwhm(?!_aper)|rad(ius)?(_|$)|r[59]0|depth|size|frac|resid|chi(2|sq)|extinc|transm"
    r"|segmentation|^(e|a|sig|lc)[_.]"
    # What is derived from a redshift, colours, and other wavelengths than ours
    r"|abs|rest|photo_?z|z_?phot(?!z)|redshift|lum|mass(?<!2mass)(?<!twomass)|sfr|colou?r|x_?ray|chandra|xmm|rosat|kev"
    r"|^flux_(x|[\d.p]+[_-][\d.p]+)$"
    r"|(^|[_.])(unc|snr?|lim|limit|zp|max|min|ratio|var|weight|soft|hard|full|line|stellar|dust|radio|lo|hi)([_.]|$)"
    rf"|(?<![a-z0-9]){BAND_NAME}(mag)?[-_]{BAND_NAME}(mag)?(?![a-z0-9])|(?-i:^M_)",
    re.I,
)
_OTHER_UNIT = re.compile(r"deg|arcsec|arcmin|mas$|pix|pc$|km|^(erg|m?w)(?!.*hz)", re.I)
_COORDINATES = {
    "y": ("x",),
    "b": ("l", "a"),
    "v": ("w",),
}  # no band beside these, unless it has an error


@dataclass(frozen=True)
class Candidate:
    kind: str  # the pattern that it shares with other bands measured the same way
    band: Band
    settled: bool = False  # by an option or a preset

    @property
    def filter(self) -> str:
        """What g, G and g_lsst have in common."""
        return known_name(self.band.name) or self.band.name.lower()


class Header:
    """A table's column names, in any letter case."""

    def __init__(self, names: Sequence[str], units: Mapping[str, str]) -> None:
        self.names, self.units = names, units
        self._spellings: dict[str, list[str]] = {}
        for name in names:
            self._spellings.setdefault(name.lower(), []).append(name)

    def column(self, pattern: str, band: str, exactly: bool = False) -> str | None:
        """The column that `pattern` gives for `band`, whose own letter case counts if `exactly`."""
        found = self._spellings.get(pattern.replace("*", band).lower(), [])
        own = [name for name in found if name[pattern.find("*") :].startswith(band)]
        return next(iter(own if exactly else own + found), None)

    def candidate(self, kind: str, text: str, name: str | None = None) -> Candidate | None:
        """The band that is spelt `text` in the pattern `kind`."""
        if not (value := self.column(kind, text)):
            return None
        twins = len(set(self._spellings[value.lower()])) > 1  # such as r and R
        stems = dict.fromkeys([kind, re.sub("_dered", "", kind, flags=re.I)])
        patterns = (
            re.sub(old, new, stem, count=1, flags=re.I)
            for stem in stems
            for old, news in _ERRORS
            for new in news
        )
        errors = (self.column(pattern, text, twins) for pattern in patterns if pattern not in stems)
        name = name or re.sub(r"\.(lowres|res|pb|dat)$", "", text).replace("/", "_")
        return Candidate(kind, Band(name, value, next(filter(None, errors), None)))

    def matching(self, pattern: str) -> list[Candidate]:
        """Every band that `pattern` fits, whether or not its name is known."""
        before, _, after = map(re.escape, pattern.partition("*"))
        matches = list(
            filter(None, (re.fullmatch(f"{before}(.+){after}", name, re.I) for name in self.names))
        )
        texts = [m[1] for m in matches if pattern.replace("*", m[1]) == m[0]] or [
            m[1] for m in matches
        ]
        return list(
            filter(
                None,
                (self.candidate(pattern, text) for text in texts if not _NOT_A_BAND.search(text)),
            )
        )

    def photometry(self) -> list[Candidate]:
        """Every column that is plausibly a band."""
        found = list(filter(None, (self.candidate(kind, text) for kind, text in self._splits())))
        bands = Counter(one.kind.lower() for one in found)
        paired = Counter(one.kind.lower() for one in found if one.band.error)
        measured = {
            one.filter for one in found if _MEASURE.search(one.kind) and known_name(one.band.name)
        }

        def plausible(one: Candidate) -> bool:
            kind, name, error = one.kind.lower(), one.band.name.lower(), one.band.error
            if not known_name(name):
                return bool(error) or (
                    kind in ("mag_*", "flux_*") and (bands[kind] > 1 or len(bands) == 1)
                )
            if _MEASURE.search(kind):
                return True
            if kind != "*":  # such as u_cosmos
                return (
                    paired[kind] > 1
                    and one.filter not in measured
                    and bool(re.fullmatch(r"\*_\w+|\w+_\*", kind))
                )
            if error:
                return name != "z" or bands[kind] > 1
            return bands[kind] > 2 and not any(
                other in self._spellings for other in _COORDINATES.get(name, ())
            )

        return list(filter(plausible, found))

    def _splits(self) -> Iterator[tuple[str, str]]:
        """Each name that may be a band's, as a pattern and the text for its *."""
        for name in dict.fromkeys(self.names):
            if (
                _NOT_A_BAND.search(name)
                or _OTHER_UNIT.search(self.units.get(name, "").strip())
                or "*" in name
            ):
                continue
            if match := _ANY_BAND.fullmatch(name):
                start, end = match.span("band" if match["band"] else "number")
                yield (f"{name[:start]}*", name[start:]) if start else (f"{name[0]}*", name[1:])
            elif match := _SEPARATE.search(name) or _JOINED.search(name):
                start, end = match.span()
                yield f"{name[:start]}*{name[end:]}", match[0]
