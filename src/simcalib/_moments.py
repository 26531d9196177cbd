"""The candidates' second moment C = P'P / n, whole or, for many features, as a sketch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg

from ._kernels.lapack import add_gram, mirror_lower
from ._kernels.panels import Panels
from ._rows import Rows, dense
from ._table import Floats, row_blocks

# Above this many features, the d^3 / 20 steps of a query's Cholesky factor take over 0.1 s.
MAX_DENSE_FEATURES = 2048
SKETCH_RANK = 128
SKETCH_PASSES = 3

# C + ridge as GaussianModel takes it: diagonal, moment, precision, factors.
Parts = tuple[Floats, Panels | None, Panels | None, Floats]


def blocks_of(rows: Panels) -> Iterator[Floats]:
    return (rows.take(np.arange(block.start, block.stop)) for block in row_blocks(*rows.shape))


def sum_over(rows: Rows, function: Callable[..., Floats], *arguments: Any) -> Floats:
    """function(rows, *arguments), for a function that is a sum over the rows."""
    stored = dense(rows)
    return (
        function(stored, *arguments)
        if isinstance(stored, Panels)
        else stored.sum(function, *arguments)
    )


def gram_of(rows: Rows) -> Floats:
    """P'P, accumulated in float64."""
    return sum_over(rows, _gram)


def _sketch(rows: Panels, probes: Floats) -> Floats:
    """P'P probes, and in a last column the diagonal of P'P."""
    total = np.zeros((len(probes), probes.shape[1] + 1))
    for block in blocks_of(rows):
        total[:, :-1] += block.T @ (block @ probes)
        total[:, -1] += np.einsum("ij,ij->j", block, block)
    return total


def _gram(rows: Panels) -> Floats:
    gram = np.zeros((rows.shape[1],) * 2)
    for block in blocks_of(rows):
        add_gram(block, gram)
    mirror_lower(gram)
    return gram


@dataclass(frozen=True)
class DenseMoment:
    gram: Floats
    n_rows: int

    def plus(self, rows: Rows) -> "DenseMoment":
        return DenseMoment(self.gram + gram_of(rows), self.n_rows + rows.shape[0])

    def without(self, rows: Floats) -> "DenseMoment":
        return DenseMoment(self.gram - rows.T @ rows, self.n_rows - len(rows))

    def mean_square_product(self, vectors: Floats) -> Floats:
        """v'Cv for each row v."""
        return np.asarray(np.sum(vectors @ self.gram * vectors, axis=1) / self.n_rows)

    def parts(self, ridge: float) -> Parts:
        d = len(self.gram)
        moment = self.gram / self.n_rows
        moment.flat[:: d + 1] += ridge / d
        factor = scipy.linalg.cholesky(moment, check_finite=False)
        precision = np.ascontiguousarray(scipy.linalg.lapack.dpotri(factor)[0].T)
        mirror_lower(precision)
        return (
            np.array([moment.diagonal()]),
            Panels.of(moment),
            Panels.of(precision),
            np.empty((0, d)),
        )


@dataclass(frozen=True)
class SketchedMoment:
    """Nystrom's approximation F'F of C on the span of `probes`, and the diagonal that it leaves.

    C - F'F is positive semi-definite, and zero if the probes span the candidates.
    """

    probes: Floats  # d x rank, orthonormal
    image: Floats  # P'P probes
    squares: Floats  # the diagonal of P'P
    n_rows: int

    def plus(self, rows: Rows) -> "SketchedMoment":
        more = sum_over(rows, _sketch, self.probes)
        image, squares = self.image + more[:, :-1], self.squares + more[:, -1]
        return SketchedMoment(self.probes, image, squares, self.n_rows + rows.shape[0])

    def without(self, rows: Floats) -> "SketchedMoment":
        image, squares = rows.T @ (rows @ self.probes), np.sum(rows * rows, axis=0)
        return SketchedMoment(
            self.probes, self.image - image, self.squares - squares, self.n_rows - len(rows)
        )

    @cached_property
    def _factors_and_rest(self) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(self.probes.T @ self.image)
        kept = values > 1e-10 * self.n_rows
        factors = (vectors[:, kept] / np.sqrt(values[kept] * self.n_rows)).T @ self.image.T
        rest = self.squares / self.n_rows - np.sum(factors * factors, axis=0)
        return np.ascontiguousarray(factors), np.maximum(rest, 0)

    def mean_square_product(self, vectors: Floats) -> Floats:
        factors, rest = self._factors_and_rest
        return np.asarray(np.sum((vectors @ factors.T) ** 2, axis=1) + vectors**2 @ rest)

    def parts(self, ridge: float) -> Parts:
        factors, rest = self._factors_and_rest
        return rest[None] + ridge / len(rest), None, None, factors


Moment = DenseMoment | SketchedMoment


def moment_of(rows: Rows, rng: np.random.Generator) -> Moment:
    n, d = rows.shape
    if d <= MAX_DENSE_FEATURES:
        return DenseMoment(gram_of(rows), n)
    # Subspace iteration turns the probes towards the leading eigenvectors.
    image = rng.standard_normal((d, min(SKETCH_RANK, n)))
    for _ in range(SKETCH_PASSES):
        probes = np.linalg.qr(image)[0]
        moment = SketchedMoment(probes, np.zeros_like(probes), np.zeros(d), 0).plus(rows)
        image = moment.image
    return moment
