"""An index that is written to, filtered, and searched by threshold. float32, on one thread."""

import itertools
import resource
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import faiss
import numpy as np

import simcalib

from .baselines.search import plain_searches, unit_rows
from .datasets import hide, speed_split, sums_of_sift
from .measures import K, cycle_through, peak_bytes, recall_of_ids, relative_time, seconds
from .tiers import always_and_slow, slow

# The options of `Index`, and the share of the candidates' entries that is missing.
KINDS = {
    "projection": ({"estimator": "projection"}, 0),
    "gaussian": ({"estimator": "gaussian"}, 0),
    "local": ({"estimator": "local"}, 0),
    "masked, gappy": ({"estimator": "masked"}, 0.2),
    "gaussian, gappy": ({"estimator": "gaussian"}, 0.2),
    "local, gappy": ({"estimator": "local"}, 0.2),
}
N_WRITES = 1000


def rows_for(kind: str, rows: np.ndarray) -> np.ndarray:
    missing = KINDS[kind][1]
    return hide(rows, missing, np.random.default_rng(1)) if missing else rows


def index_of(kind: str, rows: np.ndarray, **more: object) -> simcalib.Index:
    return simcalib.Index(rows, n_threads=1, **KINDS[kind][0], **more)


def text_ids(numbers: range) -> list[str]:
    return [f"item-{number}" for number in numbers]


@slow
class OneWrite:
    """The mean of 1,000 calls, with string ids. An index takes its turn 100 calls at a time."""

    params = (list(KINDS),)
    param_names = ("index",)
    timeout = 600

    def setup(self, kind: str) -> None:
        complete = sums_of_sift(1_000_000 + N_WRITES)
        new, rows = np.split(rows_for(kind, complete), [N_WRITES])
        indexes = [index_of(kind, rows[:n], ids=text_ids(range(n))) for n in (10_000, len(rows))]
        old_ids = np.random.default_rng(0).permutation(text_ids(range(10_000))).tolist()
        writes: dict[str, Callable[[simcalib.Index, int], None]] = {
            "add": lambda index, i: index.add(new[i], f"new-{i}"),
            "update": lambda index, i: index.update(old_ids[i], new[i]),
            "remove": lambda index, i: index.remove(old_ids[-1 - i]),
        }

        def turn(write: Callable, index: simcalib.Index, first: int) -> float:
            return seconds(lambda: [write(index, i) for i in range(first, first + 100)])

        self.means = {}
        for name, write in writes.items():
            turns = [[turn(write, each, i) for each in indexes] for i in range(0, N_WRITES, 100)]
            self.means[name] = np.sum(turns, axis=0) / N_WRITES
        plain = plain_searches(complete[N_WRITES:], complete[0]).values()
        self.plain = min(np.median([seconds(search) for _ in range(15)]) for search in plain)

    def track_most_growth_at_100_times_the_rows(self, _: str) -> float:
        """Of `add`, `update` and `remove`. Target: at most 2."""
        return max(large / small for small, large in self.means.values())

    def track_most_plain_searches(self, _: str) -> float:
        """Target: under 0.05."""
        return max(large for _, large in self.means.values()) / self.plain


@slow
class AfterWrites:
    """100,000 rows get 10,000 single adds, and then lose a fifth, a row at a time."""

    params = (list(KINDS),)
    param_names = ("index",)
    timeout = 600

    def setup(self, kind: str) -> None:
        self.complete, self.queries, self.truth = speed_split("110000 sums", 200)
        rows = rows_for(kind, self.complete)
        self.index = index_of(kind, rows[:100_000])
        for row in rows[100_000:]:
            self.index.add(row)
        for number in np.random.default_rng(0).permutation(len(rows))[: len(rows) // 5]:
            self.index.remove(number)
        self.fresh = index_of(kind, rows[self.index.ids], ids=self.index.ids)
        self.index.search(self.queries[0])  # the first query after a write is timed on its own

    def track_query_over_a_fresh_index(self, _: str) -> float:
        """Target: at most 1.3."""
        calls = (cycle_through(each.search, self.queries) for each in (self.index, self.fresh))
        return relative_time(*calls)

    def track_recall_lost(self, _: str) -> float:
        """Target: at most 0.01."""
        ids = self.index.ids
        wanted = simcalib.Index(self.complete[ids], "masked", ids=ids).search(self.truth, K)[1]
        found = (each.search(self.queries, K)[1] for each in (self.fresh, self.index))
        return float(np.subtract(*(recall_of_ids(each, wanted) for each in found)))

    def track_slowdown_of_the_first_query_after_a_write(self, _: str) -> float:
        ratios = []
        for number, query in zip(self.index.ids[:50], self.queries[:50], strict=True):
            self.index.update(number, self.complete[number])
            first, second = (seconds(partial(self.index.search, query)) for _ in range(2))
            ratios.append(first / second)
        return float(np.median(ratios))


class Filtered:
    """One gappy query, over one without a filter. The allowed rows are drawn at random."""

    params = (
        always_and_slow(["100000 sums"], ["100000 sums", "1000000 sums"]),
        always_and_slow(["gaussian"], KINDS),
    )
    param_names = ("data", "index")
    timeout = 600

    def setup(self, data: str, kind: str) -> None:
        rows, self.queries, _ = speed_split(data, 50)
        self.index = index_of(kind, rows_for(kind, rows))

    def mask(self, share: float) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(self.index)) < share * len(self.index)

    def over_unfiltered(self, allow: object) -> float:
        return relative_time(
            cycle_through(lambda query: self.index.search(query, allow=allow), self.queries),
            cycle_through(self.index.search, self.queries),
            duration=1,
        )

    def track_half_prepared(self, *_: str) -> float:
        """Target: at most 1.15."""
        return self.over_unfiltered(self.index.prepare_filter(self.mask(0.5)))

    def track_half_as_a_mask(self, *_: str) -> float:
        """Target: at most 1.15."""
        return self.over_unfiltered(self.mask(0.5))

    def track_a_thousandth_prepared(self, *_: str) -> float:
        """Target: at most 0.2."""
        return self.over_unfiltered(self.index.prepare_filter(self.mask(0.001)))

    def track_a_thousandth_as_ids(self, *_: str) -> float:
        """Target: at most 0.2."""
        return self.over_unfiltered(np.flatnonzero(self.mask(0.001)))


@slow
class Pairs:
    """At 100,000 x 128. The threshold leaves a row about 1.4 partners."""

    params = ([0.96],)
    param_names = ("threshold",)
    timeout = 600

    def setup(self, _: float) -> None:
        self.rows = sums_of_sift(100_000)
        self.index = simcalib.Index(self.rows, "masked", n_threads=1)

    def track_speedup_over_faiss(self, threshold: float) -> float:
        """Target: above 1."""
        flat, rows = faiss.IndexFlatIP(128), unit_rows(self.rows)
        flat.add(rows)
        return relative_time(
            lambda: flat.range_search(rows, threshold),
            lambda: self.index.pairs(threshold, progress=False),
            min_rounds=1,
        )

    def track_partners_of_a_row(self, threshold: float) -> float:
        return 2 * len(self.index.pairs(threshold, progress=False)[0]) / len(self.rows)

    def track_scratch_growth_at_four_times_the_rows(self, _: float) -> float:
        """With no result to hold. Target: at most 4, where n^2 would give 16."""
        small = simcalib.Index(self.rows[:25_000], "masked", n_threads=1)
        large, small = (
            peak_bytes(lambda i=i: i.pairs(2, progress=False)) for i in (self.index, small)
        )
        return large / small


@slow
class Churn:
    """10,000 x 32 with gaps and string ids: adds, updates, removals and filtered searches."""

    timeout = 3600

    def track_megabytes_grown_in_a_million_operations(self) -> float:
        """The most resident memory in their last tenth, less that in their second, on Linux. Each
        tenth spans many compactions. Target: 0."""
        rng = np.random.default_rng(0)
        rows = hide(sums_of_sift(20_000)[:, :32], 0.2, rng)
        index = simcalib.Index(rows[:10_000], "local", ids=text_ids(range(10_000)), n_threads=1)
        allow = index.prepare_filter(text_ids(range(0, 5000, 2)))
        upcoming, peaks = itertools.cycle(rows), np.zeros(10)
        for step in range(250_000):
            index.add(next(upcoming), f"item-{10_000 + step}")
            index.update(f"item-{rng.integers(5000)}", next(upcoming))
            index.remove(f"item-{5000 + step}")
            index.search(next(upcoming), allow=allow)
            if step % 100 == 0:
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                peaks[step // 25_000] = max(peaks[step // 25_000], pages)
        return float(peaks[-1] - peaks[1]) * resource.getpagesize() / 1e6


@slow
class MappedText:
    params = (["ids", "labels"],)
    param_names = ("strings",)

    def track_mapping_time_at_100_times_the_rows(self, strings: str) -> float:
        """1,000,000 x 16 against 10,000 x 16. Target: at most 2."""
        import pandas

        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, str(n)) for n in (1_000_000, 10_000)]
            for path in paths:
                ids = text_ids(range(int(path.name)))
                frame = pandas.DataFrame(np.random.default_rng(0).random((len(ids), 16)), ids)
                simcalib.Index(frame, "projection", ids=ids if strings == "ids" else None).save(
                    path
                )
            return relative_time(*(lambda p=p: simcalib.Index.load(p, mmap=True) for p in paths))
