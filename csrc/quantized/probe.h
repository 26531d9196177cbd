/* A vector as the screen sees it, and what the screen has found for it so far.
 *
 * The bounds are on *keys*: floats that rise with the source's value, and keep their digits where
 * the values crowd together.
 */
#ifndef SC_PROBE_H
#define SC_PROBE_H

#include <float.h>

#include "../quantized.h"

/* In the copy's unit. Between these, no product or square of floats leaves their range. */
#define SC_FAINTEST 1e-12
#define SC_FARTHEST 1e12
/* Of a sum of a few floats, as a share of the terms' sizes, with room to spare. */
#define SC_FLOAT_ERROR (32 * FLT_EPSILON)

typedef enum {
    SC_BOUND_PRODUCTS,         /* the key is <p - centre, q>, scaled */
    SC_BOUND_DISTANCES,        /* -|p - q| / unit */
    SC_BOUND_MASKED_DISTANCES, /* -|p_o - q_o| / unit */
    SC_BOUND_MASKED_COSINES    /* -tan of the angle, or -infinity if that is not acute */
} sc_bound;

/* How many words of SC_GROUP bytes a vector has for each group: its codes, then any mask. */
static inline int sc_count_words(sc_bound bound)
{
    return bound == SC_BOUND_MASKED_COSINES ? 3 : bound == SC_BOUND_MASKED_DISTANCES ? 2 : 1;
}

/* A vector v, rounded to v8 = step x code. */
typedef struct {
    float step;
    float error;  /* at least |v - v8| */
    float square; /* |v8|^2 */
    int32_t sum;  /* of the codes */
} sc_rounded;

/* A full list of strips still takes those up to the next check. */
#define SC_ROWS_PER_CHECK 512
#define SC_MOST_STRIPS (2 * SC_MOST_SHORTLISTED)
#define SC_STRIPS_ROOM (SC_MOST_STRIPS + SC_ROWS_PER_CHECK / SC_STRIP_ROWS + 16)

/* Strips that wait to be screened, each with the head's best upper bound on its rows. */
typedef struct {
    float *uppers;
    uint64_t *rows; /* the first position, and below it a bit for each row that is eligible */
    ptrdiff_t count, n_done;
    ptrdiff_t next; /* another vector whose next strip is the same, or -1 */
} sc_strips;

/* A vector as the head sees it. A row's upper bound is step x its own step x short_total, less half
 * its square for a distance. The sum begins at `start`, which allows for the rounding of both
 * sides' codes. */
typedef struct {
    float step, bar; /* the bar is a copy of its probe's */
    int32_t start;
    int32_t words[];
} sc_head_vector;

typedef struct {
    struct {
        float bar;
        int follows_bar;      /* if not, no key rules a row out */
        double square, slack; /* for a distance: |y|^2 with its term, and how far y may be off */
    } head;
    sc_strips strips;

    float bar; /* a row whose upper bound is below this cannot be among the best */
    sc_rounded first, second;
    union {
        struct {
            float along, per_error, per_length;
        } products;
        struct {
            float least_along, most_along, cross;
        } cosines;
    };

    /* From a key to a value. The sweep computes a value v to within slack + |v| relative_slack. */
    double origin, scale, slack, relative_slack;

    sc_hit *lowers; /* a heap of the k best lower bounds */
    sc_hit *listed; /* a panel above a bit for each contender; and their best upper bound */
    ptrdiff_t n_listed;
} sc_probe;

/* A sweep's vectors on their way through the screen. */
typedef struct {
    const sc_sweep *sweep;
    sc_bound bound;
    sc_probe *probes;
    /* [tile][group][vector of the tile][word], where a tile has tile_size vectors. */
    int32_t *words;
    int tile_size;
    ptrdiff_t most_listed;
    ptrdiff_t n_contenders; /* rows that have reached their bar */
    int is_full;            /* a list may have no room for another block */
    const uint64_t *keys;   /* by position, if a vector may be one of the rows */
    void *sweep_workspace;
    int has_visited; /* any panel */
    /* Rather than visit a full list, it may leave all the rows to the full sweep. */
    int may_give_up, gave_up;

    int is_rough; /* whether the middle of a row's bounds stands for its value */
    int uses_head;
    void *head_vectors;
    void *nearness; /* a value for each partition */
    sc_hit *ranked; /* and a hit */
} sc_screen;

static inline size_t sc_head_vector_bytes(ptrdiff_t n_codes)
{
    return sizeof(sc_head_vector) + n_codes;
}

static inline sc_head_vector *sc_head_vector_at(const sc_screen *screen, ptrdiff_t q)
{
    const ptrdiff_t n_codes = screen->sweep->quantized->head.n_codes;
    return (sc_head_vector *)((char *)screen->head_vectors + q * sc_head_vector_bytes(n_codes));
}

/* What each quantized_*.c of variants/ defines. */
typedef struct {
    int levels;       /* the largest code that a vector may have */
    int code_bias;    /* what its products add to a row's codes */
    int tile_words;   /* how many sums it keeps in registers for each row */
    double unit_cost; /* of a product of bytes, in float32 multiply-adds */
    void (*quantize)(const sc_panels *rows, const sc_quantized *quantized, ptrdiff_t first,
                     ptrdiff_t end);
    void (*project)(const sc_panels *rows, const sc_quantized *quantized, ptrdiff_t first,
                    ptrdiff_t end);
    /* Screen the rows from `first` on. Returns `end`, or the start of a block if it gave up. */
    ptrdiff_t (*screen)(sc_screen *screen, ptrdiff_t first, ptrdiff_t end);
    /* The same for the head, which stops only at a full list. */
    ptrdiff_t (*list_strips)(sc_screen *screen, ptrdiff_t first, ptrdiff_t end);
    void (*screen_strip)(sc_screen *screen, ptrdiff_t q, uint64_t strip);
} sc_quantized_variant;

/* Fill in the probe of vector q, and its words. `scratch` has room for two rows. */
void sc_prepare_probe(const sc_screen *screen, ptrdiff_t q, const sc_quantized_variant *variant,
                      double *scratch);

/* Raise the bar, given that the sweep finds k rows with at least this value. */
void sc_raise_bar(sc_probe *probe, sc_bound bound, double value);

/* Take note of position `first` + i, for each bit i that is set in `lanes`. */
void sc_note_contenders(sc_screen *screen, sc_probe *probe, ptrdiff_t first, uint32_t lanes,
                        const float *uppers, const float *lowers);

/* Drop the listed panels that are now below the bar. */
void sc_prune(sc_probe *probe);

/* Hand the listed rows to the full sweep, which empties the lists. */
void sc_visit_listed(sc_screen *screen);

/* For a list that is full: visit, or give up. */
void sc_make_room(sc_screen *screen);

/* Screen the positions from `first` on. Returns `end`, or where the head ceased to pay. */
ptrdiff_t sc_screen_by_head(sc_screen *screen, ptrdiff_t first, ptrdiff_t end);

/* Screen only the strips of the filter's shortlist. `first` starts a block. */
void sc_screen_shortlist(sc_screen *screen, ptrdiff_t first, ptrdiff_t end);

/* These two finish the sweep. The second takes one vector. */
void sc_screen_all_partitions(sc_screen *screen);
void sc_probe_partitions(sc_screen *screen);

#endif
