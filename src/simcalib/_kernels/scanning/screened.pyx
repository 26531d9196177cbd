"""Panels with the 8-bit copy of csrc/quantized.h."""

import numpy as np

from .panels import aligned_zeros

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t

from ..arrays cimport matrix_data, output_data
from ..native cimport (
    SC_BLOCK_ROWS, SC_MOST_QUANTIZED_FEATURES, quantize, sc_block_bytes, sc_is_search, sc_quantized,
    sc_sweep,
)
from .panels cimport Panels
from ..parallel cimport Team
from .sweeps cimport sweep_panels
from ..vectors cimport scaled_norm

cnp.import_array()

BLOCK_ROWS = SC_BLOCK_ROWS
MOST_FEATURES = SC_MOST_QUANTIZED_FEATURES


def block_bytes(n_features):
    return sc_block_bytes(n_features)


@cython.final
cdef class ScreenedPanels(Panels):
    """`frame` is one row: the copy's centre, and then its unit."""

    cdef readonly cnp.ndarray blocks, frame
    cdef double[::1] direction
    cdef sc_quantized quantized

    def __cinit__(self, data, n_rows, hidden, blocks, frame not None, bint is_forced=False):
        cdef Py_ssize_t d = self.rows.n_features
        cdef void *lines = matrix_data(blocks, cnp.NPY_UINT8, count_blocks(self), sc_block_bytes(d))
        cdef const double *centre = <double *>matrix_data(frame, cnp.NPY_DOUBLE, 1, d + 1)
        cdef double scale, length = scaled_norm(centre, d, &scale)
        if d > MOST_FEATURES or not (np.isfinite(frame).all() and 0 < 1 / centre[d] < INFINITY):
            raise ValueError("the 8-bit copy does not match the panels")
        self.blocks = blocks
        self.frame = frame
        self.direction = frame[0, :d] * scale / (length or 1)
        self.quantized = sc_quantized(
            <uint8_t *>lines, centre, &self.direction[0], centre[d], is_forced, NULL
        )

    @staticmethod
    def blank(Panels panels not None, frame, is_forced=False):
        """Every block must be quantised before a search."""
        shape = count_blocks(panels), sc_block_bytes(panels.rows.n_features)
        blocks = aligned_zeros(shape, np.uint8)
        rows = panels.data, panels.shape[0], panels.hidden
        return ScreenedPanels(*rows, blocks, frame, is_forced).take_axes(panels.terms, panels.keys)

    def quantize(self, Py_ssize_t first, Py_ssize_t end):
        """Write these blocks."""
        output_data(self.blocks, cnp.NPY_UINT8, -1, -1)
        if not 0 <= first <= end <= len(self.blocks):
            raise ValueError("the blocks are out of range")
        self.quantized.terms = self.axes.terms
        with nogil:
            quantize(&self.rows, &self.quantized, first, end)

    def hiding(self, hidden):
        copy = self.blocks, self.frame, self.quantized.is_forced
        rows = self.data, self.rows.n_rows, hidden
        return ScreenedPanels(*rows, *copy).take_axes(self.terms, self.keys)

    def __reduce__(self):
        return _unpickled, (Panels.__reduce__(self), self.blocks, self.frame)

    cdef int scan(self, sc_sweep sweep, Team team) except -1 nogil:
        if sc_is_search(sweep.sink):
            sweep.quantized = &self.quantized
        sweep.axes = self.axes
        return sweep_panels(&sweep, team)


cdef Py_ssize_t count_blocks(Panels panels):
    return (panels.rows.n_rows + SC_BLOCK_ROWS - 1) // SC_BLOCK_ROWS


def _unpickled(reduced, blocks, frame):
    restore, arguments = reduced
    screened = ScreenedPanels.blank(restore(*arguments), np.array(frame))
    screened.blocks[...] = blocks
    return screened
