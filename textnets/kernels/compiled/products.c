/* Matrix products with one short side, on which a BLAS spends much of its time rearranging.
 *
 * The right factor is packed into panels two vectors wide, and a tile of the result stays in
 * registers. One thread sums each number, in order, so the number of threads changes no bit.
 */
#include <string.h>

#include "products.h"

const int panel_width = PANEL;

/* Into (panels, rows, PANEL), with zeros after the last column. */
static void pack(Matrices b, float *panels) {
    for (long row = 0; row < b.rows; row++)
        for (long column = 0; column < b.columns; column += PANEL) {
            const float *from = b.start + row * b.row_step + column * b.column_step;
            if (b.column_step == 1) __builtin_prefetch(from + b.columns, 0, 2);
            float *to = panels + column * b.rows + row * PANEL;
            long width = b.columns - column;
            if (width >= PANEL && b.column_step == 1)
                memcpy(to, from, sizeof(float[PANEL]));
            else
                for (long j = 0; j < PANEL; j++) to[j] = j < width ? from[j * b.column_step] : 0;
        }
}

/* Inlined for each number of `rows`, so that the loops over them unroll. */
static inline __attribute__((always_inline)) void tile(
    const int rows, Matrices a, const Vector *panel, float *out, long out_step, long width, int add
) {
    Vector left[TILE_ROWS] = {0}, right[TILE_ROWS] = {0};
    for (int i = 0; i < rows; i++) __builtin_prefetch(out + i * out_step + 2 * PANEL, 1);
    for (long k = 0; k < a.columns; k++, panel += 2, a.start += a.column_step)
#pragma GCC unroll 6
        for (int i = 0; i < rows; i++) {
            left[i] += a.start[i * a.row_step] * panel[0];
            right[i] += a.start[i * a.row_step] * panel[1];
        }
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) store_row(left[i], right[i], out + i * out_step, width, add);
}

static void multiply(Matrices a, const float *panels, Matrices out, int add) {
    /* Tiles of even height, since a flat one cannot keep the multipliers busy. */
    long tiles = (a.rows + TILE_ROWS - 1) / TILE_ROWS;
    for (long row = 0, rows; tiles; row += rows, tiles--) {
        rows = (a.rows - row) / tiles;
        Matrices strip = a;
        strip.start += row * a.row_step;
        for (long column = 0; column < out.columns; column += PANEL) {
            const Vector *panel = (const Vector *)(panels + column * a.columns);
            float *to = out.start + row * out.row_step + column;
#define TILE(n) case n: tile(n, strip, panel, to, out.row_step, out.columns - column, add); break
            switch (rows) {
                TILE(1); TILE(2); TILE(3); TILE(4); TILE(5); TILE(6);
            }
        }
    }
}

void multiply_by_panels(int threads, Matrices a, const float *panels, Matrices out, int add) {
#pragma omp parallel for num_threads(threads) collapse(2)
    for (long row = 0; row < out.rows; row += BAND_ROWS)
        for (long column = 0; column < out.columns; column += PANEL) {
            Matrices band = part(a, 0, row, BAND_ROWS, 0, a.columns);
            Matrices sums = part(out, 0, row, BAND_ROWS, column, PANEL);
            multiply(band, panels + column * a.columns, sums, add);
        }
}

/* out = a b for each matrix. A thread packs `width` columns at a time into its row of `scratch`. */
void multiply_each(int threads, Matrices a, Matrices b, Matrices out, float *scratch, int width) {
#pragma omp parallel for num_threads(threads) collapse(2)
    for (long matrix = 0; matrix < out.count; matrix++)
        for (long column = 0; column < out.columns; column += width) {
            float *panels = scratch + omp_get_thread_num() * b.rows * width;
            pack(part(b, matrix, 0, b.rows, column, width), panels);
            Matrices sums = part(out, matrix, 0, out.rows, column, width);
            multiply(part(a, matrix, 0, a.rows, 0, a.columns), panels, sums, 0);
        }
}

/* The same for one product with a long inner side, which is taken `depth` at a time. */
void multiply_deep(
    int threads, Matrices a, Matrices b, Matrices out, float *scratch, int width, int depth
) {
#pragma omp parallel for num_threads(threads)
    for (long column = 0; column < out.columns; column += width) {
        float *panels = scratch + omp_get_thread_num() * depth * width;
        Matrices sums = part(out, 0, 0, out.rows, column, width);
        for (long k = 0; k < b.rows; k += depth) {
            pack(part(b, 0, k, depth, column, width), panels);
            multiply(part(a, 0, 0, a.rows, k, depth), panels, sums, 1);
        }
    }
}
