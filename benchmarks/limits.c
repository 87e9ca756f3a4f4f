/* Prints the most that some threads can do in a second: FLOPs in float32, and bytes read from memory. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef __AVX512F__
enum { LANES = 16 };
#else
enum { LANES = 8 };
#endif
enum { CHAINS = 12, TURNS = 20000000, BYTES = 256 << 20, MOST_THREADS = 256 };
typedef float vector __attribute__((vector_size(4 * LANES)));

static void *multiply(void *memory) {
    vector *data = memory, totals[CHAINS], a = data[0], b = data[1];
    for (int k = 0; k < CHAINS; k++) totals[k] = data[k];
    for (long turn = 0; turn < TURNS; turn++)
#pragma GCC unroll 12
        for (int k = 0; k < CHAINS; k++) totals[k] = totals[k] * a + b;
    for (int k = 0; k < CHAINS; k++) data[k] = totals[k];
    return NULL;
}

static void *add_up(void *memory) {
    vector *data = memory, total = {0};
    long quarter = BYTES / sizeof(vector) / 4;
    for (long i = 0; i < quarter; i++)
        total += data[i] + data[i + quarter] + (data[i + 2 * quarter] + data[i + 3 * quarter]);
    data[0] = total * 0;
    return NULL;
}

static double best_seconds(void *(*work)(void *), void **memories, int count) {
    double best = 1e9;
    for (int round = 0; round < 9; round++) {
        struct timespec start, end;
        pthread_t threads[MOST_THREADS];
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, work, memories[i]);
        for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
        clock_gettime(CLOCK_MONOTONIC, &end);
        double seconds = end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9;
        best = seconds < best ? seconds : best;
    }
    return best;
}

int main(int argc, char **argv) {
    int count = argc > 1 ? atoi(argv[1]) : 1;
    void *memories[MOST_THREADS];
    if (count < 1 || count > MOST_THREADS) return 1;
    for (int i = 0; i < count; i++) memories[i] = memset(aligned_alloc(64, BYTES), 0, BYTES);
    printf("%g ", 2.0 * LANES * CHAINS * TURNS * count / best_seconds(multiply, memories, count));
    printf("%g\n", 1.0 * BYTES * count / best_seconds(add_up, memories, count));
}
