"""The arrays that the circuit kernels read and write.

Leaves under one product are fused into a *factor*. Above the factors, a tape of operations computes the root twice,
for Y = y and for Y != y, and then the derivative of each with respect to every factor. All values are logarithms.
"""

from typing import NamedTuple

from ..arrays import Array

# Kinds of leaf. Snapshots store these numbers, so they never change. `leaves.py` gives their parameters.
NORMAL, LOG_NORMAL, LAPLACE, UNIFORM, GAMMA, HISTOGRAM = range(6)
TABLE, EQUALS, DIFFERS, POISSON, BINOMIAL, NEGATIVE_BINOMIAL, HYPERGEOMETRIC = range(6, 13)
COMPLEMENT = 13  # one minus the probability of the leaf before it
LEAF_PARAMETERS = 4

# A row takes the fast route if all its leaves' log-likelihoods lie in this range, in which subtracting one from a sum
# of them loses no more than 1e-10, and if no leaf of a factor that matters is below -FAST_GAIN.
FAST_LOW = -1e5
FAST_HIGH = 60.0
FAST_GAIN = 600.0

# An operation on the tape is a head with these fields, and then its inputs. ADD has only the first three, and adds
# COUNT inputs. MIX makes COUNT sums over its left and then its right inputs, whose weights begin at WEIGHTS.
ADD, MIX = range(2)
OPERATION, OUT, COUNT, N_LEFT, N_RIGHT, WEIGHTS = range(6)
ADD_HEAD = 3
MIX_HEAD = 6
LOG_ODDS, CORRECTED, NEEDS_CARE, HIGHEST = range(4)


class Program(NamedTuple):
    leaf_starts: Array  # leaves by column of the evidence, then those of Y
    kinds: Array
    parameters: Array  # (leaves, LEAF_PARAMETERS)
    tables: Array
    factors: Array  # per leaf; factor f is value f, and each leaf of Y is a factor of its own
    centres: Array  # per column whose leaves are all normal, the mean of the narrowest; else NaN
    member_starts: Array  # the leaves again, by factor
    members: Array  # (those, 2): the column, and the leaf's number unless the column has a centre, else -1
    shapes: Array  # (those, 3): a, b and c, where the surprise of x is (a (x - centre) + b)^2 + c
    peak: float  # at least 0, and at least any of those leaves' log-likelihoods
    tape: Array
    weights: Array
    log_weights: Array
    derivatives: Array  # (factors other than Y's, 2)
    roots: Array  # for Y = y and Y != y
    n_factors: int
    n_values: int
    downward: int  # where on the tape the derivatives begin
    widest: int  # the most inputs of a MIX


class Correction(NamedTuple):
    """Laplace's correction of p to (p n + 1) / (n + k). With n = 0, leave-one-out weights are uncorrected."""

    n: float
    k: float
    least_odds: float


UNCORRECTED = Correction(0.0, 2.0, 1e-6)


class Work(NamedTuple):
    """Rows of lanes, a lane for each row of the evidence. With one more axis in front, they are all threads'."""

    evidence: Array  # columns, then y; overwritten by the weight of evidence of each column
    centred: Array
    odds: Array  # LOG_ODDS, CORRECTED, NEEDS_CARE, and on the fast route a bound on the HIGHEST leaf
    values: Array
    leaves: Array
    before: Array  # careful route: per leaf, the product of the leaves before it in its factor
    flows: Array  # per factor: its worst leaf on the fast route, and its two derivatives so far on the careful one
    sums: Array  # fast route: per column, the two roots without it
    inputs: Array
