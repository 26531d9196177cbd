"""Wrote the files beside it, under the release 0a228a8. They must never be written again."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import simcalib

EUCLIDEAN = {"metric": "euclidean"}
STANDARD = {"standardize": True}
# The number of candidates and of features, what is special about them, and the options.
INDEXES = {
    "masked-gaps": (40, 6, "gaps", {"estimator": "masked", **EUCLIDEAN}),
    "masked-sparse": (40, 6, "sparse", {"metric": "correlation"}),
    "projection-written": (40, 6, "written", {}),
    "projection-text-ids": (40, 6, "text ids", {"solver": "cg"}),
    "projection-vacant": (40, 6, "vacant", {}),
    "scale-free-gaussian": (40, 6, "", {"estimator": "gaussian", "ridge": 0.1}),
    "scale-free-local": (40, 6, "written, gappy writes", {"estimator": "local", "sample": 20}),
    "scale-free-sketch": (16, 12, "sketch", {"estimator": "local"}),
    "gaussian-cosine": (80, 6, "gaps", {"estimator": "gaussian"}),
    "gaussian-inner-product": (80, 6, "", {"estimator": "gaussian", "metric": "inner_product"}),
    "gaussian-sketch": (40, 12, "gaps, sketch", {"estimator": "gaussian", **EUCLIDEAN}),
    "local-cosine-float32": (80, 6, "gaps", {"dtype": "f4", **STANDARD}),
    "local-correlation": (80, 6, "gaps, number ids", {"metric": "correlation"}),
    "local-euclidean-frame": (80, 6, "gaps, frame", EUCLIDEAN | STANDARD),
    "local-empty-row-and-column": (80, 6, "gaps, empty", EUCLIDEAN),
    "local-waiting": (300, 6, "gaps, written, gappy writes", {"sample": 50, **EUCLIDEAN}),
    "local-sketch": (40, 12, "gaps, sketch", {"neighbor_weight": 2.0, **EUCLIDEAN}),
    "local-narrow": (2048, 24, "gaps", {"sample": 40, **EUCLIDEAN}),
}


def build(rows, gappy, traits, options):
    n = len(rows)
    candidates = gappy.copy() if "gaps" in traits else rows
    if "empty" in traits:
        candidates[3] = candidates[:, 2] = np.nan
    if "sparse" in traits:
        candidates = csr_array(np.where(np.isnan(gappy), 0, gappy))
    if "frame" in traits:
        candidates = pd.DataFrame(candidates, [f"r{i}" for i in range(n)], list("abcdef"))
    ids = [f"é{i}" for i in range(n)] if "text ids" in traits else None
    ids = 1000 - 7 * np.arange(n) if "number ids" in traits else ids
    index = simcalib.Index(candidates, ids=ids, **options)
    if "written" in traits:
        new = 1.1 * (gappy if "gappy writes" in traits else rows)
        index.add(new[:2])
        index.remove(1)
        index.update(4, new[2])
    if "vacant" in traits:
        index.remove(index.ids)
    return index


def answers_of(index, queries):
    """All that a user can read of an index."""
    score = index.distance if index.metric == "euclidean" else index.similarity
    vectors = index.vectors(index.ids[:50])
    found = {
        "description": repr((index.shape, index.estimator, index.metric, index.solver)),
        "weights": [index.weights.get(name, -1) for name in ("ridge", "neighbor_weight")],
        "ids": index.ids.astype(str),
        "scores": score(queries)[:, :50],
        "vectors": vectors if isinstance(vectors, np.ndarray) else vectors.toarray(),
    }
    if len(index):
        found["nearest"] = index.search(queries, 3)[1].astype(str)
    if index.estimator in ("gaussian", "local"):
        found["fills"], found["fill_std"] = index.fill(queries, return_std=True)
        found["score_std"] = score(queries, return_std=True)[1][:, :50]
    return found


def main():
    folder = Path(__file__).parent
    rng = np.random.default_rng(0)
    answers = {}
    for name, (n, d, traits, options) in INDEXES.items():
        rows = rng.normal(size=(n + 8, 3)) @ rng.normal(size=(3, d)) + rng.random((n + 8, d))
        gappy = np.where(rng.random(rows.shape).argsort(axis=1) < d // 3, np.nan, rows)
        simcalib._stores.moments.MAX_DENSE_FEATURES = 5 if "sketch" in traits else 2048
        build(rows[:n], gappy[:n], traits, options).save(folder / f"{name}.simcalib")
        found = answers_of(simcalib.Index.load(folder / f"{name}.simcalib"), gappy[n:])
        answers |= {f"{name}.{part}": value for part, value in found.items()}
        answers[f"{name}.queries"] = gappy[n:]
    np.savez_compressed(folder / "answers", **answers)


if __name__ == "__main__":
    import simcalib._stores.moments

    main()
