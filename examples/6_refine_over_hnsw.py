"""Get the recall of "local" from a FAISS HNSW index: embed, search, refine, and search again."""

import faiss
import numpy as np
from sklearn.datasets import load_digits

import simcalib

rng = np.random.default_rng(0)
rows = rng.permutation(load_digits().data).astype(np.float32)
candidates, complete = rows[:1500], rows[1500:]
queries = np.where(rng.random(complete.shape) < 0.5, np.float32("nan"), complete)

index = simcalib.Index(candidates, "local")
embedder, vectors = index.embedder(), index.vectors()
hnsw = faiss.IndexHNSWFlat(vectors.shape[1], 32, faiss.METRIC_INNER_PRODUCT)
hnsw.add(vectors)
hnsw.hnsw.efSearch = 128

_, near = hnsw.search(embedder.embed(queries), 128)
_, ids = hnsw.search(embedder.refine(queries, vectors[near]), 10)

_, truth = index.search(complete, 10)
found = {"embed": near[:, :10], "refine": ids, "exact search": index.search(queries, 10)[1]}
recalls = {
    name: (each[:, None] == truth[:, :, None]).sum() / truth.size for name, each in found.items()
}
for name, recall in recalls.items():
    print(f"recall@10 with {name}: {recall:.3f}")
