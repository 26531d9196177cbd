/* The x86 intrinsics, for functions that name their own target. */
#ifndef SC_INTRINSICS_H
#define SC_INTRINSICS_H

#include <immintrin.h>

/* An older clang-cl declares only those of the command line's target. Each needs the ones above. */
#if defined(_MSC_VER) && defined(__clang__)
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <avx512fintrin.h>
#include <avx512bwintrin.h>
#include <avx512vnniintrin.h>
#endif

#endif
