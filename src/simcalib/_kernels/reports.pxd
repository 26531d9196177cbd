cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t


# Named by STATUS_NAMES.
cdef enum Status:
    RAW
    EMPTY
    COMPLETE
    INTERIOR
    BOUNDARY
    MAX_ITER
    ESTIMATED
    TAYLOR
    HANDED_OVER
    # The query has no answer.
    INFINITE
    DAMAGED
    MISUSED


cdef struct Report:
    double multiplier
    int64_t n_observed
    int iterations
    int status
    # Of its axis, as in csrc/filter.h.
    double term
    uint64_t key


cdef Report *report_data(cnp.ndarray reports, Py_ssize_t count) except NULL
