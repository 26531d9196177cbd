#define VARIANT sc_quantized_portable
#define VECTOR_BYTES 16
#define TARGET
#include "../quantized/variant_body.h"
