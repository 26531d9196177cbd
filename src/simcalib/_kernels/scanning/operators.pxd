from ..native cimport sc_panels, sc_sparse


cdef enum Kind:
    DENSE_ROWS
    SPARSE_ROWS
    SIMILARITIES


cdef enum:
    MAX_VECTORS = 8  # in one call; SC_SPARSE_LANES


# Products with the n rows P, or with S = P P'. A solution x is held as `width` coordinates: its
# own for dense rows, and otherwise the n weights y of x = P'y, so that S alone is enough.
cdef struct Operator:
    Kind kind
    Py_ssize_t n
    Py_ssize_t width
    sc_panels panels  # P or S; for sparse rows, their shape alone
    const sc_sparse *columns
    double noise  # the error in y'S y that the rounding of S explains, for a unit y


cdef size_t operator_workspace(const Operator *op) noexcept nogil

# out[q] = the coordinates of P' vectors[q].
cdef void pull_back(
    const Operator *op, double **vectors, double **out, int count, char *workspace
) noexcept nogil

# out[q] = P x and then |x|^2, n + 1 items, for the x with the coordinates vectors[q].
cdef void push_forward(
    const Operator *op, double **vectors, double **out, int count, char *workspace
) noexcept nogil
