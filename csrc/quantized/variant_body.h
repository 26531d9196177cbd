/* The headers of this folder are compiled once per quantized_*.c of variants/, which defines
 * VARIANT, VECTOR_BYTES, TARGET, and the WITH_ names by which bytes.h picks its instructions. */
#define REAL_BYTES 4

#include "../variant.h"
#include "quantize.h"
#include "screen_loop.h"

const sc_quantized_variant VARIANT = {LEVELS, TILE_WORDS, UNIT_COST, quantize, screen_rows};
