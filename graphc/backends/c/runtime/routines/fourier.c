/* Fourier transforms of any length in O(n log n): Stockham's passes, or Bluestein's convolution. */
#include <math.h>
#include <string.h>

#include "rows.h"
#include "vectors.h"

/* The real and the imaginary part. */
typedef real number __attribute__((vector_size(2 * sizeof(real)), aligned(sizeof(real)), may_alias));
typedef double precise __attribute__((vector_size(16)));

/* Several numbers that follow each other. */
typedef vector run;
#define RUN_LENGTH (LANES / 2)
#define PARTNER(i, unused) ((i) ^ 1)
#define TURNING_SIGN(i, unused) ((i) % 2 ? 1 : -1)
#define PART(i, which) ((i) / 2 * 2 + (which))
#define MIRRORED(i, unused) ((LANES - 1 - (i)) ^ 1)

/* A length that is a multiple of this starts as so many interleaved transforms, which fill whole runs. */
#define STRANDS 8

#define SHORT_LOOP _Pragma("GCC unroll 8")

/* A prime factor above this makes the convolution the faster way. */
enum { LARGEST_RADIX = 37 };

typedef struct {
    int64_t length, passes_length;
    /* The roots of the order `passes_length`, and those that join the strands, if it has any. */
    number *roots, *joining;
    /* For real rows of twice the length: the roots of that order. */
    number *halving;
    /* Only for a convolution. `filter` is the conjugate of the transform of the conjugate chirp. */
    number *chirp, *filter;
} plan;

static inline number conjugate(number a) { return a * (number){1, -1}; }
static inline number turned(number a) { return (number){a[1], a[0]} * (number){-1, 1}; }
static inline number times(number a, number b) { return a * b[0] + turned(a) * b[1]; }

/* exp(-2 pi i k / n), which is exact on the axes. */
static precise root(int64_t k, int64_t n) {
    int64_t quarters = (8 * k + n) / (2 * n);
    double angle = 1.5707963267948966 * (4 * k - quarters * n) / n;
    precise result = {cos(angle), -sin(angle)};
    while (quarters--) result = (precise){result[1], -result[0]};
    return result;
}

/* The first `count` of the order `n`. Each is the product of two that are computed directly, so errors do not
 * build up. */
static void fill_roots(number *roots, int64_t count, int64_t n) {
    enum { RUN = 64 };
    precise near[RUN];
    for (int64_t k = 0; k < RUN && k < count; k++) near[k] = root(k, n);
    for (int64_t start = 0; start < count; start += RUN) {
        precise far = root(start, n), across = {-far[1], far[0]};
        for (int64_t k = 0; k < RUN && start + k < count; k++)
            roots[start + k] = __builtin_convertvector(far * near[k][0] + across * near[k][1], number);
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

INLINE run times_run(run a, run b) { return a * SHUFFLE(b, b, PART, 0) + turned_run(a) * SHUFFLE(b, b, PART, 1); }
INLINE run load_run(const number *from) { return load((const real *)from); }
INLINE void store_run(number *to, run value) { store((real *)to, value); }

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
                x[k] = count == 1 ? (run){(*point)[0], (*point)[1]} : load_run(point);
            }
            butterfly(x, radix, roots, m * stride, y);
            SHORT_LOOP for (int k = 0; k < radix; k++) {
                number by = roots[k * p * stride];
                run result = k ? y[k] * by[0] + turned_run(y[k]) * by[1] : y[0];
                if (count == 1) to[q + k * stride] = (number){result[0], result[1]};
                else store_run(to + q + k * stride, result);
            }
        }
    }
}

INLINE void pass(const number *from, number *to, int radix, int64_t m, int64_t stride, const number *roots) {
    if (stride < RUN_LENGTH) split(from, to, radix, m, stride, roots, 1);
    else split(from, to, radix, m, stride, roots, RUN_LENGTH);
}

/* Makes one transform of the STRANDS interleaved ones of `m` points, by decimation in time. */
static void join_strands(const number *from, number *to, int64_t m, const number *joining) {
    const real half_root = 0.70710678118654752;
    for (int64_t next = 0; next < m; next += RUN_LENGTH) {
        int64_t k = smaller(next, m - RUN_LENGTH);
        run x[2][STRANDS / 2], even[STRANDS / 2], odd[STRANDS / 2];
        SHORT_LOOP for (int strand = 0; strand < STRANDS; strand++) {
            number points[RUN_LENGTH];
            SHORT_LOOP for (int i = 0; i < RUN_LENGTH; i++) points[i] = from[(k + i) * STRANDS + strand];
            x[strand % 2][strand / 2] = times_run(load_run(points), load_run(joining + strand * m + k));
        }
        butterfly(x[0], 4, NULL, 0, even);
        butterfly(x[1], 4, NULL, 0, odd);
        odd[1] = (odd[1] - turned_run(odd[1])) * half_root;
        odd[2] = -turned_run(odd[2]);
        odd[3] = (odd[3] + turned_run(odd[3])) * -half_root;
        SHORT_LOOP for (int r = 0; r < STRANDS / 2; r++) {
            store_run(to + k + r * m, even[r] + odd[r]);
            store_run(to + k + (r + STRANDS / 2) * m, even[r] - odd[r]);
        }
    }
}

/* The forward transform of `from` into `x`, which may be the same. */
static void transform(const plan *how, const number *from, number *x, number *spare) {
    int64_t stride = how->joining ? STRANDS : 1, length = how->passes_length;
    number *to = spare;
    for (int64_t n = length / stride; n > 1;) {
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
        to = to == x ? spare : x;
    }
    if (how->joining) join_strands(from, to, length / STRANDS, how->joining), from = to;
    if (from != x) memcpy(x, from, length * sizeof(number));
}

/* `to` = the product of `a` and `b`. The real and the imaginary part of `a` are scaled `before`. */
INLINE void multiply(const number *a, number before, const number *b, number *to, int64_t n) {
    run scales;
    for (int lane = 0; lane < LANES; lane++) scales[lane] = before[lane % 2];
    int64_t k = 0;
    for (; k + RUN_LENGTH <= n; k += RUN_LENGTH) store_run(to + k, times_run(load_run(a + k) * scales, load_run(b + k)));
    for (; k < n; k++) to[k] = times(a[k] * before, b[k]);
}

static void convolve(const plan *how, const number *from, number *x, number *spare) {
    int64_t n = how->length, wide = how->passes_length;
    number *padded = spare + wide;
    multiply(from, (number){1, 1}, how->chirp, padded, n);
    memset(padded + n, 0, (wide - n) * sizeof(number));
    transform(how, padded, padded, spare);
    multiply(padded, (number){1, -1}, how->filter, padded, wide);
    transform(how, padded, padded, spare);
    multiply(padded, (number){1, -1} / (real)wide, how->chirp, x, n);
}

static void fill_chirp(plan *how, number *spare) {
    int64_t n = how->length, wide = how->passes_length;
    fill_roots(spare, 2 * n, 2 * n);
    memset(how->filter, 0, wide * sizeof(number));
    for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), k++) {
        how->chirp[k] = spare[square];
        how->filter[k] = how->filter[k ? wide - k : 0] = conjugate(spare[square]);
    }
    transform(how, how->filter, how->filter, spare);
    for (int64_t k = 0; k < wide; k++) how->filter[k] = conjugate(how->filter[k]);
}

static void conjugate_all(const number *from, number *to, int64_t n) {
    int64_t k = 0;
    for (; k + RUN_LENGTH <= n; k += RUN_LENGTH)
        store_run(to + k, load_run(from + k) * -(run){EACH_LANE(TURNING_SIGN, 0, 0)});
    for (; k < n; k++) to[k] = conjugate(from[k]);
}

/* A real row of 2n points is transformed as n complex ones. This leads from their transform to its own, for the
 * frequencies 1 to n - 1. With the conjugates of its own, it leads back to the conjugates of theirs. */
static void untangle(const plan *how, const number *from, number *to, real scale, int is_conjugated) {
    int64_t n = how->length, k = 1;
    const run flip = -(run){EACH_LANE(TURNING_SIGN, 0, 0)};
    for (; k + RUN_LENGTH <= n; k += RUN_LENGTH) {
        run a = load_run(from + k), b = load_run(from + n - k - (RUN_LENGTH - 1));
        b = SHUFFLE(b, b, MIRRORED, 0);
        if (is_conjugated) a *= flip;
        else b *= flip;
        store_run(to + k, (a + b - turned_run(times_run(a - b, load_run(how->halving + k)))) * scale);
    }
    for (; k < n; k++) {
        number a = is_conjugated ? conjugate(from[k]) : from[k], b = is_conjugated ? from[n - k] : conjugate(from[n - k]);
        to[k] = (a + b - turned(times(a - b, how->halving[k]))) * scale;
    }
}

enum { ROWS, LENGTH, IS_INVERSE, IS_REAL };

/* The inverse is the forward transform between two conjugations. `work` has room for a row. */
static void transform_row(const plan *how, const int64_t *parameters, const real *x, real *y, number *work) {
    int64_t n = how->length, half = parameters[LENGTH] / 2;
    const number *from = (const number *)x;
    number *to = (number *)y, *spare = work + n;
    void (*forward)(const plan *, const number *, number *, number *) = how->chirp ? convolve : transform;
    if (!parameters[IS_REAL] && !parameters[IS_INVERSE]) {
        forward(how, from, to, spare);
    } else if (!parameters[IS_REAL] || (how->halving && parameters[IS_INVERSE])) {
        if (how->halving) {
            work[0] = (number){from[0][0] + from[n][0], from[n][0] - from[0][0]};
            untangle(how, from, work, 1, 1);
        } else {
            conjugate_all(from, work, n);
        }
        forward(how, work, work, spare);
        conjugate_all(work, to, n);
    } else if (how->halving) {
        forward(how, from, work, spare);
        to[0] = (number){work[0][0] + work[0][1], 0}, to[n] = (number){work[0][0] - work[0][1], 0};
        untangle(how, work, to, 0.5, 0);
    } else if (parameters[IS_INVERSE]) {
        work[0] = (number){from[0][0], 0};
        for (int64_t k = 1; k <= half; k++) work[k] = conjugate(from[k]), work[n - k] = from[k];
        forward(how, work, work, spare);
        for (int64_t k = 0; k < n; k++) y[k] = work[k][0];
    } else {
        for (int64_t k = 0; k < n; k++) work[k] = (number){x[k], 0};
        forward(how, work, work, spare);
        memcpy(to, work, (half + 1) * sizeof(number));
        to[0][1] = 0;
    }
}

static int transform_rows(void *const *arrays, const int64_t *parameters, int64_t first, int64_t last) {
    const plan *how = arrays[2];
    int64_t n = parameters[LENGTH];
    /* The reals in a row of points, and in a row of frequencies. */
    int64_t sizes[] = {parameters[IS_REAL] ? n : 2 * n, parameters[IS_REAL] ? n / 2 * 2 + 2 : 2 * n};
    number *work = gc_allocate((how->length + 2 * how->passes_length) * sizeof(number));
    if (!work) return GC_NO_MEMORY;
    for (int64_t row = first; row < last; row++) {
        const real *x = (real *)arrays[0] + row * sizes[parameters[IS_INVERSE]];
        transform_row(how, parameters, x, (real *)arrays[1] + row * sizes[!parameters[IS_INVERSE]], work);
    }
    gc_release(work);
    return GC_OK;
}

/* arrays: x, its transform. */
int GC_TYPED(gc_fourier)(void *const *arrays, const int64_t *parameters) {
    int is_halved = parameters[IS_REAL] && parameters[LENGTH] % 2 == 0;
    int64_t n = parameters[LENGTH] >> is_halved, rest = n, wide = n;
    while (rest > 1 && radix_for(rest)) rest /= radix_for(rest);
    if (rest > 1) {
        for (wide = 1; wide < 2 * n;) wide *= 2;
        /* One pass of radix 3 or 5 allows a closer fit. */
        wide = wide / 8 * 5 >= 2 * n ? wide / 8 * 5 : wide / 4 * 3 >= 2 * n ? wide / 4 * 3 : wide;
    }
    number *tables = gc_allocate((rest > 1 ? 6 : 3) * wide * sizeof(number));
    if (!tables) return GC_NO_MEMORY;
    plan how = {.length = n, .passes_length = wide, .roots = tables};
    fill_roots(how.roots, wide, wide);
    if (wide % STRANDS == 0 && wide >= STRANDS * STRANDS) {
        how.joining = tables + wide;
        for (int64_t strand = 0, m = wide / STRANDS; strand < STRANDS; strand++)
            for (int64_t k = 0; k < m; k++) how.joining[strand * m + k] = how.roots[strand * k];
    }
    if (is_halved) fill_roots(how.halving = tables + 2 * wide, n, 2 * n);
    if (rest > 1) {
        how.chirp = tables + 3 * wide;
        how.filter = tables + 4 * wide;
        fill_chirp(&how, tables + 5 * wide);
    }
    void *with_plan[] = {arrays[0], arrays[1], &how};
    int status = for_rows(transform_rows, with_plan, parameters, parameters[ROWS], 4 * wide);
    gc_release(tables);
    return status;
}
