/* Runs the pieces of a product or convolution on the pool, each with scratch memory. */
#include <string.h>

#include "matmul.h"

/* A few microseconds of work: handing out less costs more than it saves. */
#define MIN_MULTIPLICATIONS (32768.0 * LANES)
#define MAX_PIECES 64
#define SUMMED_AT_ONCE 4096

int64_t pieces_worth(double multiplications) {
    /* Pieces grow in size as well as in number, since small ones repeat more packing. */
    int64_t pieces = 1;
    for (double needed = MIN_MULTIPLICATIONS; multiplications >= needed && pieces < MAX_PIECES;
         needed *= 8)
        pieces *= 2;
    return pieces;
}

typedef struct {
    const job *work;
    char *scratch;
    size_t scratch_stride;
    /* The results of all slices but the first. */
    real *copies;
} running_job;

static void run_piece(void *context, int64_t index, int worker) {
    const running_job *running = context;
    const job *work = running->work;
    int64_t slice = index / work->pieces;
    real *result = slice == 0 ? work->result : running->copies + (slice - 1) * work->result_size;
    work->run(work->plan, index % work->pieces, slice, result,
              running->scratch + worker * running->scratch_stride);
}

static void add_copies(void *context, int64_t index, int worker) {
    (void)worker;
    const running_job *running = context;
    const job *work = running->work;
    int64_t start = index * SUMMED_AT_ONCE, end = smaller(start + SUMMED_AT_ONCE, work->result_size);
    real *total = work->result;
    for (int64_t slice = 1; slice < work->slices; slice++) {
        const real *copy = running->copies + (slice - 1) * work->result_size;
        int64_t i = start;
        for (; i + LANES <= end; i += LANES) store(total + i, load(total + i) + load(copy + i));
        for (; i < end; i++) total[i] += copy[i];
    }
}

int run_job(const job *work) {
    int64_t count = work->pieces * work->slices;
    bool serial = work->serial || count == 1;
    size_t scratch_stride = round_up(work->scratch_bytes, GC_SLACK);
    size_t scratch_bytes = scratch_stride * (serial ? 1 : gc_threads());
    size_t copies_bytes = (work->slices - 1) * work->result_size * sizeof(real);
    char *memory = gc_allocate(scratch_bytes + copies_bytes);
    if (!memory) return GC_NO_MEMORY;
    running_job running = {work, memory, scratch_stride, (real *)(memory + scratch_bytes)};
    if (serial) {
        for (int64_t index = 0; index < count; index++) run_piece(&running, index, 0);
    } else {
        gc_parallel(count, run_piece, &running);
    }
    if (work->slices > 1) gc_parallel(divide_up(work->result_size, SUMMED_AT_ONCE), add_copies, &running);
    gc_release(memory);
    return GC_OK;
}
