"""Let an existing FAISS index answer queries that have gaps."""

import faiss
import numpy as np
from sklearn.datasets import load_digits

import simcalib

rng = np.random.default_rng(0)
rows = rng.permutation(load_digits().data).astype(np.float32)
candidates, complete = rows[:1500], rows[1500:]
gappy = np.where(rng.random(complete.shape) < 0.3, np.nan, complete)

hnsw = faiss.IndexHNSWFlat(64, 32, faiss.METRIC_INNER_PRODUCT)
hnsw.add(candidates / np.linalg.norm(candidates, axis=1, keepdims=True))

index = simcalib.Index(candidates, "gaussian")
embedder = index.embedder()  # keeps d x d numbers, and no candidate
_, ids = hnsw.search(embedder.embed(gappy), 10)

agreement = np.mean(ids[:, 0] == index.search(gappy, 1)[1][:, 0])
print(f"FAISS finds the best candidate of an exact search: {agreement:.0%}")
