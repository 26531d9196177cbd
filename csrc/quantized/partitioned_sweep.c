/* Screens a copy that lies by partitions: all of them, or each vector's nearest. */
#include "../variant.h"

/* The full sweep cannot take over a stretch, whose rows lie all over the panels. */
static void screen_copy(sc_screen *screen, ptrdiff_t first, ptrdiff_t end)
{
    while (first < end && !screen->gave_up) {
        screen->n_contenders = 0;
        first = sc_quantized_in_use()->screen(screen, first, end);
        if (screen->is_full)
            sc_make_room(screen);
    }
}

void sc_screen_all_partitions(sc_screen *screen)
{
    const sc_sweep *sweep = screen->sweep;
    const ptrdiff_t n = sweep->rows.n_rows;
    screen->may_give_up = !sweep->quantized->is_forced;
    screen_copy(screen, screen->uses_head ? sc_screen_by_head(screen, 0, n) : 0, n);
    if (screen->gave_up)
        sc_run_sweep(sweep, 0, sc_count_panels(&sweep->rows), screen->sweep_workspace);
    else
        sc_visit_listed(screen);
}

/* A heap with the nearest partition on top, and of those that tie, the first. */
static void rank_partitions(const sc_screen *screen)
{
    const sc_panels *centroids = &screen->sweep->quantized->partitions.centroids;
    const sc_sweep sweep = {*centroids, screen->sweep->source, SC_STORE, screen->sweep->vectors, 1,
                            screen->nearness};
    sc_run_sweep(&sweep, 0, sc_count_panels(centroids), screen->sweep_workspace);
    for (ptrdiff_t i = 0; i < centroids->n_rows; i++) {
        const double value = centroids->itemsize == 4 ? ((const float *)screen->nearness)[i]
                                                      : ((const double *)screen->nearness)[i];
        screen->ranked[i] = (sc_hit){-value, -i};
    }
    sc_make_heap(screen->ranked, centroids->n_rows);
}

static ptrdiff_t count_visible(const sc_sweep *sweep, ptrdiff_t first, ptrdiff_t end)
{
    const sc_stretch stretch = sc_stretch_of(sweep, first, end);
    ptrdiff_t count = 0;
    for (ptrdiff_t row = first - first % SC_BLOCK_ROWS; row < end; row += SC_BLOCK_ROWS)
        count += __builtin_popcount(sc_eligible_rows(stretch, row));
    return count;
}

/* It goes on until it has seen as many rows as the nearest partitions hold without a filter, as a
 * filter moves the neighbours farther out; and until it has k. */
void sc_probe_partitions(sc_screen *screen)
{
    const sc_sweep *sweep = screen->sweep;
    const sc_partitions *partitions = &sweep->quantized->partitions;
    ptrdiff_t n_probed = 0, n_owed = 0;
    screen->has_visited = 1; /* so that the head never forgets the earlier partitions' lists */
    rank_partitions(screen);
    for (ptrdiff_t left = partitions->centroids.n_rows; left > 0; left--) {
        const int64_t *starts = partitions->starts - screen->ranked->id;
        sc_replace_worst(screen->ranked, left - 1, screen->ranked[left - 1]);
        if (starts[0] == starts[1])
            continue;
        const ptrdiff_t n_visible = count_visible(sweep, starts[0], starts[1]);
        n_owed += (n_probed < sweep->filter.probes ? starts[1] - starts[0] : 0) - n_visible;
        /* The head prunes nothing in the nearest. */
        if (n_visible && n_probed && screen->uses_head)
            screen_copy(screen, sc_screen_by_head(screen, starts[0], starts[1]), starts[1]);
        else if (n_visible)
            screen_copy(screen, starts[0], starts[1]);
        if (++n_probed >= sweep->filter.probes && n_owed <= 0) {
            sc_visit_listed(screen);
            if (sweep->hits->id >= 0)
                return;
        }
    }
    sc_visit_listed(screen);
}
