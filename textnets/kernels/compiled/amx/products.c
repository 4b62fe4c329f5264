/* Laying out factors as tiles.h describes, and the two kinds of product that oneDNN is slow at:
 * a small matrix times a wide one, and a weight's gradient. */
#include "tiles.h"
#ifdef HAS_AMX
#include <string.h>

#include "../products.h"

enum { DEPTH = 512 }; /* rows taken at once, so that a panel of them stays in the first cache */
enum { AHEAD = 2 * SIDE }; /* columns to prefetch, since a square's rows lie far apart */

const int amx_depth = DEPTH;

/* One tile's rows into the first eight pairs of a panel's two tiles. */
static void interleave(const bf16 *from, bf16 *to) {
    __m512i counting = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __m512i left = (__m512i)((__v16si)counting * 0x10001 + (SIDE << 16));
    __m512i right = _mm512_add_epi16(left, _mm512_set1_epi16(HALF));
    for (int pair = 0; pair < HALF / 2; pair++, from += 2 * SIDE, to += SIDE) {
        __m512i even = _mm512_loadu_si512(from), odd = _mm512_loadu_si512(from + SIDE);
        _mm512_storeu_si512(to, _mm512_permutex2var_epi16(even, left, odd));
        _mm512_storeu_si512(to + TILE, _mm512_permutex2var_epi16(even, right, odd));
    }
}

/* Transposes one tile, taking each two neighbours as one number. */
static void transpose_pairs(const bf16 *from, bf16 *to) {
    __m512i rows[HALF], mixed[HALF];
    __m512i first = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    __m512i second = _mm512_add_epi32(first, _mm512_set1_epi32(HALF / 2));
    memcpy(rows, from, sizeof rows);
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

/* One square of a panel, from a tiled matrix. Rows after its last are zeros. */
static void panel_square(const bf16 *x, long rows, long columns, long row, long column, bf16 *to) {
    static const bf16 zeros[TILE];
    for (long half = row; half < row + SIDE; half += HALF, to += TILE / 2)
        interleave(half < rows ? x + tile_at(half, column, columns) : zeros, to);
}

static inline __mmask32 first_columns(long count) { return count < SIDE ? (1u << count) - 1 : ~0u; }

static Matrices transposed(Matrices m) {
    return (Matrices){
        m.start, m.count, m.columns, m.rows, m.matrix_step, m.column_step, m.row_step
    };
}

/* A square from a matrix of bf16 with contiguous rows. Zeros fill it up. */
static inline void copy_square(Matrices m, long matrix, long row, long column, __m512i *to) {
    const bf16 *from = (bf16 *)m.start + matrix * m.matrix_step + row * m.row_step + column;
    __mmask32 inside = first_columns(m.columns - column);
    long r = 0;
    for (; r < SIDE && row + r < m.rows; r++, from += m.row_step) {
        to[r] = _mm512_maskz_loadu_epi16(inside, from);
        __builtin_prefetch(from + AHEAD, 0, 2);
    }
    for (; r < SIDE; r++) to[r] = _mm512_setzero_si512();
}

static void pack_left(Matrices a, long matrix, long depth, bf16 *tiled) {
    _Alignas(64) bf16 square[SQUARE], pairs[SQUARE];
    for (long row = 0; row < a.rows; row += SIDE)
        for (long k = 0; k < depth; k += SIDE) {
            bf16 *top = tiled + tile_at(row, k, depth), *bottom = top + HALF * depth;
            if (a.column_step == 1) {
                copy_square(a, matrix, row, k, (__m512i *)square);
                memcpy(top, square, sizeof(bf16[TILE]));
                memcpy(bottom, square + TILE, sizeof(bf16[TILE]));
            } else {
                copy_square(transposed(a), matrix, k, row, (__m512i *)square);
                interleave(square, pairs);
                interleave(square + TILE, pairs + TILE / 2);
                transpose_pairs(pairs, top);
                transpose_pairs(pairs + TILE, bottom);
            }
        }
}

static void pack_right(Matrices b, long matrix, long column, bf16 *panel) {
    _Alignas(64) bf16 square[SQUARE];
    for (long k = 0; k < b.rows; k += SIDE, panel += SQUARE)
        if (b.column_step == 1) {
            copy_square(b, matrix, k, column, (__m512i *)square);
            interleave(square, panel);
            interleave(square + TILE, panel + TILE / 2);
        } else {
            copy_square(transposed(b), matrix, column, k, (__m512i *)square);
            transpose_pairs(square, panel);
            transpose_pairs(square + TILE, panel + TILE);
        }
}

void amx_panels(int threads, Matrices weight, bf16 *panels) {
#pragma omp parallel for num_threads(threads)
    for (long column = 0; column < weight.columns; column += SIDE)
        pack_right(weight, 0, column, panels + column * weight.rows);
}

static void write_sums(Matrices out, long matrix, long row, long column) {
    __m512 sums[SIDE][2];
    store_sums((float *)sums);
    bf16 *to = (bf16 *)out.start + matrix * out.matrix_step + row * out.row_step + column;
    for (long r = 0; r < SIDE && row + r < out.rows; r++, to += out.row_step) {
        __m512i rounded = (__m512i)_mm512_cvtne2ps_pbh(sums[r][1], sums[r][0]);
        _mm512_mask_storeu_epi16(to, first_columns(out.columns - column), rounded);
        __builtin_prefetch(to + AHEAD, 0, 2);
    }
}

/* out = a b for each matrix, where `a` is small. A thread has `room` numbers of `scratch`. */
void amx_multiply_each(
    int threads, Matrices a, Matrices b, Matrices out, bf16 *scratch, long room
) {
    long depth = (b.rows + SIDE - 1) / SIDE * SIDE;
#pragma omp parallel num_threads(threads)
    {
        bf16 *panel = scratch + omp_get_thread_num() * room, *tiled = panel + depth * SIDE;
        long packed = -1;
        take_tiles();
#pragma omp for collapse(2) schedule(static)
        for (long matrix = 0; matrix < out.count; matrix++)
            for (long column = 0; column < out.columns; column += SIDE) {
                if (matrix != packed) pack_left(a, matrix, depth, tiled);
                packed = matrix;
                pack_right(b, matrix, column, panel);
                for (long row = 0; row < out.rows; row += SIDE) {
                    clear_sums();
                    add_product(tiled + row * depth, out.rows - row > HALF, panel, depth);
                    write_sums(out, matrix, row, column);
                }
            }
        _tile_release();
    }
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
                    transpose_pairs(panel, turned + tile_at(input, k, depth));
                    transpose_pairs(panel + TILE, turned + tile_at(input + HALF, k, depth));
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
