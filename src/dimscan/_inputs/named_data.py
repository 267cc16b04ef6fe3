"""Which embeddings a call to `compare` or `consistency` means, and what each is called."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from .._core.options import embedding_keys
from .._messages import InputError
from .._sources.opening import distinct_files, is_path


@dataclass(frozen=True, eq=False)
class NamedData:
    items: Mapping[Hashable, Any]  # containers or files by name; a single one is called None
    keys: list[str | None]  # of the embeddings in each
    layer: str | None
    are_many: bool  # given as a list or mapping
    is_listed: bool
    takes_all: bool  # every embedding of the single container, in place of `keys`

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "NamedData":
        """From a call's `data`, `embeddings`, `embedding` and `layer`."""
        data = given["data"]
        keys = embedding_keys(given)
        is_listed = isinstance(data, list | tuple) and all(map(is_path, data))
        if is_listed:
            data = {str(path): path for path in distinct_files(data)}
        elif isinstance(data, list | tuple) and len(getattr(data[0], "shape", ())) == 2:
            raise InputError('a list must hold file paths: give other embeddings names, as in {"pca": X1, "scvi": X2}')
        # MuData and anndata's lazy frames are mappings too.
        are_many = isinstance(data, Mapping) and not hasattr(data, "shape")
        takes_all = not are_many and given["embedding"] is None and given["embeddings"] is None and not given["layer"]
        return cls(data if are_many else {None: data}, keys, given["layer"], are_many, is_listed, takes_all)

    def title(self, name: Hashable, embedding: str | None) -> Hashable:
        key = embedding or self.layer or "X"
        if not self.are_many:
            return key
        return name if len(self.keys) == 1 else f"{name}:{key}"

    def description(self, name: Hashable, embedding: str | None) -> dict[str, Any]:
        """Where the user has named the runs, that name stands for the embedding."""
        is_named = self.are_many and not self.is_listed and len(self.keys) == 1
        file = {"file": str(self.items[name])} if is_path(self.items[name]) else {}
        return file | {"embedding": name if is_named else embedding or self.layer or "X"}
