import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

import dimscan
from dimscan import pl
from support import close

NAMES = ["CD4+/CD25 T Reg", "$x^2$", "$\\bad{$", "_hidden"]


@pytest.fixture
def data(latent):
    yield latent[0], latent[1].cat.rename_categories(NAMES)
    pyplot.close("all")


def drawn_text(ax):
    ax.figure.canvas.draw()  # raises if a name is read as mathtext
    return " | ".join(text.get_text() for text in ax.findobj(Text))


def test_heatmap_has_the_matching_on_its_diagonal(data):
    scores, given = dimscan.score(*data), pyplot.subplots()[1]
    assert pl.heatmap(scores, "BMMI", ax=given) is given
    assert all(name in drawn_text(given) for name in NAMES)
    close(
        np.diag(given.images[0].get_array()),
        scores.matches("BMMI", one_to_one=True)["score"].sort_values(ascending=False),
    )


def test_heatmap_of_many_classes_and_dimensions():
    ax = pl.heatmap(dimscan.score(*dimscan.datasets.simulate(20_000, 400, 150)))
    assert ax.images[0].get_array().shape == (150, 150)


@pytest.mark.parametrize("name", NAMES)
def test_dimension_shows_the_threshold(name, data):
    ax = pl.dimension(*data, "dim_1", name)
    assert name in drawn_text(ax)
    assert ax.lines[0].get_xdata()[0] == dimscan.score(*data).thresholds.loc["dim_1", name]


def test_dimension_of_a_split_sign(data):
    expected = dimscan.score(*data, split_signs=True).thresholds.loc["dim_1-", NAMES[1]]
    assert pl.dimension(*data, "dim_1-", NAMES[1]).lines[0].get_xdata()[0] == expected


def test_leaderboard_shows_values_counts_and_marks(data):
    x, labels = data
    comparison = dimscan.compare({NAMES[2]: x[:, :1], "full": x}, labels)
    text = drawn_text(pl.leaderboard(comparison))
    assert text.index("full") < text.index(f"{NAMES[2]} *")
    assert all(word in text for word in (f"{comparison.table['LMS-SPN'].iloc[1]:.3f}", "300", "n/a", "cannot exceed"))


def test_leaderboard_sets_in_bold_what_cannot_be_told_from_the_best(data):
    x, labels = data
    noise = np.random.default_rng(0).normal(size=x.shape)
    comparison = dimscan.compare({"noise": noise, "near": x + noise / 100, "full": x}, labels, n_splits=20)
    ax = pl.leaderboard(comparison)
    weights = {text.get_text(): text.get_weight() for text in ax.texts}
    assert [weights[name] for name in ("full", "near", "noise")] == ["bold", "bold", "normal"]
    assert f"{comparison.table['overall'].max():.3f}" in weights
    assert sum(line.get_marker() == "|" for line in ax.lines) == 3


def test_leaderboard_without_columns(data):
    assert "SMI |" not in drawn_text(pl.leaderboard(dimscan.compare(*data), []))


def test_evidence(data):
    explanation = dimscan.explain(*data)
    assert all(name in drawn_text(pl.evidence_by_class(explanation)) for name in NAMES)
    cell = int(np.flatnonzero(data[1] == NAMES[2])[0])
    ax = pl.evidence_for_cell(explanation, cell)
    assert NAMES[2] in drawn_text(ax)
    assert f"rival: {explanation.rivals[cell]}" in drawn_text(ax)
    close([bar.get_width() for bar in ax.patches], np.sort(explanation.values[cell]))


def test_leaderboard_heads_each_column_with_its_metric(data):
    columns = ["LMS-SMI", "LMS-SPN", "MSGS-SMI"]
    texts = pl.leaderboard(dimscan.compare({"full": data[0]}, data[1]), columns).texts
    lines = (
        {text.get_position()[0]: text.get_text() for text in texts if int(text.get_position()[1]) == i} for i in (0, 1)
    )
    metrics, methods = lines
    metrics = {x: metric for x, metric in metrics.items() if metric not in ("", "EMS")}
    assert [f"{methods[x]}-{metric}" for x, metric in metrics.items()] == columns


@pytest.fixture
def benchmark(data):
    (x, labels), results, about = data, {}, {}
    for dataset, cells in ((NAMES[3], 300), (NAMES[2], 200)):
        for method, noise, seed in ((NAMES[1], 0, 0), (NAMES[1], 0.2, 1), ("PCA", 1, 0)):
            key = f"{dataset}/{method}/{seed}", "type"
            results[key] = dimscan.score((x + noise * x[::-1])[:cells], labels[:cells], chance=True)
            about[key] = {"dataset": dataset, "method": method, "seed": seed}
    return dimscan.Comparison(results, descriptions=about)


def test_methods_has_a_bar_per_method_and_a_point_per_run(benchmark):
    first, _ = pl.methods(benchmark, "LMS-SPN")
    values, chance = benchmark.estimates().xs("LMS-SPN", level="summary")[["value", "chance"]][:3].to_numpy().T
    close([bar.get_width() for bar in first.patches], [values[:2].mean(), chance[:2].mean(), values[2], chance[2]])
    close(np.concatenate([own.get_offsets()[:, 0] for own in first.collections if hasattr(own, "get_sizes")]), values)
    assert all(name in drawn_text(first) for name in (NAMES[1], NAMES[3]))


def test_gain_draws_the_aggregate(benchmark):
    ax, expected = pl.gain(benchmark, "PCA"), benchmark.aggregate(relative_to="PCA", summaries="overall")
    close([bar.get_width() for bar in ax.patches], expected["mean"][:1])
    close(ax.collections[0].get_segments()[0][:, 0], expected[["low", "high"]].iloc[0])
    assert all(name in drawn_text(ax.figure.axes[0]) + drawn_text(ax.figure.legends[0]) for name in NAMES[1:])


def test_classes_shows_each_best_score(benchmark):
    ax = pl.classes(benchmark, "BMMI")[0]
    best, rows = [own["BMMI"].max() for own in benchmark.values()], [own.get_text() for own in ax.get_yticklabels()]
    close(ax.collections[0].get_array(), np.column_stack([((best[0] + best[1]) / 2)[rows], best[2][rows]]))
    assert NAMES[2] in drawn_text(ax)


def test_heatmaps_mark_the_matching_and_share_a_scale(benchmark):
    axes = pl.heatmaps(benchmark, "SPN")
    assert {ax.images[0].get_clim() for ax in axes} == {
        (0, max(own["SPN"].max(axis=None) for own in benchmark.values()))
    }
    close(np.nanmax(axes[0].lines[0].get_xydata().reshape(4, -1), axis=1), np.arange(4) + 0.5)


def test_a_long_leaderboard_keeps_the_best_of_each_ranking(benchmark):
    assert "the best 4 of 6" in drawn_text(pl.leaderboard(benchmark, max_rows=4))


def test_heatmaps_share_one_order_of_classes(latent):
    x, labels = latent
    comparison = dimscan.compare({"all": x, "last two": x[:, 3:], "scaled": x[:, ::-1] ** 2}, labels)
    axes = dimscan.pl.heatmaps(comparison)
    assert len({tuple(text.get_text() for text in ax.get_yticklabels()) for ax in axes}) == 1
    for ax, scores in zip(axes, comparison.values(), strict=True):
        dims, classes = ([text.get_text() for text in texts] for texts in (ax.get_xticklabels(), ax.get_yticklabels()))
        centres = ax.lines[0].get_xydata().reshape(-1, 6, 2)[:, :4].mean(axis=1).round().astype(int)
        outlined = {classes[row]: dims[column] for column, row in centres}
        assert outlined == scores.matches(one_to_one=True)["dim"].dropna().to_dict()


def test_the_strongest_evidence_has_a_colour_of_its_own(latent):
    x, labels = latent
    x[:, 0] += 20 * (labels == "type_0")
    explanation = dimscan.explain(x, labels)
    (image,) = dimscan.pl.evidence_by_class(explanation).images
    strongest = np.sort(explanation.by_class().max().to_numpy())
    assert (np.diff(image.norm(strongest)) > 0).all()
    assert image.norm(strongest[-1]) == pytest.approx(1)
