"""Numba kernels that several packages share, and the vector type that all kernels are written in."""
