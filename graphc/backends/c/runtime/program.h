/* The interpreter of programs. encoding.py writes what this reads: 64-bit words, an opcode and its operands.
 *
 * Integers live in registers and arrays in slots. Below, r is a register's number and s a slot's.
 */
#ifndef GC_PROGRAM_H
#define GC_PROGRAM_H

#include <stdatomic.h>

#include "../include/kernel.h"
#include "runtime.h"

enum opcode {
    OP_END,
    /* r result, r, r. Sums and products saturate, so a size that overflows cannot be allocated. */
    OP_ADD, OP_MULTIPLY, OP_DIVIDE, OP_MIN, OP_MAX, OP_AT_LEAST,
    OP_SELECT,       /* r result, r condition, r, r */
    OP_MOVE,         /* r result, r */
    OP_JUMP,         /* r condition, distance from the next instruction if the condition is 0 */
    OP_NEXT,         /* r counter, r count, distance from the next instruction if there is another iteration */
    OP_CHECK,        /* r condition, failure */
    OP_READ,         /* r result, s, offset, bytes of an element (negative if signed) */
    OP_ALLOCATE,     /* s, r bytes */
    OP_REUSE,        /* s, r bytes, s original */
    OP_ALIAS,        /* s, s original, whether that is not used again */
    OP_COPY,         /* s target, s source, r byte offset in each, r bytes */
    OP_RELEASE,      /* s */
    OP_PARTITION,    /* see launch.c */
    OP_LAUNCH,       /* length, then see launch.c */
    OP_CALL,         /* length, timer, routine, failure, array count, s and r offset of each, r parameters */
    OP_CALLBACK,     /* length, timer, number, operand count, result count, a record for each */
    OP_PARALLEL_FOR, /* length, then see parallel_for.c */
};

/* The start of a program's words. The last five fields say where each section begins. */
typedef struct {
    int64_t register_count, slot_count, argument_count, cell_count, result_count, update_count, is_single;
    int64_t registers; /* their first values; register 0 is the number of threads */
    int64_t inputs;    /* for each argument and cell: whether it is donated, and its record */
    int64_t outputs;   /* for each result and update: its cell, whether the last steps change it, its record */
    int64_t steps, last_steps;
} gc_header;

/* How a program describes one array. For an incoming one, a negative extent e is a static one, ~e. */
typedef struct {
    int64_t slot;
    /* The address of its NumPy dtype, or 0 for a value that is no array. */
    int64_t dtype;
    int64_t item_size, rank;
    /* Registers. */
    int64_t extents[];
} gc_record;

static inline const gc_record *gc_next_record(const gc_record *record) {
    return (const gc_record *)(record->extents + record->rank);
}

typedef struct {
    char *data;
    uintptr_t low, high;
    /* The counted block that holds the data, or NULL if the data is Python's. */
    void *block;
    /* A value that is no array, or an array that may be changed in place. */
    void *object;
} gc_slot;

typedef struct {
    void *block;
    uintptr_t span;
} gc_spare;

typedef struct gc_frame {
    int64_t *registers;
    gc_slot *slots;
    int64_t register_count, slot_count;
    /* The addresses of the program's kernels and routines. */
    void *const *functions;
    /* When profiling: the nanoseconds that each timed step has taken. */
    int64_t *timers;
    /* When profiling: the most bytes that a call has held, and then the most for each slot. */
    int64_t *peaks;
    size_t held_bytes, peak_bytes;
    /* After GC_FAILED: which check or routine it was, and the routine's code.
     * After GC_NO_MEMORY in a step that allocates: its slot, and the bytes. */
    int64_t failure, code;
    /* NULL on a thread that is not Python's. */
    void *host;
    /* For one of several iterations that run at once: whether any has failed. */
    atomic_int *shared_status;
    /* Small blocks that it has dropped. Taking those again needs no lock, and they are in its core's cache. */
    gc_spare *spares;
    int spare_count;
} gc_frame;

/* Beside GC_OK and GC_NO_MEMORY. With GC_RAISED, the host holds an exception. */
enum { GC_FAILED = 1, GC_RAISED = 2 };

static inline int64_t gc_start_timer(const gc_frame *frame) { return frame->timers ? gc_nanoseconds() : 0; }

static inline void gc_stop_timer(const gc_frame *frame, int64_t timer, int64_t start) {
    if (frame->timers) frame->timers[timer] += gc_nanoseconds() - start;
}

int gc_run(gc_frame *frame, const int64_t *code);
int gc_fill_slot(gc_frame *frame, gc_slot *slot, int64_t bytes);
void gc_clear_slot(gc_frame *frame, gc_slot *slot);
void gc_partition(int64_t *registers, const int64_t *words);
void gc_launch(gc_frame *frame, const int64_t *words);
int gc_parallel_for(gc_frame *frame, const int64_t *words);

/* What the host provides (entry.c). The last two return GC_OK, GC_NO_MEMORY or GC_RAISED. */
void gc_host_long_work(gc_frame *frame);
int gc_host_poll(gc_frame *frame);
int gc_host_callback(gc_frame *frame, const int64_t *words);

#endif
