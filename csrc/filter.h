/* Which rows a search may return, in what order it returns those that tie, and which row
 * each vector is. */
#ifndef SC_FILTER_H
#define SC_FILTER_H

#include <stddef.h>
#include <stdint.h>

#define SC_PROBED_K 10

/* A row or a vector that was filled has an axis of its own, which stands for its errors. Its *term*
 * is its square along that axis. Its *key* is a hash of what was observed of it, or 0: a vector
 * with a row's key is that row. */
typedef struct {
    const double *terms;
    const uint64_t *keys;
} sc_axes;

/* Any part may be NULL. */
typedef struct {
    const uint8_t *hidden; /* a bit for each row that no vector may find, lowest bit first */
    /* Vector q may not find the rows excluded[starts[q]] to excluded[starts[q + 1] - 1], which
     * ascend. */
    const int64_t *starts, *excluded;
    const int64_t *ranks; /* for each row, its rank in a tie. Both are then below 2^31 */
    sc_axes axes;         /* of the vectors, which must then be complete; both parts or neither */
    /* Either makes a search for the k best approximate, where the rows' copy allows that. It reads
     * only so many partitions; or so many strips, those that the head finds best for the products
     * with each vector's complete *guide*. A shortlist's values are only those of the copy. */
    ptrdiff_t probes, shortlist;
    const double *guides;
    double probe_growth; /* for a k above SC_PROBED_K, probes rise as this power of their ratio */
    /* Where the copy lies by partitions: `hidden` in the order of its positions, which spares
     * looking up each row. */
    const uint8_t *arranged;
    double hidden_share; /* about what share of the rows is hidden, or 0 */
} sc_filter;

static inline int sc_is_hidden(const uint8_t *hidden, size_t row)
{
    return hidden && hidden[row / 8] >> row % 8 & 1;
}

/* A bit for each of the 1 to 32 rows from `first` on that is not hidden. */
static inline uint32_t sc_visible(const uint8_t *hidden, size_t first, size_t count)
{
    uint64_t bits = 0;
    if (hidden && count == 32 && first % 8 == 0) /* which compiles to one load */
        for (int byte = 0; byte < 4; byte++)
            bits |= (uint32_t)hidden[first / 8 + byte] << 8 * byte;
    else if (hidden)
        for (size_t byte = (first + count - 1) / 8 + 1; byte-- > first / 8;)
            bits = bits << 8 | hidden[byte];
    return ~(uint32_t)(bits >> first % 8) & UINT32_MAX >> (32 - count);
}

static inline int sc_is_excluded(const sc_filter *filter, ptrdiff_t vector, int64_t row)
{
    if (!filter->starts)
        return 0;
    for (int64_t low = filter->starts[vector], end = filter->starts[vector + 1]; low < end;) {
        const int64_t middle = low + (end - low) / 2;
        if (filter->excluded[middle] == row)
            return 1;
        if (filter->excluded[middle] < row)
            low = middle + 1;
        else
            end = middle;
    }
    return 0;
}

/* The id of a row's hit, which orders ties, and the row of such an id. An id of -1 stays. */
static inline int64_t sc_id_of_row(const sc_filter *filter, int64_t row)
{
    return filter->ranks ? filter->ranks[row] << 32 | row : row;
}

static inline int64_t sc_row_of_id(const sc_filter *filter, int64_t id)
{
    return filter->ranks && id >= 0 ? id & UINT32_MAX : id;
}

#endif
