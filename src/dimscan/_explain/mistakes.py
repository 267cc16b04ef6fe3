"""How often labels are wrong, and from that the probability that one cell's is.

A cell has a true class, of which the classifier gives the probabilities. Its label is that class, or by mistake any
other class, or by mistake a similar one. The two rates of mistakes are fitted to cells that it has not seen.
"""

from typing import NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array

from .logistic import sum_by_class
from .pieces import pieces

# Factors on the classifier's evidence. Wrong labels make it timid, and donors too bold. At 0 it says nothing.
_SHARPENINGS = (0, 0.5, 1, 1.25, 1.5, 2, 3)
_BLUR = 0.3  # of the logits, so that similar classes get a share of each other's cells
_TRUST = 0.01  # as if this share of further cells were known to be right, which settles a tie between rates
_FIRST_RATES = (0.9, 0.05, 0.05)
_STEPS = 200
_SETTLED = 1e-5
_LEAST_LOG = -60.0  # subnormal numbers are slow


class Mistakes(NamedTuple):
    sharpening: float
    log_shares: Array  # of the classes
    right_rate: float
    wrong_rates: Array  # labels x true classes: the probability that such a cell gets that label by mistake
    score: float  # the log-likelihood of a label, less a penalty for high rates

    def p_wrong(self, logits: Array, labels: Array) -> Array:
        """`logits` is cells x classes."""
        odds = _odds(logits, self.sharpening, self.log_shares)
        right = self.right_rate * odds[np.arange(len(labels)), labels]
        wrong = np.einsum("ij,ij->i", odds, self.wrong_rates.take(labels, axis=0))
        return np.asarray(wrong / (wrong + right))


def _odds(logits: Array, sharpening: float, log_shares: Array) -> Array:
    """In proportion to each class's probability. The evidence is sharpened, and the classes' sizes are not."""
    odds = logits * sharpening
    odds += ((1 - sharpening) * log_shares).astype(odds.dtype)
    odds -= odds[np.arange(len(odds)), odds.argmax(axis=1), None]  # `max` is slower on short rows
    return np.asarray(np.exp(odds.clip(_LEAST_LOG, 0, out=odds), out=odds))


def _to_others(table: Array) -> Array:
    """Labels x true classes, so that each class's mistakes go to the other classes and add up to 1."""
    np.fill_diagonal(table, 0)
    return np.ascontiguousarray(table / table.sum(axis=0), np.float32)


def _kinds_of_mistake(logits: Array, labels: Array, shares: Array) -> list[Array]:
    """To any class, and to a similar class."""
    count = len(shares)
    # A rare class cannot have received more wrong labels than it has cells, so it gets its share of them at most.
    to_any = np.repeat(np.minimum(shares, 1 / count)[:, None], count, axis=1)
    similarity = np.full((count, count), np.exp(_LEAST_LOG))
    for piece in pieces(*logits.shape):
        odds = _odds(logits[piece], _BLUR, np.zeros(count))
        present, codes = np.unique(labels[piece], return_inverse=True)
        similarity[present] += sum_by_class(codes, odds / odds.sum(axis=1, keepdims=True), len(present))
    return [_to_others(to_any), _to_others(similarity.T)]


def _likelihoods(logits: Array, labels: Array, kinds: list[Array], sharpening: float, log_shares: Array) -> Array:
    """Of each cell's label: a row for its being right, and one for each kind of mistake."""
    found = np.empty((1 + len(kinds), len(labels)))
    for piece in pieces(*logits.shape):
        odds = _odds(logits[piece], sharpening, log_shares)
        found[0, piece] = odds[np.arange(len(odds)), labels[piece]]
        found[1:, piece] = [np.einsum("ij,ij->i", odds, kind[labels[piece]]) for kind in kinds]
        found[:, piece] /= odds.sum(axis=1)
    return found


def _fit_rates(likelihoods: Array, weights: Array) -> tuple[Array, float]:
    """The rate of each row, by expectation maximisation, and the score that they reach."""
    rates = np.array(_FIRST_RATES)
    for _ in range(_STEPS):
        earlier = rates
        expected = rates * (likelihoods @ (weights / (rates @ likelihoods)))
        expected[0] += _TRUST
        rates = expected / expected.sum()
        if abs(rates - earlier).max() < _SETTLED:
            break
    log_likelihood = weights @ np.log(rates @ likelihoods) + _TRUST * np.log(rates[0])
    # The cube hardly counts at a tenth. But if half the labels seem wrong, it is likelier that the classifier is.
    return rates, float(log_likelihood - (1 - rates[0]) ** 3)


def fit_mistakes(logits: Array, labels: Array, cells_each: Array, judged: Array) -> Mistakes:
    """From a sample, in which a cell stands for `cells_each` of its class. Only the `judged` set the rates."""
    weights = cells_each[labels]
    shares = np.bincount(labels, weights, len(cells_each)) / weights.sum()
    log_shares = np.log(shares)
    kinds = _kinds_of_mistake(logits, labels, shares)
    weights = judged * weights / max(weights[judged].sum(), 1)

    def fitted(sharpening: float) -> tuple[float, Array, float]:
        return sharpening, *_fit_rates(_likelihoods(logits, labels, kinds, sharpening, log_shares), weights)

    sharpening, rates, score = max(map(fitted, _SHARPENINGS), key=lambda fit: fit[-1])
    return Mistakes(sharpening, log_shares, rates[0], rates[1] * kinds[0] + rates[2] * kinds[1], score)
