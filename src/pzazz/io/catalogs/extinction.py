"""Galactic extinction: which columns correct each band, once only, and alike in training and target."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pzazz.core.errors import option, require, unknown
from pzazz.core.stored import Array
from pzazz.io.catalogs.bandnames import known_name
from pzazz.io.catalogs.patterns import Header
from pzazz.io.catalogs.presets import Survey
from pzazz.io.catalogs.reading import Band

log = logging.getLogger("pzazz")

_DEREDDENED = re.compile(r"dered|unred|extcorr|_corrected", re.I)
_FORMS = "'A_*' (a column a band), 'transmission:T_*', EBV:g=3.2,r=2.2 (a column and coefficients)"


def transmitted(band: Band, raw: Mapping[str, Array]) -> Array:
    """The share of the flux that the dust lets through; NaN where the column has a gap."""
    if band.transmission:
        return np.where(
            (raw[band.transmission] > 0) & (raw[band.transmission] < 2),
            raw[band.transmission],
            np.nan,
        )
    dust = raw[str(band.extinction)]
    return np.where((dust > -0.5) & (dust < 99), 10 ** (-0.4 * band.coefficient * dust), np.nan)


def correction(band: Band) -> str | None:
    """In words."""
    if band.transmission:
        return f"corrected by the transmission {band.transmission}"
    if band.extinction:
        return (
            f"corrected by {f'{band.coefficient:g} x ' * (band.coefficient != 1)}{band.extinction}"
        )
    return "already corrected in the file" if band.dereddened else None


def with_extinction(
    bands: Sequence[Band],
    header: Header,
    options: Sequence[str],
    surveys: Mapping[str, Survey],
    trained: Mapping[str, Band],
) -> tuple[Band, ...]:
    """The bands with their corrections: by option, or else their own, the training file's or a preset's."""
    if word := next((form for form in options if form in ("none", "done")), None):
        require(
            len(options) == 1,
            f"{option('extinction')} {word} cannot be combined with another {option('extinction')}.",
        )
        found = [
            replace(_plain(band), dereddened=word == "done" or _is_dereddened(band))
            for band in bands
        ]
    else:
        for form in options:
            require(
                any(_by(form, band, header, surveys[band.name]) for band in bands),
                f"{option('extinction')} {form} fits no band of {', '.join(surveys)}. Write {_FORMS}, done or none.",
            )
            for name in _coefficients(form).keys() - {band.name.lower() for band in bands}:
                raise unknown(f"band in {option('extinction')}", name, surveys)
        found = [
            _corrected(band, header, options, surveys[band.name], trained.get(band.name))
            for band in bands
        ]
    for band in found:
        for other in band.fill if band.extinction or band.transmission else ():
            require(
                not correction(other) and not _is_dereddened(other),
                f"{other.value} would be corrected for extinction twice. Fill {band.name} from an uncorrected column.",
            )
    unlike = [
        b.name
        for b in found
        if b.name in trained and bool(correction(b)) != bool(correction(trained[b.name]))
    ]
    if unlike:
        log.warning(
            "Only one of training and target is known to be corrected for extinction in %s.",
            ", ".join(unlike),
        )
    elif options and 0 < len(left := [band.name for band in found if not correction(band)]) < len(
        found
    ):
        log.warning("No extinction is corrected in %s.", ", ".join(left))
    return tuple(found)


def _corrected(
    band: Band, header: Header, options: Sequence[str], survey: Survey, trained: Band | None
) -> Band:
    def first(forms: Sequence[str]) -> Band | None:
        return next(filter(None, (_by(form, band, header, survey) for form in forms)), None)

    require(
        not (band.extinction and band.transmission),
        f"band {band.name!r} has an extinction and a transmission.",
    )
    asked = first(options) or (band if band.extinction or band.transmission else None)
    if _is_dereddened(band):
        require(
            not asked,
            f"{band.value} is already corrected for extinction. Give {option('extinction')} done.",
        )
        return replace(band, dereddened=True)
    usual = None if options else first(survey.extinction)
    if asked or trained is None:
        return asked or usual or band
    if not correction(trained):
        require(
            not usual,
            f"its preset corrects {band.name} for extinction, but the training file was not corrected. Give "
            f"{option('extinction')} none or, if that file came corrected, name the columns: {option('extinction')} {_FORMS}.",
        )
        return band
    column = (
        header.column(trained.extinction or trained.transmission or "", "")
        if not trained.dereddened
        else None
    )
    if column:
        if trained.transmission:
            return replace(band, transmission=column)
        return replace(band, extinction=column, coefficient=trained.coefficient)
    if trained.dereddened and trained.value.lower() == band.value.lower():
        return replace(band, dereddened=True)
    require(
        usual,
        f"in training, extinction in {band.name} was {correction(trained)}, which cannot be repeated here. If this "
        f"file is already corrected, give {option('extinction')} done. If not, name its columns: {option('extinction')} {_FORMS}.",
    )
    return usual or band


def _by(form: str, band: Band, header: Header, survey: Survey) -> Band | None:
    """The band as one form of the option corrects it, or None if that does not reach it."""
    if "*" in form:
        pattern = form.removeprefix("transmission:")
        texts = [survey.index] if "[*]" in pattern else [band.name, known_name(band.name)]
        column = next(
            filter(None, (header.column(pattern, str(text)) for text in texts if text is not None)),
            None,
        )
        if pattern == form:
            return replace(_plain(band), extinction=column) if column else None
        return replace(_plain(band), transmission=column) if column else None
    column = header.column(form.partition(":")[0], "")
    coefficient = _coefficients(form).get(band.name.lower(), survey.coefficient)
    return (
        replace(_plain(band), extinction=column, coefficient=coefficient)
        if column and coefficient
        else None
    )


def _coefficients(form: str) -> dict[str, float]:
    pairs = (
        []
        if "*" in form
        else [pair.partition("=") for pair in form.partition(":")[2].split(",") if pair]
    )
    for *_, number in pairs:
        require(
            re.fullmatch(r"\s*\d*\.?\d+\s*", number),
            f"cannot understand {option('extinction')} {form}. Write {_FORMS}.",
        )
    return {name.strip().lower(): float(number) for name, _, number in pairs}


def _plain(band: Band) -> Band:
    return replace(band, extinction=None, coefficient=1.0, transmission=None)


def _is_dereddened(band: Band) -> bool:
    return band.dereddened or bool(_DEREDDENED.search(band.value))
