"""The model that users hold: a method's fit, and what it takes to read and flag a catalogue."""

import logging
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

import pzazz.methods.recipes  # noqa: F401  (defines every class that a model file may name)
from pzazz.core.catalog import Catalog
from pzazz.core.compute.arrays import bucket
from pzazz.core.compute.chunks import DISTILLED_ROWS, PREDICT_ROWS
from pzazz.core.compute.device import current_device
from pzazz.core.compute.parallel import parallel_map, read_ahead
from pzazz.core.compute.progress import track
from pzazz.core.errors import InputError, require
from pzazz.core.flags import DESCRIPTIONS, Flag
from pzazz.core.grid import Grid
from pzazz.core.labels import UnseenLabels
from pzazz.core.notebook import summary
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array, Stored, walk
from pzazz.io.atomic import PathLike
from pzazz.io.catalogs.recognition import find
from pzazz.io.catalogs.source import CatalogSource, column_names
from pzazz.io.model_file import model_bytes, read_model, write_model
from pzazz.methods.base import Estimator, Model
from pzazz.methods.distillation.student import Student
from pzazz.methods.photometry.coverage import Coverage
from pzazz.methods.photometry.features import FeatureMap
from pzazz.methods.photometry.zero_points import ZeroPoints, parse_offsets
from pzazz.methods.stars import StarClassifier
from pzazz.methods.strategies.rules import ColumnPartition
from pzazz.workflows.derived import Derived, Request, needed_columns
from pzazz.workflows.layout import Layout
from pzazz.workflows.options import (
    PREDICT_KEYWORDS,
    Bands,
    Filters,
    PredictOptions,
    Resources,
    TableLike,
    Texts,
    Units,
    given_keywords,
)

log = logging.getLogger("pzazz")

# A PDF is piled at the grid's edge if the last 5% of the bins hold more than 2% of it.
_EDGE_FRACTION = 0.05
_MAX_EDGE_MASS = 0.02
_MAX_GPU_CHUNK_ROWS = 2**16
_MAX_UNNAMED_METHOD_LENGTH = 60  # characters; a longer description is headed by the method's name
_NAME_SEPARATOR = " = "


class PhotoZ(Model):
    """A fitted model, made by `pzazz.fit` or `pzazz.load`.

    Attributes
    ----------
    core : Model
        What the method learnt.
    grid : Grid
        The redshift bins of every PDF.
    layout : Layout
        What the model expects of a catalogue: its bands, units and zero points.
    coverage : Coverage or None
        Tells whether a source is like the training set. None if there were no spectra.
    facts : dict of str
        How the model was made: "Method", "Seed", "Training set" and "pzazz", the version.
    findings : tuple of str
        What the fit found of zero points and stars.
    stars : StarClassifier or None
        Adds to `p_star`, if the training file held enough stars.
    out_of_fold : array or None
        For each of the layout's known sources, its z_phot from a fit that never saw it, or NaN.
    student : Student or None
        A small network that stands in for `core` on the sources that it can vouch for.
    """

    core: Model
    grid: Grid
    layout: Layout
    coverage: Coverage | None
    facts: dict[str, str]
    findings: tuple[str, ...] = ()
    stars: StarClassifier | None = None
    out_of_fold: Array | None = None
    student: Student | None = None

    def predict(
        self,
        catalog: TableLike,
        *,
        zero_points: ZeroPoints = None,
        allow_missing_bands: bool = False,
        check_units: bool | None = None,
        xray_flux: str | None = None,
        xray_unit: str | None = None,
        photon_index: float | None = None,
        properties: bool = False,
        at_redshift: str | None = None,
        rest_bands: Filters = None,
        model_fluxes: bool = False,
        cosmology: Any = None,
        p_above: float | Sequence[float] | None = None,
        z: str | None = None,
        id: str | None = None,
        bands: Bands = None,
        unit: Units = None,
        preset: Texts = None,
        photometry: Texts = None,
        fill: Bands = None,
        extinction: Texts = None,
        extras: Texts = None,
        weight: str | None = None,
        keep: Texts = None,
        group_by: str | None = None,
        threads: int | None = None,
        device: str | None = None,
        **misspelt: Any,
    ) -> PDFs:
        """Estimate the redshifts of a catalogue, in memory.

        For a catalogue whose PDFs would not fit there, use `pzazz.predict`.

        Parameters
        ----------
        catalog : path, table or Catalog
            The sources, with the model's bands.
        zero_points : {"auto", "off"} or mapping, optional
            What to add to the magnitudes in place of the model's own zero points: "auto" measures
            those of `catalog`. Or give them in mag, as ``{"u": -0.1}`` or "u=-0.1".
        allow_missing_bands : bool, default False
            Accept a catalogue that lacks some of the model's bands.
        check_units : bool, optional
            Refuse photometry in other units or on other zero points. By default zero points are
            always checked, and overall units only in a file.
        xray_flux : str, optional
            A column of X-ray fluxes, from which to add luminosities in log10 erg/s.
        xray_unit : str, optional
            The unit of those fluxes. By default the file's, or else "erg/(s cm2)".
        photon_index : float, default 1.8
            For their K-correction.
        properties : bool, default False
            Add absolute AB magnitudes, rest-frame colours, the ultraviolet slope and the stellar
            mass, with 68% intervals; and `p_passive` and `p_agn`. The next three imply it.
        at_redshift : str, optional
            A column of redshifts at which to take the properties, where it has one.
        rest_bands : mapping, str, or sequence of str, optional
            Further bands for absolute magnitudes, as ``{"r": "sdss_r0"}`` or "r=sdss_r0".
        model_fluxes : bool, default False
            Add the best spectrum's flux in each band, in microjansky.
        cosmology : str or astropy.cosmology.FLRW, optional
            One of Astropy's names, or "H0,OMEGA_M" of a flat universe. By default "70,0.3" for
            properties, and "Planck18" for X-ray luminosities.
        p_above : float or sequence of float, optional
            Add the probability of a greater redshift, in a column such as `p_z_above_5`.
        z, id, bands, unit, preset, photometry, fill, extinction, extras, weight, keep, group_by
            As in `pzazz.fit`. By default the catalogue is read as the training file was.
        threads, device
            Where the work runs, as in `pzazz.fit`.
        **misspelt
            Any other keyword raises an `InputError` that names the nearest option.

        Returns
        -------
        PDFs
            One for each row, with point estimates and flags.

        Examples
        --------
        >>> import pzazz
        >>> train, target = pzazz.simulate(90, 20)
        >>> pdfs = pzazz.fit(train, method="gpz", basis=5).predict(target)
        >>> pdfs.estimates["z_phot"].shape
        (20,)
        """
        options = PredictOptions.from_keywords(
            given_keywords(locals(), PREDICT_KEYWORDS) | misspelt
        )
        model = apply_zero_points(self, catalog, options)
        source, derived = open_target(model, catalog, options)
        with Resources(threads, device).running():
            return PDFs.concatenate([pdfs for _, pdfs in model.stream(source, derived)])

    def with_zero_points(
        self, zero_points: ZeroPoints, catalog: TableLike, **options: Any
    ) -> "PhotoZ":
        """Make a copy that adds other zero points to the magnitudes, and takes them on trust.

        Parameters
        ----------
        zero_points : {"auto", "off"}, mapping or None
            "auto" measures those of `catalog`, and a mapping gives them by band, in mag. None
            keeps the model's own.
        catalog : path, table or Catalog
            It is read only for "auto".
        **options
            How to read it, as in `predict`.

        Returns
        -------
        PhotoZ
        """
        keywords = options | {"zero_points": zero_points}
        return apply_zero_points(self, catalog, PredictOptions.from_keywords(keywords))

    def open(self, catalog: TableLike, **options: Any) -> tuple[CatalogSource, Derived]:
        """Open and check a catalogue, for `stream`.

        Parameters
        ----------
        catalog : path, table or Catalog
            The sources, with the model's bands.
        **options
            How to read and check it, and the further columns, as in `predict`. For other zero
            points, use `with_zero_points`.

        Returns
        -------
        source : CatalogSource
            The opened catalogue.
        derived : callable
            Adds the further columns that were asked for.
        """
        require("zero_points" not in options, "open takes no zero points. Use with_zero_points.")
        return open_target(self, catalog, PredictOptions.from_keywords(options))

    def stream(
        self, source: CatalogSource, derived: Derived | None = None
    ) -> Iterator[tuple[Catalog, PDFs]]:
        """Predict an opened catalogue a chunk at a time, in order.

        Parameters
        ----------
        source, derived
            What `open` returned.

        Yields
        ------
        chunk : Catalog
            Some rows, in the model's bands.
        pdfs : PDFs
            Their PDFs.
        """

        def predict_chunk(chunk: Catalog) -> tuple[Catalog, PDFs]:
            chunk = self.layout.conformed(chunk)
            photometry = self.layout.corrected(chunk).without_redshifts()
            if self.student is None:
                pdfs = self.core.predict(photometry)
            else:
                pdfs = self.student.predict(photometry, self.core)
            pdfs = self.finished(photometry, pdfs)
            pdfs = self._mark_training_sources(chunk, pdfs)
            _ = pdfs.estimates  # computed here, on the worker's thread
            if derived is not None:
                pdfs = derived(chunk, pdfs)
            return chunk, pdfs

        offsets = self.layout.offsets
        if offsets:
            added = ", ".join(f"{band} {offset:+.3f}" for band, offset in offsets.items())
            log.info(
                "%s: adding the model's zero points to the magnitudes (%s).", source.name, added
            )
        results = parallel_map(predict_chunk, read_ahead(source.chunks(self.chunk_rows)))
        new_labels = UnseenLabels(self._training_labels())
        for chunk, pdfs in track(results, "Predicting", source.rows, lambda result: len(result[0])):
            new_labels.add(chunk.columns)
            yield chunk, pdfs
        new_labels.warn(source.name)

    @property
    def chunk_rows(self) -> int:
        """The rows predicted at once. On a GPU, about enough for their PDFs to fill a block."""
        device = current_device()
        if not device.jax:
            return PREDICT_ROWS if self.student is None else DISTILLED_ROWS
        return min(bucket(device.block // self.grid.bins) // 2, _MAX_GPU_CHUNK_ROWS)

    @property
    def method_name(self) -> str:
        """The method in brief: its name, if that heads ``facts["Method"]``, or else all of that."""
        return self.facts["Method"].partition(_NAME_SEPARATOR)[0]

    def _training_labels(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Each column that names a class, with the values that it had in training."""
        for features in walk(self.core, FeatureMap):
            for name, levels in features.extras.items():
                if levels is not None:
                    yield name, levels
        for split in walk(self.core, ColumnPartition):
            if split.values:
                yield split.column, split.values

    def finished(self, catalog: Catalog, pdfs: PDFs) -> PDFs:
        """Add the flags and columns that all methods share.

        Parameters
        ----------
        catalog : Catalog
            Sources in the model's bands, on its zero points.
        pdfs : PDFs
            What `core` predicts for them.

        Returns
        -------
        PDFs
            With ids, kept columns and `p_star`. A source without photometry has NaN.
        """
        edge_bins = max(1, round(_EDGE_FRACTION * self.grid.bins))
        pdfs = pdfs.flagged(Flag.AT_GRID_EDGE, pdfs.mass[:, -edge_bins:].sum(1) > _MAX_EDGE_MASS)
        if self.coverage is not None:
            pdfs = pdfs.flagged(Flag.OUTSIDE_COVERAGE, self.coverage.outside(catalog))
        p_star = pdfs.diagnostics.get("p_star")  # from the population model
        if self.stars is not None:
            # Either may know a kind of star, or a shape, that the other does not.
            p_star = np.fmax(self.stars(catalog), 0 if p_star is None else p_star)
        if p_star is not None:
            pdfs = pdfs.flagged(Flag.STAR, p_star > 0.5).with_diagnostics(p_star=p_star)

        n_bands = catalog.measured.sum(1, dtype=np.int16)
        if not n_bands.all():
            pdfs = _blank_rows(pdfs, n_bands == 0)

        output_names = {name.lower() for name in (*DESCRIPTIONS, *pdfs.diagnostics)}
        columns = {"id": catalog.id, "n_bands": n_bands}
        for name in catalog.keep:
            kept_as = f"input_{name}" if name.lower() in output_names else name
            columns[kept_as] = catalog.columns[name]
        return replace(pdfs, source=columns)

    def _mark_training_sources(self, catalog: Catalog, pdfs: PDFs) -> PDFs:
        """A training source's z_phot is too good to be true, so add one from a fit without it."""
        if self.out_of_fold is None or self.layout.known is None:
            return pdfs
        index = self.layout.known.find(catalog)
        in_training = index >= 0
        z_phot_oof = np.where(in_training, self.out_of_fold[index], np.nan)
        return pdfs.with_diagnostics(in_training=in_training, z_phot_oof=z_phot_oof)

    def notes(self) -> list[str]:
        """List what the fit found or did that its user should know, a sentence or two each."""
        core_notes = [note for model in walk(self.core, Model) for note in model.notes()]
        return list(dict.fromkeys([*core_notes, *self.findings]))

    def save(self, path: PathLike) -> None:
        """Write the model to a file, for `pzazz.load`.

        Parameters
        ----------
        path : str or Path
            A file that is already there is replaced only once the new one is complete.
        """
        write_model(path, self)

    def __reduce__(self) -> tuple[Callable[..., "PhotoZ"], tuple[Any, ...]]:
        """Pickle as the bytes of the model file, which name no module and so outlast any move.

        A model with a user's own classes is pickled field by field. Those classes then travel
        with it, to Dask workers that could not import them.
        """
        kinds = {type(part) for part in walk(self, Stored)}
        if kinds <= set(Stored.classes.values()):
            return _PublicLoad(), (model_bytes(self),)
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def _repr_html_(self) -> str:
        facts = [*self.facts.items(), *(("Note", note) for note in self.notes())]
        return summary(repr(self), [{"Item": name, "Value": value} for name, value in facts])

    def __repr__(self) -> str:
        bands = ", ".join(self.layout.bands)
        return f"PhotoZ({self.method_name}; {bands}; to z = {self.grid.zmax:.2f})"


def load(path: PathLike | bytes) -> PhotoZ:
    """Read the model that `PhotoZ.save` or ``pzazz fit`` wrote. Nothing in the file is ever run.

    Parameters
    ----------
    path : str, Path or bytes
        The model file, or its content.

    Returns
    -------
    PhotoZ
        A model that predicts exactly as the saved one did.

    Examples
    --------
    >>> import pzazz
    >>> train, _ = pzazz.simulate(90, 0)
    >>> pzazz.fit(train, method="gpz", basis=5).save("model.pzazz")
    >>> pzazz.load("model.pzazz").facts["Seed"]
    '0'
    """
    model = read_model(path)
    if not isinstance(model, PhotoZ):
        name = "the model" if isinstance(path, bytes) else path
        raise InputError(
            f"{name}: this holds a {type(model).__name__}, not a model. Make one with `pzazz fit`."
        )
    return model


class _PublicLoad:
    """`load`, pickled under its public name and not under that of this module."""

    def __call__(self, content: bytes) -> PhotoZ:
        return load(content)

    def __reduce__(self) -> tuple[Callable[[str], Any], tuple[str]]:
        return pkgutil.resolve_name, ("pzazz:load",)


def describe_method(estimator: Estimator, name: str | None) -> str:
    """Write the text of ``facts["Method"]``, which `PhotoZ.method_name` shortens."""
    description = str(estimator)
    if name is not None and len(description) > _MAX_UNNAMED_METHOD_LENGTH:
        return name + _NAME_SEPARATOR + description
    return description


def apply_zero_points(model: PhotoZ, catalog: TableLike, options: PredictOptions) -> PhotoZ:
    """Give the model the zero points that `options` ask for; see `PhotoZ.with_zero_points`."""
    choice, layout = options.zero_points, model.layout
    if choice is None:
        return model
    require(choice != "fit", "--zero-points fit is for fit and run. Use auto, off or BAND=MAG,...")
    if choice == "auto":
        require(
            layout.locus is not None,
            "this model cannot measure zero points. Give BAND=MAG,..., or fit again with --target.",
        )
        source = layout.open(
            catalog, options.reading, allow_missing_bands=options.allow_missing_bands, read_z=False
        )
        offsets = layout.find_offsets(layout.sample(source))
    elif choice == "off":
        offsets = {}
    else:
        offsets = parse_offsets(choice, layout.bands)
    return replace(model, layout=replace(layout, offsets=offsets, locus=None))


def open_target(
    model: PhotoZ, catalog: TableLike, options: PredictOptions, read_z: bool = False
) -> tuple[CatalogSource, Derived]:
    """Open and check a catalogue to be predicted; see `PhotoZ.open`."""
    reading = replace(options.reading, columns=needed_columns(options.columns, catalog))
    # Luminosities and plots use any spectra. The PDFs never see them.
    read_z = read_z or bool(options.columns.xray_flux)
    if read_z:
        reading = replace(reading, z=find(reading.z, column_names(catalog)))
    source = model.layout.open(
        catalog,
        reading,
        allow_missing_bands=options.allow_missing_bands,
        read_z=read_z or (isinstance(catalog, Catalog) and bool(options.columns.at_redshift)),
    )
    if options.check_units is None:
        model.layout.check(source, units=isinstance(catalog, str | Path))
    elif options.check_units:
        model.layout.check(source)
    return source, Request.of(options.columns, source).of_model(model.core, model.layout)


def _blank_rows(pdfs: PDFs, rows: Array) -> PDFs:
    """Give these rows, which have no photometry, NaN or an empty value and that one flag."""
    diagnostics = {}
    for name, column in pdfs.diagnostics.items():
        blank = np.nan if column.dtype.kind == "f" else column.dtype.type()
        diagnostics[name] = np.where(rows, blank, column)
    return replace(
        pdfs,
        mass=np.where(rows[:, None], np.nan, pdfs.mass),
        flags=np.where(rows, np.int32(Flag.NO_PHOTOMETRY), pdfs.flags),
        diagnostics=diagnostics,
    )
