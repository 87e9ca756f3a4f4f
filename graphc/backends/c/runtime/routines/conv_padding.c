/* The products with the zeros of the padding, which the regions leave out.
 *
 * They change a sum only where b is not finite: then they are NaN. A position is in the padding if it is
 * outside a along any one axis, so the axes are dealt with one by one. */
#include "conv.h"

/* The elements of a box that have one index on an axis: `count` runs of `length`, `period` apart. */
typedef struct {
    int64_t count, length, period;
} slab;

static slab slab_of(const box *part, int axis, int axes) {
    return (slab){volume(part->size, 0, axis), volume(part->size, axis + 1, axes),
                  volume(part->size, axis, axes)};
}

/* Where element i of the slab at `index` lies in its box. */
static int64_t place_in_box(slab of, int64_t index, int64_t i) {
    return i / of.length * of.period + index * of.length + i % of.length;
}

/* Whether these results meet these terms only inside a. Positions rise with both. */
static bool is_inside(axis_map map, int64_t result, int64_t results, int64_t term, int64_t terms) {
    int64_t lowest = map.offset + result * map.result_step + term * map.term_step;
    return lowest >= 0 && lowest + (results - 1) * map.result_step + (terms - 1) * map.term_step < map.extent;
}

static bool needs_padding(const correlation *of, const box *results, const box *terms, const block *work) {
    bool meets_padding = false;
    for (int axis = 1; axis < of->axes; axis++)
        meets_padding |= !is_inside(of->maps[axis], results->start[axis], results->size[axis],
                                    terms->start[axis], terms->size[axis]);
    for (int64_t v = 0; meets_padding && v < work->vector_count; v++)
        if (!is_finite(work->b + work->vectors[v].b, volume(terms->size, 0, of->axes) * LANES)) return true;
    return false;
}

/* For one vector of columns, and the padding of one axis. */
static void multiply_along(const correlation *of, int axis, const box *results, const box *terms,
                           const real *b, real *c, int64_t c_pitch) {
    slab in_c = slab_of(results, axis, of->axes), in_b = slab_of(terms, axis, of->axes);
    for (int64_t result = 0; result < results->size[axis]; result++) {
        vector products = {0};
        for (int64_t term = 0; term < terms->size[axis]; term++) {
            if (is_inside(of->maps[axis], results->start[axis] + result, 1, terms->start[axis] + term, 1))
                continue;
            for (int64_t i = 0; i < in_b.count * in_b.length; i++)
                products += 0 * load(b + place_in_box(in_b, term, i) * LANES);
        }
        for (int64_t i = 0; i < in_c.count * in_c.length; i++) {
            real *sum = c + place_in_box(in_c, result, i) * c_pitch;
            store(sum, load(sum) + products);
        }
    }
}

void multiply_padding(const correlation *of, const box *results, const box *terms, int64_t c_pitch,
                      const block *work) {
    if (!needs_padding(of, results, terms, work)) return;
    for (int axis = 1; axis < of->axes; axis++)
        for (const column_vector *at = work->vectors; at < work->vectors + work->vector_count; at++)
            multiply_along(of, axis, results, terms, work->b + at->b, work->c + at->c, c_pitch);
}
