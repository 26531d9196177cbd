"""Rows in blocks that lie elsewhere. Each block is scanned there, and only the results travel."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.string cimport memcpy

from ..native cimport (
    SC_COMBINE, SC_COMBINE_PRECISELY, SC_GIVEN, SC_STORE, SC_TOP_K, SC_WITHIN, sc_clear_hits,
    sc_hit, sc_match, sc_offer_hit, sc_panels, sc_sweep,
)
from ..parallel cimport Team
from .filter cimport copy_of
from .store cimport StoreKernel

cnp.import_array()


@cython.final
cdef class Scattered(StoreKernel):
    """`blocks.total(function, *arguments)` adds up function(kernel, *arguments) over the blocks.
    `blocks.search` gives it the block's share of a filter too, and lists the results.
    `blocks.starts` numbers their first rows, and `blocks.hidden` joins their hidden rows."""

    cdef object blocks

    def __cinit__(self, blocks):
        n_rows, n_features = blocks.shape
        self.blocks = blocks
        self.rows = sc_panels(NULL, n_rows, n_features, blocks.dtype.itemsize)
        self.scan_work = self.n_items = n_rows * n_features
        self.scan_dtype = np.dtype(np.float64)
        self.calls_python = True
        self.hide(blocks.hidden)

    def total(self, function, *arguments):
        return self.blocks.total(function, *arguments)

    cdef int scan(self, sc_sweep sweep, Team team) except -1 nogil:
        with gil:
            return self.scan_blocks(sweep)

    cdef int scan_blocks(self, sc_sweep sweep) except -1:
        cdef Py_ssize_t m = sweep.n_vectors, d = self.rows.n_features, q
        if sweep.source == SC_GIVEN:
            raise NotImplementedError("scattered rows cannot take given values")
        arguments = view(<void *>sweep.vectors, 8, m, d).copy(), sweep.source
        row_filter = copy_of(sweep.filter, self.rows.n_rows, m)
        if sweep.sink == SC_STORE:
            values = view(sweep.values, sweep.rows.itemsize, m, self.rows.n_rows)
            np.concatenate(self.blocks.search(_score, row_filter, *arguments), axis=1, out=values)
        elif sweep.sink in (SC_COMBINE, SC_COMBINE_PRECISELY):
            view(sweep.sums, 8, m, d)[:] = self.blocks.total(_combine, *arguments)
        elif sweep.sink == SC_TOP_K:
            sc_clear_hits(sweep.hits, m * sweep.k)
            found = self.blocks.search(_top_k, row_filter, *arguments, sweep.k)
            for start, (scores, ids) in zip(self.blocks.starts, found):
                for q in range(m):
                    for score, row in zip(scores[q].tolist(), (ids[q] + start).tolist()):
                        sc_offer_hit(sweep.hits + q * sweep.k, sweep.k, sc_hit(score, row))
        elif sweep.sink == SC_WITHIN:
            limits = sweep.floor, sweep.matches.room
            found = self.blocks.search(_within, row_filter, *arguments, *limits)
            for start, (matches, count) in zip(self.blocks.starts, found):
                matches = matches[:max(0, sweep.matches.room - sweep.matches.count)].copy()
                matches["row"] += start
                if len(matches):
                    memcpy(
                        sweep.matches.items + sweep.matches.count, cnp.PyArray_DATA(matches),
                        len(matches) * sizeof(sc_match),
                    )
                sweep.matches.count += count
        else:
            raise NotImplementedError("scattered rows cannot feed this sink")
        return 0


cdef view(void *items, int itemsize, Py_ssize_t n_rows, Py_ssize_t n_columns):
    cdef cnp.npy_intp[2] shape = [n_rows, n_columns]
    return cnp.PyArray_SimpleNewFromData(2, shape, np.dtype(f"f{itemsize}").num, items)


# A block runs on one thread, as its host has its own. Vectors may arrive there misaligned.
def _score(block, row_filter, vectors, source):
    out = np.empty((len(vectors), block.shape[0]), block.dtype)
    block.score(np.array(vectors), source, out, 1, None, row_filter)
    return out


def _combine(block, vectors, source):
    return block.combine(np.array(vectors), source, 1)


def _top_k(block, row_filter, vectors, source, k):
    return block.top_k(np.array(vectors), source, min(k, block.shape[0]), 1, row_filter)


def _within(block, row_filter, vectors, source, floor, room):
    room = min(room, len(vectors) * block.shape[0])
    return block.within(np.array(vectors), source, floor, room, 1, row_filter)
