/* Five of the programs as a C programmer would write them, with derivatives worked out on paper.
   They use one thread. The short sides D, K, STATES and SEEN are constants, given to the compiler. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FOR(i, n) for (long i = 0; i < (n); i++)

/* Replaces `x` by its softmax, and returns its logsumexp. */
static inline double softmax(double *x, long n) {
    double top = x[0], sum = 0;
    FOR(i, n) top = fmax(top, x[i]);
    FOR(i, n) sum += x[i] = exp(x[i] - top);
    FOR(i, n) x[i] /= sum;
    return top + log(sum);
}

#ifdef GMM
void gmm(const double logits[K], const double means[K][D], const double log_diagonals[K][D],
         const double lower[K][D][D], const double x[][D], long n, double *density, double d_logits[K],
         double d_means[K][D], double d_log_diagonals[K][D], double d_lower[K][D][D]) {
    /* The component is the last axis, so that the compiler can vectorise over it. */
    double roots[D][D][K] = {0}, d_roots[D][D][K] = {0}, centres[D][K], d_white[D][K] = {0};
    double offsets[K], shares[K] = {0}, weights[K], total = 0;
    FOR(k, K) {
        offsets[k] = weights[k] = logits[k];
        FOR(a, D) {
            FOR(b, a) roots[a][b][k] = lower[k][a][b];
            roots[a][a][k] = exp(log_diagonals[k][a]);
            centres[a][k] = means[k][a];
            offsets[k] += log_diagonals[k][a];
            total += log_diagonals[k][a];
            FOR(b, a + 1) total -= 0.5 * roots[a][b][k] * roots[a][b][k];
        }
    }
    FOR(i, n) {
        double apart[D][K], white[D][K] = {0}, each[K];
        FOR(a, D) FOR(k, K) apart[a][k] = x[i][a] - centres[a][k];
        FOR(a, D) FOR(b, a + 1) FOR(k, K) white[a][k] += roots[a][b][k] * apart[b][k];
        FOR(k, K) each[k] = offsets[k];
        FOR(a, D) FOR(k, K) each[k] -= 0.5 * white[a][k] * white[a][k];
        total += softmax(each, K);
        FOR(k, K) shares[k] += each[k];
        FOR(a, D) FOR(k, K) d_white[a][k] += white[a][k] *= each[k];
        FOR(a, D) FOR(b, a + 1) FOR(k, K) d_roots[a][b][k] -= white[a][k] * apart[b][k];
    }
    *density = total - n * softmax(weights, K);
    FOR(k, K) {
        d_logits[k] = shares[k] - n * weights[k];
        FOR(a, D) {
            d_log_diagonals[k][a] = shares[k] + 1 + (d_roots[a][a][k] - roots[a][a][k]) * roots[a][a][k];
            FOR(b, a) d_lower[k][a][b] = d_roots[a][b][k] - roots[a][b][k];
            FOR(b, a + 1) d_means[k][b] += roots[a][b][k] * d_white[a][k];
        }
    }
}
#endif

#ifdef HMM
void hmm(const double logits[K][K], const double means[K], const double log_scales[K], const double *y,
         long n, double *likelihood, double d_logits[K][K], double d_means[K], double d_log_scales[K]) {
    double(*came_from)[K][K] = malloc(n * sizeof *came_from);
    double moves[K][K], chances[K][K], d_moves[K][K] = {0}, precisions[K], alpha[K] = {0};
    memcpy(chances, logits, sizeof chances);
    FOR(i, K) {
        double total = softmax(chances[i], K);
        FOR(j, K) moves[i][j] = logits[i][j] - total;
        precisions[i] = exp(-log_scales[i]);
    }
    FOR(t, n) {
        double next[K] = {0};
        if (t) FOR(j, K) {
            FOR(i, K) came_from[t][j][i] = alpha[i] + moves[i][j];
            next[j] = softmax(came_from[t][j], K);
        }
        FOR(j, K) {
            double z = (y[t] - means[j]) * precisions[j];
            alpha[j] = next[j] - 0.5 * z * z - log_scales[j];
        }
    }
    *likelihood = softmax(alpha, K);
    for (long t = n - 1; t >= 0; t--) {
        double before[K] = {0};
        FOR(j, K) {
            double z = (y[t] - means[j]) * precisions[j];
            d_means[j] += alpha[j] * z * precisions[j];
            d_log_scales[j] += alpha[j] * (z * z - 1);
            if (t) FOR(i, K) {
                before[i] += alpha[j] * came_from[t][j][i];
                d_moves[i][j] += alpha[j] * came_from[t][j][i];
            }
        }
        memcpy(alpha, before, sizeof alpha);
    }
    FOR(i, K) {
        double total = 0;
        FOR(j, K) total += d_moves[i][j];
        FOR(j, K) d_logits[i][j] = d_moves[i][j] - total * chances[i][j];
    }
    free(came_from);
}
#endif

#ifdef KALMAN
enum { N = STATES, M = SEEN };

/* What the backward pass needs of one step. `z` is the surprise, divided by its covariance. */
typedef struct {
    double mean[N], ap[N][N], predicted[N], p[N][N], cp[M][N], inverse[M][M], gain[M][N], z[M];
} Step;

/* Inverts a positive definite matrix in place, and returns its determinant. */
static inline double invert(double s[M][M]) {
    double determinant = 1;
    FOR(k, M) {
        double reciprocal = 1 / s[k][k];
        determinant *= s[k][k], s[k][k] = 1;
        FOR(j, M) s[k][j] *= reciprocal;
        FOR(i, M) if (i != k) {
            double factor = s[i][k];
            s[i][k] = 0;
            FOR(j, M) s[i][j] -= factor * s[k][j];
        }
    }
    return determinant;
}

void kalman(const double a[N][N], const double c[M][N], const double log_q[N], const double log_r[M],
            const double ys[][M], long n, double *restrict likelihood, double d_a[restrict N][N],
            double d_c[restrict M][N], double d_q[restrict N], double d_r[restrict M]) {
    Step *steps = calloc(n, sizeof *steps);
    double mean[N] = {0}, p[N][N] = {0}, q[N], r[M];
    FOR(i, N) p[i][i] = 1, q[i] = exp(log_q[i]);
    FOR(i, M) r[i] = exp(log_r[i]);
    FOR(t, n) {
        Step *s = &steps[t];
        double surprise[M];
        FOR(i, N) s->mean[i] = mean[i], s->p[i][i] = q[i];
        FOR(i, M) surprise[i] = ys[t][i], s->inverse[i][i] = r[i];
        FOR(i, N) FOR(k, N) s->predicted[i] += a[i][k] * mean[k];
        FOR(i, N) FOR(k, N) FOR(j, N) s->ap[i][j] += a[i][k] * p[k][j];
        FOR(i, N) FOR(k, N) FOR(j, N) s->p[i][j] += s->ap[i][k] * a[j][k];
        FOR(i, M) FOR(k, N) surprise[i] -= c[i][k] * s->predicted[k];
        FOR(i, M) FOR(k, N) FOR(j, N) s->cp[i][j] += c[i][k] * s->p[k][j];
        FOR(i, M) FOR(k, N) FOR(j, M) s->inverse[i][j] += s->cp[i][k] * c[j][k];
        *likelihood -= 0.5 * log(invert(s->inverse));
        FOR(i, M) FOR(k, M) FOR(j, N) s->gain[i][j] += s->inverse[i][k] * s->cp[k][j];
        FOR(i, M) FOR(k, M) s->z[i] += s->inverse[i][k] * surprise[k];
        FOR(i, M) *likelihood -= 0.5 * surprise[i] * s->z[i];
        memcpy(mean, s->predicted, sizeof mean);
        memcpy(p, s->p, sizeof p);
        FOR(k, M) FOR(i, N) mean[i] += s->gain[k][i] * surprise[k];
        FOR(k, M) FOR(i, N) FOR(j, N) p[i][j] -= s->gain[k][i] * s->cp[k][j];
    }
    double d_mean[N] = {0}, d_p[N][N] = {0};
    for (Step *s = steps + n - 1; s >= steps; s--) {
        double g[M] = {0}, gd[M][N] = {0}, d_s[M][M], d_cp[M][N], d_pa[N][N] = {0}, d_predicted[N];
        FOR(i, M) FOR(k, N) g[i] += s->gain[i][k] * d_mean[k];
        FOR(i, M) FOR(k, N) FOR(j, N) gd[i][j] += s->gain[i][k] * d_p[k][j];
        FOR(i, M) FOR(j, M) {
            d_s[i][j] = 0.5 * (s->z[i] * s->z[j] - g[i] * s->z[j] - s->z[i] * g[j] - s->inverse[i][j]);
            FOR(k, N) d_s[i][j] += gd[i][k] * s->gain[j][k];
        }
        FOR(i, M) FOR(j, N) d_cp[i][j] = s->z[i] * d_mean[j] - 2 * gd[i][j];
        FOR(i, M) FOR(k, M) FOR(j, N) d_cp[i][j] += d_s[i][k] * c[k][j], d_c[i][j] += d_s[i][k] * s->cp[k][j];
        FOR(i, M) FOR(k, N) FOR(j, N) d_c[i][j] += d_cp[i][k] * s->p[k][j];
        FOR(i, M) FOR(j, N) d_c[i][j] -= (g[i] - s->z[i]) * s->predicted[j];
        FOR(k, M) FOR(i, N) FOR(j, N) d_p[i][j] += 0.5 * (c[k][i] * d_cp[k][j] + d_cp[k][i] * c[k][j]);
        FOR(i, M) d_r[i] += d_s[i][i] * r[i];
        FOR(i, N) d_q[i] += d_p[i][i] * q[i], d_predicted[i] = d_mean[i];
        FOR(k, M) FOR(i, N) d_predicted[i] -= c[k][i] * (g[k] - s->z[k]);
        FOR(i, N) FOR(j, N) d_a[i][j] += d_predicted[i] * s->mean[j];
        FOR(i, N) FOR(k, N) FOR(j, N) d_a[i][j] += 2 * d_p[i][k] * s->ap[k][j], d_pa[i][j] += d_p[i][k] * a[k][j];
        memset(d_p, 0, sizeof d_p);
        memset(d_mean, 0, sizeof d_mean);
        FOR(k, N) FOR(i, N) FOR(j, N) d_p[i][j] += a[k][i] * d_pa[k][j];
        FOR(k, N) FOR(i, N) d_mean[i] += a[k][i] * d_predicted[k];
    }
    free(steps);
}
#endif

#ifdef JACOBI
void jacobi(const double *grid, long n, long steps, double *result) {
    double *spare = malloc(n * n * sizeof *spare);
    double *from = steps % 2 ? spare : result, *to = steps % 2 ? result : spare;
    memcpy(from, grid, n * n * sizeof *grid);
    memcpy(to, grid, n * n * sizeof *grid);
    FOR(step, steps) {
        for (long i = 1; i < n - 1; i++)
            for (long at = i * n + 1; at < i * n + n - 1; at++)
                to[at] = 0.2 * (from[at] + from[at - 1] + from[at + 1] + from[at - n] + from[at + n]);
        double *last = from;
        from = to, to = last;
    }
    free(spare);
}
#endif

#ifdef NBODY
void nbody(const double positions[][3], const double velocities[][3], const double *masses, long n,
           long steps, double last_positions[][3], double v[][3]) {
    double(*x)[n] = malloc(3 * sizeof *x);
    FOR(i, n) FOR(a, 3) x[a][i] = positions[i][a], v[i][a] = velocities[i][a];
    FOR(step, steps) {
        FOR(i, n) {
            double ax = 0, ay = 0, az = 0;
            FOR(j, n) {
                double dx = x[0][j] - x[0][i], dy = x[1][j] - x[1][i], dz = x[2][j] - x[2][i];
                double square = dx * dx + dy * dy + dz * dz + 0.01, pull = masses[j] / (square * sqrt(square));
                ax += dx * pull, ay += dy * pull, az += dz * pull;
            }
            v[i][0] += 0.01 * ax, v[i][1] += 0.01 * ay, v[i][2] += 0.01 * az;
        }
        FOR(i, n) FOR(a, 3) x[a][i] += 0.01 * v[i][a];
    }
    FOR(i, n) FOR(a, 3) last_positions[i][a] = x[a][i];
    free(x);
}
#endif
