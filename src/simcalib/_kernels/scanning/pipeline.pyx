"""What every query goes through: a metric encodes it, an estimator embeds it, a store scans it."""

from ..reports import blank_reports

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, ceil, fabs, pow, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memset

from ..arrays cimport new_matrix, output_data, plain_row
from ..interface cimport read_vector, set_item
from .estimator cimport block_of
from ..native cimport SC_GIVEN, SC_PROBED_K, SC_PRODUCTS, sc_axes, sc_hit, sc_sweep
from ..reports cimport DAMAGED, EMPTY, INFINITE, MAX_ITER, RAW, Report

cnp.import_array()


@cython.final
cdef class Pipeline:
    def __cinit__(
        self, MetricKernel metric not None, EstimatorKernel estimator not None,
        StoreKernel store not None,
    ):
        if {metric.n_features, estimator.n_features} - {0, store.rows.n_features}:
            raise ValueError("the parts of an index do not match")
        if not 0 <= <int>estimator.source < SC_GIVEN:
            raise ValueError("unknown kind of score")
        self.metric = metric
        self.estimator = estimator
        self.store = store
        self.calls_python = estimator.calls_python or store.calls_python
        self.embeds = not estimator.keeps_gaps

    cdef Py_ssize_t scratch_items(self, Py_ssize_t k) noexcept nogil:
        """For each query: its place and the estimator's scratch, and then in their stead k hits.
        The terms and the keys come after all of those."""
        return max(1 + self.estimator.scratch_items, 2 * k) + 2

    cdef sc_filter filter_of(self, RowFilter row_filter, Py_ssize_t n_queries) except *:
        if row_filter is None:
            return self.store.filter
        return row_filter.over(self.store.filter, self.store.rows.n_rows, n_queries)

    cdef int answer(self, Block block, Results results) except -1 nogil:
        cdef Py_ssize_t n_items = self.scratch_items(0 if results.ids == NULL else results.k), q
        cdef double *terms = block.scratch + block.count * (n_items - 2)
        cdef uint64_t *keys = <uint64_t *>(terms + block.count)
        cdef double growth
        block.probes = results.filter.probes if results.k and results.ids != NULL else 0
        self.encode_and_embed(block, results.filter.axes)
        if results.k == 0:
            return 0
        cdef sc_sweep sweep = self.store.sweep(self.estimator.source, block.vectors, block.count)
        sweep.filter = results.filter
        if sweep.filter.probe_growth and results.k > SC_PROBED_K:
            growth = pow(<double>results.k / SC_PROBED_K, sweep.filter.probe_growth)
            sweep.filter.probes = <Py_ssize_t>ceil(growth * sweep.filter.probes)
        if self.estimator.has_axes:
            for q in range(block.count):
                terms[q], keys[q] = block.reports[q].term, block.reports[q].key
            sweep.filter.axes = sc_axes(terms, keys)
        if results.ids == NULL:
            self.store.store_values(sweep, results.scores, block.team)
        else:
            self.store.find_best(sweep, <sc_hit *>block.scratch, results.k, block.team)
            write_hits(block, results, 0 if self.metric.is_scale_free else -INFINITY)
        self.metric.to_scores(results.scores, block.count * results.k, results.itemsize)
        return 0

    cdef int encode_and_embed(self, Block block, sc_axes given) except -1 nogil:
        """Stored rows, as queries, come with their axes."""
        cdef Py_ssize_t d = self.store.rows.n_features, q, j
        cdef double *row
        cdef Report *report
        cdef uint64_t key
        cdef double factor
        for q in range(block.count):
            row, report = block.vectors + q * d, block.reports + q
            key = self.metric.key_of(row, d) if self.estimator.has_axes else 0
            if not self.estimator.fills:
                self.metric.encode_row(row, d, report)
            elif not self.metric.scale_row(row, d, report) and self.metric.is_scale_free:
                report.status = EMPTY
                memset(row, 0, d * sizeof(double))
            report.key = key if report.status == RAW else 0
        self.embed_gappy(block)
        for q in range(block.count):
            row, report = block.vectors + q * d, block.reports + q
            if self.estimator.fills:
                factor = self.metric.normalize_row(row, d)
                report.term = (report.term * factor) ** 2
            if given.keys != NULL:
                report.term, report.key = given.terms[q], given.keys[q]
            if report.term > 0 and self.estimator.source == SC_PRODUCTS:
                factor = 1 / sqrt(1 + report.term)
                for j in range(d):
                    row[j] *= factor
        return 0

    cdef int embed_gappy(self, Block block) except -1 nogil:
        """The others are their own answers. The gappy ones move to the front, and then back."""
        cdef Py_ssize_t d = self.store.rows.n_features, m = block.count, q
        cdef int64_t *positions = <int64_t *>block.scratch
        block.positions = positions
        block.scratch += m
        block.count = 0
        for q in range(m):
            if block.reports[q].status == RAW:
                swap_queries(block, d, block.count, q)
                positions[block.count] = q
                block.count += 1
        if block.count:
            self.estimator.embed(block)
        for q in range(block.count - 1, -1, -1):
            if self.embeds and not is_finite(block.vectors + q * d, d):
                block.reports[q].status = DAMAGED
            swap_queries(block, d, q, positions[q])
        return 0

    cdef int answer_one(
        self, Vector query, double *memory, Results results, Team team
    ) except -1 nogil:
        """Returns the status. With k = 0, the vector takes the place of the scores."""
        cdef Py_ssize_t d = self.store.rows.n_features, j
        cdef Report report
        read_vector(query, memory)
        cdef Block block = Block(memory, &report, memory + d, 1, team, NULL, NULL, 0)
        self.answer(block, results)
        for j in range(0 if results.k else d + self.metric.n_lifted):
            set_score(results, j, memory[j] if j < d else 1, report.status)
        return report.status

    def run(
        self, cnp.ndarray queries not None, int n_threads, scores=None, ids=None, row_filter=None
    ):
        """Overwrite the queries with their vectors, fill the results given, and return reports."""
        cdef Py_ssize_t m = len(queries), n = self.store.rows.n_rows
        cdef Results results = Results(
            NULL, self.store.rows.itemsize, NULL, 0, self.filter_of(row_filter, m)
        )
        if scores is not None:
            results.k = n if ids is None else ids.shape[1]
            results.scores = output_data(scores, self.store.dtype.num, m, results.k)
        if ids is not None:
            results.ids = <int64_t *>output_data(ids, cnp.NPY_INT64, m, results.k)
        if results.k > n:
            raise ValueError("k is out of range")
        cdef Py_ssize_t n_items = self.scratch_items(0 if ids is None else results.k)
        arrays = queries, blank_reports(m), new_matrix(cnp.NPY_DOUBLE, m, n_items)
        cdef Block block = block_of(arrays, self.store.rows.n_features, n_threads)
        with nogil:
            self.answer(block, results)
        return arrays[1]

    def run_plain(self, query, Py_ssize_t k, int n_threads, row_filter=None):
        """The scores and ids, or with k = 0 the vector, for one float array that needs no Python
        to read it. None if it is anything else, or calls for a warning or an error."""
        cdef Py_ssize_t d = self.store.rows.n_features
        cdef cnp.ndarray given = plain_row(query, d)
        if self.calls_python or given is None or not 0 <= k <= self.store.rows.n_rows:
            return None
        cdef int ndim = given.ndim, itemsize = self.store.rows.itemsize, status
        cdef cnp.npy_intp[2] shape = [1, k or d + self.metric.n_lifted]
        cdef int score_type = cnp.NPY_FLOAT if itemsize == 4 else cnp.NPY_DOUBLE
        cdef cnp.ndarray scores = cnp.PyArray_EMPTY(ndim, &shape[2 - ndim], score_type, 0)
        cdef cnp.ndarray ids = cnp.PyArray_EMPTY(ndim, &shape[2 - ndim], cnp.NPY_INT64, 0)
        cdef cnp.ndarray memory = new_matrix(cnp.NPY_DOUBLE, 1, d + self.scratch_items(k))
        cdef Results results = Results(
            scores.data, itemsize, <int64_t *>ids.data, k, self.filter_of(row_filter, 1)
        )
        with nogil:
            status = self.answer_one(
                Vector(given.data, d, cnp.PyArray_ITEMSIZE(given)), <double *>memory.data, results,
                Team(n_threads, NULL),
            )
        return None if status in (EMPTY, MAX_ITER, INFINITE, DAMAGED) else (scores, ids)


cdef bint is_finite(const double *items, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t n_finite = 0, j
    for j in range(count):
        n_finite += fabs(items[j]) < INFINITY
    return n_finite == count


cdef void write_hits(Block block, Results results, double empty_score) noexcept nogil:
    """The sink ranks NaN first, as an infinity."""
    cdef const sc_hit *hits = <sc_hit *>block.scratch
    cdef Py_ssize_t q, i
    cdef int status
    for q in range(block.count):
        if hits[q * results.k].score == INFINITY:
            block.reports[q].status = DAMAGED
        status = block.reports[q].status
        for i in range(q * results.k, (q + 1) * results.k):
            set_score(results, i, empty_score if status == EMPTY else hits[i].score, status)
            results.ids[i] = -1 if status in (EMPTY, INFINITE, DAMAGED) else hits[i].id


cdef inline void set_score(Results results, Py_ssize_t i, double score, int status) noexcept nogil:
    score = NAN if status in (INFINITE, DAMAGED) else score
    set_item(Vector(results.scores, results.k, results.itemsize), i, score)


cdef void swap_queries(Block block, Py_ssize_t d, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    cdef double *items = block.vectors
    cdef Py_ssize_t j
    if a != b:
        block.reports[a], block.reports[b] = block.reports[b], block.reports[a]
        for j in range(d):
            items[a * d + j], items[b * d + j] = items[b * d + j], items[a * d + j]
