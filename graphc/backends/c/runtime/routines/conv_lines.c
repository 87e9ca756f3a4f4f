/* A region with very few columns, such as an image's three colours: the operands trade places, and the
 * vectors run along the lines of the image. */
#include "conv.h"

#define VECTORS_AT_ONCE 12

/* Where the lanes of a vector go in c. The first `repeated` belong to the vector before. */
typedef struct {
    int64_t offset, repeated;
} destination;

static void deliver(const block *work, const block *turned, const destination *destinations, int64_t step) {
    for (int64_t column = 0; column < turned->row_count; column++) {
        for (int64_t v = 0; v < turned->vector_count; v++) {
            const real *from = turned->c + turned->rows[column].other + v * LANES;
            real *to = work->c + destinations[v].offset + column;
            if (work->accumulate)
                for (int64_t lane = destinations[v].repeated; lane < LANES; lane++)
                    to[lane * step] += from[lane];
            else
                UNROLLED for (int lane = 0; lane < LANES; lane++) to[lane * step] = from[lane];
        }
    }
}

void multiply_lines(const block *work, const progression *line, int64_t columns) {
    real sums[FEW_COLUMNS * VECTORS_AT_ONCE * LANES];
    place rows[FEW_COLUMNS];
    column_vector vectors[VECTORS_AT_ONCE];
    destination destinations[VECTORS_AT_ONCE];
    for (int64_t column = 0; column < columns; column++)
        rows[column] = (place){column, column * VECTORS_AT_ONCE * LANES};
    block turned = {
        .a = work->b,
        .b = work->a,
        .c = sums,
        .rows = rows,
        .terms = work->terms,
        .vectors = vectors,
        .row_count = columns,
        .term_count = work->term_count,
    };
    for (int64_t row = 0; row < work->row_count; row++) {
        place first = {work->rows[row].a + line->first.a, work->rows[row].other + line->first.other};
        for (int64_t next = 0; next < line->count; next += LANES) {
            /* The last vector of a line overlaps the one before, so as to stay in bounds. */
            int64_t start = smaller(next, line->count - LANES), v = turned.vector_count++;
            vectors[v] = (column_vector){first.a + start, v * LANES};
            destinations[v] = (destination){first.other + start * line->step.other, next - start};
            bool last = row == work->row_count - 1 && start + LANES == line->count;
            if (turned.vector_count < VECTORS_AT_ONCE && !last) continue;
            multiply_block(&turned);
            deliver(work, &turned, destinations, line->step.other);
            turned.vector_count = 0;
        }
    }
}
