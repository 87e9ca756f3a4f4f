/* A small thread pool that survives fork and sleeps when it has no work.
 *
 * Its atomics are sequentially consistent, which weakly ordered processors such as Arm need. In two places, each
 * side writes one variable and then reads the other's: `epoch` with `inside`, and `epoch` with `sleepers`.
 * Opening an epoch publishes the job's plain fields, and leaving `inside` publishes a worker's results. */
#include <stdatomic.h>

#include "platform.h"
#include "runtime.h"

/* Waking a sleeper costs more than many kernels, so a worker first polls for this long. */
#define POLL_NANOSECONDS 300000
#define WORKER_STACK_BYTES (4 << 20)
#define MAX_RANGES 64

static struct {
    gc_task task;
    void *context;
    /* Each thread has a range of the pieces. */
    struct {
        _Alignas(GC_LINE_BYTES) atomic_llong next;
        int64_t end;
    } ranges[MAX_RANGES];
    int range_count;
    /* Odd while a job is open to workers. */
    _Alignas(GC_LINE_BYTES) atomic_ullong epoch;
    _Alignas(GC_LINE_BYTES) atomic_int inside;
    atomic_int sleepers, taken;
    int started;
    gc_mutex lock;
    gc_condition wake;
} pool = {.lock = GC_NEW_MUTEX, .wake = GC_NEW_CONDITION};

static int thread_count = 1;

int gc_threads(void) { return thread_count; }

/* Only before the first job: scratch memory is sized by this count. */
void gc_set_threads(int count) { thread_count = count < 1 ? 1 : count; }

int64_t gc_nanoseconds(void) { return gc_clock_nanoseconds(); }

/* One iteration of a polling loop. Returns true on the iterations where it gave the core away. */
static int relax(unsigned iteration) {
    if (iteration % 256 == 255) return gc_yield(), 1;
    return gc_pause(), 0;
}

/* A thread starts on its own range, whose data it may still have in its cache from the last job. Then it helps
 * the others. */
static void take_pieces(int worker) {
    for (int i = 0; i < pool.range_count; i++) {
        int range = (worker + i) % pool.range_count;
        for (int64_t piece; (piece = atomic_fetch_add(&pool.ranges[range].next, 1)) < pool.ranges[range].end;)
            pool.task(pool.context, piece, worker);
    }
}

static uint64_t await_change(uint64_t seen) {
    int64_t deadline = gc_nanoseconds() + POLL_NANOSECONDS;
    for (unsigned iteration = 0; atomic_load(&pool.epoch) == seen; iteration++) {
        if (!relax(iteration) || gc_nanoseconds() < deadline) continue;
        gc_lock(&pool.lock);
        atomic_fetch_add(&pool.sleepers, 1);
        while (atomic_load(&pool.epoch) == seen) gc_wait(&pool.wake, &pool.lock);
        atomic_fetch_sub(&pool.sleepers, 1);
        gc_unlock(&pool.lock);
    }
    return atomic_load(&pool.epoch);
}

static gc_thread_result work(void *worker) {
    for (uint64_t seen = 0;;) {
        seen = await_change(seen);
        if (seen % 2 == 0) continue;
        /* Announce first, then look again: the job's owner waits for all who are inside. */
        atomic_fetch_add(&pool.inside, 1);
        if (atomic_load(&pool.epoch) == seen) take_pieces((int)(intptr_t)worker);
        atomic_fetch_sub(&pool.inside, 1);
    }
    return 0;
}

/* A child of fork has none of the threads: it starts its own at its first job. */
static void forget_workers(void) {
    pool.started = 0;
    pool.epoch = 0;
    pool.inside = pool.sleepers = pool.taken = 0;
    pool.lock = (gc_mutex)GC_NEW_MUTEX;
    pool.wake = (gc_condition)GC_NEW_CONDITION;
}

__attribute__((constructor)) static void watch_forks(void) { gc_on_fork(NULL, NULL, forget_workers); }

static void start_workers(void) {
    for (intptr_t worker = 1; worker < thread_count; worker++)
        if (!gc_start_thread(work, (void *)worker, WORKER_STACK_BYTES)) break;
    pool.started = 1;
}

void gc_parallel(int64_t count, gc_task task, void *context) {
    if (count <= 1 || thread_count == 1 || gc_has_workspace() || atomic_exchange(&pool.taken, 1)) {
        for (int64_t piece = 0; piece < count; piece++) task(context, piece, 0);
        return;
    }
    if (!pool.started) start_workers();
    pool.task = task;
    pool.context = context;
    int ranges = pool.range_count = thread_count < MAX_RANGES ? thread_count : MAX_RANGES;
    for (int range = 0; range < ranges; range++) {
        atomic_store_explicit(&pool.ranges[range].next, range * count / ranges, memory_order_relaxed);
        pool.ranges[range].end = (range + 1) * count / ranges;
    }
    atomic_fetch_add(&pool.epoch, 1);
    if (atomic_load(&pool.sleepers) > 0) {
        gc_lock(&pool.lock);
        gc_wake_all(&pool.wake);
        gc_unlock(&pool.lock);
    }
    take_pieces(0);
    atomic_fetch_add(&pool.epoch, 1);
    for (unsigned iteration = 0; atomic_load(&pool.inside) > 0; iteration++) relax(iteration);
    atomic_store(&pool.taken, 0);
}
