/* The runtime's functions, for a library of routines. An export links the runtime itself instead. */
#include "runtime.h"

typedef struct {
    __typeof__(gc_parallel) *parallel;
    __typeof__(gc_threads) *threads;
    __typeof__(gc_allocate) *allocate;
    __typeof__(gc_release) *release;
    __typeof__(gc_has_workspace) *has_workspace;
} runtime_table;

GC_TABLE(runtime_table, gc_runtime, "gc_parallel gc_threads gc_allocate gc_release gc_has_workspace");

void gc_parallel(int64_t count, gc_task task, void *context) { gc_runtime.parallel(count, task, context); }
int gc_threads(void) { return gc_runtime.threads(); }
void *gc_allocate(size_t bytes) { return gc_runtime.allocate(bytes); }
void gc_release(void *block) { gc_runtime.release(block); }
int gc_has_workspace(void) { return gc_runtime.has_workspace(); }
