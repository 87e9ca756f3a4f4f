/* What rests on elimination: general linear systems and determinants. */
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "lapack.h"

/* The scratch for an LU factorisation: the factors, the pivots, and the exponents of `equilibrate`. */
static int64_t lu_scratch(const int64_t *parameters) {
    return parameters[ROWS] * (parameters[ROWS] + 3) + parameters[COLUMNS];
}
static int *pivots_of(const problem *p) { return (int *)(p->scratch + p->m * p->m); }
static int *row_exponents(const problem *p) { return pivots_of(p) + p->m; }
static int *column_exponents(const problem *p) { return pivots_of(p) + 2 * p->m; }

/* A product of three numbers within this factor of 1 is a normal number. */
static const real MODERATE = GC_BITS == 32 ? 0x1p32 : 0x1p256;

static bool is_moderate(const real *a, int64_t n) {
    for (const real *row = a; row < a + n * n; row += n) {
        int64_t first = 0, is_large = 0;
        while (first < n && fabs(row[first]) < 1 / MODERATE) first++;
        for (int64_t j = first; j < n; j++) is_large |= row[j] > MODERATE || row[j] < -MODERATE;
        if (first == n || is_large) return false;
    }
    return true;
}

/* The exponent that scales to about 1 the largest of `count` elements, each times 2 ** `before` if given. */
static int scaling_exponent(const real *x, int64_t count, int64_t step, const int *before) {
    int top = INT_MIN;
    for (int64_t i = 0; i < count; i++) {
        if (x[i * step] == 0 || !isfinite(x[i * step])) continue;
        int exponent = ilogb(x[i * step]) + (before ? before[i] : 0);
        top = exponent > top ? exponent : top;
    }
    return top == INT_MIN ? 0 : -top;
}

/* If elimination might overflow or underflow on the matrix in the scratch, scales its rows and then its
 * columns by powers of 2. Returns whether it did. */
static bool equilibrate(const problem *p) {
    int64_t n = p->m;
    real *a = p->scratch;
    if (is_moderate(a, n)) return false;
    int *rows = row_exponents(p), *columns = column_exponents(p);
    for (int64_t i = 0; i < n; i++) rows[i] = scaling_exponent(a + i * n, n, 1, NULL);
    for (int64_t j = 0; j < n; j++) columns[j] = scaling_exponent(a + j, n, n, rows);
    for (int64_t i = 0; i < n * n; i++) a[i] = ldexp(a[i], rows[i / n] + columns[i % n]);
    return true;
}

static int solve(const problem *p) {
    int64_t m = p->m, n = p->n;
    if (!copy_finite(p->scratch, p->arrays[0], m * m)) return UNDEFINED;
    real *x = memcpy(p->arrays[2], p->arrays[1], m * n * sizeof(real));
    int *rows = row_exponents(p), *columns = column_exponents(p), *lifts = columns + m;
    bool is_scaled = equilibrate(p);
    if (is_scaled) {
        /* A right-hand side is lifted as far as scaling its rows would lower it below 1. */
        for (int64_t j = 0; j < n; j++) lifts[j] = fmax(scaling_exponent(x + j, m, n, rows), 0);
        for (int64_t i = 0; i < m * n; i++) x[i] = ldexp(x[i], rows[i / n] + lifts[i % n]);
    }
    int info = lapack.gesv_work(BY_ROWS, m, n, p->scratch, m, pivots_of(p), x, n);
    for (int64_t i = 0; is_scaled && i < m * n; i++) x[i] = ldexp(x[i], columns[i / n] - lifts[i % n]);
    return outcome(p, status_of(info));
}

/* arrays: a, b, x. The rows and columns are those of b. */
int GC_TYPED(gc_lapack_solve)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(solve, arrays, parameters, lu_scratch(parameters));
}

/* The sign of the pivoting times the pivots that are not 0 is `fraction * 2 ** exponent`. */
typedef struct {
    double fraction;
    int exponent;
    bool is_singular, is_scaled;
} determinant;

/* Leaves the LU factors of the first array in the scratch. A singular matrix is no failure. */
static int factorise(const problem *p, determinant *found) {
    int n = p->n, *pivots = pivots_of(p), gained;
    if (!copy_finite(p->scratch, p->arrays[0], p->n * n)) return UNDEFINED;
    *found = (determinant){.fraction = 1, .is_scaled = equilibrate(p)};
    if (n && lapack.getrf_work(BY_ROWS, n, n, p->scratch, n, pivots) < 0) return GC_NO_MEMORY;
    for (int64_t i = 0; i < n; i++) {
        real pivot = p->scratch[i * n + i];
        found->is_singular |= pivot == 0;
        if (pivots[i] != i + 1) found->fraction = -found->fraction;
        found->fraction = frexp(found->fraction * (pivot == 0 ? 1 : pivot), &gained);
        found->exponent += gained - (found->is_scaled ? row_exponents(p)[i] + column_exponents(p)[i] : 0);
    }
    return GC_OK;
}

static int determine(const problem *p) {
    determinant d;
    int status = factorise(p, &d);
    if (status != GC_OK) return status;
    double fraction = d.is_singular ? 0 : d.fraction;
    *p->arrays[1] = ldexp(fraction, d.exponent);
    *p->arrays[2] = (fraction > 0) - (fraction < 0);
    *p->arrays[3] = log(fabs(2 * fraction)) + (d.exponent - 1) * log(2);
    return GC_OK;
}

/* arrays: a, its determinant, the sign of that, the logarithm of its magnitude. */
int GC_TYPED(gc_lapack_determinant)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(determine, arrays, parameters, lu_scratch(parameters));
}

/* In place: the adjugate of a triangle, over the product of its pivots that are not 0. Each row is divided by
 * such a pivot first. Then that of [[U, u], [0, d]] is [[d adj(U), -adj(U) u], [0, det(U)]]. */
static void adjugate_of_triangle(real *u, const real *factors, int64_t n) {
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = i; j < n && factors[i * n + i] != 0; j++) u[i * n + j] /= factors[i * n + i];
    }
    real product = 1;
    for (int64_t j = 0; j < n; j++) {
        real pivot = u[j * n + j];
        for (int64_t i = 0; i < j; i++) {
            real sum = 0;
            for (int64_t k = i; k < j; k++) {
                sum -= u[i * n + k] * u[k * n + j];
                u[i * n + k] *= pivot;
            }
            u[i * n + j] = sum;
        }
        u[j * n + j] = product;
        product *= pivot;
    }
    for (int64_t j = 0; j < n; j++) {
        for (int64_t i = 0; i <= j && factors[j * n + j] != 0; i++) u[i * n + j] /= factors[j * n + j];
    }
}

/* If a = P L U, its adjugate is det(P) adj(U) inv(L) inv(P). */
static int adjugate(const problem *p) {
    determinant d;
    int64_t n = p->n, status = factorise(p, &d);
    if (status != GC_OK) return status;
    real *x = p->arrays[1];
    copy_triangle(x, p->scratch, n, false);
    if (d.is_singular) {
        adjugate_of_triangle(x, p->scratch, n);
    } else {
        lapack.trtri_work(BY_COLUMNS, 'L', 'N', n, x, n);
    }
    /* The adjugate may fit where the determinant does not. Its exponent then comes last. */
    bool is_plain = !d.is_scaled && abs(d.exponent) < ilogb(MODERATE);
    real scale = ldexp(d.fraction, is_plain ? d.exponent : 0);
    lapack.trsm(BY_ROWS, RIGHT, LOWER, PLAIN, UNIT_DIAGONAL, n, n, scale, p->scratch, n, x, n);
    for (real *row = x; row < x + n * n; row += n) {
        for (int64_t j = n - 1; j >= 0; j--) {
            real *other = row + pivots_of(p)[j] - 1, kept = row[j];
            row[j] = *other;
            *other = kept;
        }
    }
    for (int64_t i = 0; !is_plain && i < n * n; i++) {
        int undone = d.is_scaled ? column_exponents(p)[i / n] + row_exponents(p)[i % n] : 0;
        x[i] = ldexp(x[i], d.exponent + undone);
    }
    return GC_OK;
}

/* arrays: a, its adjugate. */
int GC_TYPED(gc_lapack_adjugate)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(adjugate, arrays, parameters, lu_scratch(parameters));
}

#if GC_BITS == 64

/* Elimination with complete pivoting. It does to `left` what it does to rows, and to `right` what to columns. */
static int diagonalize(const problem *p) {
    int64_t n = p->n, swaps = 0;
    real *a = p->scratch, *d = p->arrays[1], *left = p->arrays[2], *right = p->arrays[3];
    if (!copy_finite(a, p->arrays[0], n * n)) return UNDEFINED;
    fill_identity(left, n);
    fill_identity(right, n);
    for (int64_t k = 0; k < n; k++) {
        int64_t row = k, column = k;
        real largest = 0;
        for (int64_t i = k; i < n; i++) {
            for (int64_t j = k; j < n; j++) {
                if (fabs(a[i * n + j]) > largest) largest = fabs(a[i * n + j]), row = i, column = j;
            }
        }
        swaps += (row != k) + (column != k);
        swap_lines(a + k * n, a + row * n, n, 1);
        swap_lines(left + k * n, left + row * n, n, 1);
        swap_lines(a + k, a + column, n, n);
        swap_lines(right + k * n, right + column * n, n, 1);
        d[k] = a[k * n + k];
        for (int64_t i = k + 1; i < n && d[k] != 0; i++) {
            subtract_multiple(left + i * n, left + k * n, a[i * n + k] / d[k], n);
            subtract_multiple(right + i * n, right + k * n, a[k * n + i] / d[k], n);
            subtract_multiple(a + i * n + k + 1, a + k * n + k + 1, a[i * n + k] / d[k], n - k - 1);
        }
    }
    if (swaps % 2) {
        d[0] = -d[0];
        for (int64_t j = 0; j < n; j++) left[j] = -left[j];
    }
    return GC_OK;
}

/* arrays: a, the pivots, left, right. */
int gc_lapack_diagonalize_float64(void *const *arrays, const int64_t *parameters) {
    return for_matrices(diagonalize, arrays, parameters, parameters[ROWS] * parameters[ROWS]);
}

#endif

static int lu(const problem *p) {
    int64_t n = p->n;
    int *pivots = (int *)p->scratch;
    real *swaps = p->arrays[2], *order = p->arrays[3];
    if (!copy_finite(p->arrays[1], p->arrays[0], n * n)) return UNDEFINED;
    if (lapack.getrf_work(BY_ROWS, n, n, p->arrays[1], n, pivots) < 0) return GC_NO_MEMORY;
    for (int64_t i = 0; i < n; i++) order[i] = i, swaps[i] = pivots[i] - 1;
    for (int64_t i = 0; i < n; i++) swap_lines(order + i, order + pivots[i] - 1, 1, 1);
    return GC_OK;
}

/* arrays: a, its factors, the row that each step swaps in, the order of the rows after all steps. */
int GC_TYPED(gc_lapack_lu)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(lu, arrays, parameters, parameters[ROWS]);
}

/* While row i is the pivot's, its three elements are those from the diagonal on. */
static int tridiagonal(const problem *p) {
    int64_t m = p->m, n = p->n;
    real *a = memcpy(p->scratch, p->arrays[0], 3 * m * sizeof(real));
    real *x = memcpy(p->arrays[2], p->arrays[1], m * n * sizeof(real));
    a[3 * m - 1] = 0, a[0] = a[1], a[1] = a[2], a[2] = 0;
    if (!all_finite(a, 3 * m)) return UNDEFINED;
    for (int64_t i = 0; i + 1 < m; i++) {
        real *row = a + 3 * i, *next = row + 3;
        if (fabs(next[0]) > fabs(row[0])) swap_lines(row, next, 3, 1), swap_lines(x + i * n, x + (i + 1) * n, n, 1);
        if (row[0] == 0) return FAILED;
        real multiple = next[0] / row[0];
        next[0] = next[1] - multiple * row[1], next[1] = next[2] - multiple * row[2], next[2] = 0;
        subtract_multiple(x + (i + 1) * n, x + i * n, multiple, n);
    }
    if (a[3 * m - 3] == 0) return FAILED;
    for (int64_t i = m - 1; i >= 0; i--) {
        for (int k = 1; k < 3 && i + k < m; k++) subtract_multiple(x + i * n, x + (i + k) * n, a[3 * i + k], n);
        for (int64_t j = 0; j < n; j++) x[i * n + j] /= a[3 * i];
    }
    return GC_OK;
}

/* arrays: the three elements of each row, b, x. The rows and columns are those of b. */
int GC_TYPED(gc_lapack_tridiagonal)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(tridiagonal, arrays, parameters, 3 * parameters[ROWS]);
}
