/* The observed features of a block of vectors, as lists, so that a gap costs a sweep nothing. */
#ifndef SC_OBSERVED_H
#define SC_OBSERVED_H

#include "vector.h"

typedef struct {
    uint32_t feature;
    real value;
} entry;

/* Ordered by run, then by vector, then with the zeros last. The entries of vector q in run r
 * start at bounds[2 (r n_vectors + q)], its zeros at the next bound, and both end at the third. */
typedef struct {
    entry *entries;
    ptrdiff_t *bounds;
    ptrdiff_t n_vectors, n_runs;
} observed_lists;

OUTLINE void list_observed(const double *vectors, ptrdiff_t d, const observed_lists *lists)
{
    ptrdiff_t count = 0, *bound = lists->bounds;
    *bound++ = 0;
    for (ptrdiff_t start = 0; start < d; start += RUN)
        for (ptrdiff_t q = 0; q < lists->n_vectors; q++) {
            entry zeros[RUN];
            ptrdiff_t n_zeros = 0;
            for (ptrdiff_t j = start; j < smaller(start + RUN, d); j++) {
                const real value = (real)vectors[q * d + j];
                lists->entries[count] = zeros[n_zeros] = (entry){(uint32_t)j, value};
                count += (value < 0) | (value > 0);
                n_zeros += value == 0;
            }
            memcpy(lists->entries + count, zeros, n_zeros * sizeof(entry));
            *bound++ = count;
            *bound++ = count += n_zeros;
        }
}

INLINE const entry *first_entry(const observed_lists *lists, ptrdiff_t run, ptrdiff_t q)
{
    return lists->entries + lists->bounds[2 * (run * lists->n_vectors + q)];
}

INLINE const entry *first_zero(const observed_lists *lists, ptrdiff_t run, ptrdiff_t q)
{
    return lists->entries + lists->bounds[2 * (run * lists->n_vectors + q) + 1];
}

INLINE const entry *end_entry(const observed_lists *lists, ptrdiff_t run, ptrdiff_t q)
{
    return first_entry(lists, run, q + 1);
}

INLINE ptrdiff_t count_entries(const observed_lists *lists, ptrdiff_t q)
{
    ptrdiff_t count = 0;
    for (ptrdiff_t run = 0; run < lists->n_runs; run++)
        count += end_entry(lists, run, q) - first_entry(lists, run, q);
    return count;
}

/* The cosine of vector q and one row of a panel over the features that both have, each side
 * scaled by its largest entry there. Scalar: for the rare pair whose squares underflow. */
OUTLINE real rescaled_cosine(const observed_lists *lists, ptrdiff_t q, const real *row)
{
#define FOR_SHARED_FEATURES                                                                    \
    for (ptrdiff_t run = 0; run < lists->n_runs; run++)                                        \
        for (const entry *e = first_entry(lists, run, q); e < end_entry(lists, run, q); e++)   \
            if (!isnan(row[(ptrdiff_t)e->feature * LANES]))
    double row_scale = 0, vector_scale = 0, dot = 0, row_square = 0, vector_square = 0;
    FOR_SHARED_FEATURES {
        row_scale = fmax(row_scale, fabs(row[(ptrdiff_t)e->feature * LANES]));
        vector_scale = fmax(vector_scale, fabs(e->value));
    }
    if (row_scale == 0 || vector_scale == 0)
        return 0;
    FOR_SHARED_FEATURES {
        const double a = row[(ptrdiff_t)e->feature * LANES] / row_scale;
        const double b = e->value / vector_scale;
        dot += a * b;
        row_square += a * a;
        vector_square += b * b;
    }
#undef FOR_SHARED_FEATURES
    return (real)(dot / sqrt(row_square * vector_square));
}

#endif
