/* Multinomial counts. All other draws are generated code. */
#include "rows.h"

#if GC_BITS == 64
#include "../../include/special.h"

static int apportion_rows(void *const *arrays, const int64_t *parameters, int64_t first, int64_t last) {
    const double *uniform = arrays[0], *shares = arrays[1], *trials = arrays[2];
    int64_t *counts = arrays[3], categories = parameters[1];
    for (int64_t row = first; row < last; row++) {
        double left = trials[row];
        for (int64_t at = row * categories; at < (row + 1) * categories; at++) {
            counts[at] = left > 0 ? gc_binomial_quantile(uniform[at], left, shares[at]) : 0;
            left -= counts[at];
        }
    }
    return GC_OK;
}

/* arrays: uniform draws, shares, each row's trials, counts. parameters: rows, categories. */
int gc_apportion(void *const *arrays, const int64_t *parameters) {
    return for_rows(apportion_rows, arrays, parameters, parameters[0], 50 * parameters[1]);
}
#endif
