"""The labels of an index's rows."""

from typing import Any

from .._io.labels import SavedLabels, decode_labels, encode_labels
from .._runtime.extras import import_extra


class RowLabels:
    """Those of the first rows, if any were given: as a pandas index, or as a file held them.

    Each form is made from the other on demand, so only a labelled result needs pandas.
    """

    def __init__(self, index: Any = None, saved: SavedLabels | None = None) -> None:
        self._index = index
        self._saved = saved

    def saved(self) -> SavedLabels | None:
        return self._saved or (None if self._index is None else encode_labels(self._index))

    def for_rows(self, n: int) -> Any:
        """A pandas index, or None. Later rows get their numbers, skipping those in use."""
        if self._index is None and self._saved is not None:
            self._index = decode_labels(self._saved)
        if self._index is None or len(self._index) == n:
            return self._index
        numbers = import_extra("pandas", "pandas").RangeIndex(len(self._index), 2 * n)
        unused = numbers[~numbers.isin(self._index.to_flat_index())]
        return self._index.append(unused[: n - len(self._index)])

    def followed_by(self, n: int, more: Any) -> "RowLabels":
        """With the labels `more`, if there are any, after those of n rows."""
        if more is None:
            return self
        pandas = import_extra("pandas", "pandas")
        first = self.for_rows(n)
        more = more if isinstance(more, pandas.Index) else pandas.Index(more)
        return RowLabels((pandas.RangeIndex(n) if first is None else first).append(more))
