from ..native cimport sc_sweep
from ..parallel cimport Team


cdef int sweep_panels(const sc_sweep *sweep, Team team) except -1 nogil
cdef sc_sweep some_vectors(sc_sweep sweep, Py_ssize_t first, Py_ssize_t most) noexcept nogil
