from __future__ import annotations

from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.utils.validation import check_is_fitted, validate_data

from .._completion.bounds import read_sides
from .._completion.completer import Completer
from .._completion.settings import check_settings
from .._inputs.categories import Categories
from .._inputs.columns import name_columns
from .._inputs.frames import Frame, is_pandas, new_frame
from .._inputs.scalars import check_flag
from .._inputs.table import Table
from .._kernels import Array
from .._model.columns.moments import Moments
from .._runtime.diagnostics import UndefinedWarning, warn_caller
from ._base import GappyEstimator, validate


class CompletionImputer(OneToOneFeatureMixin, TransformerMixin, GappyEstimator):
    """Fills gaps as `simcalib.complete` does, and then those of unseen rows.

    `transform` fills each row alone, so its result does not depend on the batch. A polynomial
    method fills the rows of `fit_transform` together, and later ones from a frozen dictionary.

    Parameters
    ----------
    method, kernel, degree, width, max_iter, random_state, progress, categorical, rank
        As for `simcalib.complete`. With text among the categories, the result is an array of
        objects; under `set_output`, each column has its own type.
    detection_limit : optional
        As for `simcalib.complete`. Later rows may not lie below it either, so ``"min"`` suits only
        `fit_transform`.
    transforms : "auto", None, or a dict by column
        As `transform` of `simcalib.complete`.
    missing_values : number, str or None
        What marks a gap, besides NaN.
    add_indicator : bool
        Append a column of 0 and 1 for each column that had gaps in `fit`.
    keep_empty_features : bool
        Fill with 0 a column that had no observed entry in `fit`, instead of dropping it.
    min_value, max_value : float, array_like of shape (d,), or dict by column
        Limits for the fills. Without a finite `min_value`, a column of 20 or more entries, none of
        them negative, gets no negative fill.
    sample_posterior : bool
        Draw the fills from their distribution, for multiple imputation: use one `random_state`
        for each imputation. Equal rows of one batch get independent draws. It needs ``"auto"``,
        ``"gaussian"`` or ``"local"``.

    Attributes
    ----------
    method_ : str
        The method that ran.
    transforms_ : tuple
        That of each column: None, "sqrt" or "log".
    rank_ : int, "rows", "full" or None
    n_iter_ : int
        The steps that fitting took; 1 if there was nothing to fill.
    indicator_ : sklearn.impute.MissingIndicator or None
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> X = [[1, 2], [2, 4], [3, 6], [4, 8], [5, -1], [6, 12]]
    >>> imputer = CompletionImputer(missing_values=-1, add_indicator=True)
    >>> imputer.fit_transform(X)[4].round()
    array([ 5., 10.,  1.])
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        missing_values: Any = np.nan,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        min_value: Any = -np.inf,
        max_value: Any = np.inf,
        sample_posterior: bool = False,
        categorical: Any = None,
        transforms: Any = "auto",
        rank: int | str | None = None,
        detection_limit: Any = None,
        kernel: str | None = None,
        degree: int | None = None,
        width: float | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
        progress: bool | None = None,
    ) -> None:
        self.method = method
        self.missing_values = missing_values
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.min_value = min_value
        self.max_value = max_value
        self.sample_posterior = sample_posterior
        self.categorical = categorical
        self.transforms = transforms
        self.rank = rank
        self.detection_limit = detection_limit
        self.kernel = kernel
        self.degree = degree
        self.width = width
        self.max_iter = max_iter
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn from `X` what fills rows."""
        self._fit(_collected(X))
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> Any:
        """Fit, and return `X` completed."""
        X = _collected(X)
        return self._filled(X, self._fit(X), is_fitted_table=True)

    def transform(self, X: ArrayLike) -> Any:
        """Fill the gaps of any rows. The observed entries are unchanged."""
        check_is_fitted(self)
        X = _collected(X)
        return self._filled(X, self._read(X, reset=False), is_fitted_table=False)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that are kept, and then those of the indicators."""
        names = super().get_feature_names_out(input_features)
        more = self.indicator_.get_feature_names_out(names) if self.indicator_ else names[:0]
        return np.concatenate([names[self._is_kept], more])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fit(self, X: ArrayLike) -> Table:
        self._draws = check_flag(self.sample_posterior, "sample_posterior")
        how = self.method, self.kernel, self.degree, self.width, self.max_iter, self.random_state
        spread_for = "sample_posterior" if self._draws else None
        cause = None if self.detection_limit is None else "detection_limit"
        settings = check_settings(*how, self.progress, spread_for, self.rank, cause)
        keeps_empty = check_flag(self.keep_empty_features, "keep_empty_features")
        if np.ndim(self.missing_values):
            raise ValueError(f"missing_values is {self.missing_values!r:.40}; pass one value")
        self._categories = Categories.of(X, self.categorical, self.missing_values)
        table = self._read(X, reset=True)
        bounds = read_sides(self.min_value, self.max_value, ("min_value", "max_value"), table)
        bounds = bounds._replace(has_lows=bounds.lows > -np.inf)
        moments = Moments.of(table)
        counts = moments.counts
        self._is_empty, self._is_kept = counts == 0, (counts > 0) | keeps_empty
        if not self._is_kept.all():
            names = name_columns(np.flatnonzero(self._is_empty), table.columns)
            warn_caller(
                f"X has no observed entry in {names}, which the result leaves out; pass "
                "keep_empty_features=True for zeros instead",
                UndefinedWarning,
            )
        self.indicator_ = None
        if check_flag(self.add_indicator, "add_indicator"):
            indicator = MissingIndicator(error_on_new=False).set_output(transform="default")
            self.indicator_ = indicator.fit(table.values)
        self._completer = Completer(
            table,
            moments,
            self._categories,
            bounds,
            settings,
            self.transforms,
            self.detection_limit,
        )
        info = self._completer.info
        self.transforms_, self.rank_ = info.transforms, info.rank
        self.method_, self.n_iter_ = info.method, max(1, info.iterations)
        return table

    def _read(self, X: ArrayLike, reset: bool) -> Table:
        frame = Frame.of(X)
        if frame and self._categories.fields and not reset:  # or a moved one would be blamed
            validate_data(self, X, reset=False, skip_check_array=True)
        values = validate(self, self._categories.encode(X), reset=reset)
        if isinstance(self.missing_values, Real) and not np.isnan(float(self.missing_values)):
            is_marked = values == self.missing_values
            is_marked[:, list(self._categories.fields)] = False  # these hold codes
            values = np.where(is_marked, np.nan, values)
        is_named = frame and len(frame.columns) == values.shape[1]
        return Table("X", values, False, columns=frame.columns if frame and is_named else None)

    def _filled(self, X: Any, table: Table, is_fitted_table: bool) -> Any:
        completer = self._completer
        filled = completer.draw(table) if self._draws else completer.fill(table, is_fitted_table)
        filled[:, self._is_empty] = np.nan_to_num(filled[:, self._is_empty])
        flags = np.empty((len(filled), 0), filled.dtype)
        if self.indicator_:
            flags = self.indicator_.transform(table.values).astype(filled.dtype)
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        output = output or get_config()["transform_output"]
        if not (self._categories.fields and output in ("pandas", "polars")):
            return self._joined(self._categories.decode(X, filled), flags)
        positions = np.cumsum(self._is_kept) - 1
        decoded = self._categories.decode_columns(X, filled)
        typed = {positions[j]: own for j, own in decoded.items() if self._is_kept[j]}
        names, rows = self.get_feature_names_out().tolist(), X.index if is_pandas(X) else None
        return new_frame(output, self._joined(filled, flags), names, rows, typed)

    def _joined(self, filled: Array, flags: Array) -> Array:
        if self._is_kept.all() and not self.indicator_:
            return filled
        return np.hstack([filled[:, self._is_kept], flags])


def _collected(X: Any) -> Any:
    """It is read several times, and a lazy frame may give its rows in another order each time."""
    return frame.native if (frame := Frame.of(X)) else X
