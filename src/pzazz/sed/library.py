"""The spectra that a template fit tries: built in, or a user's from LePhare or EAZY."""

import re
from bisect import bisect
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import combinations
from pathlib import Path

import numpy as np

from pzazz.core.errors import InputError, require
from pzazz.core.stored import Array
from pzazz.sed.agn import quasar
from pzazz.sed.curves import WAVELENGTH, read_curve
from pzazz.sed.dust import dust_transmission
from pzazz.sed.eazy import holds_spectra, is_fits, read_fits_template
from pzazz.sed.lines import H_ALPHA, with_lines
from pzazz.sed.templates import GALAXIES, NORMALIZED_AT, galaxy_templates, level, spectrum_of

MAX_TEMPLATES = 500
_BLENDS = 1  # between each pair of neighbouring built-in galaxies
_FIRST_STARBURST = 3  # the place of Im among them
_REDDENING = (0.07, 0.15, 0.28, 0.45)  # E(B-V) tried for star-forming galaxies, beside none
_MAX_TEMPLATES_TO_PAIR = 20
_TYPICAL_Z = 1.0  # at which a template that evolves is classified
_END_MARGIN = 1.03  # a tail is joined this factor short of a spectrum's last wavelength
# The mean f_nu from 2000 to 2800 angstroms, over that at 5500.
_MAX_PASSIVE_ULTRAVIOLET = 0.04
_MAX_SPIRAL_ULTRAVIOLET = 0.2
_MIN_H_ALPHA_PEAK = 1.15  # over the continuum, for a spectrum to count as having lines
_H_ALPHA_PER_ULTRAVIOLET = 255  # the equivalent width in angstroms if f_nu is flat


class Kind(IntEnum):
    """Templates of one kind share a prior in redshift."""

    PASSIVE = 0
    SPIRAL = 1
    STARBURST = 2
    AGN = 3


@dataclass(frozen=True)
class Template:
    """A named rest-frame spectrum, which others may replace at higher redshifts."""

    name: str
    kind: Kind
    spectrum: Array  # f_nu in each cell
    changes: tuple[float, ...] = ()  # the rising redshifts at which each of `later` takes over
    later: tuple[Array, ...] = ()

    def at(self, z: float) -> Array:
        """The spectrum at this redshift."""
        return (self.spectrum, *self.later)[bisect(self.changes, z)]


def built_in_galaxies() -> list[Template]:
    """The galaxies of BPZ, blends of them, and copies reddened by dust."""
    names = [name.removesuffix("_B2004a").removesuffix("_z008") for name in GALAXIES]
    templates = []
    for k, spectrum in enumerate(galaxy_templates(_BLENDS)):
        redder, blend = divmod(k, _BLENDS + 1)
        name = names[redder] if blend == 0 else f"{names[redder]}+{names[redder + 1]}"
        if redder == 0:
            kind = Kind.PASSIVE
        elif redder < _FIRST_STARBURST:
            kind = Kind.SPIRAL
        else:
            kind = Kind.STARBURST
        templates.append(Template(name, kind, spectrum))

    elliptical, spiral = galaxy_templates()[:2]
    for share in (0.15, 0.3):
        spectrum = (1 - share) * elliptical + share * spiral
        templates.append(Template(f"El + {share:.0%} Sbc", Kind.PASSIVE, spectrum))
    reddened = elliptical * dust_transmission(WAVELENGTH, 0.08)
    templates.append(Template("El E(B-V)=0.08", Kind.PASSIVE, reddened))
    return _with_dust(templates)


def built_in_agn() -> list[Template]:
    """Quasars, alone and in host galaxies. A reddened nucleus in a host is an obscured AGN."""
    quasars = {
        "QSO": quasar(),
        "blue QSO": quasar(0.0, dust=0.7),
        "QSO E(B-V)=0.07": quasar(reddening=0.07),
        "QSO E(B-V)=0.2": quasar(reddening=0.2),
        "dusty QSO": quasar(dust=2),
    }
    templates = [Template(name, Kind.AGN, spectrum) for name, spectrum in quasars.items()]

    # Each nucleus, and its shares of the light at 5500 angstroms before reddening.
    nuclei = [
        ("QSO", quasar(), (0.12, 0.35, 0.65)),
        ("dusty QSO", quasar(reddening=0.1, dust=2), (0.12, 0.35, 0.7)),
        ("obscured QSO", quasar(reddening=1.0), (0.15, 0.5)),
    ]
    for host, starlight in zip(("El", "Sbc", "Scd"), galaxy_templates(), strict=False):
        for name, nucleus, shares in nuclei:
            for share in shares:
                spectrum = (1 - share) * starlight + share * nucleus
                templates.append(Template(f"{host} + {share:.0%} {name}", Kind.AGN, spectrum))
    return templates


def user_templates(path: str, agn: bool = False) -> list[Template]:
    """Read a user's templates.

    Parameters
    ----------
    path : str
        A LePhare .list, an EAZY .param, a folder, or one file: text, of wavelength in angstroms
        and f_lambda, or one of EAZY's FITS templates.
    agn : bool, default False
        Whether they are AGN. Galaxies gain lines and dust or, if they are EAZY's, blends in pairs.
        A set is EAZY's if it is a .param or has a FITS file.
    """
    files = template_files(Path(path).expanduser())
    require(
        0 < len(files) <= MAX_TEMPLATES,
        f"{path}: found {len(files)} templates; 1 to {MAX_TEMPLATES} may be used.",
    )
    templates = []
    for file in dict.fromkeys(files):
        stem_repeats = sum(other.stem == file.stem for other in files) > 1
        name = f"{file.parent.name}/{file.name}" if stem_repeats else file.stem
        templates.append(_read_template(file, name, agn))

    if agn:
        return templates
    if Path(path).suffix == ".param" or any(map(is_fits, files)):
        # EAZY's are made to be added together, and hold their own dust and lines.
        if len(templates) <= _MAX_TEMPLATES_TO_PAIR:
            templates += [_blend(*pair) for pair in combinations(templates, 2)]
        return templates
    return _with_dust([replace(t, spectrum=_with_missing_lines(t.spectrum)) for t in templates])


def _read_template(file: Path, name: str, agn: bool) -> Template:
    """As in EAZY, each of a file's spectra serves the redshifts that are nearest to its own."""
    if is_fits(file):
        redshifts, wavelength, f_lambda = read_fits_template(file)
    else:
        wavelength, only = read_curve(file)
        redshifts, f_lambda = np.zeros(1), only[None]
    spectra = [_in_cells(file, wavelength, each, agn) for each in f_lambda]
    return _classified(name, spectra, list((redshifts[1:] + redshifts[:-1]) / 2), agn)


def _blend(first: Template, second: Template) -> Template:
    """Two galaxies, equally bright at 5500 angstroms."""
    changes = sorted({*first.changes, *second.changes})
    # Single precision, since a set that evolves has a thousand of these.
    spectra = [np.add(first.at(z), second.at(z), dtype=np.float32) / 2 for z in (0, *changes)]
    return _classified(f"{first.name}+{second.name}", spectra, changes, agn=False)


def _classified(name: str, spectra: list[Array], changes: list[float], agn: bool) -> Template:
    kind = Kind.AGN if agn else _kind(spectra[bisect(changes, _TYPICAL_Z)])
    return Template(name, kind, spectra[0], tuple(changes), tuple(spectra[1:]))


def _in_cells(file: Path, wavelength: Array, f_lambda: Array, agn: bool) -> Array:
    """f_nu in each cell, continued as a power law beyond the end of the file."""
    require(
        wavelength[0] < NORMALIZED_AT - 100 and wavelength[-1] > NORMALIZED_AT + 100,
        f"{file}: it spans {wavelength[0]:g} to {wavelength[-1]:g}. Give wavelengths in angstroms.",
    )
    require(
        np.interp(NORMALIZED_AT, wavelength, f_lambda) > 0,
        f"{file}: it has no flux at {NORMALIZED_AT} angstroms. Leave it out.",
    )
    spectrum = spectrum_of(wavelength, f_lambda)
    end = wavelength[f_lambda > 0][-1] / _END_MARGIN
    if end >= WAVELENGTH[-1] / _END_MARGIN:
        return spectrum
    # An AGN's nu f_nu stays constant, and starlight falls nearly as the Rayleigh-Jeans tail does.
    power = 1.0 if agn else -1.8
    tail = level(spectrum, end) * (WAVELENGTH / end) ** power
    return np.where(end > WAVELENGTH, spectrum, tail)


def template_files(path: Path) -> list[Path]:
    """The files of spectra that a folder holds or a list names. Any other path is one such file."""
    if path.is_dir():
        return sorted(
            file
            for file in path.iterdir()
            if file.suffix.lower() in (".sed", ".dat", ".txt")
            or (is_fits(file) and holds_spectra(file))
        )
    if path.suffix not in (".list", ".param"):
        return [path]
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise InputError(
            f"{path}: cannot read the list of templates ({error.strerror})."
        ) from error
    rows = list(filter(None, (line.partition("#")[0].split() for line in lines)))
    require(
        len(rows) <= MAX_TEMPLATES,
        f"{path}: it lists {len(rows)} templates; the limit is {MAX_TEMPLATES}.",
    )
    return [_locate(_listed_name(row, path), path) for row in rows]


def _listed_name(row: list[str], listing: Path) -> str:
    """The file that a row names. EAZY's rows are a number, a file and a factor on wavelengths."""
    if listing.suffix != ".param" or len(row) == 1:
        return row[0]
    name = row[1]
    if len(row) > 2:
        factor_is_one = re.fullmatch(r"1(\.0*)?([eE][+-]?0+)?", row[2])
        require(factor_is_one, f"{listing}: convert {name} to angstroms first.")
    return name


def _locate(name: str, listing: Path) -> Path:
    """Find a listed file. LePhare and EAZY both give paths from some folder above the list."""
    places = [folder / name for folder in listing.absolute().parents]
    places.append(listing.parent / Path(name).name)
    return next((place for place in places if place.is_file()), listing.parent / name)


def _kind(spectrum: Array) -> Kind:
    """Classify a galaxy by its near-ultraviolet flux over that at 5500 angstroms."""
    ultraviolet = float(spectrum[(WAVELENGTH > 2000) & (WAVELENGTH < 2800)].mean())
    if ultraviolet < _MAX_PASSIVE_ULTRAVIOLET:
        return Kind.PASSIVE
    if ultraviolet < _MAX_SPIRAL_ULTRAVIOLET:
        return Kind.SPIRAL
    return Kind.STARBURST


def _with_missing_lines(spectrum: Array) -> Array:
    """Add lines in proportion to the ultraviolet light (Kennicutt 1998), if H-alpha is absent."""
    from_h_alpha = np.abs(WAVELENGTH - H_ALPHA)
    continuum = np.median(spectrum[from_h_alpha < 300])
    has_lines = spectrum[from_h_alpha < 20].max() > _MIN_H_ALPHA_PEAK * continuum
    if has_lines or _kind(spectrum) == Kind.PASSIVE:
        return spectrum
    return with_lines(spectrum, _H_ALPHA_PER_ULTRAVIOLET * level(spectrum, 2300) / continuum)


def _with_dust(templates: list[Template]) -> list[Template]:
    """Starbursts at every reddening, and spirals, which hold some dust already, at two."""
    reddenings = {Kind.STARBURST: _REDDENING, Kind.SPIRAL: _REDDENING[:2]}
    reddened = []
    for template in templates:
        for ebv in reddenings.get(template.kind, ()):
            spectrum = template.spectrum * dust_transmission(WAVELENGTH, ebv)
            reddened.append(Template(f"{template.name} E(B-V)={ebv}", template.kind, spectrum))
    return templates + reddened
