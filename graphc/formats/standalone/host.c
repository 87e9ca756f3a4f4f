#include "host.h"

#include <string.h>

#include "platform.h"

#define MAX_THREADS 1024

void gc_host_long_work(gc_frame *frame) {}
int gc_host_poll(gc_frame *frame) { return GC_OK; }
/* A graph that needs Python is not exported. */
int gc_host_callback(gc_frame *frame, const int64_t *words) { return GC_FAILED; }

static gc_mutex threads_lock = GC_NEW_MUTEX, state_lock = GC_NEW_MUTEX;
static atomic_int are_threads_fixed;

/* Returns whether `count` is the number of threads from now on. */
static int fix_threads(int count) {
    gc_lock(&threads_lock);
    if (!are_threads_fixed) gc_set_threads(count);
    are_threads_fixed = 1;
    gc_unlock(&threads_lock);
    return gc_threads() == count;
}

int gc_choose_threads(int count) {
    if (count < 1 || count > MAX_THREADS)
        return gc_report(GC_HOST_BAD_ARGUMENT, "There can be 1 to %d threads, not %d.", MAX_THREADS, count);
    if (!fix_threads(count))
        return gc_report(GC_HOST_BAD_ARGUMENT, "The number of threads is fixed at %d already.", gc_threads());
    return GC_HOST_OK;
}

static int default_threads(void) {
    const char *asked = getenv("OMP_NUM_THREADS");
    long count = asked ? strtol(asked, NULL, 10) : 0;
    if (count < 1) count = gc_processor_count();
    return count < 1 ? 1 : count > MAX_THREADS ? MAX_THREADS : (int)count;
}

/* Copies each output into `made`, and then hands them all over. That last part cannot fail. */
static int deliver(const gc_model *model, const gc_frame *frame, void **made, gc_tensor *results) {
    const gc_header *h = (const gc_header *)model->words;
    for (int is_copied = 0; is_copied <= 1; is_copied++) {
        const int64_t *word = model->words + h->outputs;
        for (int64_t i = 0; i < h->result_count; i++) {
            const gc_record *record = (const gc_record *)(word + 2);
            word = (const int64_t *)gc_next_record(record);
            int64_t update = i - (h->result_count - model->update_count);
            gc_tensor *to = update < 0 ? &results[i] : &model->cells[model->updated[update]];
            size_t bytes = record->item_size;
            for (int axis = 0; axis < record->rank; axis++) {
                bytes *= frame->registers[record->extents[axis]];
                if (is_copied) to->shape[axis] = frame->registers[record->extents[axis]];
            }
            if (is_copied) {
                if (to->is_owned) free(to->data);
                to->data = made[i], to->is_owned = 1, made[i] = NULL;
            } else if (!(made[i] = malloc(bytes ? bytes : 1))) {
                return GC_HOST_NO_MEMORY;
            } else if (bytes) {
                memcpy(made[i], frame->slots[record->slot].data, bytes);
            }
        }
    }
    return GC_HOST_OK;
}

int gc_call(const gc_model *model, const gc_tensor *arguments, gc_tensor *results) {
    if (!are_threads_fixed) fix_threads(default_threads());
    if (model->update_count) gc_lock(&state_lock);
    int code = gc_call_with(model, arguments, results, deliver);
    if (model->update_count) gc_unlock(&state_lock);
    return code == GC_HOST_NO_MEMORY ? gc_report(code, "There is not enough memory. Check the shapes.") : code;
}
