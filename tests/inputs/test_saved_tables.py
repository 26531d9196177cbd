"""Tables that come back from a file, or from another library, with something changed."""

import io

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simcalib
from simcalib import Index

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


@pytest.mark.parametrize("call", [simcalib.complete, simcalib.correlation, Index])
def test_a_file_that_was_split_wrongly_names_its_separator(call):
    frame = pd.read_csv(io.StringIO("a;b\n1,5;2,5\n2,5;3,25\n4,5;1,75\n"))
    with pytest.warns(UserWarning, match="separated by ';'"):
        call(frame)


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
