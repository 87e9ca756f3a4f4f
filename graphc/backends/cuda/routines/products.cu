/* Mends c = a @ b where the zeros of one operand mask their terms. products.py fills in ELEMENT. */
#include "device.h"

/* A thread looks at one element of c, and sums it again if it is NaN. `masking` is 1 for a and 2 for b. */
GC_GLOBAL(NAME)(const ELEMENT *a, const ELEMENT *b, ELEMENT *c, int64_t size, int64_t m, int64_t n, int64_t k,
                int64_t masking, int64_t a_batch, int64_t a_row, int64_t a_column, int64_t b_batch,
                int64_t b_row, int64_t b_column) {
    for (int64_t at = blockIdx.x * (int64_t)blockDim.x + threadIdx.x; at < size;
         at += gridDim.x * (int64_t)blockDim.x) {
        if (c[at] == c[at]) continue;
        const ELEMENT *row = a + at / n / m * a_batch + at / n % m * a_row;
        const ELEMENT *column = b + at / n / m * b_batch + at % n * b_column;
        double total = 0;
        for (int64_t term = 0; term < k; term++) {
            const ELEMENT left = row[term * a_column], right = column[term * b_row];
            if ((masking == 1 ? left : right) != 0) total += (double)left * right;
        }
        c[at] = total;
    }
}
