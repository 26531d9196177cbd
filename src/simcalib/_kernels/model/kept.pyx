"""The factors of the last few masks that recurred, which all the threads and calls share.

They belong to one covariance, which never changes, so no write can make them stale. Their memory is
set aside with it, as a call from C may neither allocate nor trust what its workspace holds. No
thread waits: one that finds a slot in use makes its factor in its own workspace.
"""

import numpy as np

cimport cython
from libc.string cimport memcmp, memcpy

from ..native cimport SC_COLUMNS

cdef extern from * nogil:
    enum:
        RELAXED "__ATOMIC_RELAXED"
        ACQ_REL "__ATOMIC_ACQ_REL"

    int64_t add "__atomic_fetch_add"(int64_t *, int64_t, int)
    bint swap_if "__atomic_compare_exchange_n"(int64_t *, int64_t *, int64_t, bint, int, int)
    uint64_t load "__atomic_load_n"(uint64_t *, int)
    void store "__atomic_store_n"(uint64_t *, uint64_t, int)

cdef int64_t WRITING = -(1LL << 62)


@cython.final
cdef class KeptFactors:
    def __cinit__(self, Py_ssize_t n_features):
        self.n_features = n_features
        self.memory = np.empty((N_KEPT, n_features + count_room(n_features)))
        cdef double[:, ::1] items = self.memory
        cdef int i
        for i in range(N_KEPT):
            self.shelf.slots[i].gaps = <Py_ssize_t *>&items[i, 0]
            self.shelf.slots[i].room = &items[i, n_features]

    def masks(self):
        """The gaps of each that it has. No call may be in flight."""
        cdef Slot slot
        found = []
        for slot in self.shelf.slots:
            found += [[gap for gap in slot.gaps[:slot.n_gaps]]] if slot.key else []
        return found


cdef Py_ssize_t count_room(Py_ssize_t n_features) noexcept nogil:
    """Items for a mask's trace, its variances and [U Z]. The last is at most 0.44 d x d from the
    observed side. From the other it is 0.57 d x 1.14 d, or in float32 0.66 d x 1.32 d."""
    cdef Py_ssize_t padded = n_features + 2 * SC_COLUMNS
    return 1 + n_features + (2 * padded * padded // 3 if n_features else 0)


cdef Slot *borrow(
    Shelf *shelf, const Py_ssize_t *gaps, Py_ssize_t n_gaps, int itemsize, bint *is_made
) noexcept nogil:
    """The slot for this factor, to be given back; or NULL. Unless it `is_made`, the caller must
    make it there and publish it. A mask gets a slot when it comes for the second time, so that
    random ones displace nothing."""
    cdef uint64_t key = itemsize
    cdef size_t n_bytes = n_gaps * sizeof(Py_ssize_t)
    cdef int64_t idle = 0
    cdef Slot *slot
    cdef Py_ssize_t i
    for i in range(n_gaps):
        key += mixed(gaps[i] + 1)
    key = mixed(key) | 1
    for i in range(N_KEPT):
        slot = shelf.slots + i
        if load(&slot.key, RELAXED) != key:
            continue
        is_made[0] = add(&slot.readers, 1, ACQ_REL) >= 0 and (
            slot.itemsize == itemsize and slot.n_gaps == n_gaps
            and memcmp(slot.gaps, gaps, n_bytes) == 0
        )
        if is_made[0]:
            return slot
        give_back(slot)
        return NULL
    is_made[0] = False
    # Each key has two places, so two masks that take turns cannot keep each other out.
    cdef uint64_t *recent = shelf.recent + (key >> 32) % (N_RECENT // 2) * 2
    if key != load(recent, RELAXED) and key != load(recent + 1, RELAXED):
        store(recent + 1, load(recent, RELAXED), RELAXED)
        store(recent, key, RELAXED)
        return NULL
    cdef uint64_t turn = load(&shelf.turn, RELAXED)
    store(&shelf.turn, turn + 1, RELAXED)
    slot = shelf.slots + turn % N_KEPT
    if not swap_if(&slot.readers, &idle, WRITING, False, ACQ_REL, RELAXED):
        return NULL
    store(&slot.key, key, RELAXED)
    slot.itemsize, slot.n_gaps = itemsize, n_gaps
    memcpy(slot.gaps, gaps, n_bytes)
    return slot


cdef void publish(Slot *slot) noexcept nogil:
    """Its writer becomes a reader."""
    add(&slot.readers, 1 - WRITING, ACQ_REL)


cdef void give_back(Slot *slot) noexcept nogil:
    if slot != NULL:
        add(&slot.readers, -1, ACQ_REL)


cdef inline uint64_t mixed(uint64_t bits) noexcept nogil:
    bits *= 0x9E3779B97F4A7C15ULL
    return bits ^ bits >> 29
