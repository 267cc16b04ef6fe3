"""From prepared data to `FactorScores`, for `score_factors` and for the factors of a comparison."""

from dataclasses import dataclass

from .._core.options import FactorMethod
from .._inputs.design import Design, design_of
from .._inputs.factors import chosen_kinds, read_factors
from .._inputs.not_finite import refuse_not_finite
from .._inputs.prepare import Prepared
from .._inputs.request import Request
from .._matrices.matrix import NotFinite
from .._results.factors import FactorScores
from .attribution import described
from .backend import Runner
from .dci import forests
from .factors import FACTORS


@dataclass(frozen=True)
class FactorScoring:
    request: Request  # whose columns are the factors
    method: FactorMethod

    def design(self, prepared: Prepared) -> Design:
        request = self.request
        _, aligned, budget = prepared
        factors = read_factors(chosen_kinds(request.columns, self.method), request, aligned, budget)
        donors = None if request.groups is False else aligned.donor_columns(request.columns)
        return design_of(factors, aligned.given_groups(), donors, budget)

    def score(self, prepared: Prepared, design: Design, runner: Runner) -> FactorScores:
        dataset, _, budget = prepared
        method = self.method.for_kept(dataset.reaches, dataset.matrix.shape[1])
        try:
            arrays = runner.submit(FACTORS, dataset.matrix, [design], method, budget)()
        except NotFinite:
            refuse_not_finite(dataset, [factor.known for factor in design.factors])
        arrays = {name: values[dataset.kept(method.split_signs)] for name, values in arrays.items()}
        if method.dci:
            threads = self.request.threads
            arrays |= forests(dataset, design.factors, method.split_signs, method.random_state, threads, budget)
        return FactorScores(
            arrays, dataset.signed_dims(method.split_signs), described(design), self.method.parameters()
        )
