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

/* Of a strip, or of its first register. n_rows, n_vecs and the strides are constants once this is
 * inlined. */
INLINE void multiply_tile(int n_rows, int n_vecs, operand a, const real *lines,
                          const ptrdiff_t *chosen, ptrdiff_t depth, real *out)
{
    vec sums[TILE_ROWS][STRIP / WIDTH];
    UNROLL for (int r = 0; r < n_rows; r++)
        UNROLL for (int v = 0; v < n_vecs; v++) sums[r][v] = (vec){0};
    for (ptrdiff_t k = 0; k < depth; k++) {
        const real *line = lines + (chosen ? chosen[k] : k) * LANES;
        UNROLL for (int r = 0; r < n_rows; r++) {
            const real item = a.items[r * a.row_stride + k * a.depth_stride];
            UNROLL for (int v = 0; v < n_vecs; v++) sums[r][v] += item * VEC_AT(line, v);
        }
    }
    UNROLL for (int r = 0; r < n_rows; r++)
        UNROLL for (int v = 0; v < n_vecs; v++) VEC_AT(out + r * LANES, v) += a.scale * sums[r][v];
}

/* Covers the first n_lanes lanes, rounded up to whole registers. `chosen` numbers the lines. */
INLINE void multiply_some(ptrdiff_t n_rows, operand a, const real *lines, const ptrdiff_t *chosen,
                          ptrdiff_t depth, ptrdiff_t n_lanes, real *out)
{
    ptrdiff_t r = 0;
#define TILES_OF(size)                                                                         \
    for (; r + (size) <= n_rows; r += (size), a.items += (size) * a.row_stride)                \
        for (ptrdiff_t lane = 0; lane < n_lanes; lane += STRIP)                                \
            if (n_lanes - lane > WIDTH)                                                        \
                multiply_tile(size, 2, a, lines + lane, chosen, depth, out + r * LANES + lane); \
            else                                                                               \
                multiply_tile(size, 1, a, lines + lane, chosen, depth, out + r * LANES + lane);
    TILES_OF(TILE_ROWS)
    TILES_OF(4)
    TILES_OF(2)
    TILES_OF(1)
#undef TILES_OF
}

INLINE void multiply(ptrdiff_t n_rows, operand a, const real *lines, ptrdiff_t depth,
                     ptrdiff_t n_lanes, real *out)
{
    multiply_some(n_rows, a, lines, NULL, depth, n_lanes, out);
}

#endif
