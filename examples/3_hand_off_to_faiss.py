"""Let a FAISS index search rows with gaps, for queries with gaps."""

import faiss
import numpy as np
from sklearn.datasets import load_digits

import simcalib

rng = np.random.default_rng(0)
rows = rng.permutation(load_digits().data).astype(np.float32)
rows[rng.random(rows.shape) < 0.3] = np.nan
candidates, queries = rows[:1500], rows[1500:]

index = simcalib.Index(candidates, "gaussian")
vectors = index.vectors()
hnsw = faiss.IndexHNSWFlat(vectors.shape[1], 32, faiss.METRIC_INNER_PRODUCT)
hnsw.add(vectors)

embedder = index.embedder()  # keeps d x d numbers, and no candidate
_, ids = hnsw.search(embedder.embed(queries), 10)

agreement = np.mean(ids[:, 0] == index.search(queries, 1)[1][:, 0])
print(f"FAISS finds the best candidate of an exact search: {agreement:.0%}")
