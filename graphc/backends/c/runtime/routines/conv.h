/* A convolution and its two gradients are one computation, a correlation:
 *
 *     c[row, column, *p] = the sum over term and *t of a[row, term, *position(p, t)] * b[term, column, *t]
 *
 * in each group, where pairs whose position is outside a are left out. Nothing is padded or unfolded. */
#ifndef GC_CONV_H
#define GC_CONV_H

#include "matmul.h"

#pragma GCC visibility push(hidden)

/* Axis 0 of the results is `row` and axis 0 of the terms is `term`. The spatial axes follow. */
#define MOST_AXES 9

/* position(p, t) = (offset + p * result_step + t * term_step) / divisor, where that is a whole number. */
typedef struct {
    int64_t extent, offset, result_step, term_step, divisor;
} axis_map;

/* Strides in elements. An array leaves at 0 the one that it lacks. The spatial axes are contiguous. */
typedef struct {
    real *data;
    int64_t group, row, term, column;
} operand;

typedef struct {
    int axes;
    int64_t groups, columns;
    int64_t results[MOST_AXES], terms[MOST_AXES];
    axis_map maps[MOST_AXES];
    operand a, b, c;
} correlation;

INLINE int64_t volume(const int64_t *extents, int first_axis, int axes) {
    int64_t count = 1;
    for (int axis = first_axis; axis < axes; axis++) count *= extents[axis];
    return count;
}

/* The most positions that so many results and terms can reach along an axis. */
INLINE int64_t span(axis_map map, int64_t results, int64_t terms) {
    int64_t width = (results - 1) * map.result_step + (terms - 1) * larger(map.term_step, -map.term_step);
    return smaller(map.extent, divide_up(width, map.divisor) + 1);
}

/* Plans (conv_plan.c) */

/* So few columns would leave half of a vector idle, or more. */
#define FEW_COLUMNS (LANES / 2)
#define MOST_PIECE_COLUMNS 64

/* Equal boxes that cover some extents. Along the spatial axes each is contiguous in row-major order. */
typedef struct {
    int64_t size[MOST_AXES], volume, count;
} grid;

/* A piece sums one box of results for some columns of one set, over the boxes of terms in its slice. */
typedef struct {
    const correlation *of;
    /* Each group is a set of columns, unless groups of few columns share vectors: then all are one set. */
    bool lanewise;
    int64_t sets, set_columns, piece_columns, column_pieces;
    /* piece_columns, rounded up to whole vectors. */
    int64_t pitch;
    grid results, terms;
    int64_t slices, b_vector_stride, packed_a_size;
    bool serial;
} correlation_plan;

#define plan_correlation GC_TYPED(gc_plan_correlation)
correlation_plan plan_correlation(const correlation *);

/* Pieces (conv_pieces.c) */

/* Writes the whole of c. No extent may be 0. */
#define correlate GC_TYPED(gc_correlate)
int correlate(const correlation *);

/* Regions (conv_regions.c) */

typedef struct {
    int64_t start[MOST_AXES], size[MOST_AXES];
} box;

/* Evenly spaced places. */
typedef struct {
    int64_t count;
    place first, step;
} progression;

/* Results along one axis that all sum over the same terms. */
typedef struct {
    progression results, terms;
} run;

/* Where the positions of a are: `origin` is at offset 0. */
typedef struct {
    int64_t origin[MOST_AXES], stride[MOST_AXES], row_stride, term_stride;
} layout;

/* Scratch memory: a run and a row for each result (and a run for each axis), a place for each term. */
typedef struct {
    run *runs;
    place *rows, *terms;
} tables;

/* Multiplies a box of results by a box of terms. `work` has all but its rows and terms. Its c is
 * [result][c_pitch] and its b is [vector][term][lane], each in the row-major order of its box. */
#define multiply_regions GC_TYPED(gc_multiply_regions)
void multiply_regions(const correlation *, const box *results, const box *terms, const layout *a,
                      int64_t c_pitch, const tables *, block work);

/* Lines (conv_lines.c) */

/* Like multiply_block for a few `columns`, where each of the rows stands for a `line` of them: at least
 * LANES rows that are adjacent in a. The terms are passed with their two offsets exchanged. */
#define multiply_lines GC_TYPED(gc_multiply_lines)
void multiply_lines(const block *, const progression *line, int64_t columns);

#pragma GCC visibility pop

#endif
