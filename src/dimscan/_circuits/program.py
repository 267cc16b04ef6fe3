"""Translate a graph, for one target variable, into the program that the kernels run."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.circuits.layout import (
    COMPLEMENT,
    DIFFERS,
    EQUALS,
    FAST_HIGH,
    NORMAL,
    TABLE,
    Program,
)

from .graph import Graph, Product, Sums
from .tape import Tape

Operations = list[Product | Sums]


def build_program(graph: Graph, y_variable: int, columns: int, roots: Array) -> Program:
    """`roots` are the nodes to add up. Y's leaves read a value of their own, not a column."""
    roots = roots.ravel()
    operations = _reachable(graph.operations, roots.tolist())
    is_y = (graph.variables == y_variable).tolist()
    operations, factor_of, leaves, factors = _fuse(operations, roots.tolist(), is_y)
    y_leaves = [~node for node in factor_of if factor_of[node] < 0]
    n_plain = max(factors, default=-1) + 1
    tape = Tape(n_plain + 2 * len(y_leaves))
    sides = [factor_of | {~leaf: n_plain + 2 * i + side for i, leaf in enumerate(y_leaves)} for side in range(2)]
    root_values = [_upward(tape, operations, values, roots.tolist()) for values in sides]
    downward = len(tape.code)
    derivatives = np.zeros((n_plain, 2), np.int64)
    for side, values in enumerate(sides):
        flowing = _downward(tape, operations, values, roots.tolist())
        for node, factor in factor_of.items():
            if factor >= 0:
                derivatives[factor, side] = tape.total(flowing[node])

    order = np.argsort(graph.variables[leaves], kind="stable")
    plain = np.array(leaves, np.int64)[order]
    owners = np.array(factors, np.int64)[order]
    y_kinds, y_parameters, tables = _with_complements(graph, y_leaves)
    starts = np.searchsorted(graph.variables[plain], np.arange(columns + 1))
    log_weights = np.concatenate(tape.log_weights)
    return Program(
        leaf_starts=np.append(starts, len(plain) + len(y_kinds)).astype(np.int64),
        kinds=np.concatenate([graph.kinds[plain], y_kinds]),
        parameters=np.concatenate([graph.parameters[plain], y_parameters]),
        tables=tables,
        factors=np.concatenate([owners, n_plain + np.arange(len(y_kinds))]),
        **_by_factor(graph, plain, owners, columns),
        tape=np.array(tape.code, np.int64),
        weights=np.exp(log_weights),
        log_weights=log_weights,
        derivatives=derivatives,
        roots=np.array(root_values, np.int64),
        n_factors=n_plain + len(y_kinds),
        n_values=tape.n_values,
        downward=downward,
        widest=tape.widest,
    )


def _outputs(operation: Product | Sums) -> range:
    return range(operation.out, operation.out + (1 if isinstance(operation, Product) else len(operation.log_weights)))


def _inputs(operation: Product | Sums) -> tuple[int, ...]:
    return operation.children if isinstance(operation, Product) else operation.left + operation.right


def _reachable(operations: Operations, roots: list[int]) -> Operations:
    needed = set(roots)
    kept = []
    for operation in reversed(operations):
        if not needed.isdisjoint(_outputs(operation)):
            needed.update(_inputs(operation))
            kept.append(operation)
    return kept[::-1]


def _fuse(
    operations: Operations, roots: list[int], is_y: list[bool]
) -> tuple[Operations, dict[int, int], list[int], list[int]]:
    """Keep one of the leaves that belong to a product alone, to stand for them all as a factor.

    Returns the operations, the factor of each leaf node left in them (-1 for Y's), and each other leaf with its factor.
    """
    parents = Counter(roots)
    for operation in operations:
        parents.update(_inputs(operation))
    groups = {}
    fused = []
    for operation in operations:
        if isinstance(operation, Product):
            private = [node for node in operation.children if node < 0 and parents[node] == 1 and not is_y[~node]]
            if len(private) > 1:
                groups[private[0]] = private
                gone = set(private[1:])
                operation = operation._replace(children=tuple(node for node in operation.children if node not in gone))
        fused.append(operation)
    factor_of: dict[int, int] = {}
    leaves = []
    factors = []
    count = 0
    for node in dict.fromkeys(node for nodes in (*map(_inputs, fused), roots) for node in nodes if node < 0):
        factor_of[node] = -1 if is_y[~node] else count
        if not is_y[~node]:
            members = groups.get(node, [node])
            leaves += [~member for member in members]
            factors += [count] * len(members)
            count += 1
    return fused, factor_of, leaves, factors


def _upward(tape: Tape, operations: Operations, values: dict[int, int], roots: list[int]) -> int:
    for operation in operations:
        if isinstance(operation, Product):
            values[operation.out] = tape.product([values[node] for node in operation.children])
        else:
            left, right = ([values[node] for node in side] for side in (operation.left, operation.right))
            values.update(
                zip(_outputs(operation), tape.mix(left, right, operation.log_weights, operation.out), strict=True)
            )
    return tape.total([values[node] for node in roots])


def _downward(tape: Tape, operations: Operations, values: dict[int, int], roots: list[int]) -> dict[int, list[int]]:
    """For each node, the terms of the root's derivative with respect to it: the upward operations, transposed."""
    flowing: dict[int, list[int]] = defaultdict(list)
    for node in roots:
        flowing[node].append(tape.one)
    for operation in reversed(operations):
        above = [tape.total(flowing[node]) for node in _outputs(operation)]
        if isinstance(operation, Product):
            terms = tape.all_but_each(above[0], [values[node] for node in operation.children])
        else:
            left, right = ([values[node] for node in side] for side in (operation.left, operation.right))
            terms = list(tape.mix(above, right, operation.log_weights.transpose(1, 0, 2), (operation.out, "left")))
            if right:
                terms += tape.mix(above, left, operation.log_weights.transpose(2, 0, 1), (operation.out, "right"))
        for node, term in zip(_inputs(operation), terms, strict=True):
            flowing[node].append(term)
    return flowing


def _with_complements(graph: Graph, y_leaves: list[int]) -> tuple[Array, Array, Array]:
    """Each leaf of Y, followed by a leaf for Y != y. A table's is summed from its other entries, not taken from 1."""
    kinds = graph.kinds[y_leaves].repeat(2)
    parameters = graph.parameters[y_leaves].repeat(2, axis=0)
    kinds[1::2] = np.select([kinds[::2] == TABLE, kinds[::2] == EQUALS], [TABLE, DIFFERS], COMPLEMENT)
    tables = graph.tables.copy()
    for size in set(parameters[kinds == TABLE, 0].astype(int).tolist()):
        rows = 2 * np.flatnonzero((kinds[1::2] == TABLE) & (parameters[1::2, 0] == size)) + 1
        entries = graph.tables[parameters[rows, 2].astype(int)[:, None] + np.arange(size)]
        others = np.full(entries.shape, -np.inf)
        others[:, 1:] = np.logaddexp.accumulate(entries[:, :-1], axis=1)
        others[:, :-1] = np.logaddexp(others[:, :-1], np.logaddexp.accumulate(entries[:, :0:-1], axis=1)[:, ::-1])
        parameters[rows, 2] = len(tables) + size * np.arange(len(rows))
        tables = np.append(tables, others)
    return kinds, parameters, tables


def _by_factor(graph: Graph, leaves: Array, owners: Array, columns: int) -> dict[str, Any]:
    """What the fast route reads. About the narrowest leaf's mean, no other's offset is large where a row goes fast."""
    variables = graph.variables[leaves]
    mean, curvature, peak = graph.parameters[leaves, :3].T
    centres = np.full(columns, np.nan)
    widest_first = np.argsort(-curvature)
    centres[variables[widest_first]] = mean[widest_first]
    with np.errstate(all="ignore"):
        slope = np.sqrt(-curvature / np.log(2))
        shapes = np.column_stack([slope, (centres[variables] - mean) * slope, -peak / np.log(2)])
    is_plain = (graph.kinds[leaves] == NORMAL) & (peak < FAST_HIGH) & np.isfinite(shapes).all(axis=1)
    centres[variables[~is_plain]] = np.nan
    members = np.column_stack([variables, np.where(np.isnan(centres[variables]), np.arange(len(leaves)), -1)])
    order = np.argsort(owners, kind="stable")
    starts = np.append(0, np.bincount(owners).cumsum())
    return {
        "centres": centres,
        "member_starts": starts,
        "members": members[order],
        "shapes": shapes[order],
        "peak": float(peak[is_plain].max(initial=0)),
    }
