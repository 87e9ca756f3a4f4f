/* Splits a correlation into regions that are plain matrix products.
 *
 * Along each axis the results fall into runs that sum over the same terms: the interior, each distance
 * from a border, and each phase of a divisor. One run from every axis makes a region. */
#include "conv.h"

/* Copying from this far back does not wait for the store that it reads. */
#define LONG_COPY 8

static int64_t greatest_common_divisor(int64_t a, int64_t b) {
    return b ? greatest_common_divisor(b, a % b) : a;
}

/* How many of 0, step, 2 * step, ... are below `limit`, up to `most`. */
static int64_t steps_below(int64_t limit, int64_t step, int64_t most) {
    return limit <= 0 ? 0 : limit > (most - 1) * step ? most : divide_up(limit, step);
}

/* Splits a run whose positions may leave [0, extent) into runs whose positions do not. Both steps in a
 * are positive. Returns the end of the list. */
static run *clip_run(run whole, int64_t extent, run *next) {
    const progression *results = &whole.results, *terms = &whole.terms;
    int64_t reach = (terms->count - 1) * terms->step.a, last_first = -1, last_end = -1;
    for (int64_t i = 0, count; i < results->count; i += count) {
        int64_t position = results->first.a + i * results->step.a;
        int64_t first = steps_below(-position, terms->step.a, terms->count);
        int64_t end = steps_below(extent - position, terms->step.a, terms->count);
        bool interior = terms->count > 0 && end - first == terms->count;
        count = interior ? steps_below(extent - reach - position, results->step.a, results->count - i) : 1;
        if (first == end) first = end = 0;
        if (first == last_first && end == last_end) {
            next[-1].results.count += count;
            continue;
        }
        *next++ = (run){
            {count, {position, results->first.other + i * results->step.other}, results->step},
            {end - first,
             {first * terms->step.a, terms->first.other + first * terms->step.other},
             terms->step},
        };
        last_first = first;
        last_end = end;
    }
    return next;
}

/* Lists the runs of one axis, in positions and in indices within the boxes. Returns the end of the list. */
static run *find_runs(axis_map map, int64_t result_start, int64_t result_count, int64_t term_start,
                      int64_t term_count, run *next) {
    /* Terms are taken in the order in which their positions rise. */
    int64_t direction = map.term_step < 0 ? -1 : 1, rise = direction * map.term_step;
    int64_t lowest_term = direction < 0 ? term_count - 1 : 0;
    int64_t common = greatest_common_divisor(rise, map.divisor), period = map.divisor / common;
    for (int64_t phase = 0; phase < smaller(map.divisor, result_count); phase++) {
        int64_t numerator = map.offset + (result_start + phase) * map.result_step +
                            (term_start + lowest_term) * map.term_step;
        int64_t skipped = 0;
        while (skipped < term_count && (numerator + skipped * rise) % map.divisor != 0) skipped++;
        run whole = {
            {divide_up(result_count - phase, map.divisor),
             {(numerator + skipped * rise) / map.divisor, phase},
             {map.result_step, map.divisor}},
            {divide_up(term_count - skipped, period),
             {0, lowest_term + direction * skipped},
             {rise / common, direction * period}},
        };
        next = clip_run(whole, map.extent, next);
    }
    return next;
}

/* Turns positions and indices into offsets. */
static void scale(progression *line, int64_t a_stride, int64_t other_stride) {
    line->first = (place){line->first.a * a_stride, line->first.other * other_stride};
    line->step = (place){line->step.a * a_stride, line->step.other * other_stride};
}

/* Lists each sum of one place from every line, the last line varying fastest. Returns their number. */
static int64_t combine(place *table, const progression *lines, int axes) {
    typedef int64_t pair __attribute__((vector_size(sizeof(place)), aligned(sizeof(int64_t)), may_alias));
    pair *places = (pair *)table, first = {0, 0};
    for (int axis = 0; axis < axes; axis++) {
        if (lines[axis].count == 0) return 0;
        first += *(const pair *)&lines[axis].first;
    }
    places[0] = first;
    int64_t count = 1;
    for (int axis = axes - 1; axis >= 0; axis--) {
        pair step = *(const pair *)&lines[axis].step;
        int64_t total = count * lines[axis].count;
        if (count >= LONG_COPY) {
#pragma GCC unroll 4
            for (int64_t at = count; at < total; at++) places[at] = places[at - count] + step;
        } else {
            for (int64_t i = 0; i < count; i++) {
                pair value = places[i];
#pragma GCC unroll 4
                for (int64_t at = i + count; at < total; at += count) places[at] = value += step;
            }
        }
        count = total;
    }
    return count;
}

static place exchanged(place at) { return (place){at.other, at.a}; }

static void multiply_region(const correlation *of, run *const *runs, const tables *scratch, block work) {
    int last = of->axes - 1;
    progression rows[MAX_AXES], terms[MAX_AXES];
    for (int axis = 0; axis <= last; axis++) {
        rows[axis] = runs[axis]->results;
        terms[axis] = runs[axis]->terms;
        if (terms[axis].count == 0 && work.accumulate) return;
    }
    work.rows = scratch->rows;
    work.terms = scratch->terms;
    progression *line = &rows[last];
    const progression *taps = &terms[last];
    bool is_adjacent = !work.lanewise && line->step.a == 1;

    if (is_adjacent && of->columns <= FEW_COLUMNS && line->count >= LANES) {
        for (progression *along = terms; along <= taps; along++)
            *along = (progression){along->count, exchanged(along->first), exchanged(along->step)};
        work.row_count = combine(scratch->rows, rows, last);
        work.term_count = combine(scratch->terms, terms, of->axes);
        multiply_lines(&work, line, of->columns);
        return;
    }
    if (is_adjacent && taps->step.a == 1 && taps->count >= 2 && line->count >= MIN_SLIDING_LINE) {
        work.row_count = combine(scratch->rows, rows, last);
        work.term_count = combine(scratch->terms, terms, last);
        int64_t done = multiply_sliding(&work, line, taps);
        if (done == line->count) return;
        /* Plain tiles take the end of each line. */
        line->count -= done;
        line->first = (place){line->first.a + done, line->first.other + done * line->step.other};
    }
    work.row_count = combine(scratch->rows, rows, of->axes);
    work.term_count = combine(scratch->terms, terms, of->axes);
    multiply_block(&work);
}

void multiply_regions(const correlation *of, const box *results, const box *terms, const layout *a,
                      int64_t c_pitch, const tables *scratch, block work) {
    run *first[MAX_AXES], *end[MAX_AXES], *chosen[MAX_AXES], *next = scratch->runs;
    int64_t c_stride = c_pitch, b_stride = LANES;
    for (int axis = of->axes - 1; axis > 0; axis--) {
        chosen[axis] = first[axis] = next;
        end[axis] = next = find_runs(of->maps[axis], results->start[axis], results->size[axis],
                                     terms->start[axis], terms->size[axis], next);
        for (run *each = first[axis]; each < end[axis]; each++) {
            each->results.first.a -= a->origin[axis];
            scale(&each->results, a->stride[axis], c_stride);
            scale(&each->terms, a->stride[axis], b_stride);
        }
        c_stride *= results->size[axis];
        b_stride *= terms->size[axis];
    }
    chosen[0] = &(run){
        {results->size[0], {0, 0}, {a->row_stride, c_stride}},
        {terms->size[0], {0, 0}, {a->term_stride, b_stride}},
    };

    for (int axis = 1; axis > 0;) {
        multiply_region(of, chosen, scratch, work);
        for (axis = of->axes - 1; axis > 0 && ++chosen[axis] == end[axis]; axis--) chosen[axis] = first[axis];
    }
}
