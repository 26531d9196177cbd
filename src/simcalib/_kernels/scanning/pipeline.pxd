cimport cython
from libc.stdint cimport int64_t

from .estimator cimport Block, EstimatorKernel
from ..interface cimport Vector
from .metric cimport MetricKernel
from ..native cimport sc_axes, sc_filter
from ..parallel cimport Team
from .filter cimport RowFilter
from .store cimport StoreKernel


# For each query, k scores: those of the best rows, which go to `ids`, or without ids all n.
cdef struct Results:
    void *scores
    int itemsize
    int64_t *ids
    Py_ssize_t k
    sc_filter filter


@cython.final
cdef class Pipeline:
    cdef readonly MetricKernel metric
    cdef readonly EstimatorKernel estimator
    cdef readonly StoreKernel store
    cdef readonly bint calls_python, embeds

    cdef Py_ssize_t scratch_items(self, Py_ssize_t k) noexcept nogil
    cdef sc_filter filter_of(self, RowFilter row_filter, Py_ssize_t n_queries) except *
    cdef int answer(self, Block block, Results results) except -1 nogil
    cdef int answer_one(
        self, Vector query, double *memory, Results results, Team team
    ) except -1 nogil
    cdef int encode_and_embed(self, Block block, sc_axes given) except -1 nogil
    cdef int embed_gappy(self, Block block) except -1 nogil
