/* A small thread pool that survives fork and sleeps when it has no work.
 *
 * The pieces of all jobs are numbered in one sequence, so no counter is ever reset. A job then moves few cache lines
 * between cores, which is most of its cost when it is short. A worker that comes late finds its numbers taken.
 *
 * The atomics are sequentially consistent, which weakly ordered processors such as Arm need. In one place, each side
 * writes one variable and then reads the other's: `end` with `sleepers`. Writing `end` publishes the job, and adding
 * to `finished` publishes a worker's results. */
#include <stdatomic.h>

#include "platform.h"
#include "runtime.h"

/* Waking a sleeper costs more than many kernels, so a worker first polls for this long. */
#define POLL_NANOSECONDS 300000
/* A thread waits this long before it helps with another's range. The data of a piece follows it to the helper's
 * cache, which in a short job takes longer than the piece. */
#define PATIENCE_NANOSECONDS 3000
#define WORKER_STACK_BYTES (4 << 20)
#define MAX_RANGES 64

static struct {
    /* The job has the numbers from `first` up to `end`. Its task stays as long as one of them is unfinished. */
    _Alignas(GC_LINE_BYTES) atomic_llong end;
    atomic_llong first;
    gc_task task;
    void *context;
    /* Each thread has a range of the job's numbers. Those below `next` are taken. */
    struct {
        _Alignas(GC_LINE_BYTES) atomic_llong next;
    } ranges[MAX_RANGES];
    /* How many pieces the workers have finished, and how many were left to them. */
    _Alignas(GC_LINE_BYTES) atomic_llong finished;
    _Alignas(GC_LINE_BYTES) int64_t handed_over;
    atomic_int sleepers, taken;
    int started, was_helped;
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

static int range_count(void) { return thread_count < MAX_RANGES ? thread_count : MAX_RANGES; }

/* Runs what is left of a range of the job. A thread's own range has the same pieces in each job of a loop, so their
 * data is still in its cache. */
static void take_range(int64_t first, int64_t count, int owner, int worker) {
    int ranges = range_count(), range = owner % ranges;
    int64_t low = first + (range * count + ranges - 1) / ranges, run = 0;
    int64_t high = first + ((range + 1) * count + ranges - 1) / ranges;
    atomic_llong *next = &pool.ranges[range].next;
    for (long long seen = atomic_load(next), number; (number = seen > low ? seen : low) < high;) {
        if (!atomic_compare_exchange_weak(next, &seen, number + 1)) continue;
        pool.task(pool.context, number - first, worker);
        seen = number + 1, run++;
    }
    if (worker == 0) pool.handed_over -= run;
    else if (run > 0) atomic_fetch_add(&pool.finished, run);
}

static void help(int64_t first, int64_t count, int worker) {
    for (int i = 1; i < range_count(); i++) take_range(first, count, worker + i, worker);
}

/* Whether `counter` reaches `target` before the patience runs out. */
static int soon_reaches(atomic_llong *counter, int64_t target) {
    for (int64_t deadline = gc_nanoseconds() + PATIENCE_NANOSECONDS; atomic_load(counter) < target; gc_pause())
        if (gc_nanoseconds() > deadline) return 0;
    return 1;
}

/* Returns the end of the next job. */
static int64_t await_job(int64_t last_end) {
    int64_t deadline = gc_nanoseconds() + POLL_NANOSECONDS;
    for (unsigned iteration = 0; atomic_load(&pool.end) == last_end; iteration++) {
        if (!relax(iteration) || gc_nanoseconds() < deadline) continue;
        gc_lock(&pool.lock);
        atomic_fetch_add(&pool.sleepers, 1);
        while (atomic_load(&pool.end) == last_end) gc_wait(&pool.wake, &pool.lock);
        atomic_fetch_sub(&pool.sleepers, 1);
        gc_unlock(&pool.lock);
    }
    return atomic_load(&pool.end);
}

static gc_thread_result work(void *argument) {
    int worker = (int)(intptr_t)argument;
    for (int64_t end = 0;;) {
        end = await_job(end);
        int64_t first = atomic_load(&pool.first);
        /* A later job has begun. */
        if (first >= end) continue;
        take_range(first, end - first, worker, worker);
        if (!soon_reaches(&pool.end, end + 1)) help(first, end - first, worker);
    }
    return 0;
}

/* A child of fork has none of the threads: it starts its own at its first job. */
static void forget_workers(void) {
    pool.started = 0;
    pool.first = pool.end;
    pool.finished = pool.handed_over = 0;
    pool.sleepers = pool.taken = 0;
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
    int64_t first = atomic_load(&pool.end), earlier = pool.handed_over;
    pool.task = task;
    pool.context = context;
    pool.handed_over += count;
    /* The store to `end` orders this one too. */
    atomic_store_explicit(&pool.first, first, memory_order_relaxed);
    atomic_store(&pool.end, first + count);
    if (atomic_load(&pool.sleepers) > 0) {
        gc_lock(&pool.lock);
        gc_wake_all(&pool.wake);
        gc_unlock(&pool.lock);
    }
    take_range(first, count, 0, 0);
    /* Workers that did nothing of the last job are asleep, or have no core. */
    if (!pool.was_helped || !soon_reaches(&pool.finished, pool.handed_over)) help(first, count, 0);
    pool.was_helped = pool.handed_over > earlier;
    for (unsigned iteration = 0; atomic_load(&pool.finished) < pool.handed_over; iteration++) relax(iteration);
    atomic_store(&pool.taken, 0);
}
