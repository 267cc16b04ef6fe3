"""A model flattened into arrays, and the route that evaluates it in the kernels."""

import importlib.util
from typing import Any

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.circuits.layout import BINOMIAL, HYPERGEOMETRIC, TABLE, Correction, Program
from dimscan_kernels.threads import workers_for

from .._circuits.classifier import Classifier
from .._circuits.contrast import Contrast, evidence_type
from .._circuits.graph import Graph, Product, Sums
from .._circuits.program import build_program
from .._foreign import is_a
from .._progress import bar, compile_notice, wanted
from .._threads import thread_count
from ._query import Domain, Measure, Query, invalid, refuse_infinite

_FORMAT_VERSION = 1


class CompiledCircuit:
    """A snapshot of a model's structure and parameters. It can be pickled, and runs without torch.

    Examples
    --------
    >>> import pickle
    >>> model = dimscan.explain(*dimscan.datasets.simulate(n_dims=2)).to_spflow()
    >>> saved = pickle.dumps(dimscan.evidence.compile_circuit(model))
    """

    __module__ = "dimscan.evidence"  # pickles name the public path

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._scope = graph.scopes()[int(graph.root[0, 0])]
        self._last_program: tuple[object, Program] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _FORMAT_VERSION, **vars(self._graph), "operations": list(map(tuple, self._graph.operations))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state.pop("version")) > _FORMAT_VERSION:
            raise ValueError(f"this compiled circuit has the newer format version {version}. Upgrade dimscan")
        operations = [
            (Product if len(fields) == len(Product._fields) else Sums)(*fields) for fields in state["operations"]
        ]
        state["operations"] = operations
        CompiledCircuit.__init__(self, Graph(**state))

    def __repr__(self) -> str:
        return f"<CompiledCircuit: {self._scope.bit_count()} variables, {len(self._graph.kinds):,} leaves>"


class CompiledRoute:
    def __init__(self, circuit: CompiledCircuit, query: Query) -> None:
        self._circuit = circuit
        self._query = query
        graph = circuit._graph
        self.columns = circuit._scope.bit_length()
        of_y = (graph.variables == query.y_index) & bool(circuit._scope >> query.y_index & 1)
        self.domains = set(map(_domain, graph.kinds[of_y].tolist(), graph.parameters[of_y].tolist()))

    def _program(self, columns: int) -> Program:
        query = self._query
        circuit = self._circuit
        key = (query.y_index, columns, query.channel_agg == "first", query.repetition_agg == "first")
        last = circuit._last_program
        if last is None or last[0] != key:
            # A mean and a sum differ by a constant, which cancels in a conditional probability.
            roots = circuit._graph.root[: 1 if key[2] else None, : 1 if key[3] else None]
            last = circuit._last_program = key, build_program(circuit._graph, query.y_index, columns, roots)
        return last[1]

    def evaluate(self, evidence: Any, correction: Correction, measure: Measure) -> tuple[Array, int]:
        """The measure for each row, and the number of rows whose evidence has probability zero."""
        count, columns = evidence.shape
        query = self._query
        program = self._program(columns)
        leave_one_out = measure is Measure.LEAVE_ONE_OUT
        result = np.empty((count, columns), evidence_type(evidence)) if leave_one_out else np.empty(count)
        impossible = 0
        with compile_notice(wanted(None)), bar("weighing", count, None) as advance:
            workers = workers_for(count * len(program.kinds) // 8, thread_count())
            contrast = Contrast(program, correction, workers, leave_one_out)
            weights = result if leave_one_out else None
            for span, rows, log_odds, corrected, suspect in contrast.batches(evidence, query.y, weights):
                if suspect:
                    refuse_infinite(rows, span.start, query.y_index)
                if leave_one_out:
                    result[span, query.y_index] = result[span][np.isnan(log_odds)] = np.nan
                else:
                    with np.errstate(over="ignore"):
                        result[span] = 1 / (1 + np.exp(-log_odds)) if measure is Measure.PROBABILITY else corrected
                impossible += int(np.isnan(log_odds).sum())
                advance(len(rows))
        return result, impossible


def _domain(kind: int, parameters: list[float]) -> Domain:
    sizes = {TABLE: parameters[0], BINOMIAL: parameters[0] + 1, HYPERGEOMETRIC: min(parameters[0], parameters[2]) + 1}
    return Domain(kind >= TABLE, int(sizes[kind]) if kind in sizes else None)


def require_spflow(purpose: str) -> None:
    if not all(map(importlib.util.find_spec, ("torch", "spflow"))):
        raise ImportError(f"{purpose} needs torch and spflow: install dimscan's extra, as in pip install '.[spflow]'")


def check_model(model: Any) -> None:
    if not is_a(model, "spflow.modules.module", "Module"):
        require_spflow("a model other than a compiled circuit")
        raise invalid(f"model must be an SPFlow module or a compiled circuit, not {type(model).__name__}")


def compile_circuit(model: Any) -> CompiledCircuit:
    """Flatten an SPFlow model once, for use as `model` in many calls. Later training does not change the snapshot.

    Raises a `ValueError` that names the module if the model is not a smooth, decomposable circuit of known modules.

    Returns
    -------
    CompiledCircuit

    Examples
    --------
    >>> model = dimscan.explain(*dimscan.datasets.simulate(n_dims=2)).to_spflow()
    >>> circuit = dimscan.evidence.compile_circuit(model)
    """
    if isinstance(model, CompiledCircuit):
        return model
    check_model(model)
    from ._flatten import flatten

    return CompiledCircuit(flatten(model))


def as_classifier(model: Any) -> Classifier:
    if isinstance(model, CompiledCircuit):
        raise invalid("a compiled circuit no longer knows its classes' channels: pass the SPFlow classifier")
    check_model(model)
    from ._flatten import flatten_classifier

    classifier = flatten_classifier(model)
    classifier.graph.scopes()  # refuses a circuit without true marginals
    return classifier


def compile_classifier(model: Any) -> CompiledCircuit:
    """As `compile_circuit`, for a RatSPN, Einet or NaiveBayes with a channel per class.

    The label becomes the last variable, whose value c is channel c. The root's weights are its priors.

    Returns
    -------
    CompiledCircuit

    Examples
    --------
    >>> from spflow.meta import Scope
    >>> from spflow.modules.leaves import Normal
    >>> from spflow.zoo.einet import Einet
    >>> circuit = dimscan.evidence.compile_classifier(Einet([Normal(Scope([0, 1]), 2, 2)], 3, 2, 2, 1, 2))
    """
    return CompiledCircuit(as_classifier(model).graph)
