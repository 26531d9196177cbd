#ifdef __x86_64__
#define VARIANT sc_avx512_f64
#define REAL_BYTES 8
#define VECTOR_BYTES 64
#define TARGET SC_TARGET_AVX512
#include "../simd/variant_body.h"
#endif
