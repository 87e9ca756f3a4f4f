/* Moves tiles to and from the space in which Winograd's method multiplies them point by point.
 *
 * Along an axis, a tile of w or y is a polynomial, and is evaluated at 0, A, -A, B, -B and infinity. A tile
 * of x has POINTS elements, and meets the matrix that interpolates those values. Lanes are channels. */
#include <string.h>

#include "conv.h"

/* These points give half the rounding error of the customary 1 and 2. */
#define A ((real)0.75)
#define B ((real)1.5)
/* For the points p and -p: 1 over the product of their distances to the other finite points. */
#define WEIGHT(p, q) (1 / (2 * p * p * (p * p - q * q)))
#define SQUARES (A * A + B * B)
#define PRODUCT (A * A * B * B)

INLINE void evaluate_pair(const vector *in, const int size, const real p, vector *out) {
    vector even = in[(size - 1) / 2 * 2], odd = in[size / 2 * 2 - 1];
    UNROLLED for (int k = size - 3; k >= 0; k--) {
        if (k % 2) odd = odd * (p * p) + in[k];
        else even = even * (p * p) + in[k];
    }
    out[0] = even + odd * p;
    out[1] = even - odd * p;
}

INLINE void interpolate_pair(const vector *in, const real p, const real q, vector *out) {
    vector even = (in[4] - in[2] * (q * q)) * WEIGHT(p, q), odd = in[3] - in[1] * (q * q);
    out[0] = even + odd * (p * WEIGHT(p, q));
    out[1] = even - odd * (p * WEIGHT(p, q));
}

INLINE void forward(const vector *in, const int size, vector *out) {
    if (size < POINTS) {
        out[0] = in[0];
        evaluate_pair(in, size, A, out + 1);
        evaluate_pair(in, size, B, out + 3);
        out[5] = in[size - 1];
    } else {
        out[0] = in[0] - in[2] * (SQUARES / PRODUCT) + in[4] * (1 / PRODUCT);
        interpolate_pair(in, A, B, out + 1);
        interpolate_pair(in, B, A, out + 3);
        out[5] = in[5] - in[3] * SQUARES + in[1] * PRODUCT;
    }
}

/* The transpose of `forward`. */
INLINE void backward(const vector *in, const int size, vector *out) {
    vector at_a[2] = {in[1] + in[2], in[1] - in[2]}, at_b[2] = {in[3] + in[4], in[3] - in[4]};
    if (size < POINTS) {
        real a_power = 1, b_power = 1;
        UNROLLED for (int k = 0; k < size; k++, a_power *= A, b_power *= B)
            out[k] = at_a[k % 2] * a_power + at_b[k % 2] * b_power;
        out[0] += in[0];
        out[size - 1] += in[5];
    } else {
        at_a[0] *= WEIGHT(A, B), at_a[1] *= A * WEIGHT(A, B);
        at_b[0] *= WEIGHT(B, A), at_b[1] *= B * WEIGHT(B, A);
        out[0] = in[0];
        out[1] = in[5] * PRODUCT - at_a[1] * (B * B) - at_b[1] * (A * A);
        out[2] = in[0] * (-SQUARES / PRODUCT) - at_a[0] * (B * B) - at_b[0] * (A * A);
        out[3] = at_a[1] + at_b[1] - in[5] * SQUARES;
        out[4] = at_a[0] + at_b[0] + in[0] * (1 / PRODUCT);
        out[5] = in[5];
    }
}

/* Element k of line i of an image is at start + image * image_step + i * line_step + k * step. */
typedef struct {
    real *start;
    int64_t image_step, line_step, step;
} lines;

INLINE void convert_sized(lines plain, lines points, int64_t images, int64_t count, const int size,
                          const bool is_forward) {
    for (int64_t image = 0; image < images; image++) {
        real *element = plain.start + image * plain.image_step;
        real *point = points.start + image * points.image_step;
        for (int64_t i = 0; i < count; i++, element += plain.line_step, point += points.line_step) {
            vector elements[POINTS], values[POINTS];
            if (is_forward) {
                UNROLLED for (int k = 0; k < size; k++) elements[k] = load(element + k * plain.step);
                forward(elements, size, values);
                UNROLLED for (int k = 0; k < POINTS; k++) store(point + k * points.step, values[k]);
            } else {
                UNROLLED for (int k = 0; k < POINTS; k++) values[k] = load(point + k * points.step);
                backward(values, size, elements);
                UNROLLED for (int k = 0; k < size; k++) {
                    real *to = element + k * plain.step;
                    store(to, size == POINTS ? load(to) + elements[k] : elements[k]);
                }
            }
        }
    }
}

#define CONVERT(size)                                                                 \
    case size:                                                                        \
        return is_forward ? convert_sized(plain, points, images, count, size, true)   \
                          : convert_sized(plain, points, images, count, size, false);

static void convert(lines plain, lines points, int64_t images, int64_t count, int64_t size, bool is_forward) {
    switch (size) { CONVERT(2) CONVERT(3) CONVERT(4) CONVERT(5) CONVERT(6) }
}

/* The positions that a box of tiles covers along an axis. Those from `first` up to `end` are in the image. */
typedef struct {
    int64_t origin, length, first, end;
} reach;

static reach reach_of(const tiling *of, const box *tiles, int axis) {
    reach r = {tiles->start[1 + axis] * of->step[axis] - of->low[axis],
               (tiles->size[1 + axis] - 1) * of->step[axis] + of->size[axis]};
    r.first = smaller(larger(-r.origin, 0), r.length);
    r.end = larger(smaller(of->extent[axis] - r.origin, r.length), r.first);
    return r;
}

/* One vector of channels on its way. `planes` is [image][row][column in the image][lane], and `half`, which
 * holds one row of tiles with only its first axis transformed, is [point][image][column][lane]. */
typedef struct {
    const tiling *of;
    const box *tiles;
    reach rows, columns;
    int64_t images, width, plane_size, half_size;
    real *planes, *half;
} transit;

int64_t transform_scratch(const tiling *of, const int64_t *size) {
    int64_t rows = (size[1] - 1) * of->step[0] + of->size[0];
    int64_t columns = (size[2] - 1) * of->step[1] + of->size[1];
    return size[0] * (rows + POINTS) * columns * LANES;
}

static transit begin_transit(const tiling *of, const box *tiles, real *scratch) {
    transit t = {of, tiles, reach_of(of, tiles, 0), reach_of(of, tiles, 1), tiles->size[0]};
    t.width = t.columns.end - t.columns.first;
    t.plane_size = t.rows.length * t.width * LANES;
    t.half_size = t.images * t.columns.length * LANES;
    t.planes = scratch;
    t.half = scratch + t.images * t.plane_size;
    return t;
}

static void clear(real *data, int64_t count) { memset(data, 0, count * sizeof(real)); }

/* Copies between the array and `planes`, in runs that are as long as both layouts allow. */
static void exchange(const transit *t, const patch *part, int64_t channel, bool is_forward) {
    const tiling *of = t->of;
    int64_t channels = smaller(LANES, part->channels - channel), lanes[LANES];
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = smaller(lane, channels - 1) * of->channel_stride;
    real *corner = of->data + part->group * of->group_stride + (part->channel + channel) * of->channel_stride +
                   t->tiles->start[0] * of->image_stride + (t->rows.origin + t->rows.first) * of->extent[1] +
                   t->columns.origin + t->columns.first;
    int64_t images = t->images, rows = t->rows.end - t->rows.first, length = t->width;
    if (length == of->extent[1]) length *= rows, rows = 1;
    if (rows == 1 && length == of->image_stride && length * LANES == t->plane_size)
        length *= images, images = 1;
    for (int64_t image = 0; image < images; image++) {
        for (int64_t row = 0; row < rows; row++) {
            real *outside = corner + image * of->image_stride + row * of->extent[1];
            real *inside = t->planes + image * t->plane_size + (t->rows.first + row) * t->width * LANES;
            if (is_forward) gather_lanes(inside, LANES, outside, lanes, length, 1);
            else scatter_lanes(outside, of->channel_stride, channels, inside, LANES, length);
        }
    }
}

static lines oriented(const tiling *of, lines plain, int axis) {
    if (!of->is_flipped) return plain;
    plain.start += (of->size[axis] - 1) * plain.step;
    plain.step = -plain.step;
    return plain;
}

static void convert_first_axis(const transit *t, int64_t tile_row, bool is_forward) {
    int64_t row_size = t->width * LANES;
    lines plain = {t->planes + tile_row * t->of->step[0] * row_size, t->plane_size, LANES, row_size};
    lines points = {t->half + t->columns.first * LANES, t->columns.length * LANES, LANES, t->half_size};
    convert(oriented(t->of, plain, 0), points, t->images, t->width, t->of->size[0], is_forward);
}

static void convert_second_axis(const transit *t, int64_t tile_row, spectra all, bool is_forward) {
    int64_t count = t->tiles->size[2];
    real *first = all.data + tile_row * t->images * count * LANES;
    for (int64_t point = 0; point < POINTS; point++) {
        real *row = t->half + point * t->half_size;
        lines plain = {row, t->columns.length * LANES, t->of->step[1] * LANES, LANES};
        lines points = {first + point * POINTS * all.point_stride, count * LANES, LANES, all.point_stride};
        convert(oriented(t->of, plain, 1), points, t->images, count, t->of->size[1], is_forward);
    }
}

void transform_patch(const tiling *from, const patch *part, spectra to, real *scratch) {
    transit t = begin_transit(from, &part->tiles, scratch);
    /* Nothing overwrites the padding. */
    if (t.rows.end - t.rows.first < t.rows.length) clear(t.planes, t.images * t.plane_size);
    if (t.width < t.columns.length) clear(t.half, POINTS * t.half_size);
    for (int64_t channel = 0; channel < part->channels; channel += LANES, to.data += to.vector_stride) {
        exchange(&t, part, channel, true);
        for (int64_t row = 0; row < part->tiles.size[1]; row++) {
            convert_first_axis(&t, row, true);
            convert_second_axis(&t, row, to, true);
        }
    }
}

bool restore_patch(const tiling *to, const patch *part, spectra from, real *scratch) {
    transit t = begin_transit(to, &part->tiles, scratch);
    bool overlaps = to->size[0] == POINTS;
    for (int64_t channel = 0; channel < part->channels; channel += LANES, from.data += from.vector_stride) {
        if (overlaps) clear(t.planes, t.images * t.plane_size);
        for (int64_t row = 0; row < part->tiles.size[1]; row++) {
            if (overlaps) clear(t.half, POINTS * t.half_size);
            convert_second_axis(&t, row, from, false);
            convert_first_axis(&t, row, false);
        }
        if (!is_finite(t.planes, t.images * t.plane_size)) return false;
        exchange(&t, part, channel, false);
    }
    return true;
}
