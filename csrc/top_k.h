/* The k best of a stream of scored rows: higher score first, ties by lower id.
 *
 * The hits form a binary heap with the worst at index 0. It is always full: placeholders that
 * lose to every finite score stand in for the hits not yet seen. The outcome does not depend
 * on the order of the offers.
 */
#ifndef SC_TOP_K_H
#define SC_TOP_K_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    double score;
    int64_t id;
} sc_hit;

static inline int sc_is_worse(sc_hit a, sc_hit b)
{
    return (a.score < b.score) | ((a.score == b.score) & (a.id > b.id));
}

static inline void sc_clear_hits(sc_hit *hits, ptrdiff_t count)
{
    for (ptrdiff_t i = 0; i < count; i++)
        hits[i] = (sc_hit){-INFINITY, -1};
}

/* Put the hit into a hole, below which the heap is in order. */
static inline void sc_sift(sc_hit *heap, ptrdiff_t k, ptrdiff_t hole, sc_hit hit)
{
    for (ptrdiff_t child = 2 * hole + 1; child < k; child = 2 * hole + 1) {
        if (child + 1 < k)
            child += sc_is_worse(heap[child + 1], heap[child]);
        if (!sc_is_worse(heap[child], hit))
            break;
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = hit;
}

static inline void sc_replace_worst(sc_hit *heap, ptrdiff_t k, sc_hit hit)
{
    sc_sift(heap, k, 0, hit);
}

static inline void sc_make_heap(sc_hit *hits, ptrdiff_t count)
{
    for (ptrdiff_t i = count / 2 - 1; i >= 0; i--)
        sc_sift(hits, count, i, hits[i]);
}

static inline void sc_offer_hit(sc_hit *heap, ptrdiff_t k, sc_hit hit)
{
    if (sc_is_worse(heap[0], hit))
        sc_replace_worst(heap, k, hit);
}

/* Turn the heap into a list, best first. */
static inline void sc_sort_hits(sc_hit *heap, ptrdiff_t k)
{
    for (ptrdiff_t last = k - 1; last > 0; last--) {
        const sc_hit displaced = heap[last];
        heap[last] = heap[0];
        sc_replace_worst(heap, last, displaced);
    }
}

#endif
