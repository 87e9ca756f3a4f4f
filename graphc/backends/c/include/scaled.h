/* Running products that cannot overflow or underflow, for the CPU and the GPU. */
#ifndef GC_SCALED_H
#define GC_SCALED_H

#include <math.h>

/* The number `fraction * 2 ** exponent`. Any two fractions can be multiplied. */
typedef struct {
    double fraction, exponent;
} scaled;

static inline double unscaled(double fraction, double exponent) {
    if (exponent < -1500) return isfinite(fraction) ? fraction * 0 : fraction;
    return exponent == 0 ? fraction : ldexp(fraction, exponent < 1500 ? (int)exponent : 1500);
}

/* total * factor + addend, for numbers of any size. */
static scaled rescaled_step(scaled total, double factor, double addend) {
    scaled next = total;
    int own, gained, added;
    next.fraction = frexp(total.fraction, &own) * frexp(factor, &gained);
    next.exponent += own + gained;
    if (addend != 0) {
        double part = frexp(addend, &added);
        double top = next.fraction == 0 || added > next.exponent ? added : next.exponent;
        next.fraction = unscaled(next.fraction, next.exponent - top) + unscaled(part, added - top);
        next.exponent = top;
    }
    if (fabs(next.exponent) < 300 || next.fraction == 0 || !isfinite(next.fraction)) {
        next.fraction = unscaled(next.fraction, next.exponent);
        next.exponent = 0;
    }
    return next;
}

/* The same. Numbers of a moderate size take only this short way, which is inlined. */
static inline scaled scaled_step(scaled total, double factor, double addend) {
    double product = total.fraction * factor;
    scaled next = {addend == 0 ? product : product + addend, total.exponent};
    int is_moderate = fabs(next.fraction) > 1e-120 && fabs(next.fraction) < 1e120;
    if (addend == 0 ? is_moderate || total.fraction == 0 : is_moderate && total.exponent == 0) return next;
    return rescaled_step(total, factor, addend);
}

#endif
