/* NVRTC has no C library. This stands in for what kernel.h takes from that, and from the host's compiler. */
#ifndef GC_NVRTC_STDINT_H
#define GC_NVRTC_STDINT_H

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t, uintptr_t;

#define INT64_MAX 9223372036854775807ll
#define INT64_MIN (-INT64_MAX - 1)

#define __builtin_inff() __int_as_float(0x7F800000)
#define __builtin_nanf(payload) __int_as_float(0x7FC00000)
#define __builtin_inf() __longlong_as_double(0x7FF0000000000000ll)
#define __builtin_nan(payload) __longlong_as_double(0x7FF8000000000000ll)

#define __FMA__
#define __builtin_fmaf fmaf
#define __builtin_fma fma
#define __builtin_fmodf fmodf
#define __builtin_fmod fmod
#define __builtin_floorf floorf
#define __builtin_floor floor
#define __builtin_copysignf copysignf
#define __builtin_copysign(size, sign) copysign((double)(size), sign)

#endif
