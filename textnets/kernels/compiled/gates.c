/* One step of an LSTM's gates, each way, as in ../gates.py. All arrays are contiguous. */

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

void gates_forward(
    int threads, int lanes, int units, float *z, const float *previous, float *cell, float *hidden
) {
#pragma omp parallel for num_threads(threads)
    for (long lane = 0; lane < lanes; lane++) {
        float *i = z + lane * 4 * units, *f = i + units, *o = f + units, *u = o + units;
#pragma omp simd
        for (long j = 0; j < 3 * units; j++) i[j] = sigmoid(i[j]); /* f and o too */
#pragma omp simd
        for (long j = 0; j < units; j++) u[j] = squash(u[j]);
#pragma omp simd
        for (long j = 0; j < units; j++) {
            long at = lane * units + j;
            cell[at] = f[j] * previous[at] + i[j] * u[j];
            hidden[at] = o[j] * squash(cell[at]);
        }
    }
}

void gates_backward(
    int threads, int lanes, int units, const float *gates, const float *previous,
    const float *cell, const float *grad_hidden, float *grad_cell, float *grad_z
) {
#pragma omp parallel for num_threads(threads)
    for (long lane = 0; lane < lanes; lane++)
#pragma omp simd
        for (long j = 0; j < units; j++) {
            long at = lane * units + j, gate = lane * 4 * units + j;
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
