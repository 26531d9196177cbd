"""metric="mixed": its definition, its containers, and its refusals."""

import copy
import datetime
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import simcalib
from simcalib import Index, knn
from simcalib.sklearn import CalibratedNeighborsTransformer, KNeighborsClassifier, NearestNeighbors

from .conftest import SIZES, make_homes, squared_terms, with_gaps


def as_dicts(frame):
    return [row.dropna().to_dict() for _, row in frame.iterrows()]


@pytest.mark.parametrize("weights", [{}, {"area": 3, "district": 0.5, "roof": 0, "built": 0}])
def test_complete_rows_have_the_distances_of_the_definition(weights, homes, gappy_estimator):
    queries = make_homes(20, 5)
    queries.loc[:3, "district"] = "a level that it has not seen"
    terms = squared_terms(queries, homes)
    expected = np.sqrt(sum(weights.get(name, 1) * own for name, own in terms.items()))
    index = Index(homes, gappy_estimator, metric="mixed", column_weights=weights)
    assert_allclose(index.distance(queries), expected, 1e-9)
    for row, query in zip(expected, queries.to_dict("records"), strict=True):
        assert_allclose(index.search(query, 5)[0], np.sort(row)[:5], 1e-9)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_euclidean_weights_come_after_standardizing(kind, standardize, rng):
    rows, weights = rng.normal(size=(50, 3)) * [1, 10, 1000], [2, 0, 0.5]
    index = Index(kind(rows), metric="euclidean", standardize=standardize, column_weights=weights)
    differences = (rows[:5, None] - rows) / (rows.std(axis=0) if standardize else 1)
    for _ in range(2):
        assert_allclose(index.distance(rows[:5]) ** 2, differences**2 @ weights, 1e-9, 1e-9)
        index.refit()


def test_a_missing_category_gets_probabilities(index, homes):
    """In the stored rows: five numbers and a rank come first, and then the four districts."""
    shares = index.vectors()[:, 6:10]
    assert shares.min() >= 0
    assert_allclose(shares.sum(axis=1), 1)
    assert np.mean(index.rows(filled=True)["district"] == homes["district"]) > 0.95


def test_an_unseen_level_tells_the_model_nothing(index):
    asked = {"area": 90, "garden": True}
    filled = index.fill(asked | {"district": "centre"})
    assert filled == index.fill(asked) | {"district": "centre"}


def test_it_finds_more_true_neighbors_than_the_fields_that_both_rows_have(index, gappy, homes):
    truth = make_homes(100, 5)
    queries = with_gaps(truth, 0.3)
    wanted = np.argsort(sum(squared_terms(truth, homes).values()))[:, :10]
    shared = np.ma.masked_invalid([*squared_terms(queries, gappy).values()]).mean(axis=0)
    ours, masked = (
        np.mean(found[:, :, None] == wanted[:, None]) * 10
        for found in (index.search(queries)[1], np.argsort(shared.filled(np.inf))[:, :10])
    )
    assert ours > masked + 0.1


def through_parquet(frame, folder):
    frame.to_parquet(folder / "t.parquet")
    return pq.read_table(folder / "t.parquet")


FORMS = {
    "arrow": lambda frame, _: pa.table(frame),
    "polars": lambda frame, _: pl.from_pandas(frame.astype({"size": object})).cast(
        {"size": pl.Enum(SIZES)}
    ),
    "parquet": through_parquet,
    "reversed": lambda frame, _: frame.iloc[:, ::-1],
    "levels": lambda frame, _: frame.assign(
        roof=frame["roof"].cat.set_categories(["tile", "unused", "flat", "slate"]),
        district=frame["district"].astype("category"),
    ),
    "nanoseconds": lambda frame, _: frame.astype({"built": "M8[ns]", "rooms": float}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_has_the_same_neighbors(form, index, gappy, tmp_path):
    table = FORMS[form](gappy, tmp_path)
    other = Index(table, metric="mixed")
    assert_array_equal(other.neighbors(5), index.neighbors(5))
    assert_array_equal(index.search(table), index.search(gappy))
    assert type(other.rows()) is type(table) is type(other.fill(table))
    assert_array_equal(Index(other.rows(), metric="mixed").neighbors()[1], index.neighbors()[1])


def test_dicts_and_csv_have_the_same_neighbors(gappy, tmp_path):
    plain = gappy.drop(columns=["size", "commute"]).round({"area": 6, "price": 6})
    plain.to_csv(path := tmp_path / "t.csv", index=False)
    expected = knn(plain, metric="mixed")
    for table in (
        as_dicts(plain),
        {name: own.to_numpy(object, na_value=None).tolist() for name, own in plain.items()},
        pd.read_csv(path, parse_dates=["built"]),
        pl.read_csv(path, try_parse_dates=True),
    ):
        assert_array_equal(knn(table, metric="mixed"), expected)


def test_one_query_in_any_form(index, gappy):
    row = gappy.iloc[7]
    distances, ids = index.search(row, 3)
    assert (distances[0], ids[0]) == (0, 7)
    for query in row.dropna().to_dict(), row.to_dict(), row.tolist(), row[::-1]:
        assert_array_equal(index.search(query, 3), (distances, ids))
    day = datetime.date(1975, 3, 1)
    for same in "1975-03-01", np.datetime64(day), pd.Timestamp(day):
        assert_array_equal(index.search({"built": same}), index.search({"built": day}))


def test_missing_hides_whole_fields(index, gappy):
    expected = index.search(gappy.drop(columns=["district", "area"]))
    assert_array_equal(index.search(gappy, missing=["district", "area"]), expected)
    assert_array_equal(index.search(gappy.iloc[:, ::-1], missing=[7, 8]), expected)


def test_dates_with_time_zones_are_instants():
    times = pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Paris")
    table = pd.DataFrame({"at": times, "x": np.arange(60.0)})
    index = Index(table, metric="mixed")
    assert index.search({"at": times[30].tz_convert("Asia/Tokyo")}, 1)[1] == 30
    assert_array_equal(index.search(pl.from_pandas(table[["at"]]), 1)[1][:, 0], np.arange(60))
    pd.testing.assert_frame_equal(index.rows(), table)
    with pytest.raises(TypeError, match="column 'at'; pass a date with a time zone"):
        index.search({"at": datetime.datetime(2024, 3, 30)})


def test_levels_are_data(tmp_path, rng):
    levels = ["nan", "None", "1", 1, 2.5, "\ud800", "\U0001f600\x00", "x" * 100_000, (1, "a")]
    table = pd.DataFrame({"x": rng.random(90), "level": pd.Series(levels * 10, dtype=object)})
    table["bin"] = pd.cut(table["x"], 3)
    Index(table, metric="mixed").save(tmp_path / "index")
    loaded = Index.load(tmp_path / "index")
    assert loaded.rows()["level"].tolist() == levels * 10
    for position, level in enumerate(levels):
        distances = loaded.distance([{"level": level}], compare="given")
        assert_array_equal(np.flatnonzero(distances == 0), np.arange(position, 90, 9))
    assert_array_equal(loaded.search(table, 1)[1][:, 0], np.arange(90))


@pytest.mark.parametrize("mmap", [False, True])
def test_it_is_saved_and_pickled_whole(mmap, gappy, tmp_path):
    index = Index(gappy, metric="mixed", column_weights={"roof": 3}, transform={"price": "log"})
    index.save(tmp_path / "index")
    for other in Index.load(tmp_path / "index", mmap), pickle.loads(pickle.dumps(index)):
        assert_array_equal(other.search(gappy), index.search(gappy))
        pd.testing.assert_frame_equal(other.rows(), gappy, rtol=1e-14)
        other.refit()
        assert (other.shape, other.columns) == (gappy.shape, tuple(gappy.columns))
        assert other.transforms == (None, None, None, "log", *[None] * 5)
        assert_allclose(other.distance(gappy[:9]), index.distance(gappy[:9]), 1e-3, 1e-12)


def test_a_new_level_or_a_first_entry_gets_its_own_code(homes):
    table = homes.assign(pool=None)
    index = Index(table, metric="mixed", ids=np.arange(300) * 2)
    more = make_homes(3, 5).assign(
        district=["centre", "docks", "east"], pool=["heated", None, "no"]
    )
    index.upsert([7, 4, 9], more)
    table = pd.concat([table[:2], more[1:2], table[3:], more[::2]]).set_axis(index.ids)
    assert index.rows()["district"].tolist() == table["district"].tolist()
    assert index.rows([7, 9])["pool"].tolist() == ["heated", "no"]
    expected = sum(squared_terms(more.drop(columns="pool"), table).values())
    found = index.distance(more.drop(columns="pool"), compare="given")
    assert_allclose(found**2, expected, 1e-9, 1e-12)


def test_writes_filters_and_thresholds_agree_with_the_distances(index, gappy):
    index = copy.copy(index)
    index.remove(range(0, 20, 2))
    index.add(as_dicts(with_gaps(make_homes(4, 5))))
    index.update(5, {"area": 80, "district": "east"})
    ids, (first, _, _) = index.ids, index.pairs(1.5)
    assert 2 * len(first) == np.sum(index.neighbors(len(ids) - 1)[0] <= 1.5) > 10
    query = {"area": 80, "roof": "flat"}
    distances = index.distance(query)
    assert set(index.within(query, 3)[2]) == set(ids[distances <= 3])
    found = index.search(query, 4, allow=ids[::3])[1]
    assert_array_equal(found, ids[::3][np.argsort(distances[::3])[:4]])


BAD_ROWS = {
    "column 'distrct' that the index lacks": {"distrct": "east"},
    "'big' in column 'area'; pass a number": {"area": "big"},
    "'12' in column 'area'": {"area": "12"},
    "inf in column 'area'": {"area": np.inf},
    "'XXL' in column 'size'; pass one of its ordered levels": {"size": "XXL"},
    "1975 in column 'built'; pass a date": {"built": 1975},
    "column 'roof'": {"area": 1, "roof": {"a": 1}},
}


@pytest.mark.parametrize("message", BAD_ROWS)
def test_a_bad_record_is_named_and_changes_nothing(message, index):
    index, row = copy.copy(index), BAD_ROWS[message]
    before = index._snapshot
    for call in index.search, index.fill, index.add, lambda row: index.update(0, row):
        with pytest.raises((TypeError, ValueError), match=message):
            call(row)
    assert index._snapshot is before


@pytest.mark.parametrize(
    ("message", "columns", "options"),
    [
        (r"column_weights\['area'\] is -1", {}, {"column_weights": {"area": -1}}),
        (r"column_weights\['area'\] is nan", {}, {"column_weights": {"area": np.nan}}),
        ("column_weights has 'aera'", {}, {"column_weights": {"aera": 2}}),
        ("column_weights are all 0", {}, {"column_weights": np.zeros(9)}),
        ("transform is for numbers", {}, {"transform": {"roof": "log"}}),
        ("column 'owner'.* names.* `ids`", {"owner": [f"n{i}" for i in range(300)]}, {}),
        ("column 'x'.* among which is '.'", {"x": ["?", *map(str, range(299))]}, {}),
        ("column 'built'.* convert it to dates", {"built": lambda t: t["built"].astype(str)}, {}),
        ('build the index with metric="mixed"', {}, {"metric": "euclidean"}),
        ('needs metric="cosine"', {}, {"estimator": "projection"}),
    ],
)
def test_a_bad_table_or_option_is_named(message, columns, options, homes):
    with pytest.raises((TypeError, ValueError), match=message):
        Index(homes.assign(**columns), **{"metric": "mixed"} | options)


def test_the_limit_of_levels():
    table = pd.DataFrame({"x": 1.0, "code": [f"c{i % 1001}" for i in range(3003)]})
    with pytest.raises(ValueError, match=r"column 'code'.* 1,001 levels"):
        Index(table, metric="mixed")


def test_the_limit_of_all_the_levels_binds_a_write_too():
    table = pd.DataFrame({name: pd.Categorical(np.arange(2000) % 666) for name in "abc"})
    with pytest.raises(ValueError, match="666 levels, and all the columns 2,664"):
        Index(table.assign(d=table["a"]), metric="mixed")
    index = Index(table, "masked", metric="mixed")
    with pytest.raises(ValueError, match="all the columns 2,001"):
        index.add({"a": -1, "b": -1, "c": -1})
    assert len(index) == 2000


def test_nothing_of_a_removed_row_is_in_the_file_after_a_refit(gappy_estimator, tmp_path):
    table = pd.DataFrame({"x": np.arange(20.0), "illness": ["flu", "cold"] * 9 + ["flu", "RARE"]})
    table = table.assign(coded=table["illness"].astype("category"), note=[None] * 19 + ["RARE"])
    index = Index(table, gappy_estimator, metric="mixed")
    index.remove(19)
    index.refit()
    index.save(tmp_path / "index")
    assert b"RARE" not in (tmp_path / "index").read_bytes()
    fresh = Index(table[:19], gappy_estimator, metric="mixed")
    assert_array_equal(index.vectors(), fresh.vectors())


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_a_constant_time_counts_in_days(unit):
    table = pd.DataFrame({"x": np.arange(20.0), "day": pd.Timestamp("2024-01-01").as_unit(unit)})
    distances, ids = Index(table, metric="mixed").search({"x": 7.1, "day": "2024-01-03"}, 3)
    assert ids.tolist() == [7, 8, 6]
    assert_allclose(distances, np.hypot(2, (ids - 7.1) / table["x"].std(ddof=0)))


@pytest.mark.parametrize("n", [200, 20_000])
@pytest.mark.parametrize("wild", [9999, -1e12])
def test_one_wild_cell_does_not_change_a_columns_unit(n, wild, rng):
    table = pd.DataFrame({"age": rng.uniform(20, 80, n).round(), "bmi": rng.normal(26, 4, n)})
    table.loc[0, "age"] = wild
    distances = Index(table, "masked", metric="mixed").distance([{"age": 25}], compare="given")
    assert_allclose(distances[0], abs(table["age"] - 25) / table["age"][1:].std(ddof=0), 1e-9, 1e-9)


def test_long_integers_that_are_close_count_as_one_column(rng):
    table = pd.DataFrame({"id": 2**60 + rng.permutation(1000), "x": rng.normal(size=1000)})
    assert Index(table, metric="mixed").vectors()[:, 0].std() == pytest.approx(1)


@pytest.mark.parametrize("m", [1, 5])
def test_radius_neighbors_of_a_dict_of_columns(m, homes):
    model, queries = NearestNeighbors(metric="mixed").fit(homes), homes[["area", "rooms"]][:m]
    found = model.radius_neighbors_graph(queries.to_dict("list"), 3)
    assert_array_equal(found.toarray(), model.radius_neighbors_graph(queries, 3).toarray())


def test_what_cannot_take_records_says_why(index):
    import simcalib.numba

    with pytest.raises(ValueError, match="takes records"):
        simcalib.numba.prepare(index)
    for rows in da.ones((9, 2)), scipy.sparse.eye_array(3):
        with pytest.raises(TypeError, match="sparse or in Dask"):
            Index(rows, metric="mixed")
    with pytest.raises(ValueError, match='column_weights needs metric="euclidean"'):
        Index(np.eye(3), column_weights=[1, 2, 3])


def test_fills_have_the_types_of_the_fields(index, gappy, homes):
    filled, std = index.fill(gappy, return_std=True)
    assert not filled.isna().any(axis=None)
    assert (filled.dtypes == gappy.dtypes).drop("rooms").all()
    assert ((filled == gappy) | gappy.isna()).all(axis=None)
    assert_array_equal(std["district"].isna(), gappy["district"].isna())
    for name in "area", "built":
        is_covered = abs(filled[name] - homes[name]) <= 1.645 * std[name]
        assert 0.78 < is_covered[gappy[name].isna()].mean() <= 1


def test_evaluate_hides_whole_fields():
    result = simcalib.evaluate(make_homes(600), [0.4, ["district", "area"]], metric="mixed")
    recalls = result.to_frame().groupby("method")["recall"].mean()
    assert recalls["local"] > max(recalls["mean fill"], recalls["masked"])


def test_the_scikit_learn_classes(index, gappy, homes):
    assert_array_equal(NearestNeighbors(metric="mixed").fit(gappy).kneighbors(), index.neighbors(5))
    graph = CalibratedNeighborsTransformer(metric="mixed").fit_transform(gappy)
    assert_array_equal(graph.indices.reshape(300, 6), index.search(gappy, 6)[1])
    rows, labels = gappy.drop(columns="district"), homes["district"]
    weights = {"column_weights": {"price": 9, "roof": 0}}
    model = KNeighborsClassifier(metric="mixed", metric_params=weights).fit(
        rows[:200], labels[:200]
    )
    assert model.score(rows[200:], labels[200:]) > 0.9
    assert list(model.feature_names_in_) == list(rows.columns)
    assert_array_equal(model.predict(as_dicts(rows[200:])), model.predict(rows[200:]))
