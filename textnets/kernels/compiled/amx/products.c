/* Laying out factors as tiles.h describes, and a weight's gradient. */
#include "tiles.h"
#ifdef HAS_AMX
#include <string.h>

enum { DEPTH = 512 }; /* rows taken at once, so that a panel of them stays in the first cache */

const int amx_depth = DEPTH;

/* Sixteen rows into the first eight pairs of a panel's two tiles. */
static void interleave(const bf16 *from, long stride, bf16 *to) {
    __m512i counting = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __m512i left = (__m512i)((__v16si)counting * 0x10001 + (SIDE << 16));
    __m512i right = _mm512_add_epi16(left, _mm512_set1_epi16(HALF));
    for (int pair = 0; pair < HALF / 2; pair++, from += 2 * stride, to += SIDE) {
        __m512i even = _mm512_loadu_si512(from), odd = _mm512_loadu_si512(from + stride);
        _mm512_storeu_si512(to, _mm512_permutex2var_epi16(even, left, odd));
        _mm512_storeu_si512(to + TILE, _mm512_permutex2var_epi16(even, right, odd));
    }
}

/* Transposes one tile, taking each two neighbours as one number. */
static void transpose_pairs(const bf16 *from, long stride, bf16 *to) {
    __m512i rows[HALF], mixed[HALF];
    __m512i first = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    __m512i second = _mm512_add_epi32(first, _mm512_set1_epi32(HALF / 2));
    for (int row = 0; row < HALF; row++) rows[row] = _mm512_loadu_si512(from + row * stride);
    /* Four perfect shuffles swap the four bits of the row with those of the column. */
#pragma GCC unroll 4
    for (int round = 0; round < 4; round++) {
#pragma GCC unroll 8
        for (int row = 0; row < HALF / 2; row++) {
            mixed[2 * row] = _mm512_permutex2var_epi32(rows[row], first, rows[row + HALF / 2]);
            mixed[2 * row + 1] = _mm512_permutex2var_epi32(rows[row], second, rows[row + HALF / 2]);
        }
        memcpy(rows, mixed, sizeof rows);
    }
    memcpy(to, rows, sizeof rows);
}

/* The panels of a plain matrix, or of its transpose. */
void amx_panels(int threads, const bf16 *weight, int rows, int columns, int transposed, bf16 *out) {
#pragma omp parallel for num_threads(threads)
    for (long row = 0; row < rows; row += HALF)
        for (long column = 0; column < columns; column += SIDE) {
            const bf16 *from = weight + row * columns + column;
            long within = row % SIDE, square = row - within;
            if (transposed)
                transpose_pairs(from, columns, out + square * columns + (column + within) * SIDE);
            else
                interleave(from, columns, out + column * rows + square * SIDE + within * HALF);
        }
}

/* One square of a panel, from a tiled matrix. Rows after its last are zeros. */
static void panel_square(const bf16 *x, long rows, long columns, long row, long column, bf16 *to) {
    static const bf16 zeros[TILE];
    for (long half = row; half < row + SIDE; half += HALF, to += TILE / 2)
        interleave(half < rows ? x + tile_at(half, column, columns) : zeros, SIDE, to);
}

/* Adds transpose(x) y to `out`, which is (outputs / 32, inputs, 32). Both factors are tiled, and
 * `turned` has room for DEPTH rows of x. */
void amx_weight_gradient(
    int threads, const bf16 *x, const bf16 *y, int rows, int inputs, int outputs,
    bf16 *turned, float *out
) {
#pragma omp parallel num_threads(threads)
    {
        _Alignas(64) bf16 panel[DEPTH * SIDE];
        take_tiles();
        for (long first = 0; first < rows; first += DEPTH) {
            long depth = rows - first < DEPTH ? (rows - first + SIDE - 1) / SIDE * SIDE : DEPTH;
#pragma omp for
            for (long k = 0; k < depth; k += SIDE)
                for (long input = 0; input < inputs; input += SIDE) {
                    panel_square(x, rows, inputs, first + k, input, panel);
                    transpose_pairs(panel, SIDE, turned + tile_at(input, k, depth));
                    transpose_pairs(panel + TILE, SIDE, turned + tile_at(input + HALF, k, depth));
                }
#pragma omp for
            for (long output = 0; output < outputs; output += SIDE) {
                for (long k = 0; k < depth; k += SIDE)
                    panel_square(y, rows, outputs, first + k, output, panel + k * SIDE);
                for (long input = 0; input < inputs; input += SIDE) {
                    float *sums = out + output * inputs + input * SIDE;
                    load_sums(sums);
                    add_product(turned + input * depth, 1, panel, depth);
                    store_sums(sums);
                }
            }
        }
        _tile_release();
    }
}
#endif
