/* The one kernel behind products and convolutions: a tile of sums held in registers. */
#include "matmul.h"

#define MOST_ROWS 6
#define MOST_VECTORS 4
#define MOST_LANEWISE_ROWS 3
/* A tile needs registers for its sums, for one row of b and for one element of a. */
#define ROWS_THAT_FIT(vectors) ((GC_VECTOR_REGISTERS - 1 - (vectors)) / (vectors))
#define USUAL_VECTORS (GC_VECTOR_REGISTERS / 8)
/* So many rows meet all the columns before the next rows do, while their part of a is in the cache. */
#ifndef BAND_ROWS
#define BAND_ROWS 24
#endif

/* `rows` and `column` say where in the block the tile starts. */
typedef void (*tile_kernel)(const block *, const place *rows, int64_t column);

INLINE void multiply_tile(const block *work, const place *rows, int64_t column, const int height,
                          const int width, const bool lanewise) {
    const real *a[MOST_ROWS], *b[MOST_VECTORS];
    vector sums[MOST_ROWS][MOST_VECTORS];
    UNROLLED for (int v = 0; v < width; v++) b[v] = work->b + (column / LANES + v) * work->b_vector_stride;
    UNROLLED for (int r = 0; r < height; r++) {
        a[r] = work->a + rows[r].a + (lanewise ? column : 0);
        /* Hides how the pointers are related, or the compiler adds them up anew for each term. */
        __asm__("" : "+r"(a[r]));
        UNROLLED for (int v = 0; v < width; v++) sums[r][v] = (vector){0};
    }
    UNROLLED for (int v = 0; v < width; v++) __asm__("" : "+r"(b[v]));

    for (const place *term = work->terms, *end = term + work->term_count; term != end; term++) {
        vector factors[MOST_VECTORS];
        UNROLLED for (int v = 0; v < width; v++) factors[v] = load(b[v] + term->other);
        UNROLLED for (int r = 0; r < height; r++) {
            UNROLLED for (int v = 0; v < width; v++) {
                if (lanewise) sums[r][v] += load(a[r] + term->a + v * LANES) * factors[v];
                else sums[r][v] += a[r][term->a] * factors[v];
            }
        }
    }

    real *c = work->c + column;
    if (work->accumulate) {
        UNROLLED for (int r = 0; r < height; r++)
            UNROLLED for (int v = 0; v < width; v++) sums[r][v] += load(c + rows[r].other + v * LANES);
    }
    UNROLLED for (int r = 0; r < height; r++) {
        real *row = c + rows[r].other;
        UNROLLED for (int v = 0; v < width; v++) store(row + v * LANES, sums[r][v]);
    }
}

#define UP_TO_2(X, kind, width) X(kind, 1, width) X(kind, 2, width)
#define UP_TO_3(X, kind, width) UP_TO_2(X, kind, width) X(kind, 3, width)
#define UP_TO_4(X, kind, width) UP_TO_3(X, kind, width) X(kind, 4, width)
#define UP_TO_6(X, kind, width) UP_TO_4(X, kind, width) X(kind, 5, width) X(kind, 6, width)
#if GC_VECTOR_REGISTERS == 32
#define SHARED_TILES(X) UP_TO_6(X, 0, 1) UP_TO_6(X, 0, 2) UP_TO_6(X, 0, 3) UP_TO_6(X, 0, 4)
#define LANEWISE_TILES(X) UP_TO_3(X, 1, 1) UP_TO_3(X, 1, 2) UP_TO_3(X, 1, 3) UP_TO_3(X, 1, 4)
#else
#define SHARED_TILES(X) UP_TO_6(X, 0, 1) UP_TO_6(X, 0, 2) UP_TO_4(X, 0, 3) UP_TO_2(X, 0, 4)
#define LANEWISE_TILES(X) UP_TO_3(X, 1, 1) UP_TO_3(X, 1, 2) UP_TO_3(X, 1, 3) UP_TO_2(X, 1, 4)
#endif

#define DEFINE_TILE(lanewise, height, width)                                                            \
    static void tile_##lanewise##_##height##x##width(const block *work, const place *rows, int64_t at) { \
        multiply_tile(work, rows, at, height, width, lanewise);                                         \
    }
#define LIST_TILE(lanewise, height, width) [lanewise][width - 1][height - 1] = tile_##lanewise##_##height##x##width,

SHARED_TILES(DEFINE_TILE)
LANEWISE_TILES(DEFINE_TILE)
static const tile_kernel kernels[2][MOST_VECTORS][MOST_ROWS] = {SHARED_TILES(LIST_TILE) LANEWISE_TILES(LIST_TILE)};

/* A tile that overhangs the last column goes through a buffer. */
static void multiply_ragged_tile(tile_kernel kernel, const block *work, const place *rows, int64_t column,
                                 int64_t height) {
    real buffer[MOST_ROWS][MOST_VECTORS * LANES];
    place buffer_rows[MOST_ROWS];
    for (int64_t r = 0; r < height; r++) buffer_rows[r] = (place){rows[r].a, r * MOST_VECTORS * LANES - column};
    block buffered = *work;
    buffered.c = buffer[0];
    buffered.accumulate = false;
    kernel(&buffered, buffer_rows, column);
    int64_t count = work->columns - column;
    for (int64_t r = 0; r < height; r++) {
        real *c = work->c + rows[r].other + column;
        int64_t i = 0;
        for (; i + LANES <= count; i += LANES)
            store(c + i, work->accumulate ? load(c + i) + load(buffer[r] + i) : load(buffer[r] + i));
        for (; i < count; i++) c[i] = work->accumulate ? c[i] + buffer[r][i] : buffer[r][i];
    }
}

/* Takes `usual` of what is left, but shares the last two parts evenly: a thin tile waits on its own sums. */
INLINE int64_t next_part(int64_t left, int64_t usual) {
    return left >= 2 * usual ? usual : left > usual ? (left + 1) / 2 : left;
}

static void multiply_band(const block *work, const place *rows, int64_t row_count) {
    static const int rows_that_fit[] = {0, ROWS_THAT_FIT(1), ROWS_THAT_FIT(2), ROWS_THAT_FIT(3), ROWS_THAT_FIT(4)};
    int64_t usual_width = work->lanewise || row_count <= 2 ? MOST_VECTORS : row_count <= 4 ? larger(3, USUAL_VECTORS) : USUAL_VECTORS;
    int64_t most_rows = work->lanewise ? MOST_LANEWISE_ROWS : MOST_ROWS;
    for (int64_t column = 0, width; column < work->columns; column += width * LANES) {
        int64_t vectors_left = divide_up(work->columns - column, LANES);
        width = vectors_left == 3 ? 3 : next_part(vectors_left, usual_width);
        bool ragged = column + width * LANES > work->columns;
        int64_t usual_height = smaller(most_rows, rows_that_fit[width]);
        for (int64_t row = 0, height; row < row_count; row += height) {
            height = next_part(row_count - row, usual_height);
            tile_kernel kernel = kernels[work->lanewise][width - 1][height - 1];
            if (ragged) multiply_ragged_tile(kernel, work, rows + row, column, height);
            else kernel(work, rows + row, column);
        }
    }
}

void multiply_block(const block *work) {
    for (int64_t row = 0, count; row < work->row_count; row += count) {
        int64_t left = work->row_count - row;
        count = left < BAND_ROWS * 3 / 2 ? left : BAND_ROWS;
        multiply_band(work, work->rows + row, count);
    }
}
