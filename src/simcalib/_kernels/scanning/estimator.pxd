from libc.stdint cimport int64_t

from ..native cimport sc_source
from ..parallel cimport Team
from ..reports cimport Report


# Queries on their way through the pipeline.
cdef struct Block:
    double *vectors
    Report *reports
    double *scratch  # an estimator has its scratch_items for each query
    Py_ssize_t count
    Team team
    void *arrays  # those three in a tuple, for Python to see; NULL if no kernel calls_python
    const int64_t *positions  # for `embed`: where each query stood in the pipeline's block
    Py_ssize_t probes  # as in csrc/filter.h, for an estimator's own search


cdef class EstimatorKernel:
    cdef Py_ssize_t n_features  # 0 for any
    cdef Py_ssize_t scratch_items
    cdef readonly sc_source source  # what scores the vectors that it leaves
    cdef readonly Py_ssize_t items_per_query  # of the memory that it allocates in step with n
    cdef readonly double work_per_query  # about how many float32 multiply-adds it takes as long as
    cdef readonly bint calls_python
    cdef readonly bint has_axes  # as in csrc/filter.h. It reports their lengths as the terms
    cdef bint keeps_gaps
    cdef bint fills  # it takes scaled rows and fills them, and the metric then normalises those

    cdef size_t workspace_bytes(self) noexcept nogil
    cdef int embed(self, Block block) except -1 nogil


cdef Block block_of(tuple arrays, Py_ssize_t n_features, int n_threads) except *
