/* The code in this folder is written once and compiled once per file of variants/, which defines
 * VARIANT (the name), REAL_BYTES, VECTOR_BYTES and TARGET (a function attribute). */
#include "../variant.h"
#include "gap_elimination.h"
#include "sweep_loop.h"
#include "tree_walk.h"

#if REAL_BYTES == 8
#include "listed_sums.h"
#include "sparse_columns.h"
#endif

const sc_variant VARIANT = {
    .sweep_workspace = sweep_workspace,
    .start_sweep = start_sweep,
    .visit_panels = visit_panels,
    .walk_tree = walk_tree,
    .factor_gaps = factor_gaps,
    .eliminate_gaps = eliminate_gaps,
#if REAL_BYTES == 8
    .add_cross_product = add_cross_product,
    .factor = factor,
    .solve_transposed = solve_transposed,
    .add_listed = add_listed,
    .run_sparse = run_sparse,
#endif
};
