/* Batched matrix products of any strides: how they are cut into blocks, and what is packed. */
#include "matmul.h"

#include <string.h>

#ifndef BLOCK_TERMS
#define BLOCK_TERMS 256
#endif
/* A packed block of b stays in the second-level cache while the rows of a pass by. */
#ifndef BLOCK_BYTES
#define BLOCK_BYTES (256 << 10)
#endif
/* A multiple of the vector's lanes and of the tiles' heights. */
#define BLOCK_ROWS 48
#define COLUMN_UNIT (GC_VECTOR_REGISTERS / 8 * LANES)
/* With so few rows, b is read too seldom to be worth packing. */
#ifndef FEW_ROWS
#define FEW_ROWS 12
#endif
/* A large unpacked b is read along this many rows at once, which the prefetcher can follow. */
#ifndef STREAMED_TERMS
#define STREAMED_TERMS 16
#endif
#define CACHED_BYTES (32 << 10)
/* Moving an element takes about as long as this many multiplications in a full tile. */
#define MOVE_COST 4

typedef struct {
    product of;
    bool pack_a, pack_b;
    int64_t piece_batch, piece_rows, piece_columns, row_pieces, column_pieces;
    int64_t slice_terms, block_terms;
    /* From one packed vector of rows or columns to the next. */
    int64_t vector_stride;
} plan;

typedef struct {
    real *a, *b;
    place *rows, *terms, *packed_terms;
} workspace;

static int64_t packed_a_size(const plan *p) { return p->pack_a ? BLOCK_ROWS / LANES * p->vector_stride : 0; }

/* An unpacked b still has its last, partial vector packed. */
static int64_t packed_b_size(const plan *p) {
    return (p->pack_b ? divide_up(p->piece_columns, LANES) : 1) * p->vector_stride;
}

static size_t workspace_bytes(const plan *p) {
    return (packed_a_size(p) + packed_b_size(p)) * sizeof(real) + (BLOCK_ROWS + 2 * p->block_terms) * sizeof(place);
}

/* The tables are relative to a block's corner, so they serve every block. */
static workspace prepare_workspace(const plan *p, void *scratch) {
    workspace w = {.a = scratch};
    w.b = w.a + packed_a_size(p);
    w.rows = (place *)(w.b + packed_b_size(p));
    w.terms = w.rows + BLOCK_ROWS;
    w.packed_terms = w.terms + p->block_terms;
    for (int64_t r = 0; r < smaller(BLOCK_ROWS, p->of.m); r++)
        w.rows[r] = (place){p->pack_a ? r / LANES * p->vector_stride + r % LANES : r * p->of.a.row_stride, r * p->of.n};
    int64_t a_step = p->pack_a ? LANES : p->of.a.column_stride, b_step = p->of.b.row_stride;
    if (!p->pack_b)
        for (int64_t t = 0; t < p->block_terms; t++) w.terms[t] = (place){t * a_step, t * b_step};
    if (p->pack_b || p->of.n % LANES)
        for (int64_t t = 0; t < p->block_terms; t++) w.packed_terms[t] = (place){t * a_step, t * LANES};
    return w;
}

/* c (+)= a @ b for one block of terms. */
static void multiply_terms(const plan *p, const workspace *w, const real *a, const real *b, real *c, int64_t rows,
                           int64_t columns, int64_t terms, bool accumulate) {
    int64_t unpacked = p->pack_b ? 0 : columns / LANES * LANES;
    if (unpacked < columns)
        pack_columns(w->b, p->vector_stride, b + unpacked, columns - unpacked, p->of.b.column_stride, terms,
                     p->of.b.row_stride);
    for (int64_t row = 0; row < rows; row += BLOCK_ROWS) {
        block work = {
            .a = a + row * p->of.a.row_stride,
            .b = b,
            .c = c + row * p->of.n,
            .rows = w->rows,
            .terms = w->terms,
            .row_count = smaller(BLOCK_ROWS, rows - row),
            .term_count = terms,
            .columns = unpacked,
            .b_vector_stride = LANES,
            .accumulate = accumulate,
        };
        if (p->pack_a) {
            pack_columns(w->a, p->vector_stride, work.a, work.row_count, p->of.a.row_stride, terms,
                         p->of.a.column_stride);
            work.a = w->a;
        }
        if (unpacked > 0) multiply_block(&work);
        if (unpacked < columns) {
            work.b = w->b;
            work.c += unpacked;
            work.terms = w->packed_terms;
            work.columns = columns - unpacked;
            work.b_vector_stride = p->vector_stride;
            multiply_block(&work);
        }
        /* After the last block of terms, these rows of c are finished and still in the cache. */
    }
}

static void multiply_piece(const void *context, int64_t piece, int64_t slice, real *result, void *scratch) {
    const plan *p = context;
    const product *of = &p->of;
    workspace w = prepare_workspace(p, scratch);
    int64_t column = piece % p->column_pieces * p->piece_columns;
    int64_t row = piece / p->column_pieces % p->row_pieces * p->piece_rows;
    int64_t first_item = piece / p->column_pieces / p->row_pieces * p->piece_batch;
    int64_t first_term = slice * p->slice_terms, end_term = smaller(first_term + p->slice_terms, of->k);
    for (int64_t item = first_item; item < smaller(first_item + p->piece_batch, of->batch); item++) {
        const real *a = of->a.data + item * of->a.batch_stride + row * of->a.row_stride;
        const real *b = of->b.data + item * of->b.batch_stride + column * of->b.column_stride;
        real *c = result + (item * of->m + row) * of->n + column;
        for (int64_t term = first_term; term < end_term; term += p->block_terms)
            multiply_terms(p, &w, a + term * of->a.column_stride, b + term * of->b.row_stride, c,
                           smaller(p->piece_rows, of->m - row), smaller(p->piece_columns, of->n - column),
                           smaller(p->block_terms, end_term - term), term > first_term);
    }
}

static void choose_packing(plan *p) {
    const product *of = &p->of;
    bool b_is_cached = (double)of->k * of->n * sizeof(real) <= CACHED_BYTES;
    p->pack_b = of->b.column_stride != 1 || (of->m > FEW_ROWS && !(b_is_cached && of->n % LANES == 0));
    /* Contiguous rows are as good as packed ones. */
    p->pack_a = of->a.column_stride != 1 && of->m > FEW_ROWS && (double)of->m * of->k * sizeof(real) > CACHED_BYTES;
    bool streamed = !p->pack_b && !b_is_cached && of->n > 8 * LANES;
    p->block_terms = even_part(of->k, streamed ? STREAMED_TERMS : BLOCK_TERMS, LANES);
    p->vector_stride = spread_stride(p->block_terms);
}

/* Cuts the batch first, then the longer side of the result, and the sums only if the result is small. */
static void choose_pieces(plan *p, int64_t wanted) {
    const product *of = &p->of;
    p->piece_batch = divide_up(of->batch, wanted);
    wanted = divide_up(wanted, of->batch);
    int64_t widest = BLOCK_BYTES / sizeof(real) / larger(p->block_terms, 64) / COLUMN_UNIT * COLUMN_UNIT;
    int64_t rows = of->m, columns = even_part(of->n, widest, COLUMN_UNIT), slices = 1;
    while (divide_up(of->m, rows) * divide_up(of->n, columns) * slices < wanted) {
        if (of->k / slices >= 8 * larger(larger(rows, columns), BLOCK_TERMS / 4)) slices *= 2;
        else if (2 * columns > rows && columns > COLUMN_UNIT) columns = round_up(divide_up(columns, 2), COLUMN_UNIT);
        else if (rows > FEW_ROWS) rows = round_up(divide_up(rows, 2), FEW_ROWS);
        else break;
    }
    p->piece_rows = rows;
    p->piece_columns = columns;
    p->row_pieces = divide_up(of->m, rows);
    p->column_pieces = divide_up(of->n, columns);
    p->slice_terms = round_up(divide_up(of->k, slices), p->block_terms);
}

static int multiply_by_tiles(const product *of) {
    plan p = {.of = *of};
    double m = of->m, n = round_up(of->n, LANES), k = of->k;
    int64_t wanted = pieces_worth(of->batch * (m * n * k + MOVE_COST * (m * k + k * n + m * n)));
    choose_packing(&p);
    choose_pieces(&p, wanted);
    return run_job(&(job){
        .run = multiply_piece,
        .plan = &p,
        .pieces = divide_up(of->batch, p.piece_batch) * p.row_pieces * p.column_pieces,
        .slices = divide_up(of->k, p.slice_terms),
        .result = of->c,
        .result_size = of->batch * of->m * of->n,
        .scratch_bytes = workspace_bytes(&p),
        .serial = wanted == 1,
    });
}

static matrix transposed(matrix x) { return (matrix){x.data, x.batch_stride, x.column_stride, x.row_stride}; }

/* Dots waste no lanes on missing columns, but end each sum by adding across a vector. */
static bool suits_dots(const product *of) {
    return of->a.column_stride == 1 && of->n <= larger(LANES / 2, 2) && of->k >= of->n * LANES &&
           (of->b.row_stride == 1 || of->m >= of->n);
}

/* arrays: a, b, c. parameters: batch, m, n, k, then the batch, row and column strides of a and of b. */
int GC_TYPED(gc_matmul)(void *const *arrays, const int64_t *parameters) {
    const int64_t *a = parameters + 4, *b = parameters + 7;
    product of = {parameters[0], parameters[1], parameters[2], parameters[3],
                  {arrays[0], a[0], a[1], a[2]}, {arrays[1], b[0], b[1], b[2]}, arrays[2]};
    if (of.batch == 0 || of.m == 0 || of.n == 0) return GC_OK;
    if (of.k == 0) {
        memset(of.c, 0, of.batch * of.m * of.n * sizeof(real));
        return GC_OK;
    }
    /* A batch that shares its b is one taller product. */
    if (of.m == 1) of.a.row_stride = of.a.batch_stride;
    if (of.b.batch_stride == 0 && of.a.batch_stride == of.m * of.a.row_stride) {
        of.m *= of.batch;
        of.batch = 1;
    }
    product flipped = {of.batch, of.n, of.m, of.k, transposed(of.b), transposed(of.a), of.c};
    if (suits_dots(&of)) return multiply_by_dots(&of, of.n, 1);
    if (suits_dots(&flipped)) return multiply_by_dots(&flipped, 1, of.n);
    /* A single column lies in memory like a single row, which fills the vectors. */
    return multiply_by_tiles(of.n == 1 && of.a.row_stride == 1 ? &flipped : &of);
}
