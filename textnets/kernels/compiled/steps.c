/* A recurrence's loop over time, as in ../steps.py and ../gates.py. All arrays are contiguous. */
#include "products.h"

typedef struct {
    long steps, rows, units;
    Multiply *multiply;
    float *z, *cells, *hiddens; /* backward, `hiddens` holds their gradients */
    float *grad_z, *grad_cell;
    float *w_h;                            /* in panels, as is w_mh; backward, both transposed */
    float *m_x, *w_mh, *m_out, *m_scratch; /* null for the plain LSTM */
} Window;

/* Spelled out, since a call to expf would keep the loops from being vectorised. */
static inline float sigmoid(float x) {
    x = x < -30 ? 30 : x > 30 ? -30 : -x; /* NaN passes through */
    /* exp(x) is 2^n exp(r). Adding 1.5 * 2^23 rounds, and leaves n in the lowest bits. */
    union { float value; unsigned bits; } power = {x * 1.44269504f + 12582912.f};
    float r = x - (power.value - 12582912.f) * 0.693147181f;
    power.bits = (power.bits + 127) << 23;
    float tail = 1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720)));
    return 1 / (1 + power.value * (1 + r * (1 + r * (0.5f + r * tail))));
}

static inline float squash(float x) { return 2 * sigmoid(2 * x) - 1; }

static void gates_forward(
    int threads, int rows, int units, float *z, const float *previous, float *cell, float *hidden
) {
#pragma omp parallel for num_threads(threads)
    for (long row = 0; row < rows; row++) {
        float *i = z + row * 4 * units, *f = i + units, *o = f + units, *u = o + units;
#pragma omp simd
        for (long j = 0; j < 3 * units; j++) i[j] = sigmoid(i[j]); /* f and o too */
#pragma omp simd
        for (long j = 0; j < units; j++) u[j] = squash(u[j]);
#pragma omp simd
        for (long j = 0; j < units; j++) {
            long at = row * units + j;
            cell[at] = f[j] * previous[at] + i[j] * u[j];
            hidden[at] = o[j] * squash(cell[at]);
        }
    }
}

static void gates_backward(
    int threads, int rows, int units, const float *gates, const float *previous,
    const float *cell, const float *grad_hidden, float *grad_cell, float *grad_z
) {
#pragma omp parallel for num_threads(threads)
    for (long row = 0; row < rows; row++)
#pragma omp simd
        for (long j = 0; j < units; j++) {
            long at = row * units + j, gate = row * 4 * units + j;
            float i = gates[gate], f = gates[gate + units];
            float o = gates[gate + 2 * units], u = gates[gate + 3 * units];
            float squashed = squash(cell[at]);
            float dc = grad_cell[at] + grad_hidden[at] * o * (1 - squashed * squashed);
            grad_z[gate] = dc * u * i * (1 - i);
            grad_z[gate + units] = dc * previous[at] * f * (1 - f);
            grad_z[gate + 2 * units] = grad_hidden[at] * squashed * o * (1 - o);
            grad_z[gate + 3 * units] = dc * i * (1 - u * u);
            grad_cell[at] = dc * f;
        }
}

static void product(int threads, Window w, long rows, float *x, long inputs, float *panels,
                    float *out, long outputs, int add) {
    Matrices left = {x, 1, rows, inputs, 0, inputs, 1};
    Matrices sums = {out, 1, rows, outputs, 0, outputs, 1};
    w.multiply(threads, left, panels, sums, add);
}

static float *times(long count, const float *a, const float *b, float *out) {
#pragma omp simd
    for (long j = 0; j < count; j++) out[j] = a[j] * b[j];
    return out;
}

static void forward(int threads, Window w, long first, long rows) {
    long units = w.units, step = w.rows * units, own = first * units;
    for (long at = own; at < w.steps * step; at += step) {
        float *read = w.hiddens + at, *z = w.z + 4 * at;
        if (w.m_x) {
            product(threads, w, rows, read, units, w.w_mh, w.m_out + at, units, 0);
            read = times(rows * units, w.m_out + at, w.m_x + at, w.m_scratch + own);
        }
        product(threads, w, rows, read, units, w.w_h, z, 4 * units, 1);
        gates_forward(
            threads, rows, units, z, w.cells + at, w.cells + at + step, w.hiddens + at + step
        );
    }
}

static void backward(int threads, Window w, long first, long rows) {
    long units = w.units, step = w.rows * units, own = first * units;
    for (long at = (w.steps - 1) * step + own; at >= 0; at -= step) {
        float *grad = w.grad_z + 4 * at, *weight = w.w_h;
        long width = 4 * units;
        gates_backward(
            threads, rows, units, w.z + 4 * at, w.cells + at, w.cells + at + step,
            w.hiddens + at, w.grad_cell + own, grad
        );
        if (w.m_x) {
            product(threads, w, rows, grad, width, weight, w.m_out + at, units, 0);
            grad = times(rows * units, w.m_out + at, w.m_x + at, w.m_scratch + own);
            width = units, weight = w.w_mh;
        }
        if (at >= step)
            product(threads, w, rows, grad, width, weight, w.hiddens + at - step, units, 1);
    }
}

/* Lanes are independent. If there are enough, each thread takes its own through the whole window,
 * and never waits for another. */
void run_steps(int threads, Window w, int is_backward) {
    void (*run)(int, Window, long, long) = is_backward ? backward : forward;
    if (w.rows < threads * BAND_ROWS) {
        run(threads, w, 0, w.rows);
        return;
    }
#pragma omp parallel for num_threads(threads)
    for (int thread = 0; thread < threads; thread++) {
        long first = w.rows * thread / threads;
        run(1, w, first, w.rows * (thread + 1) / threads - first);
    }
}
