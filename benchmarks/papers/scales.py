"""How large the experiments are, and which cells run smaller than in the papers."""

from typing import NamedTuple


class Size(NamedTuple):
    n: int  # candidates
    m: int  # queries
    masks: int | None = None  # that the queries share, for a method that is fitted to each mask
    first_step: bool = False  # of DMC or CMC, which then stop


class Scale(NamedTuple):
    n: int  # the candidates of Table 1, and the queries of every table
    n_runs: int
    shrinks_slow_cells: bool
    most_rows: int | None  # of a table to classify
    n_splits: int
    n_seeds: int  # of the synthetic tables
    stride: int  # through the points of a curve


SCALES = {
    "quick": Scale(40, 1, True, 60, 1, 1, 4),
    "standard": Scale(1000, 1, True, None, 3, 5, 1),
    "full": Scale(1000, 5, False, None, 5, 5, 1),
}

# With 1,000 rows of 1,024 features, S has an inverse that CG does not reach.
NEARLY_SINGULAR = "CQASMC", "cifar10_grey"


def size_for_errors(method: str, data: str, scale: Scale) -> Size:
    n = scale.n
    if not scale.shrinks_slow_cells:
        return Size(n, n)
    if method in ("DMC", "CMC"):
        return Size(n // 2, n // 2)
    if method in ("LR", "ridge", "RF"):
        return Size(n // 4, n // 4, 4) if data == "rcv1" else Size(n, n, max(2, n // 100))
    if data == "rcv1" and method == "KFMC":
        return Size(n // 4, n // 4)
    if (method, data) == NEARLY_SINGULAR:
        return Size(n, max(10, n // 50))
    if method == "CQASMC" or (data == "rcv1" and method in ("kNN", "gaussian", "local")):
        return Size(n, max(10, n // 5))
    return Size(n, n)


def size_for_tolerances(scale: Scale) -> Size:
    return Size(scale.n, max(10, scale.n // 50) if scale.shrinks_slow_cells else scale.n)


def size_for_times(method: str, data: str, n: int, scale: Scale) -> Size:
    if scale.shrinks_slow_cells and method in ("DMC", "CMC"):
        return Size(n, scale.n, first_step=(data, n) != ("mnist", scale.n))
    if scale.shrinks_slow_cells and (method, data) == NEARLY_SINGULAR and n == scale.n:
        return Size(n, max(10, scale.n // 50))
    if scale.shrinks_slow_cells and method in ("CQASMC", "cg") and n > scale.n:
        return Size(n, max(10, scale.n // 10))
    return Size(n, scale.n)
