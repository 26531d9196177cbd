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

void sc_raise_bar(sc_probe *probe, sc_bound bound, double value)
{
    const double key = key_of(probe, bound, less_slack(probe, value));
    const float bar = (float)(key - fabs(key) * FLT_EPSILON - FLT_MIN);
    if (bar > probe->bar && bar < INFINITY)
        probe->bar = bar;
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

void sc_note_contenders(sc_screen *screen, sc_probe *probe, ptrdiff_t first, uint32_t lanes,
                        const float *uppers, const float *lowers)
{
    const sc_sweep *sweep = screen->sweep;
    /* The lanes of a register lie in one panel. */
    sc_hit entry = {-INFINITY, first * sweep->rows.itemsize / SC_LINE_BYTES};
    const ptrdiff_t vector = sweep->first_vector + (probe - screen->probes);
    const double last_worst = probe->lowers->score;
    for (; lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        if (sc_is_excluded(&sweep->filter, vector, sweep->first_row + first + lane))
            continue;
        const float upper = isnan(uppers[lane]) ? INFINITY : uppers[lane];
        entry.score = upper > entry.score ? upper : entry.score;
        if (sweep->sink == SC_TOP_K && lowers[lane] > probe->lowers->score)
            sc_replace_worst(probe->lowers, sweep->k, (sc_hit){lowers[lane], 0});
        screen->n_contenders++;
    }
    if (probe->lowers->score > last_worst) {
        const double value = value_of(probe, screen->bound, probe->lowers->score);
        sc_raise_bar(probe, screen->bound, less_slack(probe, value));
    }

    sc_hit *end = probe->listed + probe->n_listed;
    if (probe->n_listed && end[-1].id == entry.id) {
        end[-1].score = entry.score > end[-1].score ? entry.score : end[-1].score;
        return;
    }
    *end = entry;
    if (++probe->n_listed == screen->most_listed) {
        sc_prune(probe);
        screen->is_full |= probe->n_listed > screen->most_listed * 3 / 4;
    }
}
