"""Time, peak memory and error of every public call, on synthetic data."""

import contextlib
import io
import pickle
import tempfile
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from asv_runner.benchmarks.mark import SkipNotImplemented
from scipy.sparse import csr_array

import simcalib

from .baselines.search import MaskedCosine, best, unit_rows
from .datasets import hide, split
from .measures import K, correlations_of, peak_bytes, recall, recall_of_ids, relative_error
from .tables import METHODS, hide_of_each_row, manifolds, rse

ESTIMATORS = ["projection", "gaussian", "local"]
METRICS = ["cosine", "correlation", "inner_product", "euclidean"]
GAPPY_CALLS = ["neighbors", "distance", "fill", "vectors"]
WRITES = ["add", "update", "upsert", "remove", "refit"]
SOLVERS = ["newton", "quasi-newton", "bisection", "cg", "taylor"]


class Case(NamedTuple):
    call: Callable[[], Any]
    error_of: Callable[[Any], float] | None  # its result


class Rows:
    """n candidates and 200 queries with half missing, from 20 clusters in 64 dimensions."""

    def __init__(self, n: int = 4000) -> None:
        rng = np.random.default_rng(0)
        rows = rng.normal(rng.random((20, 64))[rng.integers(20, size=n + 200)], 0.1)
        rows += 0.1 * rng.normal(size=(len(rows), 8)) @ rng.normal(size=(8, 64))
        self.candidates, self.queries, complete = split(rows, n, 0.5)
        self.units, self.complete = unit_rows(self.candidates), unit_rows(complete)
        self.truth = self.complete @ self.units.T
        self.raw = MaskedCosine(self.candidates).similarity(self.queries)

    def error(self, similarities: np.ndarray) -> float:
        return relative_error(similarities, self.raw, self.truth)

    def error_of_index(self, index: simcalib.Index) -> float:
        return self.error(index.similarity(self.queries))

    def error_of_vectors(self, vectors: Any) -> float:
        return self.error(vectors @ self.units.T)

    def missed(self, ids: Any) -> float:
        """1 - recall@10."""
        found = np.zeros_like(self.truth)
        np.put_along_axis(found, np.asarray(ids), 1, axis=1)
        return 1 - recall(found, self.truth)


def fit(estimator: str) -> Case:
    rows = Rows()
    return Case(partial(simcalib.Index, rows.candidates, estimator), rows.error_of_index)


def search(estimator: str, solver: str = "auto", store: Callable = np.asarray) -> Case:
    rows = Rows()
    index = simcalib.Index(store(rows.candidates), estimator, solver)
    return Case(lambda: index.search(rows.queries, K)[1], rows.missed)


def on_gappy_rows(call: str, metric: str = "cosine") -> Case:
    """The candidates lose a fifth of their entries too."""
    rows = Rows()
    gappy = hide(rows.candidates, 0.2, np.random.default_rng(1))
    true_ids = simcalib.knn(rows.candidates, metric=metric)[1]
    index = simcalib.Index(gappy, metric=metric)

    def missed(found: tuple[np.ndarray, np.ndarray]) -> float:
        return 1 - recall_of_ids(found[1], true_ids)

    def uncovered(found: tuple[np.ndarray, np.ndarray]) -> float:
        """How far the intervals are from covering 90%."""
        return abs(np.mean(np.abs(found[0] - rows.truth[:20]) <= 1.645 * found[1]) - 0.9)

    return {
        "knn": Case(partial(simcalib.knn, gappy, metric=metric), missed),
        "neighbors": Case(index.neighbors, missed),
        "distance": Case(
            partial(index.distance, rows.queries), lambda found: rows.error(1 - found)
        ),
        "fill": Case(partial(index.fill, gappy), lambda found: rse(found, gappy, rows.candidates)),
        "vectors": Case(index.vectors, lambda found: rows.error(rows.complete @ found.T)),
        "return_std": Case(
            partial(index.similarity, rows.queries[:20], return_std=True), uncovered
        ),
    }[call]


def similarity() -> Case:
    rows = Rows()
    return Case(
        partial(simcalib.Index(rows.candidates, "projection").similarity, rows.queries), rows.error
    )


def embed() -> Case:
    rows = Rows()
    return Case(
        partial(simcalib.Index(rows.candidates, "projection").embed, rows.queries),
        rows.error_of_vectors,
    )


def embedder() -> Case:
    rows = Rows()
    index = simcalib.Index(rows.candidates, "projection", sample=500)
    return Case(lambda: index.embedder().embed(rows.queries), rows.error_of_vectors)


def refine() -> Case:
    rows = Rows()
    index = simcalib.Index(rows.candidates, "local")
    neighbors = index.vectors(index.search(rows.queries, 64)[1])
    return Case(partial(index.embedder().refine, rows.queries, neighbors), rows.error_of_vectors)


def matrix(joint: bool) -> Case:
    rows = Rows(1000)
    call = partial(simcalib.Index(rows.candidates, "projection").matrix, rows.queries, joint)
    return Case(call, lambda whole: rows.error(whole[1000:, :1000]))


def diagnose(of_kernel: bool) -> Case:
    """The error is that of `moved`, as a share of it."""
    rows = Rows(500)
    index = simcalib.Index(rows.candidates, "projection")
    moved = np.linalg.norm(index.similarity(rows.queries) - rows.raw, axis=1)
    if of_kernel:
        call = partial(simcalib.Calibrator(rows.units @ rows.units.T).diagnose, rows.raw)
    else:
        call = partial(index.diagnose, rows.queries)
    return Case(call, lambda info: float(np.abs(info.moved / moved - 1).max()))


def write(name: str) -> Case:
    """Each call leaves an index of exactly the candidates."""
    rows = Rows()
    right, wrong = rows.candidates, -rows.candidates[3000:]
    start, arguments = {
        "add": (right[:3000], (right[3000:],)),
        "update": (np.r_[right[:3000], wrong], (range(3000, 4000), right[3000:])),
        "upsert": (np.r_[right[:3000], wrong[:500]], (range(3000, 4000), right[3000:])),
        "remove": (np.r_[right, wrong], (range(4000, 5000),)),
        "refit": (right, ()),
    }[name]
    pickled = pickle.dumps(
        simcalib.Index(start, "projection", ids=range(len(start)) if name == "upsert" else None)
    )

    def call() -> simcalib.Index:
        index = pickle.loads(pickled)  # so that every call writes to the same index
        getattr(index, name)(*arguments)
        return index

    return Case(call, rows.error_of_index)


def lookup(name: str) -> Case:
    rows = Rows()
    gappy = hide(rows.candidates, 0.2, np.random.default_rng(1))
    index, query = simcalib.Index(gappy, metric="euclidean"), rows.queries[0]
    distances, ids = index.search(query, K)

    def unexplained(parts: dict[str, np.ndarray]) -> float:
        return abs(parts["contribution"].sum() / np.sum(distances**2) - 1)

    def misjudged(found: dict[str, np.ndarray]) -> float:
        """By how much the first share is off what measuring its column does remove."""
        column, measured = found["column"][0], query.copy()
        measured[column] = index.fill(query)[column]
        before, after = (
            np.sum(index.fill(row, return_std=True)[1] ** 2) for row in (query, measured)
        )
        return abs(found["share"][0] - (1 - after / before))

    return {
        "rows": Case(
            partial(index.rows, filled=True), lambda got: rse(got, gappy, rows.candidates)
        ),
        "explain": Case(partial(index.explain, query, ids), unexplained),
        "information": Case(partial(index.information, query), misjudged),
    }[name]


def filtered() -> Case:
    rows = Rows()
    index = simcalib.Index(np.r_[rows.candidates, rows.candidates], "gaussian")
    return Case(
        lambda: index.search(rows.queries, K, allow=index.prepare_filter(range(4000)))[1],
        rows.missed,
    )


def reaching(are_pairs: bool) -> Case:
    """The error is that of the number of results, as a share of it."""
    rows = Rows()
    index = simcalib.Index(rows.candidates, "gaussian")
    truth = np.triu(rows.units @ rows.units.T, 1) if are_pairs else rows.truth
    least = np.quantile(truth, 0.99)
    call = partial(index.pairs, least) if are_pairs else partial(index.within, rows.queries, least)
    return Case(call, lambda found: abs(len(found[1]) / np.sum(truth >= least) - 1))


def save_or_load(mmap: bool | None) -> Case:
    """None saves."""
    rows = Rows()
    folder = tempfile.TemporaryDirectory()
    index = simcalib.Index(rows.candidates, "projection")

    def save() -> None:
        index.save(Path(folder.name, "index"))

    def load() -> simcalib.Index:
        return simcalib.Index.load(Path(folder.name, "index"), bool(mmap))

    save()
    return Case(save if mmap is None else load, lambda got: rows.error_of_index(got or load()))


def calibrator(is_fitted: bool) -> Case:
    rows = Rows(500)
    build = partial(simcalib.Calibrator, rows.units @ rows.units.T)
    if is_fitted:
        return Case(partial(build().calibrate, rows.raw), rows.error)
    return Case(build, lambda fitted: rows.error(fitted.calibrate(rows.raw)))


def pairwise(function: Callable[..., Any]) -> Case:
    rows = Rows()
    return Case(partial(function, rows.queries, rows.candidates), rows.error)


def of_ratings(queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    return simcalib.masked_cosine(csr_array(np.nan_to_num(queries)), candidates, absent="missing")


def repair(function: Callable[..., np.ndarray], **options: Any) -> Case:
    rows = Rows(1)
    raw, truth = simcalib.masked_cosine(rows.queries), rows.complete @ rows.complete.T
    call = partial(function, raw, progress=False, **options)
    return Case(call, lambda repaired: relative_error(repaired, raw, truth))


def between_columns(function: Callable[..., np.ndarray], **options: Any) -> Case:
    """Its error is that of the correlations, beside the pairs' own."""
    rows = Rows()
    raw, truth = simcalib.correlation(rows.queries, estimator="raw"), np.corrcoef(rows.candidates.T)
    call = partial(function, rows.queries, **options)
    return Case(call, lambda found: relative_error(correlations_of(found), raw, truth))


def gappy_covariance(rows: np.ndarray) -> np.ndarray:
    from simcalib.sklearn import GappyCovariance

    return GappyCovariance().fit(rows).covariance_


def fill(function: Callable[[np.ndarray], np.ndarray]) -> Case:
    rng = np.random.default_rng(0)
    truth = manifolds(1, rng)
    gappy = hide_of_each_row(truth, 0.5, rng)
    return Case(partial(function, gappy), lambda filled: rse(filled, gappy, truth))


def evaluate() -> Case:
    call = partial(simcalib.evaluate, Rows(1000).candidates, 0.5, progress=False)
    return Case(call, lambda found: 1 - max(score.recall for score in found.scores))


def multiple_imputation() -> Case:
    """The error is that of the mean of the tables."""
    return fill(lambda gappy: np.mean(simcalib.multiple_imputation(gappy, random_state=0), axis=0))


def pool() -> Case:
    """The error is the share of the intervals that miss."""
    rng = np.random.default_rng(0)
    estimates = rng.normal(rng.normal(0, 2**0.5, 1000), size=(20, 1000))
    call = partial(simcalib.pool, estimates, np.ones(estimates.shape))
    return Case(call, lambda pooled: float(np.mean(pooled["p_value"] < 0.05)))


def evaluate_fills() -> Case:
    gappy = hide(Rows(1000).candidates, 0.2, np.random.default_rng(0))
    call = partial(simcalib.evaluate_fills, gappy, "gaussian", progress=False)
    return Case(call, lambda found: float(np.mean([score.error for score in found.scores])))


def show_config() -> Case:
    def call() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            simcalib.show_config()

    return Case(call, None)


def neighbors_transformer() -> Case:
    from simcalib.sklearn import CalibratedNeighborsTransformer

    rows = Rows()
    model = CalibratedNeighborsTransformer(mode="connectivity", n_neighbors=K)
    return Case(
        lambda: model.fit(rows.candidates).transform(rows.queries),
        lambda graph: rows.missed(best(graph.toarray())),
    )


def imputer() -> Case:
    from simcalib.sklearn import CompletionImputer

    return fill(lambda gappy: CompletionImputer(progress=False).fit(gappy).transform(gappy))


def public_imputer(call: str) -> Case:
    """The error is that of 200 rows, each filled alone."""
    rows, folder = Rows(), tempfile.TemporaryDirectory()
    fit = partial(
        simcalib.Imputer, hide(rows.candidates, 0.2, np.random.default_rng(1)), "gaussian"
    )
    gappy, fitted = hide(rows.candidates[:200], 0.5, np.random.default_rng(2)), fit()

    def save() -> None:
        fitted.save(Path(folder.name, "imputer"))

    def load() -> simcalib.Imputer:
        return simcalib.Imputer.load(Path(folder.name, "imputer"))

    def fills(imputer: simcalib.Imputer) -> np.ndarray:
        return np.array([imputer.fill(row) for row in gappy])

    def by_numba() -> np.ndarray:
        from simcalib import numba

        kernel, filled = numba.prepare(fitted), gappy.copy()
        workspace = np.empty(kernel.workspace_size)
        for row in filled:
            numba.fill(kernel, row, workspace, row)
        return filled

    def error_of(result: Any) -> float:
        filled = result if isinstance(result, np.ndarray) else fills(result or load())
        return rse(filled, gappy, rows.candidates[:200])

    calls = {"fit": fit, "fill": partial(fills, fitted), "save": save, "load": load}
    chosen = (calls | {"numba": by_numba})[call]
    save()
    chosen()  # which compiles
    return Case(chosen, error_of)


def capsule() -> Case:
    index = simcalib.Index(Rows().candidates, "gaussian")

    def call() -> None:
        simcalib.capsule(index)
        simcalib.get_include()

    return Case(call, None)


def principal_components() -> Case:
    """The error is that of the rows as their scores give them back."""
    from simcalib.sklearn import PCA

    rows = Rows(100).candidates.T
    gappy, model = hide(rows, 0.3, np.random.default_rng(1)), PCA(12)
    return Case(
        partial(model.fit_transform, gappy),
        lambda scores: rse(model.inverse_transform(scores), gappy, rows),
    )


def classifier() -> Case:
    from simcalib.sklearn import TransductiveClassifier

    rng = np.random.default_rng(0)
    classes = np.repeat(np.arange(3), 50)
    gappy = hide_of_each_row(manifolds(3, rng), 0.5, rng)
    given = np.where(np.arange(len(classes)) % 2, classes, -1)
    return Case(
        lambda: TransductiveClassifier(progress=False).fit(gappy, given).predict(gappy[::2]),
        lambda found: float(np.mean(found != classes[::2])),
    )


def nearest_neighbors() -> Case:
    from simcalib.sklearn import NearestNeighbors

    rows = Rows()
    gappy = hide(rows.candidates, 0.2, np.random.default_rng(1))
    model = NearestNeighbors(n_neighbors=K, metric="cosine")
    return Case(lambda: model.fit(gappy).kneighbors(rows.queries)[1], rows.missed)


def voter(name: str) -> Case:
    """The target is whether a row's cosine with the first candidate is above the median."""
    import simcalib.sklearn

    rows = Rows()
    gappy = hide(rows.candidates, 0.2, np.random.default_rng(1))
    cosines = rows.units @ rows.units[0]
    known, wanted = (1.0 * (own > np.median(cosines)) for own in (cosines, rows.truth[:, 0]))
    model = getattr(simcalib.sklearn, name)()
    return Case(
        lambda: model.fit(gappy, known).predict(rows.queries),
        lambda found: float(np.mean(np.abs(found - wanted))),
    )


def numba_kernel(searches: bool) -> Case:
    from simcalib import numba

    rows = Rows()
    index = simcalib.Index(rows.candidates, "projection")
    scores = np.empty(K)
    ids = np.empty((200, K), np.int64)
    vectors = np.empty((200, 64))

    def call() -> np.ndarray:
        kernel = numba.prepare(index)
        workspace = np.empty(kernel.workspace_size)
        for number, query in enumerate(rows.queries):
            if searches:
                numba.search(kernel, query, workspace, scores, ids[number])
            else:
                numba.embed(kernel, query, workspace, vectors[number])
        return ids if searches else vectors

    call()  # compiles
    return Case(call, rows.missed if searches else rows.error_of_vectors)


# A name is the public names that the case calls, and after a colon what sets it apart.
CASES: dict[str, Callable[[], Case]] = {
    **{f"Index: {name}": partial(fit, name) for name in ESTIMATORS},
    **{f"Index.search: {name}": partial(search, name) for name in ["masked", *ESTIMATORS[1:]]},
    **{f"Index.search: {name}": partial(search, "projection", name) for name in SOLVERS},
    "Index.search: sparse": partial(search, "projection", store=csr_array),
    "Index.similarity": similarity,
    "Index.similarity: return_std": partial(on_gappy_rows, "return_std"),
    **{f"knn: {metric}": partial(on_gappy_rows, "knn", metric) for metric in METRICS},
    **{f"Index.{name}": partial(on_gappy_rows, name) for name in GAPPY_CALLS},
    "Index.embed": embed,
    "Index.embedder": embedder,
    "Index.embedder: refine": refine,
    "Index.matrix": partial(matrix, False),
    "Index.matrix: joint": partial(matrix, True),
    "Index.diagnose": partial(diagnose, False),
    **{f"Index.{name}": partial(write, name) for name in WRITES},
    **{f"Index.{name}": partial(lookup, name) for name in ("rows", "explain", "information")},
    "Index.prepare_filter Filter": filtered,
    "Index.within": partial(reaching, False),
    "Index.pairs": partial(reaching, True),
    "Index.save": partial(save_or_load, None),
    "Index.load": partial(save_or_load, False),
    "Index.load: mmap": partial(save_or_load, True),
    "Calibrator": partial(calibrator, False),
    "Calibrator.calibrate": partial(calibrator, True),
    "Calibrator.diagnose": partial(diagnose, True),
    "masked_cosine": partial(pairwise, simcalib.masked_cosine),
    "cosine_similarity": partial(pairwise, simcalib.cosine_similarity),
    "masked_cosine: ratings": partial(pairwise, of_ratings),
    "nearest_correlation": partial(repair, simcalib.nearest_correlation),
    "nearest_correlation: weights": partial(
        repair, simcalib.nearest_correlation, weights=np.linspace(1, 2, 200)
    ),
    "nearest_covariance": partial(repair, simcalib.nearest_covariance),
    "correlation": partial(between_columns, simcalib.correlation),
    "correlation: spearman": partial(between_columns, simcalib.correlation, method="spearman"),
    "covariance": partial(between_columns, simcalib.covariance),
    "covariance: pairwise": partial(between_columns, simcalib.covariance, estimator="pairwise"),
    **{
        f"complete: {name}": partial(fill, partial(simcalib.complete, method=name, progress=False))
        for name in METHODS
    },
    "Imputer": partial(public_imputer, "fit"),
    **{f"Imputer.{name}": partial(public_imputer, name) for name in ("fill", "save", "load")},
    "capsule get_include": capsule,
    "evaluate": evaluate,
    "evaluate_fills": evaluate_fills,
    "multiple_imputation": multiple_imputation,
    "pool": pool,
    "show_config": show_config,
    "sklearn.CalibratedNeighborsTransformer": neighbors_transformer,
    "sklearn.CompletionImputer": imputer,
    "sklearn.GappyCovariance": partial(between_columns, gappy_covariance),
    "sklearn.KNeighborsClassifier": partial(voter, "KNeighborsClassifier"),
    "sklearn.KNeighborsRegressor": partial(voter, "KNeighborsRegressor"),
    "sklearn.NearestNeighbors": nearest_neighbors,
    "sklearn.PCA": principal_components,
    "sklearn.TransductiveClassifier": classifier,
    "numba.prepare numba.search": partial(numba_kernel, True),
    "numba.prepare numba.embed": partial(numba_kernel, False),
    "numba.prepare numba.fill": partial(public_imputer, "numba"),
}


@lru_cache(1)
def case_of(name: str) -> Case:
    """asv sets up again before each sample."""
    return CASES[name]()


class PublicCalls:
    """Its time and memory are the tracking set of `make bench`."""

    params = (list(CASES),)
    param_names = ("call",)
    rounds, repeat, warmup_time = 1, (5, 10, 1.0), 0.01

    def setup(self, name: str) -> None:
        self.call, self.error_of = case_of(name)

    def time_call(self, _: str) -> None:
        self.call()

    def track_peak_bytes(self, _: str) -> int:
        """Of the call alone. The process's peak, which peakmem_ gives, is mostly imports."""
        return peak_bytes(self.call)

    track_peak_bytes.unit = "bytes"

    def track_error(self, _: str) -> float:
        """Lower is better: the paper's error of cosines, 1 - recall, the RSE of a fill, or the
        share of wrong labels."""
        if self.error_of is None:
            raise SkipNotImplemented("the call has no result")
        return round(self.error_of(self.call()), 6)  # so that rounding is no regression
