/* Fills the tables of LAPACK from a shared library. */
#include <dlfcn.h>

#include "lapack.h"

lapack_functions lapack;
complex_functions complex_lapack;

#define QUOTED(letter) #letter
#define TEXT_OF(letter) QUOTED(letter)
#define RESOLVE(place, symbol) \
    if (!(*(void **)&place = dlsym(library, "scipy_" symbol))) return dlerror();
#define RESOLVE_REAL(interface, name, ...) RESOLVE(lapack.name, #interface "_" TEXT_OF(REAL_LETTER) #name)
#define RESOLVE_COMPLEX(interface, name, ...) RESOLVE(complex_lapack.name, #interface "_" TEXT_OF(COMPLEX_LETTER) #name)

/* Returns NULL, or why the OpenBLAS at `path` cannot be used. */
const char *GC_TYPED(gc_open_lapack)(const char *path) {
    /* Its symbols stay local, so that they do not replace those of the copy that SciPy uses. */
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return dlerror();
    void (*set_threads)(int);
    RESOLVE(set_threads, "openblas_set_num_threads")
    set_threads(1);
    EACH_LAPACK_FUNCTION(RESOLVE_REAL)
    EACH_COMPLEX_FUNCTION(RESOLVE_COMPLEX)
    return NULL;
}
