/* A tensor's address, shape and strides. Results must have a column_step of 1. */
typedef struct {
    float *start;
    long count, rows, columns, matrix_step, row_step, column_step;
} Matrices;

enum { BAND_ROWS = 32 }; /* enough rows to repay reading a weight */

int omp_get_thread_num(void);

/* out = a b, or out += a b, for a `b` that was packed beforehand. */
void multiply_by_panels(int threads, Matrices a, const float *panels, Matrices out, int add);
