"""From a user's files and options to a fitted model."""

from collections.abc import Mapping
from typing import Any

from pzazz.io.atomic import PathLike
from pzazz.methods.photometry.zero_points import ZeroPoints
from pzazz.methods.recipes import Method, Splits
from pzazz.workflows.model import PhotoZ
from pzazz.workflows.options import (
    FIT_KEYWORDS,
    Bands,
    Filters,
    FitOptions,
    Resources,
    TableLike,
    Texts,
    Units,
    given_keywords,
)
from pzazz.workflows.training import Training


def fit(
    train: TableLike | None,
    target: TableLike | None = None,
    *,
    method: Method = "auto",
    settings: Mapping[str, Any] | None = None,
    split_by: Splits = (),
    effort: str | None = None,
    contours: bool = False,
    distil: bool | None = None,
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
) -> PhotoZ:
    """Learn photometric redshifts from sources with spectroscopic redshifts.

    Parameters
    ----------
    train : path, table, Catalog or None
        Photometry and spectroscopic redshifts. A table is an Astropy or Arrow table, a pandas
        frame or a dict of columns. Without spectra give None: the default method is then
        "population".
    target : path, table or Catalog, optional
        The catalogue to be predicted. Its photometry is used to measure zero points and the
        shift in colour and magnitude. Its redshifts are never read.
    method : str, Estimator or mapping, default "auto"
        A name: "auto", "network", "gpz", "tpz", "xray-tpz", "population", "templates",
        "combined", "hierarchical", "gpz-gcsl", "gpz-weighted-validation", "gpz-resample",
        "gpz-divide", "gpz-logz", "gpz-all" or "gpz-gomes". Or an estimator such as
        ``GPz(basis=100)``, or a table of one, such as ``{"name": "GPz", "basis": 100}``.
    settings : mapping, optional
        Settings of the method, for names that cannot be keywords, as in ``{"GPz.basis": 100}``.
    split_by : str, rule, or sequence of them, optional
        Fit a model for each value of a column, or for each side of "COLUMN:THRESHOLD".
    effort : {"quick", "normal", "thorough"}, optional
        Trades time for accuracy, for the methods "auto" and "network".
    contours : bool, default False
        Add columns that say which sources are inside the training set's 90% colour contours.
    distil : bool, optional
        Teach a small network to give the model's PDFs for sources like the target's, many times
        faster. By default, for a model with physics and a target of two million rows or more.
    zmax : float, optional
        The upper edge of the redshift grid. By default 1 + zmax is 1.5 times the largest 1 + z in
        training, or more if templates are fitted.
    seed : int, default 0
        The same seed gives the same model with any number of threads.
    z : str, optional
        The column of spectroscopic redshifts. By default, z_spec or the preset's.
    id : str, optional
        The column of identifiers. By default one with a usual name, or else the row number.
    bands : mapping, str, or sequence of str, optional
        Each band's columns, as ``{"g": ("GMAG", "GERR")}`` or "g=GMAG,GERR". By default they are
        recognised by name.
    unit : str, sequence of str, or mapping, optional
        Of the photometry: "ab", "vega", "ujy", "njy", "nanomaggy", "zp:25", "asinh:B" and so on.
        For some bands only, "W1,W2=vega" or ``{"W1": "vega"}``.
    preset : str or sequence of str, optional
        The surveys whose conventions the file follows, such as "sdss".
    photometry : str or sequence of str, optional
        The kinds of photometry to read, as patterns such as "modelMag_*".
    fill : mapping, str, or sequence of str, optional
        Further columns for a band's gaps, as "K=KUK,KUK_ERR,offset=0.03", with the offset in mag.
    extinction : str or sequence of str, optional
        Galactic extinction: columns in magnitudes ("A_*"), transmissions ("transmission:T_*"),
        E(B-V) with coefficients ("EBV:g=3.2,r=2.2"), "done" or "none". By default, the preset's.
    extras : str or sequence of str, optional
        Columns to use as further features, such as a size.
    weight : str, optional
        The column of the training sources' weights.
    keep : str or sequence of str, optional
        Columns to copy to the estimates.
    group_by : str, optional
        Rows with one value in this column share a validation fold.
    where : str or sequence of str, optional
        Conditions that a training row must meet, such as "flag>=3". The target keeps every row.
    stars : str, optional
        What marks a star in the training file, such as "type==6". By default z = 0, or a class
        column with a usual name. With enough stars, the model gives `p_star`.
    photo_z : str or path, optional
        Many-band photometric redshifts, as labels for the training rows that have no spectrum:
        their columns, as "Z,SIGMA" or "Z,LO68,HI68", or a file that `pzazz.combine` reads.
    filters : mapping, str, or sequence of str, optional
        Each band's filter curve, by name or file, as ``{"g": "hsc_g"}`` or "g=hsc_g". An
        instrument alone, such as "sdss", serves every band that has no other.
    target_z, target_id, target_bands, target_unit : optional
        As `z`, `id`, `bands` and `unit`, for a target and calibrators that differ from `train`.
        By default they are read as `train` is.
    target_preset, target_photometry, target_fill, target_extinction : optional
        As `preset`, `photometry`, `fill` and `extinction`, likewise.
    zero_points : {"auto", "fit", "off"} or mapping, optional
        What to add to the target's magnitudes. "auto", the default, adds measured offsets if the
        evidence is clear, and "fit" adds them regardless. Or give them in mag, as ``{"u": -0.1}``
        or "u=-0.1".
    calibrators : path, table or Catalog, optional
        Sources with spectra that were measured as the target is, to find zero points from.
    allow_missing_bands : bool, default False
        Accept a target that lacks some of the training set's bands.
    check_units : bool, default True
        Refuse a target whose photometry seems to be in other units.
    threads : int, optional
        CPU threads. By default, every core, or one for each worker.
    device : {"auto", "cpu", "gpu"}, default "auto"
        Where to compute.
    workers : int, optional
        Start this many Dask workers on this machine.
    scheduler : str, or Dask client or cluster, optional
        Or use the workers of this scheduler.
    **method_settings
        Settings of the method, such as ``basis=100``. Each estimator's class lists its own.

    Returns
    -------
    PhotoZ
        The fitted model. Its `predict` gives a catalogue's PDFs, and its `save` writes a file.

    Raises
    ------
    InputError
        If a catalogue or an option is at fault. The message names a way out.

    Examples
    --------
    >>> import pzazz
    >>> train, target = pzazz.simulate(90, 20)
    >>> model = pzazz.fit(train, method="gpz", basis=5)
    >>> len(model.predict(target))
    20
    """
    given = given_keywords(locals(), FIT_KEYWORDS) | method_settings
    options = FitOptions.from_keywords(given, has_training=train is not None)
    with Resources(threads, device, workers, scheduler).running():
        return Training.of(train, target, options, score_target=False).fit().model
