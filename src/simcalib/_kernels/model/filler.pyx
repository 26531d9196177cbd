"""The whole of one row's fill, from the user's units and back, without Python."""

cimport cython
cimport numpy as cnp
from libc.math cimport NAN, fabs, isnan, rint
from libc.string cimport memcpy, memset

from ..arrays cimport matrix_data, new_matrix, plain_row
from ..interface cimport read_vector, set_item
from ..reports cimport COMPLETE, DAMAGED, EMPTY, ESTIMATED, INFINITE, Report
from ..scanning.estimator cimport Block

cnp.import_array()

# A fill that is within this share of a whole number is that number.
SNAP = 1e-13

cdef double SNAP_SHARE = SNAP


@cython.final
cdef class Filler:
    """A row is coded, scaled by the metric, and conditioned on by the model.

    `bounds` (4, n_columns) has the least and the greatest fill of each column in float32, and then
    in float64. A column whose bounds are NaN keeps its gaps.
    """

    def __cinit__(
        self, CodingKernel coding not None, MetricKernel metric not None,
        Conditioner model not None, bounds,
    ):
        if model.n_features != coding.width or metric.n_features not in (0, coding.width):
            raise ValueError("the parts of a fill do not match")
        self.coding, self.metric, self.model, self.bounds = coding, metric, model, bounds
        self.ends = <double *>matrix_data(bounds, cnp.NPY_DOUBLE, 4, coding.n_columns)
        self.n_items = 2 * coding.n_columns + 2 * coding.width + model.scratch_items

    cdef int fill_one(self, Vector row, double *memory, Vector out, Team team) except -1 nogil:
        """Returns the status."""
        cdef Py_ssize_t n = self.coding.n_columns, j
        cdef const double *lows = self.ends + (0 if out.itemsize == 4 else 2 * n)
        cdef double *fills = memory + n
        cdef double *x = fills + n
        read_vector(row, memory)
        self.coding.encode_row(memory, x)
        cdef int status = self.condition(x, team)
        self.coding.decode_row(x, fills)
        for j in range(n):
            if status >= INFINITE:
                memory[j] = NAN
            elif isnan(memory[j]):
                memory[j] = clipped(snapped(fills[j]), lows[j], lows[n + j])
            set_item(out, j, memory[j])
        return status

    cdef int condition(self, double *x, Team team) except -1 nogil:
        """Fill a coded row in place, and return the status. Its scratch follows it."""
        cdef Py_ssize_t d = self.coding.width, j
        cdef double *given = x + d
        cdef Report report
        cdef Block block = Block(x, &report, given + d, 1, team, NULL, NULL, 0)
        cdef bint has_direction = self.metric.scale_row(x, d, &report)
        if report.status in (COMPLETE, INFINITE):
            return report.status
        cdef int status = EMPTY if report.status == EMPTY else ESTIMATED
        if self.model.fills:
            for j in range(d if status == EMPTY else 0):
                x[j] = NAN
            self.model.embed(block)
        elif has_direction:  # which is all that a scale-free model gives
            memcpy(given, x, d * sizeof(double))
            self.metric.normalize_row(x, d)
            self.model.embed(block)
            self.metric.match_row(x, given, d)
        else:
            memset(x, 0, d * sizeof(double))
        self.metric.restore_row(x, d)
        for j in range(d):
            status = DAMAGED if isnan(x[j]) else status
        return status

    def run(self, given, int n_threads):
        """The fill of one row of floats, in its shape and type. None if it is anything else, or
        calls for an error."""
        cdef cnp.ndarray row = plain_row(given, self.coding.n_columns)
        if row is None:
            return None
        cdef cnp.ndarray out = cnp.PyArray_EMPTY(row.ndim, row.shape, cnp.PyArray_TYPE(row), 0)
        cdef cnp.ndarray memory = new_matrix(cnp.NPY_DOUBLE, 1, self.n_items)
        cdef Py_ssize_t n = self.coding.n_columns, itemsize = cnp.PyArray_ITEMSIZE(row)
        cdef int status
        with nogil:
            status = self.fill_one(
                Vector(row.data, n, itemsize), <double *>memory.data, Vector(out.data, n, itemsize),
                Team(n_threads, NULL),
            )
        return None if status >= INFINITE else out


cdef inline double snapped(double fill) noexcept nogil:
    cdef double whole = rint(fill)
    return whole if fabs(fill - whole) <= SNAP_SHARE * fabs(whole) else fill


cdef inline double clipped(double fill, double low, double high) noexcept nogil:
    """NaN if the fill or the bounds are."""
    return low if fill < low or isnan(low) else high if fill > high else fill
