"""`dimscan warmup`: run each kernel on a few cells, for every kind of input that it can meet."""

from argparse import Namespace
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse

from dimscan_kernels import cache, codes, compiling
from dimscan_kernels.batches import Capacity, Sharing
from dimscan_kernels.circuits.layout import UNCORRECTED
from dimscan_kernels.circuits.rows import Evaluator
from dimscan_kernels.order.keys import SIGNED
from dimscan_kernels.order.sorting import NO_ROWS, Values
from dimscan_kernels.scan import CountingScanner, SortingScanner
from dimscan_kernels.scratch import ScratchMemory
from dimscan_kernels.transpose import BEYOND_CACHE, transpose
from dimscan_kernels.turn import Turner

from .._core.metrics import METRICS
from .._core.options import Method
from .._correlate import correlate
from .._engine.cpu import workload
from .._engine.plan import Route
from .._explain.model import ClassModel
from .._inputs.resampling import cell_order, split
from .._inputs.target import Target
from .._matrices.matrix import MAX_CELLS
from .._matrices.precision import PRECISIONS, as_bits, decode_table, key_type, stored_type
from .._score_factors import score_factors
from .terminal import note

_CELLS = 4
_MANY_COLUMNS = 17  # their codes do not fit in one item, which then holds the row


def _inputs() -> None:
    for precision in PRECISIONS:
        values = np.ones((2, 2), stored_type(precision))
        for length in (2, BEYOND_CACHE // 8):
            columns = np.empty((2, length), key_type(precision))
            transpose(as_bits(values, precision), decode_table(precision), columns, 0, 1)
        Turner(values[0, :1], np.zeros(1, np.int32), np.arange(2), 1, 1).turn(0, 1)
    for size, table in product((1, 2, 4, 8), (np.uint16, np.uint32)):
        many = np.zeros(codes.WORTH_A_KERNEL, f"i{size}")
        codes.count_codes(many, 0, 1, 1)
        codes.renumber(many, 0, np.zeros(1, table), 1)


def _label_columns(code_type: type) -> list[list[Target]]:
    plain = Target(pd.RangeIndex(2), np.array([2, 2, 0]), np.array([0, 0, 1, 1], code_type), _CELLS, 0)
    overlapping = replace(plain, membership=sparse.csr_array(np.eye(2, dtype=bool)))
    halves = split(plain, cell_order(plain, None), 1, 0, None)
    return [
        [plain],
        [replace(target, halves=halves) for target in (plain, overlapping)],
        *([plain] * count + [overlapping] for count in (1, _MANY_COLUMNS // 2, _MANY_COLUMNS)),
    ]


def _scan(route: Route, targets: list[Target], method: Method, keys: np.dtype) -> None:
    work = workload(targets, method)
    scanner = route(work.extent(_CELLS, 2, keys, MAX_CELLS), ScratchMemory(Capacity(1, _CELLS, 2)))
    for sharers in (2, 1):  # a column that no threads share is tried for few values
        values = Values(np.ones(_CELLS, keys), NO_ROWS, False, SIGNED)
        scanner.scan(work, values, np.array([0, _CELLS]), np.array([2]), Sharing(1, sharers))


def _scores() -> None:
    methods = Method(tuple(METRICS)), Method(tuple(METRICS), binning="quantile", split_signs=True)
    for keys, code_type in product(map(np.dtype, (np.int32, np.int64)), (np.uint16, np.uint32)):
        label_columns = _label_columns(code_type)
        for targets, method in product(label_columns, methods):
            _scan(SortingScanner, targets, method, keys)
        _scan(CountingScanner, label_columns[0], Method(("SMI",), directions=False), keys)


def _factors() -> None:
    for dtype in (np.float32, np.float64):
        column = (np.arange(_CELLS) / 3).astype(dtype)
        score_factors(column[:, None], column, split_signs=True)


def _correlations() -> None:
    for dtype in (np.float32, np.float64):
        values = np.eye(_CELLS, dtype=dtype)
        correlate(values, sparse.csc_array(values))


def _evidence() -> None:
    model = ClassModel(np.arange(2), np.log([0.5, 0.5]), np.eye(2), np.ones((2, 2)), np.zeros(2, int))
    Evaluator(model.classifier().program(), UNCORRECTED, 1, leave_one_out=True).run(np.ones((1, 2)), np.zeros(1), None)


def run(_: Namespace) -> int:
    _scores()
    _factors()
    _correlations()
    _inputs()
    _evidence()
    variants = {twin for variant in compiling.compiled for twin in variant.twins()}
    for variant in variants:
        compiling.load(variant)
    if lost := [variant for variant in variants if not cache.intact_folder(variant.name)]:
        raise OSError(f"{len(lost)} of {len(variants)} kernels could not be saved")
    note(f"{len(variants)} kernels are cached")
    return 0
