/* Conditions vectors on their observed features o, under a Gaussian of mean 0 with the second
 * moment A, from the block of the precision P = A^-1 at their gaps m.
 *
 * The work is in P's type. Nothing here allocates or checks its arguments.
 */
#ifndef SC_GAPS_H
#define SC_GAPS_H

#include "cholesky.h"

typedef struct {
    sc_panels precision;
    const ptrdiff_t *observed, *missing; /* rising */
    ptrdiff_t n_observed, n_missing;
    /* U'U = P_mm, and Z = U'^-1, so that Z'Z is the gaps' covariance. Each has |m| lines for each
     * panel of columns, as an sc_matrix has. The blocks off their triangles are not written. */
    void *u, *z;
    const double *added; /* NULL, or for each feature what sc_factor_gaps adds to P's diagonal */
    int are_apart; /* whether each vector is a query, to be rounded as if it were alone */
} sc_gaps;

/* Write U and Z, and return the trace of the gaps' covariance. */
double sc_factor_gaps(const sc_gaps *gaps);

/* For the columns V of `vectors`, write V_o' A_oo^-1 V_o and (V_m - A_mo A_oo^-1 V_o)'.
 * `scratch` is aligned. It takes V_o and V_m twice each in P's type, and a list of lines; four
 * float64 matrices of the shape of `vectors` are room enough. */
void sc_eliminate_gaps(const sc_gaps *gaps, sc_matrix vectors, sc_matrix products,
                       sc_matrix residuals, void *scratch);

#endif
