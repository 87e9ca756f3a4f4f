/* Calls SciPy's compiled special functions, whose addresses toolchain/scipy.py finds. */
#if GC_BITS == 64

#include "runtime.h"

enum { COUNT, FUNCTION, OPERANDS };
enum { MAX_FUNCTIONS = 32 };

void *gc_scipy_functions[MAX_FUNCTIONS];

/* arrays: the operands, then the result. Each function ends with a flag of Cython's, which it ignores.
 * No other thread takes part, since a function may ask for the GIL to give a warning. */
int gc_scipy(void *const *arrays, const int64_t *parameters) {
    void *f = gc_scipy_functions[parameters[FUNCTION]];
    double *const *x = (double *const *)arrays, *y = x[parameters[OPERANDS]];
    for (int64_t i = 0; i < parameters[COUNT]; i++) {
        switch (parameters[OPERANDS]) {
        case 1: y[i] = ((double (*)(double, int))f)(x[0][i], 0); break;
        case 2: y[i] = ((double (*)(double, double, int))f)(x[0][i], x[1][i], 0); break;
        case 3: y[i] = ((double (*)(double, double, double, int))f)(x[0][i], x[1][i], x[2][i], 0); break;
        default: y[i] = ((double (*)(double, double, double, double, int))f)(x[0][i], x[1][i], x[2][i], x[3][i], 0);
        }
    }
    return GC_OK;
}

#endif
