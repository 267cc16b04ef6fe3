"""Print the polynomial coefficients of `dimscan_kernels.simd.vector_math`."""

import mpmath


def coefficients() -> tuple[tuple[float, ...], tuple[float, ...]]:
    with mpmath.workdps(40):
        accurate, quick = (mpmath.chebyfit(lambda r: 2**r, [-0.5, 0.5], degree + 1) for degree in (8, 7))
        return tuple(map(float, accurate)), tuple(float(own / quick[0]) for own in quick[1:])


if __name__ == "__main__":
    print("_C = {}\n_M = {}".format(*coefficients()))
