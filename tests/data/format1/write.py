"""Wrote the files beside it, under the release 80ce5ec. They must never be written again."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import simcalib

# The number of candidates and of features, whether they are sparse, and the options.
INDEXES = {
    "masked": (40, 6, False, {"estimator": "masked"}),
    "masked-sparse": (40, 6, True, {"estimator": "masked"}),
    "projection": (40, 6, False, {}),
    "projection-float32": (40, 6, False, {"dtype": "f4"}),
    "projection-wide": (7, 12, False, {"solver": "quasi-newton"}),
    "projection-sampled": (40, 6, False, {"solver": "bisection", "sample": 15}),
    "projection-cg": (40, 6, False, {"solver": "cg", "tol": 1e-6, "max_iter": 99}),
    "projection-taylor": (7, 12, False, {"solver": "taylor"}),
    "projection-sparse": (40, 6, True, {}),
    "projection-sparse-float32": (40, 6, True, {"dtype": "f4"}),
    "projection-sparse-wide": (7, 12, True, {}),
    "projection-sparse-wide-sampled": (40, 12, True, {"sample": 9}),
    "projection-sparse-cg-sampled": (40, 6, True, {"solver": "cg", "sample": 15}),
    "gaussian": (40, 6, False, {"estimator": "gaussian"}),
    "gaussian-idle-options": (40, 6, False, {"estimator": "gaussian", "solver": "cg", "sample": 9}),
    "gaussian-sketch": (16, 12, False, {"estimator": "gaussian"}),
    "local": (40, 6, False, {"estimator": "local"}),
    "local-float32-sampled": (40, 6, False, {"estimator": "local", "dtype": "f4", "sample": 20}),
    "local-sketch": (16, 12, False, {"estimator": "local"}),
}
LABELS = {
    "range": pd.RangeIndex(5, 11, 2, name="id"),
    "numbers": pd.Index([7, 1, 3]),
    "text": pd.Index(["a", "b", "é"], name="word"),
    "text-and-nan": pd.Index(["a", np.nan, "c"]),
    "dates": pd.to_datetime(["2020-01-01", "2020-03-01", "2021-01-01"]),
    "levels": pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["x", None]),
    "tuples": pd.Index([("a", 1), ("b", 2), ("c", 3)], tupleize_cols=False),
}


def main():
    folder = Path(__file__).parent
    rng = np.random.default_rng(0)
    answers = {}
    for name, (n, d, is_sparse, options) in INDEXES.items():
        m = 30 if name.startswith(("gaussian", "local")) else 4
        rows = rng.normal(size=(n + m, 3)) @ rng.normal(size=(3, d)) + rng.random((n + m, d))
        candidates = rows[:n] * (rng.random((n, d)) < 0.6) if is_sparse else rows[:n]
        queries = np.where(rng.random((m, d)).argsort(axis=1) < d // 2, np.nan, rows[n:])
        simcalib._moments.MAX_DENSE_FEATURES = 5 if "sketch" in name else 2048
        index = simcalib.Index(csr_array(candidates) if is_sparse else candidates, **options)
        index.save(folder / f"{name}.simcalib")
        answers |= {
            f"{name}.queries": queries,
            f"{name}.similarity": index.similarity(queries),
            f"{name}.truth": simcalib.cosine_similarity(rows[n:], candidates).astype("f4"),
            f"{name}.description": repr((index, index.solver, index.weights)),
        }
    np.savez_compressed(folder / "answers", **answers)
    for name, labels in LABELS.items():
        frame = pd.DataFrame([[1, 2], [3, 1], [0, 1]], labels, ["u", 5])
        simcalib.Index(frame).save(folder / f"labels-{name}.simcalib")


if __name__ == "__main__":
    main()
