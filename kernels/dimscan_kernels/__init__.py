"""The Numba layer of dimscan: arrays and integer codes in, arrays out. Not a public interface.

A *kernel* is an `@njit(parallel=True, cache=True)` function with at most one `prange` loop. Plain Python calls one
kernel after another on a batch of columns. Start reading at `scan.py`, which does that for the scores.

    measures/       a kernel for each metric: `nn_alignment.py`, `threshold_search.py` and the others
    order/          sorting a column, and finding its ties and bins
    tally/          what each class or factor has in a sorted column
    circuits/       weight of evidence
    simd/           vector instructions, as Numba intrinsics
    compiling.py    the decorators `@kernel`, `@helper` and `@inline`
"""
