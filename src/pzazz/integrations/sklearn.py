"""Any method as a scikit-learn regressor."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from pzazz.core.catalog import MAX_REDSHIFT, Catalog, is_redshift
from pzazz.core.errors import require
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.io.catalogs.measurements import is_gap_marker
from pzazz.io.catalogs.reading import Band
from pzazz.io.catalogs.source import read_catalog
from pzazz.methods.recipes import Method
from pzazz.methods.training_set import MIN_TRAINING
from pzazz.workflows.fit import fit

_MAGNITUDES: dict[str, Any] = {"dtype": float, "ensure_all_finite": "allow-nan"}


class PhotoZRegressor(RegressorMixin, BaseEstimator):
    """Photometric redshifts as a scikit-learn regressor.

    X holds AB magnitudes from blue to red and then, with `errors`, their errors. y holds redshifts.

    Parameters
    ----------
    method : str or Estimator, default "auto"
        A name such as "gpz", or an estimator.
    settings : mapping, optional
        The method's settings, or any other keywords of `pzazz.fit`.
    errors : bool, default False
        Whether the second half of X's columns holds the errors, in magnitudes.
    bands : sequence of str, optional
        Names of the magnitudes, for settings that refer to them. By default they are a frame's
        column names, or b0, b1, ...
    threads : int, optional
        CPU threads, as in `pzazz.fit`.
    random_state : int, RandomState or None, default 0
        The seed of the fit, or what it is drawn from.

    Attributes
    ----------
    model_ : PhotoZ
        The fitted model.

    Examples
    --------
    >>> import pzazz
    >>> from pzazz.integrations.sklearn import PhotoZRegressor
    >>> train, target = pzazz.simulate(200, 10)
    >>> regressor = PhotoZRegressor("gpz", {"basis": 5}).fit(train.magnitude, train.z)
    >>> regressor.predict(target.magnitude).shape
    (10,)
    """

    def __init__(
        self,
        method: Method = "auto",
        settings: Mapping[str, Any] | None = None,
        *,
        errors: bool = False,
        bands: Sequence[str] | None = None,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.settings = settings
        self.errors = errors
        self.bands = bands
        self.threads = threads
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        target: ArrayLike | None = None,
    ) -> "PhotoZRegressor":
        """Learn redshifts from magnitudes.

        Parameters
        ----------
        X : array of shape (sources, columns)
            AB magnitudes and, with `errors`, their errors. NaN is a band that was not observed.
        y : array of shape (sources,)
            Spectroscopic redshifts.
        sample_weight : array of shape (sources,), optional
            The weight of each source; 1 by default.
        target : array, optional
            The X that will be predicted, for methods that adapt to it.

        Returns
        -------
        PhotoZRegressor
            This regressor, fitted.
        """
        x, z = validate_data(
            self, X, y, y_numeric=True, ensure_min_samples=MIN_TRAINING, **_MAGNITUDES
        )
        require(
            is_redshift(z).all(),
            f"y must hold redshifts, above 0 and below {MAX_REDSHIFT:.0f}, but runs from "
            f"{z.min():.4g} to {z.max():.4g}. Leave out stars and sources without a spectrum, "
            "and do not scale y.",
        )
        if sample_weight is None:
            weight = np.ones(len(z))
        else:
            weight = check_array(sample_weight, ensure_2d=False, dtype=float)
        require(
            weight.shape == z.shape, f"sample_weight has the shape {weight.shape}, and y {z.shape}."
        )
        require(weight.any(), "every weight is zero.")
        train = self._catalog(x, z=z, weight=weight)
        target_catalog = None
        if target is not None:
            target_catalog = self._catalog(validate_data(self, target, reset=False, **_MAGNITUDES))
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        self.model_ = fit(
            train,
            target_catalog,
            method=self.method,
            seed=seed,
            threads=self.threads,
            **self.settings or {},
        )
        return self

    def predict(self, X: ArrayLike) -> Array:
        """z_phot; NaN for a source without a measured band."""
        return self.predict_pdfs(X).estimates["z_phot"].astype(float)

    def predict_pdfs(self, X: ArrayLike) -> PDFs:
        """The PDFs, with the flags and every other estimate."""
        check_is_fitted(self)
        catalog = self._catalog(validate_data(self, X, reset=False, **_MAGNITUDES))
        return self.model_.predict(catalog, threads=self.threads)

    def _catalog(self, x: Array, **known: Array) -> Catalog:
        """Read as a file's magnitudes are, markers such as 99 included."""
        count, odd = divmod(x.shape[1], 2 if self.errors else 1)
        require(
            not odd,
            f"with errors=True, X holds magnitudes and then as many errors, "
            f"not {x.shape[1]} columns.",
        )
        default_names = getattr(self, "feature_names_in_", [f"b{at}" for at in range(count)])[
            :count
        ]
        names = default_names if self.bands is None else self.bands
        require(len(names) == count, f"bands has {len(names)} names, and X has {count} magnitudes.")
        require(
            is_gap_marker(x[:, :count][x[:, :count] < 0]).all(),
            "Negative values in data: X must hold apparent magnitudes. "
            "Do not scale it, or pass colours.",
        )
        bands = [
            Band(name, f"x{at}", f"x{count + at}" if self.errors else None, "ab")
            for at, name in enumerate(names)
        ]
        columns = {f"x{at}": column for at, column in enumerate(x.T)} | known
        return read_catalog(columns, bands=bands, **{name: name for name in known})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.positive_only = True
        tags.target_tags.positive_only = True
        return tags
