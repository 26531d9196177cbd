# The public header, and reading and writing its vectors.

from libc.stdint cimport int64_t


cdef extern from "simcalib.h" nogil:
    const char *SIMCALIB_CAPSULE
    enum: SIMCALIB_VERSION

    ctypedef struct Vector "simcalib_vector":
        void *data
        Py_ssize_t size
        Py_ssize_t itemsize

    ctypedef struct Kernel "simcalib_kernel":
        Py_ssize_t version
        const void *context
        Py_ssize_t n_features
        Py_ssize_t embedding_size
        Py_ssize_t max_k
        Py_ssize_t workspace_size
        int (*search)(const void *, Vector, Vector, Vector, int64_t *) noexcept nogil
        int (*embed)(const void *, Vector, Vector, Vector) noexcept nogil
        int (*fill)(const void *, Vector, Vector, Vector) noexcept nogil


cdef inline void read_vector(Vector vector, double *out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(vector.size):
        out[j] = (<float *>vector.data)[j] if vector.itemsize == 4 else (<double *>vector.data)[j]


cdef inline void set_item(Vector vector, Py_ssize_t j, double value) noexcept nogil:
    if vector.itemsize == 4:
        (<float *>vector.data)[j] = <float>value
    else:
        (<double *>vector.data)[j] = value
