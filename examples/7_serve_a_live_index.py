"""A small service: load a catalogue, search it from several threads, take updates, and save it."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import simcalib

rng = np.random.default_rng(0)
rows = load_digits().data
rows[rng.random(rows.shape) < 0.2] = np.nan
catalogue = {f"sku-{i}": row for i, row in enumerate(rows)}
skus = list(catalogue)


def recommend(sku: str, seen: list[str]) -> list[str]:
    _, ids = index.search(catalogue[sku], k=5, allow=in_stock, exclude=[sku, *seen])
    return [each for each in ids if each is not None]


def take_updates() -> None:
    for new, sold_out, corrected in zip(skus[1500:], skus, skus[1000:], strict=False):
        index.add(catalogue[new], new)
        index.remove(sold_out)
        index.update(corrected, catalogue[corrected].round())


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "catalogue.simcalib")
    simcalib.Index(rows[:1500], "local", metric="euclidean", ids=skus[:1500]).save(path)

    # The service has threads of its own, so each search takes one.
    index = simcalib.Index.load(path, mmap=True, n_threads=1)
    in_stock = index.prepare_filter(skus[:1500:2])
    with ThreadPoolExecutor(4) as pool:
        updates = pool.submit(take_updates)
        answers = list(pool.map(lambda sku: recommend(sku, seen=skus[:10]), skus))
        updates.result()

    index.save(path)
    saved = simcalib.Index.load(path)

print(f"{len(answers)} requests answered; like sku-42: {', '.join(answers[42])}")
print(f"saved {len(saved)} items, from {saved.ids[0]} to {saved.ids[-1]}")
