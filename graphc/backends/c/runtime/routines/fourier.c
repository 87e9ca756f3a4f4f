/* Complex Fourier transforms of any length in O(n log n): Stockham's passes, or Bluestein's convolution. */
#if GC_BITS == 64

#include <math.h>
#include <string.h>

#include "rows.h"

/* The real and the imaginary part. */
typedef double number __attribute__((vector_size(16), aligned(8), may_alias));

#define INLINE static inline __attribute__((always_inline))
#define SHORT_LOOP _Pragma("GCC unroll 4")

/* A prime factor above this makes the convolution the faster way. */
enum { LARGEST_RADIX = 37 };

typedef struct {
    int64_t length, passes_length;
    number *roots;
    /* Only for a convolution. `filter` is the transform of the conjugate chirp. */
    number *chirp, *filter;
} plan;

static inline number conjugate(number a) { return a * (number){1, -1}; }
static inline number turned(number a) { return (number){a[1], a[0]} * (number){-1, 1}; }
static inline number times(number a, number b) { return a * b[0] + turned(a) * b[1]; }

/* exp(-2 pi i k / n), which is exact on the axes. */
static number root(int64_t k, int64_t n) {
    int64_t quarters = (8 * k + n) / (2 * n);
    double angle = 1.5707963267948966 * (4 * k - quarters * n) / n;
    number result = {cos(angle), sin(angle)};
    while (quarters--) result = turned(result);
    return conjugate(result);
}

/* Each root is the product of two that are computed directly, so errors do not build up. */
static void fill_roots(number *roots, int64_t n) {
    enum { RUN = 64 };
    for (int64_t k = 0; k < n; k++) {
        roots[k] = k < RUN || k % RUN == 0 ? root(k, n) : times(roots[k % RUN], roots[k - k % RUN]);
    }
}

static int64_t radix_for(int64_t n) {
    if (n % 4 == 0) return 4;
    for (int64_t radix = 2; radix <= LARGEST_RADIX; radix++) {
        if (n % radix == 0) return radix;
    }
    return 0;
}

/* The transform of `radix` points that lie `apart`. `roots[apart]` is the first root of that order. */
INLINE void butterfly(const number *x, int64_t apart, int radix, const number *roots, number *y) {
    if (radix == 2) {
        y[0] = x[0] + x[apart], y[1] = x[0] - x[apart];
    } else if (radix == 4) {
        number even = x[0] + x[2 * apart], odd = x[apart] + x[3 * apart];
        number across = x[0] - x[2 * apart], along = turned(x[apart] - x[3 * apart]);
        y[0] = even + odd, y[1] = across - along, y[2] = even - odd, y[3] = across + along;
    } else {
        /* Opposite points meet conjugate roots, so their sum takes the cosine, their difference the sine. */
        y[0] = x[0];
        SHORT_LOOP for (int k = 1; 2 * k < radix; k++) {
            number cosines = x[0], sines = {0, 0};
            int turn = 0;
            SHORT_LOOP for (int j = 1; 2 * j < radix; j++) {
                turn += turn + k < radix ? k : k - radix;
                cosines += (x[j * apart] + x[(radix - j) * apart]) * roots[turn * apart][0];
                sines += (x[j * apart] - x[(radix - j) * apart]) * roots[turn * apart][1];
            }
            y[0] += x[k * apart] + x[(radix - k) * apart];
            y[k] = cosines + turned(sines), y[radix - k] = cosines - turned(sines);
        }
    }
}

/* Splits each of `stride` interleaved transforms of `radix * m` points into `radix` of `m` points. */
INLINE void pass(const number *from, number *to, int radix, int64_t m, int64_t stride, const number *roots) {
    for (int64_t p = 0; p < m; p++, to += (radix - 1) * stride) {
        for (int64_t q = 0; q < stride; q++, from++, to++) {
            number y[LARGEST_RADIX];
            butterfly(from, m * stride, radix, roots, y);
            to[0] = y[0];
            SHORT_LOOP for (int k = 1; k < radix; k++) to[k * stride] = times(y[k], roots[k * p * stride]);
        }
    }
}

/* The forward transform of `x`, in place. */
static void transform(const plan *how, number *x, number *spare) {
    number *from = x, *to = spare;
    for (int64_t n = how->passes_length, stride = 1; n > 1;) {
        int64_t radix = radix_for(n);
        n /= radix;
        /* A constant radix lets the compiler write the butterfly out. */
        if (radix == 2) pass(from, to, 2, n, stride, how->roots);
        if (radix == 3) pass(from, to, 3, n, stride, how->roots);
        if (radix == 4) pass(from, to, 4, n, stride, how->roots);
        if (radix == 5) pass(from, to, 5, n, stride, how->roots);
        if (radix > 5) pass(from, to, radix, n, stride, how->roots);
        stride *= radix;
        from = to;
        to = from == x ? spare : x;
    }
    if (from != x) memcpy(x, from, how->passes_length * sizeof(number));
}

static void convolve(const plan *how, number *x, number *spare) {
    int64_t n = how->length, wide = how->passes_length;
    number *padded = spare + wide;
    for (int64_t k = 0; k < wide; k++) padded[k] = k < n ? times(x[k], how->chirp[k]) : (number){0, 0};
    transform(how, padded, spare);
    for (int64_t k = 0; k < wide; k++) padded[k] = conjugate(times(padded[k], how->filter[k]));
    transform(how, padded, spare);
    for (int64_t k = 0; k < n; k++) x[k] = times(conjugate(padded[k]), how->chirp[k]) / (double)wide;
}

static void fill_chirp(plan *how, number *spare) {
    int64_t n = how->length, wide = how->passes_length;
    fill_roots(spare, 2 * n);
    memset(how->filter, 0, wide * sizeof(number));
    for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), k++) {
        how->chirp[k] = spare[square];
        how->filter[k] = how->filter[k ? wide - k : 0] = conjugate(spare[square]);
    }
    transform(how, how->filter, spare);
}

static int transform_rows(void *const *arrays, const int64_t *parameters, int64_t first, int64_t last) {
    const plan *how = arrays[2];
    int64_t n = how->length;
    /* The inverse is the forward transform between two conjugations. */
    number sign = {1, parameters[2] ? -1 : 1}, *spare = gc_allocate(2 * how->passes_length * sizeof(number));
    if (!spare) return GC_NO_MEMORY;
    for (int64_t row = first; row < last; row++) {
        number *x = (number *)arrays[0] + row * n, *y = (number *)arrays[1] + row * n;
        for (int64_t k = 0; k < n; k++) y[k] = x[k] * sign;
        (how->chirp ? convolve : transform)(how, y, spare);
        for (int64_t k = 0; k < n; k++) y[k] *= sign;
    }
    gc_release(spare);
    return GC_OK;
}

/* arrays: x, its transform. parameters: rows, length, is inverse. */
int gc_fourier(void *const *arrays, const int64_t *parameters) {
    int64_t n = parameters[1], rest = n, wide = n;
    while (rest > 1 && radix_for(rest)) rest /= radix_for(rest);
    if (rest > 1) {
        for (wide = 1; wide < 2 * n;) wide *= 2;
    }
    plan how = {n, wide, gc_allocate((rest > 1 ? 4 : 1) * wide * sizeof(number)), NULL, NULL};
    if (!how.roots) return GC_NO_MEMORY;
    fill_roots(how.roots, wide);
    if (rest > 1) {
        how.chirp = how.roots + wide;
        how.filter = how.roots + 2 * wide;
        fill_chirp(&how, how.roots + 3 * wide);
    }
    void *with_plan[] = {arrays[0], arrays[1], &how};
    int status = for_rows(transform_rows, with_plan, parameters, parameters[0], 10 * wide);
    gc_release(how.roots);
    return status;
}

#endif
