/* One SIMD register, as a GCC and Clang vector type. Arithmetic on it compiles to the
 * instructions of TARGET, with a * b + c fused. */
#ifndef SC_VECTOR_H
#define SC_VECTOR_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "../sweep.h"

#if REAL_BYTES == 4
typedef float real;
typedef int32_t real_bits;
#define real_sqrt sqrtf
/* A sum of squares below this may have lost terms to underflow. */
#define FAINT_SQUARE 1e-30f
#else
typedef double real;
typedef int64_t real_bits;
#define real_sqrt sqrt
#define FAINT_SQUARE 1e-290
#endif

typedef real vec __attribute__((vector_size(VECTOR_BYTES), aligned(REAL_BYTES), may_alias));
typedef real_bits mask __attribute__((vector_size(VECTOR_BYTES)));

enum {
    WIDTH = VECTOR_BYTES / REAL_BYTES,  /* items in a register */
    LANES = SC_LINE_BYTES / REAL_BYTES, /* items in a line: the rows of a panel */
    LINE_VECS = LANES / WIDTH,
    RUN = SC_RUN,
    PREFETCH_LINES = 32
};

#define INLINE static inline __attribute__((always_inline)) TARGET
#define OUTLINE static __attribute__((noinline)) TARGET
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

/* The i-th register's worth of items at `items`, to read or to write. */
#define VEC_AT(items, i) (((vec *)(items))[i])

INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

INLINE ptrdiff_t count_parts(ptrdiff_t count, ptrdiff_t size) { return (count + size - 1) / size; }

/* `value` where `keep` is set, and 0 elsewhere, even if it is NaN there. */
INLINE vec where(mask keep, vec value) { return (vec)(keep & (mask)value); }

/* The OR of its 64-bit words. */
INLINE uint64_t merged_words(mask lanes)
{
    uint64_t words[VECTOR_BYTES / 8], merged = 0;
    memcpy(words, &lanes, sizeof words);
    UNROLL for (int i = 0; i < VECTOR_BYTES / 8; i++) merged |= words[i];
    return merged;
}

INLINE int any(mask lanes) { return merged_words(lanes) != 0; }

INLINE void prefetch_line(const real *line)
{
    __builtin_prefetch(line, 0, 2);
    __builtin_prefetch(line + LANES / 2, 0, 2);
}

/* For a loop that skips lines, and so is not held to the pace of memory. Some CPUs drop a prefetch
 * while their queue is full, so each line is asked for early and then again. */
INLINE void prefetch_twice(const real *line)
{
    prefetch_line(line + PREFETCH_LINES * LANES);
    prefetch_line(line);
}

#endif
