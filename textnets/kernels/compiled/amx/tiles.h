/* Products of bf16 on Intel's matrix units (AMX), which multiply tiles of 16 rows and 32 columns.
 *
 * A tiled matrix is (rows / 16, columns / 32, 16, 32). A right factor is in panels of 32 columns,
 * with each two rows interleaved: (columns / 32, rows / 32, 2 halves, 16 pairs, 16 columns, 2).
 */
#if defined(__AMX_BF16__) && defined(__AVX512BF16__)
#define HAS_AMX
#include <immintrin.h>

enum { SIDE = 32, HALF = 16, TILE = HALF * SIDE, SQUARE = SIDE * SIDE };

typedef unsigned short bf16;

/* Where a tiled matrix has the tile that begins at this row and column. */
static inline long tile_at(long row, long column, long columns) {
    return row * columns + column * HALF;
}

static inline void take_tiles(void) {
    static const struct { char palette, unused[15]; short bytes[16]; char rows[16]; } shapes = {
        1, .bytes = {[0 ... 7] = sizeof(bf16[SIDE])}, .rows = {[0 ... 7] = HALF}
    };
    _tile_loadconfig(&shapes);
}

/* GCC does not know that loading a tile reads memory. */
static inline void finish_writing(void) { __asm__ volatile("" ::: "memory"); }

/* Registers 0 to 3 hold the quarters of a square of sums, which in memory is a plain matrix. */
static inline void clear_sums(void) { _tile_zero(0); _tile_zero(1); _tile_zero(2); _tile_zero(3); }

static inline void load_sums(const float *sums) {
    finish_writing();
    _tile_loadd(0, sums, sizeof(float[SIDE]));
    _tile_loadd(1, sums + HALF, sizeof(float[SIDE]));
    _tile_loadd(2, sums + TILE, sizeof(float[SIDE]));
    _tile_loadd(3, sums + TILE + HALF, sizeof(float[SIDE]));
}

static inline void store_sums(float *sums) {
    _tile_stored(0, sums, sizeof(float[SIDE]));
    _tile_stored(1, sums + HALF, sizeof(float[SIDE]));
    _tile_stored(2, sums + TILE, sizeof(float[SIDE]));
    _tile_stored(3, sums + TILE + HALF, sizeof(float[SIDE]));
}

/* Adds the product of one or two rows of tiles, each `depth` long, and a panel. */
static inline void add_product(const bf16 *top, int is_two, const bf16 *panel, long depth) {
    finish_writing();
    for (const bf16 *end = top + depth * HALF; top < end; top += TILE, panel += SQUARE) {
        _tile_loadd(4, top, sizeof(bf16[SIDE]));
        _tile_loadd(6, panel, sizeof(bf16[SIDE]));
        _tile_dpbf16ps(0, 4, 6);
        _tile_loadd(7, panel + TILE, sizeof(bf16[SIDE]));
        _tile_dpbf16ps(1, 4, 7);
        if (!is_two) continue;
        _tile_loadd(5, top + depth * HALF, sizeof(bf16[SIDE]));
        _tile_dpbf16ps(2, 5, 6);
        _tile_dpbf16ps(3, 5, 7);
    }
}
#endif
