"""Simulated data, for trying dimscan out and for benchmarks."""

import numpy as np
import pandas as pd

from ._core.options import whole_number

__all__ = ["simulate"]


def simulate(
    n_cells: int = 10_000, n_dims: int = 16, n_classes: int = 8, *, separation: float = 4.0, seed: int = 0
) -> tuple[np.ndarray, pd.Series]:
    """A float32 latent space, cells x dimensions, and a categorical label for each cell.

    Class c is `separation` standard deviations out on dimension c modulo `n_dims`, upwards for even c and downwards
    for odd c, and is shifted a little on every other dimension. Class sizes fall as 1 / (c + 1).

    Returns
    -------
    numpy.ndarray, pandas.Series

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate(500, 4, 3)
    >>> X.shape, labels.nunique()
    ((500, 4), 3)
    """
    for name, value in {"n_cells": n_cells, "n_dims": n_dims, "n_classes": n_classes}.items():
        whole_number(name, value)
    rng = np.random.default_rng(seed)
    classes = np.arange(n_classes)
    codes = rng.choice(n_classes, n_cells, p=1 / (classes + 1) / (1 / (classes + 1)).sum())
    centres = rng.normal(scale=0.4, size=(n_classes, n_dims)).astype(np.float32)
    centres[classes, classes % n_dims] = np.where(classes % 2, -separation, separation)
    latent = rng.standard_normal((n_cells, n_dims), dtype=np.float32)
    latent += centres[codes]
    return latent, pd.Series(pd.Categorical.from_codes(codes, [f"type_{c}" for c in classes]), name="cell_type")
