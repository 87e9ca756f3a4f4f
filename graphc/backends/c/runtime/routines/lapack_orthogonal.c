/* The factorisations that have orthogonal factors: eigenvectors, singular vectors and QR. */
#include <float.h>

#include "lapack.h"

#define EPSILON (GC_BITS == 32 ? FLT_EPSILON : DBL_EPSILON)

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static int eigh(const problem *p) {
    if (!copy_triangle(p->arrays[2], p->arrays[0], p->n, p->option)) return UNDEFINED;
    char triangle = p->option ? 'L' : 'U';
    return status_of(lapack.syevd(BY_ROWS, 'V', triangle, p->n, p->arrays[2], p->n, p->arrays[1]));
}

/* arrays: a, its eigenvalues, its eigenvectors. option: is lower. */
int GC_TYPED(gc_lapack_eigh)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(eigh, arrays, parameters, 0);
}

static int decompose(const problem *p, int extent, real *s, real *u, real *vh) {
    int64_t m = p->m, n = p->n;
    if (!copy_finite(p->scratch, p->arrays[0], m * n)) return UNDEFINED;
    int width = extent == COMPLETE ? m : least(m, n);
    return status_of(lapack.gesdd(BY_ROWS, "NSA"[extent], m, n, p->scratch, n, s, u, width, vh, n));
}

static int svd(const problem *p) {
    if (p->m && p->n) return decompose(p, p->option, p->arrays[1], p->arrays[2], p->arrays[3]);
    fill_identity(p->arrays[2], p->m);
    fill_identity(p->arrays[3], p->n);
    return GC_OK;
}

/* arrays: a, s, and unless there are NO_VECTORS, u and vh. option: the extent of the vectors. */
int GC_TYPED(gc_lapack_svd)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(svd, arrays, parameters, parameters[ROWS] * parameters[COLUMNS]);
}

static int pinv(const problem *p) {
    int64_t m = p->m, n = p->n, k = least(m, n);
    real *u = p->scratch + m * n, *vh = u + m * k, *s = vh + k * n;
    int status = decompose(p, REDUCED, s, u, vh);
    if (status != GC_OK) return status;
    real noise = (m + n - k) * EPSILON * s[0];
    for (int64_t i = 0; i < k; i++) {
        for (int64_t j = 0; j < n; j++) vh[i * n + j] = s[i] > noise ? vh[i * n + j] / s[i] : 0;
    }
    lapack.gemm(BY_ROWS, TRANSPOSED, TRANSPOSED, n, m, k, 1, vh, n, u, k, 0, p->arrays[1], m);
    return GC_OK;
}

/* arrays: a, its pseudo-inverse. */
int GC_TYPED(gc_lapack_pinv)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(pinv, arrays, parameters, 4 * parameters[ROWS] * parameters[COLUMNS]);
}

static int qr(const problem *p) {
    int64_t m = p->m, n = p->n, k = least(m, n), inner = p->option == COMPLETE ? m : k;
    real *a = p->scratch, *scales = a + m * n, *r = p->arrays[1], *q = p->arrays[2];
    if (!copy_finite(a, p->arrays[0], m * n)) return UNDEFINED;
    if (k && lapack.geqrf(BY_ROWS, m, n, a, n, scales)) return GC_NO_MEMORY;
    /* A matrix near the end of the range can overflow on the way. */
    if (!all_finite(scales, k)) return UNDEFINED;
    memset(r, 0, inner * n * sizeof(real));
    for (int64_t i = 0; i < k; i++) memcpy(r + i * n + i, a + i * n + i, (n - i) * sizeof(real));
    if (p->option == NO_VECTORS) return GC_OK;
    memset(q, 0, m * inner * sizeof(real));
    for (int64_t i = 0; i < m; i++) {
        if (!copy_finite(q + i * inner, a + i * n, k)) return UNDEFINED;
    }
    return status_of(lapack.orgqr(BY_ROWS, m, inner, k, q, inner, scales));
}

/* arrays: a, r, and unless there are NO_VECTORS, q. option: the extent of the vectors. */
int GC_TYPED(gc_lapack_qr)(void *const *arrays, const int64_t *parameters) {
    return for_matrices(qr, arrays, parameters, (parameters[ROWS] + 1) * parameters[COLUMNS]);
}
