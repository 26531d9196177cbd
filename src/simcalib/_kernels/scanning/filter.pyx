"""What a scan knows of its queries besides their vectors: the arrays of csrc/filter.h."""

import numpy as np

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t

from ..arrays cimport vector_data

cnp.import_array()


@cython.final
cdef class RowFilter:
    """`hidden` takes the place of the store's own hidden rows, so it must include them."""

    def __cinit__(
        self, hidden=None, starts=None, excluded=None, terms=None, keys=None, Py_ssize_t probes=0
    ):
        self.probes = probes
        if keys is not None:
            self.terms = np.require(terms, np.float64, "CA")
            self.keys = np.require(keys, np.uint64, "CA")
        if hidden is not None:
            self.hidden = np.require(hidden, np.uint8, "C")
        if starts is not None:
            self.starts = np.require(starts, np.int64, "CA")
            self.excluded = np.require(excluded, np.int64, "CA")
            if starts.ndim != 1 or np.any(np.diff(starts, prepend=0, append=excluded.size) < 0):
                raise ValueError("the excluded rows are out of order or range")

    def __reduce__(self):
        axes = self.terms, self.keys
        return RowFilter, (self.hidden, self.starts, self.excluded, *axes, self.probes)

    cdef sc_filter over(self, sc_filter own, Py_ssize_t n_rows, Py_ssize_t n_vectors) except *:
        """A store's own filter, with this one laid over it."""
        if self.hidden is not None:
            if cnp.PyArray_SIZE(self.hidden) != (n_rows + 7) // 8:
                raise ValueError("the filter does not match the rows")
            own.hidden = <uint8_t *>cnp.PyArray_DATA(self.hidden)
        if self.starts is not None:
            if self.starts.shape[0] != n_vectors + 1:
                raise ValueError("the filter does not match the queries")
            own.starts = <int64_t *>cnp.PyArray_DATA(self.starts)
            own.excluded = <int64_t *>cnp.PyArray_DATA(self.excluded)
        if self.keys is not None:
            own.axes.terms = <const double *>vector_data(self.terms, cnp.NPY_DOUBLE, n_vectors)
            own.axes.keys = <const uint64_t *>vector_data(self.keys, cnp.NPY_UINT64, n_vectors)
        own.probes = self.probes
        return own

    def with_axes(self, terms, keys):
        return RowFilter(self.hidden, self.starts, self.excluded, terms, keys, self.probes)

    def with_probes(self, probes):
        return RowFilter(self.hidden, self.starts, self.excluded, self.terms, self.keys, probes)

    def of_queries(self, slice queries not None):
        starts = None if self.starts is None else self.starts[queries.start:queries.stop + 1]
        axes = () if self.keys is None else (self.terms[queries], self.keys[queries])
        return RowFilter(self.hidden, starts, self.excluded, *axes, probes=self.probes)

    def of_rows(self, first, count):
        """For a store of only these rows, which it numbers from 0."""
        hidden = self.hidden
        if hidden is not None:
            bits = np.unpackbits(hidden[first // 8:(first + count + 7) // 8], bitorder="little")
            hidden = np.packbits(bits[first % 8:][:count], bitorder="little")
        excluded = None if self.starts is None else self.excluded - first
        return RowFilter(hidden, self.starts, excluded, self.terms, self.keys)


cdef RowFilter copy_of(sc_filter filter, Py_ssize_t n_rows, Py_ssize_t n_vectors):
    hidden = starts = excluded = terms = keys = None
    if filter.hidden != NULL:
        hidden = copy_items(filter.hidden, (n_rows + 7) // 8, cnp.NPY_UINT8)
    if filter.starts != NULL:
        starts = copy_items(filter.starts, n_vectors + 1, cnp.NPY_INT64) - filter.starts[0]
        excluded = copy_items(filter.excluded + filter.starts[0], starts[n_vectors], cnp.NPY_INT64)
    if filter.axes.keys != NULL:
        terms = copy_items(filter.axes.terms, n_vectors, cnp.NPY_DOUBLE)
        keys = copy_items(filter.axes.keys, n_vectors, cnp.NPY_UINT64)
    return RowFilter(hidden, starts, excluded, terms, keys)


cdef copy_items(const void *items, cnp.npy_intp count, int type_number):
    return cnp.PyArray_SimpleNewFromData(1, &count, type_number, <void *>items).copy()
