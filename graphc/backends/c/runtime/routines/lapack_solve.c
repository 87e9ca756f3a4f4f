/* What rests on elimination: Cholesky factors, linear systems, determinants and the matrix exponential. */
#include <math.h>

#include "lapack.h"

enum { CHOLESKY_LOWER = 1, CHOLESKY_NAN_ON_FAILURE = 2 };

static int cholesky(const problem *p) {
    bool is_lower = p->option & CHOLESKY_LOWER;
    if (!copy_triangle(p->arrays[1], p->arrays[0], p->n, is_lower)) return UNDEFINED;
    /* Read by columns, a triangle is the other one, and nothing needs transposing. */
    int info = lapack.potrf_work(BY_COLUMNS, is_lower ? 'U' : 'L', p->n, p->arrays[1], p->n);
    return info && p->option & CHOLESKY_NAN_ON_FAILURE ? UNDEFINED : status_of(info);
}

/* arrays: a, its factor. */
int GC_TYPED(gc_lapack_cholesky)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(cholesky, arrays, parameters, 0);
}

/* The scratch for an LU factorisation: the factors, then the pivots. */
static int64_t lu_scratch(const int64_t *parameters) { return parameters[ROWS] * (parameters[ROWS] + 1); }
static int *pivots_of(const problem *p) { return (int *)(p->scratch + p->m * p->m); }

static int solve(const problem *p) {
    int64_t m = p->m, n = p->n;
    if (!copy_finite(p->scratch, p->arrays[0], m * m)) return UNDEFINED;
    memcpy(p->arrays[2], p->arrays[1], m * n * sizeof(real));
    return status_of(lapack.gesv_work(BY_ROWS, m, n, p->scratch, m, pivots_of(p), p->arrays[2], n));
}

/* arrays: a, b, x. The rows and columns are those of b. */
int GC_TYPED(gc_lapack_solve)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(solve, arrays, parameters, lu_scratch(parameters));
}

static int solve_triangular(const problem *p) {
    int64_t m = p->m, n = p->n, triangle = p->option ? LOWER : UPPER;
    real *a = p->arrays[0], *x = p->arrays[2];
    bool is_singular = false;
    for (int64_t i = 0; i < m; i++) {
        if (!(p->option ? all_finite(a + i * m, i + 1) : all_finite(a + i * m + i, m - i))) return UNDEFINED;
        is_singular |= a[i * m + i] == 0;
    }
    if (is_singular) return FAILED;
    memcpy(x, p->arrays[1], m * n * sizeof(real));
    if (n == 1) {
        lapack.trsv(BY_ROWS, triangle, PLAIN, ANY_DIAGONAL, m, a, m, x, 1);
    } else {
        lapack.trsm(BY_ROWS, LEFT, triangle, PLAIN, ANY_DIAGONAL, m, n, 1, a, m, x, n);
    }
    return GC_OK;
}

/* The same, for a triangle of a. option: is lower. */
int GC_TYPED(gc_lapack_solve_triangular)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(solve_triangular, arrays, parameters, 0);
}

/* A determinant is the sign of the pivoting, times `fraction * 2 ** exponent`, which cannot overflow. */
typedef struct {
    double sign, fraction;
    int exponent;
} determinant;

/* Leaves the LU factors of the first array in the scratch. A singular matrix is no failure. */
static int factorise(const problem *p, determinant *found) {
    int n = p->n, *pivots = pivots_of(p), gained;
    if (!copy_finite(p->scratch, p->arrays[0], p->n * n)) return UNDEFINED;
    if (n && lapack.getrf_work(BY_ROWS, n, n, p->scratch, n, pivots) < 0) return GC_NO_MEMORY;
    *found = (determinant){1, 1, 0};
    for (int64_t i = 0; i < n; i++) {
        if (pivots[i] != i + 1) found->sign = -found->sign;
        found->fraction = frexp(found->fraction * p->scratch[i * n + i], &gained);
        found->exponent += gained;
    }
    return GC_OK;
}

static int determine(const problem *p) {
    determinant d;
    int status = factorise(p, &d);
    if (status != GC_OK) return status;
    double fraction = d.sign * d.fraction + 0.0;
    *p->arrays[1] = ldexp(fraction, d.exponent);
    *p->arrays[2] = (fraction > 0) - (fraction < 0);
    *p->arrays[3] = log(fabs(2 * fraction)) + (d.exponent - 1) * log(2);
    return GC_OK;
}

/* arrays: a, its determinant, the sign of that, the logarithm of its magnitude. */
int GC_TYPED(gc_lapack_determinant)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(determine, arrays, parameters, lu_scratch(parameters));
}

/* In place and without dividing: that of [[U, u], [0, d]] is [[d adj(U), -adj(U) u], [0, det(U)]]. */
static void adjugate_of_triangle(real *u, int64_t n) {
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
}

/* If a = P L U, its adjugate is det(P) adj(U) inv(L) inv(P). */
static int adjugate(const problem *p) {
    determinant d;
    int64_t n = p->n, status = factorise(p, &d);
    if (status != GC_OK) return status;
    real *x = p->arrays[1], scale = d.sign;
    copy_triangle(x, p->scratch, n, false);
    if (d.fraction == 0) {
        adjugate_of_triangle(x, n);
    } else {
        lapack.trtri_work(BY_COLUMNS, 'L', 'N', n, x, n);
        scale *= ldexp(d.fraction, d.exponent);
    }
    lapack.trsm(BY_ROWS, RIGHT, LOWER, PLAIN, UNIT_DIAGONAL, n, n, scale, p->scratch, n, x, n);
    for (real *row = x; row < x + n * n; row += n) {
        for (int64_t j = n - 1; j >= 0; j--) {
            real *other = row + pivots_of(p)[j] - 1, kept = row[j];
            row[j] = *other;
            *other = kept;
        }
    }
    return GC_OK;
}

/* arrays: a, its adjugate. */
int GC_TYPED(gc_lapack_adjugate)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(adjugate, arrays, parameters, lu_scratch(parameters));
}

#if GC_BITS == 64

/* The Pade approximant of this degree is exact to rounding up to this norm (Higham, 2005). */
enum { DEGREE = 13 };
static const double REACH = 5.37;

static void multiply(int n, const real *a, const real *b, real kept, real *c) {
    lapack.gemm(BY_ROWS, PLAIN, PLAIN, n, n, n, 1, a, n, b, n, kept, c, n);
}

/* The sum of c[2k] a^2k up to a^12, given a^2, a^4 and a^6 one after the other. */
static void even_polynomial(int64_t n, const real *c, const real *powers, real *spare, real *sum) {
    const real *second = powers, *fourth = second + n * n, *sixth = fourth + n * n;
    for (int64_t i = 0; i < n * n; i++) {
        sum[i] = c[2] * second[i] + c[4] * fourth[i] + c[6] * sixth[i];
        spare[i] = c[8] * second[i] + c[10] * fourth[i] + c[12] * sixth[i];
    }
    for (int64_t i = 0; i < n; i++) sum[i * n + i] += c[0];
    multiply(n, sixth, spare, 1, sum);
}

/* Halves the matrix until the approximant reaches it, and squares the result as often. */
static int exponentiate(const problem *p) {
    int64_t n = p->n, area = n * n;
    real *x = p->arrays[1], *even = p->scratch, *a = even + area + n, *spare = a + area;
    real *powers = spare + area, norm = 0, c[DEGREE + 1] = {1};
    for (int64_t i = 0; i < n; i++) {
        real sum = 0;
        for (int64_t j = 0; j < n; j++) sum += fabs(p->arrays[0][i * n + j]);
        if (!isfinite(sum)) return UNDEFINED;
        norm = sum > norm ? sum : norm;
    }
    int halvings = norm > REACH ? ceil(log2(norm / REACH)) : 0;
    real scale = ldexp(1, -halvings);
    for (int64_t i = 0; i < area; i++) a[i] = p->arrays[0][i] * scale;
    for (int k = 1; k <= DEGREE; k++) c[k] = c[k - 1] * (DEGREE - k + 1) / (k * (2 * DEGREE - k + 1));

    multiply(n, a, a, 0, powers);
    multiply(n, powers, powers, 0, powers + area);
    multiply(n, powers, powers + area, 0, powers + 2 * area);
    even_polynomial(n, c, powers, spare, even);
    even_polynomial(n, c + 1, powers, spare, x);
    real *odd = spare;
    multiply(n, a, x, 0, odd);
    for (int64_t i = 0; i < area; i++) {
        x[i] = even[i] + odd[i];
        even[i] -= odd[i];
    }
    /* The two commute, so the quotient is the same when they are read by columns. */
    if (lapack.gesv_work(BY_COLUMNS, n, n, even, n, pivots_of(p), x, n)) return UNDEFINED;
    while (halvings--) {
        multiply(n, x, x, 0, spare);
        memcpy(x, spare, area * sizeof(real));
    }
    return GC_OK;
}

/* arrays: a, its exponential. */
int gc_lapack_expm_float64(void *const *arrays, const int64_t *parameters) {
    return for_matrices(exponentiate, arrays, parameters, 6 * lu_scratch(parameters));
}

#endif
