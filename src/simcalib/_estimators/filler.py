"""A learned model at work on scaled rows, outside a pipeline: their fills, and the uncertainty."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._kernels import Floats, Ids, Mask
from .._kernels.model.conditioner import Conditioner
from .._kernels.scanning.panels import Panels
from .._metrics.base import Metric
from .._runtime.blocks import fitting_blocks

# With the query, they fill two panels of columns.
N_NEIGHBORS = 31

# The ids of each row's nearest rows, and the panels that hold those; None if none count.
Neighbors = tuple[Ids, Panels] | None


class Guess(NamedTuple):
    """One row, as the metric encodes it once it is filled."""

    vector: Floats
    length: float  # its embedding is the vector times this
    gaps: Ids
    covariance: Floats  # of its errors at the gaps


@dataclass(frozen=True, eq=False, repr=False)
class Filler(ABC):
    kernel: Conditioner
    n_threads: int

    @abstractmethod
    def neighbors(self, rows: Floats) -> Neighbors: ...

    @abstractmethod
    def run(self, rows: Floats, neighbors: Neighbors, **outputs: Floats) -> tuple[Floats, Floats]:
        """Fill the rows in place. Returns for each entry what one of the kernel's units is in the
        rows', and for each row the length of its embedding."""

    @abstractmethod
    def unknown(self, gaps: Mask) -> Mask:
        """The entries of which the model knows nothing. It fills them with 0."""

    def fill(self, rows: Floats, neighbors: Neighbors = None) -> Floats:
        """Fill the rows in place, and return each entry's standard deviation under the model."""
        deviations = np.zeros(rows.shape)
        all_gappy = np.flatnonzero(np.isnan(rows).any(axis=1))
        for some in fitting_blocks(len(all_gappy), self.kernel.work_per_query):
            gappy = all_gappy[some]
            block = rows[gappy]
            variances = np.zeros(block.shape)
            near = some_of(neighbors, gappy) or self.neighbors(block)
            units, _ = self.run(block, near, variances=variances)
            rows[gappy] = block
            deviations[gappy] = np.sqrt(variances) * units
        return deviations

    def fill_only(self, rows: Floats) -> None:
        """The same without the deviations, which is faster."""
        for some in fitting_blocks(len(rows), self.kernel.work_per_query):
            self.run(rows[some], self.neighbors(rows[some]))

    def guess(self, row: Floats, neighbors: Neighbors, metric: Metric) -> Guess:
        gaps = np.flatnonzero(np.isnan(row))
        block = row[None].copy()
        lower = np.zeros((len(gaps),) * 2)
        units, lengths = np.ones(block.shape), np.ones(1)
        if len(gaps):
            units, lengths = self.run(block, neighbors, covariance=lower)
        units = units[0, gaps] * metric.kernel.normalize(block)
        covariance = (lower + np.tril(lower, -1).T) * units * units[:, None]
        return Guess(block[0], float(lengths[0]), gaps, covariance)


def some_of(neighbors: Neighbors, rows: Ids | slice) -> Neighbors:
    return neighbors and (neighbors[0][rows], neighbors[1])
