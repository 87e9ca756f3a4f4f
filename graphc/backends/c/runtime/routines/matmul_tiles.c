/* The one kernel behind products and convolutions: a tile of sums held in registers. */
#include "matmul.h"

/* Each row takes a general register, too. */
#define MAX_ROWS (GC_VECTOR_REGISTERS == 32 ? 8 : 6)
#define MAX_VECTORS 4
#define MAX_LANEWISE_ROWS 3
/* A tile needs registers for its sums, for one row of b and for one element of a. */
#define ROWS_THAT_FIT(vectors) ((GC_VECTOR_REGISTERS - 1 - (vectors)) / (vectors))
/* So many rows meet all the columns before the next rows do, while their part of a is in the cache. */
#define BAND_ROWS 24

/* Multiplies the tile that starts at this row and this vector of the block. */
typedef void (*tile_kernel)(const block *, const place *rows, int64_t first_vector);

/* How a tile finds its terms. */
enum { LISTED, LANEWISE, EVEN, KINDS };

INLINE void add_term(vector sums[][MAX_VECTORS], const real **a, const real **b, place term, const int height,
                     const int width, const bool lanewise) {
    vector factors[MAX_VECTORS];
    UNROLLED for (int v = 0; v < width; v++) factors[v] = load(b[v] + term.other);
    UNROLLED for (int r = 0; r < height; r++) {
        UNROLLED for (int v = 0; v < width; v++) {
            if (lanewise) sums[r][v] += load(a[r] + term.a + v * LANES) * factors[v];
            else sums[r][v] += a[r][term.a] * factors[v];
        }
    }
}

INLINE void multiply_tile(const block *work, const place *rows, int64_t first_vector, const int height,
                          const int width, const int kind) {
    const bool lanewise = kind == LANEWISE;
    const column_vector *vectors = work->vectors + first_vector;
    const real *a[MAX_ROWS], *b[MAX_VECTORS];
    vector sums[MAX_ROWS][MAX_VECTORS];
    UNROLLED for (int v = 0; v < width; v++) {
        b[v] = work->b + vectors[v].b;
        PIN(b[v]);
    }
    UNROLLED for (int r = 0; r < height; r++) {
        a[r] = work->a + rows[r].a + (lanewise ? first_vector * LANES : 0);
        PIN(a[r]);
        UNROLLED for (int v = 0; v < width; v++) {
            sums[r][v] = (vector){0};
            if (v * GC_VECTOR_BYTES % CACHE_LINE == 0)
                __builtin_prefetch(work->c + vectors[v].c + rows[r].other, 1);
        }
    }

    const place *term = work->terms, *end = term + work->term_count;
    if (kind == EVEN) {
        /* Loads are what limits a tile, and this spares those of the table. */
        int64_t in_a = 0, step = work->even_step, length = work->term_count * LANES;
#pragma GCC unroll 4
        for (int64_t in_b = 0; in_b < length; in_b += LANES, in_a += step) {
            PIN(in_a);
            add_term(sums, a, b, (place){in_a, in_b}, height, width, false);
        }
    } else if (kind == LISTED && height * width >= 8 && height <= 6) {
#pragma GCC unroll 2
        for (; term != end; term++) add_term(sums, a, b, *term, height, width, false);
    } else {
        for (; term != end; term++) add_term(sums, a, b, *term, height, width, lanewise);
    }

    /* A row is read whole before it is written, so overlapping vectors agree on what they share. */
    real *c[MAX_VECTORS];
    bool accumulate = work->accumulate;
    UNROLLED for (int v = 0; v < width; v++) c[v] = work->c + vectors[v].c;
    UNROLLED for (int r = 0; r < height; r++) {
        int64_t row = rows[r].other;
        if (accumulate) {
            UNROLLED for (int v = 0; v < width; v++) sums[r][v] += load(c[v] + row);
        }
        UNROLLED for (int v = 0; v < width; v++) store(c[v] + row, sums[r][v]);
    }
}

/* X(kind, height, width) for the tiles that pay for their compiling. Only the usual ones have an EVEN form. */
#define UP_TO_2(X, kind, width) X(kind, 1, width) X(kind, 2, width)
#define UP_TO_3(X, kind, width) UP_TO_2(X, kind, width) X(kind, 3, width)
#define UP_TO_4(X, kind, width) UP_TO_3(X, kind, width) X(kind, 4, width)
#define FROM_4(X, kind, width) X(kind, 4, width) X(kind, 5, width) X(kind, 6, width)
#define UP_TO_6(X, kind, width) UP_TO_3(X, kind, width) FROM_4(X, kind, width)
#if GC_VECTOR_REGISTERS == 32
#define WIDE_TILES(X) \
    X(LISTED, 7, 2) X(LISTED, 8, 2) X(LISTED, 7, 3) X(LISTED, 8, 3) \
    UP_TO_6(X, LISTED, 3) UP_TO_6(X, LISTED, 4) UP_TO_3(X, LANEWISE, 3) UP_TO_3(X, LANEWISE, 4) FROM_4(X, EVEN, 4)
#else
#define WIDE_TILES(X) \
    UP_TO_4(X, LISTED, 3) UP_TO_2(X, LISTED, 4) UP_TO_3(X, LANEWISE, 3) UP_TO_2(X, LANEWISE, 4) FROM_4(X, EVEN, 2)
#endif
#define EACH_TILE(X) \
    UP_TO_6(X, LISTED, 1) UP_TO_6(X, LISTED, 2) UP_TO_3(X, LANEWISE, 1) UP_TO_3(X, LANEWISE, 2) WIDE_TILES(X)

#define TILE(kind, height, width) tile_##kind##_##height##x##width
#define DEFINE_TILE(kind, height, width)                                                     \
    static void TILE(kind, height, width)(const block *work, const place *rows, int64_t v) { \
        multiply_tile(work, rows, v, height, width, kind);                                   \
    }
#define LIST_TILE(kind, height, width) [kind][width - 1][height - 1] = TILE(kind, height, width),

EACH_TILE(DEFINE_TILE)

static const tile_kernel kernels[KINDS][MAX_VECTORS][MAX_ROWS] = {EACH_TILE(LIST_TILE)};

/* Takes `usual` of what is left, but shares the last two parts evenly: a thin tile waits on its own sums. */
INLINE int64_t next_part(int64_t left, int64_t usual) {
    return left >= 2 * usual ? usual : left > usual ? (left + 1) / 2 : left;
}

static void multiply_band(const block *work, const place *rows, int64_t row_count) {
    static const int rows_that_fit[] = {ROWS_THAT_FIT(1), ROWS_THAT_FIT(2), ROWS_THAT_FIT(3),
                                        ROWS_THAT_FIT(4)};
    int64_t most_rows = work->lanewise ? MAX_LANEWISE_ROWS : MAX_ROWS;
    /* Few rows leave registers for more vectors. */
    int64_t usual_width = work->lanewise ? MAX_VECTORS : USUAL_VECTORS;
    while (usual_width < MAX_VECTORS && row_count <= rows_that_fit[usual_width]) usual_width++;
    for (int64_t v = 0, width; v < work->vector_count; v += width) {
        /* No last vector is left alone: it would be slow, and apart from the one that it may overlap. */
        int64_t left = work->vector_count - v;
        width = left == 3 ? 3 : next_part(left, usual_width);
        int64_t usual_height = smaller(most_rows, rows_that_fit[width - 1]);
        while (!kernels[work->lanewise][width - 1][usual_height - 1]) usual_height--;
        for (int64_t row = 0, height; row < row_count; row += height) {
            height = next_part(row_count - row, usual_height);
            bool is_even = work->even_step && kernels[EVEN][width - 1][height - 1];
            kernels[is_even ? EVEN : work->lanewise][width - 1][height - 1](work, rows + row, v);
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
