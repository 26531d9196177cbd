"""Fill the queries' gaps, to search with them as if they were complete."""

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import KNNImputer
from sklearn.linear_model import LinearRegression, RidgeCV

import simcalib

from .grouse import grouse


def zero_fill(candidates: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return np.nan_to_num(queries)


def mean_fill(candidates: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(queries), candidates.mean(axis=0), queries)


def knn_fill(candidates: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return KNNImputer(n_neighbors=10).fit(candidates).transform(queries)


def least_squares_fill(candidates: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return _regress(LinearRegression(), candidates, queries)


def ridge_fill(candidates: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The penalty is chosen by leaving out one candidate at a time."""
    scale = len(candidates) * candidates.var(axis=0).mean()
    return _regress(RidgeCV(scale * np.logspace(-4, 2, 7)), candidates, queries)


def forest_fill(candidates: np.ndarray, queries: np.ndarray) -> np.ndarray:
    forest = RandomForestRegressor(30, min_samples_leaf=3, max_features="sqrt", random_state=0)
    return _regress(forest, candidates, queries)


def grouse_fill(candidates: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return grouse(np.vstack([candidates, queries]))[len(candidates) :]


def kfmc_fill(candidates: np.ndarray, queries: np.ndarray) -> np.ndarray:
    table = np.vstack([candidates, queries])
    return simcalib.complete(table, "kfmc", progress=False)[len(candidates) :]


def _regress(model: RegressorMixin, candidates: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The missing features on the observed ones, fitted again for each distinct mask."""
    filled = queries.copy()
    rows_of_mask = {}
    for row, gaps in enumerate(np.isnan(queries)):
        rows_of_mask.setdefault(gaps.tobytes(), []).append(row)
    for rows in rows_of_mask.values():
        gaps = np.isnan(queries[rows[0]])
        model.fit(candidates[:, ~gaps], candidates[:, gaps])
        filled[np.ix_(rows, gaps)] = model.predict(queries[np.ix_(rows, ~gaps)])
    return filled


FILLS = {"zero fill": zero_fill, "mean fill": mean_fill, "kNN fill": knn_fill}
