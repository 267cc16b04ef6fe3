import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from scipy import sparse, stats
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import KBinsDiscretizer

import dimscan
from dimscan import metrics, reference
from dimscan._core.metrics import METRICS
from dimscan._engine import cpu, plan
from dimscan._engine import factors as factor_engine
from dimscan._inputs import target as targets
from dimscan._matrices import sparse as sparse_matrices
from dimscan_kernels import scanner, workload
from support import close, matches_reference, same_scores

DTYPES = [
    "bool",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
]
UNSPLIT = dict.fromkeys(("se", "low", "high", "held_out"), np.nan)
LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda x: x.repeat(2, axis=1)[:, ::2],
    lambda x: x[::-1].copy()[::-1],
    lambda x: x.astype(x.dtype.newbyteorder()),
]
SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "crowded with outliers": lambda rng, n: np.where(rng.random(n) < 0.02, 1e30, 1000 + rng.normal(size=n) / 100),
    "nested scales": lambda rng, n: 1 + rng.random(n) * 10.0 ** -rng.integers(0, 15, n),
    "rounded": lambda rng, n: rng.normal(size=n).round(1),
    "mostly zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.1),
    "mostly one value": lambda rng, n: np.where(rng.random(n) < 0.9, 3, rng.normal(3, size=n)),
    "sorted": lambda rng, n: np.sort(rng.normal(size=n)),
}


@st.composite
def matrices(draw, dtypes=DTYPES):
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    values = hnp.from_dtype(dtype, allow_nan=False, allow_infinity=False)
    if draw(st.booleans()):
        values = st.sampled_from([*draw(st.lists(values, min_size=1, max_size=4)), dtype.type(-0.0), dtype.type(0)])
    return draw(
        hnp.arrays(dtype, (draw(st.integers(2, 60)), draw(st.integers(1, 3))), elements=values, fill=st.nothing())
    )


def labels_for(data, x, missing=True):
    codes = data.draw(hnp.arrays(int, len(x), elements=st.integers(-missing, 3), fill=st.nothing()))
    codes[:2] = 0, 1
    return pd.Series(pd.Categorical.from_codes(codes, list("abcd"))).cat.remove_unused_categories()


def shaped(name, dtype, n):
    rng = np.random.default_rng(0)
    x = np.column_stack([SHAPES[name](rng, n) for _ in range(3)]).astype(dtype)
    noisy_rank = stats.rankdata(x[:, 0]) / n + rng.normal(0, 0.2, n)
    return x, np.where(rng.random(n) < 0.001, 9, np.digitize(noisy_rank, [0.1, 0.5, 0.55]))


@settings(max_examples=300)
@given(matrices(), st.sampled_from(LAYOUTS), st.integers(2, 12), st.data())
def test_labels(x, layout, n_bins, data):
    labels = labels_for(data, x)
    scores = dimscan.score(layout(x), labels, metrics=METRICS, n_bins=n_bins)
    matches_reference(scores, x, labels)
    matches_reference(dimscan.score(layout(x), labels, n_bins=n_bins, binning="quantile"), x, labels)
    close(metrics.discrete_scaled_mutual_info_score(layout(x), labels, n_bins=n_bins), scores["SMI"])


@given(matrices(), st.data())
def test_overlapping_classes(x, data):
    target = data.draw(hnp.arrays(bool, (len(x), data.draw(st.integers(1, 20))), fill=st.nothing()))
    target[0], target[1, 0] = True, False
    matches_reference(dimscan.score(x, target, metrics=METRICS), x, one_hot=target)


@given(
    matrices([name for name in DTYPES if name != "float16"]),
    st.sampled_from(["csr", "csc", "coo"]),
    st.booleans(),
    st.sampled_from(["uniform", "quantile"]),
    st.data(),
)
def test_sparse_equals_dense(x, layout, split_signs, binning, data):
    labels, keywords = labels_for(data, x), {"split_signs": split_signs, "binning": binning}
    same_scores(
        dimscan.score(sparse.coo_array(x).asformat(layout), labels, **keywords), dimscan.score(x, labels, **keywords)
    )


@given(
    matrices(["int8", "int32", "uint16", "float16", "float32", "float64"]),
    st.sampled_from(["uniform", "quantile"]),
    st.data(),
)
def test_split_signs_equals_splitting_by_hand(x, binning, data):
    labels, wide = labels_for(data, x), x if x.dtype.kind == "f" else x.astype(np.int64)
    by_hand = np.maximum(np.stack([wide, -wide], axis=2), 0).reshape(len(x), -1)
    keywords = {"metrics": ("SMI", "SPN", "BMMI", "ASC", "AUROC"), "binning": binning}
    same_scores(dimscan.score(x, labels, split_signs=True, **keywords), dimscan.score(by_hand, labels, **keywords))


@given(matrices(), st.booleans(), st.sampled_from([2, 8, 17]), st.data())
def test_label_columns_share_a_sort(x, split_signs, count, data):
    # These counts take 16-bit fields, 32-bit fields, and a table by row.
    columns = {name: labels_for(data, x, missing=name > 0) for name in range(count)}
    columns["overlapping"] = np.column_stack([np.arange(len(x)) % 2, np.arange(len(x)) % 3 == 1])
    together = dimscan.compare(x, columns, split_signs=split_signs, chance=False)
    for name, labels in columns.items():
        same_scores(together["X", name], dimscan.score(x, labels, split_signs=split_signs))


@given(matrices(), st.randoms(use_true_random=False), st.data())
def test_row_order_does_not_matter(x, random, data):
    labels, order = labels_for(data, x), random.sample(range(len(x)), len(x))
    same_scores(dimscan.score(x[order], labels.iloc[order]), dimscan.score(x, labels))


@given(matrices(["int8", "float32"]), st.integers(2, 12), st.data())
def test_quantile_bins_hold_each_tie_group_by_its_middle(x, n_bins, data):
    labels = labels_for(data, x, missing=False)
    bins = (2 * stats.rankdata(x, axis=0) - 1) * n_bins // (2 * len(x))
    expected = reference.discrete_scaled_mutual_info_score(bins, labels, n_bins=100)
    close(dimscan.score(x, labels, binning="quantile", n_bins=n_bins)["SMI"], expected)


@settings(max_examples=150)
@given(st.sampled_from([1024, 2048, 4096, 8192, 100_000]), st.integers(-2, 2), st.data())
def test_across_the_block_sizes(size, off, data):
    """Tie groups of every length from 1 to several blocks, which so start and end on both sides of each boundary."""

    def draw(*options):
        return data.draw(st.sampled_from(options))

    rng, n = np.random.default_rng(data.draw(st.integers(0, 99))), size + off
    lengths = rng.choice(draw([1], [1, 1, 1, 2, 3], [1, 7, 8, 9, 33], [1, 2, 1023, 1024, 1025], [1, n // 2]), n)
    ranks = np.arange(len(lengths := lengths[: np.searchsorted(lengths.cumsum(), n) + 1])).repeat(lengths)[:n]
    column = (ranks - draw(0, ranks[n // 3], ranks[-1] + 1)).astype(draw("float32", "float64", "int32"))
    order = rng.permutation(n)
    x, codes = column[order, None], np.digitize(order / n + rng.normal(0, draw(0, 0.1, 9), n), [0.2, 0.21, 0.7])
    labels = pd.Categorical.from_codes(
        np.where(rng.random(n) < draw(0, 0.1), -1, codes), range(4)
    ).remove_unused_categories()
    one_hot = np.column_stack([codes < 2, codes % 2 == 1, rng.random(n) < 0.5])
    keywords = {"metrics": METRICS, "binning": draw("uniform", "quantile"), "n_bins": draw(2, 10, 100)}
    matrix = draw(np.asarray, sparse.csc_array)(x)
    with pytest.MonkeyPatch.context() as patch:
        threads = draw(1, 2, 5)
        patch.setattr(cpu, "thread_count", lambda _: threads)
        both = dimscan.compare(matrix, {"labels": labels, "0/1": one_hot}, **keywords)
        same_scores(dimscan.score(matrix, labels, **keywords), both["X", "labels"])
    matches_reference(both["X", "labels"], x, labels)
    matches_reference(both["X", "0/1"], x, one_hot=one_hot)


@pytest.fixture
def counted(monkeypatch):
    """Every column is tried for few values. Gives the number of blocks that were."""
    tried = []
    monkeypatch.setattr(workload, "_WORTH_TABLES", 0)
    monkeypatch.setattr(scanner, "may_have_few", lambda *_: tried.append(1) or True)
    return tried


@settings(max_examples=200)
@given(matrices(), st.sampled_from(["uniform", "quantile"]), st.booleans(), st.integers(1, 9), st.data())
def test_columns_of_few_values(counted, x, binning, is_sparse, copies, data):
    x = np.vstack([x, *[x[::2]] * copies])
    labels, one_hot = labels_for(data, x), np.column_stack([np.arange(len(x)) % 2, np.arange(len(x)) % 3 == 1])
    matrix = sparse.csr_array(x) if is_sparse and x.dtype != np.float16 else x
    both = dimscan.compare(matrix, {"labels": labels, "0/1": one_hot}, metrics=METRICS, binning=binning, chance=False)
    matches_reference(both["X", "labels"], x, labels)
    matches_reference(both["X", "0/1"], x, one_hot=one_hot)
    assert counted


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8", "u8"])
def test_counts_and_what_nearly_is(dtype, counted):
    """Counts number themselves, until a late cell turns out to hold something else."""
    x, labels = dimscan.datasets.simulate(5_000, 6, 4)
    x = abs(3 * x).round().astype(dtype)
    x[:, 1] = 2 * x[:, 1] + 3  # with gaps, and without zero
    x[-1, 2:] = np.array([-0.0, 1.5, 2**30, -1 if dtype != "u8" else 2**63]).astype(dtype)
    matches_reference(dimscan.score(x, labels, metrics=METRICS, n_threads=1), x, labels)
    assert counted


def test_few_values_beside_many_and_in_unscored_cells(counted):
    (x, labels), keywords = dimscan.datasets.simulate(40_000, 6, 5), {"metrics": METRICS, "chance": True}
    x = np.column_stack([x[:, :2].round(2), x[:, 2], x[:, 3].round(3), x[:, 4:].round()])
    x[0], labels[0] = np.nan, np.nan
    scores = dimscan.score(x, labels, **keywords)
    matches_reference(scores, x, labels)
    close(scores.estimates(), dimscan.score(x, labels, n_splits=1, **keywords).estimates().assign(**UNSPLIT))
    x[1, 5] = np.inf
    with pytest.raises(ValueError, match="holds infinity"):
        dimscan.score(x, labels)


@pytest.mark.parametrize("decimals", [1, 3, 6])
@pytest.mark.parametrize("zeros", [0, 0.7])
def test_long_lists_near_chance(decimals, zeros):
    rng = np.random.default_rng(decimals)
    x = (rng.normal(size=(20_000, 6)) * (rng.random((20_000, 6)) >= zeros)).round(decimals)
    labels = rng.choice(5, 20_000, p=[0.6, 0.25, 0.1, 0.048, 0.002])
    matches_reference(dimscan.score(x, labels), x, labels)


@pytest.mark.parametrize("shuffled", [False, True])
def test_rows_are_turned_a_few_columns_at_a_time(shuffled, monkeypatch):
    monkeypatch.setattr(sparse_matrices, "_CACHED_VALUES", 1)
    monkeypatch.setattr(sparse_matrices, "_LEAST_RUN", 2)
    x, labels = dimscan.datasets.simulate(30_000, 40, 4)
    x, order = np.maximum(x - 1, 0), np.random.default_rng(0).permutation(40) if shuffled else np.arange(40)
    same_scores(dimscan.score(sparse.csr_array(x)[:, order], labels), dimscan.score(x[:, order], labels))


@pytest.mark.parametrize("columns_each", [1, 3, 512])
@pytest.mark.parametrize("keywords", [{}, {"split_signs": True}])
def test_batches_of_unlike_columns(columns_each, keywords, counted, monkeypatch):
    """Empty, short and full sparse columns, of few values and of many, lie side by side in scratch memory."""
    monkeypatch.setattr(plan, "_BATCH_COLUMNS", columns_each)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3_000, 40)) * (rng.random((3_000, 40)) < rng.choice([0, 0.001, 0.05, 0.6, 1], 40))
    x[:, ::2] = x[:, ::2].round()
    labels = rng.integers(5, size=len(x))
    one_hot = rng.random((len(x), 4)) < 0.6
    both = dimscan.compare(sparse.csc_array(x), {"labels": labels, "0/1": one_hot}, metrics=METRICS, **keywords)
    dimensions = np.maximum(np.stack([x, -x], axis=2), 0).reshape(len(x), -1) if keywords else x
    matches_reference(both["X", "labels"], dimensions, labels)
    matches_reference(both["X", "0/1"], dimensions, one_hot=one_hot)


def factors_match_reference(found, x, factors, **keywords):
    tables = [reference.factor_tables(x, own, own.dtype == float, **keywords) for own in factors.values()]
    for name in ("MI", "R2", "Spearman", "explained"):
        close(found[name], np.column_stack([own[name] for own in tables]), 1e-11)
    if x.shape[1] > 1:
        close(found.summary(), list(reference.factor_summaries(tables).values()), 1e-9)


@settings(max_examples=200)
@given(matrices(), st.sampled_from(["uniform", "quantile"]), st.integers(2, 25), st.booleans(), st.data())
def test_factors(x, binning, n_bins, is_sparse, data):
    values = st.one_of(st.sampled_from([0.0, 1.0]), st.floats())
    depth = data.draw(hnp.arrays(float, len(x), elements=values, fill=st.nothing()))
    depth[:2] = 0, 0.5
    factors, keywords = {"type": labels_for(data, x), "depth": depth}, {"n_bins": n_bins, "binning": binning}
    matrix = sparse.csr_array(x) if is_sparse and x.dtype != np.float16 else x
    factors_match_reference(dimscan.score_factors(matrix, factors, **keywords), x, factors, **keywords)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize(("dtype", "threads"), [("float32", 5), ("float64", 2)])
def test_factors_in_shared_columns(name, dtype, threads, monkeypatch):
    x, codes = shaped(name, dtype, 100_001)
    factors = {"type": codes, "depth": np.where(codes == 9, np.nan, x[:, 0] + x[:, 1].astype(float))}
    monkeypatch.setattr(factor_engine, "thread_count", lambda _: threads)
    found = dimscan.score_factors(x[:, :1], factors, split_signs=threads == 5)
    parts = np.maximum(x[:, :1] * np.array([1, -1], dtype), 0) if threads == 5 else x[:, :1]
    factors_match_reference(found, parts, factors)


def test_the_reference_notices_labels_that_are_a_row_off(latent, monkeypatch):
    renumber = targets.renumber
    monkeypatch.setattr(targets, "renumber", lambda *arguments: np.roll(renumber(*arguments), 1))
    with pytest.raises(AssertionError):
        matches_reference(dimscan.score(*latent), *latent)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", SHAPES)
def test_long_columns(name, dtype):
    x, labels = shaped(name, dtype, 110_000)
    scores = dimscan.score(x, labels)
    matches_reference(scores, x, labels)
    close(metrics.discrete_scaled_mutual_info_score(x, labels), scores["SMI"])


@pytest.mark.parametrize("name", SHAPES)
def test_thread_count_does_not_matter(name, monkeypatch):
    x, labels = shaped(name, "float32", 120_000)
    rng = np.random.default_rng(1)
    columns = {
        "full": labels,
        "some": np.where(rng.random(len(x)) < 0.3, np.nan, labels),
        "overlapping": rng.random((len(x), 3)) < 0.4,
    }
    for split_signs in (False, True):
        expected = dimscan.compare(x, columns, n_threads=1, split_signs=split_signs)
        for threads in (2, 7):
            with monkeypatch.context() as patch:
                patch.setattr(cpu, "thread_count", lambda _, threads=threads: threads)  # more parts than cores
                actual = dimscan.compare(x, columns, split_signs=split_signs, chance=False)
            for key in expected:
                same_scores(actual[key], expected[key])


def test_more_cells_than_an_int64_cube_holds():
    x, labels = dimscan.datasets.simulate(2_200_000, 2, 2)
    x[:, 1] = 1
    x[7, 1] = 2  # all but one cell in one tie group: N^3 - sum(m^3) nearly cancels
    matches_reference(dimscan.score(x, labels), x, labels)


def test_more_classes_than_sixteen_bits_hold():
    codes = np.arange(140_000) // 2
    x = np.random.default_rng(0).normal(codes, 2)
    picked = np.array([0, 65_534, 65_535, 69_999])
    expected = dimscan.score(x, codes[:, None] == picked)
    actual = dimscan.score(x, pd.Categorical(codes))
    for metric in expected.metrics:
        close(actual[metric][picked], expected[metric])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_bins_are_scikit_learns_on_rounded_data(dtype):
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(400, 200)).round(1).astype(dtype), rng.integers(3, size=400)
    bins = KBinsDiscretizer(10, encode="ordinal", strategy="uniform", subsample=None).fit_transform(x)
    close(dimscan.score(x, labels)["SMI"], reference.discrete_scaled_mutual_info_score(bins, labels, n_bins=100))


def test_auroc_is_scikit_learns(latent):
    x, labels = latent[0].round(), latent[1]
    expected = [[roc_auc_score(labels == name, column) for name in labels.cat.categories] for column in x.T]
    close(dimscan.score(x, labels, metrics="AUROC")["AUROC"], expected)


def test_more_overlapping_classes_than_a_word_has_bits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    members = rng.random((200, 70)) < 0.2
    close(dimscan.score(x, members)["SPN"], reference.nn_alignment_score(x, gt_one_hot=members))


def test_masked_labels_are_missing():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    labels = np.ma.masked_array(rng.integers(3, size=200), rng.random(200) < 0.3)
    close(dimscan.score(x, labels)["SPN"], reference.nn_alignment_score(x[~labels.mask], labels.compressed()))
