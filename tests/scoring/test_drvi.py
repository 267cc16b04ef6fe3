"""drvi-py as a black box, on input without ties."""

import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

from dimscan import metrics
from dimscan.metrics import DiscreteDisentanglementBenchmark as Benchmark
from support import FIXTURES, FUNCTIONS, close

ALL = {"metrics": ("ASC", "SPN", "SMI", "BMMI"), "additional_metric_params": {"SMI": {"n_bins": 7}}}


def test_signatures(drvi):
    def parameters(function):
        return [(p.name, p.default, p.kind) for p in inspect.signature(function).parameters.values()]

    assert set(metrics.__all__) == set(drvi.__all__)
    for name in drvi.__all__:
        assert parameters(getattr(metrics, name)) == parameters(getattr(drvi, name))
    for name in ("save", "load", "load_results", "load_results_details"):
        assert parameters(getattr(Benchmark, name)) == parameters(getattr(drvi.DiscreteDisentanglementBenchmark, name))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FUNCTIONS.values())
def test_functions(drvi, name, dtype, latent):
    x, overlapping = latent[0].astype(dtype), (np.random.default_rng(0).random((300, 3)) < 0.3).astype(float)
    for target in ({"gt_cat_series": latent[1]}, {"gt_one_hot": overlapping}):
        close(getattr(metrics, name)(x, **target), getattr(drvi, name)(x, **target), 1e-9)


@pytest.mark.parametrize("one_hot", [False, True])
def test_benchmark(drvi, latent, one_hot, tmp_path):
    x, labels = latent
    target = {"one_hot_target": pd.get_dummies(labels).to_numpy(float)} if one_hot else {"discrete_target": labels}
    Theirs = drvi.DiscreteDisentanglementBenchmark
    ours, theirs = Benchmark(x, **target, **ALL), Theirs(x, **target, **ALL)
    assert not ours.is_complete()
    ours.evaluate()
    theirs.evaluate()
    assert (ours.version, ours.dim_titles, list(ours.get_results())) == (
        theirs.version,
        theirs.dim_titles,
        list(theirs.get_results()),
    )
    assert ours.get_results() == pytest.approx(theirs.get_results(), abs=1e-9)
    for metric, frame in theirs.get_results_details().items():
        pd.testing.assert_frame_equal(ours.get_results_details()[metric], frame, rtol=0, atol=1e-9)
    pd.testing.assert_series_equal(ours.one_hot_target.sum(), theirs.one_hot_target.sum())

    ours.save(tmp_path / "ours.pkl")
    assert (
        Theirs.load(tmp_path / "ours.pkl", x, **target).get_results()
        == Theirs.load_results(tmp_path / "ours.pkl")
        == ours.get_results()
    )
    assert Theirs.load_results_details(tmp_path / "ours.pkl")["SMI"].equals(ours.results["SMI"])

    theirs.save(tmp_path / "theirs.pkl")
    assert Benchmark.load_results(tmp_path / "theirs.pkl") == theirs.aggregated_results
    assert Benchmark.load_results_details(tmp_path / "theirs.pkl")["SPN"].equals(theirs.results["SPN"])
    resumed = Benchmark.load(tmp_path / "theirs.pkl", x, **target)
    assert not resumed.is_complete()
    with pytest.warns(UserWarning, match="recomputed") as caught:
        assert resumed.get_results() == resumed.get_results() == ours.get_results()
    assert len(caught) == 1


def test_resuming_reuses_values_only_for_the_same_data(latent, tmp_path):
    (x, labels), path = latent, tmp_path / "result.pkl"
    first = Benchmark(x, labels)
    first.get_results()
    first.save(path)
    assert Benchmark.load(path, np.asfortranarray(x), labels).is_complete()
    more = Benchmark.load(path, x, labels, metrics=("SMI", "ASC"))
    stored = more.results["SMI"]
    assert more.get_results_details()["SMI"] is stored
    nudged, relabelled = x.copy(), labels.copy()
    nudged[151, 3], relabelled[0] = 0, None
    assert not Benchmark.load(path, nudged, labels).is_complete()
    assert not Benchmark.load(path, x, relabelled).is_complete()
    assert not Benchmark.load(path, x[:, :3], labels).is_complete()


def test_recomputed_values_carry_their_own_columns_names(latent, tmp_path):
    frame, labels = pd.DataFrame(latent[0], columns=list("abcde")), latent[1]
    Benchmark(frame, labels).save(tmp_path / "result.pkl")
    assert Benchmark.load(tmp_path / "result.pkl", frame.iloc[:, ::-1], labels).dim_titles == list("edcba")


def test_a_reused_buffer_does_not_change_the_result(latent):
    x, labels = latent
    expected, later = Benchmark(x, labels).get_results(), Benchmark(x, labels)
    x[:] = 0
    assert later.get_results() == expected


@pytest.mark.parametrize("kind", ["category", "string", "string[pyarrow]", "Int64", "bool", "intervals", "dates"])
def test_files_keep_any_class_names(kind, latent, tmp_path):
    codes = latent[1].cat.codes
    special = {"intervals": pd.cut(codes, 2), "dates": pd.to_datetime(codes, unit="D")}
    labels = special[kind] if kind in special else codes.astype(kind)
    benchmark = Benchmark(
        latent[0], one_hot_target=pd.get_dummies(labels), dim_titles=pd.Index(list("abcde"), dtype="string[pyarrow]")
    )
    expected = benchmark.get_results_details()["SMI"]
    benchmark.save(tmp_path / "result.pkl")
    pd.testing.assert_frame_equal(Benchmark.load_results_details(tmp_path / "result.pkl")["SMI"], expected)


def test_a_file_from_the_first_release_resumes():
    resumed = Benchmark.load(FIXTURES / "benchmark_v3_1.pkl", np.arange(12.0).reshape(6, 2), list("AAABBB"))
    assert resumed.is_complete()
    assert resumed.get_results()["MSAS-SPN"] == 1


def test_a_file_never_runs_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "result.pkl").write_bytes(pickle.dumps({"results": Touch()}))
    with pytest.raises(ValueError, match="could run code"):
        Benchmark.load_results(tmp_path / "result.pkl")
    assert not (tmp_path / "ran").exists()


def test_a_truncated_file(tmp_path):
    (tmp_path / "result.pkl").write_bytes((FIXTURES / "benchmark_v3_1.pkl").read_bytes()[:200])
    with pytest.raises(ValueError, match="truncated"):
        Benchmark.load_results(tmp_path / "result.pkl")


@pytest.mark.parametrize(
    "options",
    [{"metrics": ["MIG"]}, {"aggregation_methods": ["mean"]}, {"additional_metric_params": {"SMI": {"bins": 3}}}],
)
def test_unknown_names_list_the_valid_ones(options, latent):
    with pytest.raises(ValueError, match="available: '"):
        Benchmark(*latent, **options)


def codes(labels):
    return labels.cat.codes.to_numpy(int)


ACCEPTED = {
    "parameters of other metrics": lambda _: {"additional_metric_params": {"SMI-disc": {"n": 1}, "ASC": {"n": 1}}},
    "bins per dimension": lambda _: {"additional_metric_params": {"SMI": {"n_bins": np.arange(3, 8)}}},
    "no metrics": lambda _: {"metrics": []},
    "no aggregation": lambda _: {"aggregation_methods": ()},
    "names in an array": lambda _: {"metrics": np.array(["BMMI"]), "aggregation_methods": {"LMS"}},
    "repeated metrics": lambda _: {"metrics": ["SMI", "SMI"]},
    "repeated titles": lambda _: {"dim_titles": np.array(list("aabbc"))},
    "titles in a series": lambda _: {"dim_titles": pd.Series(range(5, 10))},
    "titles of two levels": lambda _: {"dim_titles": pd.MultiIndex.from_product([["z"], range(5)])},
    "many numbered classes": lambda _: {"discrete_target": np.arange(300) // 2 + 1000},
    "a class for each cell": lambda _: {"discrete_target": np.arange(300), "metrics": ["SMI"]},
    "minus one": lambda labels: {"discrete_target": codes(labels) - 1},
    "fractions": lambda labels: {"discrete_target": codes(labels) / 4},
    "booleans": lambda labels: {"discrete_target": codes(labels) > 0},
    "dates": lambda labels: {"discrete_target": pd.Series(pd.to_datetime(codes(labels), unit="D"))},
    "tuples": lambda labels: {"discrete_target": pd.Series([(code, "a") for code in codes(labels)])},
    "a shuffled index": lambda labels: {"discrete_target": labels.set_axis(labels.index[::-1])},
    "one column": lambda labels: {"discrete_target": None, "one_hot_target": np.eye(4)[codes(labels), :1]},
    "repeated columns": lambda labels: {
        "discrete_target": None,
        "one_hot_target": pd.get_dummies(labels, dtype=int).set_axis(["p1", "p2", "x", "x"], axis=1),
    },
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("case", ACCEPTED)
def test_the_class_accepts_what_drvis_does(case, drvi, latent, tmp_path):
    arguments = {"embed": latent[0], "discrete_target": latent[1]} | ACCEPTED[case](latent[1])
    ours, theirs = Benchmark(**arguments), drvi.DiscreteDisentanglementBenchmark(**arguments)
    with warnings.catch_warnings(action="ignore"):
        theirs.evaluate()
    assert ours.get_results() == pytest.approx(theirs.get_results(), abs=1e-9)
    for metric, frame in theirs.get_results_details().items():
        pd.testing.assert_frame_equal(ours.get_results_details()[metric], frame, rtol=0, atol=1e-9)
    ours.save(tmp_path / "result.pkl")
    assert Benchmark.load_results(tmp_path / "result.pkl") == ours.aggregated_results
