/* LAPACK and BLAS, found at run time, and the loop that applies them to each matrix of a stack. */
#ifndef GC_LAPACK_H
#define GC_LAPACK_H

#include <stdbool.h>
#include <string.h>

#include "runtime.h"

/* The constants of CBLAS and LAPACKE. */
enum { BY_ROWS = 101, BY_COLUMNS, PLAIN = 111, TRANSPOSED, UPPER = 121, LOWER };
enum { ANY_DIAGONAL = 131, UNIT_DIAGONAL, LEFT = 141, RIGHT };

#if GC_BITS == 32
#define REAL_LETTER s
#define COMPLEX_LETTER c
#else
#define REAL_LETTER d
#define COMPLEX_LETTER z
#endif

/* Each function: its interface, its name without the letter of the precision, its result, its parameters. */
#define EACH_LAPACK_FUNCTION(X)                                                                          \
    X(cblas, gemm, void, int, int, int, int, int, int, real, const real *, int, const real *, int, real, \
      real *, int)                                                                                       \
    X(cblas, trsm, void, int, int, int, int, int, int, int, real, const real *, int, real *, int)        \
    X(cblas, trsv, void, int, int, int, int, int, const real *, int, real *, int)                        \
    X(LAPACKE, getrf_work, int, int, int, int, real *, int, int *)                                       \
    X(LAPACKE, gesv_work, int, int, int, int, real *, int, int *, real *, int)                           \
    X(LAPACKE, trtri_work, int, int, char, char, int, real *, int)                                       \
    X(LAPACKE, gebal_work, int, int, char, int, real *, int, int *, int *, real *)                       \
    X(LAPACKE, syevd, int, int, char, char, int, real *, int, real *)                                    \
    X(LAPACKE, gesdd, int, int, char, int, int, real *, int, real *, real *, int, real *, int)           \
    X(LAPACKE, geev, int, int, char, char, int, real *, int, real *, real *, real *, int, real *, int)   \
    X(LAPACKE, geqrf, int, int, int, int, real *, int, real *)                                           \
    X(LAPACKE, orgqr, int, int, int, int, int, real *, int, const real *)

/* A complex number is two reals. */
#define EACH_COMPLEX_FUNCTION(X)                                                               \
    X(LAPACKE, getrf_work, int, int, int, int, real *, int, int *)                             \
    X(LAPACKE, heevd, int, int, char, char, int, real *, int, real *)                          \
    X(LAPACKE, gesdd, int, int, char, int, int, real *, int, real *, real *, int, real *, int) \
    X(LAPACKE, geev, int, int, char, char, int, real *, int, real *, real *, int, real *, int)

#define DECLARE_FUNCTION(interface, name, result, ...) result (*name)(__VA_ARGS__);
typedef struct {
    EACH_LAPACK_FUNCTION(DECLARE_FUNCTION)
} lapack_functions;
typedef struct {
    EACH_COMPLEX_FUNCTION(DECLARE_FUNCTION)
} complex_functions;

#define lapack GC_TYPED(gc_lapack_functions)
extern lapack_functions lapack;
#define complex_lapack GC_TYPED(gc_complex_functions)
extern complex_functions complex_lapack;

/* A task that returns UNDEFINED has all its results filled with NaN, and does not fail the call. */
enum { FAILED = 1, UNDEFINED };

/* How many vectors a factorisation gives. */
enum { NO_VECTORS, REDUCED, COMPLETE };

enum { MAX_ARRAYS = 4 };

/* One matrix of a stack, of `m` rows and `n` columns, with its part of each array. */
typedef struct {
    int64_t m, n, option;
    real *arrays[MAX_ARRAYS], *scratch;
} problem;

typedef int (*matrix_task)(const problem *);

/* The bits of the option of a solver or of Cholesky's factorisation. */
enum { IS_LOWER = 1, NAN_ON_FAILURE = 2 };

static inline int outcome(const problem *p, int status) {
    return status == FAILED && p->option & NAN_ON_FAILURE ? UNDEFINED : status;
}

/* Every LAPACK routine has these parameters. SIZES is the first of each array's elements per matrix. */
enum { STACK, ROWS, COLUMNS, OPTION, OPERANDS, ARRAYS, SIZES };

/* Runs `task` for each matrix, with `scratch` elements of its own. */
#define for_matrices GC_TYPED(gc_for_matrices)
int for_matrices(matrix_task task, void *const *arrays, const int64_t *parameters, int64_t scratch);

/* LAPACK may not end, or may fail, on elements that are not finite. */
#define all_finite GC_TYPED(gc_all_finite)
bool all_finite(const real *x, int64_t count);

/* Copies, and returns whether all elements are finite. */
static inline bool copy_finite(real *to, const real *from, int64_t count) {
    return all_finite(memcpy(to, from, count * sizeof(real)), count);
}

/* The same for one triangle of a square. The other is filled with zeros. */
#define copy_triangle GC_TYPED(gc_copy_triangle)
bool copy_triangle(real *to, const real *from, int64_t n, bool is_lower);

static inline void fill_identity(real *x, int64_t n) {
    memset(x, 0, n * n * sizeof(real));
    for (int64_t i = 0; i < n; i++) x[i * n + i] = 1;
}

static inline void swap_lines(real *a, real *b, int64_t count, int64_t step) {
    for (int64_t i = 0; i < count * step; i += step) {
        real kept = a[i];
        a[i] = b[i];
        b[i] = kept;
    }
}

static inline void subtract_multiple(real *restrict row, const real *restrict other, real multiple, int64_t count) {
    for (int64_t j = 0; j < count; j++) row[j] -= multiple * other[j];
}

/* LAPACKE's negative results, given valid arguments, mean that it could not allocate. */
static inline int status_of(int info) { return info < 0 ? GC_NO_MEMORY : info ? FAILED : GC_OK; }

#endif
