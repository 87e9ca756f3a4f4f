/* Products with a matrix A that is stored by rows.
 * arrays: two operands, indices, indptr, the result.
 * parameters: the rows of A, its columns, its stored elements, the width of the dense matrices. */
#include <string.h>

#include "rows.h"
#include "vectors.h"

enum { BAD_INDPTR = 1, BAD_INDICES = 2 };
/* So many vectors of a row of the result stay in registers. */
enum { BLOCK = 4 };

static int check_pattern(void *const *arrays, const int64_t *parameters) {
    const int32_t *indices = arrays[2], *indptr = arrays[3];
    int64_t rows = parameters[0], count = parameters[2];
    int is_bad = indptr[0] != 0 || indptr[rows] != count;
    for (int64_t row = 0; row < rows; row++) is_bad |= indptr[row] > indptr[row + 1];
    if (is_bad) return BAD_INDPTR;
    uint32_t columns = smaller(parameters[1], INT32_MAX);
    int64_t k = 0;
    /* Compilers vectorise a loop of a fixed length. */
    for (; k + 256 <= count; k += 256)
        for (int i = 0; i < 256; i++) is_bad |= (uint32_t)indices[k + i] >= columns;
    for (; k < count; k++) is_bad |= (uint32_t)indices[k] >= columns;
    return is_bad ? BAD_INDICES : GC_OK;
}

/* Checks the pattern, and shares out `parts` that together cost one pass over it. */
static int run(row_task task, void *const *arrays, const int64_t *parameters, int64_t parts) {
    int64_t cost = (parameters[0] + parameters[2]) * (1 + parameters[3] / LANES);
    int status = check_pattern(arrays, parameters);
    return status != GC_OK ? status : for_rows(task, arrays, parameters, parts, cost / larger(parts, 1));
}

/* Stores the weighted sum of the rows of `dense` that `indices` names, over their first `vectors` vectors. */
INLINE void gather(real *result, const real *dense, int64_t width, const real *data, const int32_t *indices,
                   int64_t count, int vectors) {
    vector sums[BLOCK] = {0};
    for (int64_t k = 0; k < count; k++) {
        const real *row = dense + indices[k] * width;
        UNROLLED for (int v = 0; v < vectors; v++) sums[v] += data[k] * load(row + v * LANES);
    }
    UNROLLED for (int v = 0; v < vectors; v++) store(result + v * LANES, sums[v]);
}

static int product_rows(void *const *arrays, const int64_t *parameters, int64_t first, int64_t last) {
    const real *dense = arrays[1];
    const int32_t *indptr = arrays[3];
    int64_t width = parameters[3];
    for (int64_t row = first; row < last; row++) {
        const real *data = (const real *)arrays[0] + indptr[row];
        const int32_t *indices = (const int32_t *)arrays[2] + indptr[row];
        real *result = (real *)arrays[4] + row * width;
        int64_t count = indptr[row + 1] - indptr[row], at = 0;
        for (; at + BLOCK * LANES <= width; at += BLOCK * LANES)
            gather(result + at, dense + at, width, data, indices, count, BLOCK);
        /* The last vector may overlap the one before it. */
        for (; at < width && width >= LANES; at += LANES) {
            int64_t start = smaller(at, width - LANES);
            gather(result + start, dense + start, width, data, indices, count, 1);
        }
        for (; at < width; at++) {
            real sum = 0;
            for (int64_t k = 0; k < count; k++) sum += data[k] * dense[indices[k] * width + at];
            result[at] = sum;
        }
    }
    return GC_OK;
}

/* A @ dense. The operands are the data of A, and dense. */
int GC_TYPED(gc_sparse_product)(void *const *arrays, const int64_t *parameters) {
    return run(product_rows, arrays, parameters, parameters[0]);
}

/* Any row of A may add to any row of the result, so threads take blocks of its columns. */
static int transposed_blocks(void *const *arrays, const int64_t *parameters, int64_t first, int64_t last) {
    const real *data = arrays[0];
    const int32_t *indices = arrays[2], *indptr = arrays[3];
    int64_t width = parameters[3], start = first * BLOCK * LANES;
    int64_t length = smaller(last * BLOCK * LANES, width) - start;
    real *result = (real *)arrays[4] + start;
    for (int64_t row = 0; row < parameters[1]; row++) memset(result + row * width, 0, length * sizeof(real));
    for (int64_t row = 0; row < parameters[0]; row++) {
        const real *source = (const real *)arrays[1] + row * width + start;
        for (int64_t k = indptr[row]; k < indptr[row + 1]; k++) {
            real *target = result + indices[k] * width, weight = data[k];
            int64_t at = 0;
            for (; at + LANES <= length; at += LANES)
                store(target + at, load(target + at) + weight * load(source + at));
            for (; at < length; at++) target[at] += weight * source[at];
        }
    }
    return GC_OK;
}

/* A.T @ dense. The operands are the data of A, and dense. */
int GC_TYPED(gc_sparse_transposed_product)(void *const *arrays, const int64_t *parameters) {
    return run(transposed_blocks, arrays, parameters, divide_up(parameters[3], BLOCK * LANES));
}

static int sampled_rows(void *const *arrays, const int64_t *parameters, int64_t first, int64_t last) {
    const int32_t *indices = arrays[2], *indptr = arrays[3];
    int64_t width = parameters[3];
    real *result = arrays[4];
    for (int64_t row = first; row < last; row++) {
        const real *x = (const real *)arrays[0] + row * width;
        for (int64_t k = indptr[row]; k < indptr[row + 1]; k++) {
            const real *y = (const real *)arrays[1] + indices[k] * width;
            vector sums = {0};
            real sum = 0;
            int64_t at = 0;
            for (; at + LANES <= width; at += LANES) sums += load(x + at) * load(y + at);
            if (at) UNROLLED for (int lane = 0; lane < LANES; lane++) sum += sums[lane];
            for (; at < width; at++) sum += x[at] * y[at];
            result[k] = sum;
        }
    }
    return GC_OK;
}

/* The elements of x @ y.T at the places that A stores. The operands are x and y. */
int GC_TYPED(gc_sampled_product)(void *const *arrays, const int64_t *parameters) {
    return run(sampled_rows, arrays, parameters, parameters[0]);
}
