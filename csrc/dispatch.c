#include "dispatch.h"

#include "variant.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

static const struct {
    const sc_variant *f32, *f64;
    const sc_quantized_variant *quantized;
} variants[] = {
    [SC_PORTABLE] = {&sc_portable_f32, &sc_portable_f64, &sc_quantized_portable},
#ifdef __aarch64__
    [SC_NEON] = {&sc_portable_f32, &sc_portable_f64, &sc_quantized_neon},
#endif
#ifdef __x86_64__
    [SC_AVX2] = {&sc_avx2_f32, &sc_avx2_f64, &sc_quantized_avx2},
    [SC_AVX512] = {&sc_avx512_f32, &sc_avx512_f64, &sc_quantized_avx512},
    [SC_AVX512_VNNI] = {&sc_avx512_f32, &sc_avx512_f64, &sc_quantized_avx512_vnni},
#endif
};

static sc_instruction_set in_use = SC_PORTABLE;

#ifdef __x86_64__
/* Asked of the CPU itself, as __builtin_cpu_supports needs a runtime that clang-cl does not link. */
static int has_features(unsigned in_ebx, unsigned in_ecx, unsigned registers)
{
    unsigned a, b, c, d;
    const unsigned basic = bit_OSXSAVE | bit_AVX | bit_FMA;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & basic) != basic)
        return 0;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0)); /* the registers that the system saves */
    if ((a & registers) != registers || !__get_cpuid_count(7, 0, &a, &b, &c, &d))
        return 0;
    return (b & in_ebx) == in_ebx && (c & in_ecx) == in_ecx;
}
#endif

int sc_can_run(sc_instruction_set set)
{
#ifdef __aarch64__
    if (set == SC_NEON)
        return 1;
#endif
#ifdef __x86_64__
    enum { UP_TO_YMM = 0x06, UP_TO_ZMM = 0xE6 };
    if (set == SC_AVX2)
        return has_features(bit_AVX2, 0, UP_TO_YMM);
#ifdef SC_EMULATE_AVX512
    if (set == SC_AVX512)
        return sc_can_run(SC_AVX2);
#else
    const unsigned avx512 = bit_AVX2 | bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
    if (set == SC_AVX512 || set == SC_AVX512_VNNI)
        return has_features(avx512, set == SC_AVX512 ? 0 : bit_AVX512VNNI, UP_TO_ZMM);
#endif
#endif
    return set == SC_PORTABLE;
}

void sc_use(sc_instruction_set set) { in_use = set; }

sc_instruction_set sc_in_use(void) { return in_use; }

const sc_quantized_variant *sc_quantized_in_use(void) { return variants[in_use].quantized; }

const sc_variant *sc_variant_for(const sc_panels *rows)
{
    return rows->itemsize == 4 ? variants[in_use].f32 : variants[in_use].f64;
}

size_t sc_sweep_workspace(const sc_panels *rows, ptrdiff_t n_vectors)
{
    return sc_variant_for(rows)->sweep_workspace(rows->n_features, n_vectors);
}

void sc_run_sweep(const sc_sweep *sweep, ptrdiff_t first, ptrdiff_t end, void *workspace)
{
    sc_start_sink(sweep);
    sc_variant_for(&sweep->rows)->start_sweep(sweep, workspace);
    sc_variant_for(&sweep->rows)->visit_panels(sweep, first, end, workspace);
}

void sc_run_tree(const sc_sweep *sweep, ptrdiff_t first, ptrdiff_t end, void *workspace)
{
    sc_start_sink(sweep);
    sc_variant_for(&sweep->rows)->walk_tree(sweep, workspace);
}

void sc_quantize(const sc_panels *rows, const sc_quantized *quantized, ptrdiff_t first,
                 ptrdiff_t end)
{
    const sc_quantized_variant *variant = sc_quantized_in_use();
    (quantized->head.blocks ? variant->project : variant->quantize)(rows, quantized, first, end);
}

void sc_add_cross_product(double scale, sc_matrix a, sc_matrix b, sc_matrix out)
{
    variants[in_use].f64->add_cross_product(scale, a, b, out);
}

void sc_factor(sc_matrix a) { variants[in_use].f64->factor(a); }

void sc_solve_transposed(sc_matrix u, sc_matrix b) { variants[in_use].f64->solve_transposed(u, b); }

double sc_factor_gaps(const sc_gaps *gaps)
{
    return sc_variant_for(&gaps->precision)->factor_gaps(gaps);
}

void sc_eliminate_gaps(const sc_gaps *gaps, sc_matrix vectors, sc_matrix products,
                       sc_matrix residuals, void *scratch)
{
    sc_variant_for(&gaps->precision)->eliminate_gaps(gaps, vectors, products, residuals, scratch);
}

void sc_add_listed(const double *lines, sc_lists lists, double *out)
{
    variants[in_use].f64->add_listed(lines, lists, out);
}

void sc_run_sparse(const sc_sparse *p, sc_sparse_job job, const double *const *in,
                   double *const *out, int n_vectors, void *workspace)
{
    variants[in_use].f64->run_sparse(p, job, in, out, n_vectors, workspace);
}
