"""What Numba does not expose of the processor: vectors, prefetching and the stack. All LLVM code lies here."""
