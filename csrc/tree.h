/* A tree of boxes, which spares a search for the k best among few columns most of the rows.
 *
 * A copy of the rows has a panel for each leaf of a balanced k-d tree, which may not fill it. The
 * lowest level has a *box* for each of those panels, and every other level one for each panel of
 * the boxes below. A box is itself a row of 2 d + 2 features: the least of each of its rows'
 * features and of their terms, and then the greatest of each feature and of their squares.
 *
 * With g the distance from a vector q to a box, each of its rows p has
 *
 *     |p - q|^2 >= g^2        and        <p, q> <= (the largest square + |q|^2 - g^2) / 2.
 *
 * A search passes over the boxes that cannot reach its k-th best. The full sweep's code scores the
 * other rows, so the hits are its own, bit for bit.
 *
 * Nothing here allocates, starts a thread or checks its arguments.
 */
#ifndef SC_TREE_H
#define SC_TREE_H

#include "sweep.h"

#define SC_MOST_LEVELS 16

typedef struct sc_tree {
    sc_panels rows;
    sc_axes axes;          /* of those rows */
    const int64_t *order;  /* their numbers in the sweep's panels, which may have hidden others */
    const int64_t *starts; /* where in that list each leaf starts, and then its length */
    int n_levels;
    sc_panels boxes[SC_MOST_LEVELS]; /* the last level is one panel */
    const uint64_t *keys;            /* those of the axes that are not 0, rising */
    const int64_t *keyed;            /* the numbers of their rows */
    ptrdiff_t n_keys;
    int64_t *n_visits; /* NULL, or where one thread counts the panels that it reads */
} sc_tree;

/* The bound on products holds for whole vectors, and for cosines if no row was shortened. Under a
 * narrow filter, the k-th best would be too far away to rule much out. */
static inline int sc_takes_tree(const sc_sweep *sweep)
{
    if (!sweep->tree || sweep->sink != SC_TOP_K || sweep->source == SC_GIVEN ||
        sweep->source == SC_PAIRWISE_DISTANCES || sweep->filter.hidden_share)
        return 0;
    if (sweep->source == SC_DISTANCES)
        return 1;
    int is_whole = sweep->source == SC_PRODUCTS || !sweep->axes.keys;
    for (ptrdiff_t i = 0; i < sweep->n_vectors * sweep->rows.n_features; i++)
        is_whole &= !isnan(sweep->vectors[i]);
    return is_whole;
}

/* As sc_run_sweep, where that holds. It takes all the panels, whatever `first` and `end` are. */
void sc_run_tree(const sc_sweep *sweep, ptrdiff_t first, ptrdiff_t end, void *workspace);

#endif
