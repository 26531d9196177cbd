"""One request to a service: a fill, a query, a lookup or a write. Each figure is a ratio of times.

The synthetic cases belong to the tracking set. The targets are for the real ones.
"""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import count, cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer

import simcalib
from simcalib.sklearn import CompletionImputer

from .datasets import hide, load, records
from .measures import cycle_through, relative_time, seconds
from .tiers import always_and_slow

DATA = always_and_slow(["synthetic"], ["synthetic", "real"])
N_QUERIES = 200


def numbers(data: str) -> np.ndarray:
    """Rows of 36 numbers, of which a fifth are hidden: satimage, or as many curved ones."""
    rng = np.random.default_rng(0)
    made = np.tanh(rng.normal(size=(6435, 5)) @ rng.normal(size=(5, 36)))
    rows = rng.permutation(load("satimage")) if data == "real" else rng.normal(made, 0.1)
    return hide(rows, 0.2, rng)


def people(data: str) -> pd.DataFrame:
    """adult, or as many records of its six numbers and eight categories."""
    if data == "real":
        return records("adult")
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(30_000, 4)) @ rng.normal(size=(4, 14)) + rng.normal(size=(30_000, 14))
    frame = pd.DataFrame(scores).add_prefix("field ")
    for name, n_levels in zip(frame.columns[6:], (8, 16, 7, 14, 6, 5, 2, 41), strict=True):
        frame[name] = pd.cut(frame[name], n_levels).astype(str)
    return frame


def with_gaps(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.mask(np.random.default_rng(1).random(frame.shape) < 0.1)


def as_dicts(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Without the names of the gaps."""
    return [row.dropna().to_dict() for _, row in frame.iterrows()]


class OneFill:
    """Over `SimpleImputer.transform` of one row of 36 numbers."""

    params = (DATA,)
    param_names = ("data",)
    unit = "ratio"
    timeout = 300

    def setup(self, data: str) -> None:
        self.queries, self.rows = np.split(numbers(data), [N_QUERIES])
        self.peer = cycle_through(SimpleImputer().fit(self.rows).transform, self.queries[:, None])
        self.people = with_gaps(people(data))
        self.asked, self.people = self.people[:N_QUERIES], self.people[N_QUERIES:]

    def over_peer(self, fill: Callable[[Any], object], queries: Any) -> float:
        return relative_time(cycle_through(fill, queries), self.peer, duration=1)

    def track_an_array_by_gaussian(self, _: str) -> float:
        """Target: at most 0.05."""
        return self.over_peer(simcalib.Imputer(self.rows, "gaussian").fill, self.queries)

    def track_an_array_by_local(self, _: str) -> float:
        """Target: at most 0.35."""
        return self.over_peer(simcalib.Imputer(self.rows, "local").fill, self.queries)

    def track_a_dict_by_an_imputer(self, _: str) -> float:
        """Target: at most 0.35."""
        return self.over_peer(simcalib.Imputer(self.people, "gaussian").fill, as_dicts(self.asked))

    def track_a_dict_by_an_index(self, _: str) -> float:
        """Target: at most 0.35."""
        index = simcalib.Index(self.people, "gaussian", metric="mixed")
        return self.over_peer(index.fill, as_dicts(self.asked))

    def track_a_frame_by_the_transformer(self, _: str) -> float:
        """Target: a fifth of what 0.1.0 took."""
        frames = [self.asked[i : i + 1] for i in range(N_QUERIES)]
        return self.over_peer(CompletionImputer("gaussian").fit(self.people).transform, frames)


@lru_cache(1)
def catalogue(data: str) -> tuple[pd.DataFrame, list[dict[str, Any]], simcalib.Index, float]:
    """300,000 random people, or 20,000 synthetic ones, with 3% of noise in their numbers and a
    tenth hidden; more of them as queries; their index; and the seconds that building it took."""
    rng, source = np.random.default_rng(0), people(data)
    n = N_QUERIES + (300_000 if data == "real" else 20_000)
    frame = source.iloc[rng.integers(len(source), size=n)].reset_index(drop=True)
    for name, own in frame.items():
        is_number = own.dtype.kind in "if"
        frame[name] = own * rng.normal(1, 0.03, n) if is_number else own.astype("category")
    frame = with_gaps(frame)
    queries, frame, start = as_dicts(frame[:N_QUERIES]), frame[N_QUERIES:], time.perf_counter()
    index = index_of(frame, partitions="auto")
    return frame, queries, index, time.perf_counter() - start


def index_of(frame: pd.DataFrame, **options: Any) -> simcalib.Index:
    ids = [f"item-{i}" for i in range(len(frame))]
    return simcalib.Index(frame, metric="mixed", ids=ids, n_threads=1, **options)


class Catalogue:
    """Dicts as queries, to an index of records with text ids and partitions."""

    params = (DATA,)
    param_names = ("data",)
    unit = "ratio"
    timeout = 600

    def setup(self, data: str) -> None:
        self.frame, self.queries, index, self.building = catalogue(data)
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "catalogue")
        index.save(self.path)
        self.index = simcalib.Index.load(self.path, n_threads=1)  # so that no write outlasts a case
        self.plain = cycle_through(self.index.search, self.queries)
        self.category = self.frame.select_dtypes("category").columns[0]

    def teardown(self, _: str) -> None:
        self.folder.cleanup()

    def track_exclude_over_a_plain_query(self, _: str) -> float:
        """Target: at most 1.3."""
        search = partial(self.index.search, exclude=["item-7"])
        return relative_time(cycle_through(search, self.queries), self.plain)

    def track_an_unseen_level_over_a_plain_query(self, _: str) -> float:
        """Target: at most 1.3."""
        unseen = [query | {self.category: "unheard of"} for query in self.queries]
        return relative_time(cycle_through(self.index.search, unseen), self.plain)

    def over_no_partitions(self, allow: np.ndarray) -> float:
        """Both indexes are loaded, so that their memory lies alike."""
        index_of(self.frame).save(path := self.path.with_name("whole"))
        indexes = self.index, simcalib.Index.load(path, n_threads=1)
        searches = (partial(own.search, allow=own.prepare_filter(allow)) for own in indexes)
        return relative_time(*(cycle_through(search, self.queries) for search in searches))

    def track_a_narrow_filter_over_that_without_partitions(self, _: str) -> float:
        """Of a random 1%. Target: at most 1."""
        return self.over_no_partitions(np.random.default_rng(0).random(len(self.frame)) < 0.01)

    def track_a_narrow_range_over_that_without_partitions(self, _: str) -> float:
        """A filter of the 1% with the highest first number. Target: at most 1."""
        first = self.frame.iloc[:, 0]
        return self.over_no_partitions((first > first.quantile(0.99)).to_numpy())

    def track_ten_rows_over_take(self, data: str) -> float:
        """Target: at most 3."""
        index = catalogue(data)[2]
        ids = index.search(self.queries[0])[1]
        positions = np.array([int(own.removeprefix("item-")) for own in ids])
        index.rows(ids)  # the first call finds each column's type
        return relative_time(partial(index.rows, ids), partial(self.frame.take, positions))

    def track_a_new_level_over_building(self, _: str) -> float:
        """Target: at most 0.02."""
        rows = [query | {self.category: f"new {i}"} for i, query in enumerate(self.queries[:5])]
        times = [seconds(partial(self.index.add, row, row[self.category])) for row in rows]
        return float(np.median(times) / self.building)

    def track_the_first_query_over_the_median(self, _: str) -> float:
        """It has a prepared filter of half the rows, and excludes an id. The figure is that of the
        worst kind of write, or of `load`. Target: at most 5."""
        index, n, row, serial = self.index, len(self.frame), self.queries[0], count()
        halves = index.prepare_filter(np.arange(n) % 2 == 0)

        def query(index: simcalib.Index, allow: Any) -> float:
            asked = self.queries[next(serial) % N_QUERIES]
            return seconds(partial(index.search, asked, allow=allow, exclude=["item-7"]))

        usual = np.median([query(index, halves) for _ in range(N_QUERIES)])
        writes: list[Callable[[int], None]] = [
            lambda i: index.add(row, f"added-{i}"),
            lambda i: index.add(self.queries * 2, [f"batch-{i}-{j}" for j in range(2 * N_QUERIES)]),
            lambda i: index.add(row | {self.category: f"new {i}"}, f"new-{i}"),
            lambda i: index.update(f"item-{i}", row),
            lambda i: index.remove(f"item-{i + 10}"),
            lambda i: index.remove(index.ids[-n // 15 :]),  # which compacts it
        ]
        firsts = [[write(i) or query(index, halves) for i in range(3)] for write in writes]
        firsts += [[query(simcalib.Index.load(self.path, n_threads=1), None) for _ in range(3)]]
        return float(np.median(firsts, axis=1).max() / usual)

    def track_the_99th_percentile_beside_writes_over_that_alone(self, _: str) -> float:
        """Of 100 writes a second, by turns an addition and an update. Target: at most 2."""

        def tail() -> float:
            end, times = time.perf_counter() + 3, []
            while time.perf_counter() < end:
                times.append(seconds(self.plain))
            return float(np.percentile(times, 99))

        ratios = []
        for turn in range(3):
            alone = tail()
            with writing(self.index, self.queries, f"turn-{turn}"):
                ratios.append(tail() / alone)
        return float(np.median(ratios))


@contextmanager
def writing(index: simcalib.Index, rows: list[dict[str, Any]], prefix: str) -> Iterator[None]:
    """Meanwhile, another thread writes a row every 10 ms."""
    is_done, start = threading.Event(), time.perf_counter()

    def write() -> None:
        for i, row in enumerate(cycle(rows)):
            index.upsert(f"item-{i}" if i % 2 else f"{prefix}-{i}", row)
            if is_done.wait(max(0, start + (i + 1) / 100 - time.perf_counter())):
                return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        is_done.set()
        writer.join()
