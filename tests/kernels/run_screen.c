/* Runs searches from standard input in the NEON version, for test_arm.py. For each, it writes the
 * hits of the screened sweep, and then those of the full one. */
#include <stdio.h>
#include <stdlib.h>

#include "dispatch.h"
#include "quantized.h"

static void *read_bytes(size_t count)
{
    void *bytes = malloc(count);
    if (fread(bytes, 1, count, stdin) != count)
        exit(1);
    return bytes;
}

int main(void)
{
    struct {
        int64_t n, d, itemsize, source, m, k, panel_bytes, hidden_bytes, n_axes;
    } head;
    if (!sc_can_run(SC_NEON))
        return 1;
    sc_use(SC_NEON);
    while (fread(&head, sizeof head, 1, stdin)) {
        const ptrdiff_t d = head.d, n_blocks = (head.n + SC_BLOCK_ROWS - 1) / SC_BLOCK_ROWS;
        const sc_panels rows = {read_bytes(head.panel_bytes), head.n, d, head.itemsize};
        const double *frame = read_bytes((2 * d + 1) * sizeof(double));
        sc_quantized quantized = {calloc(n_blocks, sc_block_bytes(d)), frame, frame + d + 1,
                                  frame[d], 1};
        sc_sweep sweep = {rows, head.source, SC_TOP_K, .n_vectors = head.m, .k = head.k};
        sweep.vectors = read_bytes(head.m * d * sizeof(double));
        sweep.filter.hidden = head.hidden_bytes ? read_bytes(head.hidden_bytes) : NULL;
        sweep.hits = malloc(head.m * head.k * sizeof(sc_hit));
        sweep.quantized = &quantized;
        sc_quantize(&rows, &quantized, 0, n_blocks);
        if (head.n_axes) {
            quantized.head = (sc_head){calloc(n_blocks, sc_head_block_bytes(head.n_axes + 1)),
                                       read_bytes(head.n_axes * d * sizeof(float)),
                                       head.n_axes + 1, 2};
            sc_quantize(&rows, &quantized, 0, n_blocks);
        }
        void *workspace = malloc(sc_screen_workspace(&rows, head.m, head.k) +
                                 sc_extra_workspace(&quantized, head.m));
        for (int is_full = 0; is_full < 2; is_full++) {
            const ptrdiff_t n_panels = head.panel_bytes / (d * SC_LINE_BYTES);
            (is_full ? sc_run_sweep : sc_run_screened)(&sweep, 0, n_panels, workspace);
            for (ptrdiff_t q = 0; q < head.m; q++)
                sc_sort_hits(sweep.hits + q * head.k, head.k);
            fwrite(sweep.hits, sizeof(sc_hit), head.m * head.k, stdout);
        }
    }
    return 0;
}
