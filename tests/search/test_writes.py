"""What `add`, `update`, `remove` and `refit` promise beyond test_live_model.py."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from simcalib import Index
from simcalib._search import edits

from ..problems import PAIRINGS, hide, scores_of, table

WEIGHTS = {"ridge": 0.01, "neighbor_weight": 50}


def with_infinity(rows):
    rows = rows.copy()
    rows[-1, 3] = np.inf
    return rows


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda index, rows: index.add(rows, ["x", "x"]), "'x' more than once"),
        (lambda index, rows: index.add(rows, ["x", "7"]), "'7', which is in the index already"),
        (lambda index, rows: index.add(rows), "pass `ids`"),
        (lambda index, rows: index.add(rows, ["x"]), "one id for each of 2 rows"),
        (lambda index, rows: index.add(rows[:, 1:], ["x", "y"]), "9 columns"),
        (lambda index, rows: index.add(with_infinity(rows), ["x", "y"]), r"rows\[1, 3\]"),
        (lambda index, rows: index.update(["1", "2"], with_infinity(rows)), r"rows\[1, 3\]"),
        (lambda index, rows: index.update(["1", "1"], rows), "'1' more than once"),
        (lambda index, rows: index.update(["1", "x"], rows), "'x', which is not in the index"),
        (lambda index, rows: index.remove(["1", "1"]), "'1' more than once"),
        (lambda index, rows: index.remove(["1", "0"]), "'0', which is not in the index"),
        (lambda index, rows: index.remove([1]), "the ids of this index are strings"),
    ],
)
def test_a_refused_write_names_its_cause_and_changes_nothing(write, message, estimator, rng):
    rows = table(rng, 62)
    index, untouched = (Index(rows[:60], estimator, ids=map(str, range(60))) for _ in range(2))
    for each in index, untouched:
        each.remove("0")
    with pytest.raises((ValueError, TypeError), match=message):
        write(index, rows[60:])
    for each in index, untouched:
        each.add(rows[61], "y")
    queries = hide(rows[:5], 0.4, rng)
    assert_array_equal(index.ids, untouched.ids)
    assert_array_equal(index.similarity(queries), untouched.similarity(queries))


def test_an_index_of_row_numbers_takes_no_ids():
    with pytest.raises(ValueError, match="numbers its rows itself"):
        Index(np.eye(2)).add([1, 1], 7)


@pytest.mark.parametrize(
    "options", [{"shrinkage": 1}, {"shrinkage": 1, "sample": 400}, {"metric": "euclidean"}]
)
@pytest.mark.parametrize("write", ["remove", "update"])
def test_local_no_longer_draws_on_a_row_that_is_gone(options, write, rng):
    """Only the twins know that the query's last feature is high. No compaction takes them out."""
    rows = rng.normal(3, 1, (500, 9))
    rows[:20] = np.r_[rng.normal(3, 1, 8), 9] + 0.01 * rng.normal(size=(20, 9))
    query = np.r_[rows[0, :8], np.nan]
    index = Index(rows, "local", **WEIGHTS, **options)
    assert index.fill(query)[8] > 7
    if write == "remove":
        index.remove(range(20))
    else:
        index.update(range(20), rows[20:40])
    assert len(rows) > 20 * edits.SLOTS_PER_REMOVED
    assert index.fill(query)[8] < 4.5


@pytest.mark.parametrize("sample", [None, 150])
@pytest.mark.parametrize(
    ("estimator", "metric"), [pair for pair in PAIRINGS if pair[1] in ("cosine", "inner_product")]
)
@pytest.mark.filterwarnings("ignore:estimator .* ignores")
def test_a_refitted_file_holds_nothing_of_a_removed_row(estimator, sample, metric, tmp_path):
    """Two indexes that differ only in that row and its id save the same bytes."""
    files, missing = [], 0 if metric == "cosine" else 0.1
    for secret in 1, 2:
        rng = np.random.default_rng(0)
        rows = table(rng, 200)
        rows[rng.random(rows.shape) < missing] = np.nan
        rows[77] = secret * rng.random(10) + 5
        ids = [f"secret {secret}" if i == 77 else f"row {i}" for i in range(200)]
        index = Index(rows, estimator, sample=sample, metric=metric, ids=ids)
        index.remove(ids[77])
        index.refit()
        index.save(tmp_path / "index")
        files.append((tmp_path / "index").read_bytes())
    assert b"secret" not in files[0]
    assert files[0] == files[1]


@pytest.mark.parametrize("standardize", [False, True])
def test_refit_gives_a_fresh_index(gappy_estimator, metric, standardize, dtype, rng):
    """The later rows lie elsewhere, and one column is constant until they come."""
    rows = table(rng, 300)
    rows[100:] += 3 * rng.normal(size=10)
    rows[:100, 4] = 2
    rows[:, 1:][rng.random((300, 9)) < 0.1] = np.nan
    options = {"metric": metric, "standardize": standardize}
    index = Index(rows[:100].astype(dtype), gappy_estimator, **options)
    index.add(rows[100:290])
    index.remove(range(0, 290, 3))
    index.refit()
    fresh = Index(rows[index.ids].astype(dtype), gappy_estimator, **options)
    assert index.weights == pytest.approx(fresh.weights)
    wanted = scores_of(fresh, rows[290:])
    tolerance = 1e4 * np.finfo(dtype).eps * np.abs(wanted).max()
    assert_allclose(scores_of(index, rows[290:]), wanted, atol=max(tolerance, 1e-8))


@pytest.mark.parametrize("kind", [np.array, csr_array])
def test_a_float32_row_does_not_make_refit_round_the_others(kind):
    rows = np.array([[1_700_000_001.0, 1], [1_700_000_002, 2]])
    index = Index(kind(rows), "masked", metric="inner_product")
    index.add(np.ones(2, np.float32))
    index.refit()
    assert_array_equal(index.similarity([1, 0]), [*rows[:, 0], 1])


def test_readers_see_a_write_whole_or_not_at_all(estimator, rng):
    """Each write moves a team of five rows at once: in, to the other end of an axis, or out."""
    axis = np.eye(10)[0]
    index = Index(np.c_[np.zeros(300), rng.normal(size=(300, 9))], estimator, ids=range(300))
    is_done, team = threading.Event(), np.arange(1000, 1005)
    everyone = index.prepare_filter(index.ids)

    def read():
        seen = set()
        while not is_done.is_set():
            ids = index.search([axis, -axis], 5)[1]
            seen.add(tuple(np.isin(ids, team).sum(axis=1)))
            assert len(index) in (300, 305)
            assert len(index.within(-axis, 0.9)[2]) in (0, 5)
            assert index.search(axis, 5, allow=everyone)[1].max() < 300
        return seen

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            for _ in range(25):
                index.add(np.tile(axis, (5, 1)), team)
                index.update(team, np.tile(-axis, (5, 1)))
                index.remove(team)
        finally:
            is_done.set()
        seen = set.union(*(reader.result() for reader in readers))
    assert seen <= {(0, 0), (5, 0), (0, 5)}


def test_writers_lose_none_of_each_others_rows(rng):
    rows = rng.normal(size=(300, 6))
    index = Index(rows[:100], "gaussian", ids=range(100))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(index.add, rows[100:], range(100, 300)))
        list(pool.map(index.remove, range(0, 300, 2)))
    assert sorted(index.ids) == list(range(1, 300, 2))
    assert_array_equal(index.search(rows[1::2], 1)[1][:, 0], range(1, 300, 2))


def test_a_mapped_index_takes_writes_and_leaves_its_file_alone(estimator, rng, tmp_path):
    rows, path = table(rng, 140), tmp_path / "index"
    in_memory = Index(rows[:100], estimator, ids=map(str, range(100)))
    in_memory.save(path)
    saved, mapped = path.read_bytes(), Index.load(path, mmap=True)
    for index in in_memory, mapped:
        index.add(rows[100], "new")
        index.update("3", rows[101])
        index.remove("4")
    queries = hide(rows[102:], 0.4, rng)
    assert_allclose(mapped.similarity(queries), in_memory.similarity(queries), atol=1e-12)
    assert path.read_bytes() == saved
    mapped.save(path)
    assert_array_equal(Index.load(path).ids, in_memory.ids)


def test_an_index_can_be_emptied_and_filled_again(estimator, rng):
    rows = table(rng, 80)
    index = Index(rows[:40], estimator)
    index.remove(index.ids)
    assert (len(index), len(index.pairs(-1)[0]), len(index.within(rows[0], -1)[1])) == (0, 0, 0)
    with pytest.raises(ValueError, match="only 0 candidates"):
        index.search(rows[0], 1)
    with pytest.raises(ValueError, match="no rows to learn from"):
        index.refit()
    index.add(rows[40:])
    assert_array_equal(index.search(rows[40:], 1)[1][:, 0], range(40, 80))


def test_an_emptied_index_has_no_sample_to_embed_with(rng):
    index = Index(table(rng, 40), sample=10)
    index.remove(index.ids)
    with pytest.raises(ValueError, match="no rows to draw a sample from"):
        index.embedder()


def test_a_sketch_forgets_removed_rows(learned, monkeypatch, rng):
    """Rows too wide for a whole second moment. Five of them hold a feature that no other has."""
    monkeypatch.setattr("simcalib._model.gaussian.covariance.MAX_DENSE_FEATURES", 5)
    rows = np.c_[table(rng, 200, 11), np.zeros(200)]
    rows[:5, -1] = 30
    index, query = Index(rows, learned, ridge=0.01, shrinkage=1), np.r_[rows[0, :-1], np.nan]
    assert index.embed(query)[-1] > 1e-3
    index.remove(range(5))
    assert abs(index.embed(query)[-1]) < 1e-7
