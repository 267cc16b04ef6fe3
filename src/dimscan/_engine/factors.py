"""The back end of `score_factors`: from the kernels' tables and sums to each dimension's results."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.factor_scan import LEFT_OUT, FactorScanner, FactorWorkload, Group
from dimscan_kernels.order.sorting import SortPayload
from dimscan_kernels.tally.moments import RANK, VALUE, Covariates, Moments

from .._core.options import FactorMethod, Resources
from .._inputs.design import Design
from .._inputs.factors import Factor
from .._matrices.matrix import Block, Matrix, as_index
from .._memory import Budget
from .._results.claims import LEAST_NAMED
from .._results.factors import PER_DIMENSION, PER_PAIR
from .._threads import thread_count
from .attribution import Attribution, RankMeans, furthest
from .backend import Backend, along_dimensions
from .feeding import feed
from .group_regression import adjusted
from .plan import parts_of_a_column, plan

_COUNTS_AT_ONCE = 1 << 17
_BYTES_PER_COUNT = 40  # besides each part's own, while the formulas are worked out
_BYTES_TO_CROSS = 32  # a cell, for the cross table of two factors
_SAME_SHARE = 1e-9  # as a trend's and a class's are, where there are two classes
_ROUNDING = 2e-15
Results = dict[str, Array]


class _Alike(NamedTuple):
    """Factors that are known in the same cells."""

    known: Array
    factors: list[Factor]


def _by_cells(factors: Sequence[Factor]) -> list[_Alike]:
    """The first has the cells in which any factor is known, and maybe no factor."""
    anywhere = np.logical_or.reduce([factor.known for factor in factors])
    groups = {np.packbits(anywhere).tobytes(): _Alike(anywhere, [])}
    for factor in factors:
        groups.setdefault(np.packbits(known := factor.known).tobytes(), _Alike(known, [])).factors.append(factor)
    return list(groups.values())


def _group(known: Array, factors: Sequence[Factor]) -> Group:
    continuous = [factor.measured for factor in factors if factor.measured]
    covariates = Covariates.blank(len(known), len(factors), len(continuous))
    first = 0
    cells = int(known.sum())
    for place, factor in enumerate(factors):
        np.add(factor.codes, first, out=covariates.words[:, covariates.first_level + place], dtype=np.int32)
        first += len(factor.sizes)
    rows_known = slice(None) if cells == len(known) else known
    for place, measured in enumerate(continuous):
        covariates.values[:, place][rows_known] = measured.values
        covariates.words[:, covariates.first_rank + place][rows_known] = measured.ranks
    rows = np.arange(len(known), dtype=np.uint32)
    rows[~known] = LEFT_OUT
    return Group(covariates, first, cells, rows)


def _share(part: Array, whole: Array) -> Array:
    """0 for a constant dimension."""
    return np.asarray(part / np.where(whole > 0, whole, np.inf))


def _n_log_n(counts: Array) -> Array:
    """Summed over the last axis."""
    return np.asarray((counts * np.log(np.maximum(counts, 1))).sum(axis=-1))


class _Column(NamedTuple):
    """Some dimensions, in the cells of one group. The first axes of each are (column, sign)."""

    notes: Array
    squares: Array  # about the mean, of the values and of the doubled ranks

    @classmethod
    def of(cls, moments: Moments, cells: int) -> "_Column":
        notes = moments.notes[:, :, 0]
        total = moments.notes["total"].sum(axis=2)
        of_values = np.maximum(moments.notes["squares"].sum(axis=2) - total**2 / cells, 0)
        return cls(notes, np.stack([of_values, notes["spread"] / 3], axis=-1))


def _rank_excess(factor: Factor, column: _Column, sums: Array) -> Array:
    """How far each level's sum of doubled ranks lies from what the overall mean would give it. That is exact."""
    return np.asarray(sums[..., RANK] + factor.sizes * (column.notes["origin_rank"][..., None] - factor.sizes.sum()))


def _trend(factor: Factor, column: _Column, rank_excess: Array) -> Array:
    """Spearman's correlation with classes that are numbers. NaN for others, and if some are pooled."""
    if factor.positions is None or factor.sizes[-1]:
        return np.full(rank_excess.shape[:-1], np.nan)
    order = np.argsort(factor.positions)
    sizes = factor.sizes[order]
    ranks = 2.0 * sizes.cumsum() - sizes - sizes.sum()
    return _share(rank_excess[..., order] @ ranks, np.sqrt(column.squares[..., RANK] * (sizes @ ranks**2))).clip(-1, 1)


def _against(factor: Factor, column: _Column, counts: Array, sums: Array, products: Iterator[Array]) -> Results:
    """`products` has those of each continuous factor in turn."""
    sizes = factor.sizes
    cells = int(factor.sizes.sum())
    unlisted = sizes - counts.sum(axis=2)
    counts[(*np.indices(counts.shape[:2]), column.notes["unlisted_bin"])] += unlisted
    mixed = _n_log_n(counts.reshape(*counts.shape[:2], -1)) - _n_log_n(counts.sum(axis=3)) - _n_log_n(sizes)
    information = mixed / cells + np.log(cells)
    information[information < _ROUNDING * np.log(cells)] = 0  # or modularity would be a ratio of rounding errors
    excess = sums[..., VALUE] - sizes * sums[..., VALUE].sum(axis=2, keepdims=True) / cells
    rank_excess = _rank_excess(factor, column, sums)
    between = np.stack([_share(total**2, sizes).sum(axis=2) for total in (excess, rank_excess)], axis=-1)
    r2, of_ranks = np.moveaxis(np.minimum(_share(between, column.squares), 1), -1, 0)
    explained = adjusted(of_ranks, cells, int(np.count_nonzero(sizes)))
    found = {"information": information, "explained": np.where(column.notes["spread"] > 0, explained, 0)}
    if factor.measured:
        lengths = np.sqrt(column.squares) * factor.measured.lengths
        pearson, spearman = np.moveaxis(np.clip(_share(next(products), lengths), -1, 1), -1, 0)
        no_class = {"top": np.full(r2.shape, -1), "lead": spearman, "is_trend": np.ones(r2.shape, bool)}
        return found | {"r2": pearson**2, "spearman": spearman} | no_class
    leads = _share(rank_excess, sizes * (cells - sizes))  # 2 AUROC - 1
    is_large = sizes[:-1] >= LEAST_NAMED
    top, lead = furthest(np.where(is_large | (is_large.sum() < 2), leads[..., :-1], np.nan))
    spearman = _trend(factor, column, rank_excess)
    by_best_class = _share((rank_excess * leads).max(axis=2) * cells, column.squares[..., RANK])
    is_trend = spearman**2 > np.maximum(of_ranks / 2, by_best_class + _SAME_SHARE)
    return found | {"r2": r2, "spearman": spearman, "top": top, "lead": lead, "is_trend": is_trend}


def _result_bytes(matrix: Matrix, designs: Sequence[Design], method: FactorMethod) -> int:
    return 2 * 8 * matrix.shape[1] * method.signs * (len(PER_PAIR) * len(designs[0].factors) + len(PER_DIMENSION))


def _of_block(
    design: Design,
    attribution: Attribution,
    alike: Sequence[_Alike],
    groups: Sequence[Group],
    results: Sequence[Moments],
) -> Results:
    """Each array has the axes (column, sign) first."""
    columns = [_Column.of(moments, group.cells) for group, moments in zip(groups, results, strict=True)]
    cells = groups[0].cells
    dims = columns[0].notes.size
    against = dict.fromkeys(design.factors, Results())
    rank_means = {}
    for (_, factors), column, moments in zip(alike, columns, results, strict=True):
        products = iter(np.moveaxis(moments.products.sum(2), 2, 0))
        first = 0
        for factor in factors:
            levels = slice(first, first + len(factor.sizes))
            first += len(factor.sizes)
            sums = moments.sums[..., levels, :].sum(2)
            rank_means[factor] = _share(_rank_excess(factor, column, sums), cells * factor.sizes).reshape(dims, -1)
            if factor in against:
                against[factor] = _against(
                    factor, column, moments.counts[..., levels].sum(2, np.float64), sums, products
                )
    each = list(against.values())
    found = {name: np.stack([one[name].ravel() for one in each], axis=1) for name in each[0]}
    notes, squares = columns[0]
    means = RankMeans([rank_means[factor] for factor in design.filled], squares[..., RANK].ravel() / float(cells) ** 3)
    attribution.attribute(found, means)
    found = {name: values.reshape(*notes.shape, -1) for name, values in found.items()}
    return found | {"sd": np.sqrt(squares[..., VALUE] / cells) / notes["scale"], "max_abs": notes["max_abs"]}


def _scan(
    matrix: Matrix, designs: Sequence[Design], method: FactorMethod, resources: Resources, budget: Budget
) -> Results:
    (design,) = designs
    cells, dims = matrix.shape
    threads = thread_count(resources.n_threads)
    alike = _by_cells(design.tallied)
    budget = budget.part()
    against = f"{len(design.factors):,} factors"
    per_cell = 5 * len(alike) + 4 * sum(
        Covariates.record_words(len(factors), sum(bool(factor.measured) for factor in factors)) for _, factors in alike
    )
    meanwhile = _BYTES_TO_CROSS if len(design.filled) > 1 else 4
    budget.hold(per_cell * cells, f"laying out {against}", meanwhile=meanwhile * cells)
    groups = [_group(known, factors) for known, factors in alike]
    payload = SortPayload(groups[0].rows, cells.bit_length(), groups[0].cells)
    bins = min(method.most_bins, cells)
    work = FactorWorkload(payload, groups, method.binning, bins, method.split_signs)
    counts = method.signs * (bins + 4) * sum(group.levels for group in groups)
    at_once = max(_COUNTS_AT_ONCE // counts, 1)
    parts = parts_of_a_column(matrix, threads)[1]
    tables = min(at_once + threads - 1, dims) * counts * (4 * parts + _BYTES_PER_COUNT)
    extent = work.extent(matrix.longest, np.dtype(f"i{matrix.key_size}"))
    held = _result_bytes(matrix, designs, method)
    chosen = plan(matrix, FactorScanner, extent, threads, held + tables, against, budget)
    attribution = Attribution(design)
    found: Results = {
        name: np.empty((dims, method.signs, len(design.factors)), dtype) for name, dtype in PER_PAIR.items()
    }
    found |= {name: np.empty((dims, method.signs)) for name in PER_DIMENSION}

    def collect(block: Block, results: list[Moments]) -> None:
        for name, values in _of_block(design, attribution, alike, groups, results).items():
            found[name][as_index(block.places)] = values

    feed(matrix, work, chosen, method, at_once, resources.progress, collect)
    return {name: values.reshape(-1, *values.shape[2:]) for name, values in found.items()}


def _join(designs: Sequence[Design], blocks: Sequence[Results], firsts: Sequence[int]) -> Results:
    return dict(along_dimensions(blocks))


FACTORS = Backend(_scan, _result_bytes, _join)
