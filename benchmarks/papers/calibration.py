"""The measurements of the calibration paper: one cell of one of its tables a call."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.sparse
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize

import simcalib

from ..baselines import fills
from ..baselines.dykstra import PAPER_TOL, cmc, dmc
from ..datasets import load, load_rcv1
from ..measures import recall, seconds
from .scales import Size

DATA = ["mnist", "cifar10_grey", "protein", "rcv1", "sift", "word2vec"]
# Random numbers in the shape of the ImageNet features. Most published eigenvalues are like theirs.
CONTROL = "uniform"
FILLS = {
    "zero": fills.zero_fill,
    "mean": fills.mean_fill,
    "kNN": fills.knn_fill,
    "LR": fills.least_squares_fill,
    "ridge": fills.ridge_fill,
    "RF": fills.forest_fill,
    "GROUSE": fills.grouse_fill,
    "KFMC": fills.kfmc_fill,
}
# The baselines work in float32, which is ample for their tolerance and nearly twice as fast.
REPAIRS: dict[str, Callable[..., np.ndarray]] = {
    "DMC": lambda raw, *limit: dmc(raw.astype(np.float32), *limit),
    "CMC": lambda raw, *limit: cmc(raw.astype(np.float32), *limit),
    "nearest_correlation": lambda raw: simcalib.nearest_correlation(raw, tol=1e-2, progress=False),
}
PAPER_SOLVERS = {"SMC": "bisection", "QASMC": "quasi-newton", "CQASMC": "taylor"}
SOLVERS = {**PAPER_SOLVERS, "cg": "cg"}
# Of each CG run: the order of S in Table 1, by which it would end in exact arithmetic.
TAYLOR_STEPS = 1000
ESTIMATORS = ["projection", "gaussian", "local"]


def shuffled(data: str, rng: np.random.Generator) -> np.ndarray | scipy.sparse.csr_array:
    if data == CONTROL:
        return rng.random((5000, 1000))
    rows = load_rcv1() if data == "rcv1" else load(data)
    return rows[rng.permutation(rows.shape[0])]


def dense(rows: np.ndarray | scipy.sparse.csr_array) -> np.ndarray:
    return rows.toarray() if scipy.sparse.issparse(rows) else rows


class Problem:
    """The first n shuffled rows are the candidates and the next m the queries, which wrap round if
    the rows run out. Words that none of them has are left out of rcv1; that changes no cosine."""

    def __init__(self, data: str, missing: float, size: Size, seed: int) -> None:
        rng = np.random.default_rng(seed)
        rows = shuffled(data, rng)
        self.n = min(size.n, rows.shape[0])
        rows = rows[np.arange(self.n + size.m) % rows.shape[0]]
        self.rows = rows[:, np.unique(rows.indices)] if data == "rcv1" else rows
        self.candidates = self.rows[: self.n]
        complete = dense(self.rows[self.n :])
        self.mask_numbers = np.arange(size.m) % (size.masks or size.m)
        gaps = rng.random(complete.shape) < missing
        self.queries = np.where(gaps[self.mask_numbers], np.nan, complete)

    @cached_property
    def raw(self) -> np.ndarray:
        return self.bordered(simcalib.masked_cosine(self.queries, self.candidates))

    def bordered(self, similarities: np.ndarray) -> np.ndarray:
        """Algorithm 3's matrix, whose query-query block is the masked cosine."""
        blocks = [
            [cosine_similarity(self.candidates), similarities.T],
            [similarities, simcalib.masked_cosine(self.queries)],
        ]
        return np.block(blocks)

    def index(self, method: str, tol: float = PAPER_TOL) -> simcalib.Index:
        if method in SOLVERS:
            max_iter = TAYLOR_STEPS if method == "CQASMC" else None
            return simcalib.Index(self.candidates, "projection", SOLVERS[method], tol, max_iter)
        is_learned = method in ("gaussian", "local")
        return simcalib.Index(dense(self.candidates) if is_learned else self.candidates, method)

    def estimate(self, method: str, tol: float) -> np.ndarray:
        if method in FILLS:
            candidates = dense(self.candidates)
            filled = FILLS[method](candidates, self.queries)
            return cosine_similarity(np.vstack([candidates, filled]))
        if method in REPAIRS:
            return REPAIRS[method](self.raw)
        if method in SOLVERS:
            return self.bordered(self.index(method, tol).similarity(self.queries))
        return self.raw if method == "masked" else self.index(method).matrix(self.queries)

    def squared_error(self, errors: np.ndarray) -> float:
        """The mean square of the four blocks, each weighted as if m were n. Two queries that share
        a mask, as in the paper none do, are left out."""
        squares = errors**2
        n = self.n
        is_counted = self.mask_numbers[:, None] != self.mask_numbers
        own, cross, mutual = squares[:n, :n], squares[n:, :n], squares[n:, n:][is_counted]
        return float(own.mean() + 2 * cross.mean() + mutual.mean()) / 4


def error_and_recall(
    method: str, data: str, missing: float, size: Size, tol: float, seed: int
) -> tuple[float, float]:
    problem = Problem(data, missing, size, seed)
    estimate = problem.estimate(method, tol)
    truth = cosine_similarity(problem.rows)
    n = problem.n
    error = problem.squared_error(estimate - truth) / problem.squared_error(problem.raw - truth)
    return error, recall(estimate[n:, :n], truth[n:, :n])


def seconds_and_candidates(method: str, data: str, size: Size, seed: int) -> tuple[float, int]:
    """With half missing. An index fits and makes the masked cosines; a repair is given them."""
    problem = Problem(data, 0.5, size, seed)
    if method in REPAIRS:
        arguments = (problem.raw, 1) if size.first_step else (problem.raw,)
        return seconds(lambda: REPAIRS[method](*arguments)), problem.n
    return seconds(lambda: problem.index(method).similarity(problem.queries)), problem.n


def spectrum(data: str, n: int, seed: int) -> tuple[float, float, int, int]:
    """The largest and least eigenvalues of S, its rank and its order."""
    rows = normalize(shuffled(data, np.random.default_rng(seed))[:n])
    n, d = rows.shape
    values = scipy.linalg.eigvalsh(dense(rows @ rows.T if n <= d else rows.T @ rows))
    rank = int(np.sum(values > 1e-12 * values[-1]))
    return values[-1], values[0] if rank == n else 0, rank, n
