/* The parts that matrix products and convolutions share. */
#ifndef GC_MATMUL_H
#define GC_MATMUL_H

#include <stdbool.h>

#include "vectors.h"

#pragma GCC visibility push(hidden)

/* Register tiles (matmul_tiles.c) */

/* The width of the fastest tile, in vectors. */
#define USUAL_VECTORS (GC_VECTOR_REGISTERS / 8)

/* Where a row or a term lies, in elements: in a, and in the other array that it indexes. */
typedef struct {
    int64_t a, other;
} place;

/* Where a vector of adjacent columns starts, in elements. */
typedef struct {
    int64_t b, c;
} column_vector;

/* c[row, column] = the sum over terms of a[row, term] * b[term, column].
 *
 * All three indices are tables, so an operand may be a matrix of any strides or the windows of an image.
 * The last vector may overlap the one before it. */
typedef struct {
    const real *a, *b;
    real *c;
    const place *rows;  /* in a and c */
    const place *terms; /* in a and b */
    const column_vector *vectors;
    int64_t row_count, term_count, vector_count;
    /* If it is not 0, it tells that term t lies at t times this in a, and at t * LANES in b. */
    int64_t even_step;
    /* Add to c instead of overwriting it. */
    bool accumulate;
    /* Each column has its own a: a[row, term, column], with all its columns side by side. */
    bool lanewise;
} block;

#define multiply_block GC_TYPED(gc_multiply_block)
void multiply_block(const block *);

/* Packing (matmul_pack.c) */

/* to[i * pitch + lane] = from[lanes[lane] + i * stride], for each i below `length` and every lane. */
#define gather_lanes GC_TYPED(gc_gather_lanes)
void gather_lanes(real *to, int64_t pitch, const real *from, const int64_t lanes[LANES], int64_t length,
                  int64_t stride);

/* to[lane * lane_stride + i] = from[i * pitch + lane], for i below `length` and lane below `count`. */
#define scatter_lanes GC_TYPED(gc_scatter_lanes)
void scatter_lanes(real *to, int64_t lane_stride, int64_t count, const real *from, int64_t pitch,
                   int64_t length);

/* Packs from[column * column_stride + i * stride] as [vector][i][lane]. Spare lanes repeat other elements. */
#define pack_columns GC_TYPED(gc_pack_columns)
void pack_columns(real *to, int64_t vector_stride, const real *from, int64_t columns, int64_t column_stride,
                  int64_t length, int64_t stride);

/* Room for `count` elements. Parts that lie an odd number of cache lines apart do not collide in the cache.
 */
INLINE int64_t spread_stride(int64_t count) {
    int64_t line = CACHE_LINE / sizeof(real);
    return (divide_up(count, line) | 1) * line;
}

/* Sharing out the work (matmul_pieces.c) */

/* How many pieces this many multiplications are worth. The number of threads has no say in it,
 * which keeps results the same for any number. */
#define pieces_worth GC_TYPED(gc_pieces_worth)
int64_t pieces_worth(double multiplications);

/* The size of equal parts of `extent`, as few as `limit` allows, in multiples of `unit`. */
INLINE int64_t even_part(int64_t extent, int64_t limit, int64_t unit) {
    return extent <= limit ? extent : round_up(divide_up(extent, divide_up(extent, limit)), unit);
}

/* A job whose sums may be cut into slices. Each slice fills a whole copy of the result, in `pieces`
 * pieces, and the copies are then added in order. */
typedef struct {
    void (*run)(const void *plan, int64_t piece, int64_t slice, real *result, void *scratch);
    const void *plan;
    int64_t pieces, slices;
    real *result;
    int64_t result_size;
    size_t scratch_bytes;
    /* Too small to be worth another thread. */
    bool serial;
} job;

#define run_job GC_TYPED(gc_run_job)
int run_job(const job *);

/* Matrix products (matmul.c, matmul_dots.c, matmul_tiny.c) */

typedef struct {
    const real *data;
    int64_t batch_stride, row_stride, column_stride;
} matrix;

typedef struct {
    int64_t batch, m, n, k;
    matrix a, b;
    real *c;
    /* b is [vector of columns][term][lane], and its last vector ends with the last column. */
    bool is_b_packed;
} product;

/* Writes the whole of c. */
#define multiply_matrices GC_TYPED(gc_multiply_matrices)
int multiply_matrices(product);

/* For a product with few columns, whose a has contiguous rows. c may have any strides. */
#define multiply_by_dots GC_TYPED(gc_multiply_by_dots)
int multiply_by_dots(const product *, int64_t c_row_stride, int64_t c_column_stride);

#define is_tiny GC_TYPED(gc_is_tiny)
bool is_tiny(const product *);

#define multiply_tiny GC_TYPED(gc_multiply_tiny)
void multiply_tiny(product *);

#pragma GCC visibility pop

#endif
