/* Products with very few columns, such as a matrix times a vector: the vectors run along the sums. */
#include "matmul.h"

#define TILE_ROWS 4
#define TILE_COLUMNS 2
/* A chunk of the columns stays in the cache. Short sums also round less. */
#define CHUNK 4096
/* Reading an element of a takes about as long as this many multiplications in a full tile. */
#define READ_COST 8

typedef struct {
    product of;
    int64_t c_row_stride, c_column_stride;
    int64_t piece_batch, piece_rows, row_pieces, slice_terms;
} plan;

INLINE real add_lanes(vector sums) {
#if LANES > 8
    sums += SHUFFLE(sums, sums, SECOND_RUNS, 8);
#endif
#if LANES > 4
    sums += SHUFFLE(sums, sums, SECOND_RUNS, 4);
#endif
#if LANES > 2
    sums += SHUFFLE(sums, sums, SECOND_RUNS, 2);
#endif
    return sums[0] + sums[1];
}

/* Rows of a times columns of b, all contiguous. A single row is summed in several independent chains,
 * which hide the adder's latency. */
INLINE void dot_tile(const plan *p, const real *a, const real *b, int64_t b_stride, real *c, int64_t length,
                     bool accumulate, const int height, const int width) {
    const int chains = TILE_ROWS / height;
    int64_t a_stride = p->of.a.row_stride, i = 0;
    vector sums[TILE_ROWS][TILE_COLUMNS] = {0};
    for (; i + chains * LANES <= length; i += chains * LANES) {
        UNROLLED for (int s = 0; s < TILE_ROWS; s++) {
            int64_t at = i + s / height * LANES;
            UNROLLED for (int j = 0; j < width; j++)
                sums[s][j] += load(a + s % height * a_stride + at) * load(b + j * b_stride + at);
        }
    }
    for (; chains > 1 && i + LANES <= length; i += LANES)
        UNROLLED for (int j = 0; j < width; j++) sums[0][j] += load(a + i) * load(b + j * b_stride + i);
    real totals[TILE_ROWS][TILE_COLUMNS];
    UNROLLED for (int j = 0; j < width; j++) {
        UNROLLED for (int s = height; s < TILE_ROWS; s++) sums[s % height][j] += sums[s][j];
        UNROLLED for (int r = 0; r < height; r++) totals[r][j] = add_lanes(sums[r][j]);
    }
    for (; i < length; i++)
        UNROLLED for (int r = 0; r < height; r++)
            UNROLLED for (int j = 0; j < width; j++)
                totals[r][j] += a[r * a_stride + i] * b[j * b_stride + i];
    UNROLLED for (int r = 0; r < height; r++) {
        UNROLLED for (int j = 0; j < width; j++) {
            real *to = c + r * p->c_row_stride + j * p->c_column_stride;
            *to = accumulate ? *to + totals[r][j] : totals[r][j];
        }
    }
}

static void dot_rows(const plan *p, const real *a, int64_t rows, const real *b, int64_t b_stride, real *c,
                     int64_t length, bool accumulate) {
    for (int64_t row = 0, height; row < rows; row += height) {
        height = rows - row >= TILE_ROWS ? TILE_ROWS : 1;
        for (int64_t column = 0; column < p->of.n; column += TILE_COLUMNS) {
            const real *left = a + row * p->of.a.row_stride, *right = b + column * b_stride;
            real *to = c + row * p->c_row_stride + column * p->c_column_stride;
            bool wide = p->of.n - column >= TILE_COLUMNS;
            if (height > 1 && wide)
                dot_tile(p, left, right, b_stride, to, length, accumulate, TILE_ROWS, TILE_COLUMNS);
            else if (height > 1)
                dot_tile(p, left, right, b_stride, to, length, accumulate, TILE_ROWS, 1);
            else if (wide)
                dot_tile(p, left, right, b_stride, to, length, accumulate, 1, TILE_COLUMNS);
            else
                dot_tile(p, left, right, b_stride, to, length, accumulate, 1, 1);
        }
    }
}

static void dot_piece(const void *context, int64_t piece, int64_t slice, real *result, void *scratch) {
    const plan *p = context;
    const matrix *a = &p->of.a, *b = &p->of.b;
    int64_t first_item = piece / p->row_pieces * p->piece_batch, row = piece % p->row_pieces * p->piece_rows;
    int64_t first_term = slice * p->slice_terms, end_term = smaller(first_term + p->slice_terms, p->of.k);
    for (int64_t item = first_item; item < smaller(first_item + p->piece_batch, p->of.batch); item++) {
        for (int64_t term = first_term; term < end_term; term += CHUNK) {
            int64_t length = smaller(CHUNK, end_term - term), b_stride = b->column_stride;
            const real *columns = b->data + item * b->batch_stride + term * b->row_stride;
            if (b->row_stride != 1) {
                real *packed = scratch;
                for (int64_t j = 0; j < p->of.n; j++)
                    for (int64_t i = 0; i < length; i++)
                        packed[j * length + i] = columns[j * b_stride + i * b->row_stride];
                columns = packed;
                b_stride = length;
            }
            dot_rows(p, a->data + item * a->batch_stride + row * a->row_stride + term,
                     smaller(p->piece_rows, p->of.m - row), columns, b_stride,
                     result + item * p->of.m * p->of.n + row * p->c_row_stride, length, term > first_term);
        }
    }
}

int multiply_by_dots(const product *of, int64_t c_row_stride, int64_t c_column_stride) {
    plan p = {.of = *of, .c_row_stride = c_row_stride, .c_column_stride = c_column_stride};
    int64_t wanted = pieces_worth((double)of->batch * of->m * of->k * (of->n + READ_COST));
    p.piece_batch = divide_up(of->batch, wanted);
    int64_t batch_pieces = divide_up(of->batch, p.piece_batch);
    p.piece_rows = round_up(divide_up(of->m, divide_up(wanted, batch_pieces)), 4 * TILE_ROWS);
    p.row_pieces = divide_up(of->m, p.piece_rows);
    int64_t pieces = batch_pieces * p.row_pieces;
    p.slice_terms = round_up(divide_up(of->k, larger(1, wanted / pieces)), CHUNK);
    return run_job(&(job){
        .run = dot_piece,
        .plan = &p,
        .pieces = pieces,
        .slices = divide_up(of->k, p.slice_terms),
        .result = of->c,
        .result_size = of->batch * of->m * of->n,
        .scratch_bytes = of->n * smaller(of->k, CHUNK) * sizeof(real),
    });
}
