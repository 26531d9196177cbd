#define VARIANT sc_portable_f32
#define REAL_BYTES 4
#define VECTOR_BYTES 16
#define TARGET
#include "../simd/variant_body.h"
