"""A mean and a covariance of rows with gaps, by EM with Student-t weights.

The rows are in the model's units, where each column has a spread of about 1.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._kernels import Floats
from .._kernels.model.filling import DEGREES_OF_FREEDOM, FARTHEST, FillKernel
from .._kernels.lapack import eigh_in_place, gram
from .._kernels.scanning.panels import Panels
from .._kernels.scanning.store import PRODUCTS
from .._runtime.blocks import fitting_blocks
from .._stores import moments
from .._stores.bits import pack
from .._stores.moments import DenseMoment, Moment, SketchedMoment, sketch_of
from .expectation import GappyRows, Gaussian, expect

# The first estimate has no weights, so it takes no entry as farther out than this.
FIRST_REACH = 6.0


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    mean: Floats
    moment: Moment  # about the mean. Its rows count by their weights

    @classmethod
    def start(cls, rows: Floats, rng: np.random.Generator) -> Self:
        """From each pair of columns' shared rows. That estimate is indefinite by its noise, so its
        eigenvalues are raised to the size of the most negative."""
        is_observed = ~np.isnan(rows)
        centred = np.nan_to_num(rows).clip(-FIRST_REACH, FIRST_REACH)
        mean = centred.sum(axis=0) / np.maximum(is_observed.sum(axis=0), 1)
        centred -= mean * is_observed
        if rows.shape[1] > moments.MAX_DENSE_FEATURES:
            return cls(mean, sketch_of(Panels.of(centred), rng))
        vectors = gram(centred) / np.maximum(gram(is_observed.astype(float)), 1)
        is_varying = vectors.diagonal() > 0
        values = eigh_in_place(vectors)
        vectors *= np.sqrt(np.maximum(values, max(0, -values[0])))[:, None] * is_varying
        return cls(mean, DenseMoment(gram(vectors), 1))

    def step(
        self,
        rows: Floats,
        ridge: float,
        rng: np.random.Generator,
        n_threads: int,
        earlier: tuple[Self, float] | None = None,
    ) -> Self:
        """The next fit. `earlier` is that of other rows, and how many they count for."""
        if isinstance(self.moment, DenseMoment):
            filled, squares, unseen = self._expect(rows, self.moment.with_ridge(ridge), n_threads)
        else:
            filled, squares, unseen = self._expect_sketched(rows, ridge, n_threads)
        n_observed = np.count_nonzero(~np.isnan(rows), axis=1)
        weights = (DEGREES_OF_FREEDOM + n_observed) / (DEGREES_OF_FREEDOM + squares)
        total = weights.sum()
        sums = weights @ filled
        if earlier is not None:
            total += earlier[1]
            sums += earlier[1] * earlier[0].mean
        mean = sums / total
        # Dividing by the weights' sum, not the count, has the same fixed point and nears it sooner.
        filled -= mean
        filled *= np.sqrt(weights / total)[:, None]
        unseen /= total
        if earlier is not None:
            share = earlier[1] / total
            factors, rest = earlier[0].moment.split()
            filled = np.vstack([filled, np.vstack([factors, earlier[0].mean - mean]) * share**0.5])
            unseen += share * rest
        if unseen.ndim == 2:
            return type(self)(mean, DenseMoment(gram(filled) + unseen, 1))
        sketch = sketch_of(Panels.of(filled), rng)
        return type(self)(
            mean, SketchedMoment(sketch.probes, sketch.image, sketch.squares + unseen, 1)
        )

    def _expect(
        self, rows: Floats, covariance: Floats, n_threads: int
    ) -> tuple[Floats, Floats, Floats]:
        """The rows filled; their squared distances; the sum of their gaps' covariances."""
        gappy = GappyRows(rows)
        found = expect(gappy, Gaussian.of(self.mean, covariance), n_threads, with_unseen=True)
        filled = (gappy.unsorted(found.filled) + self.mean).clip(-FARTHEST, FARTHEST)
        return filled, gappy.unsorted(found.squares), found.unseen

    def _expect_sketched(
        self, rows: Floats, ridge: float, n_threads: int
    ) -> tuple[Floats, Floats, Floats]:
        """The same, with only the diagonal of that sum."""
        n, d = rows.shape
        frame = np.vstack([np.outer([0, 1, -FARTHEST, FARTHEST], np.ones(d)), self.mean])
        no_gaps = pack(np.zeros((0, d), bool))
        kernel = FillKernel(self.moment.parts(ridge), 0, 0, 0, None, no_gaps, frame, PRODUCTS)
        filled, distances, unseen = rows.copy(), np.empty(n), np.zeros(d)
        for block in fitting_blocks(n, kernel.work_per_query):
            distances[block], more = kernel.expect(filled[block], n_threads)
            unseen += more
        return filled, distances**2, unseen
