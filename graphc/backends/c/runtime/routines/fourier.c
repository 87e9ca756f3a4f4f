/* Complex Fourier transforms of any length in O(n log n): Stockham's passes, or Bluestein's convolution. */
#if GC_BITS == 64

#include <math.h>
#include <string.h>

#include "rows.h"
#include "vectors.h"

/* The real and the imaginary part. */
typedef double number __attribute__((vector_size(16), aligned(8), may_alias));

/* Several numbers that follow each other. */
typedef vector run;
#define RUN_LENGTH (LANES / 2)
#define PARTNER(i, unused) ((i) ^ 1)
#define TURNING_SIGN(i, unused) ((i) % 2 ? 1 : -1)

#define SHORT_LOOP _Pragma("GCC unroll 5")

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

INLINE run turned_run(run a) { return SHUFFLE(a, a, PARTNER, 0) * (run){EACH_LANE(TURNING_SIGN, 0, 0)}; }

/* The transforms of `radix` runs of points. `roots[apart]` is the first root of that order. */
INLINE void butterfly(const run *x, int radix, const number *roots, int64_t apart, run *y) {
    if (radix == 2) {
        y[0] = x[0] + x[1], y[1] = x[0] - x[1];
    } else if (radix == 4) {
        run even = x[0] + x[2], odd = x[1] + x[3], across = x[0] - x[2], along = turned_run(x[1] - x[3]);
        y[0] = even + odd, y[1] = across - along, y[2] = even - odd, y[3] = across + along;
    } else {
        /* Opposite points meet conjugate roots, so their sum takes the cosine, their difference the sine. */
        y[0] = x[0];
        SHORT_LOOP for (int k = 1; 2 * k < radix; k++) {
            run cosines = x[0], sines = {0};
            int turn = 0;
            SHORT_LOOP for (int j = 1; 2 * j < radix; j++) {
                turn += turn + k < radix ? k : k - radix;
                cosines += (x[j] + x[radix - j]) * roots[turn * apart][0];
                sines += (x[j] - x[radix - j]) * roots[turn * apart][1];
            }
            y[0] += x[k] + x[radix - k];
            y[k] = cosines + turned_run(sines), y[radix - k] = cosines - turned_run(sines);
        }
    }
}

/* Splits each of `stride` interleaved transforms of `radix * m` points into `radix` of `m` points.
 * It takes `count` of them at a time, which is 1 or a whole run. The last run may overlap the one before. */
INLINE void split(const number *from, number *to, int radix, int64_t m, int64_t stride, const number *roots,
                  int count) {
    for (int64_t p = 0; p < m; p++, from += stride, to += radix * stride) {
        for (int64_t next = 0; next < stride; next += count) {
            int64_t q = smaller(next, stride - count);
            run x[LARGEST_RADIX], y[LARGEST_RADIX];
            SHORT_LOOP for (int k = 0; k < radix; k++) {
                const number *point = from + q + k * m * stride;
                x[k] = count == 1 ? (run){(*point)[0], (*point)[1]} : load((const double *)point);
            }
            butterfly(x, radix, roots, m * stride, y);
            SHORT_LOOP for (int k = 0; k < radix; k++) {
                number by = roots[k * p * stride];
                run result = k ? y[k] * by[0] + turned_run(y[k]) * by[1] : y[0];
                if (count == 1) to[q + k * stride] = (number){result[0], result[1]};
                else store((double *)(to + q + k * stride), result);
            }
        }
    }
}

INLINE void pass(const number *from, number *to, int radix, int64_t m, int64_t stride, const number *roots) {
    if (stride < RUN_LENGTH) split(from, to, radix, m, stride, roots, 1);
    else split(from, to, radix, m, stride, roots, RUN_LENGTH);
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
