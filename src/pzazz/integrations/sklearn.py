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
    """X holds AB magnitudes from blue to red and then, with `errors`, their errors. y holds redshifts.

    `settings` are the method's, or any other keywords of `pzazz.fit`. `bands` names the magnitudes, for settings that
    refer to them; by default they have a frame's column names, or b0, b1, ... The fitted `PhotoZ` is `model_`.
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
        self.method, self.settings, self.errors, self.bands = method, settings, errors, bands
        self.threads, self.random_state = threads, random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        target: ArrayLike | None = None,
    ) -> "PhotoZRegressor":
        """`target` is the X that will be predicted, for methods that adapt to it."""
        x, z = validate_data(
            self, X, y, y_numeric=True, ensure_min_samples=MIN_TRAINING, **_MAGNITUDES
        )
        require(
            is_redshift(z).all(),
            f"y must hold redshifts, above 0 and below {MAX_REDSHIFT:.0f}, but runs from {z.min():.4g} to "
            f"{z.max():.4g}. Leave out stars and sources without a spectrum, and do not scale y.",
        )
        weight = (
            np.ones(len(z))
            if sample_weight is None
            else check_array(sample_weight, ensure_2d=False, dtype=float)
        )
        require(
            weight.shape == z.shape, f"sample_weight has the shape {weight.shape}, and y {z.shape}."
        )
        require(weight.any(), "every weight is zero.")
        state = self.random_state
        self.model_ = fit(
            self._catalog(x, z=z, weight=weight),
            None
            if target is None
            else self._catalog(validate_data(self, target, reset=False, **_MAGNITUDES)),
            method=self.method,
            seed=state if isinstance(state, Integral) else check_random_state(state).randint(2**31),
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
            f"with errors=True, X holds magnitudes and then as many errors, not {x.shape[1]} columns.",
        )
        usual = getattr(self, "feature_names_in_", [f"b{at}" for at in range(count)])[:count]
        names = usual if self.bands is None else self.bands
        require(len(names) == count, f"bands has {len(names)} names, and X has {count} magnitudes.")
        require(
            is_gap_marker(x[:, :count][x[:, :count] < 0]).all(),
            "Negative values in data: X must hold apparent magnitudes. Do not scale it, or pass colours.",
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
