/* Running totals along the middle axis of (outer, length, inner). running.py fills in the capitals. */
#include "device.h"
#include "scaled.h"

/* With blockDim.y of 1, a thread runs one column. Otherwise a warp, along x, runs one column of sums:
 * 32 steps at a time, by shuffles. `kind` is 0 for sums, 1 for products, 2 for a recurrence, and 3 for one
 * that gives fractions and exponents. */
GC_GLOBAL(NAME)(const ELEMENT *x, const ELEMENT *factors, ELEMENT *y, ELEMENT *exponents, int64_t columns,
                int64_t length, int64_t inner, int64_t kind, int64_t is_reversed) {
    const bool by_warps = blockDim.y > 1;
    const int64_t width = by_warps ? blockDim.y : blockDim.x, step = is_reversed ? -inner : inner;
    for (int64_t column = blockIdx.x * width + (by_warps ? threadIdx.y : threadIdx.x); column < columns;
         column += gridDim.x * width) {
        const int64_t start = (column / inner * length + is_reversed * (length - 1)) * inner + column % inner;
        if (kind > 0 && IS_FLOAT) {
            scaled total = {1, 0};
            for (int64_t n = 0, at = start; n < length; n++, at += step) {
                total = kind == 1 || n == 0 ? scaled_step(total, x[at], 0) : scaled_step(total, factors[at], x[at]);
                y[at] = kind == 3 ? total.fraction : unscaled(total.fraction, total.exponent);
                if (kind == 3) exponents[at] = total.exponent;
            }
            continue;
        }
        if (!by_warps) {
            TOTAL total = y[start] = x[start];
            for (int64_t n = 1, at = start + step; n < length; n++, at += step)
                y[at] = total = kind == 0 ? total + x[at] : total * x[at];
            continue;
        }
        TOTAL carried = 0;
        for (int64_t first = 0; first < length; first += GC_WARP) {
            const int64_t n = first + threadIdx.x;
            TOTAL total = n < length ? x[start + n * step] : 0;
            for (unsigned distance = 1; distance < GC_WARP; distance *= 2) {
                const TOTAL earlier = __shfl_up_sync(GC_ALL_LANES, total, distance);
                if (threadIdx.x >= distance) total = earlier + total;
            }
            if (first) total = carried + total;
            if (n < length) y[start + n * step] = total;
            carried = __shfl_xor_sync(GC_ALL_LANES, total, threadIdx.x ^ (GC_WARP - 1));
        }
    }
}
