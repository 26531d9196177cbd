"""The compiled form of a `Coding`: from a row of codes to numbers and indicators, and back."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, isnan

from ..arrays cimport matrix_data, new_matrix, vector_data

cnp.import_array()


@cython.final
cdef class CodingKernel:
    """For rows of `n_columns`. `numeric` has the columns of the numbers.

    `categories` has a row for each: its column; the count of its indicators; the level for which
    they are all 0, or NaN; and what they are for any other code. `shown` has their levels.
    """

    def __cinit__(self, Py_ssize_t n_columns, numeric, categories, shown):
        self.arrays = numeric, categories, shown
        self.n_columns, self.width = n_columns, len(numeric) + len(shown)
        self.n_numeric, self.n_categories = len(numeric), len(categories)
        self.numeric = <Py_ssize_t *>vector_data(numeric, cnp.NPY_INTP, -1)
        self.categories = <Category *>matrix_data(categories, cnp.NPY_DOUBLE, -1, 4)
        self.shown = <double *>vector_data(shown, cnp.NPY_DOUBLE, -1)
        columns = np.concatenate([numeric, categories[:, 0]])
        if categories[:, 1].sum() != len(shown) or np.any((columns < 0) | (columns >= n_columns)):
            raise ValueError("the coding does not match the columns")

    cdef void encode_row(self, const double *row, double *coded) noexcept nogil:
        cdef const double *shown = self.shown
        cdef Py_ssize_t count, i, j
        cdef double code
        cdef bint is_known
        for j in range(self.n_numeric):
            coded[j] = row[self.numeric[j]]
        coded += self.n_numeric
        for i in range(self.n_categories):
            code = row[<Py_ssize_t>self.categories[i].column]
            count = <Py_ssize_t>self.categories[i].count
            is_known = code == self.categories[i].implied
            for j in range(count):
                coded[j] = code == shown[j]
                is_known |= code == shown[j]
            for j in range(0 if is_known else count):
                coded[j] = NAN if isnan(code) else self.categories[i].unseen
            coded, shown = coded + count, shown + count

    cdef void decode_row(self, const double *coded, double *row) noexcept nogil:
        """A category gets the level of its largest indicator. An implied one counts as a half."""
        cdef const double *shown = self.shown
        cdef Py_ssize_t count, i, j
        cdef double level, best
        for j in range(self.n_columns):
            row[j] = NAN
        for j in range(self.n_numeric):
            row[self.numeric[j]] = coded[j]
        coded += self.n_numeric
        for i in range(self.n_categories):
            count, level = <Py_ssize_t>self.categories[i].count, self.categories[i].implied
            best = -INFINITY if isnan(level) else 0.5
            for j in range(count):
                if not coded[j] <= best:
                    best, level = coded[j], shown[j]
            row[<Py_ssize_t>self.categories[i].column] = NAN if isnan(best) else level
            coded, shown = coded + count, shown + count

    def encode(self, cnp.ndarray rows):
        """From float64 rows (m, n_columns) to coded ones (m, width)."""
        cdef const double *items = <double *>matrix_data(rows, cnp.NPY_DOUBLE, -1, self.n_columns)
        cdef cnp.ndarray coded = new_matrix(cnp.NPY_DOUBLE, rows.shape[0], self.width)
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            self.encode_row(items + i * self.n_columns, <double *>coded.data + i * self.width)
        return coded

    def decode(self, cnp.ndarray coded):
        """From coded float64 rows (m, width) to rows (m, n_columns)."""
        cdef const double *items = <double *>matrix_data(coded, cnp.NPY_DOUBLE, -1, self.width)
        cdef cnp.ndarray rows = new_matrix(cnp.NPY_DOUBLE, coded.shape[0], self.n_columns)
        cdef Py_ssize_t i
        for i in range(coded.shape[0]):
            self.decode_row(items + i * self.width, <double *>rows.data + i * self.n_columns)
        return rows
