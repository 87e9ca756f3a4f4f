/* Running sums, products and linear recurrences along the middle axis of (outer, length, inner). */
#include "../../include/scaled.h"
#include "rows.h"

enum { SUM, PRODUCT, RECURRENCE, SCALED_RECURRENCE };
enum { OUTER, LENGTH, INNER, KIND, IS_REVERSED };
/* So many neighbouring columns advance together. */
enum { STRIP = 512 };

static int64_t strips_of(int64_t columns) { return (columns + STRIP - 1) / STRIP; }
static int64_t strip_width(int64_t columns) { return columns < STRIP ? columns : STRIP; }

/* Takes each strip from its first step to its last. `begin` and `advance` update `total` with the element
 * `at`, and store it. A single column keeps its total in a register. */
#define FOR_STRIPS(wide, begin, advance)                                                            \
    for (int64_t strip = first, strips = strips_of(parameters[INNER]); strip < last; strip++) {     \
        int64_t length = parameters[LENGTH], inner = parameters[INNER];                             \
        int64_t is_reversed = parameters[IS_REVERSED], step = is_reversed ? -inner : inner;         \
        int64_t column = strip % strips * STRIP, width = strip_width(inner - column);               \
        int64_t start = (strip / strips * length + is_reversed * (length - 1)) * inner + column;    \
        wide total, totals[STRIP];                                                                  \
        for (int64_t i = 0, at = start; i < width; i++, at++) totals[i] = (begin, total);           \
        if (width == 1) {                                                                           \
            total = totals[0];                                                                      \
            for (int64_t n = 1, at = start + step; n < length; n++, at += step) advance;            \
            continue;                                                                               \
        }                                                                                           \
        for (int64_t n = 1; n < length; n++) {                                                      \
            for (int64_t i = 0, at = start + n * step; i < width; i++, at++)                        \
                total = totals[i], advance, totals[i] = total;                                      \
        }                                                                                           \
    }

static int run_strips(row_task task, void *const *arrays, const int64_t *parameters) {
    int64_t length = parameters[LENGTH], inner = parameters[INNER];
    int64_t strips = length ? parameters[OUTER] * strips_of(inner) : 0;
    return for_rows(task, arrays, parameters, strips, length * strip_width(inner));
}

static int sums(void *const *arrays, const int64_t *parameters, int64_t first, int64_t last) {
    const real *x = arrays[0];
    real *y = arrays[1];
    FOR_STRIPS(double, y[at] = total = x[at], y[at] = total += x[at])
    return GC_OK;
}

static const scaled ONE = {1, 0};

static inline scaled stored(scaled total, real *y, real *exponents, int64_t at) {
    y[at] = exponents ? total.fraction : unscaled(total.fraction, total.exponent);
    if (exponents) exponents[at] = total.exponent;
    return total;
}

static int products(void *const *arrays, const int64_t *parameters, int64_t first, int64_t last) {
    const real *x = arrays[0];
    real *y = arrays[1];
    FOR_STRIPS(scaled, total = stored(scaled_step(ONE, x[at], 0), y, NULL, at),
               total = stored(scaled_step(total, x[at], 0), y, NULL, at))
    return GC_OK;
}

static int recurrences(void *const *arrays, const int64_t *parameters, int64_t first, int64_t last) {
    const real *x = arrays[0], *factors = arrays[1];
    real *y = arrays[2], *exponents = parameters[KIND] == SCALED_RECURRENCE ? arrays[3] : NULL;
    FOR_STRIPS(scaled, total = stored(scaled_step(ONE, x[at], 0), y, exponents, at),
               total = stored(scaled_step(total, factors[at], x[at]), y, exponents, at))
    return GC_OK;
}

/* arrays: x, the factors if it is a recurrence, y, and its exponents if that is scaled. */
int GC_TYPED(gc_cumulative)(void *const *arrays, const int64_t *parameters) {
    int64_t kind = parameters[KIND];
    return run_strips(kind == SUM ? sums : kind == PRODUCT ? products : recurrences, arrays, parameters);
}

#if GC_BITS == 64

/* Unsigned arithmetic wraps as signed arithmetic should. */
static int integers(void *const *arrays, const int64_t *parameters, int64_t first, int64_t last) {
    const uint64_t *x = arrays[0];
    uint64_t *y = arrays[1];
    if (parameters[KIND] == SUM) {
        FOR_STRIPS(uint64_t, y[at] = total = x[at], y[at] = total += x[at])
    } else {
        FOR_STRIPS(uint64_t, y[at] = total = x[at], y[at] = total *= x[at])
    }
    return GC_OK;
}

int gc_cumulative_integers(void *const *arrays, const int64_t *parameters) {
    return run_strips(integers, arrays, parameters);
}

#endif
