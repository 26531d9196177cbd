/* Writes the blocks of head.h, in float32. Loops over lanes vectorise. */
#ifndef SC_PROJECT_H
#define SC_PROJECT_H

#include "../simd/multiply.h"
#include "quantize.h"

/* The features from `start` on, of the block's rows. A missing panel of float64 is left as 0. */
INLINE void load_residuals(int itemsize, const sc_panels *rows, const sc_quantized *quantized,
                           ptrdiff_t first_row, ptrdiff_t start, ptrdiff_t depth, float *lines)
{
    const int n_lanes = SC_LINE_BYTES / itemsize;
    const double inverse_unit = 1 / quantized->unit;
    for (int at = 0; at < LANES && first_row + at < rows->n_rows; at += n_lanes) {
        const char *panel =
            (const char *)rows->data + (first_row + at) * rows->n_features * itemsize;
        for (ptrdiff_t j = 0; j < depth; j++)
            for (int lane = 0; lane < n_lanes; lane++)
                lines[j * LANES + at + lane] = (float)residual(
                    itemsize, panel, start + j, lane, quantized->centre[start + j], inverse_unit);
    }
}

INLINE void add_squares(const float *lines, ptrdiff_t depth, float *totals)
{
    vec sums[LINE_VECS] = {0};
    for (ptrdiff_t j = 0; j < depth; j++)
        UNROLL for (int v = 0; v < LINE_VECS; v++)
            sums[v] += VEC_AT(lines + j * LANES, v) * VEC_AT(lines + j * LANES, v);
    UNROLL for (int v = 0; v < LINE_VECS; v++) VEC_AT(totals, v) += sums[v];
}

INLINE uint32_t high_half(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits >> 16;
}

/* `z` ends with the line of t. Sets each row's word, and the inverse of its step, or 0. */
INLINE void measure_rows(const float *z, ptrdiff_t n_codes, const float *halves, uint32_t *words,
                         float *inverses)
{
    float lengths[LANES] = {0}, most[LANES] = {0};
    add_squares(z, n_codes, lengths);
    for (ptrdiff_t j = 0; j < n_codes; j++)
        for (int lane = 0; lane < LANES; lane++)
            most[lane] = fabsf(z[j * LANES + lane]) > most[lane] ? fabsf(z[j * LANES + lane])
                                                                 : most[lane];
    for (int lane = 0; lane < LANES; lane++) {
        const int fits = halves[lane] < SC_FARTHEST * SC_FARTHEST && lengths[lane] < INFINITY;
        const float by_length = sqrtf(lengths[lane]) * (1.001f / SC_HEAD_ROW_LENGTH);
        const float least = by_length > most[lane] / 126 ? by_length : most[lane] / 126;
        const uint32_t step_bits = (fits ? high_half(least) + 1 : high_half(INFINITY)) << 16;
        float step;
        memcpy(&step, &step_bits, sizeof step);
        words[lane] = step_bits | (fits ? high_half(halves[lane]) : 0);
        inverses[lane] = 1 / step;
    }
}

INLINE void write_codes(const float *z, ptrdiff_t n_codes, const float *inverses, uint8_t *lines)
{
    for (ptrdiff_t first = 0; first < n_codes; first += SC_GROUP, lines += SC_LINE_BYTES) {
        uint32_t packed[LANES] = {0};
        for (int i = 0; i < SC_GROUP; i++) {
            const float offset = first + i == n_codes - 1 ? 129 : 128.5f;
            for (int lane = 0; lane < LANES; lane++) {
                const float item = inverses[lane] > 0 ? z[(first + i) * LANES + lane] : 0;
                packed[lane] |= (uint32_t)(int32_t)(item * inverses[lane] + offset) << 8 * i;
            }
        }
        memcpy(lines, packed, sizeof packed);
    }
}

OUTLINE void project(const sc_panels *rows, const sc_quantized *quantized, ptrdiff_t first,
                     ptrdiff_t end)
{
    const sc_head *head = &quantized->head;
    const ptrdiff_t d = rows->n_features, n_axes = head->n_codes - 1;
    const float slack = (float)sc_head_slack(head, d);
    float lines[RUN * LANES] = {0}, z[SC_MOST_HEAD_CODES * LANES];
    for (ptrdiff_t row = first * LANES; row < end * LANES; row += LANES) {
        float squares[LANES] = {0}, seen[LANES] = {0}, halves[LANES], inverses[LANES];
        memset(z, 0, n_axes * SC_LINE_BYTES);
        for (ptrdiff_t start = 0; start < d; start += RUN) {
            const ptrdiff_t depth = smaller(RUN, d - start);
            if (rows->itemsize == 4)
                load_residuals(4, rows, quantized, row, start, depth, lines);
            else
                load_residuals(8, rows, quantized, row, start, depth, lines);
            add_squares(lines, depth, squares);
            multiply(n_axes, (operand){head->axes + start, d, 1, 1}, lines, depth, LANES, z);
        }
        add_squares(z, n_axes, seen);
        for (int lane = 0; lane < LANES; lane++) {
            const int has_term = quantized->terms && row + lane < rows->n_rows;
            const double term = has_term ? quantized->terms[row + lane] / quantized->unit : 0;
            const float rest = squares[lane] * (1 + slack) - seen[lane];
            z[n_axes * LANES + lane] = sqrtf(rest > 0 ? rest : 0) + (float)SC_FAINTEST;
            z[lane] *= head->gain;
            halves[lane] = (float)((squares[lane] + term / quantized->unit) * (1 - slack) / 2);
        }
        uint8_t *block = head->blocks + row / LANES * sc_head_block_bytes(head->n_codes);
        uint32_t words[LANES];
        measure_rows(z, head->n_codes, halves, words, inverses);
        write_codes(z, head->n_codes, inverses, block);
        memcpy(block + head->n_codes / SC_GROUP * SC_LINE_BYTES, words, sizeof words);
    }
}

#endif
