/* What CUDA has built in, for the host's C compiler. */
#ifndef GC_EMULATOR_H
#define GC_EMULATOR_H

#include <stdint.h>

typedef struct {
    unsigned x, y, z;
} gc_dimensions;

typedef struct {
    void (*run)(const int64_t *words);
    /* Whether it has barriers or shuffles, so that its threads must be able to wait for each other. */
    int cooperates;
    char *shared_begin, *shared_end;
} gc_entry;

extern gc_dimensions threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads(void);
/* Gives the bits that the lane `source` of the warp has passed. All 32 lanes must call it. */
uint64_t gc_shuffle(uint64_t bits, unsigned source);
extern unsigned gc_lane;

#ifndef GC_EMULATOR_RUNTIME

#include "float16.h"

#define GC_GLOBAL(name) static void name

#ifdef __ELF__
/* All shared memory lies together, where it is poisoned for each block. */
#define __shared__ static __attribute__((section("gc_shared")))
__shared__ __attribute__((used)) char gc_some_shared;
extern __attribute__((visibility("hidden"))) char __start_gc_shared[], __stop_gc_shared[];
#define GC_SHARED_RANGE __start_gc_shared, __stop_gc_shared
#else
#define __shared__ static
#define GC_SHARED_RANGE 0, 0
#endif

/* Addresses and integers are passed alike. */
#define GC_ENTRY(name, cooperates, types, arguments)                                                          \
    static void name##_run(const int64_t *words) {                                                            \
        void(*volatile kernel) types = (void(*) types)name;                                                   \
        kernel arguments;                                                                                     \
    }                                                                                                         \
    const gc_entry name##_entry = {name##_run, cooperates, GC_SHARED_RANGE};

#define GC_SHUFFLE(value, source)                                                                             \
    ({                                                                                                        \
        union { uint64_t bits; __typeof__((value) + 0) own; } passed = {0};                                   \
        passed.own = (value);                                                                                 \
        passed.bits = gc_shuffle(passed.bits, source);                                                        \
        passed.own;                                                                                           \
    })
#define __shfl_xor_sync(mask, value, flipped) GC_SHUFFLE(value, gc_lane ^ (flipped))
#define __shfl_up_sync(mask, value, distance) GC_SHUFFLE(value, gc_lane < (distance) ? gc_lane : gc_lane - (distance))

/* Only one thread runs at a time. */
#define atomicAdd(place, value) (*(place) += (value))
#define atomicCAS(place, expected, value) __sync_val_compare_and_swap(place, expected, value)
#define __umulhi(a, b) ((uint32_t)((uint64_t)(a) * (b) >> 32))

#endif
#endif
