/* Writes the blocks of quantized.h, a panel at a time, in float64. Loops over lanes vectorise. */
#ifndef SC_QUANTIZE_H
#define SC_QUANTIZE_H

#include "../simd/vector.h"
#include "probe.h"

INLINE double residual(int itemsize, const void *panel, ptrdiff_t j, int lane, double centre,
                       double inverse_unit)
{
    const ptrdiff_t at = j * (SC_LINE_BYTES / itemsize) + lane;
    const double item = itemsize == 4 ? ((const float *)panel)[at] : ((const double *)panel)[at];
    return (item - centre) * inverse_unit;
}

/* `lines` points at the panel's first row in its block. The rows' terms are in the copy's unit. */
INLINE void quantize_panel(int itemsize, const void *panel, ptrdiff_t d,
                           const sc_quantized *quantized, const double *terms, uint8_t *lines)
{
    const int n_lanes = SC_LINE_BYTES / itemsize;
    const double inverse_unit = 1 / quantized->unit;
    double most[LANES] = {0}, offsets[LANES] = {0}, errors[LANES] = {0}, squares[LANES] = {0};
    double steps[LANES], inverses[LANES];
    for (ptrdiff_t j = 0; j < d; j++) {
        const double centre = quantized->centre[j], direction = quantized->direction[j];
        for (int lane = 0; lane < n_lanes; lane++) {
            const double r = residual(itemsize, panel, j, lane, centre, inverse_unit);
            most[lane] = fabs(r) > most[lane] ? fabs(r) : most[lane];
            offsets[lane] += direction * r; /* NaN if any entry is */
        }
    }
    for (int lane = 0; lane < n_lanes; lane++) {
        const int fits = (most[lane] < SC_FARTHEST) & !isnan(offsets[lane]) &
                         (terms[lane] < SC_FARTHEST * SC_FARTHEST);
        steps[lane] = fits ? (float)((most[lane] + SC_FAINTEST) / 127) : 0;
        inverses[lane] = fits ? 1 / steps[lane] : 0;
    }

    for (ptrdiff_t first = 0; first < d; first += SC_GROUP, lines += SC_LINE_BYTES) {
        uint32_t packed[LANES];
        for (int lane = 0; lane < n_lanes; lane++)
            packed[lane] = 0x80808080;
        for (int i = 0; i < smaller(SC_GROUP, d - first); i++) {
            const double centre = quantized->centre[first + i];
            for (int lane = 0; lane < n_lanes; lane++) {
                double r = residual(itemsize, panel, first + i, lane, centre, inverse_unit);
                r = steps[lane] > 0 ? r : 0;
                const int32_t code = (int32_t)(r * inverses[lane] + 128.5) - 128;
                const double rounded = code * steps[lane];
                packed[lane] += (uint32_t)code << 8 * i;
                errors[lane] += (r - rounded) * (r - rounded);
                squares[lane] += rounded * rounded;
            }
        }
        memcpy(lines, packed, n_lanes * sizeof *packed);
    }

    float *measures = (float *)lines;
    for (int lane = 0; lane < n_lanes; lane++) {
        const int fits = steps[lane] > 0;
        const double length = sqrt(squares[lane] + (fits ? terms[lane] : 0));
        const double error = sqrt(errors[lane]) * (1 + SC_FLOAT_ERROR) + SC_FLOAT_ERROR * length;
        measures[SC_STEP * LANES + lane] = (float)steps[lane];
        measures[SC_ERROR * LANES + lane] = fits ? (float)(error + SC_FAINTEST) : INFINITY;
        measures[SC_LENGTH * LANES + lane] = (float)length;
        measures[SC_OFFSET * LANES + lane] = fits ? (float)offsets[lane] : 0;
    }
}

OUTLINE void quantize(const sc_panels *rows, const sc_quantized *quantized, ptrdiff_t first,
                      ptrdiff_t end)
{
    const ptrdiff_t d = rows->n_features, lanes = SC_LINE_BYTES / rows->itemsize;
    for (ptrdiff_t row = first * LANES; row < smaller(end * LANES, rows->n_rows); row += lanes) {
        const char *panel = (const char *)rows->data + row * d * rows->itemsize;
        uint8_t *lines =
            quantized->blocks + row / LANES * sc_block_bytes(d) + row % LANES * SC_GROUP;
        double terms[LANES] = {0};
        for (ptrdiff_t i = 0; quantized->terms && i < smaller(lanes, rows->n_rows - row); i++)
            terms[i] = quantized->terms[row + i] / quantized->unit / quantized->unit;
        if (rows->itemsize == 4)
            quantize_panel(4, panel, d, quantized, terms, lines);
        else
            quantize_panel(8, panel, d, quantized, terms, lines);
    }
}

#endif
