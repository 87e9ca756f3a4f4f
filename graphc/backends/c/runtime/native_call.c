/* The C addresses of a function. native_call.py fills the structures, and docs/native.md has the contract. */
#include <math.h>
#include <string.h>

#include "plain_call.h"
#include "platform.h"
#include "python.h"

/* Pages that are never touched cost nothing. */
#define FIRST_WORKSPACE_BYTES ((size_t)16 << 20)

typedef struct {
    const gc_model *usual;
    /* For data that inline code does not handle. When it is first needed, `build_general` sets `built`. */
    const gc_model *built;
    _Atomic(const gc_model *) general;
    PyObject *build_general;
    /* Each with its shape. An argument's data is the value that it has if the caller gives none. */
    const gc_tensor *arguments, *results;
    int64_t argument_count, result_count;
} binding;

static _Thread_local struct {
    void *memory;
    size_t bytes;
} workspace;
static gc_thread_key freed_with_thread;

__attribute__((constructor)) static void make_key(void) { gc_make_key(&freed_with_thread); }

static int enlarge_workspace(void) {
    size_t bytes = workspace.bytes ? 2 * workspace.bytes : FIRST_WORKSPACE_BYTES;
    free(workspace.memory);
    workspace.bytes = (workspace.memory = malloc(bytes)) ? bytes : 0;
    gc_free_with_thread(freed_with_thread, workspace.memory);
    return workspace.memory != NULL;
}

static const gc_model *general_model(const binding *b) {
    if (!b->general) {
        int state = py.PyGILState_Ensure();
        PyObject *done = py.PyObject_Vectorcall(b->build_general, NULL, 0, NULL);
        if (!done) py.PyErr_WriteUnraisable(b->build_general);
        py.Py_DecRef(done);
        /* Python's plain store would not order the model before the pointer for threads without the GIL. */
        ((binding *)b)->general = b->built;
        py.PyGILState_Release(state);
    }
    return b->general;
}

static int run(const binding *b, const gc_model *model, const gc_tensor *arguments, gc_tensor *results) {
    int code;
    while ((code = gc_call_within(model, arguments, results, workspace.memory, workspace.bytes)) == GC_HOST_NO_MEMORY)
        if (!enlarge_workspace()) return gc_report(code, "There is not enough memory.");
    if (code != GC_HOST_UNUSUAL_DATA) return code;
    if (!(model = general_model(b))) return gc_report(GC_HOST_NO_MEMORY, "The function could not be compiled.");
    return run(b, model, arguments, results);
}

int gc_native(void *const *inputs, void *const *outputs, const binding *b) {
    gc_tensor arguments[b->argument_count + 1], results[b->result_count + 1];
    for (int64_t i = 0; i < b->argument_count; i++) {
        arguments[i] = b->arguments[i];
        if (inputs[i]) arguments[i].data = inputs[i];
    }
    for (int64_t i = 0; i < b->result_count; i++) results[i] = b->results[i], results[i].data = outputs[i];
    return run(b, b->usual, arguments, results);
}

/* Only the first argument varies. */
static int call_at(const binding *b, const double *point, void *const *outputs) {
    void *inputs[b->argument_count];
    memset(inputs, 0, sizeof inputs);
    inputs[0] = (void *)point;
    return gc_native(inputs, outputs, b);
}

/* For SciPy's quad. Arguments that it does not pass keep their values. */
double gc_native_scalars(int count, double *numbers, const binding *b) {
    void *inputs[b->argument_count];
    for (int i = 0; i < b->argument_count; i++) inputs[i] = i < count ? numbers + i : NULL;
    double result;
    return count <= b->argument_count && gc_native(inputs, (void *[]){&result}, b) == GC_HOST_OK ? result : NAN;
}

/* nutpie's two functions share their data: a binding for each. A positive code rejects the proposal. */
int64_t gc_native_density(uint64_t length, const double *point, double *gradient, double *density,
                          const binding *const *both) {
    int code = call_at(both[0], point, (void *[]){density, gradient});
    if (code != GC_HOST_OK) return code == GC_HOST_CHECK_FAILED ? 1 : -code;
    int is_finite = isfinite(*density) != 0;
    for (uint64_t i = 0; i < length; i++) is_finite &= gradient[i] - gradient[i] == 0;
    return is_finite ? 0 : 2;
}

/* The results lie one after another. Where they cannot be computed they are NaN, and the chain goes on. */
int64_t gc_native_draw(uint64_t length, uint64_t total, const double *point, double *values,
                       const binding *const *both) {
    const binding *b = both[1];
    void *outputs[b->result_count];
    for (int64_t i = 0, start = 0; i < b->result_count; start += b->results[i++].room) outputs[i] = values + start;
    int code = call_at(b, point, outputs);
    for (uint64_t i = 0; code == GC_HOST_CHECK_FAILED && i < total; i++) values[i] = NAN;
    return code == GC_HOST_CHECK_FAILED ? 0 : -code;
}
