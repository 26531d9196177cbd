#ifdef __x86_64__
#define VARIANT sc_avx512_f32
#define REAL_BYTES 4
#define VECTOR_BYTES 64
#define TARGET SC_TARGET_AVX512
#include "../simd/variant_body.h"
#endif
