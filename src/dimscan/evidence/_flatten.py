"""Flatten an SPFlow model. Each module's rule gives its node numbers, shaped (features, channels, repetitions)."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from spflow.modules.einsum import EinsumLayer, LinsumLayer
from spflow.modules.ops import Cat, SplitByIndex, SplitConsecutive, SplitInterleaved
from spflow.modules.products import ElementwiseProduct, OuterProduct, Product
from spflow.modules.rat import Factorize
from spflow.modules.sums import ElementwiseSum, Sum
from spflow.modules.sums.repetition_mixing_layer import RepetitionMixingLayer
from spflow.zoo.einet import Einet
from spflow.zoo.naive_bayes import NaiveBayes
from spflow.zoo.pic.weighted_sum import WeightedSum
from spflow.zoo.rat import RatSPN

from dimscan_kernels.arrays import Array

from .._circuits.classifier import Classifier
from .._circuits.graph import Graph, GraphBuilder, NotCompilable
from ._spflow_leaves import LEAF_TYPES, add_leaves, log_softmax, to_array


def flatten(model: Any) -> Graph:
    walker = _Walker()
    root = walker.nodes(model)
    if isinstance(root, list):
        raise NotCompilable(f"{type(model).__name__} has several outputs, so it cannot be the root")
    return walker.graph.finish(walker.graph.products(np.moveaxis(root, 0, -1), "the root"))


def flatten_classifier(model: Any) -> Classifier:
    """The root must be one sum over the classes' channels, as in SPFlow's classifiers."""
    walker = _Walker()
    root = model.root_node if _is_stock(model, RatSPN, Einet, NaiveBayes) else model
    count = getattr(model, "n_root_nodes", getattr(model, "num_classes", None))
    if count != 1 and _is_stock(root, Sum):
        channels = walker.nodes(root.inputs)
        logits = to_array(root.logits)
        if logits.shape == (1, logits.size, 1, 1) and logits.size > 1:
            dims = max(model.scope.query) + 1
            log_priors = log_softmax(logits, 1).ravel()
            return Classifier.of(walker.graph, channels.reshape(-1, 1), np.arange(logits.size), log_priors, dims)
    raise NotCompilable(
        f"this {type(model).__name__} is not a classifier: it needs several classes, each a channel under one root sum"
    )


def _is_stock(module: Any, *kinds: type) -> bool:
    """Of exactly such a class, and not patched: anything else may compute something else."""
    return type(module) in kinds and "log_likelihood" not in vars(module)


def _by_group(nodes: Array) -> Array:
    """(features, repetitions, channels), and back again."""
    return nodes.transpose(0, 2, 1)


class _Walker:
    def __init__(self) -> None:
        self.graph = GraphBuilder()
        self._seen: dict[int, Any] = {}

    def nodes(self, module: Any) -> Any:
        """An array, or a list of them for a split."""
        if id(module) not in self._seen:
            name = type(module).__name__
            if _is_stock(module, *LEAF_TYPES) and not module.is_conditional:
                self._seen[id(module)] = add_leaves(self.graph, module)
            elif _is_stock(module, *_RULES):
                self._seen[id(module)] = _RULES[type(module)](self, module, name)
            else:
                kind = "conditional leaf" if getattr(module, "is_conditional", False) else "module"
                raise NotCompilable(f"the {kind} {name} cannot be compiled: dimscan does not know its log_likelihood")
        return self._seen[id(module)]

    def _factors(self, product: Any) -> list[Array]:
        return (
            self.nodes(product.inputs[0]) if product.input_is_split else [self.nodes(part) for part in product.inputs]
        )

    def _halves(self, layer: Any) -> list[Array]:
        return [self.nodes(part) for part in layer.inputs] if layer._two_inputs else self.nodes(layer.inputs)[:2]

    def _multiply(self, parts: list[Array], name: str) -> Array:
        return self.graph.products(np.stack(np.broadcast_arrays(*parts), axis=-1), name)

    def sum(self, module: Any, name: str) -> Array:
        if isinstance(module, WeightedSum):
            with np.errstate(divide="ignore"):
                log_weights = np.log(to_array(module.weights).clip(min=0))
        else:
            log_weights = log_softmax(to_array(module.logits), 1)
        below = module.inputs
        # A sum over an outer product of two is evaluated without the products.
        if _is_stock(below, OuterProduct) and len(parts := self._factors(below)) == 2:
            left, right = np.broadcast_arrays(_by_group(parts[0])[..., None], _by_group(parts[1])[..., None, :])
            sides = left[..., 0], right[..., 0, :]
            return _by_group(self.graph.sums(*sides, log_weights.transpose(0, 3, 2, 1), name))
        return _by_group(self.graph.sums(_by_group(self.nodes(below)), None, log_weights.transpose(0, 3, 2, 1), name))

    def repetition_mix(self, module: Any, name: str) -> Array:
        return self.graph.sums(self.nodes(module.inputs), None, log_softmax(to_array(module.logits))[:, :, None], name)

    def elementwise_sum(self, module: Any, name: str) -> Array:
        children = np.stack(np.broadcast_arrays(*map(self.nodes, module.inputs)), axis=-1)
        log_weights = log_softmax(to_array(module.logits), 3).transpose(0, 1, 4, 2, 3)
        sums = self.graph.sums(children, None, log_weights, name).transpose(0, 1, 3, 2)
        return sums.reshape(len(sums), -1, sums.shape[-1])

    def linsum(self, module: Any, name: str) -> Array:
        products = _by_group(self._multiply(self._halves(module), name))
        return _by_group(
            self.graph.sums(products, None, log_softmax(to_array(module.logits)).transpose(0, 2, 1, 3), name)
        )

    def einsum(self, module: Any, name: str) -> Array:
        left, right = map(_by_group, self._halves(module))
        logits = to_array(module.logits)
        log_weights = log_softmax(logits.reshape(*logits.shape[:3], -1)).transpose(0, 2, 1, 3)
        return _by_group(self.graph.sums(left, right, log_weights, name))

    def product(self, module: Any, name: str) -> Array:
        return self.graph.products(self.nodes(module.inputs).transpose(1, 2, 0), name)[None]

    def elementwise_product(self, module: Any, name: str) -> Array:
        return self._multiply(self._factors(module), name)

    def outer_product(self, module: Any, name: str) -> Array:
        def pair_up(left: Array, right: Array) -> Array:
            pairs = self._multiply([left[:, :, None], right[:, None]], name)
            return pairs.reshape(len(pairs), -1, pairs.shape[-1])

        return reduce(pair_up, self._factors(module))

    def factorize(self, module: Any, name: str) -> Array:
        children = self._factors(module)[0]
        chosen = to_array(module.indices)
        if not np.isin(chosen, (0, 1)).all():
            raise NotCompilable(f"{name} cannot be compiled: its indices are not all 0 or 1")
        _, features, repetitions = chosen.shape
        children = np.broadcast_to(children, (*children.shape[:2], repetitions))
        out = np.empty((features, children.shape[1], repetitions), np.int64)
        for f, r in np.ndindex(features, repetitions):
            out[f, :, r] = self.graph.products(children[chosen[:, f, r] == 1, :, r].T, name)
        return out

    def cat(self, module: Any, _: str) -> Array:
        return np.concatenate([self.nodes(part) for part in module.inputs], axis=module.dim - 1)

    def split_consecutive(self, module: Any, _: str) -> list[Array]:
        nodes = self.nodes(module.inputs)
        size = len(nodes) // module.num_splits
        return np.split(nodes, range(size, nodes.shape[module.dim - 1], size), axis=module.dim - 1)

    def split_interleaved(self, module: Any, _: str) -> list[Array]:
        return [self.nodes(module.inputs)[i :: module.num_splits] for i in range(module.num_splits)]

    def split_by_index(self, module: Any, _: str) -> list[Array]:
        return [self.nodes(module.inputs)[indices.numpy(force=True)] for indices in module._gather_indices]

    def wrapped(self, module: Any, _: str) -> Any:
        return self.nodes(module.root_node)


_RULES: dict[type, Callable[[_Walker, Any, str], Any]] = {
    Sum: _Walker.sum,
    WeightedSum: _Walker.sum,
    RepetitionMixingLayer: _Walker.repetition_mix,
    ElementwiseSum: _Walker.elementwise_sum,
    LinsumLayer: _Walker.linsum,
    EinsumLayer: _Walker.einsum,
    Product: _Walker.product,
    ElementwiseProduct: _Walker.elementwise_product,
    OuterProduct: _Walker.outer_product,
    Factorize: _Walker.factorize,
    Cat: _Walker.cat,
    SplitConsecutive: _Walker.split_consecutive,
    SplitInterleaved: _Walker.split_interleaved,
    SplitByIndex: _Walker.split_by_index,
    **dict.fromkeys((RatSPN, Einet, NaiveBayes), _Walker.wrapped),
}
