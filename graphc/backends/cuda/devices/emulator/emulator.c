/* The threads and the memory of the emulated GPU.
 *
 * Blocks and threads run from the last to the first, and each warp runs as far as it can before the next one
 * starts. So a kernel that relies on an order which CUDA does not promise gives wrong results. */
#undef _FORTIFY_SOURCE /* It forbids jumps between stacks. */
#define _XOPEN_SOURCE 700
#define _DEFAULT_SOURCE
#define _DARWIN_C_SOURCE
#define GC_EMULATOR_RUNTIME
#include "emulator.h"

#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

/* Memory. A block ends at a fence, pages that fault, but for a few bytes of alignment. Those bytes, and all
 * between the other fence and its start, hold a pattern that is NaN in every float type and must stay. */

enum { FENCE = 1 << 16, PAGE = 1 << 14, ALIGNMENT = 8, MARGIN = 256, POISON = 0xFF };

static size_t rounded(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }
static size_t open_size(size_t size) { return rounded(size + MARGIN + ALIGNMENT, PAGE); }
static char *end_of(char *start, size_t size) { return start + rounded(size, ALIGNMENT); }
static char canary(const char *at) { return (uintptr_t)at % 2 ? 0x7F : 0xF7; }

char *gc_map(size_t size) {
    size_t open = open_size(size);
    char *region = mmap(0, open + 2 * FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (region == MAP_FAILED || mprotect(region + FENCE, open, PROT_READ | PROT_WRITE)) return 0;
    return region + FENCE + open - rounded(size, ALIGNMENT);
}

void gc_unmap(char *start, size_t size) {
    munmap(end_of(start, size) - open_size(size) - FENCE, open_size(size) + 2 * FENCE);
}

static char pattern[PAGE + MARGIN + ALIGNMENT];
static size_t front_size(size_t size) { return open_size(size) - rounded(size, ALIGNMENT); }

void gc_poison(char *start, size_t size) {
    if (!pattern[0])
        for (size_t at = 0; at < sizeof pattern; at++) pattern[at] = canary((char *)at);
    memcpy(start - front_size(size), pattern, front_size(size));
    memset(start, POISON, size);
    for (char *at = start + size; at < end_of(start, size); at++) *at = canary(at);
}

int gc_is_intact(char *start, size_t size) {
    for (char *at = start + size; at < end_of(start, size); at++)
        if (*at != canary(at)) return 0;
    return !memcmp(start - front_size(size), pattern, front_size(size));
}

/* Threads. Those that cooperate are fibers, each with a stack of its own. */

enum { MAX_THREADS = 1024, WARP = 32, STACK = 1 << 18 };
enum { FINE, STRAY_ACCESS, DIVERGENCE };
typedef enum { AT_SHUFFLE, AT_BARRIER, DONE } state;

gc_dimensions threadIdx, blockIdx, blockDim, gridDim;
unsigned gc_lane;

static struct {
    jmp_buf resume;
    state state;
    uint64_t passed, received;
    unsigned source;
} fibers[MAX_THREADS];
static unsigned fiber_count, current;
static jmp_buf scheduler, failure;
static const gc_entry *entry;
static const int64_t *words;

static gc_dimensions unravelled(uint64_t number, gc_dimensions size) {
    return (gc_dimensions){number % size.x, number / size.x % size.y, number / size.x / size.y};
}

static void pause_as(state waiting) {
    fibers[current].state = waiting;
    if (!_setjmp(fibers[current].resume)) _longjmp(scheduler, 1);
}

void __syncthreads(void) { pause_as(AT_BARRIER); }

uint64_t gc_shuffle(uint64_t bits, unsigned source) {
    fibers[current].passed = bits, fibers[current].source = source % WARP;
    pause_as(AT_SHUFFLE);
    return fibers[current].received;
}

static void serve(void) {
    for (;;) {
        pause_as(DONE);
        entry->run(words);
    }
}

/* A context starts each fiber. Later switches are jumps, which need no system call. */
static void add_fiber(void) {
    static char *stacks[MAX_THREADS];
    ucontext_t context;
    current = fiber_count++;
    if (!stacks[current]) stacks[current] = gc_map(STACK);
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[current], context.uc_stack.ss_size = STACK, context.uc_link = 0;
    makecontext(&context, serve, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
}

static void resume(unsigned thread) {
    current = thread, gc_lane = thread % WARP, threadIdx = unravelled(thread, blockDim);
    if (!_setjmp(scheduler)) _longjmp(fibers[current].resume, 1);
}

static unsigned count_in(state wanted, unsigned first, unsigned last) {
    unsigned count = 0;
    for (unsigned thread = first; thread < last; thread++) count += fibers[thread].state == wanted;
    return count;
}

/* Runs the threads from `first` up to `last` until each is done or at a barrier. */
static void run_warp(unsigned first, unsigned last) {
    for (;;) {
        for (unsigned thread = last; thread-- > first;) resume(thread);
        unsigned shuffling = count_in(AT_SHUFFLE, first, last);
        if (!shuffling) return;
        if (shuffling != WARP) _longjmp(failure, DIVERGENCE);
        for (unsigned thread = first; thread < last; thread++)
            fibers[thread].received = fibers[first + fibers[thread].source].passed;
    }
}

static void run_cooperating_block(unsigned threads) {
    while (fiber_count < threads) add_fiber();
    memset(entry->shared_begin, POISON, entry->shared_end - entry->shared_begin);
    for (unsigned waiting = threads; waiting;) {
        for (unsigned warp = rounded(threads, WARP) / WARP; warp--;)
            run_warp(warp * WARP, warp * WARP + WARP < threads ? warp * WARP + WARP : threads);
        waiting = count_in(AT_BARRIER, 0, threads);
        if (waiting && waiting != threads) _longjmp(failure, DIVERGENCE);
    }
}

static void run_grid(void) {
    unsigned threads = blockDim.x * blockDim.y * blockDim.z;
    for (uint64_t block = (uint64_t)gridDim.x * gridDim.y * gridDim.z; block--;) {
        blockIdx = unravelled(block, gridDim);
        if (entry->cooperates) run_cooperating_block(threads);
        else
            for (unsigned thread = threads; thread--;) threadIdx = unravelled(thread, blockDim), entry->run(words);
    }
}

static void on_fault(int signal) { _longjmp(failure, STRAY_ACCESS); }

/* `launch` has the grid, the block, and then the kernel's arguments. */
int gc_emulate(const gc_entry *kernel, const int64_t *launch) {
    static struct sigaction ours = {.sa_handler = on_fault, .sa_flags = SA_NODEFER}, segment, bus;
    gridDim = (gc_dimensions){launch[0], launch[1], launch[2]};
    blockDim = (gc_dimensions){launch[3], launch[4], launch[5]};
    entry = kernel, words = launch + 6;
    sigaction(SIGSEGV, &ours, &segment), sigaction(SIGBUS, &ours, &bus);
    int fault = _setjmp(failure);
    /* After a fault the fibers are stuck in the kernel, so they start anew. */
    if (fault) fiber_count = 0;
    else run_grid();
    sigaction(SIGSEGV, &segment, 0), sigaction(SIGBUS, &bus, 0);
    return fault;
}
