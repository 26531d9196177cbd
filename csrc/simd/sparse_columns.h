/* The sweeps of sparse.h. Vectors over the rows are interleaved, [row][lane], so that an entry
 * touches one cache line. `itemsize` and `lanes` are constants once these are inlined. */
#ifndef SC_SPARSE_COLUMNS_H
#define SC_SPARSE_COLUMNS_H

#include "../sparse.h"
#include "vector.h"

/* Values of at most 1 are scaled by this before they are squared, so that none underflows. */
#define SQUARE_SCALE 0x1p510
/* Below this, 1 - (the squares that a row's gaps remove) has under 11 digits. */
#define LEAST_REMAINDER 1e-5

#define FOR_ENTRIES(p, j) for (int64_t e = (p)->starts[j], end = (p)->starts[j + 1]; e < end; e++)
#define FOR_LANES UNROLL for (int lane = 0; lane < lanes; lane++)
#define FOR_PARTS UNROLL for (int v = 0; v < lanes / WIDTH; v++)

/* One item for each vector. A lone vector uses `first`; several use whole registers. */
enum { PARTS = SC_SPARSE_LANES / WIDTH, FEW_LANES = WIDTH > 4 ? WIDTH : 4 };
typedef union {
    vec parts[PARTS];
    double first, items[SC_SPARSE_LANES];
} group;

INLINE double value_of(const sc_sparse *p, int itemsize, int64_t e)
{
    return itemsize == 4 ? ((const float *)p->values)[e] : ((const double *)p->values)[e];
}

/* to += scale from. */
INLINE void add_scaled(int lanes, double scale, const double *from, double *to)
{
    if (lanes == 1)
        *to += scale * *from;
    else
        FOR_PARTS VEC_AT(to, v) += scale * VEC_AT(from, v);
}

/* by_row += column j times the weights. */
INLINE void scatter(const sc_sparse *p, int itemsize, int lanes, ptrdiff_t j, group weights,
                    double *by_row)
{
    FOR_ENTRIES(p, j) {
        const double value = value_of(p, itemsize, e);
        double *to = by_row + (ptrdiff_t)p->rows[e] * lanes;
        if (lanes == 1)
            *to += value * weights.first;
        else
            FOR_PARTS VEC_AT(to, v) += value * weights.parts[v];
    }
}

INLINE void add_entry_times(const sc_sparse *p, int itemsize, int lanes, int64_t e,
                            const double *by_row, group *sum)
{
    const double value = value_of(p, itemsize, e);
    const double *from = by_row + (ptrdiff_t)p->rows[e] * lanes;
    if (lanes == 1)
        sum->first += value * *from;
    else
        FOR_PARTS sum->parts[v] += value * VEC_AT(from, v);
}

/* <column j, by_row>, in two sums to hide the latency of the multiply-add. */
INLINE group gather(const sc_sparse *p, int itemsize, int lanes, ptrdiff_t j, const double *by_row)
{
    group even = {0}, odd = {0};
    int64_t e = p->starts[j];
    for (; e + 1 < p->starts[j + 1]; e += 2) {
        add_entry_times(p, itemsize, lanes, e, by_row, &even);
        add_entry_times(p, itemsize, lanes, e + 1, by_row, &odd);
    }
    if (e < p->starts[j + 1])
        add_entry_times(p, itemsize, lanes, e, by_row, &even);
    if (lanes == 1)
        even.first += odd.first;
    else
        FOR_PARTS even.parts[v] += odd.parts[v];
    return even;
}

INLINE void sparse_products(const sc_sparse *p, int itemsize, int lanes, const double *const *in,
                            double *result)
{
    for (ptrdiff_t j = 0; j < p->n_columns; j++) {
        group weights = {0};
        int is_needed = 0;
        FOR_LANES is_needed |= (weights.items[lane] = in[lane][p->features[j]]) != 0;
        if (is_needed)
            scatter(p, itemsize, lanes, j, weights, result);
    }
}

INLINE void sparse_cosines(const sc_sparse *p, int itemsize, int lanes, const double *const *in,
                           double *dots, double *squares, double *removed)
{
    memset(squares, 0, p->n_rows * lanes * sizeof(double));
    memset(removed, 0, p->n_rows * lanes * sizeof(double));
    for (ptrdiff_t j = 0; j < p->n_columns; j++) {
        group observed, weights, weight_squares;
        FOR_LANES {
            const double item = in[lane][p->features[j]];
            observed.items[lane] = !isnan(item);
            weights.items[lane] = isnan(item) ? 0 : item;
            weight_squares.items[lane] = weights.items[lane] * weights.items[lane];
        }
        FOR_ENTRIES(p, j) {
            const double value = value_of(p, itemsize, e) * SQUARE_SCALE;
            const ptrdiff_t at = (ptrdiff_t)p->rows[e] * lanes;
            if (isnan(value)) {
                add_scaled(lanes, 1, weight_squares.items, removed + at);
            } else {
                add_scaled(lanes, value, weights.items, dots + at);
                add_scaled(lanes, value * value, observed.items, squares + at);
            }
        }
    }
    for (ptrdiff_t i = 0; i < p->n_rows * lanes; i++) {
        const double remainder = 1 - removed[i];
        if (dots[i] == 0 || squares[i] == 0)
            dots[i] = 0;
        else
            dots[i] = remainder < LEAST_REMAINDER ? NAN : dots[i] / sqrt(squares[i] * remainder);
    }
}

INLINE void sparse_gram(const sc_sparse *p, int itemsize, int lanes, const double *by_row,
                        double *result)
{
    group square = {0};
    for (ptrdiff_t j = 0; j < p->n_columns; j++) {
        const group sum = gather(p, itemsize, lanes, j, by_row);
        scatter(p, itemsize, lanes, j, sum, result);
        if (lanes == 1)
            square.first += sum.first * sum.first;
        else
            FOR_PARTS square.parts[v] += sum.parts[v] * sum.parts[v];
    }
    memcpy(result + p->n_rows * lanes, &square, lanes * sizeof(double));
}

INLINE void sparse_job(sc_sparse matrix, int itemsize, int lanes, sc_sparse_job job,
                       const double *const *given, double *const *out, int n_vectors,
                       double *result)
{
    const sc_sparse *p = &matrix; /* a copy, which no store can alias */
    const ptrdiff_t n = p->n_rows;
    double *by_row = result + (n + 1) * lanes;
    const double *in[SC_SPARSE_LANES];
    FOR_LANES in[lane] = given[lane < n_vectors ? lane : 0];

    if (job == SC_SPARSE_COMBINE || job == SC_SPARSE_GRAM)
        for (ptrdiff_t i = 0; i < n; i++)
            FOR_LANES by_row[i * lanes + lane] = in[lane][i];
    if (job == SC_SPARSE_COMBINE) {
        for (int q = 0; q < n_vectors; q++)
            memset(out[q], 0, p->n_features * sizeof(double));
        for (ptrdiff_t j = 0; j < p->n_columns; j++) {
            const group sum = gather(p, itemsize, lanes, j, by_row);
            for (int q = 0; q < n_vectors; q++)
                out[q][p->features[j]] = sum.items[q];
        }
        return;
    }
    memset(result, 0, n * lanes * sizeof(double));
    if (job == SC_SPARSE_PRODUCTS)
        sparse_products(p, itemsize, lanes, in, result);
    else if (job == SC_SPARSE_COSINES)
        sparse_cosines(p, itemsize, lanes, in, result, by_row, by_row + n * lanes);
    else
        sparse_gram(p, itemsize, lanes, by_row, result);
    for (ptrdiff_t i = 0; i < n + (job == SC_SPARSE_GRAM); i++)
        FOR_LANES if (lane < n_vectors) out[lane][i] = result[i * lanes + lane];
}

OUTLINE void run_sparse(const sc_sparse *p, sc_sparse_job job, const double *const *in,
                        double *const *out, int n_vectors, void *workspace)
{
    double *aligned = (double *)((char *)workspace + (-(uintptr_t)workspace) % SC_LINE_BYTES);
#define RUN_WITH(lanes)                                                                        \
    (p->itemsize == 4 ? sparse_job(*p, 4, lanes, job, in, out, n_vectors, aligned)             \
                      : sparse_job(*p, 8, lanes, job, in, out, n_vectors, aligned))
    if (n_vectors == 1)
        RUN_WITH(1);
    else if (n_vectors <= FEW_LANES)
        RUN_WITH(FEW_LANES);
    else
        RUN_WITH(SC_SPARSE_LANES);
#undef RUN_WITH
}

#endif
