"""Compiles plain Python kernels with Numba, and caches them. Independent of learning."""
