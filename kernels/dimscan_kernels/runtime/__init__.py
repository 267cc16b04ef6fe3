"""How kernels are compiled, cached and given threads. All use of the private parts of Numba and LLVM lies here."""
