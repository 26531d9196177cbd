from libc.stdint cimport uint64_t

cdef extern from *:
    void __builtin_prefetch(const void *address) noexcept nogil

cdef enum:
    BLOCK = 128  # rows that go to BLAS together


cdef struct Span:
    const int *columns  # or NULL for all
    int count


cdef class Rows:
    cdef float[:, ::1] z
    cdef uint64_t seed
    cdef bint has_groups, keeps_scatter
    cdef const int[::1] groups
    cdef double[:, ::1] sums  # of each group
    cdef double[:, ::1] shares  # 1 / (its size - 1), and 1 / its size
    cdef double[:, ::1] half  # H, for the scatter H + H' of 1 and the columns

    cdef void read(
        self, const int *rows, int count, int n_left, Span span, bint weighs, double *out
    ) noexcept nogil
    cdef void add_scatter(
        self, const int *rows, int n, Span span, double sign, double *block, double *scatter
    ) noexcept nogil
    cdef void write(self, int row, int column, float value) noexcept nogil
