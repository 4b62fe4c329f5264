"""Kernels in bf16 for the matrix units of Intel's processors, AMX."""
