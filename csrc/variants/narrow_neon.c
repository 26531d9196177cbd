#ifdef __aarch64__
#define VARIANT sc_narrow_neon
#define VECTOR_BYTES 16
#define TARGET
#define WITH_NEON
#include "../narrow/variant_body.h"
#endif
