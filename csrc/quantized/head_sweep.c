/* Screens the copy only in the strips that the head lists.
 *
 * The bar starts low, so most of the early strips are listed. They wait until it has risen: each
 * *round* screens only the most promising, and by the last, few of the others still reach the bar.
 */
#include "../variant.h"

/* The visible rows of the first round, and by how many times each later one multiplies them. */
#define FIRST_ROUND 4096
#define ROUND_GROWTH 4
/* From this many rows on, it shows whether the head prunes. */
#define TELLING_ROWS 16384
/* Strips that are fetched ahead. */
#define LEAD 2
/* Strips are queued, or picked, so many at a time. */
#define WINDOW 512

/* An integer in the order of the floats. */
static int32_t rank_of(float value)
{
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits ^ (bits < 0 ? INT32_MAX : 0);
}

/* The largest value that at least n of the uppers reach, or one that at most `spare` more do. */
static float nth_largest(const sc_strips *strips, ptrdiff_t n, ptrdiff_t spare)
{
    int32_t least = INT32_MAX, most = INT32_MIN;
    float value = -INFINITY;
    if (strips->count <= n + spare)
        return value;
    for (ptrdiff_t i = 0; i < strips->count; i++) {
        const int32_t rank = rank_of(strips->uppers[i]);
        least = rank < least ? rank : least;
        most = rank > most ? rank : most;
    }
    for (int64_t low = least, high = most; low <= high;) {
        const int32_t middle = (int32_t)(low + (high - low) / 2);
        const int32_t bits = middle ^ (middle < 0 ? INT32_MAX : 0);
        int32_t count = 0;
        float tried;
        memcpy(&tried, &bits, sizeof tried);
        for (ptrdiff_t i = 0; i < strips->count; i++)
            count += strips->uppers[i] >= tried;
        if (n <= count && count <= n + spare)
            return tried;
        value = count > n ? tried : value;
        low = count > n ? (int64_t)middle + 1 : low;
        high = count > n ? high : (int64_t)middle - 1;
    }
    return value;
}

static void keep_from(sc_strips *strips, float least)
{
    const sc_strips own = *strips;
    ptrdiff_t n_kept = 0;
    for (ptrdiff_t i = 0; i < own.count; i++) {
        const float upper = own.uppers[i];
        own.rows[n_kept] = own.rows[i];
        own.uppers[n_kept] = upper;
        n_kept += upper >= least;
    }
    strips->count = n_kept;
}

/* GCC drops a call that only prefetches, unless it is inlined. */
static inline __attribute__((always_inline)) void prefetch_strip(const sc_sweep *sweep,
                                                                 uint64_t strip)
{
    const ptrdiff_t row = strip >> SC_STRIP_ROWS, bytes = sc_block_bytes(sweep->rows.n_features);
    const uint8_t *lines = sweep->quantized->blocks + row / SC_BLOCK_ROWS * bytes;
    for (ptrdiff_t at = row % SC_BLOCK_ROWS * SC_GROUP; at < bytes; at += SC_LINE_BYTES)
        __builtin_prefetch(lines + at);
    if (sweep->quantized->partitions.order)
        __builtin_prefetch(sweep->quantized->partitions.order + row);
}

static void screen_strip(sc_screen *screen, ptrdiff_t q, ptrdiff_t i)
{
    sc_probe *probe = screen->probes + q;
    if (probe->strips.uppers[i] >= probe->head.bar && !screen->gave_up)
        sc_quantized_in_use()->screen_strip(screen, q, probe->strips.rows[i]);
    probe->strips.uppers[i] = NAN;
    if (screen->is_full)
        sc_make_room(screen);
}

/* Screen the vector's strips that reach `least`, and keep the others that reach its bar. */
static void screen_strips(sc_screen *screen, ptrdiff_t q, float least)
{
    sc_probe *probe = screen->probes + q;
    sc_strips *strips = &probe->strips;
    for (ptrdiff_t next = 0; next < strips->count;) {
        ptrdiff_t picked[WINDOW], count = 0;
        for (; next < strips->count && count < WINDOW; next++) {
            picked[count] = next;
            count += strips->uppers[next] >= least;
        }
        for (ptrdiff_t i = -LEAD; i < count; i++) {
            if (i + LEAD < count && strips->uppers[picked[i + LEAD]] >= probe->head.bar)
                prefetch_strip(screen->sweep, strips->rows[picked[i + LEAD]]);
            if (i >= 0)
                screen_strip(screen, q, picked[i]);
        }
    }
    keep_from(strips, probe->head.bar);
}

/* Returns how many strips wait. */
static ptrdiff_t screen_the_best(sc_screen *screen)
{
    ptrdiff_t n_waiting = 0;
    for (ptrdiff_t q = 0; q < screen->sweep->n_vectors; q++) {
        sc_strips *strips = &screen->probes[q].strips;
        if (screen->sweep->sink == SC_TOP_K)
            screen_strips(screen, q, nth_largest(strips, screen->sweep->k, screen->sweep->k));
        n_waiting += strips->count;
    }
    return n_waiting;
}

/* Put the vector in the queue of its next strip, if that is in the window from `first` on. */
static void enqueue(sc_screen *screen, ptrdiff_t q, ptrdiff_t first, ptrdiff_t *queues)
{
    sc_strips *strips = &screen->probes[q].strips;
    if (strips->n_done == strips->count)
        return;
    const ptrdiff_t at = ((ptrdiff_t)(strips->rows[strips->n_done] >> SC_STRIP_ROWS) - first);
    if (at < WINDOW * SC_STRIP_ROWS) {
        strips->next = queues[at / SC_STRIP_ROWS];
        queues[at / SC_STRIP_ROWS] = q;
    }
}

/* All the vectors that want a strip take it in turn, so that it is fetched once. */
static void screen_together(sc_screen *screen, ptrdiff_t first, ptrdiff_t end)
{
    const sc_sweep *sweep = screen->sweep;
    for (first -= first % SC_BLOCK_ROWS; first < end; first += WINDOW * SC_STRIP_ROWS) {
        ptrdiff_t queues[WINDOW];
        memset(queues, -1, sizeof queues);
        for (ptrdiff_t q = 0; q < sweep->n_vectors; q++)
            enqueue(screen, q, first, queues);
        for (ptrdiff_t at = 0; at < WINDOW; at++) {
            const ptrdiff_t ahead = first + (at + LEAD) * SC_STRIP_ROWS;
            if (ahead < end)
                prefetch_strip(sweep, (uint64_t)ahead << SC_STRIP_ROWS);
            for (ptrdiff_t q = queues[at], next; q >= 0; q = next) {
                next = screen->probes[q].strips.next;
                screen_strip(screen, q, screen->probes[q].strips.n_done++);
                enqueue(screen, q, first, queues);
            }
        }
    }
    for (ptrdiff_t q = 0; q < sweep->n_vectors; q++)
        screen->probes[q].strips.count = screen->probes[q].strips.n_done = 0;
}

static void screen_the_rest(sc_screen *screen, ptrdiff_t n_waiting, ptrdiff_t first, ptrdiff_t end)
{
    if (n_waiting * SC_STRIP_ROWS > end - first)
        screen_together(screen, first, end);
    else
        for (ptrdiff_t q = 0; q < screen->sweep->n_vectors; q++)
            screen_strips(screen, q, -INFINITY);
}

/* Forget all but the bars, so that the same rows can be screened again. */
static void start_again(sc_screen *screen)
{
    for (ptrdiff_t q = 0; q < screen->sweep->n_vectors; q++) {
        sc_clear_hits(screen->probes[q].lowers, screen->sweep->k);
        screen->probes[q].n_listed = screen->probes[q].strips.count = 0;
    }
}

ptrdiff_t sc_screen_by_head(sc_screen *screen, ptrdiff_t first, ptrdiff_t end)
{
    const ptrdiff_t n_vectors = screen->sweep->n_vectors;
    const double visible = 1 - screen->sweep->filter.hidden_share;
    const ptrdiff_t first_round = (ptrdiff_t)fmin(end, FIRST_ROUND / visible);
    ptrdiff_t row = first;
    while (row < end && !screen->gave_up) {
        const ptrdiff_t size = row == first ? first_round : (row - first) * (ROUND_GROWTH - 1);
        const ptrdiff_t stop = (row + size + SC_BLOCK_ROWS - 1) / SC_BLOCK_ROWS * SC_BLOCK_ROWS;
        row = sc_quantized_in_use()->list_strips(screen, row, stop < end ? stop : end);
        const ptrdiff_t n_waiting = screen_the_best(screen);
        const double share = (double)n_waiting * SC_STRIP_ROWS / n_vectors / (row - first);
        const int is_telling = row - first >= TELLING_ROWS && !screen->sweep->quantized->is_forced;
        const int is_futile = is_telling && share > (row < end ? 0.8 : 0.5);
        if (is_futile && !screen->has_visited) {
            start_again(screen);
            return first;
        }
        if (is_futile || row == end)
            screen_the_rest(screen, n_waiting, first, row);
        for (ptrdiff_t q = 0; q < n_vectors; q++)
            if (screen->probes[q].strips.count > SC_MOST_STRIPS / 2)
                screen_strips(screen, q, -INFINITY);
        if (is_futile)
            break;
    }
    return row;
}

/* Of strips that tie, the first stay. */
static void shorten(sc_probe *probe, ptrdiff_t size)
{
    sc_strips *strips = &probe->strips;
    if (strips->count <= size)
        return;
    keep_from(strips, probe->head.bar = nth_largest(strips, size, 0));
    for (ptrdiff_t i = strips->count - 1, extra = strips->count - size; extra > 0; i--)
        if (strips->uppers[i] == probe->head.bar) {
            strips->uppers[i] = NAN;
            extra--;
        }
    keep_from(strips, probe->head.bar);
}

void sc_screen_shortlist(sc_screen *screen, ptrdiff_t first, ptrdiff_t end)
{
    const ptrdiff_t size = screen->sweep->filter.shortlist;
    for (ptrdiff_t row = first; row < end;) {
        const ptrdiff_t stop = row + (row - first) + size * SC_BLOCK_ROWS;
        row = sc_quantized_in_use()->list_strips(screen, row, stop < end ? stop : end);
        for (ptrdiff_t q = 0; q < screen->sweep->n_vectors; q++)
            shorten(screen->probes + q, size);
    }
    screen_the_rest(screen, screen_the_best(screen), first, end);
}
