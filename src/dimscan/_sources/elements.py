"""AnnData and MuData in memory, and what their files share with them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from .._foreign import is_a
from .._memory import Budget
from .arrays import as_matrix
from .frames import frame_cells, gather
from .source import Element, MatrixAndDims, Source


def is_lazy_frame(value: Any) -> bool:
    return is_a(value, "anndata.experimental.backed", "Dataset2D") or is_a(value, "anndata._core.xarray", "Dataset2D")


def load_frame(frame: Any, budget: Budget) -> pd.DataFrame:
    budget.hold(8 * frame.shape[0] * frame.shape[1], "reading a lazy data frame", 8 * frame.shape[0] * frame.shape[1])
    return frame.to_memory()


def whole_values(values: Any, budget: Budget) -> MatrixAndDims:
    """An element, all of whose columns are dimensions."""
    values = load_frame(values, budget) if is_lazy_frame(values) else values
    if isinstance(values, pd.DataFrame):
        return gather(values, range(values.shape[1]), budget), values.columns
    return as_matrix(values, budget), None


def _embedding(holder: Any, key: str, budget: Budget) -> MatrixAndDims:
    return whole_values(holder.obsm[key], budget)


def _genes(holder: Any, layer: str | None) -> Element:
    def open_matrix(budget: Budget) -> MatrixAndDims:
        return as_matrix(holder.X if layer is None else holder.layers[layer], budget), holder.var_names

    return Element(open_matrix, variables=lambda: frame_cells(holder.var, "var").columns)


def _with_embeddings(holder: Any, title: str) -> Source:
    embeddings = {key: Element(partial(_embedding, holder, key)) for key in holder.obsm}
    return Source(frame_cells(holder.obs, title), embeddings=embeddings)


def anndata_source(adata: Any, title: str) -> Source:
    # Asking a view for its X would copy it.
    has_x = adata.is_view or ("X" in adata.file if adata.isbacked else adata.X is not None)
    return replace(
        _with_embeddings(adata, title),
        main=_genes(adata, None) if has_x else None,
        layers={key: _genes(adata, key) for key in adata.layers if key is not None},
    )


def raw_source(raw: Any, title: str) -> Source:
    """`adata.raw`, which has no public way to its AnnData's `obs` but a copy of everything."""
    return Source(frame_cells(raw._adata.obs, title), _genes(raw, None))


def mudata_source(mdata: Any, title: str) -> Source:
    modalities = {name: anndata_source(adata, f"modality {name!r}") for name, adata in mdata.mod.items()}
    return multimodal(_with_embeddings(mdata, title), modalities)


def multimodal(shared: Source, modalities: Mapping[str, Source]) -> Source:
    """The shared `obs` and `obsm`, and each modality's own under `modality:key`."""
    relatives = {f"{name}:": source.cells for name, source in modalities.items()}
    # Under a modality's name, obsm has a mask of the cells that it covers.
    embeddings = {key: element for key, element in shared.embeddings.items() if key not in modalities}
    layers: dict[str, Element] = {}
    for name, source in modalities.items():
        cells = replace(source.cells, relatives={"": shared.cells, **relatives})
        matrices = {**source.embeddings, **({"X": source.main} if source.main else {})}
        embeddings |= {f"{name}:{key}": element._replace(cells=cells) for key, element in matrices.items()}
        layers |= {f"{name}:{key}": element._replace(cells=cells) for key, element in source.layers.items()}
    return replace(shared, cells=replace(shared.cells, relatives=relatives), embeddings=embeddings, layers=layers)
