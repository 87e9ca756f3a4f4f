/* Tiles for the windows that slide along a line of the image, one element at a time.
 *
 * Loads limit a plain tile, above all a narrow one. Here each element of a is loaded once for up to three
 * windows. The sums have the same order as in a plain tile, so equal windows give equal results. */
#include "conv.h"

/* A tile needs registers for its sums, for three rows of b and for elements of a. */
#if GC_VECTOR_REGISTERS == 32
#define TALL 12
#define MAX_WIDTH 2
#define EACH_TILE(X) X(SHORT, 1) X(TALL, 1) X(SHORT, 2) X(TALL, 2)
#else
#define TALL 10
#define MAX_WIDTH 1
#define EACH_TILE(X) X(SHORT, 1) X(TALL, 1)
#endif
#define SHORT MIN_SLIDING_LINE

/* Adds the products of `count` adjacent taps. */
INLINE void add_taps(vector sums[][MAX_WIDTH], const real *a, const real *const *b, int64_t in_b,
                     int64_t b_step, const int height, const int width, const int count) {
    vector factors[3][MAX_WIDTH];
    UNROLLED for (int tap = 0; tap < count; tap++)
        UNROLLED for (int v = 0; v < width; v++) factors[tap][v] = load(b[v] + in_b + tap * b_step);
    UNROLLED for (int i = 0; i < height + count - 1; i++) {
        UNROLLED for (int tap = 0; tap < count; tap++) {
            if (i < tap || i - tap >= height) continue;
            UNROLLED for (int v = 0; v < width; v++) sums[i - tap][v] += a[i] * factors[tap][v];
        }
    }
}

INLINE void slide_tile(const block *work, const progression *taps, place row, int64_t c_step,
                       const column_vector *vectors, const int height, const int width) {
    const real *a = work->a + row.a + taps->first.a, *b[MAX_WIDTH];
    vector sums[TALL][MAX_WIDTH];
    UNROLLED for (int v = 0; v < width; v++) {
        b[v] = work->b + vectors[v].b + taps->first.other;
        UNROLLED for (int r = 0; r < height; r++) sums[r][v] = (vector){0};
    }

    /* Taps go in threes, and the last two or four in pairs. */
    int64_t pairs = (3 - taps->count % 3) % 3, threes = (taps->count - 2 * pairs) / 3;
    int64_t b_step = taps->step.other;
    for (const place *term = work->terms, *end = term + work->term_count; term != end; term++) {
        const real *from = a + term->a;
        int64_t in_b = term->other;
        for (int64_t left = threes; left != 0; left--, from += 3, in_b += 3 * b_step) {
            PIN(from);
            PIN(in_b);
            add_taps(sums, from, b, in_b, b_step, height, width, 3);
        }
        for (int64_t left = pairs; left != 0; left--, from += 2, in_b += 2 * b_step) {
            PIN(from);
            PIN(in_b);
            add_taps(sums, from, b, in_b, b_step, height, width, 2);
        }
    }

    bool accumulate = work->accumulate;
    UNROLLED for (int v = 0; v < width; v++) {
        real *c = work->c + vectors[v].c + row.other;
        UNROLLED for (int r = 0; r < height; r++, c += c_step)
            store(c, accumulate ? sums[r][v] + load(c) : sums[r][v]);
    }
}

typedef void (*sliding_kernel)(const block *, const progression *taps, place row, int64_t c_step,
                               const column_vector *);

#define DEFINE_TILE(height, width)                                                                    \
    static void slide_##height##x##width(const block *work, const progression *taps, place row,       \
                                         int64_t c_step, const column_vector *vectors) {              \
        slide_tile(work, taps, row, c_step, vectors, height, width);                                  \
    }
#define LIST_TILE(height, width) [width][height] = slide_##height##x##width,

EACH_TILE(DEFINE_TILE)

static const sliding_kernel kernels[MAX_WIDTH + 1][TALL + 1] = {EACH_TILE(LIST_TILE)};

/* The number of short tiles with which tall ones leave the least of a line over. */
static int64_t short_tiles(int64_t length) {
    int64_t best = 0;
    for (int64_t count = 1; count < TALL && count * SHORT <= length; count++)
        if ((length - count * SHORT) % TALL < (length - best * SHORT) % TALL) best = count;
    return best;
}

int64_t multiply_sliding(const block *work, const progression *line, const progression *taps) {
    int64_t in_short = short_tiles(line->count) * SHORT;
    int64_t covered = line->count - (line->count - in_short) % TALL, c_step = line->step.other;
    for (int64_t v = 0; v < work->vector_count; v += MAX_WIDTH) {
        int64_t width = smaller(MAX_WIDTH, work->vector_count - v);
        for (const place *row = work->rows; row < work->rows + work->row_count; row++) {
            for (int64_t i = 0, height; i < covered; i += height) {
                place first = {row->a + line->first.a + i, row->other + line->first.other + i * c_step};
                height = i < in_short ? SHORT : TALL;
                kernels[width][height](work, taps, first, c_step, work->vectors + v);
            }
        }
    }
    return covered;
}
