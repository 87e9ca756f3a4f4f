/* Counted blocks. Fresh pages cost as much as a memory-bound kernel, so small blocks are recycled by size
 * class, and large ones through arena.c. */
#include <stdatomic.h>

#include "platform.h"
#include "runtime.h"

#define SMALLEST_BYTES 256
#define LARGEST_BYTES ((size_t)1 << 46)
#define LARGEST_CLASS_BYTES ((size_t)256 << 10)
#define CLASS_COUNT 72
#define IN_ARENA (-1)
/* AddressSanitizer sees a stray or a late access only if blocks have their exact size, and are not recycled. */
#ifdef __SANITIZE_ADDRESS__
#define IS_SANITIZED 1
#else
#define IS_SANITIZED 0
#endif
/* Idle memory that is kept on top of the largest working set of one call. */
#define SPARE_BYTES ((size_t)128 << 20)

/* The header lies before the leading slack, so that a read of the slack never meets the count. */
#define HEADER_BYTES (2 * GC_SLACK)

typedef struct header {
    atomic_llong references;
    int size_class;
    size_t capacity;
    struct header *next_idle;
} header;

/* Memory that a caller lends. It starts with this, and each block has a size class, however large it is. */
typedef struct {
    char *start, *next, *end;
    header *idle[4 * 46];
} workspace;

static _Thread_local workspace *lent;
static header *idle[CLASS_COUNT];
static size_t idle_bytes;
static atomic_size_t largest_call_bytes;
static atomic_flag locked = ATOMIC_FLAG_INIT;

static void lock(void) {
    while (atomic_flag_test_and_set_explicit(&locked, memory_order_acquire)) gc_yield();
}

static void unlock(void) { atomic_flag_clear_explicit(&locked, memory_order_release); }

__attribute__((constructor)) static void watch_forks(void) { gc_on_fork(lock, unlock, unlock); }

static header *header_of(const void *block) { return (header *)((char *)block - HEADER_BYTES); }

/* There are four classes to each power of two. */
static int size_class_of(size_t bytes, size_t *capacity) {
    if (bytes < SMALLEST_BYTES) bytes = SMALLEST_BYTES;
    int shift = 61 - __builtin_clzll(bytes - 1);
    size_t quarters = ((bytes - 1) >> shift) + 1;
    *capacity = quarters << shift;
    return 4 * shift + (int)quarters - 5;
}

static void free_idle_blocks(void) {
    for (int size_class = 0; size_class < CLASS_COUNT; size_class++) {
        while (idle[size_class]) {
            header *block = idle[size_class];
            idle[size_class] = block->next_idle;
            gc_aligned_free(block);
        }
    }
    gc_arena_trim();
    idle_bytes = 0;
}

static header *take_block(int size_class, size_t capacity) {
    size_t bytes = HEADER_BYTES + capacity + GC_SLACK;
    void *block = size_class == IN_ARENA ? gc_arena_take(bytes) : idle[size_class];
    if (size_class != IN_ARENA) {
        if (!block) return gc_aligned_malloc(bytes, GC_SLACK);
        idle[size_class] = idle[size_class]->next_idle;
    }
    idle_bytes -= idle_bytes < capacity ? idle_bytes : capacity;
    return block;
}

static char *aligned(char *address) { return address + -(uintptr_t)address % GC_SLACK; }

int gc_enter_workspace(void *memory, size_t bytes) {
    if (!memory || bytes < sizeof(workspace) + 2 * GC_SLACK) return GC_NO_MEMORY;
    lent = (workspace *)aligned(memory);
    *lent = (workspace){memory, aligned((char *)(lent + 1)), (char *)memory + bytes, {0}};
    return GC_OK;
}

size_t gc_leave_workspace(void) {
    size_t used = lent->next - lent->start + GC_SLACK;
    return lent = NULL, used;
}

int gc_has_workspace(void) { return lent != NULL; }

static header *take_lent_block(int size_class, size_t capacity) {
    header *block = lent->idle[size_class];
    if (block) return lent->idle[size_class] = block->next_idle, block;
    size_t bytes = (HEADER_BYTES + capacity + 2 * GC_SLACK - 1) / GC_SLACK * GC_SLACK;
    if (bytes > (size_t)(lent->end - lent->next)) return NULL;
    return (header *)((lent->next += bytes) - bytes);
}

void *gc_allocate(size_t bytes) {
    if (bytes > LARGEST_BYTES) return NULL;
    size_t capacity = bytes;
    header *block;
    int size_class;
    if (lent) {
        size_class = size_class_of(bytes, &capacity);
        block = take_lent_block(size_class, capacity);
    } else {
        size_class = IS_SANITIZED ? 0 : bytes > LARGEST_CLASS_BYTES ? IN_ARENA : size_class_of(bytes, &capacity);
        lock();
        block = take_block(size_class, capacity);
        if (!block) free_idle_blocks(), block = take_block(size_class, capacity);
        unlock();
    }
    if (!block) return NULL;
    atomic_store_explicit(&block->references, 1, memory_order_relaxed);
    block->size_class = size_class;
    block->capacity = capacity;
    return (char *)block + HEADER_BYTES;
}

void gc_retain(void *block) { atomic_fetch_add(&header_of(block)->references, 1); }

int gc_is_shared(const void *block) { return atomic_load(&header_of(block)->references) > 1; }

void gc_release(void *data) {
    if (!data) return;
    header *block = header_of(data);
    if (gc_is_shared(data) && atomic_fetch_sub(&block->references, 1) > 1) return;
    if (lent) {
        block->next_idle = lent->idle[block->size_class], lent->idle[block->size_class] = block;
        return;
    }
    if (IS_SANITIZED) return gc_aligned_free(block);
    size_t limit = SPARE_BYTES + 2 * atomic_load_explicit(&largest_call_bytes, memory_order_relaxed);
    lock();
    idle_bytes += block->capacity;
    if (block->size_class == IN_ARENA) gc_arena_give(block);
    else block->next_idle = idle[block->size_class], idle[block->size_class] = block;
    /* Starting afresh also drops the classes that nobody asks for any more. */
    if (idle_bytes > limit) free_idle_blocks();
    unlock();
}

void gc_expect(size_t bytes) {
    if (bytes > atomic_load_explicit(&largest_call_bytes, memory_order_relaxed))
        atomic_store_explicit(&largest_call_bytes, bytes, memory_order_relaxed);
}
