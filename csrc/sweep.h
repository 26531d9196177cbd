/* Fused sweeps over a matrix P of n rows and d features.
 *
 * A sweep reads P once. For each vector of a block and each row of P, a *source* makes one
 * value, and a *sink* consumes it while that part of P is still in cache.
 *
 * Layout. P is cut into panels of SC_LINE_BYTES / itemsize rows, and each panel is stored
 * transposed: d lines, line j holding feature j of the panel's rows. One SIMD lane therefore
 * follows one row, so that there are no horizontal sums, a missing feature is a line that is
 * skipped, and equal rows get bit-equal values. The last panel is padded with zero rows.
 * The layout is the same for every instruction set.
 *
 * Nothing here allocates, starts a thread or checks its arguments.
 */
#ifndef SC_SWEEP_H
#define SC_SWEEP_H

#include <stddef.h>
#include <string.h>

#include "filter.h"
#include "top_k.h"

#define SC_LINE_BYTES 128
/* Features are summed in runs of this many. A run's lines stay in the L1 cache for all the
 * vectors of a block, and rounding errors grow with SC_RUN + d / SC_RUN instead of d. */
#define SC_RUN 128

/* SC_COMBINE adds up this many panels in P's type. Such sums round independently of each other. */
#define SC_COMBINED_PANELS 32

/* The most roundings that a term of a source's sums goes through, with room to spare. */
static inline ptrdiff_t sc_count_roundings(ptrdiff_t d)
{
    return (d < SC_RUN ? d : SC_RUN) + 8 * (d / SC_RUN) + 24;
}

typedef struct {
    const void *data;
    ptrdiff_t n_rows;
    ptrdiff_t n_features; /* below 2^32 */
    int itemsize;         /* 4 or 8: the type in which P is stored and swept */
} sc_panels;

/* The value made of vector q and row p; the larger, the nearer.
 *
 * The MASKED and DISTANCES sources skip the features that are NaN in q, and the PAIRWISE ones those
 * that are NaN in either. The rest are o. The cosines and correlations need |p| <= 1, and |q| = 1
 * or 0, and are 0 where their denominator is. The last three PAIRWISE are -infinity if o is empty.
 *
 * If the vectors have axes, SC_DISTANCES subtracts both terms, and SC_PRODUCTS takes rows and
 * vectors that were shortened for theirs. A vector that is the row gets 0 and 1 from them.
 */
typedef enum {
    SC_PRODUCTS,              /* <p, q> */
    SC_MASKED_COSINES,        /* <p_o, q_o> / |p_o| */
    SC_DISTANCES,             /* -|p_o - q_o|^2 d / |o|, or 0 if o is empty */
    SC_PAIRWISE_COSINES,      /* the cosine of p_o and q_o */
    SC_PAIRWISE_PRODUCTS,     /* <p_o, q_o> d / |o| */
    SC_PAIRWISE_DISTANCES,    /* -|p_o - q_o|^2 d / |o| */
    SC_PAIRWISE_CORRELATIONS, /* the cosine of p_o and q_o, each less its mean */
    SC_GIVEN                  /* q has n entries, which are the values */
} sc_source;

/* All but SC_STORE pass over the hidden rows, and the two searches over the excluded ones too. To a
 * search, NaN counts as infinity, so that it cannot go unseen; -infinity is never found. */
typedef enum {
    SC_STORE,            /* write them to `values` */
    SC_TOP_K,            /* keep the k largest in `hits`, one heap per vector */
    SC_WITHIN,           /* list those of at least `floor` in `matches`, in any order */
    SC_COMBINE,          /* write sum_i value_i p_i to `sums` */
    SC_COMBINE_PRECISELY /* the same in float64 throughout, whatever P's type; slower */
} sc_sink;

typedef struct {
    double value;
    int64_t vector, row;
} sc_match;

/* Threads may share one. Matches that find no room are still counted. */
typedef struct {
    sc_match *items;
    int64_t room, count;
} sc_matches;

typedef struct {
    sc_panels rows;
    sc_source source;
    sc_sink sink;
    const double *vectors; /* n_vectors x d, or x n for SC_GIVEN */
    ptrdiff_t n_vectors;
    void *values;            /* n_vectors x n, of P's type */
    ptrdiff_t values_stride; /* in items */
    sc_hit *hits;            /* n_vectors x k */
    ptrdiff_t k;
    sc_matches *matches;
    double floor;
    double *sums; /* n_vectors x d */
    int resumes;  /* whether the hits or sums are those of earlier rows, to add to */
    sc_filter filter;
    ptrdiff_t first_row, first_vector; /* their numbers in the filter, the hits and the matches */
    const struct sc_quantized *quantized; /* NULL, or a copy of the rows: see quantized.h */
    const struct sc_tree *tree;           /* likewise: see tree.h */
    sc_axes axes;                         /* of these rows; either part may be NULL */
    uint32_t passed_lanes;                /* a bit for each that a search passes over */
} sc_sweep;

static inline ptrdiff_t sc_count_panels(const sc_panels *rows)
{
    return (rows->n_rows * rows->itemsize + SC_LINE_BYTES - 1) / SC_LINE_BYTES;
}

static inline int sc_is_search(sc_sink sink) { return sink == SC_TOP_K || sink == SC_WITHIN; }

/* A search has no use for a smaller value of vector q. */
static inline double sc_least_wanted(const sc_sweep *sweep, ptrdiff_t q)
{
    return sweep->sink == SC_WITHIN ? sweep->floor : sweep->hits[q * sweep->k].score;
}

/* A bit for each of the rows from `first` on, up to `count` of them, that vector q is. */
static inline uint32_t sc_same_rows(const sc_sweep *sweep, const uint64_t *keys, ptrdiff_t q,
                                    ptrdiff_t first, int count)
{
    const uint64_t key = sweep->filter.axes.keys[sweep->first_vector + q];
    uint64_t n_same = 0;
    uint32_t bits = 0;
    keys += first;
    if (first + count <= sweep->rows.n_rows) { /* a constant count lets this loop vectorise */
        for (int i = 0; i < count; i++)
            n_same += keys[i] == key;
        if (!n_same)
            return 0;
    }
    for (int i = 0; key && i < count && first + i < sweep->rows.n_rows; i++)
        bits |= (uint32_t)(keys[i] == key) << i;
    return bits;
}

/* The search of vector q alone. */
static inline sc_sweep sc_one_vector(const sc_sweep *sweep, ptrdiff_t q)
{
    sc_sweep alone = *sweep;
    alone.vectors += q * alone.rows.n_features;
    if (alone.sink == SC_TOP_K)
        alone.hits += q * alone.k;
    alone.first_vector += q;
    alone.n_vectors = 1;
    return alone;
}

static inline void sc_start_sink(const sc_sweep *sweep)
{
    if (sweep->resumes)
        return;
    if (sweep->sink == SC_TOP_K)
        sc_clear_hits(sweep->hits, sweep->n_vectors * sweep->k);
    if (sweep->sink == SC_COMBINE || sweep->sink == SC_COMBINE_PRECISELY)
        memset(sweep->sums, 0, sweep->n_vectors * sweep->rows.n_features * sizeof(double));
}

/* Bytes of workspace that suffice for any sweep of at most n_vectors. A multiple of
 * SC_LINE_BYTES; the workspace needs no alignment. */
size_t sc_sweep_workspace(const sc_panels *rows, ptrdiff_t n_vectors);

/* Sweep the panels first <= panel < end. */
void sc_run_sweep(const sc_sweep *sweep, ptrdiff_t first, ptrdiff_t end, void *workspace);

#endif
