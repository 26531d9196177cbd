"""What convenience costs: a query with names, and the import."""

import compileall
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import simcalib

from .measures import relative_time

NAMES = [f"column {j}" for j in range(30)]
# Each takes the columns of one row.
FORMS = {
    "dict": lambda columns: {name: items[0] for name, items in columns.items()},
    "dict of half": lambda columns: {name: columns[name][0] for name in NAMES[::-2]},
    "pandas": pd.DataFrame,
    "pandas by column": lambda columns: pd.concat(
        [pd.Series(items, name=name) for name, items in columns.items()], axis=1
    ),
    "pandas Series": lambda columns: pd.DataFrame(columns).iloc[0],
    "polars": pl.DataFrame,
    "Arrow": pa.table,
}


class NamedQuery:
    """Half of 30 columns, on an index of 32 rows, where little but overhead is left."""

    params = (list(FORMS),)
    param_names = ("form",)
    unit = "ratio"

    def track_time_over_an_array(self, form: str) -> float:
        """Target: at most 10 for a dict, and 50 for a frame."""
        rows = np.random.default_rng(0).random((33, 30))
        index = simcalib.Index(pd.DataFrame(rows[1:], columns=NAMES), "projection", n_threads=1)
        plain = np.where(np.arange(30) % 2, rows[0], np.nan)
        named = FORMS[form](dict(zip(NAMES, plain[:, None].tolist(), strict=True)))
        return relative_time(partial(index.search, named), partial(index.search, plain))


class Import:
    params = (["import simcalib", "from simcalib import Index", "from simcalib import *"],)
    param_names = ("statement",)
    unit = "ratio"

    def setup(self, _: str) -> None:
        compileall.compile_dir(simcalib.__path__[0], quiet=1)  # as pip does

    def track_time_over_scipy(self, statement: str) -> float:
        """Target: at most 1.2 for the first. Python's own start is left out."""
        timed = "import time; t = time.perf_counter(); {}; print(time.perf_counter() - t)"
        rounds = [
            [
                float(subprocess.check_output([sys.executable, "-c", timed.format(code)]))
                for code in (statement, "import scipy.linalg, scipy.sparse")
            ]
            for _ in range(15)
        ]
        return float(np.median([own / peer for own, peer in rounds]))
