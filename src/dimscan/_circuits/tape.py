"""Record operations for the kernels. One that is asked for twice is recorded once."""

from collections.abc import Hashable, Sequence

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.circuits.layout import ADD, MIX


class Tape:
    def __init__(self, n_factors: int) -> None:
        self.code: list[int] = []
        self.log_weights = [np.zeros(0)]
        self.n_values = n_factors
        self.widest = 0
        self._n_weights = 0
        self._recorded: dict[Hashable, int] = {}
        self._weights_at: dict[Hashable, int] = {}
        self.one = -1
        self.one = self.product(())

    def product(self, values: Sequence[int]) -> int:
        inputs = tuple(value for value in values if value != self.one)
        if len(inputs) == 1:
            return inputs[0]
        if inputs not in self._recorded:
            self._recorded[inputs] = self.n_values
            self.code += (ADD, self.n_values, len(inputs), *inputs)
            self.n_values += 1
        return self._recorded[inputs]

    def all_but_each(self, start: int, values: Sequence[int]) -> list[int]:
        """For each value, `start` times all the others."""
        before = [start]
        after = [self.one]
        for early, late in zip(values[:-1], reversed(values[1:]), strict=True):
            before.append(self.product((before[-1], early)))
            after.append(self.product((after[-1], late)))
        return [self.product(pair) for pair in zip(before, reversed(after), strict=True)][: len(values)]

    def mix(self, left: Sequence[int], right: Sequence[int], log_weights: Array, name: Hashable) -> range:
        """`name` tells one array of weights from another."""
        key = name, tuple(left), tuple(right)
        count = len(log_weights)
        if name not in self._weights_at:
            self._weights_at[name] = self._n_weights
            self.log_weights.append(log_weights.ravel())
            self._n_weights += log_weights.size
        if key not in self._recorded:
            self._recorded[key] = self.n_values
            self.code += (MIX, self.n_values, count, len(left), len(right), self._weights_at[name], *left, *right)
            self.n_values += count
            self.widest = max(self.widest, len(left) + len(right))
        return range(self._recorded[key], self._recorded[key] + count)

    def total(self, values: Sequence[int]) -> int:
        if len(values) == 1:
            return values[0]
        if not values:
            return self.mix([self.one], (), np.full((1, 1), -np.inf), "zero")[0]
        return self.mix(values, (), np.zeros((1, len(values))), ("total", len(values)))[0]
