/* Screens stretches of the panels, and hands what is left of each to the full sweep. */
#include <string.h>

#include "../variant.h"

/* In the time of a multiply-add on a line that is in cache: that of fetching the line, of the
 * bounds on a block, and for each hit and each level of its heaps, of keeping the lists. */
#define FETCH_COST 4.0
#define BOUND_COST 12.0
#define LIST_COST 150.0
/* The same for an observed entry of a masked source: two multiply-adds, and finding its line. */
#define ENTRY_COST 2.5
/* A panel that one vector visits takes this many times as long as in a full sweep. */
#define VISIT_COST 2
/* After a stretch in which screening did not pay, the full sweep goes this many times as far. */
#define BACKOFF 32

/* A list that is full still takes the rest of its block. */
#define SPARE_ENTRIES SC_BLOCK_ROWS

typedef struct {
    sc_screen screen;
    size_t word_bytes;
    sc_hit *lists;
    double *scratch;
    sc_strips strips; /* of the first vector */
} layout;

static void *take(uintptr_t *cursor, size_t bytes)
{
    const uintptr_t start = *cursor + -*cursor % SC_LINE_BYTES;
    *cursor = start + bytes;
    return (void *)start;
}

static layout lay_out(uintptr_t *cursor, const sc_panels *rows, ptrdiff_t n_vectors, ptrdiff_t k)
{
    const ptrdiff_t d = rows->n_features, most_listed = 8 * k + 128;
    const ptrdiff_t n_words = n_vectors * sc_count_words(SC_BOUND_MASKED_COSINES) +
                              sc_quantized_in_use()->tile_words;
    layout parts = {.screen.most_listed = most_listed};
    parts.word_bytes = n_words * sc_count_groups(d) * SC_GROUP;
    parts.screen.words = take(cursor, parts.word_bytes);
    parts.screen.probes = take(cursor, n_vectors * sizeof(sc_probe));
    parts.lists = take(cursor, n_vectors * (k + most_listed + SPARE_ENTRIES) * sizeof(sc_hit));
    parts.scratch = take(cursor, 2 * d * sizeof(double));
    parts.screen.sweep_workspace = take(cursor, sc_sweep_workspace(rows, n_vectors));
    return parts;
}

static void lay_out_extras(uintptr_t *cursor, const sc_quantized *quantized, ptrdiff_t n_vectors,
                           layout *parts)
{
    const ptrdiff_t n_headed = quantized->head.blocks ? n_vectors : 0;
    parts->screen.head_vectors =
        take(cursor, n_headed * sc_head_vector_bytes(quantized->head.n_codes));
    parts->strips.uppers = take(cursor, n_headed * SC_STRIPS_ROOM * sizeof(float));
    parts->strips.rows = take(cursor, n_headed * SC_STRIPS_ROOM * sizeof(uint64_t));
    parts->screen.nearness = take(cursor, quantized->partitions.centroids.n_rows * sizeof(double));
    parts->screen.ranked = take(cursor, quantized->partitions.centroids.n_rows * sizeof(sc_hit));
}

size_t sc_extra_workspace(const sc_quantized *quantized, ptrdiff_t n_vectors)
{
    uintptr_t cursor = 0;
    layout parts;
    lay_out_extras(&cursor, quantized, n_vectors, &parts);
    return (size_t)(uintptr_t)take(&cursor, 0);
}

size_t sc_screen_workspace(const sc_panels *rows, ptrdiff_t n_vectors, ptrdiff_t k)
{
    uintptr_t cursor = 1; /* the worst alignment */
    lay_out(&cursor, rows, n_vectors, k < SC_MOST_SCREENED ? k : SC_MOST_SCREENED);
    return (size_t)(uintptr_t)take(&cursor, 0);
}

static ptrdiff_t count_observed(const sc_sweep *sweep)
{
    const ptrdiff_t n_items = sweep->n_vectors * sweep->rows.n_features;
    ptrdiff_t count = 0;
    if (sweep->source == SC_PRODUCTS)
        return n_items;
    for (ptrdiff_t i = 0; i < n_items; i++)
        count += !isnan(sweep->vectors[i]);
    return count;
}

static sc_bound bound_for(const sc_sweep *sweep, ptrdiff_t n_observed)
{
    if (sweep->source != SC_DISTANCES)
        return sweep->source == SC_PRODUCTS ? SC_BOUND_PRODUCTS : SC_BOUND_MASKED_COSINES;
    const int has_gaps = n_observed < sweep->n_vectors * sweep->rows.n_features;
    /* The rows' lengths include their terms, which only vectors with axes count. */
    const int lacks_lengths = sweep->axes.terms && !sweep->filter.axes.terms;
    return has_gaps || lacks_lengths ? SC_BOUND_MASKED_DISTANCES : SC_BOUND_DISTANCES;
}

/* Each sweep takes as long as its arithmetic or its fetching, whichever is the slower, and about
 * 1.5 k panels are left to visit. Only the full sweep's arithmetic skips the gaps. */
static int pays(const sc_sweep *sweep, sc_bound bound, ptrdiff_t n_observed, ptrdiff_t n_panels)
{
    const double m = sweep->n_vectors, d = sweep->rows.n_features;
    const double width = sweep->rows.itemsize / sizeof(float), used = n_observed / m;
    const double per_item = bound == SC_BOUND_PRODUCTS ? 1 : ENTRY_COST;
    const double full = width * fmax(per_item * used, FETCH_COST * d / m);
    const double sums = sc_count_words(bound) * (d * sc_quantized_in_use()->unit_cost + BOUND_COST);
    const double fetching = FETCH_COST * sc_block_bytes(d) / SC_LINE_BYTES / m;
    const double per_hit = 1.5 * FETCH_COST * width * used + LIST_COST * log2(sweep->k + 1);
    return fmax(sums, fetching) + per_hit * sweep->k / n_panels < full;
}

/* Best first, as each panel may raise the bar above the rest. */
static void visit_listed(sc_screen *screen, ptrdiff_t q)
{
    sc_probe *probe = screen->probes + q;
    sc_sweep alone = sc_one_vector(screen->sweep, q);
    const sc_variant *full = sc_variant_for(&alone.rows);
    sc_prune(probe);
    if (probe->n_listed)
        full->start_sweep(&alone, screen->sweep_workspace);
    sc_make_heap(probe->listed, probe->n_listed);
    sc_sort_hits(probe->listed, probe->n_listed);
    for (ptrdiff_t i = 0; i < probe->n_listed && probe->listed[i].score >= probe->bar; i++) {
        const ptrdiff_t panel = probe->listed[i].id >> 32;
        alone.passed_lanes = ~(uint32_t)probe->listed[i].id;
        full->visit_panels(&alone, panel, panel + 1, screen->sweep_workspace);
        sc_raise_bar(probe, screen->bound, sc_least_wanted(&alone, 0));
    }
    probe->n_listed = 0;
}

void sc_visit_listed(sc_screen *screen)
{
    for (ptrdiff_t q = 0; q < screen->sweep->n_vectors; q++)
        visit_listed(screen, q);
    screen->has_visited = 1;
    screen->is_full = 0;
}

void sc_make_room(sc_screen *screen)
{
    if (screen->may_give_up)
        screen->gave_up = 1;
    else
        sc_visit_listed(screen);
}

static void visit_all(sc_screen *screen, ptrdiff_t first, ptrdiff_t end)
{
    const sc_sweep *sweep = screen->sweep;
    const sc_variant *full = sc_variant_for(&sweep->rows);
    full->start_sweep(sweep, screen->sweep_workspace);
    full->visit_panels(sweep, first, end, screen->sweep_workspace);
    for (ptrdiff_t q = 0; q < sweep->n_vectors; q++) {
        sc_raise_bar(screen->probes + q, screen->bound, sc_least_wanted(sweep, q));
        screen->probes[q].n_listed = 0;
    }
}

static sc_screen start_screen(const sc_sweep *sweep, sc_bound bound, void *workspace)
{
    const sc_quantized_variant *variant = sc_quantized_in_use();
    const sc_quantized *quantized = sweep->quantized;
    uintptr_t cursor = (uintptr_t)workspace;
    layout parts = lay_out(&cursor, &sweep->rows, sweep->n_vectors, sweep->k);
    sc_screen *screen = &parts.screen;
    lay_out_extras(&cursor, quantized, sweep->n_vectors, &parts);
    screen->sweep = sweep;
    screen->bound = bound;
    screen->tile_size = variant->tile_words / sc_count_words(bound);
    screen->is_rough = sc_is_guided(sweep);
    screen->uses_head =
        quantized->head.blocks && (sc_count_words(bound) == 1 || sc_is_guided(sweep));
    if (sweep->filter.axes.keys)
        screen->keys = quantized->partitions.order ? quantized->partitions.keys : sweep->axes.keys;
    memset(screen->words, 0, parts.word_bytes);
    sc_start_sink(sweep);
    for (ptrdiff_t q = 0; q < sweep->n_vectors; q++) {
        sc_hit *own = parts.lists + q * (sweep->k + screen->most_listed + SPARE_ENTRIES);
        const ptrdiff_t at = screen->uses_head ? q * SC_STRIPS_ROOM : 0;
        screen->probes[q] = (sc_probe){.head.bar = -INFINITY,
                                       .strips = {parts.strips.uppers + at, parts.strips.rows + at},
                                       .bar = -INFINITY,
                                       .lowers = own,
                                       .listed = own + sweep->k};
        sc_clear_hits(own, sweep->k);
        sc_prepare_probe(screen, q, variant, parts.scratch);
        sc_raise_bar(screen->probes + q, bound, sc_least_wanted(sweep, q));
    }
    return *screen;
}

/* In the panels' own order. */
static void screen_stretches(sc_screen *screen, ptrdiff_t first, ptrdiff_t end)
{
    const sc_sweep *sweep = screen->sweep;
    const ptrdiff_t lanes = SC_LINE_BYTES / sweep->rows.itemsize, n_rows = sweep->rows.n_rows;
    const ptrdiff_t end_row = end * lanes < n_rows ? end * lanes : n_rows;
    if (screen->uses_head && first < end) {
        const ptrdiff_t reached = sc_screen_by_head(screen, first * lanes, end_row);
        sc_visit_listed(screen);
        first = (reached + lanes - 1) / lanes;
    }
    for (ptrdiff_t start = first, stop; start < end; start = stop) {
        ptrdiff_t n_listed = 0;
        screen->n_contenders = screen->is_full = 0;
        stop = (sc_quantized_in_use()->screen(screen, start * lanes, end_row) + lanes - 1) / lanes;
        for (ptrdiff_t q = 0; q < sweep->n_vectors; q++) {
            sc_prune(screen->probes + q);
            n_listed += screen->probes[q].n_listed;
        }
        const int is_most = VISIT_COST * n_listed > (stop - start) * sweep->n_vectors;
        if (is_most && !sweep->quantized->is_forced) {
            stop = first + BACKOFF * (stop - first);
            visit_all(screen, start, stop < end ? stop : end);
        } else
            sc_visit_listed(screen);
    }
}

static void run_screened(const sc_sweep *sweep, ptrdiff_t first, ptrdiff_t end, void *workspace)
{
    const ptrdiff_t n_observed = count_observed(sweep);
    const sc_bound bound = bound_for(sweep, n_observed);
    const int has_bound = sweep->source == SC_PRODUCTS || sweep->source == SC_MASKED_COSINES ||
                          sweep->source == SC_DISTANCES;
    const int is_approximate = sc_is_probing(sweep) || sc_is_guided(sweep);
    if (!has_bound || sweep->k > SC_MOST_SCREENED ||
        !(is_approximate || sweep->quantized->is_forced ||
          pays(sweep, bound, n_observed, end - first))) {
        sc_run_sweep(sweep, first, end, workspace);
        return;
    }
    sc_screen screen = start_screen(sweep, bound, workspace);
    if (sc_is_probing(sweep))
        sc_probe_partitions(&screen);
    else if (sc_is_guided(sweep))
        sc_screen_shortlist(&screen, 0, sweep->rows.n_rows);
    else if (sweep->quantized->partitions.order)
        sc_screen_all_partitions(&screen);
    else
        screen_stretches(&screen, first, end);
}

void sc_run_screened(const sc_sweep *sweep, ptrdiff_t first, ptrdiff_t end, void *workspace)
{
    if (!sc_is_probing(sweep))
        run_screened(sweep, first, end, workspace);
    else
        for (ptrdiff_t q = 0; q < sweep->n_vectors; q++) {
            const sc_sweep alone = sc_one_vector(sweep, q);
            run_screened(&alone, first, end, workspace);
        }
}
