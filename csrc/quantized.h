/* An 8-bit copy of the panels, which spares a search for the k best rows most of its reading.
 *
 * The copy *screens* the rows: it bounds each one's value from both sides, and lists the panels
 * that hold a row whose upper bound reaches the k-th best lower bound. The full sweep then visits
 * those panels alone, so the hits are its own, bit for bit. docs/method.md derives the bounds.
 *
 * Layout. A row p is kept as r = (p - centre) / unit, rounded to r8 = step x code, with a step of
 * its own and codes from -127 to 127. A block holds SC_BLOCK_ROWS rows in lines of SC_LINE_BYTES.
 * It has a line for each SC_GROUP features, in which each row has that many bytes of code + 128.
 * Then come SC_N_MEASURES lines, each with a float for each row. Padding has the code 0.
 *
 * Nothing here allocates, starts a thread or checks its arguments.
 */
#ifndef SC_QUANTIZED_H
#define SC_QUANTIZED_H

#include "head.h"

#define SC_BLOCK_ROWS 32
#define SC_GROUP 4
/* A sum of more products of bytes could overflow. */
#define SC_MOST_QUANTIZED_FEATURES 32768
/* The lists grow with k. */
#define SC_MOST_SCREENED 1024

enum {
    SC_STEP,
    SC_ERROR,  /* at least |r - r8|; infinite for a row that floats cannot describe */
    SC_LENGTH, /* |r8|, with the row's own axis */
    SC_OFFSET, /* <direction, r> */
    SC_N_MEASURES
};

/* The copy and its head may lie in another order than the panels, with each partition's rows
 * together. A row's number in that order is its *position*. */
typedef struct {
    const uint32_t *order; /* the row at each position, which may be damaged; or NULL */
    const uint64_t *keys;  /* NULL, or those of the rows' axes, by position */
    const int64_t *starts; /* the first position of each partition, and then the count of rows */
    sc_panels centroids;   /* of the rows' type */
} sc_partitions;

typedef struct sc_quantized {
    uint8_t *blocks;
    const double *centre;
    const double *direction; /* the centre at unit length, or 0 */
    double unit;
    int is_forced; /* to screen even where the full sweep is faster, so that small tests do */
    const double *terms; /* NULL, or those of the rows' axes */
    sc_head head;
    sc_partitions partitions;
} sc_quantized;

static inline ptrdiff_t sc_count_groups(ptrdiff_t n_features)
{
    return (n_features + SC_GROUP - 1) / SC_GROUP;
}

static inline ptrdiff_t sc_block_bytes(ptrdiff_t n_features)
{
    return (sc_count_groups(n_features) + SC_N_MEASURES) * SC_LINE_BYTES;
}

/* Write the blocks first <= block < end, in the panels' order: the head's if it has one, and
 * otherwise the copy's. */
void sc_quantize(const sc_panels *rows, const sc_quantized *quantized, ptrdiff_t first,
                 ptrdiff_t end);

/* As sc_sweep_workspace, for sweeps that may be screened and keep at most k hits. */
size_t sc_screen_workspace(const sc_panels *rows, ptrdiff_t n_vectors, ptrdiff_t k);

/* What a head and partitions add to that. */
size_t sc_extra_workspace(const sc_quantized *quantized, ptrdiff_t n_vectors);

/* Probing reads more partitions the more rows are hidden. A row costs it about twice what it costs
 * a screen of them all, so it gives way to that where it would read over half. */
static inline int sc_is_probing(const sc_sweep *sweep)
{
    const sc_partitions *partitions = &sweep->quantized->partitions;
    const double share = sweep->filter.hidden_share ? (1 - sweep->filter.hidden_share) / 2 : 1;
    return partitions->order && sweep->sink == SC_TOP_K && sweep->filter.probes &&
           sweep->filter.probes < share * partitions->centroids.n_rows;
}

static inline int sc_is_guided(const sc_sweep *sweep)
{
    return sweep->quantized->head.blocks && sweep->filter.shortlist && !sc_is_probing(sweep) &&
           sweep->source == SC_MASKED_COSINES && sweep->sink == SC_TOP_K;
}

/* The positions first <= position < end. What a loop over their blocks needs is read once. */
typedef struct {
    const sc_sweep *sweep;
    ptrdiff_t first, end, offset;
    const uint8_t *hidden; /* by position, from `offset` on; or NULL */
    const uint32_t *order; /* NULL, unless each position's row must be looked up in the filter */
} sc_stretch;

static inline sc_stretch sc_stretch_of(const sc_sweep *sweep, ptrdiff_t first, ptrdiff_t end)
{
    const uint32_t *order = sweep->quantized->partitions.order;
    const uint8_t *hidden = order ? sweep->filter.arranged : sweep->filter.hidden;
    const int looks_up = sweep->filter.hidden && !hidden;
    return (sc_stretch){sweep, first, end, sweep->first_row, hidden, looks_up ? order : NULL};
}

/* A bit for each position of the block at `row` that is in the stretch, and not hidden. */
static inline uint32_t sc_eligible_rows(sc_stretch in, ptrdiff_t row)
{
    const ptrdiff_t n_lanes = in.end - row < SC_BLOCK_ROWS ? in.end - row : SC_BLOCK_ROWS;
    uint32_t bits = sc_visible(in.hidden, in.offset + row, n_lanes);
    for (ptrdiff_t lane = 0; in.order && lane < n_lanes; lane++) {
        const ptrdiff_t own = in.order[row + lane];
        const uint32_t is_out =
            own >= in.sweep->rows.n_rows || sc_is_hidden(in.sweep->filter.hidden, in.offset + own);
        bits ^= is_out << lane;
    }
    return in.first > row ? bits & UINT32_MAX << (in.first - row) : bits;
}

/* Whether it cannot be cut into slices of the panels. */
static inline int sc_needs_all_panels(const sc_sweep *sweep)
{
    return sweep->quantized->partitions.order || sc_is_guided(sweep);
}

/* As sc_run_sweep, for a search. It screens where `sweep->quantized` should make that faster. For
 * SC_WITHIN, k >= 1 is about how many matches to expect, and `floor` stands for the k-th best. */
void sc_run_screened(const sc_sweep *sweep, ptrdiff_t first, ptrdiff_t end, void *workspace);

#endif
