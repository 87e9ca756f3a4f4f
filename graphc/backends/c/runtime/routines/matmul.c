/* Batched matrix products of any strides: how they are cut into blocks, and what is packed. */
#include "matmul.h"

#include <string.h>

#define BLOCK_TERMS 512
/* A packed block of b stays in the second-level cache while the rows of a pass by. */
#define BLOCK_BYTES (256 << 10)
/* A multiple of the vector's lanes and of the tiles' heights. */
#define BLOCK_ROWS 48
#define COLUMN_UNIT (USUAL_VECTORS * LANES)
/* With so few rows, b is read too seldom to be worth packing. */
#define FEW_ROWS 12
/* A large unpacked b is read along this many rows at once, which the prefetcher can follow. */
#define STREAMED_TERMS 16
/* An operand of this size stays in the first-level cache however it is laid out. */
#define CACHED_BYTES (32 << 10)
#define PIECES_PER_THREAD 4
/* Moving an element takes about as long as this many multiplications in a full tile. */
#define MOVE_COST 4

typedef struct {
    product of;
    /* Of a symmetric result, the pieces need only make the lower triangle. */
    bool pack_a, pack_b, is_symmetric;
    int64_t piece_batch, piece_rows, piece_columns, row_pieces, column_pieces;
    int64_t slice_terms, block_terms;
    /* From one packed vector of rows or columns to the next. */
    int64_t vector_stride;
} plan;

/* The tables are relative to a block's corner, so they serve every block of a piece. */
typedef struct {
    real *a, *b;
    /* Takes the place of c when the piece is narrower than a vector. */
    real *narrow;
    place *rows, *terms;
    column_vector *vectors;
    int64_t columns, even_step;
    bool pack_b;
} workspace;

static int64_t packed_a_size(const plan *p) { return p->pack_a ? BLOCK_ROWS / LANES * p->vector_stride : 0; }

static int64_t packed_b_size(const plan *p) {
    return (p->pack_b ? divide_up(p->piece_columns, LANES) : 1) * p->vector_stride;
}

static size_t workspace_bytes(const plan *p) {
    return (packed_a_size(p) + packed_b_size(p) + BLOCK_ROWS * LANES) * sizeof(real) +
           (BLOCK_ROWS + p->block_terms) * sizeof(place) +
           divide_up(p->piece_columns, LANES) * sizeof(column_vector);
}

static workspace prepare_workspace(const plan *p, int64_t columns, void *scratch) {
    workspace w = {.a = scratch, .columns = columns};
    w.pack_b = p->pack_b || (columns < LANES && !p->of.is_b_packed);
    w.b = w.a + packed_a_size(p);
    w.narrow = w.b + packed_b_size(p);
    w.rows = (place *)(w.narrow + BLOCK_ROWS * LANES);
    w.terms = w.rows + BLOCK_ROWS;
    w.vectors = (column_vector *)(w.terms + p->block_terms);
    for (int64_t r = 0, count = smaller(BLOCK_ROWS, p->of.m); r < count; r++) {
        w.rows[r].a = p->pack_a ? r / LANES * p->vector_stride + r % LANES : r * p->of.a.row_stride;
        w.rows[r].other = r * (columns < LANES ? LANES : p->of.n);
    }
    int64_t a_step = p->pack_a ? LANES : p->of.a.column_stride,
            b_step = w.pack_b ? LANES : p->of.b.row_stride;
    w.even_step = b_step == LANES ? a_step : 0;
    for (int64_t t = 0, count = p->block_terms; t < count; t++) w.terms[t] = (place){t * a_step, t * b_step};
    for (int64_t v = 0; v * LANES < columns; v++) {
        int64_t column = smaller(v * LANES, larger(columns - LANES, 0));
        int64_t in_b = p->of.is_b_packed ? v * LANES * p->of.b.column_stride : column;
        w.vectors[v] = (column_vector){w.pack_b ? v * p->vector_stride : in_b, column};
    }
    return w;
}

static void pack_b(real *to, int64_t vector_stride, const real *from, matrix b, int64_t columns, int64_t terms) {
    int64_t whole = columns / LANES, last = larger(columns - LANES, 0);
    pack_columns(to, vector_stride, from, whole * LANES, b.column_stride, terms, b.row_stride);
    if (columns % LANES == 0) return;
    pack_columns(to + whole * vector_stride, 0, from + last * b.column_stride, columns - last, b.column_stride,
                 terms, b.row_stride);
}

static void copy_narrow(const workspace *w, real *c, int64_t c_stride, int64_t rows, bool accumulate) {
    for (int64_t column = 0; column < w->columns; column++) {
        const real *from = w->narrow + column;
        real *to = c + column;
        if (accumulate)
            for (int64_t r = 0; r < rows; r++) to[r * c_stride] += from[r * LANES];
        else
            for (int64_t r = 0; r < rows; r++) to[r * c_stride] = from[r * LANES];
    }
}

/* Writes or adds to c the product over one block of terms. */
static void multiply_terms(const plan *p, const workspace *w, const real *a, const real *b, real *c,
                           int64_t rows, int64_t terms, bool accumulate) {
    bool narrow = w->columns < LANES;
    if (w->pack_b) pack_b(w->b, p->vector_stride, b, p->of.b, w->columns, terms);
    for (int64_t row = 0; row < rows;
         row += BLOCK_ROWS, a += BLOCK_ROWS * p->of.a.row_stride, c += BLOCK_ROWS * p->of.n) {
        int64_t count = smaller(BLOCK_ROWS, rows - row);
        if (p->pack_a)
            pack_columns(w->a, p->vector_stride, a, count, p->of.a.row_stride, terms, p->of.a.column_stride);
        multiply_block(&(block){
            .a = p->pack_a ? w->a : a,
            .b = w->pack_b ? w->b : b,
            .c = narrow ? w->narrow : c,
            .rows = w->rows,
            .terms = w->terms,
            .vectors = w->vectors,
            .row_count = count,
            .term_count = terms,
            .vector_count = divide_up(w->columns, LANES),
            .even_step = w->even_step,
            .accumulate = accumulate && !narrow,
        });
        if (narrow) copy_narrow(w, c, p->of.n, count, accumulate);
    }
}

static void multiply_piece(const void *context, int64_t piece, int64_t slice, real *result, void *scratch) {
    const plan *p = context;
    const product *of = &p->of;
    int64_t column = piece % p->column_pieces * p->piece_columns;
    int64_t row = piece / p->column_pieces % p->row_pieces * p->piece_rows;
    int64_t first_item = piece / p->column_pieces / p->row_pieces * p->piece_batch;
    int64_t first_term = slice * p->slice_terms, end_term = smaller(first_term + p->slice_terms, of->k);
    int64_t end_row = smaller(row + p->piece_rows, of->m);
    if (p->is_symmetric) row += larger(column - row, 0) / BLOCK_ROWS * BLOCK_ROWS;
    if (row >= end_row) return;
    workspace w = prepare_workspace(p, smaller(p->piece_columns, of->n - column), scratch);
    for (int64_t item = first_item; item < smaller(first_item + p->piece_batch, of->batch); item++) {
        const real *a = of->a.data + item * of->a.batch_stride + row * of->a.row_stride;
        const real *b = of->b.data + item * of->b.batch_stride + column * of->b.column_stride;
        real *c = result + (item * of->m + row) * of->n + column;
        for (int64_t term = first_term; term < end_term; term += p->block_terms)
            multiply_terms(p, &w, a + term * of->a.column_stride, b + term * of->b.row_stride, c,
                           end_row - row, smaller(p->block_terms, end_term - term), term > first_term);
    }
}

/* Whether a tile that steps through its terms at this stride would miss the cache. */
static bool is_scattered(int64_t terms, int64_t stride) {
    int64_t bytes = larger(stride, -stride) * sizeof(real);
    return bytes > 2 * CACHE_LINE && terms > CACHED_BYTES / bytes;
}

static void choose_packing(plan *p) {
    const product *of = &p->of;
    p->pack_b = of->b.column_stride != 1 || (of->m > FEW_ROWS && is_scattered(of->k, of->b.row_stride));
    /* Packing a pays only where several tiles read it. */
    p->pack_a = of->m > FEW_ROWS && of->n > COLUMN_UNIT && is_scattered(of->k, of->a.column_stride);
    bool streamed = !p->pack_b && of->n > 8 * LANES && (double)of->k * of->n * sizeof(real) > BLOCK_BYTES;
    if (of->is_b_packed) p->pack_b = streamed = false;
    p->block_terms = even_part(of->k, streamed ? STREAMED_TERMS : BLOCK_TERMS, LANES);
    p->vector_stride = spread_stride(p->block_terms * LANES);
}

/* Cuts the batch first, then the result, and the sums only where they are far longer than its sides. */
static void choose_pieces(plan *p, int64_t wanted) {
    const product *of = &p->of;
    p->piece_batch = divide_up(of->batch, wanted);
    wanted = divide_up(wanted, of->batch);
    int64_t widest = BLOCK_BYTES / sizeof(real) / larger(p->block_terms, 64) / COLUMN_UNIT * COLUMN_UNIT;
    int64_t rows = of->m, columns = even_part(of->n, widest, COLUMN_UNIT), slices = 1, count;
    /* Every piece packs its own b but seldom its a, so tall and narrow pieces repeat the least work. */
    int64_t tallness = p->pack_a ? 2 : 8;
    while ((count = divide_up(of->m, rows) * divide_up(of->n, columns) * slices) < wanted) {
        if (!of->is_b_packed && of->k / slices >= larger(BLOCK_TERMS, 8 * larger(rows, columns)))
            slices *= 2;
        else if (columns * tallness > rows && columns > COLUMN_UNIT)
            columns = round_up(divide_up(columns, 2), COLUMN_UNIT);
        else if (rows > FEW_ROWS)
            rows = round_up(divide_up(rows, 2), rows > 4 * BLOCK_ROWS ? BLOCK_ROWS : FEW_ROWS);
        else
            break;
    }
    /* The last piece holds a whole vector, if any does. */
    while (columns < of->n && of->n % columns != 0 && of->n % columns < LANES) columns += COLUMN_UNIT;
    /* Few threads need few pieces. Joining whole blocks of rows changes no tile, and so no result. */
    int64_t joined = count / (PIECES_PER_THREAD * gc_threads());
    if (rows % BLOCK_ROWS == 0 && joined > 1) rows = even_part(of->m, rows * joined, BLOCK_ROWS);
    p->piece_rows = rows;
    p->piece_columns = columns;
    p->row_pieces = divide_up(of->m, rows);
    p->column_pieces = divide_up(of->n, columns);
    p->slice_terms = round_up(divide_up(of->k, slices), p->block_terms);
}

/* Whether b is the transpose of a, as in a covariance, and half of the work is worth saving. */
static bool is_symmetric(const product *of) {
    bool is_transpose = of->a.data == of->b.data && of->a.row_stride == of->b.column_stride &&
                        of->a.column_stride == of->b.row_stride && of->m == of->n;
    return is_transpose && of->batch == 1 && !of->is_b_packed && of->m >= 4 * BLOCK_ROWS && of->k >= BLOCK_ROWS;
}

/* Copies the lower triangle to the upper one, for one block of its rows. */
static void mirror(void *context, int64_t block, int worker) {
    const product *of = context;
    int64_t n = of->n, first = block * LANES, end = smaller(first + LANES, n);
    for (int64_t column = first; column < n; column++)
        for (int64_t row = first; row < smaller(end, column); row++) of->c[row * n + column] = of->c[column * n + row];
}

static int multiply_by_tiles(const product *of) {
    plan p = {.of = *of};
    double m = of->m, n = round_up(of->n, LANES), k = of->k;
    int64_t wanted = pieces_worth(of->batch * (m * n * k + MOVE_COST * (m * k + k * n + m * n)));
    choose_packing(&p);
    choose_pieces(&p, wanted);
    p.is_symmetric = is_symmetric(of) && p.slice_terms >= of->k;
    int status = run_job(&(job){
        .run = multiply_piece,
        .plan = &p,
        .pieces = divide_up(of->batch, p.piece_batch) * p.row_pieces * p.column_pieces,
        .slices = divide_up(of->k, p.slice_terms),
        .result = of->c,
        .result_size = of->batch * of->m * of->n,
        .scratch_bytes = workspace_bytes(&p),
        .serial = wanted == 1,
    });
    if (p.is_symmetric && status == GC_OK) gc_parallel(divide_up(of->n, LANES), mirror, &p.of);
    return status;
}

static matrix transposed(matrix x) { return (matrix){x.data, x.batch_stride, x.column_stride, x.row_stride}; }

/* Dots waste no lanes on missing columns, but end each sum by adding across a vector. */
static bool suits_dots(const product *of) {
    return of->a.column_stride == 1 && of->n <= larger(LANES / 2, 2) && of->k >= of->n * LANES &&
           (of->b.row_stride == 1 || of->m >= of->n);
}

int multiply_matrices(product of) {
    if (of.batch == 0 || of.m == 0 || of.n == 0) return GC_OK;
    if (of.k == 0) {
        memset(of.c, 0, of.batch * of.m * of.n * sizeof(real));
        return GC_OK;
    }
    if (of.is_b_packed) return multiply_by_tiles(&of);
    /* A batch that shares its b is one taller product. */
    if (of.m == 1) of.a.row_stride = of.a.batch_stride;
    if (of.b.batch_stride == 0 && of.a.batch_stride == of.m * of.a.row_stride) {
        of.m *= of.batch;
        of.batch = 1;
    }
    if (is_tiny(&of)) return multiply_tiny(&of), GC_OK;
    product flipped = {of.batch, of.n, of.m, of.k, transposed(of.b), transposed(of.a), of.c};
    if (suits_dots(&of)) return multiply_by_dots(&of, of.n, 1);
    if (suits_dots(&flipped)) return multiply_by_dots(&flipped, 1, of.n);
    /* A single column lies in memory like a single row, which fills the vectors. */
    return multiply_by_tiles(of.n == 1 && of.a.row_stride == 1 ? &flipped : &of);
}

/* The operand whose zeros mask their terms, so that 0 * NaN adds nothing. */
enum masking { UNMASKED, MASKED_BY_A, MASKED_BY_B };

/* Where column `j` of b starts. */
static int64_t column_start(const product *of, int64_t j) {
    if (!of->is_b_packed) return j * of->b.column_stride;
    int64_t vector = j / LANES, first = smaller(vector * LANES, larger(of->n - LANES, 0));
    return vector * LANES * of->b.column_stride + j - first;
}

static real masked_sum(const product *of, enum masking masking, int64_t item, int64_t i, int64_t j) {
    const real *row = of->a.data + item * of->a.batch_stride + i * of->a.row_stride;
    const real *column = of->b.data + item * of->b.batch_stride + column_start(of, j);
    double total = 0;
    for (int64_t term = 0; term < of->k; term++) {
        real left = row[term * of->a.column_stride], right = column[term * of->b.row_stride];
        total += (masking == MASKED_BY_A ? left : right) != 0 ? (double)left * right : 0;
    }
    return total;
}

/* An element of the unmasking operand that is not finite spoils a whole column or row of c. So one element
 * of each tells whether its NaN elements must be summed again. */
static int multiply_masked(product of, enum masking masking) {
    int status = multiply_matrices(of);
    if (status != GC_OK || masking == UNMASKED || of.m == 0 || of.n == 0) return status;
    bool by_columns = masking == MASKED_BY_A;
    int64_t lines = by_columns ? of.n : of.m, length = by_columns ? of.m : of.n;
    int64_t across = by_columns ? 1 : of.n, along = by_columns ? of.n : 1;
    for (int64_t item = 0; item < of.batch; item++)
        for (int64_t line = 0; line < lines; line++) {
            real *c = of.c + item * of.m * of.n + line * across;
            if (__builtin_isfinite(c[0])) continue;
            for (int64_t at = 0; at < length; at++)
                if (__builtin_isnan(c[at * along]))
                    c[at * along] = masked_sum(&of, masking, item, by_columns ? at : line, by_columns ? line : at);
        }
    return GC_OK;
}

/* arrays: a, b, c. parameters: batch, m, n, k, the masking, then the batch, row and column strides of a and
 * of b. */
int GC_TYPED(gc_matmul)(void *const *arrays, const int64_t *parameters) {
    const int64_t *p = parameters, *a = parameters + 5, *b = parameters + 8;
    matrix left = {arrays[0], a[0], a[1], a[2]}, right = {arrays[1], b[0], b[1], b[2]};
    return multiply_masked((product){p[0], p[1], p[2], p[3], left, right, arrays[2]}, p[4]);
}

/* arrays: b, and room for n rounded up to 16, times k + 8. parameters: n, k, the row and column strides. */
int GC_TYPED(gc_matmul_pack)(void *const *arrays, const int64_t *parameters) {
    int64_t n = parameters[0], k = parameters[1];
    pack_b(arrays[1], spread_stride(k * LANES), arrays[0], (matrix){NULL, 0, parameters[2], parameters[3]}, n, k);
    return GC_OK;
}

/* The same as matmul, with a packed b. A row's bits then depend on neither the other rows nor their number. */
int GC_TYPED(gc_matmul_packed)(void *const *arrays, const int64_t *parameters) {
    const int64_t *a = parameters + 5, k = parameters[3];
    matrix left = {arrays[0], a[0], a[1], a[2]}, right = {arrays[1], 0, LANES, spread_stride(k * LANES) / LANES};
    product of = {1, parameters[1], parameters[2], k, left, right, arrays[2], true};
    return multiply_masked(of, parameters[4]);
}
