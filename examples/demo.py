"""Search scikit-learn's handwritten digits with half of each query's pixels missing."""

import timeit
from functools import partial

import numpy as np
from sklearn.datasets import load_digits

import simcalib

rng = np.random.default_rng(0)
digits = rng.permutation(load_digits().data).astype(np.float32)
candidates, complete = digits[:1500], digits[1500:]
gappy = np.where(rng.random(complete.shape) < 0.5, np.nan, complete)

masked, projection = simcalib.Index(candidates, "masked"), simcalib.Index(candidates)
true_cosines, true_ids = projection.similarity(complete), projection.search(complete)[1]
masked_error = np.sum((masked.similarity(gappy) - true_cosines) ** 2)

print(f"{len(gappy)} queries with half of 64 pixels missing, {len(candidates)} candidates\n")
print(f"{'method':12}{'error':>8}{'recall@10':>11}{'us/query':>10}")
for name, index, queries in [
    ("zero fill", projection, np.nan_to_num(gappy)),
    ("masked", masked, gappy),
    ("projection", projection, gappy),
]:
    error = np.sum((index.similarity(queries) - true_cosines) ** 2) / masked_error
    recall = (index.search(queries)[1][:, :, None] == true_ids[:, None]).sum() / true_ids.size
    seconds = min(timeit.repeat(partial(index.search, queries), number=1))
    print(f"{name:12}{error:8.3f}{recall:11.3f}{1e6 * seconds / len(queries):10.1f}")
print("\nerror: squared error of the cosines, as a share of the masked cosine's")
