"""What a user sees of the library besides its results."""

import inspect
import io
import re
from functools import partial
from operator import attrgetter

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import simcalib
from simcalib import Index
from simcalib._runtime import progress

from .public import public_calls

ROWS = np.random.default_rng(0).random((300, 4))
GAPPY = np.where(ROWS < 0.1, np.nan, ROWS)


@pytest.mark.parametrize("name", list(public_calls()))
def test_a_public_call_has_an_example_and_a_short_signature(name):
    call = attrgetter(name)(simcalib)
    assert ">>>" in call.__doc__
    methods = inspect.getmembers(call, inspect.isfunction) if inspect.isclass(call) else []
    ours = [own for key, own in methods if own.__module__.startswith("simcalib") and key[0] != "_"]
    for signature in map(inspect.signature, [call, *ours]):
        assert max(map(len, map(str, signature.parameters.values())), default=0) < 60
        assert "numpy." not in str(signature)


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (
            lambda: Index(ROWS, "projection"),
            "300 x 4 float64, estimator='projection', metric='cosine'",
        ),
        (
            lambda: Index(scipy.sparse.csr_array(np.float32(ROWS)), "masked", ids=range(300)),
            "300 x 4 float32, estimator='masked', metric='cosine', sparse, integer ids",
        ),
        (
            lambda: Index(da.from_array(ROWS), metric="euclidean", standardize=True),
            "300 x 4 float64, estimator='local', metric='euclidean', standardized, "
            "model in the table's units, dask",
        ),
        (
            lambda: Index(ROWS, "gaussian"),
            "300 x 4 float64, estimator='gaussian', metric='cosine', scale-free model",
        ),
        (
            lambda: Index(pd.DataFrame({"a": [1], "b": 2}), ids=["x"]),
            "1 x 2 float64, estimator='local', metric='cosine', scale-free model, text ids, "
            "columns 'a', 'b'",
        ),
    ],
)
def test_an_index_says_what_it_holds(make, text):
    assert repr(make()) == f"<simcalib.Index of {text}>"


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


LONG_CALLS = {
    "pmc-w": lambda **bar: simcalib.complete(GAPPY[:40], "pmc-w", **bar),
    "covariance": lambda **bar: simcalib.covariance(GAPPY, **bar),
    "nearest_correlation": lambda **bar: simcalib.nearest_correlation(2 * np.eye(3) - 1, **bar),
    "evaluate": lambda **bar: simcalib.evaluate(ROWS, 0.5, **bar),
    "pairs": lambda **bar: Index(np.tile(ROWS, (4, 1)), progress=False).pairs(1, **bar),
}


@pytest.mark.parametrize("label", LONG_CALLS)
@pytest.mark.parametrize(
    ("stream", "asked", "is_shown"),
    [
        (io.StringIO, None, False),
        (io.StringIO, True, True),
        (Terminal, None, True),
        (Notebook, None, True),
        (Terminal, False, False),
    ],
)
def test_a_bar_counts_and_stays_out_of_logs(label, stream, asked, is_shown, monkeypatch):
    monkeypatch.setattr(progress, "LONG_RUN", 0)
    monkeypatch.setattr("sys.stderr", written := stream())
    LONG_CALLS[label](progress=asked)
    assert bool(written.getvalue()) == is_shown
    count = "step 0" if label == "covariance" else r"0(/| of at most )\d"
    assert bool(re.search(f"{label}:.*{count}", written.getvalue())) == is_shown


@pytest.mark.parametrize("call", [Index, simcalib.knn, partial(simcalib.complete, method="local")])
@pytest.mark.parametrize(("stream", "is_shown"), [(Terminal, True), (io.StringIO, False)])
def test_a_long_fit_shows_its_steps_on_a_terminal(call, stream, is_shown, monkeypatch):
    counted = []
    monkeypatch.setattr(progress, "LONG_RUN", 0)
    monkeypatch.setattr("tqdm.tqdm.update", lambda bar, count=1: counted.append(bar.desc))
    monkeypatch.setattr("sys.stderr", written := stream())
    call(GAPPY)
    assert (": step 0" in written.getvalue()) == (len(counted) > 10) == is_shown


@pytest.mark.parametrize("label", LONG_CALLS)
def test_a_short_run_on_a_terminal_makes_no_bar(label, monkeypatch):
    monkeypatch.setattr(progress, "LONG_RUN", np.inf)
    monkeypatch.setattr("tqdm.tqdm", lambda **options: pytest.fail("a bar was made"))
    monkeypatch.setattr("sys.stderr", written := Terminal())
    LONG_CALLS[label](progress=None)
    assert written.getvalue() == ""
