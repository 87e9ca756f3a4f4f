/* Triangular systems. BLAS spends most of a small one on packing, so several right-hand sides are solved here:
 * side by side in vectors, with a tile of unknowns in registers. */
#include "lapack.h"
#include "vectors.h"

enum { TILE_ROWS = GC_VECTOR_REGISTERS == 32 ? 8 : 4, TILE_VECTORS = 3, PIECE_COLUMNS = TILE_VECTORS * LANES };
/* Fewer products than this are not worth waking a thread. */
#define MIN_PARALLEL_WORK (1 << 20)

/* An upper triangle is a lower one that is read from its last element backwards: `step` is then -1. */
typedef struct {
    const real *a, *b;
    real *x;
    int64_t m, n, step;
    int status;
} triangular_system;

/* Finds `height` rows of `x` from `row` on, given those before. Each row is `width` vectors. */
INLINE void solve_tile(const triangular_system *s, vector *x, int64_t row, const int height, const int width) {
    const int64_t step = s->step;
    const real *a[TILE_ROWS];
    vector rest[TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int r = 0; r < height; r++) {
        a[r] = s->a + (row + r) * s->m * step;
        PIN(a[r]);
        UNROLLED for (int v = 0; v < width; v++) rest[r][v] = x[(row + r) * width + v];
    }
    int64_t k = 0;
    for (; k != row * step; k += step, x += width) {
        UNROLLED for (int r = 0; r < height; r++) {
            UNROLLED for (int v = 0; v < width; v++) rest[r][v] -= a[r][k] * x[v];
        }
    }
    UNROLLED for (int found = 0; found < height; found++, k += step, x += width) {
        UNROLLED for (int v = 0; v < width; v++) x[v] = rest[found][v] /= a[found][k];
        UNROLLED for (int r = found + 1; r < height; r++) {
            UNROLLED for (int v = 0; v < width; v++) rest[r][v] -= a[r][k] * rest[found][v];
        }
    }
}

/* Solves for `count` columns from `first` on, in `x`, which has room for `width` vectors of each row. */
INLINE void solve_columns(const triangular_system *s, vector *x, int64_t first, int64_t count, const int width) {
    const int64_t m = s->m, stride = s->n * s->step;
    const bool is_full = count == width * LANES;
    for (int64_t row = 0; row < m; row++) {
        const real *b = s->b + row * stride + first;
        UNROLLED for (int v = 0; v < width; v++) x[row * width + v] = is_full ? load(b + v * LANES) : (vector){0};
        if (!is_full) memcpy(x + row * width, b, count * sizeof(real));
    }
    /* The odd rows come first, where rows are short. */
    int64_t row = 0;
    for (; row < m % TILE_ROWS; row++) solve_tile(s, x, row, 1, width);
    for (; row < m; row += TILE_ROWS) solve_tile(s, x, row, TILE_ROWS, width);
    for (row = 0; row < m; row++) {
        real *to = s->x + row * stride + first;
        if (!is_full) memcpy(to, x + row * width, count * sizeof(real));
        else UNROLLED for (int v = 0; v < width; v++) store(to + v * LANES, x[row * width + v]);
    }
}

static void solve_range(triangular_system *s, int64_t first, int64_t last) {
    vector *x = gc_allocate(s->m * TILE_VECTORS * sizeof(vector));
    if (!x) return __atomic_store_n(&s->status, GC_NO_MEMORY, __ATOMIC_RELAXED);
    for (; last - first > LANES; first += PIECE_COLUMNS)
        solve_columns(s, x, first, smaller(last - first, PIECE_COLUMNS), TILE_VECTORS);
    if (first < last) solve_columns(s, x, first, last - first, 1);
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
    triangular_system s = {a, b, x, m, n, 1, GC_OK};
    if (!is_lower) s = (triangular_system){a + m * m - 1, b + (m - 1) * n, x + (m - 1) * n, m, n, -1, GC_OK};
    if (m * m * n < MIN_PARALLEL_WORK) solve_range(&s, 0, n);
    else gc_parallel(divide_up(n, PIECE_COLUMNS), solve_piece, &s);
    return s.status;
}

/* arrays: a, of which one triangle counts, b, x. The rows and columns are those of b. */
int GC_TYPED(gc_lapack_solve_triangular)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(solve_triangular, arrays, parameters, 0);
}
