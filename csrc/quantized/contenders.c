/* Keeps a probe's bar and its list of panels. */
#include "probe.h"

static double value_of(const sc_probe *probe, sc_bound bound, double key)
{
    if (bound == SC_BOUND_PRODUCTS)
        return probe->origin + probe->scale * key;
    if (bound == SC_BOUND_MASKED_COSINES)
        return probe->scale / sqrt(1 + key * key);
    return -(probe->scale * key) * (probe->scale * key);
}

static double key_of(const sc_probe *probe, sc_bound bound, double value)
{
    if (bound == SC_BOUND_PRODUCTS)
        return (value - probe->origin) / probe->scale;
    if (bound == SC_BOUND_MASKED_COSINES)
        return value > 0 ? -sqrt((probe->scale - value) * (probe->scale + value)) / value
                         : -INFINITY;
    return -sqrt(-value) / probe->scale;
}

static double less_slack(const sc_probe *probe, double value)
{
    return value - probe->slack - fabs(value) * probe->relative_slack;
}

static float float_below(double value)
{
    return (float)(value - fabs(value) * FLT_EPSILON - FLT_MIN);
}

void sc_raise_bar(sc_probe *probe, sc_bound bound, double value)
{
    const float bar = float_below(key_of(probe, bound, less_slack(probe, value)));
    if (!(bar > probe->bar && bar < INFINITY))
        return;
    probe->bar = bar;
    const double reach = probe->head.slack - bar;
    if (probe->head.follows_bar)
        probe->head.bar = bound == SC_BOUND_PRODUCTS
                              ? bar
                              : float_below((probe->head.square - reach * reach) / 2);
}

void sc_prune(sc_probe *probe)
{
    ptrdiff_t n_kept = 0;
    for (ptrdiff_t i = 0; i < probe->n_listed; i++) {
        const sc_hit entry = probe->listed[n_kept] = probe->listed[i];
        n_kept += entry.score >= probe->bar;
    }
    probe->n_listed = n_kept;
}

static void list_row(sc_screen *screen, sc_probe *probe, ptrdiff_t row, float upper)
{
    const int shift = screen->sweep->rows.itemsize == 4 ? 5 : 4; /* the bits of a lane's number */
    const int64_t panel = row >> shift, bit = (int64_t)1 << (row - (panel << shift));
    sc_hit *end = probe->listed + probe->n_listed;
    if (probe->n_listed && end[-1].id >> 32 == panel) {
        end[-1] = (sc_hit){upper > end[-1].score ? upper : end[-1].score, end[-1].id | bit};
        return;
    }
    *end = (sc_hit){upper, panel << 32 | bit};
    if (++probe->n_listed == screen->most_listed) {
        sc_prune(probe);
        screen->is_full |= probe->n_listed > screen->most_listed * 3 / 4;
    }
}

static void offer_roughly(sc_screen *screen, sc_probe *probe, ptrdiff_t row, float key)
{
    const sc_sweep *sweep = screen->sweep;
    sc_hit *hits = sweep->hits + (probe - screen->probes) * sweep->k;
    const sc_hit hit = {value_of(probe, screen->bound, key),
                        sc_id_of_row(&sweep->filter, sweep->first_row + row)};
    if (sc_is_worse(*hits, hit)) {
        sc_replace_worst(hits, sweep->k, hit);
        sc_raise_bar(probe, screen->bound, hits->score);
    }
}

void sc_note_contenders(sc_screen *screen, sc_probe *probe, ptrdiff_t first, uint32_t lanes,
                        const float *uppers, const float *lowers)
{
    const sc_sweep *sweep = screen->sweep;
    const uint32_t *order = sweep->quantized->partitions.order;
    const ptrdiff_t vector = sweep->first_vector + (probe - screen->probes);
    const double last_worst = probe->lowers->score;
    for (; lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        const ptrdiff_t row = order ? order[first + lane] : first + lane;
        if (row >= sweep->rows.n_rows ||
            sc_is_excluded(&sweep->filter, vector, sweep->first_row + row))
            continue;
        if (screen->is_rough) {
            offer_roughly(screen, probe, row, (uppers[lane] + lowers[lane]) / 2);
            continue;
        }
        list_row(screen, probe, row, isnan(uppers[lane]) ? INFINITY : uppers[lane]);
        if (sweep->sink == SC_TOP_K && lowers[lane] > probe->lowers->score)
            sc_replace_worst(probe->lowers, sweep->k, (sc_hit){lowers[lane], 0});
        screen->n_contenders++;
    }
    if (probe->lowers->score > last_worst) {
        const double value = value_of(probe, screen->bound, probe->lowers->score);
        sc_raise_bar(probe, screen->bound, less_slack(probe, value));
    }
}
