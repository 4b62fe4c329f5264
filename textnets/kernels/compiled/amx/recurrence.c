/* A recurrence's loop over time in bf16, on AMX. Sums and cell states are float32.
 *
 * A square of 32 lanes and 32 units goes from its products straight through its gates. Each thread
 * keeps the same units throughout, so that its part of the weights stays in its cache, and no two
 * threads add to one number.
 */
#include "tiles.h"
#ifdef HAS_AMX
#include <string.h>

typedef __m512 Vector;
typedef Vector Sums[SIDE][2];

/* The tables are plain matrices, and the weights are panels, transposed for the way back. The
 * rest are tiled, with a row for each step and lane. Those of the mLSTM are null for the LSTM. */
typedef struct {
    long steps, lanes, units;
    const long *tokens;
    const bf16 *z_table, *w_h, *m_table, *w_mh;
    bf16 *hiddens; /* These and `cells` begin with the initial state. */
    float *cells;
    bf16 *z, *m_h, *m;
    const bf16 *grad_hiddens;
    float *grad_cell, *grad_z_table, *grad_m_table;
    bf16 *grad_z, *grad_m_h;
} Window;

typedef struct {
    long row, rows, unit;
} Square;

static inline Vector widened(__m256i x) {
    return (Vector)_mm512_slli_epi32(_mm512_cvtepu16_epi32(x), 16);
}

static inline Vector load(const bf16 *from) {
    return widened(_mm256_loadu_si256((const __m256i *)from));
}

/* Returns the numbers as they were rounded, which is how the way back will find them. */
static inline Vector store(bf16 *to, Vector x) {
    __m256i rounded = (__m256i)_mm512_cvtneps_pbh(x);
    _mm256_storeu_si256((__m256i *)to, rounded);
    return widened(rounded);
}

static inline Vector *exact(float *x) { return (Vector *)x; } /* torch aligns to 64 bytes */

/* exp(-x) is 2^whole 2^r, and the second is a Taylor series. */
static inline Vector sigmoid(Vector x) {
    Vector limit = _mm512_set1_ps(40); /* NaN passes through, as the second operand */
    Vector power = _mm512_min_ps(limit, _mm512_max_ps(-limit, x * -1.44269504f));
    Vector whole = _mm512_roundscale_ps(power, _MM_FROUND_TO_NEAREST_INT), r = power - whole;
    Vector tail = 0.240226507f + r * (0.0555041087f + r * (0.00961812911f + r * 0.00133335581f));
    return 1 / (1 + _mm512_scalef_ps(1 + r * (0.693147181f + r * tail), whole));
}

static inline Vector squash(Vector x) { return 2 * sigmoid(x + x) - 1; }

/* The square's rows of `x`, which has `depth` columns, times the weight's panel at `column`. */
static void multiply(
    Square s, const bf16 *x, long depth, const bf16 *weight, long column, Sums sums
) {
    clear_sums();
    add_product(x + s.row * depth, s.rows > HALF, weight + column * depth, depth);
    store_sums((float *)sums);
}

/* Where a tiled matrix of `columns` has this half of the square's row `r`. */
static inline long at(Square s, long r, int half, long columns) {
    return tile_at(s.row + (r & HALF), s.unit, columns) + (r & (HALF - 1)) * SIDE + half * HALF;
}

static inline long in_table(Window *w, Square s, long r, int half, long columns) {
    return w->tokens[s.row + r] * columns + s.unit + half * HALF;
}

#define EACH_VECTOR(s) for (long r = 0; r < s.rows; r++) for (int half = 0; half < 2; half++)

static void multiplier_forward(Window *w, Square s) {
    long units = w->units;
    Sums m_h;
    multiply(s, w->hiddens, units, w->w_mh, s.unit, m_h);
    EACH_VECTOR(s) {
        long here = at(s, r, half, units);
        Vector m_x = load(w->m_table + in_table(w, s, r, half, units));
        store(w->m + here, store(w->m_h + here, m_h[r][half]) * m_x);
    }
}

static void multiplier_backward(Window *w, Square s) {
    long units = w->units;
    Sums grad_m;
    multiply(s, w->grad_z, 4 * units, w->w_h, s.unit, grad_m);
    EACH_VECTOR(s) {
        long here = at(s, r, half, units), entry = in_table(w, s, r, half, units);
        *exact(w->grad_m_table + entry) += grad_m[r][half] * load(w->m_h + here);
        store(w->grad_m_h + here, grad_m[r][half] * load(w->m_table + entry));
    }
}

static void gates_forward(Window *w, Square s) {
    long units = w->units, step = w->lanes * units, gate_step = units * HALF;
    Sums z_h[4];
    for (int gate = 0; gate < 4; gate++)
        multiply(s, w->m ? w->m : w->hiddens, units, w->w_h, gate * units + s.unit, z_h[gate]);
    EACH_VECTOR(s) {
        long here = at(s, r, half, units);
        const bf16 *z_x = w->z_table + in_table(w, s, r, half, 4 * units);
        bf16 *kept = w->z + at(s, r, half, 4 * units);
        Vector z[4];
#pragma GCC unroll 4
        for (int gate = 0; gate < 4; gate++)
            z[gate] = store(kept + gate * gate_step, load(z_x + gate * units) + z_h[gate][r][half]);
        Vector cell = sigmoid(z[1]) * *exact(w->cells + here) + sigmoid(z[0]) * squash(z[3]);
        *exact(w->cells + here + step) = cell;
        store(w->hiddens + here + step, sigmoid(z[2]) * squash(cell));
    }
}

static void gates_backward(Window *w, Square s) {
    long units = w->units, step = w->lanes * units, gate_step = units * HALF;
    Square later = {s.row + w->lanes, s.rows, s.unit}, lanes = {s.row % w->lanes, s.rows, s.unit};
    Sums from_later;
    if (later.row >= w->steps * w->lanes)
        memset(from_later, 0, sizeof from_later);
    else if (w->m)
        multiply(later, w->grad_m_h, units, w->w_mh, s.unit, from_later);
    else
        multiply(later, w->grad_z, 4 * units, w->w_h, s.unit, from_later);
    EACH_VECTOR(s) {
        long here = at(s, r, half, units), gates = at(s, r, half, 4 * units);
        const bf16 *z = w->z + gates;
        Vector i = sigmoid(load(z)), f = sigmoid(load(z + gate_step));
        Vector o = sigmoid(load(z + 2 * gate_step)), u = squash(load(z + 3 * gate_step));
        Vector squashed = squash(*exact(w->cells + here + step));
        Vector dh = load(w->grad_hiddens + here) + from_later[r][half];
        Vector *grad_cell = exact(w->grad_cell + at(lanes, r, half, units));
        Vector dc = *grad_cell + dh * o * (1 - squashed * squashed);
        Vector grad[4] = {
            dc * u * i * (1 - i),
            dc * *exact(w->cells + here) * f * (1 - f),
            dh * squashed * o * (1 - o),
            dc * i * (1 - u * u),
        };
        *grad_cell = dc * f;
        float *grad_z_x = w->grad_z_table + in_table(w, s, r, half, 4 * units);
#pragma GCC unroll 4
        for (int gate = 0; gate < 4; gate++) {
            store(w->grad_z + gates + gate * gate_step, grad[gate]);
            *exact(grad_z_x + gate * units) += grad[gate];
        }
    }
}

/* The threads share out the units, and wait for each other at the end. */
static void each_square(Window *w, long step, void (*work)(Window *, Square)) {
#pragma omp for schedule(static)
    for (long unit = 0; unit < w->units; unit += SIDE)
        for (long lane = 0; lane < w->lanes; lane += SIDE)
            work(w, (Square){step * w->lanes + lane, lane + SIDE > w->lanes ? HALF : SIDE, unit});
}

void amx_recurrence(int threads, Window w, int is_backward) {
#pragma omp parallel num_threads(threads) firstprivate(w)
    {
        take_tiles();
        if (is_backward)
            for (long step = w.steps - 1; step >= 0; step--) {
                each_square(&w, step, gates_backward);
                if (w.m) each_square(&w, step, multiplier_backward);
            }
        else
            for (long step = 0; step < w.steps; step++) {
                if (w.m) each_square(&w, step, multiplier_forward);
                each_square(&w, step, gates_forward);
            }
        _tile_release();
    }
}
#endif
