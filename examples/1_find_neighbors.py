"""Find the nearest handwritten digits, when every image has lost 30% of its pixels."""

import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.neighbors import NearestNeighbors

import simcalib

images = load_digits().data
gappy = np.where(np.random.default_rng(0).random(images.shape) < 0.3, np.nan, images)


def exact_neighbors(rows: np.ndarray, metric: str = "euclidean") -> np.ndarray:
    return NearestNeighbors(n_neighbors=10, metric=metric).fit(rows).kneighbors()[1]


methods = {
    "simcalib.knn": lambda: simcalib.knn(gappy, k=10, metric="euclidean")[1],
    "KNNImputer, then a search": lambda: exact_neighbors(KNNImputer().fit_transform(gappy)),
    "nan_euclidean": lambda: exact_neighbors(gappy, "nan_euclidean"),
    "mean fill, then a search": lambda: exact_neighbors(SimpleImputer().fit_transform(gappy)),
}

true_ids = exact_neighbors(images)
recalls = {}
print(f"{len(images):,} images; the share of each one's true 10 nearest that is found:")
for name, find in methods.items():
    start = time.perf_counter()
    ids = find()
    seconds = time.perf_counter() - start
    recalls[name] = (ids[:, :, None] == true_ids[:, None]).sum() / ids.size
    print(f"{recalls[name]:6.0%}  {name}  ({seconds:.1f} s)")
