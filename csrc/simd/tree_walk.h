/* The search of tree.h: depth first, and the most promising box of a panel first. */
#ifndef SC_TREE_WALK_H
#define SC_TREE_WALK_H

#include <float.h>

#include "../tree.h"
#include "sweep_loop.h"

typedef struct {
    sc_sweep sweep; /* of one vector, over the tree's rows and their terms */
    scratch parts;
    uint64_t key; /* the vector's, if some row has it; or 0 */
    /* A box's bound is base + per_gap g^2 + per_term its term + per_square its square. */
    real base, per_gap, per_term, per_square;
} walker;

/* The slack covers the rounding and the underflow of both the bound and the value. */
INLINE void set_bound(walker *walk)
{
    const sc_sweep *sweep = &walk->sweep;
    const ptrdiff_t d = sweep->rows.n_features;
    const double slack = 4 * sc_count_roundings(d) * (REAL_BYTES == 4 ? FLT_EPSILON : DBL_EPSILON);
    double base = (double)d * d * (REAL_BYTES == 4 ? FLT_MIN : DBL_MIN);
    if (sweep->source == SC_DISTANCES) {
        walk->per_gap = (real)((1 - slack) * scale_of_distances(&walk->parts.lists, 0, d));
        walk->per_term = (real)(sweep->filter.axes.keys ? slack - 1 : 0);
        if (sweep->filter.axes.keys)
            base -= (1 - slack) * sweep->filter.axes.terms[sweep->first_vector];
    } else {
        walk->per_gap = (real)((slack - 1) / 2);
        walk->per_square = (real)((1 + slack) / 2);
        for (ptrdiff_t j = 0; j < d; j++)
            base += walk->per_square * sweep->vectors[j] * sweep->vectors[j];
    }
    walk->base = (real)base;
}

INLINE void bound_boxes(const walker *walk, const real *boxes, real *bounds)
{
    const ptrdiff_t d = walk->sweep.rows.n_features;
    vec squares[LINE_VECS] = {0};
    for (ptrdiff_t j = 0; j < d; j++) {
        const real item = (real)walk->sweep.vectors[j]; /* NaN is neither below nor above */
        UNROLL for (int v = 0; v < LINE_VECS; v++) {
            const vec below = VEC_AT(boxes + j * LANES, v) - item;
            const vec above = item - VEC_AT(boxes + (d + 1 + j) * LANES, v);
            const vec gap = (vec)((mask)where(below > 0, below) | (mask)where(above > 0, above));
            squares[v] += gap * gap;
        }
    }
    UNROLL for (int v = 0; v < LINE_VECS; v++)
        VEC_AT(bounds, v) = walk->base + walk->per_gap * squares[v] +
                            walk->per_term * VEC_AT(boxes + d * LANES, v) +
                            walk->per_square * VEC_AT(boxes + (2 * d + 1) * LANES, v);
}

/* Returns whether the row was good enough, even if the filter then kept it out. */
INLINE int offer_row(const sc_sweep *sweep, int64_t row, double value)
{
    const sc_filter *filter = &sweep->filter;
    const int64_t number = sweep->first_row + row;
    const sc_hit hit = {value, sc_id_of_row(filter, number)};
    if (!sc_is_worse(*sweep->hits, hit))
        return 0;
    if (!sc_is_hidden(filter->hidden, number) &&
        !sc_is_excluded(filter, sweep->first_vector, number))
        sc_replace_worst(sweep->hits, sweep->k, hit);
    return 1;
}

INLINE void visit_leaf(const walker *walk, ptrdiff_t panel)
{
    const sc_sweep *sweep = &walk->sweep;
    const sc_tree *tree = sweep->tree;
    const ptrdiff_t first = panel * LANES;
    const int64_t *starts = tree->starts + panel;
    const uint32_t all = sc_visible(NULL, 0, starts[1] - starts[0]);
    const real *line = walk->parts.tile;
    make_values(sweep, first, LANES, all, NULL, &walk->parts);
    for (uint32_t lanes = lanes_wanted(sweep, 0, line) & all; lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        if (line[lane] != -INFINITY && !(walk->key && tree->axes.keys[first + lane] == walk->key))
            offer_row(sweep, tree->order[starts[0] + lane], value_found(line[lane]));
    }
}

OUTLINE void visit_boxes(const walker *walk, int level, ptrdiff_t panel)
{
    const sc_tree *tree = walk->sweep.tree;
    const sc_panels *boxes = tree->boxes + level;
    real bounds[LANES];
    uint32_t open = sc_visible(NULL, 0, smaller(LANES, boxes->n_rows - panel * LANES));
    bound_boxes(walk, (const real *)boxes->data + panel * LANES * boxes->n_features, bounds);
    while (open &= lanes_wanted(&walk->sweep, 0, bounds)) {
        int best = __builtin_ctz(open);
        real most = bounds[best];
        for (uint32_t lanes = open & (open - 1); lanes; lanes &= lanes - 1) {
            const int lane = __builtin_ctz(lanes);
            best = bounds[lane] > most ? lane : best;
            most = bounds[lane] > most ? bounds[lane] : most;
        }
        open ^= 1u << best;
        if (tree->n_visits)
            ++*tree->n_visits;
        if (level)
            visit_boxes(walk, level - 1, panel * LANES + best);
        else
            visit_leaf(walk, panel * LANES + best);
    }
}

/* The rows that are the vector have a fixed value, wherever they lie. Returns their key, or 0. */
INLINE uint64_t offer_same_rows(const sc_sweep *sweep)
{
    const sc_tree *tree = sweep->tree;
    const uint64_t key = sweep->filter.axes.keys ? sweep->filter.axes.keys[sweep->first_vector] : 0;
    ptrdiff_t at = 0;
    if (!key || !tree->n_keys)
        return 0;
    for (ptrdiff_t count = tree->n_keys; count > 1; count -= count / 2)
        at += tree->keys[at + count / 2 - 1] < key ? count / 2 : 0;
    if (tree->keys[at] != key)
        return 0;
    /* They tie, so without ranks the first that is too late ends the offers. */
    for (const double value = sweep->source != SC_DISTANCES;
         at < tree->n_keys && tree->keys[at] == key; at++)
        if (!offer_row(sweep, tree->keyed[at], value) && !sweep->filter.ranks)
            break;
    return key;
}

OUTLINE void walk_tree(const sc_sweep *sweep, void *workspace)
{
    const sc_tree *tree = sweep->tree;
    uintptr_t cursor = (uintptr_t)workspace;
    const scratch parts = lay_out(&cursor, sweep->rows.n_features, 1);
    for (ptrdiff_t q = 0; q < sweep->n_vectors; q++) {
        walker walk = {sc_one_vector(sweep, q), parts};
        walk.sweep.rows = tree->rows;
        walk.sweep.axes = (sc_axes){tree->axes.terms, NULL};
        start_sweep(&walk.sweep, workspace);
        set_bound(&walk);
        walk.key = offer_same_rows(&walk.sweep);
        visit_boxes(&walk, tree->n_levels - 1, 0);
    }
}

#endif
