/* Factorisations of complex matrices. A row of `n` reals holds `n / 2` numbers. */
#include <math.h>

#include "lapack.h"

static int eigh(const problem *p) {
    int64_t n = p->m;
    real *a = memset(p->arrays[2], 0, 2 * n * n * sizeof(real));
    for (int64_t row = 0; row < n; row++) {
        int64_t start = 2 * (row * n + (p->option ? 0 : row)), count = 2 * (p->option ? row + 1 : n - row);
        if (!copy_finite(a + start, p->arrays[0] + start, count)) return UNDEFINED;
    }
    return status_of(complex_lapack.heevd(BY_ROWS, 'V', p->option ? 'L' : 'U', n, a, n, p->arrays[1]));
}

/* arrays: a, its eigenvalues, its eigenvectors. option: is lower. */
int GC_TYPED(gc_lapack_complex_eigh)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(eigh, arrays, parameters, 0);
}

static void fill_complex_identity(real *x, int64_t n) {
    memset(x, 0, 2 * n * n * sizeof(real));
    for (int64_t i = 0; i < n; i++) x[2 * (i * n + i)] = 1;
}

static int svd(const problem *p) {
    int64_t m = p->m, n = p->n / 2, width = p->option == COMPLETE || m < n ? m : n;
    if (!m || !n) return fill_complex_identity(p->arrays[2], m), fill_complex_identity(p->arrays[3], n), GC_OK;
    if (!copy_finite(p->scratch, p->arrays[0], 2 * m * n)) return UNDEFINED;
    real *s = p->arrays[1], *u = p->arrays[2], *vh = p->arrays[3];
    return status_of(complex_lapack.gesdd(BY_ROWS, "NSA"[p->option], m, n, p->scratch, n, s, u, width, vh, n));
}

/* arrays: a, s, and unless there are NO_VECTORS, u and vh. option: the extent of the vectors. */
int GC_TYPED(gc_lapack_complex_svd)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(svd, arrays, parameters, parameters[ROWS] * parameters[COLUMNS]);
}

static int determinant(const problem *p) {
    int n = p->m, *pivots = (int *)(p->scratch + 2 * p->m * n), exponent = 0, gained;
    if (!copy_finite(p->scratch, p->arrays[0], 2 * p->m * n)) return UNDEFINED;
    /* Read by columns it is the transpose, which has the same determinant. */
    if (n && complex_lapack.getrf_work(BY_COLUMNS, n, n, p->scratch, n, pivots) < 0) return GC_NO_MEMORY;
    /* The product is (x + iy) * 2 ** exponent, so that it cannot overflow on the way. */
    double x = 1, y = 0;
    for (int64_t i = 0; i < n; i++) {
        double a = p->scratch[2 * (i * n + i)], b = p->scratch[2 * (i * n + i) + 1], was = x;
        if (pivots[i] != i + 1) a = -a, b = -b;
        frexp(fmax(fabs(a), fabs(b)), &gained);
        a = ldexp(a, -gained), b = ldexp(b, -gained), exponent += gained;
        x = was * a - y * b, y = was * b + y * a;
        frexp(fmax(fabs(x), fabs(y)), &gained);
        x = ldexp(x, -gained), y = ldexp(y, -gained), exponent += gained;
    }
    double size = hypot(x, y);
    p->arrays[1][0] = ldexp(x, exponent), p->arrays[1][1] = ldexp(y, exponent);
    p->arrays[2][0] = size ? x / size : 0, p->arrays[2][1] = size ? y / size : 0;
    *p->arrays[3] = log(size) + exponent * log(2);
    return GC_OK;
}

/* arrays: a, its determinant, the sign of that, the logarithm of its magnitude. */
int GC_TYPED(gc_lapack_complex_determinant)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(determinant, arrays, parameters, parameters[ROWS] * (parameters[COLUMNS] + 1));
}

/* For a real matrix, the complex eigenvalues come in exactly conjugate pairs. */
static int real_eig(const problem *p) {
    int64_t n = p->m;
    real *a = p->scratch, *packed = a + n * n, *x = packed + n * n, *y = x + n, *values = p->arrays[1];
    for (int64_t i = 0; i < n * n; i++) a[i] = p->arrays[0][2 * i];
    int status = status_of(lapack.geev(BY_ROWS, 'N', 'V', n, a, n, x, y, NULL, n, packed, n));
    for (int64_t j = 0; status == GC_OK && j < n; j++) {
        values[2 * j] = x[j], values[2 * j + 1] = y[j];
        /* Two neighbouring columns hold the parts of the first vector of a pair. */
        for (int64_t i = j; i < n * n; i += n) {
            p->arrays[2][2 * i] = y[j] < 0 ? packed[i - 1] : packed[i];
            p->arrays[2][2 * i + 1] = y[j] < 0 ? -packed[i] : y[j] > 0 ? packed[i + 1] : 0;
        }
    }
    return status;
}

static int eig(const problem *p) {
    int64_t n = p->m;
    if (!copy_finite(p->scratch, p->arrays[0], 2 * n * n)) return UNDEFINED;
    if (p->option) return real_eig(p);
    return status_of(complex_lapack.geev(BY_ROWS, 'N', 'V', n, p->scratch, n, p->arrays[1], NULL, n, p->arrays[2], n));
}

/* arrays: a, its eigenvalues, its eigenvectors. option: is real. */
int GC_TYPED(gc_lapack_complex_eig)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(eig, arrays, parameters, (parameters[ROWS] + 1) * parameters[COLUMNS]);
}
