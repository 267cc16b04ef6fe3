"""Batches, the sort and the vector maths, each called directly."""

import runpy
from pathlib import Path

import mpmath
import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimscan._inputs.keys import Key
from dimscan._memory import Budget
from dimscan._sources.source import held_column
from dimscan_kernels import transpose
from dimscan_kernels.batches import PADDING, Capacity, Sharing, batches, shared_column
from dimscan_kernels.codes import WORTH_A_KERNEL, renumber
from dimscan_kernels.order.keys import SIGNED
from dimscan_kernels.order.ranking import Ranker, SortedKeys
from dimscan_kernels.order.sort import sort_bucket
from dimscan_kernels.order.sorting import NO_ROWS, Sorter, SortPayload, Values
from dimscan_kernels.scratch import ScratchMemory
from dimscan_kernels.simd import vector_math
from dimscan_kernels.simd.lanes import WIDTH, load, store
from dimscan_kernels.simd.vector_math import exp, log_ratio, scaled_exp2
from dimscan_kernels.threads import using_threads


@numba.njit
def sort_one_bucket(keys, items, spare_keys, spare_items, item_bits):
    sort_bucket(keys, items, spare_keys, spare_items, item_bits)


@numba.njit
def maths(rows, x, y, exps, exp2s, logs):
    for row in range(rows):
        store(exps, row, exp(load(x, row)))
        store(exp2s, row, scaled_exp2(load(x, row)))
        store(logs, row, log_ratio(load(y, row), load(y, row + 1)))


def test_a_kernel_follows_the_types_that_it_is_given():
    for dtype, table_type in [("int8", "uint16"), ("int64", "uint16"), ("int8", "uint32"), ("int8", "uint16")]:
        codes = (np.arange(WORTH_A_KERNEL) % 3 - 1).astype(dtype)
        table = np.array([5, 6, 7], table_type)
        assert np.array_equal(renumber(codes, -1, table, 1), codes + 6)


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="is run by test_with_bounds_checks")
def test_a_failed_bounds_check_is_raised():
    with pytest.raises(IndexError):
        renumber(np.full(WORTH_A_KERNEL, 3), 0, np.zeros(3, np.uint16), 1)
    with pytest.raises(IndexError):
        maths(1, *np.ones((5, WIDTH)))  # the vector load of y's second row


@given(st.lists(st.integers(0, 50), min_size=1, max_size=40), st.integers(1, 4), st.integers(1, 5), st.booleans())
def test_batches_take_each_column_once_and_keep_to_their_capacity(lengths, threads, columns_each, may_share):
    starts = np.cumsum([0, *lengths])
    capacity = Capacity(threads * columns_each, threads * max(lengths), 3)
    taken = []
    for batch in batches(starts, capacity, Sharing(threads, 2 if may_share else 1)):
        taken += batch.columns["column"].tolist()
        assert np.array_equal(batch.tasks["first"], starts[batch.tasks["column"]])
        assert sorted(batch.tasks["row"]) == list(range(3 if batch.is_shared else len(batch.columns)))
        by_slot = np.sort(batch.columns, order="slot")
        ends = by_slot["offset"] + by_slot["length"] + PADDING
        assert by_slot["offset"].tolist() == [0, *ends[:-1]]
        assert len(by_slot) <= capacity.columns
        assert by_slot["length"].sum() <= capacity.values
    assert sorted(taken) == list(range(len(lengths)))


@st.composite
def keys(draw):
    """Clusters within clusters, which make the sort go down several levels."""
    rng, dtype = np.random.default_rng(draw(st.integers(0, 999))), draw(st.sampled_from([np.int32, np.int64]))
    n, bits = draw(st.sampled_from([1, 24, 25, 33, 1025, 4097, 32_769, 70_000])), np.iinfo(dtype).bits
    values = np.zeros(n, dtype)
    for shift in draw(st.lists(st.integers(0, bits - 1), min_size=1, max_size=6)):
        rare = rng.random(n) < draw(st.sampled_from([0.001, 0.5, 1]))
        values ^= (rare * rng.integers(draw(st.sampled_from([2, 50, 2**20])), size=n) << shift).astype(dtype)
    return values


@settings(max_examples=200)
@given(keys(), st.sampled_from([0, 3]))
def test_one_bucket(values, item_bits):
    result = values.copy()
    items = np.arange(len(values), dtype=np.uint32)
    sort_one_bucket(result, items, result.copy(), items.copy(), item_bits)
    assert np.array_equal(result >> item_bits, np.sort(values) >> item_bits)
    assert np.array_equal(np.sort(result), np.sort(values)) if item_bits else np.array_equal(values[items], result)


@settings(max_examples=100)
@given(keys(), st.sampled_from([1, 3]))
def test_the_ranking_can_carry_each_cells_row(values, parts):
    n = len(values)
    scratch = ScratchMemory(Capacity(1, n, parts))
    block = Values(values.copy(), NO_ROWS, False, SIGNED)
    payload = SortPayload(np.arange(n, dtype=np.uint32), n.bit_length(), n)
    batch = shared_column(0, np.array([0, n]), parts, 2)
    with using_threads(2):
        ordered = Sorter(scratch, n, values.dtype, payload.items.dtype).sort(batch, block, payload, False)
        sorted_keys = SortedKeys(ordered.keys, ordered.notes, SIGNED)
        rankings = Ranker(scratch, 2).rank(batch, block, sorted_keys, n, np.zeros(1, bool))
    ranked = rankings.notes[0]
    expected = np.sort(values)
    unlisted = range(ranked["unlisted_start"], ranked["unlisted_end"])
    rows = ordered.items[: n - len(unlisted)]
    assert len(set(rows)) == len(rows)
    assert np.array_equal(values[rows], np.delete(expected, unlisted))
    _, starts, sizes = np.unique(expected, return_index=True, return_counts=True)
    listed = (sizes > 1) & ((starts != unlisted.start) | (not unlisted))
    assert np.array_equal(
        rankings.storage[: ranked["edges"]].reshape(-1, 2).T, [starts[listed], (starts + sizes)[listed]]
    )
    assert ranked["spread"] == pytest.approx(n**3 - sum(int(size) ** 3 for size in sizes), rel=1e-12)


@pytest.mark.parametrize("types", [("i4", "i4"), ("i8", "i8"), ("i1", "i4"), ("u2", "i4"), ("u4", "i8")])
@pytest.mark.parametrize(("rows", "width"), [(2, 2), (15, 3), (97, 17), (9001, 33)])
def test_streamed_columns_at_every_alignment(types, rows, width, monkeypatch):
    monkeypatch.setattr(transpose, "BEYOND_CACHE", 0)
    source = np.random.default_rng(0).integers(-(2**40), 2**40, (rows, 2 * width)).astype(types[0])[:, ::2]
    for offset in range(16):
        columns, expected = np.full((2, width, rows + 16), 7, types[1])
        transpose.transpose(source, None, columns, offset, 2)
        expected[:, offset : offset + rows] = source.T
        assert np.array_equal(columns, expected)


def test_vector_maths():
    rng, n = np.random.default_rng(0), 100 * WIDTH
    x = np.concatenate([rng.uniform(-700, 700, n // 2), rng.uniform(-1, 1, n // 2)])
    y = np.concatenate([10 ** rng.uniform(-100, 100, n // 2), 1 + rng.uniform(0, 1e-9, n // 2 + WIDTH)])
    exps, exp2s, logs = np.empty((3, n))
    maths(n // WIDTH, x, y, exps, exp2s, logs)
    np.testing.assert_allclose(exps, np.exp(x), rtol=2e-12)
    np.testing.assert_allclose(exp2s / np.exp2(x), vector_math._M[-1], rtol=1.2e-10)  # both are within 6e-11
    with mpmath.workdps(40):
        exact = [float(mpmath.log(mpmath.mpf(top) / bottom)) for top, bottom in zip(y, y[WIDTH:], strict=False)]
    np.testing.assert_allclose(logs, exact, rtol=1e-15)


def test_the_coefficients_are_the_scripts():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "fit_exp2.py"))
    assert script["coefficients"]() == (vector_math._C, vector_math._M)


@given(st.lists(st.text(st.characters(exclude_categories=["Cs"], min_codepoint=1), max_size=40), min_size=1))
def test_names_hash_as_in_pandas(names):
    key = Key(held_column("cell", pd.array(names, "string[pyarrow]")), Budget())
    assert np.concatenate(list(key.hashes())).tolist() == pd.util.hash_array(np.array(names, object)).tolist()
