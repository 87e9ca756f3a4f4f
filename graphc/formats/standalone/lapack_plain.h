/* Textbook versions of the LAPACK and BLAS functions, in the forms in which the routines call them.
 *
 * They have no blocks and no vectors, so they suit small matrices. Sums are taken in double precision. */
#include <float.h>
#include <math.h>

#define ROUNDING (GC_BITS == 32 ? FLT_EPSILON : DBL_EPSILON)
/* Jacobi's methods converge quadratically, in about ten sweeps. */
enum { MAX_SWEEPS = 60 };

typedef struct {
    real *first;
    int64_t down, across;
} matrix;

#define AT(a, i, j) (a).first[(i) * (a).down + (j) * (a).across]

static matrix view(int layout, const real *first, int step) {
    return layout == BY_ROWS ? (matrix){(real *)first, step, 1} : (matrix){(real *)first, 1, step};
}

static matrix flipped(matrix a) { return (matrix){a.first, a.across, a.down}; }

/* Row i of `a` times column j of `b`, over the positions from `start` up to `end`. */
static double dot(matrix a, int i, matrix b, int j, int start, int end) {
    double sum = 0;
    for (int k = start; k < end; k++) sum += (double)AT(a, i, k) * AT(b, k, j);
    return sum;
}

static void gemm(int layout, int a_form, int b_form, int m, int n, int k, real scale, const real *a, int a_step,
                 const real *b, int b_step, real zero, real *c, int c_step) {
    matrix left = view(layout, a, a_step), right = view(layout, b, b_step), product = view(layout, c, c_step);
    if (a_form == TRANSPOSED) left = flipped(left);
    if (b_form == TRANSPOSED) right = flipped(right);
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) AT(product, i, j) = scale * dot(left, i, right, j, 0, k);
}

/* Solves a triangle of the side m in place, for n right-hand sides times `scale`. */
static void substitute(matrix a, bool is_lower, bool is_unit, int m, matrix x, int n, real scale) {
    for (int step = 0; step < m; step++) {
        int i = is_lower ? step : m - 1 - step;
        for (int j = 0; j < n; j++) {
            double rest = scale * AT(x, i, j) - dot(a, i, x, j, is_lower ? 0 : i + 1, is_lower ? i : m);
            AT(x, i, j) = is_unit ? rest : rest / AT(a, i, i);
        }
    }
}

static void trsm(int layout, int side, int triangle, int plain, int diagonal, int m, int n, real scale,
                 const real *a, int a_step, real *b, int b_step) {
    matrix known = view(layout, a, a_step), x = view(layout, b, b_step);
    if (side == LEFT) substitute(known, triangle == LOWER, diagonal == UNIT_DIAGONAL, m, x, n, scale);
    else substitute(flipped(known), triangle == UPPER, diagonal == UNIT_DIAGONAL, n, flipped(x), m, scale);
}

static void trsv(int layout, int triangle, int plain, int diagonal, int n, const real *a, int a_step, real *x,
                 int x_step) {
    substitute(view(layout, a, a_step), triangle == LOWER, diagonal == UNIT_DIAGONAL, n, view(BY_ROWS, x, x_step), 1, 1);
}

static matrix as_lower(int layout, char triangle, real *a, int step) {
    return triangle == 'L' ? view(layout, a, step) : flipped(view(layout, a, step));
}

static int trtri(int layout, char triangle, char any_diagonal, int n, real *first, int step) {
    matrix a = as_lower(layout, triangle, first, step);
    for (int j = 0; j < n; j++) {
        AT(a, j, j) = 1 / AT(a, j, j);
        for (int i = j + 1; i < n; i++) AT(a, i, j) = -dot(a, i, a, j, j, i) / AT(a, i, i);
    }
    return 0;
}

static int getrf(int layout, int square, int n, real *first, int step, int *pivots) {
    matrix a = view(layout, first, step);
    int info = 0;
    for (int k = 0; k < n; k++) {
        int best = k;
        for (int i = k + 1; i < n; i++) best = fabs(AT(a, i, k)) > fabs(AT(a, best, k)) ? i : best;
        pivots[k] = best + 1;
        swap_lines(&AT(a, k, 0), &AT(a, best, 0), n, a.across);
        if (AT(a, k, k) == 0 && !info) info = k + 1;
        for (int i = k + 1; i < n && AT(a, k, k) != 0; i++) {
            real multiple = AT(a, i, k) /= AT(a, k, k);
            for (int j = k + 1; j < n; j++) AT(a, i, j) -= multiple * AT(a, k, j);
        }
    }
    return info;
}

static int gesv(int layout, int m, int n, real *a, int a_step, int *pivots, real *b, int b_step) {
    int info = getrf(layout, m, m, a, a_step, pivots);
    if (info) return info;
    matrix factors = view(layout, a, a_step), x = view(layout, b, b_step);
    for (int i = 0; i < m; i++) swap_lines(&AT(x, i, 0), &AT(x, pivots[i] - 1, 0), n, x.across);
    substitute(factors, true, true, m, x, n, 1);
    substitute(factors, false, false, m, x, n, 1);
    return 0;
}

/* The length of column j from row `start` on. */
static double length_of(matrix a, int j, int start, int end) {
    double length = 0;
    for (int i = start; i < end; i++) length = hypot(length, AT(a, i, j));
    return length;
}

/* Osborne's balancing: scales each column by a power of 2, and its row by the inverse, until they are alike. */
static int gebal(int layout, char scale_only, int n, real *first, int step, int *low, int *high, real *scales) {
    matrix a = view(layout, first, step);
    for (int i = 0; i < n; i++) scales[i] = 1;
    for (int sweep = 0, has_changed = 1; has_changed && sweep < MAX_SWEEPS; sweep++) {
        has_changed = 0;
        for (int i = 0; i < n; i++) {
            double column = length_of(a, i, 0, n), row = length_of(flipped(a), i, 0, n);
            if (!(column > 0 && row > 0)) continue;
            double factor = ldexp(1, (ilogb(row) - ilogb(column)) / 2);
            if (!(column * factor + row / factor < 0.95 * (column + row)) || !isnormal(scales[i] * factor)) continue;
            has_changed = 1, scales[i] *= factor;
            for (int j = 0; j < n; j++)
                if (j != i) AT(a, j, i) *= factor, AT(a, i, j) /= factor;
        }
    }
    return 0;
}

/* Applies the reflection that column k holds below its diagonal to the later columns, up to n. */
static void reflect(matrix a, int k, real weight, int m, int n) {
    for (int j = k + 1; j < n; j++) {
        double share = weight * (AT(a, k, j) + dot(flipped(a), k, a, j, k + 1, m));
        AT(a, k, j) -= share;
        for (int i = k + 1; i < m; i++) AT(a, i, j) -= share * AT(a, i, k);
    }
}

static void triangulate(matrix a, int m, int n, real *weights) {
    for (int k = 0; k < m && k < n; k++) {
        double head = AT(a, k, k), rest = length_of(a, k, k + 1, m), whole = -copysign(hypot(head, rest), head);
        weights[k] = rest == 0 ? 0 : (whole - head) / whole;
        if (rest == 0) continue;
        for (int i = k + 1; i < m; i++) AT(a, i, k) /= head - whole;
        AT(a, k, k) = whole;
        reflect(a, k, weights[k], m, n);
    }
}

/* Turns `count` reflections into the first n columns of their product. */
static void multiply_out(matrix a, int m, int n, int count, const real *weights) {
    for (int k = n - 1; k >= 0; k--) {
        if (k < count) reflect(a, k, weights[k], m, n);
        for (int i = 0; i < m; i++) AT(a, i, k) = k >= count || i < k ? i == k : (i == k) - weights[k] * (i == k ? 1 : AT(a, i, k));
    }
}

static int geqrf(int layout, int m, int n, real *a, int step, real *weights) {
    return triangulate(view(layout, a, step), m, n, weights), 0;
}

static int orgqr(int layout, int m, int n, int count, real *a, int step, const real *weights) {
    return multiply_out(view(layout, a, step), m, n, count, weights), 0;
}

/* The tangent of the rotation that makes the symmetric [[first, between], [between, second]] diagonal. */
static double tangent_for(double first, double between, double second) {
    double ratio = (second / 2 - first / 2) / between;
    return copysign(1, ratio) / (fabs(ratio) + hypot(1, ratio));
}

static void rotate_columns(matrix a, int m, int p, int q, double tangent) {
    double cosine = 1 / hypot(1, tangent), sine = tangent * cosine;
    for (int i = 0; i < m; i++) {
        double x = AT(a, i, p), y = AT(a, i, q);
        AT(a, i, p) = cosine * x - sine * y, AT(a, i, q) = sine * x + cosine * y;
    }
}

static void set_identity(matrix a, int n) {
    for (int i = 0; i < n * n; i++) AT(a, i / n, i % n) = i / n == i % n;
}

/* Sorts n values so that `sign` times them rises, and with them the columns of `a`, and of `b` if it has m rows. */
static void sort_columns(real *values, int n, int sign, matrix a, matrix b, int m) {
    for (int j = 0; j < n; j++) {
        int best = j;
        for (int k = j + 1; k < n; k++) best = sign * values[k] < sign * values[best] ? k : best;
        swap_lines(values + j, values + best, 1, 1);
        swap_lines(&AT(a, 0, j), &AT(a, 0, best), n, a.down);
        swap_lines(&AT(b, 0, j), &AT(b, 0, best), m, b.down);
    }
}

static int syevd(int layout, char with_vectors, char triangle, int n, real *first, int step, real *values) {
    matrix vectors = view(layout, first, step), given = as_lower(layout, triangle, first, step);
    matrix a = view(BY_ROWS, gc_allocate((size_t)n * n * sizeof(real)), n);
    if (!a.first) return -1;
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++) AT(a, i, j) = AT(a, j, i) = AT(given, i, j);
    set_identity(vectors, n);
    int has_turned = 1;
    for (int sweep = 0; has_turned && sweep < MAX_SWEEPS; sweep++) {
        has_turned = 0;
        for (int p = 0; p < n; p++) {
            for (int q = p + 1; q < n; q++) {
                if (fabs(AT(a, p, q)) <= ROUNDING / 2 * sqrt(fabs(AT(a, p, p))) * sqrt(fabs(AT(a, q, q)))) continue;
                double tangent = tangent_for(AT(a, p, p), AT(a, p, q), AT(a, q, q));
                rotate_columns(a, n, p, q, tangent), rotate_columns(flipped(a), n, p, q, tangent);
                rotate_columns(vectors, n, p, q, tangent);
                AT(a, p, q) = AT(a, q, p) = 0, has_turned = 1;
            }
        }
    }
    for (int i = 0; i < n; i++) values[i] = AT(a, i, i);
    sort_columns(values, n, 1, vectors, a, 0);
    gc_release(a.first);
    return has_turned;
}

/* One-sided Jacobi: rotates the columns of a tall `a`, whose largest element is about 1, until they are
 * orthogonal. `v` gets the product of the rotations. Returns 0 if that has succeeded. */
static int orthogonalise(matrix a, int m, int n, matrix v) {
    int has_turned = 1;
    set_identity(v, n);
    for (int sweep = 0; has_turned && sweep < MAX_SWEEPS; sweep++) {
        has_turned = 0;
        for (int p = 0; p < n; p++) {
            for (int q = p + 1; q < n; q++) {
                double first = dot(flipped(a), p, a, p, 0, m), second = dot(flipped(a), q, a, q, 0, m);
                double between = dot(flipped(a), p, a, q, 0, m), noise = ROUNDING * ROUNDING;
                if (fabs(between) <= 2 * ROUNDING * sqrt(m * first * second) || fmin(first, second) < noise * noise) continue;
                double tangent = tangent_for(first, between, second);
                rotate_columns(a, m, p, q, tangent), rotate_columns(v, n, p, q, tangent);
                has_turned = 1;
            }
        }
    }
    return has_turned;
}

/* For m >= n. `u` gets `width` columns, and with 0 of them `v` is not wanted either. */
static int decompose_tall(matrix a, int m, int n, real *s, matrix u, int width, matrix v) {
    real *weights = gc_allocate((size_t)n * (n + 1) * sizeof(real)), largest = 0;
    if (!weights) return -1;
    if (!width) v = view(BY_ROWS, weights + n, n);
    for (int i = 0; i < m * n; i++) largest = fmax(largest, fabs(AT(a, i / n, i % n)));
    int exponent = largest ? ilogb(largest) : 0;
    for (int i = 0; i < m * n; i++) AT(a, i / n, i % n) = ldexp(AT(a, i / n, i % n), -exponent);
    int info = orthogonalise(a, m, n, v);
    for (int j = 0; j < n; j++) s[j] = ldexp(length_of(a, j, 0, m), exponent);
    sort_columns(s, n, -1, v, a, m);
    if (width) {
        /* Reflections normalise the columns, and fill in those that are 0 or missing. */
        triangulate(a, m, n, weights);
        for (int i = 0; i < m * n; i++) AT(u, i / n, i % n) = AT(a, i / n, i % n);
        multiply_out(u, m, width, n, weights);
        for (int i = 0; i < n * n; i++) AT(v, i / n, i % n) *= AT(a, i % n, i % n) < 0 ? -1 : 1;
    }
    gc_release(weights);
    return info;
}

static int gesdd(int layout, char extent, int m, int n, real *first, int step, real *s, real *u_first, int u_step,
                 real *vh_first, int vh_step) {
    matrix a = view(layout, first, step), u = view(layout, u_first, u_step), v = flipped(view(layout, vh_first, vh_step));
    int width = extent == 'N' ? 0 : (extent == 'A') == (m > n) ? m : n;
    return m >= n ? decompose_tall(a, m, n, s, u, width, v) : decompose_tall(flipped(a), n, m, s, v, width, u);
}
