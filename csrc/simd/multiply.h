/* The matrix product that all else shares: out[r][lane] += sum_k a(r, k) lines[k][lane]. */
#ifndef SC_MULTIPLY_H
#define SC_MULTIPLY_H

#include "vector.h"

/* The sums of TILE_ROWS x STRIP items fill three quarters of the registers. */
enum { TILE_ROWS = VECTOR_BYTES == 64 ? 12 : 6, STRIP = 2 * WIDTH };

/* a(r, k) = scale items[r row_stride + k depth_stride]. */
typedef struct {
    const real *items;
    ptrdiff_t row_stride, depth_stride;
    real scale;
} operand;

/* n_rows and the strides are constants once this is inlined. */
INLINE void multiply_tile(int n_rows, operand a, const real *lines, ptrdiff_t depth, real *out)
{
    vec left[TILE_ROWS], right[TILE_ROWS];
    UNROLL for (int r = 0; r < n_rows; r++) left[r] = right[r] = (vec){0};
    for (ptrdiff_t k = 0; k < depth; k++) {
        const vec left_items = VEC_AT(lines + k * LANES, 0);
        const vec right_items = VEC_AT(lines + k * LANES, 1);
        UNROLL for (int r = 0; r < n_rows; r++) {
            const real item = a.items[r * a.row_stride + k * a.depth_stride];
            left[r] += item * left_items;
            right[r] += item * right_items;
        }
    }
    UNROLL for (int r = 0; r < n_rows; r++) {
        VEC_AT(out + r * LANES, 0) += a.scale * left[r];
        VEC_AT(out + r * LANES, 1) += a.scale * right[r];
    }
}

/* Covers the first n_lanes lanes, rounded up to whole strips. */
INLINE void multiply(ptrdiff_t n_rows, operand a, const real *lines, ptrdiff_t depth,
                     ptrdiff_t n_lanes, real *out)
{
    ptrdiff_t r = 0;
#define TILES_OF(size)                                                                         \
    for (; r + (size) <= n_rows; r += (size), a.items += (size) * a.row_stride)                \
        for (ptrdiff_t lane = 0; lane < n_lanes; lane += STRIP)                                \
            multiply_tile(size, a, lines + lane, depth, out + r * LANES + lane);
    TILES_OF(TILE_ROWS)
    TILES_OF(4)
    TILES_OF(2)
    TILES_OF(1)
#undef TILES_OF
}

#endif
