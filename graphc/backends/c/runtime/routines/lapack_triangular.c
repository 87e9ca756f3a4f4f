/* Triangular systems and Cholesky factors. LAPACK spends much of these on packing. Here, several right-hand
 * sides lie side by side in vectors, and a tile of their unknowns stays in registers. */
#include <math.h>

#include "lapack.h"
#include "vectors.h"

enum { TILE_ROWS = GC_VECTOR_REGISTERS == 32 ? 8 : 4, TILE_VECTORS = 3, PIECE_COLUMNS = TILE_VECTORS * LANES };
/* A sum starts anew after so many terms, so that it does not dwarf them. */
#define TERMS_PER_RUN 256
/* Fewer products than this are not worth waking a thread. */
#define MIN_PARALLEL_WORK (1 << 20)

/* A lower triangle. An upper one is read backwards, or transposed. */
typedef struct {
    real *first;
    int64_t down, across;
} triangle;

/* Subtracts from `height` rows of `x`, from `row` on, the terms of the `known` first rows. If it `solves`, those
 * are all the rows before, and the tile's own unknowns are found too. Each row is `width` vectors. */
INLINE void eliminate_tile(triangle t, vector *x, int64_t row, int64_t known, bool solves, const int height,
                           const int width) {
    const real *a[TILE_ROWS];
    vector rest[TILE_ROWS][TILE_VECTORS], *tile = x + row * width;
    UNROLLED for (int r = 0; r < height; r++) {
        a[r] = t.first + (row + r) * t.down;
        PIN(a[r]);
    }
    int64_t k = 0;
    do {
        UNROLLED for (int r = 0; r < height; r++) {
            UNROLLED for (int v = 0; v < width; v++) rest[r][v] = (vector){0};
        }
        for (const vector *end = x + smaller(known, TERMS_PER_RUN) * width; x != end; k += t.across, x += width) {
            UNROLLED for (int r = 0; r < height; r++) {
                UNROLLED for (int v = 0; v < width; v++) rest[r][v] += a[r][k] * x[v];
            }
        }
        UNROLLED for (int r = 0; r < height; r++) {
            UNROLLED for (int v = 0; v < width; v++) rest[r][v] = tile[r * width + v] -= rest[r][v];
        }
    } while ((known -= TERMS_PER_RUN) > 0);
    if (!solves) return;
    UNROLLED for (int found = 0; found < height; found++, k += t.across) {
        UNROLLED for (int v = 0; v < width; v++) tile[found * width + v] = rest[found][v] /= a[found][k];
        UNROLLED for (int r = found + 1; r < height; r++) {
            UNROLLED for (int v = 0; v < width; v++) rest[r][v] -= a[r][k] * rest[found][v];
        }
    }
}

/* The vectors that hold a row of `count` columns. */
static int width_for(int64_t count) { return count > LANES ? TILE_VECTORS : 1; }

/* The same for the rows from `first` up to `last`. Unless it `solves`, only the rows before them are known. */
static void eliminate(triangle t, vector *x, int64_t first, int64_t last, bool solves, int width) {
    for (int64_t row = first, height; row < last; row += height) {
        int64_t known = solves ? row : first;
        /* The odd rows come first, where rows are short. */
        height = (last - row) % TILE_ROWS ? 1 : TILE_ROWS;
        if (height == 1 && width == 1) eliminate_tile(t, x, row, known, solves, 1, 1);
        else if (height == 1) eliminate_tile(t, x, row, known, solves, 1, TILE_VECTORS);
        else if (width == 1) eliminate_tile(t, x, row, known, solves, TILE_ROWS, 1);
        else eliminate_tile(t, x, row, known, solves, TILE_ROWS, TILE_VECTORS);
    }
}

static void copy_row(real *to, const real *from, int64_t count) {
    if (count < PIECE_COLUMNS) memcpy(to, from, count * sizeof(real));
    else UNROLLED for (int v = 0; v < TILE_VECTORS; v++) store(to + v * LANES, load(from + v * LANES));
}

typedef struct {
    triangle a;
    real *b, *x;
    /* The rows and columns of b and x, and the step from one of their rows to the next. */
    int64_t m, n, down;
    int status;
} triangular_system;

/* Solves for the columns from `first` up to `last`. */
static void solve_range(triangular_system *s, int64_t first, int64_t last) {
    vector *x = gc_allocate(s->m * TILE_VECTORS * sizeof(vector));
    if (!x) __atomic_store_n(&s->status, GC_NO_MEMORY, __ATOMIC_RELAXED);
    for (; x && first < last; first += PIECE_COLUMNS) {
        int64_t count = smaller(last - first, PIECE_COLUMNS), width = width_for(count);
        if (count < PIECE_COLUMNS) memset(x, 0, s->m * width * sizeof(vector));
        for (int64_t i = 0; i < s->m; i++) copy_row((real *)(x + i * width), s->b + i * s->down + first, count);
        eliminate(s->a, x, 0, s->m, true, width);
        for (int64_t i = 0; i < s->m; i++) copy_row(s->x + i * s->down + first, (real *)(x + i * width), count);
    }
    gc_release(x);
}

static void solve_piece(void *context, int64_t piece, int worker) {
    (void)worker;
    triangular_system *s = context;
    solve_range(s, piece * PIECE_COLUMNS, smaller(s->n, (piece + 1) * PIECE_COLUMNS));
}

static int solve_triangular(const problem *p) {
    int64_t m = p->m, n = p->n;
    real *a = p->arrays[0], *b = p->arrays[1], *x = p->arrays[2];
    bool is_lower = p->option & IS_LOWER, is_singular = false;
    for (int64_t i = 0; i < m; i++) {
        if (!(is_lower ? all_finite(a + i * m, i + 1) : all_finite(a + i * m + i, m - i))) return UNDEFINED;
        is_singular |= a[i * m + i] == 0;
    }
    if (is_singular) return outcome(p, FAILED);
    if (n == 1) {
        memcpy(x, b, m * sizeof(real));
        lapack.trsv(BY_ROWS, is_lower ? LOWER : UPPER, PLAIN, ANY_DIAGONAL, m, a, m, x, 1);
        return GC_OK;
    }
    triangular_system s = {{a, m, 1}, b, x, m, n, n, GC_OK};
    if (!is_lower) s = (triangular_system){{a + m * m - 1, -m, -1}, b + (m - 1) * n, x + (m - 1) * n, m, n, -n, GC_OK};
    if (m * m * n < MIN_PARALLEL_WORK) solve_range(&s, 0, n);
    else gc_parallel(divide_up(n, PIECE_COLUMNS), solve_piece, &s);
    return s.status;
}

/* arrays: a, of which one triangle counts, b, x. The rows and columns are those of b. */
int GC_TYPED(gc_lapack_solve_triangular)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(solve_triangular, arrays, parameters, 0);
}

/* Factorises a square of `count` columns in place. Its transposed triangle is in the rows of `x`. */
static bool factorise_square(vector *x, int64_t count, int width) {
    for (int64_t k = 0; k < count; k++) {
        vector *found = x + k * width;
        real *column = (real *)found;
        if (!(column[k] > 0)) return false;
        real pivot = sqrt(column[k]);
        for (int v = k / LANES; v < width; v++) found[v] /= pivot;
        column[k] = pivot;
        for (int64_t later = k + 1; later < count; later++) {
            for (int v = later / LANES; v < width; v++) x[later * width + v] -= column[later] * found[v];
        }
    }
    return true;
}

/* Copies between rows of `x` and the columns `first` up to `last` of `count` rows of a triangle from `top` on. */
INLINE void copy_columns(triangle t, int64_t top, int64_t count, int64_t first, int64_t last, vector *x,
                         const bool is_to_x) {
    for (int64_t k = first, width = width_for(count); k < last; k++) {
        real *column = t.first + top * t.down + k * t.across, *row = (real *)(x + k * width);
        for (int64_t j = larger(k - top, 0); j < count; j++) {
            if (is_to_x) row[j] = column[j * t.down];
            else column[j * t.down] = row[j];
        }
    }
}

/* Left of the diagonal, some rows of the factor solve a system with the triangle above them. */
static int cholesky(const problem *p) {
    int64_t n = p->n;
    bool is_lower = p->option & IS_LOWER;
    if (!copy_triangle(p->arrays[1], p->arrays[0], n, is_lower)) return UNDEFINED;
    /* Tiles read a factor best by rows, so an upper one has its transpose below it until the end. */
    real *factor = p->arrays[1];
    triangle t = {factor, n, 1}, wanted = is_lower ? t : (triangle){factor, 1, n};
    vector *x = (vector *)p->scratch;
    for (int64_t top = 0; top < n; top += PIECE_COLUMNS) {
        int64_t count = smaller(n - top, PIECE_COLUMNS), end = top + count, width = width_for(count);
        memset(x, 0, end * width * sizeof(vector));
        copy_columns(wanted, top, count, 0, end, x, true);
        eliminate(t, x, 0, top, true, width);
        copy_columns(t, top, count, 0, top, x, false);
        eliminate(t, x, top, end, false, width);
        if (!factorise_square(x + top * width, count, width)) return outcome(p, FAILED);
        copy_columns(t, top, count, top, end, x, false);
        if (!is_lower) copy_columns(wanted, top, count, 0, end, x, false);
    }
    for (int64_t row = 0; row < n && !is_lower; row++) memset(factor + row * n, 0, row * sizeof(real));
    return GC_OK;
}

/* arrays: a, its factor. */
int GC_TYPED(gc_lapack_cholesky)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(cholesky, arrays, parameters, parameters[ROWS] * PIECE_COLUMNS);
}
