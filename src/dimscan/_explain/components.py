"""Whether classes fall into clusters, and which cells make up each cluster. Rows are standardised."""

import numpy as np

from dimscan_kernels.arrays import Array

from .pieces import pieces
from .sample import Sample

MOST_COMPONENTS = 8  # of a class, unless the call says otherwise
_CELLS_PER_COMPONENT = 20
_CELLS_TRIED = 30  # of each class
_NEIGHBOURS = 16
_LEAST_ALIKE = 14  # of those. Where two classes merely overlap, one cell in 500 has as many
_LEAST_STRANDED = 3  # of the cells tried
_LEAST_SHARE = 0.003  # of the sample. Fewer are not worth a second fit


def allowed_components(sizes: Array, most: int) -> Array:
    """For classes with so many sampled cells."""
    return np.asarray(np.clip(sizes // _CELLS_PER_COMPONENT, 1, most))


def _clusters(rows: Array, most: int, seed: int) -> Array:
    """Each cell's, in the mixture with the best BIC. Spare components would blur what each dimension says."""
    from sklearn.mixture import GaussianMixture

    rows = rows.astype(float)
    fits = (GaussianMixture(count + 1, covariance_type="diag", random_state=seed).fit(rows) for count in range(most))
    return np.unique(min(fits, key=lambda mixture: mixture.bic(rows)).predict(rows), return_inverse=True)[1]


def split_classes(rows: Array, codes: Array, classes: int, most: int, seed: int) -> tuple[Array, Array]:
    """Each cell's component, and each component's class. One past the last class becomes one past the last of them."""
    counts = allowed_components(np.bincount(codes, minlength=classes)[:classes], most)
    clusters = np.zeros(len(codes), np.intp)
    for code in np.flatnonzero(counts > 1):
        clusters[codes == code] = of_class = _clusters(rows[codes == code], counts[code], seed)
        counts[code] = of_class.max() + 1
    firsts = np.append(0, counts.cumsum())
    return (firsts[codes] + clusters).astype(np.int32), np.arange(classes).repeat(counts)


def _among_their_own(sample: Sample, cells: Array) -> Array:
    """For each of these cells, whether nearly all its neighbours in the other folds have its label."""
    rows = sample.rows
    half_lengths = np.einsum("ij,ij->i", rows, rows) / 2
    alike = []
    for span in pieces(len(cells), len(rows)):
        piece = cells[span]
        distances = half_lengths - rows[piece] @ rows.T  # in the same order as the true ones
        distances[sample.folds[piece, None] == sample.folds] = np.inf
        nearest = np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
        alike.append((sample.codes[nearest] == sample.codes[piece, None]).sum(axis=1))
    return np.concatenate(alike) >= _LEAST_ALIKE


def has_stranded_cells(sample: Sample, misjudged: Array) -> bool:
    """Whether cells that were taken for another class lie among their own, as on a second island.

    Wrong labels lie among other labels, and the cells between two types among both, so neither is stranded.
    """
    stranded = 0.0
    for code in np.flatnonzero(allowed_components(np.bincount(sample.codes), MOST_COMPONENTS) > 1):
        cells = np.flatnonzero(misjudged & (sample.codes == code))
        if len(cells) >= _LEAST_STRANDED:
            tried = cells[:: -(-len(cells) // _CELLS_TRIED)]
            count = _among_their_own(sample, tried).sum()
            stranded += len(cells) * count / len(tried) if count >= _LEAST_STRANDED else 0
    return bool(stranded >= _LEAST_SHARE * len(sample.codes))
