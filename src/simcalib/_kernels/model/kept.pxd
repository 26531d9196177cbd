from libc.stdint cimport int64_t, uint64_t

cdef enum:
    N_KEPT = 4
    N_RECENT = 16


cdef struct Slot:
    int64_t readers  # far below 0 while it is being written
    uint64_t key  # of its mask; 0 while it has none
    int itemsize
    Py_ssize_t n_gaps
    Py_ssize_t *gaps
    double *room


cdef struct Shelf:
    Slot[N_KEPT] slots
    uint64_t[N_RECENT] recent  # the keys of some masks that found no slot
    uint64_t turn


cdef class KeptFactors:
    cdef Shelf shelf
    cdef readonly Py_ssize_t n_features
    cdef readonly object memory


cdef Py_ssize_t count_room(Py_ssize_t n_features) noexcept nogil
cdef Slot *borrow(
    Shelf *shelf, const Py_ssize_t *gaps, Py_ssize_t n_gaps, int itemsize, bint *is_made
) noexcept nogil
cdef void publish(Slot *slot) noexcept nogil
cdef void give_back(Slot *slot) noexcept nogil
