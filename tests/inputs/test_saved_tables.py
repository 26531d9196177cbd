"""Tables that come back from a file, or from another library, with something changed."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import simcalib
from simcalib import Index
from simcalib.sklearn import PCA, CompletionImputer

from .. import problems

pl = pytest.importorskip("polars")


@pytest.fixture
def frame(rng):
    rows = problems.hide(rng.normal(size=(60, 2)) @ rng.normal(size=(2, 4)), 0.1, rng)
    return pd.DataFrame(rows, pd.Index(rng.permutation(60) * 7, name="patient"), list("abcd"))


def through_parquet(frame):
    frame.to_parquet(file := io.BytesIO())
    return pyarrow.parquet.read_table(file)


@pytest.mark.parametrize("convert", [pa.table, pa.RecordBatch.from_pandas, through_parquet])
@pytest.mark.parametrize("metric", ["euclidean", "mixed"])
def test_the_index_of_pandas_is_no_column_in_arrow(frame, convert, metric):
    table = convert(frame)
    assert "patient" in table.column_names
    assert_array_equal(simcalib.knn(table, metric=metric), simcalib.knn(frame, metric=metric))
    assert_array_equal(simcalib.complete(table), simcalib.complete(frame))
    assert simcalib.correlation(table).column_names == list("abcd")


STRUCTS = {
    "polars": lambda frame: pl.from_pandas(frame).to_struct(),
    "polars frame": lambda frame: pl.from_pandas(frame).to_struct("row").to_frame(),
    "Arrow": lambda frame: pa.table(frame).to_struct_array(),
}


@pytest.mark.parametrize("kind", STRUCTS)
@pytest.mark.parametrize("metric", ["euclidean", "mixed"])
def test_a_column_of_structs_goes_by_name(frame, kind, metric):
    index = Index(frame := frame.reset_index(drop=True), metric=metric)
    assert_array_equal(index.search(STRUCTS[kind](frame[list("dbca")])), index.search(frame))


@pytest.mark.parametrize("bad", ["(0.41)", "\N{MINUS SIGN}0.41"])
@pytest.mark.parametrize("call", [simcalib.knn, simcalib.complete, simcalib.correlation])
def test_the_one_bad_cell_of_a_column_is_named(frame, bad, call):
    frame["c"] = frame["c"].fillna(0).astype(str)
    frame.iloc[17, 2] = bad
    with pytest.raises(TypeError, match=r"'c'.*0\.41\)?'"):
        call(frame)


CALLS = {
    "complete": simcalib.complete,
    "correlation": simcalib.correlation,
    "knn": lambda table: simcalib.knn(table, k=1, metric="euclidean"),
    "records": lambda table: simcalib.knn(table, k=1, metric="mixed"),
    "imputer": lambda table: CompletionImputer().fit_transform(table),
    "PCA": lambda table: PCA(2).fit(table).transform(table),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("text", "used", "mark"),
    [
        ("a;b\n1,5;2,5\n2,5;3,25\n", ",", ";"),
        ("a,b\n1,\n2,x\n", ";", ","),
        ("a b\n1 2\n3 4\n", ",", " "),
    ],
)
def test_a_file_that_was_split_wrongly_is_refused(call, text, used, mark):
    with pytest.raises(ValueError, match=f"separated by {mark!r}"):
        CALLS[call](pd.read_csv(io.StringIO(text), sep=used))


def test_a_name_with_a_separator_is_fine_where_the_index_has_it(frame):
    index = Index(frame.rename(columns={"a": "a|b"}), metric="euclidean")
    assert_array_equal(index.search([{"a|b": 1}]), index.search([[1, None, None, None]]))
    assert len(Index(pd.DataFrame({"home city": ["New York", "San Jose"]}), metric="mixed")) == 2
    assert simcalib.complete(pd.DataFrame({"kg, net": [1, None, 3]})).iloc[1, 0] == 2


def with_row_numbers(frame, suffix="csv", reader=pd.read_csv):
    """The frame as it comes back from a file, with and without its index as a column."""
    tables = []
    for index in True, False:
        getattr(frame.rename_axis(None), f"to_{suffix}")(file := io.BytesIO(), index=index)
        tables.append(reader(io.BytesIO(file.getvalue())))
    return tables


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "how", [("csv", pd.read_csv), ("csv", pl.read_csv), ("parquet", pl.read_parquet)]
)
def test_saved_row_numbers_are_no_feature(frame, call, how):
    numbered, clean = with_row_numbers(frame, *how)
    found = np.asarray(CALLS[call](numbered))
    if call in ("complete", "imputer"):
        assert_array_equal(found[:, at := 0 if how[0] == "csv" else -1], frame.index)
        found = np.delete(found, at, axis=1)
    assert_array_equal(found, CALLS[call](clean))


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "mixed"])
def test_an_index_gives_saved_row_numbers_back(frame, metric, tmp_path):
    numbered, clean = with_row_numbers(frame)
    index, other = Index(numbered[:50], metric=metric), Index(clean[:50], metric=metric)
    assert (index.columns, index.shape) == (tuple("abcd"), (50, 4))
    for queries in numbered, clean, numbered.to_dict("records"):
        assert_array_equal(index.search(queries), other.search(clean))
        assert_array_equal(other.search(queries), other.search(clean))
    assert_array_equal(index.search(numbered, missing=[1]), other.search(clean, missing=["a"]))
    assert_array_equal(index.search(numbered, missing=numbered.isna()), other.search(clean))
    pd.testing.assert_frame_equal(index.fill(numbered), numbered.fillna(other.fill(clean)))
    assert index.fill({"Unnamed: 0": 7, "a": 1}) == {"Unnamed: 0": 7} | other.fill({"a": 1})
    index.add(numbered[50:59])
    index.add(clean[59:])
    index.refit()
    index.save(tmp_path / "index")
    for each in index, Index.load(tmp_path / "index"):
        assert each.rows()["Unnamed: 0"][:59].tolist() == frame.index[:59].tolist()
        assert pd.isna(each.rows([59])["Unnamed: 0"]).all()


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_scikit_learn_counts_saved_row_numbers_among_the_columns_that_come_in(frame):
    numbered, clean = with_row_numbers(frame)
    steps = CompletionImputer().set_output(transform="pandas"), PCA(1)
    model, other = make_pipeline(*steps).fit(numbered), clone(make_pipeline(*steps)).fit(clean)
    assert model.get_feature_names_out().tolist() == ["pca0"]
    assert_allclose(model.transform(numbered.to_numpy()), other.transform(clean))
    assert model.score(numbered) == pytest.approx(other.score(clean))


def test_options_by_position_count_the_row_numbers(frame):
    numbered, clean = with_row_numbers(frame)
    found = simcalib.knn(numbered, metric="euclidean", column_weights={1: 9})
    assert_array_equal(found, simcalib.knn(clean, metric="euclidean", column_weights={"a": 9}))


def test_such_a_column_of_anything_else_is_a_feature_and_warns(frame):
    with pytest.warns(UserWarning, match="looks like saved row labels"):
        assert simcalib.correlation(frame.rename(columns={"a": "Unnamed: 0"})).shape == (4, 4)


@pytest.mark.parametrize("codes", [["01234", "20500", "90210", "30301"], ["00", "01", "02", "03"]])
def test_digits_with_a_leading_zero_are_codes_in_every_call(codes, rng):
    kind = np.arange(80) % 4
    whole = pd.DataFrame({"x": rng.normal(kind, 0.01), "y": kind % 2, "z": kind // 3})
    whole["zip"] = np.array(codes, object)[kind]
    gappy = whole.assign(zip=whole["zip"].mask(whole.index < 8))
    imputer = CompletionImputer().set_output(transform="pandas")
    for fill in simcalib.complete, imputer.fit_transform, Index(gappy, metric="mixed").fill:
        assert fill(gappy)["zip"].tolist() == whole["zip"].tolist()


@pytest.mark.skipif(not hasattr(pl, "Categories"), reason="this polars has none")
def test_the_named_categories_of_polars_are_kept():
    kind = pl.Categorical(pl.Categories("colours"))
    colours = pl.Series(["red", "blue", None, "red"] * 5, dtype=kind)
    frame = pl.DataFrame({"colour": colours, "x": [1.0, 5, 5, 1] * 5})
    filled = simcalib.complete(frame, as_frame=True)
    assert filled.schema["colour"] == kind
    assert filled["colour"].to_list() == ["red", "blue", "blue", "red"] * 5


def test_a_dask_frame_is_taken_as_pandas(frame):
    import dask.dataframe

    index, lazy = Index(frame), dask.dataframe.from_pandas(frame, npartitions=2, sort=False)
    assert_array_equal(index.search(lazy), index.search(frame))
    pd.testing.assert_frame_equal(index.fill(lazy), index.fill(frame))


def test_embeddings_may_start_with_many_nulls(rng):
    rows = rng.normal(size=(30, 4))
    frame = pd.DataFrame({"embedding": [None] * 150 + list(rows)})
    with pytest.warns(simcalib.EmptyQueryWarning):
        found = Index(rows).similarity(frame)
    assert_allclose(found[150:], Index(rows).similarity(rows))
