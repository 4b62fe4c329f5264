/* As in ../scaled_relu.py. `standard` and its gradient have `all` channels, the rest `width`. */

void scaled_relu_forward(
    int threads, int length, int batch, int all, int width,
    const float *standard, const float *scale, const float *shift, float *active
) {
#pragma omp parallel for num_threads(threads)
    for (long row = 0; row < (long)length * batch; row++)
#pragma omp simd
        for (long j = 0; j < width; j++) {
            float y = standard[row * all + j] * scale[j] + shift[j];
            active[row * width + j] = y < 0 ? 0 : y; /* NaN passes through */
        }
}

/* Each position has its own `sums`, (2, width), so that no two threads add to one number. */
void scaled_relu_backward(
    int threads, int length, int batch, int all, int width,
    const float *standard, const float *scale, const float *shift,
    const float *grad_active, float *grad_standard, float *sums
) {
#pragma omp parallel for num_threads(threads)
    for (long position = 0; position < length; position++) {
        float *grad_scale = sums + position * 2 * width, *grad_shift = grad_scale + width;
        for (long row = position * batch; row < (position + 1) * batch; row++)
#pragma omp simd
            for (long j = 0; j < width; j++) {
                float x = standard[row * all + j], arriving = grad_active[row * width + j];
                float grad = x * scale[j] + shift[j] <= 0 ? 0 : arriving;
                grad_standard[row * all + j] += grad * scale[j];
                grad_scale[j] += grad * x;
                grad_shift[j] += grad;
            }
    }
}
