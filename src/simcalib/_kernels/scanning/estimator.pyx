"""The compiled form of an estimator."""

cimport numpy as cnp

from ..arrays cimport output_data
from ..reports cimport ESTIMATED, report_data

cnp.import_array()


cdef class EstimatorKernel:
    def __cinit__(self):
        self.source = sc_source.SC_PRODUCTS

    def with_axes(self):
        """Itself, for rows and queries that have axes. Call it before a pipeline takes it."""
        self.has_axes = True
        return self

    cdef size_t workspace_bytes(self) noexcept nogil:
        """What one query needs of a Team's workspace, besides a sweep's."""
        return 0

    cdef int embed(self, Block block) except -1 nogil:
        """Overwrite each gappy query with its vector, and fill in its report."""
        raise NotImplementedError("this estimator cannot embed")


cdef class KeepsGaps(EstimatorKernel):
    """Leaves the queries to a source that skips their gaps."""

    def __cinit__(self, sc_source source):
        self.source = source
        self.keeps_gaps = True

    cdef int embed(self, Block block) except -1 nogil:
        return 0


cdef class CallsPython(EstimatorKernel):
    """Calls function(queries, reports, n_threads), which may give a status of its own."""

    cdef object function

    def __cinit__(self, function, double work_per_query=0, Py_ssize_t items_per_query=0):
        self.function = function
        self.work_per_query = work_per_query
        self.items_per_query = items_per_query
        self.calls_python = True

    def filling(self, sc_source source):
        """Itself, for a function that fills scaled rows, which that source is to score."""
        self.fills, self.source = True, source
        return self

    cdef int embed(self, Block block) except -1 nogil:
        with gil:
            return self.call(block)

    cdef int call(self, Block block) except -1:
        queries, reports, _ = <tuple>block.arrays
        reports["status"][:block.count] = ESTIMATED
        self.function(queries[:block.count], reports[:block.count], block.team.n_threads)
        return 0


cdef Block block_of(tuple arrays, Py_ssize_t n_features, int n_threads) except *:
    """The caller keeps `arrays` alive, and makes the scratch wide enough."""
    vectors, reports, scratch = arrays
    cdef Py_ssize_t m = len(vectors)
    return Block(
        <double *>output_data(vectors, cnp.NPY_DOUBLE, m, n_features), report_data(reports, m),
        <double *>output_data(scratch, cnp.NPY_DOUBLE, m, -1), m, Team(n_threads, NULL),
        <void *>arrays, NULL, 0,
    )
