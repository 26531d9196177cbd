#define VARIANT sc_narrow_portable
#define VECTOR_BYTES 16
#define TARGET
#include "../narrow/variant_body.h"
