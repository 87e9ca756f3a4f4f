/* The interpreter of programs. encoding.py writes what this reads: 64-bit words, an opcode and its operands.
 *
 * Integers live in registers and arrays in slots. Below, r is a register's number and s a slot's.
 */
#ifndef GC_PROGRAM_H
#define GC_PROGRAM_H

#include "../include/kernel.h"
#include "runtime.h"

enum opcode {
    OP_END,
    /* r result, r, r. Sums and products saturate, so a size that overflows cannot be allocated. */
    OP_ADD, OP_MULTIPLY, OP_DIVIDE, OP_MIN, OP_MAX, OP_AT_LEAST,
    OP_SELECT,    /* r result, r condition, r, r */
    OP_MOVE,      /* r result, r */
    OP_JUMP,      /* r condition, distance from the next instruction if the condition is 0 */
    OP_NEXT,      /* r counter, r count, distance from the next instruction if there is another turn */
    OP_CHECK,     /* r condition, failure */
    OP_READ,      /* r result, s, offset, bytes of an element (negative if signed) */
    OP_ALLOCATE,  /* s, r bytes */
    OP_TAKE,      /* s, r bytes, s original */
    OP_ALIAS,     /* s, s original */
    OP_RELEASE,   /* s */
    OP_CUT,       /* see launch.c */
    OP_LAUNCH,    /* length, then see launch.c */
    OP_CALL,      /* length, timer, routine, failure, array count, s and r byte offset of each, r parameters */
    OP_CALLBACK,  /* length, timer, number, operand count, result count, a record (arrays.h) for each */
};

typedef struct {
    char *data;
    uintptr_t low, high;
    /* The counted block that holds the data, or NULL if the data is Python's. */
    void *block;
    /* A value that is no array, or an array that may be changed in place. */
    void *object;
} gc_slot;

typedef struct gc_frame {
    int64_t *registers;
    gc_slot *slots;
    /* The addresses of the program's kernels and routines. */
    void *const *functions;
    /* When profiling: the nanoseconds that each timed step has taken. */
    int64_t *timers;
    size_t held_bytes, peak_bytes;
    /* After GC_FAILED: which check or routine it was, and the routine's code. */
    int64_t failure, code;
    void *host;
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
void gc_cut(int64_t *registers, const int64_t *words);
void gc_launch(gc_frame *frame, const int64_t *words);

/* What the host provides (entry.c). The last two return GC_OK, GC_NO_MEMORY or GC_RAISED. */
void gc_host_long_work(gc_frame *frame);
int gc_host_poll(gc_frame *frame);
int gc_host_callback(gc_frame *frame, const int64_t *words);

#endif
