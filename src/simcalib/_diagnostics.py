"""Tells the user what happened to each query: warnings, and the records of `diagnose`."""

import warnings
from typing import Any

import numpy as np

from ._kernels.reports import STATUS_CODES, STATUS_NAMES, count_status
from ._table import Floats, Reports

Diagnosis = np.recarray[Any, np.dtype[Any]]

_STATUS_NAMES = np.array(STATUS_NAMES)
_FIELDS = [
    ("status", _STATUS_NAMES.dtype),
    ("multiplier", np.float64),
    ("iterations", np.int64),
    ("moved", np.float64),
    ("n_observed", np.int64),
]


class EmptyQueryWarning(UserWarning):
    """A query had nothing observed, or only zeros. Its scores are 0 and its ids are -1."""


class ConvergenceWarning(UserWarning):
    """A solver reached its iteration limit. The result is valid, but not the nearest such."""


_WARNINGS = {
    "empty": (
        EmptyQueryWarning,
        "nothing observed, or only zeros; such a query scores 0 and has ids of -1",
    ),
    "max_iter": (
        ConvergenceWarning,
        "the solver stopped at max_iter; the result is valid, but not converged: raise max_iter",
    ),
}


class Troubles:
    """Counts the troubled queries of a call's blocks, so as to warn once of each kind."""

    __slots__ = ("_found",)

    def __init__(self) -> None:
        self._found: dict[str, list[int]] = {}  # status: [first row, count]

    def note(self, first_row: int, reports: Reports) -> None:
        for status in _WARNINGS:
            if count := count_status(reports, status):
                row = first_row + int(np.argmax(reports["status"] == STATUS_CODES[status]))
                self._found.setdefault(status, [row, 0])[1] += count

    def warn(self, name: str) -> None:
        """Call this from a function that a public method calls."""
        for status, (row, count) in self._found.items():
            category, text = _WARNINGS[status]
            others = f" and {count - 1} more" if count > 1 else ""
            warnings.warn(f"row {row} of {name}{others}: {text}", category, stacklevel=4)


def warn_of(reports: Reports, name: str) -> None:
    troubles = Troubles()
    troubles.note(0, reports)
    troubles.warn(name)


def empty_diagnosis(n_queries: int) -> Diagnosis:
    return np.recarray(n_queries, _FIELDS)


def describe(reports: Reports, moved: Floats, out: Any) -> None:
    out["status"] = _STATUS_NAMES[reports["status"]]
    out["moved"] = moved
    for field in "multiplier", "iterations", "n_observed":
        out[field] = reports[field]
