/* The code in this folder is written once and compiled once per file of variants/, which defines
 * VARIANT (the name), REAL_BYTES, VECTOR_BYTES and TARGET (a function attribute). */
#include "../variant.h"
#include "sweep_loop.h"

const sc_variant VARIANT = {sweep_workspace, run_sweep};
