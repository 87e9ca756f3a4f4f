/* Cuts a correlation into blocks that fit the cache, and moves each block's columns into vectors and back.
 *
 * A piece sums a box of results for some columns, one box of terms after another. Usually a is read where
 * it lies. Groups with too few columns to fill a vector share vectors instead ("lanewise"), and since each
 * lane then reads its own group of a, a is packed too. */
#include "conv.h"

#ifndef PIECE_COLUMNS
#define PIECE_COLUMNS 64
#endif
#define LANEWISE_COLUMNS (4 * LANES)
/* The sums of a piece and one packed block of b share the second-level cache with a. */
#ifndef SUMS_BYTES
#define SUMS_BYTES (160 << 10)
#endif
#ifndef BLOCK_BYTES
#define BLOCK_BYTES (80 << 10)
#endif
#ifndef MOST_TERMS
#define MOST_TERMS 1024
#endif
/* A piece with fewer results would spend too much of its time on packing b. */
#define LEAST_RESULTS 96
#define PAGE_BYTES 4096
#define BORDER_ROWS 24
#define LEAST_LINE 32
/* Moving an element takes about as long as this many multiplications in a full tile. */
#define MOVE_COST 8

/* Equal boxes that cover some extents. Along the spatial axes each is contiguous in row-major order. */
typedef struct {
    int64_t size[MOST_AXES], volume, count;
} grid;

typedef struct {
    const correlation *of;
    bool lanewise;
    /* Lanewise, all groups are one set of columns. */
    int64_t sets, set_columns, piece_columns, column_pieces;
    /* piece_columns in whole vectors. */
    int64_t pitch;
    grid results, terms;
    int64_t slices, b_vector_stride, packed_a_size;
} plan;

typedef struct {
    real *sums, *a, *b;
    tables tables;
} workspace;

static int64_t volume(const int64_t *extents, int first_axis, int axes) {
    int64_t count = 1;
    for (int axis = first_axis; axis < axes; axis++) count *= extents[axis];
    return count;
}

/* Boxes of at most `most` elements that leave room for `least_outer` indices on axis 0. */
static grid cover(const int64_t *extents, int axes, int64_t most, int64_t least_outer) {
    grid boxes = {.volume = 1, .count = 1};
    int64_t most_inner = smaller(most, larger(most / smaller(least_outer, extents[0]), LEAST_LINE));
    for (int axis = axes - 1; axis >= 0; axis--) {
        int64_t room = axis == 0 ? most / boxes.volume : boxes.count > 1 ? 1 : most_inner / boxes.volume;
        boxes.size[axis] = even_part(extents[axis], larger(1, room), 1);
        boxes.volume *= boxes.size[axis];
        boxes.count *= divide_up(extents[axis], boxes.size[axis]);
    }
    return boxes;
}

static box box_at(const grid *boxes, const int64_t *extents, int axes, int64_t index) {
    box found;
    for (int axis = axes - 1; axis >= 0; axis--) {
        int64_t count = divide_up(extents[axis], boxes->size[axis]);
        found.start[axis] = index % count * boxes->size[axis];
        found.size[axis] = smaller(boxes->size[axis], extents[axis] - found.start[axis]);
        index /= count;
    }
    return found;
}

/* A box of a grid in b or c: `count` contiguous lines, `stride` apart. */
typedef struct {
    int64_t offset, length, count, stride;
} lines;

static lines lines_of(const box *part, const int64_t *extents, int axes, int64_t stride) {
    int64_t offset = 0, length = volume(part->size, 1, axes);
    for (int axis = 1; axis < axes; axis++) offset = offset * extents[axis] + part->start[axis];
    offset += part->start[0] * stride;
    return length == stride ? (lines){offset, length * part->size[0], 1, 0} : (lines){offset, length, part->size[0], stride};
}

/* Columns are counted through all groups. Spare lanes repeat the last column. */
static void find_lanes(const correlation *of, const operand *array, int64_t column, int64_t count, int64_t lanes[LANES]) {
    int64_t group = column / of->columns, within = column % of->columns;
    for (int lane = 0; lane < LANES; lane++) {
        lanes[lane] = group * array->group + within * array->column;
        if (lane + 1 < count && ++within == of->columns) {
            within = 0;
            group++;
        }
    }
}

static void pack_b(const plan *p, const box *terms, int64_t column, int64_t columns, real *to) {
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
        for (int64_t i = 0; i < source.count; i++)
            gather_lanes(to + i * source.length * LANES, LANES, from + i * source.stride, lanes, source.length, 1);
    }
}

/* The most positions that so many results and terms can reach along an axis. */
static int64_t span(axis_map map, int64_t results, int64_t terms) {
    int64_t width = (results - 1) * map.result_step + (terms - 1) * larger(map.term_step, -map.term_step);
    return smaller(map.extent, divide_up(width, map.divisor) + 1);
}

static layout unpacked_layout(const correlation *of) {
    layout a = {.row_stride = of->a.row, .term_stride = of->a.term};
    for (int64_t axis = of->axes - 1, stride = 1; axis > 0; stride *= of->maps[axis--].extent) a.stride[axis] = stride;
    return a;
}

/* Packs the part of a that the boxes reach as [row][term][*position][column]. */
static layout pack_a(const plan *p, const box *results, const box *terms, const real *from, int64_t column,
                     int64_t columns, real *to) {
    const correlation *of = p->of;
    layout source = unpacked_layout(of), packed;
    int64_t size[MOST_AXES], positions = 1, length = 1;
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
            for (int axis = line_axis - 1; axis > 0; rest /= size[axis--]) offset += rest % size[axis] * source.stride[axis];
            offset += rest / terms->size[0] * of->a.row + rest % terms->size[0] * of->a.term;
            gather_lanes(to + line * length * p->pitch + done, p->pitch, from + offset, lanes, length, 1);
        }
    }
    return packed;
}

/* The one place where sums become results. In c, the columns of all groups are evenly spaced. */
static void finish_piece(const plan *p, const box *results, int64_t column, int64_t columns, const real *sums, real *c) {
    const correlation *of = p->of;
    lines target = lines_of(results, of->results, of->axes, of->c.row);
    for (int64_t i = 0; i < target.count; i++)
        for (int64_t done = 0; done < columns; done += LANES)
            scatter_lanes(c + target.offset + i * target.stride + (column + done) * of->c.column, of->c.column,
                          smaller(LANES, columns - done), sums + i * target.length * p->pitch + done, p->pitch,
                          target.length);
}

/* Returns the size in bytes. Without memory it only measures. */
static size_t lay_out_workspace(const plan *p, char *memory, workspace *w) {
    size_t a = p->results.volume * p->pitch * sizeof(real);
    size_t b = a + p->packed_a_size * sizeof(real);
    size_t rows = b + p->pitch / LANES * p->b_vector_stride * sizeof(real);
    size_t terms = rows + p->results.volume * sizeof(place);
    size_t runs = terms + p->terms.volume * sizeof(place);
    if (memory)
        *w = (workspace){(real *)memory, (real *)(memory + a), (real *)(memory + b),
                         {(run *)(memory + runs), (place *)(memory + rows), (place *)(memory + terms)}};
    return runs + (p->results.volume + MOST_AXES) * sizeof(run);
}

static void correlate_piece(const void *context, int64_t piece, int64_t slice, real *c, void *scratch) {
    const plan *p = context;
    const correlation *of = p->of;
    workspace w;
    lay_out_workspace(p, scratch, &w);
    int64_t within_set = piece % p->column_pieces * p->piece_columns, set = piece / p->column_pieces % p->sets;
    int64_t column = set * p->set_columns + within_set, columns = smaller(p->piece_columns, p->set_columns - within_set);
    box results = box_at(&p->results, of->results, of->axes, piece / p->column_pieces / p->sets);
    column_vector vectors[PIECE_COLUMNS / LANES];
    for (int64_t v = 0; v * LANES < columns; v++) vectors[v] = (column_vector){v * p->b_vector_stride, v * LANES};
    layout a = unpacked_layout(of);
    int64_t first = p->terms.count * slice / p->slices, end = p->terms.count * (slice + 1) / p->slices;
    for (int64_t index = first; index < end; index++) {
        box terms = box_at(&p->terms, of->terms, of->axes, index);
        block work = {
            .a = of->a.data + set * of->a.group + results.start[0] * of->a.row + terms.start[0] * of->a.term,
            .b = w.b,
            .c = w.sums,
            .vectors = vectors,
            .vector_count = divide_up(columns, LANES),
            .accumulate = index > first,
            .lanewise = p->lanewise,
        };
        pack_b(p, &terms, column, columns, w.b);
        if (p->lanewise) {
            a = pack_a(p, &results, &terms, work.a, column, columns, w.a);
            work.a = w.a;
        }
        multiply_regions(of, &results, &terms, &a, p->pitch, &w.tables, work);
    }
    finish_piece(p, &results, column, columns, w.sums, c);
}

static int64_t packed_a_size(const plan *p) {
    if (!p->lanewise) return 0;
    int64_t size = p->results.size[0] * p->terms.size[0] * p->pitch;
    for (int axis = 1; axis < p->of->axes; axis++)
        size *= span(p->of->maps[axis], p->results.size[axis], p->terms.size[axis]);
    return size;
}

/* Whether most results lie so near a border that some of their terms are left out. */
static bool is_mostly_border(const correlation *of) {
    double interior = 1;
    for (int axis = 1; axis < of->axes; axis++) {
        axis_map map = of->maps[axis];
        int64_t reach = (of->terms[axis] - 1) * map.term_step, width = of->results[axis] * map.result_step;
        int64_t lowest = map.offset + smaller(reach, 0), highest = map.offset + larger(reach, 0) + width - map.result_step;
        int64_t overhang = larger(0, -lowest) + larger(0, highest - (map.extent * map.divisor - 1));
        interior *= (double)larger(0, width - overhang) / width;
    }
    return interior < 0.5;
}

/* A region on a border has few results in each row, so there a box gives up positions for more rows. */
static grid cover_results(const correlation *of, int64_t most) {
    return cover(of->results, of->axes, most, is_mostly_border(of) ? BORDER_ROWS : 1);
}

static void choose_boxes(plan *p, int64_t wanted) {
    const correlation *of = p->of;
    int64_t row_bytes = p->pitch * sizeof(real);
    p->results = cover_results(of, SUMS_BYTES / row_bytes);
    int64_t most_terms = smaller(MOST_TERMS, BLOCK_BYTES / row_bytes);
    if (of->a.term * sizeof(real) >= PAGE_BYTES / 2) most_terms = smaller(most_terms, 64 * volume(of->terms, 1, of->axes));
    p->terms = cover(of->terms, of->axes, most_terms, 1);
    /* A packed a has to fit the cache as well. */
    while (packed_a_size(p) * sizeof(real) > SUMS_BYTES && larger(p->results.volume, p->terms.volume) > LEAST_RESULTS) {
        if (p->results.volume > p->terms.volume) p->results = cover_results(of, p->results.volume / 2);
        else p->terms = cover(of->terms, of->axes, p->terms.volume / 2, 1);
    }
    /* For more pieces, cut long sums into slices, or else the results into smaller boxes. */
    p->slices = 1;
    while (p->sets * p->column_pieces * p->results.count * p->slices < wanted) {
        int64_t slice_boxes = p->terms.count / p->slices;
        if (slice_boxes >= 2 && slice_boxes * p->terms.volume >= 4 * p->results.volume) p->slices *= 2;
        else if (p->results.volume >= 2 * LEAST_RESULTS) p->results = cover_results(of, divide_up(p->results.volume, 2));
        else break;
    }
}

int correlate(const correlation *of) {
    plan p = {.of = of, .lanewise = of->columns <= FEW_COLUMNS && of->groups * of->columns > FEW_COLUMNS};
    p.sets = p.lanewise ? 1 : of->groups;
    p.set_columns = of->groups / p.sets * of->columns;
    p.piece_columns = even_part(p.set_columns, p.lanewise ? LANEWISE_COLUMNS : PIECE_COLUMNS, LANES);
    p.column_pieces = divide_up(p.set_columns, p.piece_columns);
    p.pitch = round_up(p.piece_columns, LANES);
    int64_t results = volume(of->results, 0, of->axes), terms = volume(of->terms, 0, of->axes);
    double work = (double)results * terms + MOVE_COST * ((double)results + terms);
    int64_t wanted = pieces_worth(work * p.sets * p.column_pieces * p.pitch);
    choose_boxes(&p, wanted);
    p.b_vector_stride = spread_stride(p.terms.volume * LANES);
    p.packed_a_size = packed_a_size(&p);
    return run_job(&(job){
        .run = correlate_piece,
        .plan = &p,
        .pieces = p.sets * p.column_pieces * p.results.count,
        .slices = p.slices,
        .result = of->c.data,
        .result_size = results * of->groups * of->columns,
        .scratch_bytes = lay_out_workspace(&p, NULL, NULL),
        .serial = wanted == 1,
    });
}
