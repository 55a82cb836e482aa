"""LePhare's .para file, which says what the columns of a catalogue are."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pzazz.core.errors import require
from pzazz.io.tables.compression import unpacked_name
from pzazz.sed.curves import read_lines


@dataclass(frozen=True)
class Layout:
    """The columns of LePhare's input.

    Attributes
    ----------
    file : Path
        The .para file.
    bands : tuple of (str, Path)
        Each band's name, in the columns' order, and where its curve should be.
    quantity : str
        "flux" or "mag".
    unit : str
        That of the values.
    paired : bool
        Whether each error follows its value, and not all the errors all the values.
    long : bool
        Whether a context and a redshift follow the photometry.
    """

    file: Path = field(compare=False)
    bands: tuple[tuple[str, Path], ...]
    quantity: str
    unit: str
    paired: bool
    long: bool


def parameter_files(catalog: Path) -> list[Path]:
    """List the .para files beside a catalogue whose CAT_IN ends in its name."""
    names = catalog.name, unpacked_name(catalog).name
    files = sorted(filter(Path.is_file, catalog.parent.glob("*.para")))
    return [file for file in files if Path(_keywords(file).get("CAT_IN", "")).name in names]


def read_layout(catalog: Path) -> Layout:
    """Read the layout of a catalogue that has `parameter_files`. Several must agree."""
    first, *others = map(_layout, parameter_files(catalog))
    for other in others:
        require(
            other == first,
            f"{first.file.name} and {other.file.name} both name it in CAT_IN, but differ on its "
            "columns or filters. Move one of them to another folder.",
        )
    return first


def _keywords(file: Path) -> dict[str, str]:
    lines = (re.sub(r",\s+", ",", line.partition("#")[0]).split() for line in read_lines(file))
    return {words[0].upper(): words[1] for words in lines if len(words) > 1}


def _layout(file: Path) -> Layout:
    keywords = {"CAT_TYPE": "SHORT", "FILTER_REP": "$LEPHAREDIR/filt"} | _keywords(file)

    def choice(key: str, *allowed: str) -> str:
        value = keywords.get(key, "").upper()
        require(
            value in allowed,
            f"{key} in {file.name} is {value or 'not set'}. Set it to {' or '.join(allowed)}.",
        )
        return value

    curves = list(filter(None, keywords.get("FILTER_LIST", "").split(",")))
    require(curves, f"{file.name} has no FILTER_LIST. List the filters in their columns' order.")
    folder = file.parent / os.path.expandvars(keywords["FILTER_REP"])
    paths = [folder / os.path.expandvars(curve) for curve in curves]
    is_flux = choice("INP_TYPE", "F", "M") == "F"
    return Layout(
        file,
        bands=tuple(zip(_band_names(curves), paths, strict=True)),
        quantity="flux" if is_flux else "mag",
        unit="erg/(s cm2 Hz)" if is_flux else choice("CAT_MAG", "AB", "VEGA").lower(),
        paired=choice("CAT_FMT", "MEME", "MMEE") == "MEME",
        long=choice("CAT_TYPE", "SHORT", "LONG") == "LONG",
    )


def _band_names(curves: list[str]) -> list[str]:
    """J for vista/J.pb. Bands that would share a name add their folder, and then their place."""
    paths = list(map(PurePosixPath, curves))
    stems = [path.stem.lower() for path in paths]
    names = [
        path.stem if stems.count(stem) == 1 else f"{path.parent.name}_{path.stem}".lstrip("_")
        for path, stem in zip(paths, stems, strict=True)
    ]
    return [name if names.count(name) == 1 else f"{name}_{at}" for at, name in enumerate(names, 1)]
