"""Columns of every type in each library, and their cells as exact Python values."""

import datetime as dt
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dateutil.tz import tzoffset

pl = pytest.importorskip("polars")
PARIS = ZoneInfo("Europe/Paris")
LEVELS = ["low", "middle", "high"]
EPOCH = dt.datetime(1970, 1, 1)
# The night on which Paris has two o'clock twice.
AUTUMN = int(dt.datetime(2024, 10, 26, 20, tzinfo=dt.UTC).timestamp()) * 10**6
LAST = (dt.datetime.max - EPOCH) // dt.timedelta(microseconds=1)


def _levels(levels, ordered=False):
    def make(k):
        codes = pa.array([None if own is None else own % len(levels) for own in k], "int8")
        return pa.DictionaryArray.from_arrays(codes, levels, ordered=ordered)

    return make


def _of(function, dtype):
    return lambda k: pa.array([None if own is None else function(own) for own in k], dtype)


# Each makes an Arrow array from whole numbers below 100, with None for a gap.
TYPES = {
    "float64": _of(lambda k: 1e3 + k / 7, "float64"),
    "float32": _of(lambda k: k / 7, "float32"),
    "int8": _of(lambda k: k - 50, "int8"),
    "int64": _of(lambda k: k * 1000, "int64"),
    "ids": _of(lambda k: 2**60 + 1001 * k + 1, "int64"),
    "extremes": _of(lambda k: -(2**63) + k if k % 2 else 2**63 - 1 - k, "int64"),
    "uint64": _of(lambda k: 2**64 - 1 - k, "uint64"),
    "cents": _of(lambda k: Decimal(k * 37) / 100, pa.decimal128(10, 2)),
    "decimal": _of(lambda k: 10**18 + Decimal(k * 37) / 10**6, pa.decimal128(28, 6)),
    "bool": _of(lambda k: k > 50, "bool"),
    "text": _of(lambda k: LEVELS[k % 3], "string"),
    "coded": _levels(LEVELS),
    "ordered": _levels(LEVELS, ordered=True),
    "bytes": _of(lambda k: bytes([200 + k % 3]), "binary"),
    "clock": _of(lambda k: dt.time(k % 3, 30), pa.time64("us")),
    "day": _of(lambda k: 100 * k - 3000, "date32"),
    "milliseconds": _of(lambda k: 10**12 + 1234567 * k, pa.timestamp("ms")),
    "midnights": _of(lambda k: 86400 * 10**6 * k, pa.timestamp("us")),
    "until": _of(lambda k: LAST if k > 70 else AUTUMN + k, pa.timestamp("us")),
    "nanoseconds": _of(lambda k: AUTUMN * 1000 + 1000003 * k, pa.timestamp("ns")),
    "zoned": _of(lambda k: AUTUMN + k % 9 * 3600 * 10**6, pa.timestamp("us", "Europe/Paris")),
    "zoned ns": _of(lambda k: AUTUMN * 1000 + 31 * k, pa.timestamp("ns", "Europe/Paris")),
    "duration": _of(lambda k: 60 * 10**6 * (k - 9), pa.duration("us")),
    "duration ns": _of(lambda k: 100 + 31 * k, pa.duration("ns")),
}
# Types that only pandas has, from a nullable column of those numbers.
IN_PANDAS = {
    "interval": lambda k: pd.cut(k, [-1, 30, 60, 100]),
    "period": lambda k: _objects(k, lambda k: pd.Period("2020-01") + k % 3).astype("period[M]"),
    "dates as levels": lambda k: pd.to_datetime(k % 3, unit="D").astype("category"),
    "sparse": lambda k: k.astype(float).astype(pd.SparseDtype(float, 0)),
    "seconds": lambda k: pd.to_datetime(k, unit="s").astype("M8[s]"),
    "dateutil": lambda k: pd.to_datetime(k, unit="D").dt.tz_localize(tzoffset("CET", 3600)),
    "uuid": lambda k: _objects(k, lambda k: UUID(int=k % 3)),
    "tuples": lambda k: _objects(k, lambda k: (k % 2, dt.date(2020, 1, 1))),
    "huge": lambda k: _objects(k, lambda k: 10**25 + k),
    "of all kinds": lambda k: _objects(k, lambda k: [2.5, 3, 2**60 + 1][k % 3]),
}


def _objects(k, function):
    return pd.Series([None if own is pd.NA else function(int(own)) for own in k], dtype=object)


def _nullable(table):
    kinds = {pa.int8(): "Int8", pa.int64(): "Int64", pa.uint64(): "UInt64", pa.bool_(): "boolean"}
    return table.to_pandas(
        types_mapper={k: pd.api.types.pandas_dtype(v) for k, v in kinds.items()}.get
    )


def _polars(table):
    frame = pl.from_arrow(table)
    return frame.cast({"ordered": pl.Enum(LEVELS)}) if "ordered" in frame.columns else frame


# Each converts an Arrow table.
CONTAINERS = {
    "Arrow": lambda table: table,
    "pandas": _nullable,
    "Arrow-backed": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": _polars,
    "dict of Arrow": lambda table: dict(zip(table.column_names, table.columns, strict=True)),
    "dict of polars": lambda table: _polars(table).to_dict(),
    "dict of lists": lambda table: table.to_pydict(),
    "records": lambda table: table.to_pylist(),
}


def draw(rng, names, container, n=40):
    """A table of those types, all of which follow its column x. Half of them have gaps."""
    x, columns = rng.integers(100, size=n), {}
    for name in names:
        gaps = (rng.random(n) < 0.25 * rng.integers(2)) & (np.arange(n) != 1)
        columns[name] = [None if lacks else int(k) for k, lacks in zip(x, gaps, strict=True)]
    x = np.where(np.arange(n) == 1, np.nan, x + rng.random(n))
    shared = {name: TYPES[name](k) for name, k in columns.items() if name in TYPES}
    table = CONTAINERS[container](pa.table({"x": pa.array(x, from_pandas=True)} | shared))
    for name in sorted(columns.keys() - shared.keys()):
        table[name] = IN_PANDAS[name](pd.Series(columns[name], dtype="Int64"))
    return table


def cells(table):
    """A list for each column, with None for a gap. A time is a count of nanoseconds."""
    if isinstance(table, list):
        table = {name: [row[name] for row in table] for name in table[0]}
    names = (
        table.column_names
        if isinstance(table, pa.Table)
        else list(getattr(table, "columns", table))
    )
    return {name: [_exact(item) for item in _items(table[name])] for name in names}


def _items(column):
    column = column.to_arrow() if isinstance(column, pl.Series) else column
    return column.to_pylist() if hasattr(column, "to_pylist") else list(column)


def _exact(item):
    if not isinstance(item, tuple) and pd.isna(item):
        return None
    if isinstance(item, dt.datetime | np.datetime64):
        time = pd.Timestamp(item)
        whole = int(time.asm8.astype("M8[us]").astype(int))
        return "zoned" if time.tz else "naive", whole * 1000 + time.nanosecond
    if isinstance(item, dt.timedelta | np.timedelta64):
        return "duration", pd.Timedelta(item).value
    return item.item() if isinstance(item, np.generic) else item
