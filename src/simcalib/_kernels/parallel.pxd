# Threads that get new scratch, or with a workspace, the caller alone.
cdef struct Team:
    int n_threads
    void *workspace


# Does task number `index`. `thread` < n_threads picks that thread's share of the scratch.
ctypedef void (*Task)(void *context, Py_ssize_t index, int thread) noexcept nogil

cdef int threads_worth_using(int n_threads, double work) noexcept nogil
cdef void run_tasks(Task task, void *context, Py_ssize_t n_tasks, int n_threads) noexcept nogil
cdef void *allocate(size_t n_bytes) except NULL nogil
cdef void release(void *memory) noexcept nogil
