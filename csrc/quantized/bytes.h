/* Registers of bytes, and the few operations on them that need an instruction set's own names.
 *
 *   add_products(sums, codes, weights)  adds to each lane the products of its four bytes
 *   add_short_products(the same)        the same modulo 2^16, and maybe in two halves
 *   short_total(sums)                   65,536 times such a sum, or less than 65,536 more
 *   as_codes(stored)                    codes + CODE_BIAS, as add_products takes them
 *   magnitudes(stored)                  |codes|
 *   larger(a, b), highest(values)       in each lane; and of all the lanes
 *   not_below(values, bar)              a bit for each lane that is not, or is NaN
 *
 * Weights are signed, and at most LEVELS. Where two products are first added in 16 bits, that is
 * 63, as 2 x 255 x 63 cannot saturate.
 */
#ifndef SC_BYTES_H
#define SC_BYTES_H

#include "../simd/vector.h"

typedef int32_t words __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
typedef uint32_t unsigned_words __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
typedef uint16_t unsigned_halves __attribute__((vector_size(VECTOR_BYTES)));

#if defined(WITH_AVX512)
#include "intrinsics.h"

#ifdef WITH_VNNI
enum { LEVELS = 127, CODE_BIAS = 128, TILE_WORDS = 12 };
#define UNIT_COST 0.25

INLINE words add_products(words sums, words codes, words weights)
{
    /* With the intrinsic, GCC copies each sum to another register and back. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(weights));
    return sums;
}
#else
enum { LEVELS = 63, CODE_BIAS = 128, TILE_WORDS = 12 };
#define UNIT_COST 0.7
#define PAIRS_OF(codes, weights) _mm512_maddubs_epi16((__m512i)(codes), (__m512i)(weights))

INLINE words add_products(words sums, words codes, words weights)
{
    return sums + (words)_mm512_madd_epi16(PAIRS_OF(codes, weights), _mm512_set1_epi16(1));
}
#endif

INLINE words as_codes(words stored) { return stored; }

INLINE words magnitudes(words stored)
{
    return (words)_mm512_abs_epi8((__m512i)stored ^ _mm512_set1_epi8(-128));
}

INLINE uint32_t not_below(vec values, float bar)
{
    return _mm512_cmp_ps_mask(values, _mm512_set1_ps(bar), _CMP_NLT_UQ);
}

INLINE vec larger(vec a, vec b) { return _mm512_max_ps(a, b); }

INLINE float highest(vec values) { return _mm512_reduce_max_ps(values); }

#elif defined(WITH_AVX2)
#include "intrinsics.h"

enum { LEVELS = 63, CODE_BIAS = 128, TILE_WORDS = 4 };
#define UNIT_COST 0.5
#define PAIRS_OF(codes, weights) _mm256_maddubs_epi16((__m256i)(codes), (__m256i)(weights))

INLINE words add_products(words sums, words codes, words weights)
{
    return sums + (words)_mm256_madd_epi16(PAIRS_OF(codes, weights), _mm256_set1_epi16(1));
}

INLINE words as_codes(words stored) { return stored; }

INLINE words magnitudes(words stored)
{
    return (words)_mm256_abs_epi8((__m256i)stored ^ _mm256_set1_epi8(-128));
}

INLINE uint32_t not_below(vec values, float bar)
{
    return _mm256_movemask_ps(_mm256_cmp_ps(values, _mm256_set1_ps(bar), _CMP_NLT_UQ));
}

INLINE vec larger(vec a, vec b) { return _mm256_max_ps(a, b); }

INLINE float highest(vec values)
{
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(values), _mm256_extractf128_ps(values, 1));
    four = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_max_ss(four, _mm_movehdup_ps(four))[0];
}

#elif defined(WITH_NEON)
#include <arm_neon.h>

enum { LEVELS = 127, CODE_BIAS = 0, TILE_WORDS = 8 };

#ifdef __ARM_FEATURE_DOTPROD
#define UNIT_COST 0.3

INLINE words add_products(words sums, words codes, words weights)
{
    return (words)vdotq_s32((int32x4_t)sums, (int8x16_t)codes, (int8x16_t)weights);
}
#else
#define UNIT_COST 1.0

INLINE words add_products(words sums, words codes, words weights)
{
    const int8x16_t a = (int8x16_t)codes, b = (int8x16_t)weights;
    const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b)), high = vmull_high_s8(a, b);
    return (words)vpadalq_s16((int32x4_t)sums, vpaddq_s16(low, high));
}
#endif

INLINE words as_codes(words stored) { return (words)veorq_s8((int8x16_t)stored, vdupq_n_s8(-128)); }

INLINE words magnitudes(words stored) { return (words)vabsq_s8((int8x16_t)as_codes(stored)); }

INLINE uint32_t not_below(vec values, float bar)
{
    return vaddvq_u32(~(uint32x4_t)(values < bar) & (uint32x4_t){1, 2, 4, 8});
}

INLINE vec larger(vec a, vec b) { return vmaxq_f32(a, b); }

INLINE float highest(vec values) { return vmaxvq_f32(values); }

#else
enum { LEVELS = 63, CODE_BIAS = 128, TILE_WORDS = 3 };
#define UNIT_COST 1.3

typedef int8_t bytes __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t halves __attribute__((vector_size(VECTOR_BYTES)));

#define PAIRS_OF(codes, weights) pairs_of((unsigned_halves)(codes), (unsigned_halves)(weights))

INLINE halves pairs_of(unsigned_halves a, unsigned_halves b)
{
    return (halves)(a & 255) * ((halves)(b << 8) >> 8) + (halves)(a >> 8) * ((halves)b >> 8);
}

INLINE words add_products(words sums, words codes, words weights)
{
    const unsigned_words pairs = (unsigned_words)PAIRS_OF(codes, weights);
    return sums + ((words)(pairs << 16) >> 16) + ((words)pairs >> 16);
}

INLINE words as_codes(words stored) { return stored; }

INLINE words magnitudes(words stored)
{
    typedef uint8_t unsigned_bytes __attribute__((vector_size(VECTOR_BYTES)));
    const unsigned_bytes codes = (unsigned_bytes)stored ^ 128;
    const unsigned_bytes signs = (unsigned_bytes)((bytes)codes < 0);
    return (words)((codes ^ signs) - signs);
}

INLINE uint32_t not_below(vec values, float bar)
{
    const mask lanes = ~(values < bar);
    uint32_t bits = 0;
    if (any(lanes))
        for (int lane = 0; lane < WIDTH; lane++)
            bits |= lanes[lane] & 1u << lane;
    return bits;
}

INLINE vec larger(vec a, vec b) { return (vec)((mask)where(a > b, a) | (mask)where(~(a > b), b)); }

INLINE float highest(vec values)
{
    float most = values[0];
    for (int lane = 1; lane < WIDTH; lane++)
        most = values[lane] > most ? values[lane] : most;
    return most;
}
#endif

#ifdef PAIRS_OF
INLINE words add_short_products(words sums, words codes, words weights)
{
    return (words)((unsigned_halves)sums + (unsigned_halves)PAIRS_OF(codes, weights));
}

INLINE words short_total(words sums)
{
    return (words)((unsigned_words)sums + ((unsigned_words)sums << 16));
}
#else
#define add_short_products add_products

INLINE words short_total(words sums) { return (words)((unsigned_words)sums << 16); }
#endif

#endif
