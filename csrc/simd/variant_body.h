/* The code in this folder is written once and compiled once per file of variants/, which defines
 * VARIANT (the name), REAL_BYTES, VECTOR_BYTES and TARGET (a function attribute). */
#include "../variant.h"
#include "sweep_loop.h"

#if REAL_BYTES == 8
#include "triangular.h"
const sc_variant VARIANT = {sweep_workspace, run_sweep, add_cross_product, factor, solve_transposed};
#else
const sc_variant VARIANT = {.sweep_workspace = sweep_workspace, .run_sweep = run_sweep};
#endif
