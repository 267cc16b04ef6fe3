"""Matrices of any storage, handed to the kernels in checked blocks."""
