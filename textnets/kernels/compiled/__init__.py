"""C versions of the portable kernels, for training in float32 on a CPU."""
