/* The two passes over memory that ../standardise.py comes down to. */
#include "products.h"

static inline float *row_of(Matrices x, long position, long row) {
    return x.start + position * x.matrix_step + row * x.row_step;
}

/* For each position, `sums` is (2, channels): of a - centre, and of its product with b - centre. */
void centred_sums(int threads, Matrices a, Matrices b, const float *centre, float *sums) {
#pragma omp parallel for num_threads(threads)
    for (long position = 0; position < a.count; position++) {
        float *plain = sums + position * 2 * a.columns, *products = plain + a.columns;
        for (long row = 0; row < a.rows; row++) {
            const float *x = row_of(a, position, row), *y = row_of(b, position, row);
#pragma omp simd
            for (long j = 0; j < a.columns; j++) {
                plain[j] += x[j] - centre[j];
                products[j] += (x[j] - centre[j]) * (y[j] - centre[j]);
            }
        }
    }
}

/* out = (a - centre - slope b) gain, with one centre, slope and gain for each channel. */
void scaled_residual(
    int threads, Matrices a, Matrices b, Matrices out,
    const float *centre, const float *slope, const float *gain
) {
#pragma omp parallel for num_threads(threads)
    for (long position = 0; position < a.count; position++)
        for (long row = 0; row < a.rows; row++) {
            const float *x = row_of(a, position, row), *y = row_of(b, position, row);
            float *to = row_of(out, position, row);
#pragma omp simd
            for (long j = 0; j < a.columns; j++)
                to[j] = (x[j] - centre[j] - slope[j] * y[j]) * gain[j];
        }
}
