"""Wrote the files beside it, under the release 2ad64ab. They must never be written again."""

from pathlib import Path

import numpy as np
import pandas as pd

import simcalib

EUCLIDEAN = {"metric": "euclidean"}
AUTO = {"variance_weight": "auto"}
SMALL = {"dtype": "f4"}
# The number of candidates and of features, what is special about them, and the options.
INDEXES = {
    "records": (120, 4, "gaps, records", {"metric": "mixed"}),
    "records-written": (120, 4, "gaps, records, written", {"metric": "mixed"}),
    "variance-weight-chosen": (150, 6, "gaps", EUCLIDEAN | AUTO),
    "variance-weight-cosine": (150, 6, "gaps", {"estimator": "gaussian", "variance_weight": 1}),
    "no-variance-weight": (150, 6, "gaps", {"estimator": "local", **EUCLIDEAN}),
    "given-weights": (
        *(150, 6, "gaps"),
        {"ridge": 0.3, "neighbor_weight": 4, "neighbor_ridge": 0.02, **EUCLIDEAN},
    ),
    "neighbors": (300, 6, "gaps, curved", EUCLIDEAN | AUTO),
    "waiting": (300, 6, "gaps, curved, written", {"sample": 80, **EUCLIDEAN, **AUTO}),
    "column-weights": (80, 6, "gaps", {"column_weights": [0, 1, 2, 1, 1, 4], **EUCLIDEAN}),
    "outlier": (150, 6, "gaps, outlier", {"standardize": True, **EUCLIDEAN, **AUTO}),
    "transforms-named": (
        *(150, 6, "gaps, skewed"),
        {"transform": {0: "log", 2: "sqrt"}, **EUCLIDEAN, **AUTO},
    ),
    "transforms-chosen": (400, 6, "gaps, skewed", {"estimator": "gaussian", **EUCLIDEAN}),
    "wide-by-rows": (30, 120, "gaps", {"rank": "rows", **EUCLIDEAN, **AUTO}),
    "wide-by-factors": (30, 120, "gaps", {"rank": 3, **EUCLIDEAN, **AUTO}),
    "wide-with-neighbors": (30, 120, "gaps", {"neighbor_weight": 0.5, **EUCLIDEAN}),
    "scale-free": (200, 8, "", {"estimator": "local", **AUTO}),
    "scale-free-least-variance": (200, 8, "", {"estimator": "gaussian", "least_variance": 0.5}),
    "default-projection": (40, 6, "", {}),
    "head": (2100, 48, "head", {"estimator": "local", "shortlist": 64, **SMALL}),
    "partitions": (
        *(2100, 12, "gaps"),
        {"estimator": "gaussian", "partitions": 8, **EUCLIDEAN, **AUTO, **SMALL},
    ),
}


def as_records(rows):
    """A number, a date, a category and an ordered one."""
    grades = pd.cut(rows[:, 3], [-np.inf, -1, 1, np.inf], labels=["low", "middle", "high"])
    columns = {
        "size": rows[:, 0],
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.round(30 * rows[:, 1]), "D"),
        "colour": pd.cut(rows[:, 2], [-np.inf, 0, 1, np.inf], labels=list("rgb")).astype(object),
        "grade": grades,
    }
    return pd.DataFrame(columns)


def rows_of(n, d, traits, rng):
    """The rows, whole and with gaps."""
    causes = rng.normal(size=(n, 3))
    rows = causes @ rng.normal(size=(3, d)) + (0.05 if "head" in traits else 1) * rng.random((n, d))
    if "curved" in traits:
        rows = np.sin(2 * causes[:, :1] + np.arange(d) * causes[:, :1]) + 0.01 * rows
    if "skewed" in traits:
        rows = np.exp(causes[:, :2] @ rng.normal(0, 0.7, (2, d)) + 0.02 * rows)
    gappy = np.where(rng.random(rows.shape).argsort(axis=1) < d // 3, np.nan, rows)
    if "outlier" in traits:
        gappy[5, 1] = 9999
    return rows, gappy


def answers_of(index, whole, gappy):
    """All that a user can read of an index."""
    if index.metric == "mixed":
        whole, gappy = as_records(whole), as_records(gappy)
    score = index.distance if index.metric in ("euclidean", "mixed") else index.similarity
    facts = "shape estimator metric solver scale_free rank transforms partitions probes shortlist"
    found = {
        "description": repr([getattr(index, name) for name in facts.split()]),
        "weights": repr(index.weights),
        "ids": index.ids.astype(str),
        "vectors": index.vectors(index.ids[:50]),
        "rows": pd.DataFrame(index.rows(index.ids[:50])).to_csv(float_format="%.4g"),
        "complete_scores": np.asarray(score(whole))[:, :50],
        "complete_nearest": index.search(whole, 3)[1].astype(str),
        "gappy_scores": np.asarray(score(gappy))[:, :50],
    }
    if index.estimator in ("gaussian", "local"):
        fills = index.fill(gappy)
        found["fills"] = fills[["size"]].to_numpy() if index.metric == "mixed" else fills
    return found


def main():
    folder = Path(__file__).parent
    rng = np.random.default_rng(0)
    answers = {}
    for name, (n, d, traits, options) in INDEXES.items():
        whole, gappy = rows_of(n + 11, d, traits, rng)
        rows = gappy if "gaps" in traits else whole
        rows = as_records(rows) if "records" in traits else rows
        index = simcalib.Index(rows[:n], **options)
        if "written" in traits:
            index.add(rows[n : n + 1])
            index.remove(1)
            index.update([4], rows[n + 2 : n + 3])
        index.save(folder / f"{name}.simcalib")
        loaded = simcalib.Index.load(folder / f"{name}.simcalib")
        found = answers_of(loaded, whole[-8:], gappy[-8:])
        found |= {"whole": whole[-8:], "gappy": gappy[-8:]}
        answers |= {f"{name}.{part}": value for part, value in found.items()}
    np.savez_compressed(folder / "answers", **answers)


if __name__ == "__main__":
    import simcalib._stores.head

    # To keep the file with a head small.
    simcalib._stores.head.LEAST_ROWS, simcalib._stores.head.SAMPLE_ROWS = 2048, 1000
    simcalib._stores.head.LEAST_SAVING = -9
    main()
