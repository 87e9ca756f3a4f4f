/* Products of tiny matrices, such as rotations: planning and packing would cost more than they do. */
#include "matmul.h"

#define MAX_MULTIPLICATIONS 128
#define PIECE_ITEMS 512

bool is_tiny(const product *of) { return (double)of->m * of->n * of->k <= MAX_MULTIPLICATIONS && of->n < LANES; }

INLINE void multiply_items(const product *of, int64_t first, int64_t last, const int64_t terms) {
    const matrix a = of->a, b = of->b;
    real *to = of->c + first * of->m * of->n;
    for (int64_t item = first; item < last; item++) {
        for (int64_t i = 0; i < of->m; i++) {
            const real *row = a.data + item * a.batch_stride + i * a.row_stride;
            const real *column = b.data + item * b.batch_stride;
            for (int64_t j = 0; j < of->n; j++, column += b.column_stride) {
                real sum = 0;
#pragma GCC unroll 4
                for (int64_t t = 0; t < terms; t++) sum += row[t * a.column_stride] * column[t * b.row_stride];
                *to++ = sum;
            }
        }
    }
}

static void multiply_piece(void *context, int64_t piece, int worker) {
    (void)worker;
    const product of = *(const product *)context;
    int64_t first = piece * PIECE_ITEMS, last = smaller(first + PIECE_ITEMS, of.batch);
    /* A constant length lets the compiler write the sum out. */
    if (of.k == 2) multiply_items(&of, first, last, 2);
    else if (of.k == 3) multiply_items(&of, first, last, 3);
    else if (of.k == 4) multiply_items(&of, first, last, 4);
    else multiply_items(&of, first, last, of.k);
}

void multiply_tiny(product *of) {
    if (of->batch <= PIECE_ITEMS) multiply_piece(of, 0, 0);
    else gc_parallel(divide_up(of->batch, PIECE_ITEMS), multiply_piece, of);
}
