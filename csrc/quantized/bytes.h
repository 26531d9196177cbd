/* Registers of bytes, and the few operations on them that need an instruction set's own names.
 *
 *   add_products(sums, codes, weights)  adds to each lane the products of its four bytes
 *   as_codes(stored)                    codes + CODE_BIAS, as add_products takes them
 *   magnitudes(stored)                  |codes|
 *   not_below(values, bar)              a bit for each lane that is not, or is NaN
 *
 * Weights are signed, and at most LEVELS. Where two products are first added in 16 bits, that is
 * 63, as 2 x 255 x 63 cannot saturate.
 */
#ifndef SC_BYTES_H
#define SC_BYTES_H

#include "../simd/vector.h"

typedef int32_t words __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));

#if defined(WITH_AVX512)
#include <immintrin.h>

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

INLINE words add_products(words sums, words codes, words weights)
{
    const __m512i pairs = _mm512_maddubs_epi16((__m512i)codes, (__m512i)weights);
    return sums + (words)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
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

#elif defined(WITH_AVX2)
#include <immintrin.h>

enum { LEVELS = 63, CODE_BIAS = 128, TILE_WORDS = 4 };
#define UNIT_COST 0.5

INLINE words add_products(words sums, words codes, words weights)
{
    const __m256i pairs = _mm256_maddubs_epi16((__m256i)codes, (__m256i)weights);
    return sums + (words)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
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

#else
enum { LEVELS = 63, CODE_BIAS = 128, TILE_WORDS = 3 };
#define UNIT_COST 1.3

typedef int8_t bytes __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t halves __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t unsigned_halves __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t unsigned_words __attribute__((vector_size(VECTOR_BYTES)));

INLINE words add_products(words sums, words codes, words weights)
{
    const unsigned_halves a = (unsigned_halves)codes, b = (unsigned_halves)weights;
    const unsigned_words pairs = (unsigned_words)((halves)(a & 255) * ((halves)(b << 8) >> 8) +
                                                  (halves)(a >> 8) * ((halves)b >> 8));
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
#endif

#endif
