"""From the values of a column to its order. Only these kernels depend on the type of the values."""
