"""The rows' second moment C = P'P / n, whole or, for many features, as a sketch."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from .._io.container import Arrays, require
from .._kernels import DType, Floats
from .._kernels.lapack import add_gram, eigvalsh, mirror_lower
from .._kernels.scanning.panels import Panels
from .._kernels.scanning.store import StoreKernel
from .._runtime.blocks import row_blocks

# Above this many features, the d^3 / 20 steps of a query's Cholesky factor take over 0.1 s.
MAX_DENSE_FEATURES = 2048
SKETCH_RANK = 128
SKETCH_PASSES = 3
# An update keeps only the leading directions, so it could miss one that arrives a row at a time.
# Each time the rows grow by this factor, they are all sketched again.
RESKETCH_GROWTH = 1.25

# As a share of C's trace. Rounding could leave C + ridge indefinite below it.
LEAST_RIDGE = 1e-14

# With fewer features, a factor takes too little of a query's time for float32 to gain.
LEAST_ROUNDED_FEATURES = 96

# Gives them only if they are needed, as it may have to copy them.
AllRows = Callable[[], StoreKernel]


class DenseParts(NamedTuple):
    moment: Panels
    precision: Panels  # its inverse
    rounded: Panels | None  # that in float32, for the queries whose errors it keeps small enough
    precision_diagonal: Floats


class Parts(NamedTuple):
    """C + ridge = A + F'F, as a Conditioner takes it."""

    diagonal: Floats  # A's, which is all of A unless it is dense
    factors: Floats
    dense: DenseParts | None = None

    def for_results_in(self, dtype: DType) -> "Parts":
        if self.dense is None or dtype != np.float32 or self.diagonal.size < LEAST_ROUNDED_FEATURES:
            return self
        return self._replace(dense=self.dense._replace(rounded=self.dense.precision.in_float32()))


def blocks_of(panels: Panels, spare_width: int = 0) -> Iterator[tuple[slice, Floats]]:
    for rows in row_blocks(panels.shape[0], panels.shape[1] + spare_width):
        yield rows, panels.take(np.arange(rows.start, rows.stop))


def gram_of(rows: StoreKernel) -> Floats:
    """P'P, accumulated in float64."""
    return rows.total(_gram)


def _sketch(rows: Panels, probes: Floats) -> Floats:
    """P'P probes, and in a last column the diagonal of P'P."""
    total = np.zeros((len(probes), probes.shape[1] + 1))
    for _, block in blocks_of(rows):
        total[:, :-1] += block.T @ (block @ probes)
        total[:, -1] += np.einsum("ij,ij->j", block, block)
    return total


def _gram(rows: Panels) -> Floats:
    gram = np.zeros((rows.shape[1],) * 2)
    for _, block in blocks_of(rows):
        add_gram(block, gram)
    mirror_lower(gram)
    return gram


@dataclass(frozen=True, eq=False, repr=False)
class DenseMoment:
    gram: Floats
    n_rows: int

    @property
    def n_features(self) -> int:
        return len(self.gram)

    def split(self) -> tuple[Floats, Floats]:
        """The F and the R of C = F'F + R."""
        return np.empty((0, self.n_features)), self.gram / self.n_rows

    def state(self) -> Arrays:
        return {"gram": self.gram}

    def changed(
        self, added: Panels, removed: Panels, every: AllRows, rng: np.random.Generator
    ) -> "Moment":
        n_rows = self.n_rows + added.shape[0] - removed.shape[0]
        return DenseMoment(self.gram + gram_of(added) - gram_of(removed), n_rows)

    def without(self, rows: Floats) -> "DenseMoment":
        return DenseMoment(self.gram - rows.T @ rows, self.n_rows - len(rows))

    def mean_square_product(self, vectors: Floats) -> Floats:
        """v'Cv for each row v."""
        return np.asarray(np.sum(vectors @ self.gram * vectors, axis=1) / self.n_rows)

    def minor_variance(self) -> float:
        """The trace of C less its largest eigenvalue."""
        return float(eigvalsh(self.gram)[:-1].sum() / self.n_rows)

    def with_ridge(self, ridge: float) -> Floats:
        moment = self.gram / self.n_rows
        moment.flat[:: len(moment) + 1] += max(ridge, LEAST_RIDGE * moment.trace())
        return moment

    def parts(self, ridge: float) -> Parts:
        """With `ridge` added to the diagonal."""
        d = len(self.gram)
        moment = self.with_ridge(ridge)
        factor = scipy.linalg.cholesky(moment, check_finite=False)
        precision = np.ascontiguousarray(scipy.linalg.lapack.dpotri(factor)[0].T)
        mirror_lower(precision)
        diagonal = np.array([precision.diagonal()])
        dense = DenseParts(Panels.of(moment), Panels.of(precision), None, diagonal)
        return Parts(np.array([moment.diagonal()]), np.empty((0, d)), dense)


class SketchedMoment:
    """Nystrom's approximation F'F of C on the span of `probes`, and the diagonal that it leaves.

    C - F'F is positive semi-definite, and zero if the probes span the rows.
    """

    def __init__(self, probes: Floats, image: Floats, squares: Floats, n_rows: int) -> None:
        self.probes = probes  # d x rank, orthonormal
        self.image = image  # P'P probes
        self.squares = squares  # the diagonal of P'P
        self.n_rows = n_rows
        values, vectors = np.linalg.eigh(probes.T @ image)
        kept = values > 1e-10 * n_rows
        self.factors: Floats = (vectors[:, kept] / np.sqrt(values[kept] * n_rows)).T @ image.T
        self.rest = np.maximum(squares / n_rows - np.sum(self.factors**2, axis=0), 0)
        self.n_features = len(squares)

    def split(self) -> tuple[Floats, Floats]:
        """The F and the diagonal of the R of C = F'F + R."""
        return self.factors, self.rest

    def state(self) -> Arrays:
        return {"probes": self.probes, "image": self.image, "squares": self.squares}

    def changed(
        self, added: Panels, removed: Panels, every: AllRows, rng: np.random.Generator
    ) -> "Moment":
        n_left = self.n_rows - removed.shape[0]
        counts = self.n_rows, max(self.n_rows, n_left + added.shape[0])
        before, after = (int(math.log(n, RESKETCH_GROWTH)) for n in counts)
        if before != after or n_left * RESKETCH_GROWTH < self.n_rows:
            return sketch_of(every(), rng)
        left = self
        for _, block in blocks_of(removed):
            left = left.without(block)
        return sketch_of(added, rng, left) if added.shape[0] else left

    def without(self, rows: Floats) -> "SketchedMoment":
        image = self.image - rows.T @ (rows @ self.probes)
        squares = self.squares - np.sum(rows * rows, axis=0)
        return SketchedMoment(self.probes, image, squares, self.n_rows - len(rows))

    def mean_square_product(self, vectors: Floats) -> Floats:
        return np.asarray(np.sum((vectors @ self.factors.T) ** 2, axis=1) + vectors**2 @ self.rest)

    def minor_variance(self) -> float:
        values = np.linalg.eigvalsh(self.factors @ self.factors.T)
        return float(values[:-1].sum() + self.rest.sum())

    def parts(self, ridge: float) -> Parts:
        least = LEAST_RIDGE * self.squares.sum() / self.n_rows
        return Parts(self.rest[None] + max(ridge, least), self.factors)


Moment = DenseMoment | SketchedMoment


def moment_of(rows: StoreKernel, rng: np.random.Generator) -> Moment:
    n, d = rows.shape
    return DenseMoment(gram_of(rows), n) if d <= MAX_DENSE_FEATURES else sketch_of(rows, rng)


def sketch_of(
    rows: StoreKernel, rng: np.random.Generator, earlier: SketchedMoment | None = None
) -> SketchedMoment:
    """By subspace iteration. The F of an earlier sketch stands in for its rows."""
    n = rows.shape[0] + (earlier.n_rows if earlier else 0)
    image = rng.standard_normal((rows.shape[1], min(SKETCH_RANK, n)))
    for _ in range(SKETCH_PASSES):
        probes = np.linalg.qr(image)[0]
        sums = rows.total(_sketch, probes)
        image, squares = sums[:, :-1], sums[:, -1]
        if earlier:
            image += earlier.n_rows * earlier.factors.T @ (earlier.factors @ probes)
            squares += earlier.squares
    return SketchedMoment(probes, image, squares, n)


def restore_moment(arrays: Arrays, n: int, d: int) -> Moment:
    if "gram" in arrays:
        require(arrays["gram"].shape == (d, d) and arrays["gram"].dtype == np.float64, "gram")
        require(np.isfinite(arrays["gram"]).all(), "gram")
        return DenseMoment(arrays["gram"], n)
    probes, image, squares = (arrays[part].astype(float) for part in ("probes", "image", "squares"))
    require(probes.shape == image.shape == (d, probes.shape[1]) and squares.shape == (d,), "sketch")
    return SketchedMoment(probes, image, squares, n)
