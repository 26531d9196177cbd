#define VARIANT sc_portable_f64
#define REAL_BYTES 8
#define VECTOR_BYTES 16
#define TARGET
#include "../simd/variant_body.h"
