/* Conversions between float32 and the bits of a float16, for scalars and for vectors of up to 16 lanes.
 * They round to the nearest, and a tie to even. -DGC_PORTABLE_FLOAT16 does without the F16C instructions. */
#ifndef GC_FLOAT16_H
#define GC_FLOAT16_H

#include "kernel.h"

#define GC_FLOAT16_TYPES(lanes)                                                                               \
    typedef float gc_floats##lanes __attribute__((vector_size(4 * lanes)));                                   \
    typedef uint16_t gc_halves##lanes __attribute__((vector_size(2 * lanes)));
GC_FLOAT16_TYPES(1) GC_FLOAT16_TYPES(2) GC_FLOAT16_TYPES(4) GC_FLOAT16_TYPES(8) GC_FLOAT16_TYPES(16)

#define GC_FLOAT16_BY_LANE(lanes)                                                                             \
    GC_INLINE gc_floats##lanes gc_from_float16_x##lanes(gc_halves##lanes x) {                                 \
        gc_floats##lanes r = {0};                                                                             \
        for (int l = 0; l < lanes; l++) r[l] = gc_from_float16(x[l]);                                         \
        return r;                                                                                             \
    }                                                                                                         \
    GC_INLINE gc_halves##lanes gc_to_float16_x##lanes(gc_floats##lanes x) {                                   \
        gc_halves##lanes r = {0};                                                                             \
        for (int l = 0; l < lanes; l++) r[l] = gc_to_float16(x[l]);                                           \
        return r;                                                                                             \
    }

#if defined(__F16C__) && !defined(GC_PORTABLE_FLOAT16)

#define GC_CONVERSION(name, to, from, instruction, place)                                                     \
    GC_INLINE to name(from x) {                                                                               \
        to r;                                                                                                 \
        __asm__(instruction " %1, %0" : "=" place(r) : place(x));                                             \
        return r;                                                                                             \
    }
GC_CONVERSION(gc_from_float16_x8, gc_floats8, gc_halves8, "vcvtph2ps", "x")
GC_CONVERSION(gc_to_float16_x8, gc_halves8, gc_floats8, "vcvtps2ph $0,", "x")

/* Four float16 fill the lower half of the smallest register. */
typedef uint64_t gc_register __attribute__((vector_size(16)));
GC_CONVERSION(gc_from_lower_half, gc_floats4, gc_register, "vcvtph2ps", "x")
GC_CONVERSION(gc_to_lower_half, gc_register, gc_floats4, "vcvtps2ph $0,", "x")
GC_INLINE gc_floats4 gc_from_float16_x4(gc_halves4 x) { return gc_from_lower_half((gc_register){(uint64_t)x}); }
GC_INLINE gc_halves4 gc_to_float16_x4(gc_floats4 x) { return (gc_halves4)gc_to_lower_half(x)[0]; }
GC_INLINE float gc_from_float16(uint16_t x) { return gc_from_lower_half((gc_register){x})[0]; }
GC_INLINE uint16_t gc_to_float16(float x) { return gc_to_lower_half((gc_floats4){x})[0]; }

#ifdef __AVX512F__
GC_CONVERSION(gc_from_float16_x16, gc_floats16, gc_halves16, "vcvtph2ps", "v")
GC_CONVERSION(gc_to_float16_x16, gc_halves16, gc_floats16, "vcvtps2ph $0,", "v")
#else
GC_FLOAT16_BY_LANE(16)
#endif

#else

/* The exponents' biases differ by 112, and the fractions' lengths by 13 bits. */

GC_INLINE float gc_from_float16(uint16_t x) {
    const uint32_t magnitude = x & 0x7FFF;
    const uint32_t subnormal = GC_BITCAST(uint32_t, float, magnitude * 0x1p-24f);
    const uint32_t normal = (magnitude << 13) + (magnitude < 0x7C00 ? 112u << 23 : 224u << 23);
    return GC_BITCAST(float, uint32_t, (uint32_t)(x & 0x8000) << 16 | (magnitude < 0x400 ? subnormal : normal));
}

GC_INLINE uint16_t gc_to_float16(float x) {
    const float size = __builtin_fabsf(x);
    const uint32_t bits = GC_BITCAST(uint32_t, float, x), magnitude = bits & 0x7FFFFFFF;
    /* The last bit of 0.5 is worth the least subnormal, so this addition does the rounding. */
    const uint32_t subnormal = GC_BITCAST(uint32_t, float, size + 0.5f) & 0x7FF;
    const uint32_t normal = (magnitude - (112u << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    const uint32_t beyond = size != size ? 0x7E00 : 0x7C00;
    return (bits >> 16 & 0x8000) | (size < 0x1p-14f ? subnormal : size < 0x1p16f ? normal : beyond);
}

GC_FLOAT16_BY_LANE(4) GC_FLOAT16_BY_LANE(8) GC_FLOAT16_BY_LANE(16)

#endif

GC_FLOAT16_BY_LANE(1) GC_FLOAT16_BY_LANE(2)

#endif
