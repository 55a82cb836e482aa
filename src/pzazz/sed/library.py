"""The spectra that a template fit tries: the built-in ones, or a user's in the layout of LePhare or EAZY."""

import re
from dataclasses import dataclass
from enum import IntEnum
from itertools import combinations
from pathlib import Path

import numpy as np

from pzazz.core.errors import InputError, require
from pzazz.core.stored import Array
from pzazz.sed.agn import quasar
from pzazz.sed.curves import WAVELENGTH, read_curve
from pzazz.sed.dust import dust_transmission
from pzazz.sed.lines import H_ALPHA, with_lines
from pzazz.sed.templates import GALAXIES, galaxy_templates, level, spectrum_of

MAX_TEMPLATES = 500
_BLENDS = 1
_REDDENING = (0.07, 0.15, 0.28, 0.45)  # E(B-V) tried for star-forming galaxies, beside none


class Kind(IntEnum):
    """Templates of one kind share a prior in redshift."""

    PASSIVE = 0
    SPIRAL = 1
    STARBURST = 2
    AGN = 3


@dataclass(frozen=True)
class Template:
    name: str
    kind: Kind
    spectrum: Array  # f_nu in each cell


def built_in_galaxies() -> list[Template]:
    names = [name.removesuffix("_B2004a").removesuffix("_z008") for name in GALAXIES]
    found = []
    for k, spectrum in enumerate(galaxy_templates(_BLENDS)):
        left, part = divmod(k, _BLENDS + 1)
        kind = Kind.PASSIVE if k <= _BLENDS else Kind.SPIRAL if left < 3 else Kind.STARBURST
        found.append(Template("+".join(names[left : left + 1 + (part > 0)]), kind, spectrum))
    elliptical, spiral = galaxy_templates()[:2]
    found += [
        Template(f"El + {s:.0%} Sbc", Kind.PASSIVE, (1 - s) * elliptical + s * spiral)
        for s in (0.15, 0.3)
    ]
    found.append(
        Template("El E(B-V)=0.08", Kind.PASSIVE, elliptical * dust_transmission(WAVELENGTH, 0.08))
    )
    return _with_dust(found)


def built_in_agn() -> list[Template]:
    """Quasars, and their light mixed with a host's; a reddened nucleus in a host is an obscured AGN."""
    nuclei = {
        "QSO": quasar(),
        "blue QSO": quasar(0.0, dust=0.7),
        "QSO E(B-V)=0.07": quasar(reddening=0.07),
    }
    nuclei |= {"QSO E(B-V)=0.2": quasar(reddening=0.2), "dusty QSO": quasar(dust=2)}
    found = [Template(name, Kind.AGN, spectrum) for name, spectrum in nuclei.items()]
    hosts = dict(zip(("El", "Sbc", "Scd"), galaxy_templates(), strict=False))
    mixes = [("QSO", quasar(), share) for share in (0.12, 0.35, 0.65)]
    mixes += [("dusty QSO", quasar(reddening=0.1, dust=2), share) for share in (0.12, 0.35, 0.7)]
    mixes += [("obscured QSO", quasar(reddening=1.0), share) for share in (0.15, 0.5)]
    for host, light in hosts.items():
        for (
            name,
            nucleus,
            share,
        ) in mixes:  # the nucleus's share of the light at 5500 angstroms, before reddening
            found.append(
                Template(
                    f"{host} + {share:.0%} {name}", Kind.AGN, (1 - share) * light + share * nucleus
                )
            )
    return found


def user_templates(path: str, agn: bool = False) -> list[Template]:
    """From a LePhare .list, an EAZY .param, a folder, or one file of wavelength in angstroms and f_lambda."""
    files = template_files(Path(path).expanduser())
    require(
        0 < len(files) <= MAX_TEMPLATES,
        f"{path}: found {len(files)} templates; 1 to {MAX_TEMPLATES} may be used.",
    )
    spectra = {}
    for file in files:
        wavelength, f_lambda = read_curve(file)
        covered = wavelength[0] < 5400 and wavelength[-1] > 5600
        require(
            covered,
            f"{file}: it spans {wavelength[0]:g} to {wavelength[-1]:g}. Give wavelengths in angstroms.",
        )
        require(
            np.interp(5500, wavelength, f_lambda) > 0,
            f"{file}: it has no flux at 5500 angstroms. Leave it out.",
        )
        shared = sum(other.stem == file.stem for other in files) > 1
        # Past its end, starlight falls as the Rayleigh-Jeans tail does, and an AGN's nu f_nu stays level.
        spectrum, end = spectrum_of(wavelength, f_lambda), wavelength[f_lambda > 0][-1] / 1.03
        if end < WAVELENGTH[-1] / 1.03:
            tail = level(spectrum, end) * (WAVELENGTH / end) ** (1.0 if agn else -1.8)
            spectrum = np.where(end > WAVELENGTH, spectrum, tail)
        spectra[f"{file.parent.name}/{file.name}" if shared else file.stem] = spectrum
    if agn:
        return [Template(name, Kind.AGN, spectrum) for name, spectrum in spectra.items()]
    if (
        Path(path).suffix == ".param"
    ):  # EAZY's are made to be added together, and hold their own dust and lines
        pairs = list(combinations(spectra, 2)) if len(spectra) <= 20 else []
        spectra |= {f"{a}+{b}": (spectra[a] + spectra[b]) / 2 for a, b in pairs}
        return [Template(name, _kind(spectrum), spectrum) for name, spectrum in spectra.items()]
    return _with_dust(
        [Template(name, _kind(spectrum), _lined(spectrum)) for name, spectrum in spectra.items()]
    )


def template_files(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(
            file for file in path.iterdir() if file.suffix.lower() in (".sed", ".dat", ".txt")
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
    files = []
    for row in rows:
        # EAZY's rows are a number, a file and a factor on its wavelengths. Both codes give paths from a folder above.
        name, factor = (
            (row[1], row[2:3]) if path.suffix == ".param" and len(row) > 1 else (row[0], [])
        )
        require(
            not factor or re.fullmatch(r"1(\.0*)?([eE][+-]?0+)?", factor[0]),
            f"{path}: convert {name} to angstroms first.",
        )
        places = [folder / name for folder in path.absolute().parents] + [
            path.parent / Path(name).name
        ]
        files.append(next((place for place in places if place.is_file()), path.parent / name))
    return files


def _kind(spectrum: Array) -> Kind:
    """By the near-ultraviolet flux over that at 5500 angstroms."""
    ultraviolet = float(spectrum[(WAVELENGTH > 2000) & (WAVELENGTH < 2800)].mean())
    return (
        Kind.PASSIVE if ultraviolet < 0.04 else Kind.SPIRAL if ultraviolet < 0.2 else Kind.STARBURST
    )


def _lined(spectrum: Array) -> Array:
    """With nebular lines in proportion to the ultraviolet light (Kennicutt 1998), unless it has H-alpha already."""
    continuum = np.median(spectrum[np.abs(WAVELENGTH - H_ALPHA) < 300])
    if (
        spectrum[np.abs(WAVELENGTH - H_ALPHA) < 20].max() > 1.15 * continuum
        or _kind(spectrum) == Kind.PASSIVE
    ):
        return spectrum
    return with_lines(spectrum, 255 * level(spectrum, 2300) / continuum)


def _with_dust(templates: list[Template]) -> list[Template]:
    """Starbursts at every reddening, and spirals, which hold some dust already, at two."""
    tried = {Kind.STARBURST: _REDDENING, Kind.SPIRAL: _REDDENING[:2]}
    return templates + [
        Template(f"{t.name} E(B-V)={e}", t.kind, t.spectrum * dust_transmission(WAVELENGTH, e))
        for t in templates
        for e in tried.get(t.kind, ())
    ]
