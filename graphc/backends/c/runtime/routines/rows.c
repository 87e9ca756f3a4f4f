/* Shares many independent rows of work among the threads. */
#if GC_BITS == 64

#include "rows.h"

#include <stdatomic.h>

typedef struct {
    row_task task;
    void *const *arrays;
    const int64_t *parameters;
    int64_t rows, rows_per_piece;
    atomic_int status;
} row_job;

static void run_rows(void *context, int64_t piece, int worker) {
    (void)worker;
    row_job *job = context;
    int64_t first = piece * job->rows_per_piece, last = first + job->rows_per_piece;
    int status = job->task(job->arrays, job->parameters, first, last < job->rows ? last : job->rows);
    if (status != GC_OK) job->status = status;
}

int for_rows(row_task task, void *const *arrays, const int64_t *parameters, int64_t rows, int64_t cost) {
    enum { PIECE_COST = 50000 };
    row_job job = {task, arrays, parameters, rows, 1 + PIECE_COST / (cost + 1), GC_OK};
    if (rows <= job.rows_per_piece) return rows ? task(arrays, parameters, 0, rows) : GC_OK;
    gc_parallel((rows + job.rows_per_piece - 1) / job.rows_per_piece, run_rows, &job);
    return job.status;
}

#endif
