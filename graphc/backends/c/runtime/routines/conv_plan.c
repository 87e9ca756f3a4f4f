/* Decides, from the sizes alone, how a correlation is cut into pieces and into boxes that fit the cache. */
#include "conv.h"

/* The sums of a piece and one packed box of b share the second-level cache with a. */
#define SUMS_BYTES (160 << 10)
#define PACKED_B_BYTES (80 << 10)
#define MAX_TERMS 512
/* Planes of a that lie this far apart take a page each, and only so many pages are quick to reach. */
#define DISTANT_BYTES 2048
#define MAX_DISTANT_PLANES 64
/* A smaller box would spend too much of its time on packing. */
#define MIN_VOLUME 96
/* Shorter lines are slow to transpose. */
#define MIN_LINE 32
#define BORDER_ROWS 24
/* Moving an element takes about as long as this many multiplications in a full tile. */
#define MOVE_COST 8

grid cover(const int64_t *extents, int axes, int64_t most, int64_t least_outer) {
    grid boxes = {.volume = 1, .count = 1};
    int64_t most_inner = smaller(most, larger(most / smaller(least_outer, extents[0]), MIN_LINE));
    for (int axis = axes - 1; axis >= 0; axis--) {
        int64_t room = axis == 0 ? most / boxes.volume : boxes.count > 1 ? 1 : most_inner / boxes.volume;
        boxes.size[axis] = even_part(extents[axis], larger(1, room), 1);
        boxes.volume *= boxes.size[axis];
        boxes.count *= divide_up(extents[axis], boxes.size[axis]);
    }
    return boxes;
}

box box_at(const grid *boxes, const int64_t *extents, int axes, int64_t index) {
    box found;
    for (int axis = axes - 1; axis >= 0; axis--) {
        int64_t count = divide_up(extents[axis], boxes->size[axis]);
        found.start[axis] = index % count * boxes->size[axis];
        found.size[axis] = smaller(boxes->size[axis], extents[axis] - found.start[axis]);
        index /= count;
    }
    return found;
}

/* Whether most results lie so near a border that some of their terms are left out. */
static bool is_mostly_border(const correlation *of) {
    double interior = 1;
    for (int axis = 1; axis < of->axes; axis++) {
        axis_map map = of->maps[axis];
        int64_t reach = (of->terms[axis] - 1) * map.term_step, width = of->results[axis] * map.result_step;
        int64_t lowest = map.offset + smaller(reach, 0),
                highest = map.offset + larger(reach, 0) + width - map.result_step;
        int64_t overhang = larger(0, -lowest) + larger(0, highest - (map.extent * map.divisor - 1));
        interior *= (double)larger(0, width - overhang) / width;
    }
    return interior < 0.5;
}

/* A region on a border has few results in each row, so there a box gives up positions for more rows. */
static grid cover_results(const correlation *of, int64_t most) {
    return cover(of->results, of->axes, most, is_mostly_border(of) ? BORDER_ROWS : 1);
}

static int64_t packed_a_size(const correlation_plan *p) {
    if (!p->lanewise) return 0;
    int64_t size = p->results.size[0] * p->terms.size[0] * p->pitch;
    for (int axis = 1; axis < p->of->axes; axis++)
        size *= span(p->of->maps[axis], p->results.size[axis], p->terms.size[axis]);
    return size;
}

static void fit_cache(correlation_plan *p) {
    const correlation *of = p->of;
    int64_t pitch_bytes = p->pitch * sizeof(real);
    int64_t most_terms = smaller(MAX_TERMS, PACKED_B_BYTES / pitch_bytes);
    if (of->a.term * sizeof(real) >= DISTANT_BYTES)
        most_terms = smaller(most_terms, MAX_DISTANT_PLANES * volume(of->terms, 1, of->axes));
    p->terms = cover(of->terms, of->axes, most_terms, 1);
    p->results = cover_results(of, SUMS_BYTES / pitch_bytes);
    while (packed_a_size(p) * sizeof(real) > SUMS_BYTES) {
        if (larger(p->results.volume, p->terms.volume) <= MIN_VOLUME) break;
        if (p->results.volume > p->terms.volume)
            p->results = cover_results(of, p->results.volume / 2);
        else
            p->terms = cover(of->terms, of->axes, p->terms.volume / 2, 1);
    }
}

/* For more pieces, cuts long sums into slices, or else the results into smaller boxes. */
static void share_out(correlation_plan *p, int64_t wanted) {
    while (p->sets * p->column_pieces * p->results.count * p->slices < wanted) {
        int64_t slice_boxes = p->terms.count / p->slices;
        if (slice_boxes >= 2 && slice_boxes * p->terms.volume >= 4 * p->results.volume)
            p->slices *= 2;
        else if (p->results.volume >= 2 * MIN_VOLUME)
            p->results = cover_results(p->of, divide_up(p->results.volume, 2));
        else
            break;
    }
}

static bool has_positions(const correlation *of) {
    for (int axis = 1; axis < of->axes; axis++)
        if (of->maps[axis].extent == 0) return false;
    return true;
}

correlation_plan plan_correlation(const correlation *of) {
    correlation_plan p = {.of = of, .slices = 1};
    p.lanewise = of->columns <= FEW_COLUMNS && of->groups * of->columns > FEW_COLUMNS && has_positions(of);
    p.sets = p.lanewise ? 1 : of->groups;
    p.set_columns = of->groups / p.sets * of->columns;
    /* Lanewise tiles share nothing, so nothing is gained by a piece that is wider than one of them. */
    p.piece_columns = even_part(p.set_columns, p.lanewise ? 4 * LANES : MAX_PIECE_COLUMNS, LANES);
    p.column_pieces = divide_up(p.set_columns, p.piece_columns);
    p.pitch = round_up(p.piece_columns, LANES);
    fit_cache(&p);

    double results = volume(of->results, 0, of->axes), terms = volume(of->terms, 0, of->axes);
    double per_column = results * terms + MOVE_COST * (results + terms);
    int64_t wanted = pieces_worth(per_column * p.sets * p.column_pieces * p.pitch);
    share_out(&p, wanted);
    p.serial = wanted == 1;
    p.has_subtotals = divide_up(p.terms.count, p.slices) > BOXES_PER_SUBTOTAL;
    p.b_vector_stride = spread_stride(p.terms.volume * LANES);
    p.packed_a_size = packed_a_size(&p);
    return p;
}
