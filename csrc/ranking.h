/* The k best of n values, as top_k.h orders them, by a radix sort of them all. For a k near n, that
 * is many times faster than a heap. */
#ifndef SC_RANKING_H
#define SC_RANKING_H

#include <string.h>

#include "sweep.h"

typedef struct {
    const void *items;
    ptrdiff_t count; /* below 2^32 */
    int itemsize;
    const uint8_t *hidden;
} sc_values;

static inline double sc_value(sc_values values, size_t i)
{
    const double value = values.itemsize == 4 ? ((const float *)values.items)[i]
                                              : ((const double *)values.items)[i];
    return isnan(value) ? INFINITY : value;
}

/* Falls as the value rises. Adding 0 turns -0 into 0. */
static inline uint32_t sc_sort_key(float value)
{
    uint32_t bits;
    value += 0.0f;
    memcpy(&bits, &value, sizeof bits);
    return bits ^ ((bits >> 31) - 1) >> 1;
}

/* By their upper halves, keeping the order of equals. Returns whichever array has the result. */
static inline uint64_t *sc_sort_pairs(uint64_t *pairs, uint64_t *spare, ptrdiff_t count)
{
    uint32_t starts[4][256] = {{0}};
    for (ptrdiff_t i = 0; i < count; i++)
        for (int digit = 0; digit < 4; digit++)
            starts[digit][pairs[i] >> (32 + 8 * digit) & 255]++;
    for (int digit = 0; digit < 4 && count; digit++) {
        const int shift = 32 + 8 * digit;
        if (starts[digit][pairs[0] >> shift & 255] == count)
            continue;
        for (uint32_t byte = 0, total = 0; byte < 256; byte++) {
            total += starts[digit][byte];
            starts[digit][byte] = total - starts[digit][byte];
        }
        for (ptrdiff_t i = 0; i < count; i++)
            spare[starts[digit][pairs[i] >> shift & 255]++] = pairs[i];
        uint64_t *const sorted = spare;
        spare = pairs;
        pairs = sorted;
    }
    return pairs;
}

/* float64 values that share a key may be out of order. Sort those of the hits, and let those of
 * the pairs past the k-th take their place. */
static inline void sc_sort_equal_keys(sc_values values, const uint64_t *pairs, ptrdiff_t count,
                                      sc_hit *hits, ptrdiff_t k)
{
    for (ptrdiff_t first = 0, end; first < k; first = end) {
        int is_tie = 1;
        for (end = first + 1; end < count && pairs[end] >> 32 == pairs[first] >> 32; end++)
            is_tie &= sc_value(values, (uint32_t)pairs[end]) == hits[first].score;
        if (is_tie)
            continue;
        const ptrdiff_t size = (end < k ? end : k) - first;
        sc_make_heap(hits + first, size);
        for (ptrdiff_t i = k; i < end; i++) {
            const uint32_t id = (uint32_t)pairs[i];
            sc_offer_hit(hits + first, size, (sc_hit){sc_value(values, id), id});
        }
        sc_sort_hits(hits + first, size);
    }
}

/* Best first, with the rules of SC_TOP_K. `scratch` has room for 2 count items. */
static inline void sc_rank(sc_values values, sc_hit *hits, ptrdiff_t k, uint64_t *scratch)
{
    /* Keys are floats. Taken about one of the values, they tell crowded float64 ones apart. */
    const double middle = sc_value(values, values.count / 2);
    const double origin = values.itemsize == 8 && isfinite(middle) ? middle : 0;
    ptrdiff_t count = 0;
    for (ptrdiff_t i = 0; i < values.count; i++) {
        const double value = sc_value(values, i);
        scratch[count] = (uint64_t)sc_sort_key((float)(value - origin)) << 32 | (uint64_t)i;
        count += value > -INFINITY && !sc_is_hidden(values.hidden, i);
    }
    const uint64_t *pairs = sc_sort_pairs(scratch, scratch + values.count, count);
    const ptrdiff_t n_found = count < k ? count : k;
    for (ptrdiff_t i = 0; i < n_found; i++)
        hits[i] = (sc_hit){sc_value(values, (uint32_t)pairs[i]), (uint32_t)pairs[i]};
    sc_clear_hits(hits + n_found, k - n_found);
    if (values.itemsize == 8)
        sc_sort_equal_keys(values, pairs, count, hits, n_found);
}

#endif
