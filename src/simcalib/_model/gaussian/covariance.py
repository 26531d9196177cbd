"""A covariance C = P'P / n of rows P: dense or, for many columns, as factors and a diagonal."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import scipy.linalg

from ..._io.container import Arrays, require
from ..._kernels import DType, Floats, Ids
from ..._kernels.lapack import add_gram, eigvalsh, gram, mirror_lower
from ..._kernels.scanning.panels import Panels
from ..._kernels.scanning.store import StoreKernel
from ..._runtime.blocks import blocks_of
from ..._runtime.lazy import Caching, lazy
from .expectation import Expectation, GappyRows, Inverted, expect_by_factors, expect_dense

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
    matrix: Panels
    precision: Panels  # its inverse
    rounded: Panels | None  # that in float32, for the queries whose errors it keeps small enough
    precision_diagonal: Floats
    features: Ids  # that these are of


class Parts(NamedTuple):
    """C + ridge = A + F'F, as a Conditioner takes it."""

    diagonal: Floats  # A's, which is all of A outside its dense block
    factors: Floats
    dense: DenseParts | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Covariance(Caching, ABC):
    """The ridge is added to the diagonal for conditioning, and is no part of what is learned."""

    ridge: float = field(default=0.0, kw_only=True)
    # Likewise, a column of less variance is taken to be independent of the others. Conditioning
    # costs the cube of those that are not.
    least_variance: float = field(default=0.0, kw_only=True)

    @abstractmethod
    def split(self) -> tuple[Floats, Floats]:
        """The F and the R of C = F'F + R. R is a matrix, or its diagonal."""

    @abstractmethod
    def parts(self, dtype: DType) -> Parts:
        """For results of that type."""

    @abstractmethod
    def expect(
        self, rows: GappyRows, mean: Floats, n_threads: int, with_covariance: bool = True
    ) -> Expectation:
        """EM's expectation step."""

    def maximize(self, factors: Floats, rest: Floats, rng: np.random.Generator) -> Self:
        """EM's maximisation step: the one of this kind for F'F + R."""
        raise NotImplementedError

    def without(self, rows: Floats) -> Self:
        raise NotImplementedError

    def changed(
        self, added: Panels, removed: Panels, every: AllRows, rng: np.random.Generator
    ) -> Self:
        raise NotImplementedError

    @abstractmethod
    def quadratic_form(self, vectors: Floats) -> Floats:
        """v'Cv for each row v."""

    @abstractmethod
    def residual_variance(self) -> float:
        """The trace of C less its largest eigenvalue."""

    @abstractmethod
    def state(self) -> Arrays: ...

    def with_ridge(self, ridge: float) -> Self:
        return self if ridge == self.ridge else replace(self, ridge=ridge)

    def independent_below(self, variance: float) -> Self:
        return self if variance == self.least_variance else replace(self, least_variance=variance)

    def coupled(self) -> Ids:
        """The columns of its dense block."""
        return np.arange(0)

    def squared_distance(self, other: "Covariance") -> float:
        """In the Frobenius norm, from one of the same kind."""
        (f, r), (g, s) = self.split(), other.split()
        if r.ndim == 2:
            return float(np.sum((r - s) ** 2))
        low_rank = np.sum((f @ f.T) ** 2) + np.sum((g @ g.T) ** 2) - 2 * np.sum((f @ g.T) ** 2)
        diagonal = np.sum(f * f, axis=0) - np.sum(g * g, axis=0)
        return max(0.0, float(low_rank + (r - s) @ (r - s + 2 * diagonal)))


@dataclass(frozen=True, eq=False, repr=False)
class DenseCovariance(Covariance):
    gram: Floats
    n_rows: int = 1

    def split(self) -> tuple[Floats, Floats]:
        matrix = self.gram if self.n_rows == 1 else self.gram / self.n_rows
        return np.empty((0, len(matrix))), matrix

    def coupled(self) -> Ids:
        variances = self.gram.diagonal().clip(0) / self.n_rows
        return np.flatnonzero(variances >= min(self.least_variance, variances.max()))

    def _with_diagonal(self) -> Floats:
        matrix = self.gram / self.n_rows
        faint = np.setdiff1d(np.arange(len(matrix)), self.coupled(), assume_unique=True)
        variances = matrix[faint, faint]
        matrix[faint] = matrix[:, faint] = 0
        matrix[faint, faint] = variances
        matrix.flat[:: len(matrix) + 1] += self.ridge and max(
            self.ridge, LEAST_RIDGE * matrix.trace()
        )
        return matrix

    @lazy
    def inverted(self) -> Inverted:
        return Inverted.of(self._with_diagonal())

    @lazy
    def _parts(self) -> Parts:
        whole, features = self._with_diagonal(), self.coupled()
        matrix = whole if len(features) == len(whole) else whole[np.ix_(features, features)]
        factor = scipy.linalg.cholesky(matrix, check_finite=False)
        precision = np.ascontiguousarray(scipy.linalg.lapack.dpotri(factor)[0].T)
        mirror_lower(precision)
        diagonal = np.array([precision.diagonal()])
        dense = DenseParts(Panels.of(matrix), Panels.of(precision), None, diagonal, features)
        return Parts(np.array([whole.diagonal()]), np.empty((0, len(whole))), dense)

    @lazy
    def _rounded_parts(self) -> Parts:
        dense = self._parts.dense
        assert dense is not None
        return self._parts._replace(dense=dense._replace(rounded=dense.precision.in_float32()))

    def parts(self, dtype: DType) -> Parts:
        rounds = dtype == np.float32 and len(self.gram) >= LEAST_ROUNDED_FEATURES
        return self._rounded_parts if rounds else self._parts

    def expect(
        self, rows: GappyRows, mean: Floats, n_threads: int, with_covariance: bool = True
    ) -> Expectation:
        return expect_dense(rows, mean, self.inverted, n_threads, with_covariance)

    def maximize(self, factors: Floats, rest: Floats, rng: np.random.Generator) -> Self:
        return replace(self, gram=gram(factors) + rest, n_rows=1)

    def without(self, rows: Floats) -> Self:
        return replace(self, gram=self.gram - rows.T @ rows, n_rows=self.n_rows - len(rows))

    def changed(
        self, added: Panels, removed: Panels, every: AllRows, rng: np.random.Generator
    ) -> Self:
        n_rows = self.n_rows + added.shape[0] - removed.shape[0]
        return replace(self, gram=self.gram + gram_of(added) - gram_of(removed), n_rows=n_rows)

    def quadratic_form(self, vectors: Floats) -> Floats:
        return np.asarray(np.sum(vectors @ self.gram * vectors, axis=1) / self.n_rows)

    def residual_variance(self) -> float:
        return float(eigvalsh(self.gram)[:-1].sum() / self.n_rows)

    def state(self) -> Arrays:
        return {"gram": self.gram}


@dataclass(frozen=True, eq=False, repr=False)
class Factored(Covariance):
    """F'F and a diagonal."""

    def diagonal(self) -> Floats:
        factors, rest = self.split()
        trace = np.einsum("ij,ij->", factors, factors) + rest.sum()
        return np.asarray(rest + max(self.ridge, LEAST_RIDGE * trace))

    def parts(self, dtype: DType) -> Parts:
        return Parts(self.diagonal()[None], self.split()[0])

    def expect(
        self, rows: GappyRows, mean: Floats, n_threads: int, with_covariance: bool = True
    ) -> Expectation:
        return expect_by_factors(rows, mean, self.split()[0], self.diagonal())

    def quadratic_form(self, vectors: Floats) -> Floats:
        factors, rest = self.split()
        return np.asarray(np.sum((vectors @ factors.T) ** 2, axis=1) + vectors**2 @ rest)

    def residual_variance(self) -> float:
        factors, rest = self.split()
        return float(np.linalg.eigvalsh(factors @ factors.T)[:-1].sum() + rest.sum())


@dataclass(frozen=True, eq=False, repr=False)
class Loadings(Factored):
    """Those of a wide table's model."""

    factors: Floats
    noise: Floats

    def split(self) -> tuple[Floats, Floats]:
        return self.factors, self.noise

    def state(self) -> Arrays:
        return {"loadings": self.factors, "noise": self.noise}


@dataclass(frozen=True, eq=False, repr=False)
class FactorCovariance(Factored):
    """Nystrom's approximation F'F of C on the span of `probes`, and the diagonal that it leaves.

    C - F'F is positive semi-definite, and zero if the probes span the rows.
    """

    probes: Floats  # d x rank, orthonormal
    image: Floats  # P'P probes
    squares: Floats  # the diagonal of P'P
    n_rows: int = 1

    @classmethod
    def of(cls, rows: StoreKernel, rng: np.random.Generator, earlier: Self | None = None) -> Self:
        """By subspace iteration. The F of an earlier one stands in for its rows."""
        n = rows.shape[0] + (earlier.n_rows if earlier else 0)
        image = rng.standard_normal((rows.shape[1], min(SKETCH_RANK, n)))
        for _ in range(SKETCH_PASSES):
            probes = np.linalg.qr(image)[0]
            sums = rows.total(_sketch, probes)
            image, squares = sums[:, :-1], sums[:, -1]
            if earlier:
                factors = earlier.split()[0]
                image += earlier.n_rows * factors.T @ (factors @ probes)
                squares += earlier.squares
        return cls(probes, image, squares, n)

    @lazy
    def _split(self) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(self.probes.T @ self.image)
        kept = values > 1e-10 * self.n_rows
        factors = (vectors[:, kept] / np.sqrt(values[kept] * self.n_rows)).T @ self.image.T
        return factors, np.maximum(self.squares / self.n_rows - np.sum(factors**2, axis=0), 0)

    def split(self) -> tuple[Floats, Floats]:
        return self._split

    def maximize(self, factors: Floats, rest: Floats, rng: np.random.Generator) -> Self:
        found = self.of(Panels.of(factors), rng)
        return replace(found, squares=found.squares + rest, n_rows=1, ridge=self.ridge)

    def without(self, rows: Floats) -> Self:
        image = self.image - rows.T @ (rows @ self.probes)
        squares = self.squares - np.sum(rows * rows, axis=0)
        return replace(self, image=image, squares=squares, n_rows=self.n_rows - len(rows))

    def changed(
        self, added: Panels, removed: Panels, every: AllRows, rng: np.random.Generator
    ) -> Self:
        n_left = self.n_rows - removed.shape[0]
        counts = self.n_rows, max(self.n_rows, n_left + added.shape[0])
        before, after = (int(math.log(n, RESKETCH_GROWTH)) for n in counts)
        if before != after or n_left * RESKETCH_GROWTH < self.n_rows:
            return self.of(every(), rng).with_ridge(self.ridge)
        left = self
        for _, block in blocks_of(removed):
            left = left.without(block)
        return self.of(added, rng, left).with_ridge(self.ridge) if added.shape[0] else left

    def state(self) -> Arrays:
        return {"probes": self.probes, "image": self.image, "squares": self.squares}


def is_too_wide_for_dense(d: int) -> bool:
    return d > MAX_DENSE_FEATURES


def second_moment(rows: StoreKernel, rng: np.random.Generator) -> Covariance:
    """The covariance about 0."""
    n, d = rows.shape
    if is_too_wide_for_dense(d):
        return FactorCovariance.of(rows, rng)
    return DenseCovariance(gram_of(rows), n)


def gram_of(rows: StoreKernel) -> Floats:
    """P'P, accumulated in float64."""
    return rows.total(_gram)


def _gram(rows: Panels) -> Floats:
    total = np.zeros((rows.shape[1],) * 2)
    for _, block in blocks_of(rows):
        add_gram(block, total)
    mirror_lower(total)
    return total


def _sketch(rows: Panels, probes: Floats) -> Floats:
    """P'P probes, and in a last column the diagonal of P'P."""
    total = np.zeros((len(probes), probes.shape[1] + 1))
    for _, block in blocks_of(rows):
        total[:, :-1] += block.T @ (block @ probes)
        total[:, -1] += np.einsum("ij,ij->j", block, block)
    return total


def restore_covariance(arrays: Arrays, n: int, d: int) -> Covariance:
    if "gram" in arrays:
        require(arrays["gram"].shape == (d, d) and arrays["gram"].dtype == np.float64, "gram")
        require(np.isfinite(arrays["gram"]).all(), "gram")
        return DenseCovariance(arrays["gram"], n)
    if "loadings" in arrays:
        factors, noise = (arrays[part].astype(float, copy=False) for part in ("loadings", "noise"))
        require(factors.shape[1:] == noise.shape == (d,) and np.isfinite(factors).all(), "loadings")
        require(np.all((noise > 0) & (noise < np.inf)), "noise")
        return Loadings(factors, noise)
    probes, image, squares = (arrays[part].astype(float) for part in ("probes", "image", "squares"))
    require(probes.shape == image.shape == (d, probes.shape[1]) and squares.shape == (d,), "sketch")
    return FactorCovariance(probes, image, squares, n)
