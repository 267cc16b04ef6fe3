"""`.h5ad`, `.h5mu` and `.zarr`: only the elements that are scored are read."""

import zipfile
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from .._matrices.matrix import MAX_CELLS
from .._matrices.precision import NotNumeric
from .._memory import Budget
from .._messages import InputError, reading
from .arrays import attribute, from_node, from_numpy, sparse_layout
from .elements import multimodal, whole_values
from .source import Cells, Column, Element, MatrixAndDims, Source, bare_source, decoded_text
from .stored_columns import Root, StoredColumn, is_array, read_by_anndata, read_texts

_FORM = "an AnnData file"
_BYTES_PER_NAME = 150  # as a Python string in an index


@dataclass(frozen=True)
class _StoredAnnData:
    """An AnnData at `prefix` in a file, in any layout since 2018."""

    root: Root
    path: Path
    prefix: str
    budget: Budget

    def source(self, root: Any, title: str) -> Source:
        if self.prefix + "obs" not in root:
            raise InputError("it has no obs, so it is not AnnData")
        columns = self._columns(root, "obs")
        place = self.prefix + "X"
        # anndata writes a missing X as an array without a shape.
        has_x = place in root and getattr(root[place], "shape", True)
        return Source(
            Cells(title, columns[0].length, tuple(columns)),
            self._of_genes(place) if has_x else None,
            {key: Element(partial(self._values, *where)) for key, where in self._children(root, "obsm").items()},
            {key: self._of_genes(where[0]) for key, where in self._children(root, "layers").items()},
            is_file=True,
        )

    def _listed(self, node: Any, kind: str, name: str) -> list[str]:
        """With compat="0.14", children are numbered, and their names are in an attribute or an array."""
        return list(node.attrs[f"{kind}:{name}"]) if name not in node else read_texts(node[name], self.budget)

    def _children(self, root: Any, group: str) -> dict[str, tuple[str, str | None]]:
        """The (place, field) of each key of a mapping."""
        place = self.prefix + group
        if place not in root:
            return {}
        node = root[place]
        if is_array(node):
            return {key: (place, key) for key in node.dtype.names or ()}
        if (attribute(node, "encoding-type"), attribute(node, "encoding-version")) == ("dict", "0.2.0"):
            return {key: (f"{place}/item_{i}", None) for i, key in enumerate(self._listed(node, "dict", "keys"))}
        return {key: (f"{place}/{key}", None) for key in sorted(node.keys())}

    def _columns(self, root: Any, group: str) -> list[Column]:
        """Of a data frame, its index first."""
        place = self.prefix + group
        node = root[place]
        found: list[dict[str, Any]]
        if is_array(node):
            length = node.shape[0]
            found = [{"name": key, "place": place, "field": key} for key in node.dtype.names]
            found = [column | {"categories": f"{self.prefix}uns/{column['name']}_categories"} for column in found]
            found[0] |= {"name": None, "is_index": True}
        elif "df:shape" in node.attrs:
            length = node.attrs["df:shape"][0]
            index = node.attrs.get("df:index")
            names = self._listed(node, "df", "columns")
            found = [{"name": key, "place": f"{place}/column_{j}"} for j, key in enumerate(names)]
            if index is not None:
                found.insert(0, found.pop(index) | {"name": names[index] or None, "is_index": True})
        else:
            index = attribute(node, "_index")
            names = list(map(decoded_text, np.ravel(node.attrs["column-order"]).tolist()))
            found = [
                {"name": key, "place": f"{place}/{key}", "categories": f"{place}/__categories/{key}"}
                for key in (index, *names)
            ]
            found[0] |= {"name": None if index == "_index" else index, "is_index": True}
            vector = node[index]
            length = (vector if is_array(vector) else vector["values" if "values" in vector else "codes"]).shape[0]
        if length > MAX_CELLS:
            raise InputError(f"it has {length:,} rows in {group}; the limit is {MAX_CELLS:,}")
        shared: dict[str, Any] = {"length": int(length), "root": self.root, "path": self.path, "budget": self.budget}
        return [StoredColumn(**column, **shared) for column in found]

    def _values(self, place: str, field: str | None, budget: Budget) -> MatrixAndDims:
        with reading(self.path, _FORM), self.root() as root:
            node = root[place]
            if field is not None:
                budget.hold(node.shape[0] * node.dtype[field].itemsize, f"reading {field}", meanwhile=node.nbytes)
                return from_numpy(node[field], budget), None
            if is_array(node) or sparse_layout(node):
                return from_node(node, budget, self.path), None
            if attribute(node, "encoding-type") != "dataframe":
                raise NotNumeric(f"{place} is not a matrix or a data frame")
            columns = self._columns(root, place.removeprefix(self.prefix))
            size = columns[0].length * (8 * len(columns) + _BYTES_PER_NAME)
            budget.hold(size, f"reading the data frame {place}", meanwhile=size)
            return whole_values(read_by_anndata(node), budget)

    def _of_genes(self, place: str) -> Element:
        return Element(partial(self._genes, place), variables=self._variables)

    def _variables(self) -> list[Column]:
        with reading(self.path, _FORM), self.root() as root:
            return self._columns(root, "var")

    def _genes(self, place: str, budget: Budget) -> MatrixAndDims:
        matrix, _ = self._values(place, None, budget)
        with reading(self.path, _FORM):
            names = self._variables()[0]
            if names.length != matrix.shape[1]:
                raise InputError(f"{place} has {matrix.shape[1]:,} columns, but var has {names.length:,} rows")
        if not names.is_index:
            return matrix, None
        budget.hold(_BYTES_PER_NAME * names.length, f"reading the names of {names.length:,} dimensions")
        return matrix, pd.Index([name for piece in names.pieces() for name in piece.tolist()])


def _open_zarr(path: Path) -> Any:
    import zarr

    if path.is_dir():
        return zarr.open(path.absolute(), mode="r")
    with zipfile.ZipFile(path) as archive:  # zipping a store's folder puts that folder at the top
        roots = [
            PurePosixPath(name) for name in archive.namelist() if name.endswith(("zarr.json", ".zgroup", ".zarray"))
        ]
    top = min(roots, key=lambda name: len(name.parts)).parent
    return zarr.open(zarr.storage.ZipStore(path.absolute(), mode="r"), mode="r", path="/".join(top.parts))


def open_anndata(path: Path, budget: Budget, *, is_zarr: bool) -> Source:
    with reading(path, _FORM):
        root: Root
        if is_zarr:
            root = partial(nullcontext[Any], _open_zarr(path))
        else:
            from .hdf5 import open_hdf5

            root = partial(open_hdf5, path.absolute())
        top: Any
        with root() as top:
            if is_array(top):
                return replace(bare_source(str(path), from_node(top, budget, path)), is_file=True)
            shared = _StoredAnnData(root, path, "", budget).source(top, str(path))
            if "mod" not in top:
                return shared
            modalities = {
                name: _StoredAnnData(root, path, f"mod/{name}/", budget).source(top, f"modality {name!r}")
                for name in top["mod"]
            }
            return multimodal(shared, modalities)
