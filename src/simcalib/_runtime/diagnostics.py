"""Tells the user what happened to each query: warnings, and the records of `diagnose`."""

import inspect
import warnings
from typing import Any

import numpy as np

from .._kernels import Floats, Ids, Reports
from .._kernels.reports import STATUS_CODES, STATUS_NAMES, count_status

Diagnosis = np.recarray[Any, np.dtype[Any]]


class EmptyQueryWarning(UserWarning):
    """A query or a candidate had nothing observed; or under the raw cosine, a query only zeros."""


class ConvergenceWarning(UserWarning):
    """A solver reached its iteration limit. The result is valid, but not the nearest such."""


class UndefinedWarning(UserWarning):
    """The data define no variance for a column, or no correlation for a pair of columns."""


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Points at the nearest line outside simcalib."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("simcalib."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


_WARNINGS = {
    "empty": (
        EmptyQueryWarning,
        "nothing observed, or only zeros under the raw cosine; it has no neighbours (ids of -1)",
    ),
    "max_iter": (
        ConvergenceWarning,
        "the solver stopped at max_iter; the result is valid, but not converged: raise max_iter",
    ),
}


def warn_of(reports: Reports, name: str) -> None:
    """Once for each kind of trouble."""
    for status, (category, text) in _WARNINGS.items():
        if count := count_status(reports, status):
            row = np.argmax(reports["status"] == STATUS_CODES[status])
            warn_caller(f"{naming(row, count, name)}: {text}", category)


def warn_of_empty_rows(rows: Ids, name: str) -> None:
    """Among candidates."""
    if len(rows):
        text = "nothing observed; such a row has no neighbours, and is never one"
        warn_caller(f"{naming(rows[0], len(rows), name)}: {text}", EmptyQueryWarning)


def naming(first: Any, count: int, name: str) -> str:
    return f"row {first} of {name}" + (f" and {count - 1} more" if count > 1 else "")


def diagnosis(reports: Reports, moved: Floats) -> Diagnosis:
    status = np.array(STATUS_NAMES)[reports["status"]]
    fields = status, reports["multiplier"], reports["iterations"], moved, reports["n_observed"]
    names = "status,multiplier,iterations,moved,n_observed"
    return np.rec.fromarrays(fields, formats=[status.dtype, "f8", "i8", "f8", "i8"], names=names)
