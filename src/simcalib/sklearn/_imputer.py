from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .._completion.bounds import read_sides
from .._completion.completer import Completer
from .._completion.draws import Drawer
from .._completion.fitting import Problem
from .._completion.settings import check_settings
from .._inputs.column import Column
from .._inputs.columns import ABSENT
from .._inputs.conversion import in_column, is_blank, parses
from .._inputs.fields import EMPTY, IGNORED, NUMBER
from .._inputs.frames import new_table
from .._inputs.limits import given_limits
from .._inputs.results import filled_columns, filled_table
from .._inputs.scalars import check_flag
from .._inputs.schema import Schema
from .._inputs.source import Source
from .._inputs.table import Table, read_codes
from .._kernels import Array
from .._model.columns.moments import Moments
from ._base import GappyEstimator, validate


class CompletionImputer(OneToOneFeatureMixin, TransformerMixin, GappyEstimator):
    """Fills gaps as `simcalib.complete` does, and then those of unseen rows.

    `transform` fills each row alone, so its result does not depend on the batch. A polynomial
    method fills the rows of `fit_transform` together, and later ones from a frozen dictionary.

    Parameters
    ----------
    method, kernel, degree, width, max_iter, progress, categorical, ignore, rank
        As for `simcalib.complete`. With text among the categories, the result is an array of
        objects; under `set_output`, each column has its own type.
    detection_limit, upper_limit : optional
        As for `simcalib.complete`, but not for each cell. The entries of later rows may not lie
        beyond them either, so ``"min"`` and ``"max"`` suit only `fit_transform`.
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
        Draw each gap from a donor, as `simcalib.multiple_imputation` does. The training rows are
        kept as the donors. A polynomial `method` is refused. Any other makes no difference, and nor
        do `rank` and, without a limit, `transforms`.
    random_state : int, numpy.random.Generator or None
        Without one, each call draws anew. With one, a row's entries fix its draws, except that
        equal rows of a batch get independent ones. Plain fills are the same in every run anyway.

    Attributes
    ----------
    method_ : str
        The method that ran, or ``"donors"``.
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
        ignore: Any = None,
        transforms: Any = "auto",
        rank: int | str | None = None,
        detection_limit: Any = None,
        upper_limit: Any = None,
        kernel: str | None = None,
        degree: int | None = None,
        width: float | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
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
        self.ignore = ignore
        self.transforms = transforms
        self.rank = rank
        self.detection_limit = detection_limit
        self.upper_limit = upper_limit
        self.kernel = kernel
        self.degree = degree
        self.width = width
        self.max_iter = max_iter
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn from `X` what fills rows."""
        self._fit(X)
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> Any:
        """Fit, and return `X` completed."""
        return self._filled(self._fit(X), is_fitted_table=True)

    def transform(self, X: ArrayLike) -> Any:
        """Fill the gaps of any rows. The observed entries are unchanged."""
        check_is_fitted(self)
        if (row := self._filled_record(X)) is not None:
            return row
        table = self._read(X, reset=False)
        self._completer.check_later(table)
        return self._filled(table, is_fitted_table=False)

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
        draws = check_flag(self.sample_posterior, "sample_posterior")
        seed = 0 if self.random_state is None and not draws else self.random_state
        how = self.method, self.kernel, self.degree, self.width, self.max_iter, seed
        spread_for = "sample_posterior" if draws else None
        cause = next(iter(given := given_limits(self.detection_limit, self.upper_limit)), None)
        settings = check_settings(*how, self.progress, spread_for, self.rank, cause)
        keeps_empty = check_flag(self.keep_empty_features, "keep_empty_features")
        if np.ndim(self.missing_values):
            raise ValueError(f"missing_values is {self.missing_values!r:.40}; pass one value")
        table = self._read(X, reset=True)
        if table.n_columns == 0:
            raise ValueError("every column of X is ignored; leave at least one to fill")
        bounds = read_sides(self.min_value, self.max_value, ("min_value", "max_value"), table)
        bounds = bounds._replace(has_lows=bounds.lows > -np.inf)
        moments = Moments.of(table)
        problem = Problem.of(table, moments, bounds, given, self.transforms)
        problem.refuse_by_cell(("min_value", "max_value"))
        self._is_empty = moments.counts == 0
        self._is_kept = np.array(table.spread(~self._is_empty | keeps_empty, True), bool)
        if not keeps_empty:
            remedy = "pass keep_empty_features=True for zeros instead"
            problem.warn_of_empty(f"the result leaves out; {remedy}")
        self.indicator_ = None
        if check_flag(self.add_indicator, "add_indicator"):
            indicator = MissingIndicator(error_on_new=False).set_output(transform="default")
            self.indicator_ = indicator.fit(_gaps(table))
        self._completer: Completer | Drawer
        if draws:
            self._completer = Drawer.fit(problem, settings, self.random_state is not None)
        else:
            self._completer = problem.fit(settings)
        info = self._completer.info
        self.transforms_, self.rank_ = info.transforms, info.rank
        self.method_, self.n_iter_ = info.method, max(1, info.iterations)
        return table

    def _source(self, X: Any, reset: bool) -> Source:
        """A plain array gets scikit-learn's checks, and any other table those of its columns. A
        dict has no order, so it goes by name."""
        is_dict = isinstance(X[0] if isinstance(X, list | tuple) and X else X, Mapping)
        is_dict &= not scipy.sparse.issparse(X)  # the DOK format is a dict too
        has_levels = self.categorical is not None if reset else not self._schema.is_numeric
        has_marker = isinstance(self.missing_values, str)
        may_hold_text = has_levels or has_marker or self.ignore is not None
        source = Source.of(X, "X") if is_dict or may_hold_text else Source.of_frame(X, "X")
        if source is None:
            return Source.of(validate(self, X, reset=reset), "X")
        if is_dict and not reset:
            labels = self._schema.all_labels
            source.order(labels, len(labels), "the fitted table", True)  # refuses an unknown name
            given = dict(zip(source.labels or (), source.parts(), strict=True))
            return Source.of({k: given.get(k, [None] * source.shape[0]) for k in labels}, "X")
        stand_in = check_array(np.empty(source.shape[source.is_vector :], bool), estimator=self)
        named = source.native if source.labels and not is_dict else stand_in
        validate_data(self, named, reset=reset, skip_check_array=True)
        if is_dict and all(isinstance(label, str) for label in source.labels or ()):
            self.feature_names_in_ = np.array(source.labels, object)
        return source

    def _read(self, X: Any, reset: bool) -> Table:
        source, marker = self._source(X, reset), self.missing_values
        is_clean = is_blank(marker) and source.is_real
        marked = source if is_clean else source.changed(_marked(c, marker) for c in source.columns)
        if reset:
            self._schema = Schema.of(marked, "imputer", self.categorical, self.ignore)
        for j, field in enumerate(() if is_clean else self._schema.fields):
            column = marked.columns[j]
            if field.kind == IGNORED:
                marked.columns[j] = source.columns[j]
            elif field.kind in (NUMBER, EMPTY) and _has_written_numbers(column):
                numbers = column.numbers(in_column("X", j, source.labels), parses_text=True)
                marked.columns[j] = _marked(Column.of(column.label, numbers), marker)
        return read_codes(marked, self._schema)

    def _filled_record(self, X: Any) -> Array | None:
        """As `_filled`, far sooner, for a frame of one row with text if the result is just its
        entries. None for any other."""
        if not hasattr(X, "columns") or all(own.kind == NUMBER for own in self._schema.fields):
            return None
        if isinstance(self._completer, Drawer) or self.indicator_ or self._is_empty.any():
            return None
        if not (is_blank(self.missing_values) and (filler := self._completer.filler)):
            return None
        plan = self._schema.plan
        if self._output() != "default" or (record := plan.record_of(X)) is None:
            return None
        if tuple(record) != tuple(getattr(self, "feature_names_in_", ())):
            return None
        items = (plan.filled(record, filler, 1) or {}).values()
        has_text = any(isinstance(item, str) for item in items)
        is_whole = not any(map(is_blank, items))
        return np.fromiter(items, object)[None] if has_text and is_whole else None

    def _output(self) -> Any:
        """As `set_output` chose it."""
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        return output or get_config()["transform_output"]

    def _filled(self, table: Table, is_fitted_table: bool) -> Any:
        filled = self._completer.fill(table, is_fitted_table)
        filled[:, self._is_empty] = np.nan_to_num(filled[:, self._is_empty])
        flags = np.empty((len(filled), 0), filled.dtype)
        if self.indicator_:
            flags = self.indicator_.transform(_gaps(table)).astype(filled.dtype)
        output = self._output()
        is_whole, source = self._is_kept.all() and not self.indicator_, table.source
        if output not in ("pandas", "polars") or source.dtypes == {table.float_dtype}:
            values = filled_table(table, filled, None)
            return values if is_whole else np.hstack([values[:, self._is_kept], flags])
        if is_whole and output == source.library:
            return filled_table(table, filled, output)
        columns = list(compress(filled_columns(table, filled), self._is_kept))
        columns += [Column.of(None, own) for own in flags.T]
        return new_table(output, columns, self.get_feature_names_out().tolist(), table.row_labels)


def _gaps(table: Table) -> Array:
    """NaN for each gap of the user's table, but for those of an ignored column; and otherwise 0."""
    if table.is_numeric and table.order is None:
        return np.asarray(table.values)
    gaps = [table.source.columns[at].gaps & (j != ABSENT) for j, at in table.layout()]
    return np.where(np.column_stack(gaps), np.nan, 0)


def _marked(column: Column, marker: Any) -> Column:
    """With a gap wherever it has the marker."""
    if is_blank(marker):
        return column
    items = column.items if column.items.dtype.kind in "iuf" else column.objects()
    return replace(column, gaps=column.gaps | (items == marker))


def _has_written_numbers(column: Column) -> bool:
    """As in scikit-learn, those are read as numbers."""
    return column.items.dtype == object and any(map(parses, column.items))
