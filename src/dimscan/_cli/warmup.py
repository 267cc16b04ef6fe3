"""`dimscan warmup`: run each stage on a few cells, for every kind of input that it can meet."""

from argparse import Namespace
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse

from dimscan_kernels import codes
from dimscan_kernels.circuits.layout import UNCORRECTED
from dimscan_kernels.circuits.rows import Evaluator
from dimscan_kernels.hashing import hash_texts
from dimscan_kernels.order.keys import SIGNED
from dimscan_kernels.order.sorting import Values
from dimscan_kernels.runtime import units
from dimscan_kernels.scan import CountingScanner, SortingScanner
from dimscan_kernels.scanner import Sharing
from dimscan_kernels.scratch import Scratch
from dimscan_kernels.transpose import BEYOND_CACHE, transpose
from dimscan_kernels.turn import Turner

from .._core.metrics import METRICS
from .._core.options import Method
from .._engine.cpu import workload
from .._explain.model import ClassModel
from .._inputs.resampling import cell_order, split
from .._inputs.target import Target
from .._matrices.matrix import MAX_CELLS
from .._matrices.precision import PRECISIONS, as_bits, decode_table, key_type, stored_type
from .._score_factors import score_factors
from .._threads import thread_count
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
    hash_texts(np.zeros(1, np.uint8), np.arange(2))
    for size, table in product((1, 2, 4, 8), (np.uint16, np.uint32)):
        many = np.zeros(codes.WORTH_A_STAGE, f"i{size}")
        codes.count_codes(many, 0, 1, 1)
        codes.renumber(many, 0, np.zeros(1, table), 1)


def _label_columns(code_type: type) -> list[list[Target]]:
    plain = Target(pd.RangeIndex(2), np.array([2, 2, 0]), np.array([0, 0, 1, 1], code_type), _CELLS, 0)
    overlapping = replace(plain, membership=sparse.csr_array(np.eye(2, dtype=bool)))
    halves = split(plain, cell_order(plain, None), 1, 0, None)
    return [
        [plain],
        [replace(own, halves=halves) for own in (plain, overlapping)],
        *([plain] * count + [overlapping] for count in (1, _MANY_COLUMNS // 2, _MANY_COLUMNS)),
    ]


def _scores(threads: int) -> None:
    methods = Method(tuple(METRICS)), Method(tuple(METRICS), binning="quantile", split_signs=True)
    for keys, code_type in product(map(np.dtype, (np.int32, np.int64)), (np.uint16, np.uint32)):
        targets, rows = _label_columns(code_type), np.arange(_CELLS, dtype=np.uint32)
        jobs = [(SortingScanner, *job) for job in product(targets, methods, (None, rows))]
        for route, own, method, stored_rows in [
            *jobs,
            (CountingScanner, targets[0], Method(("SMI",), directions=False), None),
        ]:
            work = workload(own, method)
            scanner = route(work.extent(_CELLS, 2, keys, MAX_CELLS), Scratch(1, 2))
            for sharers in (2, 1):  # a column that no threads share is tried for few values
                values = Values(np.ones(_CELLS, keys), np.array([0, _CELLS]), SIGNED)
                scanner.scan(work, values, stored_rows, np.array([2]), Sharing(1, sharers, sharers, threads))


def _factors(threads: int) -> None:
    for dtype, layout in product((np.float32, np.float64), (np.asarray, sparse.csc_array)):
        column = np.arange(_CELLS, dtype=dtype) / 3
        score_factors(layout(column[:, None]), column, split_signs=True, n_threads=threads)


def _evidence() -> None:
    model = ClassModel(np.arange(2), np.log([0.5, 0.5]), np.eye(2), np.ones((2, 2)), np.zeros(2, int))
    evaluator = Evaluator(model.classifier().program(), UNCORRECTED, 1, leave_one_out=True)
    for given, result in product((np.float32, np.float64), (np.float32, np.float64, None)):
        evaluator.run(np.ones((1, 2), given), np.zeros(1), None if result is None else np.empty((1, 2), result))


def run(_: Namespace) -> int:
    threads = thread_count()
    units.prepare([units.Driver(parallel=False), units.Driver(parallel=True)], 1)
    _scores(threads)
    _factors(threads)
    _inputs()
    _evidence()
    if lost := [unit for unit in units.code if not units.is_cached(unit)]:
        raise OSError(f"{len(lost)} of {len(units.code)} kernels could not be saved")
    note(f"{len(units.code)} kernels are cached")
    return 0
