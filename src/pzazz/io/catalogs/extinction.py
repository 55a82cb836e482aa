"""Galactic extinction: each band is corrected once only, and alike in training and target.

A rule is one value of the extinction option, such as 'A_*' or EBV:g=3.2,r=2.2.
"""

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

_DEREDDENED_NAME = re.compile(r"dered|unred|extcorr|_corrected", re.I)
_RULE_FORMS = (
    "'A_*' (a column a band), 'transmission:T_*', EBV:g=3.2,r=2.2 (a column and coefficients)"
)

# Values outside these ranges are markers for a gap.
_MAX_TRANSMISSION = 2
_MIN_EXTINCTION = -0.5  # magnitudes
_MAX_EXTINCTION = 99


def dust_transmission(band: Band, raw: Mapping[str, Array]) -> Array:
    """The share of the flux that the dust lets through; NaN where the column has a gap.

    It is the band's transmission column, or 10^(-0.4 coefficient x extinction column).
    """
    if band.transmission:
        transmission = raw[band.transmission]
        valid = (transmission > 0) & (transmission < _MAX_TRANSMISSION)
        return np.where(valid, transmission, np.nan)
    extinction = raw[str(band.extinction)]
    valid = (extinction > _MIN_EXTINCTION) & (extinction < _MAX_EXTINCTION)
    return np.where(valid, 10 ** (-0.4 * band.coefficient * extinction), np.nan)


def has_dust_column(band: Band) -> bool:
    """Whether the band is corrected as it is read."""
    return bool(band.extinction or band.transmission)


def describe_correction(band: Band) -> str | None:
    """How the band is corrected, in words; None if it is not."""
    if band.transmission:
        return f"corrected by the transmission {band.transmission}"
    if band.extinction and band.coefficient != 1:
        return f"corrected by {band.coefficient:g} x {band.extinction}"
    if band.extinction:
        return f"corrected by {band.extinction}"
    if band.dereddened:
        return "already corrected in the file"
    return None


def with_extinction(
    bands: Sequence[Band],
    header: Header,
    rules: Sequence[str],
    surveys: Mapping[str, Survey],
    training_bands: Mapping[str, Band],
) -> tuple[Band, ...]:
    """The bands, each with the columns that correct it.

    Those come from the `rules`, or else from the band itself, the training file or a preset.

    Parameters
    ----------
    bands : sequence of Band
        The table's bands.
    header : Header
        The table's columns.
    rules : sequence of str
        The values of the extinction option.
    surveys : mapping of str to Survey
        What the presets say of each band, by its name.
    training_bands : mapping of str to Band
        How a model's training file was read, by band name. Empty without a model.
    """
    keyword = next((rule for rule in rules if rule in ("none", "done")), None)
    if keyword:
        require(
            len(rules) == 1,
            f"{option('extinction')} {keyword} cannot be combined with another "
            f"{option('extinction')}.",
        )
        corrected = [
            replace(_without_dust(band), dereddened=keyword == "done" or _is_dereddened(band))
            for band in bands
        ]
    else:
        for rule in rules:
            _check_rule(rule, bands, header, surveys)
        corrected = [
            _choose_correction(
                band, header, rules, surveys[band.name], training_bands.get(band.name)
            )
            for band in bands
        ]
    for band in filter(has_dust_column, corrected):
        _check_fill_is_uncorrected(band)
    _warn_if_uneven(corrected, rules, training_bands)
    return tuple(corrected)


def rules_in_use(bands: Sequence[Band], header: Header, surveys: Mapping[str, Survey]) -> list[str]:
    """Those of the presets that correct these bands."""
    rules = (
        rule
        for band in filter(has_dust_column, bands)
        for rule in surveys[band.name].extinction
        if _apply_rule(rule, band, header, surveys[band.name]) == band
    )
    return list(dict.fromkeys(rules))


def _check_rule(
    rule: str, bands: Sequence[Band], header: Header, surveys: Mapping[str, Survey]
) -> None:
    """Refuse a rule that reaches no band, or that names one which the table lacks."""
    require(
        any(_apply_rule(rule, band, header, surveys[band.name]) for band in bands),
        f"{option('extinction')} {rule} fits no band of {', '.join(surveys)}. "
        f"Write {_RULE_FORMS}, done or none.",
    )
    band_names = {band.name.lower() for band in bands}
    for name in _parse_coefficients(rule):
        if name not in band_names:
            raise unknown(f"band in {option('extinction')}", name, surveys)


def _check_fill_is_uncorrected(band: Band) -> None:
    for fill in band.fill:
        require(
            not has_dust_column(fill) and not _is_dereddened(fill),
            f"{fill.value} would be corrected for extinction twice. "
            f"Fill {band.name} from an uncorrected column.",
        )


def _warn_if_uneven(
    bands: Sequence[Band], rules: Sequence[str], training_bands: Mapping[str, Band]
) -> None:
    """Warn if training and target differ, or if the rules reach only some of the bands."""
    mismatched = [
        band.name
        for band in bands
        if band.name in training_bands
        and _is_corrected(band) != _is_corrected(training_bands[band.name])
    ]
    uncorrected = [band.name for band in bands if not _is_corrected(band)]
    if mismatched:
        log.warning(
            "Only one of training and target is known to be corrected for extinction in %s.",
            ", ".join(mismatched),
        )
    elif rules and 0 < len(uncorrected) < len(bands):
        log.warning("No extinction is corrected in %s.", ", ".join(uncorrected))


def _choose_correction(
    band: Band, header: Header, rules: Sequence[str], survey: Survey, training_band: Band | None
) -> Band:
    require(
        not (band.extinction and band.transmission),
        f"band {band.name!r} has an extinction and a transmission.",
    )
    requested = _apply_first_rule(rules, band, header, survey)
    if not requested and has_dust_column(band):
        requested = band
    if _is_dereddened(band):
        require(
            not requested,
            f"{band.value} is already corrected for extinction. Give {option('extinction')} done.",
        )
        return replace(band, dereddened=True)
    if requested:
        return requested

    by_preset = None if rules else _apply_first_rule(survey.extinction, band, header, survey)
    if not by_preset and _apply_first_rule(survey.applied, band, header, survey):
        corrected = replace(band, dereddened=True)
        if not rules and (training_band is None or _is_corrected(training_band)):
            return corrected
    if training_band is None:
        return by_preset or band
    return _correct_as_in_training(band, header, training_band, by_preset)


def _correct_as_in_training(
    band: Band, header: Header, training_band: Band, by_preset: Band | None
) -> Band:
    """Repeat the training file's correction or, failing that, take the preset's in its place."""
    if not _is_corrected(training_band):
        require(
            not by_preset,
            f"its preset corrects {band.name} for extinction, but the training file was not "
            f"corrected. Give {option('extinction')} none or, if that file came corrected, "
            f"name the columns: {option('extinction')} {_RULE_FORMS}.",
        )
        return band

    if training_band.dereddened:
        if training_band.value.lower() == band.value.lower():
            return replace(band, dereddened=True)
    else:
        column = header.column(training_band.extinction or training_band.transmission or "", "")
        if column and training_band.transmission:
            return replace(band, transmission=column)
        if column:
            return replace(band, extinction=column, coefficient=training_band.coefficient)

    require(
        by_preset,
        f"in training, extinction in {band.name} was {describe_correction(training_band)}, "
        "which cannot be repeated here. If this file is already corrected, give "
        f"{option('extinction')} done. If not, name its columns: "
        f"{option('extinction')} {_RULE_FORMS}.",
    )
    return by_preset or band


def _apply_first_rule(
    rules: Sequence[str], band: Band, header: Header, survey: Survey
) -> Band | None:
    for rule in rules:
        if corrected := _apply_rule(rule, band, header, survey):
            return corrected
    return None


def _apply_rule(rule: str, band: Band, header: Header, survey: Survey) -> Band | None:
    """The band as `rule` corrects it, or None if the rule does not reach it."""
    if "*" in rule:
        column = _column_of_band(rule.removeprefix("transmission:"), band, header, survey)
        if not column:
            return None
        if rule.startswith("transmission:"):
            return replace(_without_dust(band), transmission=column)
        return replace(_without_dust(band), extinction=column)

    column = header.column(rule.partition(":")[0], "")
    coefficient = _parse_coefficients(rule).get(band.name.lower(), survey.coefficient)
    if not (column and coefficient):
        return None
    return replace(_without_dust(band), extinction=column, coefficient=coefficient)


def _column_of_band(pattern: str, band: Band, header: Header, survey: Survey) -> str | None:
    """The column that `pattern` gives, where * is the band's name and [*] its place in a vector."""
    labels = [survey.index] if "[*]" in pattern else [band.name, known_name(band.name)]
    columns = (header.column(pattern, str(label)) for label in labels if label is not None)
    return next(filter(None, columns), None)


def _parse_coefficients(rule: str) -> dict[str, float]:
    """A / E(B-V) by band name in lower case, from a rule such as EBV:g=3.2,r=2.2."""
    if "*" in rule:
        return {}
    coefficients = {}
    for pair in filter(None, rule.partition(":")[2].split(",")):
        name, _, number = pair.partition("=")
        require(
            re.fullmatch(r"\s*\d*\.?\d+\s*", number),
            f"cannot understand {option('extinction')} {rule}. Write {_RULE_FORMS}.",
        )
        coefficients[name.strip().lower()] = float(number)
    return coefficients


def _without_dust(band: Band) -> Band:
    return replace(band, extinction=None, coefficient=1.0, transmission=None)


def _is_corrected(band: Band) -> bool:
    """Whether the fluxes that are read are free of extinction, by either route."""
    return has_dust_column(band) or band.dereddened


def _is_dereddened(band: Band) -> bool:
    """Whether the file's values are corrected, as stated or as the column's name shows."""
    return band.dereddened or bool(_DEREDDENED_NAME.search(band.value))
