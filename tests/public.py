import inspect

import simcalib
import simcalib.numba
import simcalib.sklearn


def public_calls():
    for name in simcalib.__all__:
        value = getattr(simcalib, name)
        if callable(value) and not name.endswith("Warning"):
            yield name
        if value in (simcalib.Index, simcalib.Imputer, simcalib.Calibrator):
            methods = inspect.getmembers(value, inspect.isroutine)
            yield from (f"{name}.{method}" for method, _ in methods if method[0] != "_")
    yield from (f"sklearn.{name}" for name in simcalib.sklearn.__all__)
    yield from (f"numba.{name}" for name in simcalib.numba.__all__ if name.islower())
