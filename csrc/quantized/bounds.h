/* Bounds on the keys of a register of rows. quantized/prepare.c names the vectors.
 *
 * NaN in an upper bound makes its row a contender, and in a lower bound counts for nothing.
 */
#ifndef SC_BOUNDS_H
#define SC_BOUNDS_H

#include "bytes.h"
#include "probe.h"

typedef struct {
    vec upper, lower;
} interval;

/* `measures` points at these rows' place in the first of their lines. */
INLINE vec measure(const float *measures, int which) { return VEC_AT(measures + which * LANES, 0); }

INLINE vec to_floats(words sums) { return __builtin_convertvector(sums, vec); }

INLINE vec at_least_0(vec values) { return where(~(values < 0), values); }

INLINE vec absolute(vec values) { return (vec)((mask)values & INT32_MAX); }

INLINE vec root(vec squares)
{
    squares = at_least_0(squares);
    for (int lane = 0; lane < WIDTH; lane++)
        squares[lane] = sqrtf(squares[lane]);
    return squares;
}

/* <v8, r8>, from the sum of their codes' products. */
INLINE vec product(sc_rounded v, words sums, const float *measures)
{
    return to_floats(sums) * measure(measures, SC_STEP) * v.step;
}

/* |r8|^2 over the observed features. */
INLINE vec masked_square(words sums, const float *measures)
{
    return to_floats(sums) * (measure(measures, SC_STEP) * measure(measures, SC_STEP));
}

/* squares + twice, whose sum may have cancelled. */
INLINE interval square_of_sum(vec squares, vec twice)
{
    return (interval){squares * (1 + SC_FLOAT_ERROR) + twice,
                      squares * (1 - SC_FLOAT_ERROR) + twice};
}

/* <y, r> - <y8, r8> = <y, r - r8> + <y - y8, r8>. */
INLINE interval bound_products(const sc_probe *probe, const words *sums, const float *measures)
{
    const vec key = product(probe->first, sums[0], measures) +
                    probe->products.along * measure(measures, SC_OFFSET);
    const vec radius = probe->products.per_error * measure(measures, SC_ERROR) +
                       probe->products.per_length * measure(measures, SC_LENGTH);
    return (interval){key + radius, key - radius};
}

/* |r - y| is within both rounding errors of |r8 - y8|. Their axes are in both squares, and have
 * no error. */
INLINE interval bound_distances(const sc_probe *probe, words sums, vec square,
                                const float *measures)
{
    const interval squared =
        square_of_sum(square + probe->first.square, -2 * product(probe->first, sums, measures));
    const vec radius = measure(measures, SC_ERROR) + probe->first.error;
    return (interval){radius - root(squared.lower), -radius - root(squared.upper)};
}

/* -opposite / adjacent, or -infinity where the adjacent side is not positive. */
INLINE vec negative_tangent(vec opposite, vec adjacent)
{
    const mask is_obtuse = adjacent <= 0;
    return where(~is_obtuse, -opposite / adjacent) + where(is_obtuse, (vec){0} - INFINITY);
}

/* The row is within both rounding errors of along u + z, for z = w8 + r8. Its part along u and its
 * part across u each move by no more than it does. Rounding u moves <u, z> by at most `tilt`. */
INLINE interval bound_cosines(const sc_probe *probe, const words *sums, const float *measures)
{
    const interval square = square_of_sum(masked_square(sums[2], measures) + probe->first.square,
                                          2 * product(probe->first, sums[0], measures));
    const vec radius = measure(measures, SC_ERROR) + probe->first.error;
    const vec along = product(probe->second, sums[1], measures) + probe->cosines.cross;
    const vec tilt = probe->second.error * root(square.upper);
    const vec most = absolute(along) + tilt, least = at_least_0(absolute(along) - tilt);
    return (interval){
        negative_tangent(at_least_0(root(square.lower - most * most) - radius),
                         probe->cosines.most_along + along + (tilt + radius)),
        negative_tangent(root(square.upper - least * least) + radius,
                         probe->cosines.least_along + along - (tilt + radius)),
    };
}

/* `sums` has one for each of the vector's words. */
INLINE interval bound_keys(sc_bound bound, const sc_probe *probe, const words *sums,
                           const float *measures)
{
    const vec length = measure(measures, SC_LENGTH);
    switch (bound) {
    case SC_BOUND_PRODUCTS:
        return bound_products(probe, sums, measures);
    case SC_BOUND_DISTANCES:
        return bound_distances(probe, sums[0], length * length, measures);
    case SC_BOUND_MASKED_DISTANCES:
        return bound_distances(probe, sums[0], masked_square(sums[1], measures), measures);
    default:
        return bound_cosines(probe, sums, measures);
    }
}

#endif
