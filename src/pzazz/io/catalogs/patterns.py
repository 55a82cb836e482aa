"""The columns of a table that look like photometry, with their errors.

In a pattern, * stands for the band. A kind of photometry is known by its pattern, as modelMag_*.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pzazz.core.stored import Array
from pzazz.io.catalogs.bandnames import BAND_NAME, instrument_in, known_name
from pzazz.io.catalogs.pairing import Pairing
from pzazz.io.catalogs.reading import Band

# Substitutions that turn the pattern of a value into that of its error, in order of preference.
_ERROR_SUBSTITUTIONS = (
    (
        r"(mag|flux|lupt|^f(?=_))",
        (r"\1err", r"\1_err", r"\1_error", r"\1_unc", r"\1_ivar", r"\1ivar"),
    ),
    (r"$", ("_err", "err", "_error", "error", ".err", "_unc", "_sigma", "sigma", "_sig")),
    (r"$", ("_ivar", "ivar", "_invvar")),
    (r"^", ("e_", "e", "err_", "error_", "sig_", "sigma_", "ivar_")),
    (r"\*", ("*err", "*_err")),
    (r"^f", ("e",)),
    (r"^(mag|dered)_", ("modelmagerr_", "err_", "e_")),
    (r"_?mag$", ("_err", "err")),
    (r"mpro$", ("sigmpro",)),
    (r"_m$", ("_msigcom", "_cmsig")),
)
PHOTOMETRY_WORD = re.compile(r"(?<!i)mag|flux|lupt|dered|^f_\*", re.I)
APERTURE = (
    r"(auto|ap(er)?\d*|c?model|psf|petro|kr(on)?|iso(cor)?|best|tot(al)?|sersic|templfit"
    r"|fib(er|re)\d*|dered)"
)
# A known band's name between separators, as in modelMag_g.
_SEPARATE_BAND = re.compile(rf"(?<![a-z0-9]){BAND_NAME}(?![a-z0-9])", re.I)
# A known band's name that touches the word for the measurement, as in Jmag or magJ.
_JOINED_BAND = re.compile(
    rf"(?<![a-z0-9]){BAND_NAME}(?=(ap(er)?|psf|petro|kron)?(mag|flux))"
    rf"|(?:(?<=mag)|(?<=flux)){BAND_NAME}$",
    re.I,
)
# Any name after a prefix such as mag_, or one of EAZY's numbered filters, such as F205.
_ANY_BAND = re.compile(
    rf"(mag|flux|lupt|f)_(?!(.*_)?{APERTURE}(_|$))(?P<band>.+)|(?=f\d+$)(?P<number>.+)", re.I
)
_NOT_A_BAND = re.compile(
    # Errors, flags, limits, shapes and dust
    r"err|ivar|invvar|sigma|flag|fwhm(?!_aper)|rad(ius)?(_|$)|r[59]0|depth|size|frac|resid"
    r"|chi(2|sq)|extinc|transm|segmentation|^(e|a|sig|lc)[_.]"
    # What is derived from a redshift
    r"|abs|rest|photo_?z|z_?phot(?!z)|redshift|lum|mass(?<!2mass)(?<!twomass)|sfr|(?-i:^M_)"
    # X-rays
    r"|x_?ray|chandra|xmm|rosat|kev|^flux_(x|[\d.p]+[_-][\d.p]+)$"
    # Short words, which count only between separators
    r"|(^|[_.])(unc|snr?|lim|limit|max|min|ratio|var|weight|soft|hard|full|line|stellar|dust"
    r"|radio|lo|hi|(?<!^sdss\.)zp)([_.]|$)"  # sdss.zp is CIGALE's z band
    # Colours
    rf"|colou?r|(?<![a-z0-9]){BAND_NAME}(mag)?[-_]{BAND_NAME}(mag)?(?![a-z0-9])",
    re.I,
)
# Angles, lengths, speeds, and fluxes that are not per unit of frequency.
_OTHER_UNIT = re.compile(r"deg|arcsec|arcmin|mas$|pix|pc$|km|^(erg|m?w)(?!.*hz)", re.I)
_POSITION = re.compile(
    r"(^|[_.])(ra|dec?l?|alpha|delta|glon|glat|pm\w*|plx|parallax|mjd|mu)([_.]|$|j?2000)", re.I
)
_MAGNITUDES, _MAGNITUDE_ERRORS = (11.5, 30), (0.002, 1)  # medians
# Beside these columns, a bare y, b or v without an error is a coordinate, an axis or a speed.
_COORDINATE_PARTNERS = {"y": ("x",), "b": ("l", "a"), "v": ("w",)}


@dataclass(frozen=True)
class Candidate:
    """A column that may be read as a band.

    Attributes
    ----------
    kind : str
        The pattern that it shares with other bands that are measured the same way.
    band : Band
        Its name and columns.
    chosen : bool
        Whether an option or a preset has chosen it over other kinds.
    survey : str or None
        The survey that it was recognised as belonging to.
    """

    kind: str
    band: Band
    chosen: bool = False
    survey: str | None = None

    @property
    def filter(self) -> str:
        """What g, G and g_lsst have in common."""
        return known_name(self.band.name) or self.band.name.lower()

    @property
    def instrument(self) -> str | None:
        """The instrument or survey that its column names, or that it was recognised as."""
        return instrument_in(self.band.value) or self.survey

    @property
    def measurement(self) -> str:
        """What the kinds psfMag_* and psfFlux_* have in common."""
        return self.kind.lower().replace("flux", "mag")


class Header:
    """A table's column names, in any letter case, and the units that it declares for them.

    Parameters
    ----------
    names, units
    read : callable, optional
        Gives the first rows of some columns, told which of them must be numbers.
    is_broad : bool, default True
        Whether errors, families of bands and surveys are sought beyond the usual patterns. A model
        that was fitted without that reads its targets without it.
    """

    def __init__(
        self,
        names: Sequence[str],
        units: Mapping[str, str],
        read: Callable[[Sequence[str], Sequence[str]], Mapping[str, Array]] | None = None,
        is_broad: bool = True,
    ) -> None:
        self.is_broad = is_broad
        self._read = read
        self._rows: dict[str, Array] = {}
        self.names = names
        self.units = units
        self._spellings: dict[str, list[str]] = {}
        for name in names:
            self._spellings.setdefault(name.lower(), []).append(name)

    @cached_property
    def pairing(self) -> Pairing:
        """Finds errors by any usual word."""
        return Pairing(self.names)

    def first_rows(self, names: Sequence[str], are_numbers: bool = False) -> dict[str, Array]:
        """Of those of these columns that hold numbers, as floats; none without `read`.

        `are_numbers` requires that all do, and spares a text file the pass that finds types.
        """
        unread = [name for name in dict.fromkeys(names) if name not in self._rows]
        if unread and self._read is not None:
            self._rows |= self._read(unread, unread if are_numbers else ())
        return {
            name: np.ma.filled(self._rows[name].astype(float), np.nan)
            for name in names
            if name in self._rows and self._rows[name].dtype.kind in "iuf"
        }

    def holds_magnitudes(self, value: str, error: str | None = None) -> bool | None:
        """Whether its values, and any errors, are like magnitudes'; None if none is known."""
        medians = []
        for column in self.first_rows(list(filter(None, [value, error]))).values():
            real = column[(np.abs(column) != 99) & (column > -9) & (column != 0)]
            if len(real):
                medians.append(np.median(real))
        if len(medians) < 1 + bool(error):
            return None
        limits = zip(medians, (_MAGNITUDES, _MAGNITUDE_ERRORS), strict=False)
        return all(low < median < high for median, (low, high) in limits)

    def may_be_bands(self) -> list[str]:
        """The columns that no word or unit shows to be something else."""
        return [
            name
            for name in dict.fromkeys(self.names)
            if not self._is_other(
                re.sub(r"(?<=flux_)zp$|(?<=mag_)zp$", "z", name, flags=re.I), name
            )
            and not _POSITION.search(name)
        ]

    def _is_other(self, spelling: str, name: str) -> bool:
        unit = self.units.get(name, "").strip()
        if _NOT_A_BAND.search(spelling) or _OTHER_UNIT.search(unit) or "*" in name:
            return True
        left, dash, right = name.lower().partition("-")
        return bool(dash) and left.strip() in self._spellings and right.strip() in self._spellings

    def column(self, pattern: str, band: str, match_case: bool = False) -> str | None:
        """The column that `pattern` gives for `band`.

        One that has the band in the same letter case is preferred or, with `match_case`, required.
        """
        columns = self._spellings.get(pattern.replace("*", band).lower(), [])
        for name in columns:
            if name[pattern.find("*") :].startswith(band):
                return name
        if columns and not match_case:
            return columns[0]
        return None

    def candidate(self, kind: str, label: str, name: str | None = None) -> Candidate | None:
        """The band whose column is `kind` with `label` for its *. It is called `name`, if given."""
        value = self.column(kind, label)
        if not value:
            return None
        case_matters = len(set(self._spellings[value.lower()])) > 1  # there are both r and R
        errors = (self.column(pattern, label, case_matters) for pattern in _error_patterns(kind))
        error = next(filter(None, errors), None)
        if not error and self.is_broad:
            error = self.pairing.error_of(value)
        if not name:
            # LePhare names a band after its filter's file, as in vista/J.lowres.
            name = re.sub(r"\.(lowres|res|pb|dat)$", "", label).replace("/", "_")
        return Candidate(kind, Band(name, value, error))

    def matching(self, pattern: str) -> list[Candidate]:
        """Every band that `pattern` fits, whether or not its name is known."""
        before, _, after = map(re.escape, pattern.partition("*"))
        expression = re.compile(f"{before}(.+){after}", re.I)
        matches = list(filter(None, map(expression.fullmatch, self.names)))
        same_case = [match for match in matches if pattern.replace("*", match[1]) == match[0]]
        labels = [match[1] for match in same_case or matches if not _NOT_A_BAND.search(match[1])]
        candidates = (self.candidate(pattern, label) for label in labels)
        return list(filter(None, candidates))

    def photometry(self) -> list[Candidate]:
        """Every column that is plausibly a band."""
        possible = (self.candidate(kind, label) for kind, label in self._split_names())
        candidates = list(filter(None, possible))
        band_counts = Counter(c.kind.lower() for c in candidates)
        error_counts = Counter(c.kind.lower() for c in candidates if c.band.error)
        certain_filters = {
            c.filter
            for c in candidates
            if PHOTOMETRY_WORD.search(c.kind) and known_name(c.band.name)
        }

        def is_plausible(candidate: Candidate) -> bool:
            kind = candidate.kind.lower()
            name = candidate.band.name.lower()
            has_error = bool(candidate.band.error)
            if not known_name(name):  # such as mag_b7
                is_main_kind = band_counts[kind] > 1 or len(band_counts) == 1
                return has_error or (kind in ("mag_*", "flux_*") and is_main_kind)
            if PHOTOMETRY_WORD.search(kind):  # such as modelMag_g
                return True
            if kind != "*":  # such as u_cosmos
                return (
                    error_counts[kind] > 1
                    and candidate.filter not in certain_filters
                    and bool(re.fullmatch(r"\*_[\w-]+|[\w-]+_\*", kind))
                )
            # A bare name, such as g. A lone z with an error is a redshift.
            if has_error:
                return name != "z" or band_counts[kind] > 1
            partners = _COORDINATE_PARTNERS.get(name, ())
            is_coordinate = any(partner in self._spellings for partner in partners)
            return band_counts[kind] > 2 and not is_coordinate

        return list(filter(is_plausible, candidates))

    def _split_names(self) -> Iterator[tuple[str, str]]:
        """Each name that may be a band's, as a pattern and the label that stands at its *."""
        for name in dict.fromkeys(self.names):
            if self._is_other(name, name):
                continue
            if match := _ANY_BAND.fullmatch(name):
                start = match.start("band") if match["band"] else len("F")
                yield f"{name[:start]}*", name[start:]
            elif match := _SEPARATE_BAND.search(name) or _JOINED_BAND.search(name):
                start, end = match.span()
                yield f"{name[:start]}*{name[end:]}", match[0]


def _error_patterns(kind: str) -> Iterator[str]:
    """The patterns that the errors of a kind of photometry may have, likeliest first."""
    # A dereddened magnitude often shares the error of the uncorrected one.
    stems = dict.fromkeys([kind, re.sub("_dered", "", kind, flags=re.I)])
    for stem in stems:
        for expression, replacements in _ERROR_SUBSTITUTIONS:
            for replacement in replacements:
                pattern = re.sub(expression, replacement, stem, count=1, flags=re.I)
                if pattern not in stems:
                    yield pattern
