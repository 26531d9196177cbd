"""Find the records that were entered twice, each time with other fields left blank."""

import numpy as np
from sklearn.datasets import load_breast_cancer

import simcalib

rng = np.random.default_rng(0)
records = load_breast_cancer().data
repeated = rng.choice(len(records), 40, replace=False)
table = np.vstack([records, records[repeated]])
table[rng.random(table.shape) < 0.15] = np.nan
ids = [f"record {i}" for i in range(len(records))] + [f"record {i} again" for i in repeated]

# The fields are in different units, so they are standardised.
index = simcalib.Index(table, metric="euclidean", standardize=True, ids=ids, variance_weight=0)

# Most records have no duplicate. One is far nearer than such a record's nearest neighbour.
threshold = 0.45 * np.median(index.neighbors(1)[0])
first, second, distances = index.pairs(threshold)

is_right = second == first + " again"
print(f"{len(first)} pairs within {threshold:.2f}, with {is_right.sum()} of the 40 duplicates")
for pair in zip(first[:3], second[:3], distances[:3], strict=True):
    print("{} and {}: {:.3f}".format(*pair))
