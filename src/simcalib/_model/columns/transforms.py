"""A root or a logarithm for each skewed column, which the model takes before all else."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..._inputs.columns import Columns, positions_of
from ..._inputs.scalars import check_choice
from ..._io.container import Arrays, require
from ..._kernels import Floats, Mask
from .moments import Moments, RobustSummary

# In the order of the kernel's kinds.
NAMES = None, "sqrt", "log"
# A transform is proposed for a column with this many entries and distinct values, and this skew,
# if it leaves at most this share of the skew.
LEAST_ENTRIES, LEAST_VALUES, LEAST_SKEW, SKEW_LEFT = 40, 5, 1.0, 0.6
MOST_EXPONENT = 300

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
    def of(cls, rows: Floats, names: Names | None = None) -> Self:
        """Those named, or else for each column the one that best takes out its skew, if any."""
        found = cls.none(rows.shape[1])
        skews = _skews(rows)
        for j in np.flatnonzero(
            np.abs(skews) > LEAST_SKEW if names is None else np.array(names, bool)
        ):
            column = rows[~np.isnan(rows[:, j]), j]
            choices = _choices(column, 1 if skews[j] >= 0 else -1)
            if names is not None and choices:
                found.kinds[j], found.origins[j], found.rates[j] = choices[
                    NAMES.index(names[j]) - 1
                ]
            elif (
                len(column) >= LEAST_ENTRIES and len(np.unique(column)) >= LEAST_VALUES and choices
            ):
                both = cls(*np.transpose(choices)).apply(np.column_stack([column, column]))
                left = np.abs(_skews(both))
                if left.min() < SKEW_LEFT * abs(skews[j]):
                    found.kinds[j], found.origins[j], found.rates[j] = choices[left.argmin()]
        return found

    def __bool__(self) -> bool:
        return bool(self.kinds.any())

    @property
    def names(self) -> Names:
        return tuple(NAMES[int(kind)] for kind in self.kinds)

    def reaching(self, rows: Floats) -> Self:
        """With each origin at the end of these rows too."""
        if not self:
            return self
        ends = np.where(self.rates > 0, np.fmin.reduce(rows), np.fmax.reduce(rows))
        return self._replace(origins=np.where(self.kinds > 0, ends, self.origins))

    def only(self, columns: Mask | bool) -> Self:
        return self._replace(kinds=self.kinds * columns)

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
                u = np.expm1(np.minimum(y + variances / 2, MOST_EXPONENT))
                slopes = 1 + u
            means[:, j] = self.origins[j] + u / self.rates[j]
            deviations[:, j] *= slopes / abs(self.rates[j])
        return means, deviations

    def log_slopes(self, rows: Floats) -> Floats:
        """For a density. The root's is infinite at the origin, so it is taken a little past it."""
        u = (rows - self.origins) * self.rates
        roots, logs = -np.log(4 * np.abs(u) + 1e-6) / 2, -np.log1p(np.maximum(u, 0))
        slopes = np.where(self.kinds == NAMES.index("sqrt"), roots, logs) + np.log(abs(self.rates))
        return np.where(self.kinds > 0, slopes, 0)

    def state(self) -> Arrays:
        return {"transforms": np.array(self)} if self else {}

    @classmethod
    def restore(cls, arrays: Arrays, d: int) -> Self:
        if (saved := arrays.get("transforms")) is None:
            return cls.none(d)
        require(saved.shape == (3, d) and np.isfinite(saved).all() and saved[2].all(), "transforms")
        require(np.isin(saved[0], range(len(NAMES))).all(), "transforms")
        return cls(*saved)


def _skews(rows: Floats) -> Floats:
    """Without the outliers."""
    low, high = RobustSummary(rows).fences()
    inliers = np.where((rows < low) | (rows > high), np.nan, rows)
    found = Moments.of(inliers)
    standard = np.nan_to_num(found.standardize(inliers))
    return np.asarray(np.einsum("ij,ij,ij->j", *[standard] * 3) / np.maximum(found.counts, 1))


def _choices(column: Floats, sign: int) -> list[tuple[float, float, float]]:
    """The kind, the origin and the rate of the root and of the logarithm; none for a constant."""
    origin = sign * np.min(sign * column, initial=np.inf)
    with np.errstate(over="ignore"):
        u = sign * (column - origin)
    if not np.finfo(float).tiny < u.max(initial=0) < np.inf:
        return []
    size = np.median(u[u > 0])
    low, middle, high = np.quantile(u / size, [0.05, 0.5, 0.95])
    # This offset makes those three quantiles of the logarithm symmetric.
    offset = (middle * middle - low * high) / max(low + high - 2 * middle, 1e-3)
    offset = max(offset, 0.01 if middle > 0 else 0.5)
    return [(1, origin, sign / size), (2, origin, sign / size / offset)]


def check_transform(transform: Any, columns: Columns | None, d: int) -> Names | None:
    """One name for each column, or None to let the data decide."""
    if isinstance(transform, str) and transform == "auto":
        return None
    names = [transform] * d if transform is None or isinstance(transform, str) else transform
    if hasattr(transform, "keys"):
        given = dict(transform)
        positions = positions_of(given, "transform", columns, d)
        by_position = dict(zip(positions, given.values(), strict=True))
        names = [by_position.get(j) for j in range(d)]
    if not hasattr(names, "__len__") or len(names) != d:
        raise ValueError(
            f"transform is {transform!r:.60}; pass 'auto', None, a dict by column, or one of None, "
            f"'sqrt' and 'log' for each of the {d} columns"
        )
    return tuple(
        None if name is None else check_choice(name, "transform", ("sqrt", "log")) for name in names
    )
