"""What the kernels record about each query."""

import numpy as np

cimport numpy as cnp

cnp.import_array()

STATUS_NAMES = (
    "raw", "empty", "complete", "interior", "boundary", "max_iter", "estimated", "taylor",
    "handed_over", "infinite", "damaged", "misused",
)
STATUS_CODES = {name: code for code, name in enumerate(STATUS_NAMES)}

cdef cnp.dtype REPORT = np.dtype(
    [
        ("multiplier", "f8"), ("n_observed", "i8"), ("iterations", "i4"), ("status", "i4"),
        ("term", "f8"), ("key", "u8"),
    ],
    align=True,
)


def blank_reports(count):
    return np.zeros(count, REPORT)


cdef Report *report_data(cnp.ndarray reports, Py_ssize_t count) except NULL:
    if not (
        reports is not None
        and cnp.PyArray_EquivTypes(reports.descr, REPORT)
        and cnp.PyArray_NDIM(reports) == 1
        and cnp.PyArray_ISCARRAY(reports)
        and count in (-1, reports.shape[0])
    ):
        raise ValueError("a kernel was given reports of the wrong type, layout or length")
    return <Report *>cnp.PyArray_DATA(reports)


def count_status(cnp.ndarray reports, str name):
    cdef const Report *items = report_data(reports, -1)
    cdef int status = STATUS_CODES[name]
    cdef Py_ssize_t q, count = 0
    for q in range(reports.shape[0]):
        count += items[q].status == status
    return count
