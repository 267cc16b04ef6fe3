"""The back end of `score_factors`: from the kernels' tables and sums to each dimension's results."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.factor_scan import LEFT_OUT, FactorScanner, FactorWorkload, Group
from dimscan_kernels.order.sorting import SortPayload
from dimscan_kernels.tally.moments import RANK, VALUE, Covariates, Moments

from .._core.options import FactorMethod, Resources
from .._inputs.factors import Factor
from .._matrices.matrix import Block, Matrix, as_index
from .._memory import Budget
from .._results.factors import LEAST_NAMED, PER_DIMENSION, PER_PAIR
from .._threads import thread_count
from .backend import Backend, along_dimensions
from .feeding import feed
from .plan import parts_of_a_column, plan

_COUNTS_AT_ONCE = 1 << 17
_BYTES_PER_COUNT = 40  # besides each part's own, while the formulas are worked out
_ROUNDING = 2e-15
Results = dict[str, Array]


class _Alike(NamedTuple):
    """Factors that are known in the same cells."""

    known: Array
    places: list[int]  # among all the factors


def _by_cells(factors: Sequence[Factor]) -> list[_Alike]:
    """The first has the cells in which any factor is known, and maybe no factor."""
    anywhere = np.logical_or.reduce([factor.known for factor in factors])
    groups = {np.packbits(anywhere).tobytes(): _Alike(anywhere, [])}
    for place, factor in enumerate(factors):
        groups.setdefault(np.packbits(known := factor.known).tobytes(), _Alike(known, [])).places.append(place)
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


def _against(factor: Factor, column: _Column, counts: Array, sums: Array, products: Iterator[Array]) -> Results:
    """`products` has those of each continuous factor in turn."""
    sizes = factor.sizes
    cells = int(factor.sizes.sum())
    levels = np.count_nonzero(factor.sizes)
    unlisted = sizes - counts.sum(axis=2)
    counts[(*np.indices(counts.shape[:2]), column.notes["unlisted_bin"])] += unlisted
    mixed = _n_log_n(counts.reshape(*counts.shape[:2], -1)) - _n_log_n(counts.sum(axis=3)) - _n_log_n(sizes)
    information = mixed / cells + np.log(cells)
    information[information < _ROUNDING * np.log(cells)] = 0  # or modularity would be a ratio of rounding errors
    # How far each level's sum lies from what the overall mean would give it. For the ranks that is exact.
    excess = sums[..., VALUE] - sizes * sums[..., VALUE].sum(axis=2, keepdims=True) / cells
    rank_excess = sums[..., RANK] + sizes * (column.notes["origin_rank"][..., None] - cells)
    between = np.stack([_share(total**2, sizes).sum(axis=2) for total in (excess, rank_excess)], axis=-1)
    r2, of_ranks = np.moveaxis(np.minimum(_share(between, column.squares), 1), -1, 0)
    explained = 1 - (1 - of_ranks) * ((cells - 1) / (cells - levels) if cells > levels else np.nan)
    found = {"information": information, "explained": np.where(column.notes["spread"] > 0, explained, 0)}
    if factor.measured:
        lengths = np.sqrt(column.squares) * factor.measured.lengths
        pearson, spearman = np.moveaxis(np.clip(_share(next(products), lengths), -1, 1), -1, 0)
        return found | {"r2": pearson**2, "spearman": spearman, "top": np.array(-1), "lead": spearman}
    leads = _share(rank_excess, sizes * (cells - sizes))[..., :-1]  # 2 AUROC - 1
    if np.count_nonzero(large := sizes[:-1] >= LEAST_NAMED) > 1:
        leads = np.where(large, leads, np.nan)
    highest = np.nanmax(leads, 2)
    lowest = np.nanmin(leads, 2)
    rising = highest >= -lowest
    top = np.where(rising, np.nanargmax(leads, 2), np.nanargmin(leads, 2))
    return found | {"r2": r2, "spearman": np.array(np.nan), "top": top, "lead": np.where(rising, highest, lowest)}


def _result_bytes(matrix: Matrix, factors: Sequence[Factor], method: FactorMethod) -> int:
    return 2 * 8 * matrix.shape[1] * method.signs * (len(PER_PAIR) * len(factors) + len(PER_DIMENSION))


def _scan(
    matrix: Matrix, factors: Sequence[Factor], method: FactorMethod, resources: Resources, budget: Budget
) -> Results:
    cells, dims = matrix.shape
    threads = thread_count(resources.n_threads)
    alike = _by_cells(factors)
    budget = budget.part()
    against = f"{len(factors):,} factors"
    per_cell = 5 * len(alike) + 4 * sum(
        Covariates.record_words(len(places), sum(bool(factors[place].measured) for place in places))
        for _, places in alike
    )
    budget.hold(per_cell * cells, f"laying out {against}", meanwhile=4 * cells)
    groups = [_group(known, [factors[place] for place in places]) for known, places in alike]
    payload = SortPayload(groups[0].rows, cells.bit_length(), groups[0].cells)
    bins = min(method.most_bins, cells)
    work = FactorWorkload(payload, groups, method.binning, bins, method.split_signs)
    counts = method.signs * (bins + 4) * sum(group.levels for group in groups)
    at_once = max(_COUNTS_AT_ONCE // counts, 1)
    parts = parts_of_a_column(matrix, threads)[1]
    tables = min(at_once + threads - 1, dims) * counts * (4 * parts + _BYTES_PER_COUNT)
    extent = work.extent(matrix.longest, np.dtype(f"i{matrix.key_size}"))
    held = _result_bytes(matrix, factors, method)
    chosen = plan(matrix, FactorScanner, extent, threads, held + tables, against, budget)
    found: Results = {name: np.empty((dims, method.signs, len(factors)), dtype) for name, dtype in PER_PAIR.items()}
    found |= {name: np.empty((dims, method.signs)) for name in PER_DIMENSION}

    def collect(block: Block, results: list[Moments]) -> None:
        rows = as_index(block.places)
        for (_, places), group, moments in zip(alike, groups, results, strict=True):
            column = _Column.of(moments, group.cells)
            first = 0
            products = iter(np.moveaxis(moments.products.sum(2), 2, 0))
            if group is groups[0]:
                found["sd"][rows] = np.sqrt(column.squares[..., VALUE] / group.cells) / column.notes["scale"]
                found["max_abs"][rows] = column.notes["max_abs"]
            for place, factor in ((place, factors[place]) for place in places):
                levels = slice(first, first + len(factor.sizes))
                first = first + len(factor.sizes)
                tallied = moments.counts[..., levels].sum(2, np.float64), moments.sums[..., levels, :].sum(2)
                for name, values in _against(factor, column, *tallied, products).items():
                    found[name][rows, :, place] = values

    feed(matrix, work, chosen, method, at_once, resources.progress, collect)
    return {name: values.reshape(-1, *values.shape[2:]) for name, values in found.items()}


def _join(factors: Sequence[Factor], blocks: Sequence[Results], firsts: Sequence[int]) -> Results:
    return dict(along_dimensions(blocks))


FACTORS = Backend(_scan, _result_bytes, _join)
