/* What each file of variants/ defines: the code for one instruction set and one type. */
#ifndef SC_VARIANT_H
#define SC_VARIANT_H

#include "cholesky.h"
#include "gaps.h"
#include "listed.h"
#include "quantized/probe.h"
#include "sparse.h"
#include "sweep.h"
#include "tree.h"

typedef struct {
    size_t (*sweep_workspace)(ptrdiff_t n_features, ptrdiff_t n_vectors);
    /* The first puts the vectors into the workspace. The second adds panels to the sink. */
    void (*start_sweep)(const sc_sweep *sweep, void *workspace);
    void (*visit_panels)(const sc_sweep *sweep, ptrdiff_t first, ptrdiff_t end, void *workspace);
    void (*walk_tree)(const sc_sweep *sweep, void *workspace);
    double (*factor_gaps)(const sc_gaps *gaps);
    void (*eliminate_gaps)(const sc_gaps *gaps, sc_matrix vectors, sc_matrix products,
                           sc_matrix residuals, void *scratch);
    /* In float64 only. */
    void (*add_cross_product)(double scale, sc_matrix a, sc_matrix b, sc_matrix out);
    void (*factor)(sc_matrix a);
    void (*solve_transposed)(sc_matrix u, sc_matrix b);
    void (*add_listed)(const double *lines, sc_lists lists, double *out);
    void (*run_sparse)(const sc_sparse *p, sc_sparse_job job, const double *const *in,
                       double *const *out, int n_vectors, void *workspace);
} sc_variant;

extern const sc_variant sc_portable_f32, sc_portable_f64;
extern const sc_variant sc_avx2_f32, sc_avx2_f64;
extern const sc_variant sc_avx512_f32, sc_avx512_f64;
extern const sc_quantized_variant sc_quantized_portable, sc_quantized_neon, sc_quantized_avx2;
extern const sc_quantized_variant sc_quantized_avx512, sc_quantized_avx512_vnni;

/* Those of the instruction set in use. */
const sc_variant *sc_variant_for(const sc_panels *rows);
const sc_quantized_variant *sc_quantized_in_use(void);

#define SC_TARGET_AVX2 __attribute__((target("avx2,fma")))

/* With SC_EMULATE_AVX512 the compiler lowers the 64-byte vectors to AVX2, so that the logic of
 * that version can be tested on a CPU without AVX-512. */
#ifdef SC_EMULATE_AVX512
#define SC_TARGET_AVX512 SC_TARGET_AVX2
#else
#define SC_TARGET_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma")))
#endif
#define SC_TARGET_AVX512_VNNI                                                                  \
    __attribute__((target("avx512vnni,avx512f,avx512bw,avx512dq,avx512vl,avx2,fma")))

#endif
