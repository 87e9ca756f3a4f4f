/* The machine's widest vector of reals, and the transposition of a square of them. */
#ifndef GC_VECTORS_H
#define GC_VECTORS_H

#include "runtime.h"

/* Any width runs on any machine, so a build may set both macros to check another machine's tiles. */
#ifndef GC_VECTOR_BYTES
#if defined(__AVX512F__)
#define GC_VECTOR_BYTES 64
#elif defined(__AVX__)
#define GC_VECTOR_BYTES 32
#else
#define GC_VECTOR_BYTES 16
#endif
#endif

#ifndef GC_VECTOR_REGISTERS
#if GC_VECTOR_BYTES == 64 || defined(__aarch64__)
#define GC_VECTOR_REGISTERS 32
#else
#define GC_VECTOR_REGISTERS 16
#endif
#endif

#define LANES (GC_VECTOR_BYTES * 8 / GC_BITS)
#define CACHE_LINE 64
#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

typedef real vector __attribute__((vector_size(GC_VECTOR_BYTES)));
typedef real unaligned_vector __attribute__((vector_size(GC_VECTOR_BYTES), aligned(sizeof(real)), may_alias));

INLINE vector load(const real *from) { return *(const unaligned_vector *)from; }
INLINE void store(real *to, vector value) { *(unaligned_vector *)to = value; }

INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }
INLINE int64_t round_up(int64_t count, int64_t size) { return divide_up(count, size) * size; }

/* Hides where a pointer came from, so that it stays in a register instead of being derived anew. */
#define PIN(pointer) __asm__("" : "+r"(pointer))

#define LANES_2(pick, how, i) pick(i, how), pick(i + 1, how)
#define LANES_4(pick, how, i) LANES_2(pick, how, i), LANES_2(pick, how, i + 2)
#define LANES_8(pick, how, i) LANES_4(pick, how, i), LANES_4(pick, how, i + 4)
#define LANES_16(pick, how, i) LANES_8(pick, how, i), LANES_8(pick, how, i + 8)
#if LANES == 2
#define EACH_LANE LANES_2
#elif LANES == 4
#define EACH_LANE LANES_4
#elif LANES == 8
#define EACH_LANE LANES_8
#else
#define EACH_LANE LANES_16
#endif

/* Lane i of the result is lane pick(i, how) of a and b laid end to end. */
#ifdef __clang__
#define SHUFFLE(a, b, pick, how) __builtin_shufflevector(a, b, EACH_LANE(pick, how, 0))
#else
typedef __typeof__(_Generic((real)0, float: (int32_t)0, double: (int64_t)0)) lane_number;
typedef lane_number lane_numbers __attribute__((vector_size(GC_VECTOR_BYTES)));
#define SHUFFLE(a, b, pick, how) __builtin_shuffle(a, b, (lane_numbers){EACH_LANE(pick, how, 0)})
#endif

/* Interleaves the first or second halves of each four lanes. */
#define ZIP(i, half) ((i) % 2 * LANES + (i) / 4 * 4 + (i) % 4 / 2 + 2 * (half))
/* Of each two runs of `width` lanes, the first or second of a, then that of b. */
#define FIRST_RUNS(i, width) ((i) & (width) ? LANES + (i) - (width) : (i))
#define SECOND_RUNS(i, width) ((i) & (width) ? LANES + (i) : (i) + (width))

#define SWAP_RUNS(rows, width)                                        \
    UNROLLED for (int i = 0; i < LANES; i++) {                        \
        if (i & width) continue;                                      \
        vector upper = rows[i], lower = rows[i | width];              \
        rows[i] = SHUFFLE(upper, lower, FIRST_RUNS, width);           \
        rows[i | width] = SHUFFLE(upper, lower, SECOND_RUNS, width);  \
    }

/* Each shuffle here is a single instruction on every target. */
INLINE void transpose(vector rows[LANES]) {
#if GC_BITS == 32
    UNROLLED for (int i = 0; i < LANES; i += 4) {
        vector even_first = SHUFFLE(rows[i], rows[i + 2], ZIP, 0);
        vector even_second = SHUFFLE(rows[i], rows[i + 2], ZIP, 1);
        vector odd_first = SHUFFLE(rows[i + 1], rows[i + 3], ZIP, 0);
        vector odd_second = SHUFFLE(rows[i + 1], rows[i + 3], ZIP, 1);
        rows[i] = SHUFFLE(even_first, odd_first, ZIP, 0);
        rows[i + 1] = SHUFFLE(even_first, odd_first, ZIP, 1);
        rows[i + 2] = SHUFFLE(even_second, odd_second, ZIP, 0);
        rows[i + 3] = SHUFFLE(even_second, odd_second, ZIP, 1);
    }
#else
    SWAP_RUNS(rows, 1)
#if LANES > 2
    SWAP_RUNS(rows, 2)
#endif
#endif
#if LANES > 4
    SWAP_RUNS(rows, 4)
#endif
#if LANES > 8
    SWAP_RUNS(rows, 8)
#endif
}

#endif
