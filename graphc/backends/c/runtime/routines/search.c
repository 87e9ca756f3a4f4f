/* Finds positions: where values belong in a sorted vector, and where a mask is true. */
#include <stdbool.h>

#include "rows.h"

/* NaN comes last. For integers the second half is never true. */
#define PRECEDES(a, b) (((a) < (b)) | (((b) != (b)) & ((a) == (a))))

/* Several searches advance together and without branches, so that their loads overlap. */
enum { TOGETHER = 8 };

/* arrays: sorted, values, places. parameters: the length of sorted, that of values, whether to pass ties. */
#define DEFINE_SEARCH(name, type)                                                                          \
    static int search_##type(void *const *arrays, const int64_t *parameters, int64_t first, int64_t last) { \
        const type *sorted = arrays[0], *values = arrays[1];                                               \
        int64_t *places = arrays[2];                                                                       \
        bool passes_ties = parameters[2];                                                                  \
        for (int64_t start = first; start < last; start += TOGETHER) {                                     \
            int64_t end = start + TOGETHER < last ? start + TOGETHER : last;                               \
            for (int64_t i = start; i < end; i++) places[i] = 0;                                           \
            for (int64_t open = parameters[0] + 1; open > 1; open -= open / 2) {                           \
                for (int64_t i = start; i < end; i++) {                                                    \
                    type met = sorted[places[i] + open / 2 - 1], value = values[i];                        \
                    bool passes = passes_ties ? !PRECEDES(value, met) : PRECEDES(met, value);              \
                    places[i] += passes * (open / 2);                                                      \
                }                                                                                          \
            }                                                                                              \
        }                                                                                                  \
        return GC_OK;                                                                                      \
    }                                                                                                      \
    int name(void *const *arrays, const int64_t *parameters) {                                             \
        return for_rows(search_##type, arrays, parameters, parameters[1], 30);                             \
    }

DEFINE_SEARCH(GC_TYPED(gc_search), real)

#if GC_BITS == 64

DEFINE_SEARCH(gc_search_integers, int64_t)

/* arrays: mask, positions. parameters: the size of the mask, how many of its elements are true. */
int gc_nonzero(void *const *arrays, const int64_t *parameters) {
    const uint8_t *mask = arrays[0];
    int64_t *positions = arrays[1], size = parameters[0], count = parameters[1];
    for (int64_t i = 0, found = 0; i < size && found < count; i++) {
        positions[found] = i;
        found += mask[i] != 0;
    }
    return GC_OK;
}

#endif
