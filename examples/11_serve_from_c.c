/* A service in C. Python only loads an index and an imputer. Two threads then answer without it.
 *
 * Usage: serve PYTHON INDEX IMPUTER < rows
 *
 * PYTHON is the interpreter that has simcalib. A row is numbers, with nan for a gap. For each
 * of up to 10,000, it prints the ids of the three nearest rows, and the row with its gaps filled.
 *
 * To build it:
 *     cc 11_serve_from_c.c -o serve -pthread $(python3-config --embed --cflags --ldflags) \
 *         -I"$(python -c 'import simcalib; print(simcalib.get_include())')"
 */
#include <Python.h>

#include <pthread.h>
#include <simcalib.h>
#include <stdio.h>
#include <stdlib.h>

enum { N_THREADS = 2, K = 3, MOST_ROWS = 10000 };

typedef struct {
    int status;
    int64_t ids[K];
} answer;

/* A thread's share of the work: the rows first, first + N_THREADS, and so on. */
typedef struct {
    const simcalib_kernel *index, *imputer;
    double *rows;
    answer *answers;
    ptrdiff_t n_rows, first;
} share;

static void *checked(void *pointer)
{
    if (!pointer) {
        perror("serve");
        exit(1);
    }
    return pointer;
}

/* simcalib.capsule(simcalib.<kind>.load(path)), or NULL with an exception set. */
static PyObject *load(const char *kind, const char *path)
{
    PyObject *module = PyImport_ImportModule("simcalib");
    PyObject *type = module ? PyObject_GetAttrString(module, kind) : NULL;
    PyObject *loaded = type ? PyObject_CallMethod(type, "load", "s", path) : NULL;
    PyObject *capsule = loaded ? PyObject_CallMethod(module, "capsule", "Oi", loaded, K) : NULL;
    Py_XDECREF(loaded); /* the capsule keeps what the calls need */
    Py_XDECREF(type);
    Py_XDECREF(module);
    return capsule;
}

static void *serve(void *argument)
{
    const share *own = argument;
    const simcalib_kernel *index = own->index, *imputer = own->imputer;
    const ptrdiff_t d = index->n_features;
    const ptrdiff_t size = Py_MAX(index->workspace_size, imputer->workspace_size);
    double *memory = checked(malloc(size * sizeof(double))), best[K];
    const simcalib_vector workspace = simcalib_doubles(memory, size);
    const simcalib_vector scores = simcalib_doubles(best, K);
    for (ptrdiff_t i = own->first; i < own->n_rows; i += N_THREADS) {
        const simcalib_vector row = simcalib_doubles(own->rows + i * d, d);
        answer *out = own->answers + i;
        out->status = index->search(index->context, row, workspace, scores, out->ids);
        if (out->status < SIMCALIB_INFINITE)
            out->status = imputer->fill(imputer->context, row, workspace, row);
    }
    free(memory);
    return NULL;
}

/* Nothing here touches Python. */
static void answer_rows(const simcalib_kernel *index, const simcalib_kernel *imputer)
{
    const ptrdiff_t d = index->n_features;
    double *rows = checked(malloc(MOST_ROWS * d * sizeof(double)));
    answer *answers = checked(malloc(MOST_ROWS * sizeof(answer)));
    ptrdiff_t n_read = 0;
    while (n_read < MOST_ROWS * d && scanf("%lf", rows + n_read) == 1)
        n_read++;

    pthread_t threads[N_THREADS];
    share shares[N_THREADS];
    for (int t = 0; t < N_THREADS; t++) {
        shares[t] = (share){index, imputer, rows, answers, n_read / d, t};
        if ((errno = pthread_create(threads + t, NULL, serve, shares + t)))
            checked(NULL);
    }
    for (int t = 0; t < N_THREADS; t++)
        pthread_join(threads[t], NULL);

    for (ptrdiff_t i = 0; i < n_read / d; i++) {
        if (answers[i].status >= SIMCALIB_INFINITE) {
            printf("status %d\n", answers[i].status);
            continue;
        }
        for (int j = 0; j < K; j++)
            printf("%lld ", (long long)answers[i].ids[j]);
        for (ptrdiff_t j = 0; j < d; j++)
            printf("%.17g%c", rows[i * d + j], j + 1 < d ? ' ' : '\n');
    }
    free(answers);
    free(rows);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: serve PYTHON INDEX IMPUTER < rows\n", stderr);
        return 2;
    }
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    PyStatus status = PyConfig_SetBytesString(&config, &config.program_name, argv[1]);
    status = PyStatus_Exception(status) ? status : Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    if (PyStatus_Exception(status))
        Py_ExitStatusException(status);

    PyObject *of_index = load("Index", argv[2]);
    PyObject *of_imputer = of_index ? load("Imputer", argv[3]) : NULL;
    if (!of_imputer) {
        PyErr_Print();
        return 1;
    }
    const simcalib_kernel *index = PyCapsule_GetPointer(of_index, SIMCALIB_CAPSULE);
    const simcalib_kernel *imputer = PyCapsule_GetPointer(of_imputer, SIMCALIB_CAPSULE);
    if (index->version < SIMCALIB_VERSION) {
        fputs("serve: that simcalib is older than this program's simcalib.h\n", stderr);
        return 1;
    }

    Py_BEGIN_ALLOW_THREADS
    answer_rows(index, imputer);
    Py_END_ALLOW_THREADS

    Py_DECREF(of_imputer);
    Py_DECREF(of_index);
    return Py_FinalizeEx() < 0;
}
