"""The main job in an installed simcalib, between calls that use two other copies of OpenMP."""

from importlib.resources import files

import numpy as np


def main():
    import faiss
    from sklearn.neighbors import NearestNeighbors

    import simcalib

    rng = np.random.default_rng(0)
    rows = np.float32(rng.normal(size=(5000, 8)) @ rng.normal(size=(8, 64)))
    gappy = np.where(rng.random(rows.shape) < 0.2, np.nan, rows)
    for _ in range(2):
        truth = NearestNeighbors(n_neighbors=2).fit(rows).kneighbors(rows)[1][:, 1]
        by_faiss = faiss.knn(rows, rows, 2)[1][:, 1]
        found = simcalib.knn(gappy, k=1, metric="euclidean")[1][:, 0]
        assert min(np.mean(found == truth), np.mean(by_faiss == truth)) > 0.95
    assert all(
        (files("simcalib") / name).is_file()
        for name in ("py.typed", "include/simcalib.h", "_kernels/scanning/panels.pyi")
    )
    simcalib.show_config()


if __name__ == "__main__":
    main()
