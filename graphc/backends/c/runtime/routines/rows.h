/* Shares many independent rows of work among the threads. */
#ifndef GC_ROWS_H
#define GC_ROWS_H

#include "runtime.h"

/* Does rows `first` to `last` - 1 of a routine's call, and returns what the routine would. */
typedef int (*row_task)(void *const *arrays, const int64_t *parameters, int64_t first, int64_t last);

/* `cost` is about the nanoseconds that one row takes. */
#define for_rows gc_for_rows
int for_rows(row_task task, void *const *arrays, const int64_t *parameters, int64_t rows, int64_t cost);

#endif
