"""A training file, sorted into the sources to learn from, the stars, and those to leave out."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.conditions import Condition
from pzazz.core.duplicates import merged_repeats
from pzazz.core.errors import InputError, require, unknown
from pzazz.core.stellar import STELLAR, class_condition, classed_as_star
from pzazz.io.catalogs.recognition import find
from pzazz.io.catalogs.source import CatalogSource, column_names
from pzazz.sed.filters import load_filter

log = logging.getLogger("pzazz")


def star_condition(train: Any, given: str | None) -> Condition | None:
    """As given or, by default, a text column with one of the usual names for a spectrum's class."""
    if given is not None:
        return Condition.parse(given)
    return class_condition(column_names(train))


def filter_curves(
    source: CatalogSource, given: Mapping[str, Any] | Sequence[str] | None
) -> dict[str, str]:
    """Each band's curve: from BAND=CURVE texts or a table, or else from the reading."""
    listed = [given] if isinstance(given, str) else given or ()
    pairs = (
        listed.items()
        if isinstance(listed, Mapping)
        else [text.partition("=")[::2] for text in listed]
    )
    curves = {band.name: band.filter for band in source.reading.bands if band.filter}
    for name, curve in pairs:
        require(curve, f"cannot understand --filter {name!r}. Write BAND=CURVE, as in g=hsc_g.")
        if (band := find(name.strip(), source.bands)) is None:
            raise unknown("band in --filter", name, source.bands)
        curves[band] = str(curve).strip()
        load_filter(curves[band])  # so that a mistake shows whatever the method
    return curves


def training_rows(
    source: CatalogSource,
    stars: Condition | None,
    strict: bool,
    prepare: Callable[[Catalog], Catalog],
) -> tuple[Catalog, Catalog]:
    """The usable rows and bands, and the stars. What is left out is counted in a message.

    Unless `strict`, a class column that holds numbers is passed over.
    """
    name = source.name
    require(
        source.reading.z,
        f"{name}: no column is named z_spec. Name the spectroscopic redshift with --z.",
    )
    catalog = source.read()
    seen = catalog.measured.any(1)
    classed = classed_as_star(catalog, stars, strict)
    reasons = {
        "no redshift above 0 and below 20": ~catalog.has_redshift,
        "the class of a star": catalog.has_redshift & classed,
        "no measured band": catalog.has_redshift & ~classed & ~seen,
    }
    for reason, rows in reasons.items():
        if rows.any():
            log.warning(
                "%s: left out %s of %s rows, with %s.",
                name,
                f"{rows.sum():,}",
                f"{len(rows):,}",
                reason,
            )
    usable = catalog.has_redshift & ~classed & seen & (catalog.weight > 0)
    try:
        train = prepare(merged_repeats(catalog[usable], name))
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    if empty := [band for band in train.bands if band not in train.measured_bands]:
        log.warning(
            "%s: no training source is measured in %s, which will not be used.",
            name,
            ", ".join(empty),
        )
    if beyond := np.count_nonzero(train.z > train.grid.zmax):
        log.warning(
            "%s: %s training redshifts lie above --zmax, where no PDF can reach.",
            name,
            f"{beyond:,}",
        )
    starry = seen & (classed | (np.abs(catalog.z) < STELLAR))
    return train.with_bands(train.measured_bands), catalog[starry].with_bands(train.measured_bands)
