#ifdef __x86_64__
#define VARIANT sc_quantized_avx512_vnni
#define VECTOR_BYTES 64
#define TARGET SC_TARGET_AVX512_VNNI
#define WITH_AVX512
#define WITH_VNNI
#include "../quantized/variant_body.h"
#endif
