"""Inverts a block of one positive definite matrix M for each row: the core of an EM step."""

import numpy as np

cimport numpy as cnp
from libc.math cimport log
from libc.stdint cimport uint8_t
from libc.string cimport memcmp, memset

from ..arrays cimport matrix_data, output_data
from ..native cimport (
    SC_COLUMNS, SC_LINE_BYTES, add_cross_product, factor_gaps, sc_gaps, sc_item, sc_matrix,
    sc_matrix_items, sc_panels,
)
from ..scanning.panels cimport Panels
from ..parallel cimport allocate, release, run_tasks, threads_worth_using

cnp.import_array()

cdef enum:
    # The work, and never the threads, sets the number of parts, so that no sum depends on those.
    MOST_PARTS = 16
    # A part must be worth this many multiply-adds for each item of its own sum.
    WORK_PER_ITEM = 200


cdef struct Job:
    sc_panels matrix
    const uint8_t *chosen
    double *vectors
    double *diagonals  # or NULL
    double *log_determinants
    double *sums  # d x d for each part, or NULL
    Py_ssize_t n_rows, n_parts, largest
    char *workspaces
    size_t workspace_bytes


def solve_blocks(
    Panels matrix not None, cnp.ndarray chosen, cnp.ndarray vectors, bint with_sum, int n_threads,
    cnp.ndarray diagonals=None,
):
    """With c a row of the mask `chosen`, overwrite that row v of `vectors` with M_cc^-1 v_c, and
    zeros elsewhere. Adjacent rows with one mask share a factor. But if `diagonals` are given, each
    row of them is first added to M's diagonal, and then gets the inverse's at c.

    Returns each log det M_cc, and if asked the lower triangle of the sum of M_cc^-1, each in place.
    """
    cdef Py_ssize_t d = matrix.rows.n_features
    if matrix.rows.n_rows != d or matrix.rows.itemsize != sizeof(double):
        raise ValueError("the matrix must be square and float64")
    cdef Job job
    job.matrix = matrix.rows
    job.chosen = <uint8_t *>matrix_data(chosen, cnp.NPY_BOOL, -1, d)
    job.n_rows = chosen.shape[0]
    job.vectors = <double *>output_data(vectors, cnp.NPY_DOUBLE, job.n_rows, d)
    job.diagonals = NULL
    if diagonals is not None:
        job.diagonals = <double *>output_data(diagonals, cnp.NPY_DOUBLE, job.n_rows, d)
    sizes = np.count_nonzero(chosen, axis=1)
    job.largest = sizes.max(initial=0)
    cdef double work = np.sum((sizes + 8.0) ** 3) / 2
    job.n_parts = 1
    while job.n_parts < MOST_PARTS and 2 * job.n_parts * WORK_PER_ITEM * (d * d + 500) <= work:
        job.n_parts *= 2
    cdef cnp.ndarray log_determinants = np.empty(job.n_rows)
    cdef cnp.ndarray sums = np.zeros((job.n_parts if with_sum else 0, d, d))
    job.log_determinants = <double *>log_determinants.data
    job.sums = <double *>sums.data if with_sum else NULL
    n_threads = threads_worth_using(min(n_threads, job.n_parts), work)
    job.workspace_bytes = SC_LINE_BYTES + sizeof(double) * (
        2 * sc_matrix_items(job.largest + 1, job.largest) + d + 1
    )
    job.workspaces = <char *>allocate(n_threads * job.workspace_bytes)
    with nogil:
        run_tasks(solve_part, &job, job.n_parts, n_threads)
    release(job.workspaces)
    if not with_sum:
        return log_determinants, None
    return log_determinants, sums[0] if job.n_parts == 1 else sums.sum(axis=0)


cdef void solve_part(void *context, Py_ssize_t part, int thread) noexcept nogil:
    cdef const Job *job = <const Job *>context
    cdef Py_ssize_t d = job.matrix.n_features, n_alike = 0, m = 0, row, j
    cdef Py_ssize_t end = job.n_rows * (part + 1) // job.n_parts
    cdef Py_ssize_t items = sc_matrix_items(job.largest, job.largest)
    cdef Py_ssize_t line = sc_matrix_items(1, job.largest)
    cdef char *workspace = job.workspaces + thread * job.workspace_bytes
    cdef double *u = <double *>(workspace + (-<size_t>workspace) % SC_LINE_BYTES)
    cdef double *scratch = u + 2 * items
    cdef Py_ssize_t *positions = <Py_ssize_t *>(scratch + 2 * line)
    cdef const uint8_t *chosen
    cdef double *diagonal
    cdef sc_gaps block
    cdef sc_matrix z
    cdef double log_determinant = 0
    for row in range(job.n_rows * part // job.n_parts, end):
        chosen = job.chosen + row * d
        if n_alike == 0:
            m = 0
            for j in range(d):
                positions[m] = j
                m += chosen[j] != 0
            z = sc_matrix(u + items, m, m)
            diagonal = NULL if job.diagonals == NULL else job.diagonals + row * d
            block = sc_gaps(job.matrix, NULL, positions, 0, m, u, z.data, diagonal)
            factor_gaps(&block)
            if diagonal != NULL:
                write_diagonal(z, positions, diagonal)
            log_determinant = log_determinant_of(sc_matrix(u, m, m))
        job.log_determinants[row] = log_determinant
        apply_inverse(z, positions, job.vectors + row * d, d, scratch, scratch + line)
        n_alike += 1
        if row + 1 == end or job.diagonals != NULL or memcmp(chosen, chosen + d, d):
            if job.sums != NULL:
                add_inverse(z, positions, n_alike, job.sums + part * d * d, d)
            n_alike = 0


cdef double log_determinant_of(sc_matrix u) noexcept nogil:
    """Of U'U. A logarithm costs as much as a small factor, so there is one for many pivots."""
    cdef double total = 0, product = 1
    cdef Py_ssize_t i
    for i in range(u.n_rows):
        product *= sc_item(u, i, i)[0]
        if not 1e-100 < product < 1e100:
            total += log(product)
            product = 1
    return 2 * (total + log(product))


cdef void write_diagonal(sc_matrix z, const Py_ssize_t *positions, double *out) noexcept nogil:
    """That of Z'Z."""
    cdef Py_ssize_t m = z.n_rows, panel, first, i, lane
    cdef double[SC_COLUMNS] sums
    cdef const double *line
    for panel in range((m + SC_COLUMNS - 1) // SC_COLUMNS):
        first = panel * SC_COLUMNS
        memset(sums, 0, sizeof(sums))
        for i in range(first, m):
            line = sc_item(z, i, first)
            for lane in range(SC_COLUMNS):
                sums[lane] += line[lane] * line[lane]
        for i in range(first, min(m, first + SC_COLUMNS)):
            out[positions[i]] = sums[i - first]


cdef void apply_inverse(
    sc_matrix z, const Py_ssize_t *positions, double *vector, Py_ssize_t d, double *v, double *y
) noexcept nogil:
    """Z'Z v, for a lower triangular Z. Its diagonal blocks have zeros above the diagonal."""
    cdef Py_ssize_t m = z.n_rows, n_panels = (m + SC_COLUMNS - 1) // SC_COLUMNS, panel, i, lane
    cdef Py_ssize_t first
    cdef double[SC_COLUMNS] sums
    cdef const double *line
    for i in range(n_panels * SC_COLUMNS):
        v[i] = vector[positions[i]] if i < m else 0
        y[i] = 0
    for panel in range(n_panels):
        first = panel * SC_COLUMNS
        for i in range(first, m):
            line = sc_item(z, i, first)
            for lane in range(4):
                sums[lane] = 0
            for lane in range(SC_COLUMNS):
                sums[lane % 4] += line[lane] * v[first + lane]
            y[i] += (sums[0] + sums[2]) + (sums[1] + sums[3])
    memset(vector, 0, d * sizeof(double))
    for panel in range(n_panels):
        first = panel * SC_COLUMNS
        memset(sums, 0, sizeof(sums))
        for i in range(first, m):
            line = sc_item(z, i, first)
            for lane in range(SC_COLUMNS):
                sums[lane] += line[lane] * y[i]
        for i in range(first, min(m, first + SC_COLUMNS)):
            vector[positions[i]] = sums[i - first]


cdef void add_inverse(
    sc_matrix z, const Py_ssize_t *positions, double scale, double *out, Py_ssize_t d
) noexcept nogil:
    """Add scale Z'Z to the lower triangle of `out`, a tile at a time."""
    cdef Py_ssize_t m = z.n_rows, a, b, top, left, i, j
    cdef double[SC_COLUMNS * SC_COLUMNS] items
    cdef double *line
    for a in range((m + SC_COLUMNS - 1) // SC_COLUMNS):
        top = a * SC_COLUMNS
        for b in range(a + 1):
            left = b * SC_COLUMNS
            memset(items, 0, min(m - top, <Py_ssize_t>SC_COLUMNS) * SC_LINE_BYTES)
            add_cross_product(
                scale, panel_from(z, top, top), panel_from(z, top, left),
                sc_matrix(&items[0], SC_COLUMNS, SC_COLUMNS),
            )
            for i in range(top, min(m, top + SC_COLUMNS)):
                line = out + positions[i] * d
                for j in range(left, min(i + 1, left + SC_COLUMNS)):
                    line[positions[j]] += items[(i - top) * SC_COLUMNS + j - left]


cdef inline sc_matrix panel_from(sc_matrix a, Py_ssize_t top, Py_ssize_t column) noexcept nogil:
    cdef Py_ssize_t width = min(<Py_ssize_t>SC_COLUMNS, a.n_columns - column)
    return sc_matrix(sc_item(a, top, column), a.n_rows - top, width)
