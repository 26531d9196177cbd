"""Wrote the files "table-*" beside it, under the release 2ad64ab, which could not give back the
rows of some. They must never be written again."""

import datetime as dt
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from dateutil.tz import tzutc

import simcalib

K = np.arange(12)
DAYS = pd.date_range("2024-03-25", periods=12)
TYPES = pd.DataFrame(
    {
        "x": K / 4,
        "cents": pd.array([Decimal(int(k)) / 4 for k in K], pd.ArrowDtype(pa.decimal128(10, 2))),
        "zoned": DAYS.tz_localize(tzutc()),
        "interval": pd.array(list(pd.interval_range(0, 3)) * 4),
        "sparse": pd.arrays.SparseArray(K % 3 * 1.5, fill_value=0),
        "until": pd.Series([dt.datetime.max, *DAYS[1:].to_pydatetime()], dtype=object),
        "day": DAYS.date,
        "count": pd.array([None, *K[1:] * 1001], "Int64"),
    }
)
# The table and the metric.
TABLES = {
    "types": (TYPES, "mixed"),
    "row-numbers": (pd.DataFrame({"Unnamed: 0": K, "x": K % 2}), "euclidean"),
    "row-numbers-mixed": (pd.DataFrame({"Unnamed: 0": K, "x": K % 2}), "mixed"),
    "separator": (pd.DataFrame({"a;b": K}), "euclidean"),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, (table, metric) in TABLES.items():
        index = simcalib.Index(table, "gaussian", metric=metric)
        index.save(Path(__file__).parent / f"table-{name}.simcalib")
