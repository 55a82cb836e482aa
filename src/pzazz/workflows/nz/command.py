"""The command `nz`: redshift distributions in tomographic bins, with their errors."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from numbers import Real
from pathlib import Path
from typing import Any

from pzazz.core.errors import require
from pzazz.io.atomic import PathLike, check_outputs
from pzazz.io.model_file import is_model_file
from pzazz.methods.photometry.zero_points import ZeroPoints
from pzazz.methods.recipes import Method, Splits
from pzazz.report.provenance import options_text
from pzazz.workflows.inputs import fit_input_files
from pzazz.workflows.model import PhotoZ
from pzazz.workflows.nz.analysis import Assumptions, analyse
from pzazz.workflows.nz.outputs import Folder, summary
from pzazz.workflows.nz.setting import fitted_setting, saved_setting
from pzazz.workflows.nz.tomography import Tomography
from pzazz.workflows.options import (
    FIT_KEYWORDS,
    METHOD_KEYWORDS,
    Bands,
    Filters,
    FitOptions,
    Resources,
    TableLike,
    Texts,
    Units,
    given_keywords,
)

_OWN_KEYWORDS = dict.fromkeys(("bins", "bin_by", "target_weight", "select", "zero_point_error"))
_OWN_KEYWORDS |= {"gold": False, "wrong_spectra": 0.002}
# What a saved model has settled.
_OF_A_FIT = (*METHOD_KEYWORDS, "zmax", "filters", "extras", "calibrators", "stars", "photo_z")


def nz(
    train: TableLike | PhotoZ | None,
    target: TableLike,
    output: PathLike | None = None,
    *,
    bins: int | str | Sequence[float] | None = None,
    bin_by: str | None = None,
    target_weight: str | None = None,
    select: Texts = None,
    gold: bool = False,
    model: PhotoZ | PathLike | None = None,
    zero_point_error: float | None = None,
    wrong_spectra: float = 0.002,
    method: Method = "auto",
    settings: Mapping[str, Any] | None = None,
    split_by: Splits = (),
    effort: str | None = None,
    contours: bool = False,
    zmax: float | None = None,
    seed: int = 0,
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
    where: Texts = None,
    stars: str | None = None,
    photo_z: PathLike | None = None,
    filters: Filters = None,
    target_z: str | None = None,
    target_id: str | None = None,
    target_bands: Bands = None,
    target_unit: Units = None,
    target_preset: Texts = None,
    target_photometry: Texts = None,
    target_fill: Bands = None,
    target_extinction: Texts = None,
    zero_points: ZeroPoints = None,
    calibrators: TableLike | None = None,
    allow_missing_bands: bool = False,
    check_units: bool = True,
    threads: int | None = None,
    device: str | None = "auto",
    workers: int | None = None,
    scheduler: Any = None,
    **method_settings: Any,
) -> dict[str, Any]:
    """Estimate the redshift distribution of each tomographic bin, with an error budget.

    Parameters
    ----------
    train : path, table, Catalog, PhotoZ or None
        Photometry and spectroscopic redshifts. Or a fitted model or its file, which is taken as
        `model`. Without either, the method is "population".
    target : path, table or Catalog
        The sources whose n(z) is wanted. Any redshifts that it has are only drawn in the report.
    output : path, optional
        A folder for the tables, the realisations, the SACC file and the report.
    bins : int, str, or sequence of float, optional
        A number of bins of equal weight, or their edges, as in "0.2,0.6,1.2". By default five or,
        if `bin_by` holds whole numbers, one for each from 0 up.
    bin_by : str, optional
        A column to bin by, in place of z_phot. The spectra must have it too.
    target_weight : str, optional
        The column of the target's weights, such as for shear. Spectra that have it get it too.
    select : str or sequence of str, optional
        Conditions such as "size>0.5", which both the target's sources and the spectra must meet.
    gold : bool, default False
        Drop the sources that the spectra do not cover.
    model : PhotoZ or path, optional
        A fitted model, in place of a fit. The spectra in `train` then check and correct it.
    zero_point_error : float, optional
        Of each of the target's bands against the spectra's, in mag. By default 0.003, or 0.02 if
        the target needed zero points or there are no spectra.
    wrong_spectra : float, default 0.002
        The share of the spectra that may be wrong.
    method, settings, split_by, effort, contours
        The method, as in `pzazz.fit`.
    z, id, bands, unit, preset, photometry, fill, extinction, extras, weight, keep, group_by, where
        How the catalogues are read, as in `pzazz.fit`.
    target_z, target_id, target_bands, target_unit : optional
        What differs for the target, as in `pzazz.fit`.
    target_preset, target_photometry, target_fill, target_extinction : optional
        Likewise.
    zmax, seed, stars, photo_z, filters, zero_points, calibrators, allow_missing_bands, check_units
        As in `pzazz.fit`.
    threads, device, workers, scheduler
        Where the work runs, as in `pzazz.fit`.
    **method_settings
        Settings of the method, such as ``basis=100``.

    Returns
    -------
    dict
        What nz.json holds. "bins" has each bin's counts, and its `mean` and `width` with their
        errors. "nz" has the grid, and each n(z) as a density per unit redshift. "covariance" is of
        all the means and then all the widths, and "budget" has its parts.

    Examples
    --------
    >>> import pzazz
    >>> train, target = pzazz.simulate(90, 40)
    >>> result = pzazz.nz(train, target, bins=2, method="gpz", basis=5)
    >>> [row["mean_error"] > 0 for row in result["bins"]]
    [True, True]
    """
    given = given_keywords(locals(), FIT_KEYWORDS) | method_settings
    own = given_keywords(locals(), _OWN_KEYWORDS)
    require(target is not None, "nz needs a target.")
    if isinstance(train, PhotoZ) or is_model_file(train):
        require(model is None, "two models are given. With --model, TRAIN is a file of spectra.")
        train, model = None, train
    settled = [name for name in given if name in _OF_A_FIT and given[name]] + [*method_settings]
    require(
        model is None or not settled,
        f"a saved model is not fitted again, so leave out {', '.join(settled)}.",
    )
    for name, value in ("--zero-point-error", zero_point_error), ("--wrong-spectra", wrong_spectra):
        is_fraction = value is None or (isinstance(value, Real) and 0 <= value < 1)
        require(is_fraction, f"{name} must be at least 0 and below 1, not {value!r}.")
    require("distil" not in given, "nz always uses the exact model. Leave out distil.")
    options = FitOptions.from_keywords(given, has_training=train is not None)
    tomography = Tomography.of(bins, bin_by, target_weight, select)
    folder = None if output is None else Folder(Path(output))
    if folder is not None:
        check_outputs(folder.paths, [*fit_input_files([train, target], options), model])
        folder.check()

    with Resources(threads, device, workers, scheduler).running(), ExitStack() as on_success:
        if model is None:
            setting = fitted_setting(train, target, options, tomography, gold)
        else:
            setting = saved_setting(model, train, target, options, tomography, gold)
        with ExitStack() as writing:
            write = folder.sources_writer(on_success, writing) if folder else None
            assumptions = Assumptions(gold, zero_point_error, wrong_spectra)
            analysis = analyse(setting, tomography, assumptions, write)
        result = summary(analysis)
        if folder is not None:
            facts = {"Target": Path(setting.target.name).name, "Options": options_text(given | own)}
            folder.write(analysis, result, setting, facts, on_success)
    return result
