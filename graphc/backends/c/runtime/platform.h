/* All that the runtime asks of an operating system or a processor. toolchain/target.py is Python's side. */
#ifndef GC_PLATFORM_H
#define GC_PLATFORM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Apple's chips have cache lines of this size, and Intel's fetch theirs in pairs. */
#define GC_LINE_BYTES 128

/* For each turn of a loop that polls. */
static inline void gc_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

#ifndef _WIN32 /* Linux and macOS */

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Threads */

typedef pthread_mutex_t gc_mutex;
typedef pthread_cond_t gc_condition;
#define GC_NEW_MUTEX PTHREAD_MUTEX_INITIALIZER
#define GC_NEW_CONDITION PTHREAD_COND_INITIALIZER

static inline void gc_lock(gc_mutex *mutex) { pthread_mutex_lock(mutex); }
static inline void gc_unlock(gc_mutex *mutex) { pthread_mutex_unlock(mutex); }
static inline void gc_wait(gc_condition *condition, gc_mutex *held) { pthread_cond_wait(condition, held); }
static inline void gc_wake_all(gc_condition *condition) { pthread_cond_broadcast(condition); }
static inline void gc_yield(void) { sched_yield(); }
static inline long gc_processor_count(void) { return sysconf(_SC_NPROCESSORS_ONLN); }

typedef void *gc_thread_result;

/* Nobody joins the thread. It inherits a full mask of signals, which leaves Ctrl-C to Python's threads. */
static inline bool gc_start_thread(gc_thread_result (*work)(void *), void *argument, size_t stack_bytes) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    bool has_started = pthread_create(&thread, &attributes, work, argument) == 0;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

static inline void gc_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    pthread_atfork(before, in_parent, in_child);
}

/* Under a key, each thread has one block from malloc, which is freed when the thread ends. */
typedef pthread_key_t gc_thread_key;
static inline void gc_make_key(gc_thread_key *key) { pthread_key_create(key, free); }
static inline void gc_free_with_thread(gc_thread_key key, void *block) { pthread_setspecific(key, block); }

/* Clocks */

static inline int64_t gc_read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static inline int64_t gc_clock_nanoseconds(void) { return gc_read_clock(CLOCK_MONOTONIC); }

/* Quicker to read, and right to some milliseconds. */
static inline int64_t gc_rough_milliseconds(void) {
#ifdef CLOCK_MONOTONIC_COARSE
    return gc_read_clock(CLOCK_MONOTONIC_COARSE) / 1000000;
#else
    return gc_clock_nanoseconds() / 1000000;
#endif
}

/* Memory */

static inline void *gc_aligned_malloc(size_t bytes, size_t alignment) {
    void *block;
    return posix_memalign(&block, alignment, bytes) == 0 ? block : NULL;
}

static inline void gc_aligned_free(void *block) { free(block); }

/* How much to map at a time. Only the pages that are touched take memory. */
#define GC_SEGMENT_BYTES ((size_t)1 << 30)

static inline void *gc_map_pages(size_t bytes) {
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (start == MAP_FAILED) return NULL;
#ifdef MADV_HUGEPAGE
    madvise(start, bytes, MADV_HUGEPAGE);
#endif
    return start;
}

static inline void gc_unmap_pages(void *start, size_t bytes) { munmap(start, bytes); }

/* The pages stay usable, but the system may take their memory. To macOS, MADV_DONTNEED is only a hint. */
static inline void gc_discard_pages(void *start, size_t bytes) {
#ifdef __APPLE__
    madvise(start, bytes, MADV_FREE);
#else
    madvise(start, bytes, MADV_DONTNEED);
#endif
}

/* Shared libraries. A path is what Python's os.fsencode gives. */

static inline void *gc_open_library(const char *path) { return dlopen(path, RTLD_NOW | RTLD_LOCAL); }
static inline void *gc_find_symbol(void *library, const char *name) { return dlsym(library, name); }
static inline void gc_close_library(void *library) { dlclose(library); }

#else /* Windows: the same names, in the same order */

#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <string.h>
#include <windows.h>

typedef SRWLOCK gc_mutex;
typedef CONDITION_VARIABLE gc_condition;
#define GC_NEW_MUTEX SRWLOCK_INIT
#define GC_NEW_CONDITION CONDITION_VARIABLE_INIT

static inline void gc_lock(gc_mutex *mutex) { AcquireSRWLockExclusive(mutex); }
static inline void gc_unlock(gc_mutex *mutex) { ReleaseSRWLockExclusive(mutex); }
static inline void gc_wait(gc_condition *condition, gc_mutex *held) {
    SleepConditionVariableSRW(condition, held, INFINITE, 0);
}
static inline void gc_wake_all(gc_condition *condition) { WakeAllConditionVariable(condition); }
static inline void gc_yield(void) { SwitchToThread(); }
static inline long gc_processor_count(void) { return GetActiveProcessorCount(ALL_PROCESSOR_GROUPS); }

typedef DWORD gc_thread_result;

static inline bool gc_start_thread(gc_thread_result (*work)(void *), void *argument, size_t stack_bytes) {
    HANDLE thread = CreateThread(NULL, stack_bytes, work, argument, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread && CloseHandle(thread);
}

/* Windows has no fork. */
static inline void gc_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {}

typedef DWORD gc_thread_key;
static inline void gc_make_key(gc_thread_key *key) { *key = FlsAlloc(free); }
static inline void gc_free_with_thread(gc_thread_key key, void *block) { FlsSetValue(key, block); }

static inline int64_t gc_clock_nanoseconds(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks), QueryPerformanceFrequency(&per_second);
    return (int64_t)(ticks.QuadPart * (1e9 / per_second.QuadPart));
}

static inline int64_t gc_rough_milliseconds(void) { return GetTickCount64(); }

static inline void *gc_aligned_malloc(size_t bytes, size_t alignment) { return _aligned_malloc(bytes, alignment); }
static inline void gc_aligned_free(void *block) { _aligned_free(block); }

/* Each page counts against the system's limit, whether it is touched or not. */
#define GC_SEGMENT_BYTES ((size_t)64 << 20)

static inline void *gc_map_pages(size_t bytes) {
    return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}
static inline void gc_unmap_pages(void *start, size_t bytes) { VirtualFree(start, 0, MEM_RELEASE); }
static inline void gc_discard_pages(void *start, size_t bytes) { VirtualAlloc(start, bytes, MEM_RESET, PAGE_READWRITE); }

static inline void *gc_open_library(const char *path) {
    int length = (int)strlen(path) + 1;
    wchar_t wide[length];
    return MultiByteToWideChar(CP_UTF8, 0, path, length, wide, length) ? LoadLibraryW(wide) : NULL;
}
static inline void *gc_find_symbol(void *library, const char *name) { return (void *)GetProcAddress(library, name); }
static inline void gc_close_library(void *library) { FreeLibrary(library); }

#endif

#endif
