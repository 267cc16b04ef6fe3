"""Fit the class model in one pass over the rows."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse

from dimscan_kernels.arrays import Array

from .._messages import InputError
from .model import ClassModel

# A class of n cells is blended with all cells together, at a weight of (n - 1) to this. One cell alone counts for
# nothing, so a class cannot look well supported because it was fitted to itself.
_POOLED_WEIGHT = 5.0
_CELLS_PER_COMPONENT = 20
MIXTURE_SAMPLE = 5_000  # cells of a class from which its components are found
_SMALLEST_VARIANCE = 1e-290
_TINY = 1e-100  # values this close together are magnified, before their squares underflow


def sum_by_class(codes: Array, rows: Array, n_classes: int) -> Array:
    return np.asarray(
        sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (n_classes, len(codes))) @ rows
    )


def fit(
    batches: Callable[[], Iterable[tuple[Array, Array]]], sizes: Array, dims: int, n_components: int, random_state: int
) -> ClassModel:
    """`batches` gives (class codes, rows) of the labelled cells. It is called again if a dimension's scale is tiny."""
    model, reach = _fit(batches(), sizes, dims, n_components, random_state)
    if not (tiny := (reach > 0) & (reach < _TINY)).any():
        return model
    octaves = np.where(tiny, -np.frexp(reach)[1], 0)
    magnified = ((codes, np.ldexp(rows, octaves)) for codes, rows in batches())
    return replace(_fit(magnified, sizes, dims, n_components, random_state)[0], octaves=octaves)


def _fit(
    batches: Iterable[tuple[Array, Array]], sizes: Array, dims: int, n_components: int, random_state: int
) -> tuple[ClassModel, Array]:
    """The model and, for each dimension, how far its values lie from the first; exact only where that is tiny."""
    reach = np.zeros(dims)
    sums, squares, origin = np.zeros((len(sizes), dims)), np.zeros((len(sizes), dims)), None
    rng, samples = np.random.default_rng(random_state), []
    for codes, rows in batches:
        origin = rows[0].astype(np.float64) if origin is None else origin
        centred = np.subtract(rows, origin, dtype=np.float64)  # so that the squares do not cancel
        if rows.dtype == np.float64 and (unsure := reach < _TINY).any():
            reach[unsure] = np.maximum(reach[unsure], abs(centred[:, unsure]).max(axis=0))
        if n_components > 1:
            chosen = rng.random(len(codes)) * sizes[codes] < MIXTURE_SAMPLE
            samples.append((codes[chosen], centred[chosen]))
        sums += sum_by_class(codes, centred, len(sizes))
        with np.errstate(over="ignore"):
            squares += sum_by_class(codes, np.square(centred, out=centred), len(sizes))
    if not np.isfinite(squares).all():
        raise InputError("the values are too large to fit: their squares overflow. Rescale the matrix")
    centre = sums.sum(axis=0) / sizes.sum()
    spread = squares.sum(axis=0) / sizes.sum() - centre**2
    dead = spread < _SMALLEST_VARIANCE
    unit = np.sqrt(np.where(dead, 1.0, spread))

    # From here on, in standard units of all cells together.
    classes, counts, means = np.arange(len(sizes)), sizes.astype(np.float64), sums / sizes[:, None]
    variances = np.maximum(squares / sizes[:, None] - means**2, 0) / unit**2
    means = (means - centre) / unit
    if n_components > 1:
        codes, rows = (np.concatenate(part) for part in zip(*samples, strict=True))
        parts = [
            _components((rows[codes == c] - centre) / unit, counts[c], n_components, random_state)
            or (counts[[c]], means[[c]], variances[[c]])
            for c in classes
        ]
        classes = classes.repeat([len(part[0]) for part in parts])
        counts, means, variances = (np.concatenate(part) for part in zip(*parts, strict=True))
    others = np.maximum(counts - 1, 0)[:, None]
    own = np.where(dead, 0, others / (others + _POOLED_WEIGHT))
    variances = own * variances + (1 - own) * (1 + own * means**2)
    means, scales = origin + centre + unit * own * means, unit * np.sqrt(variances)
    return ClassModel(classes, counts / counts.sum(), means, scales, np.zeros(dims, int)), reach


def _components(rows: Array, size: float, most: int, random_state: int) -> tuple[Array, Array, Array] | None:
    """The (cells, means, variances) of a class's Gaussians; None if it has too few cells for several."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    count = min(most, len(rows) // _CELLS_PER_COMPONENT)
    if count < 2:
        return None
    # A mixture that has not quite converged, or has spare components, is still a valid model of its class.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture = GaussianMixture(count, covariance_type="diag", random_state=random_state).fit(rows)
    return mixture.weights_ * size, mixture.means_, mixture.covariances_
