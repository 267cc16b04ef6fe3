"""Results that were scored apart, and means over them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import dimscan
from support import FIXTURES, close, same_scores


@pytest.fixture
def scored(latent):
    x, labels = latent
    return lambda noise, **keywords: dimscan.score(x + noise * x[::-1], labels, **keywords)


def with_values(scored, rows):
    """Runs of (dataset, labels, method, value), each of whose LMS-SMI is that value."""
    template, results, about = scored(0, metrics="SMI"), {}, {}
    for seed, (dataset, labels, method, value) in enumerate(rows):
        results[seed, labels] = type(template)(**vars(template) | {"matrices": {"SMI": value * np.eye(5, 4)}})
        about[seed, labels] = {"dataset": dataset, "method": method}
    return dimscan.Comparison(results, descriptions=about)


ROWS = [("a", "k", "PCA", 0.2), *(("a", "k", "VAE", v) for v in (0.3, 0.4, 0.8)), ("b", "k", "PCA", 0.6)]


def test_each_data_set_counts_once(scored):
    comparison = with_values(scored, [*ROWS, ("b", "j", "PCA", 0.4), ("b", "j", "VAE", 0.1), ("b", "k", "VAE", 0.5)])
    table = comparison.aggregate().xs("LMS-SMI", level="summary")
    assert list(table) == ["mean", "sd", "n_runs", "n_datasets", "mean_rank", "low", "high"]
    close(
        table.iloc[:, :5], [[0.35, np.std([0.2, 0.5], ddof=1), 3, 2, 1.5], [0.4, np.std([0.5, 0.3], ddof=1), 5, 2, 1.5]]
    )
    gains = comparison.aggregate("method", "pca", summaries="LMS-SMI")
    close(gains[["mean", "sd"]], [[0, 0], [0.05, np.std([0.3, -0.2], ddof=1)]])


def test_each_label_column_counts_once_however_many_runs_it_has(scored):
    rows = [*(("a", "k", "VAE", value) for value in (0.1, 0.2, 0.3)), ("a", "j", "VAE", 0.8)]
    close(with_values(scored, rows).aggregate(summaries="LMS-SMI")["mean"], [0.5])


def test_with_one_data_set_the_spread_is_over_runs(scored):
    table = with_values(scored, ROWS).select(dataset="a").aggregate(summaries="mean_lms")
    close(table[["mean", "sd", "mean_rank"]], [[0.2, np.nan, 2], [0.5, np.std([0.3, 0.4, 0.8], ddof=1), 1]])


def test_a_missing_data_set_is_named(scored):
    with pytest.warns(match="'VAE' lacks 'b'"):
        assert with_values(scored, ROWS).aggregate()["n_datasets"].tolist() == [2] * 4 + [1] * 4
    with pytest.warns(match="'VAE' lacks 'b', so no gain there"):
        close(with_values(scored, ROWS).aggregate(relative_to="VAE").loc[("PCA", "LMS-SMI"), "mean"], -0.3)


def test_other_cells_are_another_data_set_even_without_a_name(latent):
    x, labels = latent
    comparison = dimscan.concat({"all": dimscan.score(x, labels), "few": dimscan.score(x[:99], labels[:99])})
    with pytest.warns(match=r"'all' lacks 'set 2 \(99 cells\)'"):
        comparison.aggregate()


def test_differences_are_paired_after_joining(latent, scored, tmp_path):
    x, labels = latent
    dimscan.score(x + x[::-1], labels.to_numpy(), n_splits=5).save(tmp_path / "blurred.npz")
    joined = dimscan.concat({"sharp": scored(0, n_splits=5), "blurred": tmp_path / "blurred.npz"})
    whole = dimscan.compare({"sharp": x, "blurred": x + x[::-1]}, labels, n_splits=5, chance=False)
    assert list(joined) == list(whole)
    pd.testing.assert_frame_equal(*(one.difference("sharp", "blurred") for one in (joined, whole)))
    assert not dimscan.concat([whole, scored(2)]).table["different_cells"].any()


def test_runs_of_one_name_are_told_apart_and_repeats_dropped(adata, h5ad, tmp_path):
    adata.obsm["X_pca"] = adata.obsm["X_pca"][::-1]
    adata.write_h5ad(other := tmp_path / "other.h5ad")
    first, second = (dimscan.compare(path, "cell_type", embedding="X_pca") for path in (h5ad, other))
    joined = dimscan.concat([first, second, first])
    assert [name for name, _ in joined] == [f"{h5ad}:X_pca", f"{other}:X_pca"]
    same_scores(joined[f"{other}:X_pca", "cell_type"], second["X_pca", "cell_type"])


def test_a_run_that_was_scored_again_counts_once(h5ad, scored, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain, fuller = (
        dimscan.compare(own, "cell_type", n_splits=n) for own, n in ((h5ad.name, 0), (f"./{h5ad.name}", 2))
    )
    for joined in (dimscan.concat([plain, fuller]), dimscan.concat({"a": plain, "b": fuller})):
        assert [own.splits is not None for own in joined.values()] == [True, True]
    scored(0).save("s.npz")
    assert len(dimscan.concat(["s.npz", tmp_path / "s.npz"])) == 1
    with pytest.warns(match="different scores for one file"):
        dimscan.concat([plain, dimscan.compare(h5ad.name, "cell_type", cells=np.arange(300) < 200)])


def test_a_baseline_does_not_change_the_ranks(scored):
    comparison = with_values(
        scored, [*ROWS[:2], ("a", "j", "PCA", 0.9), ("a", "j", "ICA", 0.8), ("a", "k", "ICA", 0.35)]
    )
    with pytest.warns(match="'VAE' lacks 'a: j'"):
        close(*(comparison.aggregate(relative_to=own)["mean_rank"] for own in (None, "PCA")))


def test_unlike_options_are_named(scored):
    with pytest.warns(match="different n_bins: 10, 4"):
        dimscan.concat([scored(0), scored(1, n_bins=4)])


def test_what_cannot_be_joined(latent, tmp_path):
    for results, cause in (([], "no results"), (tmp_path, "no finished"), ([dimscan.explain(*latent)], "only scores")):
        with pytest.raises(ValueError, match=cause):
            dimscan.concat(results)


def test_a_folder_of_release_0_1_0_is_read(tmp_path):
    (folder := tmp_path / "cells-X_pca-k-0123abcd").mkdir()
    shutil.copy(FIXTURES / "scores_v1.npz", folder / "scores.npz")
    done = {"file": "cells.h5ad", "embedding": "X_pca", "labels": "k", "key": "", "cell_set": "", "files": ["SMI.csv"]}
    (folder / "done.json").write_text(json.dumps(done))
    same_scores(dimscan.concat(tmp_path)["X_pca", "k"], dimscan.load(FIXTURES / "scores_v1.npz"))


def test_compare_can_skip_what_fails(latent, tmp_path):
    x, labels = latent
    runs, columns = {"good": x, "nan": x * np.nan, "gone": tmp_path / "gone.npy"}, {"k": labels, "short": labels[:9]}
    with pytest.warns(match="'good', 'nan', 'gone'"):
        comparison = dimscan.compare(runs, columns, errors="skip")
    assert (list(comparison), len(comparison.failures)) == ([("good", "k")], 5)
    assert ["NaN" in comparison.failures["nan", "k"], "lengths" in comparison.failures["nan", "short"]] == [True] * 2
    comparison.save(tmp_path / "saved.npz")
    assert dimscan.concat(tmp_path / "saved.npz").failures == comparison.failures
    with pytest.raises(KeyError, match="it failed: no such file"):
        comparison["gone", "k"]


def test_long_form_joins_to_a_table_by_embedding(adata):
    comparison, theirs = dimscan.compare(adata, "cell_type"), pd.DataFrame({"Total": [1, 2]}, ["X_umap", "X_pca"])
    joined = theirs.join(comparison.to_frame().pivot(index="embedding", columns="summary", values="value"))
    assert joined.loc["X_pca", "MSGS-SPN"] == comparison.table.loc[("X_pca", "cell_type"), "MSGS-SPN"]
