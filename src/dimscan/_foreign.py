"""Recognise other libraries' values, without importing any library that the user has not."""

import sys
from typing import Any


def is_a(value: Any, module: str, *classes: str) -> bool:
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name, ()) for name in classes))


def is_sparse(value: Any) -> bool:
    return is_a(value, "scipy.sparse", "sparray", "spmatrix")


def is_tensor(value: Any) -> bool:
    return is_a(value, "torch", "Tensor")


def from_tensor(tensor: Any) -> Any:
    """A NumPy view of a tensor, or a SciPy matrix of a sparse one. bfloat16 is widened."""
    torch = sys.modules["torch"]
    tensor = tensor.detach().cpu()
    tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
    if tensor.layout == torch.strided:
        return tensor.numpy(force=True)
    from scipy import sparse

    entries = tensor.to_sparse_coo().coalesce()
    values = entries.values().float() if entries.dtype == torch.float16 else entries.values()
    return sparse.coo_array((values.numpy(), tuple(entries.indices().numpy())), shape=tuple(tensor.shape))


def type_name(value: Any) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"
