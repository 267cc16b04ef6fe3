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
    assert f"{comparison.table['above_chance'].max():.3f}" in weights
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
    metrics = {x: metric for x, metric in metrics.items() if metric not in ("above", "mean LMS")}
    assert [f"{methods[x]}-{metric}" for x, metric in metrics.items()] == columns
