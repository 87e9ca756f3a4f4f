/* Runs the iterations of a loop at the same time, each in a frame of its own.
 *
 * parallel for: r counter, r count, the body up to OP_END
 */
#include <string.h>

#include "program.h"

typedef struct {
    gc_frame *parent;
    const int64_t *words;
    atomic_int status;
} parallel_loop;

static void run_iteration(void *context, int64_t iteration, int worker) {
    parallel_loop *all = context;
    gc_frame *parent = all->parent;
    if (all->status != GC_OK) return;
    size_t slot_count = parent->slot_count, register_bytes = parent->register_count * sizeof(int64_t);
    gc_slot *slots = gc_allocate(slot_count * sizeof(gc_slot) + register_bytes);
    gc_frame frame = {
        .slots = slots,
        .functions = parent->functions,
        .shared_status = &all->status,
        /* Only the calling thread may talk to Python. */
        .timers = worker == 0 ? parent->timers : NULL,
        .peaks = worker == 0 ? parent->peaks : NULL,
        .held_bytes = parent->held_bytes,
        .host = worker == 0 ? parent->host : NULL,
    };
    int status = GC_NO_MEMORY, none = GC_OK;
    if (slots) {
        frame.registers = memcpy(slots + slot_count, parent->registers, register_bytes);
        frame.registers[all->words[0]] = iteration;
        for (int64_t i = 0; i < parent->slot_count; i++)
            slots[i] = (gc_slot){parent->slots[i].data, parent->slots[i].low, parent->slots[i].high};
        status = gc_run(&frame, all->words + 2);
        for (size_t i = 0; i < slot_count; i++) gc_release(slots[i].block);
        gc_release(slots);
    }
    /* A signal's exception is set already, so it goes before any other failure. */
    if (status == GC_RAISED) all->status = GC_RAISED;
    else if (status != GC_OK && atomic_compare_exchange_strong(&all->status, &none, status))
        parent->failure = frame.failure, parent->code = frame.code;
}

int gc_parallel_for(gc_frame *frame, const int64_t *words) {
    parallel_loop all = {frame, words, GC_OK};
    int64_t count = frame->registers[words[1]];
    if (count > 1) gc_host_long_work(frame);
    gc_parallel(count, run_iteration, &all);
    return all.status;
}
