"""Every observed cell comes back as it was, whatever its type and its library."""

import datetime as dt
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib import Index, complete
from simcalib.sklearn import CompletionImputer

from .cells import CONTAINERS, IN_PANDAS, TYPES, cells, draw, pl

FRAMES = ["Arrow", "pandas", "Arrow-backed", "polars"]
CASES = [(name, container) for name in TYPES for container in CONTAINERS]
CASES += [(name, "pandas") for name in IN_PANDAS]
# In these containers nothing says that levels have an order.
WITHOUT_ORDER = "dict of lists", "records"


def drawn(name, container):
    """That type, and two others at random."""
    rng = np.random.default_rng(CASES.index((name, container)))
    return draw(rng, dict.fromkeys([name, *rng.choice(list(TYPES), 2).tolist()]), container)


def assert_patched(result, table):
    given, found = cells(table), cells(result)
    assert list(found) == list(given)
    for name, items in given.items():
        assert None not in found[name], name
        assert [None if a is None else b for a, b in zip(items, found[name], strict=True)] == items


def types_of(frame):
    if isinstance(frame, pa.Table):
        return dict(zip(frame.column_names, frame.schema.types, strict=True))
    return dict(zip(frame.columns, frame.dtypes, strict=True))


@pytest.mark.parametrize(("name", "container"), CASES)
def test_fills_change_only_the_gaps(name, container):
    table = drawn(name, container)
    imputer = CompletionImputer("gaussian").set_output(transform="pandas").fit(table)
    results = complete(table, "gaussian", as_frame=True), Index(table, metric="mixed").fill(table)
    for result in results:
        assert_patched(result, table)
    assert cells(imputer.transform(table)) == cells(results[0])
    array = pd.DataFrame(
        np.asarray(complete(table, "gaussian"), object), columns=list(cells(table))
    )
    if "cents" not in array:  # which an array has as floats
        assert_patched(array, table)
    for result in results if container in FRAMES else ():
        for label, items in cells(table).items():
            is_number = isinstance(next(filter(None, items), 0), int | float)
            if None not in items or not is_number or label in ("bool", "ids", "uint64"):
                assert types_of(result)[label] == types_of(table)[label], label


@pytest.mark.parametrize(("name", "container"), CASES)
def test_rows_are_the_cells_that_were_written(name, container, tmp_path):
    table, dtype = drawn(name, container), ["f4", "f8"][len(name) % 2]
    expected, index = cells(table), Index(table, "gaussian", metric="mixed", dtype=dtype)
    assert cells(index.rows()) == expected
    assert_patched(index.rows(filled=True), table)
    if container in FRAMES:
        assert types_of(index.rows()) == types_of(table)
    index.update(range(39, -1, -1), table)
    index.add(table)
    index.remove(range(5))
    expected = {label: items[::-1][5:] + items for label, items in expected.items()}
    for step in lambda: None, index.refit:
        step()
        index.save(tmp_path / "index")
        for each in index, Index.load(tmp_path / "index", True), pickle.loads(pickle.dumps(index)):
            assert cells(each.rows()) == expected


@pytest.mark.parametrize("name", TYPES)
def test_kinds_and_fills_are_the_same_in_every_container_and_call(name):
    found = []
    for container in CONTAINERS.keys() - (WITHOUT_ORDER if name == "ordered" else ()):
        table = draw(np.random.default_rng(3), [name, "text", "int8"], container)
        index, imputer = Index(table, metric="mixed"), CompletionImputer("gaussian").fit(table)
        kinds = [field.kind for field in index._snapshot.schema.fields]
        assert [field.kind for field in imputer._schema.fields] == kinds
        found.append(
            (kinds, cells(complete(table, "gaussian", as_frame=True)), cells(index.fill(table)))
        )
    assert all(own == found[0] for own in found)


@pytest.mark.parametrize("name", TYPES)
def test_one_record_is_filled_as_in_a_table(name):
    records = draw(np.random.default_rng(3), [name, "text"], "records")
    index = Index(records, metric="mixed")
    queries = [{"x": 50.0}, {"text": "low", name: None}, records[0], records[1]]
    for query in queries:
        alone, (among,) = index.fill(query), index.fill([query])
        assert list(alone) == list(among)
        assert cells([alone]) == cells([among])
        assert all(alone[label] is item for label, item in query.items() if item is not None)


def test_a_record_needs_no_frame_library():
    code = """
import datetime, sys, simcalib
rows = [{"x": k, "c": "ab"[k % 2], "d": datetime.date(2020, 1, 1 + k)} for k in range(20)]
index = simcalib.Index(rows, metric="mixed")
print(index.fill({"x": 3, "c": "b"})["d"], index.search({"x": 3, "c": "b"}, 1)[1], end=" ")
print({"pandas", "polars", "pyarrow", "narwhals"} & sys.modules.keys())
"""
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True) == "2020-01-04 [3] set()\n"
    )


WIDER = {
    "int8": [300, 2.5, 2**70],
    "float32": [0.1, 2**60 + 1],
    "cents": [Decimal("0.125"), 7],
    "ids": [0.5],
    "coded": ["new"],
    "milliseconds": [
        dt.datetime(2020, 1, 1, 0, 0, 0, 1),
        pd.Timestamp(10**18 + 1),
        dt.datetime.max,
    ],
    "duration": [pd.Timedelta(1)],
    "text": [7],
    "bool": ["maybe"],
}


@pytest.mark.parametrize("container", [*FRAMES, "records"])
@pytest.mark.parametrize(("name", "item"), [(k, item) for k, own in WIDER.items() for item in own])
def test_a_write_that_outgrows_a_type_comes_back_or_is_refused(name, item, container):
    table = draw(np.random.default_rng(0), [name], container)
    index = Index(table, metric="mixed")
    is_unfit = name in ("text", "bool", "ids") or item in (2**70, 2**60 + 1)
    if is_unfit and container in ("Arrow", "polars"):
        with pytest.raises(TypeError, match=f"column {name!r}, which .* cannot hold"):
            index.add({name: item})
        assert cells(index.rows()) == cells(table)
    else:
        index.add({name: item})
        assert cells(index.rows())[name] == cells(table)[name] + cells([{name: item}])[name]


@pytest.mark.parametrize("item", [10**40 + 10**20 + 1, Decimal("0." + "123456789" * 4)])
def test_too_many_digits_for_an_index_are_refused_and_change_nothing(item):
    rows = [{"x": 1.0, "n": 2}, {"x": 2.0, "n": 3}]
    index = Index(rows, metric="mixed")
    for call in index.add, lambda more: Index(rows + more, metric="mixed"):
        with pytest.raises(ValueError, match=r"column 'n', which has too many digits"):
            call([{"x": 3.0, "n": item}])
    assert index.rows() == rows
    assert complete([*rows, {"x": None, "n": item}], "gaussian")[2, 1] == item


def test_a_level_that_a_file_cannot_hold_is_refused_by_save(tmp_path):
    index = Index([{"x": k, "c": frozenset([k % 2])} for k in range(9)], metric="mixed")
    with pytest.raises(TypeError, match="column 'c' has levels that a file cannot hold"):
        index.save(tmp_path / "index")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("container", FRAMES)
@pytest.mark.parametrize("name", ["ids", "int8"])
def test_integers_come_back_under_the_numeric_metrics(name, container, tmp_path):
    table = draw(np.random.default_rng(1), [name], container)
    index = Index(table, metric="euclidean", standardize=True)
    assert_patched(index.fill(table), table)
    index.add(table)
    index.save(tmp_path / "index")
    for each in index, Index.load(tmp_path / "index"):
        assert cells(each.rows())[name] == 2 * cells(table)[name]


def test_masked_arrays_keep_their_types():
    is_gap = np.arange(30) == 3
    days = np.ma.array(pd.date_range("2024", periods=30, unit="ns").to_numpy(), mask=is_gap)
    table = {"x": np.arange(30.0), "d": days, "n": np.ma.array(2**60 + np.arange(30), mask=is_gap)}
    index = Index(table, metric="mixed")
    assert index.rows([3, 5]) == {
        "x": [3, 5],
        "d": [None, dt.datetime(2024, 1, 6)],
        "n": [None, 2**60 + 5],
    }
    assert index.fill(table)["d"][3] == dt.datetime(2024, 1, 4)


@pytest.mark.skipif(not hasattr(pl, "Int128"), reason="this polars has none")
def test_integers_of_128_bits():
    table = pl.DataFrame(
        {"x": [1.0, 2, None], "n": pl.Series([2**80 + 1, None, 5], dtype=pl.Int128)}
    )
    assert Index(table, metric="mixed").rows().rows() == table.rows()
    assert complete(table, as_frame=True)["n"][0] == 2**80 + 1


@pytest.mark.parametrize("container", [*FRAMES, "records"])
@pytest.mark.parametrize("ignore", [["ids", "ordered"], [2, 3], [False, False, True, True, False]])
def test_ignored_columns_are_neither_used_nor_filled(ignore, container):
    def table_of(names):
        whole = draw(np.random.default_rng(3), ["text", "ids", "ordered", "int8"], "Arrow")
        return CONTAINERS[container](whole.select(names))

    names = ["x", "text", "ids", "ordered", "int8"]
    table, rest = table_of(names), table_of(["x", "text", "int8"])
    expected = cells(table) | cells(
        complete(rest, as_frame=True, bounds={"int8": (-9, 9)}, return_std=True)[0]
    )
    filled, std, info = complete(
        table, ignore=ignore, as_frame=True, bounds={4: (-9, 9)}, return_std=True, return_info=True
    )
    assert None in expected["ids"] + expected["ordered"]
    assert cells(filled) == expected
    assert cells(std)["ids"] == [item and 0 for item in expected["ids"]]
    assert info.transforms == (None,) * 5
    imputer = CompletionImputer(info.method, ignore=ignore, min_value={4: -9}, max_value={4: 9})
    found = imputer.set_output(transform="polars").fit(table).transform(table)
    assert cells(found) == expected


def test_an_ignored_column_of_an_array_keeps_its_gaps_and_markers(rng):
    rows = rng.normal(size=(50, 1)) + 0.1 * rng.normal(size=(50, 3))
    rows[:4, 0], rows[4:8, 0], rows[8:12, 1] = np.nan, -1, np.nan
    expected = np.column_stack([rows[:, 0], complete(rows[:, 1:], "gaussian")])
    assert_array_equal(complete(rows, "gaussian", ignore=0), expected)
    imputer = CompletionImputer("gaussian", ignore=[0], missing_values=-1, add_indicator=True)
    assert_allclose(imputer.fit_transform(rows), np.c_[expected, np.isnan(rows[:, 1])])
    assert_array_equal(complete(rows, ignore=[0, 1, 2]), rows)
    with pytest.raises(ValueError, match="ignore has 'id', which is no column"):
        complete(rows, ignore=["id"])


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_arrays_of_any_kind_keep_long_integers_and_ignored_columns():
    rows = [[1, 2**60 + 1], [None, 3], [2, 4]]
    masked = np.ma.masked_equal([[1, 2**60 + 1], [0, 3], [2, 4]], 0)
    for table in rows, masked, np.matrix(rows):
        assert complete(table)[0, 1] == 2**60 + 1
        assert complete(table, ignore=1).tolist() == [[1, 2**60 + 1], [1.5, 3], [2, 4]]


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_an_imputer_reads_later_rows_in_any_container():
    table = draw(np.random.default_rng(3), ["text", "day"], "pandas")
    imputer = CompletionImputer("gaussian").fit(table)
    expected = imputer.transform(table[:1].assign(text=None))
    x, _, day = table.iloc[0]
    for rows in [[x, None, day]], [{"day": day, "x": x}], {"x": [x], "day": [day]}:
        assert_array_equal(imputer.transform(rows), expected)
    with pytest.raises(ValueError, match="has a column 'z' that the fitted table lacks"):
        imputer.transform([{"z": 1}])


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("names", [["n", "x", "f"], ["f", "n"]])
def test_in_a_table_of_numbers_a_column_without_gaps_keeps_its_type(container, names):
    n = pa.array(range(20), "int16")
    whole = pa.table({"x": [None, *np.arange(1.0, 20)], "n": n, "f": n.cast("float32")})
    index = Index(CONTAINERS[container](whole), metric="euclidean")
    table = CONTAINERS[container](whole.select(names))
    filled = index.fill(table)
    assert type(filled) is type(table)
    assert list(cells(filled)) == (names if "x" in names else ["x", "n", "f"])
    assert list(map(type, cells(filled)["n"])) == [int] * 20
    assert_allclose(cells(filled)["x"], np.arange(20), atol=1)
    if container in FRAMES:
        for result in filled, index.fill(table[:0]), complete(table, as_frame=True):
            assert [types_of(result)[name] for name in "nf"] == [types_of(table)[k] for k in "nf"]


@pytest.fixture
def line(rng):
    return pd.DataFrame({"a": (a := rng.normal(size=40)), "b": rng.normal(a, 0.3)})


def test_columns_of_one_name_keep_their_own_integers():
    table = pd.DataFrame(np.arange(9)[:, None] * [10**13, 1], columns=["x", "x"])
    index = Index(table, metric="euclidean", standardize=True)
    assert index.rows([3]).to_numpy().tolist() == [[3 * 10**13, 3]]


@pytest.mark.parametrize(
    ("make", "given"),
    [(lambda a: 2**60 + int(1e7 * a), 2**60), (lambda a: Decimal(f"{a:.2f}"), Decimal(1))],
)
def test_the_fill_of_an_exact_column_does_not_depend_on_its_batch(make, given, line):
    index = Index(line.assign(c=list(map(make, line["a"]))), metric="mixed")
    alone, among = index.fill({"a": 0.5}), index.fill([{"a": 0, "c": given}, {"a": 0.5}])[1]
    assert among["c"] == alone["c"]


@pytest.mark.parametrize("make", [pd.array, pd.Categorical, pd.Index, pa.array])
def test_a_dict_may_hold_the_arrays_of_a_library(make):
    filled = complete({"x": [1, None, 3], "c": make([4, 5, 6])}, as_frame=True)
    assert filled["c"].tolist() == [4, 5, 6]


def test_a_column_of_only_nat_takes_the_type_and_the_zone_of_its_field(line):
    days = pd.date_range("2020", periods=40, tz="Asia/Tokyo")
    table = line.assign(n=np.arange(40), day=days, none=pd.NaT)
    filled = Index(table, metric="mixed").fill(table[:2].assign(n=pd.NaT, day=pd.NaT))
    assert (filled["n"].dtype, filled["day"].dtype) == (float, days.dtype)
    imputer = CompletionImputer(keep_empty_features=True).set_output(transform="polars")
    assert imputer.fit_transform(table)["day"].dtype.time_zone == "Asia/Tokyo"


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_blank_text_that_is_ignored_stays(output, line):
    imputer = CompletionImputer(ignore=["c"]).set_output(transform=output)
    found = imputer.fit_transform(pl.from_pandas(line.assign(c=["", " ", "a", "b"] * 10)))
    assert np.asarray(found)[:3, 2].tolist() == ["", " ", "a"]
    with pytest.raises(ValueError, match="every column of X is ignored"):
        CompletionImputer(ignore=["a", "b"]).fit(line)


def test_changing_a_result_leaves_the_table_alone(line):
    for table in line, line.assign(n=1), line.assign(c="x"):
        before, result = table.copy(deep=True), complete(table)
        result.index.name = result.columns.name = "changed"
        result.iloc[0] = result.iloc[1]
        assert (table.index.name, table.columns.name) == (None, None)
        assert table.equals(before)
