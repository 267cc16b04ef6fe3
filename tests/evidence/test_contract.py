"""Arguments, types, routes and errors."""

import copy
import inspect
import pickle

import numpy as np
import pytest
import torch
from spflow import measures
from spflow.exceptions import InvalidParameterError
from spflow.meta import Scope
from spflow.modules import leaves
from spflow.modules.products import Product
from spflow.modules.sos import SOCS
from spflow.modules.sums import Sum
from spflow.zoo.einet import Einet
from spflow.zoo.rat import RatSPN

from circuits import gaussian_classes, label, mixture, normal, rows_for, spflow_leave_one_out
from dimscan import evidence
from support import FIXTURES, close, peak_memory, run_python

USUAL = {"y_index": 3, "y_value": 1, "n": 500}


class TemperedSum(Sum):
    def log_likelihood(self, data, cache=None):
        return super().log_likelihood(data, cache=cache) / 2


def leave_one_out(model, rows, **keywords):
    return evidence.weight_of_evidence_leave_one_out(model, x_instance=rows, **USUAL | keywords)


@pytest.fixture
def model():
    return mixture(normal(range(3)), label(3))


@pytest.fixture(params=["compiled", "own likelihood"])
def any_route(request, model):
    return model if request.param == "compiled" else TemperedSum(model.inputs)


@pytest.mark.parametrize("name", ["conditional_probability", "weight_of_evidence", "weight_of_evidence_leave_one_out"])
def test_signatures(name):
    ours, theirs = (
        [(p.name, p.default, p.kind) for p in inspect.signature(getattr(module, name)).parameters.values()]
        for module in (evidence, measures)
    )
    assert ours == theirs


def test_a_row_never_depends_on_its_batch(any_route):
    rows = rows_for(4)
    rows[2, 1] = 300
    together = leave_one_out(any_route, rows)
    assert np.isnan(together[np.isnan(rows)]).all()
    close(np.vstack([leave_one_out(any_route, row[None]) for row in rows]), together, 1e-13)


def test_a_float32_model_is_evaluated_exactly(any_route):
    rows = rows_for(4) * 3
    close(leave_one_out(any_route, rows, n=10**6), spflow_leave_one_out(any_route, rows, **USUAL | {"n": 10**6}), 1e-8)
    assert next(any_route.parameters()).dtype == torch.float32


def test_an_irrelevant_feature_changes_nothing():
    model, rows = gaussian_classes([[0.0, 2.0], [0.0, 0.0]]).float(), torch.tensor([[0.0, 0, 0], [0, 1e4, 0]])
    p = evidence.conditional_probability(model, y_index=2, y_value=0, evidence=rows)
    assert 0.8 < p[0] == p[1] < 0.9


def test_results_have_the_evidences_type(any_route):
    rows = np.round(rows_for(4, missing=0))
    expected = leave_one_out(any_route, rows)
    for given, dtype, tolerance in [
        (rows.astype(np.float32), np.float32, 1e-6),
        (np.asfortranarray(rows, int), np.float64, 1e-13),
        (torch.tensor(rows), torch.float64, 1e-13),
        (torch.tensor(rows).long(), torch.float32, 1e-6),
        (torch.tensor(rows).half(), torch.float16, 1e-2),
    ]:
        weights = leave_one_out(any_route, given)
        assert (type(weights), weights.dtype, getattr(weights, "requires_grad", False)) == (type(given), dtype, False)
        close(weights, expected, tolerance)
    assert leave_one_out(any_route, rows[:0]).shape == (0, 4)


def test_the_targets_column_is_ignored(any_route):
    rows = rows_for(4)
    close(
        leave_one_out(any_route, np.column_stack([rows[:, :3], np.full(20, np.inf)])), leave_one_out(any_route, rows), 0
    )


@pytest.mark.parametrize("build", [lambda parts: RatSPN(parts, 1, 2, 1, 1), lambda parts: Einet(parts, 1, 2, 3, 1, 1)])
def test_k_is_inferred(build):
    model, rows = build([normal(range(3)), label(3, k=5)]), rows_for(4)
    close(leave_one_out(model, rows, y_index=-1), spflow_leave_one_out(model, rows, **USUAL, k=5), 1e-9)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"k": 0}, "k must"),
        ({"n": 0}, "n must"),
        ({"n": np.nan}, "n must"),
        ({"eps": 0.5}, "eps"),
        ({"eps": -1e-9}, "eps"),
        ({"channel_agg": "mean"}, "'logmeanexp'"),
        ({"repetition_agg": "frist"}, "'first'"),
        ({"y_value": np.nan}, "y_value"),
        ({"y_value": 0.5}, "y_value"),
        ({"y_value": 3}, "0 to 2"),
        ({"y_value": [0, 1]}, "each of the 20 rows"),
        ({"y_index": 4}, "4 columns"),
        ({"y_index": 0}, "continuous"),
        ({"y_index": 4, "rows": np.zeros((2, 5))}, "outside the model's scope"),
        ({"y_index": 1, "rows": np.zeros((2, 2))}, "the model needs 4"),
        ({"rows": np.zeros(4)}, "2-D"),
        ({"rows": np.array([[0, 0, 0, 0], [0, 0, -np.inf, 0]])}, "infinite in row 1, column 2"),
    ],
)
def test_bad_parameters(change, cause, any_route):
    with pytest.raises(InvalidParameterError, match=cause):
        leave_one_out(any_route, **{"rows": rows_for(4)} | change)


def test_further_training_is_seen_but_not_by_a_snapshot(model):
    rows, snapshot = rows_for(4), evidence.compile_circuit(model.double())
    before = leave_one_out(model, rows)
    for parameter in model.parameters():
        parameter.data += torch.rand_like(parameter)
    close(leave_one_out(model, rows), spflow_leave_one_out(model, rows, **USUAL), 1e-9)
    close(leave_one_out(snapshot, rows), before, 0)


def test_memory_is_the_output_and_a_fixed_scratch():
    model, extra = evidence.compile_circuit(mixture(normal(range(40)), label(40))), []
    for count in (100_000, 400_000):
        rows = np.zeros((count, 41), np.float32)
        weights, peak = peak_memory(lambda rows=rows: leave_one_out(model, rows, y_index=40))
        extra.append(peak - weights.nbytes)
    assert extra[1] - extra[0] < 100_000


def test_a_snapshot_runs_without_torch(model, tmp_path):
    (tmp_path / "circuit.pkl").write_bytes(pickle.dumps(evidence.compile_circuit(model)))
    code = """
    import pickle, sys
    sys.modules["torch"] = sys.modules["spflow"] = None
    import dimscan
    circuit = pickle.load(open(sys.argv[1], "rb"))
    print(dimscan.evidence.conditional_probability(circuit, y_index=3, y_value=1, evidence=[[0.5] * 4])[0])
    explanation = dimscan.explain(*dimscan.datasets.simulate(100))
    for call in (explanation.to_spflow, lambda: dimscan.evidence.compile_circuit(object())):
        try:
            call()
        except ImportError as error:
            print(error)
    """
    p, *errors = run_python(code, tmp_path / "circuit.pkl").splitlines()
    close(float(p), evidence.conditional_probability(model, y_index=3, y_value=1, evidence=[[0.5] * 4])[0])
    assert ["[spflow]" in error for error in errors] == [True, True]


def test_snapshot_format_version_1():
    circuit, rows = pickle.loads((FIXTURES / "circuit_v1.pkl").read_bytes()), rows_for(2)
    expected = spflow_leave_one_out(gaussian_classes([[0.0, 1.0]]), rows, **USUAL | {"y_index": 1})
    close(leave_one_out(circuit, rows, y_index=1), expected, 1e-9)


class TestOwnLikelihood:
    def test_a_subclass_or_a_patched_module_is_not_compiled_as_its_parent(self, model):
        with pytest.raises(ValueError, match="TemperedSum"):
            evidence.compile_circuit(TemperedSum(model.inputs))
        model.log_likelihood = lambda data: data
        with pytest.raises(ValueError, match="Sum cannot be compiled"):
            evidence.compile_circuit(model)

    def test_chow_liu_tree(self):
        data = torch.randint(2, (200, 4)).float()
        tree = leaves.CLTree(Scope([0, 1, 2, 3]), K=2)
        tree.maximum_likelihood_estimation(data)
        rows = data[:6].double().numpy()
        close(leave_one_out(tree, rows), spflow_leave_one_out(tree, rows, **USUAL, k=2), 1e-9)

    def test_a_sum_over_swapped_scopes(self):
        model, rows = mixture(Sum([normal([0, 1]), normal([1, 0])], out_channels=3), normal([2]), label(3)), rows_for(4)
        with pytest.raises(ValueError, match=r"Sum .* not smooth"):
            evidence.compile_circuit(model)
        with pytest.raises(ValueError, match=r"Sum .* not smooth.* no true marginals"):
            leave_one_out(model, rows)

    def test_a_product_over_a_shared_variable(self, model):
        model.inputs.inputs.inputs[0].scope = Scope([0, 1, 3])
        with pytest.raises(ValueError, match=r"Product .* not decomposable"):
            evidence.compile_circuit(model)

    def test_gradients(self, model):
        gradients = []
        for module, own in ((evidence, model), (measures, copy.deepcopy(model).double())):
            rows = torch.tensor(rows_for(4, missing=0), requires_grad=True)
            module.weight_of_evidence_leave_one_out(own, x_instance=rows, **USUAL)[:, :3].sum().backward()
            gradients.append((rows.grad, own.logits.grad))
        close(gradients[0][0], gradients[1][0], 1e-9)
        close(gradients[0][1], gradients[1][1], 1e-6)

    def test_squared_circuits_are_refused(self):
        with pytest.raises(ValueError, match="SOCS"):
            leave_one_out(SOCS([mixture(normal(range(3)), label(3))]), rows_for(4))

    def test_a_conditional_leaf_needs_its_parents(self):
        child = leaves.Normal(
            Scope([0], [1]),
            out_channels=3,
            parameter_fn=lambda parent: {"loc": parent[:, :, None, None] * torch.arange(3.0)[:, None], "scale": 1.0},
        )
        model, rows = Sum(Product([child, label(3)])), torch.tensor(rows_for(4, missing=0))
        keywords = {"y_index": 3, "y_value": 1, "evidence": rows}
        close(
            evidence.conditional_probability(model, **keywords),
            measures.conditional_probability(copy.deepcopy(model).double(), **keywords).detach(),
            1e-9,
        )
        with pytest.raises(ValueError, match="conditional leaf Normal"):
            leave_one_out(model, rows)
