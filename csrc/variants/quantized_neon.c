#ifdef __aarch64__
#define VARIANT sc_quantized_neon
#define VECTOR_BYTES 16
#define TARGET
#define WITH_NEON
#include "../quantized/variant_body.h"
#endif
