/* Runs the pieces of a correlation: moves columns into vectors, multiplies, and moves the sums back.
 *
 * Usually a is read where it lies. Where groups share vectors, each lane reads its own group of a, so a is
 * packed too. */
#include "conv.h"

#include <string.h>

/* A box of a grid in b or c: `count` contiguous lines, `stride` apart. */
typedef struct {
    int64_t offset, length, count, stride;
} lines;

static lines lines_of(const box *part, const int64_t *extents, int axes, int64_t stride) {
    int64_t offset = 0, length = volume(part->size, 1, axes);
    for (int axis = 1; axis < axes; axis++) offset = offset * extents[axis] + part->start[axis];
    offset += part->start[0] * stride;
    return length == stride ? (lines){offset, length * part->size[0], 1, 0}
                            : (lines){offset, length, part->size[0], stride};
}

/* Columns are counted through all groups. Spare lanes repeat the last column. */
static void find_lanes(const correlation *of, const operand *array, int64_t column, int64_t count,
                       int64_t lanes[LANES]) {
    int64_t group = column / of->columns, within = column % of->columns;
    for (int lane = 0; lane < LANES; lane++) {
        lanes[lane] = group * array->group + within * array->column;
        if (lane + 1 < count && ++within == of->columns) {
            within = 0;
            group++;
        }
    }
}

static void pack_b(const correlation_plan *p, const box *terms, int64_t column, int64_t columns, real *to) {
    const correlation *of = p->of;
    lines source = lines_of(terms, of->terms, of->axes, of->b.term);
    const real *from = of->b.data + source.offset;
    if (source.length == 1 && !p->lanewise) {
        from += column / of->columns * of->b.group + column % of->columns * of->b.column;
        pack_columns(to, p->b_vector_stride, from, columns, of->b.column, source.count, source.stride);
        return;
    }
    for (int64_t done = 0; done < columns; done += LANES, to += p->b_vector_stride) {
        int64_t lanes[LANES];
        find_lanes(of, &of->b, column + done, columns - done, lanes);
        for (int64_t i = 0; i < source.count; i++) {
            /* A short line is quicker as a whole square, whose surplus the next lines overwrite. */
            bool as_square = source.length > LANES / 4 && (source.count - i) * source.length >= LANES;
            gather_lanes(to + i * source.length * LANES, LANES, from + i * source.stride, lanes,
                         as_square ? larger(source.length, LANES) : source.length, 1);
        }
    }
}

static layout unpacked_layout(const correlation *of) {
    layout a = {.row_stride = of->a.row, .term_stride = of->a.term};
    for (int64_t axis = of->axes - 1, stride = 1; axis > 0; stride *= of->maps[axis--].extent)
        a.stride[axis] = stride;
    return a;
}

/* Packs the part of a that the boxes reach as [row][term][*position][column]. */
static layout pack_a(const correlation_plan *p, const box *results, const box *terms, const real *from,
                     int64_t column, int64_t columns, real *to) {
    const correlation *of = p->of;
    layout source = unpacked_layout(of), packed;
    int64_t size[MAX_AXES], positions = 1, length = 1;
    /* Axes from this one on make contiguous lines. */
    int line_axis = of->axes;
    for (int axis = of->axes - 1; axis > 0; axis--) {
        axis_map map = of->maps[axis];
        int64_t lowest_term = terms->start[axis] + (map.term_step < 0 ? terms->size[axis] - 1 : 0);
        int64_t lowest = map.offset + results->start[axis] * map.result_step + lowest_term * map.term_step;
        size[axis] = span(map, results->size[axis], terms->size[axis]);
        packed.origin[axis] = smaller(larger(lowest, 0) / map.divisor, map.extent - size[axis]);
        packed.stride[axis] = positions * p->pitch;
        from += packed.origin[axis] * source.stride[axis];
        if (positions == source.stride[axis]) {
            line_axis = axis;
            length *= size[axis];
        }
        positions *= size[axis];
    }
    packed.term_stride = positions * p->pitch;
    packed.row_stride = terms->size[0] * packed.term_stride;

    int64_t line_count = results->size[0] * terms->size[0] * positions / length;
    for (int64_t done = 0; done < columns; done += LANES) {
        int64_t lanes[LANES];
        find_lanes(of, &of->a, column + done, columns - done, lanes);
        for (int64_t line = 0; line < line_count; line++) {
            int64_t offset = 0, rest = line;
            for (int axis = line_axis - 1; axis > 0; rest /= size[axis--])
                offset += rest % size[axis] * source.stride[axis];
            offset += rest / terms->size[0] * of->a.row + rest % terms->size[0] * of->a.term;
            gather_lanes(to + line * length * p->pitch + done, p->pitch, from + offset, lanes, length, 1);
        }
    }
    return packed;
}

/* The one place where sums become results. In c, the columns of all groups are evenly spaced. */
static void finish_piece(const correlation_plan *p, const box *results, int64_t column, int64_t columns,
                         const real *sums, real *c) {
    const correlation *of = p->of;
    lines target = lines_of(results, of->results, of->axes, of->c.row);
    for (int64_t i = 0; i < target.count; i++)
        for (int64_t done = 0; done < columns; done += LANES)
            scatter_lanes(c + target.offset + i * target.stride + (column + done) * of->c.column,
                          of->c.column, smaller(LANES, columns - done),
                          sums + i * target.length * p->pitch + done, p->pitch, target.length);
}

typedef struct {
    /* The sums of the earlier boxes, if the plan has subtotals. */
    double *totals;
    real *sums, *a, *b;
    tables tables;
} workspace;

static int64_t totals_size(const correlation_plan *p) {
    return p->has_subtotals ? p->results.volume * p->pitch : 0;
}

static size_t workspace_bytes(const correlation_plan *p) {
    int64_t results = p->results.volume;
    return (results * p->pitch + p->packed_a_size + p->pitch / LANES * p->b_vector_stride) * sizeof(real) +
           totals_size(p) * sizeof(double) + (results + p->terms.volume) * sizeof(place) +
           (results + MAX_AXES) * sizeof(run);
}

static workspace lay_out_workspace(const correlation_plan *p, void *scratch) {
    workspace w = {.totals = scratch};
    w.sums = (real *)(w.totals + totals_size(p));
    w.a = w.sums + p->results.volume * p->pitch;
    w.b = w.a + p->packed_a_size;
    w.tables.rows = (place *)(w.b + p->pitch / LANES * p->b_vector_stride);
    w.tables.terms = w.tables.rows + p->results.volume;
    w.tables.runs = (run *)(w.tables.terms + p->terms.volume);
    return w;
}

/* Adds the sums to the totals, and leaves the new totals in both. */
static void add_subtotals(double *restrict totals, real *restrict sums, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES)
        for (int lane = 0; lane < LANES; lane++) sums[i + lane] = totals[i + lane] += sums[i + lane];
}

static void correlate_piece(const void *context, int64_t piece, int64_t slice, real *c, void *scratch) {
    const correlation_plan *p = context;
    const correlation *of = p->of;
    workspace w = lay_out_workspace(p, scratch);
    int64_t within_set = piece % p->column_pieces * p->piece_columns;
    int64_t set = piece / p->column_pieces % p->sets;
    int64_t column = set * p->set_columns + within_set;
    int64_t columns = smaller(p->piece_columns, p->set_columns - within_set);
    box results = box_at(&p->results, of->results, of->axes, piece / p->column_pieces / p->sets);
    column_vector vectors[MAX_PIECE_COLUMNS / LANES];
    for (int64_t v = 0; v * LANES < columns; v++)
        vectors[v] = (column_vector){v * p->b_vector_stride, v * LANES};
    layout a = unpacked_layout(of);
    int64_t first = p->terms.count * slice / p->slices, end = p->terms.count * (slice + 1) / p->slices;
    memset(w.totals, 0, totals_size(p) * sizeof(double));
    for (int64_t index = first; index < end; index++) {
        int64_t in_subtotal = (index - first) % BOXES_PER_SUBTOTAL;
        box terms = box_at(&p->terms, of->terms, of->axes, index);
        block work = {
            .a = of->a.data + set * of->a.group + results.start[0] * of->a.row + terms.start[0] * of->a.term,
            .b = w.b,
            .c = w.sums,
            .vectors = vectors,
            .vector_count = divide_up(columns, LANES),
            .accumulate = in_subtotal > 0,
            .lanewise = p->lanewise,
        };
        pack_b(p, &terms, column, columns, w.b);
        if (p->lanewise) {
            a = pack_a(p, &results, &terms, work.a, column, columns, w.a);
            work.a = w.a;
        }
        multiply_regions(of, &results, &terms, &a, p->pitch, &w.tables, work);
        if (of->is_padded) multiply_padding(of, &results, &terms, p->pitch, &work);
        if (p->has_subtotals && (in_subtotal == BOXES_PER_SUBTOTAL - 1 || index == end - 1))
            add_subtotals(w.totals, w.sums, volume(results.size, 0, of->axes) * p->pitch);
    }
    finish_piece(p, &results, column, columns, w.sums, c);
}

int correlate(const correlation *of) {
    correlation_plan p = plan_correlation(of);
    return run_job(&(job){
        .run = correlate_piece,
        .plan = &p,
        .pieces = p.sets * p.column_pieces * p.results.count,
        .slices = p.slices,
        .result = of->c.data,
        .result_size = of->groups * of->columns * volume(of->results, 0, of->axes),
        .scratch_bytes = workspace_bytes(&p),
        .serial = p.serial,
    });
}
