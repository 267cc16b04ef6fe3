"""The runtime, the sort and the vector maths, each called directly."""

import runpy
from pathlib import Path
from typing import NamedTuple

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
from dimscan_kernels import transpose, vector_math
from dimscan_kernels.order.keys import SIGNED
from dimscan_kernels.order.ranking import Ranker, SortedKeys
from dimscan_kernels.order.sort import sort_bucket
from dimscan_kernels.order.sorting import Cargo, Sorting, Values
from dimscan_kernels.runtime.lanes import WIDTH, load, store
from dimscan_kernels.runtime.stages import Schedule, stage
from dimscan_kernels.scratch import Scratch
from dimscan_kernels.vector_math import exp, log_ratio, scaled_exp2


class Scaling(NamedTuple):
    factors: np.ndarray
    shift: float


@stage
def scale(task, scaling, out):
    out[task.column] = scaling.factors[task.column] * 2 + scaling.shift


@stage
def sort_one_bucket(task, keys, items, spare_keys, spare_items, item_bits):
    sort_bucket(keys, items, spare_keys, spare_items, item_bits)


@stage
def maths(task, x, y, exps, exp2s, logs):
    store(exps, task.column, exp(load(x, task.column)))
    store(exp2s, task.column, scaled_exp2(load(x, task.column)))
    store(logs, task.column, log_ratio(load(y, task.column), load(y, task.column + 1)))


def test_a_stage_is_compiled_for_the_types_that_it_is_given():
    for dtype, shift in [("int8", 1), ("float32", 1), ("int64", 0.5), ("float64", True), ("int8", 0.25)]:
        out = np.zeros(3)
        Schedule([scale(Scaling(np.arange(3, dtype=dtype), shift), out)]).run(2, range(3))
        assert out.tolist() == [shift, 2 + shift, 4 + shift]


@pytest.mark.parametrize("factors", [np.arange(6)[::2], np.ma.arange(3), [1, 2, 3], np.zeros(25, "u1")[1:].view(float)])
def test_what_a_frame_cannot_describe_is_refused(factors):
    with pytest.raises(TypeError, match="a stage"):
        Schedule([scale(Scaling(factors, 1), np.zeros(3))])


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="is run by test_with_bounds_checks")
@pytest.mark.parametrize("workers", [1, 2])
def test_a_failed_bounds_check_is_raised(workers):
    with pytest.raises(IndexError):
        Schedule([scale(Scaling(np.arange(3), 1), np.zeros(3))]).run(workers, range(4))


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
    own, items = values.copy(), np.arange(len(values), dtype=np.uint32)
    Schedule([sort_one_bucket(own, items, own.copy(), items.copy(), item_bits)]).run(1, range(1))
    assert np.array_equal(own >> item_bits, np.sort(values) >> item_bits)
    assert np.array_equal(np.sort(own), np.sort(values)) if item_bits else np.array_equal(values[items], own)


@settings(max_examples=100)
@given(keys(), st.sampled_from([1, 3]))
def test_the_ranking_can_carry_each_cells_row(values, parts):
    n, scratch = len(values), Scratch(1, parts)
    sorting, ranker = Sorting(scratch, n, values.dtype, np.dtype(np.uint32)), Ranker(scratch, 2)
    block, ordered = Values(values.copy(), np.array([0, n]), SIGNED), sorting.sorted
    rankings = ranker.rankings(block)
    calls = sorting.calls(block, None, Cargo(np.arange(n, dtype=np.uint32), n.bit_length(), n), False)
    calls += ranker.calls(SortedKeys(ordered.keys, ordered.notes, SIGNED), n, rankings, np.zeros(1, bool))
    Schedule(calls).run_shared(2, 0, parts)
    (ranked,), expected = rankings.notes[:1], np.sort(values)
    zeros = range(ranked["zero_start"], ranked["zero_end"])
    rows = ordered.items[0, : n - len(zeros)]
    assert len(set(rows)) == len(rows)
    assert np.array_equal(values[rows], np.delete(expected, zeros))
    _, starts, sizes = np.unique(expected, return_index=True, return_counts=True)
    listed = (sizes > 1) & ((starts != zeros.start) | (not zeros))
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
    Schedule([maths(x, y, exps, exp2s, logs)]).run(1, range(n // WIDTH))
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
