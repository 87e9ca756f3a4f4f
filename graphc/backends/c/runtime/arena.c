/* Large blocks, cut from a few mappings and joined again when they are free.
 *
 * The smallest gap that fits is taken, so blocks of all sizes share the same pages. memory.c holds the lock. */
#include "platform.h"
#include "runtime.h"

#define HUGE_PAGE_BYTES ((size_t)2 << 20)
/* A smaller rest stays with the block. */
#define MIN_GAP_BYTES 4096

/* It takes the first GC_SLACK bytes of its chunk. */
typedef struct chunk {
    /* All chunks, by segment and then by address. */
    struct chunk *before, *after;
    size_t bytes;
    bool is_free, starts_segment;
} chunk;

static chunk ends = {&ends, &ends, 0, false, true};

static size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

static chunk *insert_after(chunk *earlier, void *address, size_t bytes, bool starts_segment) {
    chunk *made = address;
    *made = (chunk){earlier, earlier->after, bytes, true, starts_segment};
    return made->before->after = made->after->before = made;
}

static void take_out(chunk *gone) { gone->before->after = gone->after, gone->after->before = gone->before; }

static chunk *add_segment(size_t least) {
    size_t sizes[] = {least > GC_SEGMENT_BYTES ? least : GC_SEGMENT_BYTES, least};
    /* Under a limit on the address space, the smaller may still fit. */
    for (int i = 0; i < 2; i++) {
        size_t bytes = round_up(sizes[i], HUGE_PAGE_BYTES);
        void *start = gc_map_pages(bytes);
        if (start) return insert_after(ends.before, start, bytes, true);
    }
    return NULL;
}

void *gc_arena_take(size_t bytes) {
    bytes = round_up(bytes, GC_SLACK) + GC_SLACK;
    chunk *found = NULL;
    for (chunk *at = ends.after; at != &ends; at = at->after)
        if (at->is_free && at->bytes >= bytes && (!found || at->bytes < found->bytes)) found = at;
    if (!found && !(found = add_segment(bytes))) return NULL;
    if (found->bytes >= bytes + MIN_GAP_BYTES) {
        insert_after(found, (char *)found + bytes, found->bytes - bytes, false);
        found->bytes = bytes;
    }
    found->is_free = false;
    return (char *)found + GC_SLACK;
}

static void join_with_before(chunk *later) {
    if (later->starts_segment || !later->is_free || !later->before->is_free) return;
    later->before->bytes += later->bytes;
    take_out(later);
}

void gc_arena_give(void *memory) {
    chunk *given = (chunk *)((char *)memory - GC_SLACK);
    given->is_free = true;
    join_with_before(given->after);
    join_with_before(given);
}

void gc_arena_trim(void) {
    for (chunk *at = ends.after, *next; at != &ends; at = next) {
        next = at->after;
        uintptr_t first = round_up((uintptr_t)(at + 1), HUGE_PAGE_BYTES);
        uintptr_t end = ((uintptr_t)at + at->bytes) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
        if (at->is_free && at->starts_segment && next->starts_segment) take_out(at), gc_unmap_pages(at, at->bytes);
        else if (at->is_free && first < end) gc_discard_pages((void *)first, end - first);
    }
}
