"""The boxes of csrc/tree.h."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from ..arrays cimport vector_data
from ..native cimport sc_tree
from .panels cimport Panels

cnp.import_array()


cdef class Tree:
    """Of the panels' rows in that order, which must list all that a search may find. Its halves,
    and theirs in turn, are the tree's branches. Any order gives the same results."""

    cdef readonly object order
    cdef list owned
    cdef sc_tree tree

    def __cinit__(self, Panels panels not None, order):
        self.order = order = np.array(order, np.int64)
        if len(order) == 0:
            raise ValueError("a tree needs a row")
        cdef Py_ssize_t lanes = panels.data.shape[2]
        starts = np.array([0, len(order)])
        while np.diff(starts).max() > lanes:
            starts = np.sort(np.r_[starts, (starts[1:] + starts[:len(starts) - 1]) // 2])
        self.tree.order = <const int64_t *>vector_data(order, cnp.NPY_INT64, len(order))
        self.tree.starts = <const int64_t *>vector_data(starts, cnp.NPY_INT64, len(starts))
        self.owned = [starts]

        # A leaf's last row takes the lanes that are left.
        places = starts[:len(starts) - 1, None] + np.arange(lanes)
        padded = order[np.minimum(places, starts[1:, None] - 1).ravel()]
        terms, keys = (own if own is None else own[padded] for own in (panels.terms, panels.keys))
        cdef Panels rows = Panels.of(panels.take(padded), panels.dtype)
        rows.take_axes(terms, keys)
        self.tree.rows, self.tree.axes = rows.rows, rows.axes
        self.owned.append(rows)
        self.add_boxes(rows)
        if keys is not None:
            self.list_keys(panels.keys)

    cdef add_boxes(self, Panels rows):
        n_leaves, d, lanes = np.shape(rows.data)
        terms = np.zeros((n_leaves, 1)) if rows.terms is None else rows.terms.reshape(-1, lanes)
        squares = np.einsum("pjl,pjl->pl", rows.data, rows.data, dtype=float)
        lows = np.column_stack([rows.data.min(axis=2), terms.min(axis=1)])
        highs = np.column_stack([rows.data.max(axis=2), squares.max(axis=1)])
        cdef Panels level
        while True:
            level = Panels.of(np.hstack([lows, highs]), rows.dtype)
            self.tree.boxes[self.tree.n_levels] = level.rows
            self.tree.n_levels += 1
            self.owned.append(level)
            if len(lows) <= lanes:
                return
            lows = lows.reshape(-1, lanes, d + 1).min(axis=1)
            highs = highs.reshape(-1, lanes, d + 1).max(axis=1)

    cdef list_keys(self, keys):
        keyed = np.sort(self.order[keys[self.order] > 0])
        keyed = keyed[np.argsort(keys[keyed], kind="stable")]
        keys = keys[keyed]
        self.owned += [keyed, keys]
        self.tree.n_keys = len(keyed)
        self.tree.keyed = <const int64_t *>vector_data(keyed, cnp.NPY_INT64, len(keyed))
        self.tree.keys = <const uint64_t *>vector_data(keys, cnp.NPY_UINT64, len(keyed))

    def count_visits(self, search):
        """The panels that a call reads, of rows and of boxes. No other thread may use the tree."""
        cdef int64_t count = 0
        self.tree.n_visits = &count
        try:
            search()
        finally:
            self.tree.n_visits = NULL
        return count


def with_tree(Panels panels not None, order):
    """The same rows, not copied, with a `Tree` of that order. A copy of the result has none."""
    cdef Tree tree = Tree(panels, order)
    panels = panels.hiding(panels.hidden)
    panels.tree, panels.boxes = tree, &tree.tree
    return panels
