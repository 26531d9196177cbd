"""A covariance C = P'P / n of rows P: dense or, for many columns, as factors and a diagonal."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..._inputs.scalars import check_choice, check_real
from ..._io.container import require
from ..._kernels import DType, Floats, Ids
from ..._kernels.lapack import add_gram, eigvalsh, matmul, mirror_lower
from ..._kernels.model.kept import KeptFactors
from ..._kernels.scanning.panels import Panels
from ..._kernels.scanning.store import StoreKernel
from ..._runtime.blocks import blocks_of
from ..._runtime.lazy import Caching, lazy
from ..columns.coding import NewLevels
from .expectation import Inverted

# Above this many features, the d^3 / 20 steps of a query's Cholesky factor take over 0.1 s.
MAX_DENSE_FEATURES = 2048
SKETCH_RANK = 128
# Of subspace iteration, from a random start.
SUBSPACE_PASSES = 3
# An update keeps only the leading directions, so it could miss one that arrives a row at a time.
# Each time the rows grow by this factor, they are all sketched again.
RESKETCH_GROWTH = 1.25
# As a share of C's trace. Rounding could leave C + ridge indefinite below it.
LEAST_RIDGE = 1e-14
# With fewer features, a factor takes too little of a query's time for float32 to gain.
LEAST_ROUNDED_FEATURES = 96

# Gives them only if they are needed, as it may have to copy them.
AllRows = Callable[[], StoreKernel]


class Weighting(NamedTuple):
    """Multiplies each row by the root of its weight under a Student-t of mean 0."""

    whitener: Floats  # (d, d): the lower triangular W for which the scatter's inverse is W'W
    degrees_of_freedom: float
    size: float = 1.0  # a factor for all the weights

    def __call__(self, rows: Floats) -> Floats:
        whitened = matmul(rows, self.whitener, transpose_b=True)
        squares = np.einsum("ij,ij->i", whitened, whitened)
        weights = student_weights(squares, rows.shape[1], self.degrees_of_freedom)
        return np.multiply(rows, np.sqrt(self.size * weights)[:, None], out=whitened)


def student_weights(squares: Floats, counts: Ids | int, degrees_of_freedom: float) -> Floats:
    """Each row's weight under a Student-t, from its squared Mahalanobis distance over that count
    of observed entries. With infinite degrees of freedom, all are 1."""
    return np.asarray((1 + counts / degrees_of_freedom) / (1 + squares / degrees_of_freedom))


class DenseParts(NamedTuple):
    matrix: Panels
    precision: Panels  # its inverse
    rounded: Panels | None  # that in float32, for the queries whose errors it keeps small enough
    precision_diagonal: Floats
    features: Ids  # that these are of
    kept: KeptFactors


class Parts(NamedTuple):
    """C + ridge = A + F'F, as a Conditioner takes it."""

    diagonal: Floats  # A's, which is all of A outside its dense block
    factors: Floats
    dense: DenseParts | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Covariance(Caching, ABC):
    """The ridge, one or one for each column, is added to the diagonal for conditioning."""

    ridge: Floats | float = field(default=0.0, kw_only=True)
    # Likewise, a column of less variance is taken to be independent of the others. Conditioning
    # costs the cube of those that are not.
    least_variance: float = field(default=0.0, kw_only=True)
    weighting: Weighting | None = field(default=None, kw_only=True)  # of the rows that it is of

    @abstractmethod
    def split(self) -> tuple[Floats, Floats]:
        """The F and the R of C = F'F + R. R is a matrix, or its diagonal."""

    @abstractmethod
    def parts(self, dtype: DType) -> Parts:
        """For results of that type."""

    def without(self, rows: Floats) -> Self:
        """That of all its rows but these (m, d)."""
        raise NotImplementedError

    def changed(
        self, added: Panels, removed: Panels, every: AllRows, rng: np.random.Generator
    ) -> Self:
        """That of its rows after these were added and removed."""
        raise NotImplementedError

    def with_levels(self, added: NewLevels) -> "Covariance":
        """With independent columns of variance 1 for new levels, and without its ridge."""
        factors, rest = self.split()
        if rest.ndim == 1:
            return Loadings(added.padded(factors), added.padded(rest, 1))
        return DenseCovariance(added.padded(added.padded(rest).T) + np.diag(added.is_new))

    @abstractmethod
    def residual_variance(self) -> float:
        """The trace of C less its largest eigenvalue."""

    @abstractmethod
    def state(self) -> dict[str, Any]: ...

    def variances(self) -> Floats:
        """The diagonal (d,) of C."""
        factors, rest = self.split()
        own = rest.diagonal() if rest.ndim == 2 else rest
        return np.asarray(np.einsum("ij,ij->j", factors, factors) + own)

    def with_ridge(self, ridge: Floats | float) -> Self:
        return self if np.array_equal(ridge, self.ridge) else replace(self, ridge=ridge)

    def independent_below(self, variance: float) -> Self:
        return self if variance == self.least_variance else replace(self, least_variance=variance)

    def coupled(self) -> Ids:
        """The columns of its dense block."""
        return np.arange(0)


@dataclass(frozen=True, eq=False, repr=False)
class DenseCovariance(Covariance):
    gram: Floats
    n_rows: float = 1

    def split(self) -> tuple[Floats, Floats]:
        matrix = self.gram if self.n_rows == 1 else self.gram / self.n_rows
        return np.empty((0, len(matrix))), matrix

    def coupled(self) -> Ids:
        if not self.least_variance:
            return np.arange(len(self.gram))
        variances = self.gram.diagonal().clip(0) / self.n_rows
        return np.flatnonzero(variances >= min(self.least_variance, variances.max()))

    def _with_diagonal(self) -> Floats:
        matrix = self.gram / self.n_rows
        if self.least_variance:
            faint = np.setdiff1d(np.arange(len(matrix)), self.coupled(), assume_unique=True)
            variances = matrix[faint, faint]
            matrix[faint] = matrix[:, faint] = 0
            matrix[faint, faint] = variances
        if np.any(self.ridge):
            matrix.flat[:: len(matrix) + 1] += np.maximum(self.ridge, LEAST_RIDGE * matrix.trace())
        return matrix

    @lazy
    def inverted(self) -> Inverted:
        return Inverted.of(self._with_diagonal())

    @lazy
    def _parts(self) -> Parts:
        whole, features = self._with_diagonal(), self.coupled()
        matrix = whole if len(features) == len(whole) else whole[np.ix_(features, features)]
        precision = Inverted.of(matrix).precision
        diagonal = np.array([precision.diagonal()])
        matrices = Panels.of(matrix), Panels.of(precision)
        dense = DenseParts(*matrices, None, diagonal, features, KeptFactors(len(features)))
        return Parts(np.array([whole.diagonal()]), np.empty((0, len(whole))), dense)

    @lazy
    def _rounded_parts(self) -> Parts:
        dense = self._parts.dense
        assert dense is not None
        return self._parts._replace(dense=dense._replace(rounded=dense.precision.in_float32()))

    def parts(self, dtype: DType) -> Parts:
        rounds = dtype == np.float32 and len(self.gram) >= LEAST_ROUNDED_FEATURES
        return self._rounded_parts if rounds else self._parts

    def without(self, rows: Floats) -> Self:
        rows = self.weighting(rows) if self.weighting else rows
        return replace(self, gram=self.gram - rows.T @ rows, n_rows=self.n_rows - len(rows))

    def changed(
        self, added: Panels, removed: Panels, every: AllRows, rng: np.random.Generator
    ) -> Self:
        n_rows = self.n_rows + added.shape[0] - removed.shape[0]
        change = gram_of(added, self.weighting) - gram_of(removed, self.weighting)
        return replace(self, gram=self.gram + change, n_rows=n_rows)

    def residual_variance(self) -> float:
        return float(eigvalsh(self.gram)[:-1].sum() / self.n_rows)

    def state(self) -> dict[str, Any]:
        state = {"covariance": "dense", "gram": self.gram}
        if self.weighting:
            state |= {"whitener": self.weighting.whitener, "weighting": self.weighting[1:]}
        return state


@dataclass(frozen=True, eq=False, repr=False)
class Factored(Covariance):
    """F'F and a diagonal."""

    def diagonal(self) -> Floats:
        least = LEAST_RIDGE * self.variances().sum()
        return np.asarray(self.split()[1] + np.maximum(self.ridge, least))

    def parts(self, dtype: DType) -> Parts:
        return Parts(self.diagonal()[None], self.split()[0])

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

    def state(self) -> dict[str, Any]:
        return {"covariance": "loadings", "loadings": self.factors, "noise": self.noise}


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
        for _ in range(SUBSPACE_PASSES):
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

    def state(self) -> dict[str, Any]:
        parts = {"probes": self.probes, "image": self.image, "squares": self.squares}
        return {"covariance": "sketch", **parts}


def is_too_wide_for_dense(d: int) -> bool:
    return d > MAX_DENSE_FEATURES


def second_moment(
    rows: StoreKernel, rng: np.random.Generator | int, weighting: Weighting | None = None
) -> Covariance:
    """The covariance of the rows about 0. Only a dense one takes a `weighting`."""
    n, d = rows.shape
    if is_too_wide_for_dense(d):
        return FactorCovariance.of(rows, np.random.default_rng(rng))
    return DenseCovariance(gram_of(rows, weighting), n, weighting=weighting)


def gram_of(rows: StoreKernel, weighting: Weighting | None = None) -> Floats:
    """P'P (d, d), accumulated in float64."""
    return rows.total(_gram, weighting)


def _gram(rows: Panels, weighting: Weighting | None) -> Floats:
    total = np.zeros((rows.shape[1],) * 2)
    for _, block in blocks_of(rows):
        add_gram(weighting(block) if weighting else block, total)
    mirror_lower(total)
    return total


def _sketch(rows: Panels, probes: Floats) -> Floats:
    """P'P probes, and in a last column the diagonal of P'P."""
    total = np.zeros((len(probes), probes.shape[1] + 1))
    for _, block in blocks_of(rows):
        total[:, :-1] += block.T @ (block @ probes)
        total[:, -1] += np.einsum("ij,ij->j", block, block)
    return total


def restore_covariance(arrays: dict[str, Any], n: int, d: int) -> Covariance:
    """The one of n rows and d columns whose `state` that is."""
    kind = check_choice(arrays["covariance"], "covariance", ("dense", "loadings", "sketch"))
    if kind == "dense":
        require(arrays["gram"].shape == (d, d) and arrays["gram"].dtype == np.float64, "gram")
        require(np.isfinite(arrays["gram"]).all(), "gram")
        if (whitener := arrays.get("whitener")) is None:
            return DenseCovariance(arrays["gram"], n)
        require(whitener.shape == (d, d) and np.isfinite(whitener).all(), "whitener")
        degrees, size = (check_real(own, "weighting", 0, np.inf) for own in arrays["weighting"])
        return DenseCovariance(arrays["gram"], n, weighting=Weighting(whitener, degrees, size))
    if kind == "loadings":
        factors, noise = (arrays[part].astype(float, copy=False) for part in ("loadings", "noise"))
        require(factors.shape[1:] == noise.shape == (d,) and np.isfinite(factors).all(), "loadings")
        require(np.all((noise > 0) & (noise < np.inf)), "noise")
        return Loadings(factors, noise)
    probes, image, squares = (arrays[part].astype(float) for part in ("probes", "image", "squares"))
    require(probes.shape == image.shape == (d, probes.shape[1]) and squares.shape == (d,), "sketch")
    return FactorCovariance(probes, image, squares, n)
