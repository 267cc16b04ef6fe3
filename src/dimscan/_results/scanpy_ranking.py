"""Rankings of dimensions, laid out as `scanpy.tl.rank_genes_groups` lays out those of genes."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._foreign import is_a, is_sparse
from .._messages import warn
from ..reference import auroc_score
from .scverse import texts

_RECORD_BYTES = 60_000  # HDF5 describes a record in at most 64 kB
_BYTES_PER_FIELD = 100
_SURE = 1e-9  # keeps a ratio finite where its denominator is 0


class Effects(NamedTuple):
    """What scanpy's filters read, each as dimensions x groups."""

    p_values: Array
    log_ratios: Array
    parameters: dict[str, Any]  # `ratio_of`, and where any fold changes are from


def log_odds(auroc: Array) -> Array:
    """Of a member of the class outranking another cell, to base 2."""
    return np.asarray(np.log2((auroc + _SURE) / (1 - auroc + _SURE)))


class _Expression(NamedTuple):
    matrix: Any
    genes: pd.Index
    place: dict[str, Any]  # as scanpy's parameters name it


def _expressions(adata: Any) -> Iterator[_Expression]:
    """The matrices in memory that may hold expression, which is never negative."""
    found = [_Expression(adata.X, adata.var_names, {})]
    found += [_Expression(layer, adata.var_names, {"layer": name}) for name, layer in adata.layers.items() if name]
    found += [] if adata.raw is None else [_Expression(adata.raw.X, adata.raw.var_names, {"use_raw": True})]
    in_memory = (one for one in found if isinstance(one.matrix, np.ndarray) or is_sparse(one.matrix))
    return (one for one in in_memory if one.genes.is_unique and one.matrix.min() >= 0)


def _gives_auroc(column: Any, members: Array, auroc: float) -> bool:
    values = np.ravel(column.toarray() if is_sparse(column) else column)
    return bool(abs(auroc_score(values, gt_one_hot=members[:, None]).item() - auroc) < _SURE)


def fold_changes(adata: Any, labels: Hashable, auroc: pd.DataFrame) -> tuple[Array, dict[str, Any]] | None:
    """Scanpy's log2 fold changes, and where they are from. None unless some matrix of `adata` gave these AUROCs."""
    if not is_a(adata, "anndata", "AnnData") or labels not in adata.obs or adata.isbacked:
        return None
    if not (auroc.index.isin(adata.var_names).all() or (adata.raw and auroc.index.isin(adata.raw.var_names).all())):
        return None
    rows = np.flatnonzero(adata.obs[labels].notna())
    codes = auroc.columns.get_indexer(adata.obs[labels].iloc[rows])
    gene, code = np.unravel_index(np.nanargmax(abs(auroc.to_numpy() - 0.5)), auroc.shape)
    for matrix, genes, place in _expressions(adata):
        columns = genes.get_indexer(auroc.index)
        if (columns >= 0).all() and _gives_auroc(
            matrix[:, [columns[gene]]][rows], codes == code, auroc.iloc[gene, code]
        ):
            log_base = adata.uns.get("log1p", {}).get("base") or np.e
            return _log_ratios(matrix, rows, codes, len(auroc.columns), log_base)[columns], place
    return None


def _log_ratios(matrix: Any, rows: Array, codes: Array, n_classes: int, log_base: float) -> Array:
    """Genes x classes. Cells with the code -1 count only among the rest."""
    from scipy import sparse

    groups = codes % (n_classes + 1)
    ones = np.ones(len(rows), np.result_type(matrix.dtype, np.float32))  # a wider type would copy the matrix
    sums = sparse.csr_array((ones, (groups, rows)), (n_classes + 1, matrix.shape[0])) @ matrix
    sums = np.asarray(sums.toarray() if is_sparse(sums) else sums, float).T
    counts = np.bincount(groups, minlength=n_classes + 1)
    means = sums / np.maximum(counts, 1)
    other_means = (sums.sum(axis=1, keepdims=True) - sums) / np.maximum(len(rows) - counts, 1)
    # Scanpy takes the values as log1p of the expression. Raw counts would overflow.
    inside, outside = np.expm1(np.minimum(np.log(log_base) * np.array([means, other_means]), 700)) + _SURE
    return np.asarray(np.log2(inside) - np.log2(outside))[:, :n_classes]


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
        **effects.parameters,
    }
    adata.uns[key] = {"params": parameters}
    for name, values in columns.items():
        ranked = np.take_along_axis(values, order, axis=0)
        adata.uns[key][name] = np.rec.fromarrays(list(ranked.T), [(field, ranked.dtype) for field in fields])
