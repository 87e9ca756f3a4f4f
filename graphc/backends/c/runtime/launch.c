/* Runs a launch: its rows are cut into pieces for the threads, and each piece into tiles.
 *
 * partition: r pieces, r rows of a piece, r rows of a tile, from r rows, r cost of a row, r most pieces,
 *            r positions of the widest row, multiple
 * launch:    r rows, r rows of a piece, r rows of a tile, fill count, kernel count, the fills, the kernels
 * fill:      view, r element count, bytes of an element, its bits, whether the count is for a piece or a row
 * kernel:    function, r positions of a row, view count, parameter count, timer, the views, r parameters
 * view:      s, r bytes for each worker, r bytes for each piece, r bytes back for each row before the tile
 */
#include <string.h>

#include "program.h"

/* A piece is worth a thread from about this many operations, some ten microseconds. */
#define PIECE_COST 262144.0
/* The kernels of a launch work on about this many positions at a time, which stay in the cache. */
#define TILE_POSITIONS 2048
#define VIEW_WORDS 4
#define FILL_WORDS (VIEW_WORDS + 4)

typedef struct {
    const gc_frame *frame;
    const int64_t *words;
} launch;

typedef struct {
    int64_t worker, piece, first_row, row_count;
} tile;

static gc_view view_of(const gc_frame *frame, const int64_t *view, const tile *tile) {
    const int64_t *r = frame->registers;
    const gc_slot *slot = &frame->slots[view[0]];
    int64_t shift = tile->worker * r[view[1]] + tile->piece * r[view[2]] - tile->first_row * r[view[3]];
    return (gc_view){(void *)((uintptr_t)slot->data + shift), slot->low, slot->high};
}

static void fill(const gc_frame *frame, const int64_t *words, const tile *tile, int is_first_tile) {
    int64_t count = frame->registers[words[4]], size = words[5], bits = words[6], is_per_piece = words[7];
    if (is_per_piece && !is_first_tile) return;
    char *to = view_of(frame, words, tile).data;
    if (!is_per_piece) to += tile->first_row * count * size, count *= tile->row_count;
    if (bits == 0 || size == 1) memset(to, (int)bits, count * size);
    else if (size == 2) for (int64_t i = 0; i < count; i++) ((int16_t *)to)[i] = (int16_t)bits;
    else if (size == 4) for (int64_t i = 0; i < count; i++) ((int32_t *)to)[i] = (int32_t)bits;
    else for (int64_t i = 0; i < count; i++) ((int64_t *)to)[i] = bits;
}

/* Returns the words after the kernel's. */
static const int64_t *run_kernel(const gc_frame *frame, const int64_t *words, const tile *tile) {
    int64_t row_size = frame->registers[words[1]], view_count = words[2], parameter_count = words[3];
    gc_view views[view_count + 1];
    int64_t parameters[parameter_count + 1];
    const int64_t *word = words + 5, start = gc_start_timer(frame);
    for (int64_t i = 0; i < view_count; i++, word += VIEW_WORDS) views[i] = view_of(frame, word, tile);
    for (int64_t i = 0; i < parameter_count; i++) parameters[i] = frame->registers[*word++];
    int64_t begin = tile->first_row * row_size, end = begin + tile->row_count * row_size;
    if (begin < end) ((gc_kernel)frame->functions[words[0]])(views, parameters, begin, end);
    if (tile->worker == 0) gc_stop_timer(frame, words[4], start);
    return word;
}

static void run_piece(void *context, int64_t piece, int worker) {
    const gc_frame *frame = ((launch *)context)->frame;
    const int64_t *words = ((launch *)context)->words, *r = frame->registers;
    int64_t start = piece * r[words[1]], tile_rows = r[words[2]];
    int64_t stop = r[words[0]] - start < r[words[1]] ? r[words[0]] : start + r[words[1]];
    tile tile = {worker, piece, start, 0};
    do {
        tile.row_count = stop - tile.first_row < tile_rows ? stop - tile.first_row : tile_rows;
        const int64_t *word = words + 5;
        for (int64_t i = 0; i < words[3]; i++, word += FILL_WORDS) fill(frame, word, &tile, tile.first_row == start);
        for (int64_t i = 0; i < words[4]; i++) word = run_kernel(frame, word, &tile);
        tile.first_row += tile.row_count;
    } while (tile.first_row < stop);
}

static int64_t divide_up(int64_t a, int64_t b) { return a <= b ? 1 : (a - 1) / b + 1; }

void gc_partition(int64_t *r, const int64_t *words) {
    int64_t rows = r[words[3]], most = r[words[5]], widest = r[words[6]], multiple = words[7];
    double worth = (double)rows * (double)r[words[4]] / PIECE_COST;
    /* An even count keeps two threads equally busy. */
    int64_t pieces = (worth < (double)most ? (int64_t)worth : most) / 2 * 2;
    int64_t piece_rows = pieces > 0 ? divide_up(rows, pieces) : rows > 0 ? rows : 1, tile_rows = piece_rows;
    if (widest > 0 && (double)tile_rows * (double)widest > TILE_POSITIONS)
        tile_rows = widest < TILE_POSITIONS ? TILE_POSITIONS / widest : 1;
    if (multiple > 1) {
        piece_rows = divide_up(piece_rows, multiple) * multiple;
        tile_rows = divide_up(tile_rows, multiple) * multiple;
    }
    r[words[0]] = divide_up(rows, piece_rows), r[words[1]] = piece_rows, r[words[2]] = tile_rows;
}

void gc_launch(gc_frame *frame, const int64_t *words) {
    int64_t rows = frame->registers[words[0]], piece_rows = frame->registers[words[1]];
    launch context = {frame, words};
    if (rows <= piece_rows) return run_piece(&context, 0, 0);
    gc_host_long_work(frame);
    gc_parallel((rows - 1) / piece_rows + 1, run_piece, &context);
}
