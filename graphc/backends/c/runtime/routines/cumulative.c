/* Running sums, products and linear recurrences along the middle axis of (outer, length, inner). */
#include "rows.h"

enum { SUM, PRODUCT, RECURRENCE };
/* So many neighbouring columns advance together. */
enum { STRIP = 512 };

/* Takes a strip from its first step to its last. A single column keeps its total in a register. */
#define ADVANCE(wide, next)                                                                       \
    if (width == 1) {                                                                             \
        wide total = totals[0];                                                                   \
        for (int64_t n = 1, at = start + step; n < length; n++, at += step) y[at] = total = next; \
    } else {                                                                                      \
        for (int64_t n = 1; n < length; n++) {                                                    \
            for (int64_t i = 0, at = start + n * step; i < width; i++, at++) {                    \
                wide total = totals[i];                                                           \
                y[at] = totals[i] = next;                                                         \
            }                                                                                     \
        }                                                                                         \
    }

/* arrays: x, the factors if it is a recurrence, y. parameters: outer, length, inner, kind, is reversed. */
#define DEFINE_CUMULATIVE(name, type, wide)                                                                 \
    static int strips_##type(void *const *arrays, const int64_t *parameters, int64_t first, int64_t last) { \
        int64_t length = parameters[1], inner = parameters[2], kind = parameters[3];                        \
        int64_t is_reversed = parameters[4], step = is_reversed ? -inner : inner;                           \
        const type *x = arrays[0], *factors = arrays[1];                                                    \
        type *y = arrays[kind == RECURRENCE ? 2 : 1];                                                       \
        for (int64_t strip = first, strips = strips_of(inner); strip < last; strip++) {                     \
            int64_t column = strip % strips * STRIP, width = strip_width(inner - column);                   \
            int64_t start = (strip / strips * length + is_reversed * (length - 1)) * inner + column;        \
            wide totals[STRIP];                                                                             \
            for (int64_t i = 0; i < width; i++) totals[i] = y[start + i] = x[start + i];                    \
            if (kind == SUM) {                                                                              \
                ADVANCE(wide, total + x[at])                                                                \
            } else if (kind == PRODUCT) {                                                                   \
                ADVANCE(wide, total * x[at])                                                                \
            } else {                                                                                        \
                ADVANCE(wide, total * factors[at] + x[at])                                                  \
            }                                                                                               \
        }                                                                                                   \
        return GC_OK;                                                                                       \
    }                                                                                                       \
    int name(void *const *arrays, const int64_t *parameters) {                                              \
        int64_t length = parameters[1], inner = parameters[2];                                              \
        int64_t strips = length ? parameters[0] * strips_of(inner) : 0;                                     \
        return for_rows(strips_##type, arrays, parameters, strips, length * strip_width(inner));            \
    }

static int64_t strips_of(int64_t columns) { return (columns + STRIP - 1) / STRIP; }
static int64_t strip_width(int64_t columns) { return columns < STRIP ? columns : STRIP; }

DEFINE_CUMULATIVE(GC_TYPED(gc_cumulative), real, double)

#if GC_BITS == 64
/* Unsigned arithmetic wraps as signed arithmetic should. */
DEFINE_CUMULATIVE(gc_cumulative_integers, uint64_t, uint64_t)
#endif
