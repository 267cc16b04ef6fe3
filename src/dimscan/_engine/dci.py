"""How much each dimension helps a random forest to predict each factor."""

from collections.abc import Sequence

import numpy as np

from dimscan_kernels.arrays import Array

from .._inputs.factors import Factor
from .._memory import Budget
from .._messages import InputError
from .._sources.source import Dataset

MOST_FITTED = 10_000
_CELLS_PER_TEST = 5  # so a fifth of the sample is held out
_TREES = 20
_LEAF_CELLS = 5
_BLOCK_VALUES = 1 << 18
_BYTES_PER_VALUE = 48  # while the sample is ranked


def _features(dataset: Dataset, cells: Array, split_signs: bool) -> Array:
    """The ranks of some cells, given in rising order. Trees split ranks as they do values, whatever their scale."""
    from scipy.stats import rankdata

    blocks = []
    for start, rows in dataset.matrix.row_blocks(_BLOCK_VALUES):
        first, last = np.searchsorted(cells, [start, start + len(rows)])
        blocks.append(rows[cells[first:last] - start])
    values = np.concatenate(blocks, dtype=np.float64)
    if split_signs:
        values = np.maximum(np.stack([values, -values], axis=2), 0).reshape(len(values), -1)
    return np.asarray(rankdata(values[:, dataset.kept(split_signs)], axis=0), np.float32)


def _targets(factor: Factor) -> Array:
    if factor.measured is None:
        return factor.codes
    values = np.zeros(len(factor.codes))
    values[factor.known] = factor.measured.values
    return values


def forests(
    dataset: Dataset, factors: Sequence[Factor], split_signs: bool, seed: int, threads: int, budget: Budget
) -> dict[str, Array]:
    """`importance`, dimensions x factors; and each factor's `informativeness`, its accuracy or R² on other cells."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    rng = np.random.default_rng(seed)
    scored = np.flatnonzero(np.logical_or.reduce([factor.known for factor in factors]))
    size = min(len(scored), MOST_FITTED * _CELLS_PER_TEST // (_CELLS_PER_TEST - 1))
    values = size * dataset.matrix.shape[1] * (1 + split_signs)
    # A tree has a count of each class in each of its nodes.
    trees = 8 * _TREES * (2 * size // _LEAF_CELLS) * (8 + max(len(factor.sizes) for factor in factors))
    budget.room(
        dataset.matrix.row_room() + _BYTES_PER_VALUE * (values + _BLOCK_VALUES) + trees, "fitting DCI's forests"
    )
    cells = np.sort(rng.choice(scored, size, replace=False))
    features = _features(dataset, cells, split_signs)
    importances = []
    informativeness = []
    for factor in factors:
        known = rng.permutation(np.flatnonzero(factor.known[cells]))
        tested, fitted = np.split(known, [len(known) // _CELLS_PER_TEST])
        if len(tested) < 2:
            raise InputError(f"DCI needs at least {2 * _CELLS_PER_TEST} sampled cells that have {factor.name!r}")
        targets = _targets(factor)[cells]
        kind = RandomForestClassifier if factor.measured is None else RandomForestRegressor
        forest = kind(
            _TREES, min_samples_leaf=_LEAF_CELLS, max_features=None, n_jobs=threads, random_state=seed % 2**32
        )
        forest.fit(features[fitted], targets[fitted])
        importances.append(forest.feature_importances_)
        informativeness.append(max(forest.score(features[tested], targets[tested]), 0))
    return {"importance": np.transpose(importances), "informativeness": np.array(informativeness, float)}
