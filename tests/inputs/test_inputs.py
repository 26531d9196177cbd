"""The table of inputs in docs/inputs.md, row by row, for every estimator."""

from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simcalib

from .. import oracles
from ..problems import hide

nan = np.nan


@pytest.fixture
def candidates(rng):
    return rng.integers(1, 100, (40, 6)).astype(float)


@pytest.fixture
def queries(rng):
    return hide(rng.integers(1, 100, (5, 6)).astype(float), 0.4, rng)


def read_only(array, _):
    array = array.copy()
    array.flags.writeable = False
    return array


def memory_mapped(array, folder):
    np.save(folder / f"{len(array)}.npy", array)
    return np.load(folder / f"{len(array)}.npy", mmap_mode="r")


def misaligned(array, _):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


CONTAINERS = {
    "list": lambda a, _: a.tolist(),
    "tuple of arrays": lambda a, _: tuple(a),
    "Fortran": lambda a, _: np.asfortranarray(a),
    "strided": lambda a, _: np.repeat(np.repeat(a, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda a, _: a[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda a, _: a.astype(">f8"),
    "float16": lambda a, _: a.astype(np.float16),
    "longdouble": lambda a, _: a.astype(np.longdouble),
    "decimal": lambda a, _: [[Decimal(item) for item in row] for row in a],
    "read-only": read_only,
    "memory-mapped": memory_mapped,
    "misaligned": misaligned,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container_equals_a_clean_array(container, estimator, candidates, queries, tmp_path):
    expected = simcalib.Index(candidates, estimator).similarity(queries)
    given = [CONTAINERS[container](array, tmp_path) for array in (candidates, queries)]
    found = simcalib.Index(given[0], estimator).similarity(given[1])
    assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("kind", [bool, "i1", "u1", ">i2", "u4", "i8", "u8"])
def test_integers_and_booleans_are_numbers(kind, estimator, candidates, queries):
    values = (candidates - 1).astype(kind)
    index, clean = (simcalib.Index(rows, estimator) for rows in (values, values.astype(float)))
    assert_array_equal(index.similarity(queries), clean.similarity(queries), strict=True)
    assert_array_equal(index.similarity(values), clean.similarity(values.astype(float)))


def test_arguments_are_never_changed(estimator, candidates, queries):
    before = candidates.copy(), queries.copy()
    index = simcalib.Index(candidates, estimator)
    index.search(queries), index.similarity(queries), index.diagnose(queries)
    simcalib.masked_cosine(queries, candidates)
    assert_array_equal(candidates, before[0])
    assert_array_equal(queries, before[1])


def masked(array, hidden_value):
    return np.ma.array(np.where(np.isnan(array), hidden_value, array), mask=np.isnan(array))


GAPS = {
    "None": lambda a: np.where(np.isnan(a), None, a).tolist(),
    "pd.NA": lambda a: pd.DataFrame(a).astype("Int64").to_numpy(object).tolist(),
    "nullable integers": lambda a: pd.DataFrame(a).astype("Int64"),
    "nullable floats": lambda a: pd.DataFrame(a).astype("Float32"),
    "sparse columns": lambda a: pd.DataFrame(a).astype(pd.SparseDtype(float)),
    "object frame": lambda a: pd.DataFrame(np.where(np.isnan(a), None, a)),
    "masked infinity": lambda a: masked(a, np.inf),
    "masked integers": lambda a: masked(a, 7).astype(int),
    "masked objects": lambda a: masked(a, 7).astype(object),
    "list of masked rows": lambda a: list(masked(a, 7)),
    "lists with np.ma.masked": lambda a: [list(row) for row in masked(a, 7)],
}


@pytest.mark.filterwarnings("ignore:Warning. converting a masked element")  # from NumPy
@pytest.mark.parametrize("gap", GAPS)
def test_every_spelling_of_a_gap(gap, estimator, candidates, queries):
    index = simcalib.Index(candidates, estimator)
    assert_array_equal(index.similarity(GAPS[gap](queries)), index.similarity(queries))


class TestDataFrames:
    @pytest.fixture
    def frames(self, candidates, queries):
        names = list("abcdef")
        return (
            pd.DataFrame(candidates, 100 + np.arange(40), names),
            pd.DataFrame(queries, list("vwxyz"), names),
        )

    def test_columns_match_by_name_and_labels_stay(self, frames, estimator, candidates, queries):
        index = simcalib.Index(frames[0], estimator)
        expected = pd.DataFrame(index.similarity(queries), frames[1].index, frames[0].index)
        shuffled = frames[1][list("cafbed")]
        pd.testing.assert_frame_equal(index.similarity(shuffled), expected)
        pd.testing.assert_series_equal(index.similarity(shuffled.loc["x"]), expected.loc["x"])
        assert_array_equal(index.search(shuffled), index.search(queries))
        rows = [shuffled.loc["v"], frames[1].loc["w"]]
        assert_array_equal(index.search(rows), index.search(queries[:2]))

    def test_a_labelled_mask_matches_by_name(self, frames):
        index, gaps = simcalib.Index(frames[0]), frames[1].isna()[list("fedcba")]
        filled = frames[1].fillna(1)[list("cafbed")]
        assert_array_equal(index.embed(filled, missing=gaps), index.embed(frames[1]))
        assert_array_equal(
            index.embed(filled.loc["x"], missing=gaps.loc["x"]), index.embed(frames[1].loc["x"])
        )

    def test_other_frames_match_by_name_too(self, frames, queries):
        class Frame(SimpleNamespace):
            def __array__(self, dtype=None, copy=None):
                return self.items

        index = simcalib.Index(frames[0])
        found = index.similarity(Frame(columns=list("fedcba"), items=queries[:, ::-1]))
        assert_array_equal(found, index.similarity(queries))

    @pytest.mark.parametrize(
        ("columns", "message"),
        [
            ("abcdeg", "queries has a column 'g' that the index lacks; rename"),
            ("abcdeff", "queries has several columns named 'f'; rename"),
        ],
    )
    def test_unmatched_columns(self, frames, columns, message):
        with pytest.raises(ValueError, match=message):
            simcalib.Index(frames[0]).search(pd.DataFrame(1, [0], list(columns)))

    def test_an_error_gives_the_position_before_matching(self, frames):
        shuffled = frames[1][list("cafbed")].copy()
        shuffled.iloc[3, 2] = np.inf
        with pytest.raises(ValueError, match=r"queries\[3, 2\] \(column 'f'\) is infinite"):
            simcalib.Index(frames[0]).search(shuffled)

    def test_float32_frames_stay_float32(self, frames):
        assert simcalib.Index(frames[0].astype("float32")).dtype == np.float32


@pytest.mark.parametrize(
    ("given", "asked", "stored"),
    [("f4", None, "f4"), (">f4", None, "f4"), ("f4", "f8", "f8"), ("i4", "f4", "f4")],
)
def test_storage_type(given, asked, stored, estimator, candidates, queries):
    index = simcalib.Index(candidates.astype(given), estimator, dtype=asked)
    assert (
        index.dtype == index.similarity(queries).dtype == index.search(queries)[0].dtype == stored
    )


@pytest.mark.parametrize(
    ("given", "stored", "power"),
    [
        ("f4", "f4", 100),
        ("f4", "f4", -100),
        ("f4", "f4", -149),
        ("f8", "f8", 1016),
        ("f8", "f8", -1000),
        ("f8", "f8", -1074),
        ("f8", "f4", 1000),
    ],
)
def test_extreme_scales(given, stored, power, estimator, candidates, queries):
    expected = simcalib.Index(candidates.astype(given), estimator, dtype=stored).similarity(queries)
    candidates, queries = (np.ldexp(rows, power).astype(given) for rows in (candidates, queries))
    found = simcalib.Index(candidates, estimator, dtype=stored).similarity(queries)
    assert_allclose(found, expected, atol=1e-12)


DEGENERATE = {
    "one candidate": lambda c: c[:1],
    "two candidates": lambda c: c[:2],
    "all the same": lambda c: np.tile(c[0], (40, 1)),
    "constant column": lambda c: np.where(np.arange(6) == 2, 5, c),
    "zero columns": lambda c: c * [1, 0, 1, 0, 0, 1],
    "duplicate columns": lambda c: c[:, [0, 0, 1, 1, 1, 2]],
    "zero candidates": lambda c: c * (np.arange(40) % 3 > 0)[:, None],
    "only zeros": lambda c: 0 * c,
}


@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_candidates(case, estimator, dtype, candidates, queries):
    candidates = DEGENERATE[case](candidates)
    found = simcalib.Index(candidates, estimator, dtype=dtype).similarity(queries)
    assert not found[:, ~candidates.any(axis=1)].any()
    if estimator != "masked":
        kernel = oracles.cosine(candidates, candidates)
        assert oracles.least_bordered_eigenvalue(kernel, found) > -1e-5
    oracle = {"masked": oracles.masked_cosine, "projection": oracles.projection}.get(estimator)
    if oracle:
        assert_allclose(found, oracle(queries, candidates), atol=1e-5)


def test_one_feature(estimator):
    scores, ids = simcalib.Index([[2], [-3], [0], [1]], estimator).search([[5], [-1]], 4)
    assert_array_equal(scores, [[1, 1, 0, -1], [1, 0, -1, -1]])
    assert_array_equal(ids, [[0, 3, 2, 1], [1, 2, 0, 3]])


@pytest.mark.parametrize("nothing", [np.empty((0, 6)), []])
def test_no_queries(nothing, valid_estimator, candidates):
    index = simcalib.Index(candidates, valid_estimator)
    assert [result.shape for result in index.search(nothing, 3)] == [(0, 3)] * 2
    assert index.similarity(nothing).shape == (0, 40)
    assert index.embed(nothing).shape == (0, 6)
    assert index.diagnose(nothing).shape == (0,)


def test_empty_queries_do_not_spoil_their_batch(estimator, candidates, queries, monkeypatch):
    monkeypatch.setattr("simcalib._runtime.blocks.BLOCK_WORK", 1)
    index = simcalib.Index(candidates, estimator)
    batch, empty = np.tile(queries, (20, 1)), [3, 40, 99]
    expected_scores, expected_ids = index.search(batch)
    expected_scores[empty], expected_ids[empty] = 0, -1
    batch[empty] = [[nan] * 6, [0] * 6, [0, nan] * 3]

    with pytest.warns(simcalib.EmptyQueryWarning, match="row 3 of queries and 2 more") as caught:
        scores, ids = index.search(batch)
    assert [warning.filename for warning in caught] == [__file__]
    assert_allclose(scores, expected_scores, atol=1e-10)
    assert_array_equal(ids, expected_ids)
    with pytest.warns(simcalib.EmptyQueryWarning):
        assert not index.similarity(batch)[empty].any()
    with pytest.warns(simcalib.EmptyQueryWarning):
        info = index.diagnose(batch)
    assert_array_equal(np.flatnonzero(info.status == "empty"), empty)
    assert_array_equal(info.n_observed[empty], [0, 6, 3])


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        ([[1, 2], [3, -np.inf]], ValueError, r"\[1, 1\] is infinite.*replace it"),
        ([[1, 2], [10**400, 1]], ValueError, r"\[1, 0\] is infinite, or too large"),
        ([[1, 2], [3j, 4]], TypeError, r"\[1, 0\] is complex.*pass the real"),
        ([[1, None], [3j, 4]], TypeError, r"\[1, 0\] is complex"),
        ([[1, 2], [3, "4"]], TypeError, r"\[1, 1\] is text \('4'\).*real numbers"),
        (
            pd.DataFrame({"a": [1, 2], "b": [None, "x"]}),
            TypeError,
            r"\[1, 1\] \(column 'b'\) is text",
        ),
        (np.zeros((2, 2), "M8[s]"), TypeError, " has dtype datetime64.*convert"),
        ([[1, 2], [3]], ValueError, " has rows of unequal length, first row 1"),
        (np.ones((2, 2, 2)), ValueError, " has 3 dimensions; reshape"),
        (3.0, ValueError, " has 0 dimensions; reshape"),
        ({1}, TypeError, " is a set"),
    ],
)
def test_bad_values_name_the_argument_position_and_remedy(bad, error, message, estimator):
    with pytest.raises(error, match="^candidates" + message):
        simcalib.Index(bad, estimator)
    index = simcalib.Index(np.eye(2), estimator)
    for method in index.similarity, index.diagnose, lambda q: index.search(q, 1):
        with pytest.raises(error, match="^queries" + message):
            method(bad)
    with pytest.raises(error, match="^Y" + message):
        simcalib.masked_cosine(np.eye(2), bad)
    with pytest.raises(error, match="^S" + message):
        simcalib.Calibrator(bad)
    with pytest.raises(error, match="^V0" + message):
        simcalib.Calibrator(np.eye(2)).calibrate(bad)


def test_a_bad_position_counts_from_the_first_block():
    candidates = np.ones((300_000, 2), np.float32)
    candidates[299_998, 1] = nan
    with pytest.raises(ValueError, match=r"candidates\[299998, 1\] is missing"):
        simcalib.Index(candidates, "projection")


def test_wrong_width(estimator, candidates):
    with pytest.raises(ValueError, match=r"queries has 5 columns, but the index has 6.*NaN"):
        simcalib.Index(candidates, estimator).search(np.ones(5))


@pytest.mark.parametrize(
    ("k", "error"),
    [(41, ValueError), (0, ValueError), (2.0, TypeError), (True, TypeError), (10**30, ValueError)],
)
def test_bad_k(k, error, candidates, queries):
    with pytest.raises(error, match=f"k is {k}.*pass"):
        simcalib.Index(candidates).search(queries, k)


@pytest.mark.parametrize("nothing", [[], [[]], np.empty((0, 3))])
def test_no_candidates(nothing, estimator):
    with pytest.raises(ValueError, match="candidates is empty; pass at least one row"):
        simcalib.Index(nothing, estimator)


@pytest.mark.parametrize("row", [[1, nan], [0, nan]])
def test_a_gap_among_candidates_that_must_be_complete(row):
    with pytest.raises(ValueError, match=r'candidates\[1, 1\] is missing.*estimator="local"'):
        simcalib.Index([[1, 2], row], "projection")


@pytest.mark.parametrize(
    "option",
    [
        {"estimator": "best"},
        {"solver": None},
        {"tol": 0},
        {"tol": nan},
        {"tol": "small"},
        {"max_iter": 0},
        {"dtype": int},
        {"dtype": "half precision"},
        {"n_threads": 0},
        {"sample": 0.5},
        {"random_state": -1},
        {"ridge": -1, "estimator": "gaussian"},
        {"degrees_of_freedom": 0},
        {"neighbor_weight": -1, "estimator": "local"},
        {"shrinkage": "some", "estimator": "local"},
    ],
)
def test_bad_options(option, candidates):
    with pytest.raises(
        (TypeError, ValueError), match=f"^{next(iter(option))} is .*; (pass|choose)"
    ):
        simcalib.Index(candidates, **option)


def test_a_size_past_lapacks_limit_is_refused_before_allocating():
    huge = np.broadcast_to(1.0, (10**6, 10**6))
    with pytest.raises(ValueError, match=r"order 1,000,000.*32,766.*solver=.cg"):
        simcalib.Index(huge, solver="newton")
    with pytest.raises(ValueError, match=r"order 32,767.*32,766"):
        simcalib.Calibrator(huge[:32767, :32767], solver="newton")
