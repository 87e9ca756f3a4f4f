/* Macros that define a vector type with its helpers. A kernel's file names the types that it needs.
 *
 * Where the vector extension has no operator, x86 and Arm get an instruction by inline assembly, which serves
 * all widths and both compilers, and spares the slow headers of intrinsics. Other machines go lane by lane.
 * Either way a lane has the bits of the scalar operation.
 */
#include "kernel.h"

#define GC_BLEND(type, bits, mask, a, b) (type)(((bits)(a) & (mask)) | ((bits)(b) & ~(mask)))

#if defined(__clang__) || __GNUC__ >= 12
#define GC_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define GC_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (__typeof__(b < b)){__VA_ARGS__})
#endif

/* A shuffle whose order is known only at run time. */
#ifdef __clang__
#define GC_PERMUTE(a, order)                                                                                  \
    ({                                                                                                        \
        __typeof__(a + a) r = a;                                                                              \
        for (unsigned l = 0; l < sizeof r / sizeof r[0]; l++) r[l] = a[order[l]];                             \
        r;                                                                                                    \
    })
#else
#define GC_PERMUTE __builtin_shuffle
#endif

/* Lanes k, k + 2, ... of two vectors of eight 32-bit lanes. In these two steps it is twice as fast on AVX2. */
typedef int64_t gc_pairs __attribute__((vector_size(32)));
#define GC_EVERY_OTHER(V, a, b, k)                                                                            \
    (V)GC_SHUFFLE(                                                                                            \
        (gc_pairs)GC_SHUFFLE(a, b, k, k + 2, k + 8, k + 10, k + 4, k + 6, k + 12, k + 14),                    \
        (gc_pairs){0}, 0, 2, 1, 3)

/* Copies the part of `bytes` at `from` that may be read. The rest is never used. */
static __attribute__((noinline, cold, unused)) void *gc_copy_readable(void *to, uintptr_t from,
                                                                      uintptr_t bytes, const gc_view *view) {
    uintptr_t first = from > view->low ? from : view->low, last = GC_LESSER(from + bytes, view->high);
    __builtin_memset(to, 0, bytes);
    if (first < last) __builtin_memcpy((char *)to + (first - from), (const void *)first, last - first);
    return to;
}

/* Points `name` at `count` elements of an input, or at a copy if they reach beyond it. */
#define GC_WINDOW(type, name, input, offset, count)                                                           \
    type name##_copy[count];                                                                                  \
    const type *name = (const type *)((uintptr_t)input + (offset) * sizeof(type));                            \
    if (__builtin_expect(!GC_READABLE(input, offset, count), 0))                                              \
        name = gc_copy_readable(name##_copy, (uintptr_t)name, sizeof name##_copy, input##_view)

#define GC_PREFETCH(place) __builtin_prefetch((const void *)((uintptr_t)place + 2048))

#define GC_COPIES_1(x) x
#define GC_COPIES_2(x) x, x
#define GC_COPIES_4(x) GC_COPIES_2(x), GC_COPIES_2(x)
#define GC_COPIES_8(x) GC_COPIES_4(x), GC_COPIES_4(x)
#define GC_COPIES_16(x) GC_COPIES_8(x), GC_COPIES_8(x)

/* AVX-512 loads and stores a vector's first lanes under a mask. A sanitizer cannot see through that. */
#if defined(__AVX512BW__) && defined(__AVX512VL__) && defined(__BMI2__) && !defined(__SANITIZE_ADDRESS__) &&  \
    !defined(__SANITIZE_THREAD__)
#define GC_HAS_MASKS(V) (sizeof(V) >= 16 && sizeof(V) <= 64)
typedef char gc_bytes128 __attribute__((vector_size(16)));
typedef char gc_bytes256 __attribute__((vector_size(32)));
typedef char gc_bytes512 __attribute__((vector_size(64)));
#define GC_MASKED_COPY(bits)                                                                                  \
    if (8 * size == bits && is_load)                                                                          \
        *(gc_bytes##bits *)to = __builtin_ia32_loaddquqi##bits##_mask(from, (gc_bytes##bits){0}, mask);       \
    else if (8 * size == bits) __builtin_ia32_storedquqi##bits##_mask(to, *(const gc_bytes##bits *)from, mask);
GC_INLINE void gc_masked_copy(void *to, const void *from, int size, int count, int is_load) {
    const uint64_t mask = __builtin_ia32_bzhi_di(-1, count);
    GC_MASKED_COPY(128) GC_MASKED_COPY(256) GC_MASKED_COPY(512)
}
#else
#define GC_HAS_MASKS(V) 0
#define gc_masked_copy(...) (void)0
#endif

/* AVX2 loads words under a mask. Whatever lies beyond an array may look like a denormal, which is slow. */
#if defined(__AVX2__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define GC_LOADS_WORDS(V, T) (sizeof(V) == 32 && sizeof(T) >= 4)
typedef int gc_words __attribute__((vector_size(32)));
GC_INLINE void gc_load_words(void *to, const void *from, int count) {
    *(gc_words *)to = __builtin_ia32_maskloadd256(from, (gc_words){0, 1, 2, 3, 4, 5, 6, 7} < count);
}
#else
#define GC_LOADS_WORDS(V, T) 0
#define gc_load_words(...) (void)0
#endif

/* The first `active` lanes from an input. The others hold anything. */
#define GC_LOAD_FIRST(V, input, offset, active)                                                               \
    ({                                                                                                        \
        V r;                                                                                                  \
        if (GC_HAS_MASKS(V)) gc_masked_copy(&r, input + (offset), sizeof r, active * sizeof *input, 1);       \
        else if (GC_LOADS_WORDS(V, *input)) gc_load_words(&r, input + (offset), active * sizeof *input / 4);  \
        else if (active == sizeof r / sizeof *input) r = V##_load(input + (offset));                          \
        else {                                                                                                \
            GC_WINDOW(__typeof__(r[0]), window, input, offset, sizeof r / sizeof *input);                     \
            r = V##_load(window);                                                                             \
        }                                                                                                     \
        r;                                                                                                    \
    })

#define GC_STORE_PART(lanes, count)                                                                           \
    if (count < lanes && (active & count)) {                                                                  \
        __builtin_memcpy(to, from, count * sizeof *to);                                                       \
        to += count, from += count;                                                                           \
    }

#define GC_VECTOR(V, T, lanes)                                                                                \
    typedef T V __attribute__((vector_size(lanes * sizeof(T))));                                              \
    typedef V V##_unaligned __attribute__((aligned(1), may_alias));                                           \
    GC_INLINE V V##_of(T x) { return (V){GC_COPIES_##lanes(x)}; }                                             \
    GC_INLINE V V##_load(const T *from) { return *(const V##_unaligned *)from; }                              \
    GC_INLINE void V##_store(T *to, V x) { *(V##_unaligned *)to = x; }                                        \
    GC_INLINE void V##_store_first(T *to, V x, int active) {                                                  \
        if (GC_HAS_MASKS(V)) return gc_masked_copy(to, &x, sizeof x, active * sizeof(T), 0);                  \
        if (active == lanes) return V##_store(to, x);                                                         \
        const V copy = x;                                                                                     \
        const T *from = (const T *)&copy;                                                                     \
        GC_STORE_PART(lanes, 8) GC_STORE_PART(lanes, 4) GC_STORE_PART(lanes, 2) GC_STORE_PART(lanes, 1)       \
    }

/* Where one instruction tests a whole vector, this returns what it found. */
#if defined(__AVX512F__)
#define GC_RETURN_ANY(mask)                                                                                   \
    if (sizeof mask == 64) {                                                                                  \
        uint16_t found;                                                                                       \
        __asm__("vptestmd %1, %1, %0" : "=k"(found) : "v"(*(gc_bytes64 *)&mask));                             \
        return found != 0;                                                                                    \
    }
typedef int gc_bytes64 __attribute__((vector_size(64)));
#elif defined(__AVX__)
#define GC_RETURN_ANY(mask)                                                                                   \
    if (sizeof mask == 32) return !__builtin_ia32_ptestz256(*(gc_bytes32 *)&mask, *(gc_bytes32 *)&mask);
typedef long long gc_bytes32 __attribute__((vector_size(32)));
#elif defined(__aarch64__)
#define GC_RETURN_ANY(mask)                                                                                   \
    if (sizeof mask == 16) {                                                                                  \
        gc_bytes16 folded;                                                                                    \
        __asm__("umaxp %0.4s, %1.4s, %1.4s" : "=w"(folded) : "w"(*(gc_bytes16 *)&mask));                      \
        return folded[0] != 0;                                                                                \
    }
typedef uint64_t gc_bytes16 __attribute__((vector_size(16)));
#else
#define GC_RETURN_ANY(mask)
#endif

#define GC_INTEGER(V, lanes)                                                                                  \
    GC_INLINE V V##_max(V a, V b) { return GC_BLEND(V, V, (V)(a > b), a, b); }                                \
    GC_INLINE V V##_min(V a, V b) { return GC_BLEND(V, V, (V)(a < b), a, b); }                                \
    GC_INLINE int V##_any(V mask) {                                                                           \
        GC_RETURN_ANY(mask)                                                                                   \
        uint64_t words[(sizeof mask + 7) / 8] = {0}, all = 0;                                                 \
        __builtin_memcpy(words, &mask, sizeof mask);                                                          \
        _Pragma("GCC unroll 8") for (unsigned word = 0; word < sizeof words / 8; word++) all |= words[word];  \
        return all != 0;                                                                                      \
    }

/* "max" and "min" keep a NaN on either side. Their "or_second" forms give `b` if there is one. */
#define GC_EXTREMES(V, bits)                                                                                  \
    GC_INLINE V V##_max(V a, V b) { return (V)((bits)V##_max_or_second(a, b) | (bits)(a != a)); }             \
    GC_INLINE V V##_min(V a, V b) { return (V)((bits)V##_min_or_second(a, b) | (bits)(a != a)); }

#define GC_BY_LANE(V, value)                                                                                  \
    {                                                                                                         \
        V r = {0};                                                                                            \
        _Pragma("GCC unroll 16") for (unsigned l = 0; l < sizeof r / sizeof r[0]; l++) r[l] = value;          \
        return r;                                                                                             \
    }

#define GC_PORTABLE_FLOAT(V, bits, dtype, f)                                                                  \
    GC_INLINE V V##_fma(V a, V b, V c) GC_BY_LANE(V, gc_fma_##dtype(a[l], b[l], c[l]))                        \
    GC_INLINE V V##_sqrt(V a) GC_BY_LANE(V, __builtin_sqrt##f(a[l]))                                          \
    GC_INLINE V V##_floor(V a) GC_BY_LANE(V, __builtin_floor##f(a[l]))                                        \
    GC_INLINE V V##_ceil(V a) GC_BY_LANE(V, __builtin_ceil##f(a[l]))                                          \
    GC_INLINE V V##_trunc(V a) GC_BY_LANE(V, __builtin_trunc##f(a[l]))                                        \
    GC_INLINE V V##_rint(V a) GC_BY_LANE(V, __builtin_rint##f(a[l]))                                          \
    GC_INLINE V V##_widen(const float *from) GC_BY_LANE(V, from[l])                                           \
    GC_INLINE V V##_max_or_second(V a, V b) { return GC_BLEND(V, bits, (bits)(a > b), a, b); }                \
    GC_INLINE V V##_min_or_second(V a, V b) { return GC_BLEND(V, bits, (bits)(a < b), a, b); }                \
    GC_EXTREMES(V, bits)
#define GC_PORTABLE_MULHI(V) GC_INLINE V V##_mulhi(V a, V b) GC_BY_LANE(V, (uint64_t)a[l] * b[l] >> 32)

#ifdef __aarch64__
#define GC_RESULT "=w"
#else
#define GC_RESULT "=v"
#endif
#define GC_INSTRUCTION(V, text, ...)                                                                          \
    {                                                                                                         \
        V r;                                                                                                  \
        __asm__(text : GC_RESULT(r) : __VA_ARGS__);                                                           \
        return r;                                                                                             \
    }

#ifdef __AVX512VL__
#define GC_ROUND "vrndscale"
#else
#define GC_ROUND "vround"
#endif

#define GC_X86_FLOAT(V, bits, p)                                                                              \
    typedef float V##_half __attribute__((vector_size(sizeof(V) / 2), aligned(1), may_alias));                \
    GC_INLINE V V##_fma(V a, V b, V c) {                                                                      \
        __asm__("vfmadd213" p " %2, %1, %0" : "+v"(a) : "v"(b), GC_REGISTER_OR_MEMORY(c));                    \
        return a;                                                                                             \
    }                                                                                                         \
    GC_INLINE V V##_sqrt(V a) GC_INSTRUCTION(V, "vsqrt" p " %1, %0", "v"(a))                                  \
    GC_INLINE V V##_rint(V a) GC_INSTRUCTION(V, GC_ROUND p " $8, %1, %0", "v"(a))                             \
    GC_INLINE V V##_floor(V a) GC_INSTRUCTION(V, GC_ROUND p " $9, %1, %0", "v"(a))                            \
    GC_INLINE V V##_ceil(V a) GC_INSTRUCTION(V, GC_ROUND p " $10, %1, %0", "v"(a))                            \
    GC_INLINE V V##_trunc(V a) GC_INSTRUCTION(V, GC_ROUND p " $11, %1, %0", "v"(a))                           \
    GC_INLINE V V##_widen(const float *from)                                                                  \
        GC_INSTRUCTION(V, "vcvtps2pd %1, %0", "v"(*(const V##_half *)from))                                   \
    GC_INLINE V V##_max_or_second(V a, V b) GC_INSTRUCTION(V, "vmax" p " %2, %1, %0", "v"(a), "v"(b))         \
    GC_INLINE V V##_min_or_second(V a, V b) GC_INSTRUCTION(V, "vmin" p " %2, %1, %0", "v"(a), "v"(b))         \
    GC_EXTREMES(V, bits)

/* The instruction multiplies the even lanes only, so the odd ones take a second turn. */
#define GC_X86_MULHI(V)                                                                                       \
    typedef uint64_t V##_pairs __attribute__((vector_size(sizeof(V))));                                       \
    GC_INLINE V##_pairs V##_even_products(V##_pairs a, V##_pairs b)                                           \
        GC_INSTRUCTION(V##_pairs, "vpmuludq %2, %1, %0", "v"(a), "v"(b))                                      \
    GC_INLINE V V##_mulhi(V a, V b) {                                                                         \
        V##_pairs even = V##_even_products((V##_pairs)a, (V##_pairs)b);                                       \
        V##_pairs odd = V##_even_products((V##_pairs)a >> 32, (V##_pairs)b >> 32);                            \
        return (V)(even >> 32 | (odd & 0xFFFFFFFF00000000));                                                  \
    }

/* Given the choice, Clang always picks memory. */
#ifdef __clang__
#define GC_REGISTER_OR_MEMORY "v"
#else
#define GC_REGISTER_OR_MEMORY "vm"
#endif

/* `s` is the suffix that tells the lanes, such as ".4s". Arm's own maximum keeps a NaN on either side. */
#define GC_NEON_UNARY(V, name, text, s) GC_INLINE V V##_##name(V a) GC_INSTRUCTION(V, text " %0" s ", %1" s, "w"(a))
#define GC_NEON_BINARY(V, name, text, s)                                                                      \
    GC_INLINE V V##_##name(V a, V b) GC_INSTRUCTION(V, text " %0" s ", %1" s ", %2" s, "w"(a), "w"(b))
#define GC_NEON_FLOAT(V, bits, s)                                                                             \
    typedef float V##_half __attribute__((vector_size(8), aligned(1), may_alias));                            \
    GC_INLINE V V##_fma(V a, V b, V c) {                                                                      \
        __asm__("fmla %0" s ", %1" s ", %2" s : "+w"(c) : "w"(a), "w"(b));                                    \
        return c;                                                                                             \
    }                                                                                                         \
    GC_NEON_UNARY(V, sqrt, "fsqrt", s)                                                                        \
    GC_NEON_UNARY(V, rint, "frintn", s)                                                                       \
    GC_NEON_UNARY(V, floor, "frintm", s)                                                                      \
    GC_NEON_UNARY(V, ceil, "frintp", s)                                                                       \
    GC_NEON_UNARY(V, trunc, "frintz", s)                                                                      \
    GC_INLINE V V##_widen(const float *from)                                                                  \
        GC_INSTRUCTION(V, "fcvtl %0.2d, %1.2s", "w"(*(const V##_half *)from))                                 \
    GC_INLINE V V##_max_or_second(V a, V b) { return GC_BLEND(V, bits, (bits)(a > b), a, b); }                \
    GC_INLINE V V##_min_or_second(V a, V b) { return GC_BLEND(V, bits, (bits)(a < b), a, b); }                \
    GC_NEON_BINARY(V, max, "fmax", s)                                                                         \
    GC_NEON_BINARY(V, min, "fmin", s)

#define GC_NEON_MULHI(V)                                                                                      \
    GC_INLINE V V##_first_products(V a, V b) GC_INSTRUCTION(V, "umull %0.2d, %1.2s, %2.2s", "w"(a), "w"(b))   \
    GC_INLINE V V##_last_products(V a, V b) GC_INSTRUCTION(V, "umull2 %0.2d, %1.4s, %2.4s", "w"(a), "w"(b))   \
    GC_NEON_BINARY(V, odd_lanes, "uzp2", ".4s")                                                               \
    GC_INLINE V V##_mulhi(V a, V b) { return V##_odd_lanes(V##_first_products(a, b), V##_last_products(a, b)); }

/* By element and by the vector's bytes. */
#define GC_PORTABLE_FLOAT32(V, bits) GC_PORTABLE_FLOAT(V, bits, float32, f)
#define GC_PORTABLE_FLOAT64(V, bits) GC_PORTABLE_FLOAT(V, bits, float64, )
#define GC_FLOAT64_8 GC_PORTABLE_FLOAT64
#define GC_MULHI_8 GC_PORTABLE_MULHI

#if defined(__aarch64__)
#define GC_FLOAT32_8(V, bits) GC_NEON_FLOAT(V, bits, ".2s")
#define GC_FLOAT32_16(V, bits) GC_NEON_FLOAT(V, bits, ".4s")
#define GC_FLOAT64_16(V, bits) GC_NEON_FLOAT(V, bits, ".2d")
#define GC_MULHI_16 GC_NEON_MULHI
#else
#define GC_FLOAT32_8 GC_PORTABLE_FLOAT32
#define GC_FLOAT32_16 GC_FLOAT32_32
#define GC_FLOAT64_16 GC_PORTABLE_FLOAT64
#define GC_MULHI_16 GC_MULHI_32
#endif

#if defined(__AVX2__) && defined(__FMA__)
#define GC_FLOAT32_32(V, bits) GC_X86_FLOAT(V, bits, "ps")
#define GC_FLOAT64_32(V, bits) GC_X86_FLOAT(V, bits, "pd")
#define GC_MULHI_32 GC_X86_MULHI
#else
#define GC_FLOAT32_32 GC_PORTABLE_FLOAT32
#define GC_FLOAT64_32 GC_PORTABLE_FLOAT64
#define GC_MULHI_32 GC_PORTABLE_MULHI
#endif

#ifdef __AVX512VL__
#define GC_FLOAT32_64 GC_FLOAT32_32
#define GC_FLOAT64_64 GC_FLOAT64_32
#define GC_MULHI_64 GC_MULHI_32
#else
#define GC_FLOAT32_64 GC_PORTABLE_FLOAT32
#define GC_FLOAT64_64 GC_PORTABLE_FLOAT64
#define GC_MULHI_64 GC_PORTABLE_MULHI
#endif
