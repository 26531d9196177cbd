/* The C interface of simcalib: search, embed or fill one row, without Python.
 *
 * `simcalib.capsule(index_or_imputer)` gives a PyCapsule named SIMCALIB_CAPSULE, which points to a
 * simcalib_kernel. That stays valid, and unchanged, for as long as the capsule lives. There is
 * nothing to link: `simcalib.get_include()` is the folder of this file.
 *
 * The three calls run on the caller's thread, allocate nothing and do not need the GIL. Any number
 * of threads may call one kernel at once, each with a workspace of its own. NaN marks a gap.
 */
#ifndef SIMCALIB_H
#define SIMCALIB_H

#include <stddef.h>
#include <stdint.h>

#define SIMCALIB_CAPSULE "simcalib.kernel"
/* A later version only adds fields at the end, so check that kernel->version is at least this. */
#define SIMCALIB_VERSION 1

/* What the calls return. Those below SIMCALIB_INFINITE come with an answer. */
typedef enum {
    SIMCALIB_RAW,         /* the masked score */
    SIMCALIB_EMPTY,       /* nothing was observed: the ids are -1, and the fills are the means */
    SIMCALIB_COMPLETE,    /* there was no gap */
    SIMCALIB_INTERIOR,    /* "projection": the embedding is inside the unit sphere */
    SIMCALIB_BOUNDARY,    /* "projection": it is on the sphere */
    SIMCALIB_MAX_ITER,    /* "projection": it is valid, but has not converged */
    SIMCALIB_ESTIMATED,   /* a learned model filled the gaps */
    SIMCALIB_TAYLOR,      /* these two never come from a kernel */
    SIMCALIB_HANDED_OVER,
    SIMCALIB_INFINITE,    /* an entry is infinite or too large: the outputs are NaN and -1 */
    SIMCALIB_DAMAGED,     /* a row of a mapped file is not finite: likewise */
    SIMCALIB_MISUSED      /* a wrong size or type, or a call that the kernel lacks: no output */
} simcalib_status;

/* `size` contiguous floats or doubles, of `itemsize` bytes each. */
typedef struct {
    void *data;
    ptrdiff_t size;
    ptrdiff_t itemsize;
} simcalib_vector;

static inline simcalib_vector simcalib_doubles(const double *data, ptrdiff_t size)
{
    const simcalib_vector vector = {(void *)data, size, sizeof *data};
    return vector;
}

static inline simcalib_vector simcalib_floats(const float *data, ptrdiff_t size)
{
    const simcalib_vector vector = {(void *)data, size, sizeof *data};
    return vector;
}

typedef struct {
    ptrdiff_t version;
    const void *context;      /* the first argument of each call */
    ptrdiff_t n_features;     /* the size of a row */
    ptrdiff_t embedding_size; /* 0 if it has no `embed` */
    ptrdiff_t max_k;          /* the most results of a search; 0 if it has no `search` */
    ptrdiff_t workspace_size; /* in doubles, which may hold anything */

    /* As Index.search: the best k = scores.size rows, best first. `ids` has room for k. */
    int (*search)(const void *context, simcalib_vector query, simcalib_vector workspace,
                  simcalib_vector scores, int64_t *ids);
    /* As Index.embed. */
    int (*embed)(const void *context, simcalib_vector query, simcalib_vector workspace,
                 simcalib_vector out);
    /* As Imputer.fill or Index.fill. `out` may be the row itself. */
    int (*fill)(const void *context, simcalib_vector row, simcalib_vector workspace,
                simcalib_vector out);
} simcalib_kernel;

#endif
