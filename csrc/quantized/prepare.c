/* Turns a vector into a probe. quantized/bounds.h uses what is set here. */
#include <stdlib.h>

#include "probe.h"

typedef struct {
    sc_probe *probe;
    const sc_quantized *quantized;
    const double *vector;
    double term; /* of its axis */
    ptrdiff_t d;
    int levels;
    int32_t *words;
    ptrdiff_t stride; /* from one group's words to the next's */
    /* Of the full sweep: the error of a sum as a share of its terms' sizes, that of one rounding,
     * and the most that a term can lose to underflow. */
    double sum_error, epsilon, underflow;
} request;

/* For a vector whose products may overflow in the full sweep, there is no bound. */
static double unless_huge(const request *asked, double size, double error)
{
    return size * asked->underflow < 1e-4 ? error : INFINITY;
}

/* Independent sums let these loops vectorise. */
enum { CHAINS = 8 };

static double dot(const double *a, const double *b, ptrdiff_t d)
{
    double sums[CHAINS] = {0}, total = 0;
    for (ptrdiff_t j = 0; j + CHAINS <= d; j += CHAINS)
        for (int c = 0; c < CHAINS; c++)
            sums[c] += a[j + c] * b[j + c];
    for (ptrdiff_t j = d - d % CHAINS; j < d; j++)
        total += a[j] * b[j];
    for (int c = 0; c < CHAINS; c++)
        total += sums[c];
    return total;
}

static double length(const double *v, ptrdiff_t d) { return sqrt(dot(v, v, d)); }

/* Passes over NaN. */
static double largest(const double *v, ptrdiff_t d)
{
    double most[CHAINS] = {0}, all = 0;
    for (ptrdiff_t j = 0; j + CHAINS <= d; j += CHAINS)
        for (int c = 0; c < CHAINS; c++)
            most[c] = fabs(v[j + c]) > most[c] ? fabs(v[j + c]) : most[c];
    for (ptrdiff_t j = d - d % CHAINS; j < d; j++)
        all = fabs(v[j]) > all ? fabs(v[j]) : all;
    for (int c = 0; c < CHAINS; c++)
        all = most[c] > all ? most[c] : all;
    return all;
}

/* The words start as 0. */
static void set_byte(const request *asked, int word, size_t feature, int byte)
{
    uint32_t *own = (uint32_t *)asked->words + feature / SC_GROUP * asked->stride + word;
    *own |= (uint32_t)(byte & 255) << 8 * (feature % SC_GROUP);
}

/* Overwrites v with v8. The error includes `slack`, by which v itself may be off. */
static sc_rounded round_vector(const request *asked, int word, double *v, double slack)
{
    const double size = length(v, asked->d), most = largest(v, asked->d);
    if (!(size < SC_FARTHEST && slack < SC_FARTHEST))
        return (sc_rounded){0, INFINITY, 0, 0};
    const float step = (float)((most + SC_FAINTEST) / asked->levels);
    const double inverse = 1 / (double)step;
    double error = 0;
    int32_t sum = 0;
    for (ptrdiff_t j = 0; j < asked->d; j++) {
        const int code = (int)(v[j] * inverse + 128.5) - 128;
        const double rounded = code * (double)step;
        set_byte(asked, word, j, code);
        sum += code;
        error += (v[j] - rounded) * (v[j] - rounded);
        v[j] = rounded;
    }
    error = (sqrt(error) + slack) * (1 + SC_FLOAT_ERROR) + SC_FLOAT_ERROR * size + SC_FAINTEST;
    return (sc_rounded){step, (float)error, (float)dot(v, v, asked->d), sum};
}

static ptrdiff_t write_mask(const request *asked, int word)
{
    ptrdiff_t n_observed = 0;
    for (ptrdiff_t j = 0; j < asked->d; j++) {
        const int is_observed = !isnan(asked->vector[j]);
        if (word)
            set_byte(asked, word, j, -is_observed);
        n_observed += is_observed;
    }
    return n_observed;
}

/* With q = size (along direction + y), the value is
 *
 *     <q, centre> + size unit (along offset + <y, r>).
 *
 * Taking out the direction leaves a short y where the rows crowd about it. */
static void prepare_products(const request *asked, double *y)
{
    const sc_quantized *quantized = asked->quantized;
    sc_probe *probe = asked->probe;
    const ptrdiff_t d = asked->d;
    const double size = largest(asked->vector, d) + DBL_MIN, inverse = 1 / size;
    for (ptrdiff_t j = 0; j < d; j++)
        y[j] = asked->vector[j] * inverse;
    const double whole = length(y, d), along = dot(y, quantized->direction, d);
    for (ptrdiff_t j = 0; j < d; j++)
        y[j] -= along * quantized->direction[j];

    /* The rounding of both sweeps, for each unit of |r|. */
    const double rounding =
        (asked->sum_error + SC_FLOAT_ERROR) * whole + d * asked->underflow * inverse;
    const double centre_length = dot(quantized->centre, quantized->direction, d);
    probe->products.along = (float)along;
    probe->products.per_error = (float)(length(y, d) + rounding + SC_FAINTEST);
    probe->first = round_vector(asked, 0, y, unless_huge(asked, size, rounding));
    probe->products.per_length = probe->first.error;
    probe->origin = dot(asked->vector, quantized->centre, d);
    probe->scale = size * quantized->unit;
    probe->slack = 2 * asked->sum_error * size * whole * centre_length +
                   d * asked->underflow * (1 + centre_length);
}

/* With y = (q - centre) / unit, the distance is unit |r - y| over the observed features. */
static void prepare_distances(const request *asked, int mask_word, double *y)
{
    const sc_quantized *quantized = asked->quantized;
    sc_probe *probe = asked->probe;
    const ptrdiff_t d = asked->d, n_observed = write_mask(asked, mask_word);
    const double inverse = 1 / quantized->unit;
    for (ptrdiff_t j = 0; j < d; j++)
        y[j] = isnan(asked->vector[j]) ? 0 : asked->vector[j] * inverse;
    const double slack = asked->epsilon * length(y, d); /* the sweep rounds q to its type */
    for (ptrdiff_t j = 0; j < d; j++)
        y[j] = isnan(asked->vector[j]) ? 0 : (asked->vector[j] - quantized->centre[j]) * inverse;
    const double term = asked->term * inverse * inverse;
    const int is_bounded = n_observed && term < SC_FARTHEST * SC_FARTHEST;
    probe->first = round_vector(asked, 0, y, is_bounded ? slack : INFINITY);
    probe->first.square += is_bounded ? (float)term : 0;
    probe->scale = quantized->unit * sqrt((double)d / (n_observed ? n_observed : 1));
    probe->slack = (double)d * d * asked->underflow;
    probe->relative_slack = asked->sum_error;
}

/* With u = q / |q| and centre_o / unit = along u + w, the row is unit (along u + w + r_o). */
static void prepare_cosines(const request *asked, double *u, double *w)
{
    const sc_quantized *quantized = asked->quantized;
    sc_probe *probe = asked->probe;
    const ptrdiff_t d = asked->d;
    const double inverse = 1 / quantized->unit;
    write_mask(asked, 2);
    for (ptrdiff_t j = 0; j < d; j++) {
        u[j] = isnan(asked->vector[j]) ? 0 : asked->vector[j];
        w[j] = isnan(asked->vector[j]) ? 0 : quantized->centre[j] * inverse;
    }
    /* The second term covers a row so faint on o that the sweep gives it 0. */
    const double slack = d * DBL_EPSILON * length(w, d) + 1e-14 * inverse;
    const double size = length(u, d), shrink = 1 / size;
    for (ptrdiff_t j = 0; j < d; j++)
        u[j] *= shrink;
    const double along = dot(u, w, d);
    for (ptrdiff_t j = 0; j < d; j++)
        w[j] -= along * u[j];
    probe->first = round_vector(asked, 0, w, slack);
    probe->second = round_vector(asked, 1, u, 0);
    probe->cosines.least_along = (float)(along - SC_FLOAT_ERROR * fabs(along));
    probe->cosines.most_along = (float)(along + SC_FLOAT_ERROR * fabs(along));
    probe->cosines.cross = (float)dot(u, w, d);
    probe->scale = size;
    probe->slack = 2 * asked->sum_error * size + asked->underflow;
}

static double along_axis(const float *axis, const double *y, ptrdiff_t d)
{
    double sums[CHAINS] = {0}, total = 0;
    for (ptrdiff_t j = 0; j + CHAINS <= d; j += CHAINS)
        for (int c = 0; c < CHAINS; c++)
            sums[c] += axis[j + c] * y[j + c];
    for (ptrdiff_t j = d - d % CHAINS; j < d; j++)
        total += axis[j] * y[j];
    for (int c = 0; c < CHAINS; c++)
        total += sums[c];
    return total;
}

/* The words of y for the head. A key may be off by `error` for each unit of |r|, which the spare
 * share of the rows' t takes up. A vector that floats cannot describe gets a bound above 0. */
static void round_head(const request *asked, const double *y, double error, int code_bias,
                       sc_head_vector *out)
{
    const sc_head *head = &asked->quantized->head;
    const ptrdiff_t d = asked->d, n_axes = head->n_codes - 1;
    const double slack = sc_head_slack(head, d);
    const double square = dot(y, y, d) * (1 + slack) + 8 * error * error / slack;
    sc_probe *probe = asked->probe;
    uint32_t *words = memset(out->words, 0, head->n_codes);
    out->start = 1;
    out->step = 1;
    if (!(square < SC_FARTHEST * SC_FARTHEST)) {
        probe->head.follows_bar = 0;
        return;
    }
    double z[SC_MOST_HEAD_CODES], missed = 0;
    for (ptrdiff_t i = 0; i < n_axes; i++)
        z[i] = along_axis(head->axes + i * d, y, d);
    z[n_axes] = sqrt(fmax(0, square - dot(z, z, n_axes))) + SC_FAINTEST;
    z[0] /= head->gain;
    const double step = (float)fmax(length(z, n_axes + 1) / SC_HEAD_VECTOR_LENGTH,
                                    largest(z, n_axes + 1) / 62);
    int32_t sum = 0, sizes = 0;
    for (ptrdiff_t i = 0; i <= n_axes; i++) {
        const int code = (int)(z[i] / step + (i < n_axes ? 128.5 : 129)) - 128;
        words[i / SC_GROUP] |= (uint32_t)(code & 255) << 8 * (i % SC_GROUP);
        sum += code;
        sizes += i < n_axes ? abs(code) : 0;
        missed += i < n_axes ? (z[i] / step - code) * (z[i] / step - code) : 0;
    }
    const int32_t allowance = (int32_t)(sizes / 2.0 + sqrt(missed) * SC_HEAD_ROW_LENGTH) + 2;
    out->start = (allowance - code_bias * sum) & 0xFFFF;
    out->step = (float)(step / 65536);
}

/* With the same y as the keys have, but whole. A guide stands in for a vector with gaps. */
static void prepare_head(const sc_screen *screen, const request *asked, int code_bias, double *y)
{
    const sc_sweep *sweep = screen->sweep;
    const ptrdiff_t d = asked->d, q = asked->probe - screen->probes;
    const int is_guided = sc_is_guided(sweep);
    const double *vector =
        is_guided ? sweep->filter.guides + (sweep->first_vector + q) * d : asked->vector;
    sc_head_vector *out = sc_head_vector_at(screen, q);
    sc_probe *probe = asked->probe;
    probe->head.follows_bar = !is_guided;
    if (screen->bound != SC_BOUND_DISTANCES) {
        const double inverse = 1 / (largest(vector, d) + DBL_MIN);
        for (ptrdiff_t j = 0; j < d; j++)
            y[j] = vector[j] * inverse;
        const double error = unless_huge(asked, 1 / inverse, d * asked->underflow * inverse);
        round_head(asked, y, error, code_bias, out);
        return;
    }
    const double inverse = 1 / asked->quantized->unit;
    for (ptrdiff_t j = 0; j < d; j++)
        y[j] = vector[j] * inverse;
    probe->head.slack = asked->epsilon * length(y, d) + SC_FAINTEST;
    for (ptrdiff_t j = 0; j < d; j++)
        y[j] = (vector[j] - asked->quantized->centre[j]) * inverse;
    probe->head.square = (dot(y, y, d) + asked->term * inverse * inverse) * (1 - SC_FLOAT_ERROR);
    probe->head.follows_bar = probe->head.square < SC_FARTHEST * SC_FARTHEST;
    round_head(asked, y, 0, code_bias, out);
}

void sc_prepare_probe(const sc_screen *screen, ptrdiff_t q, const sc_quantized_variant *variant,
                      double *scratch)
{
    const sc_sweep *sweep = screen->sweep;
    const ptrdiff_t d = sweep->rows.n_features, n_words = sc_count_words(screen->bound);
    const ptrdiff_t stride = screen->tile_size * n_words, tile = q / screen->tile_size;
    const int is_single = sweep->rows.itemsize == 4;
    const double epsilon = is_single ? FLT_EPSILON : DBL_EPSILON;
    const request asked = {
        .probe = screen->probes + q,
        .quantized = sweep->quantized,
        .vector = sweep->vectors + q * d,
        .term = sweep->filter.axes.terms ? sweep->filter.axes.terms[sweep->first_vector + q] : 0,
        .d = d,
        .levels = variant->levels,
        .words = screen->words + tile * stride * sc_count_groups(d) +
                 q % screen->tile_size * n_words,
        .stride = stride,
        .sum_error = sc_count_roundings(d) * epsilon / 2 + d * DBL_EPSILON,
        .epsilon = epsilon,
        .underflow = is_single ? FLT_MIN : DBL_MIN,
    };
    switch (screen->bound) {
    case SC_BOUND_PRODUCTS:
        prepare_products(&asked, scratch);
        break;
    case SC_BOUND_DISTANCES:
    case SC_BOUND_MASKED_DISTANCES:
        prepare_distances(&asked, n_words - 1, scratch);
        break;
    case SC_BOUND_MASKED_COSINES:
        prepare_cosines(&asked, scratch, scratch + d);
        break;
    }
    if (screen->uses_head)
        prepare_head(screen, &asked, variant->code_bias, scratch);
}
