"""The kernels of several stores as one, whose rows are theirs in turn."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int64_t

from ..native cimport SC_GIVEN, SC_STORE, sc_panels, sc_sweep
from ..parallel cimport Team
from .store cimport StoreKernel

cnp.import_array()

cdef enum:
    MOST_PARTS = 64


@cython.final
cdef class Joined(StoreKernel):
    """`hidden` and `ranks`, as in csrc/filter.h, are for all the rows. A part's own is unused."""

    cdef tuple parts
    cdef cnp.ndarray ranks
    cdef Py_ssize_t n_parts
    cdef void *kernels[MOST_PARTS]
    cdef sc_panels[MOST_PARTS] shapes

    def __cinit__(self, parts, hidden, ranks):
        self.parts = tuple(parts)
        if not 0 < len(self.parts) <= MOST_PARTS:
            raise ValueError("there are too few or too many parts")
        cdef StoreKernel part, first = self.parts[0]
        self.rows = sc_panels(NULL, 0, first.rows.n_features, first.rows.itemsize)
        self.scan_dtype = first.scan_dtype
        for part in self.parts:
            if (
                part.rows.n_features != first.rows.n_features
                or part.rows.itemsize != first.rows.itemsize
                or (part.rows.data == NULL) != (first.rows.data == NULL)
                or part.rows.n_rows == 0
                or part.calls_python
            ):
                raise ValueError("the parts do not match")
            self.kernels[self.n_parts] = <void *>part
            self.shapes[self.n_parts] = part.rows
            self.n_parts += 1
            self.rows.n_rows += part.rows.n_rows
            self.n_items += part.n_items
            self.scan_work += part.scan_work
            self.allocates |= part.allocates
            self.has_head |= part.has_head
            self.extra_workspace = max(self.extra_workspace, part.extra_workspace)
        self.panels = NULL if first.rows.data == NULL else &self.shapes[0]
        self.hide(hidden)
        if ranks is not None:
            self.ranks = np.require(ranks, np.int64, "CA")
            if ranks.shape != (self.rows.n_rows,) or self.rows.n_rows > INT32_MAX:
                raise ValueError("the ranks do not match the rows")
            self.filter.ranks = <int64_t *>cnp.PyArray_DATA(self.ranks)

    cdef int scan(self, sc_sweep sweep, Team team) except -1 nogil:
        """The parts share one sink, so that the best hits so far screen the next part's rows."""
        cdef int itemsize = sweep.rows.itemsize
        cdef Py_ssize_t i
        if sweep.source == SC_GIVEN:
            raise NotImplementedError("joined rows cannot take given values")
        for i in range(self.n_parts):
            sweep.rows = self.shapes[i]
            sweep.rows.itemsize = itemsize
            (<StoreKernel>self.kernels[i]).scan(sweep, team)
            sweep.resumes = True
            sweep.first_row += sweep.rows.n_rows
            if sweep.sink == SC_STORE:
                sweep.values = <char *>sweep.values + sweep.rows.n_rows * itemsize
        return 0
