#ifdef __x86_64__
#define VARIANT sc_quantized_avx2
#define VECTOR_BYTES 32
#define TARGET SC_TARGET_AVX2
#define WITH_AVX2
#include "../quantized/variant_body.h"
#endif
