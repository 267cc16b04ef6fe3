"""Every compiled module against SPFlow, which evaluates the circuit anew for each feature."""

import copy

import numpy as np
import pytest
import torch
from spflow import dsl, measures
from spflow.learn import learn_spn
from spflow.meta import Scope
from spflow.modules import leaves
from spflow.modules.einsum import EinsumLayer, LinsumLayer
from spflow.modules.ops import Cat, SplitByIndex, SplitConsecutive, SplitInterleaved
from spflow.modules.products import ElementwiseProduct, OuterProduct, Product
from spflow.modules.sums import ElementwiseSum, Sum
from spflow.modules.sums.repetition_mixing_layer import RepetitionMixingLayer
from spflow.zoo.einet import Einet
from spflow.zoo.hclt import learn_hclt_categorical
from spflow.zoo.pic.weighted_sum import WeightedSum
from spflow.zoo.rat import RatSPN

from circuits import label, mixture, normal, rows_for, spflow_leave_one_out
from dimscan import evidence
from support import close


def both(channels=3, repetitions=1):
    return [normal(range(3), channels, repetitions), label(3, channels, repetitions)]


def joint(channels=3, repetitions=1):
    return Cat(both(channels, repetitions), dim=1)


def shared_child():
    shared = normal(range(2))
    return Sum([Product([shared, normal([2]), label(3)]) for _ in range(2)])


def from_dsl():
    with dsl.dsl():
        first, second = (normal([0], 1) * normal([1], 1) * normal([2], 1) * label(3, 1) for _ in range(2))
        return (0.3 * first + 0.7 * second).build()


MODELS = {
    "Sum": lambda: mixture(*both()),
    "Sum over leaves": lambda: mixture(Sum(joint(), out_channels=2)),
    "independent target": lambda: Product([mixture(normal(range(3))), label(3, 1)]),
    "shared child": shared_child,
    "WeightedSum": lambda: WeightedSum(Product(both()), torch.tensor([3.0, 0.0, 0.4]).reshape(1, 3, 1, 1)),
    "ElementwiseSum": lambda: mixture(ElementwiseSum([joint(), joint(), joint(1)], out_channels=2)),
    "RepetitionMixingLayer": lambda: RepetitionMixingLayer(Product(both(2, 3)), out_channels=2, num_repetitions=3),
    "ElementwiseProduct": lambda: mixture(ElementwiseProduct([normal([0, 1], 1), Cat([normal([2]), label(3)], dim=1)])),
    "OuterProduct under a Sum": lambda: Sum(OuterProduct([Product(normal(range(3), 2)), label(3)])),
    "OuterProduct of four": lambda: Sum(OuterProduct([normal([0], 2), normal([1]), normal([2], 2), label(3)])),
    "SplitConsecutive": lambda: mixture(OuterProduct(SplitConsecutive(joint(), dim=1))),
    "SplitInterleaved": lambda: mixture(Sum(ElementwiseProduct(SplitInterleaved(joint(2), dim=1)), out_channels=2)),
    "SplitByIndex": lambda: mixture(Sum(ElementwiseProduct(SplitByIndex(joint(2), [[3, 0], [1, 2]])), out_channels=2)),
    "LinsumLayer": lambda: LinsumLayer([Product(normal(range(3))), label(3)], out_channels=2),
    "EinsumLayer": lambda: EinsumLayer([Product(normal(range(3), 2)), label(3)], out_channels=2),
    "root of many features": lambda: joint(2, 3),
    "RatSPN": lambda: RatSPN(both(3, 2), 1, 2, 2, 2, outer_product=True),
    "RatSPN without outer products": lambda: RatSPN(both(3, 2), 2, 3, 2, 1),
    "Einet": lambda: Einet(both(3, 2), 1, 2, 3, 2, 2, "linsum"),
    "Einet of einsums": lambda: Einet(both(3, 2), 2, 2, 3, 2, 2, "einsum"),
    "Einet bottom-up": lambda: Einet(both(3, 2), 1, 2, 3, 1, 2, "einsum", structure="bottom-up"),
    "DSL": from_dsl,
}


def agrees(model, rows, **keywords):
    keywords = {"y_index": 3, "y_value": 1, "n": 500, "k": 3} | keywords
    compiled = evidence.compile_circuit(model)
    close(
        evidence.weight_of_evidence_leave_one_out(compiled, x_instance=rows, **keywords),
        spflow_leave_one_out(model, rows, **keywords),
        1e-9,
    )


@pytest.mark.parametrize("name", MODELS)
def test_structures(name):
    rows = rows_for(4)
    rows[3, 0], rows[4, 2] = 30, -45
    agrees(MODELS[name](), rows)


@pytest.mark.parametrize("channel_agg", ["logmeanexp", "logsumexp", "first"])
@pytest.mark.parametrize("repetition_agg", ["logmeanexp", "first"])
def test_all_three_measures_under_each_aggregation(channel_agg, repetition_agg):
    model, full = Sum(Product(both(3, 2)), out_channels=2, num_repetitions=2), torch.tensor(rows_for(4))
    reduced, double = torch.tensor(rows_for(4, missing=0.5)), copy.deepcopy(model).double()
    keywords = {
        "y_index": 3,
        "y_value": torch.arange(20) % 3,
        "channel_agg": channel_agg,
        "repetition_agg": repetition_agg,
    }
    agrees(model, full.numpy(), eps=0.2, **keywords)
    for name, arguments in (
        ("conditional_probability", {"evidence": full}),
        ("weight_of_evidence", {"evidence_full": full, "evidence_reduced": reduced, "n": 9}),
    ):
        close(
            getattr(evidence, name)(model, **arguments, **keywords),
            getattr(measures, name)(double, **arguments, **keywords).detach(),
            1e-10,
        )


def positive():
    return 0.5 + torch.rand(3, 3, 1)


def share():
    return 0.1 + 0.8 * torch.rand(3, 3, 1)


def whole(low):
    return torch.randint(low, low + 3, (3, 3, 1)).float()


CONTINUOUS = {
    "LogNormal": lambda: {"loc": positive(), "scale": positive()},
    "Laplace": lambda: {"loc": positive(), "scale": positive()},
    "Exponential": lambda: {"rate": positive()},
    "Gamma": lambda: {"concentration": positive(), "rate": positive()},
    "Uniform": lambda: {"low": torch.zeros(3, 3, 1), "high": 2 + positive()},
}
DISCRETE = {
    "Bernoulli": lambda: {"probs": share()},
    "Categorical": lambda: {"K": 4, "out_channels": 3},
    "Binomial": lambda: {"total_count": whole(3), "probs": share()},
    "Poisson": lambda: {"rate": positive()},
    "Geometric": lambda: {"probs": share()},
    "NegativeBinomial": lambda: {"total_count": whole(1), "probs": share()},
    "Hypergeometric": lambda: {
        name: torch.full((3, 3, 1), float(low)) for name, low in {"K": 5, "N": 14, "n": 3}.items()
    },
}


@pytest.mark.parametrize("name", [*CONTINUOUS, *DISCRETE])
def test_leaves(name):
    model = mixture(getattr(leaves, name)(Scope([0, 1, 2]), **(CONTINUOUS | DISCRETE)[name]()), label(3))
    rows = np.minimum(abs(rows_for(4)), 2)
    agrees(model, rows if name in CONTINUOUS else np.minimum(np.floor(rows * 1.5), 1 if name == "Bernoulli" else 3))


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_targets(name):
    model = mixture(getattr(leaves, name)(Scope([0, 1, 2]), **DISCRETE[name]()), normal([3]))
    rows = rows_for(4)
    rows[:, :3] = rows[:, :3] > 0
    agrees(model, rows, y_index=1)


def test_histogram_leaves():
    edges = torch.tensor([-4.0, -1, 0, 0.5, 4])
    histograms = [leaves.Histogram(Scope([j]), bin_edges=edges, logits=torch.randn(1, 3, 1, 4)) for j in range(3)]
    rows = rows_for(4)
    rows[0, :3] = -4, 0, 0.5
    agrees(mixture(*histograms, label(3)), rows)


def test_learned_structure():
    y = torch.randint(2, (400, 1))
    data = torch.column_stack([torch.randn(400, 3) + 2 * y, y])
    agrees(
        learn_spn(data, [leaves.Normal(Scope([0, 1, 2])), leaves.Bernoulli(Scope([3]))], min_instances_slice=60),
        rows_for(4),
        k=2,
    )


def test_hidden_chow_liu_tree():
    data = torch.randint(3, (100, 4)).float()
    agrees(
        learn_hclt_categorical(data, num_hidden_cats=3, num_trees=2, init="random"),
        np.floor(np.minimum(abs(rows_for(4)) * 2, 2)),
    )


def test_a_column_outside_the_scope_carries_no_evidence():
    agrees(mixture(normal([0, 2]), label(3)), rows_for(5))


def test_many_rows_on_all_threads():
    rows = rows_for(13, count=3000)
    rows[::37, 5] = 80
    agrees(RatSPN([normal(range(12), 4, 2), label(12, 4, 2)], 1, 4, 2, 2, outer_product=True), rows, y_index=12)
