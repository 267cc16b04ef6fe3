"""Folds that keep each group of cells whole, and which classes a fit to the other folds can judge."""

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .sample import FOLDS, Sample

_LEAST_SEEN = 5  # cells
_LEAST_SHARE = 0.1  # of the cells of that class that it is to judge


def folds_of_groups(codes: Array, numbers: Array, count: int) -> Array:
    """Each group's fold, from the class and the group of each sampled cell. One without such a cell gets `FOLDS`.

    A group goes by the class of which it holds the largest part. The groups of one class are dealt in turn, so that a
    disease or a rare type is spread over the folds. Ties go by the sample's order, so names do not matter.
    """
    cells = pd.DataFrame({"class": pd.factorize(codes)[0], "group": numbers})
    pairs = cells.groupby(["class", "group"], sort=False).size().reset_index(name="cells")
    pairs["part"] = pairs["cells"] / pairs.groupby("class")["cells"].transform("sum")
    largest_parts = pairs.sort_values("part", ascending=False, kind="stable").drop_duplicates("group")
    in_turn = largest_parts.sort_values("class", kind="stable")["group"].to_numpy()
    folds = np.full(count, FOLDS, np.int8)
    folds[in_turn] = np.arange(len(in_turn)) % FOLDS
    return folds


def known_classes(sample: Sample, p_right: Array) -> Array:
    """Models x classes: whether the model has seen enough cells that rightly have the label to judge it.

    A class that lives in one group is not known from the stray wrong labels in the others.
    """
    to_judge, right = np.zeros((2, FOLDS + 1, len(sample.cells_each)))
    np.add.at(to_judge, (sample.folds, sample.codes), 1)
    np.add.at(right, (sample.folds, sample.codes), p_right)
    return np.asarray(np.round(right.sum(axis=0) - right) >= np.maximum(_LEAST_SHARE * to_judge, _LEAST_SEEN))
