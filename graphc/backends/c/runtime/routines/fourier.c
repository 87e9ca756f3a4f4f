/* Fourier transforms of any length in O(n log n): Stockham's passes, or Bluestein's convolution. */
#include <math.h>
#include <stdatomic.h>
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
#define EVERY_OTHER(i, which) ((i) / 2 * 4 + 2 * (which) + (i) % 2)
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
    /* Only with 32 registers do eight points fit. */
    if (n % 8 == 0 && n != 16 && LANES * sizeof(real) == 64) return 8;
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

INLINE void four_points(run a, run b, run c, run d, run *y) {
    run even = a + c, odd = b + d, across = a - c, along = turned_run(b - d);
    y[0] = even + odd, y[1] = across - along, y[2] = even - odd, y[3] = across + along;
}

/* The transforms of `radix` runs of points. `roots[apart]` is the first root of that order. */
INLINE void butterfly(const run *x, int radix, const number *roots, int64_t apart, run *y) {
    if (radix == 2) {
        y[0] = x[0] + x[1], y[1] = x[0] - x[1];
    } else if (radix == 4) {
        four_points(x[0], x[1], x[2], x[3], y);
    } else if (radix == 8) {
        const real half_root = 0.70710678118654752;
        run even[4], odd[4];
        four_points(x[0], x[2], x[4], x[6], even);
        four_points(x[1], x[3], x[5], x[7], odd);
        odd[1] = (odd[1] - turned_run(odd[1])) * half_root;
        odd[2] = -turned_run(odd[2]);
        odd[3] = (odd[3] + turned_run(odd[3])) * -half_root;
        SHORT_LOOP for (int r = 0; r < 4; r++) y[r] = even[r] + odd[r], y[r + 4] = even[r] - odd[r];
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
 * `roots[apart]` is the first root of that order. It takes `count` of them at a time, which is 1 or a
 * whole run. The last run may overlap the one before. */
INLINE void split(const number *from, number *to, int radix, int64_t m, int64_t stride, const number *roots,
                  int64_t apart, int count) {
    for (int64_t p = 0; p < m; p++, from += stride, to += radix * stride) {
        for (int64_t next = 0; next < stride; next += count) {
            int64_t q = smaller(next, stride - count);
            run x[LARGEST_RADIX], y[LARGEST_RADIX];
            SHORT_LOOP for (int k = 0; k < radix; k++) {
                const number *point = from + q + k * m * stride;
                x[k] = count == 1 ? (run){(*point)[0], (*point)[1]} : load_run(point);
            }
            butterfly(x, radix, roots, m * apart, y);
            SHORT_LOOP for (int k = 0; k < radix; k++) {
                number by = roots[k * p * apart];
                run result = k ? y[k] * by[0] + turned_run(y[k]) * by[1] : y[0];
                if (count == 1) to[q + k * stride] = (number){result[0], result[1]};
                else store_run(to + q + k * stride, result);
            }
        }
    }
}

INLINE void pass(const number *from, number *to, int radix, int64_t m, int64_t stride, const number *roots,
                 int64_t apart) {
    if (stride < RUN_LENGTH) split(from, to, radix, m, stride, roots, apart, 1);
    else split(from, to, radix, m, stride, roots, apart, RUN_LENGTH);
}

/* `stride` interleaved transforms of n points. The passes write to `spare` and to `x` in turns. Returns which
 * of them, or `from`, holds the result. */
static const number *passes(const plan *how, const number *from, number *x, number *spare, int64_t n, int64_t stride) {
    for (number *to = spare; n > 1; from = to, to = to == x ? spare : x) {
        int64_t radix = radix_for(n), apart = how->passes_length / n;
        n /= radix;
        /* A constant radix lets the compiler write the butterfly out. */
        if (radix == 2) pass(from, to, 2, n, stride, how->roots, apart);
        if (radix == 3) pass(from, to, 3, n, stride, how->roots, apart);
        if (radix == 4) pass(from, to, 4, n, stride, how->roots, apart);
        if (radix == 5) pass(from, to, 5, n, stride, how->roots, apart);
        if (radix == 8) pass(from, to, 8, n, stride, how->roots, apart);
        if (radix > 5 && radix != 8) pass(from, to, radix, n, stride, how->roots, apart);
        stride *= radix;
    }
    return from;
}

/* Makes one transform of the STRANDS interleaved ones of `m` points, by decimation in time. */
static void join_strands(const number *from, number *to, int64_t m, const number *joining) {
    for (int64_t next = 0; next < m; next += RUN_LENGTH) {
        int64_t k = smaller(next, m - RUN_LENGTH);
        run x[STRANDS], y[STRANDS];
        SHORT_LOOP for (int i = 0; i < STRANDS; i++) x[i] = load_run(from + k * STRANDS + i * RUN_LENGTH);
        /* Dealing the numbers into two piles, three times over, leaves each strand in a run of its own. */
        SHORT_LOOP for (int round = 0; round < 3; round++) {
            SHORT_LOOP for (int i = 0; i < STRANDS / 2; i++) {
                y[i] = SHUFFLE(x[2 * i], x[2 * i + 1], EVERY_OTHER, 0);
                y[i + STRANDS / 2] = SHUFFLE(x[2 * i], x[2 * i + 1], EVERY_OTHER, 1);
            }
            SHORT_LOOP for (int i = 0; i < STRANDS; i++) x[i] = y[i];
        }
        SHORT_LOOP for (int i = 1; i < STRANDS; i++) x[i] = times_run(x[i], load_run(joining + i * m + k));
        butterfly(x, STRANDS, NULL, 0, y);
        SHORT_LOOP for (int r = 0; r < STRANDS; r++) store_run(to + k + r * m, y[r]);
    }
}

/* The forward transform of `from` into `x`, which may be the same. */
static void transform(const plan *how, const number *from, number *x, number *spare) {
    int64_t stride = how->joining ? STRANDS : 1, length = how->passes_length;
    /* The turns start so that the last one writes to x, unless that holds the input. */
    int count = how->joining != NULL;
    for (int64_t n = length / stride; n > 1; n /= radix_for(n)) count++;
    int starts_at_x = count % 2 && from != x;
    from = passes(how, from, starts_at_x ? spare : x, starts_at_x ? x : spare, length / stride, stride);
    number *to = from == x ? spare : x;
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

INLINE void copy(const number *from, number *to, int64_t n, int conjugates) {
    run signs = conjugates ? -(run){EACH_LANE(TURNING_SIGN, 0, 0)} : (run){0} + 1;
    int64_t k = 0;
    for (; k + RUN_LENGTH <= n; k += RUN_LENGTH) store_run(to + k, load_run(from + k) * signs);
    for (; k < n; k++) to[k] = conjugates ? conjugate(from[k]) : from[k];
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

enum { ROWS, LENGTH, IS_INVERSE, IS_REAL, COLUMNS };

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
            copy(from, work, n, 1);
        }
        forward(how, work, work, spare);
        copy(work, to, n, 1);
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

enum { AHEAD = 8 };

INLINE void copy_columns(const number *from, int64_t from_step, number *to, int64_t to_step, int64_t rows,
                         int64_t width, int conjugates) {
    for (int64_t row = 0; row < rows; row++) {
        /* The processor does not foresee steps this long. */
        for (int64_t k = 0; k < width; k += 64 / sizeof(number)) {
            __builtin_prefetch(from + (row + AHEAD) * from_step + k);
            __builtin_prefetch(to + (row + AHEAD) * to_step + k, 1);
        }
        copy(from + row * from_step, to + row * to_step, width, conjugates);
    }
}

/* Columns go this many at a time. Side by side they fill whole runs in every pass. */
enum { BUNDLE = 128 / sizeof(number) };

static int transform_columns(void *const *arrays, const int64_t *parameters, int64_t first, int64_t last) {
    const plan *how = arrays[2];
    int64_t n = how->length, columns = parameters[COLUMNS], bundles = (columns + BUNDLE - 1) / BUNDLE;
    number *bundle = gc_allocate(((BUNDLE + 1) * n + BUNDLE * n + 2 * how->passes_length) * sizeof(number));
    if (!bundle) return GC_NO_MEMORY;
    number *spare = bundle + BUNDLE * n;
    for (int64_t at = first; at < last; at++) {
        int64_t start = at / bundles * n * columns + at % bundles * BUNDLE;
        int64_t width = smaller(BUNDLE, columns - at % bundles * BUNDLE);
        copy_columns((number *)arrays[0] + start, columns, bundle, width, n, width, parameters[IS_INVERSE]);
        const number *found = how->chirp ? bundle : passes(how, bundle, bundle, spare, n, width);
        for (int64_t column = 0; how->chirp && column < width; column++) {
            copy_columns(bundle + column, width, spare, 1, n, 1, 0);
            convolve(how, spare, spare, spare + n);
            copy_columns(spare, 1, bundle + column, width, n, 1, 0);
        }
        copy_columns(found, width, (number *)arrays[1] + start, columns, n, width, parameters[IS_INVERSE]);
    }
    gc_release(bundle);
    return GC_OK;
}

/* A plan is one block, with its tables after it. */
static plan *make_plan(int64_t n, int is_halved) {
    int64_t rest = n, wide = n;
    while (rest > 1 && radix_for(rest)) rest /= radix_for(rest);
    if (rest > 1) {
        for (wide = 1; wide < 2 * n;) wide *= 2;
        /* One pass of radix 3 or 5 allows a closer fit. */
        wide = wide / 8 * 5 >= 2 * n ? wide / 8 * 5 : wide / 4 * 3 >= 2 * n ? wide / 4 * 3 : wide;
    }
    plan *how = gc_allocate(GC_SLACK + (rest > 1 ? 6 : 3) * wide * sizeof(number));
    if (!how) return NULL;
    number *tables = (number *)((char *)how + GC_SLACK);
    *how = (plan){.length = n, .passes_length = wide, .roots = tables};
    fill_roots(how->roots, wide, wide);
    if (wide % STRANDS == 0 && wide >= STRANDS * STRANDS) {
        how->joining = tables + wide;
        for (int64_t strand = 0, m = wide / STRANDS; strand < STRANDS; strand++)
            for (int64_t k = 0; k < m; k++) how->joining[strand * m + k] = how->roots[strand * k];
    }
    if (is_halved) fill_roots(how->halving = tables + 2 * wide, n, 2 * n);
    if (rest > 1) {
        how->chirp = tables + 3 * wide;
        how->filter = tables + 4 * wide;
        fill_chirp(how, tables + 5 * wide);
    }
    return how;
}

/* A plan takes as long to make as to use once, so a few are kept. A call takes one out, and puts it back. */
enum { KEPT_PLANS = 7, LONGEST_KEPT = 1 << 17 };
static plan *_Atomic kept[KEPT_PLANS];

/* arrays: x, its transform. */
int GC_TYPED(gc_fourier)(void *const *arrays, const int64_t *parameters) {
    int is_halved = parameters[IS_REAL] && parameters[LENGTH] % 2 == 0;
    int64_t n = parameters[LENGTH] >> is_halved, rows = parameters[ROWS];
    plan *_Atomic *place = n <= LONGEST_KEPT && !gc_has_workspace() ? &kept[(n + 3 * is_halved) % KEPT_PLANS] : NULL;
    plan *how = place ? atomic_exchange(place, NULL) : NULL;
    if (!how || how->length != n || is_halved != (how->halving != NULL)) gc_release(how), how = make_plan(n, is_halved);
    if (!how) return GC_NO_MEMORY;
    void *with_plan[] = {arrays[0], arrays[1], how};
    int64_t bundles = rows * ((parameters[COLUMNS] + BUNDLE - 1) / BUNDLE), cost = 4 * how->passes_length;
    int status = parameters[COLUMNS] == 1 ? for_rows(transform_rows, with_plan, parameters, rows, cost)
                                          : for_rows(transform_columns, with_plan, parameters, bundles, cost * BUNDLE);
    gc_release(place ? atomic_exchange(place, how) : how);
    return status;
}
