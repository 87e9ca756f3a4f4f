/* Runs a task on each matrix of a stack. */
#include "lapack.h"

#include "rows.h"

bool all_finite(const real *x, int64_t count) {
    /* Zero times a number is zero, and times anything else NaN. */
    typedef real four __attribute__((vector_size(4 * sizeof(real)), aligned(sizeof(real)), may_alias));
    four zeros = {0};
    real zero = 0;
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) zeros += *(const four *)(x + i) * 0;
    for (; i < count; i++) zero += x[i] * 0;
    return zero + zeros[0] + zeros[1] + zeros[2] + zeros[3] == 0;
}

bool copy_triangle(real *to, const real *from, int64_t n, bool is_lower) {
    bool finite = true;
    for (int64_t row = 0; row < n; row++, to += n, from += n) {
        int64_t start = is_lower ? 0 : row, count = is_lower ? row + 1 : n - row;
        finite &= copy_finite(to + start, from + start, count);
        memset(is_lower ? to + count : to, 0, (n - count) * sizeof(real));
    }
    return finite;
}

typedef struct {
    matrix_task task;
    void *const *arrays;
    int64_t scratch;
} stack_job;

static int run_matrices(void *const *context, const int64_t *parameters, int64_t first, int64_t last) {
    const stack_job *job = context[0];
    const int64_t *sizes = parameters + SIZES;
    problem p = {parameters[ROWS], parameters[COLUMNS], parameters[OPTION], {0}, NULL};
    if (!(p.scratch = gc_allocate(job->scratch * sizeof(real)))) return GC_NO_MEMORY;
    int status = GC_OK;
    for (int64_t matrix = first; matrix < last && status == GC_OK; matrix++) {
        for (int k = 0; k < parameters[ARRAYS]; k++) p.arrays[k] = (real *)job->arrays[k] + matrix * sizes[k];
        if ((status = job->task(&p)) != UNDEFINED) continue;
        for (int k = parameters[OPERANDS]; k < parameters[ARRAYS]; k++) {
            for (int64_t i = 0; i < sizes[k]; i++) p.arrays[k][i] = __builtin_nan("");
        }
        status = GC_OK;
    }
    gc_release(p.scratch);
    return status;
}

int for_matrices(matrix_task task, void *const *arrays, const int64_t *parameters, int64_t scratch) {
    int64_t results = 0, area = parameters[ROWS] * parameters[COLUMNS];
    for (int k = parameters[OPERANDS]; k < parameters[ARRAYS]; k++) results += parameters[SIZES + k];
    stack_job job = {task, arrays, scratch};
    if (results == 0) return GC_OK;
    return for_rows(run_matrices, (void *[]){&job}, parameters, parameters[STACK], 300 + 10 * area);
}
