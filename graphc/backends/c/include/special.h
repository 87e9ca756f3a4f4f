/* The special functions that C's math library lacks. Each is pure, and is named as in SciPy. */
#ifndef GC_SPECIAL_H
#define GC_SPECIAL_H

#include <math.h>

/* Strict C hides these two, and Windows lacks them. Elsewhere plain lgamma writes a global that threads share. */
#ifdef _WIN32
#define lgamma_r(x, sign) ((void)(sign), lgamma(x))
#else
extern double lgamma_r(double, int *);
extern double jn(int, double);
#endif

#define GC_PI 3.14159265358979323846
/* A term below this share of a sum no longer changes it. */
#define GC_NEGLIGIBLE 1e-17

/* The z above which a standard normal value lies with the probability p, for p up to 1/2. It starts from
 * Abramowitz and Stegun 26.2.22, and takes Halley's method on the logarithm. */
static double gc_normal_quantile(double p) {
    double t = sqrt(-2 * log(p)), z = t - (2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t));
    for (int step = 0; step < 2 && p > 1e-300; step++) {
        double tail = erfc(z / sqrt(2)) / 2, slope = exp(-z * z / 2) / sqrt(2 * GC_PI) / tail;
        double newton = log(p / tail) / slope;
        z -= newton / (1 - newton * (slope - z) / 2);
    }
    return z;
}

/* The gamma function's logarithm, and its derivatives */

static double gc_gammaln(double x) {
    int sign;
    return x == -INFINITY ? x : lgamma_r(x, &sign);
}

#define GC_BERNOULLI_COUNT 8
/* The Bernoulli numbers B2, B4 and so on. */
static const double gc_bernoulli[GC_BERNOULLI_COUNT] = {
    1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6, -3617.0 / 510,
};

static double gc_psi(double x) {
    if (x == 0) return -1 / x;
    if (x < 0) return x == floor(x) ? NAN : gc_psi(1 - x) - GC_PI / tan(GC_PI * (x - rint(x)));
    double skipped = 0, series = 0;
    for (; x < 10; x++) skipped += 1 / x;
    double step = 1 / (x * x);
    for (int k = GC_BERNOULLI_COUNT; k > 0; k--) series = (series + gc_bernoulli[k - 1] / (2 * k)) * step;
    return log(x) - 0.5 / x - series - skipped;
}

/* gamma(s) times the sum of (x + k)^-s over k from 0, for s > 1 and x > 0, by the Euler-Maclaurin formula.
 * Each power is taken in two halves, so that it does not underflow before gamma(s) has lifted it. */
static double gc_scaled_zeta(double s, double x) {
    double sum = 0, lift = tgamma(s);
    for (; x < 10 + 2 * s; x++) {
        double half = s == 2 ? 1 / x : pow(x, -s / 2), term = lift * half * half;
        if (term <= GC_NEGLIGIBLE * sum) return sum;
        sum += term;
    }
    double series = 1 / (s - 1) + 0.5 / x, factor = s / (2 * x * x);
    for (int k = 1; k <= GC_BERNOULLI_COUNT; k++) {
        series += gc_bernoulli[k - 1] * factor;
        factor *= (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * x * x);
    }
    double half = pow(x, (1 - s) / 2);
    return sum + lift * half * series * half;
}

static double gc_polygamma(double n, double x) {
    if (n == 0) return gc_psi(x);
    if (!(n > 0 && n <= 170) || n != floor(n)) return NAN;
    double s = n + 1, sign = fmod(n, 2) == 1 ? 1 : -1, part = x - floor(x);
    if (!(x <= 0)) return sign * gc_scaled_zeta(s, x);
    if (x == floor(x)) return sign * INFINITY;
    double left_of_zero = gc_scaled_zeta(s, ceil(x) - x) - gc_scaled_zeta(s, 1 - x);
    return sign * (gc_scaled_zeta(s, part) + sign * left_of_zero);
}

/* Incomplete gamma functions */

/* t - log(1 + t) where 1 + t = x / a, without cancellation. */
static double gc_deviance(double a, double x) {
    double t = (x - a) / a;
    if (fabs(t) > 0.5) return t - log(x / a);
    double s = t / (2 + t), series = 0;
    for (int k = 35; k > 1; k -= 2) series = (series + 2.0 / k) * s * s;
    return s * (t - series);
}

/* x^a e^-x / gamma(a). For a large a, Stirling's series keeps the large terms from cancelling. */
static double gc_gamma_weight(double a, double x) {
    if (a < 10) return exp(a * log(x) - x - gc_gammaln(a));
    double series = 0;
    for (int k = GC_BERNOULLI_COUNT; k > 0; k--)
        series = series / (a * a) + gc_bernoulli[k - 1] / (2 * k * (2 * k - 1));
    return sqrt(a / (2 * GC_PI)) * exp(-a * gc_deviance(a, x) - series / a);
}

/* Temme's expansion (DLMF 8.12), for an a so large that the other methods would take thousands of steps. */
static double gc_gamma_share_uniform(double a, double x, double side) {
    double deviance = gc_deviance(a, x), eta = copysign(sqrt(2 * deviance), x - a);
    double normal = erfc(side * eta * sqrt(a / 2)) / 2;
    if (fabs(eta) > 0.1) return normal;
    double c0 = -1.0 / 3 + eta * (1.0 / 12 + eta * (-2.0 / 135 + eta * (1.0 / 864 + eta / 2835)));
    double c1 = -1.0 / 540 - eta / 288;
    return normal + side * exp(-a * deviance) / sqrt(2 * GC_PI * a) * (c0 + c1 / a);
}

/* The upper share for a < 1 and x < 2 (DLMF 8.7.3), where the lower one is too near 1 to subtract. */
static double gc_gamma_upper_small(double a, double x) {
    /* log(gamma(1 + a)), corrected for the rounding of 1 + a. */
    double rounded = 1 + a, log_gamma = gc_gammaln(rounded) + (a - (rounded - 1)) * gc_psi(rounded);
    double exponent = a * log(x) - log_gamma, sum = 0, term = 1;
    for (int k = 1; k < 26; k++) {
        term *= -x / k;
        sum += term / (a + k);
    }
    return -expm1(exponent) - a * exp(exponent) * sum;
}

/* The integral below x, over x^a e^-x, for x < a + 1. */
static double gc_gamma_series(double a, double x) {
    double sum = 1, term = 1;
    for (double k = a + 1; term > GC_NEGLIGIBLE * sum; k++) sum += term *= x / k;
    return sum / a;
}

/* The integral above x, over x^a e^-x, for x >= a + 1: Legendre's continued fraction, by Lentz's method. */
static double gc_gamma_fraction(double a, double x) {
    double b = x + 1 - a, c = INFINITY, d = 1 / b, fraction = d;
    for (double k = 1; k < 1e4 && fabs(c * d - 1) > 3e-16; k++) {
        b += 2;
        c = b + k * (a - k) / c;
        d = 1 / (b + k * (a - k) * d);
        fraction *= c * d;
    }
    return fraction;
}

/* The share of the gamma integral that lies above x if `upper`, else below. */
static double gc_gamma_share(double a, double x, int upper) {
    if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || isinf(a)))) return NAN;
    if (a == 0 || isinf(x)) return !upper;
    if (x == 0 || isinf(a)) return upper;
    if (a > 1e6) return gc_gamma_share_uniform(a, x, upper ? 1 : -1);
    if (x < a + 1) {
        if (upper && a < 1) return gc_gamma_upper_small(a, x);
        double below = a < GC_NEGLIGIBLE / 1e3 ? 1 : fmin(gc_gamma_series(a, x) * gc_gamma_weight(a, x), 1);
        return upper ? 1 - below : below;
    }
    double above = gc_gamma_fraction(a, x) * gc_gamma_weight(a, x);
    return upper ? above : 1 - above;
}

static double gc_gammainc(double a, double x) { return gc_gamma_share(a, x, 0); }
static double gc_gammaincc(double a, double x) { return gc_gamma_share(a, x, 1); }

/* The x at which that share is p. Halley's method runs on the logarithms of x and of the smaller share, whose
 * graph is concave. */
static double gc_gamma_quantile(double a, double p, int upper) {
    if (!(a > 0 && a < INFINITY && p >= 0 && p <= 1)) return NAN;
    if (p > 0.5) p = 1 - p, upper = !upper;
    if (p == 0) return upper ? INFINITY : 0;
    /* The first term of the series gives a lower bound. Wilson and Hilferty's cube is close for a large a. */
    double side = upper ? 1 : -1, least = exp(((upper ? log1p(-p) : log(p)) + gc_gammaln(a + 1)) / a);
    if (least < GC_NEGLIGIBLE) return least;
    double root = 1 - 1 / (9 * a) + side * gc_normal_quantile(p) / sqrt(9 * a);
    double x = fmax(least, a * root * root * root), target = log(p);
    for (int round = 0; round < 100; round++) {
        double share = gc_gamma_share(a, x, upper), logarithm = log(share), ratio = share / gc_gamma_weight(a, x);
        if (share < 1e-290) {
            ratio = upper ? gc_gamma_fraction(a, x) : gc_gamma_series(a, x);
            logarithm = log(ratio) + a * log(x) - x - gc_gammaln(a);
        }
        double newton = side * (logarithm - target) * ratio, bend = newton * (a - x + side / ratio) / 2;
        double step = fmax(fmin(newton / (fabs(bend) < 0.5 ? 1 + bend : 1), 2), -2);
        x += x * expm1(step);
        if (!(fabs(step) * sqrt(1 + a + x) > 3e-6 && fabs(step) > 1e-15)) break;
    }
    return x;
}

static double gc_gammaincinv(double a, double p) { return gc_gamma_quantile(a, p, 0); }
static double gc_gammainccinv(double a, double p) { return gc_gamma_quantile(a, p, 1); }

/* The integral itself. A tail is not a share times gamma(a), since either may leave the range. */
static double gc_gamma_integral(double a, double x, int upper) {
    if (!(a > 0 && isfinite(a + x)) || upper != (x >= a + 1)) return gc_gamma_share(a, x, upper) * tgamma(a);
    double half = exp((a * log(x) - x) / 2);
    if (!(half > 0 && half < INFINITY)) return half;
    return half * (upper ? gc_gamma_fraction(a, x) : gc_gamma_series(a, x)) * half;
}

static double gc_gammal(double a, double x) { return gc_gamma_integral(a, x, 0); }
static double gc_gammau(double a, double x) { return gc_gamma_integral(a, x, 1); }

/* Bessel functions. `kind` is 1 for I and -1 for J: the sign in which their formulas differ. */

/* The work grows with the order, so a greater one gives NaN. */
#define GC_GREATEST_ORDER 1e6

/* The power series. It has no cancellation for I, and little for J while x^2 < 4 (v + 1). */
static double gc_bessel_series(double v, double x, double kind) {
    double first = v < 100 ? pow(x / 2, v) / tgamma(v + 1) : 0;
    double scale = first > 0 ? 0 : v * log(x / 2) - gc_gammaln(v + 1);
    double term = first > 0 ? first : 1, sum = term;
    for (double k = 1; fabs(term) > GC_NEGLIGIBLE * fabs(sum) && scale < 710; k++) {
        sum += term *= kind * x * x / (4 * k * (k + v));
        if (sum > 1e200) scale += log(sum), term /= sum, sum = 1;
    }
    return sum * exp(scale / 2) * exp(scale / 2);
}

/* Hankel's expansion (DLMF 10.17.3 and 10.40.1), for x above 25 and v^2. */
static double gc_bessel_far(double v, double x, double kind) {
    double even = 1, odd = 0, term = 1;
    for (int k = 1; fabs(term) > GC_NEGLIGIBLE; k += 2) {
        odd += term *= (4 * v * v - (2 * k - 1) * (2 * k - 1)) / (8 * k * x);
        even += term *= kind * (4 * v * v - (2 * k + 1) * (2 * k + 1)) / (8 * (k + 1) * x);
    }
    if (kind > 0) return exp(x / 2) / sqrt(2 * GC_PI) / sqrt(x) * (even - odd) * exp(x / 2);
    double phase = GC_PI * fmod(v / 2 + 0.25, 2), c = cos(phase), s = sin(phase);
    return (cos(x) * (even * c + odd * s) + sin(x) * (even * s - odd * c)) * sqrt(2 / GC_PI) / sqrt(x);
}

/* J by Miller's method: recur down from far above, and scale by a known sum (DLMF 10.23.15). */
static double gc_bessel_downward(double v, double x) {
    double part = v - floor(v), top = fmax(v, x), above = 0, here = 1, wanted = 0, sum = 0;
    for (double n = ceil(top + 20 + 12 * cbrt(top)); n > 0; n--) {
        if (n == floor(v)) wanted = here;
        if (fmod(n, 2) == 0) sum = sum * (part + n / 2) / (n / 2 + 1) + (part + n) * here;
        double below = 2 * (part + n) / x * here - above;
        above = here, here = below;
        if (fabs(here) > 1e100) above *= 1e-100, here *= 1e-100, wanted *= 1e-100, sum *= 1e-100;
    }
    return (v < 1 ? here : wanted) / (here + sum) * pow(x / 2, part) / tgamma(part + 1);
}

/* K by the trapezoid rule on the integral of exp(-x cosh t) cosh(v t), which converges exponentially. */
static double gc_bessel_k(double v, double x) {
    double step = 0.5 / sqrt(hypot(v, x) + 6), sum = exp(-x) / 2, term = sum;
    for (double k = 1; x * sinh(k * step) < v || term > GC_NEGLIGIBLE * sum; k++) {
        double t = k * step;
        sum += term = exp(v * t - x * cosh(t)) * (1 + exp(-2 * v * t)) / 2;
    }
    return sum * step;
}

static double gc_bessel(double v, double x, double kind);

/* J by recurrence from the two orders between 0 and 2 that differ from v by integers. */
static double gc_bessel_outward(double v, double x) {
    double step = v < 0 ? -1 : 1, order = v - floor(v) + (v > 0);
    double behind = gc_bessel(order - step, x, -1), here = gc_bessel(order, x, -1);
    for (; (v - order) * step > 0.5 && isfinite(here); order += step) {
        double next = 2 * order / x * here - behind;
        behind = here, here = next;
    }
    /* Only a negative order overflows, and then the first term of the series has the sign. */
    return isfinite(here) ? here : copysign(INFINITY, tgamma(v + 1));
}

static double gc_bessel(double v, double x, double kind) {
    if (!(fabs(v) <= GC_GREATEST_ORDER) || !isfinite(x)) return NAN;
    if (v == floor(v)) {
        int flips = (x < 0) != (v < 0 && kind < 0) && fmod(v, 2) != 0;
        if (v < 0 || x < 0) return (flips ? -1 : 1) * gc_bessel(fabs(v), fabs(x), kind);
#ifndef _WIN32
        if (kind < 0) return jn((int)v, x);
#endif
    }
    if (x < 0) return NAN;
    if (x == 0) return v < 0 ? copysign(INFINITY, tgamma(v + 1)) : v == 0;
    if (x > 25 && x > v * v) return gc_bessel_far(v, x, kind);
    if (kind < 0 && (v < 0 || (x > 25 && x > v))) return gc_bessel_outward(v, x);
    if (v < 0) return gc_bessel(-v, x, 1) - 2 / GC_PI * sin(GC_PI * fmod(v, 2)) * gc_bessel_k(-v, x);
    return kind > 0 || x * x < 4 * (v + 1) ? gc_bessel_series(v, x, kind) : gc_bessel_downward(v, x);
}

static double gc_iv(double v, double x) { return gc_bessel(v, x, 1); }
static double gc_jv(double v, double x) { return gc_bessel(v, x, -1); }

/* Quantiles of counts: the least k whose cumulative probability reaches u, for 0 < u < 1 */

/* The probability of k + 1 over that of k, in a binomial distribution. Poisson's is the one with p = 0. */
static double gc_count_ratio(double k, double mean, double p) {
    return fmax(mean - k * p, 0) / ((k + 1) * (1 - p));
}

/* For p up to 1/2. The work is bounded on average, whatever the mean. */
static double gc_count_quantile(double u, double mean, double p) {
    double variance = mean * (1 - p), k = 0, mass, cumulative;
    if (!(mean > 0 && mean < INFINITY)) return 0;
    if (variance < 30) {
        cumulative = mass = exp(p > 0 ? mean / p * log1p(-p) : -mean);
    } else {
        /* The Cornish-Fisher expansion decides, unless it comes within its own error of a boundary. */
        double z = u < 0.5 ? -gc_normal_quantile(u) : gc_normal_quantile(1 - u);
        double zz = z * z, deviation = sqrt(variance), skew = 1 - 2 * p;
        double bend = ((1 - 6 * p * (1 - p)) * (zz - 3) - 1) / 24 - skew * skew * (2 * zz - 5) / 36;
        double offset = mean - floor(mean) + z * deviation + skew * (zz - 1) / 6 + z * bend / deviation;
        k = fmax(floor(mean) + rint(offset), 0);
        if (0.5 - fabs(offset - rint(offset)) > (1 + zz) * (1 + zz) / (10 * variance)) return k;
        if (variance > 1e12) return k;
        double lower = 1, upper = 0, term = 1;
        for (double j = k - 1; j >= 0 && term > GC_NEGLIGIBLE * lower; j--)
            lower += term /= gc_count_ratio(j, mean, p);
        term = 1;
        for (double j = k; term > GC_NEGLIGIBLE * upper; j++) upper += term *= gc_count_ratio(j, mean, p);
        mass = 1 / (lower + upper);
        cumulative = lower * mass;
    }
    while (cumulative < u && (k < mean || mass > GC_NEGLIGIBLE))
        cumulative += mass *= gc_count_ratio(k++, mean, p);
    while (k > 0 && cumulative - mass >= u) {
        cumulative -= mass;
        mass /= gc_count_ratio(--k, mean, p);
    }
    return k;
}

static double gc_poisson_quantile(double u, double mean) { return gc_count_quantile(u, mean, 0); }

static double gc_binomial_quantile(double u, double n, double p) {
    if (p > 0.5) return n - gc_binomial_quantile(1 - u, n, 1 - p);
    return fmin(gc_count_quantile(u, n * p, p), n);
}

#endif
