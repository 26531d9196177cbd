from libc.math cimport log
from libc.stdint cimport uint64_t

cdef enum:
    N_WEIGHTS = 1024


cdef inline uint64_t mixed(uint64_t seed, uint64_t key) noexcept nogil:
    """Output number `key` of SplitMix64."""
    cdef uint64_t bits = seed + (key + 1) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    return bits ^ bits >> 31


cdef inline double uniform(uint64_t bits) noexcept nogil:
    """Between 0 and 1, and never either."""
    return (<long long>(bits >> 12) + 0.5) / (1LL << 52)


cdef inline int weight_number(uint64_t seed, int row) noexcept nogil:
    """Which of the weights a row has."""
    return mixed(seed, row) % N_WEIGHTS


cdef inline double weight_at(int number) noexcept nogil:
    """They are quantiles of the exponential distribution, as in a Bayesian bootstrap."""
    return -log((number + 0.5) / N_WEIGHTS)
