"""A catalogue that was set up for EAZY: its bands, zero point and curves, from the files nearby."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pzazz.core.errors import InputError, option, require
from pzazz.io.catalogs.eazy_curves import STANDARD_FILE, FilterFile, with_curves
from pzazz.io.catalogs.presets import Preset, load_preset, load_presets
from pzazz.io.catalogs.reading import Band, Reading
from pzazz.io.tables.paths import locate
from pzazz.sed.curves import read_lines

log = logging.getLogger("pzazz")

_DEFAULT_ZERO_POINT = "25"
_FILTER_FILE_NAME = re.compile(r"filters?\.res(?!.*\.(info|npy)$)", re.I)


@dataclass(frozen=True)
class EazyFiles:
    """EAZY's files beside a catalogue.

    Attributes
    ----------
    translation : Path or None
        NAME.translate for the catalogue NAME.cat, or else zphot.translate.
    parameters : Path or None
        zphot.param.
    filters : tuple of Path
        The files with a name such as FILTER.RES.
    """

    translation: Path | None = None
    parameters: Path | None = None
    filters: tuple[Path, ...] = ()

    @classmethod
    def beside(cls, catalog: str) -> "EazyFiles":
        """Those that exist; none for a table in memory."""
        places = locate(catalog)
        if not places or not places[0].path.name:
            return cls()
        path = places[0].path
        named = [file for file in path.parent.glob("*") if _FILTER_FILE_NAME.search(file.name)]
        return cls(
            _first_file(path.with_suffix(".translate"), path.with_name("zphot.translate")),
            _first_file(path.with_name("zphot.param")),
            tuple(sorted(filter(Path.is_file, named))),
        )

    @property
    def paths(self) -> list[Path]:
        """Every file that may be read."""
        return [*filter(None, [self.translation, self.parameters]), *self.filters]

    def zero_point(self) -> str | None:
        """The AB magnitude of a flux of 1, if the parameters give it."""
        given = _keywords(self.parameters).get("PRIOR_ABZP")
        require(
            given is None or re.fullmatch(r"[-+]?\d+\.?\d*", given),
            f"PRIOR_ABZP in {self.parameters} is {given!r}. Give a number, such as 23.9.",
        )
        return given

    def filter_file(self) -> FilterFile:
        """The file in which the numbers count curves. It is an error if that is in doubt."""
        name = _keywords(self.parameters).get("FILTERS_RES")
        installed = [Path(code) / "filters" for code in [os.environ.get("EAZYCODE")] if code]
        if name and self.parameters:
            if path := _first_file(self.parameters.parent / name):
                return FilterFile(path, "stated")
            require(
                Path(name).name == STANDARD_FILE or _first_file(*(f / name for f in installed)),
                f"zphot.param names the filter file {name}, which is not there",
            )
        elif self.filters:
            names = ", ".join(path.name for path in self.filters)
            require(len(self.filters) == 1, f"any of {names} could be the filter file")
            return FilterFile(self.filters[0], "beside")
        name = Path(name or STANDARD_FILE).name
        if path := _first_file(*(path for path in self.filters if path.name == name)):
            return FilterFile(path, "beside")
        return FilterFile(_first_file(*(folder / name for folder in installed)), "assumed")


def follow_eazy(
    catalog: str, names: Sequence[str], reading: Reading, has_model: bool
) -> tuple[Reading, list[Preset]]:
    """Apply EAZY's files and column names, if its preset is given or they plainly call for it.

    Parameters
    ----------
    catalog : str
        The table's name, which for a file is its path.
    names : sequence of str
        Its columns.
    reading : Reading
        The user's options.
    has_model : bool
        Whether a model says which bands to read.

    Returns
    -------
    reading : Reading
        With EAZY's bands and their curves, unless the options or the model choose the bands.
    presets : list of Preset
        Those of `reading`, and EAZY's if it applies, with this catalogue's zero point.
    """
    presets = load_presets(reading.preset)
    is_asked = any(preset.name == "eazy" for preset in presets)
    finds_bands = not (reading.bands or reading.photometry or has_model)
    if not is_asked and (reading.preset or not finds_bands):
        return reading, presets

    files = EazyFiles.beside(catalog)
    numbers = _numbered_bands(names, _keywords(files.translation)) if finds_bands else {}
    if not is_asked:
        if not _is_plainly_eazy(numbers, files):
            return reading, presets
        presets = [load_preset("eazy")]
    zero_point = files.zero_point()
    if not is_asked:
        log.warning(
            f"{catalog} is read as EAZY's input. Unless it or {option('unit')} says otherwise, "
            f"its zero point is {zero_point or _DEFAULT_ZERO_POINT}, "
            f"{'as in zphot.param' if zero_point else 'the default of EAZY'}."
        )
    if zero_point:
        presets = [_with_zero_point(p, zero_point) if p.name == "eazy" else p for p in presets]
    if not numbers:
        return reading, presets

    try:
        bands = with_curves(numbers, files.filter_file())
    except InputError as doubt:
        log.warning(
            f"EAZY's filter numbers give no curves, since {doubt}. "
            "Name the right file as FILTERS_RES, in a zphot.param beside the catalogue."
        )
        bands = tuple(numbers)
    return replace(reading, bands=bands), presets


def _first_file(*paths: Path) -> Path | None:
    return next(filter(Path.is_file, paths), None)


def _keywords(path: Path | None) -> dict[str, str]:
    """The second word of each line, by its first: the layout of both of EAZY's text files."""
    rows = [line.partition("#")[0].split() for line in read_lines(path)] if path else []
    return {row[0]: row[1] for row in rows if len(row) > 1}


def _numbered_bands(names: Sequence[str], translation: Mapping[str, str]) -> dict[Band, int]:
    """Each band's filter number n, from columns that are called or translated Fn and En."""
    codes = {column: code for column, code in translation.items() if column in names}
    codes |= {column: column for column in names if column not in codes}
    fluxes = {column: code[1:] for column, code in codes.items() if re.fullmatch(r"F\d+", code)}
    short = [re.sub(r"^(f|flux)_|_flux$|^f(?=\d+$)", "", column, flags=re.I) for column in fluxes]

    numbers = {}
    for name, (column, number) in zip(short, fluxes.items(), strict=True):
        # Two bands may share a filter, and then take its error columns in order.
        error = next((other for other, code in codes.items() if code == f"E{number}"), None)
        if error:
            del codes[error]
        if error or column in translation:
            numbers[Band(name if short.count(name) == 1 else column, column, error)] = int(number)
    return numbers


def _is_plainly_eazy(numbers: Mapping[Band, int], files: EazyFiles) -> bool:
    """Without EAZY's files, F1, E1, F2, E2 and so on could be anything."""
    paired = [number for band, number in numbers.items() if band.error]
    return len(paired) > 1 and (bool(files.paths) or max(paired) > len(paired))


def _with_zero_point(preset: Preset, zero_point: str) -> Preset:
    return replace(preset, every={**preset.every, "units": [f"zp:{zero_point}", "ab"]})
