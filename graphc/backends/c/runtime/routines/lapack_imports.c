/* The tables of LAPACK, with the names that the functions have in the scipy-openblas32 wheel. */
#include "lapack.h"

#define NAMED(interface, letter, name) "scipy_" #interface "_" #letter #name " "
#define EXPANDED(...) NAMED(__VA_ARGS__)
#define REAL_NAME(interface, name, ...) EXPANDED(interface, REAL_LETTER, name)
#define COMPLEX_NAME(interface, name, ...) EXPANDED(interface, COMPLEX_LETTER, name)

GC_TABLE(lapack_functions, lapack, EACH_LAPACK_FUNCTION(REAL_NAME));
GC_TABLE(complex_functions, complex_lapack, EACH_COMPLEX_FUNCTION(COMPLEX_NAME));
