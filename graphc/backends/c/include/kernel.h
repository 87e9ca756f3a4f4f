/* What every generated kernel builds on. */
#ifndef GC_KERNEL_H
#define GC_KERNEL_H

#include <stdint.h>

/* An array as a kernel gets it: its element 0, and the addresses from `low` up to `high` that may be read. */
typedef struct {
    void *data;
    uintptr_t low, high;
} gc_view;

/* A kernel runs the positions of its loops from `begin` up to `end`, counted in row-major order. */
#define GC_KERNEL(name) void name(const gc_view *views, const int64_t *parameters, int64_t begin, int64_t end)
typedef GC_KERNEL((*gc_kernel));

#define GC_OUTPUT(type, name, number) type *restrict name = views[number].data
#define GC_INPUT(type, name, number)                                                                          \
    const gc_view *name##_view = &views[number];                                                              \
    const type *restrict name = views[number].data;                                                           \
    const int64_t name##_low = (int64_t)(views[number].low - (uintptr_t)name) / (int64_t)sizeof(type);        \
    const int64_t name##_count = (views[number].high - views[number].low) / sizeof(type)

/* Whether `count` elements of an input, from `offset` on, may be read. */
#define GC_READABLE(name, offset, count)                                                                      \
    ((uint64_t)((offset) - name##_low) < (uint64_t)GC_AT_MIN_0(name##_count - (int64_t)(count) + 1))
#define GC_SPANS(name, first, end) ((first) >= name##_low && (end) <= name##_low + name##_count)
/* The compiler would turn a comparison into a branch of the hot path. */
#define GC_AT_MIN_0(n) ((n) & ~((n) >> 63))
#define GC_LESSER(a, b) ((a) < (b) ? (a) : (b))

#define GC_UNROLLED _Pragma("GCC unroll 16")
#define GC_INLINE static inline __attribute__((always_inline, unused))
#define GC_BITCAST(to, from, value) ((union { from before; to after; }){value}).after

/* How many rows go together, when `left` positions remain from the start of this one. Only whole rows do. */
GC_INLINE int64_t gc_band_height(int64_t most, int64_t first, int64_t left, int64_t width) {
    return first > 0 || left < width ? 1 : left >= most * width ? most : left / width;
}

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define gc_fma_float32 __builtin_fmaf
#define gc_fma_float64 __builtin_fma
#else
#define gc_fma_float32(a, b, c) ((a) * (b) + (c))
#define gc_fma_float64 gc_fma_float32
#endif

/* Division rounds down, and a remainder has the divisor's sign. As in NumPy, no integer operands trap. */

GC_INLINE int64_t gc_floordiv_int64(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return (int64_t)((uint64_t)a * (uint64_t)b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

GC_INLINE int64_t gc_mod_int64(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return 0;
    return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}

GC_INLINE uint64_t gc_floordiv_uint64(uint64_t a, uint64_t b) { return b ? a / b : 0; }
GC_INLINE uint64_t gc_mod_uint64(uint64_t a, uint64_t b) { return b ? a % b : 0; }

#define GC_FLOAT_DIVISION(type, dtype, f)                                                                     \
    static inline type gc_mod_##dtype(type a, type b) {                                                       \
        type rest = __builtin_fmod##f(a, b);                                                                  \
        return rest == 0 ? __builtin_copysign##f(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;             \
    }                                                                                                         \
    static inline type gc_floordiv_##dtype(type a, type b) {                                                  \
        if (b == 0) return a / b;                                                                             \
        type rest = __builtin_fmod##f(a, b);                                                                  \
        type whole = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));                                   \
        if (whole == 0) return __builtin_copysign##f(0, a / b);                                               \
        type below = __builtin_floor##f(whole);                                                               \
        return below + (whole - below > 0.5##f);                                                              \
    }
GC_FLOAT_DIVISION(float, float32, f)
GC_FLOAT_DIVISION(double, float64, )

/* Wraps, which is right for signed integers too. */
static inline uint64_t gc_integer_pow(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

#endif
