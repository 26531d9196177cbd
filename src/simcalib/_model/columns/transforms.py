"""A root or a logarithm for each skewed column, which the model takes before all else."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..._inputs.scalars import check_choice
from ..._inputs.table import Table
from ..._io.container import Arrays, require
from ..._kernels import Floats, Mask
from .moments import ENOUGH, Moments, RobustSummary

# In the order of the kernel's kinds.
NAMES = None, "sqrt", "log"
# A column is skewed from this third standard moment on, if it has enough entries.
LEAST_SKEW = 1.0

Names = tuple[str | None, ...]


class Transforms(NamedTuple):
    """With u = (entry - origin) rate: the root of u, or log(1 + u). The origin is the end of the
    column's short tail, so that neither its unit nor its zero matters."""

    kinds: Floats
    origins: Floats
    rates: Floats

    @classmethod
    def none(cls, d: int) -> Self:
        return cls(np.zeros(d), np.zeros(d), np.ones(d))

    @classmethod
    def of(cls, rows: Floats, names: Names | None) -> Self:
        """The named ones, for the columns of `rows` (n, d). A constant column gets none."""
        found = cls.none(rows.shape[1])
        for j, name in enumerate(names or ()):
            if name and (own := _fitted(rows[~np.isnan(rows[:, j]), j], name)):
                found.kinds[j], found.origins[j], found.rates[j] = NAMES.index(name), *own
        return found

    def __bool__(self) -> bool:
        return bool(self.kinds.any())

    @property
    def names(self) -> Names:
        return tuple(NAMES[int(kind)] for kind in self.kinds)

    def apply(self, rows: Floats) -> Floats:
        """As the kernel does."""
        if len(some := np.flatnonzero(self.kinds)) == 0:
            return rows
        rows = rows.copy()
        with np.errstate(over="ignore"):
            u = (rows[:, some] / 2 - self.origins[some] / 2) * (2 * self.rates[some])
        roots, logs = np.sign(u) * np.sqrt(np.abs(u)), np.minimum(u, np.log1p(np.abs(u)))
        rows[:, some] = np.where(self.kinds[some] == NAMES.index("sqrt"), roots, logs)
        return rows

    def undo(self, means: Floats, deviations: Floats) -> tuple[Floats, Floats]:
        """From those of Gaussians, to those of the entries in the table's units."""
        means, deviations = means.copy(), deviations.copy()
        for j in np.flatnonzero(self.kinds):
            y, variances = means[:, j], deviations[:, j] ** 2
            if self.kinds[j] == NAMES.index("sqrt"):
                u, slopes = y * np.abs(y) + variances, np.sqrt(4 * y * y + 2 * variances)
            else:
                u = np.expm1(np.minimum(y + variances / 2, np.finfo(float).maxexp / 4))
                slopes = 1 + u
            means[:, j] = self.origins[j] + u / self.rates[j]
            deviations[:, j] *= slopes / abs(self.rates[j])
        return means, deviations

    def state(self) -> Arrays:
        return {"transforms": np.array(self)} if self else {}

    @classmethod
    def restore(cls, arrays: Arrays, d: int) -> Self:
        if (saved := arrays.get("transforms")) is None:
            return cls.none(d)
        require(saved.shape == (3, d) and np.isfinite(saved).all() and saved[2].all(), "transforms")
        require(np.isin(saved[0], range(len(NAMES))).all(), "transforms")
        return cls(*saved)


def are_skewed(rows: Floats) -> Mask:
    """Whether each column of `rows` (n, d) has a long tail that a root would shorten."""
    is_long = np.count_nonzero(rows == rows, axis=0) >= ENOUGH
    is_skewed = np.abs(_skews(rows)) > LEAST_SKEW
    return np.asarray(is_skewed & is_long & ~RobustSummary(rows).is_discrete)


def _skews(rows: Floats) -> Floats:
    """Each column's third standard moment, without its outliers."""
    low, high = RobustSummary(rows).fences()
    inliers = np.where((rows < low) | (rows > high), np.nan, rows)
    found = Moments.of(inliers)
    standard = np.nan_to_num(found.standardize(inliers))
    return np.asarray(np.einsum("ij,ij,ij->j", *[standard] * 3) / np.maximum(found.counts, 1))


def _fitted(column: Floats, name: str) -> tuple[float, float] | None:
    """The origin and the rate of that transform for a column's entries; None for a constant."""
    sign = 1 if len(column) == 0 or _skews(column[:, None])[0] >= 0 else -1
    origin = sign * np.min(sign * column, initial=np.inf)
    with np.errstate(over="ignore"):
        u = sign * (column - origin)
    if not np.finfo(float).tiny < u.max(initial=0) < np.inf:
        return None
    size = np.median(u[u > 0])
    low, middle, high = np.quantile(u / size, [0.05, 0.5, 0.95])
    # This offset makes those three quantiles of the logarithm symmetric.
    offset = (middle * middle - low * high) / max(low + high - 2 * middle, 1e-3)
    offset = max(offset, 0.01 if middle > 0 else 0.5)
    return origin, sign / size / (offset if name == "log" else 1)


def check_transform(transform: Any, table: Table) -> Names | None:
    """One name for each column, or None for "auto"."""
    is_auto = isinstance(transform, str) and transform == "auto"
    return None if is_auto else checked_names(table.by_column(transform, "transform"))


def checked_names(names: list[Any]) -> Names:
    return tuple(
        None if name is None else check_choice(name, "transform", ("sqrt", "log")) for name in names
    )
