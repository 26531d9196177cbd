"""The labels that a frame gave an index's rows. They head the columns of a labelled result."""

from typing import Any

import numpy as np

from .._io.labels import SavedLabels, decode_labels, encode_labels
from .._kernels import Ids, Mask
from .._runtime.appending import Growing
from .._runtime.extras import import_extra
from .._runtime.lazy import lazy


class RowLabels:
    """Those of the first slots, as a pandas index or as a file held them, and then any others.

    They are joined on demand, so only a labelled result needs pandas, and adding is quick.
    """

    def __init__(
        self, index: Any = None, saved: SavedLabels | None = None, later: Growing | None = None
    ) -> None:
        self._index = index
        self._saved = saved
        self._later = later  # pairs of slots and their labels

    def __reduce__(self) -> tuple[Any, ...]:
        return RowLabels, (self._index, self._saved, self._later)

    def __bool__(self) -> bool:
        return not (self._index is None and self._saved is None and self._later is None)

    def saved(self) -> SavedLabels | None:
        """Of labels that `kept` gave."""
        return self._saved or (None if self._index is None else encode_labels(self._index))

    def followed_by(self, n: int, more: Any) -> "RowLabels":
        """With the labels `more`, if there are any, for the slots from n on."""
        if more is None:
            return self
        pair = np.arange(n, n + len(more)), more
        if "_joined" in vars(self):
            return RowLabels(later=Growing(np.fromiter([self._joined, pair], object)))
        later = self._later or Growing(np.empty(0, object))
        return RowLabels(self._index, self._saved, later.followed_by(np.fromiter([pair], object)))

    def of(self, ranks: Ids, numbers: Ids) -> Any:
        """A pandas index for the rows in these ranks, which ascend. A row without a label gets its
        number, or the next one that is not in use."""
        labels, has_label = self._given(ranks)
        if has_label.all():
            return labels
        wanted, steps = numbers[~has_label], np.arange(len(ranks) + 1)
        spare = np.unique(np.r_[wanted, wanted[0] + steps, wanted[-1] + steps])
        spare = import_extra("pandas", "pandas").Index(np.r_[spare, spare[-1] + 1 + steps])
        spare = spare[~spare.isin(labels.to_flat_index())]
        steps = steps[: len(wanted)]
        chosen = spare[np.maximum.accumulate(spare.searchsorted(wanted) - steps) + steps]
        return labels.append(chosen)[np.argsort(np.argsort(~has_label, kind="stable"))]

    def kept(self, ranks: Ids, numbers: Ids) -> "RowLabels":
        """For a store of only these rows."""
        if not self or (self._later is None and self._count() <= np.sum(ranks < self._count())):
            return self
        count = np.flatnonzero(self._given(ranks)[1]).max(initial=-1) + 1
        return RowLabels(self.of(ranks[:count], numbers[:count]) if count else None)

    def _count(self) -> int:
        return len(self._index) if self._saved is None else self._saved.n_labels

    def _given(self, ranks: Ids) -> tuple[Any, Mask]:
        slots, labels = self._joined
        at = slots.searchsorted(ranks)
        has_label = at < len(slots)
        has_label[has_label] = slots[at[has_label]] == ranks[has_label]
        return labels if has_label.sum() == len(slots) else labels[at[has_label]], has_label

    @lazy
    def _joined(self) -> tuple[Ids, Any]:
        pandas = import_extra("pandas", "pandas")
        first = self._index if self._saved is None else decode_labels(self._saved)
        pairs = [] if first is None else [(np.arange(len(first)), first)]
        slots, parts = zip(*pairs, *(self._later.items if self._later else ()), strict=True)
        first, *rest = (p if isinstance(p, pandas.Index) else pandas.Index(p) for p in parts)
        return np.concatenate(slots), first.append(rest) if rest else first
