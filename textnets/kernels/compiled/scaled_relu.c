/* As in ../scaled_relu.py. `standard` and its gradient have `all` channels, the rest `width`.
 * Signals are float32 or bf16, and the scales, shifts and sums always float32. */

typedef union { float value; unsigned bits; } Float;

/* Inlined for each format, so that the loops have no branch and are vectorised. */
#define FOR_EACH_FORMAT static inline __attribute__((always_inline))

FOR_EACH_FORMAT float get(int is_bf16, const void *signal, long at) {
    if (!is_bf16) return ((const float *)signal)[at];
    return (Float){.bits = (unsigned)((const unsigned short *)signal)[at] << 16}.value;
}

/* Rounds to even. A NaN here comes from bf16 or from the processor, and has no low bits. */
FOR_EACH_FORMAT void put(int is_bf16, void *signal, long at, float x) {
    unsigned bits = (Float){x}.bits;
    if (is_bf16)
        ((unsigned short *)signal)[at] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    else
        ((float *)signal)[at] = x;
}

FOR_EACH_FORMAT void forward(
    int is_bf16, long row, int all, int width,
    const void *standard, void *active, const float *scale, const float *shift
) {
#pragma omp simd
    for (long j = 0; j < width; j++) {
        float y = get(is_bf16, standard, row * all + j) * scale[j] + shift[j];
        put(is_bf16, active, row * width + j, y < 0 ? 0 : y); /* NaN passes through */
    }
}

FOR_EACH_FORMAT void backward(
    int is_bf16, long row, int all, int width,
    const void *standard, const void *arriving, void *grad_standard,
    const float *scale, const float *shift, float *sums
) {
    float *grad_scale = sums, *grad_shift = sums + width;
#pragma omp simd
    for (long j = 0; j < width; j++) {
        long at = row * all + j;
        float x = get(is_bf16, standard, at), grad = get(is_bf16, arriving, row * width + j);
        if (x * scale[j] + shift[j] <= 0) grad = 0;
        put(is_bf16, grad_standard, at, get(is_bf16, grad_standard, at) + grad * scale[j]);
        grad_scale[j] += grad * x;
        grad_shift[j] += grad;
    }
}

void scaled_relu_forward(
    int threads, int is_bf16, int length, int batch, int all, int width,
    const void *standard, void *active, const float *scale, const float *shift
) {
#pragma omp parallel for num_threads(threads)
    for (long row = 0; row < (long)length * batch; row++)
        if (is_bf16)
            forward(1, row, all, width, standard, active, scale, shift);
        else
            forward(0, row, all, width, standard, active, scale, shift);
}

/* Each position has its own `sums`, (2, width), so that no two threads add to one number. */
void scaled_relu_backward(
    int threads, int is_bf16, int length, int batch, int all, int width,
    const void *standard, const void *arriving, void *grad_standard,
    const float *scale, const float *shift, float *sums
) {
#pragma omp parallel for num_threads(threads)
    for (long position = 0; position < length; position++) {
        float *own = sums + position * 2 * width;
        for (long row = position * batch; row < (position + 1) * batch; row++)
            if (is_bf16)
                backward(1, row, all, width, standard, arriving, grad_standard, scale, shift, own);
            else
                backward(0, row, all, width, standard, arriving, grad_standard, scale, shift, own);
    }
}
