#ifdef __x86_64__
#define VARIANT sc_quantized_avx512
#define VECTOR_BYTES 64
#define TARGET SC_TARGET_AVX512
#ifndef SC_EMULATE_AVX512
#define WITH_AVX512
#endif
#include "../quantized/variant_body.h"
#endif
