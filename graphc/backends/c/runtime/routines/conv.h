/* A convolution and its two gradients are one computation, a correlation:
 *
 *     c[row, column, *p] = the sum over term and *t of a[row, term, *position(p, t)] * b[term, column, *t]
 *
 * in each group. Nothing is padded or unfolded: pairs whose position is outside a are left out, or count as
 * products with 0. */
#ifndef GC_CONV_H
#define GC_CONV_H

#include "matmul.h"

#pragma GCC visibility push(hidden)

/* Axis 0 of the results is `row` and axis 0 of the terms is `term`. The spatial axes follow. */
#define MAX_AXES 9

/* A convolution as its caller states it: see conv.c. */
typedef struct {
    int64_t n, k, m, stride, dilation, low;
} window;

typedef struct {
    int rank;
    /* `inputs` and `outputs` count the channels of one group. */
    int64_t batch, groups, inputs, outputs;
    /* Elements in one channel, in one group of an image, and in the filter of one output channel. */
    int64_t x_plane, w_plane, y_plane, x_group, y_group, filter;
    /* From index 1, like the axes of a correlation. */
    window windows[MAX_AXES];
} geometry;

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
    int64_t results[MAX_AXES], terms[MAX_AXES];
    axis_map maps[MAX_AXES];
    operand a, b, c;
    /* Whether a has zeros around it. They make a NaN of each element of b that is not finite. */
    bool is_padded;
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

/* Whether `count` elements, which fill whole vectors, are all finite. Only then is x - x all zero bits. */
INLINE bool is_finite(const real *data, int64_t count) {
    __auto_type found = (vector){0} != 0;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i += LANES) found |= (__typeof__(found))(load(data + i) - load(data + i));
    for (int lane = 0; lane < LANES; lane++)
        if (found[lane]) return false;
    return true;
}

/* Plans (conv_plan.c) */

/* So few columns would leave half of a vector idle, or more. */
#define FEW_COLUMNS (LANES / 2)
#define MAX_PIECE_COLUMNS 64
/* A long sum would grow until it swallows small terms. So after this many boxes it moves to a double. */
#define BOXES_PER_SUBTOTAL 32

/* Equal boxes that cover some extents. Along the spatial axes each is contiguous in row-major order. */
typedef struct {
    int64_t size[MAX_AXES], volume, count;
} grid;

typedef struct {
    int64_t start[MAX_AXES], size[MAX_AXES];
} box;

/* Boxes of at most `most` elements that leave room for `least_outer` indices on axis 0. */
#define cover GC_TYPED(gc_cover)
grid cover(const int64_t *extents, int axes, int64_t most, int64_t least_outer);

#define box_at GC_TYPED(gc_box_at)
box box_at(const grid *, const int64_t *extents, int axes, int64_t index);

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
    /* Whether a slice has more than BOXES_PER_SUBTOTAL boxes. */
    bool has_subtotals;
    bool serial;
} correlation_plan;

#define plan_correlation GC_TYPED(gc_plan_correlation)
correlation_plan plan_correlation(const correlation *);

/* Pieces (conv_pieces.c) */

/* Writes the whole of c. No extent but those of a may be 0. */
#define correlate GC_TYPED(gc_correlate)
int correlate(const correlation *);

/* Regions (conv_regions.c) */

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
    int64_t origin[MAX_AXES], stride[MAX_AXES], row_stride, term_stride;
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

/* Sliding tiles (conv_sliding.c) */

#define MIN_SLIDING_LINE 8

/* Like multiply_block, where each of the rows stands for a `line` of them and each of the terms for at least
 * two `taps`. Both are adjacent in a. Returns how many rows of each line it has done: the first ones. */
#define multiply_sliding GC_TYPED(gc_multiply_sliding)
int64_t multiply_sliding(const block *, const progression *line, const progression *taps);

/* Padding (conv_padding.c) */

/* Adds to c the products that multiply_regions has left out. No map may have a divisor. */
#define multiply_padding GC_TYPED(gc_multiply_padding)
void multiply_padding(const correlation *, const box *results, const box *terms, int64_t c_pitch,
                      const block *work);

/* Winograd's method (conv_winograd.c) */

typedef enum { RESULT_X, RESULT_W, RESULT_Y } unknown;

/* Takes the routine's arrays. Returns false if it leaves the result to the direct method. */
#define winograd GC_TYPED(gc_winograd)
bool winograd(const geometry *, unknown, void *const *arrays);

/* Its transforms (conv_transforms.c) */

/* A tile becomes this many values along each of its two axes. */
#define POINTS 6

/* One of x, w and y: images whose planes are cut into tiles. Tile t starts at t * step - low. */
typedef struct {
    real *data;
    int64_t group_stride, image_stride, channel_stride;
    int64_t extent[2], low[2], size[2], step[2];
    bool is_flipped;
} tiling;

/* Transformed tiles, as [point][point][vector of channels][tile][lane]. */
typedef struct {
    real *data;
    int64_t point_stride, vector_stride;
} spectra;

/* A box of (image, row of tiles, column of tiles), for some channels of a group. */
typedef struct {
    box tiles;
    int64_t group, channel, channels;
} patch;

/* The elements of scratch memory that both functions need for boxes of this size. */
#define transform_scratch GC_TYPED(gc_transform_scratch)
int64_t transform_scratch(const tiling *, const int64_t *size);

#define transform_patch GC_TYPED(gc_transform_patch)
void transform_patch(const tiling *from, const patch *, spectra to, real *scratch);

/* The transpose of transform_patch. Overlapping tiles are added, so a box must hold whole images of them.
 * Returns whether all that it wrote is finite. */
#define restore_patch GC_TYPED(gc_restore_patch)
bool restore_patch(const tiling *to, const patch *, spectra from, real *scratch);

#pragma GCC visibility pop

#endif
