/* The head: each row's leading principal axes in 8 bits, which spare a search most of the copy.
 *
 * With z the coordinates of r on orthonormal axes, and t the length of the rest,
 *
 *     <y, r> <= <z_y, z> + t_y t        and        |y - r|^2 = |y|^2 - 2 (<y, r> - |r|^2 / 2).
 *
 * So one product of short vectors bounds both keys. It is taken for *strips* of SC_STRIP_ROWS
 * rows, and only those that reach the bar go on to the copy of quantized.h, which defines r.
 *
 * Layout. A block has lines of codes as the copy's has, for z and then t, which is rounded up.
 * In a last line, each row has the high halves of two floats: its step, rounded up, and in the
 * lower bytes half its square with its term, rounded down. The step is infinite for a row that
 * floats cannot describe.
 */
#ifndef SC_HEAD_H
#define SC_HEAD_H

#include <float.h>

#include "sweep.h"

#define SC_STRIP_ROWS 16
#define SC_MOST_HEAD_CODES 256
#define SC_MOST_SHORTLISTED 2048
/* The lengths of a row's codes and of a vector's, before rounding adds up to 9 to each. Their
 * product, with the allowance for that rounding, then fits in 16 bits. */
#define SC_HEAD_ROW_LENGTH 208
#define SC_HEAD_VECTOR_LENGTH 127

typedef struct {
    uint8_t *blocks;   /* NULL if there is no head */
    const float *axes; /* n_codes - 1 rows of d, orthonormal but for their rounding */
    ptrdiff_t n_codes; /* a multiple of 4 */
    /* The first axis is the centre's, along which vectors are far longer than rows. A row's
     * coordinate there is multiplied by this, and a vector's is divided by it. */
    float gain;
} sc_head;

static inline ptrdiff_t sc_head_block_bytes(ptrdiff_t n_codes)
{
    return (n_codes / 4 + 1) * SC_LINE_BYTES;
}

/* Rounding moves z by at most a share g of |r|. That takes up to 4 g |r|^2 from t^2, and adds up
 * to 3 g |y| |r| to a product, the full sweep's own error included. So both sides add this share of
 * their square to t^2. One g of it is spare. */
static inline double sc_head_slack(const sc_head *head, ptrdiff_t d)
{
    return 8 * sqrt((double)head->n_codes) * sc_count_roundings(d) * FLT_EPSILON;
}

#endif
