"""Dense rows with an 8-bit copy, which screens them for a search: see csrc/quantized.h."""

from typing import Any, Self

import numpy as np

from .._io.container import Arrays
from .._kernels import Floats
from .._kernels.scanning.panels import Panels
from .._kernels.scanning.screened import BLOCK_ROWS, MOST_FEATURES, ScreenedPanels, block_bytes
from .._model.columns.coding import NewLevels
from .._runtime.blocks import row_blocks
from .dense import DenseStore
from .head import Head, with_best_head

# With fewer rows, the ten or more panels that a search still visits are too much of the whole.
LEAST_ROWS = 2048
# Of the rows' size. The copy has 16 bytes of its own for each row, so few features exceed that.
LARGEST_SHARE = 0.35
# The centre is the mean of this many rows, less this many of each column's ends.
CENTRE_ROWS, TRIMMED = 256, 4
# A unit and its inverse stay well within float64's range.
UNITS = 1e-200, 1e200


class QuantizedStore(DenseStore):
    """It makes the copy only where that pays, so a small one gets it once it has grown."""

    name = "narrow"

    @staticmethod
    def for_search(panels: Panels) -> Panels:
        n, d = panels.shape
        share = block_bytes(d) / (BLOCK_ROWS * d * panels.dtype.itemsize)
        pays = n >= LEAST_ROWS and d <= MOST_FEATURES and share <= LARGEST_SHARE
        return with_copy(panels) if pays and not isinstance(panels, ScreenedPanels) else panels

    def _screened(self, panels: Panels) -> Panels:
        copy = self.for_search(panels)
        return (
            with_best_head(copy)
            if copy is not panels and isinstance(copy, ScreenedPanels)
            else copy
        )

    def _mended(self) -> ScreenedPanels:
        return with_best_head(with_copy(self.kernel))

    def _with_copy_widened(self, panels: Panels, added: NewLevels) -> Panels:
        """A new column is 0 in the centre and in every row, so no row's measures change."""
        if not isinstance(old := self.kernel, ScreenedPanels):
            return panels
        frame = np.c_[added.padded(old.frame[:, :-1]), old.frame[:, -1]]
        head = old.head and old.head._replace(axes=added.padded(old.head.axes))
        if partitions := old.partitions:
            every = np.arange(partitions.centroids.shape[0])
            centroids = added.padded(partitions.centroids.take(every))
            partitions = partitions._replace(centroids=Panels.of(centroids, self.dtype))
        copy = old.blocks_with(added.is_new), frame, False, head, partitions
        return ScreenedPanels(panels.data, panels.shape[0], panels.hidden, *copy)

    def state(self, name: str) -> Arrays:
        state = super().state(name)
        if isinstance(self.kernel, ScreenedPanels):
            # A mapped copy was never checked, and must not get a new checksum as it is.
            copy = self.kernel if self.kernel.blocks.flags.writeable else self._mended()
            state |= {f"{name}.narrow": copy.blocks, f"{name}.frame": copy.frame}
            state |= saved(copy.head, f"{name}.head") | saved(copy.partitions, f"{name}.partitions")
        return state

    @classmethod
    def _restore_partitions(cls, arrays: Arrays, name: str, full: DenseStore) -> Any:
        return None

    @classmethod
    def restore(cls, arrays: Arrays, name: str, shape: tuple[int, int], eps: float) -> Self:
        full = DenseStore.restore(arrays, name, shape, eps)
        panels, head = full.kernel, None
        if f"{name}.head.blocks" in arrays:
            blocks, axes, gain = (arrays[f"{name}.head.{part}"] for part in Head._fields)
            head = Head(blocks, axes, float(gain.item()))
        partitions = cls._restore_partitions(arrays, name, full)
        if f"{name}.narrow" in arrays or partitions:
            copy = arrays[f"{name}.narrow"], arrays[f"{name}.frame"], False, head, partitions
            panels = ScreenedPanels(panels.data, shape[0], panels.hidden, *copy)
        return cls(panels, eps, full.has_gaps, full.notes)


def saved(parts: Any, name: str) -> Arrays:
    """An array for each field of a named tuple."""
    fields = {} if parts is None else parts._asdict()
    return {
        f"{name}.{field}": value.data if isinstance(value, Panels) else np.atleast_1d(value)
        for field, value in fields.items()
        if value is not None
    }


def with_copy(panels: Panels, is_forced: bool = False) -> ScreenedPanels:
    result = ScreenedPanels.blank(panels, _frame(panels), is_forced)
    for blocks in row_blocks(*result.blocks.shape):
        result.quantize(blocks.start, blocks.stop)
    return result


def _frame(panels: Panels) -> Floats:
    """Any centre and unit give the same results. Typical ones give tight bounds."""
    n = panels.shape[0]
    rows = panels.take(np.linspace(0, n - 1, min(n, CENTRE_ROWS)).astype(np.int64))
    rows[~np.isfinite(rows)] = 0  # a damaged row
    trimmed = min(TRIMMED, len(rows) // 4)
    centre = np.sort(rows, axis=0)[trimmed : len(rows) - trimmed].mean(axis=0)
    reaches = np.abs(rows - centre).max(axis=1)
    unit = np.clip(np.median(reaches) or reaches.max() or 1, *UNITS)
    return np.append(centre, unit)[None]
