"""The public signatures and the command line are held to the one definition of each option."""

import inspect
import re
from importlib import import_module

import pytest

import dimscan
from dimscan import metrics, reference
from dimscan._cli.arguments import build_parser, keywords
from dimscan._core.metrics import METRICS
from dimscan._core.options import (
    Dimensions,
    FactorMethod,
    Factors,
    Grouping,
    Method,
    Model,
    Resampling,
    Resources,
    Selection,
)

SHARED = (Dimensions, Selection, Resources)


def defaults(*groups):
    return {option.name: option.default for group in groups for option in group.options()}


@pytest.mark.parametrize(
    ("function", "groups", "own"),
    [
        (dimscan.score, (Method, Resampling, *SHARED), {"embedding", "client"}),
        (dimscan.compare, (Method, Resampling, Factors, *SHARED), {"embedding", "embeddings", "errors", "client"}),
        (dimscan.score_factors, (FactorMethod, Grouping, *SHARED), {"embedding", "client"}),
        (dimscan.explain, (Model, *SHARED), {"embedding", "out", "model"}),
    ],
)
def test_signatures(function, groups, own):
    parameters = inspect.signature(function).parameters.values()
    found = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY and p.name not in own}
    assert found == defaults(*groups) | ({"chance": None} if function is dimscan.score else {})
    described = dimscan.score.__doc__ + function.__doc__
    assert all(re.search(rf"^ *(\w+, )?{name}(, \w+)?$", described, re.MULTILINE) for name in found)


def test_the_default_bins_of_the_array_functions():
    for module in (metrics, reference):
        assert inspect.signature(module.discrete_scaled_mutual_info_score).parameters["n_bins"].default == Method.n_bins


@pytest.mark.parametrize(
    ("command", "groups"),
    [
        ("score", (Method, Resampling, *SHARED)),
        ("explain", (Model, *SHARED)),
        ("factors", (FactorMethod, Grouping, *SHARED)),
    ],
)
def test_each_option_has_its_flag(command, groups, capsys):
    assert (
        keywords(build_parser().parse_args([command, "x", "--factor" if command == "factors" else "--labels", "k"]))
        == {}
    )
    with pytest.raises(SystemExit):
        build_parser().parse_args([command, "--help"])
    flags = re.findall(r"--([\w-]+)", capsys.readouterr().out)
    assert {flag.replace("-", "_") for flag in flags} >= set(defaults(*groups))


@pytest.mark.parametrize("name", METRICS)
def test_each_metric_has_its_kernel_and_reference(name):
    metric = METRICS[name]
    assert getattr(import_module(f"dimscan_kernels.measures.{metric.kernel}"), metric.kernel).__name__ == metric.kernel
    assert metric.reference in reference.__all__
