"""One table gives the same answers, whichever library holds it and whatever file it came from."""

import datetime
import io
import pickle
from functools import partial

import dask.array as da
import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simcalib
from simcalib import Index
from simcalib import sklearn as ours

from .. import problems

pl = pytest.importorskip("polars")
nan = np.nan
NAMES = list("abcdef")


def through(suffix, reader):
    def convert(frame):
        getattr(frame, f"to_{suffix}")(file := io.BytesIO(), index=False)
        return reader(io.BytesIO(file.getvalue()))

    return convert


# Each converts a plain pandas frame.
KINDS = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "Arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "polars with NaN": lambda frame: pl.from_pandas(frame, nan_to_null=False),
    "Arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "record batch": lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
    "pandas CSV": through("csv", pd.read_csv),
    "polars CSV": through("csv", pl.read_csv),
    "Arrow CSV": through("csv", pyarrow.csv.read_csv),
    "pandas Parquet": through("parquet", pd.read_parquet),
    "polars Parquet": through("parquet", pl.read_parquet),
    "Arrow Parquet": through("parquet", pyarrow.parquet.read_table),
}
LIBRARIES = ["pandas", "nullable", "Arrow-backed", "polars", "Arrow"]


def named(rows):
    return pd.DataFrame(rows, columns=NAMES[: rows.shape[1]])


def reversed_columns(frame):
    return frame[frame.columns[::-1]]


_rng = np.random.default_rng(0)
WHOLE = np.round(problems.table(_rng, 60, 6) * [8, 8, 8, 8, 1, 1]) / [8, 8, 8, 8, 1, 1]
GAPPY = problems.hide(WHOLE, 0.1, _rng)
QUERIES = np.where(np.arange(6) == 2, nan, GAPPY[:5])  # with a column that is all gaps
MASK = _rng.random(QUERIES.shape) < 0.15
SQUARE = np.round(np.corrcoef(WHOLE.T) * 64) / 64
FIXED = np.zeros((6, 6), bool)
FIXED[0, 1] = FIXED[1, 0] = True
CLASSES = np.arange(60) % 2


def written(T, Q):
    index = Index(T(GAPPY), metric="euclidean")
    index.add(Q(QUERIES))
    index.update(range(5), Q(QUERIES))
    return index.vectors()


def refined(T, Q):
    index = Index(T(WHOLE), "local")
    return index.embedder().refine(Q(QUERIES), index.vectors(np.tile(np.arange(40), (5, 1))))


# T makes a table of rows, and Q one whose columns may be in another order.
CALLS = {
    "knn": lambda T, Q: simcalib.knn(Q(QUERIES), T(GAPPY), 3),
    "search": lambda T, Q: Index(T(GAPPY)).search(Q(QUERIES), 3, missing=Q(MASK)),
    "one query": lambda T, Q: Index(T(WHOLE)).search(Q(QUERIES[:1]), 3),
    "within": lambda T, Q: np.concatenate(Index(T(WHOLE)).within(Q(QUERIES), 0.95)),
    "similarity": lambda T, Q: Index(T(WHOLE)).similarity(Q(QUERIES)),
    "distance": lambda T, Q: Index(T(GAPPY), metric="euclidean").distance(Q(QUERIES)),
    "embed": lambda T, Q: Index(T(WHOLE)).embed(Q(QUERIES)),
    "refine": refined,
    "fill": lambda T, Q: Index(T(GAPPY)).fill(T(QUERIES), missing=Q(MASK)),
    "matrix": lambda T, Q: Index(T(WHOLE)).matrix(Q(QUERIES)),
    "diagnose": lambda T, Q: Index(T(WHOLE)).diagnose(Q(QUERIES)).moved,
    "writes": written,
    "masked_cosine": lambda T, Q: simcalib.masked_cosine(Q(QUERIES), T(GAPPY)),
    "cosine_similarity": lambda T, Q: simcalib.cosine_similarity(Q(QUERIES), T(WHOLE)),
    "Calibrator": lambda T, Q: simcalib.Calibrator(T(np.eye(6))).calibrate(Q(QUERIES)),
    "correlation": lambda T, Q: simcalib.correlation(T(GAPPY)),
    "covariance": lambda T, Q: simcalib.covariance(T(GAPPY), "pairwise"),
    "nearest_correlation": lambda T, Q: simcalib.nearest_correlation(
        T(SQUARE), T(FIXED), min_eigenvalue=0.01, weights=T(1 + SQUARE**2)
    ),
    "nearest_covariance": lambda T, Q: simcalib.nearest_covariance(T(4 * SQUARE)),
    "complete": lambda T, Q: simcalib.complete(T(GAPPY), "local"),
    "evaluate": lambda T, Q: [
        score[2:4] for score in simcalib.evaluate(T(WHOLE), Q(MASK), 2, progress=False).scores
    ],
    "imputer": lambda T, Q: ours.CompletionImputer("local").fit(T(GAPPY)).transform(T(QUERIES)),
    "neighbours": lambda T, Q: ours.NearestNeighbors().fit(T(GAPPY)).kneighbors(T(QUERIES)),
    "vote": lambda T, Q: ours.KNeighborsClassifier().fit(T(GAPPY), CLASSES).predict(T(QUERIES)),
    "mean": lambda T, Q: ours.KNeighborsRegressor().fit(T(GAPPY), CLASSES).predict(T(QUERIES)),
    "graph": lambda T, Q: ours.CalibratedNeighborsTransformer().fit_transform(T(GAPPY)).toarray(),
    "transduce": lambda T, Q: (
        ours.TransductiveClassifier("lrmc").fit(T(GAPPY), CLASSES).predict(T(QUERIES))
    ),
    "mahalanobis": lambda T, Q: ours.GappyCovariance().fit(T(GAPPY)).mahalanobis(T(QUERIES)),
}


@pytest.mark.parametrize("call", CALLS)
def test_every_kind_of_table_gives_the_answer_of_an_array(call):
    expected = CALLS[call](np.asarray, np.asarray)
    for name, convert in KINDS.items():
        found = CALLS[call](
            lambda rows, convert=convert: convert(named(rows)),
            lambda rows, convert=convert: convert(reversed_columns(named(rows))),
        )
        assert_allclose(np.asarray(found).astype(float), expected, rtol=1e-10, err_msg=name)


@pytest.mark.parametrize("kind", LIBRARIES)
@pytest.mark.parametrize(
    "column",
    [["x1"] * 60, [datetime.date(2020, 1, 1)] * 60, pd.date_range("2020-01-01", periods=60)],
    ids=["text", "date", "datetime"],
)
def test_a_column_of_text_or_dates_is_an_error_that_names_it(kind, column):
    def spoilt(rows):
        return KINDS[kind](named(rows).assign(d=column[: len(rows)]))

    def sound(rows):
        return KINDS[kind](named(rows))

    for call in CALLS.keys() - {"complete", "imputer"}:
        with pytest.raises(TypeError, match="column 'd'"):
            CALLS[call](spoilt, spoilt)
    for call in "one query", "search", "writes":
        with pytest.raises(TypeError, match="column 'd'"):
            CALLS[call](sound, spoilt)


@pytest.mark.parametrize("kind", LIBRARIES)
def test_the_same_kind_comes_out(kind):
    table, index = KINDS[kind](named(GAPPY)), Index(named(GAPPY))
    matrix, info = simcalib.covariance(table, return_info=True)
    frames = [
        *index.fill(table, return_std=True),
        *simcalib.complete(table, as_frame=True, return_std=True),
        simcalib.correlation(table),
        matrix,
        info.overlaps,
    ]
    for frame in frames:
        assert (type(frame), nw.from_native(frame).columns) == (type(table), NAMES)
    others = index.similarity(table), simcalib.complete(table, "gaussian")
    wanted = pd.DataFrame if isinstance(table, pd.DataFrame) else np.ndarray
    assert set(map(type, others)) == {wanted}
    assert isinstance(simcalib.complete(GAPPY, "gaussian", as_frame=True), pd.DataFrame)
    assert type(index.fill(pl.Series(GAPPY[0]))) is pl.Series


@pytest.mark.parametrize("kind", [*LIBRARIES, "polars CSV", "Arrow CSV", "polars Parquet"])
def test_categories_keep_their_types_in_every_library(kind):
    whole = pd.DataFrame(
        {
            "x": np.arange(40) % 2 + np.arange(40) / 1000,
            "text": ["no", "yes"] * 20,
            "coded": pd.Categorical(["off", "on"] * 20),
            "flag": pd.array([False, True] * 20),
        }
    )
    table = KINDS[kind](whole.mask(np.eye(40, 4, 1, bool)))
    filled = nw.from_native(simcalib.complete(table, "gaussian", as_frame=True))
    assert filled.to_dict(as_series=False) == whole.to_dict("list")
    assert filled.schema == nw.from_native(table).schema
    for output, wanted in ("pandas", pd.DataFrame), ("polars", pl.DataFrame):
        found = ours.CompletionImputer("gaussian").set_output(transform=output).fit_transform(table)
        assert type(found) is wanted
        assert nw.from_native(found).to_dict(as_series=False) == whole.to_dict("list")


@pytest.mark.parametrize(
    "query",
    [
        {"f": 3, "a": 1.5},
        {"f": np.int8(3), "a": np.float16(1.5), "b": None, "c": pd.NA},
        {"f": [3], "a": [1.5]},
        [{"f": 3, "a": 1.5}],
        pd.Series({"f": 3, "a": 1.5}),
        pd.DataFrame({"f": [3], "a": [1.5]}),
        pl.DataFrame({"f": [3], "a": [1.5], "b": [None]}),
        pl.LazyFrame({"f": [3], "a": [1.5]}),
        pa.table({"f": [3], "a": [1.5]}),
    ],
    ids=type,
)
def test_the_columns_that_a_query_lacks_are_missing(query):
    index, plain = Index(named(GAPPY), metric="euclidean"), np.array([1.5, nan, nan, nan, nan, 3])
    for call in index.search, index.embed, index.distance:
        assert_allclose(np.ravel(call(query)), np.ravel(call(plain)))
    filled = index.fill(query)
    filled = filled[0] if isinstance(filled, list) else filled
    assert_allclose([np.asarray(filled[name]).item() for name in NAMES], index.fill(plain))
    with pytest.raises(ValueError, match="rows lacks the column"):
        index.add(query)


@pytest.mark.parametrize("make", [dict, pd.Series, lambda row: pl.DataFrame([row])])
def test_an_unknown_name_or_a_bad_value_in_one_query_is_an_error(make):
    index = Index(named(WHOLE))
    with pytest.raises(ValueError, match="has a column 'z' that the index lacks"):
        index.search(make({"a": 1.0, "z": 2.0}))
    with pytest.raises(TypeError, match=r"\(column 'b'\) is text"):
        index.search(make({"a": 1.0, "b": "2"}))
    with pytest.raises(ValueError, match=r"\(column 'b'\) is infinite"):
        index.search(make({"b": np.inf}))


def test_names_are_never_guessed():
    with pytest.raises(ValueError, match="goes by name, but the columns of the index have none"):
        Index(WHOLE).search(dict(zip(NAMES, WHOLE[0], strict=True)))
    with pytest.raises(ValueError, match="lacks the column 5"):
        Index(pd.DataFrame(WHOLE)).search(pd.DataFrame(WHOLE[:1, 1:]))
    assert_array_equal(
        Index(WHOLE).embed({3: 1, 0: 2}), Index(WHOLE).embed([2, nan, nan, 1, nan, nan])
    )


@pytest.mark.parametrize(
    "missing",
    [
        ["d", "b"],
        {"b", "d"},
        pd.Index(["b", "d"]),
        pl.Series(["b", "d"]),
        pa.array(["b", "d"]),
        [1, 3],
        [False, True, False, True, False],
        {"d": True, "b": True, "a": False},
        pd.Series([True, None, False], list("bda"), "boolean"),
        pd.DataFrame({"d": [True], "b": [None]}, dtype="boolean"),
        pl.DataFrame({"d": [True], "f": [False], "b": [True]}),
        pl.Series([False, True, False, None, False]),
    ],
    ids=type,
)
def test_gaps_by_name_or_by_the_querys_own_positions(missing):
    index, query = Index(named(WHOLE)), named(WHOLE[:3])[list("edcba")]
    expected = index.embed(np.where([1, 0, 1, 0, 1, 0], WHOLE[:3], nan))
    assert_array_equal(index.embed(query, missing=missing), expected)
    with pytest.raises(ValueError, match="missing has 'z', which is no column"):
        index.embed(query, missing="z")


@pytest.mark.parametrize(
    "make",
    [
        pd.Series,
        lambda rows: pd.Series(rows).to_numpy(),
        lambda rows: pd.DataFrame({"vector": rows}),
        lambda rows: pl.Series(rows, dtype=pl.List(pl.Float32)),
        lambda rows: pl.DataFrame({"vector": rows}, {"vector": pl.Array(pl.Float32, 6)}),
        lambda rows: pa.array(rows, pa.list_(pa.float32())),
        lambda rows: pa.chunked_array([rows], pa.list_(pa.float32(), 6)),
    ],
)
def test_a_column_of_embeddings_is_rows(make):
    rows = np.float32(WHOLE)
    index = Index(make(list(rows)))
    assert index.dtype == np.float32
    assert_array_equal(index.vectors(), Index(rows).vectors())
    with pytest.warns(simcalib.EmptyQueryWarning):
        assert index.search(make([rows[7].tolist(), None]), 1)[1].tolist() == [[7], [-1]]


def test_gaps_that_numpy_would_drop():
    column = pa.array([None, 2.0]).dictionary_encode()
    index = Index(np.eye(2), "masked")
    for query in column, pa.chunked_array([column]):
        assert index.diagnose(query).n_observed == 1
    assert list(index.diagnose(pa.table({"a": column, "b": [1, 1]})).n_observed) == [1, 2]
    with pytest.raises(TypeError, match="ids holds None"):
        Index(np.eye(2), ids=pa.chunked_array([pa.array(["a", None]).dictionary_encode()]))

    masked = da.ma.masked_array(da.from_array(WHOLE, (25, 6)), np.isnan(GAPPY))
    assert_allclose(simcalib.masked_cosine(masked), simcalib.masked_cosine(GAPPY))
    assert_allclose(Index(masked, "masked").similarity(masked), simcalib.masked_cosine(GAPPY))


@pytest.mark.parametrize(
    ("table", "dtype"),
    [
        (named(WHOLE).astype("float32[pyarrow]"), np.float32),
        (named(WHOLE).astype("Float32"), np.float32),
        (pl.from_pandas(named(WHOLE)).cast(pl.Float32), np.float32),
        (pa.table(named(np.float32(WHOLE))), np.float32),
        (pl.DataFrame({"a": [1, None]}, {"a": pl.Int8}).with_columns(b=True), np.float64),
        (pl.DataFrame({"a": [1, 2], "b": [1, 2]}, {"a": pl.Decimal(5, 2), "b": pl.Int128}), float),
    ],
    ids=type,
)
def test_a_frame_is_float32_only_if_every_column_is(table, dtype):
    assert Index(table, "masked").dtype == dtype


def test_labels_of_several_levels_are_kept():
    labels = pd.MultiIndex.from_product([["x", "y"], [1, 2, 3]], names=["kind", "number"])
    square = pd.DataFrame(np.eye(6), labels, labels)
    found = simcalib.Calibrator(square).calibrate(square.iloc[:2, ::-1])
    pd.testing.assert_frame_equal(found, square[:2])
    index = Index(pd.DataFrame(GAPPY, columns=labels))
    pd.testing.assert_index_equal(index.fill(square.iloc[:, ::-1]).columns, labels[::-1])
    pd.testing.assert_index_equal(index.fill(square.iloc[:, 1:]).columns, labels)


def test_nan_may_label_a_column(tmp_path):
    frame = pd.DataFrame(WHOLE, columns=[1.5, nan, 2, 3, 4, 5])
    (index := Index(frame)).save(tmp_path / "index")
    for each in index, Index.load(tmp_path / "index"), pickle.loads(pickle.dumps(index)):
        for queries in frame[:3], frame.iloc[:3, ::-1], frame.iloc[:1]:
            assert_array_equal(each.embed(queries), index.embed(WHOLE[: len(queries)]))


def test_the_estimators_read_numbers_from_text_as_scikit_learn_does():
    imputer = ours.CompletionImputer("gaussian")
    text = named(GAPPY).map(str, na_action="ignore")
    assert_array_equal(imputer.fit_transform(text), imputer.fit_transform(GAPPY))


def test_a_lazy_frame_is_read_once():
    table = pl.DataFrame({"x": np.arange(40.0), "text": [None, *"ab" * 19, "a"]})
    lazy = table.lazy().sort(pl.col("x").shuffle())
    imputer = ours.CompletionImputer("gaussian").set_output(transform="polars")
    for filled in simcalib.complete(lazy, "gaussian", as_frame=True), imputer.fit_transform(lazy):
        assert filled.sort("x")[1:].equals(table[1:])


def test_a_dict_of_series_goes_by_their_labels():
    column = pd.Series(WHOLE[:, 0])
    assert simcalib.correlation({"a": column, "b": column.sort_values()}).loc["a", "b"] > 0.95


def test_masks_with_other_labels_or_none():
    square, fixed = named(SQUARE).set_axis(NAMES), named(FIXED).set_axis(NAMES)
    repair = partial(simcalib.nearest_correlation, min_eigenvalue=0.01)
    expected, unlabelled = repair(SQUARE, FIXED), pl.from_pandas(square)
    for mask in fixed, pd.DataFrame(FIXED), pl.DataFrame(FIXED), pl.from_pandas(fixed)[::1, ::-1]:
        assert_array_equal(repair(unlabelled, mask), expected)
    assert_array_equal(repair(square.iloc[:4, :4], fixed), repair(SQUARE[:4, :4], FIXED[:4, :4]))
    with pytest.raises(ValueError, match="no labels for its rows"):
        repair(unlabelled, pl.from_pandas(fixed.iloc[::-1, ::-1]))
    index = Index(named(WHOLE))
    found = index.embed(named(QUERIES), missing=pl.DataFrame(MASK))
    assert_array_equal(found, index.embed(QUERIES, missing=MASK))
