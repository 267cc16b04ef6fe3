"""Feed blocks of columns to the kernels, within a memory budget, here or on a cluster."""
