/* Runs a program on plain buffers, with no Python. */
#include "plain_call.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local char message[512];

const char *gc_last_message(void) { return message; }

int gc_report(int code, const char *format, ...) {
    va_list details;
    va_start(details, format);
    vsnprintf(message, sizeof message, format, details);
    va_end(details);
    return code;
}

/* Points the record's slot at `value`, and sets the registers of its free extents. */
static int bind_input(gc_frame *frame, const gc_record *record, const gc_tensor *value, int number) {
    int64_t span = record->item_size, is_empty = 0;
    for (int axis = 0; axis < record->rank; axis++) {
        long long extent = value->shape[axis], wanted = ~record->extents[axis];
        if (wanted >= 0 && extent != wanted)
            return gc_report(GC_HOST_BAD_ARGUMENT, "Axis %d of input %d must have the extent %lld, not %lld.",
                             axis, number, wanted, extent);
        /* As in NumPy, the extents of an empty array must not overflow either. */
        if (extent < 0 || __builtin_mul_overflow(span, extent ? extent : 1, &span))
            return gc_report(GC_HOST_BAD_ARGUMENT, "Axis %d of input %d cannot have the extent %lld.", axis,
                             number, extent);
        if (wanted < 0) frame->registers[record->extents[axis]] = extent;
        is_empty |= extent == 0;
    }
    static int64_t nothing;
    char *data = is_empty ? (char *)&nothing : value->data;
    if (!data) return gc_report(GC_HOST_BAD_ARGUMENT, "The data of input %d is NULL.", number);
    frame->slots[record->slot] = (gc_slot){data, (uintptr_t)data, (uintptr_t)data + (is_empty ? 0 : span)};
    return GC_HOST_OK;
}

static int report_failure(const gc_model *model, const gc_frame *frame) {
    const gc_message *found = model->messages;
    while (found->text && (found->failure != frame->failure || found->code != frame->code)) found++;
    if (!found->text)
        return gc_report(GC_HOST_CHECK_FAILED, "A routine failed with the code %lld.", (long long)frame->code);
    if (found->is_unusual) return GC_HOST_UNUSUAL_DATA;
    /* The margin is room for one more number. */
    char *to = message, *limit = message + sizeof message - 24;
    for (char *from = (char *)found->text; *from && to < limit; from++) {
        if (*from != 1) *to++ = *from;
        else to += snprintf(to, 24, "%lld", (long long)frame->registers[strtol(from + 1, &from, 10)]);
    }
    *to = 0;
    return GC_HOST_CHECK_FAILED;
}

/* Copies each output into the caller's memory. Nothing is written unless all results fit. */
static int fill_in(const gc_model *model, const gc_frame *frame, void **unused, gc_tensor *results) {
    const gc_header *h = (const gc_header *)model->words;
    for (int is_checked = 0; is_checked <= 1; is_checked++) {
        const int64_t *word = model->words + h->outputs;
        for (int i = 0; i < h->result_count; i++) {
            const gc_record *record = (const gc_record *)(word + 2);
            word = (const int64_t *)gc_next_record(record);
            long long count = 1;
            for (int axis = 0; axis < record->rank; axis++) {
                count *= frame->registers[record->extents[axis]];
                if (results[i].shape) results[i].shape[axis] = frame->registers[record->extents[axis]];
            }
            if (count && (count > results[i].room || !results[i].data))
                return gc_report(GC_HOST_BAD_ARGUMENT, "Output %d needs room for %lld elements.", i, count);
            if (is_checked && count) memmove(results[i].data, frame->slots[record->slot].data, count * record->item_size);
        }
    }
    return GC_HOST_OK;
}

static int run(const gc_model *model, gc_frame *frame, const gc_tensor *arguments) {
    const gc_header *h = (const gc_header *)model->words;
    const int64_t *word = model->words + h->inputs;
    for (int i = 0; i < h->argument_count + h->cell_count; i++) {
        const gc_record *record = (const gc_record *)(word + 1);
        const gc_tensor *value = i < h->argument_count ? &arguments[i] : &model->cells[i - h->argument_count];
        if (bind_input(frame, record, value, i) != GC_HOST_OK) return GC_HOST_BAD_ARGUMENT;
        word = (const int64_t *)gc_next_record(record);
    }
    int status = gc_run(frame, model->words + h->steps);
    return status == GC_OK ? GC_HOST_OK : status == GC_NO_MEMORY ? GC_HOST_NO_MEMORY : report_failure(model, frame);
}

int gc_call_with(const gc_model *model, const gc_tensor *arguments, gc_tensor *results, gc_delivery hand_over) {
    const gc_header *h = (const gc_header *)model->words;
    message[0] = 0;
    /* One block holds the slots, the copies of the results and the registers. */
    size_t cleared = h->slot_count * sizeof(gc_slot) + h->result_count * sizeof(void *);
    size_t register_bytes = h->register_count * sizeof(int64_t), before = (cleared + 7) / 8 * 8;
    gc_slot *slots = gc_allocate(before + register_bytes);
    if (!slots) return GC_HOST_NO_MEMORY;
    void **made = (void **)(slots + h->slot_count);
    gc_frame frame = {
        .registers = memcpy((char *)slots + before, model->words + h->registers, register_bytes),
        .slots = memset(slots, 0, cleared),
        .register_count = h->register_count,
        .slot_count = h->slot_count,
        .functions = model->functions,
    };
    frame.registers[0] = gc_has_workspace() ? 1 : gc_threads();
    int code = run(model, &frame, arguments);
    if (code == GC_HOST_OK) code = hand_over(model, &frame, made, results);
    for (int64_t i = 0; i < h->slot_count; i++) gc_release(slots[i].block);
    for (int64_t i = 0; i < h->result_count; i++)
        if (made[i]) free(made[i]);
    gc_release(slots);
    return code;
}

static _Thread_local size_t work_bytes;

size_t gc_last_work_bytes(void) { return work_bytes; }

int gc_call_within(const gc_model *model, const gc_tensor *arguments, gc_tensor *results, void *work, size_t bytes) {
    int code = GC_HOST_NO_MEMORY;
    if (gc_enter_workspace(work, bytes) == GC_OK) {
        code = gc_call_with(model, arguments, results, fill_in);
        work_bytes = gc_leave_workspace();
    }
    return code == GC_HOST_NO_MEMORY ? gc_report(code, "The workspace of %zu bytes is too small.", bytes) : code;
}
