/* CUDA has C's mathematical functions built in. This adds what else special.h uses. */
#ifndef GC_NVRTC_MATH_H
#define GC_NVRTC_MATH_H

#define INFINITY __builtin_inf()
#define NAN __builtin_nan("")

/* C converts an integer argument to double, where C++ looks for an overload. */
#define sqrt(x) sqrt((double)(x))
#define log(x) log((double)(x))
#define fmod(a, b) fmod((double)(a), (double)(b))
#define fmin(a, b) fmin((double)(a), (double)(b))
#define fmax(a, b) fmax((double)(a), (double)(b))

inline double lgamma_r(double x, int *sign) { return lgamma(x); }

#endif
