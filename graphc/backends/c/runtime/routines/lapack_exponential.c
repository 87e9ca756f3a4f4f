/* The matrix exponential: halves a matrix until a Pade approximant reaches it, and squares that as often.
 *
 * One large element forces many halvings, and then 1 plus a halved element of the diagonal has lost that
 * element's digits. So the diagonal's distance from 1 is carried along, as expm1 would give it. */
#include <math.h>

#include "lapack.h"

#if GC_BITS == 64

/* The approximant of this degree is exact to rounding up to this norm (Higham, 2005). Its denominator then
 * needs no pivoting, so the zeros of a triangle or of blocks stay exact. */
enum { DEGREE = 7 };
static const double REACH = 0.95;

static void multiply(int n, const real *a, const real *b, real *c) {
    lapack.gemm(BY_ROWS, PLAIN, PLAIN, n, n, n, 1, a, n, b, n, 0, c, n);
}

/* The largest sum of a row's magnitudes, over n so that it cannot overflow. */
static real mean_norm(const real *a, int64_t n) {
    real norm = 0, share = 1.0 / n;
    for (int64_t i = 0; i < n; i++) {
        real sum = 0;
        for (int64_t j = 0; j < n; j++) sum += fabs(a[i * n + j]) * share;
        norm = sum > norm ? sum : norm;
    }
    return norm;
}

/* Multiplies each a[i, j] by scales[i] / scales[j], with powers of 2 that even out the norms of the rows and
 * the columns. Returns whether that lowers the norm; otherwise `a` is the `original` again. */
static bool balance(real *a, const real *original, int64_t n, real *scales) {
    int low, high;
    lapack.gebal_work(BY_COLUMNS, 'S', n, a, n, &low, &high, scales);
    if (mean_norm(a, n) < mean_norm(original, n)) return true;
    memcpy(a, original, n * n * sizeof(real));
    return false;
}

/* The sum of c[2k] a^2k up to a^6, given a^2, a^4 and a^6 one after the other. */
static void even_polynomial(int64_t n, const real *c, const real *powers, real *sum) {
    const real *second = powers, *fourth = second + n * n, *sixth = fourth + n * n;
    for (int64_t i = 0; i < n * n; i++) sum[i] = c[2] * second[i] + c[4] * fourth[i] + c[6] * sixth[i];
    for (int64_t i = 0; i < n; i++) sum[i * n + i] += c[0];
}

/* x is exp(a) - 1 for a small a. `work` has room for four matrices. Returns LAPACK's status. */
static int approximate(const real *a, int64_t n, real *x, real *work) {
    int64_t area = n * n;
    real *powers = work, *even = powers + 3 * area, c[DEGREE + 1] = {1};
    for (int k = 1; k <= DEGREE; k++) c[k] = c[k - 1] * (DEGREE - k + 1) / (k * (2 * DEGREE - k + 1));
    multiply(n, a, a, powers);
    multiply(n, powers, powers, powers + area);
    multiply(n, powers, powers + area, powers + 2 * area);
    even_polynomial(n, c + 1, powers, even);
    multiply(n, a, even, x);
    even_polynomial(n, c, powers, even);
    for (int64_t i = 0; i < area; i++) even[i] -= x[i], x[i] *= 2;
    /* The two commute, so the quotient is the same when they are read by columns. */
    return lapack.gesv_work(BY_COLUMNS, n, n, even, n, (int *)powers, x, n);
}

/* Squares x. `excess` is its diagonal less 1, which has the more digits while it is small. */
static void square(real *x, int64_t n, real *excess, real *spare) {
    multiply(n, x, x, spare);
    for (int64_t i = 0; i < n; i++) {
        real others = 0, *own = spare + i * n + i;
        if (fabs(*own - 1) < 0.5) {
            for (int64_t k = 0; k < n; k++) others += k == i ? 0 : x[i * n + k] * x[k * n + i];
            *own = 1 + (excess[i] = excess[i] * (2 + excess[i]) + others);
        } else {
            excess[i] = *own - 1;
        }
    }
    memcpy(x, spare, n * n * sizeof(real));
}

static int exponentiate(const problem *p) {
    int64_t n = p->n, area = n * n;
    real *x = p->arrays[1], *a = p->scratch, *work = a + area, *scales = work + 4 * area, *excess = scales + n;
    if (!copy_finite(a, p->arrays[0], area)) return UNDEFINED;
    bool is_balanced = mean_norm(a, n) * n > 16 * REACH && balance(a, p->arrays[0], n, scales);
    int halvings = fmax(ceil(log2(mean_norm(a, n)) + log2(n / REACH)), 0);
    real scale = ldexp(1, -halvings);
    for (int64_t i = 0; i < area; i++) a[i] *= scale;
    if (approximate(a, n, x, work)) return UNDEFINED;
    /* Balancing has no effect on the rounding of a square, and could take its result out of range. */
    for (int64_t i = 0; is_balanced && i < area; i++)
        x[i] = ldexp(x[i], ilogb(scales[i % n]) - ilogb(scales[i / n]));
    for (int64_t i = 0; i < n; i++) excess[i] = x[i * n + i]++;
    while (halvings--) square(x, n, excess, work);
    return GC_OK;
}

/* arrays: a, its exponential. */
int gc_lapack_expm_float64(void *const *arrays, const int64_t *parameters) {
    return for_matrices(exponentiate, arrays, parameters, parameters[ROWS] * (5 * parameters[ROWS] + 2));
}

#endif
