"""The further columns that a user may ask of a prediction."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog, is_redshift
from pzazz.core.errors import option, require, unknown
from pzazz.core.flags import Flag
from pzazz.core.pdfs import PDFs
from pzazz.core.stellar import class_columns
from pzazz.core.stored import Array
from pzazz.io.catalogs.markers import find_markers, is_marker, report_markers
from pzazz.io.catalogs.source import CatalogSource, column_names
from pzazz.methods.base import Model
from pzazz.methods.population.properties import STANDARD_BANDS, Properties
from pzazz.methods.population.solutions import REDSHIFT_LEVELS
from pzazz.sed.filters import Filter, load_filter
from pzazz.workflows.layout import Layout
from pzazz.workflows.luminosity import XrayLuminosity
from pzazz.workflows.options import ColumnOptions, TableLike
from pzazz.workflows.physics import physics_by_rows, population_models

log = logging.getLogger("pzazz")

DEFAULT_COSMOLOGY = "70,0.3"
_SURVEYED_CHUNKS = 16  # about a million rows
_NAME = re.compile(r"[A-Za-z0-9_]{1,30}")
_MEANINGS = {
    "M_UV": "Absolute AB magnitude at 1500 angstroms",
    "U_V": "Rest-frame U - V, AB",
    "V_J": "Rest-frame V - J, AB",
    "beta_UV": "Slope of f_lambda from 1500 to 2300 angstroms",
    "log_mass": "log10 stellar mass / M_sun, on FAST's scale, Chabrier IMF",
}


@dataclass(frozen=True, eq=False)
class PropertyColumns:
    """Rest-frame quantities, from a model's population models.

    Attributes
    ----------
    core : Model
    layout : Layout
    rest_bands : dict of str to Filter
    cosmology : astropy.cosmology.FLRW
    at_redshift : str or None
        The column that holds redshifts to use in place of the PDFs.
    markers : dict
        Its values that are no redshifts.
    model_fluxes : bool
    """

    core: Model
    layout: Layout
    rest_bands: dict[str, Filter]
    cosmology: Any
    at_redshift: str | None
    markers: dict[float, int]
    model_fluxes: bool

    def __repr__(self) -> str:
        """All that the columns depend on, but the model."""
        curves = {name: (curve.pivot, curve.width) for name, curve in self.rest_bands.items()}
        return repr((curves, self.cosmology, self.at_redshift, self.model_fluxes))

    def __call__(self, chunk: Catalog, pdfs: PDFs) -> dict[str, Array]:
        """They are NaN without photometry in the population model's bands, or off its grid."""
        photometry = self.layout.corrected(chunk)
        z_best, z_draws = pdfs.estimates["z_phot"].copy(), pdfs.quantiles(REDSHIFT_LEVELS)
        held = np.zeros(len(chunk), bool)
        if self.at_redshift:
            given = _redshifts(chunk, self.at_redshift)
            held = is_redshift(given) & ~is_marker(given, self.markers)
            z_best[held], z_draws[held] = given[held], given[held, None]
        usable = (z_best > 0) & (z_best <= pdfs.grid.zmax)
        usable &= pdfs.flags & Flag.NO_PHOTOMETRY.value == 0

        columns = {name: np.full(len(chunk), np.nan) for name in self.descriptions}
        for rows, model in physics_by_rows(self.core, photometry):
            rows = rows[usable[rows] & photometry[rows].with_bands(model.bands).measured.any(1)]
            found = self._of_models[id(model)](
                photometry[rows], z_best[rows], z_draws[rows], self.model_fluxes
            )
            for name, values in found.items():
                columns[name][rows] = values
        if "p_agn" in pdfs.diagnostics:  # which is exact, where the draws are few
            columns["p_agn"] = np.where(held, columns["p_agn"], pdfs.diagnostics["p_agn"])
        for band, offset in (self.layout.offsets or {}).items():
            if f"model_flux_{band}" in columns:  # back on the catalogue's own zero point
                columns[f"model_flux_{band}"][self.layout.is_corrected(chunk)] *= 10 ** (
                    offset / 2.5
                )
        return columns

    @cached_property
    def descriptions(self) -> dict[str, str]:
        """What each column means, in their order."""
        universe = describe_cosmology(self.cosmology)
        bands = (*STANDARD_BANDS, *self.rest_bands)
        meanings = {f"M_{band}": f"Absolute AB magnitude in rest-frame {band}" for band in bands}
        described = {"z_properties": f"Redshift used; {universe}"}
        described["chi2_properties"] = "Chi-square of the best spectrum at z_properties"
        for name, meaning in (meanings | _MEANINGS).items():
            described[name] = meaning
            described[f"{name}_lo68"] = f"16th percentile of {name}"
            described[f"{name}_hi68"] = f"84th percentile of {name}"
        described["p_passive"] = "Probability of lying in the passive box of U - V and V - J"
        described["p_agn"] = "Probability of the spectra that hold an AGN"
        if self.model_fluxes:
            for model in population_models(self.core):
                described |= {
                    f"model_flux_{band}": f"The best spectrum's flux in {band}, microjansky"
                    for band in model.bands
                }
        return described

    @cached_property
    def _of_models(self) -> dict[int, Properties]:
        return {
            id(model): Properties(model, self.rest_bands, self.cosmology)
            for model in population_models(self.core)
        }

    def __getstate__(self) -> dict[str, Any]:
        """Without what was worked out, which another process keys differently."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


@dataclass(frozen=True)
class Derived:
    """All the further columns. Called on a chunk, it adds them to its PDFs."""

    thresholds: tuple[float, ...] = ()
    properties: PropertyColumns | None = None
    luminosity: XrayLuminosity | None = None

    def __call__(self, chunk: Catalog, pdfs: PDFs) -> PDFs:
        columns = {_threshold_name(z): pdfs.probability(z) for z in self.thresholds}
        if self.properties:
            columns |= self.properties(chunk, pdfs)
        if self.luminosity:
            columns |= self.luminosity(chunk, pdfs)
        return pdfs.with_derived(columns, self.descriptions) if columns else pdfs

    @property
    def descriptions(self) -> dict[str, str]:
        """What the columns mean whose names or meanings depend on the options."""
        described = {_threshold_name(z): f"Probability of z > {z:g}" for z in self.thresholds}
        return described | (self.properties.descriptions if self.properties else {})


@dataclass(frozen=True)
class Request:
    """The options, checked against a catalogue. This needs no model, so it can precede a fit."""

    options: ColumnOptions
    cosmology: Any
    rest_bands: dict[str, Filter]
    markers: dict[float, int]
    luminosity: XrayLuminosity | None

    @classmethod
    def of(cls, options: ColumnOptions, source: CatalogSource) -> "Request":
        """`source` was opened with the `needed_columns`."""
        cosmology = None if options.cosmology is None else parse_cosmology(options.cosmology)
        luminosity = XrayLuminosity.of(
            options.xray_flux, options.xray_unit, options.photon_index, source.units, cosmology
        )
        require(
            cosmology is None or luminosity or options.wants_properties,
            "--cosmology needs --properties or --xray-flux.",
        )
        markers = _survey_redshifts(source, options.at_redshift) if options.at_redshift else {}
        return cls(options, cosmology, _load_rest_bands(options.rest_bands), markers, luminosity)

    def check(self, has_physics: object) -> None:
        """Refuse properties without the population model."""
        require(
            has_physics or not self.options.wants_properties,
            "--properties needs the population model's spectra. They are in a model that this "
            "version fits with the method auto or population, and with filter curves (--filter).",
        )

    def of_model(self, core: Model, layout: Layout) -> Derived:
        """What adds the columns to this model's predictions."""
        options, properties = self.options, None
        self.check(population_models(core))
        if options.wants_properties:
            cosmology = self.cosmology or parse_cosmology(DEFAULT_COSMOLOGY)
            chosen = options.at_redshift, self.markers, options.model_fluxes
            properties = PropertyColumns(core, layout, self.rest_bands, cosmology, *chosen)
            log.info(
                "Properties take the cosmology %s. Masses take Chabrier's initial mass function, "
                "and are calibrated on FAST's.",
                describe_cosmology(cosmology),
            )
        return Derived(options.p_above, properties, self.luminosity)


def _survey_redshifts(source: CatalogSource, column: str) -> dict[float, int]:
    """Say how many redshifts the start of a column holds, and find its markers, such as 9.99."""
    chunks = islice(source.chunks(), _SURVEYED_CHUNKS)
    z = np.concatenate([_redshifts(chunk, column) for chunk in chunks])
    markers = find_markers(z)
    report_markers(source.name, markers)
    held = np.count_nonzero(is_redshift(z) & ~is_marker(z, markers))
    log.log(
        logging.INFO if held else logging.WARNING,
        f"%s holds a redshift for {held:,} of the first {len(z):,} sources. Others use their PDFs.",
        column,
    )
    return markers


def needed_columns(options: ColumnOptions, catalog: TableLike) -> tuple[str, ...]:
    """What must be read of a catalogue, beside its photometry and its spectra's redshifts."""
    columns = []
    if options.xray_flux:
        columns += [options.xray_flux, *class_columns(column_names(catalog))]
    held = options.at_redshift
    if held and not (isinstance(catalog, Catalog) and _is_own_redshift(held, catalog.columns)):
        columns.append(held)
    return tuple(columns)


def parse_cosmology(given: Any) -> Any:
    """An Astropy cosmology, from one of them, its name, or "H0,OMEGA_M" of a flat universe."""
    from astropy import cosmology

    if isinstance(given, cosmology.FLRW):
        return given
    names = {name.lower(): name for name in cosmology.realizations.available}
    if str(given).lower() in names:
        return getattr(cosmology, names[str(given).lower()])
    try:
        hubble, matter = map(float, given.split(",") if isinstance(given, str) else given)
    except (TypeError, ValueError):
        advice = "Give one of Astropy's, such as Planck18, or H0,OMEGA_M as in 70,0.3."
        raise unknown("cosmology", str(given), names.values(), advice=advice) from None
    require(
        20 <= hubble <= 200 and 0 < matter <= 1,
        f"{option('cosmology')} takes H0 from 20 to 200 km/s/Mpc, and Omega_m from 0 to 1, "
        f"not {hubble:g} and {matter:g}.",
    )
    return cosmology.FlatLambdaCDM(hubble, matter)


def describe_cosmology(cosmology: Any) -> str:
    """Short enough for a FITS card."""
    name = cosmology.name or type(cosmology).__name__
    return f"{name}, H0 = {cosmology.H0.value:.4g}, Om = {cosmology.Om0:.3g}"


def _threshold_name(z: float) -> str:
    return f"p_z_above_{z:g}"


def _load_rest_bands(pairs: tuple[tuple[str, Any], ...]) -> dict[str, Filter]:
    bands: dict[str, Filter] = {}
    for name, curve in pairs:
        require(
            curve and _NAME.fullmatch(name),
            f"cannot understand --rest-band {name!r}. Write NAME=CURVE, as in r=sdss_r0, with "
            "letters, digits and underscores in the name.",
        )
        require(
            name not in (*STANDARD_BANDS, "UV", *bands) and not name.endswith(("_lo68", "_hi68")),
            f"there is already a column M_{name}. Give that --rest-band another name.",
        )
        bands[name] = load_filter(curve)
        require(
            1000 < bands[name].pivot < 100_000,
            f"--rest-band {name} lies at {bands[name].pivot:.0f} angstroms. The model's spectra "
            "were learnt from 1,000 to 100,000.",
        )
    return bands


def _is_own_redshift(name: str | None, columns: Iterable[str]) -> bool:
    """A `Catalog` holds its z_spec apart from its columns."""
    return name == "z_spec" and name not in columns


def _redshifts(chunk: Catalog, name: str) -> Array:
    column = chunk.z if _is_own_redshift(name, chunk.columns) else chunk.column(name)
    require(column.dtype.kind in "iuf", f"--at-redshift: the column {name!r} holds text.")
    return np.ma.filled(column.astype(float), np.nan)
