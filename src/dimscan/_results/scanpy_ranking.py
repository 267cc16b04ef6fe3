"""Rankings of dimensions, laid out as `scanpy.tl.rank_genes_groups` lays out those of genes."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._foreign import is_a, is_sparse
from .._messages import warn
from .scverse import texts

_RECORD_BYTES = 60_000  # HDF5 describes a record in at most 64 kB
_BYTES_PER_FIELD = 100
_SURE = 1e-9  # keeps a ratio finite where its denominator is 0


class Effects(NamedTuple):
    """What scanpy's filters read, each as dimensions x groups."""

    p_values: Array
    log_ratios: Array
    ratio_of: str


def log_odds(auroc: Array) -> Array:
    """Of a member of the class outranking another cell, to base 2."""
    return np.asarray(np.log2((auroc + _SURE) / (1 - auroc + _SURE)))


def fold_changes(adata: Any, labels: Hashable, genes: pd.Index, sizes: pd.Series) -> Array | None:
    """Scanpy's log2 fold changes of `adata.X`. None unless that holds these genes' expression in the scored cells."""
    if not (is_a(adata, "anndata", "AnnData") and labels in adata.obs and adata.var_names.is_unique):
        return None
    columns = adata.var_names.get_indexer(genes)
    if (columns < 0).any() or adata.isbacked or not (isinstance(adata.X, np.ndarray) or is_sparse(adata.X)):
        return None
    from scipy import sparse

    codes = sizes.index.get_indexer(adata.obs[labels])
    rows = np.flatnonzero(codes >= 0)
    counts = np.bincount(codes[rows], minlength=len(sizes))
    if (counts != sizes.to_numpy()).any() or not adata.X.min() >= 0:
        return None
    ones = np.ones(len(rows), np.result_type(adata.X.dtype, np.float32))  # a wider type would copy the matrix
    sums = sparse.csr_array((ones, (codes[rows], rows)), (len(sizes), len(codes))) @ adata.X
    sums = np.asarray(sums.toarray() if is_sparse(sums) else sums, float).T[columns]
    means = sums / counts
    other_means = (sums.sum(axis=1, keepdims=True) - sums) / np.maximum(len(rows) - counts, 1)
    # Scanpy takes X as log1p of the expression. Raw counts would overflow.
    inside, outside = np.expm1(np.minimum([means, other_means], 700)) + _SURE
    return np.asarray(np.log2(inside) - np.log2(outside))


def store_ranking(
    adata: Any, key: str, groupby: Hashable, scores: Array, effects: Effects, dims: pd.Index, groups: pd.Index
) -> None:
    """All dimensions for each group, from the highest score to the lowest."""
    from scipy.stats import false_discovery_control

    fields = texts(groups).tolist()
    fits = sum(len(field.encode()) + _BYTES_PER_FIELD for field in fields) <= _RECORD_BYTES
    if not (fits and all(fields) and len(set(fields)) == len(fields)):
        adata.uns.pop(key, None)
        warn(f"uns[{key!r}] is left out, since scanpy's layout needs at most a few hundred distinct names")
        return
    p_values = np.nan_to_num(effects.p_values, nan=1)
    columns = {
        "names": np.broadcast_to(texts(dims)[:, None], scores.shape),
        "scores": scores,
        "logfoldchanges": effects.log_ratios,
        "pvals": p_values,
        "pvals_adj": false_discovery_control(p_values, axis=0).reshape(scores.shape),
    }
    order = np.lexsort((-effects.log_ratios, -np.nan_to_num(scores)), axis=0)
    parameters = {
        "groupby": str(groupby),
        "reference": "rest",
        "method": "dimscan",
        "use_raw": False,
        "corr_method": "benjamini-hochberg",
        "ratio_of": effects.ratio_of,
    }
    adata.uns[key] = {"params": parameters}
    for name, values in columns.items():
        ranked = np.take_along_axis(values, order, axis=0)
        adata.uns[key][name] = np.rec.fromarrays(list(ranked.T), [(field, ranked.dtype) for field in fields])
