/* What the fixed runtime offers to its routines: threads and memory. */
#ifndef GC_RUNTIME_H
#define GC_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

/* Threads (pool.c) */

/* One piece of a parallel job. `worker` is below gc_threads(), and no two pieces of a job that run at
 * the same time share it, so it can index scratch memory. */
typedef void (*gc_task)(void *context, int64_t piece, int worker);

/* Runs pieces 0 to count - 1, handed out dynamically, and returns when all are done. A single piece, or
 * a job that finds the pool busy, runs on the calling thread as worker 0. */
void gc_parallel(int64_t count, gc_task task, void *context);
int gc_threads(void);
void gc_set_threads(int count);
int64_t gc_nanoseconds(void);

/* Memory (memory.c) */

/* Blocks are aligned to GC_SLACK bytes, and that many bytes before and after them may be read. */
#define GC_SLACK 128

/* Returns a recycled block with one reference, or NULL. Its content is undefined. */
void *gc_allocate(size_t bytes);
void gc_retain(void *block);
/* Drops one reference. NULL is ignored. */
void gc_release(void *block);
int gc_is_shared(const void *block);
/* Tells the allocator how much one call holds at its peak, so that it keeps that much for the next. */
void gc_expect(size_t bytes);

/* Until it leaves, the calling thread takes all blocks from `memory`, with no lock, and runs each job by itself.
 * Entering fails if `bytes` are too few to begin with. Leaving gives the bytes that were used. */
int gc_enter_workspace(void *memory, size_t bytes);
size_t gc_leave_workspace(void);
int gc_has_workspace(void);

/* For memory.c alone (arena.c). The last gives all free pages back to the system. */
void *gc_arena_take(size_t bytes);
void gc_arena_give(void *memory);
void gc_arena_trim(void);

/* A library leaves no symbol undefined, as Windows demands. It reaches what lies outside through a table: a
 * structure of addresses, with their names in a string. toolchain/tables.py fills it. */
#define GC_TABLE(type, name, names) GC_EXPANDED_TABLE(type, name, names)
#define GC_EXPANDED_TABLE(type, name, names) type name; const char name##_names[] = names

/* Routines (routines/) */

/* A routine gets its arrays, operands first, and its integer parameters. It returns GC_OK,
 * GC_NO_MEMORY, or a positive code of its own. It runs without the GIL. */
typedef int (*gc_routine)(void *const *arrays, const int64_t *parameters);
enum { GC_OK = 0, GC_NO_MEMORY = -1 };

/* Each file in routines/ is compiled once for each floating type, with GC_BITS set to 32 or 64. */
#if GC_BITS == 32
typedef float real;
#define GC_TYPED(name) name##_float32
#elif GC_BITS == 64
typedef double real;
#define GC_TYPED(name) name##_float64
#endif

#endif
