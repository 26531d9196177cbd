"""Fill the queries' gaps, to search with them as if they were complete."""

import numpy as np
from sklearn.impute import KNNImputer


def zero_fill(candidates: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return np.nan_to_num(queries)


def mean_fill(candidates: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(queries), candidates.mean(axis=0), queries)


def knn_fill(candidates: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return KNNImputer(n_neighbors=10).fit(candidates).transform(queries)


FILLS = {"zero fill": zero_fill, "mean fill": mean_fill, "kNN fill": knn_fill}
