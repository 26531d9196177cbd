#include "dispatch.h"

#include "variant.h"

static const struct {
    const sc_variant *f32, *f64;
} variants[] = {
    [SC_PORTABLE] = {&sc_portable_f32, &sc_portable_f64},
#ifdef __x86_64__
    [SC_AVX2] = {&sc_avx2_f32, &sc_avx2_f64},
    [SC_AVX512] = {&sc_avx512_f32, &sc_avx512_f64},
#endif
};

static sc_instruction_set in_use = SC_PORTABLE;

int sc_can_run(sc_instruction_set set)
{
#ifdef __x86_64__
    __builtin_cpu_init();
#ifndef SC_EMULATE_AVX512
    if (set == SC_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512vl");
#endif
    if (set != SC_PORTABLE)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#endif
    return set == SC_PORTABLE;
}

void sc_use(sc_instruction_set set) { in_use = set; }

sc_instruction_set sc_in_use(void) { return in_use; }

static const sc_variant *variant_for(const sc_panels *rows)
{
    return rows->itemsize == 4 ? variants[in_use].f32 : variants[in_use].f64;
}

size_t sc_sweep_workspace(const sc_panels *rows, ptrdiff_t n_vectors)
{
    return variant_for(rows)->sweep_workspace(rows->n_features, n_vectors);
}

void sc_run_sweep(const sc_sweep *sweep, ptrdiff_t first, ptrdiff_t end, void *workspace)
{
    variant_for(&sweep->rows)->run_sweep(sweep, first, end, workspace);
}

void sc_add_cross_product(double scale, sc_matrix a, sc_matrix b, sc_matrix out)
{
    variants[in_use].f64->add_cross_product(scale, a, b, out);
}

void sc_factor(sc_matrix a) { variants[in_use].f64->factor(a); }

void sc_solve_transposed(sc_matrix u, sc_matrix b, int is_lower)
{
    variants[in_use].f64->solve_transposed(u, b, is_lower);
}

void sc_run_sparse(const sc_sparse *p, sc_sparse_job job, const double *const *in,
                   double *const *out, int n_vectors, void *workspace)
{
    variants[in_use].f64->run_sparse(p, job, in, out, n_vectors, workspace);
}
