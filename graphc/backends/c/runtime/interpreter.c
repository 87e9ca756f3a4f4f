/* Runs the steps of a program. */
#include <string.h>

#include "program.h"

/* A routine whose arrays hold this many bytes lets other Python threads run. */
#define LONG_CALL_BYTES 32768
#define MAX_CALL_OPERANDS 256

/* A dropped block up to this size is kept at hand. AddressSanitizer must see each one go. */
#ifdef __SANITIZE_ADDRESS__
#define LARGEST_SPARE_BYTES 0
#else
#define LARGEST_SPARE_BYTES (256 << 10)
#endif
#define MAX_SPARES 16

static void release_spares(gc_frame *frame) {
    while (frame->spare_count > 0) gc_release(frame->spares[--frame->spare_count].block);
}

void gc_clear_slot(gc_frame *frame, gc_slot *slot) {
    if (slot->block && gc_is_shared(slot->block)) {
        gc_release(slot->block);
    } else if (slot->block) {
        uintptr_t span = slot->high - slot->low;
        frame->held_bytes -= span;
        if (frame->spares && span <= LARGEST_SPARE_BYTES) {
            if (frame->spare_count == MAX_SPARES) release_spares(frame);
            frame->spares[frame->spare_count++] = (gc_spare){slot->block, span};
        } else {
            gc_release(slot->block);
        }
    }
    *slot = (gc_slot){0};
}

/* A spare block of just that size, or NULL. */
static char *take_spare(gc_frame *frame, int64_t bytes) {
    for (int i = bytes >= 0 ? frame->spare_count : 0; i-- > 0;) {
        gc_spare *spare = &frame->spares[i];
        if (spare->span != (uintptr_t)bytes + 2 * GC_SLACK) continue;
        char *block = spare->block;
        *spare = frame->spares[--frame->spare_count];
        return block;
    }
    return NULL;
}

static void note_peaks(const gc_frame *frame, int64_t slot, int64_t bytes) {
    if ((int64_t)frame->peak_bytes > frame->peaks[0]) frame->peaks[0] = frame->peak_bytes;
    if (bytes > frame->peaks[1 + slot]) frame->peaks[1 + slot] = bytes;
}

int gc_fill_slot(gc_frame *frame, gc_slot *slot, int64_t bytes) {
    gc_clear_slot(frame, slot);
    char *block = take_spare(frame, bytes);
    if (!block) block = gc_allocate((size_t)bytes);
    if (!block) return frame->failure = slot - frame->slots, frame->code = bytes, GC_NO_MEMORY;
    *slot = (gc_slot){block, (uintptr_t)block - GC_SLACK, (uintptr_t)block + bytes + GC_SLACK, block, NULL};
    frame->held_bytes += slot->high - slot->low;
    if (frame->held_bytes > frame->peak_bytes) gc_expect(frame->peak_bytes = frame->held_bytes);
    if (frame->peaks) note_peaks(frame, slot - frame->slots, bytes);
    return GC_OK;
}

static int reuse(gc_frame *frame, gc_slot *slot, int64_t bytes, gc_slot *original) {
    if (original->block ? gc_is_shared(original->block) : !original->object) {
        if (gc_fill_slot(frame, slot, bytes) != GC_OK) return GC_NO_MEMORY;
        memcpy(slot->data, original->data, bytes);
        return GC_OK;
    }
    gc_clear_slot(frame, slot);
    *slot = *original;
    if (original->block) *original = (gc_slot){0};
    return GC_OK;
}

static void alias(gc_frame *frame, gc_slot *slot, gc_slot *original, int is_last_use) {
    gc_slot copy = *original;
    if (is_last_use) *original = (gc_slot){0};
    else if (copy.block) gc_retain(copy.block);
    /* Only the input itself may be changed in place. */
    if (copy.data) copy.object = NULL;
    gc_clear_slot(frame, slot);
    *slot = copy;
}

static int64_t read_integer(const char *data, int64_t offset, int64_t size) {
    switch (size) {
    case -1: return ((const int8_t *)data)[offset];
    case -2: return ((const int16_t *)data)[offset];
    case -4: return ((const int32_t *)data)[offset];
    case 1: return ((const uint8_t *)data)[offset];
    case 2: return ((const uint16_t *)data)[offset];
    case 4: return ((const uint32_t *)data)[offset];
    case 8: return ((const int64_t *)data)[offset] < 0 ? INT64_MAX : ((const int64_t *)data)[offset];
    default: return ((const int64_t *)data)[offset];
    }
}

static int call(gc_frame *frame, const int64_t *words, const int64_t *end) {
    void *arrays[MAX_CALL_OPERANDS];
    int64_t parameters[MAX_CALL_OPERANDS];
    const int64_t *word = words + 3;
    size_t bytes = 0;
    for (int64_t i = 0; i < words[2]; i++, word += 2) {
        const gc_slot *slot = &frame->slots[word[0]];
        arrays[i] = slot->data + frame->registers[word[1]];
        bytes += slot->high - slot->low;
    }
    for (int64_t i = 0; word < end; i++) parameters[i] = frame->registers[*word++];
    if (bytes >= LONG_CALL_BYTES) gc_host_long_work(frame);
    int code = ((gc_routine)frame->functions[words[0]])(arrays, parameters);
    if (code == GC_OK) return GC_OK;
    frame->failure = words[1];
    frame->code = code;
    return code == GC_NO_MEMORY ? GC_NO_MEMORY : GC_FAILED;
}

static int64_t saturated_sum(int64_t a, int64_t b) {
    int64_t sum;
    return !__builtin_add_overflow(a, b, &sum) ? sum : a < 0 ? INT64_MIN : INT64_MAX;
}

static int64_t saturated_product(int64_t a, int64_t b) {
    int64_t product;
    return !__builtin_mul_overflow(a, b, &product) ? product : (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

static int poll(gc_frame *frame) {
    if (frame->shared_status && *frame->shared_status != GC_OK) return *frame->shared_status;
    return gc_host_poll(frame);
}

static int interpret(gc_frame *frame, const int64_t *w) {
    int64_t *r = frame->registers;
    gc_slot *s = frame->slots;
    for (int status = GC_OK;;) {
        switch (w[0]) {
        case OP_END: return GC_OK;
        case OP_ADD: r[w[1]] = saturated_sum(r[w[2]], r[w[3]]), w += 4; continue;
        case OP_MULTIPLY: r[w[1]] = saturated_product(r[w[2]], r[w[3]]), w += 4; continue;
        case OP_DIVIDE: r[w[1]] = gc_floordiv_int64(r[w[2]], r[w[3]]), w += 4; continue;
        case OP_MIN: r[w[1]] = r[w[2]] < r[w[3]] ? r[w[2]] : r[w[3]], w += 4; continue;
        case OP_MAX: r[w[1]] = r[w[2]] > r[w[3]] ? r[w[2]] : r[w[3]], w += 4; continue;
        case OP_AT_LEAST: r[w[1]] = r[w[2]] >= r[w[3]], w += 4; continue;
        case OP_SELECT: r[w[1]] = r[w[2]] ? r[w[3]] : r[w[4]], w += 5; continue;
        case OP_MOVE: r[w[1]] = r[w[2]], w += 3; continue;
        case OP_JUMP: w += 3 + (r[w[1]] ? 0 : w[2]); continue;
        case OP_READ: r[w[1]] = read_integer(s[w[2]].data, w[3], w[4]), w += 5; continue;
        case OP_ALIAS: alias(frame, &s[w[1]], &s[w[2]], w[3]), w += 4; continue;
        case OP_COPY: memcpy(s[w[1]].data + r[w[3]], s[w[2]].data + r[w[4]], r[w[5]]), w += 6; continue;
        case OP_RELEASE: gc_clear_slot(frame, &s[w[1]]), w += 2; continue;
        case OP_PARTITION: gc_partition(r, w + 1), w += 9; continue;
        case OP_LAUNCH: gc_launch(frame, w + 2), w += w[1]; continue;
        case OP_CHECK:
            if (!r[w[1]]) return frame->failure = w[2], GC_FAILED;
            w += 3;
            continue;
        case OP_NEXT: status = poll(frame), w += 4 + (++r[w[1]] < r[w[2]] ? w[3] : 0); break;
        case OP_ALLOCATE: status = gc_fill_slot(frame, &s[w[1]], r[w[2]]), w += 3; break;
        case OP_REUSE: status = reuse(frame, &s[w[1]], r[w[2]], &s[w[3]]), w += 4; break;
        case OP_PARALLEL_FOR: status = gc_parallel_for(frame, w + 2), w += w[1]; break;
        case OP_CALL:
        case OP_CALLBACK: {
            int64_t start = gc_start_timer(frame);
            status = w[0] == OP_CALL ? call(frame, w + 3, w + w[1]) : gc_host_callback(frame, w + 3);
            gc_stop_timer(frame, w[2], start);
            w += w[1];
        }
        }
        if (status != GC_OK) return status;
    }
}

int gc_run(gc_frame *frame, const int64_t *code) {
    gc_spare spares[MAX_SPARES];
    frame->spares = spares;
    int status = interpret(frame, code);
    release_spares(frame);
    frame->spares = NULL;
    return status;
}
