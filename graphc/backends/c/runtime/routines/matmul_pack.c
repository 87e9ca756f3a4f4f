/* Copies between users' arrays and scratch memory, where columns lie side by side in vectors. */
#include "matmul.h"

/* The hardware does not prefetch across rows that lie far apart. */
#define ROWS_AHEAD 4
/* Nor does it keep up with a row for each lane. */
#define ELEMENTS_AHEAD (3 * CACHE_LINE / (int)sizeof(real))

/* Both transposing copies end with a square that overlaps the one before, so as to stay in bounds. */

void gather_lanes(real *to, int64_t pitch, const real *from, const int64_t lanes[LANES], int64_t length,
                  int64_t stride) {
    if (stride != 1 || length < LANES) {
        for (int64_t i = 0; i < length; i++, to += pitch, from += stride)
            UNROLLED for (int lane = 0; lane < LANES; lane++) to[lane] = from[lanes[lane]];
        return;
    }
    for (int64_t next = 0; next < length; next += LANES) {
        int64_t i = smaller(next, length - LANES);
        vector square[LANES];
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            __builtin_prefetch(from + lanes[lane] + i + ELEMENTS_AHEAD);
            square[lane] = load(from + lanes[lane] + i);
        }
        transpose(square);
        UNROLLED for (int row = 0; row < LANES; row++) store(to + (i + row) * pitch, square[row]);
    }
}

void scatter_lanes(real *to, int64_t lane_stride, int64_t count, const real *from, int64_t pitch,
                   int64_t length) {
    if (length < LANES) {
        for (int64_t i = 0; i < length; i++)
            for (int64_t lane = 0; lane < count; lane++) to[lane * lane_stride + i] = from[i * pitch + lane];
        return;
    }
    for (int64_t next = 0; next < length; next += LANES) {
        int64_t i = smaller(next, length - LANES);
        vector square[LANES];
        UNROLLED for (int row = 0; row < LANES; row++) square[row] = load(from + (i + row) * pitch);
        transpose(square);
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            if (lane >= count) continue;
            __builtin_prefetch(to + lane * lane_stride + i + ELEMENTS_AHEAD, 1);
            store(to + lane * lane_stride + i, square[lane]);
        }
    }
}

void pack_columns(real *to, int64_t vector_stride, const real *from, int64_t columns, int64_t column_stride,
                  int64_t length, int64_t stride) {
    int64_t copied = column_stride == 1 ? columns / LANES : 0;
    for (int64_t i = 0; copied && i < length; i++) {
        for (int64_t v = 0; v < copied; v++) {
            __builtin_prefetch(from + (i + ROWS_AHEAD) * stride + v * LANES);
            store(to + v * vector_stride + i * LANES, load(from + i * stride + v * LANES));
        }
    }
    /* Rows that are narrower than a vector and follow one another: the next ones fill the spare lanes. */
    if (column_stride == 1 && stride == columns && 0 < columns && columns < LANES)
        for (; length * columns >= LANES; length--, to += LANES, from += stride) store(to, load(from));
    for (int64_t v = copied; v * LANES < columns; v++) {
        int64_t lanes[LANES];
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] = smaller(v * LANES + lane, columns - 1) * column_stride;
        gather_lanes(to + v * vector_stride, LANES, from, lanes, length, stride);
    }
}
