"""What a scan knows of its queries besides their vectors: the arrays of csrc/filter.h."""

import numpy as np

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t

from ..native cimport SC_PROBED_K

cnp.import_array()

PROBED_K = SC_PROBED_K


@cython.final
cdef class RowFilter:
    """`hidden` takes the place of the store's own hidden rows, so it must include them."""

    def __cinit__(
        self, hidden=None, starts=None, excluded=None, terms=None, keys=None, Py_ssize_t probes=0,
        arranged=None, double hidden_share=0, double probe_growth=0,
    ):
        self.probes, self.hidden_share, self.probe_growth = probes, hidden_share, probe_growth
        self.hidden, self.arranged = plain(hidden, cnp.NPY_UINT8), plain(arranged, cnp.NPY_UINT8)
        self.terms, self.keys = plain(terms, cnp.NPY_DOUBLE), plain(keys, cnp.NPY_UINT64)
        self.starts, self.excluded = plain(starts, cnp.NPY_INT64), plain(excluded, cnp.NPY_INT64)
        if starts is not None and not ascend(self.starts, len(self.excluded)):
            raise ValueError("the excluded rows are out of order or range")

    def __reduce__(self):
        axes = self.terms, self.keys
        return RowFilter, (self.hidden, self.starts, self.excluded, *axes, self.probes)

    cdef sc_filter over(self, sc_filter own, Py_ssize_t n_rows, Py_ssize_t n_vectors) except *:
        """A store's own filter, with this one laid over it."""
        if self.hidden is not None:
            own.hidden = <uint8_t *>items_of(self.hidden, (n_rows + 7) // 8, "rows")
        if self.arranged is not None:
            own.arranged = <uint8_t *>items_of(self.arranged, (n_rows + 7) // 8, "rows")
        if self.starts is not None:
            own.starts = <int64_t *>items_of(self.starts, n_vectors + 1, "queries")
            own.excluded = <int64_t *>cnp.PyArray_DATA(self.excluded)
        if self.keys is not None:
            own.axes.terms = <double *>items_of(self.terms, n_vectors, "queries")
            own.axes.keys = <uint64_t *>items_of(self.keys, n_vectors, "queries")
        own.probes, own.probe_growth = self.probes, self.probe_growth
        own.hidden_share = self.hidden_share
        return own

    def changed(self, **parts):
        """A copy with these of its arguments replaced."""
        own = {
            "hidden": self.hidden, "starts": self.starts, "excluded": self.excluded,
            "terms": self.terms, "keys": self.keys, "probes": self.probes,
            "arranged": self.arranged, "hidden_share": self.hidden_share,
            "probe_growth": self.probe_growth,
        }
        return RowFilter(**own | parts)

    def of_queries(self, slice queries not None):
        starts = None if self.starts is None else self.starts[queries.start:queries.stop + 1]
        terms, keys = (own if own is None else own[queries] for own in (self.terms, self.keys))
        return self.changed(starts=starts, terms=terms, keys=keys)

    def of_rows(self, first, count):
        """For a store of only these rows, which it numbers from 0."""
        hidden = self.hidden
        if hidden is not None:
            bits = np.unpackbits(hidden[first // 8:(first + count + 7) // 8], bitorder="little")
            hidden = np.packbits(bits[first % 8:][:count], bitorder="little")
        excluded = None if self.starts is None else self.excluded - first
        return RowFilter(hidden, self.starts, excluded, self.terms, self.keys)


cdef cnp.ndarray plain(given, int type_number):
    """As an aligned, contiguous vector of that type; or None."""
    if given is None:
        return None
    return cnp.PyArray_FROMANY(given, type_number, 1, 1, cnp.NPY_ARRAY_IN_ARRAY)


cdef void *items_of(cnp.ndarray vector, Py_ssize_t size, str of_what) except NULL:
    if vector is None or cnp.PyArray_SIZE(vector) != size:
        raise ValueError(f"the filter does not match the {of_what}")
    return cnp.PyArray_DATA(vector)


cdef bint ascend(cnp.ndarray starts, int64_t end):
    """From 0 or more, to at most `end`."""
    cdef int64_t last = 0, start
    for start in (<int64_t *>cnp.PyArray_DATA(starts))[:cnp.PyArray_SIZE(starts)]:
        if start < last:
            return False
        last = start
    return last <= end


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
