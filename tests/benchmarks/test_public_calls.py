"""The asv suite leaves out no public call."""

import inspect

import pytest

import simcalib
import simcalib.numba
import simcalib.sklearn
from benchmarks.public_calls import CASES


def public_calls():
    for name in simcalib.__all__:
        value = getattr(simcalib, name)
        if callable(value) and not name.endswith("Warning"):
            yield name
        if value in (simcalib.Index, simcalib.Calibrator):
            methods = inspect.getmembers(value, inspect.isroutine)
            yield from (f"{name}.{method}" for method, _ in methods if method[0] != "_")
    yield from (f"sklearn.{name}" for name in simcalib.sklearn.__all__)
    yield from (f"numba.{name}" for name in simcalib.numba.__all__ if name.islower())


def test_every_public_call_has_a_case():
    covered = {name for case in CASES for name in case.partition(":")[0].split()}
    assert covered == set(public_calls())


@pytest.mark.filterwarnings("ignore:Implicitly cleaning up:ResourceWarning")
@pytest.mark.parametrize("name", CASES)
def test_a_case_runs_and_does_no_worse_than_the_raw_estimate(name):
    call, error_of = CASES[name]()
    result = call()
    assert result is None if error_of is None else 0 <= error_of(result) < 1 + 1e-9
