"""Weight of evidence on probabilistic circuits, with the signatures and definitions of SPFlow 1.1.0.

NaN in the evidence marginalises a variable. Results are in nats, and have the evidence's type: a tensor of the same
float type and device, or an array.
"""

from ._measures import conditional_probability, weight_of_evidence, weight_of_evidence_leave_one_out
from ._snapshot import CompiledCircuit, compile_circuit, compile_classifier

__all__ = [
    "CompiledCircuit",
    "compile_circuit",
    "compile_classifier",
    "conditional_probability",
    "weight_of_evidence",
    "weight_of_evidence_leave_one_out",
]
