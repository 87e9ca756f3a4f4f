/* Winograd's method, for two axes with 2 to 5 taps, no stride and no dilation.
 *
 * In each tile, the sum of conv(x, w) * y is a sum over 36 points of x * w * y, once all three are
 * transformed. So at each point, any one of them is a matrix product of the other two: c = a @ b. */
#include <stdatomic.h>

#include "conv.h"

#define ALL_POINTS (POINTS * POINTS)
/* The sides of a block. Its rows, where they are tiles, are fewer: that makes more pieces. */
#define MAX_SIDE 64
#define MAX_ROW_TILES 48
/* An operand that several pieces read is transformed once for all, if it takes no more than this. */
#define SHARED_BYTES (12 << 20)
#define MAX_SLICES 16
/* Transforming a vector of tiles takes about as long as this many multiplications of vectors. */
#define TRANSFORM_COST 300
/* Less work than this gains nothing that would be worth another rounding. */
#define MIN_MULTIPLICATIONS (1 << 22)

/* The rows, terms or columns of the products: (images, rows of tiles, columns of tiles) or (channels, 1, 1). */
typedef struct {
    int64_t extents[3];
    grid blocks;
} side;

/* The tiles of an array run along one side, and its channels along another. */
typedef struct {
    tiling array;
    const side *tiles, *channels;
    int64_t point_stride, vector_stride;
    /* All its blocks, transformed, if it has them. */
    real *shared;
} factor;

typedef struct {
    int64_t groups, slices;
    side rows, terms, columns;
    factor a, b, c;
    atomic_bool *has_failed;
} plan;

static side channel_side(int64_t count) {
    int64_t size = even_part(count, MAX_SIDE, LANES);
    return (side){{count, 1, 1}, {{size, 1, 1}, size, divide_up(count, size)}};
}

static side tile_side(int64_t images, const tiling *y, int64_t most) {
    side tiles = {{images, divide_up(y->extent[0], y->step[0]), divide_up(y->extent[1], y->step[1])}};
    tiles.blocks = cover(tiles.extents, 3, most, 1);
    return tiles;
}

static factor factor_of(tiling array, const side *tiles, const side *channels) {
    int64_t vector_stride = spread_stride(tiles->blocks.volume * LANES);
    int64_t point_stride = spread_stride(divide_up(channels->blocks.volume, LANES) * vector_stride);
    return (factor){array, tiles, channels, point_stride, vector_stride};
}

static int64_t block_size(const factor *f) { return ALL_POINTS * f->point_stride; }
static int64_t block_count(const plan *p, const factor *f) {
    return p->groups * f->tiles->blocks.count * f->channels->blocks.count;
}

/* Blocks are numbered by group, then by channels, then by tiles. */
static int64_t block_number(const factor *f, int64_t group, int64_t tiles, int64_t channels) {
    return (group * f->channels->blocks.count + channels) * f->tiles->blocks.count + tiles;
}

static patch patch_of(const factor *f, int64_t number) {
    const side *tiles = f->tiles, *channels = f->channels;
    int64_t rest = number / tiles->blocks.count;
    box range = box_at(&channels->blocks, channels->extents, 3, rest % channels->blocks.count);
    return (patch){box_at(&tiles->blocks, tiles->extents, 3, number % tiles->blocks.count),
                   rest / channels->blocks.count, range.start[0], range.size[0]};
}

static int64_t length_of(const side *of, int64_t index) {
    return volume(box_at(&of->blocks, of->extents, 3, index).size, 0, 3);
}

static int64_t transit_size(const factor *f) { return transform_scratch(&f->array, f->tiles->blocks.size); }

/* Transforms a block to `to`. */
static real *make_block(const factor *f, int64_t number, real *to, real *transit) {
    patch part = patch_of(f, number);
    transform_patch(&f->array, &part, (spectra){to, f->point_stride, f->vector_stride}, transit);
    return to;
}

static real *get_block(const factor *f, int64_t number, real *room, real *transit) {
    return f->shared ? f->shared + number * block_size(f) : make_block(f, number, room, transit);
}

static void make_shared_block(const void *context, int64_t number, int64_t slice, real *all, void *scratch) {
    (void)slice;
    make_block(context, number, all + number * block_size(context), scratch);
}

/* Where row or term i of a lies. */
static int64_t place_in(const factor *a, const side *of, int64_t i) {
    return a->tiles == of ? i * LANES : i / LANES * a->vector_stride + i % LANES;
}

static int64_t own_size(const factor *f) { return f->shared ? 0 : block_size(f); }

static void multiply_piece(const void *context, int64_t piece, int64_t slice, real *result, void *scratch) {
    const plan *p = context;
    if (*p->has_failed) return;
    real *c = scratch, *own_a = c + block_size(&p->c), *own_b = own_a + own_size(&p->a);
    real *transit = own_b + own_size(&p->b);
    int64_t row = piece % p->rows.blocks.count;
    int64_t column = piece / p->rows.blocks.count % p->columns.blocks.count;
    patch part = patch_of(&p->c, piece);
    place rows[MAX_SIDE], terms[MAX_SIDE];
    column_vector vectors[MAX_SIDE / LANES];
    block work = {.rows = rows, .terms = terms, .vectors = vectors};
    work.row_count = length_of(&p->rows, row);
    work.vector_count = divide_up(part.channels, LANES);
    for (int64_t i = 0; i < work.row_count; i++) rows[i] = (place){place_in(&p->a, &p->rows, i), i * LANES};
    for (int64_t i = 0; i < p->terms.blocks.volume; i++)
        terms[i] = (place){place_in(&p->a, &p->terms, i), i * LANES};
    for (int64_t v = 0; v < work.vector_count; v++)
        vectors[v] = (column_vector){v * p->b.vector_stride, v * p->c.vector_stride};

    int64_t count = p->terms.blocks.count, first = count * slice / p->slices;
    for (int64_t term = first; term < count * (slice + 1) / p->slices; term++) {
        int64_t of_a = p->a.tiles == &p->rows ? block_number(&p->a, part.group, row, term)
                                              : block_number(&p->a, part.group, term, row);
        const real *a = get_block(&p->a, of_a, own_a, transit);
        const real *b = get_block(&p->b, block_number(&p->b, part.group, term, column), own_b, transit);
        work.term_count = length_of(&p->terms, term);
        work.accumulate = term > first;
        for (int64_t point = 0; point < ALL_POINTS; point++) {
            work.a = a + point * p->a.point_stride;
            work.b = b + point * p->b.point_stride;
            work.c = c + point * p->c.point_stride;
            multiply_block(&work);
        }
    }
    tiling target = p->c.array;
    target.data = result;
    if (!restore_patch(&target, &part, (spectra){c, p->c.point_stride, p->c.vector_stride}, transit))
        *p->has_failed = true;
}

/* `others` is the side that the operand lacks: it is read once for each block of that. */
static bool is_shared(const plan *p, const factor *f, const side *others) {
    return others->blocks.count > 1 && block_count(p, f) * block_size(f) * sizeof(real) <= SHARED_BYTES;
}

static double transform_count(const plan *p, const factor *f, int64_t repeats) {
    double vectors = divide_up(f->channels->extents[0], LANES);
    return vectors * p->groups * volume(f->tiles->extents, 0, 3) * repeats;
}

/* In multiplications of vectors. */
static double cost_of(const plan *p) {
    double transforms = transform_count(p, &p->c, p->slices);
    transforms += transform_count(p, &p->a, is_shared(p, &p->a, &p->columns) ? 1 : p->columns.blocks.count);
    transforms += transform_count(p, &p->b, is_shared(p, &p->b, &p->rows) ? 1 : p->rows.blocks.count);
    return transform_count(p, &p->c, volume(p->terms.extents, 0, 3)) * ALL_POINTS + transforms * TRANSFORM_COST;
}

static bool share(const plan *p, factor *f, const side *others) {
    if (!is_shared(p, f, others)) return true;
    f->shared = gc_allocate(block_count(p, f) * block_size(f) * sizeof(real));
    job blocks = {make_shared_block, f, block_count(p, f), 1, f->shared, 0, transit_size(f) * sizeof(real)};
    return f->shared && run_job(&blocks) == GC_OK;
}

static bool run_plan(plan *p, int64_t result_size) {
    atomic_bool has_failed = false;
    p->has_failed = &has_failed;
    bool is_done = share(p, &p->a, &p->columns) && share(p, &p->b, &p->rows);
    int64_t scratch = block_size(&p->c) + own_size(&p->a) + own_size(&p->b) +
                      larger(transit_size(&p->a), larger(transit_size(&p->b), transit_size(&p->c)));
    job pieces = {multiply_piece, p, block_count(p, &p->c), p->slices, p->c.array.data, result_size,
                  scratch * sizeof(real)};
    is_done = is_done && run_job(&pieces) == GC_OK && !has_failed;
    gc_release(p->a.shared);
    gc_release(p->b.shared);
    return is_done;
}

/* The pairs of a result and a tap that meet inside the image: the direct method multiplies no others. */
static double pairs_along(window w) {
    double count = 0;
    for (int64_t tap = 0; tap < w.k; tap++)
        count += larger(smaller(w.m, w.n + w.low - tap) - larger(w.low - tap, 0), 0);
    return count;
}

static bool suits(window w) { return w.k >= 2 && w.k < POINTS && w.stride == 1 && w.dilation == 1; }

/* The lanes of w are its output channels, and its "images" the input channels. */
static void describe(const geometry *g, tiling *x, tiling *w, tiling *y) {
    *x = (tiling){x->data, g->x_group, g->groups * g->x_group, g->x_plane};
    *y = (tiling){y->data, g->y_group, g->groups * g->y_group, g->y_plane};
    *w = (tiling){w->data, g->outputs * g->filter, g->w_plane, g->filter};
    for (int axis = 0; axis < 2; axis++) {
        window along = g->windows[1 + axis];
        x->extent[axis] = along.n, x->low[axis] = along.low, x->size[axis] = POINTS;
        y->extent[axis] = along.m, y->size[axis] = x->step[axis] = y->step[axis] = POINTS + 1 - along.k;
        w->extent[axis] = w->size[axis] = w->step[axis] = along.k;
    }
}

/* The input gradient is also a convolution, of y with flipped filters. Its tiles of x do not overlap. */
static void reverse(tiling *x, tiling *w, tiling *y) {
    w->is_flipped = true;
    for (int axis = 0; axis < 2; axis++) {
        y->low[axis] = w->size[axis] - 1 - x->low[axis], x->low[axis] = 0;
        x->size[axis] = y->size[axis], y->size[axis] = POINTS;
    }
}

/* Whether one block holds all the tiles of an image, and they reach each element of x. */
static bool can_overlap(const side *tiles, const tiling *x) {
    for (int axis = 0; axis < 2; axis++) {
        int64_t count = tiles->extents[1 + axis], end = (count - 1) * x->step[axis] + POINTS - x->low[axis];
        if (tiles->blocks.size[1 + axis] < count || x->low[axis] < 0 || end < x->extent[axis]) return false;
    }
    return true;
}

bool winograd(const geometry *g, unknown result, void *const *arrays) {
    if (g->rank != 2 || !suits(g->windows[1]) || !suits(g->windows[2])) return false;
    double pairs = (double)g->groups * g->batch * pairs_along(g->windows[1]) * pairs_along(g->windows[2]);
    if (pairs * g->inputs * g->outputs < MIN_MULTIPLICATIONS) return false;
    tiling x = {arrays[result == RESULT_X ? 2 : 0]}, w = {arrays[result == RESULT_W ? 2 : 1]};
    tiling y = {arrays[result == RESULT_Y ? 2 : result == RESULT_W]};
    describe(g, &x, &w, &y);

    plan p = {.groups = g->groups, .slices = 1};
    int64_t columns = result == RESULT_X ? g->inputs : g->outputs, others = g->inputs + g->outputs - columns;
    p.columns = channel_side(columns);
    if (result == RESULT_W) {
        p.rows = channel_side(others);
        p.terms = tile_side(g->batch, &y, MAX_SIDE);
        p.a = factor_of(x, &p.terms, &p.rows);
    } else {
        p.rows = tile_side(g->batch, &y, MAX_ROW_TILES);
        p.terms = channel_side(others);
        if (result == RESULT_X && !can_overlap(&p.rows, &x)) {
            reverse(&x, &w, &y);
            p.rows = tile_side(g->batch, &x, MAX_ROW_TILES);
        }
        if (result == RESULT_X) w.image_stride = g->filter, w.channel_stride = g->w_plane;
        p.a = factor_of(result == RESULT_X ? y : x, &p.rows, &p.terms);
    }
    p.b = factor_of(result == RESULT_W ? y : w, &p.terms, &p.columns);
    p.c = factor_of(result == RESULT_X ? x : result == RESULT_W ? w : y, &p.rows, &p.columns);
    if (result == RESULT_W)
        p.slices = larger(1, smaller(MAX_SLICES / block_count(&p, &p.c), p.terms.blocks.count / 2));
    double direct = pairs * others * divide_up(columns, LANES);
    return cost_of(&p) < direct && run_plan(&p, g->groups * g->outputs * g->filter);
}
