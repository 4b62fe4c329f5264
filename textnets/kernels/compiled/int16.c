/* Matrix products in 16-bit integers, which x86 multiplies twice as fast as float32.
 *
 * A line is a row of the left factor or a column of the right one. Each is scaled to the length
 * 32767 and rounded. By Cauchy and Schwarz's inequality, no sum can then overflow 32 bits. The sums
 * are exact, so the only error is that rounding, which is smaller than bf16's.
 *
 * Both factors are kept as (panels, 1 + depth / 2, PANEL). A panel begins with its lines' scales.
 * Every later cell holds two neighbouring integers of one line.
 */
#include "products.h"

#if defined(__AVX2__) && LANES > 4
#include <immintrin.h>
#include <stdlib.h>

typedef int Pairs __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
enum { PANELS_AT_ONCE = 8 }; /* of the left factor, which stay in a core's cache */
#define LENGTH 32767.f

static inline Pairs add_products(Pairs sums, Pairs a, Pairs b) {
#if LANES == 16 && defined(__AVX512VNNI__)
    return (Pairs)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
#elif LANES == 16 && defined(__AVX512BW__)
    return sums + (Pairs)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif LANES == 16
    return sums + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#else
    sums += (Pairs)_mm256_madd_epi16((__m256i)a, (__m256i)b);
    __asm__("" : "+x"(sums)); /* Without this, gcc puts the additions off and spills registers. */
    return sums;
#endif
}

static inline long panel_size(long depth) { return (1 + (depth + 1) / 2) * PANEL; }

/* NaN and infinity stay in the scale, and so reach the result. */
static inline float scale_of(float squares) { return __builtin_sqrtf(squares + 1e-30f) / LENGTH; }

/* Adding 1.5 * 2^23 rounds, and leaves the integer in the lowest bits. */
static inline int pair_of(float first, float second) {
    union { float value; unsigned bits; } low = {first + 12582912.f}, high = {second + 12582912.f};
    return (low.bits & 0xffff) | high.bits << 16;
}

/* For lines whose numbers are side by side in memory. */
static void round_along(const float *x, long lines, long depth, long step, float *scales) {
    int *pairs = (int *)scales + PANEL;
    for (long line = 0; line < lines; line++, x += step) {
        float squares = 0;
#pragma omp simd reduction(+ : squares) simdlen(PANEL)
        for (long k = 0; k < depth; k++) squares += x[k] * x[k];
        float factor = 1 / (scales[line] = scale_of(squares));
#pragma omp simd
        for (long k = 0; k < depth / 2; k++)
            pairs[k * PANEL + line] = pair_of(factor * x[2 * k], factor * x[2 * k + 1]);
        if (depth % 2) pairs[depth / 2 * PANEL + line] = pair_of(factor * x[depth - 1], 0);
    }
}

/* For lines that are side by side. It goes through many panels at once, to read memory in order. */
static void round_across(const float *x, long lines, long depth, long step, float *panels) {
    float factors[PANELS_AT_ONCE * PANEL] = {0};
    for (long k = 0; k < depth; k++)
#pragma omp simd
        for (long j = 0; j < lines; j++) factors[j] += x[k * step + j] * x[k * step + j];
    for (long j = 0; j < lines; j++)
        factors[j] = 1 / (panels[j / PANEL * panel_size(depth) + j % PANEL] = scale_of(factors[j]));
    for (long k = 0; k < depth; k += 2)
        for (long first = 0; first < lines; first += PANEL) {
            int *to = (int *)panels + first / PANEL * panel_size(depth) + (1 + k / 2) * PANEL;
            const float *even = x + k * step + first, *odd = k + 1 < depth ? even + step : even;
            const float *factor = factors + first, has_odd = k + 1 < depth;
#pragma omp simd
            for (long j = 0; j < least(PANEL, lines - first); j++)
                to[j] = pair_of(factor[j] * even[j], has_odd * factor[j] * odd[j]);
        }
}

/* The rows of `x` are the lines, and one of its steps must be 1. Nothing uses the last panel's
 * spare lines, so they stay unwritten. */
void round_to_panels(int threads, Matrices x, float *panels) {
    long at_once = x.column_step == 1 ? PANEL : PANELS_AT_ONCE * PANEL;
#pragma omp parallel for num_threads(threads)
    for (long first = 0; first < x.rows; first += at_once) {
        float *from = x.start + first * x.row_step;
        float *to = panels + first / PANEL * panel_size(x.columns);
        long lines = least(at_once, x.rows - first);
        if (x.column_step == 1)
            round_along(from, lines, x.columns, x.row_step, to);
        else
            round_across(from, lines, x.columns, x.column_step, to);
    }
}

/* Inlined for each number of `rows`, so that the loops over them unroll. */
static inline __attribute__((always_inline)) void tile(
    const int rows, const float *a, const float *b, long depth, float *out, long out_step,
    long width, int add
) {
    Pairs left[TILE_ROWS] = {0}, right[TILE_ROWS] = {0};
    const int *from_a = (const int *)a + PANEL;
    const Pairs *from_b = (const Pairs *)(b + PANEL), *end = (const Pairs *)(b + panel_size(depth));
    for (int i = 0; i < rows; i++) __builtin_prefetch(out + i * out_step, 1);
#pragma GCC unroll 2
    for (; from_b < end; from_b += 2, from_a += PANEL)
#pragma GCC unroll 6
        for (int i = 0; i < rows; i++) {
            Pairs pair = from_a[i] + (Pairs){0};
            left[i] = add_products(left[i], pair, from_b[0]);
            right[i] = add_products(right[i], pair, from_b[1]);
        }
    const Vector *scales = (const Vector *)b;
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
        Vector first = __builtin_convertvector(left[i], Vector) * scales[0] * a[i];
        Vector second = __builtin_convertvector(right[i], Vector) * scales[1] * a[i];
        store_row(first, second, out + i * out_step, width, add);
    }
}

static void multiply_two_panels(const float *a, const float *b, long depth, Matrices out, int add) {
    long tiles = (out.rows + TILE_ROWS - 1) / TILE_ROWS;
    for (long row = 0, rows; tiles; row += rows, tiles--) {
        float *to = out.start + row * out.row_step;
#define TILE(n) case n: tile(n, a + row, b, depth, to, out.row_step, out.columns, add); break
        switch (rows = (out.rows - row) / tiles) {
            TILE(1); TILE(2); TILE(3); TILE(4); TILE(5); TILE(6);
        }
    }
}

/* out = a b, or out += a b, for factors that `round_to_panels` has made. A result that is known to
 * be symmetric gets only the squares on and above its diagonal. */
void multiply_rounded(
    int threads, const float *a, const float *b, long depth, Matrices out, int add, int is_symmetric
) {
    long size = panel_size(depth), block = PANELS_AT_ONCE * PANEL;
#pragma omp parallel num_threads(threads)
    for (long first = 0; first < out.rows; first += block)
#pragma omp for schedule(static, 2) nowait
        for (long column = 0; column < out.columns; column += PANEL) {
            long end = least(first + block, is_symmetric ? column + 1 : out.rows);
            for (long row = first; row < end; row += PANEL) {
                Matrices sums = part(out, 0, row, PANEL, column, PANEL);
                const float *left = a + row / PANEL * size, *right = b + column / PANEL * size;
                multiply_two_panels(left, right, depth, sums, add);
            }
        }
}

/* Copies the upper triangle to the lower one. */
void mirror(int threads, Matrices x) {
#pragma omp parallel for num_threads(threads) schedule(static, 1)
    for (long first = 0; first < x.rows; first += PANEL) {
        long end = least(first + PANEL, x.rows);
        for (long column = 0; column < end; column++)
            for (long row = column < first ? first : column; row < end; row++)
                x.start[row * x.row_step + column] = x.start[column * x.row_step + row];
    }
}

void round_and_multiply(int threads, Matrices a, const float *panels, Matrices out, int add) {
    float *rounded = malloc((a.rows + PANEL - 1) / PANEL * panel_size(a.columns) * sizeof(float));
    round_to_panels(threads, a, rounded);
    multiply_rounded(threads, rounded, panels, a.columns, out, add, 0);
    free(rounded);
}
#endif
