/* Gives an export its LAPACK: the user's if GC_LAPACK is defined, and else the plain code of lapack_plain.h. */
#include "routines/lapack.h"

#ifdef GC_LAPACK

#ifndef GC_LAPACK_PREFIX
#define GC_LAPACK_PREFIX
#endif
#define JOIN(prefix, interface, letter, name) prefix##interface##_##letter##name
#define SYMBOL(...) JOIN(__VA_ARGS__)
#define REAL_SYMBOL(interface, name) SYMBOL(GC_LAPACK_PREFIX, interface, REAL_LETTER, name)
#define COMPLEX_SYMBOL(interface, name) SYMBOL(GC_LAPACK_PREFIX, interface, COMPLEX_LETTER, name)
#define DECLARE_REAL(interface, name, result, ...) result REAL_SYMBOL(interface, name)(__VA_ARGS__);
#define DECLARE_COMPLEX(interface, name, result, ...) result COMPLEX_SYMBOL(interface, name)(__VA_ARGS__);
#define ENTER_REAL(interface, name, ...) REAL_SYMBOL(interface, name),
#define ENTER_COMPLEX(interface, name, ...) COMPLEX_SYMBOL(interface, name),

EACH_LAPACK_FUNCTION(DECLARE_REAL)
EACH_COMPLEX_FUNCTION(DECLARE_COMPLEX)
lapack_functions lapack = {EACH_LAPACK_FUNCTION(ENTER_REAL)};
complex_functions complex_lapack = {EACH_COMPLEX_FUNCTION(ENTER_COMPLEX)};

#else

/* It has no complex functions, so a model that needs those does not link. */
#include "lapack_plain.h"

lapack_functions lapack = {
    .gemm = gemm, .trsm = trsm, .trsv = trsv, .getrf_work = getrf, .gesv_work = gesv,
    .trtri_work = trtri, .gebal_work = gebal, .syevd = syevd, .gesdd = gesdd, .geqrf = geqrf, .orgqr = orgqr,
};

#endif
