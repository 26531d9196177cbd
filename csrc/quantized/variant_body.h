/* The headers of this folder are compiled once per quantized_*.c of variants/, which defines
 * VARIANT, VECTOR_BYTES, TARGET, and the WITH_ names by which bytes.h picks its instructions. */
#define REAL_BYTES 4

#include "../variant.h"
#include "head_loop.h"
#include "project.h"

const sc_quantized_variant VARIANT = {LEVELS,  CODE_BIAS,   TILE_WORDS,  UNIT_COST,   quantize,
                                      project, screen_rows, list_strips, screen_strip};
