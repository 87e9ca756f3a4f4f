/* What every CUDA kernel builds on. Kernels keep to what C and CUDA C++ have in common, for the emulator. */
#ifndef GC_DEVICE_H
#define GC_DEVICE_H

#include "kernel.h"

enum { GC_WARP = 32, GC_MAX_THREADS = 512 };
#define GC_ALL_LANES 0xFFFFFFFFu

#ifdef __CUDACC__
#define GC_GLOBAL(name) extern "C" __global__ void __launch_bounds__(GC_MAX_THREADS) name
#define GC_UNROLL _Pragma("unroll")

template <typename To, typename From> inline To gc_bitcast(From value) {
    union { From before; To after; } both = {value};
    return both.after;
}
#undef GC_BITCAST
#define GC_BITCAST(to, from, value) gc_bitcast<to, from>(value)

inline float gc_from_float16(uint16_t bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

inline uint16_t gc_to_float16(float value) {
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#else
#include <math.h>
#include <stdbool.h>
#define GC_UNROLL
#endif

/* A kernel defines index_t, and count_t without a sign. They have 32 bits where all its indices fit. */

/* a / b for an a of 0 or more. In 32 bits it takes a product and a shift, which `magic` holds. */
#define GC_DIVIDE(a, b, magic)                                                                                \
    (sizeof(index_t) == 4 ? (index_t)((__umulhi((uint32_t)(a), (uint32_t)(magic)) + (uint32_t)(a)) >> (uint32_t)((magic) >> 32)) \
                          : (index_t)((b) ? (a) / (b) : 0))

/* Runs a block for each `position` from `first` below `count`, `step` apart. */
#define GC_FOR(position, first, count, step, ...)                                                             \
    for (count_t position##_next = first; position##_next < (count_t)(count); position##_next += step) {      \
        const index_t position = position##_next;                                                             \
        __VA_ARGS__                                                                                           \
    }

/* The same, four at a time while there are that many. Their loads are then under way together, which a thread
 * needs in order to keep the memory busy. */
#define GC_FOR_4(position, first, count, step, ...)                                                           \
    {                                                                                                         \
        const count_t position##_step = step;                                                                 \
        count_t position##_rest = first;                                                                      \
        for (; position##_rest + 3 * position##_step < (count_t)(count); position##_rest += 4 * position##_step) { \
            GC_UNROLL for (count_t position##_turn = 0; position##_turn < 4; position##_turn++) {             \
                const index_t position = position##_rest + position##_turn * position##_step;                 \
                __VA_ARGS__                                                                                   \
            }                                                                                                 \
        }                                                                                                     \
        GC_FOR(position, position##_rest, count, position##_step, __VA_ARGS__)                                \
    }

#define GC_GRID_FIRST ((count_t)blockIdx.x * blockDim.x + threadIdx.x)
#define GC_GRID_STEP ((count_t)gridDim.x * blockDim.x)

/* Stores `first` at `place` and, if it exists, `second` behind it: in one instruction where that is aligned. */
#define GC_STORE_PAIR(type, place, first, second, exists)                                                     \
    {                                                                                                         \
        typedef struct __attribute__((aligned(2 * sizeof(type)))) { type low, high; } pair;                   \
        const pair both = {(type)(first), (type)(second)};                                                    \
        if ((exists) && (uintptr_t)(place) % sizeof(pair) == 0) {                                             \
            *(pair *)(place) = both;                                                                          \
        } else {                                                                                              \
            (place)[0] = both.low;                                                                            \
            if (exists) (place)[1] = both.high;                                                               \
        }                                                                                                     \
    }

/* A team is the threads of a block that differ only in threadIdx.y. All extents of a block are powers of 2,
 * so the numbers of its members differ in a range of bits: shuffles cover those within a warp, and shared
 * memory the others. Every member ends with the whole `total`. `combined` is an expression in it and `other`. */
#define GC_TEAM_REDUCE(type, total, combined)                                                                 \
    {                                                                                                         \
        const unsigned end = blockDim.x * blockDim.y;                                                         \
        unsigned bit = blockDim.x;                                                                            \
        for (; bit < end && bit < GC_WARP; bit *= 2) {                                                        \
            const type other = __shfl_xor_sync(GC_ALL_LANES, total, bit);                                     \
            total = combined;                                                                                 \
        }                                                                                                     \
        if (bit < end) {                                                                                      \
            const unsigned own = threadIdx.z * end + threadIdx.y * blockDim.x + threadIdx.x;                  \
            type *const totals = (type *)team_memory;                                                         \
            __syncthreads();                                                                                  \
            totals[own] = total;                                                                              \
            __syncthreads();                                                                                  \
            const unsigned leader = own & ~(end - bit);                                                       \
            total = totals[leader];                                                                           \
            for (unsigned next = bit; next < end; next += bit) {                                              \
                const type other = totals[leader + next];                                                     \
                total = combined;                                                                             \
            }                                                                                                 \
        }                                                                                                     \
    }

/* *place = combined, as one step. `combined` is an expression in `old`. `word` is the unsigned type of at
 * least 32 bits that holds the element, and `bits` the one of the element's own size. */
#define GC_ATOMIC(type, bits, word, place, combined)                                                          \
    {                                                                                                         \
        word *const home = (word *)((uintptr_t)(place) & ~(uintptr_t)(sizeof(word) - 1));                     \
        const unsigned shift = 8 * (unsigned)((uintptr_t)(place) & (sizeof(word) - 1));                       \
        for (word seen = *(volatile word *)home;;) {                                                          \
            const word before = seen;                                                                         \
            const type old = GC_BITCAST(type, bits, (bits)(before >> shift));                                 \
            const word change = (word)(GC_BITCAST(bits, type, (type)(combined)) ^ (bits)(before >> shift));   \
            if (!change || (seen = atomicCAS(home, before, before ^ change << shift)) == before) break;       \
        }                                                                                                     \
    }

#endif
