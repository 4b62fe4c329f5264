/* A tensor's address, shape and strides. Results must have a column_step of 1. */
typedef struct {
    float *start;
    long count, rows, columns, matrix_step, row_step, column_step;
} Matrices;

enum { BAND_ROWS = 32 }; /* enough rows to repay reading a weight */

int omp_get_thread_num(void);

#if defined(LANES) /* The tests try other processors' widths. */
#elif defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
enum { PANEL = 2 * LANES, TILE_ROWS = 6 };

typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

static inline long least(long a, long b) { return a < b ? a : b; }

/* Up to `rows` rows and `columns` columns of one matrix. */
static inline Matrices part(
    Matrices all, long matrix, long row, long rows, long column, long columns
) {
    all.start += matrix * all.matrix_step + row * all.row_step + column * all.column_step;
    all.rows = least(rows, all.rows - row);
    all.columns = least(columns, all.columns - column);
    return all;
}

/* Writes or adds one row of a tile, of which only `width` columns may exist. */
static inline void store_row(Vector left, Vector right, float *out, long width, int add) {
    if (width >= PANEL) {
        Vector *halves = (Vector *)out;
        if (add) left += halves[0], right += halves[1];
        halves[0] = left, halves[1] = right;
    } else {
        float sums[PANEL];
        *(Vector *)sums = left, *(Vector *)(sums + LANES) = right;
        for (long j = 0; j < width; j++) out[j] = add ? out[j] + sums[j] : sums[j];
    }
}

/* out = a b, or out += a b, for a `b` that was packed beforehand. */
typedef void Multiply(int threads, Matrices a, const float *panels, Matrices out, int add);
Multiply multiply_by_panels;
