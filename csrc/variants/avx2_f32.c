#ifdef __x86_64__
#define VARIANT sc_avx2_f32
#define REAL_BYTES 4
#define VECTOR_BYTES 32
#define TARGET SC_TARGET_AVX2
#include "../simd/variant_body.h"
#endif
