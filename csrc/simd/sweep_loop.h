/* The loop over the panels. A source writes a tile, one line per vector, and a sink reads it. */
#ifndef SC_SWEEP_LOOP_H
#define SC_SWEEP_LOOP_H

#include "combine.h"
#include "distances.h"
#include "masked_cosines.h"
#include "pairwise_cosines.h"
#include "products.h"
#include "shared_features.h"

typedef struct {
    real *tile, *partial;
    real *weights;        /* shares its bytes with the lists: a source needs one or the other */
    observed_lists lists;
} scratch;

INLINE void *take_lines(uintptr_t *cursor, size_t bytes)
{
    const uintptr_t start = count_parts(*cursor, SC_LINE_BYTES) * SC_LINE_BYTES;
    *cursor = start + bytes;
    return (void *)start;
}

INLINE scratch lay_out(uintptr_t *cursor, ptrdiff_t d, ptrdiff_t n_vectors)
{
    const ptrdiff_t n_runs = count_parts(d, RUN);
    scratch parts = {.lists = {.n_vectors = n_vectors, .n_runs = n_runs}};
    parts.tile = take_lines(cursor, 2 * n_vectors * SC_LINE_BYTES);
    parts.lists.bounds = take_lines(cursor, (2 * n_runs * n_vectors + 1) * sizeof(ptrdiff_t));
    parts.weights = take_lines(cursor, n_runs * RUN * n_vectors * sizeof(entry));
    parts.lists.entries = (entry *)parts.weights;
    parts.partial = take_lines(cursor, count_partial_sums(d, n_vectors) * sizeof(real));
    return parts;
}

OUTLINE size_t sweep_workspace(ptrdiff_t d, ptrdiff_t n_vectors)
{
    uintptr_t cursor = 1; /* the worst alignment */
    lay_out(&cursor, d, n_vectors);
    /* A smaller block may need more: the partial sums of few vectors take the wider form. */
    const ptrdiff_t few = smaller(n_vectors, MANY_VECTORS) - 1;
    take_lines(&cursor, count_partial_sums(d, few) * sizeof(real));
    return (size_t)(uintptr_t)take_lines(&cursor, 0);
}

INLINE void copy_given(const sc_sweep *sweep, ptrdiff_t first_row, ptrdiff_t n_lanes, real *tile)
{
    for (ptrdiff_t q = 0; q < sweep->n_vectors; q++) {
        const double *given = sweep->vectors + q * sweep->rows.n_rows + first_row;
        for (ptrdiff_t lane = 0; lane < LANES; lane++)
            tile[q * LANES + lane] = lane < n_lanes ? (real)given[lane] : 0;
    }
}

INLINE void add_axes(const sc_sweep *sweep, ptrdiff_t first_row, ptrdiff_t n_lanes, real *tile)
{
    const int is_distance = sweep->source == SC_DISTANCES;
    real terms[LANES] = {0};
    for (ptrdiff_t lane = 0; sweep->axes.terms && lane < n_lanes; lane++)
        terms[lane] = (real)sweep->axes.terms[first_row + lane];
    for (ptrdiff_t q = 0; q < sweep->n_vectors; q++) {
        real *line = tile + q * LANES;
        const real own = (real)sweep->filter.axes.terms[sweep->first_vector + q];
        if (is_distance)
            UNROLL for (int v = 0; v < LINE_VECS; v++) VEC_AT(line, v) -= VEC_AT(terms, v) + own;
        const uint64_t *keys = sweep->axes.keys;
        uint32_t lanes = keys ? sc_same_rows(sweep, keys, q, first_row, LANES) : 0;
        for (; lanes; lanes &= lanes - 1)
            line[__builtin_ctz(lanes)] = !is_distance;
    }
}

/* The source's tile, for the panel from `first_row` on. Returns the lines of the next one that it
 * has prefetched. */
INLINE ptrdiff_t make_values(const sc_sweep *sweep, ptrdiff_t first_row, ptrdiff_t n_lanes,
                             uint32_t wanted, const real *next_panel, const scratch *parts)
{
    const ptrdiff_t d = sweep->rows.n_features;
    const real *panel = (const real *)sweep->rows.data + first_row * d;
    ptrdiff_t n_prefetched = 0;
    switch (sweep->source) {
    case SC_PRODUCTS:
        make_products(panel, d, parts->weights, sweep->n_vectors, wanted, parts->tile);
        break;
    case SC_MASKED_COSINES:
        n_prefetched = make_masked_cosines(panel, next_panel, &parts->lists, parts->tile);
        break;
    case SC_DISTANCES:
        make_distances(panel, next_panel, d, &parts->lists, parts->tile);
        break;
    case SC_PAIRWISE_COSINES:
        make_pairwise_cosines(panel, &parts->lists, parts->tile);
        break;
    case SC_PAIRWISE_PRODUCTS:
    case SC_PAIRWISE_DISTANCES:
    case SC_PAIRWISE_CORRELATIONS:
        make_shared_sums(sweep->source, panel, d, &parts->lists, parts->tile);
        break;
    case SC_GIVEN:
        copy_given(sweep, first_row, n_lanes, parts->tile);
        break;
    }
    if (sweep->filter.axes.keys)
        add_axes(sweep, first_row, n_lanes, parts->tile);
    return n_prefetched;
}

INLINE void store(const sc_sweep *sweep, ptrdiff_t first_row, ptrdiff_t n_lanes, const real *tile)
{
    for (ptrdiff_t q = 0; q < sweep->n_vectors; q++)
        memcpy((real *)sweep->values + q * sweep->values_stride + first_row, tile + q * LANES,
               n_lanes * sizeof(real));
}

/* A bit for each, and for NaN. */
INLINE uint32_t lanes_not_below(const real *line, real bar)
{
    mask bits = {0};
    UNROLL for (int v = 0; v < LINE_VECS; v++) {
        mask own = {0};
        UNROLL for (int lane = 0; lane < WIDTH; lane++) own[lane] = 1u << (v * WIDTH + lane);
        bits |= ~(VEC_AT(line, v) < bar) & own;
    }
    const uint64_t merged = merged_words(bits);
    return (uint32_t)(merged | merged >> 32);
}

/* Of these lanes, those that vector q may have. */
INLINE uint32_t lanes_allowed(const sc_sweep *sweep, ptrdiff_t q, ptrdiff_t first_row,
                              uint32_t found, const real *line)
{
    for (uint32_t lanes = found; lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        if (line[lane] == -INFINITY ||
            sc_is_excluded(&sweep->filter, sweep->first_vector + q, first_row + lane))
            found ^= 1u << lane;
    }
    return found;
}

INLINE uint32_t lanes_wanted(const sc_sweep *sweep, ptrdiff_t q, const real *line)
{
    return lanes_not_below(line, (real)sc_least_wanted(sweep, q));
}

INLINE double value_found(real value) { return isnan(value) ? INFINITY : value; }

INLINE void offer_lanes(const sc_sweep *sweep, ptrdiff_t q, ptrdiff_t first_row, uint32_t lanes,
                        const real *line)
{
    for (lanes = lanes_allowed(sweep, q, first_row, lanes, line); lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        const int64_t id = sc_id_of_row(&sweep->filter, first_row + lane);
        sc_offer_hit(sweep->hits + q * sweep->k, sweep->k, (sc_hit){value_found(line[lane]), id});
    }
}

INLINE void keep_best(const sc_sweep *sweep, ptrdiff_t first_row, uint32_t visible,
                      const real *tile)
{
    for (ptrdiff_t q = 0; q < sweep->n_vectors; q++, tile += LANES)
        offer_lanes(sweep, q, first_row, lanes_wanted(sweep, q, tile) & visible, tile);
}

/* The k-th largest of two lines, none of them NaN: the largest that k of them reach. */
INLINE real kth_largest(const real *lines, ptrdiff_t k)
{
    real best = -INFINITY;
    for (int v = 0; v < 2 * LINE_VECS; v++) {
        const vec own = VEC_AT(lines, v);
        mask counts = {0};
        for (int i = 0; i < 2 * LANES; i++)
            counts -= own <= lines[i];
        UNROLL for (int lane = 0; lane < WIDTH; lane++) {
            const real reached = counts[lane] >= k ? own[lane] : -INFINITY;
            best = reached > best ? reached : best;
        }
    }
    return best;
}

/* A value that k in these lines reach, and few more. The best of each lane, in the even lines and
 * in the odd ones, are of different rows. */
OUTLINE real bar_of(const real *lines, ptrdiff_t n_lines, ptrdiff_t k)
{
    vec bests[2 * LINE_VECS];
    UNROLL for (int v = 0; v < 2 * LINE_VECS; v++) bests[v] = (vec){0} - INFINITY;
    for (ptrdiff_t pair = 0; pair < n_lines / 2; pair++)
        UNROLL for (int v = 0; v < 2 * LINE_VECS; v++) {
            const vec value = VEC_AT(lines + 2 * pair * LANES, v);
            const mask is_better = value > bests[v];
            bests[v] = (vec)((is_better & (mask)value) | (~is_better & (mask)bests[v]));
        }
    return kth_largest((const real *)bests, k);
}

/* Among few columns, a search spends its time between the panels, and on the k log(n / k) rows that
 * enter the heap. So each vector takes a stretch of the panels at once, which stays in the cache
 * for the next. Its values then set a bar that spares the heap most of those rows. */
OUTLINE void search_by_stretches(const sc_sweep *sweep, ptrdiff_t first, ptrdiff_t end,
                                 const observed_lists *lists)
{
    /* The first stretch fits in the L2 cache, and the others in the L1. */
    enum { MOST_PANELS = 128, FIRST_LINES = 2048, LATER_LINES = 192 };
    const ptrdiff_t d = sweep->rows.n_features;
    const sc_filter *filter = &sweep->filter;
    real lines[MOST_PANELS * LANES] __attribute__((aligned(SC_LINE_BYTES)));
    for (ptrdiff_t size = FIRST_LINES / d, count; first < end; first += count) {
        const ptrdiff_t row = first * LANES;
        count = smaller(smaller(size, MOST_PANELS), end - first);
        size = LATER_LINES / d;
        for (ptrdiff_t q = 0; q < sweep->n_vectors; q++) {
            const ptrdiff_t n_rows = sweep->rows.n_rows - row;
            const ptrdiff_t own = sweep->first_vector + q;
            const int64_t *starts = filter->starts;
            const ptrdiff_t k = sweep->k + (starts ? starts[own + 1] - starts[own] : 0);
            real bar = (real)sc_least_wanted(sweep, q);
            make_distances_of_one((const real *)sweep->rows.data + row * d, count, d, lists, q,
                                  lines);
            if (bar == -INFINITY && k <= 2 * LANES && !filter->hidden)
                bar = bar_of(lines, smaller(count, n_rows / LANES), k);
            for (ptrdiff_t at = 0; at < count * LANES; at += LANES) {
                const ptrdiff_t number = sweep->first_row + row + at;
                const uint32_t lanes = lanes_not_below(lines + at, bar);
                if (!lanes)
                    continue;
                const uint32_t visible =
                    sc_visible(filter->hidden, number, smaller(LANES, n_rows - at));
                offer_lanes(sweep, q, number, lanes & visible, lines + at);
                bar = sc_least_wanted(sweep, q) > bar ? (real)sc_least_wanted(sweep, q) : bar;
            }
        }
    }
}

INLINE void list_matches(const sc_sweep *sweep, ptrdiff_t first_row, uint32_t visible,
                         const real *tile)
{
    sc_matches *matches = sweep->matches;
    for (ptrdiff_t q = 0; q < sweep->n_vectors; q++) {
        const real *line = tile + q * LANES;
        uint32_t lanes =
            lanes_allowed(sweep, q, first_row, lanes_wanted(sweep, q, line) & visible, line);
        if (!lanes)
            continue;
        int64_t at =
            __atomic_fetch_add(&matches->count, __builtin_popcount(lanes), __ATOMIC_RELAXED);
        for (; lanes && at < matches->room; lanes &= lanes - 1) {
            const int lane = __builtin_ctz(lanes);
            matches->items[at++] =
                (sc_match){value_found(line[lane]), sweep->first_vector + q, first_row + lane};
        }
    }
}

INLINE void clear_lanes(uint32_t lanes, ptrdiff_t n_vectors, real *tile)
{
    for (; lanes; lanes &= lanes - 1)
        for (ptrdiff_t q = 0; q < n_vectors; q++)
            tile[q * LANES + __builtin_ctz(lanes)] = 0;
}

OUTLINE void start_sweep(const sc_sweep *sweep, void *workspace)
{
    const ptrdiff_t d = sweep->rows.n_features;
    uintptr_t cursor = (uintptr_t)workspace;
    const scratch parts = lay_out(&cursor, d, sweep->n_vectors);
    if (sweep->source == SC_PRODUCTS)
        pack_weights(sweep->vectors, sweep->n_vectors, d, parts.weights);
    else if (sweep->source != SC_GIVEN)
        list_observed(sweep->vectors, d, &parts.lists);
}

OUTLINE void visit_panels(const sc_sweep *sweep, ptrdiff_t first, ptrdiff_t end, void *workspace)
{
    const ptrdiff_t d = sweep->rows.n_features, n_vectors = sweep->n_vectors;
    uintptr_t cursor = (uintptr_t)workspace;
    const scratch parts = lay_out(&cursor, d, n_vectors);
    /* Under a narrow filter, the loop below skips whole panels. */
    if (sweep->sink == SC_TOP_K && sweep->source == SC_DISTANCES && d <= RUN &&
        !(sweep->passed_lanes || sweep->filter.axes.keys || sweep->filter.hidden_share)) {
        search_by_stretches(sweep, first, end, &parts.lists);
        return;
    }

    for (ptrdiff_t done = 0; done < end - first; done++) {
        const ptrdiff_t first_row = (first + done) * LANES;
        const ptrdiff_t n_lanes = smaller(LANES, sweep->rows.n_rows - first_row);
        const int is_last = first + done + 1 == end;
        const real *panel = (const real *)sweep->rows.data + first_row * d;
        const real *next_panel = is_last ? NULL : panel + LANES * d;
        const ptrdiff_t first_number = sweep->first_row + first_row;
        const uint32_t visible =
            sc_visible(sweep->filter.hidden, first_number, n_lanes) & ~sweep->passed_lanes;
        const uint32_t hidden = visible ^ sc_visible(NULL, first_number, n_lanes);
        if (!visible && sc_is_search(sweep->sink))
            continue;

        const uint32_t wanted = sc_is_search(sweep->sink) ? visible : UINT32_MAX;
        const ptrdiff_t n_prefetched =
            make_values(sweep, first_row, n_lanes, wanted, next_panel, &parts);
        switch (sweep->sink) {
        case SC_STORE:
            store(sweep, first_row, n_lanes, parts.tile);
            break;
        case SC_TOP_K:
            keep_best(sweep, first_number, visible, parts.tile);
            break;
        case SC_WITHIN:
            list_matches(sweep, first_number, visible, parts.tile);
            break;
        case SC_COMBINE: {
            const real scale = scale_of_sum(first + done - done % FLUSH_PANELS);
            clear_lanes(hidden, n_vectors, parts.tile);
            if (done % FLUSH_PANELS == 0)
                memset(parts.partial, 0, count_partial_sums(d, n_vectors) * sizeof(real));
            for (ptrdiff_t i = 0; i < n_vectors * LINE_VECS; i++)
                VEC_AT(parts.tile, i) *= scale;
            combine(panel, is_last ? panel : next_panel, n_prefetched, d, parts.tile, n_vectors,
                    parts.partial);
            if (is_last || (done + 1) % FLUSH_PANELS == 0)
                flush_partial_sums(parts.partial, d, n_vectors, 1.0 / scale, sweep->sums);
            break;
        }
        case SC_COMBINE_PRECISELY:
            clear_lanes(hidden, n_vectors, parts.tile);
            combine_precisely(panel, d, parts.tile, n_vectors, sweep->sums);
            break;
        }
    }
}

#endif
